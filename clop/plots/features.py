"""The chosen features, and the examples, as a paper shows them."""

from typing import Any

import numpy as np

from clop.core.dataset import data, require_data
from clop.core.errors import ClopValueError, suggestion
from clop.core.fields import count
from clop.evaluation.feature_tables import get_table, selection_of
from clop.numerics.arrays import Array, best_first, dense, take_columns
from clop.numerics.moments import means_and_deviations
from clop.plots.canvas import axes_or_new, literal, short

_UP, _DOWN, _OTHER = "#c0392b", "#2166ac", "#b5b5b5"
_MOST_COLOURS = 20
_VARIED_FEATURES = 2000  # that principal components are drawn from


def _colour(k: int, classes: int) -> Any:
    from matplotlib import colormaps

    return colormaps["tab10" if classes <= 10 else "tab20"](k % _MOST_COLOURS)


def _legend(ax: Any, handles: list[Any], labels: list[Any], title: str | None = None) -> None:
    place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False, "fontsize": "small"}
    for handle in ax.legend(handles, list(map(short, labels)), title=title and literal(title), **place).legend_handles:
        handle.set_sizes([25])


def plot_volcano(trained: Any, ax: Any = None, *, top: int = 8) -> Any:
    """Each feature's p-value (or else its score) against its effect, with the best `top` named. Returns the axes."""
    table, top = get_table(trained).dropna(subset="effect"), count(1, "", 0).read(top, "plot_volcano", "top")
    if not len(table):
        raise ClopValueError("plot_volcano: this model has no effects; train it on labelled, numeric features")
    ax, is_tested = axes_or_new(ax), table["pval"].notna().any()
    effect, kept = table["effect"].to_numpy(), table["kept"].to_numpy()
    height = (-np.log10(table["pval"].clip(1e-300)) if is_tested else table["score"].abs()).to_numpy()
    classes = selection_of(trained, "plot_volcano").stage.learned.effects_of.classes
    if len(classes) > 2:
        sides = [
            (table["higher_in"].to_numpy() == own, _colour(k, len(classes)), f"highest in {own}")
            for k, own in enumerate(classes)
        ]
    else:
        down, up = (f"higher in {own}" for own in classes) if classes else ("falls", "rises")
        is_up = table["higher_in"].to_numpy() == classes[1] if classes else effect > 0
        sides = [(is_up, _UP, up), (~is_up, _DOWN, down)]
    sets = [(~kept, _OTHER, "not kept"), *((kept & side, colour, label) for side, colour, label in sides)]
    sets, size = [own for own in sets if own[0].any()], float(np.clip(4000 / len(table), 3, 22))
    dots = [
        ax.scatter(effect[some], height[some], size, color=colour, lw=0, rasterized=True) for some, colour, _ in sets
    ]
    _legend(ax, dots, [f"{label} ({some.sum():,})" for some, _, label in sets])
    ax.margins(x=0.3)  # room for the names
    _name_points(ax, effect[:top], height[:top], table["name"].tolist()[:top])
    across = f"mean in {classes[1]} less mean in {classes[0]}" if len(classes) == 2 else "slope against the target"
    across = "highest class's mean less the rest's" if len(classes) > 2 else across
    ax.set(xlabel=literal(across), ylabel="-log10 of the p-value" if is_tested else "score")
    return ax


def _name_points(ax: Any, x: Array, y: Array, names: list[str]) -> None:
    """In a column on each side, so that no two names overlap."""
    low, high = ax.get_ylim()
    for side, is_left in ((x < 0, True), (x >= 0, False)):
        below = 1.03
        for i in np.flatnonzero(side)[np.argsort(-y[side], kind="stable")]:
            below = min(below - 0.055, max((y[i] - low) / (high - low), 0.055 * len(names)))
            place = {"xytext": (0.01 if is_left else 0.99, below), "ha": "left" if is_left else "right", "va": "center"}
            line = {"arrowstyle": "-", "color": "#888888", "lw": 0.5}
            ax.annotate(
                short(names[i]), (x[i], y[i]), textcoords="axes fraction", size="x-small", arrowprops=line, **place
            )


def _best(trained: Any, d: data, top: int, who: str) -> tuple[data, Array]:
    """The kept features as the filter sees them (the best, if none is kept), and each example's place in order."""
    selection, top = selection_of(trained, who), count(1, "").read(top, who, "top")
    seen = selection.inputs_of(trained, require_data(d, who))
    chosen = selection.kept if len(selection.kept) else best_first(np.abs(selection.stage._weights()))
    chosen = chosen[[len(seen.columns.levels.get(j) or ()) <= 2 for j in chosen]][:top]
    if not len(chosen) or d.Y is None:
        raise ClopValueError(f"{who} needs labelled data with numeric features; for categories, put one_hot first")
    return seen[:, chosen], np.argsort(d.y, kind="stable")


def _standardised(X: Array) -> Array:
    mean, deviation = means_and_deviations(X, True)
    return (X - mean) / np.where(deviation > 0, deviation, 1)


def plot_heatmap(trained: Any, d: data, ax: Any = None, *, top: int = 40) -> Any:
    """The best `top` kept features, each in deviations from its mean, over the examples by label. Returns the axes."""
    best, order = _best(trained, d, top, "plot_heatmap")
    Z, features = _standardised(dense(best.X))[order].T, best.columns.labels()
    # Features that peak in the same part of the order stand together.
    rows = np.argsort(np.nan_to_num(Z).clip(0) @ np.arange(len(d)) / np.nan_to_num(Z).clip(0).sum(axis=1).clip(1e-9))
    ax = axes_or_new(ax, (7.5, 2.2 + 0.14 * len(rows)))
    image = ax.imshow(Z[rows], aspect="auto", cmap="RdBu_r", vmin=-2.5, vmax=2.5, interpolation="nearest")
    ax.set_yticks(range(len(rows)), [short(features[j]) for j in rows], size="x-small")
    if d.target.classes:
        sizes, present = d.rows.sizes[d.rows.sizes > 0], np.flatnonzero(d.rows.sizes)
        names, centres = [d.target.classes[k] for k in present], np.cumsum(sizes) - (sizes + 1) / 2
        if len(sizes) <= 3 and max(len(str(name)) for name in names) < 40 * sizes.min() / len(d):
            ax.set_xticks(centres, list(map(short, names)), size="small")
        else:  # their names would overlap
            ax.set_xticks([])
            dots = [ax.scatter([], [], marker="s", color=_colour(k, len(sizes))) for k in range(len(sizes))]
            ax.bar(centres, -1, sizes, -0.6, color=[_colour(k, len(sizes)) for k in range(len(sizes))])
            ax.set_ylim(len(rows) - 0.5, -1.6)
            _legend(ax, dots[:_MOST_COLOURS], names[:_MOST_COLOURS])
        ax.vlines(np.cumsum(sizes)[:-1] - 0.5, -0.5, len(rows) - 0.5, color="k", lw=0.8)
    ax.set_xlabel("examples, by class" if d.target.classes else "examples, by rising target")
    ax.figure.colorbar(image, ax=ax, label="standard deviations from the mean", location="bottom", shrink=0.5, pad=0.02)
    return ax


def plot_features(trained: Any, d: data, ax: Any = None, *, top: int = 8) -> Any:
    """Each example's value of the best `top` features, by class, with the classes' medians. Returns the axes.

    Features of very different sizes are shown in deviations from their means. A real target is cut into thirds.
    """
    best = _best(trained, d, top, "plot_features")[0]
    X, ax = dense(best.X), axes_or_new(ax, (7.5, 4.2))
    deviation = means_and_deviations(X, True)[1]
    if is_rescaled := np.nanmax(X) - np.nanmin(X) > 30 * deviation.min():
        X = _standardised(X)
    if d.target.classes:
        codes, labels = d.rows.codes, list(d.target.classes)
    else:
        codes, labels = np.searchsorted(np.quantile(d.y, [1 / 3, 2 / 3]), d.y), ["low target", "middle", "high target"]
    width, dots, size = 0.8 / len(labels), [], float(np.clip(1200 / len(d), 2, 18))
    for k in range(len(labels)):
        own, centres = X[codes == k], np.arange(X.shape[1]) - 0.4 + width * (k + 0.5)
        jitter = width * 0.7 * ((np.arange(len(own)) * 0.618) % 1 - 0.5)[:, None]  # evenly, by the golden ratio
        dots.append(
            ax.scatter(centres + jitter, own, size, color=_colour(k, len(labels)), alpha=0.8, lw=0, rasterized=True)
        )
        medians = np.ma.median(np.ma.masked_invalid(own), axis=0) if len(own) else np.full(len(centres), np.nan)
        ax.hlines(medians, centres - width * 0.45, centres + width * 0.45, color="k", lw=1)
    ax.set_xticks(range(X.shape[1]), list(map(short, best.columns.labels())), rotation=30, ha="right", size="small")
    ax.set_ylabel("standard deviations from the mean" if is_rescaled else "value")
    _legend(ax, dots, labels)
    return ax


def plot_samples(d: data, ax: Any = None, *, color: str | None = None) -> Any:
    """The examples on the first two principal components of the 2,000 most varied features. Returns the axes.

    They are coloured by their labels, or by the covariate or annotation that `color` names, or by 'groups'. Give
    counts or features in different units after `log_cpm` or `standardize`.
    """
    d = require_data(d, "plot_samples")
    deviation = np.where(d.columns.categorical | d.constant, 0, means_and_deviations(d.X, d.has_missing)[1])
    varied = best_first(deviation, min(_VARIED_FEATURES, int(np.count_nonzero(deviation))))
    if len(varied) < 2 or len(d) < 3:
        raise ClopValueError("plot_samples needs three examples, and two numeric features that vary")
    X = dense(take_columns(d.X, varied))
    X = np.nan_to_num(X - np.nanmean(X, axis=0))
    unit = np.abs(X).max()
    points = X @ _leading_directions(X / unit)
    ax, (values, is_amount), size = axes_or_new(ax), _colouring(d, color), float(np.clip(4000 / len(d), 5, 45))
    if is_amount:
        ax.figure.colorbar(ax.scatter(*points.T, size, values, lw=0), ax=ax, label=literal(color or "target"))
    else:
        levels = np.unique(values).tolist()
        dots = [
            ax.scatter(*points[values == own].T, size, color=_colour(k, len(levels)), lw=0)
            for k, own in enumerate(levels)
        ]
        if 1 < len(levels) <= _MOST_COLOURS:
            _legend(ax, dots, levels, color)
    shares = (points / unit).var(axis=0) / (X / unit).var(axis=0).sum()
    ax.set(xlabel=f"first component ({shares[0]:.0%} of the variance)", ylabel=f"second component ({shares[1]:.0%})")
    return ax


def _leading_directions(X: Array) -> Array:
    from scipy.sparse.linalg import svds

    _, sizes, directions = (
        svds(X, 2, v0=np.cos(np.arange(min(X.shape)))) if min(X.shape) > 50 else np.linalg.svd(X, full_matrices=False)
    )
    return directions[best_first(sizes, 2)].T


def _colouring(d: data, color: str | None) -> tuple[Array, bool]:
    if color is None:
        return (np.zeros(len(d)), False) if d.Y is None else (d.Y, d.target.kind == "real")
    known = {} if d.groups is None else {"groups": d.groups.astype(str)}
    for records in (d.rows.annotations, d.rows.covariates):
        known |= {} if records is None else {name: records[name] for name in records.dtype.names or ()}
    if color not in known:
        raise ClopValueError(f"plot_samples: color={color!r} is not one of {list(known)}.{suggestion(color, known)}")
    is_amount = known[color].dtype.kind in "iuf"
    return known[color] if is_amount else known[color].astype(str), is_amount
