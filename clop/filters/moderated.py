"""The moderated t-test."""

from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.filters.column_scoring import best_of
from clop.filters.mean_difference import gap
from clop.filters.moment_base import best
from clop.filters.nulls import Null, ShuffledColumns
from clop.filters.tabulated import Tabulated, student_tail
from clop.numerics.arrays import Array, ratio
from clop.numerics.moments import Moments, class_moments, shuffled_class_moments


class moderated_t(Tabulated):
    """|t| with each variance shrunk towards those of the other features, for very few examples.

    The empirical Bayes method of Smyth (2004): a scaled inverse chi-squared prior is fitted to the logarithms of the
    pooled variances by moments. Once trained it has `prior_variance` and `prior_freedom`.
    """

    targets = ("two", "many")

    def measure(self, d: data) -> dict[str, Any]:
        moments = class_moments(d.X, d.rows.codes, len(d.target.classes), d.has_missing)
        if len(d) <= len(moments.mean):
            raise ClopValueError(f"{self.name} needs a class with at least two examples, to estimate a variance")
        freedom = np.broadcast_to(self._freedom(moments), d.columns.width)
        variance = moments.squares.sum(axis=0) / np.maximum(freedom, 1)
        usable = (variance > 0) & (freedom > 0) & ~d.constant
        prior_variance, prior_freedom = _fit_prior(variance[usable], freedom[usable])
        scores = self._moderated(moments, prior_variance, prior_freedom)
        total = np.minimum(freedom + prior_freedom, freedom[usable].sum() or np.inf)
        pval = self.guarded(d, lambda: best_of([student_tail(t, total) for t in scores]), best(scores))
        return {"W": best(scores), "pval": pval, "prior_variance": prior_variance, "prior_freedom": prior_freedom}

    @staticmethod
    def _freedom(moments: Moments) -> Array:
        return np.maximum(moments.count - 1, 0).sum(axis=0)

    def _moderated(self, moments: Moments, prior_variance: float, prior_freedom: float) -> list[Array]:
        weight = min(prior_freedom, 1e15)
        variance = (weight * prior_variance + moments.squares.sum(axis=0)) / np.maximum(
            weight + self._freedom(moments), 1
        )
        return [
            ratio(gap(two), np.sqrt(variance * (1 / np.maximum(two.count, 1)).sum(axis=0))) * two.count.all(axis=0)
            for two in moments.contrasts()
        ]

    def nulls(self, d: data) -> list[Null]:
        """Probes are moderated with the prior of the real features."""
        prior = self.measure(d)

        def scores(part: data, orders: Array) -> Array:
            pieces = shuffled_class_moments(part.X, part.rows.codes[orders], len(part.target.classes), part.has_missing)
            return np.hstack(
                [best(self._moderated(m, prior["prior_variance"], prior["prior_freedom"])) for _, m in pieces]
            )

        return [ShuffledColumns(d, scores)]


def _fit_prior(variance: Array, freedom: Array) -> tuple[float, float]:
    from scipy.special import digamma, polygamma

    if len(variance) < 2:
        return 0.0, 0.0
    halves, which = np.unique(freedom / 2, return_inverse=True)
    logs = np.log(variance) - (digamma(halves) - np.log(halves))[which]
    excess = logs.var(ddof=1) - polygamma(1, halves)[which].mean()
    if excess <= 0:
        return float(np.exp(logs.mean())), np.inf
    half = 0.5 + 1 / excess
    for _ in range(50):  # Newton's method on 1 / trigamma, which is nearly linear
        trigamma = polygamma(1, half)
        step = trigamma * (1 - trigamma / excess) / polygamma(2, half)
        half += step
        if abs(step) < 1e-10 * half:
            break
    return float(np.exp(logs.mean() + digamma(half) - np.log(half))), float(2 * half)
