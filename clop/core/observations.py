"""The data as a test sees it: one row per independent observation, and what must be adjusted for."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.rows import Rows
from clop.core.shuffles import Shuffles
from clop.core.study import targets_of
from clop.numerics.adjustment import Adjustment, by_missing_pattern
from clop.numerics.arrays import (
    EPS,
    Array,
    Matrix,
    column_blocks,
    dense,
    read_only,
    require_memory,
    scale_rows,
    take_columns,
    with_values,
    without_rounding_noise,
)
from clop.numerics.lazy_matrix import nonzero_counts
from clop.numerics.linear_model import Fit, fit_each
from clop.numerics.moments import class_moments
from clop.numerics.random_slopes import SubjectFit, fit_by_subject
from clop.numerics.units import Units, in_safe_units

_WEIGHING_FEATURES = 500


class Observations(NamedTuple):
    d: data  # with neither groups nor covariates
    adjustment: Adjustment

    @classmethod
    def as_they_are(cls, d: data) -> Observations:
        return cls(d, Adjustment.none(len(d)))

    @classmethod
    def of(cls, d: data, every_row: bool = False) -> Observations:
        study = d.rows.study if every_row else d.rows.study.evened
        rows = Rows(len(study.source), d.target, d.rows.positive, read_only(d.rows.labels[study.source]))
        seen = cls(_means(d, study.members).with_rows(rows), study.adjustment)
        if seen.adjustment.between is None:
            return seen
        return seen._replace(adjustment=seen.adjustment.weighed_by(seen._some_features(), seen.targets))

    def _some_features(self) -> Array:
        numbers = np.flatnonzero(~self.d.constant & ~self.d.columns.categorical)
        X = dense(take_columns(self.d.X, numbers[:: 1 + len(numbers) // _WEIGHING_FEATURES]))
        return in_safe_units(X[:, ~np.isnan(X).any(axis=0)])

    def precision_of_parts(self) -> tuple[Array, Array, Array]:
        return self.adjustment.precision_of_parts(self._some_features(), self.targets)

    def parts(self) -> list[Observations]:
        """The comparisons within subjects and between them, as far as each can be tested alone."""
        parts = []
        for rows in (~np.asarray(self.adjustment.between), np.asarray(self.adjustment.between)):
            adjustment = replace(self.adjustment.of_rows(rows), between=None)
            if 0 < adjustment.tested(self.targets[rows]).shape[1] < adjustment.freedom:
                d = self.d[rows]
                parts.append(Observations(d.with_rows(d.rows.for_training(None, "a test")), adjustment))
        is_one_series = len(parts) == 2 and not np.ptp(np.asarray(parts[0].adjustment.subject))
        return parts[is_one_series:]  # a single subject's slope may be its own

    @property
    def shuffles(self) -> Shuffles:
        return Shuffles(self.d.y, self.d.target.kind == "real", self.adjustment)

    @property
    def targets(self) -> Array:
        is_real = self.d.target.kind == "real"
        return targets_of(self.d.y if is_real else self.d.rows.codes, len(self.d.target.classes))

    def fit(self) -> Fit:
        d = self.d
        if d.target.kind == "real" or not self.adjustment.is_none:
            return fit_each(d.X, np.flatnonzero(~d.constant), self.targets, self.adjustment)
        return Fit.of_classes(class_moments(d.X, d.rows.codes, len(d.target.classes), d.has_missing, pooled=True))

    @property
    def may_have_own_slopes(self) -> bool:
        """With two classes a subject has one difference, and any test of pairs counts subjects already."""
        subject = self.adjustment.subject
        return subject is not None and self.d.target.kind != "two" and 1 < len(np.unique(subject)) < len(subject)

    def fit_by_subject(self, tames: bool = False) -> SubjectFit:
        return fit_by_subject(
            self.d.X, np.flatnonzero(~self.d.constant), self.targets, self.adjustment, self.fit(), tames
        )

    def matched(self) -> Observations:
        return self._replace(adjustment=self.adjustment.matched(self.targets))

    def for_probes(self) -> Observations:
        """As any score may be given them, linear or not."""
        if self.adjustment.is_none:
            return self
        return self.matched().adjusted(sparse_too=bool(self.adjustment.moving.size))

    def adjusted(self, sparse_too: bool) -> Observations:
        """With residuals in place of the numeric features. Each keeps its least value, for scores that need counts.

        Unless `sparse_too`, features that are mostly 0 stay as they are: shuffling within strata is enough for them.
        """
        d, is_adjusted = self.d, ~self.d.constant & ~self.d.columns.categorical
        if not sparse_too:
            is_adjusted &= 2 * nonzero_counts(d.X) > len(d)
        if self.adjustment.is_none or not is_adjusted.any():
            return self
        require_memory(
            2 * len(d) * int(is_adjusted.sum()), "adjusting the features", "Drop the rarest first, with Zfilter."
        )
        pieces = [
            with_same_least(block, self.adjustment) for _, block in column_blocks(d.X, np.flatnonzero(is_adjusted))
        ]
        if sparse.issparse(d.X) and not is_adjusted.all():
            joined = sparse.hstack([d.X[:, ~is_adjusted], *map(sparse.csr_array, pieces)], format="csr")
            return self._replace(d=d.derive(joined[:, np.argsort(np.argsort(is_adjusted, kind="stable"))]))
        X = np.array(dense(d.X))
        X[:, is_adjusted] = np.hstack(pieces)
        return self._replace(d=d.derive(X))


def with_same_least(block: Array, adjustment: Adjustment, keep_spread: bool = False) -> Array:
    """The columns' residuals, shifted to their former least values and perhaps stretched to their former spreads."""
    units = Units.of(block)
    block, adjusted = units.measure(block), np.full(block.shape, np.nan)
    for columns, rows in by_missing_pattern(block):
        before = block[np.ix_(rows, columns)]
        left = adjustment.of_rows(rows).residuals(before)
        if keep_spread:
            left *= before.std(axis=0) / np.maximum(left.std(axis=0), 1e-300)
        step = np.maximum(np.abs(left).max(axis=0), 1e-200) * 2.0**-36  # so that residuals that are equal in theory tie
        left = np.round(left / step) * step
        adjusted[np.ix_(rows, columns)] = left - left.min(axis=0) + before.min(axis=0)
    return adjusted * units.unit + units.origin


def _means(d: data, members: sparse.csr_array) -> data:
    """The mean of each observation's known values; of more than two categories, the commonest."""
    sizes, first = np.diff(members.indptr), members.indices[members.indptr[:-1]]
    if (sizes == 1).all():
        is_same = np.array_equal(first, np.arange(len(d)))
        return d if is_same else d.derive(d.X[first], complete=not d.has_missing)
    if sparse.issparse(d.X) and not d.has_missing and not d.columns.levels:
        X = scale_rows(members @ d.X, 1 / sizes)
        X.sort_indices()
        return d.derive(with_values(X, without_rounding_noise(X.data)), complete=True)
    pieces: list[Matrix] = []
    levels = dict(d.columns.levels)
    for columns, block in column_blocks(d.X, np.arange(d.columns.width)):
        means = _block_means(block, members, first, d.has_missing)
        for j in np.flatnonzero(d.columns.categorical[columns]):
            categories = np.unique(block[~np.isnan(block[:, j]), j])
            if len(categories) > 2:
                means[:, j] = _commonest(block[:, j], categories, members)
            elif not np.isin(means[:, j], categories).all():
                del levels[int(columns[j])]
        pieces.append(sparse.csr_array(means) if sparse.issparse(d.X) else means)
    X = sparse.hstack(pieces, format="csr") if sparse.issparse(d.X) else np.hstack(pieces)
    return d.derive(X, replace(d.columns, levels=levels))


def _block_means(block: Array, members: sparse.csr_array, first: Array, has_missing: bool) -> Array:
    counts = members @ (1.0 * (block == block)) if has_missing else np.diff(members.indptr)[:, None]
    means = members @ (np.nan_to_num(block) if has_missing else block) / np.where(counts > 0, counts, np.nan)
    # Equal values must keep their value exactly, or ranks would tell the groups' sizes apart by their rounding.
    return np.where(np.abs(means - block[first]) <= EPS * counts * np.abs(means), block[first], means)


def _commonest(values: Array, categories: Array, members: sparse.csr_array) -> Array:
    rows = np.flatnonzero(values == values)
    entries = np.ones(len(rows)), (rows, np.searchsorted(categories, values[rows]))
    counts = members @ sparse.csr_array(entries, shape=(len(values), len(categories)))
    counts.sort_indices()
    return np.where(np.diff(counts.indptr) > 0, categories[np.ravel(counts.argmax(axis=1))], np.nan)
