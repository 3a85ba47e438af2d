"""What a file holds, whatever its format."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from clop.core.errors import ClopValueError, Option, brief, suggestion, with_options
from clop.core.matrix_input import Levels
from clop.io.request import Key
from clop.io.spelling import plain
from clop.io.words import Annotation, Numbers, Words
from clop.numerics.arrays import dense


@dataclass(eq=False)
class Contents:
    path: Path
    X: Any  # [example, column]; a column may yet be taken for the labels or another role
    feature_names: Any = None
    sample_names: Any = None
    levels: Levels = field(default_factory=dict)
    annotations: dict[Key, Annotation] = field(default_factory=dict)
    target: Key | None = None  # the labels, unless the user names others
    groups: Key | None = None  # likewise
    weights: Sequence[Key] = ()  # likewise; of several, the user must choose
    dates: Collection[int] = ()  # columns that hold days since 1970
    aside: Collection[int] = ()  # columns that are declared not to be features
    texts: Collection[int] = ()  # columns of words that are not declared to be categories
    declares_amounts: bool = False  # a numeric target is then never classes
    declares_roles: bool = True  # else a column that looks like an identifier is an error
    is_arranged: bool = False  # the reader has applied `drop` and `categorical`
    # With features in rows, the columns that describe them. `index` then chooses their names.
    descriptions: dict[str, Any] | None = None
    spelling: dict[str, Any] = field(default_factory=dict)  # as `Columns` keeps it
    declares_text: bool = False  # so that digits in a column of words stay text
    cell: Callable[[int, int], str] | None = None  # where a value of X stands in the file
    keys: Sequence[Key] = ()  # how an option would name each column of X, if not by its name or place there

    def key(self, j: int) -> Key:
        """How an option would name this column."""
        if self.keys:
            return self.keys[j]
        return j if self.feature_names is None else self.feature_names[j] or j

    def place(self, row: int, j: int) -> str:
        return self.cell(row, j) if self.cell else example_place(self.path, self.key(j))(row)

    def column(self, j: int) -> Annotation:
        values, levels = dense(self.X[:, [j]])[:, 0], self.levels.get(j)
        if levels is None:
            return Numbers(self.key(j), values, lambda row: self.place(row, j), j in self.levels, j in self.dates)
        codes = np.nan_to_num(values, nan=len(levels)).astype(np.intp)
        gap = "(missing)" if "" in levels else ""
        declared: dict[str, Any] = {
            "missing": (gap,),
            "is_category": j not in self.texts,
            "is_text": self.declares_text,
        }
        words = Words(self.key(j), codes, [*levels, gap], lambda row: self.place(row, j), **declared)
        return words.take(np.arange(len(codes)))


def example_place(path: Path, name: Key) -> Callable[[int], str]:
    return lambda row: f"{path}, example {row + 1}, {name!r}"


def require_one_weight(declared: Sequence[Key], where: object) -> None:
    if len(declared) > 1:
        advice = with_options(
            "choose, as with {}, or say {}", Option("weights", declared[-1]), Option("weights", False)
        )
        raise ClopValueError(f"{where}: the columns {brief(list(declared))} are each declared as weights; ", *advice)


def named(key: Key, names: Sequence[Any]) -> list[int]:
    """Those of that name: exactly, or else in any letter case."""
    wanted = plain(key)
    exact = [j for j, name in enumerate(names) if name == key]
    start = wanted.partition(" ")[0]  # rules most names out quickly
    alike = ((j, name) for j, name in enumerate(map(str, names)) if start in name.lower() or not name.isascii())
    return exact or [j for j, name in alike if plain(name) == wanted]


def find(key: Key, names: Any, width: int, path: Path, what: str = "column") -> list[int]:
    """The columns of that name, or the one at that position."""
    if not isinstance(key, str):
        if not -width <= key < width:
            raise ClopValueError(f"{path} has {width} {what}s, counted from 0; there is no {what} {key}")
        return [int(key) % width]
    if names is None:
        raise ClopValueError(f"{path} has no names, so no {what} is called {brief(key)}; give its position, such as -1")
    if not (found := named(key, names)):
        listed = f"Its {what}s: {brief(list(names))}"
        raise ClopValueError(f"{path} has no {what} {brief(key)}.{suggestion(key, names)} {listed}")
    return found


def find_one(key: Key, names: Any, width: int, path: Path, what: str = "column") -> int:
    if len(found := find(key, names, width, path, what)) > 1:
        raise ClopValueError(f"{path}: the {what}s {brief(found)} are all called {key!r}; give the position of one")
    return found[0]
