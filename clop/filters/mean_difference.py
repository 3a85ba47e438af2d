"""Filters that compare class means with the spread inside the classes."""

from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.fields import flag
from clop.filters.column_scoring import best_of
from clop.filters.moment_base import MomentFilter, Signed, best
from clop.filters.tabulated import Tabulated, student_tail
from clop.numerics.arrays import Array, ratio
from clop.numerics.moments import Moments


def gap(moments: Moments) -> Array:
    return np.abs(moments.mean[1] - moments.mean[0])


def unbiased_variance(moments: Moments) -> Array:
    return moments.squares * (1 / np.maximum(moments.count - 1, 1))


def pooled_t(moments: Moments) -> Array:
    sizes = np.maximum(moments.count, 1)
    factor = (1 / sizes[0] + 1 / sizes[1]) / np.maximum(sizes[0] + sizes[1] - 2, 1)
    return ratio(gap(moments), np.sqrt((moments.squares[0] + moments.squares[1]) * factor))


def t_of_correlation(r: Array, count: Array) -> Array:
    return ratio(np.abs(r) * np.sqrt(np.maximum(count - 2, 0)), np.sqrt((1 - r) * (1 + r)))


class s2n(Signed, MomentFilter):
    """Signal to noise: the gap between the class means over the mean of their deviations.

    |mu+ - mu-| / ((s+ + s-) / 2), the deviations dividing by the count. This is the lecture's means separation and
    twice Golub's ratio.

    >>> from clop import data, get_w, train
    >>> get_w(train(s2n, data([[1], [3], [5], [7]], [0, 0, 1, 1]))[1]).tolist()
    [4.0]
    """

    def statistic(self, moments: Moments) -> Array:
        deviation = np.sqrt(moments.squares * (0.25 / np.maximum(moments.count, 1)))
        return ratio(gap(moments), deviation[0] + deviation[1])

    def summary(self, d: data, moments: Moments, scores: list[Array]) -> dict[str, Any]:
        return {"W": best(scores)} | (
            {"w": np.copysign(scores[0], moments.mean[1] - moments.mean[0])} if self.balance else {}
        )


class fisher(MomentFilter):
    """Fisher's criterion: (mu+ - mu-)^2 / (v+ + v-), with unbiased variances."""

    def statistic(self, moments: Moments) -> Array:
        return ratio(gap(moments) ** 2, unbiased_variance(moments).sum(axis=0))


class StudentFilter(Tabulated, MomentFilter, abstract=True):
    """A score whose p-value is that of a t statistic."""

    targets = ("two", "many", "real")
    pools_variances: Any = True

    def t_and_freedom(self, moments: Moments, score: Array) -> tuple[Array, Array]:
        return score, moments.count.sum(axis=0) - 2

    def summary(self, d: data, moments: Moments, scores: list[Array]) -> dict[str, Any]:
        tests = [self.t_and_freedom(m, score) for m, score in zip(self.comparisons(moments), scores, strict=True)]
        pval = self.guarded(d, lambda: best_of([student_tail(*test) for test in tests]), best([t for t, _ in tests]))
        return {"W": best(scores), "pval": pval}

    def summary_of_correlation(self, d: data, r: Array, count: Array) -> dict[str, Any]:
        t = t_of_correlation(r, count)
        return {"W": self.from_correlation(r, count), "pval": self.guarded(d, lambda: student_tail(t, count - 2), t)}


class Ttest(StudentFilter):
    """Student's or Welch's |t|, with its two-sided p-value.

    For a real target it is the t of the slope of a straight line.

    >>> from clop import data, get_pval, train
    >>> get_pval(train(Ttest, data([[1], [2], [3], [4]], [0, 0, 1, 1]))[1]).round(4).tolist()
    [0.1056]
    """

    eqvar: bool = flag(True, "pool the variances; 0 is Welch's test")

    @property
    def pools_variances(self) -> bool:
        return self.eqvar

    def statistic(self, moments: Moments) -> Array:
        if self.eqvar:
            return pooled_t(moments)
        return ratio(gap(moments), np.sqrt((unbiased_variance(moments) / np.maximum(moments.count, 1)).sum(axis=0)))

    def t_and_freedom(self, moments: Moments, score: Array) -> tuple[Array, Array]:
        if self.eqvar:
            return super().t_and_freedom(moments, score)
        errors = unbiased_variance(moments) / np.maximum(moments.count, 1)
        share = np.where(errors.any(axis=0), ratio(errors, errors.sum(axis=0)), 0.5)
        freedom = 1 / (share**2 / np.maximum(moments.count - 1, 1)).sum(axis=0)
        return score, freedom * (moments.count > 1).all(axis=0)

    def from_correlation(self, r: Array, count: Array) -> Array:
        return t_of_correlation(r, count)


class Ftest(StudentFilter):
    """The F of the one-way analysis of variance; for a real target, of a straight line."""

    all_classes_at_once = True

    def statistic(self, moments: Moments) -> Array:
        if len(moments.mean) == 2:
            return ratio(pooled_t(moments) ** 2, np.ones(1))
        groups, count = (moments.count > 0).sum(axis=0), moments.count.sum(axis=0)
        centre = (moments.count * moments.mean).sum(axis=0) / np.maximum(count, 1)
        between = (moments.count * (moments.mean - centre) ** 2).sum(axis=0) / np.maximum(groups - 1, 1)
        return ratio(between, moments.squares.sum(axis=0) / np.maximum(count - groups, 1))

    def summary(self, d: data, moments: Moments, scores: list[Array]) -> dict[str, Any]:
        F, groups, count = scores[0], (moments.count > 0).sum(axis=0), moments.count.sum(axis=0)
        two = len(moments.mean) == 2

        def table() -> Array:
            from scipy.special import fdtrc

            return (
                student_tail(np.sqrt(F), count - 2)
                if two
                else np.nan_to_num(fdtrc(groups - 1, count - groups, F), nan=1.0)
            )

        return {"W": F, "pval": self.guarded(d, table, np.sqrt(F) if two else 1.2 * np.sqrt(F))}

    def from_correlation(self, r: Array, count: Array) -> Array:
        return ratio(t_of_correlation(r, count) ** 2, np.ones(1))
