"""P-values and false discovery rates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clop.core.accessors import get_fdr, get_pval
from clop.plots.canvas import axes_or_new, labelled


def plot_fdr(
    trained: Any, ax: Any = None, *, labels: Sequence[str] | None = None, top: int | None = None, log: bool = True
) -> Any:
    """The FDR (solid) and the p-value (dashed) against the rank by p-value, for one trained filter or a list.

    `top` limits the ranks shown, and log=False gives linear axes. Returns the axes.
    """
    curves = [(get_pval(one), get_fdr(one), label) for one, label in labelled(trained, labels, repr)]
    ax, lines = axes_or_new(ax), []
    for pval, fdr, label in curves:
        order = np.argsort(pval, kind="stable")[: np.isfinite(pval).sum()][:top]
        ranks = np.arange(1, len(order) + 1)
        lines += ax.plot(ranks, np.maximum(fdr[order], 1e-300), label=f"FDR, {label}")
        lines += ax.plot(
            ranks, np.maximum(pval[order], 1e-300), "--", color=lines[-1].get_color(), lw=1, label=f"p-value, {label}"
        )
    if log:
        least = min(line.get_ydata().min() for line in lines)
        ax.set(xscale="log", yscale="log", ylim=(max(least / 2, 1e-8), 1.5))
    ax.set(xlabel="rank of the feature", ylabel="false discovery rate, p-value")
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small", loc="lower right")
    return ax
