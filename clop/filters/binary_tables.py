"""Filters that read 'the feature is on' as a prediction of the positive class."""

from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.fields import Flag, choice, flag
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.core.target import CLASSES
from clop.filters.moment_tests import normal_test, null_field
from clop.filters.table_filter import TableFilter, stratified_pvalues
from clop.numerics import hypergeometric
from clop.numerics.arrays import Array
from clop.numerics.count_tables import Tables
from clop.numerics.fdr import best_of
from clop.numerics.run_loops import split_at_best_threshold, threshold_tails
from clop.numerics.tails.doubts import mended
from clop.numerics.thresholds import WORTH_COUNTING
from clop.numerics.value_runs import Runs

_RATE_LIMIT = 0.0005


class BinaryFilter(TableFilter, abstract=True, targets=CLASSES, takes_categories=False):
    """Write `of_counts(tn, fn, fp, tp)`."""

    split: str = choice(
        "median",
        "a feature with many values is on above its median, or above the threshold with the best BER",
        ("median", "best"),
    )

    def of_counts(self, tn: Array, fn: Array, fp: Array, tp: Array) -> Array:
        raise NotImplementedError

    def _bins_of(self, runs: Runs, categorical: Array) -> Array:
        return runs.bins(2 if self.split == "median" else np.inf, False, categorical)

    def _two_by_two(self, t: Tables, values: Array) -> list[Array]:
        """For each class against the rest, the counts (tn, fn, fp, tp)."""
        halves = (
            two.n if len(two.n) == 2 else split_at_best_threshold(np.ascontiguousarray(two.n), values)
            for two in t.against_rest()
        )
        return [n.reshape(4, *n.shape[2:]) for n in halves]

    def _score_tables(self, t: Tables, values: Array, categorical: Array) -> Array:
        t.halves = self._two_by_two(t, values)
        return np.max([self.of_counts(*n) * (n[0] + n[2] > 0) * (n[1] + n[3] > 0) for n in t.halves], axis=0)


class bns(BinaryFilter):
    """Bi-normal separation (Forman 2003): |Q(tpr) - Q(fpr)|, Q being the normal quantile function.

    Both rates are held in [0.0005, 0.9995], so that an empty cell is not infinite.
    """

    def of_counts(self, tn: Array, fn: Array, fp: Array, tp: Array) -> Array:
        from scipy.special import ndtri

        tpr = np.clip(tp / np.maximum(tp + fn, 1), _RATE_LIMIT, 1 - _RATE_LIMIT)
        fpr = np.clip(fp / np.maximum(fp + tn, 1), _RATE_LIMIT, 1 - _RATE_LIMIT)
        return np.abs(ndtri(tpr) - ndtri(fpr))


class f_measure(BinaryFilter, one_sided=True):
    """The F-measure of the feature as a predictor of the positive class: 2 tp / (2 tp + fp + fn)."""

    def of_counts(self, tn: Array, fn: Array, fp: Array, tp: Array) -> Array:
        return 2 * tp / np.maximum(2 * tp + fp + fn, 1)


class odds_ratio(BinaryFilter, gives_pvalues=True):
    """|ln(tp tn / (fp fn))|, with Woolf's z test.

    That test is far too kind when the labels chose the threshold, so there `null=auto` gives the exact chance that some
    threshold does as well, which is Kolmogorov and Smirnov's test. Once trained on two classes it has the ratios
    themselves as `OR`.
    """

    split = "best"
    null: str = null_field()
    adjust: Flag = flag(True, "add 1/2 to every cell; 0 adds it only to tables with an empty cell")

    def _log_ratio(self, n: Array) -> tuple[Array, Array]:
        """ln OR and its standard error."""
        n = n + 0.5 * (self.adjust | (n == 0).any(axis=0))
        return np.log(n[0] * n[3] / (n[1] * n[2])), np.sqrt((1 / n).sum(axis=0))

    def of_counts(self, tn: Array, fn: Array, fp: Array, tp: Array) -> Array:
        return np.abs(self._log_ratio(np.array([tn, fn, fp, tp]))[0])

    def _measure(self, d: data) -> Scores:
        def pvalues(_: Any) -> Array:
            found = np.ones(d.columns.width)
            for columns, own in self._scan(d, None, self._tests)[1]:
                found[columns] = own
            return found

        (scores,), pieces = self._scan(d, None, lambda t: t.halves[0][:, 0])
        if d.target.kind == "many":
            return Scores(scores, pvalues=d.later(pvalues))
        counts = np.zeros((4, d.columns.width))
        for columns, own in pieces:
            counts[:, columns] = own
        log_ratio = self._log_ratio(counts)[0]
        return Scores(scores, log_ratio, pvalues=d.later(pvalues), details={"OR": np.exp(log_ratio)})

    def _tests(self, t: Tables) -> Array:
        return best_of([self._test(n[:, 0], t.by_value[:, 0, 0]) for n in t.halves])

    def _test(self, n: Array, by_value: Array) -> Array:
        """For the 2 x 2 tables n[cell, feature], chosen among the thresholds between levels of these sizes."""
        log_ratio, error = self._log_ratio(n)
        total, on, positives = n.sum(axis=0), n[2] + n[3], n[1] + n[3]
        table, distance = normal_test(np.abs(log_ratio) / error), np.abs(n[3] * total - on * positives)
        if self.null == "table":
            return table
        had_a_choice = np.count_nonzero(by_value, axis=0) > 2
        # Woolf's correction shrinks a thin table's ratio, so Pearson's statistic may show that it is notable.
        pearson = total * distance**2 / np.maximum(on * (total - on) * positives * (total - positives), 1)
        some = np.flatnonzero(~had_a_choice & ((table < WORTH_COUNTING) | (pearson > 1)))
        table[some] = mended(
            table[some], hypergeometric.two_sided_tail(total[some], on[some], positives[some], distance[some])
        )
        some = np.flatnonzero(had_a_choice)
        sizes = np.ascontiguousarray(by_value[:, some].T, dtype=np.int64)
        table[some] = mended(table[some], threshold_tails(sizes, positives[some].astype(np.int64), distance[some]))
        return table

    def _adjusted_pvalues(self, seen: Observations) -> Array:
        return stratified_pvalues(seen, lambda runs, categorical: runs.bins(2, False, categorical), self.null)
