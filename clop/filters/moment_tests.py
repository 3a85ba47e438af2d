"""Textbook tests on means and correlations. Each gives two-sided p-values, and 1 without degrees of freedom."""

from typing import Any

import numpy as np

from clop.core.fields import choice
from clop.numerics.arrays import Array, ratio


def null_field() -> Any:
    help = "auto gives the permutation p-value where the table's is far from it; table never does"
    return choice("auto", help, ("auto", "table"))


def student_test(t: Array, freedom: Array) -> Array:
    from scipy.special import stdtr

    if np.size(freedom) == 1 and len(np.unique(t[:256])) < 0.8 * len(t[:256]):  # sparse data repeats its statistics
        distinct, which = np.unique(t, return_inverse=True)
        return np.nan_to_num(2 * stdtr(np.ravel(freedom)[0], -distinct)[which], nan=1.0)
    return np.nan_to_num(2 * stdtr(freedom, -t), nan=1.0)


def normal_test(z: Array) -> Array:
    from scipy.special import ndtr

    return 2 * ndtr(-z)


def anova_test(F: Array, rank: Array, freedom: Array) -> Array:
    from scipy.special import fdtrc

    return student_test(np.sqrt(F), freedom) if np.all(rank <= 1) else np.nan_to_num(fdtrc(rank, freedom, F), nan=1.0)


def variance_ratio(explained: Array, residual: Array, rank: Array | int, freedom: Array | int) -> Array:
    """The F statistic."""
    return ratio(explained / np.maximum(rank, 1), residual / np.maximum(freedom, 1))


def best(scores: Any) -> Array:
    return scores[0] if len(scores) == 1 else np.max(scores, axis=0)
