"""What a data set knows about its features, and how test data is lined up with training data."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clop.core.errors import ClopIndexError, ClopValueError, brief, suggestion
from clop.numerics.arrays import Array, Matrix, dense, take_columns


@dataclass(frozen=True, eq=False)
class Columns:
    width: int
    names: Array | None = None  # of Python strings
    # For each categorical column, the text behind its codes 0, 1, ...; None where its numbers are the categories.
    levels: dict[int, tuple[str, ...] | None] = field(default_factory=dict)
    origin: Array | None = None  # each column's number before any filter, where one has acted
    numbers: Array | None = None  # the labels 0, 1, 2, ... of a frame that had no others; they count only in matching
    dtypes: Array | None = (
        None  # of the frame that they came from, for an estimator that is to get that frame; not saved
    )

    def take(self, index: Array) -> "Columns":
        levels = {new: self.levels[old] for new, old in enumerate(index) if old in self.levels} if self.levels else {}
        each = (self.names, self.numbers, self.dtypes)
        names, numbers, dtypes = (None if values is None else values[index] for values in each)
        return Columns(len(index), names, levels, numbers=numbers, dtypes=dtypes)

    def select(self, index: Array) -> "Columns":
        """As `take`, for a filter: the result remembers where it came from."""
        return replace(self.take(index), origin=index if self.origin is None else self.origin[index])

    def labels(self, index: Array | None = None) -> list[str]:
        """Feature names; unnamed features are called x0, x1, ..."""
        index = np.arange(self.width) if index is None else index
        if self.names is not None:
            return self.names[index].tolist()
        return [f"x{j}" for j in (index if self.origin is None else self.origin[index])]

    @property
    def keys(self) -> Any:
        """The labels that they came with, as text."""
        return self.names if self.numbers is None else self.numbers.astype(str).astype(object)

    @property
    def categorical(self) -> Array:
        mask = np.zeros(self.width, dtype=bool)
        mask[list(self.levels)] = True
        return mask

    def find(self, wanted: Iterable[Any], who: str) -> Array:
        """The positions of features given by name (every one of that name) or by their original number."""
        found: list[int] = []
        by_name: dict[str, list[int]] = {}
        numbers = np.arange(self.width) if self.origin is None else self.origin
        for item in wanted:
            if isinstance(item, str):
                if not by_name:
                    for j, name in enumerate(self.labels()):
                        by_name.setdefault(name, []).append(j)
                if item not in by_name:
                    raise ClopValueError(f"{who}: no feature is called {item!r}.{suggestion(item, by_name)}")
                found += by_name[item]
            elif len(at := np.flatnonzero(numbers == item)):
                found.append(int(at[0]))
            else:
                raise ClopIndexError(f"{who}: feature {item} is not among the {self.width} given, counted from 0")
        return np.array(found, dtype=np.intp)


def conform(X: Matrix, given: Columns, expected: Columns, who: str) -> Matrix:
    """X with the expected order of columns and the expected codes for its categories."""
    found, wanted = given.keys, expected.keys
    are_names = given.names is not None and expected.names is not None
    are_labelled = found is not None and wanted is not None and (are_names or set(found) == set(wanted))
    if are_labelled and not np.array_equal(found, wanted):
        order = _order_by_name(found.tolist(), wanted.tolist(), who)
        X, given = take_columns(X, order), given.take(order)
    if given.width != expected.width:
        raise ClopValueError(f"{who}: expected {expected.width} columns, but this data has {given.width}")
    recode = [j for j in {*given.levels, *expected.levels} if given.levels.get(j) != expected.levels.get(j)]
    if recode:
        X = dense(X).copy()
    for j in recode:
        ours, theirs, known = expected.levels.get(j), given.levels.get(j), ~np.isnan(X[:, j])
        if not known.any():
            continue
        if ours is None or theirs is None:
            kinds = ("numbers", "text") if ours is None else ("text", "numbers")
            name = expected.labels(np.array([j]))[0]
            raise ClopValueError(f"{who}: expected {kinds[0]} in column {name!r}, but this data has {kinds[1]} there")
        # A category that training never saw is as good as unknown.
        code = {level: float(i) for i, level in enumerate(ours)}
        X[known, j] = np.array([code.get(level, np.nan) for level in theirs])[X[known, j].astype(np.intp)]
    return X


def _order_by_name(given: list[str], expected: list[str], who: str) -> Array:
    position = {name: j for j, name in enumerate(given)}
    absent = [name for name in expected if name not in position]
    wanted = set(expected)
    extra = [name for name in given if name not in wanted]
    if absent:
        raise ClopValueError(f"{who}: this data lacks the columns {brief(absent)}.{suggestion(absent[0], extra)}")
    if extra:
        raise ClopValueError(f"{who}: this data has the unexpected columns {brief(extra)}; drop them")
    repeated = [name for names in (given, expected) for name, times in Counter(names).items() if times > 1]
    if repeated:
        raise ClopValueError(
            f"{who}: the columns differ in order or number, and cannot be matched by name because "
            f"{repeated[0]!r} occurs more than once; give them in the same order"
        )
    return np.array([position[name] for name in expected], dtype=np.intp)
