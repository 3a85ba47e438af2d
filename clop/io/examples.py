"""What is known of each example, and which examples stay."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from clop.core.errors import ClopValueError, Option, brief, suggestion
from clop.io.contents import named
from clop.io.spelling import plain
from clop.io.words import Annotation, Words, complete_rows
from clop.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Examples:
    rows: Array  # of the file's matrix
    names: Array | None = None
    target: Annotation | None = None
    groups: Annotation | None = None
    weights: Annotation | None = None
    covariates: tuple[Annotation, ...] = ()
    annotations: dict[str, Annotation] = field(default_factory=dict)

    def take(self, some: Array) -> Examples:
        if len(some) == len(self.rows):
            return self
        taken: Callable[[Any], Any] = lambda column: None if column is None else column.take(some)  # noqa: E731
        roles = taken(self.target), taken(self.groups), taken(self.weights), tuple(map(taken, self.covariates))
        annotations = {name: taken(column) for name, column in self.annotations.items()}
        return Examples(self.rows[some], taken(self.names), *roles, annotations)

    def of_classes(self, classes: list[Any], path: Path) -> Examples:
        if self.target is None:
            raise ClopValueError("load_data: ", Option("classes"), " needs labels; say ", Option("target"))
        written = self.target.written
        known = sorted(set(written[~self.target.is_missing]))
        for label in (label for label in classes if not matching(label, known)):
            listed = f"Its classes: {', '.join(map(repr, known[:40]))}"
            raise ClopValueError(f"{path} has no class {brief(label)}.{suggestion(label, known)} {listed}")
        chosen = {known[i] for label in classes for i in matching(label, known)}
        # Every spelling, so that no example is left out in silence for its letter case.
        spellings = {plain(word) for word in chosen}
        chosen |= {word for word in known if plain(word) in spellings and not self.target.is_category}
        return self.take(np.flatnonzero([word in chosen for word in written]))

    def complete(self, may_drop: bool) -> Examples:
        roles = [("label", self.target), ("group", self.groups), ("weight", self.weights)]
        roles += [("covariate", own) for own in self.covariates]
        return self.take(complete_rows([(role, own) for role, own in roles if own], len(self.rows), may_drop))

    def with_groups_before(self, mark: str) -> Examples:
        if self.groups is None:
            raise ClopValueError("load_data: ", Option("groups_before", mark), " needs ", Option("groups"))
        words, is_missing = self.groups.written, self.groups.is_missing
        for row in (row for row, word in enumerate(words) if not word.rpartition(mark)[0] and not is_missing[row]):
            raise ClopValueError(f"{self.groups.place(row)}: {brief(words[row])} has nothing before a {mark!r}")
        return replace(
            self, groups=Words.of(self.groups.name, (word.rpartition(mark)[0] for word in words), self.groups.place)
        )

    def unlabelled(self) -> Examples:
        return replace(self, target=None)


def matching(label: Any, known: list[str]) -> list[int]:
    """The classes that this means, as typed on a command line or in another letter case."""

    def as_number(word: Any) -> str:
        return str(word).lstrip("+").removesuffix(".0")

    return named(str(label), known) or [i for i, own in enumerate(known) if as_number(own) == as_number(label)]
