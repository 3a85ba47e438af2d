"""What a learner has learned, in one or two dimensions."""

from typing import Any

import numpy as np

from clop.core.dataset import data, require_data
from clop.core.errors import ClopValueError
from clop.core.members import as_model
from clop.core.outputs import decided_codes
from clop.numerics.arrays import Array, dense
from clop.plots.canvas import axes_or_new, literal

_STEPS = 200


def plot_decision(trained: Any, d: data, ax: Any = None) -> Any:
    """A trained learner over its training data, with support vectors ringed. Returns the axes.

    With two features: the classes' regions, the boundary (solid) and the margins at +1 and -1 (dashed), or the contours
    of a real output. With one feature: the output as a curve, with the tube of `svr`.
    """
    trained, X = as_model(trained), dense(require_data(d, "plot_decision").X)
    if X.shape[1] > 2 or not trained.tags.predicts:
        raise ClopValueError(
            f"plot_decision needs a learner and one or two features, not {trained.name} and {X.shape[1]}"
        )
    pad = 0.12 * np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1)
    axes = np.linspace(X.min(axis=0) - pad, X.max(axis=0) + pad, _STEPS).T
    grid = data(np.column_stack([mesh.ravel() for mesh in np.meshgrid(*axes)]))
    outputs = trained.test(grid)
    ax, final, names = axes_or_new(ax, (4.8, 4.2)), trained._stages()[-1], d.columns.labels()
    if X.shape[1] == 1:
        points = np.column_stack([X, np.zeros(len(d)) if d.Y is None else d.y])
        ax.plot(axes[0], outputs.X, "k")
        epsilon = final.settings().get("epsilon") if final.tags.needs_labels else 0
        if tube := final.learned.get("chosen_epsilon", epsilon):
            ax.fill_between(axes[0], outputs.X[:, 0] - tube, outputs.X[:, 0] + tube, alpha=0.2)
        ax.scatter(*points.T, s=12)
    else:
        points = X
        _regions(ax, axes, outputs, margins="squared_norm" in final.learned and final.tags.needs_labels)
        if "machine" in final.learned and final is trained:  # the support whose parts are the clusters
            ax.contour(*axes, final.machine.test(grid).X.reshape(_STEPS, _STEPS), [0], colors="k", linewidths=0.9)
        _examples(ax, X, d if final.tags.needs_labels else trained.test(d), outputs.decides, final.tags.needs_labels)
    if "support" in final.learned and len(final.learned.support) < len(d) == final.learned.get("rows"):
        ax.scatter(*points[final.learned.support].T, s=70, facecolors="none", edgecolors="k", linewidths=0.7)
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]) if len(names) > 1 else "output")
    return ax


def _regions(ax: Any, axes: Array, outputs: Any, margins: bool) -> None:
    from matplotlib.colors import ListedColormap

    first, classes = outputs.X[:, 0].reshape(_STEPS, _STEPS), len(outputs.decides.classes)
    if not classes:
        ax.contourf(*axes, first, 12, cmap="Blues")
        return
    colours = ListedColormap([f"C{k}" for k in range(classes)])
    codes = decided_codes(outputs.X).reshape(_STEPS, _STEPS)
    ax.pcolormesh(*axes, codes, cmap=colours, vmin=-0.5, vmax=classes - 0.5, alpha=0.12, rasterized=True)
    if classes == 2:
        levels, styles = ([-1, 0, 1], ["--", "-", "--"]) if margins else ([0], ["-"])
        ax.contour(*axes, first, levels, colors="k", linewidths=0.9, linestyles=styles)


def _examples(ax: Any, X: Array, labelled: data, target: Any, supervised: bool) -> None:
    if not target.classes or (supervised and labelled.Y is None):
        ax.scatter(*X.T, s=6, color="k")
        return
    codes = target.encode(labelled.Y) if supervised else decided_codes(labelled.X)
    dots = [ax.scatter(*X[codes == k].T, s=14, color=f"C{k}") for k in range(len(target.classes))]
    if supervised:
        ax.legend(dots, [literal(label) for label in target.classes], fontsize="small")
