"""Correlation with the labels, of the values or of their ranks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.learned import Learned
from clop.filters.column_scoring import best_of
from clop.filters.mean_difference import StudentFilter, gap, pooled_t
from clop.filters.moment_base import MomentFilter, Signed, best
from clop.filters.nulls import Null, ShuffledColumns
from clop.filters.tabulated import Tabulated
from clop.numerics.arrays import Array, blocks, column_blocks, ratio, stored
from clop.numerics.moments import Moments
from clop.numerics.value_runs import column_ranks

_WHOLE_CELLS = 1 << 22


def _between_and_total(moments: Moments) -> tuple[Array, Array]:
    between = gap(moments) ** 2 * (moments.count[0] * moments.count[1] / np.maximum(moments.count.sum(axis=0), 1))
    return between, between + moments.squares[0] + moments.squares[1]


class Correlation(StudentFilter, abstract=True):
    def statistic(self, moments: Moments) -> Array:
        return np.sqrt(ratio(*_between_and_total(moments)))

    def t_and_freedom(self, moments: Moments, score: Array) -> tuple[Array, Array]:
        return super().t_and_freedom(moments, pooled_t(moments))

    def from_correlation(self, r: Array, count: Array) -> Array:
        return np.abs(r)

    def summary(self, d: data, moments: Moments, scores: list[Array]) -> dict[str, Any]:
        signed = (
            {"w": np.copysign(scores[0], moments.mean[1] - moments.mean[0]) * ~d.constant} if len(scores) == 1 else {}
        )
        return super().summary(d, moments, scores) | signed

    def summary_of_correlation(self, d: data, r: Array, count: Array) -> dict[str, Any]:
        return super().summary_of_correlation(d, r, count) | {"w": r * ~d.constant}


class Pearson(Signed, Correlation):
    """The absolute correlation with the labels or a real target; the signed one is `w`.

    With two classes its p-value is that of the pooled t-test.
    """


class OnRanks(MomentFilter, abstract=True):
    """Takes the moments of the ranks. A large matrix is ranked a block of columns at a time."""

    finds_constants = False

    def prepared(self, d: data) -> data:
        ranked = d.derive(column_ranks(d.X), complete=not d.has_missing)
        ranked.constant_among(np.flatnonzero(d.constant))
        return ranked

    def measure(self, d: data) -> Mapping[str, Any]:
        if stored(d.X).size <= _WHOLE_CELLS or sparse.issparse(d.X):
            return super().measure(d)
        pieces = [
            dict(Learned(MomentFilter.measure(self, d[:, part])))
            for part in blocks(d.columns.width, len(d), _WHOLE_CELLS // 4)
        ]
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def nulls(self, d: data) -> list[Null]:
        return super().nulls(d) if stored(d.X).size <= _WHOLE_CELLS else [ShuffledColumns(d, self.shuffled_scores)]


class Spearman(OnRanks, Correlation):
    """The absolute correlation of ranks, ties averaged; the signed one is `w`."""

    def prepared(self, d: data) -> data:
        if d.target.kind == "real":
            return super().prepared(d).with_rows(d.rows.relabelled(column_ranks(d.y[:, None])[:, 0], "regression"))
        return super().prepared(d)

    def measure(self, d: data) -> Mapping[str, Any]:
        measured = super().measure(d)
        if not (d.has_missing and d.target.kind == "real"):
            return measured
        # The target must be ranked again among the examples on which a feature is known.
        exact = {name: np.array(Learned(measured)[name]) for name in measured}
        for columns, block in column_blocks(d.X, np.flatnonzero(~d.constant)):
            for j, values in zip(columns, block.T, strict=True):
                known = ~np.isnan(values)
                if not known.all() and np.ptp(d.y[known]):
                    for name, value in Learned(
                        super().measure(data(values[known, None], d.y[known], task="regression"))
                    ).items():
                        exact[name][j] = value[0]
        return exact


class aucfs(Tabulated, OnRanks):
    """The |z| of the Wilcoxon-Mann-Whitney rank-sum test, which orders features as their AUC does.

    It has the corrections for ties and for continuity.
    """

    pools_variances = True

    def statistic(self, moments: Moments) -> Array:
        pairs, count = moments.count[0] * moments.count[1], np.maximum(moments.count.sum(axis=0), 2)
        excess = np.round(2 * gap(moments) * pairs / count) / 2  # a rank sum is a multiple of 1/2
        return ratio(
            np.maximum(excess - 0.5, 0), np.sqrt(_between_and_total(moments)[1] * (pairs / (count * (count - 1))))
        )

    def summary(self, d: data, moments: Moments, scores: list[Array]) -> dict[str, Any]:
        def table() -> Array:
            from scipy.special import ndtr

            return best_of([2 * ndtr(-z) for z in scores])

        return {"W": best(scores), "pval": self.guarded(d, table, best(scores))}
