"""Per-class means and variances, and correlations, as products of X with a few weight vectors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, column_blocks, dense, ratio, with_values
from clop.numerics.tuning import BLOCK_CELLS, CACHE_CELLS

_CANCELLATION = 1e-5  # a variance this far below its sum of squares has lost five digits, and is recomputed
_TILE_WIDTH = 1024


class Moments(NamedTuple):
    """Arrays indexed [class, ..., feature]. Means are measured from `origin`, which keeps their differences exact."""

    count: Array  # type: ignore[assignment]
    mean: Array
    squares: Array  # the sum of squared deviations from the class mean
    origin: Array

    def pooled(self) -> "Moments":
        """All classes as one."""
        count = self.count.sum(axis=0, keepdims=True)
        mean = (self.count * self.mean).sum(axis=0, keepdims=True) / np.maximum(count, 1)
        squares = (self.squares + self.count * (self.mean - mean) ** 2).sum(axis=0, keepdims=True)
        return Moments(count, mean, squares, self.origin)

    def take(self, classes: Array | list[int]) -> "Moments":
        return Moments(self.count[classes], self.mean[classes], self.squares[classes], self.origin)

    def contrasts(self) -> Iterator["Moments"]:
        """Two-class moments (rest, class): one for two classes, and one per class for more."""
        classes = len(self.mean)
        if classes == 2:
            yield self
            return
        for k in range(classes):
            rest, one = self.take(np.delete(np.arange(classes), k)).pooled(), self.take([k])
            count, mean, squares = (np.concatenate([rest[i], one[i]]) for i in range(3))
            yield Moments(count, mean, squares, self.origin)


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


def class_moments(X: Matrix, codes: Array, classes: int, has_missing: bool = False, pooled: bool = False) -> Moments:
    """The moments of each class; `codes` numbers the classes from 0. Missing values are left out per feature.

    With `pooled`, only the sum of the squares over the classes is right, which is quicker.
    """
    members = codes == np.arange(classes)[:, None]
    by_subtraction = not (has_missing or sparse.issparse(X))
    largest = int(members.sum(axis=1).argmax())  # its squares are the total less the others'
    if by_subtraction:
        others = {k: member for k, member in enumerate(members) if k != largest and not pooled}
        count, first, second, origin = _plain_sums(X, 1.0 * members, largest, others)
    else:
        count, first, second, origin = weighted_sums(X, 1.0 * members, has_missing)
    mean = first * (1 / np.maximum(count, 1))
    first *= mean
    if by_subtraction:
        squares = np.zeros_like(second) if pooled else second - first
        squares[largest] = second[largest] - (
            first.sum(axis=0) if pooled else first[largest] + second.sum(axis=0) - second[largest]
        )
    else:
        squares = np.subtract(second, first, out=first)
    # Sums that are not centred lose digits to a large mean: those columns are done again with care.
    lost = squares < _CANCELLATION * second
    doubtful = np.flatnonzero((lost if count.min() > 1 or pooled else lost & (count > 1)).any(axis=0))
    if count.min() <= 1 and not pooled:
        squares *= count > 1
    for columns, block in column_blocks(X, doubtful):
        origin[columns] = np.fmax.reduce(block, axis=0)
        for k, rows in enumerate(members):
            part = block[rows] - origin[columns]
            gaps = np.isnan(part)
            anchor = np.nan_to_num(np.fmax.reduce(part, axis=0))  # makes a constant class exactly constant
            part = np.where(gaps, 0.0, part - anchor)
            centre = part.sum(axis=0) / np.maximum(len(part) - gaps.sum(axis=0), 1)
            mean[k, columns] = anchor + centre
            squares[k, columns] = (np.where(gaps, 0.0, part - centre) ** 2).sum(axis=0)
    return Moments(count, mean, squares, origin)


def column_moments(X: Matrix, has_missing: bool = False) -> tuple[Array, Array]:
    """Each column's mean and variance (divided by the count)."""
    count, mean, squares, origin = class_moments(X, np.zeros(X.shape[0], dtype=np.intp), 1, has_missing)
    return mean[0] + origin, squares[0] / np.maximum(count[0], 1)


def shuffled_class_moments(
    X: Matrix, codes: Array, classes: int, has_missing: bool = False, pooled: bool = False
) -> Iterator[tuple[slice, Moments]]:
    """Moments [class, labelling, feature] for each row of `codes`, a cache-sized range of features at a time."""
    labellings = len(codes)
    members = (codes == np.arange(1, classes)[:, None, None]).reshape(-1, X.shape[0])
    sums = weighted_sums(X, np.vstack([np.ones(X.shape[0]), members]), has_missing, slice(1 if pooled else None))

    def per_class(sum_: Array) -> Array:
        # Class 0 is the total less the others, which saves its share of the product.
        shape = (classes, labellings, sum_.shape[1])
        full = (
            np.empty(shape) if sum_.strides[0] > sum_.strides[1] else np.empty((classes, *shape[:0:-1])).swapaxes(1, 2)
        )
        full[1:] = sum_[1:].reshape(classes - 1, labellings, -1)
        np.subtract(sum_[0], full[1] if classes == 2 else full[1:].sum(axis=0), out=full[0])
        return full

    sizes = per_class(sums.zeroth[:, :1])
    sizes = sizes[:, :1] if (sizes == sizes[:, :1]).all() else sizes  # they vary if unequal groups swap labels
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
        yield part, Moments(count, mean, squares, sums.origin[part])


def correlations(X: Matrix, targets: Array, has_missing: bool = False, centred: bool = False) -> tuple[Array, Array]:
    """Pearson's r [target, feature] with each row of `targets`, and the number of known values of each feature."""
    targets = targets - targets.mean(axis=1, keepdims=True)
    weights = np.vstack([np.ones(X.shape[0]), targets, *([targets**2] if has_missing else [])])
    is_plain = not (has_missing or sparse.issparse(X))
    zeroth, first, second, _ = (
        _plain_sums(X, weights, 0, {}) if is_plain else weighted_sums(X, weights, has_missing, slice(1))
    )
    own = slice(1, 1 + len(targets))
    count = np.maximum(zeroth[0], 1)
    x_squares = second[0] - first[0] ** 2 / count
    y_squares = (zeroth[own.stop :] if has_missing else (targets**2).sum(axis=1)[:, None]) - zeroth[own] ** 2 / count
    products = first[own] - zeroth[own] * (first[0] / count)
    r = np.sign(products) * ratio(np.abs(products), np.sqrt(np.abs(x_squares)) * np.sqrt(np.abs(y_squares)))
    if not centred:  # sums lose digits to a large mean: those columns are done again about their own
        for columns, block in column_blocks(X, np.flatnonzero(x_squares < _CANCELLATION * second[0])):
            block -= np.nansum(block, axis=0) / count[columns if len(count) > 1 else 0]
            r[:, columns] = correlations(block, targets, has_missing, centred=True)[0]
    if has_missing:
        r[y_squares <= 1e-12 * zeroth[own.stop :]] = 0.0
    return np.clip(r, -1.0, 1.0), zeroth[0]
