"""Filters that only count entries or measure spread."""

from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET
from clop.filters.base import Filter
from clop.filters.column_scoring import label_vectors
from clop.numerics.arrays import TINY, Array, Matrix, best_first, blocks, stored, with_values
from clop.numerics.moments import column_moments, means_and_deviations


def _count(X: Matrix, test: Any, members: Array) -> Array:
    """For each row of `members`, how many of its examples pass the test in each column. Zeros must fail it."""
    if sparse.issparse(X):
        return members @ with_values(X, test(stored(X)).astype(np.float64))
    return sum((members[:, part] @ test(X[part]) for part in blocks(len(X), X.shape[1], 1 << 17)), np.zeros(1))


class variance(Filter, needs_labels=False, targets=ANY_TARGET):
    """Each feature's variance, dividing by the count. It needs no labels."""

    def _measure(self, d: data) -> Scores:
        variances = column_moments(d.X, d.has_missing)[1]
        if (too_wide := np.flatnonzero(np.isinf(variances) & ~d.constant)).size:
            name = d.columns.labels(too_wide[:1])[0]
            raise ClopValueError(f"variance: that of the feature {name!r} overflows; put shift_n_scale before it")
        if ((variances < TINY) & ~d.constant).any():  # they underflow, but their roots still rank the features
            return Scores(variances, order=best_first(means_and_deviations(d.X, d.has_missing)[1]))
        return Scores(variances)


class Zfilter(Filter, needs_labels=False, targets=ANY_TARGET):
    """The number of non-zero entries. It needs no labels."""

    def _measure(self, d: data) -> Scores:
        return Scores(_count(d.X, lambda x: (x > 0) | (x < 0), np.ones((1, len(d))))[0])


class rmconst(Filter, needs_labels=False, targets=ANY_TARGET, takes_categories=True):
    """Removes the constant features and leaves the others in their order. It needs no labels."""

    w_min = 0

    def _measure(self, d: data) -> Scores:
        return Scores(np.ones(d.columns.width))


class TP(Filter, one_sided=True):
    """True positives: the number of positive examples in which the feature is above 0."""

    def _measure(self, d: data) -> Scores:
        return Scores(self._shuffled_evidence(d, np.arange(len(d))[None])[0])

    def _shuffled_evidence(self, d: data, orders: Array) -> Array:
        return np.max([_count(d.X, lambda x: x > 0, 1.0 * (y[orders] > 0)) for y in label_vectors(self, d)], axis=0)
