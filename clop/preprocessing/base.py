"""What all transforms share."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.model import Model
from clop.numerics.arrays import Array, Matrix
from clop.numerics.lazy_matrix import Index, entrywise


class Transform(Model, abstract=True, needs_labels=False):
    """Changes the features without looking at the labels. Write `transform(X)`, and `fit(d)` if it learns anything."""

    def transform(self, X: Matrix) -> Matrix:
        raise NotImplementedError

    if TYPE_CHECKING:

        def _fit_apply(self, d: data) -> tuple[data, Self]: ...

    def apply(self, d: data) -> data:
        return self._numeric(d, self.transform(d.X))

    def _needs_when_spread(self, outputs: Array | None, spread: Array, widths: Any) -> Array:
        """For one that replaces those columns, where they stand, by so many each."""
        every = np.ones(self.inputs.width, dtype=np.intp)
        every[spread] = widths
        return every > 0 if outputs is None else np.logical_or.reduceat(outputs, np.cumsum(every) - every)

    def _numeric(self, d: data, X: Matrix, gram: Callable[[], Array] | None = None) -> data:
        """The outputs for a transformed matrix, whose columns are no longer categories."""
        if not self.tags.keeps_columns:
            return d.derive(X, Columns(X.shape[1]))
        return d.derive(X, replace(d.columns, levels={}) if d.columns.levels else d.columns, shared_gram=gram)


class EntryTransform(Transform, abstract=True, acts_by_column=True, streams=True):
    """Each output depends on one value and its column, so a matrix that is out of core is transformed as it is read."""

    def _entries(self, X: Matrix, columns: Index) -> Matrix:
        """For some rows of these columns."""
        raise NotImplementedError

    def transform(self, X: Matrix) -> Matrix:
        return entrywise(X, lambda block, _, columns: self._entries(block, columns))
