"""The columns of a linear model, measured and centred without losing digits, whatever their scales."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dnrm2

from clop.numerics.arrays import (
    Array,
    Matrix,
    NumericalError,
    dense,
    require_memory,
    stored,
    take_columns,
    with_values,
)
from clop.numerics.products import gram
from clop.numerics.units import row_norms

SAFE_TO_SQUARE = (1e-140, 1e140)  # doubles span 1e-308 to 1e308, and squares are summed
WIDE = 1e3  # times the usual length: in a sum of squares, such a column costs the others 6 of their 16 digits
ACCEPTED_ERROR = 1e-4  # of a checked answer, as a share of the target; ordinary data gives about 1e-12
_SAMPLED_ROWS = 15  # enough for a median to lie among a column's ordinary values
_DWARFS, _FEW = 30, 0.1  # codes hold 99.9% of a column's squares, in at most this share of its rows
_OFFSET = 4  # times the spread: a smaller offset costs about one digit


class LostInRounding(NumericalError):
    def __init__(self) -> None:
        super().__init__(
            "the answer is lost in the rounding of double precision; put standardize first, or give a larger shrinkage"
        )


class Regressors:
    """The columns Z, with an unpenalised intercept projected out if there is one. Sparse columns stay sparse.

    `intercept` is that term's column: all ones, unless the rows were scaled to weigh them.
    """

    def __init__(self, Z: Matrix, intercept: Array | None = None) -> None:
        self.Z, self.intercept = Z, intercept
        self.unit = None if intercept is None else intercept / length(intercept)
        self.is_tall = Z.shape[1] < Z.shape[0]

    @cached_property
    def lengths(self) -> Array:
        """Of the columns before projecting, which is what their rounding errors follow."""
        return column_lengths(self.Z)

    @cached_property
    def gram(self) -> Array:
        """Z'Z for tall data and Z Z' for wide, before the intercept is projected out."""
        size = min(self.Z.shape)
        require_memory(3 * size**2, f"the {size:,} x {size:,} Gram matrix", "Use fewer rows, or select features first.")
        return dense(self.Z.T @ self.Z) if self.is_tall else gram(self.Z)

    @cached_property
    def _transposed(self) -> Matrix:
        return self.Z.T

    def centred(self, values: Array) -> Array:
        """A vector, or dense columns, less the intercept's part."""
        if self.unit is None:
            return values
        return values - np.multiply.outer(self.unit, np.einsum("i,i...", self.unit, values))

    def outputs(self, weights: Array) -> Array:
        return self.centred(self.Z @ weights)

    def products(self, values: Array) -> Array:
        """Each column's inner product with `values`."""
        return self._transposed @ self.centred(values)

    def only(self, columns: Array) -> Regressors:
        return Regressors(take_columns(self.Z, columns), self.intercept)

    def wide_columns(self, least_usual: float = 0.0) -> Array:
        """Which columns are far longer than both the median one and `least_usual`."""
        lengths = self.lengths
        if lengths.max() <= WIDE * least_usual or not lengths.any():
            return np.zeros(len(lengths), dtype=bool)
        return lengths / WIDE > max(np.median(lengths[lengths > 0]), least_usual)


def length(vector: Array) -> float:
    """The 2-norm, without overflow or underflow."""
    return float(dnrm2(vector)) if len(vector) else 0.0


def column_lengths(X: Matrix) -> Array:
    """Each column's 2-norm, without overflow or underflow."""
    return row_norms(X.T)


def typical_sizes(X: Matrix) -> Array:
    """The geometric mean of each column's non-zero sizes, which a few huge values hardly move; 1 if it has none."""
    sizes = np.abs(stored(X))
    logs = np.log(sizes, out=np.zeros(sizes.shape), where=sizes > 0)
    return np.exp(_column_sums(X, logs) / np.maximum(_column_sums(X, 1.0 * (sizes > 0)), 1))


def _column_sums(X: Matrix, values: Array) -> Array:
    return np.ones(X.shape[0]) @ with_values(X, values)


def without_offsets(X: Matrix) -> tuple[Matrix, Array]:
    """X less a centre, and that centre, so that products lose no digits to a column's offset.

    The centre is a median of a few rows. Unlike a mean, it ignores a code such as -999999, and it turns a constant
    column into exact zeros. A sparse column that is at least half zeros stays as it is: it has no offset to speak of.
    """
    rows, width = X.shape
    centre, sampled = np.zeros(width), slice(None, None, max(1, rows // _SAMPLED_ROWS))
    if not sparse.issparse(X):
        centre = _offsets(dense(X[sampled]))
    elif len(full := np.flatnonzero(2 * np.bincount(X.indices, minlength=width) > rows)):
        centre[full] = _offsets(dense(X[sampled][:, full]))
    if not centre.any():
        return X, centre
    if sparse.issparse(X):
        return X - sparse.csr_array(np.ones((rows, 1))) @ sparse.csr_array(centre[None]), centre
    return X - centre, centre


def _offsets(sample: Array) -> Array:
    middle = len(sample) // 2
    median = np.sort(sample, axis=0)[middle]
    is_near = np.abs(sample - median) < np.abs(median) / _OFFSET
    return np.where(is_near.sum(axis=0) > middle, median, 0.0)


def without_codes(X: Matrix, lengths: Array) -> Matrix:
    """X with 0 for a few values, such as -999999, that dwarf the rest of their column; X itself if there are none.

    `lengths` are those of the columns, and positive.
    """

    def by_entry(by_column: Array) -> Array:
        return by_column.take(X.indices) if sparse.issparse(X) else by_column

    values, limits = stored(X), by_entry(lengths / _DWARFS)
    is_large = np.abs(values) > limits
    count = _column_sums(X, is_large)
    is_suspect = (count > 0) & (count <= _FEW * X.shape[0])
    if not is_suspect.any():
        return X
    rest = values * ~is_large
    has_codes = is_suspect & (_column_sums(X, (rest / limits) ** 2) < 1) & (_column_sums(X, rest != 0) > 0)
    return with_values(X, np.where(is_large & by_entry(has_codes), 0.0, values)) if has_codes.any() else X


def require_same_outputs(X: Matrix, weights: Array, bias: Array | float, outputs: Array, unit: Array | float) -> None:
    """Check that on the user's own columns the model gives the outputs that the solver found on its own."""
    if not (np.abs(X @ weights + bias - outputs) <= ACCEPTED_ERROR * unit).all():
        raise LostInRounding
