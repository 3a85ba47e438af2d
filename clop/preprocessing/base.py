"""What all transforms share."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.model import Model
from clop.numerics.arrays import Array, Matrix


class Transform(Model, abstract=True, needs_labels=False):
    """Changes the features without looking at the labels. Write `transform(X)`, and `fit(d)` if it learns anything."""

    def transform(self, X: Matrix) -> Matrix:
        raise NotImplementedError

    if TYPE_CHECKING:

        def _fit_apply(self, d: data) -> tuple[data, Self]: ...

    def apply(self, d: data) -> data:
        return self._numeric(d, self.transform(d.X))

    def _numeric(self, d: data, X: Matrix, gram: Callable[[], Array] | None = None) -> data:
        """The outputs for a transformed matrix, whose columns are no longer categories."""
        if not self.tags.keeps_columns:
            return d.derive(X, Columns(X.shape[1]))
        return d.derive(X, replace(d.columns, levels={}) if d.columns.levels else d.columns, shared_gram=gram)
