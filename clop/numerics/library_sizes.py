"""The trimmed mean of M-values (Robinson and Oshlack 2010), with edgeR's defaults."""

import numpy as np

from clop.numerics.arrays import Array

_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05  # from each end
_NO_DIFFERENCE = 1e-6  # in log2


def typical_library(counts: Array) -> int:
    """The row whose upper quartile is nearest the mean one; where most are 0, the best covered."""
    quartiles = np.quantile(counts, 0.75, axis=1) / counts.sum(axis=1).clip(1e-300)
    misfit = np.abs(quartiles - quartiles.mean()) if np.median(quartiles) else -np.sqrt(counts).sum(axis=1)
    best = np.flatnonzero(misfit <= misfit.min() + 1e-12 * np.abs(misfit).max())
    return int(min(best, key=lambda row: counts[row].tolist()))  # of equals, one that the rows' order does not decide


def tmm_factors(counts: Array, reference: Array | None) -> Array:
    return np.ones(len(counts)) if reference is None else np.array([_factor(row, reference) for row in counts])


def _factor(counts: Array, reference: Array) -> float:
    both, totals = np.column_stack([counts, reference]), np.array([counts.sum(), reference.sum()])
    both = both[(counts > 0) & (reference > 0)]
    shares = both / totals.clip(1e-300)
    ratio, abundance = np.log2(shares[:, 0] / shares[:, 1]), np.log2(shares).sum(axis=1) / 2
    if np.abs(ratio).max(initial=0) < _NO_DIFFERENCE:
        return 1.0
    from_middle = np.column_stack([_ranks_from_the_middle(ratio), _ranks_from_the_middle(abundance)])
    trimmed = np.floor(len(ratio) * np.array([_RATIO_TRIM, _ABUNDANCE_TRIM]))
    is_kept = (from_middle <= (len(ratio) - 1) / 2 - trimmed + 1e-6).all(axis=1)
    weights = 1 / ((1 - shares[is_kept]) / both[is_kept]).sum(axis=1).clip(1e-300)
    return float(2 ** np.average(ratio[is_kept], weights=weights)) if is_kept.any() else 1.0


def _ranks_from_the_middle(values: Array) -> Array:
    """Ties averaged; not by `column_ranks`, whose compiler takes longer to load than this does to run."""
    _, which, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return np.abs(np.cumsum(sizes) - (sizes + len(values)) / 2)[which]
