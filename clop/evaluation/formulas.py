"""The formulas of the measures, and of the challenge's error bars."""

import numpy as np

from clop.core.errors import ClopValueError
from clop.evaluation.predictions import Predictions, TooAlikeError
from clop.numerics import ranking_quality
from clop.numerics.arrays import HUGE, TINY, Array
from clop.numerics.ranking_quality import positives_above, rates_sigma, roc_area
from clop.numerics.units import common_unit, in_safe_units


def error_rates(p: Predictions) -> Array:
    present = p.present()
    return 1 - p.confusion.diagonal()[present] / p.sizes[present]


def recall(p: Predictions, code: int) -> float:
    p.require_examples_of(code)
    return p.confusion[code, code] / p.sizes[code]


def confusion_matrix(p: Predictions) -> Array:
    if p.target.kind == "many":
        return p.confusion
    p.require_positive_class()
    return p.confusion[::-1, ::-1]


def f1(p: Predictions) -> float:
    """For more classes, the mean over those that occur or are predicted."""
    true_and_predicted = p.sizes + p.confusion.sum(axis=0)
    if p.target.kind == "two":
        p.require_examples_of(1)
    codes = [1] if p.target.kind == "two" else np.flatnonzero(true_and_predicted)
    return float(np.mean(2 * p.confusion.diagonal()[codes] / true_and_predicted[codes]))


def matthews_correlation(p: Predictions) -> float:
    """0 if every example gets the same class."""
    p.present()
    shares = p.confusion / p.sizes.sum()
    true, predicted = shares.sum(axis=1), shares.sum(axis=0)
    if np.count_nonzero(predicted) < 2:
        return 0.0
    spreads = (true @ (1 - true)) * (predicted @ (1 - predicted))
    return float(np.clip((shares.trace() - true @ predicted) / np.sqrt(spreads), -1, 1)) if spreads > 0 else 0.0


def area(p: Predictions) -> float:
    """For more classes, the mean of each against the rest."""
    return float(np.mean([roc_area(*side, p.weights) for side in p.each_against_the_rest()]))


def area_to_50(p: Predictions) -> float:
    p.require_positive_class()
    return roc_area(*p.each_against_the_rest()[0], p.weights, most_false=50)


def average_precision(p: Predictions) -> float:
    sides = p.each_against_the_rest()
    if p.target.kind == "two":
        p.require_positive_class()
    return float(np.mean([ranking_quality.average_precision(*side, p.weights) for side in sides]))


def ber_sigma(p: Predictions) -> float:
    return rates_sigma(error_rates(p), p.effective_sizes(p.present()))


def auc_sigma(p: Predictions) -> float:
    """That of the BER at the best threshold, as in the challenge."""
    if len(p.present()) > 2 or p.values.shape[1] > 1 or set(p.values[:, 0]) == {-1, 1}:
        return ber_sigma(p)
    sensitivity, widths = positives_above(p.values[:, 0], p.truth == 1, p.weights)
    specificity = 1 - (np.cumsum(widths) - widths / 2) / widths.sum()
    best = np.argmax(sensitivity + specificity)
    return rates_sigma(np.array([specificity[best], sensitivity[best]]).clip(0, 1), p.effective_sizes([0, 1]))


def squared_errors(p: Predictions) -> Array:
    """Refused if they all vanish or one overflows, since every model would then seem equally good."""
    residuals = p.residuals
    largest, size = residuals.max(), np.abs(p.numbers).max()
    if largest > HUGE**0.5 or 0 < max(largest, size) < TINY**0.5:
        raise ClopValueError(
            f"{p.who}: errors of {largest:.0e} have no squares in double precision; use the loss 'rmse', or "
            "give the target in other units"
        )
    return (residuals**2).mean(axis=1)


def _root_mean_square(p: Predictions, values: Array) -> float:
    unit = common_unit(values)
    return float(np.sqrt(p.mean((values / unit) ** 2).mean()) * unit)


def root_mean_square_error(p: Predictions) -> float:
    return _root_mean_square(p, p.residuals)


def r_squared(p: Predictions) -> float:
    """For several columns of outputs, the mean over those whose truth varies."""
    varying = np.flatnonzero((p.numbers != p.numbers[0]).any(axis=0))
    if not len(varying):
        raise TooAlikeError(f"{p.who} needs a target that varies, and here it is always {p.labels[0].item()!r}")
    residuals, shifted = p.residuals, p.numbers - p.numbers[0]  # a distant origin would cost the mean its digits
    deviations = shifted - p.mean(shifted)
    ratios = [_root_mean_square(p, residuals[:, j]) / _root_mean_square(p, deviations[:, j]) for j in varying]
    return float(1 - np.mean(np.square(ratios)))


def squared_correlation(p: Predictions) -> float:
    weights = None if p.weights is None else np.repeat(p.weights / p.weights.max(), p.values.shape[1])
    a, b = (in_safe_units(values.ravel()) for values in (p.values, p.numbers))
    a, b = a - np.average(a, weights=weights), b - np.average(b, weights=weights)
    if weights is not None:
        a, b = a * np.sqrt(weights), b * np.sqrt(weights)
    return float((a @ b) ** 2 / (a @ a * (b @ b))) if a.any() and b.any() else 0.0
