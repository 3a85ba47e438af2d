"""Confidence intervals that stay honest with few examples, few groups, or no errors at all."""

from typing import Any, NamedTuple

import numpy as np

from clop.core.errors import ClopValueError
from clop.core.outputs import Results, decided_codes
from clop.evaluation.losses import bootstrap_error, checked, default_loss, loss, pooled_predictions, standard_error
from clop.evaluation.measures import Measure, measure_named
from clop.evaluation.predictions import Predictions

_TAIL = 0.025


class Interval(NamedTuple):
    low: float
    high: float

    def __repr__(self) -> str:
        return f"({self.low:.4g}, {self.high:.4g})"


def get_interval(outputs: Any, name: str | None = None) -> Any:
    """(low, high): a 95% interval for a measure, by default the BER or the squared error; a list for several models.

    Rates and areas get Clopper and Pearson's exact interval, for as many independent trials as their variance
    allows and never more than there are examples or groups; so do f1 and mcc, each mapped to a rate. Squared
    correlations get Fisher's, and other losses and 1 - r2 Student's on their logarithm. For `cv` it is that of the
    held-out outputs, to which repeats add no examples; it does not cover how the model would change with other training
    data. Weights add none either, and unequal ones widen it.

    >>> from clop import data
    >>> get_interval(data([[1], [-1]] * 10, [1, -1] * 10), "class_loss")
    (0, 0.1684)
    """
    name = name or default_loss(checked(outputs, "get_interval"))
    if isinstance(checked(outputs, "get_interval"), Results):
        return [get_interval(one, name) for one in outputs]
    measure, value = measure_named(name), loss(outputs, name)
    if np.ndim(value):
        raise ClopValueError(f"get_interval: {name} is not a single number; ask for sensitivity or specificity")
    parts = pooled_predictions(outputs, name)
    if not measure.is_of_the_whole:
        return _around(value, measure, parts)
    # Its mean over small folds is biased, so the interval is the pooled value's, stretched to hold that mean.
    low, high = _around(float(np.mean([measure.of(part) for part in parts])), measure, parts)
    return Interval(min(low, value), max(high, value))


def _around(value: float, measure: Measure, parts: list[Predictions]) -> Interval:
    units = _units(measure, parts[0])
    if measure.scale == "correlation":
        return _of_squared_correlation(value, units)
    error = float(np.mean([_error(measure, part) for part in parts]))
    if measure.scale == "amount":
        return _of_loss(value, error, units)
    if measure.scale == "explained":
        least, most = _of_loss(1 - value, error, units)
        return Interval(1 - most, 1 - least)
    if measure.scale == "agreement":
        low, high = _of_rate((1 + value) / 2, error / 2, units)
        return Interval(2 * low - 1, 2 * high - 1)
    if measure.scale == "overlap" and parts[0].target.kind == "two":
        return _of_f1(value, error, parts[0])
    return _of_rate(value, error, units)


def _error(measure: Measure, predictions: Predictions) -> float:
    if measure.scale == "area":  # the challenge's error bar for an area is that of a BER
        return bootstrap_error(measure, predictions)
    error, has_formula = standard_error(measure, predictions), measure.sigma or measure.per_example
    if has_formula and predictions.weights is not None and np.ptp(predictions.weights):
        return max(error, bootstrap_error(measure, predictions))  # the heavy rows may be those whose losses vary most
    return error


def _units(measure: Measure, predictions: Predictions) -> float:
    """The independent trials that it rests on. Where classes count alike, the small ones decide that."""
    if measure.classes is None:
        return predictions.effective_count()
    sizes = predictions.effective_sizes(measure.classes(predictions))
    # Weights that merely balance the classes must not lower it, so the limit is the plain count.
    return min(len(sizes) ** 2 / (1 / sizes).sum(), predictions.outputs.rows.design.unit_count)


def _of_f1(value: float, error: float, predictions: Predictions) -> Interval:
    """F1 is 2J / (1 + J), where J is the rate of hits among the examples that are positive or are called so."""
    trials = predictions.effective_count((predictions.truth == 1) | (decided_codes(predictions.values) == 1))
    low, high = _of_rate(value / (2 - value), 2 * error / (2 - value) ** 2, trials)
    return Interval(2 * low / (1 + low), 2 * high / (1 + high))


def _of_rate(rate: float, error: float, units: float) -> Interval:
    """Korn and Graubard's (1998) effective number of trials."""
    from scipy.special import betaincinv

    trials = min(units, rate * (1 - rate) / error**2) if error and 0 < rate < 1 else units
    hits, misses = rate * trials, (1 - rate) * trials
    low = betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0.0
    return Interval(float(low), float(betaincinv(hits + 1, misses, 1 - _TAIL)) if misses > 0 else 1.0)


def _of_loss(value: float, error: float, units: float) -> Interval:
    from scipy.special import stdtrit

    if units < 2 or not value:  # a loss that was never seen could be of any size
        return Interval(0.0, np.inf)
    factor = float(np.exp(min(stdtrit(units - 1, 1 - _TAIL) * error * np.sqrt(units / (units - 1)) / value, 700)))
    return Interval(value / factor, value * factor)


def _of_squared_correlation(value: float, units: float) -> Interval:
    from scipy.special import ndtri

    if units <= 3:
        return Interval(0.0, 1.0)
    z, margin = np.arctanh(min(np.sqrt(value), 1 - 1e-16)), ndtri(1 - _TAIL) / np.sqrt(units - 3)
    return Interval(float(np.tanh(max(z - margin, 0)) ** 2), float(np.tanh(z + margin) ** 2))
