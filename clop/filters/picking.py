"""Filters that pick features one after another, so that the ranking is the order of picking."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, Self

import numpy as np

from clop.core.dataset import data
from clop.core.workers import progress
from clop.filters.base import Filter
from clop.numerics.arrays import Array


class Picker(Filter, abstract=True):
    """Write `picks(d)`. A picked feature's score is the criterion when it was picked; the others score 0."""

    multivariate = True

    def picks(self, d: data) -> Iterator[tuple[int, float]]:
        raise NotImplementedError

    def measure(self, d: data) -> Mapping[str, Any]:
        wanted = int(min(self.f_max, (~d.constant).sum()))
        picked = list(progress(islice(self.picks(d), wanted), wanted, self.name))
        order, W = np.array([j for j, _ in picked], dtype=np.intp), np.zeros(d.columns.width)
        W[order] = [score for _, score in picked]
        return {"W": W, "order": order, "cut_short": len(picked) == self.f_max}

    def serves(self, other: Self) -> bool:
        return super().serves(other) and (not self.learned.get("cut_short") or other.f_max <= len(self.learned.order))

    def passing(self) -> Array:
        picked = np.zeros(self.inputs.width, dtype=bool)
        picked[self.learned.get("order", np.zeros(0, dtype=np.intp))] = True
        return super().passing() & picked


def first_best(criterion: Array, available: Array) -> int:
    """The available feature with the highest criterion; of those equal up to rounding, the lowest."""
    criterion = np.where(available, criterion, -np.inf)
    top = criterion.max()
    return int(np.argmax(criterion >= top - 1e-12 * max(abs(top), 1e-2)))
