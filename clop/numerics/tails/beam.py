"""Sampled tails. Plain shuffles would need millions of draws for p = 1e-5, and a curve fitted to fewer errs widely.

Instead the values are dealt one at a time, the most telling first, to every label that is free. Of these partial
shuffles a beam is kept at random, favouring those that are on their way to the tail, each weighted by the inverse of
its chance to be kept (Fearnhead and Clifford 2003). The weights that end in the tail are an unbiased estimate of it.
"""

from typing import Any, NamedTuple

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import compiled, inlined, inner
from clop.numerics.tails.problem import Problems
from clop.numerics.tails.statistic import Problem, divergence, problem_of
from clop.numerics.tails.thinning import Branches, final_depth, thinned

_CLOSED, _BONUS = 0, 1
_DWARFED = 0.25  # of the open variance, that such a value leaves


class _Beam(NamedTuple):
    """Partial shuffles."""

    weight: Array
    free: Array  # [shuffle, label]
    content: Array  # [shuffle, cell] of the level that is being dealt
    gone: Array  # [shuffle, cell]: what the levels before it hold beyond the expected
    sums: Array  # [shuffle, (the statistic of those levels, the bonus)]


class _Waiting(NamedTuple):
    """What each stratum has yet to deal: all its rows, and the sums of the present level."""

    rows: Array
    value: Array
    bonus: Array


@compiled
def beam_depths(problems: Problems, features: Array, out: Array, turns: Array, aims: Array, widths: Array) -> None:
    """-log of the tails; `aims` holds a guess at each, or 0. `turns` lists each feature's values in order."""
    for feature in features:
        own = turns[problems.values.first[feature] : problems.values.first[feature + 1]]
        out[feature] = _depth(problem_of(problems, feature), own, widths[feature], aims[feature])


@inner
def _new_beam(count: int, labels: int, cells: int) -> _Beam:
    free = np.zeros((count, labels), dtype=np.int32)
    return _Beam(np.ones(count), free, np.zeros((count, cells)), np.zeros((count, cells)), np.zeros((count, 2)))


@inner
def _uniform(random: Array) -> float:
    """Knuth's 64-bit congruential generator. Each feature starts it afresh, so equal features tie."""
    random[0] = random[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(random[0] >> np.uint64(11)) / 2.0**53


@inlined
def _depth(problem: Problem, turns: Array, width: int, aim: float) -> float:
    labels, strata = len(problem.label_size), len(problem.label_first) - 1
    cells, most = problem.label_cell[-1] + problem.score.shape[1], 0
    for stratum in range(strata):
        most = max(most, (width + 1) * (problem.label_first[stratum + 1] - problem.label_first[stratum]))
    branches = Branches(np.zeros(most), np.zeros(most), np.zeros(most, dtype=np.int64), np.zeros(most, dtype=np.int64))
    beam, spare = _new_beam(width + 1, labels, cells), _new_beam(width + 1, labels, cells)
    count, level = int(np.int64(1)), int(np.int64(-1))  # not literals, for which numba would compile each callee again
    for label in range(labels):
        beam.free[0, label] = problem.label_size[label]
    waiting = _Waiting(np.zeros(strata), np.zeros(strata), np.zeros(strata))
    for own in turns:
        waiting.rows[problem.stratum[own]] += problem.size[own]
    rest, random = _unsettled(problem, turns), np.full(1, 0x2545F4914F6CDD1D, dtype=np.uint64)
    is_branching, others, step = _branching_steps(rest, width), 0.0, 0
    whole = _left_by_outliers(rest)

    for own in turns:
        for _ in range(problem.size[own] * (problem.value[own] != 0)):
            if problem.cell[own] != level:
                _close_level(problem, beam, count, level)
                level = problem.cell[own]
                others = _open_level(problem, level, waiting)
            waiting.rows[problem.stratum[own]] -= 1
            waiting.value[problem.stratum[own]] -= problem.value[own]
            waiting.bonus[problem.stratum[own]] -= problem.bonus[own]
            step += 1
            if not is_branching[step - 1]:
                _deal_at_random(problem, beam, count, own, waiting, random)
                continue
            made = _branch(problem, beam, count, own, waiting, others, branches)
            if step == len(rest):
                return final_depth(branches, made, problem.threshold, aim > 0)
            luck, may_copy = _uniform(random), not is_branching[step]
            kept = thinned(branches, made, width, problem.threshold, aim, rest[step - 1], whole, luck, may_copy)
            _grow(problem, beam, spare, own, branches, kept)
            beam, spare, count = spare, beam, len(kept)
    return 0.0


@inner
def _unsettled(problem: Problem, turns: Array) -> Array:
    """The share of the statistic's variance that is still open after each value is dealt.

    It is summed from the last value back, so that what an outlier leaves keeps its digits.
    """
    count, rows = 0, 0.0
    for own in turns:
        count += problem.size[own] * (problem.value[own] != 0)
        rows += problem.size[own] * (problem.value[own] == 0)
    rest, first, second, variance = np.zeros(count), 0.0, 0.0, 0.0
    for place in range(len(turns) - 1, -1, -1):
        own = turns[place]
        for _ in range(problem.size[own] * (problem.value[own] != 0)):
            count -= 1
            rest[count] = variance
            rows, first, second = rows + 1, first + problem.value[own], second + problem.value[own] ** 2
            if problem.cell[own]:  # each level counts alike
                variance += problem.weight[problem.cell[own]]
            else:
                variance = second - first * first / rows
    for step in range(len(rest)):
        rest[step] = min(max(rest[step] / max(variance, 1e-300), 0.0), 1.0)
    return rest


@inner
def _left_by_outliers(rest: Array) -> float:
    """The share that is open after the last value that dwarfs all that follow, or 1. A new problem begins there."""
    left, before = 1.0, 1.0
    for step in range(len(rest) // 4):
        if 0 < rest[step] < _DWARFED * before:
            left = rest[step]
        before = rest[step]
    return left


@inner
def _branching_steps(rest: Array, width: int) -> Array:
    """Each thinning adds noise, so there are about `width` at most; between them, values fall as chance has it."""
    is_branching, last, scale = np.ones(len(rest), dtype=np.bool_), 1.0, 1.0
    for step in range(len(rest) - 1 if len(rest) > width else 0):
        # Once outliers have settled most of the variance, what they leave is what counts.
        is_branching[step] = last - rest[step] >= 2 * scale / width
        if is_branching[step]:
            scale = max(rest[step], 1e-24) if last - rest[step] > scale / 20 else scale
            last = rest[step]
    return is_branching


@inner
def _close_level(problem: Problem, beam: _Beam, count: int, level: int) -> None:
    for i in range(count if level > 0 else 0):
        for k in range(beam.content.shape[1]):
            expected = problem.expected[level + k]
            excess, beam.content[i, k] = beam.content[i, k] - expected, 0.0
            beam.sums[i, _CLOSED] += problem.weight[level + k] * divergence(problem.divergence, excess, expected)
            beam.gone[i, k] += excess


@inner
def _open_level(problem: Problem, level: int, waiting: _Waiting) -> float:
    """Returns how many times as many rows the levels after it have."""
    size = 0.0
    for own in range(len(problem.size)):
        if problem.cell[own] == level:
            waiting.value[problem.stratum[own]] += problem.size[own] * problem.value[own]
            waiting.bonus[problem.stratum[own]] += problem.size[own] * problem.bonus[own]
            size += problem.size[own]
    return waiting.rows.sum() / size - 1 if level else 0.0


@inner
def _deal_at_random(problem: Problem, beam: _Beam, count: int, own: int, waiting: _Waiting, random: Array) -> None:
    free, content, sums, score = beam.free, beam.content, beam.sums, problem.score
    label_cell, label_bonus, value, bonus = (
        problem.label_cell,
        problem.label_bonus,
        problem.value[own],
        problem.bonus[own],
    )
    stratum = problem.stratum[own]
    first, end, rows = problem.label_first[stratum], problem.label_first[stratum + 1], waiting.rows[stratum] + 1
    for i in range(np.uintp(count)):
        seat, label = np.int64(_uniform(random) * rows), np.uintp(first)
        for passed in range(np.uintp(first), np.uintp(end)):  # without a branch, which would be mispredicted
            seat -= free[i, passed]
            label += np.uintp(seat >= 0)
        free[i, label] -= 1
        sums[i, _BONUS] += bonus * label_bonus[label]
        for k in range(np.uintp(score.shape[1])):
            content[i, np.uintp(label_cell[label]) + k] += value * score[label, k]


@inner
def _branch(
    problem: Problem, beam: _Beam, count: int, own: int, waiting: _Waiting, others: float, out: Branches
) -> int:
    """Fills `out`, and returns the number of branches. Their statistic is the one that they would end with if the
    waiting values fell evenly on the free labels, and the levels to come were a single one."""
    level, stratum, kind = problem.cell[own], problem.stratum[own], problem.divergence
    weight, expected, first = problem.weight[level:], problem.expected[level:], problem.label_first
    score, label_cell, label_bonus = problem.score, problem.label_cell, problem.label_bonus
    chance, free, content, gone, sums = beam
    out_weight, out_statistic, out_parent, out_label = out
    even_value, even_bonus = np.zeros(len(label_cell)), np.zeros(len(label_cell))
    for each in range(len(waiting.rows)):
        for label in range(first[each], first[each + 1] if waiting.rows[each] else 0):
            even_value[label] = waiting.value[each] / waiting.rows[each]
            even_bonus[label] = waiting.bonus[each] / waiting.rows[each]
    value, bonus = problem.value[own] - even_value[first[stratum]], problem.bonus[own] - even_bonus[first[stratum]]
    cells, width, per_row = np.uintp(content.shape[1]), np.uintp(score.shape[1]), 1 / (waiting.rows[stratum] + 1)
    excess, terms, made = np.zeros(content.shape[1]), np.zeros(content.shape[1]), np.uintp(0)

    def term(i: int, cell: Any, amount: float) -> float:
        found = divergence(kind, amount, expected[cell])
        if others:
            found += divergence(kind, -amount - gone[i, cell], expected[cell] * others) / others
        return weight[cell] * found

    for i in range(np.uintp(count)):
        before = sums[i, _CLOSED] + sums[i, _BONUS]
        for cell in range(cells):
            excess[cell] = content[i, cell] - expected[cell]
        for label in range(np.uintp(len(label_cell))):
            before += even_bonus[label] * free[i, label] * label_bonus[label]
            for k in range(width):
                excess[np.uintp(label_cell[label]) + k] += even_value[label] * free[i, label] * score[label, k]
        for cell in range(cells):
            terms[cell] = term(i, cell, excess[cell])
            before += terms[cell]
        for label in range(np.uintp(first[stratum]), np.uintp(first[stratum + 1])):
            statistic = before + bonus * label_bonus[label]
            for k in range(width):
                met = np.uintp(label_cell[label]) + k
                statistic += term(i, met, excess[met] + value * score[label, k]) - terms[met]
            out_weight[made], out_statistic[made] = chance[i] * free[i, label] * per_row, statistic
            out_parent[made], out_label[made] = i, label
            made += np.uintp(free[i, label] > 0)
    return int(np.int64(made))


@inner
def _grow(problem: Problem, beam: _Beam, new: _Beam, own: int, branches: Branches, kept: Array) -> None:
    _, free, content, gone, sums = beam
    new_weight, new_free, new_content, new_gone, new_sums = new
    score, label_cell, label_bonus = problem.score, problem.label_cell, problem.label_bonus
    (weight, _, parents, labels), value, bonus = branches, problem.value[own], problem.bonus[own]
    for i in range(np.uintp(len(kept))):
        j = np.uintp(kept[i])
        parent, label, new_weight[i] = np.uintp(parents[j]), np.uintp(labels[j]), weight[j]
        for k in range(np.uintp(free.shape[1])):
            new_free[i, k] = free[parent, k]
        for k in range(np.uintp(content.shape[1])):
            new_content[i, k], new_gone[i, k] = content[parent, k], gone[parent, k]
        for k in range(np.uintp(score.shape[1])):
            new_content[i, np.uintp(label_cell[label]) + k] += value * score[label, k]
        new_free[i, label] -= 1
        new_sums[i, _CLOSED] = sums[parent, _CLOSED]
        new_sums[i, _BONUS] = sums[parent, _BONUS] + bonus * label_bonus[label]
