"""Per-class means and variances, and correlations, as products of X with a few weight vectors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import (
    Array,
    Matrix,
    blocks,
    column_blocks,
    column_range,
    dense,
    ratio,
    take_columns,
    with_values,
)
from clop.numerics.tuning import BLOCK_CELLS, CACHE_CELLS
from clop.numerics.units import Units, are_unsafe, common_unit, has_extreme_entries, in_safe_units

_CANCELLATION = 1e-5  # a variance this far below its sum of squares has lost five digits, and is recomputed
_TILE_WIDTH = 1024


class Moments(NamedTuple):
    """Arrays indexed [class, ..., feature].

    Each feature is measured from an `origin`, which keeps the differences of its means exact, and in a `unit`, which
    is 1 unless its squares would overflow or underflow.
    """

    count: Array  # type: ignore[assignment]
    mean: Array
    squares: Array  # the sum of squared deviations from the class mean
    origin: Array
    unit: Array

    def as_given(self, mean: Array) -> Array:
        """A mean in the feature's own terms."""
        return mean * self.unit + self.origin

    def pooled(self) -> Moments:
        """All classes as one."""
        count = self.count.sum(axis=0, keepdims=True)
        mean = (self.count * self.mean).sum(axis=0, keepdims=True) / np.maximum(count, 1)
        squares = (self.squares + self.count * (self.mean - mean) ** 2).sum(axis=0, keepdims=True)
        return Moments(count, mean, squares, self.origin, self.unit)

    def share_between(self) -> Array:
        """Of all the squares, what lies between the classes."""
        centre = (self.count * self.mean).sum(axis=0) / np.maximum(self.count.sum(axis=0), 1)
        between = (self.count * (self.mean - centre) ** 2).sum(axis=0)
        return ratio(between, between + self.squares.sum(axis=0))

    def take(self, classes: Array | list[int]) -> Moments:
        return Moments(self.count[classes], self.mean[classes], self.squares[classes], self.origin, self.unit)

    def contrasts(self) -> Iterator[Moments]:
        """Two-class moments (rest, class): one for two classes, and one per class for more."""
        classes = len(self.mean)
        if classes == 2:
            yield self
            return
        for k in range(classes):
            rest, one = self.take(np.delete(np.arange(classes), k)).pooled(), self.take([k])
            count, mean, squares = (np.concatenate([rest[i], one[i]]) for i in range(3))
            yield Moments(count, mean, squares, self.origin, self.unit)


class Sums(NamedTuple):
    """Weighted sums of 1, x and x squared over each column's known values, x being measured from `origin`."""

    zeroth: Array
    first: Array
    second: Array
    origin: Array


def weighted_sums(X: Matrix, weights: Array, has_missing: bool = False, squared_rows: slice = slice(None)) -> Sums:
    """One row of sums per row of `weights`; `second` only for the `squared_rows` of them."""
    rows, width = X.shape
    zeroth = weights.sum(axis=1, keepdims=True)
    if sparse.issparse(X):
        values = X.data
        if has_missing:
            gaps = np.isnan(values)
            zeroth = zeroth - _sparse_product(weights, X, gaps.astype(np.float64))
            values = np.where(gaps, 0.0, values)
        first = _sparse_product(weights, X, values)
        binary = not len(values) or (values[0] == 1 and (values == 1).all())
        second = first[squared_rows].copy() if binary else _sparse_product(weights[squared_rows], X, values * values)
        return Sums(zeroth, first, second, np.zeros(width))

    origin = (np.nan_to_num(np.fmax.reduce(X, axis=0)) if has_missing else X[0]).astype(np.float64)
    first, second = np.zeros((len(weights), width)), np.zeros((len(weights[squared_rows]), width))
    if has_missing:
        zeroth = np.repeat(zeroth, width, axis=1)
    # Few weights: the passes over X dominate, so stay in cache. Many: the product does, so give BLAS whole columns.
    cells = CACHE_CELLS * (1 if len(weights) < 16 else 32)
    whole_columns = X.flags.f_contiguous or len(weights) >= 16
    for across in blocks(width, rows if whole_columns else min(rows, cells // _TILE_WIDTH), cells):
        for down in blocks(rows, across.stop - across.start, cells):
            tile = X[down, across] - origin[across]
            if has_missing:
                gaps = np.isnan(tile)
                zeroth[:, across] -= weights[:, down] @ gaps
                tile[gaps] = 0.0
            first[:, across] += weights[:, down] @ tile
            tile *= tile
            second[:, across] += weights[squared_rows, down] @ tile
    return Sums(zeroth, first, second, origin)


def _sparse_product(weights: Array, X: Matrix, values: Array) -> Array:
    transposed = with_values(X, values).T
    if 0 < len(weights) <= 2:
        return np.array([transposed @ row for row in weights])
    return (transposed @ np.ascontiguousarray(weights.T)).T


def _plain_sums(X: Array, weights: Array, total_row: int, subsets: dict[int, Array]) -> Sums:
    """`weighted_sums` for complete dense data, in the fewest passes: centred only if a glance shows large offsets.

    The squares are those of all rows, in `total_row`, and of each given subset of rows.
    """
    first, second = np.zeros((2, len(weights), X.shape[1]))
    origin = np.zeros(X.shape[1])
    for part in blocks(X.shape[1], len(X), max(BLOCK_CELLS, 1024 * len(X))):
        a, b = dense(X[0, part][::16]), X[-1, part][::16]
        if shifted := 8 * np.count_nonzero((np.abs(a) > 100 * np.abs(a - b)) & (a != b)) > len(a):
            origin[part] = X[0, part]
        for rows in blocks(len(X), part.stop - part.start):
            tile = X[rows, part] - origin[part] if shifted else dense(X[rows, part])
            if len(weights) > 2:
                first[:, part] += weights[:, rows] @ tile
            else:
                for k, row in enumerate(weights):
                    first[k, part] += row[rows] @ tile
            for k, own in ((total_row, tile), *((k, tile[member[rows]]) for k, member in subsets.items())):
                second[k, part] += np.einsum("ij,ij->j", own, own)
    return Sums(weights.sum(axis=1, keepdims=True), first, second, origin)


def _out_of_range(first: Array, second: Array) -> Array:
    """The columns whose total squares, `second`, overflowed or underflowed. In an empty one all sums are 0."""
    unsafe = are_unsafe(second)
    return unsafe & ((second != 0) | first.any(axis=0)) if unsafe.any() else unsafe


def class_moments(X: Matrix, codes: Array, classes: int, has_missing: bool = False, pooled: bool = False) -> Moments:
    """The moments of each class; `codes` numbers the classes from 0. Missing values are left out per feature.

    With `pooled`, only the sum of the squares over the classes is right, which is quicker.
    """
    members = codes == np.arange(classes)[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        moments, doubtful = _quick_moments(X, members, has_missing, pooled)
    for columns, block in column_blocks(X, np.flatnonzero(doubtful)):
        moments.origin[columns], moments.unit[columns] = units = Units.of(block)
        block = units.measure(block)
        for k, rows in enumerate(members):
            moments.mean[k, columns], moments.squares[k, columns] = _two_pass_moments(block[rows])
    return moments


def weighted_class_moments(X: Matrix, codes: Array, classes: int, weights: Array | None) -> Moments:
    """`class_moments` of complete data in which each row counts by its weight, which is positive."""
    if weights is None:
        return class_moments(X, codes, classes)
    members = codes == np.arange(classes)[:, None]
    count = (members @ weights)[:, None]
    shares = members * weights / count
    with np.errstate(over="ignore", invalid="ignore"):
        _, mean, second, origin = weighted_sums(X, shares)
        variance, unit = second - mean**2, np.ones(X.shape[1])
        doubtful = (variance < _CANCELLATION * second).any(axis=0) | _out_of_range(mean, second.sum(axis=0))
    for columns, block in column_blocks(X, np.flatnonzero(doubtful)):
        origin[columns], unit[columns] = units = Units.of(block)
        block = units.measure(block)
        for k, rows in enumerate(members):
            anchor = block[rows.argmax()]  # makes a constant column exactly constant
            own, share = block[rows] - anchor, shares[k, rows]
            mean[k, columns], variance[k, columns] = anchor + share @ own, share @ (own - share @ own) ** 2
    return Moments(count, mean, variance * count, origin, unit)


def _quick_moments(X: Matrix, members: Array, has_missing: bool, pooled: bool) -> tuple[Moments, Array]:
    """The moments from plain sums, and which columns those cannot be trusted for."""
    by_subtraction = not (has_missing or sparse.issparse(X))
    largest = int(members.sum(axis=1).argmax())  # its squares are the total less the others'
    if by_subtraction:
        others = {k: member for k, member in enumerate(members) if k != largest and not pooled}
        count, first, second, origin = _plain_sums(X, 1.0 * members, largest, others)
    else:
        count, first, second, origin = weighted_sums(X, 1.0 * members, has_missing)
    out_of_range = _out_of_range(first, second[largest] if by_subtraction else second.sum(axis=0))
    mean = first * (1 / np.maximum(count, 1))
    first *= mean
    if by_subtraction:
        squares = np.zeros_like(second) if pooled else second - first
        squares[largest] = second[largest] - (
            first.sum(axis=0) if pooled else first[largest] + second.sum(axis=0) - second[largest]
        )
    else:
        squares = np.subtract(second, first, out=first)
    lost = squares < _CANCELLATION * second  # sums that are not centred lose digits to a large mean
    cancelled = (lost if count.min() > 1 or pooled else lost & (count > 1)).any(axis=0)
    if count.min() <= 1 and not pooled:
        squares *= count > 1
    return Moments(count, mean, squares, origin, np.ones(X.shape[1])), cancelled | out_of_range


def _two_pass_moments(block: Array) -> tuple[Array, Array]:
    """Each column's mean, and its sum of squared deviations from it."""
    gaps = np.isnan(block)
    anchor = np.nan_to_num(np.fmax.reduce(block, axis=0))  # makes a constant column exactly constant
    block = np.where(gaps, 0.0, block - anchor)
    centre = block.sum(axis=0) / np.maximum(len(block) - gaps.sum(axis=0), 1)
    return anchor + centre, (np.where(gaps, 0.0, block - centre) ** 2).sum(axis=0)


def column_moments(X: Matrix, has_missing: bool = False) -> tuple[Array, Array]:
    """Each column's mean and variance (divided by the count). A variance beyond a double's range is 0 or infinite."""
    mean, variance, unit = _variances_in_units(X, has_missing)
    with np.errstate(over="ignore"):
        return mean, variance * unit * unit


def means_and_deviations(X: Matrix, has_missing: bool = False) -> tuple[Array, Array]:
    """The same with standard deviations, which are in range whenever the values are."""
    mean, variance, unit = _variances_in_units(X, has_missing)
    return mean, np.sqrt(variance) * unit


def _variances_in_units(X: Matrix, has_missing: bool) -> tuple[Array, Array, Array]:
    moments = class_moments(X, np.zeros(X.shape[0], dtype=np.intp), 1, has_missing)
    squares, unit = moments.squares[0], moments.unit
    for columns, block in column_blocks(X, _wrongly_empty(X, moments)):
        unit[columns] = Units.of(block).unit
        squares[columns] = _two_pass_moments(block / unit[columns])[1]
    return moments.as_given(moments.mean[0]), squares / np.maximum(moments.count[0], 1), unit


def _wrongly_empty(X: Matrix, moments: Moments) -> Array:
    """The columns whose tiny values, of both signs, left every sum at 0."""
    if sparse.issparse(X) and not has_extreme_entries(X):
        return np.zeros(0, dtype=np.intp)
    seem_empty = np.flatnonzero((moments.squares[0] == 0) & (moments.mean[0] == 0) & (moments.origin == 0))
    low, high = column_range(take_columns(X, seem_empty))
    return seem_empty[low < high]


def shuffled_class_moments(
    X: Matrix, codes: Array, classes: int, has_missing: bool = False, pooled: bool = False
) -> Iterator[tuple[slice, Moments]]:
    """Moments [class, labelling, feature] for each row of `codes`, a cache-sized range of features at a time."""
    labellings = len(codes)
    members = (codes == np.arange(1, classes)[:, None, None]).reshape(-1, X.shape[0])
    weights, squared_rows = np.vstack([np.ones(X.shape[0]), members]), slice(1 if pooled else None)
    with np.errstate(over="ignore", invalid="ignore"):
        sums, unit = weighted_sums(X, weights, has_missing, squared_rows), np.ones(X.shape[1])
        doubtful = _doubtful_totals(sums)
    for columns, block in column_blocks(X, doubtful):
        units = Units.of(block)
        redone = weighted_sums(units.measure(block), weights, has_missing, squared_rows)
        sums.first[:, columns], sums.second[:, columns] = redone.first, redone.second
        sums.origin[columns], unit[columns] = units.origin + redone.origin * units.unit, units.unit

    def per_class(sum_: Array) -> Array:
        # Class 0 is the total less the others, which saves its share of the product.
        shape = (classes, labellings, sum_.shape[1])
        full = (
            np.empty(shape) if sum_.strides[0] > sum_.strides[1] else np.empty((classes, *shape[:0:-1])).swapaxes(1, 2)
        )
        full[1:] = sum_[1:].reshape(classes - 1, labellings, -1)
        np.subtract(sum_[0], full[1] if classes == 2 else full[1:].sum(axis=0), out=full[0])
        return full

    sizes = per_class(sums.zeroth[:, :1])[:, :1]
    for part in blocks(X.shape[1], labellings * classes, CACHE_CELLS):
        count = per_class(sums.zeroth[:, part]) if has_missing else sizes
        first = per_class(sums.first[:, part])
        mean = first * (1 / np.maximum(count, 1))
        first *= mean
        if pooled:
            squares = np.zeros_like(first)
            np.subtract(sums.second[0, part], sum(first[1:], first[0]), out=squares[0])
        else:
            squares = per_class(sums.second[:, part])
            squares -= first
        squares *= squares > 1e-13 * sums.second[0, part]  # so that a probe can tie with a noiseless feature
        yield part, Moments(count, mean, squares, sums.origin[part], unit[part])


def _doubtful_totals(sums: Sums) -> Array:
    """The columns whose sums over all rows, the first of each kind, are out of range or lose digits to the mean."""
    first, second = sums.first[0], sums.second[0]
    cancelled = second - first**2 / np.maximum(sums.zeroth[0], 1) < _CANCELLATION * second
    return np.flatnonzero(cancelled | _out_of_range(sums.first, second))


def correlations(X: Matrix, targets: Array, has_missing: bool = False) -> tuple[Array, Array]:
    """Pearson's r [target, feature] with each row of `targets`, and the number of known values of each feature."""
    targets = targets - targets[:, :1]  # or the rounding of a large mean would stay in them
    targets = targets / common_unit(targets)
    targets -= targets.mean(axis=1, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        r, sums = _quick_correlations(X, targets, has_missing)
        doubtful = _doubtful_totals(sums)
    for columns, block in column_blocks(X, doubtful):
        block = in_safe_units(block)
        r[:, columns] = _quick_correlations(block - _two_pass_moments(block)[0], targets, has_missing)[0]
    return np.clip(r, -1.0, 1.0), sums.zeroth[0]


def _quick_correlations(X: Matrix, targets: Array, has_missing: bool) -> tuple[Array, Sums]:
    """From plain sums, for centred targets."""
    weights = np.vstack([np.ones(X.shape[0]), targets, *([targets**2] if has_missing else [])])
    is_plain = not (has_missing or sparse.issparse(X))
    sums = _plain_sums(X, weights, 0, {}) if is_plain else weighted_sums(X, weights, has_missing, slice(1))
    zeroth, first, second, _ = sums
    own = slice(1, 1 + len(targets))
    count = np.maximum(zeroth[0], 1)
    x_squares = second[0] - first[0] ** 2 / count
    y_squares = (zeroth[own.stop :] if has_missing else (targets**2).sum(axis=1)[:, None]) - zeroth[own] ** 2 / count
    products = first[own] - zeroth[own] * (first[0] / count)
    r = np.sign(products) * ratio(np.abs(products), np.sqrt(np.abs(x_squares)) * np.sqrt(np.abs(y_squares)))
    if has_missing:
        r[y_squares <= 1e-12 * zeroth[own.stop :]] = 0.0
    return r, sums
