"""What a data set knows about its features."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clop.core.errors import ClopIndexError, ClopValueError, suggestion
from clop.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Columns:
    width: int
    names: Array | None = None  # of Python strings
    # For each categorical column, the text behind its codes 0, 1, ...; None where its numbers are the categories.
    levels: dict[int, tuple[str, ...] | None] = field(default_factory=dict)
    origin: Array | None = None  # each column's number before any filter, where one has acted
    numbers: Array | None = None  # the labels 0, 1, 2, ... of a frame that had no others; they count only in matching
    # How their file was written, for reading the next: first_index (LIBSVM), first_index_is_given, decimal, day_first.
    spelling: dict[str, Any] | None = None
    dtypes: Array | None = (
        None  # of the frame that they came from, for an estimator that is to get that frame; not saved
    )

    def take(self, index: Array) -> Columns:
        levels = {new: self.levels[old] for new, old in enumerate(index) if old in self.levels} if self.levels else {}
        each = (self.names, self.numbers, self.dtypes)
        names, numbers, dtypes = (None if values is None else values[index] for values in each)
        return Columns(len(index), names, levels, numbers=numbers, dtypes=dtypes)

    def select(self, index: Array) -> Columns:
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
