"""Exact tails, from a visit to every table of values against labels."""

import math

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import compiled, inner
from clop.numerics.tails.problem import Problems
from clop.numerics.tails.statistic import Problem, divergence, problem_of

_NEGLIGIBLE = 1e-4  # of a tail, for a bound on what was skipped; what really was is far less


@inner
def _log_tables(sizes: Array, others: int) -> float:
    """A bound on the ways to share out groups of these sizes among so many others; the largest takes the rest."""
    ways = largest = 0.0
    for size in sizes:
        own = math.lgamma(size + others) - math.lgamma(size + 1) - math.lgamma(others) if size > 1 else 0.0
        own += math.log(others) * (size == 1)
        ways, largest = ways + own, max(largest, own)
    return ways - largest


@inner
def _log_likely_tables(sizes: Array, labels: Array) -> float:
    """The same for two labels, within eight deviations of each group's expected share."""
    ways = np.log(np.minimum(sizes + 1, 8 + 16 * np.sqrt(sizes * (labels.min() / labels.sum()))))
    return ways.sum() - ways.max()


@inner
def _log_orders(sizes: Array) -> float:
    ways = math.lgamma(sizes.sum() + 1)
    for size in sizes:
        ways -= math.lgamma(size + 1) if size > 1 else 0.0
    return ways


@compiled
def log_counts(problems: Problems, features: Array, tables: Array, likely: Array, orders: Array) -> None:
    """Adds the logarithms of a bound on each feature's tables, of the likely ones, and of its arrangements."""
    for feature in features:
        problem, begin = problem_of(problems, feature), 0
        for end in range(1, len(problem.size) + 1):
            stratum = problem.stratum[begin]
            if end == len(problem.size) or problem.stratum[end] != stratum:
                values = problem.size[begin:end]
                labels = problem.label_size[problem.label_first[stratum] : problem.label_first[stratum + 1]]
                by_values = _log_tables(values, max(np.count_nonzero(labels), 1))
                by_labels = _log_tables(labels, max(np.count_nonzero(values), 1))
                arrangements = min(_log_orders(values), _log_orders(labels))
                bound = min(by_values, by_labels, arrangements)
                tables[feature] += bound
                likely[feature] += min(bound, _log_likely_tables(values, labels)) if len(labels) == 2 else bound
                orders[feature] += arrangements
                begin = end


@compiled
def exact_tails(problems: Problems, features: Array, out: Array, log_factorial: Array, log_floors: Array) -> None:
    """Branches less likely than the floor are skipped; the tail is NaN if they could matter."""
    for feature in features:
        out[feature] = _exact_tail(problem_of(problems, feature), log_factorial, log_floors[feature])


@inner
def _exact_tail(problem: Problem, log_factorial: Array, log_floor: float) -> float:
    """Depth first: each value is shared out among the labels of its stratum that are still free."""

    def log_choose(n: int, k: int) -> float:
        return log_factorial[n] - log_factorial[k] - log_factorial[n - k]

    value, cell, score, label_cell = problem.value, problem.cell, problem.score, problem.label_cell
    weight, expected, kind = problem.weight, problem.expected, problem.divergence
    bonus, label_bonus = problem.bonus, problem.label_bonus
    first, free, excess = problem.label_first, problem.label_size.copy(), -expected

    def deal(own: int, label: int, times: int) -> None:
        for k in range(score.shape[1]):
            amount = times * value[own] * score[label, k]
            excess[cell[own] + label_cell[label] + k] += amount
            excess[label_cell[label] + k] -= amount * (cell[own] > 0)

    def statistic() -> float:
        total = 0.0
        for k in range(len(excess)):
            total += weight[k] * divergence(kind, excess[k], expected[k])
        return total

    if cell.any():  # level 0 begins with everything
        for label in range(len(free)):
            for k in range(score.shape[1]):
                excess[label_cell[label] + k] += free[label] * score[label, k]
    dealt = np.flatnonzero((problem.value != 0) & (problem.size > 0))
    if not len(dealt):
        return 1.0
    room, log_ways, deepest = np.empty(len(dealt), dtype=np.int64), 0.0, 1  # free labels at each value's turn
    log_ways_so_far = np.empty(len(dealt))
    for turn in range(len(dealt)):
        stratum = problem.stratum[dealt[turn]]
        if turn and stratum == problem.stratum[dealt[turn - 1]]:
            room[turn] = room[turn - 1] - problem.size[dealt[turn - 1]]
        else:
            room[turn] = free[first[stratum] : first[stratum + 1]].sum()
        log_ways += log_choose(room[turn], problem.size[dealt[turn]])
        log_ways_so_far[turn] = log_ways
        deepest += first[stratum + 1] - first[stratum]

    path, log_chances, bonuses = np.empty((deepest, 5), dtype=np.int64), np.empty(deepest), np.zeros(deepest)
    depth, tail, skipped, log_chances[0] = 0, 0.0, 0, -log_ways
    turn, label, waiting = 0, first[problem.stratum[dealt[0]]], problem.size[dealt[0]]
    later = room[0] - free[label]
    times = max(0, waiting - later)
    while True:
        if times <= min(waiting, free[label]):
            path[depth, 0], path[depth, 1], path[depth, 2] = turn, label, waiting
            path[depth, 3], path[depth, 4] = later, times
            log_chances[depth + 1] = log_chances[depth] + log_choose(free[label], times)
            bonuses[depth + 1] = bonuses[depth] + times * bonus[dealt[turn]] * label_bonus[label]
            deal(dealt[turn], label, times)
            free[label], waiting, depth = free[label] - times, waiting - times, depth + 1
            if not waiting and log_chances[depth] + log_ways - log_ways_so_far[turn] < log_floor:
                skipped += 1
            elif waiting or turn + 1 < len(dealt):
                label += 1
                if not waiting:
                    turn += 1
                    label, waiting, later = first[problem.stratum[dealt[turn]]], problem.size[dealt[turn]], room[turn]
                later -= free[label]
                times = max(0, waiting - later)
                continue
            elif statistic() + bonuses[depth] >= problem.threshold:
                tail += math.exp(log_chances[depth])
        if depth == 0:
            return min(tail, 1.0) if skipped * math.exp(log_floor) <= _NEGLIGIBLE * tail else np.nan
        depth -= 1
        turn, label, waiting = path[depth, 0], path[depth, 1], path[depth, 2]
        later, times = path[depth, 3], path[depth, 4]
        deal(dealt[turn], label, -times)
        free[label] += times
        times += 1
