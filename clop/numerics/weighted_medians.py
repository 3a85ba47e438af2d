"""Medians of values that each count as often as their weight says."""

import numpy as np

from clop.numerics.arrays import Array


def middle_values(values: Array, weights: Array) -> tuple[Array, Array]:
    """The lower and the upper median of a vector, or of each column."""
    order = np.argsort(values, axis=0)
    reached = np.cumsum(weights[order], axis=0)
    places = np.array([(reached < reached[-1] / 2).sum(axis=0), (reached <= reached[-1] / 2).sum(axis=0)])
    lower, upper = np.take_along_axis(values, np.take_along_axis(order, places, axis=0), axis=0)
    return lower, upper


def weighted_median(values: Array, weights: Array | None) -> float:
    """It may reorder the values."""
    return float(
        np.median(values, overwrite_input=True) if weights is None else np.mean(middle_values(values, weights))
    )
