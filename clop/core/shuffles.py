"""Orders of the observations under which, if no feature matters, the data would be as likely as it is."""

import math
from functools import cached_property
from itertools import combinations

import numpy as np

from clop.core.design import Seed
from clop.numerics.adjustment import Adjustment, codes_of
from clop.numerics.arrays import Array
from clop.numerics.thresholds import LISTED_SHUFFLES


def within_strata(strata: Array, count: int, seed: Seed) -> Array:
    """[shuffle, observation]: the observation whose label this one takes.

    Many are made as products of a few, any two of which are still independent.
    """
    random, side = np.random.default_rng(seed), count if count < 16 else 2 * (math.isqrt(count) + 1)
    if strata.any():
        place = np.argsort(np.argsort(strata, kind="stable"))
        drawn = np.argsort(strata + random.random((side, len(strata))), axis=1)[:, place]
    else:
        drawn = random.permuted(np.tile(np.arange(len(strata)), (side, 1)), axis=1)
    return drawn if count < 16 else drawn[: side // 2].take(drawn[side // 2 :], axis=1).reshape(-1, len(strata))[:count]


def reversed_or_not(block: Array, labels: Array, count: int, seed: Seed) -> Array:
    """The same, where each block's least and greatest labels trade places, and so on inwards, or none do."""
    opposite = np.empty(len(block), dtype=np.intp)
    opposite[np.lexsort((labels, block))] = np.lexsort((-labels, block))
    is_reversed = np.random.default_rng((*seed, 1)).random((count, block.max() + 1)) < 0.5
    return np.where(is_reversed[:, block], opposite, np.arange(len(block)))


class Shuffles:
    """The shuffles that make probes. Where arrangements are few, each is used once, and the real one is not: a useful
    feature would be its own probe."""

    def __init__(self, labels: Array, is_real: bool, adjustment: Adjustment) -> None:
        self.labels, self.is_real, self.adjustment = labels, is_real, adjustment

    @cached_property
    def _kinds(self) -> Array:
        """Observations of one kind could trade places without any effect."""
        return codes_of(self.adjustment.strata, self.labels, *np.round(self.adjustment.moving.T, 9))

    @property
    def log_count(self) -> float:
        """Of the arrangements."""
        strata, kinds = (
            sum(map(math.lgamma, np.bincount(codes) + 1)) for codes in (self.adjustment.strata, self._kinds)
        )
        return strata - kinds

    @cached_property
    def _listed(self) -> tuple[Array | None, int]:
        """The other arrangements if they are few, and how many are the real one under other names of the classes."""
        if self.log_count > math.log(LISTED_SHUFFLES):
            return None, 1
        orders, labels = _all_orders(self.adjustment.strata, self._kinds), codes_of(self.labels)
        shuffled = labels[orders]
        renamed = shuffled[:, np.unique(labels, return_index=True)[1]][:, labels]
        is_real_one = (shuffled == (labels if self.is_real else renamed)).all(axis=1)
        return orders[~is_real_one], int(is_real_one.sum())

    @property
    def available(self) -> float:
        return np.inf if self._listed[0] is None else len(self._listed[0])

    @property
    def like_the_real_one(self) -> int:
        return self._listed[1]

    def orders(self, rounds: range, seed: int, *more: int) -> Array:
        """A shuffle for each of these rounds. `more` makes the draws of other calls independent, if there is room."""
        if (listed := self._listed[0]) is None:
            return within_strata(self.adjustment.strata, len(rounds), (seed, rounds.start, *more))
        return listed[np.random.default_rng(seed).permutation(len(listed))[np.array(rounds) % len(listed)]]


def _all_orders(strata: Array, kinds: Array) -> Array:
    """Each way to share out the observations of each stratum among its kinds."""
    orders = np.full((1, len(strata)), -1)
    for kind in range(kinds.max() + 1):
        donors = np.flatnonzero(kinds == kind)
        free = np.nonzero((orders < 0) & (strata == strata[donors[0]]))[1].reshape(len(orders), -1)
        places = free[:, np.array(list(combinations(range(free.shape[1]), len(donors))))].reshape(-1, len(donors))
        orders = np.repeat(orders, len(places) // len(orders), axis=0)
        np.put_along_axis(orders, places, donors[None], axis=1)
    return orders
