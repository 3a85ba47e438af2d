"""Filters from information theory. All logarithms are to base 2, and all p-values are the G test's."""

import numpy as np

from clop.core.fields import Flag, flag
from clop.filters.table_filter import BinnedFilter, IndependenceFilter
from clop.numerics.arrays import Array
from clop.numerics.count_tables import Tables
from clop.numerics.hypergeometric import log_factorials
from clop.numerics.value_runs import Runs

_SMOOTHING = 0.5


class mutual_information(IndependenceFilter):
    """Mutual information between feature and class, in bits: H(X) + H(Y) - H(X, Y).

    >>> from clop import data, get_w, train
    >>> get_w(train(mutual_information, data([[1], [1], [0], [0]], [0, 0, 1, 1]))[1]).tolist()
    [1.0]
    """

    def statistic(self, t: Tables) -> Array:
        return t.information


class j_measure(mutual_information):
    """The J-measure summed over a feature's values, which is the mutual information."""


class kullback_leibler(mutual_information):
    """Kullback-Leibler divergence of p(v, k) from p(v) p(k), which is the mutual information.

    The symmetric form sums (p - e) log(p / e), after adding 1/2 to every cell so that none is empty.
    """

    symmetric: Flag = flag(False, "add the divergence the other way round")

    def statistic(self, t: Tables) -> Array:
        if not self.symmetric:
            return t.information
        t = Tables(t.n + _SMOOTHING * (t.independent > 0))
        return ((t.joint - t.independent) * np.log2((t.joint + 1e-300) / (t.independent + 1e-300))).sum(axis=(0, 1))


class gain_ratio(IndependenceFilter):
    """Information gain ratio: the mutual information over the feature's entropy."""

    def statistic(self, t: Tables) -> Array:
        return t.information / np.maximum(t.value_entropy, 1e-12)


class symmetrical_uncertainty(IndependenceFilter):
    """Twice the mutual information over H(X) + H(Y), which lies in [0, 1]."""

    def statistic(self, t: Tables) -> Array:
        return t.uncertainty()


class mutinf(symmetrical_uncertainty):
    """Spider's mutinf: symmetrical uncertainty on bins of equal width.

    With bins=[] there are 20 of them above 200 examples, and otherwise a tenth of the examples but at least 10.
    """

    binning = "width"

    def _bins_of(self, runs: Runs, categorical: Array) -> Array:
        return runs.bins(self.bins or min(20, max(runs.height // 10, 10)), self.binning == "width", categorical)


class weight_of_evidence(BinnedFilter):
    """The mean absolute change in a class's log odds on learning the feature's value.

    The sum over v and k of p(v) p(k) |log(odds(k given v) / odds(k))|. Inside the odds, a value's counts gain one
    example shared in the classes' proportions, so that an empty cell is not infinite.
    """

    def statistic(self, t: Tables) -> Array:
        prior = np.clip(t.by_class / t.total, 1e-12, 1 - 1e-12)
        odds = (t.n + prior) / (t.by_value - t.n + 1 - prior)
        return (t.independent * np.abs(np.log2(odds * (1 - prior) / prior))).sum(axis=(0, 1))


class mdl(BinnedFilter):
    """Minimum description length (Kononenko 1995): the bits per example saved in coding the labels.

    Class counts c that sum to n cost log(n! / prod c!) + log C(n + K - 1, K - 1). The score can be negative.
    """

    def statistic(self, t: Tables) -> Array:
        extra = np.maximum(t.classes - 1, 0)
        table = log_factorials(int(t.total.max() + extra.max())) / np.log(2)

        def length(counts: Array) -> Array:
            counts = counts.astype(np.intp)
            return (table[counts.sum(axis=1) + extra] - table[extra] - table[counts].sum(axis=1)).sum(axis=0)

        return (length(t.by_class) - length(t.n)) / t.total
