"""One division of the rows into those to train on and those to hold out, and how several of them overlap."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from clop.numerics.arrays import Array


class Split(Protocol):
    """Row numbers, in rising order."""

    @property
    def training(self) -> Array: ...
    @property
    def held_out(self) -> Array: ...


class ListedSplit(NamedTuple):
    training: Array
    held_out: Array


class DealtSplit(NamedTuple):
    """Its rows are listed on demand: for leave-one-out, all the lists at once would be quadratic."""

    fold_of_row: Array
    fold: int

    @property
    def training(self) -> Array:
        return np.flatnonzero(self.fold_of_row != self.fold)

    @property
    def held_out(self) -> Array:
        return np.flatnonzero(self.fold_of_row == self.fold)


class ForwardSplit(DealtSplit):
    @property
    def training(self) -> Array:
        return np.arange(self.held_out[0])


def coverage(held_out: Sequence[Array]) -> tuple[int, float]:
    """(repeats, how often a held-out row is held out on average).

    Repeats are equally many consecutive splits that each hold out the same rows once. Anything else is one repeat.
    """
    times = np.bincount(np.concatenate(held_out))
    rows, repeats = np.flatnonzero(times), int(times.max())
    size, left_over = divmod(len(held_out), repeats)
    runs = (np.concatenate(held_out[start : start + size]) for start in range(0, len(held_out), size))
    is_regular = not left_over and all(np.array_equal(np.sort(run), rows) for run in runs)
    return repeats if is_regular else 1, float(times[rows].mean())
