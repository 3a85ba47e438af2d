"""Columns as their distinct values and how often each occurs: all that a feature's null distribution depends on."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, dense
from clop.numerics.thresholds import LUMP
from clop.numerics.units import in_safe_units
from clop.numerics.value_runs import sorted_sparse


class Tallies(NamedTuple):
    """Each column must have a known value. Values rise, and may be in another unit or from another origin."""

    first: Array  # where each column's values begin, and the end
    value: Array
    size: Array

    @classmethod
    def of(cls, X: Matrix) -> Tallies:
        (height, width), X = X.shape, in_safe_units(X.tocsc() if sparse.issparse(X) else dense(X))
        if sparse.issparse(X):
            row, ordered, start = sorted_sparse(X)
        else:
            ordered, start = np.sort(X.T, axis=1).ravel(), np.arange(width + 1) * height
        begins = np.append(True, ordered[1:] != ordered[:-1])
        begins[start[:-1]] = True
        at = np.flatnonzero(begins)
        size = np.diff(at, append=len(ordered))
        if sparse.issparse(X):  # one entry stands for a column's zeros
            unlisted = height - np.diff(start)
            size += (row[at] == height) * unlisted[np.searchsorted(start, at, side="right") - 1]
        known = ~np.isnan(ordered[at])
        return cls(np.searchsorted(at[known], start), ordered[at[known]], size[known])

    def take(self, columns: Array) -> Tallies:
        lengths = np.diff(self.first)[columns]
        first = np.append(0, np.cumsum(lengths))
        places = np.arange(first[-1]) + np.repeat(self.first[columns] - first[:-1], lengths)
        return Tallies(first, self.value[places], self.size[places])

    def each(self, per_column: Array) -> Array:
        return np.repeat(per_column, np.diff(self.first))

    def total(self, per_value: Array) -> Array:
        return np.add.reduceat(self.size * per_value, self.first[:-1])

    @property
    def known(self) -> Array:
        return np.add.reduceat(self.size, self.first[:-1])

    @property
    def is_lumpy(self) -> Array:
        """Whether many values are equal. Two alone are a coincidence, unless they are half of all."""
        largest, count = np.maximum.reduceat(self.size, self.first[:-1]), self.known
        return (largest >= np.maximum(LUMP * count, 3)) | (largest >= np.maximum(count / 2, 2))

    def standardised(self) -> Array:
        """The values less their mean, with squares that sum to 1."""
        centred = self.value - self.each(self.total(self.value) / self.known)
        return centred / self.each(np.sqrt(np.maximum(self.total(centred * centred), 1e-300)))

    def shape(self) -> tuple[Array, Array]:
        """Skewness and kurtosis."""
        value, count = self.standardised(), self.known
        square = value * value
        return np.sqrt(count) * self.total(square * value), count * self.total(square * square)
