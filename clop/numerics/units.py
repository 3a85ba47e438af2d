"""Measuring from an origin and in a unit at which squares neither overflow, underflow nor cancel.

Nothing here rounds: a unit is a power of two, and an origin is within a factor of two of every value (Sterbenz 1974).
Ordinary values keep the origin 0 and the unit 1.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, column_range, entry_owners, squared_row_norms, stored, with_values

# Between this and its inverse, fourth powers stay far inside a double's range of 2^-1022 to 2^1024.
SAFE_MAGNITUDE = 2.0**100


def power_of_two(magnitudes: Array | float) -> Array:
    """The greatest power of two that is at most each magnitude; 1 for 0 and for NaN."""
    return np.where(magnitudes > 0, np.ldexp(0.5, np.frexp(magnitudes)[1]), 1.0)


def safe_unit(magnitudes: Array | float) -> Array:
    """1 for an ordinary magnitude, else a power of two that makes it ordinary."""
    return np.where((magnitudes > SAFE_MAGNITUDE) | (magnitudes < 1 / SAFE_MAGNITUDE), power_of_two(magnitudes), 1.0)


def common_unit(*matrices: Matrix) -> float:
    """One safe unit for all of these values."""
    return float(safe_unit(max(np.fmax.reduce(np.abs(stored(X)), axis=None, initial=0.0) for X in matrices)))


def are_unsafe(sums_of_squares: Array) -> Array:
    """Which sums may have overflowed or underflowed. That includes 0 and NaN."""
    return ~((sums_of_squares > SAFE_MAGNITUDE**-2) & (sums_of_squares < SAFE_MAGNITUDE**2))


def has_extreme_entries(X: Matrix) -> bool:
    """Whether any entry of a sparse matrix might call for a unit; much quicker than finding each column's."""
    sizes = np.abs(X.data)
    return bool(
        np.fmin.reduce(sizes, initial=1) < 1 / SAFE_MAGNITUDE or np.fmax.reduce(sizes, initial=1) > SAFE_MAGNITUDE
    )


class Units(NamedTuple):
    """An origin and a unit for each column."""

    origin: Array
    unit: Array

    @classmethod
    def of(cls, X: Matrix, shift: bool = True) -> Units:
        """A column with zeros is never shifted, so sparse data stays sparse."""
        if sparse.issparse(X) and not shift and not has_extreme_entries(X):
            return cls(np.zeros(X.shape[1]), np.ones(X.shape[1]))
        return cls.for_range(*column_range(X), shift)

    @classmethod
    def for_range(cls, low: Array, high: Array, shift: bool = True) -> Units:
        nearest_zero, magnitude = np.clip(0.0, low, high), np.maximum(-low, high)
        origin = np.where(shift & (np.abs(nearest_zero) > magnitude / 2), nearest_zero, 0.0)
        return cls(origin, safe_unit(magnitude - np.abs(origin)))

    def measure(self, X: Matrix) -> Matrix:
        """(X - origin) / unit, for the matrix that they were found for. Ordinary data is not copied."""
        if not self.origin.any() and (self.unit == 1).all():
            return X
        if not sparse.issparse(X):
            return (X - self.origin) / self.unit
        column = X.indices if X.format == "csr" else entry_owners(X)
        return with_values(X, (X.data - self.origin[column]) / self.unit[column])


def in_safe_units(X: Matrix) -> Matrix:
    """The columns of a matrix, or one vector, for a computation that ignores their origins and units."""
    return in_safe_units(X[:, None])[:, 0] if X.ndim == 1 else Units.of(X).measure(X)


def row_norms(X: Matrix) -> Array:
    """Euclidean norms, also of the rows whose squares overflow or underflow."""
    with np.errstate(over="ignore"):
        squares = squared_row_norms(X)
        norms, unsafe = np.sqrt(squares), np.flatnonzero(are_unsafe(squares))
        if sparse.issparse(X) and X.format == "csr":
            unsafe = unsafe[X.indptr[unsafe] < X.indptr[unsafe + 1]]
        if len(unsafe) and stored(X[unsafe]).any():  # mostly they are just rows of zeros
            as_columns = X[unsafe].T
            units = Units.of(as_columns, shift=False)
            norms[unsafe] = np.sqrt(squared_row_norms(units.measure(as_columns).T)) * units.unit
    return norms
