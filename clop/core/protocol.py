"""train, test and predict as functions, for one object or for many that can share their work."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.model import Model, as_model
from clop.numerics.arrays import Array, dense

Item = TypeVar("Item")


def train(model: Any, d: data) -> tuple[Any, Any]:
    """Train a learning object. Returns (outputs on the training data, trained object), and changes neither argument."""
    return as_model(model).train(d)


def test(trained: Any, d: Any) -> Any:
    """The outputs of a trained object on new data: features, or decision values as a column.

    `d` may also be a bare array, or a frame, whose columns are matched by name; others are ignored.
    """
    return as_model(trained).test(d)


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it wherever it is imported


def predict(trained: Any, d: Any) -> Array:
    """The predicted labels, in the vocabulary of the training data; numbers for a real target."""
    return decided_labels(test(trained, d), as_model(trained).name)


def decided_labels(outputs: Any, who: str) -> Array:
    if not isinstance(outputs, data) or outputs.decides is None:
        raise ClopValueError(
            f"predict: {who} does not output one decision per example; end a chain with a learner such as svc"
        )
    if outputs.decides.kind == "real":
        return dense(outputs.X)[:, 0].copy()
    return np.array(outputs.decides.classes)[decided_codes(dense(outputs.X))]


def decided_codes(decisions: Array) -> Array:
    """The class that each row of decision values stands for: by sign for one column, else the largest."""
    return (decisions[:, 0] > 0).astype(np.intp) if decisions.shape[1] == 1 else decisions.argmax(axis=1)


def positions_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[int]]:
    """The positions of the items, grouped by key in order of first appearance."""
    groups: dict[Hashable, list[int]] = {}
    for position, item in enumerate(items):
        groups.setdefault(key(item), []).append(position)
    return list(groups.values())


def by_groups(items: Sequence[Item], key: Callable[[Item], Hashable], work: Callable[[list[Item]], Any]) -> list[Any]:
    """Do the work once per group of items with equal keys; the results come in the order of the items."""
    results: list[Any] = [None] * len(items)
    for positions in positions_by(items, key):
        for position, result in zip(positions, work([items[i] for i in positions]), strict=True):
            results[position] = result
    return results


def train_all(models: Sequence[Model], d: data) -> list[tuple[Any, Any]]:
    """Train each object on the same data; those of one class share what work they can."""
    return by_groups(models, type, lambda alike: alike[0].train_together(alike, d))


def test_all(trained: Sequence[Model], d: data) -> list[Any]:
    return by_groups(trained, type, lambda alike: alike[0].test_together(alike, d))
