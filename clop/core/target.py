"""What the labels are: classes or numbers. A model settles that once, when its training begins."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from clop.core.errors import ClopValueError, Option, brief
from clop.numerics.arrays import Array

TASKS = ("classification", "regression")
ANY_TARGET, CLASSES = ("two", "many", "real"), ("two", "many")
TARGET_WORDS = {"two": "two classes", "many": "more than two classes", "real": "a real target"}
_FEW_CLASSES = 20  # more whole numbers than this are as likely to be ages or counts


@dataclass(frozen=True)
class Target:
    """The vocabulary of the labels. Of two classes the positive one is last; a real target has none."""

    classes: tuple[Any, ...] = ()
    positive_is_known: bool = True  # False for text labels whose positive class is merely the last in order
    status: Literal["settled", "guessed", "ambiguous"] = field(default="settled", compare=False)

    @property
    def kind(self) -> str:
        return {0: "real", 1: "one", 2: "two"}.get(len(self.classes), "many")

    @property
    def output_codes(self) -> Array:
        """The class that each column of decision values speaks for."""
        return np.arange(len(self.classes)) if self.kind == "many" else np.ones(1, dtype=np.intp)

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

    def signs(self, codes: Array) -> Array:
        """[example, column of decision values]: +1 where the example is of that column's class, else -1."""
        return np.where(codes[:, None] == self.output_codes, 1.0, -1.0)

    def settled(self, labels: Array, task: str | None, who: str) -> Target:
        """What a model with this task, or with none, takes the labels for. A declared kind is settled already."""
        if self.status == "settled":
            return self
        if task == "regression":
            return Target()
        if self.status == "ambiguous" and task != "classification":
            raise ClopValueError(
                f"{who}: the labels are {len(np.unique(labels))} whole numbers that repeat, which may be classes or "
                "amounts; give the data ",
                Option("task", "classification"),
                " or ",
                Option("task", "regression"),
            )
        if task == "classification" and self.kind == "real" and (self.status == "ambiguous" or _are_few(labels)):
            return classes_of(labels)
        return replace(self, status="settled")


def classes_of(labels: Array, positive: Any = None) -> Target:
    classes = np.unique(labels).tolist()
    if len(classes) == 2 and classes[0] == positive:
        classes.reverse()
    return Target(tuple(classes), positive in classes or labels.dtype.kind != "U")


def read_target(labels: Array, task: str | None, positive: Any) -> Target:
    """The kind that was declared, or else a guess."""
    if task == "regression":
        return Target()
    if task or positive is not None or labels.dtype.kind == "U":
        return classes_of(labels, positive)
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        return Target(status="guessed")
    if _are_few(labels):
        return replace(classes_of(labels), status="guessed")
    sizes = np.unique(labels, return_counts=True)[1]
    return Target(status="ambiguous" if len(sizes) > _FEW_CLASSES and (sizes > 1).mean() >= 0.75 else "guessed")


def _are_few(labels: Array) -> bool:
    """Whether there are two values, or a few that repeat as classes do."""
    return len(np.unique(labels)) <= max(2, min(_FEW_CLASSES, 2 * len(labels) / 3))
