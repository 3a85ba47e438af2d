"""Textbook tests on class moments, with a permutation tail wherever the textbook is far too kind."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clop.core.dataset import data
from clop.core.fields import choice
from clop.core.learned import Later
from clop.numerics import permutation_tails
from clop.numerics.arrays import Array, Matrix, blocks, by_column, stored, take_columns
from clop.numerics.fdr import best_of
from clop.numerics.thresholds import FAIR_SHARE, FAR_TOO_SMALL, WORTH_CHECKING
from clop.numerics.tuning import HELD_CELLS, SCORING_CELLS


def null_field() -> Any:
    help = "auto mends the table's p-value where it is far too small; table never does"
    return choice("auto", help, ("auto", "table"))


class Test(NamedTuple):
    """Of a statistic that rises with |sum(x y)|."""

    z: Array  # roughly its normal equivalent
    table: Callable[[], Array]  # the two-sided p-values


def student_test(t: Array, freedom: Array) -> Test:
    def table() -> Array:
        from scipy.special import stdtr

        if np.size(freedom) == 1 and len(np.unique(t[:256])) < 0.8 * len(t[:256]):  # sparse data repeats its statistics
            distinct, which = np.unique(t, return_inverse=True)
            return 2 * stdtr(np.ravel(freedom)[0], -distinct)[which]
        return 2 * stdtr(freedom, -t)

    return Test(t, table)


def normal_test(z: Array) -> Test:
    def table() -> Array:
        from scipy.special import ndtr

        return 2 * ndtr(-z)

    return Test(z, table)


def anova_test(F: Array, groups: Array, count: Array) -> Test:
    def table() -> Array:
        from scipy.special import fdtrc

        return fdtrc(groups - 1, count - groups, F)

    return Test(1.2 * np.sqrt(F), table)


def pvalues_of(tests: list[Test], null: str, d: data) -> Later:
    """For the best of the tests; 1 where there are no degrees of freedom."""

    def table() -> Array:
        return best_of([np.nan_to_num(test.table(), nan=1.0) for test in tests])

    tails = None if null == "table" else _tail_method(d)
    if tails is None:
        return Later(table)
    suspects = np.flatnonzero((best([test.z for test in tests]) > WORTH_CHECKING) & ~d.constant)
    each = stored(d.X).size / d.columns.width

    def tails_of(source: Matrix, columns: Array) -> Array:
        source = by_column(source)
        parts = (take_columns(source, columns[part]) for part in blocks(len(columns), each, 2 * SCORING_CELLS))
        return np.concatenate([np.zeros(0), *(tails(part.astype(np.float64)) for part in parts)])

    # Few suspects are set aside until somebody wants p-values; many are dealt with now rather than copied.
    if each * len(suspects) > HELD_CELLS:
        ready = tails_of(d.X, suspects)
        return Later(lambda: with_tails(table(), suspects, ready))
    held = take_columns(d.X, suspects)
    return Later(lambda: with_tails(table(), suspects, tails_of(held, np.arange(len(suspects)))))


def with_tails(pvalues: Array, suspects: Array, tails: Array) -> Array:
    pvalues[suspects] = np.where(tails > FAR_TOO_SMALL * pvalues[suspects], tails, pvalues[suspects])
    return pvalues


def _tail_method(d: data) -> Callable[[Matrix], Array] | None:
    if d.target.kind == "real":
        y = d.y
        return (lambda X: permutation_tails.regression_tails(X, y)) if permutation_tails.is_skewed(y) else None
    codes, sizes = d.rows.codes, d.rows.sizes
    if sizes.min() >= FAIR_SHARE * len(codes) and not d.has_missing:
        return None
    return lambda X: permutation_tails.class_tails(X, codes, len(sizes))


def best(scores: list[Array]) -> Array:
    return scores[0] if len(scores) == 1 else np.max(scores, axis=0)
