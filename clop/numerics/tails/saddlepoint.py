"""The tail of one class's sum, by the saddlepoint approximation given the class's size (Skovgaard 1987)."""

import math

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import compiled, inner
from clop.numerics.tails.problem import Problems
from clop.numerics.thresholds import LARGEST_JUMP, LARGEST_RIPPLE, LEAST_UNDECIDED

_MOST_STEPS = 1e5  # up to the largest value; finer steps change no tail, and rounding would hide them
_OFF_STEP = 1e-4  # the share of a step by which rounding, as of decimals, may move a value or a sum
_NEGLIGIBLE = 0.05  # of one side's tail: a rough value will do for the other side


@compiled
def saddlepoint_tails(problems: Problems, features: Array, out: Array) -> None:
    """Two-sided, for two labels, rising values and the statistic (sum - its mean)^2. NaN where it is unsafe."""
    values, sizes = problems.values, problems.labels.size
    for feature in features:
        own = slice(values.first[feature], values.first[feature + 1])
        value, size, drawn = values.value[own], values.size[own], sizes[min(feature, len(sizes) - 1), 1]
        mean, distance = (value * size).sum() * drawn / size.sum(), math.sqrt(max(problems.threshold[feature], 0))
        step = _common_step(value)
        upper, upper_bound = _upper_tail(value, size, drawn, mean + distance, step)
        lower, lower_bound = _upper_tail(-value[::-1], size[::-1].copy(), drawn, distance - mean, step)
        doubt = upper_bound + lower_bound
        out[feature] = min(upper + lower, 1.0) if doubt <= _NEGLIGIBLE * (upper + lower) else np.nan


@inner
def _common_step(value: Array) -> float:
    """The greatest step of which all values are multiples, or 0: Euclid's algorithm, in any unit."""
    step = max(abs(value[0]), abs(value[-1]))
    finest = step / _MOST_STEPS
    while step >= finest:
        least = 1.0
        for x in value:
            remainder = abs(x / step - np.rint(x / step))
            if remainder * step > _OFF_STEP * finest:
                least = min(least, remainder)
        if least == 1:
            return step
        step *= least
    return 0.0


@inner
def _upper_tail(value: Array, size: Array, drawn: int, goal: float, step: float) -> tuple[float, float]:
    """P(the sum of `drawn` values >= goal); and 0 if that can be trusted, else a bound on it."""
    total, largest, waiting, edge = size.sum(), 0.0, drawn, len(value) - 1
    while waiting > size[edge]:
        largest, waiting, edge = largest + size[edge] * value[edge], waiting - size[edge], edge - 1
    largest += waiting * value[edge]
    if goal > largest + _OFF_STEP * step:
        return 0.0, 0.0
    least_loss = value[edge] - value[edge - 1] if edge else np.inf
    if edge + 1 < len(value):
        least_loss = min(least_loss, value[edge + 1] - value[edge])
    if goal > largest - least_loss * (1 - _OFF_STEP):  # only the largest values will do
        return math.exp(_log_choose(size[edge], waiting) - _log_choose(total, drawn)), 0.0
    if step:  # a sum of counts or of ranks moves in steps, so its tail starts half a step early
        goal = (math.ceil(goal / step - _OFF_STEP) - 0.5) * step

    rate, slope, offset = _tilt(value, size, drawn, goal)
    undecided = centre = spread = 0.0
    doubts = np.empty(len(value))  # the variance of each value's being drawn, given that the goal is met
    for k in range(len(value)):
        odds = math.exp(-abs(offset + slope * value[k]))
        doubts[k] = size[k] * odds / (1 + odds) ** 2
        undecided, centre = undecided + doubts[k], centre + doubts[k] * value[k]
    centre /= undecided
    for k in range(len(value)):
        spread += doubts[k] * (value[k] - centre) ** 2

    half_step, share = min(slope * step / 2, 50) + 1e-12, drawn / total
    u = slope * math.sinh(half_step) / half_step * math.sqrt(undecided * spread / (total * share * (1 - share)))
    w, chernoff = math.sqrt(2 * max(rate, 0)), math.exp(-rate)
    if not (u > 0 and w > 0.1):
        return 0.5, 1.0
    tail = min(math.erfc((w + math.log(u / w) / w) / math.sqrt(2)) / 2, chernoff)  # Barndorff-Nielsen's form
    is_smooth = undecided >= LEAST_UNDECIDED and _has_no_jumps(value - centre, doubts, step)
    is_smooth = is_smooth and _ripple(value, doubts, step, slope) < LARGEST_RIPPLE
    return tail, 0.0 if is_smooth else chernoff


@inner
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@inner
def _tilt(value: Array, size: Array, drawn: int, goal: float) -> tuple[float, float, float]:
    """Newton's method for the log odds, offset + slope * value, at which the mean count and sum are the given ones.

    Returns the rate -log(Chernoff's bound), the slope and the offset.
    """
    offset, slope = math.log(drawn / (size.sum() - drawn)), 0.0
    start, least, length, offset_step, slope_step = np.nan, np.inf, 1.0, 0.0, 0.0
    for _ in range(200):
        a, t = offset + length * offset_step, slope + length * slope_step
        objective, ga, gt, haa, hat, htt = -a * drawn - t * goal, -1.0 * drawn, -goal, 0.0, 0.0, 0.0
        for k in range(len(value)):
            z = a + t * value[k]
            odds = math.exp(-abs(z))
            mass, bend = size[k] * (1.0 if z > 0 else odds) / (1 + odds), size[k] * odds / (1 + odds) ** 2
            objective += size[k] * (max(z, 0.0) + math.log(1 + odds))
            ga, gt = ga + mass, gt + mass * value[k]
            haa, hat, htt = haa + bend, hat + bend * value[k], htt + bend * value[k] ** 2
        if not objective <= least:
            length /= 4
            continue
        start = objective if np.isnan(start) else start
        offset, slope, least, length = a, t, objective, min(2 * length, 1.0)
        determinant = max(haa * htt - hat * hat, 1e-200)
        offset_step, slope_step = (hat * gt - htt * ga) / determinant, (hat * ga - haa * gt) / determinant
        if -(ga * offset_step + gt * slope_step) < 1e-8:
            break
    return start - least, slope, offset


@inner
def _has_no_jumps(value: Array, doubts: Array, step: float) -> bool:
    """Whether the smaller values blur the jumps that the larger ones cause in the sum; if not, it has several peaks."""
    total = (doubts * value * value).sum()
    smaller, low, high = total, 0, len(value) - 1
    while low < high:
        k = low if -value[low] > value[high] else high
        low, high = low + (k == low), high - (k != low)
        larger, own = total - smaller, doubts[k] * value[k] ** 2
        if larger > 0.9 * total:
            break
        smaller -= own
        if own > 0.05 * total and abs(value[k]) > 1.5 * step and value[k] ** 2 > LARGEST_JUMP**2 * smaller:
            return False
    return True


@inner
def _ripple(value: Array, doubts: Array, step: float, slope: float) -> float:
    """The relative error if the values other than 0 cluster, so that the sum moves in steps that are nearly equal.

    It is the sum's characteristic function at that period, times how much the tail falls in half a step.
    """
    first = second = real = imaginary = 0.0
    for k in range(len(value)):
        first, second = first + doubts[k] * abs(value[k]), second + doubts[k] * value[k] ** 2
    period = second / first
    if period < 1.5 * step:
        return 0.0
    for k in range(len(value)):
        angle = 2 * math.pi * value[k] / period
        real, imaginary = real + doubts[k] * math.cos(angle), imaginary + doubts[k] * math.sin(angle)
    return math.exp(math.hypot(real, imaginary) - doubts.sum()) * slope * period / 2
