"""Per-class means and variances, and correlations, as products of X with a few weight vectors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import CACHE_CELLS, Array, Matrix, blocks, column_blocks, ratio, with_values

_CANCELLATION = 1e-5  # a variance this far below its sum of squares has lost five digits, and is recomputed
_TILE_WIDTH = 1024


class Moments(NamedTuple):
    """Arrays indexed [class, ..., feature]. Means are measured from `origin`, which keeps their differences exact."""

    count: Array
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
        second = first[squared_rows] if binary else _sparse_product(weights[squared_rows], X, values * values)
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


def class_moments(X: Matrix, codes: Array, classes: int, has_missing: bool = False) -> Moments:
    """The moments of each class; `codes` numbers the classes from 0. Missing values are left out per feature."""
    members = codes == np.arange(classes)[:, None]
    count, first, second, origin = weighted_sums(X, members.astype(np.float64), has_missing)
    mean = first / np.maximum(count, 1)
    squares = second - first * mean
    doubtful = np.flatnonzero(((squares < _CANCELLATION * second) & (count > 1)).any(axis=0))
    np.maximum(squares, 0.0, out=squares)
    for columns, block in column_blocks(X, doubtful):
        origin[columns] = np.fmax.reduce(block, axis=0)
        for k, rows in enumerate(members):
            part = block[rows] - origin[columns]
            known = np.maximum((~np.isnan(part)).sum(axis=0), 1)
            anchor = np.nan_to_num(np.fmax.reduce(part, axis=0))  # makes a constant class exactly constant
            part -= anchor
            centre = np.nansum(part, axis=0) / known
            mean[k, columns] = anchor + centre
            squares[k, columns] = np.nansum((part - centre) ** 2, axis=0)
    return Moments(count, mean, squares, origin)


def column_moments(X: Matrix, has_missing: bool = False) -> tuple[Array, Array]:
    """Each column's mean and variance (divided by the count)."""
    count, mean, squares, origin = class_moments(X, np.zeros(X.shape[0], dtype=np.intp), 1, has_missing)
    return mean[0] + origin, squares[0] / np.maximum(count[0], 1)


def shuffled_class_moments(
    X: Matrix, codes: Array, classes: int, has_missing: bool = False
) -> Iterator[tuple[slice, Moments]]:
    """Moments [class, labelling, feature] for each row of `codes`, a cache-sized range of features at a time."""
    labellings = len(codes)
    members = (codes == np.arange(1, classes)[:, None, None]).reshape(-1, X.shape[0])
    sums = weighted_sums(X, np.vstack([np.ones(X.shape[0]), members]), has_missing)

    def per_class(sum_: Array) -> Array:
        # Class 0 is the total less the others, which saves its share of the product.
        full = np.empty((classes, labellings, sum_.shape[1]))
        full[1:] = sum_[1:].reshape(classes - 1, labellings, -1)
        np.subtract(sum_[0], full[1] if classes == 2 else full[1:].sum(axis=0), out=full[0])
        return full

    for part in blocks(X.shape[1], labellings * classes, CACHE_CELLS):
        count = per_class(sums.zeroth[:, part]) if has_missing else per_class(sums.zeroth)[:, :1]
        first, squares = per_class(sums.first[:, part]), per_class(sums.second[:, part])
        mean = first * (1 / np.maximum(count, 1))
        first *= mean
        squares -= first
        squares *= squares > 1e-13 * sums.second[0, part]  # so that a probe can tie with a noiseless feature
        yield part, Moments(count, mean, squares, sums.origin[part])


def correlations(X: Matrix, targets: Array, has_missing: bool = False) -> tuple[Array, Array]:
    """Pearson's r [target, feature] with each row of `targets`, and the number of known values of each feature."""
    targets = targets - targets.mean(axis=1, keepdims=True)
    weights = np.vstack([np.ones(X.shape[0]), targets, *([targets**2] if has_missing else [])])
    zeroth, first, second, _ = weighted_sums(X, weights, has_missing, slice(0, 1))
    own = slice(1, 1 + len(targets))
    count = np.maximum(zeroth[0], 1)
    x_squares = second[0] - first[0] ** 2 / count
    y_squares = (zeroth[own.stop :] if has_missing else (targets**2).sum(axis=1)[:, None]) - zeroth[own] ** 2 / count
    products = first[own] - zeroth[own] * (first[0] / count)
    r = np.sign(products) * ratio(np.abs(products), np.sqrt(np.abs(x_squares)) * np.sqrt(np.abs(y_squares)))
    if sparse.issparse(X):  # sparse sums are not centred, which matters for a full column with an offset
        for columns, block in column_blocks(X, np.flatnonzero(x_squares < _CANCELLATION * second[0])):
            r[:, columns] = correlations(block, targets, has_missing)[0]
    if has_missing:
        r[y_squares <= 1e-12 * zeroth[own.stop :]] = 0.0
    return np.clip(r, -1.0, 1.0), zeroth[0]
