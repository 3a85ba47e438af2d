"""The ROC and precision curves, and the areas under them. Weights, if any, are positive."""

import numpy as np

from clop.numerics.arrays import Array


def positives_above(outputs: Array, positive: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """For each negative, from the highest output down: the share of positives above it (ties half), and its weight."""
    highs, lows = outputs[positive], outputs[~positive]
    if weights is None:
        highs, lows = np.sort(highs), np.sort(lows)[::-1]
        below = np.searchsorted(highs, lows, "left") + np.searchsorted(highs, lows, "right")
        return (len(highs) - below / 2) / len(highs), np.ones(len(lows))
    up, down = np.argsort(highs), np.argsort(lows)[::-1]
    so_far = np.append(0, np.cumsum(weights[positive][up]))
    below = so_far[np.searchsorted(highs[up], lows[down], "left")]
    below += so_far[np.searchsorted(highs[up], lows[down], "right")]
    return 1 - below / 2 / so_far[-1], weights[~positive][down]


def roc_area(outputs: Array, positive: Array, weights: Array | None = None, most_false: float = np.inf) -> float:
    """The area under the ROC curve as far as that many false positives, as a share of the greatest possible."""
    shares, widths = positives_above(outputs, positive, weights)
    if weights is None:
        return float(shares[: int(min(most_false, len(shares)))].mean())
    return float(np.average(shares, weights=np.clip(most_false - (np.cumsum(widths) - widths), 0, widths)))


def _called_positive(outputs: Array, positive: Array, weights: Array | None) -> tuple[Array, Array]:
    """The false and the true positives at each distinct threshold, from the highest down."""
    order = np.argsort(-outputs, kind="stable")
    last_of_ties = np.append(np.diff(outputs[order]) != 0, True)
    sides = (side if weights is None else side * weights for side in (~positive, positive))
    false, true = (np.cumsum(side[order])[last_of_ties] for side in sides)
    return false, true


def roc_points(outputs: Array, positive: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """The false and true positive rates at each distinct threshold, from (0, 0) to (1, 1)."""
    false, true = (np.append(0, calls) / calls[-1] for calls in _called_positive(outputs, positive, weights))
    return false, true


def average_precision(outputs: Array, positive: Array, weights: Array | None = None) -> float:
    """The precision at each distinct threshold, weighted by the recall that it adds."""
    false, true = _called_positive(outputs, positive, weights)
    return float(np.average(true / (true + false), weights=np.diff(true, prepend=0)))


def rates_sigma(rates: Array, sizes: Array) -> float:
    """The standard error of the mean of independent binomial rates."""
    return float(np.sqrt((rates * (1 - rates) / sizes).sum()) / len(rates))
