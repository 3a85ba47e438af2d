"""Filters that score a feature's count table against the classes, and test it for independence."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.fields import choice, count
from clop.core.learned import Later
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET
from clop.filters.base import Filter
from clop.filters.moment_tests import null_field, with_tails
from clop.numerics.arrays import Array, without_empty_columns
from clop.numerics.count_tables import Cells, Tables, exact_independence_tail
from clop.numerics.thresholds import SKEWED_COUNT, SLOW_LIMIT_COUNT, TAIL_BEND, THIN_COUNT
from clop.numerics.value_runs import Runs, over_runs

Result = TypeVar("Result")
Binning = Callable[[Runs, Array], Array]  # from the runs and the categorical columns, the runs that begin a bin


def class_codes(d: data) -> Array:
    """Each example's class. A real target is binned like a feature."""
    if d.target.kind != "real":
        return d.rows.codes
    runs = Runs(d.y[:, None])
    return Cells(runs, runs.bins(None, False, np.zeros(1, dtype=bool))).codes(0)


def over_cells(work: Callable[[Array, Cells], Result], d: data, bins_of: Binning) -> list[Result]:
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
    """Has p-values from a test of independence: chi-squared for large counts, exact tails for thin ones."""

    null: str = null_field()

    def chi_squared(self, t: Tables) -> Array:
        """A statistic with that distribution for large counts; by default the G test's."""
        return 2 * np.log(2) * t.total * t.information

    def _measure(self, d: data) -> Scores:
        def deferred_test(t: Tables) -> Callable[[], Array]:
            """Holds only the tables that may need an exact tail."""
            statistic, freedom = self.chi_squared(t)[0], t.freedom[0]
            is_notable = (statistic > freedom + np.sqrt(2 * freedom)) & (freedom > 0) & (self.null == "auto")
            notable = np.flatnonzero(is_notable)
            return partial(_independence_pvalues, statistic, freedom, notable, t.n[:, :, 0, notable])

        (scores,), tests = self._scan(d, None, deferred_test)

        def pvalues() -> Array:
            found = np.ones(len(scores))
            for columns, test in tests:
                found[columns] = test()
            return found

        return Scores(scores, pvalues=Later(pvalues))


def _independence_pvalues(statistic: Array, freedom: Array, notable: Array, n: Array) -> Array:
    from scipy.special import chdtrc

    table = np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0)), 1.0)
    expected, skewness = _thinnest_cell(n)
    small = notable[is_small := expected < SLOW_LIMIT_COUNT]
    table[small] = np.maximum(table[small], chdtrc(freedom[small], Tables(n[:, :, None, is_small]).pearson()[0]))
    z_cubed = (statistic[notable] - freedom[notable] + 1) ** 1.5
    thin = (expected < THIN_COUNT) | ((expected < SKEWED_COUNT) & (skewness * z_cubed > TAIL_BEND))
    return with_tails(table, notable[thin], exact_independence_tail(n[..., thin]))


def _thinnest_cell(n: Array) -> tuple[Array, Array]:
    """The least expected count of each table, and that count's skewness, which bends the far tail."""
    by_value, by_class, total = n.sum(axis=1), n.sum(axis=0), n.sum(axis=(0, 1))
    rarest, smallest = (np.where(sizes > 0, sizes, np.inf).min(axis=0) / total for sizes in (by_value, by_class))
    expected = total * rarest * smallest
    skewness = (1 - 2 * rarest) * (1 - 2 * smallest) / np.sqrt(expected * (1 - rarest) * (1 - smallest))
    return expected, skewness
