"""Filters that compare class means with the spread inside the classes."""

from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, flag
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET
from clop.filters.linear_filter import LinearFilter, Squares
from clop.filters.mending import Tests
from clop.filters.moment_filter import MomentFilter, Signed, t_of_correlation
from clop.filters.moment_tests import anova_test, null_field, student_test
from clop.numerics.arrays import Array, ratio
from clop.numerics.linear_model import Fit
from clop.numerics.moments import Moments, class_moments


def gap(moments: Moments) -> Array:
    return np.abs(moments.mean[1] - moments.mean[0])


def unbiased_variance(moments: Moments) -> Array:
    return moments.squares * (1 / np.maximum(moments.count - 1, 1))


def pooled_t(moments: Moments) -> Array:
    sizes = np.maximum(moments.count, 1)
    factor = (1 / sizes[0] + 1 / sizes[1]) / np.maximum(sizes[0] + sizes[1] - 2, 1)
    return ratio(gap(moments), np.sqrt((moments.squares[0] + moments.squares[1]) * factor))


def _welch(moments: Moments) -> tuple[Array, Array]:
    """The squared standard error of the gap, and its degrees of freedom."""
    errors = unbiased_variance(moments) / np.maximum(moments.count, 1)
    share = np.where(errors.any(axis=0), ratio(errors, errors.sum(axis=0)), 0.5)
    freedom = 1 / (share**2 / np.maximum(moments.count - 1, 1)).sum(axis=0)
    return errors.sum(axis=0), freedom * (moments.count > 1).all(axis=0)


class s2n(Signed):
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


class fisher(MomentFilter):
    """Fisher's criterion: (mu+ - mu-)^2 / (v+ + v-), with unbiased variances."""

    def statistic(self, moments: Moments) -> Array:
        return ratio(gap(moments) ** 2, unbiased_variance(moments).sum(axis=0))


class Ttest(LinearFilter, MomentFilter, targets=ANY_TARGET, gives_pvalues=True):
    """Student's or Welch's |t|, with its two-sided p-value.

    For a real target it is the t of the slope of a straight line. With groups or covariates it is the linear model's
    t: the paired one for pairs, and that of the subjects' means for repeated samples.

    >>> from clop import data, get_pval, train
    >>> get_pval(train(Ttest, data([[1], [2], [3], [4]], [0, 0, 1, 1]))[1]).round(4).tolist()
    [0.1056]
    """

    null: str = null_field()
    eqvar: Flag = flag(True, "pool the variances; 0 is Welch's test")

    @property
    def _pools_variances(self) -> bool:
        return self.eqvar

    def statistic(self, moments: Moments) -> Array:
        if self.eqvar:
            return pooled_t(moments)
        return ratio(gap(moments), np.sqrt((unbiased_variance(moments) / np.maximum(moments.count, 1)).sum(axis=0)))

    def test_of(self, moments: Moments, score: Array) -> Array:
        if self.eqvar:
            return student_test(score, moments.count.sum(axis=0) - 2)
        return student_test(score, _welch(moments)[1])

    def _noise(self, fit: Fit, seen: Observations) -> tuple[Array, Array]:
        if self.eqvar or seen.d.target.kind != "two" or not seen.adjustment.is_none:
            return super()._noise(fit, seen)
        moments = class_moments(seen.d.X, seen.d.rows.codes, 2, seen.d.has_missing)
        squared_error, freedom = _welch(moments)
        return squared_error * (fit.spread[0] * moments.unit / fit.unit) ** 2, freedom

    def from_correlation(self, r: Array, count: Array) -> Array:
        return t_of_correlation(r, count)

    def _as_tests(self, table: Array, share: Array, scores: Any) -> Tests:
        return Tests(table, share, welch=None if self.eqvar or scores is None else np.array(scores))

    def _measure_study(self, d: data) -> Scores:
        if not self.eqvar and d.rows.covariates is not None and d.target.kind != "real":
            raise ClopValueError(f"{self.name}: Welch's test cannot adjust for covariates; leave out eqvar=0")
        return super()._measure_study(d)


class Ftest(LinearFilter, MomentFilter, targets=ANY_TARGET, gives_pvalues=True):
    """The F of the one-way analysis of variance; for a real target, of a straight line.

    With groups or covariates it is the linear model's F.
    """

    null: str = null_field()
    _pools_variances = _tests_jointly = True

    def _comparisons(self, moments: Moments) -> list[Moments]:
        return [moments]

    def statistic(self, moments: Moments) -> Array:
        if len(moments.mean) == 2:
            return ratio(pooled_t(moments) ** 2, np.ones(1))
        groups, count = (moments.count > 0).sum(axis=0), moments.count.sum(axis=0)
        centre = (moments.count * moments.mean).sum(axis=0) / np.maximum(count, 1)
        between = (moments.count * (moments.mean - centre) ** 2).sum(axis=0) / np.maximum(groups - 1, 1)
        return ratio(between, moments.squares.sum(axis=0) / np.maximum(count - groups, 1))

    def test_of(self, moments: Moments, score: Array) -> Array:
        classes = np.count_nonzero(moments.count, axis=0)
        return anova_test(score, classes - 1, moments.count.sum(axis=0) - classes)

    def from_squares(self, squares: Squares) -> Array:
        return squares.F

    def from_correlation(self, r: Array, count: Array) -> Array:
        return ratio(t_of_correlation(r, count) ** 2, np.ones(1))
