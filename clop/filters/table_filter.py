"""Filters that score a feature's count table against the classes."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.fields import choice, count
from clop.core.learned import Later
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET
from clop.filters.base import Filter
from clop.filters.table_tests import IndependenceTest, g_statistic
from clop.numerics.arrays import Array, without_empty_columns
from clop.numerics.count_tables import Cells, Tables
from clop.numerics.value_runs import Runs, over_runs

Result = TypeVar("Result")


Binning = Callable[[Runs, Array], Array]  # from the runs and the categorical columns, the runs that begin a bin


def bins_field() -> Any:
    help = (
        "levels per feature, Inf for every distinct value; [] keeps up to 10 repeating values, else takes the cube "
        "root of the rows, from 3 to 10"
    )
    return count(None, help, 2, infinite=True)


def binning_field() -> Any:
    return choice("frequency", "bins of equal frequency or of equal width", ("frequency", "width"))


def classes_of(d: data) -> Array:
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
        codes, categorical = classes_of(d), d.columns.categorical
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
    """For p-values, also write a `null` field and `chi_squared(t)`, which has that distribution for large counts."""

    bins: float | None = bins_field()
    binning: str = binning_field()

    def chi_squared(self, t: Tables) -> Array:
        return g_statistic(t)

    def _bins_of(self, runs: Runs, categorical: Array) -> Array:
        return runs.bins(self.bins, self.binning == "width", categorical)

    def _measure(self, d: data) -> Scores:
        if not self.tags.gives_pvalues:
            return super()._measure(d)
        (scores,), tests = self._scan(d, None, lambda t: IndependenceTest.of(t, self.chi_squared, self.null))

        def pvalues() -> Array:
            found = np.ones(len(scores))
            for columns, test in tests:
                found[columns] = test.pvalues()
            return found

        return Scores(scores, pvalues=Later(pvalues))
