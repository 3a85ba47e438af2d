"""Transforms of single values. By default each keeps 0 at 0, so sparse data stays sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import number
from clop.numerics.arrays import Array, Matrix, column_range, dense, scale_columns, stored, with_values
from clop.numerics.lazy_matrix import Index, nonzero_counts
from clop.preprocessing.base import EntryTransform


def signed_log(values: Array) -> Array:
    return np.copysign(np.log1p(np.abs(values)), values)


class take_sqrt(EntryTransform, takes_missing=True):
    """The square root of each value; a negative value keeps its sign."""

    def _entries(self, X: Matrix, columns: Index) -> Matrix:
        return with_values(X, np.copysign(np.sqrt(np.abs(stored(X))), stored(X)))


class take_log(EntryTransform, takes_missing=True):
    """log(offset + x) of each value. With offset=1, a negative value gives -log(1 - x), and sparse stays sparse."""

    offset: float = number(1, "added to each value first", 0)
    base: float | None = number(None, "of the logarithm, such as 2; [] is e", 1, above=True)

    def apply(self, d: data) -> data:
        if self.offset != 1 and (column_range(d.X)[0] + self.offset <= 0).any():
            where = d.derive(dense(d.X)).first_where(lambda values: values + self.offset <= 0)
            raise ClopValueError(f"take_log: offset + x is not positive at {where}; raise the offset")
        return super().apply(d)

    def _entries(self, X: Matrix, columns: Index) -> Matrix:
        per_unit = 1 if self.base is None else 1 / np.log(self.base)
        if self.offset == 1:
            return with_values(X, signed_log(stored(X)) * per_unit)
        return np.log(dense(X, "With offset=1 it stays sparse.") + self.offset) * per_unit


class binarize(EntryTransform, takes_missing=True):
    """1 where a value is above the threshold, else 0."""

    threshold: float = number(0, "the largest value that becomes 0", 0)

    def _entries(self, X: Matrix, columns: Index) -> Matrix:
        X = with_values(X, np.where(np.isnan(stored(X)), np.nan, stored(X) > self.threshold))
        if sparse.issparse(X):
            X = X.copy()
            X.eliminate_zeros()
        return X


class tfidf(EntryTransform):
    """Weights each word's counts by 1 + log((1 + m) / (1 + examples that have it)); follow it with normalize."""

    def fit(self, d: data) -> dict[str, Any]:
        having = np.bincount(d.X.indices, minlength=d.columns.width) if sparse.issparse(d.X) else nonzero_counts(d.X)
        return {"idf": 1 + np.log((1 + len(d)) / (1 + having))}

    def _entries(self, X: Matrix, columns: Index) -> Matrix:
        return scale_columns(X, self.learned.idf[columns])
