"""Distances between rows, a block at a time; nearest neighbours; per-feature differences between pairs of rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import BLOCK_CELLS, Array, Matrix, blocks, dense, squared_row_norms, with_values
from clop.numerics.kernels import Kernel
from clop.numerics.products import RowProducts
from clop.numerics.threads import spread

_TIE = 1e-12  # distances this close, relative to the numbers that they came from, are equal


class Pairs(NamedTuple):
    first: Array
    second: Array
    weight: Array


class Distances:
    """Squared Euclidean or Manhattan distances. With missing values, the known features stand for all."""

    def __init__(self, X: Matrix, manhattan: bool = False, has_missing: bool = False) -> None:
        self.known = None
        if has_missing:
            X = dense(X)
            self.known = (~np.isnan(X)).astype(np.float64)
            X = np.nan_to_num(X - np.fmin.reduce(X, axis=0))
        elif not sparse.issparse(X) and not manhattan:
            sample = X[:: max(1, len(X) // 8)]
            if np.abs(sample).max() > 30 * np.median(np.ptp(sample, axis=0)):
                X = X - X[0]  # about one of its own rows, so that whole numbers stay whole and ties stay exact
        self.X = X if sparse.issparse(X) else np.ascontiguousarray(X)
        self.manhattan = manhattan and not (sparse.issparse(X) and (X.data == 1).all())
        self.sizes = np.asarray(abs(X).sum(axis=1)) if self.manhattan else squared_row_norms(X)
        if not self.manhattan:
            self.products = RowProducts(self.X)
        elif sparse.issparse(X):
            self.by_column = X.tocsc()

    def blocks(self) -> Iterator[tuple[Array, Array, Array]]:
        """(rows, their distances to every row, the difference within which distances tie)."""
        count = len(self.sizes)
        cells = 2 * BLOCK_CELLS if not sparse.issparse(self.X) else BLOCK_CELLS // 2
        for part in blocks(count, count, max(cells, 64 * count)):
            rows = self.X if part == slice(0, count) else self.X[part]
            D = self._overlaps(rows) if self.manhattan else self.products(rows)
            D *= -1 if self.manhattan else -2
            if self.known is None:
                D += self.sizes
                D += self.sizes[part, None]
            else:
                powers = self.X if self.manhattan else self.X**2
                D += powers[part] @ self.known.T + self.known[part] @ powers.T
                shared = self.known[part] @ self.known.T
                D = np.where(
                    shared > 0, D * (self.X.shape[1] / np.maximum(shared, 1)), 4 * self.sizes.max() * self.X.shape[1]
                )
            yield np.arange(part.start, part.stop), D, _TIE * (self.sizes[part] + np.median(self.sizes))

    def _overlaps(self, rows: Matrix) -> Array:
        """|a| + |b| - |a - b|, summed over the features."""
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
            out[a, b] = difference_loops.sums_of_maxima(rows[a], self.X[b])
            if whole:
                out[b, a] = out[a, b].T

        down, across = (list(blocks(n, 1, side)) for n in out.shape)
        spread(
            fill,
            [(a, b) for a in down for b in across if not whole or a.start <= b.start],
            out.size * rows.shape[1] / 20,
        )
        out *= -2  # |a - b| = 2 max(a, b) - a - b
        out += (rows.sum(axis=1) + np.abs(rows).sum(axis=1))[:, None]
        out += self.X.sum(axis=1) + self.sizes
        return out


def nearest(D: Array, k: int, tie: Array) -> Array:
    """The columns of the k smallest entries of each row; of equal entries, the lower column. Overwrites D."""
    rows = np.arange(len(D))
    if k >= D.shape[1]:
        return np.tile(np.arange(D.shape[1]), (len(D), 1))
    if k < 24:  # a few vectorised scans beat one partition
        found, values = np.empty((len(D), k + 1), dtype=np.intp), np.empty((len(D), k + 1))
        for part in blocks(len(D), D.shape[1], 1 << 16):
            for n in range(k + 1):
                found[part, n] = at = D[part].argmin(axis=1)
                values[part, n] = D[rows[part], at]
                D[rows[part], at] = np.inf
        D[rows[:, None], found[:, ::-1]] = values[:, ::-1]
    else:
        found = np.argpartition(D, [k - 1, k], axis=1)[:, : k + 1]
        values = np.take_along_axis(D, found, axis=1)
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
    multiply, sizes = RowProducts(laid), squared_row_norms(laid)
    typical, found = np.median(sizes), np.empty((A.shape[0], k), dtype=np.intp)
    rows = layout.laid_out(A, B)

    def search(part: slice) -> None:
        D = multiply(rows[part] * -2.0)
        D += sizes
        near = nearest(D, k, _TIE * (squared_row_norms(rows[part]) + typical))
        found[part] = (
            np.take_along_axis(near, np.lexsort((near, np.take_along_axis(D, near, 1))), 1) if ordered else near
        )

    parts = list(blocks(A.shape[0], len(sizes), max(1 << 18, 128 * len(sizes))))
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


def shuffled_copies(X: Matrix, orders: Array) -> Matrix:
    """Copies of X side by side, each with its rows in another order; by columns if sparse."""
    if not sparse.issparse(X):
        return X[orders.T].reshape(X.shape[0], -1)
    X, copies = X.tocsc(), len(orders)
    starts = np.append(0, (X.indptr[1:] + X.nnz * np.arange(copies)[:, None]).ravel())
    return sparse.csc_array(
        (np.tile(X.data, copies), orders[:, X.indices].ravel(), starts), (X.shape[0], copies * X.shape[1])
    )
