"""Filters that measure how far a count table is from independence, or how well its values tell the class."""

import numpy as np

from clop.filters.table_filter import BinnedFilter, IndependenceFilter, TableFilter
from clop.numerics.arrays import Array, blocks
from clop.numerics.count_tables import Tables
from clop.numerics.tails.problem import FREEMAN_TUKEY, SQUARE

_ALL_SUBSETS = 12


class chi2(IndependenceFilter):
    """Pearson's chi-squared statistic of the feature-by-class table; absences count as well as presences.

    >>> from clop import data, get_w, train
    >>> get_w(train(chi2, data([[1], [1], [0], [0]], [0, 0, 1, 1]))[1]).tolist()
    [4.0]
    """

    _divergence = SQUARE

    def statistic(self, t: Tables) -> Array:
        return t.pearson()

    def chi_squared(self, t: Tables) -> Array:
        return self.statistic(t)


class jeffreys_matusita(IndependenceFilter):
    """Jeffreys-Matusita distance: the sum of (sqrt p(v, k) - sqrt(p(v) p(k)))^2, with Freeman and Tukey's test."""

    _divergence = FREEMAN_TUKEY

    def statistic(self, t: Tables) -> Array:
        return ((np.sqrt(t.joint) - np.sqrt(t.independent)) ** 2).sum(axis=(0, 1))

    def chi_squared(self, t: Tables) -> Array:
        return 4 * t.total * self.statistic(t)


class kolmogorov(BinnedFilter):
    """Kolmogorov distance: the sum of |p(v, k) - p(v) p(k)|. It is not the Kolmogorov-Smirnov statistic."""

    def statistic(self, t: Tables) -> Array:
        return np.abs(t.joint - t.independent).sum(axis=(0, 1))


class bayesian_measure(IndependenceFilter):
    """The sum of p(v) p(k given v)^2, which ranks as the Gini gain does.

    This is the usual textbook form; it has not been compared with the lecture's equation 3.16. The p-value is Light
    and Margolin's.
    """

    _divergence = SQUARE

    def class_weights(self, by_class: Array) -> Array:
        total, classes = by_class.sum(axis=1, keepdims=True), np.count_nonzero(by_class, axis=1, keepdims=True)
        shares = by_class / total
        return shares * (1 - 1 / total) * (classes - 1) / (1 - (shares**2).sum(axis=1, keepdims=True))

    def statistic(self, t: Tables) -> Array:
        return (t.joint * t.class_given_value).sum(axis=(0, 1))

    def chi_squared(self, t: Tables) -> Array:
        chance = ((t.by_class / t.total) ** 2).sum(axis=(0, 1))
        return (t.total - 1) * (t.classes - 1) * (self.statistic(t) - chance) / np.maximum(1 - chance, 1e-12)


class value_difference(BinnedFilter):
    """The mean value difference metric between a feature's values.

    The sum over pairs v < w of p(v) p(w) sum_k |p(k given v) - p(k given w)|. The distance is Stanfill and Waltz's;
    averaging it into a score is this library's own choice, not confirmed against the lecture's equation 3.22.
    """

    def statistic(self, t: Tables) -> Array:
        # In order of p(k given v), each gap is crossed by the pairs with one value below it and one above.
        order = np.argsort(t.class_given_value, axis=0)
        below = np.cumsum(np.take_along_axis(np.broadcast_to(t.by_value / t.total, t.n.shape), order, 0), axis=0)[:-1]
        gaps = np.diff(np.take_along_axis(t.class_given_value, order, 0), axis=0)
        return (gaps * below * (1 - below)).sum(axis=(0, 1))


class bayesian_accuracy(BinnedFilter):
    """The accuracy of giving each value of the feature its most frequent class."""

    def statistic(self, t: Tables) -> Array:
        return t.n.max(axis=1).sum(axis=0) / t.total


class balanced_accuracy(BinnedFilter):
    """The mean accuracy over the classes of the best rule on the feature's values."""

    def statistic(self, t: Tables) -> Array:
        return (t.n / np.maximum(t.by_class, 1)).max(axis=1).sum(axis=0) / np.maximum(t.classes, 1)


class ssv(TableFilter):
    """Separability split value: how many pairs of examples of different classes the best split separates.

    The best over splits of 2 sum_k l(k) (R - r(k)) - sum_k min(l(k), r(k)), where l and r count the classes on each
    side and R = sum r. The first term is from Duch's description of the criterion; the second is unconfirmed. A split
    is a threshold, or for categories any subset (above 12 categories, a threshold on each class's share).
    """

    def _score_tables(self, t: Tables, values: Array, categorical: Array) -> Array:
        scores = _best_split(np.cumsum(t.n, axis=0), t.by_class)
        for j in np.flatnonzero(categorical):
            n, by_class = t.n[..., j], t.by_class[..., j]
            n = n[n.any(axis=(1, 2))]
            if len(n) > _ALL_SUBSETS:
                orders = np.argsort(n / np.maximum(n.sum(axis=1, keepdims=True), 1), axis=0, kind="stable")
                lefts = [np.cumsum(np.take_along_axis(n, orders[:, [k]], 0), axis=0) for k in range(n.shape[1])]
            else:
                subsets = (np.arange(2 ** max(len(n) - 1, 0))[:, None] >> np.arange(len(n))) & 1
                lefts = [np.tensordot(subsets[part], n, 1) for part in blocks(len(subsets), by_class.size)]
            scores[:, j] = np.max([_best_split(left, by_class) for left in lefts], axis=0)
        return scores


def _best_split(left: Array, by_class: Array) -> Array:
    right = by_class - left
    separated = left.sum(axis=1) * right.sum(axis=1) - (left * right).sum(axis=1)
    return (2 * separated - np.minimum(left, right).sum(axis=1)).max(axis=0)
