"""Where subjects respond each in their own way, a p-value is at least that of the test that counts subjects."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clop.core.columns import Columns
from clop.core.effects import Noise, residual_noise
from clop.core.learned import Later, now
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.filters.moment_tests import anova_test, variance_ratio
from clop.numerics.adjustment import indicators_of
from clop.numerics.arrays import Array, column_blocks, ratio
from clop.numerics.fdr import best_of


def least_pvalues(seen: Observations, noise: Noise = residual_noise, tames: bool = False) -> Array:
    """For a test of means; 0 for the features on which the subjects agree."""
    if not seen.may_have_own_slopes:
        return np.zeros(seen.d.columns.width)
    by_subject = seen.fit_by_subject(tames)
    fit, (variance, freedom) = by_subject.fit, noise(by_subject.fit, seen)
    F = ratio(ratio(fit.explained, fit.rank), variance)
    return np.where(by_subject.is_unlike, anova_test(F, fit.rank, freedom), 0.0)


def least_pvalues_of_any_test(seen: Observations) -> Array:
    """Heavy-tailed features count by their ranks, and categories level by level."""
    if not seen.may_have_own_slopes:
        return np.zeros(seen.d.columns.width)
    d, least = seen.d, least_pvalues(seen, tames=True)
    for columns, block in column_blocks(d.X, np.flatnonzero(d.columns.categorical & ~d.constant)):
        for j, values in zip(columns, block.T, strict=True):
            if len(levels := np.unique(values[values == values])) > 2:
                least[j] = _of_levels(seen, values, levels)
    return least


def _of_levels(seen: Observations, values: Array, levels: Array) -> float:
    indicators = indicators_of(np.searchsorted(levels, values).clip(0, len(levels) - 1))
    indicators[np.isnan(values)] = np.nan
    by_subject = seen._replace(d=seen.d.derive(indicators, Columns(len(levels)))).fit_by_subject()
    fit = by_subject.fit
    if not by_subject.is_any_unlike:
        return 0.0
    F = variance_ratio(fit.explained, fit.residual, fit.rank, fit.freedom)
    return float(best_of(anova_test(F, fit.rank, fit.freedom)))


def held_to(scores: Scores, least: Array, evidence_of: Callable[[Array], Array]) -> Scores:
    """With no p-value below `least`, and no score beyond that p-value's."""
    if not least.any():
        return scores
    evidence = np.where(
        least > 0, np.minimum(scores.evidence, evidence_of(np.where(least > 0, least, 1))), scores.evidence
    )
    effect = None if scores.effect is None else np.copysign(evidence, now(scores.effect))
    return replace(
        scores, evidence=evidence, effect=effect, pvalues=Later(lambda: np.maximum(now(scores.pvalues), least))
    )
