"""Textbook p-values, replaced by a permutation tail where the textbook is far too kind."""

from collections.abc import Callable

import numpy as np

from clop.core.dataset import data
from clop.core.fields import choice
from clop.core.learned import Later
from clop.filters.base import Filter
from clop.numerics import permutation_tails
from clop.numerics.arrays import Array, Matrix, blocks, by_column, stored, take_columns

FAR_TOO_SMALL = 1.5  # a table's p-value stands unless the permutation tail is more than this many times larger
WORTH_CHECKING = 1.6  # the |z| below which a p-value is too large to matter
_HELD_CELLS = 1 << 22


class Tabulated(Filter, abstract=True):
    null: str = choice(
        "auto", "auto mends the table's p-value where it is far too small; table never does", ("auto", "table")
    )

    @classmethod
    def gives_pvalues(cls) -> bool:
        return True

    def guarded(self, d: data, table: Callable[[], Array], z: Array) -> Later:
        """The p-values of a statistic that rises with |sum(x y)|; `z` is roughly its normal equivalent."""
        tails = None if self.null == "table" else _tail_method(d)
        if tails is None:
            return Later(table)
        suspects = np.flatnonzero((z > WORTH_CHECKING) & ~d.constant)
        X, is_small = d.X, stored(d.X).size * len(suspects) <= _HELD_CELLS * d.columns.width
        held = take_columns(X, suspects) if is_small else None
        each = stored(X).size / d.columns.width

        def tails_of(source: Matrix, columns: Array) -> Array:
            source = by_column(source)
            parts = (take_columns(source, columns[part]) for part in blocks(len(columns), each, 1 << 19))
            return np.concatenate([np.zeros(0), *(tails(part.astype(np.float64)) for part in parts)])

        # Few suspects are set aside until somebody wants p-values; many are dealt with now rather than copied.
        ready = None if is_small else tails_of(X, suspects)
        return Later(
            lambda: mended(table(), suspects, tails_of(held, np.arange(len(suspects))) if ready is None else ready)
        )


def mended(pvalues: Array, suspects: Array, tails: Array) -> Array:
    pvalues[suspects] = np.where(tails > FAR_TOO_SMALL * pvalues[suspects], tails, pvalues[suspects])
    return pvalues


def _tail_method(d: data) -> Callable[[Matrix], Array] | None:
    if d.target.kind == "real":
        y = d.y
        return (lambda X: permutation_tails.regression_tails(X, y)) if permutation_tails.is_skewed(y) else None
    codes = d.rows.codes
    sizes = np.bincount(codes)
    if sizes.min() >= permutation_tails.FAIR_SHARE * len(codes) and not d.has_missing:
        return None
    return lambda X: permutation_tails.class_tails(X, codes, len(sizes))


def student_tail(t: Array, freedom: Array | float) -> Array:
    """Two-sided; 1 where there are no degrees of freedom."""
    from scipy.special import stdtr

    if np.size(freedom) == 1 and len(np.unique(t[:256])) < 0.8 * len(t[:256]):  # sparse data repeats its statistics
        distinct, which = np.unique(t, return_inverse=True)
        return np.nan_to_num(2 * stdtr(np.ravel(freedom)[0], -distinct), nan=1.0)[which]
    return np.nan_to_num(2 * stdtr(freedom, -t), nan=1.0)
