"""The features whose inner products are a polynomial kernel.

Beside an income, the kernel's values have no digits left for the other columns. Its features keep them all.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from clop.numerics.arrays import Array, Matrix, blocks, dense


@dataclass(frozen=True)
class Monomials:
    """The features F of rows with `width` columns, such that F F' = (coef0 + X X')^degree."""

    width: int
    coef0: float
    degree: int

    @staticmethod
    def count(width: int, degree: int) -> int:
        return math.comb(width + degree, degree)

    @cached_property
    def _factors(self) -> Array:
        """For each monomial, the columns that it multiplies; column `width` is the constant."""
        return np.array(list(combinations_with_replacement(range(self.width + 1), self.degree)))

    def of(self, X: Matrix) -> Array:
        """Infinite or NaN where they overflow."""
        columns = np.column_stack([dense(X), np.full(X.shape[0], self.coef0**0.5)])
        terms = self._factors
        features, power = np.ones((len(columns), len(terms))), np.zeros(len(terms))
        with np.errstate(over="ignore", invalid="ignore"):
            for place, factor in enumerate(terms.T):
                # The multinomial coefficient is degree! over the factorial of each column's power.
                power = np.where(factor == terms[:, place - 1], power + 1, 1)
                features *= columns[:, factor] * np.sqrt((place + 1) / power)
        return features

    def times(self, X: Matrix, weights: Array) -> Array:
        """F weights, in bounded memory."""
        outputs = np.empty(X.shape[0])
        with np.errstate(over="ignore", invalid="ignore"):
            for part in blocks(len(outputs), len(weights)):
                outputs[part] = self.of(X[part]) @ weights
        return outputs

    def squares_by_column(self, weights: Array) -> Array:
        """For each column, the sum of the squared weights of the monomials that have it."""
        return np.array([(weights[(self._factors == j).any(axis=1)] ** 2).sum() for j in range(self.width)])
