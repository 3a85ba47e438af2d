"""Filters that only count entries or measure spread."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.filters.base import Filter
from clop.filters.column_scoring import label_vectors
from clop.numerics.arrays import Array, Matrix, blocks, stored, with_values
from clop.numerics.moments import column_moments


def _count(X: Matrix, test: Any, members: Array) -> Array:
    """For each row of `members`, how many of its examples pass the test in each column. Zeros must fail it."""
    if sparse.issparse(X):
        return members @ with_values(X, test(stored(X)).astype(np.float64))
    return sum((members[:, part] @ test(X[part]) for part in blocks(len(X), X.shape[1], 1 << 17)), np.zeros(1))


class Unsupervised(Filter, abstract=True):
    needs_labels = False
    targets = ("two", "many", "real")


class variance(Unsupervised):
    """Each feature's variance, dividing by the count. It needs no labels."""

    def measure(self, d: data) -> Mapping[str, Any]:
        return {"W": column_moments(d.X, d.has_missing)[1]}


class Zfilter(Unsupervised):
    """The number of non-zero entries. It needs no labels."""

    def measure(self, d: data) -> Mapping[str, Any]:
        return {"W": _count(d.X, lambda x: (x > 0) | (x < 0), np.ones((1, len(d))))[0]}


class rmconst(Unsupervised):
    """Removes the constant features and leaves the others in their order. It needs no labels."""

    w_min = 0
    takes_categories = True

    def measure(self, d: data) -> Mapping[str, Any]:
        return {"W": np.ones(d.columns.width)}


class TP(Filter):
    """True positives: the number of positive examples in which the feature is above 0."""

    one_sided = True

    def measure(self, d: data) -> Mapping[str, Any]:
        return {"W": self.shuffled_scores(d, np.arange(len(d))[None])[0]}

    def shuffled_scores(self, d: data, orders: Array) -> Array:
        return np.max([_count(d.X, lambda x: x > 0, 1.0 * (y[orders] > 0)) for y in label_vectors(self, d)], axis=0)
