"""One form for every permutation test: a feature's values are dealt to the labels, and a statistic is summed up.

Equal values, and equal labels, are listed once with their number. A value that meets a label adds value * score to a
few cells. The statistic is the sum over the cells of weight * (content - expected)^2, or of another divergence of
counts, plus bonus * label_bonus for each meeting. Values of 0 add nothing, so a sparse feature costs only its entries.
"""

from typing import NamedTuple

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.thresholds import TIE

# Divergences, by their power in Cressie and Read's (1984) family. Near the expected count, each is about its square.
SQUARE, LIKELIHOOD_RATIO, FREEMAN_TUKEY = 1.0, 0.0, -0.5
_DRIFT = 1e-13  # what rounding leaves in a running statistic of about 1


class Values(NamedTuple):
    """Each feature's distinct values, stratum by stratum."""

    first: Array  # where each feature's values begin, and the end
    value: Array
    size: Array
    stratum: Array
    cell: Array  # in a count table, where this level's cells begin; level 0 holds whatever the others leave
    bonus: Array


class Labels(NamedTuple):
    """The distinct labels, stratum by stratum. A first axis of features may have length 1."""

    size: Array  # [feature, label]
    score: Array  # [feature, label, cell]
    bonus: Array  # [feature, label]
    first: Array  # where each stratum's labels begin, and the end
    cell: Array  # where a label's cells begin


class Problems(NamedTuple):
    """Of fixed types, so that the loops are compiled once."""

    values: Values
    labels: Labels
    weight: Array  # [feature, cell]
    expected: Array  # [feature, cell]
    divergence: float
    threshold: Array  # the observed statistic, less enough for a tie to count


def _reals(given: Array | float, like: Array | None = None) -> Array:
    return np.array(given if like is None else np.broadcast_to(given, like.shape), dtype=np.float64, order="C")


def _whole(given: Array | int, like: Array | None = None) -> Array:
    return np.array(given if like is None else np.broadcast_to(given, like.shape), dtype=np.int64, order="C")


def values_of(
    first: Array,
    value: Array,
    size: Array | int,
    stratum: Array | int = 0,
    cell: Array | int = 0,
    bonus: Array | float = 0,
) -> Values:
    whole = (_whole(given, value) for given in (size, stratum, cell))
    return Values(_whole(first), _reals(value), *whole, _reals(bonus, value))  # type: ignore[call-arg]


def labels_of(
    size: Array, score: Array, stratum: Array | None = None, cell: Array | int = 0, bonus: Array | float = 0
) -> Labels:
    first = np.array([0, size.shape[1]]) if stratum is None else np.searchsorted(stratum, np.arange(stratum[-1] + 2))
    return Labels(_whole(size), _reals(score), _reals(bonus, size), _whole(first), _whole(cell, size[0]))


def problems_of(
    values: Values,
    labels: Labels,
    weight: Array,
    observed: Array,
    expected: Array | float = 0,
    divergence: float = SQUARE,
    magnitude: Array | None = None,
) -> Problems:
    """`magnitude` is that of the statistic's terms, if they cancel."""
    slack = TIE * np.abs(observed if magnitude is None else magnitude) + _DRIFT
    return Problems(values, labels, _reals(weight), _reals(expected, weight), divergence, _reals(observed - slack))
