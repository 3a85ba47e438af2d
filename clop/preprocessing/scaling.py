"""Scaling rows, columns or the whole matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, flag, number
from clop.numerics.arrays import (
    Array,
    Matrix,
    column_range,
    dense,
    scale_columns,
    scale_rows,
    stored,
    with_values,
)
from clop.numerics.lazy_matrix import Index, by_rows, entrywise
from clop.numerics.moments import means_and_deviations
from clop.numerics.units import SAFE_MAGNITUDE, row_norms
from clop.preprocessing.base import EntryTransform, Transform
from clop.preprocessing.elementwise import signed_log

_STAY_SPARSE = "Say center=0, which keeps it sparse, or select fewer features first."


class normalize(Transform, streams=True):
    """Divides each example by its Euclidean norm. A zero row stays zero.

    >>> from clop import data, train
    >>> train(normalize, data([[3, 4], [0, 0]]))[0].X.tolist()
    [[0.6000000000000001, 0.8], [0.0, 0.0]]
    """

    center: Flag = flag(False, "first subtract each example's own mean")

    def apply(self, d: data) -> data:
        X = d.X
        if self.center:  # first about one of its values, so that a constant row becomes exactly zero
            X = _less_by_row(X, lambda rows: dense(rows[:, :1])[:, 0])
            X = _less_by_row(X, lambda rows: rows.mean(axis=1))
        norms = by_rows(row_norms, X)
        if np.isinf(norms).any():
            raise ClopValueError(f"normalize: the norm of row {np.argmax(norms)} overflows; rescale X first")
        factors = 1 / np.where(norms > 0, norms, 1.0)

        products_are_safe = factors.size and 1 / SAFE_MAGNITUDE < factors.min() <= factors.max() < SAFE_MAGNITUDE
        given = None if self.center or not products_are_safe else d.values.shared_gram
        scaled = entrywise(X, lambda block, rows, _: scale_rows(block, factors[rows]))
        return self._numeric(d, scaled, given and (lambda: given() * factors * factors[:, None]))


def _less_by_row(X: Matrix, function: Callable[[Matrix], Array]) -> Matrix:
    amounts = by_rows(function, X)
    return entrywise(X, lambda block, rows, _: dense(block, _STAY_SPARSE) - amounts[rows, None])


class standardize(EntryTransform, takes_missing=True):
    """Gives each feature mean 0 and deviation 1 on the training data.

    The deviation divides by the count, and is taken as 1 for a constant feature. Once trained it has `mu` and `sigma`.
    """

    center: Flag = flag(True, "subtract the mean; 0 keeps sparse data sparse")

    def fit(self, d: data) -> dict[str, Any]:
        mean, deviation = means_and_deviations(d.X, d.has_missing)
        return {"mu": mean * self.center, "sigma": np.where(d.constant, 1.0, deviation)}

    def _entries(self, X: Matrix, columns: Index) -> Matrix:
        factors = 1 / self.learned.sigma[columns]
        if not self.center:
            return scale_columns(X, factors)
        X = dense(X, _STAY_SPARSE) - self.learned.mu[columns]
        X *= factors
        return X


class shift_n_scale(EntryTransform, takes_missing=True):
    """(X - offset) / factor, with one offset and one factor for the whole matrix.

    By default the training data ends in [0, 1]; the values used are `chosen_offset` and `chosen_factor`. `take_log`
    then takes log(1 + x), and -log(1 - x) below 0. Sparse data stays sparse when the offset is 0.
    """

    offset: float | None = number(None, "subtracted; [] is the training minimum")
    factor: float | None = number(None, "divides; [] is the training maximum less the offset", 0, above=True)
    take_log: Flag = flag(False, "then take log(1 + x)")

    def fit(self, d: data) -> dict[str, Any]:
        low, high = column_range(d.X)
        offset = float(np.nan_to_num(np.fmin.reduce(low))) if self.offset is None else self.offset
        span = float(np.fmax.reduce(high)) - offset
        return {"chosen_offset": offset, "chosen_factor": self.factor or (span if span > 0 else 1.0)}

    def _entries(self, X: Matrix, columns: Index) -> Matrix:
        if self.learned.chosen_offset and sparse.issparse(X):
            X = dense(X, "Say offset=0, which keeps it sparse.")
        values = (stored(X) - self.learned.chosen_offset) / self.learned.chosen_factor
        return with_values(X, signed_log(values) if self.take_log else values)
