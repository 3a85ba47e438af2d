"""Sorting features into kinds that share a null distribution: by how rare, how heavy-tailed and how wide they are."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, dense
from clop.numerics.thresholds import SMALL_KIND, SMALL_KIND_OF_RERUNS

_NORMAL_KURTOSIS = 3.0
_STRIDE = 256  # levels of spread within one shape


class Shapes(NamedTuple):
    density: Array  # the share of non-zero values
    deviation: Array
    kurtosis: Array


def column_shapes(X: Matrix, has_missing: bool) -> Shapes:
    rows, width = X.shape
    if sparse.issparse(X):
        column, values = X.indices.astype(np.intp), np.nan_to_num(X.data) if has_missing else X.data
        used = np.bincount(column, minlength=width)
        mean = np.bincount(column, values, width) / rows
        squares = (values - mean[column]) ** 2
        second = np.bincount(column, squares, width) + (rows - used) * mean**2
        fourth = np.bincount(column, squares**2, width) + (rows - used) * (mean**2) ** 2
    else:
        used, second, fourth = np.empty((3, width))
        for part in blocks(width, rows, max(1 << 16, 64 * rows)):
            block = dense(X[:, part])
            used[part] = (block != 0).sum(axis=0)
            if has_missing:
                block = np.nan_to_num(block - np.nansum(block, axis=0) / np.maximum((block == block).sum(axis=0), 1))
            squares = block - block.mean(axis=0)
            squares *= squares
            second[part], fourth[part] = squares.sum(axis=0), np.einsum("ij,ij->j", squares, squares)
    return Shapes(used / rows, np.sqrt(second / rows), rows * fourth / np.maximum(second**2, 1e-300))


def sort_into_kinds(shapes: Shapes, columns: Array, by_spread: bool, most: float, scarce: bool) -> list[Array]:
    """At most `most` groups of these columns, each within about a factor of two in every respect that counts.

    Where shuffles are `scarce`, a small kind would get too few probes, so every kind has an eighth of the columns.
    """
    density, deviation, kurtosis = (np.maximum(values[columns], 1e-300) for values in shapes)
    rarity = np.floor(0.5 - np.log2(density))
    heaviness = np.maximum(np.floor(np.log2(kurtosis / _NORMAL_KURTOSIS)), 0)
    # Full columns lie below 0 by their tails, and sparse ones above by their rarity.
    shape = np.where(rarity > 0, rarity + 1, -heaviness)
    spread = np.round(np.log2(deviation / np.median(deviation)) * 2) if by_spread else np.zeros(len(columns))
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
