"""Categories as their mean target."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import sparse

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.errors import ClopValueError, ClopWarning
from clop.core.fields import Features, column_list, count, number, seed_field
from clop.core.tags import Tags
from clop.numerics.arrays import Array, Matrix, column_blocks, require_memory, take_columns
from clop.numerics.category_means import category_effects, cross_fitted_effects, positions_among
from clop.numerics.indicators import categories_of
from clop.preprocessing.base import Transform


class code_categorical(
    Transform, needs_labels=True, takes_missing=True, takes_categories=True, training_outputs_differ=True
):
    """Replaces each category by its mean target, two classes counting as +1 and -1. Other features pass as they are.

    With more classes a feature becomes a column for each class against the rest, called 'name:class'. A missing or
    new category gets the overall mean. The features coded are `coded`, with their `categories` and `codes`.

    The training outputs are cross-fitted: the overall mean, plus how far the row's category is from the mean in the
    other folds. Groups stay whole, so no row's label, nor its group's, sets it apart from another row. The rows still
    depend on one another, so a following filter has no p-values: test categories with `chi2` instead.

    >>> from clop import data, test, train
    >>> d = data([[1, 0.5], [1, 0.6], [2, 0.7], [2, 0.8]], [1.5, 2.5, 5.0, 7.0])
    >>> test(train(code_categorical([0]), d)[1], data([[2, 0.1], [3, 0.2]])).X.tolist()
    [[6.0, 0.1], [4.0, 0.2]]
    """

    cate_idx: Features = column_list(
        "the features to code, by name or from 0; [] is those that the data declares categorical"
    )
    levels_max: int = count(0, "also code every feature that has at most this many distinct values", 0)
    shrinkage: float = number(0, "examples at the overall mean added to each category, to steady the rare ones", 0)
    folds: int = count(5, "folds for the training outputs; many would let a code betray the label it lacks", 2, 10)
    seed: int | None = seed_field()

    _numbers_go_to = "cate_idx"

    def _own_tags(self, of_class: Tags) -> Tags:
        spreads = self.is_trained and self.learned.target.kind == "many" and len(self.learned.coded)
        return of_class._replace(keeps_columns=not spreads)

    def _fit_apply(self, d: data) -> tuple[data, Self]:
        coded = self._features_to_code(d)
        targets = d.rows.ideal_outputs()
        categories, mean = categories_of(d.X, coded), targets.mean(axis=0)
        folds, codes, cross_fitted = self._folds(d), [], _room_for_codes(d, len(coded), len(mean))
        for i, positions in enumerate(_positions(d.X, coded, categories)):
            column = positions, len(categories[i]), targets, self.shrinkage
            codes.append(mean + category_effects(*column))
            cross_fitted[:, i] = mean + cross_fitted_effects(*column, folds)
        learned = {"coded": coded, "categories": categories, "codes": codes, "mean": mean, "target": d.target}
        trained = self._having_learned(d.columns, learned)
        outputs = trained._outputs(d, cross_fitted)
        return outputs.with_provenance(made_from_labels=self.name) if len(coded) else outputs, trained

    def apply(self, d: data) -> data:
        learned = self.learned
        values = _room_for_codes(d, len(learned.coded), len(learned.mean))
        for i, positions in enumerate(_positions(d.X, learned.coded, learned.categories)):
            values[:, i] = learned.codes[i][positions]
        return self._outputs(d, values)

    def _needs(self, outputs: Array | None) -> Array:
        return self._needs_when_spread(outputs, self.learned.coded, len(self.learned.mean))

    def _features_to_code(self, d: data) -> Array:
        every = np.arange(d.columns.width)
        chosen = np.isin(every, d.columns.find(self.cate_idx, self.name)) if self.cate_idx else d.columns.categorical
        if self.levels_max:
            chosen |= [len(values) <= self.levels_max for values in categories_of(d.X, every)]
        if not chosen.any():
            message = (
                "code_categorical changes nothing, since no feature is categorical; say which are, as in "
                "code_categorical('cate_idx=[0 3]') or code_categorical('levels_max=10')"
            )
            warnings.warn(message, ClopWarning, stacklevel=2)
        return every[chosen]

    def _folds(self, d: data) -> Array:
        """Not stratified, so that not even a row's fold depends on its label."""
        available = d.rows.design.unit_count
        if available < 2:
            raise ClopValueError(
                "code_categorical: every example is in the same group, and a group is coded from the others' labels; "
                "use one_hot instead"
            )
        return d.rows.design.folds(min(self.folds, available), False, (self.seed or 0,), self.name)

    def _outputs(self, d: data, values: Array) -> data:
        """The data with values[row, coded feature, target] where the coded features stood."""
        coded = self.learned.coded
        if not len(coded):
            return d
        plain, flat = np.setdiff1d(np.arange(d.columns.width), coded), values.reshape(len(d), -1)
        kept = take_columns(d.X, plain)
        X = sparse.hstack([kept, sparse.csr_array(flat)], "csr") if sparse.issparse(kept) else np.hstack([kept, flat])
        source = np.concatenate([plain, np.repeat(coded, values.shape[2])])
        order = np.argsort(source, kind="stable")
        return d.derive(take_columns(X, order), self._columns(d.columns, source[order]))

    def _columns(self, given: Columns, source: Array) -> Columns:
        """The description of the outputs, each of which comes from that input."""
        coded = set(self.learned.coded.tolist())
        columns = replace(given, levels={j: texts for j, texts in given.levels.items() if j not in coded})
        if self.tags.keeps_columns:
            return columns
        endings = [f":{label}" for label in self.learned.target.classes]
        names = [name + end for j, name in enumerate(given.labels()) for end in (endings if j in coded else [""])]
        return replace(columns.take(source), names=np.array(names, dtype=object))


def _room_for_codes(d: data, features: int, targets: int) -> Array:
    what = f"coding {features:,} features of {len(d):,} examples"
    require_memory(len(d) * features * targets, what, "Code fewer of them, with cate_idx.")
    return np.empty((len(d), features, targets))


def _positions(X: Matrix, columns: Array, categories: Sequence[Array]) -> Iterator[Array]:
    each_column = (values for _, block in column_blocks(X, columns) for values in block.T)
    return map(positions_among, categories, each_column, strict=True)
