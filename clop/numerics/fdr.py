"""Many tests at once: the false discovery rate, and the best of several."""

from typing import Any

import numpy as np

from clop.numerics.arrays import Array


def benjamini_hochberg(pvalues: Array, tested: int) -> Array:
    """The least FDR at which each p-value is kept, out of `tested` features (those not given count as p = 1)."""
    order = np.argsort(pvalues)
    raw = pvalues[order] * (tested / np.arange(1, len(order) + 1))
    fdr = np.empty(len(order))
    fdr[order] = np.minimum(np.minimum.accumulate(raw[::-1])[::-1], 1.0)
    return fdr


def best_of(pvalues: Any) -> Array:
    """The p-value of the best of several tests (rows), by Bonferroni's bound."""
    return np.minimum(len(pvalues) * np.min(pvalues, axis=0), 1.0)
