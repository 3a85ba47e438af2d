"""Foreseeing, from a few moments, where a textbook table is far from the permutation tail."""

from typing import NamedTuple

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.thresholds import (
    DEEPEST_DOUBT,
    DOMINANT_SHARE,
    FAR_OFF,
    HEAVY_CROWD,
    LEAST_CROWD,
    SKEWED_CROWD,
    THIN_COUNT,
    TOLERATED_ERROR,
    WELCH_CLASS,
    WELCH_TAIL,
    WELL_FILLED,
    WORTH_COUNTING,
)


class Shape(NamedTuple):
    skewness: Array
    kurtosis: Array

    @classmethod
    def of_residuals(cls, residuals: Array) -> Shape:
        """Of each column, about 0; missing values are left out. A column of zeros counts as normal."""
        count, residuals = (residuals == residuals).sum(axis=0), np.nan_to_num(residuals)
        squares = residuals * residuals
        second = squares.sum(axis=0)
        squares /= np.maximum(second, 1e-300)
        skewness = np.einsum("ij,ij->j", squares, residuals) * np.sqrt(count / np.maximum(second, 1e-300))
        return cls(skewness, np.where(second > 0, count * np.einsum("ij,ij->j", squares, squares), 3))

    @classmethod
    def of_a_class(cls, share: Array) -> Shape:
        variance = np.maximum(share * (1 - share), 1e-12)
        return cls((1 - 2 * share) / np.sqrt(variance), 1 / variance - 3)

    def jarque_bera(self, count: Array | int) -> Array:
        """Light tails are not held against a table, which they hardly harm."""
        return count * (self.skewness**2 / 6 + np.maximum(self.kurtosis - 3, 0) ** 2 / 24)

    def has_outlier(self, count: Array | int) -> Array:
        """One that makes the sum's distribution two humps, which no series foresees."""
        return self.kurtosis > DOMINANT_SHARE**2 * count

    @property
    def is_skewed_crowd(self) -> bool:
        return len(self.skewness) >= LEAST_CROWD and bool(abs(np.median(self.skewness)) > SKEWED_CROWD)

    def is_heavy_crowd(self, count: int) -> bool:
        normal, error = 3 * (count - 1) / (count + 1), np.sqrt(24 / (count + 25) / max(len(self.kurtosis), 1))
        return len(self.kurtosis) >= LEAST_CROWD and bool(self.kurtosis.mean() > normal + HEAVY_CROWD + 3 * error)


def normal_equivalent(pvalues: Array) -> Array:
    from scipy.special import ndtri

    return np.minimum(-ndtri(pvalues / 2), DEEPEST_DOUBT)


def table_error(z: Array, freedom: Array, feature: Shape, labels: Shape, table_is_normal: bool = False) -> Array:
    """About |log(tail / table)| for a correlation that a table puts at this |z|, by Cramer's series.

    The terms are added by their sizes, so that none hides another.
    """
    freedom = np.maximum(freedom, 1)
    # Student's table already allows for the light tails that shuffling gives to a normal feature.
    excess = np.abs((feature.kurtosis - 3) * (labels.kurtosis - 3) - 6 * table_is_normal) / freedom
    return _error_from_skewness(z, freedom, feature, labels) + excess * z**4 / 24 + z**6 / freedom**2 / 24


def _error_from_skewness(z: Array, freedom: Array, feature: Shape, labels: Shape) -> Array:
    """One side's tail gains what the other's loses, so it cancels at first."""
    gain = feature.skewness * labels.skewness / np.sqrt(freedom) * z**3 / 6
    return np.logaddexp(gain, -gain) - np.log(2)


def lattice_error(z: Array, count: Array, feature: Shape, labels: Shape) -> Array:
    """The same for a class's sum that moves in steps, as of counts: the tail falls by so much in half a step."""
    return z / 2 * np.sqrt(feature.kurtosis * (labels.kurtosis + 3) / count)


def is_welch_doubted(pvalues: Array, smaller: Array, larger: Array) -> Array:
    """Even for normal data: a small class whose variance happens to be low gets the large one's degrees of freedom."""
    return (pvalues < WELCH_TAIL) & (smaller < WELCH_CLASS) & (2 * larger >= 3 * smaller)


def are_tables_doubted(pvalues: Array, by_value: Array, by_class: Array, is_biased: bool = False) -> Array:
    """For chi-squared p-values of count tables with these margins [feature, level].

    The G test and its like are biased, by about Williams's (1976) correction.
    """
    by_value, by_class = (np.where(sizes > 0, sizes, np.nan) for sizes in (by_value, by_class))
    doubted, some = np.zeros(len(pvalues), dtype=bool), np.flatnonzero(pvalues < 0.5)
    margins, count, z = (
        (by_value[some], by_class[some]),
        np.nansum(by_value[some], axis=1),
        normal_equivalent(pvalues[some]),
    )
    rarest, smallest = (np.nanmin(sizes, axis=1) / count for sizes in margins)
    freedom = np.prod([(sizes > 0).sum(axis=1) - 1 for sizes in margins], axis=0)
    value, label, expected = Shape.of_a_class(rarest), Shape.of_a_class(smallest), count * rarest * smallest
    error = (
        table_error(z, count - 1, value, label, table_is_normal=True)
        + lattice_error(z, count, value, label) / freedom**2
    )
    if is_biased:
        williams = np.prod([count * np.nansum(1 / sizes, axis=1) - 1 for sizes in margins], axis=0) / (
            6 * count * freedom
        )
        error += 3 * williams * z * np.sqrt(freedom / 2 + z * z / 4)
    is_worth_it = (pvalues[some] < WORTH_COUNTING) | (expected < 1)  # among single counts, the table is far too wide
    is_bent = _error_from_skewness(z, count, value, label) > np.log(FAR_OFF)
    is_off = np.where(expected < WELL_FILLED, error > TOLERATED_ERROR, is_bent)
    doubted[some] = is_worth_it & (is_off | (expected < THIN_COUNT))
    return doubted


def mended(table: Array, tails: Array) -> Array:
    return np.where((tails > FAR_OFF * table) | (table > FAR_OFF * tails), tails, table)
