"""The Relief family: a good feature differs more between near examples of different classes than of the same."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import count
from clop.core.scores import Scores
from clop.core.shuffles import Shuffles
from clop.core.target import ANY_TARGET
from clop.filters.base import Filter
from clop.filters.nulls import Null, ShuffledColumns
from clop.filters.reruns import ShuffledLabels
from clop.numerics.arrays import Array, blocks, ratio, shuffled_copies, stored, with_values
from clop.numerics.close_calls import FAR
from clop.numerics.close_pairs import close_pairs
from clop.numerics.indicators import categories_of, with_indicators
from clop.numerics.neighbours import DistanceBlock, Distances, Pairs, over_range, pair_differences
from clop.numerics.threads import spread
from clop.numerics.tuning import HELD_DISTANCES
from clop.numerics.units import in_safe_units

Neighbours = tuple[Pairs, Pairs]  # misses and hits


class _Features:
    """The features as differences are measured: categories as indicators, numbers perhaps over their range."""

    def __init__(self, d: data, scaled: bool, shared: bool) -> None:
        self.shared = shared  # each pair's weight is split between miss and hit, so each side needs its own mean
        self.X, self.width, self.has_missing = d.X, d.columns.width, d.has_missing
        self.source: Array | None = None
        if scaled:
            self.X = over_range(d.X, d.constant)
        if d.columns.levels:
            columns = np.flatnonzero(d.columns.categorical)
            on = 0.5 if scaled else 0.5**0.5  # so that two categories are at distance 1
            self.X, self.source = with_indicators(self.X, columns, categories_of(self.X, columns), on)
            self.per_feature = np.where(d.columns.categorical, 0.5 / on, 1.0)

    def mean_differences(self, neighbours: Iterable[Neighbours], orders: Array | None = None) -> Array:
        """[misses or hits, copy, feature]: the weighted sum of differences, made up for pairs with a missing value.

        With `orders`, for a shuffled copy of the features in each of them.
        """
        X = self.X if orders is None else shuffled_copies(self.X, orders)
        sums, lost, weights = np.zeros((2, X.shape[1])), np.zeros((2, X.shape[1])), np.zeros((2, 1))
        gaps = with_values(X, np.isnan(stored(X)).astype(float)) if self.has_missing else None
        for both in neighbours:
            for side, pairs in enumerate(both):
                sums[side] += pair_differences(X, pairs)
                weights[side] += pairs.weight.sum()
                if gaps is not None:
                    per_row = sum(np.bincount(rows, pairs.weight, X.shape[0]) for rows in pairs[:2])
                    lost[side] += (gaps.T @ per_row + pair_differences(gaps, pairs)) / 2
        if gaps is not None:
            sums *= weights / np.maximum(weights - lost, 1e-9 * weights + 1e-300)
        if self.shared:
            sums /= np.maximum(weights, 1e-300)
        sums = sums.reshape(2, -1, self.X.shape[1])
        if self.source is None:
            return sums
        return np.add.reduceat(sums, np.searchsorted(self.source, np.arange(self.width)), axis=2) * self.per_feature


class NeighbourFilter(
    Filter, abstract=True, multivariate=True, targets=ANY_TARGET, takes_missing=True, takes_categories=True
):
    _scaled: ClassVar[bool] = True  # Manhattan distance on features divided by their range; else Euclidean, as given
    _shares_pairs: ClassVar[bool] = True  # for a real target, a neighbour is partly a miss and partly a hit

    def _neighbours(self, d: data, block: DistanceBlock) -> Neighbours:
        """The misses and hits of the block's rows, whose distances to themselves are huge."""
        raise NotImplementedError

    def _compare(self, misses: Array, hits: Array) -> Array:
        return misses - hits

    def _features(self, d: data) -> _Features:
        return _Features(d, self._scaled, d.target.kind == "real" and self._shares_pairs)

    def _distances(self, features: _Features) -> Iterator[DistanceBlock]:
        for block in Distances(features.X, self._scaled, features.has_missing).blocks():
            block.D[np.arange(len(block.rows)), block.rows] = FAR
            yield block

    def _evidence(self, d: data, features: _Features, distances: Iterable[DistanceBlock]) -> Array:
        return self._compare(*features.mean_differences(self._neighbours(d, block) for block in distances))[0]

    def _measure(self, d: data) -> Scores:
        features = self._features(d)
        return Scores(self._evidence(d, features, self._distances(features)))

    def _nulls(self, d: data, shuffles: Shuffles) -> list[Null]:
        """Probes are scored against the neighbours of the real data, and the features must also beat shuffled labels.

        The real features helped to choose those neighbours, which no probe did. With rare features or unequal classes
        that pull raises their scores; shuffled labels show it.
        """
        features = self._features(d)
        held = list(self._distances(features)) if len(d) ** 2 <= HELD_DISTANCES else None
        real = [self._neighbours(d, block) for block in held or self._distances(features)]

        def against_real_neighbours(part: data, orders: Array) -> Array:
            own = self._features(part)
            parts = blocks(len(orders), stored(own.X).size, 1 << 19)
            return np.vstack(
                [self._compare(*own.mean_differences(real, np.argsort(orders[some], axis=1))) for some in parts]
            )

        labels = ShuffledLabels(
            d, shuffles, lambda one: self._evidence(one, features, held or self._distances(features))
        )
        return [ShuffledColumns(d, shuffles, against_real_neighbours), labels]


def _pairs(rows: Array, found: Array, weight: Any) -> Pairs:
    return Pairs(np.repeat(rows, found.shape[1]), found.ravel(), np.full(found.shape, weight).ravel())


def _joined(parts: list[Pairs]) -> Pairs:
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _among(block: DistanceBlock, columns: Array, k: int, mask: Array | None = None) -> Array:
    """For each row, or each in the mask, the k nearest of these columns."""
    rows = np.arange(len(block.rows)) if mask is None else np.flatnonzero(mask)
    parts = [rows[part] for part in blocks(len(rows), 1, min(len(rows) // 2 + 64, (1 << 19) // len(columns) + 1))]
    found = spread(lambda some: block.nearest_among(some, columns, k), parts, len(rows) * (600 + len(columns)))
    return found[0] if len(found) == 1 else np.vstack(found)


def _by_target(d: data, block: DistanceBlock, k: int) -> Neighbours:
    """For a real target a neighbour is a miss to the degree that its target differs, and a hit for the rest."""
    rows, found = block.rows, _among(block, np.arange(len(d)), min(k, len(d) - 1))
    apart = np.abs(d.y[rows, None] - d.y[found]) / np.ptp(d.y)
    return _pairs(rows, found, apart), _pairs(rows, found, 1 - apart)


class relief(NeighbourFilter):
    """CLOP's Relief: the mean difference to the nearest misses over that to the nearest hits.

    A useless feature scores near 1. Neighbours are Euclidean, on the features as they are given; misses are the nearest
    examples of any other class.

    >>> from clop import data, get_fidx, train
    >>> X = [[0, 0, 5], [1, 9, 6], [8, 1, 5], [9, 8, 6]]
    >>> get_fidx(train(relief("k_num=1;f_max=1"), data(X, [0, 0, 1, 1]))[1]).tolist()
    [0]
    """

    _scaled = False
    k_num: int = count(4, "nearest hits and nearest misses per example")

    def _neighbours(self, d: data, block: DistanceBlock) -> Neighbours:
        if d.target.kind == "real":
            return _by_target(d, block, self.k_num)
        rows, codes = block.rows, d.rows.codes
        if self.k_num > (smallest := d.rows.sizes.min()):
            raise ClopValueError(f"{self.name}: k_num={self.k_num} exceeds the smallest class, {smallest}; lower k_num")
        misses, hits = list[Pairs](), list[Pairs]()
        for k in np.unique(codes[rows]):
            mine = codes[rows] == k
            for side, columns in ((misses, codes != k), (hits, codes == k)):
                side.append(_pairs(rows[mine], _among(block, np.flatnonzero(columns), self.k_num, mine), 1 / len(d)))
        return _joined(misses), _joined(hits)

    def _compare(self, misses: Array, hits: Array) -> Array:
        return ratio(misses, hits)


class relieff(NeighbourFilter):
    """ReliefF: the mean difference to the nearest misses less that to the nearest hits, over the feature's range.

    Neighbours are by Manhattan distance. Each other class gives k_num misses, weighted by its share (Kononenko 1994);
    a real target gives RReliefF (Robnik-Sikonja and Kononenko 1997), with all neighbours weighted alike.
    """

    k_num: int = count(10, "nearest neighbours per example and class; a smaller class gives what it has")

    def _neighbours(self, d: data, block: DistanceBlock) -> Neighbours:
        if d.target.kind == "real":
            return _by_target(d, block, self.k_num)
        rows, codes, sizes = block.rows, d.rows.codes, d.rows.sizes
        misses, hits = [], []
        for k, size in enumerate(sizes):
            mine, members = codes[rows] == k, np.flatnonzero(codes == k)
            found = _among(block, members, self.k_num)
            share = size / (len(d) - sizes[codes[rows[~mine]], None])
            misses.append(_pairs(rows[~mine], found[~mine], share / found.shape[1] / len(d)))
            hits.append(_pairs(rows[mine], found[mine], 1 / max(1, min(self.k_num, size - 1)) / len(d)))
        return _joined(misses), _joined(hits)


class multisurf(NeighbourFilter):
    """MultiSURF (Urbanowicz et al. 2018): ReliefF with no k to choose.

    An example's neighbours are those nearer than its mean distance less half their deviation. For a real target, a hit
    is a neighbour whose target lies within one standard deviation.
    """

    _shares_pairs = False

    def _neighbours(self, d: data, block: DistanceBlock) -> Neighbours:
        rows, D, tie, _ = block
        own = np.arange(len(rows)), rows
        D[own] = 0
        mean = np.einsum("ij->i", D) / (len(d) - 1)
        variance = np.maximum(np.einsum("ij,ij->i", D, D) / (len(d) - 1) - mean**2, 0)
        D[own] = FAR
        y = in_safe_units(d.y) if d.target.kind == "real" else d.y
        likeness = float(y.std(ddof=1)) if d.target.kind == "real" else 1.0
        radius = mean - np.sqrt(variance) / 2 - tie
        misses, hits = close_pairs(np.ascontiguousarray(D), int(rows[0]), radius, y.copy(), likeness)
        return Pairs(*misses), Pairs(*hits)
