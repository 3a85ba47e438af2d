"""The data as a conditional test needs it: independent rows, and features that a Gaussian model can stand for."""

from typing import NamedTuple

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.observations import Observations
from clop.core.study import NO_FREEDOM
from clop.filters.base import untestable
from clop.numerics.adjustment import codes_of
from clop.numerics.arrays import Array, dense, take_columns
from clop.numerics.tallies import Tallies
from clop.numerics.units import in_safe_units

_LEAST_FREEDOM = 9  # of ten examples
_RARE = 0.1  # the share of the examples that differ from a feature's commonest value, ...
_FEW = 30  # ... and their number, below both of which a few rows make its correlations


class Standardised(NamedTuple):
    seen: Observations
    columns: Array  # those that vary beyond what the design explains
    X: Array  # their residuals, with mean square 1

    @classmethod
    def of(cls, d: data, who: str) -> "Standardised":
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
        _require_few_rare(seen.d, columns, who)
        X = seen.adjustment.residuals(in_safe_units(dense(take_columns(seen.d.X, columns))))
        sizes = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
        return cls(seen, columns[sizes > 0], X[:, sizes > 0] / sizes[sizes > 0])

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


def _require_few_rare(d: data, columns: Array, who: str) -> None:
    if not len(columns):
        return
    tallies = Tallies.of(take_columns(d.X, columns))
    others = tallies.known - np.maximum.reduceat(tallies.size, tallies.first[:-1])
    least = int(np.ceil(min(_RARE * len(d), _FEW)))
    if (is_rare := others < least).mean() > 0.5:
        raise ClopValueError(
            f"{who}: {is_rare.sum():,} features have one value in all but a few examples, and no Gaussian model can "
            f"stand for them. Keep the commoner ones first, as in chain([Zfilter('w_min={least - 1}'), {who}]), "
            "or use significance"
        )
