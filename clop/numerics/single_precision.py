"""Stand-ins in single precision, in the same order, for columns that it would blur. scikit-learn's trees use it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, by_column, column_blocks, entry_owners, stored
from clop.numerics.tuning import CACHE_CELLS
from clop.numerics.units import SAFE_MAGNITUDE, power_of_two

_LEAST_GAP = 2e-7  # scikit-learn splits no gap up to its FEATURE_THRESHOLD, 1e-7, which it adds in single precision
_RELATIVE_GAP = 2.0**-22  # two steps of single precision: values this far apart stay apart
_LARGE_OFFSET = 64  # times a column's range; rounding would move its thresholds by more than 2^-18 of that range
_WHOLE_NUMBERS = 2.0**24  # above this, single precision merges even whole numbers
_CHANCE_MERGES = 0.01  # of a column's gaps: as many are that narrow among 100,000 normal values, and cost no accuracy
_LEAST_CODE = 4.0  # from here on, each step of single precision exceeds _LEAST_GAP


def blurred_columns(X: Matrix) -> Array:
    """The columns with values that a tree in single precision would merge, misplace or refuse."""
    found = [np.zeros(0, dtype=np.intp)]
    for columns, block in column_blocks(X, _suspects(X), CACHE_CELLS):
        ordered = np.sort(block.T, axis=1)
        low, high = ordered[:, 0], ordered[:, -1]
        magnitude = np.maximum(-low, high)
        is_offset = (low < high) & (magnitude / _LARGE_OFFSET > high / 2 - low / 2)
        lower, upper = ordered[:, :-1], ordered[:, 1:]
        merges = _too_close(lower, upper).sum(axis=1) > _CHANCE_MERGES * (lower < upper).sum(axis=1)
        found.append(columns[merges | is_offset | (magnitude > _WHOLE_NUMBERS)])
    return np.concatenate(found)


def _too_close(lower: Array, upper: Array) -> Array:
    return (lower < upper) & (upper - _RELATIVE_GAP * np.abs(upper) - _LEAST_GAP < lower)


def _suspects(X: Matrix) -> Array:
    """The columns worth a closer look. Most sparse ones are cleared by their stored values alone."""
    if not sparse.issparse(X):
        return np.arange(X.shape[1])
    X = by_column(X)
    values, column = stored(X), entry_owners(X)
    is_suspect = np.diff(X.indptr) == X.shape[0]  # only a column without zeros can have an offset
    sizes = np.abs(values)
    is_suspect[column[(sizes > _WHOLE_NUMBERS) | _too_close(np.zeros(1), sizes)]] = True
    distinct = np.unique(values)
    if _too_close(distinct[:-1], distinct[1:]).any():
        values = values[np.lexsort((values, column))]
        is_suspect[column[1:][_too_close(values[:-1], values[1:]) & (column[:-1] == column[1:])]] = True
    return np.flatnonzero(is_suspect)


class Coding(NamedTuple):
    """One column's distinct values, and their codes: the same up to a shift and a unit, but moved apart if need be."""

    values: Array
    codes: Array

    @classmethod
    def of(cls, column: Array) -> Coding:
        values = np.unique(column)
        median = np.partition(column, len(column) // 2)[len(column) // 2]  # codes are finest there, and 0 stays 0
        halves = values / 2 - median / 2  # which cannot overflow
        spaced = halves / power_of_two(np.abs(halves).max()) * SAFE_MAGNITUDE
        below, above = -spaced[values < median][::-1], spaced[values > median]
        return cls(values, np.concatenate([-_kept_apart(below)[::-1], [0.0], _kept_apart(above)]))

    def encode(self, column: Array) -> Array:
        return self.codes[np.searchsorted(self.values, column)]

    def decode(self, thresholds: Array) -> Array:
        """Thresholds on the values that split them as these split the codes."""
        below = np.clip(np.searchsorted(self.codes, thresholds, side="right") - 1, 0, len(self.codes) - 2)
        share = (thresholds - self.codes[below]) / (self.codes[below + 1] - self.codes[below])
        low, high = self.values[below], self.values[below + 1]
        return np.clip(low * (1 - share) + high * share, low, np.nextafter(high, low))


def _kept_apart(rising: Array) -> Array:
    """Positive numbers in single precision, each raised until it exceeds the one before."""
    # Read as integers, the bits of positive floats count them in order.
    ordinals, place = np.maximum(rising, _LEAST_CODE).astype(np.float32).view(np.int32), np.arange(len(rising))
    return (np.maximum.accumulate(ordinals - place) + place).astype(np.int32).view(np.float32).astype(np.float64)


def with_codes(X: Matrix, columns: Array) -> tuple[Matrix, dict[int, Coding]]:
    """X with codes in these columns, and the coding of each. A sparse X is CSC, and so is the result."""
    codings: dict[int, Coding] = {}
    if not len(columns):
        return X, codings
    is_sparse = sparse.issparse(X)
    pieces = [X[:, np.setdiff1d(np.arange(X.shape[1]), columns)]] if is_sparse else []
    coded = X if is_sparse else X.copy()
    for some, block in column_blocks(X, columns):
        for j, column in zip(some.tolist(), block.T, strict=True):
            codings[j] = Coding.of(column)
            column[:] = codings[j].encode(column)
        if is_sparse:
            pieces.append(sparse.csc_array(block))
        else:
            coded[:, some] = block
    if is_sparse:
        is_coded = np.isin(np.arange(X.shape[1]), columns)
        coded = sparse.hstack(pieces, format="csc")[:, np.argsort(np.argsort(is_coded, kind="stable"))]
    return coded, codings
