"""One page about a study, which needs no network."""

import base64
import io
import platform
import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator
from importlib import metadata, resources
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

import clop
from clop.cli.output import new_axes, note
from clop.cli.studies import leading_transforms, load, nested_cross_validation, ranker_of, score_in_words
from clop.core.capabilities import DropsColumns
from clop.core.errors import ClopValueError
from clop.evaluation.feature_tables import Selection, selection_of
from clop.io.files import atomically
from clop.numerics.arrays import scale_columns
from clop.numerics.moments import means_and_deviations

_OTHER_UNITS = 30  # times the median deviation, from which features are put on one scale for their components
_TABLE_ROWS = 2000  # a browser sorts so many at once
_COLUMNS = {"name": "feature", "rank": "rank", "higher_in": "higher in", "effect": "effect", "effect_low": "95% from"}
_COLUMNS |= {"effect_high": "95% to", "pval": "p-value", "fdr": "FDR", "score": "score", "kept": "kept"}
_TESTS = {
    "linear": "the linear model's test",
    "moderated": "the linear model's test with moderated variances and a mean-variance trend (Smyth 2004)",
    "ranks": "the linear model's test on ranks",
    "chi2": "a chi-squared test",
    "anova": "an analysis of variance",
}


class _Figure(NamedTuple):
    caption: str
    picture: str  # a PNG in base 64; empty if it cannot be drawn, and then the caption says why


def report(arguments: Namespace) -> None:
    import jinja2

    ranker, d = ranker_of(arguments), load(arguments)
    trained = ranker.train(d)[1]
    table, selection = clop.get_table(trained), selection_of(trained, "report")
    try:
        outputs = nested_cross_validation(d, arguments)
        prediction = score_in_words(outputs)
    except ClopValueError as error:
        outputs, prediction = None, str(error)
    shown = table[list(_COLUMNS)].head(_TABLE_ROWS).dropna(axis=1, how="all")
    template = resources.files("clop.cli").joinpath("report.html").read_text(encoding="utf-8")
    page = (
        jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        .from_string(template)
        .render(
            title=Path(arguments.data).name,
            facts=list(_facts(d)),
            kept=int(table["kept"].sum()),
            ranked=int(table["rank"].notna().sum()),
            figures=list(_figures(trained, d, selection.inputs_of(trained, d), table, outputs)),
            headings=[_COLUMNS[name] for name in shown],
            rows=[list(map(_cell, row)) for row in shown.astype(object).itertuples(index=False)],
            prediction=prediction,
            is_validated=outputs is not None,
            methods=" ".join(_methods(ranker, selection, d, outputs)),
            command=shlex.join(["clop", *arguments.typed]),
        )
    )
    with atomically(arguments.out) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    note(f"{table['kept'].sum():,} features kept; wrote {arguments.out}")


def _cell(value: Any) -> tuple[str, float | None]:
    """Its text, and the number that it sorts by."""
    import pandas as pd

    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no", None
    if isinstance(value, str) or pd.isna(value):
        return value if isinstance(value, str) else "", None
    return f"{value:.3g}" if isinstance(value, float) else str(value), float(value)


def _facts(d: clop.data) -> Iterator[tuple[str, str]]:
    yield "Examples", f"{len(d):,}"
    categories = f", {len(d.columns.levels):,} of them categories" * bool(d.columns.levels)
    yield "Features", f"{d.columns.width:,}{categories}{', with missing values' * d.has_missing}"
    if d.target.classes:
        yield (
            "Classes",
            ", ".join(f"{label} ({size:,})" for label, size in zip(d.target.classes, d.rows.sizes, strict=True)),
        )
    else:
        yield "Target", f"a number, from {d.y.min():.4g} to {d.y.max():.4g}"
    if d.groups is None:
        yield "Design", "the examples are taken as independent"
    else:
        is_paired = d.rows.study.repeats > 1
        compared = "within" if is_paired.all() else "within and between" if is_paired.any() else "between"
        yield "Design", f"{len(is_paired):,} groups; labels are compared {compared} groups"
    if (covariates := d.rows.covariates) is not None:
        kinds = (
            f"{name} ({'categories' if covariates[name].dtype.kind == 'U' else 'a number'})"
            for name in covariates.dtype.names or ()
        )
        yield "Covariates", ", ".join(kinds)


def _figures(trained: Any, d: clop.data, seen: clop.data, table: Any, outputs: Any) -> Iterator[_Figure]:
    deviation = np.where(seen.constant, np.nan, means_and_deviations(seen.X, seen.has_missing)[1])
    # Else the widest feature would decide the components.
    is_rescaled = not seen.constant.all() and np.nanmax(deviation) > _OTHER_UNITS * np.nanmedian(deviation)
    seen = seen.derive(scale_columns(seen.X, 1 / np.nan_to_num(deviation, nan=1))) if is_rescaled else seen
    examples = "The examples" + ", with features in standard deviations" * bool(is_rescaled)
    yield _drawn(f"{examples}, by label.", lambda ax: clop.plot_samples(seen, ax))
    designed = [
        *([] if d.covariates is None else d.covariates),
        *["groups"] * (d.groups is not None and len({*d.groups}) <= 20),
    ]
    for name in designed:
        yield _drawn(f"{examples}, by {name}.", lambda ax, name=name: clop.plot_samples(seen, ax, color=name))
    yield _drawn("Each feature's evidence against its effect.", lambda ax: clop.plot_volcano(trained, ax))
    if table["pval"].notna().any():
        caption = "P-values. Features without an effect spread evenly; those with one gather near 0."
        yield _drawn(caption, lambda ax: _histogram(table["pval"].dropna(), ax))
    which = "kept features" if table["kept"].any() else "features, though none is kept"
    yield _drawn(f"The best {which}, across the examples.", lambda ax: clop.plot_heatmap(trained, d, ax, top=30))
    yield _drawn(f"The best {which}, with medians.", lambda ax: clop.plot_features(trained, d, ax, top=6))
    if outputs is not None and d.target.kind == "two":
        yield _drawn("Held-out predictions of the nested cross-validation.", lambda ax: clop.plot_roc(outputs, ax))


def _histogram(pvalues: Any, ax: Any) -> None:
    ax.hist(pvalues, np.linspace(0, 1, 21), color="#6b8fb5", edgecolor="w")
    ax.set(xlabel="p-value", ylabel="features", xlim=(0, 1))


def _drawn(caption: str, draw: Callable[..., Any]) -> _Figure:
    ax, picture = new_axes(), io.BytesIO()
    try:
        draw(ax)
    except ClopValueError as error:
        return _Figure(f"Not drawn: {error}", "")
    ax.figure.savefig(picture, format="png", dpi=130)
    return _Figure(caption, base64.b64encode(picture.getvalue()).decode())


def _methods(ranker: Any, selection: Selection, d: clop.data, outputs: Any) -> Iterator[str]:
    stage = selection.stage
    for step in (step for step in selection.before if isinstance(step, DropsColumns)):
        own = cast(Any, step)
        yield (
            f"Genes with more than {own.cpm_min:g} count per million in at least {own.samples_min} examples were kept, "
            f"{'library sizes were corrected by TMM (Robinson and Oshlack 2010), ' * own.tmm}and counts were taken as "
            "log2 counts per million."
        )
    yield f"Features were ranked by {ranker!r}."
    tests, sizes = np.unique(stage.learned.get("tests", []), return_counts=True)
    used = [f"{_TESTS[test]} for {size:,} of them" for test, size in zip(tests, sizes, strict=True) if test in _TESTS]
    if used:
        yield f"That used {'; '.join(used)}. For features far from normal, p-values come from permutations instead."
    if "probes" in stage.learned:
        yield "P-values come from probes: the features' scores when their rows are shuffled."
    if is_tested := "pval" in stage.learned:
        yield "False discovery rates are Benjamini and Hochberg's."
    if design := " and ".join(["groups"] * (d.groups is not None) + ["covariates"] * (d.covariates is not None)):
        yield f"{'P-values and effects' if is_tested else 'Effects'} allow for the {design}."
        if not getattr(stage, "_scores_are_adjusted", False):
            yield "The scores and the ranking do not."
    if outputs is not None:
        first = ", ".join(step.name for step in leading_transforms(ranker))
        whole = f" It began with {first}." * bool(first) + " Groups were never split." * (d.groups is not None)
        whole += " The weights of the rows count in it, and in nothing else." * (
            d.weights is not None and not ranker.tags.takes_weights
        )
        yield (
            f"An average of models (clop's auto) was judged by {len(outputs)}-fold cross-validation; its members and "
            f"their features were chosen within each training part.{whole}"
        )
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "scipy"))
    yield f"Software: clop {clop.__version__}, {versions}, Python {platform.python_version()}."
