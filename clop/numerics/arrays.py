"""The few operations that differ between dense and sparse matrices, and working in blocks."""

import copy
import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clop.numerics.memory import free_bytes
from clop.numerics.tuning import BLOCK_CELLS, SCRATCH_CELLS

type Array = NDArray[Any]
type Matrix = Any  # a two-dimensional ndarray or a SciPy sparse array

EPS = float(np.finfo(np.float64).eps)
HUGE = 1e300  # stands for an infinite score
TINY = float(np.finfo(np.float64).tiny)  # the least double that has all its digits
_scratch = threading.local()
_ALWAYS_FITS = 1 << 28


class NumericalError(Exception):
    """A computation has no sound answer. The protocol reports it under the object's name."""


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def scratch(purpose: str, *shape: int) -> Array:
    """A temporary that this thread's next call for that purpose overwrites. Fresh pages are slow to touch."""
    size, held = math.prod(shape), vars(_scratch)
    if size > SCRATCH_CELLS:
        return np.empty(shape)
    if size > len(held.get(purpose, ())) or not size:
        held[purpose] = np.empty(size)
    return held[purpose][:size].reshape(shape)


def blocks(count: int, cells_each: float, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Slices of range(count), each of about `cells` cells when one item takes `cells_each`."""
    step = max(1, int(cells / max(1, cells_each)))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def require_memory(cells: float, what: str, way_out: str) -> None:
    """Refuse, before allocating, `cells` float64 values that the machine cannot hold."""
    needed = 8 * cells
    if needed < _ALWAYS_FITS:
        return
    free = free_bytes()
    if needed > free:
        raise NumericalError(f"{what} needs {needed / 1e9:,.1f} GB and {free / 1e9:,.1f} GB are free. {way_out}")


def dense(X: Matrix, way_out: str = "Select fewer features first, for example with s2n('f_max=1000').") -> Array:
    """X as a float64 ndarray, without a copy where it is one already."""
    if not sparse.issparse(X):
        return np.asarray(X, dtype=np.float64)
    require_memory(X.shape[0] * X.shape[1], f"a dense {X.shape[0]:,} x {X.shape[1]:,} matrix", way_out)
    return X.toarray()


def stored(X: Matrix) -> Array:
    """The values that X holds in memory."""
    return X.data if sparse.issparse(X) else X


def with_values(X: Matrix, values: Array) -> Matrix:
    """The matrix with X's layout and other stored values."""
    if not sparse.issparse(X):
        return values
    twin = copy.copy(X)  # many times quicker than the constructor, which checks the layout again
    twin.data = values
    return twin


def by_column(X: Matrix) -> Matrix:
    """X in a form from which columns are cheap to take."""
    return X.tocsc() if sparse.issparse(X) else X


def take_columns(X: Matrix, columns: Array | slice) -> Matrix:
    if sparse.issparse(X) or isinstance(columns, slice) or not X.flags.c_contiguous:
        return X[:, columns]
    return X.take(columns, axis=1)


def column_blocks(X: Matrix, columns: Array, cells: int = BLOCK_CELLS) -> Iterator[tuple[Array, Array]]:
    """The given columns as (their numbers, a dense float64 copy), a bounded block at a time."""
    X = by_column(X) if len(columns) else X
    for part in blocks(len(columns), X.shape[0], cells):
        yield columns[part], dense(take_columns(X, columns[part]))


def entry_owners(X: Matrix) -> Array:
    """For each stored value, its row in a CSR matrix or its column in a CSC one."""
    return np.repeat(np.arange(len(X.indptr) - 1), np.diff(X.indptr))


def squared_row_norms(X: Matrix) -> Array:
    if sparse.issparse(X):
        return with_values(X, X.data * X.data) @ np.ones(X.shape[1])
    return np.einsum("ij,ij->i", X, X)


def scale_rows(X: Matrix, factors: Array) -> Matrix:
    if sparse.issparse(X):
        return with_values(X, X.data * np.repeat(factors, np.diff(X.indptr)))
    return X * factors[:, None]


def side_by_side(X: Matrix, more: Array) -> Matrix:
    """X with further columns; sparse if X is."""
    return sparse.hstack([X, sparse.csr_array(more)], format="csr") if sparse.issparse(X) else np.hstack([X, more])


def scale_columns(X: Matrix, factors: Array) -> Matrix:
    return with_values(X, X.data * factors[X.indices]) if sparse.issparse(X) else X * factors


def column_range(X: Matrix) -> tuple[Array, Array]:
    """Each column's least and greatest known value; NaN where all are missing."""
    if not sparse.issparse(X):
        return np.fmin.reduce(X, axis=0).astype(np.float64), np.fmax.reduce(X, axis=0).astype(np.float64)
    X = X.tocsc()
    counts = np.diff(X.indptr)
    used = np.flatnonzero(counts)
    low = np.where(counts < X.shape[0], 0.0, np.nan)
    high = low.copy()
    if len(used):
        low[used] = np.fmin(low[used], np.fmin.reduceat(X.data, X.indptr[used]))
        high[used] = np.fmax(high[used], np.fmax.reduceat(X.data, X.indptr[used]))
    return low, high


def constant_columns(X: Matrix, has_missing: bool = False, suspects: Array | None = None) -> Array:
    """Which columns are constant up to rounding. Without a list of suspects, a glance at a few rows clears most."""
    (rows, width), constant = X.shape, np.zeros(X.shape[1], dtype=bool)
    if suspects is None and sparse.issparse(X):
        X = X.tocsr()
        known = ~np.isnan(X.data) if has_missing else slice(None)
        counts = np.bincount(X.indices[known], minlength=width)
        constant = counts == 0
        full = np.bincount(X.indices, minlength=width) if has_missing else counts
        suspects = np.flatnonzero(full == rows)
        if len(suspects) and not has_missing:
            ends = (slice(*X.indptr[:2]), slice(*X.indptr[-2:]))
            first, last = (np.bincount(X.indices[row], X.data[row], width)[suspects] for row in ends)
            suspects = suspects[_may_be_constant(first, last)]
    elif suspects is None:
        suspects = np.arange(width)
        if not has_missing:
            suspects = np.flatnonzero(_may_be_constant(dense(X[0]), X[-1]))
        glance = take_columns(X[:: max(1, rows // 12)], suspects)
        suspects = suspects[_within_rounding(*column_range(glance))] if len(suspects) else suspects
    for part in blocks(len(suspects), rows):
        constant[suspects[part]] = _within_rounding(*column_range(take_columns(X, suspects[part])))
    return constant


def _may_be_constant(first_row: Array, last_row: Array) -> Array:
    return np.abs(last_row - first_row) <= 16 * EPS * np.abs(first_row)


def _within_rounding(low: Array, high: Array) -> Array:
    return ~(high - low > 8 * EPS * np.abs(high))


def ratio(top: Array, bottom: Array) -> Array:
    """top / bottom for non-negative values, where 0 / 0 is 0 and x / 0 is 1 / eps whatever the scale of x."""
    floor = EPS * top
    floor += TINY
    return top / np.maximum(bottom, floor)


def best_first(scores: Array, count: float = np.inf) -> Array:
    """The positions of the `count` highest scores, in order; equal scores go to the lower position."""
    if count < len(scores) / 2:
        count = int(count)
        if count == 0:
            return np.zeros(0, dtype=np.intp)
        above = scores[scores > scores.min()]  # thousands of constant features tie, which slows a partition tenfold
        contenders = np.flatnonzero(scores >= np.partition(above if len(above) >= count else scores, -count)[-count])
        return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]
    if len(scores) < 512:
        return np.argsort(-scores, kind="stable")[: int(min(count, len(scores)))]
    # Sorting numbers is several times faster than a stable argsort, so each position rides in its score's lowest bits.
    bits, mask = (0.0 - scores).astype(np.float64, copy=False).view(np.int64), (1 << len(scores).bit_length()) - 1
    ordinals = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
    order = np.sort(ordinals & ~mask | np.arange(len(scores))) & mask
    if not ((ordered := scores[order])[1:] <= ordered[:-1]).all():  # some differ only in those bits
        order = order[np.argsort(-ordered, kind="stable")]
    return order[: int(min(count, len(scores)))]


def without_rounding_noise(scores: Array) -> Array:
    """To twelve digits, so that scores that are equal in theory tie, however their sums were ordered."""
    return ((scores.view(np.int64) + (1 << 11)) & -(1 << 12)).view(np.float64)


def without_empty_columns(X: Matrix, kept: Array) -> Matrix:
    """X[:, kept] for a CSR matrix and rising columns; quick when all the others are empty."""
    place = np.full(X.shape[1], -1, dtype=X.indices.dtype)
    place[kept] = np.arange(len(kept))
    indices = place.take(X.indices)
    return X[:, kept] if indices.min() < 0 else sparse.csr_array((X.data, indices, X.indptr), (X.shape[0], len(kept)))


def shuffled_copies(X: Matrix, orders: Array) -> Matrix:
    """Copies of X side by side, each with its rows in another order; by columns if sparse."""
    if not sparse.issparse(X):
        return X[orders.T].reshape(X.shape[0], -1)
    X, copies = X.tocsc(), len(orders)
    starts = np.append(0, (X.indptr[1:] + X.nnz * np.arange(copies)[:, None]).ravel())
    new_rows = np.argsort(orders, axis=1)[:, X.indices]  # where each entry goes, so that this too is X[order]
    return sparse.csc_array((np.tile(X.data, copies), new_rows.ravel(), starts), (X.shape[0], copies * X.shape[1]))
