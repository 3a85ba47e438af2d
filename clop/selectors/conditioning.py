"""The data as a conditional test needs it: independent rows, and features that a Gaussian model can stand for."""

from typing import NamedTuple

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.observations import Observations
from clop.core.sharing import positions_by
from clop.core.study import NO_FREEDOM
from clop.filters.base import untestable
from clop.numerics.adjustment import codes_of
from clop.numerics.arrays import Array, dense, take_columns
from clop.numerics.bends import bends_of, straightest
from clop.numerics.neighbours import nearest_rows
from clop.numerics.tails.doubts import Shape
from clop.numerics.tallies import Tallies
from clop.numerics.units import in_safe_units

_SKEWED, _FLAT, _MANY = 1.5, 1.8, 0.25  # a skewness, a uniform's kurtosis, and the share of features beyond either
_CLUSTERED, _SAMPLED_ROWS = 0.93, 1000  # a ratio of median distances, which for large Gaussian samples is near 1
_BY_CHANCE = 7  # three errors of that ratio, in deviations over the root of the rows; near rows come in pairs
_FIXED_SUM = 1e-3  # of a feature's range, which allows for proportions that were rounded
_LEAST_FREEDOM = 9  # of ten examples
_RARE = 0.1  # the share of the examples that differ from a feature's commonest value, ...
_FEW = 30  # ... and their number, below both of which a few rows make its correlations


class Straightened(NamedTuple):
    targets: Array  # [class against the rest, example]: residuals, less their curves of single features
    is_bent: bool  # whether they had any


class Standardised(NamedTuple):
    seen: Observations
    columns: Array  # those that vary beyond what the design explains
    X: Array  # their residuals, with mean square 1
    values: Array  # the features themselves, in the same units; only their order counts

    @classmethod
    def of(cls, d: data, who: str) -> Standardised:
        _require_testable(d, who)
        seen = Observations.as_they_are(d) if d.rows.is_plain else Observations.of(d)
        if seen.may_have_own_slopes and np.bincount(codes_of(np.asarray(seen.adjustment.subject))).max() > 2:
            raise ClopValueError(
                f"{who} needs independent examples or pairs, and these groups are series of several labels each; give "
                "one row per subject, such as its slopes, or use significance"
            )
        if seen.adjustment.freedom < _LEAST_FREEDOM:
            raise ClopValueError(
                f"{who}: {seen.adjustment.freedom + 1} independent examples are too few to learn how the features "
                "depend on one another; use significance"
            )
        columns = np.flatnonzero(~seen.d.constant)
        _require_few_rare(seen.d, columns, who, d.rows.is_plain)
        columns = np.setdiff1d(columns, _reference_levels(seen.d, columns))
        values = dense(take_columns(seen.d.X, columns))
        _require_no_fixed_sum(values, seen.adjustment.freedom, who)
        values = in_safe_units(values)
        X = seen.adjustment.residuals(values)
        sizes = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
        if not sizes.all():
            columns, values, X, sizes = columns[sizes > 0], values[:, sizes > 0], X[:, sizes > 0], sizes[sizes > 0]
        X /= sizes
        return cls(seen, columns, X, X if seen.adjustment.is_none else values / sizes)

    def targets(self, X: Array) -> Straightened:
        """Of mean square 1; a real one as its normal scores if those are more nearly linear in X."""
        adjustment, given = self.seen.adjustment, in_safe_units(self.seen.targets)
        scores = straightest(X, given[:, 0], adjustment) if self.seen.d.target.kind == "real" else None
        return Straightened(
            adjustment.contrasts(given if scores is None else scores).T * len(X) ** 0.5, scores is not None
        )

    def straightened(self, knockoffs: Array) -> Straightened:
        """Knockoffs must have their say here too, or the target would be fitted to the features and not to them."""
        X = np.hstack([self.X, knockoffs])
        values = X if self.values is self.X else np.hstack([self.values, self.values - self.X + knockoffs])
        X /= np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
        targets, is_rescored = self.targets(X)
        bends = np.array([bends_of(X, values, y, self.seen.adjustment) for y in targets])
        return Straightened(targets - bends, bool(bends.any()) or is_rescored)

    @property
    def is_far_from_normal(self) -> bool:
        shape = Shape.of_residuals(self.X)
        return bool(((np.abs(shape.skewness) > _SKEWED) | (shape.kurtosis < _FLAT)).mean() > _MANY)

    def is_more_clustered_than(self, knockoffs: Array) -> bool:
        """Whether the examples lie clearly closer to their nearest neighbours than the knockoffs' rows do."""
        some = slice(None, None, 1 + len(knockoffs) // _SAMPLED_ROWS)
        own, theirs = (
            np.linalg.norm(X - X[nearest_rows(X, X, 2, ordered=True)[:, 1]], axis=1)
            for X in (self.X[some], knockoffs[some])
        )
        by_chance = np.median(theirs) - _BY_CHANCE * theirs.std() / len(theirs) ** 0.5
        return bool(np.median(own) < min(_CLUSTERED * np.median(theirs), by_chance))

    def spread_out(self, values: Array, elsewhere: float) -> Array:
        """One value for each column of the data."""
        every = np.full(self.seen.d.columns.width, elsewhere)
        every[self.columns] = values
        return every


def _require_testable(d: data, who: str) -> None:
    if d.provenance.made_from_labels:
        raise untestable(who, d.provenance.made_from_labels)
    if d.provenance.rejected:
        raise ClopValueError(
            f"{who}: these features were chosen with the same labels, so they would all seem needed. Give it all the "
            "features, or drop some without the labels, as variance and Zfilter do"
        )
    if not d.rows.is_plain:
        d.rows.study.require_testable(who)
        if d.rows.study.freedom < 1:
            raise ClopValueError(f"{who}: {NO_FREEDOM}")


def _require_few_rare(d: data, columns: Array, who: str, is_plain: bool) -> None:
    if not len(columns):
        return
    tallies = Tallies.of(take_columns(d.X, columns))
    others = tallies.known - np.maximum.reduceat(tallies.size, tallies.first[:-1])
    least = int(np.ceil(min(_RARE * len(d), _FEW)))
    if (is_rare := others < least).mean() > 0.5:
        are_mostly_zeros = is_plain and ((d.X != 0).sum(axis=0)[columns[is_rare]] < least).all()
        mend = f", as in chain([Zfilter('w_min={least - 1}'), {who}])" * bool(are_mostly_zeros)
        raise ClopValueError(
            f"{who}: {is_rare.sum():,} features, such as {d.columns.labels(columns[is_rare][:1])[0]!r}, have one "
            f"value in all but fewer than {least} independent examples, and no Gaussian model can stand for them. Drop "
            f"those first{mend}, or use significance"
        )


def _require_no_fixed_sum(values: Array, freedom: int, who: str) -> None:
    """With more features than examples no model sees the constraint, and the sparse answer stands."""
    with np.errstate(over="ignore", invalid="ignore"):
        is_fixed = values.size and np.ptp(values.sum(axis=1)) < _FIXED_SUM * np.median(np.ptp(values, axis=0))
    if is_fixed and values.shape[1] < freedom:
        raise ClopValueError(
            f"{who}: every example's features have the same sum, as proportions and clr have, so each follows from "
            "the others and none could be needed. Leave one out as the reference, as d[:, 1:] does"
        )


def _reference_levels(d: data, columns: Array) -> list[int]:
    """The commonest of each category whose indicators follow from one another, so that none could be needed."""
    names = d.columns.labels(columns) if d.columns.names is not None else []
    spelt_out, references = [j for j, name in enumerate(names) if "=" in name], []
    for places in positions_by(spelt_out, lambda j: names[j].partition("=")[0]):
        own = columns[spelt_out][places]
        values = dense(take_columns(d.X, own))
        indicators = (values - values.min(axis=0)) / np.ptp(values, axis=0)
        if len(own) > 1 and (np.abs(indicators.sum(axis=1) - 1) > _FIXED_SUM).mean() < _MANY:  # some may be missing
            references.append(own[indicators.sum(axis=0).argmax()])
    return references
