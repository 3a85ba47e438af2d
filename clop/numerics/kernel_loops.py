"""The Gaussian kernel as a compiled loop."""

import numpy as np
from numba import types
from numba.extending import overload

from clop.numerics.arrays import Array
from clop.numerics.compiling import compiled


def _exp(x: float) -> float:
    """exp of a non-positive number, as a polynomial that the compiler can vectorise, unlike the C library's."""
    raise NotImplementedError


@overload(_exp, inline="always")
def _exp_by_precision(x):  # type: ignore[no-untyped-def]
    single, whole = np.float32, np.int32

    def exp32(x):  # type: ignore[no-untyped-def]
        x = x if x > single(-80) else single(-80)
        x = x if x < single(0) else single(0)
        n = np.rint(x * single(1.442695040888963))
        r = x - n * single(0.6931471805599453)
        p = single(1 / 720) + r * single(1 / 5040)
        p = single(1 / 6) + r * (single(1 / 24) + r * (single(1 / 120) + r * p))
        p = single(1) + r * (single(1) + r * (single(0.5) + r * p))
        return p * whole((whole(n) + 127) << 23).view(np.float32)

    def exp64(x):  # type: ignore[no-untyped-def]
        x = x if x > -600.0 else -600.0
        x = x if x < 0.0 else 0.0
        n = np.rint(x * 1.4426950408889634)
        r = x - n * 0.6931471805599453
        r2 = r * r
        even = 1 / 720 + r2 * (1 / 40320 + r2 * (1 / 3628800 + r2 * (1 / 479001600)))
        odd = 1 / 120 + r2 * (1 / 5040 + r2 * (1 / 362880 + r2 * (1 / 39916800)))
        p = 1 + r2 * (1 / 2 + r2 * (1 / 24 + r2 * even)) + r * (1 + r2 * (1 / 6 + r2 * odd))
        return p * np.int64((np.int64(whole(n)) + 1023) << 52).view(np.float64)

    return exp32 if x == types.float32 else exp64


@compiled
def gaussian_in_place(products: Array, left: Array, right: Array, twice_gamma: float) -> None:
    """products[i, j] becomes exp(twice_gamma * products[i, j] - left[i] - right[j])."""
    for i in range(products.shape[0]):
        row, own = products[i], left[i]
        for j in range(len(row)):
            row[j] = _exp(twice_gamma * row[j] - own - right[j])
