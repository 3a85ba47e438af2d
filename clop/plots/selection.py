"""Choosing a model: curves, grids, ROC and stability."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clop.core.concatenation import concat
from clop.core.errors import ClopValueError
from clop.evaluation.losses import Folds, auc
from clop.evaluation.measures import in_words
from clop.evaluation.predictions import Predictions
from clop.evaluation.stability import Stability
from clop.evaluation.tables import get_scores
from clop.numerics.ranking_quality import roc_points
from clop.plots.canvas import axes_or_new, labelled, literal

_SETTINGS = {"f_max": "number of features", "fdr_max": "false discovery rate", "pval_max": "largest p-value"}
_SETTINGS |= {"w_min": "least score", "k_num": "neighbours", "k": "neighbours", "units": "members or units"}
_SETTINGS |= {"coef0": "kernel's constant", "gamma": "kernel's gamma", "C": "cost of errors"}


def _setting(name: str) -> str:
    owner, _, own = name.rpartition(".")
    return literal(_SETTINGS.get(own, own.replace("_", " ")) + f" of {owner}" * bool(owner))


def _grid(results: Any, loss: str | None, sizes: tuple[int, ...], who: str) -> tuple[Any, list[str], str]:
    table = get_scores(results, loss)
    names = list(table.columns[:-2])
    if len(names) not in sizes or "model" in names:
        wanted = " or ".join(map(str, sizes))
        raise ClopValueError(f"{who} needs candidates that differ in {wanted} hyperparameters; these differ in {names}")
    table = table.map(lambda value: value[0] if isinstance(value, tuple) and len(value) == 1 else value)
    return table, names, table.columns[-2]


def _tick(value: Any) -> str:
    return f"{value:g}".replace("inf", "all") if isinstance(value, int | float | np.number) else literal(value)


def plot_curve(results: Any, ax: Any = None, *, loss: str | None = None, label: str | None = None) -> Any:
    """The loss against a hyperparameter such as f_max, with error bars; a second hyperparameter gives a line each.

    Takes the outputs of cv(param(...)) or of a trained param, or a trained gridsel. Returns the axes.
    """
    table, names, measure = _grid(results, loss, (1, 2), "plot_curve")
    ax, across = axes_or_new(ax), table[names[0]]
    numeric = across.dtype.kind in "iuf" and np.isfinite(across).all()
    levels = sorted(set(across)) if across.dtype.kind in "iuf" else list(dict.fromkeys(across))
    for value, rows in table.groupby(names[1], sort=False) if len(names) > 1 else [(None, table)]:
        rows = rows.iloc[np.argsort([levels.index(x) for x in rows[names[0]]])]
        legend = [literal(label)] if label else []
        legend += [f"{_setting(second)} = {_tick(value)}" for second in names[1:]]
        places = rows[names[0]] if numeric else [levels.index(x) for x in rows[names[0]]]
        ax.errorbar(places, rows[measure], rows["error"], marker="o", ms=4, capsize=2, label=", ".join(legend) or None)
    if not numeric:
        ax.set_xticks(range(len(levels)), map(_tick, levels))
    elif across.min() > 0 and across.max() > 20 * across.min():
        ax.set_xscale("log")
        if len(levels) <= 12:
            ax.set_xticks(levels, map(_tick, levels))
            ax.minorticks_off()
    ax.set(xlabel=_setting(names[0]), ylabel=in_words(measure))
    ax.grid(alpha=0.3)
    if label or len(names) > 1:
        ax.legend(fontsize="small")
    return ax


def plot_grid(results: Any, ax: Any = None, *, loss: str | None = None) -> Any:
    """The loss over a grid of two hyperparameters. Takes what `plot_curve` takes, and returns the axes."""
    table, (across, down), measure = _grid(results, loss, (2,), "plot_grid")
    ax, cells = axes_or_new(ax), table.pivot_table(measure, down, across, sort=False)
    image = ax.imshow(cells, origin="lower", aspect="auto")
    for (i, j), value in np.ndenumerate(cells.to_numpy() if cells.size <= 120 else np.zeros((0, 0))):
        colour = "k" if image.norm(value) > 0.6 else "w"
        ax.text(j, i, f"{value:.3g}", ha="center", va="center", size="small", color=colour)
    ax.set_xticks(range(cells.shape[1]), map(_tick, cells.columns))
    ax.set_yticks(range(cells.shape[0]), map(_tick, cells.index))
    ax.set(xlabel=_setting(across), ylabel=_setting(down))
    ax.figure.colorbar(image, ax=ax, label=in_words(measure))
    return ax


def plot_roc(outputs: Any, ax: Any = None, *, labels: Sequence[str] | None = None) -> Any:
    """The ROC curve of one set of outputs or a list; all folds and repeats of a cv are pooled. Returns the axes."""
    ax, lines = axes_or_new(ax, (4.6, 4.4)), []
    for one, label in labelled(outputs, labels, lambda _: ""):
        one = concat(map(one.pooled, range(one.repeats))) if isinstance(one, Folds) else one
        area, judged = auc(one), Predictions(one, "plot_roc")
        if judged.target.kind != "two":
            raise ClopValueError("plot_roc is for two classes")
        points = roc_points(judged.values[:, 0], judged.truth == 1, judged.weights)
        lines += ax.plot(*points, label=f"{label} AUC {area:.3f}".strip())
    ax.plot([0, 1], [0, 1], ":", color="grey")
    positive = literal(judged.target.classes[1])
    ax.set(xlabel="false positive rate", ylabel=f"true positive rate (class {positive})", aspect="equal")
    ax.legend(lines, [line.get_label() for line in lines], loc="lower right")
    return ax


def plot_stability(result: Stability, ax: Any = None, *, top: int = 25) -> Any:
    """How often the most frequent features were chosen, from `stability`. Returns the axes."""
    order = np.argsort(-result.frequency, kind="stable")[: min(top, np.count_nonzero(result.frequency))]
    ax = axes_or_new(ax, (6.4, 1.2 + 0.2 * len(order)))
    ax.barh(range(len(order)), result.frequency[order])
    ax.set_yticks(range(len(order)), [literal(result.names[j]) for j in order], size="small")
    ax.set(xlabel="share of runs that chose the feature", xlim=(0, 1), ylim=(len(order) - 0.4, -0.6))
    ax.set_title(f"Nogueira's stability: {result.nogueira:.2f}")
    return ax
