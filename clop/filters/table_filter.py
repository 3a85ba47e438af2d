"""Filters that score a feature's count table against the classes, and test it for independence."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.fields import choice, count
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET
from clop.filters.base import Filter
from clop.filters.moment_tests import null_field
from clop.numerics.adjustment import by_missing_pattern, indicators_of
from clop.numerics.arrays import Array, blocks, without_empty_columns
from clop.numerics.count_tables import Cells, Tables, chi_squared_test
from clop.numerics.mantel_haenszel import mantel_haenszel
from clop.numerics.tails.counts import table_tails
from clop.numerics.tails.doubts import are_tables_doubted, mended
from clop.numerics.tails.problem import LIKELIHOOD_RATIO, SQUARE
from clop.numerics.thresholds import THIN_COUNT
from clop.numerics.tuning import SCORING_CELLS
from clop.numerics.value_runs import Runs, over_runs

Binning = Callable[[Runs, Array], Array]  # from the runs and the categorical columns, the runs that begin a bin


def class_codes(d: data) -> Array:
    """Each example's class. A real target is binned like a feature."""
    if d.target.kind != "real":
        return d.rows.codes
    runs = Runs(d.y[:, None])
    return Cells(runs, runs.bins(None, False, np.zeros(1, dtype=bool))).codes(0)


def over_cells[Result](work: Callable[[Array, Cells], Result], d: data, bins_of: Binning) -> list[Result]:
    """work(columns, their cells), for blocks of the columns that vary."""
    varying, categorical, X = np.flatnonzero(~d.constant), d.columns.categorical, d.X
    if sparse.issparse(X) and len(varying) < d.columns.width:
        X = without_empty_columns(X, varying)
    else:
        varying = np.arange(d.columns.width)
    return over_runs(lambda part, runs: work(varying[part], Cells(runs, bins_of(runs, categorical[varying[part]]))), X)


class TableFilter(Filter, abstract=True, targets=ANY_TARGET, takes_categories=True):
    """Write `statistic(t)`, on tables whose first two axes are the value and the class."""

    def statistic(self, t: Tables) -> Array:
        raise NotImplementedError

    def score(self, X: Array, y: Array) -> Array:
        return self.train(data(X, y))[1].W

    def _bins_of(self, runs: Runs, categorical: Array) -> Array:
        return np.arange(len(runs.size))

    def _score_tables(self, t: Tables, values: Array, categorical: Array) -> Array:
        """`values` holds each table row's least value."""
        return self.statistic(t)

    def _scan(
        self, d: data, orders: Array | None, read: Callable[[Tables], Any] | None = None
    ) -> tuple[Array, list[Any]]:
        """Scores [labelling, feature], and for each piece of tables its columns and what `read` makes of it."""
        codes, categorical = class_codes(d), d.columns.categorical
        labellings = codes[None] if orders is None else codes[orders]
        scores = np.zeros((len(labellings), d.columns.width))

        def work(columns: Array, cells: Cells) -> list[Any]:
            found = []
            for some, own, places, tables in cells.tables(labellings, int(codes.max()) + 1):
                scores[some, columns[own]] = self._score_tables(tables, cells.value[places], categorical[columns[own]])
                if read is not None:
                    found.append((columns[own], read(tables)))
            return found

        return scores, [item for found in over_cells(work, d, self._bins_of) for item in found]

    def _measure(self, d: data) -> Scores:
        return Scores(self._scan(d, None)[0][0])

    def _shuffled_evidence(self, d: data, orders: Array) -> Array:
        return self._scan(d, orders)[0]


class BinnedFilter(TableFilter, abstract=True):
    bins: float | None = count(
        None,
        "levels per feature, Inf for every distinct value; [] keeps up to 10 repeating values, else takes the cube "
        "root of the rows, from 3 to 10",
        2,
        infinite=True,
    )
    binning: str = choice("frequency", "bins of equal frequency or of equal width", ("frequency", "width"))

    def _bins_of(self, runs: Runs, categorical: Array) -> Array:
        return runs.bins(self.bins, self.binning == "width", categorical)


class IndependenceFilter(BinnedFilter, abstract=True, gives_pvalues=True):
    """Has p-values from a test of independence: chi-squared for large counts, permutation tails for thin ones."""

    null: str = null_field()
    _divergence: ClassVar[float] = LIKELIHOOD_RATIO

    def chi_squared(self, t: Tables) -> Array:
        """A statistic with that distribution for large counts; by default the G test's."""
        return 2 * np.log(2) * t.total * t.information

    def class_weights(self, by_class: Array) -> Array:
        """[feature, class]: that statistic is the sum of these times each cell's divergence over its expected count."""
        return np.ones(by_class.shape)

    def _measure(self, d: data) -> Scores:
        def pvalues(_: Any) -> Array:
            found, doubted = np.ones(d.columns.width), defaultdict(list)
            for columns, (table, is_doubted, n, statistic) in self._scan(d, None, self._textbook_test)[1]:
                found[columns] = table
                doubted[n.shape[1:]].append((columns[is_doubted], n, statistic))
            for pieces in doubted.values():  # together, since many tables recur
                columns, n, statistic = map(np.concatenate, zip(*pieces, strict=True))
                if len(columns):
                    tails = table_tails(n, statistic, self._divergence, self.class_weights(n.sum(axis=1)))
                    # The others' tables err on the small side in every cell alike, which adds up over many features.
                    found[columns] = mended(found[columns], tails) if self._divergence == SQUARE else tails
            return found

        return replace(super()._measure(d), pvalues=d.later(pvalues))

    def _textbook_test(self, t: Tables) -> tuple[Array, Array, Array, Array]:
        """The p-values, which of them are in doubt, and those features' tables and statistics."""
        statistic, freedom, n = self.chi_squared(t)[0], t.freedom[0], t.n[:, :, 0].transpose(2, 0, 1)
        table = chi_squared_test(statistic, freedom)
        is_doubted = np.zeros(len(table), dtype=bool)
        if self.null == "auto":
            # In thin tables, only Pearson's statistic is centred on its degrees of freedom.
            pearson = table if self._divergence == SQUARE else chi_squared_test(t.pearson()[0], freedom)
            is_doubted = are_tables_doubted(
                np.minimum(table, pearson), n.sum(axis=2), n.sum(axis=1), self._divergence != SQUARE
            )
            is_thin = np.where(t.independent > 0, t.independent * t.total, np.inf).min(axis=(0, 1))[0] < THIN_COUNT
            table = np.where(is_thin & ~is_doubted, pearson, table)
        return table, is_doubted, n[is_doubted], statistic[is_doubted]

    def _adjusted_pvalues(self, seen: Observations) -> Array:
        return stratified_pvalues(seen, self._bins_of, self.null)


def stratified_pvalues(seen: Observations, bins_of: Binning, null: str) -> Array:
    """Cochran, Mantel and Haenszel's test of the bins against the classes, for every filter of count tables."""
    d, codes = seen.d, class_codes(seen.d)
    targets, pvalues = indicators_of(codes), np.ones(d.columns.width)
    for columns, cells in over_cells(lambda columns, cells: (columns, cells), d, bins_of):
        for part in blocks(len(columns), len(d), SCORING_CELLS):
            bins = np.array([cells.codes(j) for j in range(part.start, part.stop)], dtype=np.float64).T
            bins[bins >= cells.levels[part]] = np.nan
            for alike, rows in by_missing_pattern(bins):
                known, adjustment = bins[np.ix_(rows, alike)].astype(np.intp), seen.adjustment.of_rows(rows)
                pvalues[columns[part][alike]] = mantel_haenszel(known, targets[rows], adjustment, null == "auto")
    return pvalues
