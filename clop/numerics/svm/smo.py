"""Sequential minimal optimisation, and the loops over kernel rows that go with it."""

from typing import Any

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import each, greatest, helper, on_demand, where

_STEP = 40_000  # nanoseconds in Python


def _adding_time(out: Array, rows: Array, which: Array, *_: Any) -> float:
    return len(which) * (2000 + len(out))


def _solving_time(K: Array, *_: Any) -> float:
    return len(K) * _STEP


@on_demand(_adding_time)
def add_rows(out: Array, rows: Array, which: Array, weights: Array, start: int) -> None:
    """out += weights @ rows[which, start : start + len(out)], summed in double precision."""
    stop, fours = start + len(out), len(which) // 4 * 4
    for k in range(0, fours, 4):
        a, b = rows[which[k], start:stop], rows[which[k + 1], start:stop]
        c, d = rows[which[k + 2], start:stop], rows[which[k + 3], start:stop]
        wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for j in each(len(out)):
            out[j] += (wa * a[j] + wb * b[j]) + (wc * c[j] + wd * d[j])
    for k in range(fours, len(which)):
        a, wa = rows[which[k], start:stop], weights[k]
        for j in each(len(out)):
            out[j] += wa * a[j]


@on_demand(lambda rows, which, columns: len(which) * (2000 + 2 * len(columns)))
def submatrix(rows: Array, which: Array, columns: Array) -> Array:
    out = np.empty((len(which), len(columns)), dtype=rows.dtype)
    for i in range(len(which)):
        row = rows[which[i]]
        for j in each(len(columns)):
            out[i, j] = row[np.uintp(columns[j])]
    return out


@helper
def _key(score: Any, position: Any, mask: Any) -> Any:
    """Integer maxima vectorise and argmax does not, so the position rides in the low bits of a non-negative score."""
    return np.int32((np.float32(score).view(np.int32) & ~mask) | position)


@on_demand(_solving_time)
def smo(
    K: Array, ridge: Array, beta: Array, gradient: Array, low: Array, high: Array, tol: float, most_steps: int
) -> int:
    """With second-order pair selection (Fan, Chen and Lin 2005). Changes beta and gradient; returns the steps.

    Pairs are chosen in single precision; the steps themselves are exact.
    """
    n, single = len(beta), np.float32
    mask, position = np.int32((2 << int(np.log2(n))) - 1), np.empty(n, dtype=np.int32)
    diagonal = np.empty(n, dtype=np.float32)
    can_rise, can_fall = np.empty(n, dtype=np.float32), np.empty(n, dtype=np.float32)
    scale = np.float64(1e-300)
    for k in range(n):
        scale, position[k] = max(scale, K[k, k] + ridge[k]), k
    for k in range(n):
        diagonal[k] = (K[k, k] + ridge[k]) / scale
        can_rise[k], can_fall[k] = beta[k] < high[k], beta[k] > low[k]
    twice, floor, unit, steepest = 2 / scale, 0.0, 1.0, np.int32(0)
    for step in range(most_steps):
        if step % 16 == 0:
            top, depth = -np.inf, -np.inf
            for m in each(n):
                top = greatest(top, where(can_rise[m] > 0, gradient[m], -np.inf))
                depth = greatest(depth, where(can_fall[m] > 0, -gradient[m], -np.inf))
            if not top + depth > tol:
                return step
            floor, unit, steepest = -depth, 1 / (top + depth), np.int32(0)
            for m in each(n):
                steepest = greatest(
                    steepest, _key(single((gradient[m] - floor) * unit) * can_rise[m], position[m], mask)
                )
        i, best = steepest & mask, np.int32(0)
        first, own, top = K[i], diagonal[i], gradient[i]
        for m in each(n):
            rise = single((top - gradient[m]) * unit)
            curvature = own + diagonal[m] - single(twice * first[m])
            curvature = where(curvature > single(1e-7), curvature, single(1e-7))
            best = greatest(best, _key(rise * abs(rise) * can_fall[m] / curvature, position[m], mask))
        j = best & mask
        if not (can_rise[i] and can_fall[j] and top > gradient[j]):
            continue
        second = K[j]
        bend = max(np.float64(first[i]) + second[j] - 2.0 * np.float64(first[j]) + ridge[i] + ridge[j], 1e-14 * scale)
        room_up, room_down = high[i] - beta[i], beta[j] - low[j]
        move = min((top - gradient[j]) / bend, room_up, room_down)
        beta[i] = high[i] if move == room_up else beta[i] + move
        beta[j] = low[j] if move == room_down else beta[j] - move
        for moved in (i, j):
            can_rise[moved], can_fall[moved] = beta[moved] < high[moved], beta[moved] > low[moved]
        gradient[i] -= move * ridge[i]
        gradient[j] += move * ridge[j]
        steepest = np.int32(0)
        for m in each(n):
            gradient[m] -= move * (np.float64(first[m]) - np.float64(second[m]))
            steepest = greatest(steepest, _key(single((gradient[m] - floor) * unit) * can_rise[m], position[m], mask))
    return most_steps


@on_demand(_solving_time)
def resume(
    K: Array, ridge: Array, beta: Array, target: Array, low: Array, high: Array, tol: float, most_steps: int
) -> float:
    """SMO from a feasible beta, without leaving compiled code. Returns the bias, or NaN if the steps ran out."""
    gradient = target - ridge * beta
    used = np.flatnonzero(beta)
    add_rows(gradient, K, used, -beta[used], 0)
    if smo(K, ridge, beta, gradient, low, high, tol, most_steps) == most_steps:
        return np.nan
    # Free variables' gradients lie between these two, which are within tol.
    return (gradient[beta < high].max() + gradient[beta > low].min()) / 2
