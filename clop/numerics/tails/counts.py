"""Permutation tails of statistics of count tables."""

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.tails.problem import labels_of, problems_of, values_of
from clop.numerics.tails.routes import permutation_tails
from clop.numerics.tails.sums import distinct_labels
from clop.numerics.thresholds import FILLED_MARGIN, KNOT_STEP, SMOOTH_FREEDOM


def table_tails(n: Array, observed: Array, divergence: float, class_weight: Array) -> Array:
    """For tables n[feature, value, class], of the sum of class_weight[feature, class] * divergence / expected count."""
    by_value, by_class = -np.sort(-n.sum(axis=2), axis=1), n.sum(axis=1)

    def tails_at(features: Array, statistic: Array) -> Array:
        return _tails(by_value[features], by_class[features], statistic, divergence, class_weight[features])

    # Bins of equal frequency give thousands of features the same margins, so a smooth tail is read off shared knots.
    levels, classes = ((sizes >= FILLED_MARGIN).sum(axis=1) for sizes in (by_value, by_class))
    is_smooth = ((levels - 1) * (classes - 1) >= SMOOTH_FREEDOM) & (2 * levels > np.count_nonzero(by_value, axis=1))
    is_smooth &= by_class.sum(axis=1) - by_class.max(axis=1) >= 3 * FILLED_MARGIN  # or a small class makes it jump
    tails, smooth = np.full(len(n), np.nan), np.flatnonzero(is_smooth)
    if len(smooth):
        knot, along = np.divmod(np.sqrt(observed[smooth]) / KNOT_STEP, 1)
        roots = KNOT_STEP * np.array([knot, knot + 1])
        before, after = np.log(tails_at(np.tile(smooth, 2), roots.ravel() ** 2)).reshape(2, -1)
        falls_evenly = before - after < 1 + 2 * KNOT_STEP * roots[1]  # as it does not near the greatest statistic
        tails[smooth] = np.where(falls_evenly, np.exp(before + along * (after - before)), np.nan)
    if len(rest := np.flatnonzero(np.isnan(tails))):
        tails[rest] = tails_at(rest, observed[rest])
    return tails


def _tails(by_value: Array, by_class: Array, observed: Array, divergence: float, class_weight: Array) -> Array:
    levels, classes = by_value.shape[1], by_class.shape[1]
    keys = np.column_stack([by_value, by_class, np.round(observed, 9)])
    _, distinct, same_as = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    by_value, by_class, count = by_value[distinct], by_class[distinct], len(distinct)
    expected = by_value[:, :, None] * (by_class / by_class.sum(axis=1, keepdims=True))[:, None]
    weight = class_weight[distinct, None] / np.where(expected > 0, expected, np.inf)
    level = np.tile(np.arange(levels), count)
    values = values_of(np.arange(count + 1) * levels, 1.0 * (level > 0), by_value.ravel(), cell=level * classes)
    labels = labels_of(by_class, np.ones((1, classes, 1)), cell=np.arange(classes))
    weight, expected = weight.reshape(count, -1), expected.reshape(count, -1)
    problems = problems_of(values, labels, weight, observed[distinct], expected, divergence)
    return permutation_tails(problems)[same_as.ravel()]


def stratified_tails(sizes: Array, sums: Array, tested: Array, strata: Array) -> Array:
    """Of Pearson's statistic with the classes' residuals, `tested`, in place of the classes; shuffled within strata.

    sizes[feature, stratum, value] counts the rows, and sums[feature, value, column] adds up their rows of `tested`.
    """
    commonest_first = np.argsort(-sizes.sum(axis=1), axis=1, kind="stable")
    sizes = np.take_along_axis(sizes, commonest_first[:, None], axis=2)
    per_level = 1 / np.maximum(sizes.sum(axis=1), 1)
    observed = (per_level * np.take_along_axis((sums * sums).sum(axis=2), commonest_first, axis=1)).sum(axis=1)
    feature, stratum, level = np.nonzero(sizes)
    first, width = np.searchsorted(feature, np.arange(len(sizes) + 1)), tested.shape[1]
    values = values_of(first, 1.0 * (level > 0), sizes[feature, stratum, level], stratum, level * width)
    labels = labels_of(*distinct_labels(tested, strata))
    return permutation_tails(problems_of(values, labels, np.repeat(per_level, width, axis=1), observed))
