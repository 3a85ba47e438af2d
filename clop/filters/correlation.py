"""Correlation with the labels, of the values or of their ranks."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.learned import now
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.core.shuffles import Shuffles
from clop.core.target import ANY_TARGET
from clop.filters.linear_filter import LinearFilter, Squares, adjusted_pvalues
from clop.filters.mean_difference import gap, pooled_t
from clop.filters.mending import Tests
from clop.filters.moment_filter import MomentFilter, Signed, pieced_together
from clop.filters.moment_tests import normal_test, null_field, student_test
from clop.filters.nulls import Null, ShuffledColumns
from clop.numerics.arrays import Array, blocks, column_blocks, ratio, stored
from clop.numerics.compiling import is_worth_compiling
from clop.numerics.moments import Moments
from clop.numerics.tallies import Tallies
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

    def test_of(self, moments: Moments, score: Array) -> Array:
        return student_test(pooled_t(moments), moments.count.sum(axis=0) - 2)


class Pearson(LinearFilter, Signed, Correlation):
    """The absolute correlation with the labels or a real target; the signed one is `w`.

    With two classes its p-value is that of the pooled t-test. With groups or covariates it is the partial correlation.
    """

    def from_squares(self, squares: Squares) -> Array:
        return np.sqrt(squares.share)


def ranks_of(d: data) -> data:
    ranked = d.derive(column_ranks(d.X), complete=not d.has_missing, constant=d.constant)
    return ranked.with_rows(replace(d.rows, Y=column_ranks(d.y[:, None])[:, 0])) if d.target.kind == "real" else ranked


def _ranked_counts(d: data) -> tuple[Moments, Tallies] | None:
    """The class moments and the tallies of the ranks, if the features are sparse counts, which need no sorting."""
    if not sparse.issparse(d.X) or d.target.kind == "real" or not is_worth_compiling(1000 * d.X.nnz):
        return None
    from clop.numerics.count_ranks import ranked_counts

    return ranked_counts(d.X, d.rows.codes, d.rows.sizes)


class Spearman(Correlation):
    """The absolute correlation of ranks, ties averaged; the signed one is `w`."""

    def _from_moments(self, d: data) -> Scores:
        """A large matrix is ranked a block of columns at a time."""
        of_values, width = super()._from_moments, d.columns.width
        if (counted := _ranked_counts(d)) is not None:
            return self._from_class_moments(d, *counted)
        pieces: list[tuple[Any, Scores]] = []
        if stored(d.X).size <= HELD_CELLS or sparse.issparse(d.X):
            pieces.append((slice(None), of_values(ranks_of(d))))
        else:
            for part in blocks(width, len(d), HELD_CELLS // 4):
                # Ranked again when p-values are wanted, or each piece would hold its ranks.
                pvalues = d.later(lambda _, part=part: now(of_values(ranks_of(d[:, part])).pvalues))  # type: ignore[misc]
                scores = of_values(ranks_of(d[:, part]))
                pieces.append((part, replace(scores, pvalues=pvalues)))
        # A real target must be ranked again among the examples on which a feature is known.
        needs_reranking = d.has_missing and d.target.kind == "real"
        for columns, block in column_blocks(d.X, np.flatnonzero(~d.constant & needs_reranking)):
            for j, known in zip(columns, ~np.isnan(block.T), strict=True):
                if not known.all() and np.ptp(d.y[known]):
                    pieces.append(([j], of_values(ranks_of(d[known, [j]]))))
        return pieced_together(pieces, width)

    def _shuffled_evidence(self, d: data, orders: Array) -> Array:
        return super()._shuffled_evidence(ranks_of(d), orders)

    def _as_tests(self, table: Array, share: Array, scores: Any) -> Tests:
        return Tests(table, share, of_ranks=True)

    def _adjusted_pvalues(self, seen: Observations) -> Array:
        """The linear model's, on the ranks of the residuals (Hodges and Lehmann's aligned ranks)."""
        seen = seen._replace(d=ranks_of(seen.d))
        squares = Squares.of(seen.fit(), jointly=False)
        return adjusted_pvalues(Tests(squares.table(), squares.share, of_ranks=True), seen, self.null)

    def _nulls(self, d: data, shuffles: Shuffles) -> list[Null]:
        if stored(d.X).size <= HELD_CELLS and not shuffles.adjustment.moving.size:
            return super()._nulls(ranks_of(d), shuffles)
        return [ShuffledColumns(d, shuffles, self._shuffled_evidence)]


class aucfs(Spearman, targets=("two",)):
    """The |z| of the Wilcoxon-Mann-Whitney rank-sum test, which orders features as their AUC does.

    It has the corrections for ties and for continuity.
    """

    def statistic(self, moments: Moments) -> Array:
        pairs, count = moments.count[0] * moments.count[1], np.maximum(moments.count.sum(axis=0), 2)
        excess = np.round(2 * gap(moments) * pairs / count) / 2  # a rank sum is a multiple of 1/2
        deviation = np.sqrt(_between_and_total(moments)[1] * (pairs / (count * (count - 1))))
        return ratio(np.maximum(excess - 0.5, 0), deviation)

    def test_of(self, moments: Moments, score: Array) -> Array:
        return normal_test(score)

    def _as_tests(self, table: Array, share: Array, scores: Any) -> Tests:
        return Tests(table, share, of_ranks=True, table_is_normal=True)
