"""Filters that score a feature's count table against the classes."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.fields import choice, count
from clop.core.learned import Later
from clop.filters.base import Filter
from clop.filters.tabulated import Tabulated, mended
from clop.numerics.arrays import Array, dense, without_empty_columns
from clop.numerics.count_tables import Cells, Tables, exact_independence_tail
from clop.numerics.value_runs import Runs, over_runs

Result = TypeVar("Result")


class Counting(Filter, abstract=True):
    """Turns features and labels into small whole numbers."""

    targets: ClassVar[tuple[str, ...]] = ("two", "many", "real")
    takes_categories = True

    def bins_of(self, runs: Runs, categorical: Array) -> Array:
        """The runs that begin a bin; by default all do."""
        return np.arange(len(runs.size))

    def classes_of(self, d: data) -> tuple[Array, int]:
        """Each example's class and their number. A real target is binned like a feature."""
        if d.target.kind != "real":
            return d.rows.codes, len(d.target.classes)
        runs = Runs(d.y[:, None])
        codes = Cells(runs, runs.bins(None, False, np.zeros(1, dtype=bool))).codes(0)
        return codes, int(codes.max()) + 1

    def over_cells(self, work: Callable[[Array, Cells], Result], d: data) -> list[Result]:
        """work(columns, their cells), for blocks of the columns that vary."""
        varying, categorical, X = np.flatnonzero(~d.constant), d.columns.categorical, d.X
        if sparse.issparse(X) and len(varying) < d.columns.width:
            X = without_empty_columns(X, varying)
        else:
            varying = np.arange(d.columns.width)

        def on_block(part: slice, runs: Runs) -> Result:
            return work(varying[part], Cells(runs, self.bins_of(runs, categorical[varying[part]])))

        return over_runs(on_block, X)


class Binned(Counting, abstract=True):
    bins: float | None = count(
        None,
        "levels per feature, Inf for every distinct value; [] keeps up to 10 repeating values, else takes "
        "the cube root of the rows, from 3 to 10",
        2,
        infinite=True,
    )
    binning: str = choice("frequency", "bins of equal frequency or of equal width", ("frequency", "width"))

    def bins_of(self, runs: Runs, categorical: Array) -> Array:
        return runs.bins(self.bins, self.binning == "width", categorical)


class TableFilter(Counting, abstract=True):
    """Write `statistic(t)`, on tables whose first two axes are the value and the class."""

    def statistic(self, t: Tables) -> Array:
        raise NotImplementedError

    def score(self, X: Array, y: Array) -> Array:
        return self.fit(data(dense(X), y))["W"]

    def scan(
        self, d: data, orders: Array | None, read: Callable[[Array, Tables], Any] | None = None
    ) -> tuple[Array, list[Any]]:
        """Scores [labelling, feature], and what `read` makes of each piece of tables."""
        codes, classes = self.classes_of(d)
        codes, categorical = codes[None] if orders is None else codes[orders], d.columns.categorical
        scores = np.zeros((len(codes), d.columns.width))

        def work(columns: Array, cells: Cells) -> list[Any]:
            found = []
            for some, own, places, tables in cells.tables(codes, classes):
                scores[some, columns[own]] = self.score_tables(tables, cells.value[places], categorical[columns[own]])
                if read is not None:
                    found.append(read(columns[own], tables))
            return found

        return scores, [item for found in self.over_cells(work, d) for item in found]

    def score_tables(self, t: Tables, values: Array, categorical: Array) -> Array:
        """`values` holds each table row's least value."""
        return self.statistic(t)

    def measure(self, d: data) -> Mapping[str, Any]:
        return {"W": self.scan(d, None)[0][0]}

    def shuffled_scores(self, d: data, orders: Array) -> Array:
        return self.scan(d, orders)[0]


class ChiSquaredNull(Tabulated, TableFilter, abstract=True):
    """A table filter with a statistic that is chi-squared for large counts; by default the G statistic."""

    def chi_squared(self, t: Tables) -> Array:
        return 2 * np.log(2) * t.total * t.information

    def measure(self, d: data) -> Mapping[str, Any]:
        def read(columns: Array, t: Tables) -> tuple[Array, ...]:
            statistic, freedom = self.chi_squared(t)[0], t.freedom[0]
            notable = np.flatnonzero(
                (statistic > freedom + np.sqrt(2 * freedom)) & (freedom > 0) & (self.null == "auto")
            )
            return columns, statistic, freedom, notable, t.n[:, :, 0, notable]

        scores, pieces = self.scan(d, None, read)
        width = d.columns.width

        def pvalues() -> Array:
            from scipy.special import chdtrc

            pval = np.ones(width)
            for columns, statistic, freedom, notable, n in pieces:
                table = np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0)), 1.0)
                expected, skewness = _thinnest_cell(n)
                # The other statistics reach their limit more slowly than Pearson's, and from the wrong side.
                small = notable[expected < 25]
                pearson = Tables(n[:, :, None, expected < 25]).pearson()[0]
                table[small] = np.maximum(table[small], chdtrc(freedom[small], pearson))
                z_cubed = (statistic[notable] - freedom[notable] + 1) ** 1.5
                thin = (expected < 5) | ((expected < 50) & (skewness * z_cubed > 6))
                pval[columns] = mended(table, notable[thin], exact_independence_tail(n[..., thin]))
            return pval

        return {"W": scores[0], "pval": Later(pvalues)}


def _thinnest_cell(n: Array) -> tuple[Array, Array]:
    """The least expected count of each table, and that count's skewness, which bends the far tail."""
    by_value, by_class, total = n.sum(axis=1), n.sum(axis=0), n.sum(axis=(0, 1))
    rarest, smallest = (np.where(sizes > 0, sizes, np.inf).min(axis=0) / total for sizes in (by_value, by_class))
    expected = total * rarest * smallest
    skewness = (1 - 2 * rarest) * (1 - 2 * smallest) / np.sqrt(expected * (1 - rarest) * (1 - smallest))
    return expected, skewness
