"""The ROC curve and the areas under it."""

import numpy as np

from clop.numerics.arrays import Array


def positives_above(outputs: Array, positive: Array) -> Array:
    """For each negative, from the highest output down, the share of positives above it; ties count half."""
    highs, lows = np.sort(outputs[positive]), np.sort(outputs[~positive])[::-1]
    below = np.searchsorted(highs, lows, "left") + np.searchsorted(highs, lows, "right")
    return (len(highs) - below / 2) / len(highs)


def roc_points(outputs: Array, positive: Array) -> tuple[Array, Array]:
    """The false and true positive rates at each distinct threshold, from (0, 0) to (1, 1)."""
    order = np.argsort(-outputs, kind="stable")
    last_of_ties = np.append(np.diff(outputs[order]) != 0, True)
    false, true = (np.append(0, np.cumsum(side[order])[last_of_ties]) / side.sum() for side in (~positive, positive))
    return false, true


def rates_sigma(rates: Array, sizes: Array) -> float:
    """The standard error of the mean of independent binomial rates."""
    return float(np.sqrt((rates * (1 - rates) / sizes).sum()) / len(rates))
