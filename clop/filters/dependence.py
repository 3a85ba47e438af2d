"""How much every feature depends on the labels, or on one other feature."""

from collections.abc import Callable

import numpy as np

from clop.core.dataset import data
from clop.filters.table_filter import Binning, class_codes, over_cells
from clop.numerics.arrays import Array, by_column, dense, stored, take_columns
from clop.numerics.count_tables import Cells, Tables
from clop.numerics.moments import correlations, means_and_deviations
from clop.numerics.threads import spread
from clop.numerics.units import in_safe_units, safe_unit

_LARGE_OFFSET = 100  # deviations; products of two such sparse columns, which are not centred, lose four digits


class BinnedFeatures:
    """Features binned once, to be counted against the labels or against one another."""

    def __init__(self, d: data, bins_of: Binning) -> None:
        self.blocks = over_cells(lambda columns, cells: (columns, cells), d, bins_of)
        self.labels, self.width, self.entries = class_codes(d), d.columns.width, stored(d.X).size

    def codes(self, feature: int) -> Array:
        columns, cells = next(block for block in self.blocks if block[0][-1] >= feature)
        return cells.codes(int(np.searchsorted(columns, feature)))

    def against(self, codes: Array, read: Callable[[Tables], Array]) -> Array:
        values = np.zeros(self.width)

        def fill(block: tuple[Array, Cells]) -> None:
            columns, cells = block
            for _, own, _, tables in cells.tables(codes[None], int(codes.max()) + 1):
                values[columns[own]] = read(tables)[0]

        spread(fill, self.blocks, 2 * self.entries)
        return values

    def information(self, codes: Array) -> Array:
        return self.against(codes, lambda t: t.information)

    def uncertainty(self, codes: Array) -> Array:
        return self.against(codes, Tables.uncertainty)


def absolute_correlations(d: data) -> Callable[[int], Array]:
    """A function that gives every feature's |r| with one feature."""
    X = d.X
    mean, deviation = means_and_deviations(X, d.has_missing)
    if (safe_unit(deviation) != 1).any() or (np.abs(mean) / _LARGE_OFFSET > deviation).any():
        X = in_safe_units(X)
        mean, deviation = means_and_deviations(X, d.has_missing)
    columns = by_column(X)
    if d.has_missing:

        def pairwise(j: int) -> Array:
            values = dense(take_columns(columns, np.array([j])))[:, 0]
            known = np.flatnonzero(~np.isnan(values))
            return np.abs(correlations(X[known], values[known][None], True)[0][0])

        return pairwise
    scale = np.where(d.constant, 0.0, 1 / (np.sqrt(len(d)) * np.where(d.constant, 1.0, deviation)))
    X = X - mean if columns is X else X

    def with_feature(j: int) -> Array:
        centred = dense(take_columns(columns, np.array([j])))[:, 0] - mean[j]
        return np.minimum(np.abs(X.T @ centred) * scale * scale[j], 1.0)

    return with_feature
