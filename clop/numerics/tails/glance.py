"""One pass over dense columns that shows which of them look normal, so that they need no sorting."""

from typing import NamedTuple

import numpy as np

from clop.numerics.arrays import Array, Matrix, blocks, dense
from clop.numerics.compiling import each, on_demand
from clop.numerics.tails.doubts import Shape
from clop.numerics.thresholds import LUMP
from clop.numerics.tuning import BLOCK_CELLS
from clop.numerics.units import are_unsafe

_LAGS = 5  # rows above it, with which a value is compared
_WIDTH = 2048  # columns whose sums stay in a core's own cache
_BLURRED = 1e-20  # of the squared mean: squares below it are mostly the mean's rounding


class Glance(NamedTuple):
    shape: Shape  # of the residuals from the classes' means; NaN where that takes more care
    may_be_lumpy: Array

    @classmethod
    def at(cls, X: Matrix, codes: Array, means: Array) -> Glance:
        (count, width), codes = X.shape, np.array(codes, dtype=np.intp)
        is_plain = isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.c_contiguous

        def sums_of(part: slice) -> Array:
            block, start = (X, part.start) if is_plain else (np.ascontiguousarray(dense(X[:, part])), 0)
            return _residual_sums(block, start, codes, means[:, part].copy())

        parts = blocks(width, 1, _WIDTH if is_plain else min(_WIDTH, BLOCK_CELLS // count + 1))
        second, third, fourth, repeats = np.hstack(list(map(sums_of, parts)))
        with np.errstate(over="ignore"):
            second[are_unsafe(second) | (second < _BLURRED * count * (means * means).max(axis=0))] = np.nan
        shape = Shape(third / second * np.sqrt(count / second), count * fourth / second / second)
        # Of a lump's values, at most one in _LAGS + 1 rows can be further than _LAGS from the one before.
        return cls(shape, repeats >= max(LUMP * count - np.ceil(count / (_LAGS + 1)), 1))


@on_demand(lambda X, start, codes, means: len(X) * (10_000 + 4 * means.shape[1]))
def _residual_sums(X: Array, start: int, codes: Array, means: Array) -> Array:
    """Of the second, third and fourth powers, and the number of values that repeat one just above."""
    sums, stop = np.zeros((4, means.shape[1])), start + means.shape[1]
    second, third, fourth, repeats = sums[0], sums[1], sums[2], sums[3]
    for i in range(len(X)):
        row, mean = X[i, start:stop], means[codes[i]]
        for j in each(len(row)):
            residual = row[j] - mean[j]
            square = residual * residual
            second[j] += square
            third[j] += square * residual
            fourth[j] += square * square
        if len(X) > _LAGS:  # the first rows are compared with the last
            a, b, c = X[i - 1, start:stop], X[i - 2, start:stop], X[i - 3, start:stop]
            d, e = X[i - 4, start:stop], X[i - 5, start:stop]
            for j in each(len(row)):
                x = row[j]
                repeats[j] += (x == a[j]) | (x == b[j]) | (x == c[j]) | (x == d[j]) | (x == e[j])
        else:
            repeats += 1
    return sums
