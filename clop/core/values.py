"""A matrix that never changes, with what has been worked out about it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, constant_columns, read_only, stored
from clop.numerics.single_precision import blurred_columns


class Values:
    """The matrix is trusted and not copied; a function in its place makes it when it is first read.

    The keywords only save work: `complete` promises that all is finite, `constant` says which columns are, and
    `shared_gram` is a quicker way to X X', which the candidates of a grid build from one another's.
    """

    def __init__(
        self,
        X: Matrix | Callable[[], Matrix],
        *,
        complete: bool = False,
        constant: Array | None = None,
        shared_gram: Callable[[], Array] | None = None,
    ) -> None:
        self._source, self._complete, self._constant, self.shared_gram = X, complete, constant, shared_gram

    @cached_property
    def X(self) -> Matrix:
        X = self._source() if callable(self._source) else self._source
        if sparse.issparse(X) and not X.has_sorted_indices:
            X = X.sorted_indices()  # SciPy would otherwise try to sort it in place
        read_only(stored(X))
        self._source = X
        return X

    @cached_property
    def gaps(self) -> str | None:
        """'infinite' if any value is, else 'missing' if any is NaN."""
        if self._complete:
            return None
        values = stored(self.X)
        with np.errstate(over="ignore", invalid="ignore"):
            if values.dtype.kind != "f" or np.isfinite(values.sum()):
                return None
        parts = [values[part] for part in blocks(len(values), values.size / len(values))]
        tests = {"infinite": np.isinf, "missing": np.isnan}
        return next((name for name, test in tests.items() if any(test(part).any() for part in parts)), None)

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
        return Values, (self.X,)
