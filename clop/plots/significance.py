"""P-values and false discovery rates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clop.core.accessors import get_fdr, get_pval, get_w, last_selector
from clop.core.errors import ClopValueError
from clop.numerics.arrays import Array
from clop.plots.canvas import axes_or_new, labelled


def plot_fdr(
    trained: Any,
    ax: Any = None,
    *,
    labels: Sequence[str] | None = None,
    top: int | None = None,
    log: bool = True,
    is_probe: Any = None,
) -> Any:
    """The FDR (solid) and the p-value (dashed) against the rank by p-value, for one trained filter or a list.

    With a challenge's `is_probe=D.is_probe` it adds the truth (dotted): the share of the organisers' probes among the
    features up to each rank. Useless real features are false too, so an honest FDR lies above that curve.
    `top` limits the ranks shown, and log=False gives linear axes. Returns the axes.
    """
    curves = [(_pvalues_if_any(one), get_fdr(one), get_w(one), label) for one, label in labelled(trained, labels, repr)]
    planted = None if is_probe is None else np.asarray(is_probe)
    if planted is not None and any(planted.dtype != bool or planted.shape != pval.shape for pval, *_ in curves):
        raise ClopValueError(
            f"plot_fdr: is_probe must hold True or False for each of the {len(curves[0][0]):,} features, as "
            f"D.is_probe does, not {planted.dtype} values of shape {planted.shape}"
        )
    ax, lines = axes_or_new(ax), []
    for pval, fdr, scores, label in curves:
        order = np.lexsort((-np.abs(scores), pval, fdr))[: np.isfinite(fdr).sum()][:top]
        ranks = np.arange(1, len(order) + 1)
        lines += ax.plot(ranks, np.maximum(fdr[order], 1e-300), label=f"FDR, {label}")
        thin = {"color": lines[-1].get_color(), "lw": 1}
        if np.isfinite(pval).any():
            lines += ax.plot(ranks, np.maximum(pval[order], 1e-300), "--", label=f"p-value, {label}", **thin)
        if planted is not None:
            ax.plot(ranks, np.cumsum(planted[order]) / ranks, ":", label=f"planted share, {label}", **thin | {"lw": 2})
    if log:
        least = min(line.get_ydata().min() for line in lines)
        ax.set(xscale="log", yscale="log", ylim=(least / 2, 1.5))
    ax.set(xlabel="rank of the feature", ylabel="false discovery rate, p-value")
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small", loc="lower right")
    return ax


def _pvalues_if_any(trained: Any) -> Array:
    selector = last_selector(trained)[0]
    return get_fdr(trained) * np.nan if selector and "pval" not in selector.learned else get_pval(trained)
