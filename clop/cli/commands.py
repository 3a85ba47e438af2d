"""What each command does."""

import inspect
from argparse import Namespace
from typing import Any

import pandas as pd

import clop
from clop import catalogue
from clop.catalogue import overview
from clop.cli import user_code
from clop.cli.grading import grade
from clop.cli.homework import homework
from clop.cli.output import check_outputs, deliver, new_axes, note, printable, save_plot
from clop.cli.report import report
from clop.cli.studies import default_model, load, nested_cross_validation, ranker_of, score_in_words, with_counts
from clop.core.errors import ClopValueError
from clop.core.fields import spell
from clop.core.outputs import Results
from clop.core.protocol import decisions_of
from clop.evaluation.feature_tables import REST, against_the_rest


def run(arguments: Namespace) -> None:
    if arguments.code:
        user_code.require_source(arguments.code)
    if arguments.command == "homework":
        arguments.out = arguments.out or (None if arguments.grade else "homework7.zip")
        check_outputs(arguments, writes_table=bool(arguments.grade))
        (grade if arguments.grade else homework)(arguments)
        return
    check_outputs(arguments, writes_table=arguments.command not in ("train", "report"))
    commands = {"rank": rank, "cv": validate, "train": train, "predict": predict, "list": listing, "report": report}
    with user_code.blaming(arguments.code):
        if arguments.code:
            user_code.run_file(arguments.code)
        commands[arguments.command](arguments)


def _model(arguments: Namespace) -> Any:
    return with_counts(clop.parse(arguments.model), arguments) if arguments.model else default_model(arguments)


def rank(arguments: Namespace) -> None:
    ranker = ranker_of(arguments)
    if not isinstance(arguments.weights, bool | None) and not (ranker.tags.takes_weights or arguments.cv):
        raise ClopValueError(
            f"{ranker!r} does not use --weights, which are for learners and losses; leave that column out with --drop, "
            "rank by a learner (--model lasso), or add --cv"
        )
    d = load(arguments)
    top = 20 if arguments.top is None and arguments.format == "table" else arguments.top
    if arguments.markers:
        _markers(ranker, d, arguments, top)
    else:
        trained = ranker.train(d)[1]
        table = clop.get_table(trained)
        axes = clop.plot_fdr(trained, new_axes()) if arguments.plot else None
        deliver(table, arguments, table.iloc[:top])
        note(f"{ranker!r} keeps {table['kept'].sum():,} of {len(table):,} features")
        if table["fdr"].isna().all():
            note("for p-values and false discovery rates, wrap the filter in probe(...)")
        if axes is not None:
            save_plot(axes, arguments.plot)
    if arguments.cv:
        score = score_in_words(nested_cross_validation(d, arguments))
        note(f"nested cross-validation of auto, which chooses its own features: {score}")


def _markers(ranker: Any, d: clop.data, arguments: Namespace, top: int | None) -> None:
    if arguments.plot:
        raise ClopValueError("--plot is of one ranking; give --positive with a class in place of --markers")
    table = clop.markers(ranker, d).query(
        "kept and higher_in == `class` and `class` != @REST", local_dict={"REST": REST}
    )
    deliver(table, arguments, table if top is None else table.groupby("class", sort=False).head(arguments.top or 5))
    note(
        printable(
            f"markers, which are kept and higher in their class: {table['class'].value_counts(sort=False).to_dict()}"
        )
    )


def validate(arguments: Namespace) -> None:
    d = load(arguments)
    model = _model(arguments)
    if not model.tags.cross_validates:
        folding = {"repeats": arguments.repeats, "seed": arguments.seed, "n_jobs": arguments.jobs}
        most = d.rows.design.unit_count - bool(arguments.splits)  # the first part is never held out
        model = clop.cv(model, folds=arguments.folds or min(10, most), store_all=False, **folding)
    if arguments.splits:
        model = model.replace(splits=arguments.splits)
    note(repr(model))
    outputs = model.train(d)[0]
    if isinstance(outputs, Results):
        deliver(clop.get_scores(outputs, arguments.loss), arguments)
        note("the best of these is optimistic; wrap them in gridsel(...) for an honest figure")
        if arguments.plot:
            save_plot(clop.plot_curve(outputs, new_axes(), loss=arguments.loss), arguments.plot)
    else:
        deliver(clop.get_scores(Results([outputs], [model.child]), arguments.loss).drop(columns="model"), arguments)
        note(score_in_words(outputs, arguments.loss))
        if arguments.plot:
            save_plot(clop.plot_roc(outputs, new_axes()), arguments.plot)


def train(arguments: Namespace) -> None:
    d = load(arguments)
    trained = _model(arguments).train(d)[1]
    clop.save_model(trained, arguments.out)
    note(f"saved as {arguments.out}: {trained.learned.get('best', trained)!r}")


def predict(arguments: Namespace) -> None:
    trained = clop.load_model(arguments.model)
    d = load(arguments, model=trained)
    if d.columns.width > trained.inputs.width and d.columns.names is None:
        note(f"the model was trained on {trained.inputs.width:,} features; any further ones are ignored")
    elif (used := int(trained._needed_inputs.sum())) < trained.inputs.width:
        note(f"the model uses {used:,} of its {trained.inputs.width:,} columns")
    outputs = decisions_of(trained, d)
    if d.Y is not None and outputs.decides.classes[:1] == (REST,):  # it was trained with --positive
        d = against_the_rest(d, outputs.decides.classes[1])
        outputs = outputs.with_rows(d.rows)
    table = pd.DataFrame({"sample": d.sample_names or range(len(d)), "predicted": outputs.labels()})
    if outputs.decides.kind == "two":
        table["decision"] = outputs.X[:, 0]
    if d.Y is not None:
        table["actual"] = d.Y
    deliver(table, arguments)
    if d.Y is not None and trained.tags.sees_labels:
        try:
            wrong = f"; {(table['predicted'] != d.Y).sum()} of {len(d)} wrong" if outputs.decides.classes else ""
            note(score_in_words(outputs) + wrong)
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
