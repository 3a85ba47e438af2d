"""A matrix that never changes, with what has been worked out about it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, constant_columns, read_only, stored
from clop.numerics.lazy_matrix import LazyMatrix
from clop.numerics.single_precision import blurred_columns


class Values:
    """The matrix is trusted and not copied; a function in its place makes it when it is first read.

    The keywords only save work: `complete` promises that all is finite, `constant` says which columns are, and
    `shared_gram` is a quicker way to X X', which the candidates of a grid build from one another's.

    Only `in_blocks`, as objects that stream are given it, can `X` be a `LazyMatrix`.
    """

    def __init__(
        self,
        X: Matrix | Callable[[], Matrix],
        *,
        complete: bool = False,
        constant: Array | None = None,
        shared_gram: Callable[[], Array] | None = None,
        in_blocks: bool = False,
    ) -> None:
        self.in_blocks = in_blocks
        self._source, self._complete, self._constant, self.shared_gram = X, complete, constant, shared_gram

    @property
    def as_made(self) -> Matrix:
        if callable(self._source):
            self._source = self._source()
        return self._source

    @cached_property
    def X(self) -> Matrix:
        X = self.as_made
        if isinstance(X, LazyMatrix):
            return X if self.in_blocks else read_only(np.asarray(X))
        if sparse.issparse(X) and not X.has_sorted_indices:
            X = self._source = X.sorted_indices()  # SciPy would otherwise try to sort it in place
        read_only(stored(X))
        return X

    @property
    def at_hand(self) -> Matrix:
        """X, unless a lazy matrix would have to be read for that."""
        return self.X if "X" in self.__dict__ else self.as_made

    def seen(self, in_blocks: bool) -> Values:
        """The same, with all that is known of it."""
        other = object.__new__(Values)
        other.__dict__.update(self.__dict__, in_blocks=in_blocks)
        other.__dict__.pop("X", None)
        return other

    @cached_property
    def gaps(self) -> str | None:
        """'infinite' if any value is, else 'missing' if any is NaN."""
        values = None if self._complete else stored(self.as_made)
        if values is None or values.dtype.kind != "f" or not values.size:
            return None
        found = None
        for rows in blocks(len(values), values.size / len(values)):
            with np.errstate(over="ignore", invalid="ignore"):
                if not np.isfinite(np.einsum("i->", (part := values[rows]).ravel("K"))):
                    if np.isinf(part).any():
                        return "infinite"
                    found = "missing" if np.isnan(part).any() else found
        return found

    @cached_property
    def constant(self) -> Array:
        return read_only(constant_columns(self.X, bool(self.gaps)) if self._constant is None else self._constant)

    @cached_property
    def blurred(self) -> Array:
        """The columns that single precision would blur. Kept, since boosting grows many trees on one matrix."""
        return read_only(blurred_columns(self.X))

    def varies(self) -> bool:
        """Whether any column does. Two rows nearly always show it."""
        X = self.X
        rows_differ = not sparse.issparse(X) and (np.abs(X[0] - 1.0 * X[-1]) > 1e-9 * np.abs(X[0])).any()
        return bool(rows_differ or not self.constant.all())

    def __reduce__(self) -> tuple[Any, ...]:
        return Values, (self.X,), {"in_blocks": self.in_blocks}
