"""Correlation with the labels, of the values or of their ranks."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.learned import now
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET
from clop.filters.mean_difference import gap, pooled_t
from clop.filters.moment_filter import MomentFilter, Signed, pieced_together
from clop.filters.moment_tests import Test, normal_test, null_field, student_test
from clop.filters.nulls import Null, ShuffledColumns
from clop.numerics.arrays import Array, blocks, column_blocks, ratio, stored
from clop.numerics.moments import Moments
from clop.numerics.tuning import HELD_CELLS
from clop.numerics.value_runs import column_ranks


def _between_and_total(moments: Moments) -> tuple[Array, Array]:
    between = gap(moments) ** 2 * (moments.count[0] * moments.count[1] / np.maximum(moments.count.sum(axis=0), 1))
    return between, between + moments.squares[0] + moments.squares[1]


class Correlation(MomentFilter, abstract=True, targets=ANY_TARGET, gives_pvalues=True):
    null: str = null_field()
    _pools_variances = True

    def statistic(self, moments: Moments) -> Array:
        return np.sqrt(ratio(*_between_and_total(moments)))

    def from_correlation(self, r: Array, count: Array) -> Array:
        return np.abs(r)

    def test_of(self, moments: Moments, score: Array) -> Test:
        return student_test(pooled_t(moments), moments.count.sum(axis=0) - 2)


class Pearson(Signed, Correlation):
    """The absolute correlation with the labels or a real target; the signed one is `w`.

    With two classes its p-value is that of the pooled t-test.
    """


def _ranks(d: data) -> data:
    ranked = d.derive(column_ranks(d.X), complete=not d.has_missing, constant=d.constant)
    return ranked.with_rows(replace(d.rows, Y=column_ranks(d.y[:, None])[:, 0])) if d.target.kind == "real" else ranked


class Spearman(Correlation):
    """The absolute correlation of ranks, ties averaged; the signed one is `w`."""

    def _from_moments(self, d: data) -> Scores:
        """A large matrix is ranked a block of columns at a time."""
        of_values, width = super()._from_moments, d.columns.width
        pieces: list[tuple[Any, Scores]] = []
        if stored(d.X).size <= HELD_CELLS or sparse.issparse(d.X):
            pieces.append((slice(None), of_values(_ranks(d))))
        else:
            for part in blocks(width, len(d), HELD_CELLS // 4):
                scores = of_values(_ranks(d[:, part]))
                pieces.append((part, replace(scores, pvalues=now(scores.pvalues))))  # or each would hold its ranks
        # A real target must be ranked again among the examples on which a feature is known.
        needs_reranking = d.has_missing and d.target.kind == "real"
        for columns, block in column_blocks(d.X, np.flatnonzero(~d.constant & needs_reranking)):
            for j, known in zip(columns, ~np.isnan(block.T), strict=True):
                if not known.all() and np.ptp(d.y[known]):
                    pieces.append(([j], of_values(_ranks(d[known, [j]]))))
        return pieced_together(pieces, width)

    def _shuffled_evidence(self, d: data, orders: Array) -> Array:
        return super()._shuffled_evidence(_ranks(d), orders)

    def _nulls(self, d: data) -> list[Null]:
        is_small = stored(d.X).size <= HELD_CELLS
        return super()._nulls(_ranks(d)) if is_small else [ShuffledColumns(d, self._shuffled_evidence)]


class aucfs(Spearman, targets=("two",)):
    """The |z| of the Wilcoxon-Mann-Whitney rank-sum test, which orders features as their AUC does.

    It has the corrections for ties and for continuity.
    """

    def statistic(self, moments: Moments) -> Array:
        pairs, count = moments.count[0] * moments.count[1], np.maximum(moments.count.sum(axis=0), 2)
        excess = np.round(2 * gap(moments) * pairs / count) / 2  # a rank sum is a multiple of 1/2
        deviation = np.sqrt(_between_and_total(moments)[1] * (pairs / (count * (count - 1))))
        return ratio(np.maximum(excess - 0.5, 0), deviation)

    def test_of(self, moments: Moments, score: Array) -> Test:
        return normal_test(score)
