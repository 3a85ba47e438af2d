"""The moderated t-test."""

from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, flag
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET
from clop.filters.linear_filter import LinearFilter, Squares, pvalues_of, residual_probing
from clop.filters.mending import Tests, is_small_class_exposed
from clop.filters.moment_tests import best, null_field
from clop.filters.nulls import Probing
from clop.filters.probe_counts import ProbeCounts
from clop.numerics.arrays import HUGE, Array, ratio
from clop.numerics.fdr import best_of
from clop.numerics.kinds import column_shapes
from clop.numerics.linear_model import Fit
from clop.numerics.moments import means_and_deviations
from clop.numerics.thresholds import (
    FEW_ARRANGEMENTS,
    FEW_OBSERVATIONS,
    LEAST_CROWD,
    LISTED_SHUFFLES,
    PERFECT_SHARE,
    POOLED_PROBES,
)
from clop.numerics.variance_prior import Prior, fit_prior

_CERTAIN = 1e15  # degrees of freedom that stand for infinitely many


class moderated_t(LinearFilter, targets=ANY_TARGET, gives_pvalues=True):
    """|t| with each variance shrunk towards those of the other features, for very few examples.

    limma's empirical Bayes method (Smyth 2004), on the linear model of the study's groups and covariates. The features
    should share a unit, as log expression does. Once trained it has `prior_variance` (with `trend`, one per feature)
    and `prior_freedom`.
    """

    null: str = null_field()
    trend: Flag = flag(False, "let the prior follow the features' means, as the logarithms of counts need")

    def _measure(self, d: data) -> Scores:
        return self._measure_adjusted(Observations.as_they_are(d))

    def _measure_seen(self, seen: Observations) -> Scores:
        return self._measure_adjusted(seen)

    def _measure_adjusted(self, seen: Observations) -> Scores:
        if len(seen.d) <= max(len(seen.d.target.classes), 2):
            raise ClopValueError(f"{self.name} needs a class with at least two examples, to estimate a variance")
        fit = seen.fit()
        prior = prior_of(fit, seen.d, self.trend)
        squares = moderated_squares(fit, prior, jointly=False)
        t = np.sqrt(best(squares.F))
        effect = np.copysign(t, fit.along[0]) if len(fit.along) == 1 else None
        with np.errstate(over="ignore"):
            variance: Any = prior.deviation**2 if self.trend else float(prior.deviation[0] ** 2)
        pvalues = seen.d.later(lambda _: moderated_pvalues(squares, fit, prior, seen, self.null))
        return Scores(t, effect, pvalues=pvalues, details={"prior_variance": variance, "prior_freedom": prior.freedom})

    def _noise(self, fit: Fit, seen: Observations) -> tuple[Array, Array]:
        return moderated_noise(fit, prior_of(fit, seen.d, self.trend))

    def _probing(self, seen: Observations, evidence: Array | None) -> Probing:
        """Probes are moderated with the prior of the real features."""
        fit = seen.fit()
        return _probing_with(prior_of(fit, seen.d, self.trend), fit, seen, jointly=False)


def _probing_with(prior: Prior, fit: Fit, seen: Observations, jointly: bool) -> Probing:
    return residual_probing(seen, jointly, np.sqrt(ratio(fit.total, fit.total + _prior_squares(fit, prior))))


def prior_of(fit: Fit, d: data, trend: bool) -> Prior:
    with np.errstate(divide="ignore"):
        log_variance = np.log(np.maximum(fit.residual, 0) / np.maximum(fit.freedom, 1)) + 2 * np.log(fit.unit)
    means = means_and_deviations(d.X, d.has_missing)[0] if trend else None
    return fit_prior(log_variance, fit.freedom, (fit.freedom > 0) & ~d.constant, means)


def _prior_squares(fit: Fit, prior: Prior) -> Array:
    with np.errstate(over="ignore"):  # a feature that is nothing beside the prior scores 0
        return np.minimum(np.minimum(prior.freedom, _CERTAIN) * (prior.deviation / fit.unit) ** 2, HUGE)


def moderated_noise(fit: Fit, prior: Prior) -> tuple[Array, Array]:
    variance = (_prior_squares(fit, prior) + fit.residual) / np.maximum(
        np.minimum(prior.freedom, _CERTAIN) + fit.freedom, 1
    )
    return variance, np.minimum(fit.freedom + prior.freedom, prior.total_freedom)


def moderated_squares(fit: Fit, prior: Prior, jointly: bool) -> Squares:
    """Every test uses the variance that is left by all the targets."""
    plain, (variance, freedom) = Squares.of(fit, jointly), moderated_noise(fit, prior)
    return Squares(plain.explained, (variance * np.maximum(freedom, 1))[None], plain.rank, freedom)


def is_crowd_of_few(features: int, seen: Observations) -> bool:
    """Many features of few observations, or of some more that the design lets trade places in few ways."""
    count = len(seen.d)
    if features < LEAST_CROWD or count > 3 * FEW_OBSERVATIONS:
        return False
    return count <= FEW_OBSERVATIONS or seen.shuffles.log_count < np.log(FEW_ARRANGEMENTS)


def moderated_pvalues(squares: Squares, fit: Fit, prior: Prior, seen: Observations, null: str) -> Array:
    """Among a few examples, one feature's own shuffles are too few, and the prior keeps its variance from vanishing."""
    d, jointly = seen.d, len(squares.explained) == 1
    are_few = is_crowd_of_few(int((~d.constant).sum()), seen)
    share = Squares.of(fit, jointly).share * (fit.freedom > 0)
    tests = Tests(squares.table(), share, is_moderated=are_few)
    pvalues = pvalues_of(tests, fit, seen, null)
    if (
        null == "auto"
        and are_few
        and (_has_class_of_two(d) or is_small_class_exposed(d.X, seen.targets, seen.adjustment))
    ):
        pooled = np.maximum(_pooled_pvalues(_probing_with(prior, fit, seen, jointly)), best_of(tests.table))
        return np.where((share > PERFECT_SHARE).any(axis=0), pvalues, pooled)
    return pvalues


def _has_class_of_two(d: data) -> bool:
    """Two values that are far from the others and close by chance look just like an effect."""
    return d.target.kind != "real" and 2 in d.rows.sizes


def _pooled_pvalues(probing: Probing) -> Array:
    """Against the shuffles of all features together."""
    varying = np.flatnonzero(~probing.d.constant)
    total = min(POOLED_PROBES, LISTED_SHUFFLES * len(varying))
    counts = ProbeCounts(probing, probing.nulls[0], column_shapes(probing.d.X, False), None, 0, None, most_kinds=1)
    counts.spend(total, len(varying))
    return counts.pvalues
