"""Filling gaps, spelling out categories and dropping examples."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, Numbers, balance_field, choice, count, seed_field, several
from clop.core.tags import Tags
from clop.numerics.arrays import Array, Matrix, column_blocks, stored, with_values
from clop.numerics.indicators import categories_of, with_indicators
from clop.numerics.lazy_matrix import Index
from clop.numerics.moments import column_moments
from clop.preprocessing.base import EntryTransform, Transform


class impute(EntryTransform, fills_missing=True, takes_missing=True, takes_categories=True):
    """Replaces missing values by the training mean or median; a category by the most frequent one.

    A feature with no known training value is filled with 0. The values used are `fill`.
    """

    method: str = choice("mean", "what stands in for a missing number", ("mean", "median", "zero"))

    def fit(self, d: data) -> dict[str, Any]:
        categorical = d.columns.categorical
        fill = column_moments(d.X, d.has_missing)[0] if self.method == "mean" else np.zeros(d.columns.width)
        for columns, block in column_blocks(d.X, np.flatnonzero(~categorical & (self.method == "median"))):
            block.sort(axis=0)
            known, each = (~np.isnan(block)).sum(axis=0), np.arange(len(columns))
            fill[columns] = (block[(known - 1) // 2, each] + block[known // 2, each]) / 2
        for columns, block in column_blocks(d.X, np.flatnonzero(categorical)):
            for j, values in zip(columns, block.T, strict=True):
                levels, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
                fill[j] = levels[sizes.argmax()] if len(levels) else 0.0
        return {"fill": np.nan_to_num(fill)}

    def apply(self, d: data) -> data:
        return d.derive(self.transform(d.X), complete=True) if d.has_missing else d

    def _entries(self, X: Matrix, columns: Index) -> Matrix:
        fill = self.learned.fill[columns]
        X = with_values(X, np.where(np.isnan(stored(X)), fill[X.indices] if sparse.issparse(X) else fill, stored(X)))
        if sparse.issparse(X):
            X = X.copy()
            X.eliminate_zeros()
        return X


class one_hot(Transform, takes_missing=True, takes_categories=True, keeps_columns=False):
    """Replaces each categorical feature by a 0 / 1 column per training category, called 'name=category'.

    A missing or new category is 0 in all of them.
    """

    most: float = count(np.inf, "columns per feature, for its commonest categories", infinite=True)

    def fit(self, d: data) -> dict[str, Any]:
        return {"categories": categories_of(d.X, np.flatnonzero(d.columns.categorical), self.most)}

    def apply(self, d: data) -> data:
        columns, names = np.flatnonzero(d.columns.categorical), [[name] for name in d.columns.labels()]
        X, _ = with_indicators(d.X, columns, self.learned.categories, missing=0.0)
        for j, values in zip(columns.tolist(), self.learned.categories, strict=True):
            texts = d.columns.levels[j]
            names[j] = [f"{names[j][0]}={texts[int(value)] if texts else format(value, '.15g')}" for value in values]
        flat = np.array([name for own in names for name in own], dtype=object)
        return d.derive(X, Columns(len(flat), flat))

    def _sources(self) -> Array:
        widths = np.ones(self.inputs.width, dtype=np.intp)
        widths[self.inputs.categorical] = list(map(len, self.learned.categories))
        return np.repeat(np.arange(self.inputs.width), widths)

    def _needs(self, outputs: Array | None) -> Array:
        return self._needs_when_spread(outputs, self.inputs.categorical, list(map(len, self.learned.categories)))


class subsample(
    Transform, acts_by_column=True, takes_missing=True, takes_categories=True, training_outputs_differ=True
):
    """Passes on only some of the training examples, and all test examples. The rows that it took are `idx`."""

    _numbers_go_to = "rows"
    rows: Numbers = several(count(0, "", 0), "the rows to take, from 0; [] draws them")
    p_max: float = count(np.inf, "the most rows to draw", infinite=True)
    balance: Flag = balance_field("by drawing them in equal numbers, as far as they have examples")
    seed: int | None = seed_field()

    def _own_tags(self, of_class: Tags) -> Tags:
        return of_class._replace(sees_labels=self.balance)

    def _fit_apply(self, d: data) -> tuple[data, Self]:
        if self.rows is not None:
            rows = np.array(self.rows)
            if rows.max() >= len(d):
                raise ClopValueError(f"subsample: row {rows.max()} is not among the {len(d)} given, counted from 0")
        elif self.balance and d.target.kind == "real":
            raise ClopValueError("subsample: balance=1 needs classes, and this data has none")
        else:
            rows = d.rows.design.some_rows(self.p_max, self.balance, np.random.default_rng(self.seed or 0))
        return d[rows], self._having_learned(d.columns, {"idx": rows})

    def apply(self, d: data) -> data:
        return d
