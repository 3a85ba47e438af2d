"""The test of general association within strata (Landis, Heyman and Koch 1978), for many features at once."""

import numpy as np

from clop.numerics.adjustment import Adjustment, members_of
from clop.numerics.arrays import Array, blocks
from clop.numerics.count_tables import chi_squared_test
from clop.numerics.tails.counts import stratified_tails
from clop.numerics.tails.doubts import are_tables_doubted, mended
from clop.numerics.tuning import SCORING_CELLS

_MOST_FREEDOM = 200  # of a covariance that is inverted; larger tables go by their permutation tails alone


def mantel_haenszel(levels: Array, classes: Array, adjustment: Adjustment, mends: bool) -> Array:
    """P-values for levels[observation, feature], from 0, against the indicators of the classes."""
    tested, pvalues, counts = adjustment.tested(classes), np.ones(levels.shape[1]), levels.max(axis=0) + 1
    for count in np.unique(counts[counts > 1]) if tested.size else ():
        alike = np.flatnonzero(counts == count)
        for part in blocks(len(alike), (len(levels) + count * tested.shape[1] ** 2) * count, SCORING_CELLS):
            pvalues[alike[part]] = _of_equal_size(levels[:, alike[part]], classes, tested, adjustment, mends)
    return pvalues


def _of_equal_size(levels: Array, classes: Array, tested: Array, adjustment: Adjustment, mends: bool) -> Array:
    (rows, width), count, strata = levels.shape, levels.max() + 1, adjustment.strata
    members, stratum_sizes = members_of(strata), np.bincount(strata)
    tested = tested - (members @ tested / stratum_sizes[:, None])[strata]
    cell = levels + count * np.arange(width)
    sizes: Array = np.bincount(
        (cell * len(stratum_sizes) + strata[:, None]).ravel(), minlength=width * count * len(stratum_sizes)
    )
    sizes = sizes.reshape(width, count, -1).transpose(0, 2, 1)  # [feature, stratum, level]
    sums = np.stack([np.bincount(cell.ravel(), np.repeat(own, width), width * count) for own in tested.T], axis=1)
    # Features and classes have both lost what the covariates explain, which shuffles do not know.
    shuffled_freedom = rows - len(stratum_sizes)
    sums = sums.reshape(width, count, -1) * np.sqrt(max(1 - adjustment.moving.shape[1] / max(shuffled_freedom, 1), 0))
    if sums[0].size > _MOST_FREEDOM:
        return stratified_tails(sizes, sums, tested, strata)

    products = (members @ (tested[:, :, None] * tested[:, None]).reshape(rows, -1)) / np.maximum(stratum_sizes - 1, 1)[
        :, None
    ]
    of_levels = -sizes[..., None] * (sizes / stratum_sizes[:, None])[:, :, None]
    of_levels[:, :, np.arange(count), np.arange(count)] += sizes
    covariance = np.tensordot(of_levels, products.reshape(len(products), *[tested.shape[1]] * 2), (1, 0))
    variances, axes = np.linalg.eigh(covariance.transpose(0, 1, 3, 2, 4).reshape(width, sums[0].size, -1))
    is_free = variances > 1e-9 * variances[:, -1:] + 1e-14
    along = np.einsum("fij,fi->fj", axes, sums.reshape(width, -1))
    table = chi_squared_test((is_free * along**2 / np.where(is_free, variances, 1)).sum(axis=1), is_free.sum(axis=1))
    if mends:
        # Only what varies within a stratum that has several classes counts towards filling the table.
        by_class = members @ classes
        by_value = (sizes * (1 - sizes / stratum_sizes[:, None]))[:, (by_class > 0).sum(axis=1) > 1].sum(axis=1)
        by_class = np.tile((by_class * (1 - by_class / stratum_sizes[:, None])).sum(axis=0), (width, 1))
        by_class *= by_value.sum(axis=1, keepdims=True) / np.maximum(by_class.sum(axis=1, keepdims=True), 1e-300)
        if (doubted := are_tables_doubted(table, by_value, by_class)).any():
            table[doubted] = mended(table[doubted], stratified_tails(sizes[doubted], sums[doubted], tested, strata))
    return table
