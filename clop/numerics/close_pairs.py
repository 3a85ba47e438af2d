"""The pairs of rows that lie within one another's radius, as MultiSURF wants them."""

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import each, on_demand, total

_BAND = 192  # second rows that are listed together, so that they stay in cache while their differences are summed


@on_demand(lambda D, *_: 500 * D.size)
def close_pairs(D: Array, start: int, radius: Array, y: Array, likeness: float) -> list[tuple[Array, Array, Array]]:
    """(first rows, second rows, weights) of the pairs whose y differ by `likeness` or more, and of the others.

    D and `radius` are for the rows from `start` on. A row's neighbours of one kind share its weight, 1 / rows.
    If D is square, mutual neighbours are listed once.
    """
    count, is_whole = D.shape[1], len(D) == D.shape[1]
    of_others, most = radius if is_whole else np.full(count, -np.inf), 0
    for i in range(len(D)):
        for some in each(count):
            most += total(D[i, some] < radius[i])
    ends, counts_for = np.empty((2, 2, most), dtype=np.intp), np.empty((2, 2, most), dtype=np.bool_)
    listed, sizes, near = (
        np.zeros(2, dtype=np.intp),
        np.zeros((2, count), dtype=np.intp),
        np.empty(count + 1, dtype=np.uintp),
    )
    for band in range(0, count, _BAND):
        for i in range(min(band + _BAND, count) if is_whole else len(D)):
            row, found, own = D[i], np.uintp(0), radius[i]
            for k in range(np.uintp(max(band, (i + 1) * is_whole)), np.uintp(min(band + _BAND, count))):
                near[found] = k  # without a branch, which would be mispredicted
                found += np.uintp((row[k] < own) | (row[k] < of_others[k]))
            for other in near[:found]:
                kind = np.uintp(abs(y[start + i] - y[other]) < likeness)
                at, is_mine, is_theirs = np.uintp(listed[kind]), row[other] < own, row[other] < of_others[other]
                ends[kind, 0, at], counts_for[kind, 0, at] = start + i, is_mine
                ends[kind, 1, at], counts_for[kind, 1, at] = other, is_theirs
                sizes[kind, start + i] += is_mine
                sizes[kind, other] += is_theirs
                listed[kind] += 1
    pairs = []
    for side in range(2):
        shares, weights = 1 / (np.maximum(sizes[side], 1) * count), np.zeros(listed[side])
        for end in range(2):
            for pair in each(len(weights)):
                weights[pair] += shares[np.uintp(ends[side, end, pair])] * counts_for[side, end, pair]
        pairs.append((ends[side, 0, : len(weights)], ends[side, 1, : len(weights)], weights))
    return pairs
