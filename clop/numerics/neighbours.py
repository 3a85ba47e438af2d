"""Distances between rows, a block at a time; nearest neighbours; per-feature differences between pairs of rows.

Euclidean distances come from inner products, which are quick but lose digits to a wide column. Where they cannot tell
which rows are nearest, `close_calls.py` decides.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import (
    EPS,
    TINY,
    Array,
    Matrix,
    blocks,
    column_range,
    dense,
    scale_columns,
    squared_row_norms,
    stored,
    with_values,
)
from clop.numerics.close_calls import CloseCalls
from clop.numerics.compiling import is_worth_compiling
from clop.numerics.products import RowProducts, tiled_gram, worth_densifying
from clop.numerics.threads import spread
from clop.numerics.tuning import BLOCK_CELLS, COMPILE_ABOVE
from clop.numerics.units import Units, are_unsafe, common_unit, row_norms

_TIE = 1e-12  # distances this close, relative to the numbers that they came from, are equal
_HARMLESS_TIE = 1e-4  # of the least squared entry of a sparse matrix: such a margin hides no feature
_EXACT_BELOW = 2.0**50  # squared norms up to which sums of products of whole numbers are not rounded
_FEW_NEIGHBOURS = 32  # which are quicker to keep in order than to partition off
_FAR_FROM_ZERO = 1000  # squared norms this many times the squared distances cost three digits, so the rows are centred


class Pairs(NamedTuple):
    first: Array
    second: Array
    weight: Array


def _about_a_typical_row(B: Matrix, *others: Matrix) -> list[Matrix]:
    """All of them shifted alike, if B is far from 0. The centre has B's own values, so whole numbers stay whole."""
    glance = dense(B[np.array([0, B.shape[0] // 2, B.shape[0] - 1])])
    a, b, c = glance
    centre = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))  # the median
    if not row_norms(centre[None])[0] > _FAR_FROM_ZERO**0.5 * np.sort(row_norms(glance - centre))[1]:
        return [B, *others]
    return [X - _repeated(centre, X) for X in (B, *others)]


def _repeated(row: Array, like: Matrix) -> Matrix:
    if not sparse.issparse(like):
        return row
    return sparse.csr_array(np.ones((like.shape[0], 1))) @ sparse.csr_array(row[None])


def _with_safe_squares(*matrices: Matrix) -> tuple[list[Matrix], list[Array]]:
    """The matrices in one unit at which squares are in range, and the squared norms of their rows."""
    with np.errstate(over="ignore"):
        sizes = [squared_row_norms(X) for X in matrices]
    if not are_unsafe(np.array(max(own.max(initial=0.0) for own in sizes))):
        return list(matrices), sizes
    unit = common_unit(*matrices)
    rescaled = [with_values(X, stored(X) / unit) for X in matrices]
    return rescaled, [squared_row_norms(X) for X in rescaled]


def _multiplies_exactly(X: Matrix, sizes: Array) -> bool:
    """Whether it holds only moderate whole numbers. The first few values nearly always show if not."""
    values = stored(X)
    parts = (values[part] for part in blocks(len(values), values.size / max(len(values), 1), 1 << 14))
    return sizes.max(initial=0.0) < _EXACT_BELOW and all((part == np.rint(part)).all() for part in parts)


def _tie_margins(sizes: Array, of_others: Array, is_exact: bool) -> Array:
    """For rows of these squared norms, the difference in squared distance that rounding or underflow could make."""
    typical = np.partition(of_others, len(of_others) // 2)[len(of_others) // 2]
    return np.zeros(len(sizes)) if is_exact else _TIE * (sizes + typical) + TINY / EPS


def _may_hide_a_feature(X: Matrix, ties: Array) -> bool:
    """Whether ties need a second look. Texts that share no word tie by the thousand, and harmlessly."""
    if not sparse.issparse(X):
        return bool(ties.any())
    return ties.max(initial=0.0) > _HARMLESS_TIE * np.abs(X.data).min(initial=np.inf) ** 2


class Distances:
    """Squared Euclidean or Manhattan distances. With missing values, the known features stand for all.

    Dense values must not be negative for the Manhattan distance.
    """

    def __init__(self, X: Matrix, manhattan: bool = False, has_missing: bool = False) -> None:
        self.known = None
        X = given = dense(X) if has_missing else X
        if has_missing:
            self.known = (~np.isnan(X)).astype(np.float64)
            X = np.nan_to_num(X - np.fmin.reduce(X, axis=0))
        elif not manhattan:
            (X,) = _about_a_typical_row(X)
        self.manhattan = manhattan and not (sparse.issparse(X) and (X.data == 1).all())
        if self.manhattan:
            self.sizes = abs(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij->i", X)
        else:
            (X,), (self.sizes,) = _with_safe_squares(X)
        self.X = X if sparse.issparse(X) else np.ascontiguousarray(X)
        is_exact = not (manhattan or has_missing) and _multiplies_exactly(X, self.sizes)
        self.ties = _tie_margins(self.sizes, self.sizes, is_exact)
        # Manhattan distances are taken on features over their range, so no column is wider than the others.
        self.given = given if not manhattan and _may_hide_a_feature(X, self.ties) else None
        if not self.manhattan:
            self.products = RowProducts(self.X)
        elif sparse.issparse(X):
            self.by_column = X.tocsc()

    def blocks(self) -> Iterator[DistanceBlock]:
        count, is_sparse = len(self.sizes), sparse.issparse(self.X)
        for part in blocks(count, count, max(BLOCK_CELLS // 2 if is_sparse else 4 * BLOCK_CELLS, 64 * count)):
            whole = part == slice(0, count)
            rows = self.X if whole else self.X[part]
            if self.manhattan:
                D = self._manhattan(rows, part)
            elif whole and not is_sparse:
                D = tiled_gram(self.X, self._from_shared)
            else:
                D = self._from_shared(self.products(rows), part, slice(None))
            yield DistanceBlock(np.arange(part.start, part.stop), D, self.ties[part], self.given)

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

    def _manhattan(self, rows: Matrix, part: slice) -> Array:
        """From the overlaps (|a| + |b| - |a - b|) / 2: the lesser of the two values where neither is negative."""
        count, every = len(self.sizes), slice(None)
        if not is_worth_compiling((rows.shape[0] + 10) * count * rows.shape[1]):
            from scipy.spatial.distance import cdist

            apart = cdist(dense(rows), dense(self.X), "cityblock")
            return self._from_shared((self.sizes[part, None] + self.sizes - apart) / 2, part, every)
        from clop.numerics.difference_loops import sparse_overlaps, sums_of_minima

        if sparse.issparse(rows):
            other, out = self.by_column, np.zeros((rows.shape[0], count))
            sparse_overlaps(rows.indptr, rows.indices, rows.data, other.indptr, other.indices, other.data, out)
            return self._from_shared(out, part, every)
        whole, out = rows is self.X, np.empty((len(rows), count))

        def fill(band: slice) -> None:
            own, others = slice(part.start + band.start, part.start + band.stop), slice(band.start * whole, count)
            out[band, others] = D = self._from_shared(sums_of_minima(rows[band], self.X[others], whole), own, others)
            if whole:
                out[band.stop :, band] = D[:, len(D) :].T

        bands = list(blocks(len(rows), 1, min(64, 4 * (len(rows) // 16 + 1))))
        spread(fill, bands, out.size * (2 + rows.shape[1] / 40))
        return out


class DistanceBlock(NamedTuple):
    rows: Array
    D: Array  # their distances to every row
    tie: Array  # for each, the difference within which distances may be equal
    X: Matrix | None  # the whole matrix, if its ties need a second look

    def nearest_among(self, some: Array, columns: Array, k: int) -> Array:
        """For some of the block's rows, by their position in it, the k nearest of these columns of D."""
        close_calls = None if self.X is None else CloseCalls(self.X, self.X, self.rows[some], columns)
        return columns[nearest(self.D, k, self.tie[some], close_calls, some, columns)]


def over_range(X: Matrix, constant: Array) -> Matrix:
    """Each column divided by its range; a dense one also starts at 0."""
    if not sparse.issparse(X) and is_worth_compiling(5 * X.size):
        from clop.numerics.difference_loops import scale_to_unit_range

        X, out = np.ascontiguousarray(X), np.empty(X.shape)
        parts = list(blocks(X.shape[1], 1, max(256, min(X.shape[1] // 2 + 1, 4096))))
        if all(spread(lambda part: scale_to_unit_range(X, constant, out, part.start, part.stop), parts, X.size)):
            return out
    low, high = column_range(X)
    units = Units.for_range(low, high)
    measured = units.measure(X) if sparse.issparse(X) else (X - low) / units.unit
    return scale_columns(measured, ~constant * units.unit / np.where(constant, 1.0, high - low))


def nearest(D: Array, k: int, tie: Array, close_calls: CloseCalls | None, rows: Array, columns: Array) -> Array:
    """The places in `columns` of the k smallest entries of each of these rows; of equal entries, the first.

    Entries within `tie` are equal, unless `close_calls` tells them apart.
    """
    if k >= len(columns):
        return np.tile(np.arange(len(columns)), (len(rows), 1))
    if k <= _FEW_NEIGHBOURS and is_worth_compiling(5 * len(rows) * len(columns)):
        from clop.numerics.difference_loops import least_in_rows

        found, values = least_in_rows(np.ascontiguousarray(D), rows, columns, k + 1)
    else:
        entries = D[rows].take(columns, axis=1)
        found = np.argpartition(entries, k, axis=1)[:, : k + 1]
        values = np.take_along_axis(entries, found, axis=1)
        found, values = np.take_along_axis(found, values.argsort(axis=1), axis=1), np.sort(values, axis=1)
    chosen = found[:, :k]
    tied = np.flatnonzero(values[:, k] - values[:, k - 1] <= tie)
    if len(tied):
        excess = D[rows[tied]].take(columns, axis=1) - values[tied, k - 1 : k]
        closer, level = excess < -tie[tied, None], np.abs(excess) <= tie[tied, None]
        if close_calls is not None:
            closer, level = close_calls.settle(tied, closer, level, chosen[tied, -1], k)
        taken = closer | (level & (np.cumsum(level, axis=1) <= k - closer.sum(axis=1, keepdims=True)))
        chosen[tied] = np.nonzero(taken)[1].reshape(-1, k)
    return chosen


def nearest_rows(A: Matrix, B: Matrix, k: int, ordered: bool = False) -> Array:
    """For each row of A, the k nearest rows of B by Euclidean distance; nearest first if `ordered`."""
    if worth_densifying(B):
        A, B = dense(A), dense(B)
    elif sparse.issparse(B):
        A = sparse.csr_array(A)
    (references, queries), (sizes, own_sizes) = _with_safe_squares(*_about_a_typical_row(B, A))
    is_exact = _multiplies_exactly(queries, own_sizes) and _multiplies_exactly(references, sizes)
    ties = _tie_margins(own_sizes, sizes, is_exact)
    multiply = RowProducts(references, A.shape[0] * B.shape[0] > COMPILE_ABOVE)
    found = np.empty((A.shape[0], k), dtype=np.intp)

    looks_twice, every_row = _may_hide_a_feature(references, ties), np.arange(len(sizes))

    def search(part: slice) -> None:
        D = multiply(queries[part] * -2.0)
        D += sizes
        rows = np.arange(part.start, part.stop)
        near = nearest(
            D, k, ties[part], CloseCalls(A, B, rows, every_row) if looks_twice else None, rows - part.start, every_row
        )
        if ordered:
            distances = np.column_stack([row_norms(A[part] - B[others]) for others in near.T])
            near = np.take_along_axis(near, np.lexsort((near, distances)), 1)
        found[part] = near

    parts = list(blocks(A.shape[0], len(sizes), max(1 << 18, 192 * len(sizes))))
    spread(search, parts, 2.0 * A.shape[0] * len(sizes))
    return found


def pair_differences(X: Matrix, pairs: Pairs) -> Array:
    """Per feature, the sum over the pairs of weight * |x[first] - x[second]|; a missing value adds nothing."""
    total = np.zeros(X.shape[1])
    if sparse.issparse(X) and X.format == "csc":
        return _by_columns(X, pairs)
    if sparse.issparse(X) or not is_worth_compiling(4 * len(pairs.first) * X.shape[1]):
        for part in blocks(len(pairs.first), 2 * stored(X).size / X.shape[0], 1 << 19):
            apart = X[pairs.first[part]] - X[pairs.second[part]]
            total += with_values(apart, np.fmax(np.abs(stored(apart)), 0)).T @ pairs.weight[part]
        return total
    from clop.numerics.difference_loops import add_pair_differences

    X = np.ascontiguousarray(X).view()
    X.flags.writeable = False  # one signature, so one compilation
    first, second = (np.ascontiguousarray(rows, dtype=np.intp) for rows in pairs[:2])
    parts = list(blocks(X.shape[1], 1, max(64, min(512, (X.shape[1] + 1) // 2))))
    spread(
        lambda part: add_pair_differences(X, first, second, pairs.weight, part.start, total[part]),
        parts,
        len(first) * X.shape[1] / 8,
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
