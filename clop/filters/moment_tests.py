"""Textbook tests on means and correlations. Each gives two-sided p-values, and 1 without degrees of freedom."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clop.core.fields import choice
from clop.numerics.arrays import TINY, Array, ratio
from clop.numerics.interpolation import interpolated

_MANY = 1000  # p-values, which pay for a polynomial
_KNOTS, _MIDDLE_ABOVE = np.arange(0, 4.25, 0.25), 1e-3  # where the first stretch may end, and the p-value there
_NEGLIGIBLE = 1e-13  # in log(p)


def null_field() -> Any:
    help = "auto gives the permutation p-value where the table's is far from it; table never does"
    return choice("auto", help, ("auto", "table"))


def student_test(t: Array, freedom: Array) -> Array:
    from scipy.special import stdtr

    return _tails(lambda t: 2 * stdtr(freedom, -t), t, is_one_curve=np.size(freedom) == 1)


def normal_test(z: Array) -> Array:
    from scipy.special import ndtr

    return 2 * ndtr(-z)


def anova_test(F: Array, rank: Array, freedom: Array) -> Array:
    from scipy.special import fdtrc

    if np.all(rank <= 1):
        return student_test(np.sqrt(F), freedom)
    return _tails(lambda root: fdtrc(rank, freedom, root * root), np.sqrt(F), np.size(freedom) == np.size(rank) == 1)


def _tails(tail: Callable[[Array], Array], statistic: Array, is_one_curve: bool) -> Array:
    """SciPy takes a fifth of a microsecond for each, so where many lie on one stretch of a curve it is interpolated."""
    if not (is_one_curve and statistic.ndim == 1 and len(statistic) > _MANY):
        return np.nan_to_num(tail(statistic), nan=1.0)
    found, is_left = np.ones(len(statistic)), statistic != 0
    middle = _KNOTS[np.count_nonzero(tail(_KNOTS[1:]) > _MIDDLE_ABOVE)]
    for low, high in ((0, middle), (middle, 3 * middle)):
        some = np.flatnonzero((statistic > low) & (statistic <= high))
        if len(some) > _MANY / 2:
            logs = interpolated(lambda x: np.log(np.maximum(tail(x), TINY)), low, high, statistic[some], _NEGLIGIBLE)
            if logs is not None:
                found[some], is_left[some] = np.exp(np.minimum(logs, 0)), False
    found[is_left] = _tails(tail, statistic[is_left], is_one_curve=False)
    return found


def variance_ratio(explained: Array, residual: Array, rank: Array | int, freedom: Array | int) -> Array:
    """The F statistic."""
    return ratio(explained / np.maximum(rank, 1), residual / np.maximum(freedom, 1))


def best(scores: Any) -> Array:
    return scores[0] if len(scores) == 1 else np.max(scores, axis=0)
