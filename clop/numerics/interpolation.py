"""A smooth function that is slow to evaluate, at many points, from its Chebyshev series."""

from collections.abc import Callable

import numpy as np

from clop.numerics.arrays import Array, blocks
from clop.numerics.tuning import CACHE_CELLS

_TERMS = 23
_ANGLES = np.pi * (np.arange(_TERMS) + 0.5) / _TERMS
_TO_SERIES = np.cos(np.outer(np.arange(_TERMS), _ANGLES)) * 2 / _TERMS  # the first term is halved later


def interpolated(function: Callable[[Array], Array], low: float, high: float, x: Array, tol: float) -> Array | None:
    """At points between low and high; None unless the series has fallen below tol by its end."""
    values = function(low + (high - low) * (np.cos(_ANGLES) + 1) / 2)
    series = _TO_SERIES @ (values - values.mean())
    if not np.abs(series[-2:]).max() < tol:
        return None
    found = np.empty(len(x))
    for part in blocks(len(x), 4, CACHE_CELLS):  # Clenshaw's recurrence; numpy's own allocates at every term
        twice = (x[part] - low) * (4 / (high - low)) - 2
        latest, before, product = np.zeros((3, len(twice)))
        for term in series[:0:-1].tolist():
            np.subtract(np.multiply(twice, latest, out=product), before, out=before)
            before += term
            latest, before = before, latest
        found[part] = twice / 2 * latest - before + (series[0] / 2 + values.mean())
    return found
