"""What a data set knows about its examples: labels, names and groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.errors import ClopValueError, brief, suggestion
from clop.numerics.arrays import Array

TASKS = ("classification", "regression")
TARGET_WORDS = {"two": "two classes", "many": "more than two classes", "real": "a real target"}
_FEW_CLASSES = 20


@dataclass(frozen=True)
class Target:
    """The vocabulary of the labels. Of two classes the positive one is last; a real target has none."""

    classes: tuple[Any, ...]
    positive_is_known: bool = True  # False for text labels whose positive class is merely the last in order

    @property
    def kind(self) -> str:
        return {0: "real", 1: "one", 2: "two"}.get(len(self.classes), "many")

    def encode(self, Y: Array) -> Array:
        """Each label's position in `classes`."""
        codes = np.full(len(Y), -1)
        for code, label in enumerate(self.classes):
            if isinstance(label, str) == (Y.dtype.kind == "U"):
                codes[label == Y] = code
        if (codes < 0).any():
            unknown = Y[codes < 0][0].item()
            raise ClopValueError(f"the label {unknown!r} is not among the training labels {brief(list(self.classes))}")
        return codes


@dataclass(frozen=True, eq=False)
class Rows:
    count: int
    Y: Array | None = None
    task: str | None = None
    positive: Any = None
    names: Array | None = None
    groups: Array | None = None

    def take(self, index: Array) -> "Rows":
        Y, names, groups = (None if a is None else read_only(a[index]) for a in (self.Y, self.names, self.groups))
        return Rows(len(index), Y, self.task, self.positive, names, groups)

    def shuffled(self, order: Array) -> "Rows":
        """The labels in another order; names and groups stay with their rows."""
        return replace(self, Y=read_only(self.labels[order]))

    def relabelled(self, Y: Array, task: str = "classification") -> "Rows":
        return replace(self, Y=Y, task=task, positive=None)

    @property
    def labels(self) -> Array:
        if self.Y is None:
            raise ClopValueError("the data has no labels; give them as data(X, Y)")
        return self.Y

    @cached_property
    def target(self) -> Target:
        if self.task == "regression":
            return Target(())
        classes = np.unique(self.labels).tolist()
        if len(classes) == 2 and classes[0] == self.positive:
            classes.reverse()
        return Target(tuple(classes), self.positive in classes or self.labels.dtype.kind != "U")

    @cached_property
    def codes(self) -> Array:
        return read_only(self.target.encode(self.labels))

    @cached_property
    def y(self) -> Array:
        if self.target.kind == "real":
            return read_only(self.labels.astype(np.float64))
        return read_only(2.0 * self.codes - 1 if self.target.kind == "two" else self.codes.astype(np.float64))

    def against_rest(self) -> Array:
        """[class, example]: +1 where the example is of that class, else -1."""
        return np.where(self.codes == np.arange(len(self.target.classes))[:, None], 1.0, -1.0)


def with_many_classes(targets: tuple[str, ...]) -> tuple[str, ...]:
    """What an object accepts if it can set each class against the rest."""
    return (*targets, "many") if "two" in targets and "many" not in targets else targets


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def read_rows(count: int, Y: Any, task: str | None, positive: Any, names: Any, groups: Any) -> Rows:
    """Check and copy what the user gave."""
    if task is not None and task not in TASKS:
        raise ClopValueError(f"data: task={brief(task)} is not one of {', '.join(TASKS)}.{suggestion(task, TASKS)}")
    names = None if names is None else _one_per_row(np.asarray(names).astype(str), count, "sample_names")
    groups = None if groups is None else _one_per_row(_plain_values(groups, "groups"), count, "groups")
    if Y is None:
        return Rows(count, names=names, groups=groups)
    labels = _plain_values(Y.toarray() if sparse.issparse(Y) else Y, "Y")
    labels = _one_per_row(_single_column(labels, count), count, "Y")
    if task == "regression" and labels.dtype.kind == "U":
        raise ClopValueError(f"data: task='regression' needs numbers, but Y holds text such as {labels[0].item()!r}")
    task = task or ("classification" if positive is not None or _look_like_classes(labels) else "regression")
    if positive is not None:
        classes = np.unique(labels).tolist()
        if task == "regression" or (positive not in classes and len(classes) > 1):
            hint = suggestion(positive, map(str, classes))
            raise ClopValueError(f"data: positive={brief(positive)} is not one of the classes {brief(classes)}.{hint}")
    return Rows(count, labels, task, positive, names, groups)


def _plain_values(given: Any, what: str) -> Array:
    """Numbers, booleans or text, with nothing missing."""
    values = np.array(given, dtype=object if isinstance(given, list | tuple) else None)
    if values.dtype.kind in "OT":
        items = values.ravel().tolist()
        is_text = [isinstance(item, str) for item in items]
        for row, (item, text) in enumerate(zip(items, is_text, strict=True)):
            if not (text or (isinstance(item, Real | np.bool_) and item == item)):
                raise ClopValueError(f"data: {what} has a missing or unusable value, {brief(item)}, in row {row}")
        if any(is_text) and not all(is_text):
            raise ClopValueError(f"data: {what} mixes text and numbers; use one or the other")
        values = np.array(items).reshape(values.shape)
    if values.dtype.kind == "S":
        values = values.astype(str)
    if values.dtype.kind not in "biufU":
        raise ClopValueError(f"data: {what} holds {values.dtype} values; give numbers, booleans or text")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0]
        raise ClopValueError(f"data: {what} is NaN or infinite in row {row}; drop that row or give it a value")
    return values


def _single_column(labels: Array, count: int) -> Array:
    if labels.ndim != 2:
        return labels
    if labels.shape[1] == 1 or labels.shape == (1, count):
        return labels.ravel()
    if labels.dtype.kind != "U" and np.isin(labels, (-1, 0, 1)).all() and ((labels == 1).sum(axis=1) == 1).all():
        return labels.argmax(axis=1)
    raise ClopValueError(f"data: Y has shape {labels.shape}; give one label per row, or one +1 / -1 column per class")


def _one_per_row(values: Array, count: int, what: str) -> Array:
    if values.shape != (count,):
        found = f"{len(values)} values" if values.ndim == 1 else f"shape {values.shape}"
        raise ClopValueError(f"data: X has {count} rows but {what} has {found}; examples go in rows")
    return read_only(values)


def _look_like_classes(labels: Array) -> bool:
    if labels.dtype.kind in "bU":
        return True
    if (labels != np.round(labels)).any():
        return False
    sizes = np.unique(labels, return_counts=True)[1]
    if len(sizes) <= 2:
        return True
    return bool(sizes.min() >= 3 or (len(sizes) <= _FEW_CLASSES and 3 * len(sizes) <= 2 * len(labels)))
