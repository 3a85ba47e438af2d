"""Distances between rows, a block at a time; nearest neighbours; per-feature differences between pairs of rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import (
    Array,
    Matrix,
    blocks,
    column_range,
    dense,
    scale_columns,
    squared_row_norms,
    with_values,
)
from clop.numerics.kernels import Kernel
from clop.numerics.products import RowProducts, tiled_gram
from clop.numerics.threads import spread
from clop.numerics.tuning import BLOCK_CELLS, COMPILE_ABOVE

_TIE = 1e-12  # distances this close, relative to the numbers that they came from, are equal


class Pairs(NamedTuple):
    first: Array
    second: Array
    weight: Array


class Distances:
    """Squared Euclidean or Manhattan distances. With missing values, the known features stand for all.

    Dense values must not be negative for the Manhattan distance.
    """

    def __init__(self, X: Matrix, manhattan: bool = False, has_missing: bool = False) -> None:
        self.known = None
        if has_missing:
            X = dense(X)
            self.known = (~np.isnan(X)).astype(np.float64)
            X = np.nan_to_num(X - np.fmin.reduce(X, axis=0))
        elif not sparse.issparse(X) and not manhattan:
            a, b = X[0], X[len(X) // 2]
            if np.einsum("i,i", a, a) > 1000 * np.einsum("i,i", a - b, a - b):
                X = X - a  # about one of its own rows, so that whole numbers stay whole and ties stay exact
        self.X = X if sparse.issparse(X) else np.ascontiguousarray(X)
        self.manhattan = manhattan and not (sparse.issparse(X) and (X.data == 1).all())
        self.sizes = (
            np.asarray((abs(X) if sparse.issparse(X) else X).sum(axis=1)) if self.manhattan else squared_row_norms(X)
        )
        if not self.manhattan:
            self.products = RowProducts(self.X)
        elif sparse.issparse(X):
            self.by_column = X.tocsc()

    def blocks(self) -> Iterator[tuple[Array, Array, Array]]:
        """(rows, their distances to every row, the difference within which distances tie)."""
        count, is_sparse = len(self.sizes), sparse.issparse(self.X)
        typical = np.partition(self.sizes, count // 2)[count // 2]
        for part in blocks(count, count, max(BLOCK_CELLS // 2 if is_sparse else 4 * BLOCK_CELLS, 64 * count)):
            whole = part == slice(0, count)
            rows = self.X if whole else self.X[part]
            if self.manhattan:
                D = self._from_shared(self._overlaps(rows), part, slice(None))
            elif whole and not is_sparse:
                D = tiled_gram(self.X, self._from_shared)
            else:
                D = self._from_shared(self.products(rows), part, slice(None))
            yield np.arange(part.start, part.stop), D, _TIE * (self.sizes[part] + typical)

    def _from_shared(self, D: Array, a: slice, b: slice) -> Array:
        """Distances, in place, from what two rows have in common: their product, or their overlap."""
        D *= -2
        if self.known is None:
            D += self.sizes[b]
            D += self.sizes[a, None]
            return D
        left, right = (self.X[s] if self.manhattan else self.X[s] ** 2 for s in (a, b))
        D += left @ self.known[b].T + self.known[a] @ right.T
        shared, width = self.known[a] @ self.known[b].T, self.X.shape[1]
        return np.where(shared > 0, D * (width / np.maximum(shared, 1)), 4 * self.sizes.max() * width)

    def _overlaps(self, rows: Matrix) -> Array:
        """(|a| + |b| - |a - b|) / 2, summed over the features: the lesser of the two where neither is negative."""
        from clop.numerics import difference_loops

        out = np.zeros((rows.shape[0], len(self.sizes)))
        if sparse.issparse(rows):
            other = self.by_column
            difference_loops.sparse_overlaps(
                rows.indptr, rows.indices, rows.data, other.indptr, other.indices, other.data, out
            )
            return out
        whole, side = rows is self.X, 32 if len(rows) < 256 else 64

        def fill(tile: tuple[slice, slice]) -> None:
            a, b = tile
            out[a, b] = difference_loops.sums_of_minima(rows[a], self.X[b])
            if whole:
                out[b, a] = out[a, b].T

        down, across = (list(blocks(n, 1, side)) for n in out.shape)
        spread(
            fill,
            [(a, b) for a in down for b in across if not whole or a.start <= b.start],
            out.size * rows.shape[1] / 20,
        )
        return out


def over_range(X: Matrix, constant: Array) -> Matrix:
    """Each column divided by its range; a dense one also starts at 0."""
    if sparse.issparse(X):
        low, high = column_range(X)
        return scale_columns(X, ~constant / np.where(constant, 1.0, high - low))
    from clop.numerics.difference_loops import scale_to_unit_range

    X, out = np.ascontiguousarray(X), np.empty(X.shape)
    parts = list(blocks(X.shape[1], 1, max(256, X.shape[1] // 4 + 1)))
    spread(lambda part: scale_to_unit_range(X, constant, out, part.start, part.stop), parts, X.size)
    return out


def nearest(D: Array, k: int, tie: Array) -> Array:
    """The columns of the k smallest entries of each row; of equal entries, the lower column."""
    rows = np.arange(len(D))
    if k >= D.shape[1]:
        return np.tile(np.arange(D.shape[1]), (len(D), 1))
    if k < 24 and D.size > 1 << 14:  # a few vectorised scans beat one partition
        found, values = np.empty((len(D), k + 1), dtype=np.intp), np.empty((len(D), k + 1))
        for part in blocks(len(D), D.shape[1], 1 << 16):
            left, own = D[part], rows[: part.stop - part.start]
            for n in range(k + 1):
                found[part, n] = at = left.argmin(axis=1)
                values[part, n] = left[own, at]
                left[own, at] = np.inf
            left[own[:, None], found[part]] = values[part]
    else:
        found = (np.argsort(D, axis=1) if D.shape[1] < 200 else np.argpartition(D, [k - 1, k], axis=1))[:, : k + 1]
        values = D[rows[:, None], found]
    chosen = found[:, :k]
    tied = np.flatnonzero(values[:, k] - values[:, k - 1] <= tie)
    if len(tied):
        excess = D[tied] - values[tied, k - 1 : k]
        closer, level = excess < -tie[tied, None], np.abs(excess) <= tie[tied, None]
        taken = closer | (level & (np.cumsum(level, axis=1) <= k - closer.sum(axis=1, keepdims=True)))
        chosen[tied] = np.nonzero(taken)[1].reshape(-1, k)
    return chosen


def nearest_rows(A: Matrix, B: Matrix, k: int, ordered: bool = False) -> Array:
    """For each row of A, the k nearest rows of B by Euclidean distance; nearest first if `ordered`."""
    layout = Kernel(degree=0)
    laid = layout.laid_out(B, B)
    multiply, sizes = RowProducts(laid, A.shape[0] * B.shape[0] > COMPILE_ABOVE), squared_row_norms(laid)
    typical, found = np.median(sizes), np.empty((A.shape[0], k), dtype=np.intp)
    rows = layout.laid_out(A, B)

    def search(part: slice) -> None:
        D = multiply(rows[part] * -2.0)
        D += sizes
        near = nearest(D, k, _TIE * (squared_row_norms(rows[part]) + typical))
        found[part] = (
            np.take_along_axis(near, np.lexsort((near, np.take_along_axis(D, near, 1))), 1) if ordered else near
        )

    parts = list(blocks(A.shape[0], len(sizes), max(1 << 18, 192 * len(sizes))))
    spread(search, parts, 2.0 * A.shape[0] * len(sizes))
    return found


def pair_differences(X: Matrix, pairs: Pairs) -> Array:
    """Per feature, the sum over the pairs of weight * |x[first] - x[second]|; a missing value adds nothing."""
    total = np.zeros(X.shape[1])
    if sparse.issparse(X) and X.format == "csc":
        return _by_columns(X, pairs)
    if sparse.issparse(X):
        for part in blocks(len(pairs.first), 2 * X.nnz / X.shape[0], 1 << 19):
            apart = X[pairs.first[part]] - X[pairs.second[part]]
            total += with_values(apart, np.fmax(np.abs(apart.data), 0)).T @ pairs.weight[part]
        return total
    from clop.numerics.difference_loops import add_pair_differences

    X = np.ascontiguousarray(X).view()
    X.flags.writeable = False  # one signature, so one compilation
    first, second = (np.ascontiguousarray(rows, dtype=np.intp) for rows in pairs[:2])
    parts = list(blocks(X.shape[1], 1, max(64, min(512, (X.shape[1] + 1) // 2))))
    spread(
        lambda part: add_pair_differences(X, first, second, pairs.weight, part.start, total[part]),
        parts,
        len(first) * X.shape[1] / 4,
    )
    return total


def _by_columns(X: Matrix, pairs: Pairs) -> Array:
    from clop.numerics.difference_loops import column_pair_differences

    graph = sparse.csr_array((pairs.weight, (pairs.first, pairs.second)), shape=(X.shape[0], X.shape[0]))
    edges = graph.indptr.astype(np.intp), graph.indices.astype(np.intp), graph.data, graph.sum(axis=0)

    def some(part: slice) -> Array:
        return column_pair_differences(X.indptr[part.start : part.stop + 1], X.indices, X.data, *edges)

    return np.concatenate(
        spread(some, list(blocks(X.shape[1], 1, X.shape[1] // 4 + 1)), X.nnz * graph.nnz / X.shape[0])
    )
