"""A dense matrix that is too large to copy: some rows and columns of a memory-mapped one, perhaps transformed."""

import mmap
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, dense, require_memory
from clop.numerics.tuning import HELD_CELLS

Index = Array | slice
EVERY = slice(None)
Reader = Callable[[Index, Index], Array]


class LazyMatrix(NDArrayOperatorsMixin):
    """Indexing reads just that block, as float64. Any other use of it as an array reads the whole."""

    dtype, ndim = np.dtype(np.float64), 2
    flags = np.empty((2, 2, 2))[..., 0].flags  # neither its rows nor its columns lie together

    def __init__(self, shape: tuple[int, int], read: Reader) -> None:
        self.shape, self.size, self.read = shape, shape[0] * shape[1], read

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key, EVERY)
        rows, columns = (part if isinstance(part, slice) else np.atleast_1d(part) for part in key)
        if not (isinstance(rows, slice) or isinstance(columns, slice) or min(map(np.ndim, key)) == 0):
            return np.asarray(self)[key]  # numpy pairs two lists up
        return self.read(rows, columns)[tuple(0 if np.isscalar(part) else EVERY for part in key)]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        what = f"a copy of the memory-mapped {self.shape[0]:,} x {self.shape[1]:,} matrix"
        require_memory(self.size, what, "Select fewer features first, for example with s2n('f_max=1000').")
        whole = np.empty(self.shape, dtype or self.dtype)
        for rows in blocks(*self.shape):
            whole[rows] = self.read(rows, EVERY)
        return whole

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce" and options == {"axis": 0}:
            return np.concatenate([ufunc.reduce(self[:, part], axis=0) for part in blocks(*self.shape[::-1])])
        return getattr(ufunc, method)(
            *(np.asarray(one) if isinstance(one, LazyMatrix) else one for one in inputs), **options
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)


def is_mapped(array: Any) -> bool:
    """Whether it reads a file, which may change."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap | LazyMatrix)


def is_out_of_core(X: Matrix) -> bool:
    return is_mapped(X) and X.size > HELD_CELLS


def part_of(X: Matrix, rows: Index, columns: Index) -> Matrix:
    """Of a matrix that is out of core; read at once if it is small."""
    down, across = np.arange(X.shape[0])[rows], np.arange(X.shape[1])[columns]
    part = LazyMatrix((len(down), len(across)), lambda a, b: _block(X, down[a], across[b]))
    return part if is_out_of_core(part) else np.asarray(part)


def _block(X: Matrix, rows: Array, columns: Array) -> Array:
    down, across = _as_slice(rows), _as_slice(columns)
    if isinstance(X, LazyMatrix):
        return X.read(down, across)
    is_cut = isinstance(down, slice) or isinstance(across, slice)
    return np.ascontiguousarray(X[down, across] if is_cut else X[np.ix_(rows, columns)], dtype=np.float64)


def _as_slice(index: Array) -> Index:
    """Where it is one, since that is read many times faster."""
    is_run = len(index) and index[-1] - index[0] == len(index) - 1 and (np.diff(index) == 1).all()
    return slice(index[0], index[-1] + 1) if is_run else index


def entrywise(X: Matrix, function: Callable[[Matrix, Index, Index], Matrix]) -> Matrix:
    """function(X, EVERY, EVERY); out of core, function(a block, its rows, its columns) whenever one is read."""
    if not is_out_of_core(X):
        return function(X if sparse.issparse(X) else dense(X), EVERY, EVERY)
    read = part_of(X, EVERY, EVERY).read
    return LazyMatrix(X.shape, lambda rows, columns: function(read(rows, columns), rows, columns))


def by_rows(function: Callable[[Matrix], Array], X: Matrix) -> Array:
    """function(X), for one that treats each row alone and gives little for it."""
    if not is_out_of_core(X):
        return function(X if sparse.issparse(X) else dense(X))
    return np.concatenate([function(dense(X[rows])) for rows in blocks(*X.shape)])


def nonzero_counts(X: Matrix) -> Array:
    """Of each column."""
    return np.asarray(
        np.add.reduce(entrywise(X, lambda block, *_: block != 0), axis=0) if is_out_of_core(X) else (X != 0).sum(axis=0)
    )
