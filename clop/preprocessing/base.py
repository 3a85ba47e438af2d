"""What all transforms share."""

from collections.abc import Callable
from dataclasses import replace

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.model import Model
from clop.numerics.arrays import Array, Matrix


class Transform(Model, abstract=True):
    """Changes the features without looking at the labels. Write `transform(X)`, and `fit(d)` if it learns anything."""

    needs_labels = False

    def transform(self, X: Matrix) -> Matrix:
        raise NotImplementedError

    def apply(self, d: data) -> data:
        return self.numeric(d, self.transform(d.X))

    def numeric(self, d: data, X: Matrix, gram: Callable[[], Array] | None = None) -> data:
        """The outputs for a transformed matrix, whose columns are no longer categories."""
        if not self.keeps_columns:
            return d.derive(X, Columns(X.shape[1]))
        return d.derive(X, replace(d.columns, levels={}) if d.columns.levels else d.columns, gram=gram)
