"""The mean targets of the categories of one column."""

import numpy as np

from clop.numerics.arrays import Array


def positions_among(categories: Array, values: Array) -> Array:
    """Each value's position among the sorted categories; one past the last for a value that is new or missing."""
    position = np.searchsorted(categories, values)
    return np.where(np.append(categories, np.nan)[position] == values, position, len(categories))


def category_effects(positions: Array, count: int, targets: Array, shrinkage: float) -> Array:
    """[category, target]: its mean less the mean of all rows. A last row, of zeros, is for unknown categories.

    `shrinkage` is a number of made-up examples at the overall mean that join each category.
    """
    sizes = np.bincount(positions, minlength=count + 1)[:, None]
    sums = np.column_stack([np.bincount(positions, target, minlength=count + 1) for target in targets.T])
    # Both means come from the same sums, so that a lone category has no effect at all, not even by rounding.
    effects = sums / np.maximum(sizes, 1) - sums.sum(axis=0) / len(positions)
    effects *= sizes / np.maximum(sizes + shrinkage, 1)
    effects[count] = 0
    return effects


def cross_fitted_effects(positions: Array, count: int, targets: Array, shrinkage: float, folds: Array) -> Array:
    """[row, target]: the effect of each row's category, worked out from the other folds alone.

    Effects, not means: the mean of the other folds is low exactly where a fold's own is high, and would give it away.
    """
    effects = np.empty(targets.shape)
    for fold in np.unique(folds):
        own = folds == fold
        effects[own] = category_effects(positions[~own], count, targets[~own], shrinkage)[positions[own]]
    return effects
