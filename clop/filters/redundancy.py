"""Filters that want features relevant to the labels and not redundant with one another."""

import heapq
from collections.abc import Callable
from functools import cache

import numpy as np

from clop.core.dataset import data
from clop.core.fields import choice, count, flag, number
from clop.core.target import ANY_TARGET
from clop.filters.correlation import Pearson
from clop.filters.dependence import BinnedFeatures, absolute_correlations
from clop.filters.mean_difference import Ftest
from clop.filters.picking import Picker, Picks, first_best
from clop.filters.table_filter import BinnedFilter
from clop.numerics.arrays import Array, best_first

_USUAL_PICKS = 100  # each pick costs a pass over the data, so these do not rank every feature unless asked
_LEAST_REDUNDANCY = 1e-3


def _greedy(d: data, first: Array, after: Callable[[int, int], Array]) -> Picks:
    """Pick by a criterion that `after(last pick, number picked)` brings up to date."""
    available, criterion = ~d.constant, first
    for picked in range(1, int(available.sum()) + 1):
        j = first_best(criterion, available)
        yield j, float(criterion[j])
        available[j] = False
        criterion = after(j, picked)


class BinnedPicker(Picker, abstract=True, targets=ANY_TARGET, takes_missing=True, takes_categories=True):
    bins: float | None = BinnedFilter.bins
    binning: str = BinnedFilter.binning

    def _binned(self, d: data) -> BinnedFeatures:
        return BinnedFeatures(d, lambda runs, categorical: runs.bins(self.bins, self.binning == "width", categorical))


class mrmr(BinnedPicker):
    """Minimum redundancy, maximum relevance (Peng, Long and Ding 2005).

    Each pick maximises its relevance less (or over) its mean redundancy with the earlier picks. Both are mutual
    information; with criterion=F, relevance is the F statistic and redundancy the absolute correlation.
    """

    f_max = _USUAL_PICKS
    criterion: str = choice("information", "what relevance and redundancy are measured by", ("information", "F"))
    quotient: int | None = flag(None, "divide by the redundancy instead of subtracting it; [] does so for criterion=F")

    def picks(self, d: data) -> Picks:
        if self.criterion == "F":
            relevance, redundancy_with = Ftest(null="table").train(d)[1].W, absolute_correlations(d)
        else:
            features = self._binned(d)
            relevance = features.information(features.labels)

            def redundancy_with(j: int) -> Array:
                return features.information(features.codes(j))

        quotient = self.criterion == "F" if self.quotient is None else self.quotient
        redundancy = np.zeros(len(relevance))

        def after(j: int, picked: int) -> Array:
            mean = np.add(redundancy, redundancy_with(j), out=redundancy) / picked
            return relevance / np.maximum(mean, _LEAST_REDUNDANCY) if quotient else relevance - mean

        return _greedy(d, relevance, after)


def _given(features: BinnedFeatures, j: int) -> Array:
    """I(X; Y | feature j) = I(X; (j, Y)) - I(X; j), for every X."""
    codes = features.codes(j)
    joint = np.unique(codes * (features.labels.max() + 1) + features.labels, return_inverse=True)[1]
    return features.information(joint) - features.information(codes)


class jmi(BinnedPicker):
    """Joint mutual information (Yang and Moody 1999).

    Each pick X maximises the mean of I((X, S); Y) over the earlier picks S.
    """

    f_max = _USUAL_PICKS

    def picks(self, d: data) -> Picks:
        features = self._binned(d)
        relevance = features.information(features.labels)
        joint = np.zeros(len(relevance))
        return _greedy(
            d, relevance, lambda j, picked: np.add(joint, relevance[j] + _given(features, j), out=joint) / picked
        )


class cmim(BinnedPicker):
    """Conditional mutual information maximisation (Fleuret 2004).

    Each pick X maximises the least of I(X; Y) and of I(X; Y | S) over the earlier picks S.
    """

    f_max = _USUAL_PICKS

    def picks(self, d: data) -> Picks:
        features = self._binned(d)
        least = features.information(features.labels)
        return _greedy(d, least, lambda j, _: np.minimum(least, _given(features, j), out=least))


class fcbf(BinnedPicker):
    """Fast correlation-based filter (Yu and Liu 2003), which decides for itself how many features to keep.

    In order of symmetrical uncertainty with the labels, each kept feature removes those that depend on it at least as
    much as on the labels.
    """

    delta: float = number(0, "features at or below this symmetrical uncertainty are never kept", 0, 1)

    def picks(self, d: data) -> Picks:
        features = self._binned(d)
        relevance = features.uncertainty(features.labels)
        available = (relevance > self.delta) & ~d.constant
        while available.any():
            j = first_best(relevance, available)
            yield j, float(relevance[j])
            available &= features.uncertainty(features.codes(j)) < relevance - 1e-12
            available[j] = False


def _merits(relevance: Array, between: Callable[[int], Array], subset: tuple[int, ...]) -> Array:
    """Hall's merit of the subset with each feature added: g a / sqrt(g + g (g - 1) b)."""
    links = sum((between(j) for j in subset), np.zeros(len(relevance)))
    inside = sum(links[j] - between(j)[j] for j in subset)
    return (relevance[list(subset)].sum() + relevance) / np.sqrt(len(subset) + 1 + inside + 2 * links)


class group_correlation(Picker, targets=ANY_TARGET, takes_missing=True):
    """Adds the feature that most raises the group's correlation with the labels.

    For g features it is g a / sqrt(g + g (g - 1) b), a being their mean |r| with the labels and b with one another.
    This is Hall's merit, taken to be the lecture's equation 3.13. `cfs` searches by the same merit and stops by itself.
    """

    f_max = _USUAL_PICKS

    def picks(self, d: data) -> Picks:
        relevance, between = Pearson(null="table").train(d)[1].W, cache(absolute_correlations(d))
        subset: list[int] = []

        def after(j: int, _: int) -> Array:
            subset.append(j)
            return _merits(relevance, between, tuple(subset))

        return _greedy(d, relevance, after)


class cfs(BinnedPicker):
    """Correlation-based feature selection (Hall 1999), which decides for itself how many features to keep.

    A best-first search for the subset with the highest merit (see `group_correlation`), with symmetrical uncertainty as
    the correlation. A feature's score is the merit of the subset up to it.
    """

    patience: int = count(5, "expansions in a row without a better subset that end the search")

    def picks(self, d: data) -> Picks:
        features = self._binned(d)
        relevance = features.uncertainty(features.labels)
        between = cache(lambda j: features.uncertainty(features.codes(j)))
        queue: list[tuple[float, tuple[int, ...], tuple[tuple[int, float], ...]]] = [(0.0, (), ())]
        best, best_path, stale, seen = 0.0, queue[0][2], 0, set()
        while queue and stale < self.patience:
            _, subset, path = heapq.heappop(queue)
            merits = np.round(_merits(relevance, between, subset), 13)
            merits[[*subset, *np.flatnonzero(d.constant)]] = -np.inf
            stale += 1
            # The search gives up long before it could reach more than a few children of one subset.
            for j in best_first(merits, 8 * self.patience + len(subset)).tolist():
                child = tuple(sorted((*subset, j)))
                if child not in seen and merits[j] > -np.inf:
                    seen.add(child)
                    heapq.heappush(queue, (-merits[j], child, (*path, (j, merits[j]))))
                    if merits[j] > best + 1e-12:
                        best, best_path, stale = merits[j], (*path, (j, merits[j])), 0
        return iter(best_path)
