"""Training and testing many objects on the same data, so that those of one class can share their work."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.model import Model
from clop.core.workers import run, worker_count


def positions_by[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[int]]:
    """The positions of the items, grouped by key in order of first appearance."""
    groups: dict[Hashable, list[int]] = {}
    for position, item in enumerate(items):
        groups.setdefault(key(item), []).append(position)
    return list(groups.values())


def by_groups[Item](
    items: Sequence[Item], key: Callable[[Item], Hashable], work: Callable[[list[Item]], Any]
) -> list[Any]:
    """Do the work once per group of items with equal keys; the results come in the order of the items."""
    results: list[Any] = [None] * len(items)
    for positions in positions_by(items, key):
        for position, result in zip(positions, work([items[i] for i in positions]), strict=True):
            results[position] = result
    return results


def train_all(models: Sequence[Model], d: data) -> list[tuple[Any, Any]]:
    """Train each object on the same data; those of one class share what work they can."""
    return by_groups(models, type, lambda alike: alike[0]._train_together(alike, d))


def test_all(trained: Sequence[Model], d: data) -> list[Any]:
    return by_groups(trained, type, lambda alike: alike[0]._test_together(alike, d))


def train_spread(models: Sequence[Model], d: data, n_jobs: int | None, label: str) -> list[Any]:
    """`train_all`, in one share of the models for each worker."""
    workers = min(worker_count(n_jobs), len(models))
    shares = [[models[i] for i in share.tolist()] for share in np.array_split(np.arange(len(models)), workers)]
    return [result for share in run(lambda some: train_all(some, d), shares, n_jobs, label) for result in share]
