"""Feature-by-class count tables for many features, and many labellings, at once."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, blocks
from clop.numerics.run_loops import count_cells
from clop.numerics.value_runs import Runs


def xlogx(n: Array) -> Array:
    """n log2(n) for counts, with 0 for 0."""
    return n * np.log2(np.maximum(n, 1))


class Tables:
    """Counts n[value, class, labelling, feature]. Rows that a feature does not have are empty."""

    def __init__(self, n: Array) -> None:
        self.n = n
        self.halves: list[Array] = []  # the 2 x 2 tables, once a filter has chosen its thresholds

    @cached_property
    def by_value(self) -> Array:
        return self.n.sum(axis=1, keepdims=True)

    @cached_property
    def by_class(self) -> Array:
        return self.n.sum(axis=0, keepdims=True)

    @cached_property
    def total(self) -> Array:
        return np.maximum(self.by_class.sum(axis=(0, 1)), 1)

    @cached_property
    def joint(self) -> Array:
        return self.n / self.total

    @cached_property
    def independent(self) -> Array:
        """p(value) p(class)."""
        return self.by_value * (self.by_class / self.total**2)

    @cached_property
    def class_given_value(self) -> Array:
        return self.n / np.maximum(self.by_value, 1)

    @cached_property
    def classes(self) -> Array:
        return (self.by_class > 0).sum(axis=(0, 1))

    @cached_property
    def freedom(self) -> Array:
        return np.maximum((self.by_value > 0).sum(axis=(0, 1)) - 1, 0) * np.maximum(self.classes - 1, 0)

    def _entropy(self, counts: Array) -> Array:
        return (xlogx(self.total) - xlogx(counts).sum(axis=(0, 1))) / self.total

    @cached_property
    def value_entropy(self) -> Array:
        return self._entropy(self.by_value)

    @cached_property
    def class_entropy(self) -> Array:
        return self._entropy(self.by_class)

    @cached_property
    def information(self) -> Array:
        """Mutual information in bits."""
        information = self.value_entropy + self.class_entropy - self._entropy(self.n)
        return information * (information > 1e-14)

    def pearson(self) -> Array:
        """Pearson's chi-squared statistic."""
        return self.total * ((self.joint - self.independent) ** 2 / np.maximum(self.independent, 1e-300)).sum(
            axis=(0, 1)
        )

    def uncertainty(self) -> Array:
        """Symmetrical uncertainty: the information over the mean of the two entropies."""
        return 2 * self.information / np.maximum(self.value_entropy + self.class_entropy, 1e-12)

    def against_rest(self) -> list[Tables]:
        """Two-class tables (rest, class): this one if it has two classes, else one per class."""
        if self.n.shape[1] == 2:
            return [self]
        return [
            Tables(np.concatenate([self.by_value - own, own], axis=1)) for own in np.split(self.n, self.n.shape[1], 1)
        ]


class Cells:
    """Runs merged into bins, ready to be counted against any labels."""

    def __init__(self, runs: Runs, run: Array) -> None:
        """`run` lists the runs that begin a bin."""
        self.height, self.width, self.row = runs.height, runs.width, runs.row
        self.first = np.searchsorted(run, runs.first)
        self.start = np.append(runs.start[run], len(runs.row))
        self.value = runs.value[run]  # the least in each bin
        self.levels = np.diff(self.first) - np.isnan(self.value[self.first[1:] - 1])
        self.zero_cell = self.zero_owner = None
        if runs.is_sparse:
            self.zero_cell = np.searchsorted(self.start, np.flatnonzero(runs.row == runs.height), side="right") - 1
            self.zero_owner = np.searchsorted(self.first, self.zero_cell, side="right") - 1

    @cached_property
    def _members(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(self.row)), self.row, self.start), (len(self.value), self.height + 1))

    def counts(self, codes: Array, classes: int) -> Array:
        """[class, labelling, cell], and one last empty cell; `codes` has one labelling per row."""
        cells = len(self.value)
        if len(codes) == 1:
            n = np.zeros((classes + 1, 1, cells + 1))  # the last class takes the stand-ins for zeros
            count_cells(self.start, self.row, np.append(codes[0], classes).astype(np.intp), n[:, 0])
            n = n[:classes]
        else:
            members = np.zeros((self.height + 1, classes, len(codes)))
            members[:-1] = codes.T[:, None, :] == np.arange(classes)[:, None]
            n = np.zeros((classes, len(codes), cells + 1))
            n[..., :-1] = (self._members @ members.reshape(self.height + 1, -1)).T.reshape(classes, len(codes), -1)
        if self.zero_cell is not None:
            sizes = np.array([np.bincount(labelling, minlength=classes) for labelling in codes]).T
            summed = np.cumsum(n, axis=-1)[..., self.first[1:] - 1]
            n[..., self.zero_cell] += sizes[..., None] - np.diff(summed, axis=-1, prepend=0)[..., self.zero_owner]
        return n

    @cached_property
    def _layouts(self) -> list[tuple[Array, Array]]:
        """Columns with about as many levels, and the cell [level, column] behind each place of their tables."""
        size = np.ceil(np.log2(np.maximum(self.levels, 2) / 2.5))
        layouts = []
        for bucket in range(int(size.min()), int(size.max()) + 1):
            if len(columns := np.flatnonzero(size == bucket)):
                level = np.arange(max(2, self.levels[columns].max()))[:, None]
                layouts.append((columns, np.where(level < self.levels[columns], self.first[columns] + level, -1)))
        return layouts

    def tables(self, codes: Array, classes: int) -> Iterator[tuple[slice, Array, Array, Tables]]:
        """(labellings, columns, their cells, their tables), in pieces of bounded size."""
        for some in blocks(len(codes), len(self.value) * classes, 1 << 17):
            n = self.counts(codes[some], classes)
            for columns, cells in self._layouts:
                yield some, columns, cells, Tables(np.moveaxis(n.take(cells, axis=-1), 2, 0))

    def codes(self, column: int) -> Array:
        """Each row's bin in one column, missing values having their own."""
        first, last = self.first[column], self.first[column + 1]
        rows = self.row[self.start[first] : self.start[last]]
        cell = np.repeat(np.arange(last - first), np.diff(self.start[first : last + 1]))
        codes = np.full(self.height + 1, cell[np.argmax(rows == self.height)])
        codes[rows] = cell
        return codes[:-1]


def chi_squared_test(statistic: Array, freedom: Array) -> Array:
    from scipy.special import chdtrc

    return np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0)), 1.0)
