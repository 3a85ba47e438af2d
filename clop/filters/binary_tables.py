"""Filters that read 'the feature is on' as a prediction of the positive class."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.fields import choice, flag
from clop.core.learned import Later
from clop.filters.column_scoring import best_of
from clop.filters.table_base import TableFilter
from clop.filters.tabulated import Tabulated, mended
from clop.numerics import hypergeometric
from clop.numerics.arrays import Array
from clop.numerics.count_tables import Tables
from clop.numerics.value_runs import Runs

_RATE_LIMIT = 0.0005


class BinaryFilter(TableFilter, abstract=True):
    """Write `of_counts(tn, fn, fp, tp)`."""

    targets = ("two", "many")
    takes_categories = False
    split: str = choice(
        "median",
        "a feature with many values is on above its median, or above the threshold with the best BER",
        ("median", "best"),
    )

    def of_counts(self, tn: Array, fn: Array, fp: Array, tp: Array) -> Array:
        raise NotImplementedError

    def bins_of(self, runs: Runs, categorical: Array) -> Array:
        return runs.bins(2 if self.split == "median" else np.inf, False, categorical)

    def two_by_two(self, t: Tables, values: Array) -> list[Array]:
        """For each class against the rest, the counts (tn, fn, fp, tp)."""
        from clop.numerics.run_loops import split_at_best_threshold

        halves = (
            two.n if len(two.n) == 2 else split_at_best_threshold(np.ascontiguousarray(two.n), values)
            for two in t.against_rest()
        )
        return [n.reshape(4, *n.shape[2:]) for n in halves]

    def score_tables(self, t: Tables, values: Array, categorical: Array) -> Array:
        t.halves = self.two_by_two(t, values)
        return np.max([self.of_counts(*n) * (n[0] + n[2] > 0) * (n[1] + n[3] > 0) for n in t.halves], axis=0)


class bns(BinaryFilter):
    """Bi-normal separation (Forman 2003): |Q(tpr) - Q(fpr)|, Q being the normal quantile function.

    Both rates are held in [0.0005, 0.9995], so that an empty cell is not infinite.
    """

    def of_counts(self, tn: Array, fn: Array, fp: Array, tp: Array) -> Array:
        from scipy.special import ndtri

        tpr, fpr = (
            np.clip(on / np.maximum(on + off, 1), _RATE_LIMIT, 1 - _RATE_LIMIT) for on, off in ((tp, fn), (fp, tn))
        )
        return np.abs(ndtri(tpr) - ndtri(fpr))


class f_measure(BinaryFilter):
    """The F-measure of the feature as a predictor of the positive class: 2 tp / (2 tp + fp + fn)."""

    one_sided = True

    def of_counts(self, tn: Array, fn: Array, fp: Array, tp: Array) -> Array:
        return 2 * tp / np.maximum(2 * tp + fp + fn, 1)


class odds_ratio(Tabulated, BinaryFilter):
    """|ln(tp tn / (fp fn))|, with Woolf's z test.

    That test is far too kind when the labels chose the threshold, so there `null=auto` gives the exact tail of the
    table times the number of thresholds, which is conservative; split=median or `probe` has more power. Once trained on
    two classes it has the ratios themselves as `OR`.
    """

    split = "best"
    adjust: bool = flag(True, "add 1/2 to every cell; 0 adds it only to tables with an empty cell")
    conservative = True

    def _log_ratio(self, n: Array) -> tuple[Array, Array]:
        """ln OR and its standard error."""
        n = n + 0.5 * (self.adjust | (n == 0).any(axis=0))
        return np.log(n[0] * n[3] / (n[1] * n[2])), np.sqrt((1 / n).sum(axis=0))

    def of_counts(self, tn: Array, fn: Array, fp: Array, tp: Array) -> Array:
        return np.abs(self._log_ratio(np.array([tn, fn, fp, tp]))[0])

    def measure(self, d: data) -> Mapping[str, Any]:
        scores, pieces = self.scan(
            d, None, lambda columns, t: (columns, t.halves, (t.by_value > 0).sum(axis=(0, 1, 2)) - 1)
        )
        counts, thresholds = np.zeros((len(pieces[0][1]), 4, d.columns.width)), np.ones(d.columns.width)
        for columns, halves, choices in pieces:
            counts[:, :, columns], thresholds[columns] = np.array(halves)[:, :, 0], np.maximum(choices, 1)
        learned = {"W": scores[0], "pval": Later(lambda: best_of([self._pvalues(n, thresholds) for n in counts]))}
        return learned | ({"OR": np.exp(self._log_ratio(counts[0])[0])} if len(counts) == 1 else {})

    def _pvalues(self, n: Array, thresholds: Array) -> Array:
        from scipy.special import ndtr

        log_ratio, error = self._log_ratio(n)
        table = 2 * ndtr(-np.abs(log_ratio) / error)
        if self.null == "table":
            return table
        total, on, positives = n.sum(axis=0), n[2] + n[3], n[1] + n[3]
        expected = np.minimum(on, total - on) * np.minimum(positives, total - positives) / np.maximum(total, 1)
        some = np.flatnonzero((thresholds > 1) | (expected < 5))
        exact = hypergeometric.two_sided_tail(total[some], on[some], positives[some], n[3, some])
        return mended(table, some, np.minimum(exact * thresholds[some], 1.0))
