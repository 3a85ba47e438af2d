"""Compiled loops of the kernel machines."""

import numpy as np
from numba import types
from numba.extending import overload

from clop.numerics.arrays import Array
from clop.numerics.threads import compiled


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


@compiled
def add_rows(out: Array, rows: Array, which: Array, weights: Array, start: int) -> None:
    """out += weights @ rows[which, start : start + len(out)], summed in double precision."""
    stop, fours = start + len(out), len(which) // 4 * 4
    for k in range(0, fours, 4):
        a, b = rows[which[k], start:stop], rows[which[k + 1], start:stop]
        c, d = rows[which[k + 2], start:stop], rows[which[k + 3], start:stop]
        wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for j in range(len(out)):
            out[j] += wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
    for k in range(fours, len(which)):
        a, wa = rows[which[k], start:stop], weights[k]
        for j in range(len(out)):
            out[j] += wa * a[j]


@compiled
def submatrix(rows: Array, which: Array, columns: Array) -> Array:
    out = np.empty((len(which), len(columns)), dtype=rows.dtype)
    for i in range(len(which)):
        row = rows[which[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uintp(columns[j])]
    return out


@compiled
def _position_of_largest(keys: Array, index_bits: int) -> int:
    # Integer maxima vectorise and argmax does not, so the position rides in the low bits of each non-negative float.
    mask = np.int32((1 << index_bits) - 1)
    best = np.int32(0)
    for k in range(len(keys)):
        key = np.int32((keys[k] & ~mask) | np.int32(k))
        best = key if key > best else best
    return int(best & mask)


@compiled
def smo(
    K: Array, ridge: Array, beta: Array, gradient: Array, low: Array, high: Array, tol: float, most_steps: int
) -> int:
    """Sequential minimal optimisation with second-order pair selection (Fan, Chen and Lin 2005). Returns the steps.

    Pairs are chosen in single precision; the steps themselves are exact.
    """
    n, single = len(beta), np.float32
    index_bits = int(np.log2(n)) + 1
    diagonal = np.empty(n, dtype=np.float32)
    can_rise, can_fall = np.empty(n, dtype=np.float32), np.empty(n, dtype=np.float32)
    scale = 1e-300
    for k in range(n):
        scale = max(scale, K[k, k] + ridge[k])
    for k in range(n):
        diagonal[k] = (K[k, k] + ridge[k]) / scale
        can_rise[k], can_fall[k] = beta[k] < high[k], beta[k] > low[k]
    twice = 2 / scale
    scores = np.empty(n, dtype=np.float32)
    keys = scores.view(np.int32)
    floor, unit = 0.0, 1.0
    for step in range(most_steps):
        if step % 16 == 0:
            top, floor = -np.inf, np.inf
            for k in range(n):
                top = max(top, gradient[k] if can_rise[k] else -np.inf)
                floor = min(floor, gradient[k] if can_fall[k] else np.inf)
            if not top - floor > tol:
                return step
            unit = 1 / (top - floor)
        for k in range(n):
            scores[k] = single((gradient[k] - floor) * unit) * can_rise[k]
        i = _position_of_largest(keys, index_bits)
        first, own, top = K[i], diagonal[i], gradient[i]
        for k in range(n):
            rise = single((top - gradient[k]) * unit)
            curvature = own + diagonal[k] - single(twice * first[k])
            curvature = curvature if curvature > single(1e-7) else single(1e-7)
            scores[k] = rise * abs(rise) * can_fall[k] / curvature
        j = _position_of_largest(keys, index_bits)
        if not (can_rise[i] and can_fall[j] and top > gradient[j]):
            continue
        second = K[j]
        bend = max(np.float64(first[i]) + second[j] - 2.0 * first[j] + ridge[i] + ridge[j], 1e-14 * scale)
        room_up, room_down = high[i] - beta[i], beta[j] - low[j]
        move = min((top - gradient[j]) / bend, room_up, room_down)
        beta[i] = high[i] if move == room_up else beta[i] + move
        beta[j] = low[j] if move == room_down else beta[j] - move
        for k in (i, j):
            can_rise[k], can_fall[k] = beta[k] < high[k], beta[k] > low[k]
        for k in range(n):
            gradient[k] -= move * (np.float64(first[k]) - np.float64(second[k]))
        gradient[i] -= move * ridge[i]
        gradient[j] += move * ridge[j]
    return most_steps


@compiled
def resume(
    K: Array, ridge: Array, beta: Array, target: Array, low: Array, high: Array, tol: float, most_steps: int
) -> float:
    """SMO from a feasible beta, without leaving compiled code. Returns the bias, or NaN if the steps ran out."""
    gradient = target - ridge * beta
    used = np.flatnonzero(beta)
    add_rows(gradient, K, used, -beta[used], 0)
    if smo(K, ridge, beta, gradient, low, high, tol, most_steps) == most_steps:
        return np.nan
    free = (beta > low) & (beta < high)
    return gradient[free].mean() if free.any() else (gradient[beta < high].max() + gradient[beta > low].min()) / 2
