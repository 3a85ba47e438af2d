"""Filters that need only each class's counts, means and variances, and so score probes by matrix products."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import choice
from clop.core.learned import Later, now
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.core.shuffles import Shuffles
from clop.filters import mending
from clop.filters.base import Filter
from clop.filters.linear_filter import adjusted_pvalues
from clop.filters.moment_tests import best, student_test
from clop.filters.nulls import Null, ShuffledColumns
from clop.numerics.arrays import Array, Matrix, best_first, constant_columns, ratio, without_empty_columns
from clop.numerics.fdr import best_of
from clop.numerics.moments import Moments, class_moments, correlations, shuffled_class_moments
from clop.numerics.tallies import Tallies

_ROUNDING = 1e-26  # of the squared mean; rounding alone leaves squares of about 1e-32


class MomentFilter(Filter, abstract=True):
    """Write `statistic`; for a real target, `from_correlation`; and for p-values, `test_of` and a `null` field.

    A statistic must not depend on a feature's unit or origin, since the moments choose their own.
    """

    def statistic(self, moments: Moments) -> Array:
        raise NotImplementedError

    def from_correlation(self, r: Array, count: Array) -> Array:
        raise NotImplementedError

    def test_of(self, moments: Moments, score: Array) -> Array:
        """The textbook p-values."""
        raise NotImplementedError

    def _as_tests(self, table: Array, share: Array, scores: Any) -> mending.Tests:
        return mending.Tests(table, share)

    def score(self, X: Array, y: Array) -> Array:
        return self.train(data(X, y))[1].W

    @property
    def _pools_variances(self) -> bool:
        """Whether it reads only the sum of the classes' squares, which is quicker to get."""
        return False

    def _comparisons(self, moments: Moments) -> list[Moments]:
        """Each class against the rest; the best counts."""
        return list(moments.contrasts())

    def _statistics(self, comparisons: list[Moments]) -> list[Array]:
        """A feature known in fewer than two classes scores 0."""
        return [
            self.statistic(m) if m.count.all() else self.statistic(m) * ((m.count > 0).sum(axis=0) > 1)
            for m in comparisons
        ]

    def _measure(self, d: data) -> Scores:
        if not sparse.issparse(d.X) or 3 * d.constant.sum() < d.columns.width:
            return self._from_moments(d)
        varying = np.flatnonzero(~d.constant)  # most columns of a text matrix are empty
        known = {"complete": not d.has_missing, "constant": d.constant[varying]}
        part = d.derive(without_empty_columns(d.X, varying), d.columns.take(varying), **known)
        return pieced_together([(varying, self._from_moments(part))], d.columns.width)

    def _from_moments(self, d: data) -> Scores:
        if d.target.kind == "real":
            return self._from_correlations(d)
        moments = class_moments(d.X, d.rows.codes, len(d.target.classes), d.has_missing, self._pools_variances)
        if not (d.has_missing or sparse.issparse(d.X)):  # the moments show which columns can be constant
            with np.errstate(over="ignore"):  # a huge constant is a suspect too
                rounding = _ROUNDING * len(d) * (moments.mean[0] + moments.origin / moments.unit) ** 2
            suspects = np.flatnonzero(moments.squares.sum(axis=0) <= rounding)
            d = d.derive(d.X, complete=True, constant=constant_columns(d.X, suspects=suspects))
        return self._from_class_moments(d, moments)

    def _from_class_moments(self, d: data, moments: Moments, tallies: Tallies | None = None) -> Scores:
        scores = self._statistics(comparisons := self._comparisons(moments))
        evidence, means = best(scores), moments.mean

        def pvalues(X: Matrix) -> Array:
            table = np.where(d.constant, 1.0, list(map(self.test_of, comparisons, scores, strict=True)))
            if self.null == "table":
                return best_of(table)
            tests = self._as_tests(table, np.array([m.share_between() for m in comparisons]), scores)
            sizes = np.array([m.count for m in comparisons])
            return mending.by_class(tests, X, d.rows.codes, sizes, tallies, moments.as_given(means))

        effect = Later(lambda: np.copysign(evidence, means[1] - means[0])) if d.target.kind == "two" else None
        return Scores(
            evidence, effect, pvalues=d.later(pvalues) if self.tags.gives_pvalues else None, constant=d.constant
        )

    def _from_correlations(self, d: data) -> Scores:
        (r,), count = correlations(d.X, d.y[None], d.has_missing)
        evidence = self.from_correlation(r, count)

        def pvalues(_: Matrix) -> Array:
            table = np.where(d.constant, 1.0, student_test(t_of_correlation(r, count), count - 2))[None]
            return adjusted_pvalues(self._as_tests(table, r[None] ** 2, None), Observations.as_they_are(d), self.null)

        tested = d.later(pvalues) if self.tags.gives_pvalues else None
        return Scores(evidence, np.copysign(evidence, r), pvalues=tested, constant=d.constant)

    def _nulls(self, d: data, shuffles: Shuffles) -> list[Null]:
        return [ShuffledColumns(d, shuffles, self._from_shuffled_moments, is_arithmetic=True)]

    def _shuffled_evidence(self, d: data, orders: Array) -> Array:
        return self._from_shuffled_moments(d, orders)

    def _from_shuffled_moments(self, d: data, orders: Array) -> Array:
        if d.target.kind == "real":
            return self.from_correlation(*correlations(d.X, d.y[orders], d.has_missing))
        scores = np.empty((len(orders), d.columns.width), order="F" if sparse.issparse(d.X) else "C")
        codes, classes = d.rows.codes[orders], len(d.target.classes)
        for part, moments in shuffled_class_moments(d.X, codes, classes, d.has_missing, self._pools_variances):
            scores[:, part] = best(self._statistics(self._comparisons(moments)))
        return scores


def t_of_correlation(r: Array, count: Array) -> Array:
    return ratio(np.abs(r) * np.sqrt(np.maximum(count - 2, 0)), np.sqrt((1 - r) * (1 + r)))


def pieced_together(pieces: list[tuple[Any, Scores]], width: int) -> Scores:
    """The scores of all features, from (columns, their scores). Later pieces overwrite earlier ones."""

    def whole(name: str) -> Any:
        def fill() -> Array:
            values = np.zeros(width)
            for columns, scores in pieces:
                values[columns] = now(getattr(scores, name))
            return values

        return None if getattr(pieces[0][1], name) is None else Later(fill)

    return Scores(now(whole("evidence")), whole("effect"), pvalues=whole("pvalues"))


class Signed(MomentFilter, abstract=True):
    """Can choose features from both ends of its signed effect."""

    balance: int = choice(
        0,
        "1 makes both classes count alike, by keeping as many features that rise with each; 2 also keeps as many "
        "weak ones; either way the scores keep their sign",
        (0, 1, 2),
    )

    def _scores_of(self, d: data) -> Scores:
        if self.balance and d.target.kind == "many":
            raise ClopValueError(
                f"{self.name}: balance={self.balance} needs a signed score, so not more than two classes"
            )
        scores = super()._scores_of(d)
        if not self.balance or scores.effect is None:
            return scores
        signed = np.copysign(scores.evidence, now(scores.effect)) + 0.0
        return replace(scores, reported=signed, order=best_first(signed))

    def _arranged(self, passing: Array) -> Array:
        if not self.balance:
            return super()._arranged(passing)
        count, W = int(min(self.f_max, len(passing))), self.learned.W
        order = passing[best_first(W[passing])]
        if self.balance == 1:
            return np.concatenate([order[: count - count // 2], order[len(order) - count // 2 :]])
        if count % 4:
            raise ClopValueError(f"{self.name}: balance=2 needs a number of features divisible by 4, not {count}")
        quarter = count // 4
        middle = np.sort(order[quarter : len(order) - quarter])
        weakest = middle[best_first(-np.abs(W[middle]), 2 * quarter)]
        return np.concatenate([order[:quarter], weakest, order[len(order) - quarter :]])
