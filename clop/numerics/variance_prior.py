"""A scaled inverse chi-squared prior for many features' variances, fitted by the moments of their logarithms.

The estimates are those of limma's `squeezeVar` (Smyth 2004; for the trend, Law et al. 2014).
"""

from dataclasses import dataclass, replace

import numpy as np

from clop.numerics.arrays import Array, ratio
from clop.numerics.thresholds import UNLIKE_THE_PRIOR

_FLOOR = 1e-5  # times the median variance: limma's stand-in for less, whose logarithm would swamp the moments
_SPLINE_STEPS = (3, 6, 30)  # the numbers of features at which limma's trend gains a degree of freedom


@dataclass(frozen=True)
class Prior:
    deviation: Array  # per feature; not the variance, which may be beyond a double's range
    freedom: float | Array
    total_freedom: float  # of all the variances; no test can have more

    def without_outliers(self, residual: Array, total: Array, freedom: Array) -> Prior:
        """With no weight for the features whose own deviations it makes very unlikely.

        A narrow one must be so in `total` too: residuals that vanish by chance are what the prior is there to catch.
        """
        from scipy.special import fdtr

        with np.errstate(over="ignore"):
            narrow, wide = (
                fdtr(freedom, np.minimum(self.freedom, 1e9), ratio(own, self.deviation) ** 2)
                for own in (np.maximum(total, residual), residual)
            )
        return replace(self, freedom=np.where(np.minimum(narrow, 1 - wide) < UNLIKE_THE_PRIOR, 0.0, self.freedom))


def fit_prior(log_variance: Array, freedom: Array, usable: Array, means: Array | None = None) -> Prior:
    """From the `usable` features. With their `means`, the prior follows those by a natural cubic spline."""
    from scipy.special import digamma, polygamma

    logs, total = log_variance[usable], float(freedom[usable].sum())
    if np.isfinite(logs).sum() < 2:
        return Prior(np.zeros(len(usable)), 0.0, np.inf)
    middle = np.logaddexp(*np.sort(logs)[[(len(logs) - 1) // 2, len(logs) // 2]]) - np.log(2)
    logs = np.maximum(logs, np.log(_FLOOR) + (middle if np.isfinite(middle) else np.median(logs[np.isfinite(logs)])))
    halves, which = np.unique(freedom[usable] / 2, return_inverse=True)
    unbiased = logs - (digamma(halves) - np.log(halves))[which]
    basis = np.ones((len(usable), 1)) if means is None else _natural_spline(means, usable)
    weights, _, rank, _ = np.linalg.lstsq(basis[usable], unbiased)
    centre = basis @ weights
    excess = ((unbiased - centre[usable]) ** 2).sum() / max(len(logs) - rank, 1) - polygamma(1, halves)[which].mean()
    if excess <= 0:  # the variances differ by chance alone
        pooled = np.logaddexp.reduce(logs) - np.log(len(logs))
        return Prior(np.exp((np.full(len(usable), pooled) if means is None else centre) / 2), np.inf, total)
    half = _inverse_trigamma(excess)
    return Prior(np.exp((centre + digamma(half) - np.log(half)) / 2), 2 * half, total)


def _natural_spline(x: Array, usable: Array) -> Array:
    """A basis with its knots at quantiles of the usable x, held level beyond them."""
    size = min(1 + sum(usable.sum() >= step for step in _SPLINE_STEPS), len(np.unique(x[usable])))
    knots = np.unique(np.quantile(x[usable], np.linspace(0, 1, size)))
    if len(knots) < 2:
        return np.ones((len(x), 1))
    place = (np.clip(np.nan_to_num(x), knots[0], knots[-1]) - knots[0]) / np.ptp(knots)
    # Truncated cubes (Hastie, Tibshirani and Friedman, section 5.2.1), since SciPy's splines are slow to import.
    inner = (knots[:-1] - knots[0]) / np.ptp(knots)
    cubes = np.maximum(place[:, None] - inner, 0) ** 3 / (1 - inner)
    return np.column_stack([np.ones(len(x)), place, cubes[:, :-1] - cubes[:, -1:]])


def _inverse_trigamma(value: float) -> float:
    from scipy.special import polygamma

    x = 0.5 + 1 / value
    for _ in range(200):  # Newton's method on 1 / trigamma, which is nearly linear
        trigamma = polygamma(1, x)
        step = trigamma * (1 - trigamma / value) / polygamma(2, x)
        x += step
        if abs(step) < 1e-10 * x:
            break
    return float(x)
