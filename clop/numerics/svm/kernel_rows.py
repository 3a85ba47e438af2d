"""Three ways to supply the working-set method with kernel values: stored, cached or recomputed."""

from typing import Protocol

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, best_first, blocks, squared_row_norms
from clop.numerics.kernels import Kernel
from clop.numerics.products import RowProducts, tiled_gram
from clop.numerics.svm.smo import add_rows, submatrix
from clop.numerics.threads import spread
from clop.numerics.tuning import COMPILE_ABOVE

CACHE_BYTES = 1 << 30
_NARROW = 48  # features below which recomputing a value is about as quick as fetching it from memory
_WIDE = 400  # features above which half of the whole matrix, by symmetry, is cheaper than the rows that get used
_FEW_ROWS, _MANY_ROWS = 1200, 6000


class KernelRows(Protocol):
    def block(self, rows: Array) -> Array:
        """K[rows][:, rows]."""

    def times(self, rows: Array, weights: Array) -> Array:
        """weights @ K[rows]."""

    def restricted(self, rows: Array) -> KernelRows | None:
        """The same for a subset of the examples, or None where that would save nothing."""


def kernel_rows(kernel: Kernel, X: Matrix) -> KernelRows:
    """The cheapest supply for rows that are laid out and whose products the kernel trusts, in their precision."""
    if suits_storing(X):
        return Stored(_whole_matrix(kernel, X))
    is_long_and_narrow = X.shape[0] > _MANY_ROWS and X.shape[1] < _NARROW and not sparse.issparse(X)
    return Recomputed(kernel, X) if is_long_and_narrow else Cached(kernel, X)


def suits_storing(X: Matrix) -> bool:
    count, width = X.shape
    is_wide = not sparse.issparse(X) and width >= _WIDE
    return bool(count <= 2 * _FEW_ROWS or (is_wide and count**2 * X.dtype.itemsize <= CACHE_BYTES))


def _among(kernel: Kernel, X: Array, norms: Array) -> Array:
    return kernel.from_products(X @ X.T.copy(), norms, norms, compile=True)


def rows_from_differences(kernel: Kernel, X: Matrix) -> KernelRows:
    """The supply for rows as the user gave them, whatever their scale."""
    return Stored(kernel.from_differences(X, X)) if X.shape[0] <= _FEW_ROWS else Cached(kernel, X, by_products=False)


def _whole_matrix(kernel: Kernel, X: Matrix) -> Array:
    norms, is_large = squared_row_norms(X), X.shape[0] ** 2 > COMPILE_ABOVE
    if sparse.issparse(X):
        return kernel.from_products(RowProducts(X, is_large)(X), norms, norms, is_large)
    return tiled_gram(X, lambda products, a, b: kernel.from_products(products, norms[a], norms[b], is_large))


def _combine(store: Array, slots: Array, weights: Array) -> Array:
    out = np.zeros(store.shape[1])
    parts = list(blocks(len(out), 1, min(4096, len(out) // 2 + 1)))
    spread(
        lambda part: add_rows(out[part], store, slots, weights, part.start),
        parts,
        len(out) * len(slots) / 4,
    )
    return out


class Stored:
    def __init__(self, K: Array) -> None:
        self.K = K

    def block(self, rows: Array) -> Array:
        return self.K if len(rows) == len(self.K) and (np.diff(rows) == 1).all() else submatrix(self.K, rows, rows)

    def times(self, rows: Array, weights: Array) -> Array:
        return _combine(self.K, rows, weights)

    def restricted(self, rows: Array) -> Stored:
        return Stored(self.block(rows))


class Recomputed:
    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.kernel, self.X, self.norms = kernel, X, squared_row_norms(X)

    def block(self, rows: Array) -> Array:
        return _among(self.kernel, self.X[rows], self.norms[rows])

    def times(self, rows: Array, weights: Array) -> Array:
        return self.kernel.expand_prepared(self.X, self.norms, self.X[rows], self.norms[rows], weights)

    def restricted(self, rows: Array) -> KernelRows:
        if len(rows) <= 4 * _FEW_ROWS:
            return Stored(_whole_matrix(self.kernel, self.X[rows]))
        return Recomputed(self.kernel, self.X[rows])


class Cached:
    """Keeps the rows used most recently, within CACHE_BYTES."""

    def __init__(self, kernel: Kernel, X: Matrix, by_products: bool = True) -> None:
        count = X.shape[0]
        self.kernel, self.X, self.norms = kernel, X, squared_row_norms(X)
        self.parts = list(blocks(count, 1, count if sparse.issparse(X) else min(2048, count // 2 + 1)))
        self.multipliers = [RowProducts(X[part], compile=True) for part in self.parts] if by_products else None
        capacity = min(count, max(1024, CACHE_BYTES // (count * X.dtype.itemsize)))
        self.store = np.empty((capacity, count), dtype=X.dtype)
        self.slot_of, self.row_in = np.full(count, -1), np.full(capacity, -1)
        self.last_used, self.clock = np.zeros(capacity, dtype=np.int64), 0

    def _slots(self, rows: Array) -> Array:
        self.clock += 1
        slots = self.slot_of[rows]
        self.last_used[slots[slots >= 0]] = self.clock
        absent = np.flatnonzero(np.bincount(rows[slots < 0]))
        if len(absent):
            vacant = best_first(-self.last_used, len(absent))
            evicted = self.row_in[vacant]
            self.slot_of[evicted[evicted >= 0]] = -1
            self.slot_of[absent], self.row_in[vacant], self.last_used[vacant] = vacant, absent, self.clock
            self._compute(absent, vacant)
        return self.slot_of[rows]

    def _compute(self, rows: Array, slots: Array) -> None:
        def fill(task: tuple[slice, int]) -> None:
            some, part = task[0], self.parts[task[1]]
            if self.multipliers is None:
                values = self.kernel.from_differences(self.X[rows[some]], self.X[part])
            else:
                products = self.multipliers[task[1]](self.X[rows[some]])
                values = self.kernel.from_products(products, self.norms[rows[some]], self.norms[part], True)
            self.store[slots[some], part] = values

        height = 64 if sparse.issparse(self.X) else 512
        tasks = [(some, k) for some in blocks(len(rows), 1, height) for k in range(len(self.parts))]
        spread(fill, tasks, 2.0 * len(rows) * len(self.norms))

    def block(self, rows: Array) -> Array:
        # Scattered over a large store, a value takes longer to fetch than to work out.
        if self.multipliers and not sparse.issparse(self.X) and self.X.shape[1] < _WIDE / 2 and len(rows) <= _FEW_ROWS:
            return _among(self.kernel, self.X[rows], self.norms[rows])
        return submatrix(self.store, self._slots(rows), rows)

    def times(self, rows: Array, weights: Array) -> Array:
        # Rows that are at hand go first, before others evict them.
        order = np.argsort(self.slot_of[rows] < 0, kind="stable")
        pieces = (order[part] for part in blocks(len(rows), 1, 1024))
        return sum((_combine(self.store, self._slots(rows[p]), weights[p]) for p in pieces), np.zeros(len(self.norms)))

    def restricted(self, rows: Array) -> Stored | None:
        fits = len(rows) <= len(self.store) and len(rows) ** 2 * self.store.itemsize <= CACHE_BYTES // 4
        return Stored(self.block(rows)) if fits and (self.slot_of[rows] < 0).mean() < 0.3 else None
