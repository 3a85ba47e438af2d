"""Textbook tests on means and correlations. Each gives two-sided p-values, and 1 without degrees of freedom."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev

from clop.core.fields import choice
from clop.numerics.arrays import TINY, Array, blocks, ratio
from clop.numerics.tuning import CACHE_CELLS

_MANY = 2000  # p-values, which pay for a polynomial
_KNOTS = np.arange(0, 4.25, 0.25)  # where it may end
_INTERPOLATED_ABOVE = 1e-3
_DEGREE, _NEGLIGIBLE = 22, 1e-13  # of log(p); with very few degrees of freedom its last terms stay larger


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
    """SciPy takes a fifth of a microsecond for each, so many that are near the middle of one curve are interpolated."""
    if not (is_one_curve and statistic.ndim == 1 and len(statistic) > _MANY):
        return np.nan_to_num(tail(statistic), nan=1.0)
    end = _KNOTS[np.count_nonzero(tail(_KNOTS[1:]) > _INTERPOLATED_ABOVE)]
    curve = Chebyshev.interpolate(lambda x: np.log(np.maximum(tail(x), TINY)), _DEGREE, (0, end or 1))
    if not (end and np.abs(curve.coef[-2:]).max() < _NEGLIGIBLE):
        return _tails(tail, statistic, is_one_curve=False)
    found, far = np.empty(len(statistic)), np.flatnonzero(~((statistic > 0) & (statistic <= end)))
    for part in blocks(len(found), 4, CACHE_CELLS):
        found[part] = np.exp(np.minimum(curve(np.fmin(statistic[part], end)), 0))
    found[far] = 1.0
    far = far[statistic[far] != 0]
    found[far] = _tails(tail, statistic[far], is_one_curve=False)
    return found


def variance_ratio(explained: Array, residual: Array, rank: Array | int, freedom: Array | int) -> Array:
    """The F statistic."""
    return ratio(explained / np.maximum(rank, 1), residual / np.maximum(freedom, 1))


def best(scores: Any) -> Array:
    return scores[0] if len(scores) == 1 else np.max(scores, axis=0)
