"""The moderated t-test."""

from typing import NamedTuple

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.scores import Scores
from clop.core.target import CLASSES
from clop.filters.base import Filter
from clop.filters.mean_difference import gap
from clop.filters.moment_tests import best, null_field, pvalues_of, student_test
from clop.filters.nulls import Null, ShuffledColumns
from clop.numerics.arrays import Array, ratio
from clop.numerics.moments import Moments, class_moments, shuffled_class_moments


class moderated_t(Filter, targets=CLASSES, gives_pvalues=True):
    """|t| with each variance shrunk towards those of the other features, for very few examples.

    The empirical Bayes method of Smyth (2004): a scaled inverse chi-squared prior is fitted to the logarithms of the
    pooled variances by moments. Once trained it has `prior_variance` and `prior_freedom`.
    """

    null: str = null_field()

    def _measure(self, d: data) -> Scores:
        moments = _moments(d)
        if len(d) <= len(moments.mean):
            raise ClopValueError(f"{self.name} needs a class with at least two examples, to estimate a variance")
        prior, total_freedom = _prior_of(moments, d.constant)
        scores = _moderated(moments, prior)
        pvalues = pvalues_of([student_test(t, total_freedom) for t in scores], self.null, d)
        details = {"prior_variance": prior.deviation * prior.deviation, "prior_freedom": prior.freedom}
        effect = np.copysign(scores[0], moments.mean[1] - moments.mean[0]) if len(scores) == 1 else None
        return Scores(best(scores), effect, pvalues=pvalues, details=details)

    def _nulls(self, d: data) -> list[Null]:
        """Probes are moderated with the prior of the real features."""
        prior = _prior_of(_moments(d), d.constant)[0]

        def scores(part: data, orders: Array) -> Array:
            pieces = shuffled_class_moments(part.X, part.rows.codes[orders], len(part.target.classes), part.has_missing)
            return np.hstack([best(_moderated(moments, prior)) for _, moments in pieces])

        return [ShuffledColumns(d, scores)]


class _Prior(NamedTuple):
    deviation: float  # not the variance, which may be beyond a double's range
    freedom: float


def _moments(d: data) -> Moments:
    return class_moments(d.X, d.rows.codes, len(d.target.classes), d.has_missing)


def _freedom(moments: Moments) -> Array:
    return np.maximum(moments.count - 1, 0).sum(axis=0)


def _prior_of(moments: Moments, constant: Array) -> tuple[_Prior, Array]:
    """The prior, and each feature's degrees of freedom with it."""
    freedom = np.broadcast_to(_freedom(moments), len(constant))
    variance = moments.squares.sum(axis=0) / np.maximum(freedom, 1)
    usable = (variance > 0) & (freedom > 0) & ~constant
    prior = _fit_prior(np.log(variance[usable]) + 2 * np.log(moments.unit[usable]), freedom[usable])
    return prior, np.minimum(freedom + prior.freedom, freedom[usable].sum() or np.inf)


def _moderated(moments: Moments, prior: _Prior) -> list[Array]:
    weight = min(prior.freedom, 1e15)
    with np.errstate(over="ignore"):  # a feature that is nothing beside the prior scores 0
        prior_squares = weight * (prior.deviation / moments.unit) ** 2
    variance = (prior_squares + moments.squares.sum(axis=0)) / np.maximum(weight + _freedom(moments), 1)
    return [
        ratio(gap(two), np.sqrt(variance * (1 / np.maximum(two.count, 1)).sum(axis=0))) * two.count.all(axis=0)
        for two in moments.contrasts()
    ]


def _fit_prior(log_variance: Array, freedom: Array) -> _Prior:
    from scipy.special import digamma, polygamma

    if len(log_variance) < 2:
        return _Prior(0.0, 0.0)
    halves, which = np.unique(freedom / 2, return_inverse=True)
    logs = log_variance - (digamma(halves) - np.log(halves))[which]
    excess = logs.var(ddof=1) - polygamma(1, halves)[which].mean()
    if excess <= 0:
        return _Prior(float(np.exp(logs.mean() / 2)), np.inf)
    half = 0.5 + 1 / excess
    for _ in range(50):  # Newton's method on 1 / trigamma, which is nearly linear
        trigamma = polygamma(1, half)
        step = trigamma * (1 - trigamma / excess) / polygamma(2, half)
        half += step
        if abs(step) < 1e-10 * half:
            break
    return _Prior(float(np.exp((logs.mean() + digamma(half) - np.log(half)) / 2)), float(2 * half))
