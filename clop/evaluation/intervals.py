"""Confidence intervals that stay honest with few examples, few groups, or no errors at all."""

from typing import Any, NamedTuple

import numpy as np

from clop.core.errors import ClopValueError
from clop.core.outputs import Results
from clop.evaluation.losses import Folds, checked, default_loss, loss, predictions_of, standard_error
from clop.evaluation.measures import Measure, Predictions, measure_named

_TAIL = 0.025


class Interval(NamedTuple):
    low: float
    high: float

    def __repr__(self) -> str:
        return f"({self.low:.4g}, {self.high:.4g})"


def get_interval(outputs: Any, name: str | None = None) -> Any:
    """(low, high): a 95% interval for a measure, by default the BER or the squared error; a list for several models.

    Rates and areas get Clopper and Pearson's exact interval, for as many independent trials as their variance
    allows and never more than there are examples or groups. Squared correlations get Fisher's, and other losses
    Student's on their logarithm. For `cv` it is that of the held-out outputs, to which repeats add no examples; it
    does not cover how the model would change with other training data.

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
    repeats = [outputs.pooled(repeat) for repeat in range(outputs.repeats)] if isinstance(outputs, Folds) else [outputs]
    parts = [predictions_of(one, name) for one in repeats]
    units = _units(measure, parts[0])
    if measure.scale == "correlation":
        return _of_squared_correlation(value, units)
    # The challenge's error bar for an area is that of a BER, so areas are resampled.
    resampled = measure._replace(sigma=None) if measure.scale == "area" else measure
    error = float(np.mean([standard_error(resampled, part) for part in parts]))
    return _of_loss(value, error, units) if measure.scale == "amount" else _of_rate(value, error, units)


def _units(measure: Measure, predictions: Predictions) -> float:
    """The independent trials that it rests on. Where classes count alike, the small ones decide that."""
    unit = predictions.outputs.rows.design.unit
    if measure.classes is None:
        return len(np.unique(unit))
    sizes = np.array([len(np.unique(unit[predictions.truth == code])) for code in measure.classes(predictions)])
    return min(len(sizes) ** 2 / (1 / sizes).sum(), len(np.unique(unit)))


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
