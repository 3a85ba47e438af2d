"""Each column's distinct values in order, from one sort. Ranks, bins and thresholds all follow from these runs."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, by_column, stored
from clop.numerics.run_loops import bin_runs, find_runs, scatter_ranks
from clop.numerics.threads import spread

FEW_VALUES = 10
_BLOCK_ENTRIES = 1 << 17


class Runs:
    """A block's entries sorted by column and value, and their runs of equal values.

    The zeros of a sparse column are one stand-in entry in row `height`. Missing values form a column's last run.
    """

    def __init__(self, X: Matrix) -> None:
        self.height, self.width = X.shape
        self.is_sparse = sparse.issparse(X)
        if self.is_sparse:
            self.row, values, self.column_start = sorted_sparse(X)
        else:
            self.row, values = _sorted_dense(np.ascontiguousarray(X.T, dtype=np.float64))
            self.column_start = np.arange(self.width + 1) * self.height
        self.row = self.row.astype(np.intp, copy=False)
        # `start` ends with the number of entries, and `first`, each column's first run, with the number of runs.
        self.start, self.value, self.size, self.midrank, self.first = find_runs(
            values, self.row, self.column_start.astype(np.intp, copy=False), self.height
        )

    @cached_property
    def known(self) -> Array:
        """How many values each column has."""
        last = self.first[1:] - 1
        return self.height - self.size[last] * np.isnan(self.value[last])

    def bins(self, most: float | None, equal_width: bool, as_they_are: Array) -> Array:
        """The runs that begin a bin."""
        distinct = np.diff(self.first) - (self.known < self.height)
        count = most or min(FEW_VALUES, max(3, round(self.height ** (1 / 3))))
        as_they_are = as_they_are | (distinct <= count)
        if most is None and (few := ~as_they_are & (distinct <= FEW_VALUES)).any():
            singles = self.size[np.minimum(self.first[:-1][few, None] + np.arange(FEW_VALUES), len(self.size) - 1)] == 1
            singles &= np.arange(FEW_VALUES) < distinct[few, None]
            as_they_are[few] = 2 * singles.sum(axis=1) <= distinct[few]  # a few values that repeat are levels
        return bin_runs(self.value, self.midrank, self.first, self.known, as_they_are, float(count), equal_width)

    def ranks(self) -> Matrix:
        """Mean ranks; for sparse columns less the rank of zero, so that they stay sparse."""
        rank = (
            self.midrank if (self.known == self.height).all() else np.where(np.isnan(self.value), np.nan, self.midrank)
        )
        if self.is_sparse:
            of_zero = np.add.reduceat(np.where(self.value == 0, rank, 0.0), self.first[:-1])
            values = np.repeat(rank - np.repeat(of_zero, np.diff(self.first)), np.diff(self.start))
            return sparse.csc_array((values, self.row, self.column_start), (self.height + 1, self.width))[: self.height]
        ranks = np.empty((self.width, self.height))
        scatter_ranks(self.start, self.first, self.row, rank, ranks)
        return ranks.T


def _sorted_dense(columns: Array) -> tuple[Array, Array]:
    height = columns.shape[1]
    low_bits = np.int64((1 << height.bit_length()) - 1)
    bits = columns.view(np.int64)
    if not np.bitwise_or.reduce(bits, axis=None) & low_bits and np.isfinite(columns.sum()):
        # Counts and single-precision data leave room for the row in the mantissa, and sort is far faster than argsort.
        tagged = np.sort((bits | np.arange(height)).view(np.float64), axis=1).view(np.int64).ravel()
        return tagged & low_bits, (tagged & ~low_bits).view(np.float64)
    order = np.argsort(columns, axis=1)
    return order.ravel(), columns.take(order + np.arange(0, columns.size, height)[:, None]).ravel()


def sorted_sparse(X: Matrix) -> tuple[Array, Array, Array]:
    height, width = X.shape
    if not X.data.all():
        X = X.copy()
        X.eliminate_zeros()
    has_zeros = np.flatnonzero(np.diff(X.indptr) < height)
    values, row = np.insert(X.data, X.indptr[has_zeros], 0.0), np.insert(X.indices, X.indptr[has_zeros], height)
    start = X.indptr + np.searchsorted(has_zeros, np.arange(width + 1))
    if (X.data == 1).all():
        return row, values, start
    place = np.empty(len(values), dtype=np.int64)
    place[by_value := np.argsort(values)] = np.arange(len(values))
    shift = len(values).bit_length()
    order = by_value[np.sort((np.repeat(np.arange(width), np.diff(start)) << shift) | place) & ((1 << shift) - 1)]
    return row[order], values[order], start


def over_runs[Result](work: Callable[[slice, Runs], Result], X: Matrix) -> list[Result]:
    """work(columns, their runs) for cache-sized blocks of columns, on threads."""
    X, entries = by_column(X), stored(X).size
    parts = list(blocks(X.shape[1], 1 + entries / X.shape[1], _BLOCK_ENTRIES))
    return spread(lambda part: work(part, Runs(X if len(parts) == 1 else X[:, part])), parts, 5 * entries)


def column_ranks(X: Matrix) -> Matrix:
    pieces = over_runs(lambda _, runs: runs.ranks(), X)
    return (
        sparse.hstack(pieces, format="csc").tocsr()
        if sparse.issparse(X)
        else np.vstack([piece.T for piece in pieces]).T
    )
