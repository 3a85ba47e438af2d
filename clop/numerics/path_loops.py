"""The compiled walk along a path of penalties: Newton's method on the active features, with one Cholesky factor.

The factor gains and loses a row as features come and go (Osborne et al. 2000). Where the curvature changes, as for the
logistic loss or a ridge, it is renewed only once it stops giving quick convergence.
"""

import math
from typing import NamedTuple

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import compiled

_DAMPING = 1e-11  # of a pivot; a feature that the others explain then takes a long step, which drops one of them
_SLOW = 0.2  # the share of the violation that a step may leave before the factor is renewed
_ROUGHLY = 3000  # times the allowed violation, from which newcomers are looked for
_LONGEST_STEP = 2.0  # in log odds, over which a quadratic still describes the loss


class Walk(NamedTuple):
    """The features are rows of unit length. The first is the intercept's, whose scale is 0."""

    features: Array
    scales: Array  # what a penalty is multiplied by for each
    y: Array
    weights: Array
    is_logistic: bool
    ridge_ratio: float  # the ridge over the 1-norm's penalty
    w: Array
    active: Array  # the first `size` are in the factor, in its order
    factor: Array  # lower triangular
    bends: Array  # the rows' curvatures that it was made with


@compiled
def _dot(a: Array, b: Array, count: int) -> float:
    total = 0.0
    for i in range(np.uintp(count)):
        total += a[i] * b[i]
    return total


@compiled
def _add(out: Array, times: float, a: Array, count: int) -> None:
    for i in range(np.uintp(count)):
        out[i] += times * a[i]


@compiled
def _fill_row(factor: Array, place: int) -> None:
    """Turns a row of the curvature matrix into that of its factor."""
    row = factor[place]
    for k in range(place):
        row[k] = (row[k] - _dot(row, factor[k], k)) / factor[k, k]
    row[place] = math.sqrt(max(row[place] - _dot(row, row, place), _DAMPING * row[place], 1e-300))


@compiled
def _append(walk: Walk, place: int, ridge: float) -> None:
    j = walk.active[place]
    bent = walk.features[j] * walk.bends
    for k in range(place + 1):
        walk.factor[place, k] = _dot(bent, walk.features[walk.active[k]], len(bent))
    walk.factor[place, place] += ridge * walk.scales[j] ** 2
    _fill_row(walk.factor, place)


@compiled
def _renew(walk: Walk, size: int, ridge: float) -> None:
    rooted, roots = np.empty((size, len(walk.y))), np.sqrt(walk.bends)
    for k in range(size):
        own = walk.features[walk.active[k]]
        for i in range(len(roots)):
            rooted[k, i] = own[i] * roots[i]
    curvature = np.dot(rooted, rooted.T)
    for place in range(size):
        for k in range(place + 1):
            walk.factor[place, k] = curvature[place, k]
        walk.factor[place, place] += ridge * walk.scales[walk.active[place]] ** 2
        _fill_row(walk.factor, place)


@compiled
def _remove(walk: Walk, place: int, size: int) -> None:
    """By Givens rotations, a row at a time."""
    factor, cosines, sines = walk.factor, np.empty(size), np.empty(size)
    for i in range(place, size - 1):
        walk.active[i], row = walk.active[i + 1], factor[i]
        for k in range(i + 2):
            row[k] = factor[i + 1, k]
        for k in range(place, i):
            row[k], row[k + 1] = (
                cosines[k] * row[k] + sines[k] * row[k + 1],
                cosines[k] * row[k + 1] - sines[k] * row[k],
            )
        length = math.hypot(row[i], row[i + 1])
        cosines[i], sines[i], row[i] = row[i] / length, row[i + 1] / length, length


@compiled
def _solve(factor: Array, side: Array, size: int) -> None:
    for i in range(size):
        side[i] = (side[i] - _dot(side, factor[i], i)) / factor[i, i]
    for i in range(size - 1, -1, -1):
        side[i] /= factor[i, i]
        _add(side, -side[i], factor[i], i)


@compiled
def _set_residuals(walk: Walk, outputs: Array, residuals: Array, bends: Array) -> None:
    for i in range(len(outputs)):
        fitted = 1 / (1 + math.exp(-outputs[i])) if walk.is_logistic else outputs[i]
        residuals[i] = walk.weights[i] * (walk.y[i] - fitted)
        bends[i] = walk.weights[i] * (max(fitted * (1 - fitted), 1e-9) if walk.is_logistic else 1.0)


@compiled
def _admit(walk: Walk, size: int, signs: Array, slopes: Array, residuals: Array, penalty: float, tol: float) -> int:
    """Adds the features that violate optimality most, and returns the new size; -1 if the factor is full."""
    excess = np.zeros(len(signs))
    for j in range(1, len(signs)):
        if signs[j] == 0:
            slope = _dot(walk.features[j], residuals, len(residuals))
            if abs(slope) > penalty * walk.scales[j] * (1 + tol):
                excess[j] = slope - math.copysign(penalty * walk.scales[j], slope)
    room = len(walk.active) if walk.ridge_ratio else len(residuals) - size
    for _ in range(max(min(room // 2, 4 + size // 4), 1)):
        j = 0
        for k in range(len(excess)):
            j = k if abs(excess[k]) > abs(excess[j]) else j
        if j == 0:
            break
        if size == len(walk.active):
            return -1
        walk.active[size], signs[j], slopes[size], excess[j] = j, math.copysign(1, excess[j]), excess[j], 0.0
        _append(walk, size, penalty * walk.ridge_ratio)
        size += 1
    return size


@compiled
def _take_step(walk: Walk, size: int, signs: Array, step: Array, outputs: Array) -> int:
    """As far as no sign changes; returns the size without the features that have reached 0."""
    w, active, share, change = walk.w, walk.active, 1.0, np.zeros(len(outputs))
    for k in range(1, size):
        if step[k] * signs[active[k]] < 0:
            share = min(share, -w[active[k]] / step[k])
    for k in range(size if share else 0):
        _add(change, step[k], walk.features[active[k]], len(change))
    for i in range(len(change) * walk.is_logistic):
        if walk.weights[i] and share * abs(change[i]) > _LONGEST_STEP:
            share = _LONGEST_STEP / abs(change[i])
    _add(outputs, share, change, len(change))
    for k in range(size - 1, -1, -1):
        j = active[k]
        if step[k] * signs[j] < 0 and -w[j] / step[k] <= share * (1 + 1e-12):
            w[j] = signs[j] = 0.0
            _remove(walk, k, size)
            size -= 1
        else:
            w[j] += share * step[k]
    return size


@compiled
def walk_along(
    walk: Walk, size: int, is_factorised: bool, penalties: Array, tol: float, found: Array
) -> tuple[int, int]:
    """Fills found[penalty, feature]. Returns how many penalties it has solved, and the active features' number."""
    features, scales, w, active, count = walk.features, walk.scales, walk.w, walk.active, len(walk.y)
    outputs, residuals, bends, signs = np.zeros(count), np.empty(count), np.empty(count), np.sign(w)
    slopes, signs[0], is_exact = np.empty(len(active)), 0.0, not walk.is_logistic and not walk.ridge_ratio
    for k in range(size):
        _add(outputs, w[active[k]], features[active[k]], count)
    for number in range(len(penalties)):
        penalty, before, has_looked, is_solved = penalties[number], np.inf, False, False
        for _ in range(100 + 2 * len(active)):
            _set_residuals(walk, outputs, residuals, bends)
            worst = 0.0
            for k in range(size):
                j = active[k]
                pull = penalty * scales[j] * (signs[j] + walk.ridge_ratio * scales[j] * w[j])
                slopes[k] = _dot(features[j], residuals, count) - pull
                worst = max(
                    worst, abs(slopes[k]) / (tol * penalty * scales[j if k else active[size - 1]] + 1e-300) * (size > 1)
                )
            if not is_factorised or (not is_exact and worst > max(_SLOW * before, 1)):
                for i in range(count):
                    walk.bends[i] = bends[i]
                _renew(walk, size, penalty * walk.ridge_ratio)
            elif worst > max(before, 1):  # rounding has the last word
                break
            is_factorised, before, old_size = True, worst, size
            if worst <= 1 or (worst <= _ROUGHLY and not has_looked):
                size, has_looked = _admit(walk, size, signs, slopes, residuals, penalty, tol), True
                if size < 0 or (is_solved := size == old_size and worst <= 1):
                    break
            grown = size
            _solve(walk.factor, slopes, size)
            size = _take_step(walk, size, signs, slopes, outputs)
            if size != grown or grown != old_size:
                before, has_looked = np.inf, has_looked and size <= old_size
        if not is_solved:
            return number, size
        for j in range(len(w)):
            found[number, j] = w[j]
    return len(penalties), size
