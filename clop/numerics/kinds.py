"""Sorting features into kinds that share a null distribution: by how rare, how heavy-tailed and how wide they are."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, column_blocks, dense
from clop.numerics.tallies import Tallies
from clop.numerics.thresholds import SMALL_KIND, SMALL_KIND_OF_RERUNS
from clop.numerics.units import Units, are_unsafe

_NORMAL_KURTOSIS = 3.0
_STRIDE = 256  # levels of spread within one shape


class Shapes(NamedTuple):
    density: Array  # the share of non-zero values
    deviation: Array
    kurtosis: Array  # with missing values at the mean
    known: Array  # the share of values that are not missing


def column_shapes(X: Matrix, has_missing: bool) -> Shapes:
    rows, unit = X.shape[0], np.ones(X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        used, second, fourth, known = _central_sums(X, has_missing)
    for columns, block in column_blocks(X, np.flatnonzero(are_unsafe(second) & (used > 0))):
        units = Units.of(block)
        _, second[columns], fourth[columns], _ = _central_sums(units.measure(block), has_missing)
        unit[columns] = units.unit
    return Shapes(
        used / rows, np.sqrt(second / rows) * unit, rows * fourth / np.maximum(second**2, 1e-300), known / rows
    )


def _central_sums(X: Matrix, has_missing: bool) -> tuple[Array, Array, Array, Array]:
    """Each column's number of entries, its sums of second and fourth powers about the mean, and its known values."""
    rows, width = X.shape
    if sparse.issparse(X):
        column, values = X.indices.astype(np.intp), X.data
        used = np.bincount(column, minlength=width)
        zeros, known = rows - used, np.full(width, rows)
        if has_missing:
            column, values = column[~np.isnan(values)], values[~np.isnan(values)]
            known = zeros + np.bincount(column, minlength=width)
        mean = np.bincount(column, values, width) / np.maximum(known, 1)
        squares = (values - mean[column]) ** 2
        second = np.bincount(column, squares, width) + zeros * mean**2
        fourth = np.bincount(column, squares**2, width) + zeros * (mean**2) ** 2
    else:
        used, second, fourth = np.empty((3, width))
        known = np.full(width, rows)
        for part in blocks(width, rows, max(1 << 16, 64 * rows)):
            block = dense(X[:, part])
            used[part] = (block != 0).sum(axis=0)
            if has_missing:
                known[part] = (block == block).sum(axis=0)
                block = np.nan_to_num(block - np.nansum(block, axis=0) / np.maximum(known[part], 1))
            squares = block - block.mean(axis=0)
            squares *= squares
            second[part], fourth[part] = squares.sum(axis=0), np.einsum("ij,ij->j", squares, squares)
    return used, second, fourth, known


def sort_into_kinds(shapes: Shapes, columns: Array, by_spread: bool, most: float, scarce: bool) -> list[Array]:
    """At most `most` groups of these columns, each within about a factor of two in every respect that counts.

    Where shuffles are `scarce`, a small kind would get too few probes, so every kind has an eighth of the columns.
    """
    if not len(columns):
        return []
    density, deviation, kurtosis = (np.maximum(values[columns], 1e-300) for values in shapes[:3])
    rarity = np.floor(0.5 - np.log2(density))
    heaviness = np.maximum(np.floor(np.log2(kurtosis / _NORMAL_KURTOSIS)), 0)
    # Full columns lie below 0 by their tails, and sparse ones above by their rarity.
    shape = np.where(rarity > 0, rarity + 1, -heaviness)
    spread = np.round(2 * (np.log2(deviation) - np.log2(np.median(deviation)))) if by_spread else np.zeros(len(columns))
    while True:
        key = (shape - shape.min()) * _STRIDE + np.clip(spread + _STRIDE // 2, 3, _STRIDE - 3)
        sizes = np.bincount(key := key.astype(np.intp))
        keys, kind = np.flatnonzero(sizes), np.zeros(len(sizes), dtype=np.int16)
        kind[keys] = merged = (
            _merge_all_small(sizes[keys], len(columns) * SMALL_KIND_OF_RERUNS)
            if scarce
            else _merge_small(keys, sizes[keys], len(columns) * SMALL_KIND)
        )
        if merged[-1] < max(most, 1):
            return np.split(columns[np.argsort(kind[key], kind="stable")], np.cumsum(np.bincount(kind[key]))[:-1])
        shape, spread = np.trunc(shape / 2), np.trunc(spread / 2)


def category_kinds(X: Matrix, columns: Array) -> list[Array]:
    """Most scores rise with the number of levels, so categories are alike if they have as many, as evenly filled."""
    if not len(columns):
        return []
    levels, unevenness = np.zeros((2, X.shape[1]))
    for some, block in column_blocks(X, columns):
        tallies = Tallies.of(block)
        levels[some] = np.diff(tallies.first)
        unevenness[some] = np.log2(levels[some] * tallies.total(tallies.size) / tallies.known**2)
    key = np.unique([levels[columns], np.round(2 * unevenness[columns])], axis=1, return_inverse=True)[1].ravel()
    return [columns[key == k] for k in range(key.max() + 1)]


def _merge_small(keys: Array, sizes: Array, least: float) -> Array:
    """Small kinds cost many shuffles per probe, so they join a close neighbour."""
    merged = np.zeros(len(keys), dtype=np.intp)
    first, size = 0, sizes[0]
    for k in range(1, len(keys)):
        distance = keys[k] - keys[first]
        joins = min(size, sizes[k]) < least and (distance <= 2 or distance == _STRIDE)
        merged[k] = merged[k - 1] + (not joins)
        first, size = (first, size + sizes[k]) if joins else (k, sizes[k])
    return merged


def _merge_all_small(sizes: Array, least: float) -> Array:
    merged, kind, size = np.zeros(len(sizes), dtype=np.intp), 0, 0
    for k, remaining in enumerate(np.cumsum(sizes[::-1])[::-1]):
        if size >= least and remaining >= least:
            kind, size = kind + 1, 0
        merged[k], size = kind, size + sizes[k]
    return merged
