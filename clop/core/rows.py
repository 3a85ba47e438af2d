"""What a data set knows about its examples."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from clop.core.design import Design
from clop.core.errors import ClopValueError
from clop.core.study import Study
from clop.core.target import Target, classes_of
from clop.numerics.arrays import Array, read_only

# Marks a field with a value for each row. Reading, matching by index, subsets and `concat` then handle it.
_PER_ROW = {"per_row": True}


@dataclass(frozen=True, eq=False)
class Rows:
    count: int
    target: Target = field(default_factory=Target)
    positive: Any = None  # the class that the user named
    Y: Array | None = field(default=None, metadata=_PER_ROW)
    sample_names: Array | None = field(default=None, metadata=_PER_ROW)
    groups: Array | None = field(default=None, metadata=_PER_ROW)
    covariates: Array | None = field(default=None, metadata=_PER_ROW)  # records of numbers and of text
    weights: Array | None = field(default=None, metadata=_PER_ROW)  # for learners and losses
    annotations: Array | None = field(default=None, metadata=_PER_ROW)  # records that nothing uses unless it is named

    def take(self, index: Array) -> Rows:
        """A subset keeps its parent's target, so that its labels keep their codes."""
        taken = {name: read_only(values[index]) for name in PER_ROW if (values := getattr(self, name)) is not None}
        return Rows(len(index), self.target, self.positive, **taken)

    def shuffled(self, order: Array) -> Rows:
        """The labels after one of the study's shuffles; all else stays with its row."""
        return replace(self, Y=read_only(self.labels[order]))

    def for_training(self, task: str | None, who: str) -> Rows:
        """With the target settled, and narrowed to the classes that have examples."""
        if task not in self._for_task:
            target = self.target.settled(self.labels, task, who)
            rows = self if target is self.target else replace(self, target=target)
            is_whole = target.kind == "real" or rows.sizes.all()
            if is_whole and rows is self:
                return self
            self._for_task[task] = rows if is_whole else replace(self, target=classes_of(self.labels, self.positive))
        return self._for_task[task]

    @cached_property
    def _for_task(self) -> dict[str | None, Rows]:
        return {}

    def two_sided(self, is_positive: Array) -> Rows:
        """A two-class problem made of these rows."""
        return replace(self, Y=np.where(is_positive, 1, -1), target=Target((-1, 1)), positive=None)

    def unweighted(self) -> Rows:
        return self if self.weights is None else replace(self, weights=None)

    @property
    def labels(self) -> Array:
        if self.Y is None:
            raise ClopValueError("the data has no labels; give them as data(X, Y)")
        return self.Y

    @cached_property
    def codes(self) -> Array:
        return read_only(self.target.encode(self.labels))

    @cached_property
    def sizes(self) -> Array:
        return read_only(np.bincount(self.codes, minlength=len(self.target.classes)))

    @cached_property
    def weighted_sizes(self) -> Array:
        """Each class's total weight; without weights, its size."""
        return read_only(np.bincount(self.codes, self.weights, len(self.target.classes)))

    @property
    def total_weight(self) -> float:
        return self.count if self.weights is None else float(self.weights.sum())

    @property
    def has_weightless(self) -> bool:
        return self.weights is not None and not self.weights.all()

    @cached_property
    def y(self) -> Array:
        if self.target.kind == "real":
            return read_only(self.labels.astype(np.float64))
        return read_only(2.0 * self.codes - 1 if self.target.kind == "two" else self.codes.astype(np.float64))

    def ideal_outputs(self) -> Array:
        """[example, output]: the real target, or +1 / -1 for each column of decision values."""
        return self.y[:, None].copy() if self.target.kind == "real" else self.target.signs(self.codes)

    @cached_property
    def design(self) -> Design:
        return Design(np.zeros(self.count, np.intp) if self.target.kind == "real" else self.codes, self.groups)

    @property
    def is_plain(self) -> bool:
        """Whether the rows are independent, with nothing to adjust for."""
        return self.covariates is None and (self.groups is None or self.design.unit_count == self.count)

    @cached_property
    def study(self) -> Study:
        is_real = self.target.kind == "real"
        return Study(self.y if is_real else self.codes, is_real, self.design.unit, self.covariates)


PER_ROW = tuple(one.name for one in fields(Rows) if one.metadata)
