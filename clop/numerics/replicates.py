"""Observations that are means of unequal numbers of rows. If the number goes with the label, so does the means'
distribution, whatever the feature: fewer rows are more often all 0, and spread more widely."""

import numpy as np
from scipy import sparse

from clop.numerics.adjustment import Adjustment, codes_of
from clop.numerics.arrays import Array
from clop.numerics.thresholds import UNEVEN_REPLICATES


def go_with_labels(sizes: Array, targets: Array, adjustment: Adjustment) -> bool:
    from scipy.special import fdtrc

    left, tested = adjustment.residuals(np.log(sizes)[:, None])[:, 0], adjustment.tested(targets)
    rank, explained = tested.shape[1], ((tested.T @ left) ** 2).sum()
    if not explained or adjustment.freedom <= rank:
        return False
    F = explained / rank / max(left @ left - explained, 1e-12 * explained) * (adjustment.freedom - rank)
    return bool(fdtrc(rank, adjustment.freedom - rank, F) < UNEVEN_REPLICATES)


def matched_sizes(sizes: Array, classes: Array, strata: Array) -> Array:
    """The largest sizes, up to these, that have one distribution in all the classes of a stratum."""
    cell = codes_of(strata, classes)
    order, counts = np.lexsort((sizes, cell)), np.bincount(cell)
    first, matched = np.cumsum(counts) - counts, sizes.copy()
    quantile = (np.argsort(order) - first[cell] + 0.5) / counts[cell]
    stratum_of = strata[order[first]]
    low, high = (np.searchsorted(stratum_of, strata, side) for side in ("left", "right"))
    for step in range((high - low).max()):
        other = np.minimum(low + step, high - 1)
        matched = np.minimum(matched, sizes[order[first[other] + (quantile * counts[other]).astype(np.intp)]])
    return matched


def thinned(members: sparse.csr_array, sizes: Array) -> sparse.csr_array:
    """So many of each observation's rows, evenly spaced among them."""
    starts = np.append(0, np.cumsum(sizes))
    owner = np.repeat(np.arange(len(sizes)), sizes)
    share = (np.arange(starts[-1]) - starts[owner] + 0.5) / sizes[owner]
    places = members.indptr[owner] + (share * np.diff(members.indptr)[owner]).astype(np.intp)
    return sparse.csr_array((np.ones(len(places)), members.indices[places], starts), shape=members.shape)
