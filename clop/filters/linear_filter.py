"""Filters that are tests of a linear model, and so are adjusted for the study's design, scores and all."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from clop.core.dataset import data
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.core.shuffles import Shuffles
from clop.filters import mending
from clop.filters.base import Filter
from clop.filters.linear_study import measure_study
from clop.filters.moment_tests import anova_test, best, variance_ratio
from clop.filters.nulls import Null, Probing
from clop.filters.own_slopes import held_to, least_pvalues
from clop.numerics.adjustment import by_missing_pattern
from clop.numerics.arrays import Array, blocks, column_blocks, ratio
from clop.numerics.fdr import best_of
from clop.numerics.linear_model import Fit
from clop.numerics.tuning import CACHE_CELLS
from clop.numerics.units import in_safe_units

_WHOLE = 1 + 1e-5  # a feature's squares, with room for single precision's rounding


class Squares(NamedTuple):
    """The analysis of variance of each test, along a first axis of tests."""

    explained: Array
    residual: Array
    rank: Array | int
    freedom: Array | int

    @classmethod
    def of(cls, fit: Fit, jointly: bool) -> Squares:
        """Of all the targets at once, or of each on its own."""
        if jointly or len(fit.along) == 1:
            return cls(fit.explained[None], fit.residual[None], fit.rank, fit.freedom)
        explained = fit.along**2
        return cls(explained, np.maximum(fit.total - explained, 0), 1, fit.freedom + fit.rank - 1)

    @property
    def share(self) -> Array:
        return ratio(self.explained, self.explained + self.residual)

    @property
    def F(self) -> Array:
        return variance_ratio(*self)

    def table(self) -> Array:
        rank, freedom = np.asarray(self.rank), np.asarray(self.freedom)
        return np.array([anova_test(F, rank, freedom) for F in self.F])


def adjusted_pvalues(tests: mending.Tests, seen: Observations, null: str) -> Array:
    if null == "table":
        return best_of(tests.table)
    return mending.by_residual(tests, seen.d.X, seen.targets, seen.adjustment, seen.d.target.kind == "real")


def pvalues_of(tests: mending.Tests, fit: Fit, seen: Observations, null: str) -> Array:
    """For the tests that were made of this fit."""
    if null == "table" or fit.sizes is None:
        return adjusted_pvalues(tests, seen, null)
    against_rest = np.stack([fit.sizes.sum(axis=0) - fit.sizes, fit.sizes], axis=1)
    return mending.by_class(
        tests, seen.d.X, seen.d.rows.codes, fit.sizes[None] if len(tests.table) == 1 else against_rest
    )


class LinearFilter(Filter, abstract=True):
    """Write `from_squares` unless the score is |t|; it needs a `null` field."""

    _tests_jointly, _scores_are_adjusted = False, True

    def from_squares(self, squares: Squares) -> Array:
        return np.sqrt(squares.F)

    def _measure_study(self, d: data) -> Scores:
        return measure_study(d, self._measure_subjects, self._evidence_of)

    def _measure_subjects(self, seen: Observations) -> Scores:
        scores = self._measure_seen(seen)
        if self.null == "table":
            return scores
        return held_to(scores, least_pvalues(seen, self._noise), lambda least: self._evidence_of(least, seen))

    def _measure_seen(self, seen: Observations) -> Scores:
        if not seen.adjustment.is_none:
            return self._measure_adjusted(seen)
        scores = self._scores_of(seen.d)
        return replace(scores, reported=None, order=None)

    def _evidence_of(self, pvalues: Array, seen: Observations) -> Array:
        """The scores that would have these p-values in one linear model."""
        from scipy.special import betaincinv

        rank = seen.adjustment.tested(seen.targets).shape[1]
        freedom, rank = seen.adjustment.freedom - rank, rank if self._tests_jointly else 1
        left = betaincinv(freedom / 2, rank / 2, pvalues)
        return self.from_squares(Squares(1 - left, left, rank, freedom))

    def _measure_adjusted(self, seen: Observations) -> Scores:
        fit = seen.fit()
        squares = Squares.of(fit, self._tests_jointly)
        evidence = best(self.from_squares(squares))
        effect = np.copysign(evidence, fit.along[0]) if len(fit.along) == 1 else None
        pvalues = seen.d.later(
            lambda _: adjusted_pvalues(mending.Tests(squares.table(), squares.share), seen, self.null)
        )
        return Scores(evidence, effect, pvalues=pvalues)

    def _probing(self, seen: Observations, evidence: Array | None) -> Probing:
        if seen.adjustment.is_none:
            return super()._probing(seen, evidence)
        return residual_probing(seen, self._tests_jointly, np.ones(seen.d.columns.width))


def residual_probing(seen: Observations, jointly: bool, lengths: Array) -> Probing:
    """All these scores rise with the share of the squares that the targets explain, so that share is compared.

    Residuals of less than unit `lengths` leave room for squares that a prior adds.
    """
    left, adjustment = np.zeros(seen.d.shape), seen.adjustment
    for columns, block in column_blocks(seen.d.X, np.flatnonzero(~seen.d.constant)):
        block = in_safe_units(block)
        for alike, rows in by_missing_pattern(block):
            own = adjustment.of_rows(rows).residuals(
                block if rows.all() and len(alike) == len(columns) else block[np.ix_(rows, alike)]
            )
            own *= lengths[columns[alike]] / np.maximum(np.linalg.norm(own, axis=0), 1e-300)
            left[np.ix_(rows, columns[alike])] = own
    tested = adjustment.tested(seen.targets) if jointly else adjustment.contrasts(seen.targets)
    null = _ShuffledResiduals(left, tested, jointly, seen.shuffles)
    everything, as_it_is = np.arange(left.shape[1]), np.arange(len(left))[None]
    return Probing(seen.d.derive(left, complete=True), null.shares(everything, as_it_is)[0].astype(np.float64), [null])


class _ShuffledResiduals(Null):
    """Freedman and Lane's (1983) shuffles, many at a time as one matrix product (Winkler et al. 2014)."""

    is_arithmetic, precision = True, np.float32

    def __init__(self, residuals: Array, tested: Array, jointly: bool, shuffles: Shuffles) -> None:
        self.features, self.shuffles = np.ascontiguousarray(residuals.T, np.float32), shuffles
        self.basis = np.hstack([tested, shuffles.adjustment.moving]).T.astype(np.float32)
        self.tests, self.combine = tested.shape[1], np.add if jointly else np.maximum

    def draw(self, columns: Array, rounds: range, seed: int) -> Array:
        return self.shares(columns, self.shuffles.orders(rounds, seed, int(columns[0])))

    def shares(self, columns: Array, orders: Array) -> Array:
        shuffled = self.basis[:, orders].reshape(-1, orders.shape[1])
        found = np.empty((len(orders), len(columns)), np.float32)
        for some in blocks(len(columns), len(shuffled), 4 * CACHE_CELLS):
            squares = (shuffled @ self.features[columns[some]].T).reshape(len(self.basis), len(orders), -1)
            squares *= squares
            explained, lost = reduce(self.combine, squares[: self.tests]), squares[self.tests :]
            np.divide(explained, reduce(np.subtract, lost, _WHOLE), out=found[:, some])
        return found

    def scale_power(self, columns: Array) -> float:
        return 0
