"""The filter to use when in doubt."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.learned import now
from clop.core.observations import Observations
from clop.core.rows import Rows
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET, Target
from clop.filters.base import Filter
from clop.filters.correlation import ranks_of
from clop.filters.linear_filter import Squares, pvalues_of
from clop.filters.linear_study import measure_study
from clop.filters.mending import Tests
from clop.filters.moderated import is_crowd_of_few, moderated_noise, moderated_pvalues, moderated_squares, prior_of
from clop.filters.own_slopes import least_pvalues, least_pvalues_of_any_test
from clop.filters.table_distances import chi2
from clop.numerics.adjustment import codes_of
from clop.numerics.arrays import Array, column_blocks
from clop.numerics.kinds import column_shapes
from clop.numerics.linear_model import Fit
from clop.numerics.tallies import Tallies
from clop.numerics.thresholds import AMPLE_ARRANGEMENTS, FEW_OBSERVATIONS, HEAVY_TAILS
from clop.numerics.variance_prior import Prior

_LEAST_PVALUE = 1e-300
_TIE_BREAK = 1e-6  # times the explained share, among p-values that are at their floor


class _Outcome(NamedTuple):
    test: str
    pvalues: Array
    share: Array  # of the variation that the labels explain; it orders equal p-values
    sign: Array | float = 1.0


class significance(Filter, targets=ANY_TARGET, gives_pvalues=True, takes_categories=True):
    """Tests each feature as suits it, the target and the design, and ranks by p-value. The score is -log10(p).

    Numbers get the linear model's F test, which for two classes is the t-test. With up to 40 observations of 30 or more
    numeric features, their variances are moderated as by `moderated_t('trend')`; with more, a heavy-tailed feature is
    tested by its ranks. Categories get `chi2`, or the analysis of variance of a real target. Once trained it has
    `tests`, the name of each feature's test.

    >>> from clop import data, get_pval, train
    >>> X = [[1.2, 0], [0.7, 1], [1.1, 2], [3.1, 0], [3.4, 1], [2.9, 2]]
    >>> _, tested = train(significance, data(X, [0, 0, 0, 1, 1, 1], categorical=[1]))
    >>> tested.tests.tolist(), get_pval(tested).round(4).tolist()
    (['linear', 'chi2'], [0.0005, 1.0])
    """

    _scores_are_adjusted = True

    def _measure(self, d: data) -> Scores:
        return _scores(Observations.as_they_are(d))

    def _measure_study(self, d: data) -> Scores:
        return measure_study(d, _scores, lambda pvalues, _: _surprise(pvalues))

    def _noise(self, fit: Fit, seen: Observations) -> tuple[Array, Array]:
        is_moderated = is_crowd_of_few(int((~seen.d.constant & ~seen.d.columns.categorical).sum()), seen)
        return _moderated_noise(fit, seen) if is_moderated else super()._noise(fit, seen)

    def _shuffled_evidence(self, d: data, orders: Array) -> Array:
        return np.array([self._measure(d.with_rows(d.rows.shuffled(order))).evidence for order in orders])


def _surprise(pvalues: Array) -> Array:
    return 0.0 - np.log10(np.maximum(pvalues, _LEAST_PVALUE))


def _scores(seen: Observations) -> Scores:
    width = seen.d.columns.width
    pvalues, share, sign, tests = np.ones(width), np.zeros(width), np.ones(width), np.full(width, "none", dtype="U9")
    for columns, outcome in _outcomes(seen):
        tests[columns], pvalues[columns], share[columns], sign[columns] = outcome
    evidence = _surprise(pvalues) + _TIE_BREAK * share
    effect = None if seen.d.target.kind == "many" else np.copysign(evidence, sign)
    return Scores(evidence, effect, pvalues=pvalues, details={"tests": tests})


def _outcomes(seen: Observations) -> Iterator[tuple[Array, _Outcome]]:
    d, is_category = seen.d, np.zeros(seen.d.columns.width, dtype=bool)
    for columns, block in column_blocks(d.X, np.flatnonzero(d.columns.categorical & ~d.constant)):
        is_category[columns] = np.diff(Tallies.of(block).first) > 2
    numbers, categories = np.flatnonzero(~is_category & ~d.constant), np.flatnonzero(is_category)
    if is_crowd_of_few(len(numbers), seen):
        yield numbers, _moderated(_part(seen, numbers))
    elif len(numbers):
        is_heavy = _are_better_ranked(_part(seen, numbers))
        for columns, test in ((numbers[~is_heavy], _linear), (numbers[is_heavy], _ranked)):
            if len(columns):
                yield columns, test(_part(seen, columns))
    if d.target.kind == "real":
        yield from ((np.array([j]), _target_by_category(_part(seen, np.array([j])))) for j in categories)
    elif len(categories):
        yield categories, _counted(_part(seen, categories))


def _part(seen: Observations, columns: Array) -> Observations:
    return seen if len(columns) == seen.d.columns.width else seen._replace(d=seen.d[:, columns])


def _are_better_ranked(seen: Observations) -> Array:
    """Decided without a look at which example has which label, so that the choice costs no validity."""
    if len(seen.d) <= FEW_OBSERVATIONS or seen.shuffles.log_count < np.log(AMPLE_ARRANGEMENTS):
        return np.zeros(seen.d.columns.width, dtype=bool)
    d = seen.adjusted(sparse_too=False).d
    shapes = column_shapes(d.X, d.has_missing)
    return shapes.kurtosis * shapes.known > HEAVY_TAILS


def _linear(seen: Observations, of_ranks: bool = False) -> _Outcome:
    squares = Squares.of(fit := seen.fit(), jointly=True)
    pvalues = pvalues_of(Tests(squares.table(), squares.share, of_ranks), fit, seen, "auto")
    pvalues = np.maximum(pvalues, least_pvalues(seen))
    return _Outcome("ranks" if of_ranks else "linear", pvalues, squares.share[0], fit.along[0])


def _ranked(seen: Observations) -> _Outcome:
    seen = seen.matched().adjusted(sparse_too=False)
    return _linear(seen._replace(d=ranks_of(seen.d)), of_ranks=True)


def _prior(fit: Fit, d: data) -> Prior:
    """A feature whose variance the prior cannot account for, as one in another unit, keeps its own."""
    residual, total = (
        np.sqrt(np.maximum(squares, 0) / np.maximum(freedom, 1)) * fit.unit
        for squares, freedom in ((fit.residual, fit.freedom), (fit.total, fit.freedom + fit.rank))
    )
    return prior_of(fit, d, trend=True).without_outliers(residual, total, fit.freedom)


def _moderated_noise(fit: Fit, seen: Observations) -> tuple[Array, Array]:
    return moderated_noise(fit, _prior(fit, seen.d))


def _moderated(seen: Observations) -> _Outcome:
    prior = _prior(fit := seen.fit(), seen.d)
    squares = moderated_squares(fit, prior, jointly=True)
    pvalues = moderated_pvalues(squares, fit, prior, seen, "auto")
    pvalues = np.maximum(pvalues, least_pvalues(seen, _moderated_noise))
    return _Outcome("moderated", pvalues, squares.share[0], fit.along[0])


def _counted(seen: Observations) -> _Outcome:
    scores = chi2()._measure(seen.d)
    pvalues = now(scores.pvalues) if seen.adjustment.is_none else chi2()._adjusted_pvalues(seen.matched())
    pvalues = np.maximum(pvalues, least_pvalues_of_any_test(seen))
    return _Outcome("chi2", pvalues, scores.evidence / len(seen.d) / len(seen.d.target.classes))


def _target_by_category(seen: Observations) -> _Outcome:
    """The target takes the feature's place, and the categories that of the classes."""
    ((_, values),) = column_blocks(seen.d.X, np.array([0]))
    known = ~np.isnan(values[:, 0])
    codes, y = codes_of(values[known, 0]), seen.d.y[known, None]
    swapped = seen.d.derive(y, Columns(1)).with_rows(Rows(len(y), Target(tuple(range(codes.max() + 1))), Y=codes))
    return _linear(Observations(swapped, seen.adjustment.of_rows(known)))._replace(test="anova", sign=1.0)
