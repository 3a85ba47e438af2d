"""Filters that pick features one after another, so that the ranking is the order of picking."""

from collections.abc import Iterator
from itertools import islice
from typing import Self

import numpy as np

from clop.core.dataset import data
from clop.core.scores import Scores
from clop.core.workers import progress
from clop.filters.base import Filter
from clop.numerics.arrays import HUGE, Array

Picks = Iterator[tuple[int, float] | tuple[int, float, float]]  # feature, evidence, and its score if that differs


class Picker(Filter, abstract=True, multivariate=True):
    """Write `picks(d)`. A picked feature's score is the criterion when it was picked; the others score 0."""

    def picks(self, d: data) -> Picks:
        raise NotImplementedError

    def _measure(self, d: data) -> Scores:
        wanted = int(min(self.f_max, (~d.constant).sum()))
        picked = list(progress(islice(self.picks(d), wanted), wanted, self.name))
        order, W = np.array([pick[0] for pick in picked], dtype=np.intp), np.zeros(d.columns.width)
        evidence = np.full(d.columns.width, -HUGE)  # a criterion may be negative, and still beats not being picked
        evidence[order], W[order] = [pick[1] for pick in picked], [pick[-1] for pick in picked]
        return Scores(evidence, order=order, reported=W, details={"cut_short": len(picked) == self.f_max})

    def _reusable_for(self, other: Self) -> bool:
        picked_enough = not self.learned.get("cut_short") or other.f_max <= len(self.learned.order)
        return super()._reusable_for(other) and picked_enough

    def _passing(self) -> Array:
        picked = np.zeros(self.inputs.width, dtype=bool)
        picked[self.learned.get("order", np.zeros(0, dtype=np.intp))] = True
        return super()._passing() & picked


def first_best(criterion: Array, available: Array) -> int:
    """The available feature with the highest criterion; of those equal up to rounding, the lowest."""
    criterion = np.where(available, criterion, -np.inf)
    top = criterion.max()
    return int(np.argmax(criterion >= top - 1e-12 * max(abs(top), 1e-2)))
