"""Rank sums of sparse counts. A histogram gives each count its rank, so nothing is sorted or transposed."""

import numpy as np

from clop.numerics.arrays import Array, Matrix, blocks
from clop.numerics.compiling import compiled
from clop.numerics.moments import Moments
from clop.numerics.tallies import Tallies
from clop.numerics.threads import spread

_SMALL_COUNT = 32  # larger values, and all that are not counts, are sorted after all
_MOST_OTHERS = 0.2  # of the entries; with more of them, sorting everything is as quick


def ranked_counts(X: Matrix, codes: Array, sizes: Array) -> tuple[Moments, Tallies] | None:
    """For a complete CSR matrix: the pooled class moments of its ranks, and their tallies. None if it is not counts."""
    (height, width), glance = X.shape, X.data[:: 1 + X.nnz // 1000]
    if (
        X.format != "csr"
        or 4 * X.nnz < _SMALL_COUNT * width
        or np.mean((glance % 1 != 0) | (glance >= _SMALL_COUNT)) > _MOST_OTHERS
    ):
        return None
    halves = list(blocks(height, 1, -(-height // 2)))
    found = spread(
        lambda rows: _histogram(X.indptr, X.indices, X.data, rows.start, rows.stop, width), halves, 2 * X.nnz
    )
    histogram, others = np.sum([own for own, _ in found], axis=0), np.concatenate([own for _, own in found])
    if not ((X.data[others] >= _SMALL_COUNT).all()):
        return None
    histogram[:, 0] = height - histogram.sum(axis=1) - np.bincount(X.indices[others], minlength=width)

    # Each column's small counts, then its distinct large values.
    others = others[np.lexsort((X.data[others], X.indices[others]))]
    begins = np.ones(len(others), dtype=bool)
    begins[1:] = (np.diff(X.data[others]) != 0) | (np.diff(X.indices[others]) != 0)
    column, count = np.nonzero(histogram)
    owner = np.concatenate([column, X.indices[others][begins]])
    size = np.concatenate([histogram[column, count], np.diff(np.flatnonzero(begins), append=len(others))])
    order, rank = np.argsort(owner, kind="stable"), np.empty(len(owner))
    rank[order] = np.cumsum(size[order]) - owner[order] * np.int64(height) - (size[order] - 1) / 2
    rank -= ((histogram[:, 0] + 1) / 2)[owner]  # so that zeros add nothing
    tallies = Tallies(np.searchsorted(owner[order], np.arange(width + 1)), rank[order], size[order])

    rank_of = np.zeros(histogram.shape)
    rank_of[column, count] = rank[: len(column)]
    parts = spread(
        lambda rows: _rank_sums(X.indptr, X.indices, X.data, rows.start, rows.stop, codes, rank_of, len(sizes)),
        halves,
        2 * X.nnz,
    )
    sums, rows_of_others = np.sum(parts, axis=0), np.searchsorted(X.indptr, others, side="right") - 1
    np.add.at(sums, (codes[rows_of_others], X.indices[others]), rank[len(column) :][np.cumsum(begins) - 1])
    mean, squares = sums / sizes[:, None], np.zeros((len(sizes), width))
    total = tallies.total(tallies.value**2)
    squares[0] = total - (sums * mean).sum(axis=0)
    squares[0] *= squares[0] > 1e-13 * total
    return Moments(1.0 * sizes[:, None], mean, squares, np.zeros(width), np.ones(width)), tallies


@compiled
def _histogram(starts: Array, columns: Array, values: Array, first: int, end: int, width: int) -> tuple[Array, Array]:
    """[column, small count] of these rows, and the places of their other entries."""
    histogram, found = np.zeros((width, _SMALL_COUNT), dtype=np.int32), 0
    others = np.empty(starts[end] - starts[first], dtype=np.int64)
    for place in range(np.uintp(starts[first]), np.uintp(starts[end])):
        value = values[place]
        if 0 <= value < _SMALL_COUNT and np.int64(value) == value:
            histogram[np.uintp(columns[place]), np.uintp(np.int64(value))] += value > 0
        else:
            others[found], found = place, found + 1
    return histogram, others[:found].copy()


@compiled
def _rank_sums(
    starts: Array, columns: Array, values: Array, first: int, end: int, codes: Array, rank_of: Array, classes: int
) -> Array:
    """[class, column] over the small counts of these rows."""
    sums = np.zeros((classes, len(rank_of)))
    for row in range(first, end):
        own = sums[codes[row]]
        for place in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            if values[place] < _SMALL_COUNT:
                column = np.uintp(columns[place])
                own[column] += rank_of[column, np.uintp(np.int64(values[place]))]
    return sums
