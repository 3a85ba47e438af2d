"""What each command does."""

import inspect
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import clop
from clop import catalogue
from clop.catalogue import overview
from clop.cli import user_code
from clop.cli.grading import grade
from clop.cli.homework import homework
from clop.cli.output import check_outputs, deliver, new_axes, note, printable, save_plot
from clop.core.accessors import last_selector
from clop.core.errors import ClopValueError
from clop.core.fields import spell
from clop.core.outputs import Results
from clop.core.protocol import decisions_of
from clop.evaluation.losses import default_loss
from clop.filters.from_models import as_ranker

_READING = (
    "labels",
    "classes",
    "drop_incomplete",
    "features_in",
    "index",
    "drop",
    "groups",
    "covariates",
    "categorical",
    "positive",
    "task",
)
_SPELLING = ("header", "sep", "decimal", "encoding", "sheet", "layer", "first_index")
_SIZES = (10, 30, 100, 300, 1000)
_MEANINGS = {"ber": "balanced error rate", "quadratic_loss": "mean squared error"}


def run(arguments: Namespace) -> None:
    if arguments.code:
        user_code.require_source(arguments.code)
    if arguments.command == "homework":
        arguments.out = arguments.out or (None if arguments.grade else "homework7.zip")
        check_outputs(arguments, writes_table=bool(arguments.grade))
        (grade if arguments.grade else homework)(arguments)
        return
    check_outputs(arguments, writes_table=arguments.command != "train")
    commands = {"rank": rank, "cv": validate, "train": train, "predict": predict, "list": listing}
    with user_code.blaming(arguments.code):
        if arguments.code:
            user_code.run_file(arguments.code)
        commands[arguments.command](arguments)


def _load(arguments: Namespace, **more: Any) -> clop.data:
    options = {name: getattr(arguments, name) for name in (*_READING, *_SPELLING)}
    d = clop.load_data(arguments.data, arguments.target, **options, **more)
    note(printable(f"{arguments.data}: {repr(d)[7:-1]}"))
    if d.Y is None and d.rows.annotations is not None and arguments.command != "predict":
        note(printable(f"its annotations: {', '.join(d.rows.annotations.dtype.names or ())}"))
    return d


def default_model(d: clop.data) -> Any:
    """A linear machine on the best features, their number and its shrinkage chosen by inner folds."""
    real = d.rows.for_training(None, "the default model").target.kind == "real"
    steps: list[Any] = [clop.one_hot] * bool(d.columns.levels) + [clop.impute] * d.has_missing
    steps += [clop.standardize(center=not sparse.issparse(d.X)), clop.Pearson(null="table") if real else clop.s2n]
    sizes = [size for size in _SIZES if size < d.columns.width] + [np.inf] * (d.columns.width <= _SIZES[-1])
    steps.append(clop.svr(C=np.inf, epsilon=0) if real else clop.svc(balance=True))
    candidates = clop.param(clop.chain(steps), {"f_max": sizes, "shrinkage": [1000, 30, 1]})
    return clop.gridsel(candidates, folds=min(5, max(2, d.rows.design.unit_count * 2 // 3)))


def _model(arguments: Namespace, d: clop.data) -> Any:
    return clop.parse(arguments.model) if arguments.model else default_model(d)


def _in_words(outputs: Any, name: str | None = None) -> str:
    name = name or default_loss(outputs)
    mean, error = clop.get_mean(outputs, name)
    figure = f"{mean:.1%} +- {error:.1%}" if name == "ber" else f"{mean:.4g} +- {error:.2g}"
    return f"{_MEANINGS.get(name, name)} {figure}"


def rank(arguments: Namespace) -> None:
    ranker = clop.parse(arguments.model) if arguments.model else clop.significance(fdr_max=0.05)
    d = _load(arguments)
    trained = (as_ranker(ranker) if ranker.tags.predicts and not ranker.members() else ranker).train(d)[1]
    table = clop.get_table(trained)
    axes = clop.plot_fdr(trained, new_axes()) if arguments.plot else None
    deliver(table, arguments, 20 if arguments.top is None and arguments.format == "table" else arguments.top)
    note(f"{ranker!r} keeps {table['kept'].sum():,} of {len(table):,} features")
    if not last_selector(trained)[0].tags.gives_pvalues:
        note("for p-values and false discovery rates, wrap the filter in probe(...)")
    if axes is not None:
        save_plot(axes, arguments.plot)
    if arguments.cv:
        outputs = clop.cv(default_model(d), folds=min(10, d.rows.design.unit_count), store_all=False).train(d)[0]
        note(f"nested cross-validation of a linear machine that chooses its own features: {_in_words(outputs)}")


def validate(arguments: Namespace) -> None:
    d = _load(arguments)
    model = _model(arguments, d)
    if not model.tags.cross_validates:
        folding = {"repeats": arguments.repeats, "seed": arguments.seed, "n_jobs": arguments.jobs}
        model = clop.cv(model, folds=arguments.folds or min(10, d.rows.design.unit_count), store_all=False, **folding)
    note(repr(model))
    outputs = model.train(d)[0]
    if isinstance(outputs, Results):
        deliver(clop.get_scores(outputs, arguments.loss), arguments)
        note("the best of these is optimistic; wrap them in gridsel(...) for an honest figure")
        if arguments.plot:
            save_plot(clop.plot_curve(outputs, new_axes(), loss=arguments.loss), arguments.plot)
    else:
        deliver(clop.get_scores(Results([outputs], [model.child]), arguments.loss).drop(columns="model"), arguments)
        note(_in_words(outputs, arguments.loss))
        if arguments.plot:
            save_plot(clop.plot_roc(outputs, new_axes()), arguments.plot)


def train(arguments: Namespace) -> None:
    d = _load(arguments)
    trained = _model(arguments, d).train(d)[1]
    clop.save_model(trained, arguments.out)
    note(f"saved {trained.learned.get('best', trained)!r} as {arguments.out}")


def predict(arguments: Namespace) -> None:
    trained = clop.load_model(arguments.model)
    d = _load(arguments, model=trained)
    if d.columns.width > trained.inputs.width and d.columns.names is None:
        note(f"the model was trained on {trained.inputs.width:,} features; any further ones are ignored")
    elif (used := int(trained._needed_inputs.sum())) < trained.inputs.width:
        note(f"the model uses {used:,} of its {trained.inputs.width:,} columns")
    outputs = decisions_of(trained, d)
    table = pd.DataFrame({"sample": d.sample_names or range(len(d)), "predicted": outputs.labels()})
    if outputs.decides.kind == "two":
        table["decision"] = outputs.X[:, 0]
    if d.Y is not None:
        table["actual"] = d.Y
    deliver(table, arguments)
    if d.Y is not None and trained.tags.sees_labels:
        try:
            wrong = f"; {(table['predicted'] != d.Y).sum()} of {len(d)} wrong" if outputs.decides.classes else ""
            note(_in_words(outputs) + wrong)
        except ClopValueError as error:
            note(f"no score: {error}")


def listing(arguments: Namespace) -> None:
    rows: list[tuple[Any, ...]]
    if arguments.name:
        cls = catalogue.lookup(arguments.name)
        rows = [(name, spell(field.default), field.allowed, field.help) for name, field in cls.fields().items()]
        columns, text = ["name", "default", "allowed", "help"], inspect.getdoc(cls) or repr(clop.default(cls))
    else:
        classes = [(family, cls) for family, members in overview.families() for cls in members]
        rows = [(cls.__name__, family, *overview.abilities(cls), overview.summary(cls)) for family, cls in classes]
        columns, text = ["name", "family", *overview.ABILITIES, "summary"], repr(clop.whoisclop())
    if arguments.format == "table":
        print(text)
    else:
        deliver(pd.DataFrame(rows, columns=columns), arguments)
