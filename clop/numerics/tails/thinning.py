"""Choosing which partial shuffles stay in the beam, and reading the tail off the last ones."""

import math
from typing import NamedTuple

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import inner

_FIRST_DEPTH = 16.0  # -log(p), down to which a beam that has no aim is spread
_STRAGGLERS = 6.0  # further depth at which what such a beam finds is still better than a fitted tail
_AIMED_SHARE = 0.7  # of a beam; the rest is spread evenly over log(p), in case the aim is wrong
_REACH = 6.0  # deviations of the values to come, which no shuffle that matters makes up
_OFF_CENTRE = 0.381966  # keeps the bins' edges off the lattice of a statistic, where rounding would decide


class Branches(NamedTuple):
    """Each shuffle with the next value dealt to each of its free labels."""

    weight: Array
    statistic: Array
    parent: Array
    label: Array


@inner
def _ranked(branches: Branches, made: int, goal: float, bins: int, window: float) -> tuple[Array, Array, Array]:
    """The branches in bins of falling statistic: their order, where each bin ends in it, and each bin's weight."""
    statistic, weight = branches.statistic, branches.weight
    low, high = np.inf, -np.inf
    for j in range(made):
        low, high = min(low, statistic[j]), max(high, statistic[j])
    # Order matters only near the goal: within that share of the range which the values to come can still cross.
    margin = window * max(abs(goal - low), abs(goal))
    low = max(low, min(goal, high) - margin)
    reach = min(high, max(goal, low) + margin) - low
    scale, bin_of = (bins - 1) ** 2 / max(reach, 1e-11 * abs(high), 1e-200), np.empty(made, dtype=np.int64)
    for j in range(made):
        bin_of[j] = bins - 1 - np.int64(min(math.sqrt(max(statistic[j] - low, 0.0) * scale) + _OFF_CENTRE, bins - 1))
    ends, mass, order = np.zeros(bins + 1, dtype=np.int64), np.zeros(bins), np.empty(made, dtype=np.int64)
    for j in range(made):
        ends[np.uintp(bin_of[j] + 1)] += 1
        mass[np.uintp(bin_of[j])] += weight[j]
    for k in range(bins):
        ends[k + 1] += ends[k]
    for j in range(made):
        order[np.uintp(ends[np.uintp(bin_of[j])])] = j
        ends[np.uintp(bin_of[j])] += 1
    return order, ends[:bins], mass


@inner
def _priorities(mass: Array, aim: float, progress: float) -> Array:
    """Each bin's share of the beam, per unit of weight."""
    even, aimed, tail = np.zeros(len(mass)), np.zeros(len(mass)), 0.0
    floor, goal = math.exp(-aim - 3 if aim else -_FIRST_DEPTH), math.sqrt(2 * aim)
    even_total = aimed_total = 1e-300
    for k in range(len(mass)):
        if mass[k] > 0:
            tail += mass[k]
            even[k] = 1 / (tail + floor)
            if aim:  # the chance to end in the tail, were the statistic normal; a little blurred, since it is not
                short = max(goal - math.sqrt(-2 * progress * math.log(min(tail, 1.0))), 0.0)
                aimed[k] = math.exp(-short * short / (2 * (1 - progress) + 0.2))
            even_total, aimed_total = even_total + mass[k] * even[k], aimed_total + mass[k] * aimed[k]
    share = _AIMED_SHARE if aimed_total > 1e-290 else 0.0
    for k in range(len(mass)):
        even[k] = even[k] / even_total * (1 - share) + aimed[k] / aimed_total * share
    return even


@inner
def thinned(
    branches: Branches,
    made: int,
    width: int,
    goal: float,
    aim: float,
    rest: float,
    whole: float,
    luck: float,
    may_copy: bool,
) -> Array:
    """At most `width` + 1 branches, by systematic sampling down the ranking. Their weights make up for the others.

    `aim` is a guess at -log(p), or 0. `rest` is the share of the variance that is still open, and `whole` the share
    that outliers leave. Copies are useful only if chance will part them.
    """
    if made <= width and not may_copy:
        return np.arange(made)
    window = min(_REACH * math.sqrt(rest + 1e-10 * whole), 1.0) if aim or whole < 1 else 1.0
    order, ends, mass = _ranked(branches, made, goal, width // 2, window)
    priority, weight = _priorities(mass, aim, max(1 - rest / whole, 0.0)), branches.weight
    kept, count, begin = np.empty(width + 1, dtype=np.int64), 0, 0
    for k in range(len(ends)):
        for place in range(begin, ends[k]):
            j = np.uintp(order[np.uintp(place)])
            copies = min(width * priority[k] * weight[j], width if may_copy else 1.0)
            luck += copies
            if luck >= 1:
                weight[j] /= copies if copies < 1 else np.floor(luck)
                while luck >= 1 and count <= width:
                    kept[count], count, luck = j, count + 1, luck - 1
        begin = ends[k]
    return kept[:count]


@inner
def final_depth(branches: Branches, made: int, goal: float, is_aimed: bool) -> float:
    """-log(p). An aimed beam that misses the tail gives infinity. Any other fits -log(p) as a power of the statistic's
    excess over its mean: 1 for a normal tail, and 1/2 for an exponential one."""
    statistic, weight = branches.statistic[:made], branches.weight[:made]
    tail = total = mean = 0.0
    for j in range(made):
        tail, total, mean = (
            tail + weight[j] * (statistic[j] >= goal),
            total + weight[j],
            mean + weight[j] * statistic[j],
        )
    if is_aimed or tail > math.exp(-_FIRST_DEPTH - _STRAGGLERS):
        return -math.log(tail / total if tail > 0.1 else tail) if tail else np.inf
    mean /= total
    far, far_depth = _level_at(statistic, weight, mean, goal, _FIRST_DEPTH)
    near, near_depth = _level_at(statistic, weight, mean, goal, far_depth / 2)
    is_measured = mean < near < far and 0 < near_depth < far_depth
    power = math.log(far_depth / near_depth) / math.log((far - mean) / (near - mean)) if is_measured else 0.5
    fitted = far_depth * ((goal - mean) / max(far - mean, 1e-300)) ** min(max(power, 0.5), 1.0)
    return min(fitted, -math.log(tail)) if tail else fitted


@inner
def _level_at(statistic: Array, weight: Array, low: float, high: float, depth: float) -> tuple[float, float]:
    """The highest level whose tail is at least exp(-depth), by bisection; and the depth there."""
    found = 0.5
    for _ in range(30):
        tail = 0.0
        for j in range(len(weight)):
            tail += weight[j] * (statistic[j] >= (low + high) / 2)
        if tail >= math.exp(-depth):
            low, found = (low + high) / 2, tail
        else:
            high = (low + high) / 2
    return low, -math.log(min(found, 0.5))
