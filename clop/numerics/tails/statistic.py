"""One feature's problem and the terms of its statistic, for the compiled loops."""

import math
from typing import Any, NamedTuple

from clop.numerics.arrays import Array
from clop.numerics.compiling import inner
from clop.numerics.tails.problem import LIKELIHOOD_RATIO, SQUARE, Problems


class Problem(NamedTuple):
    """One feature of `Problems`."""

    value: Array
    size: Array
    stratum: Array
    cell: Array
    bonus: Array
    label_size: Array
    score: Array
    label_bonus: Array
    label_first: Array
    label_cell: Array
    weight: Array
    expected: Array
    divergence: float
    threshold: float


@inner
def problem_of(problems: Problems, feature: int) -> Problem:
    values, labels = problems.values, problems.labels
    a, b = values.first[feature], values.first[feature + 1]
    own, row = min(feature, len(labels.size) - 1), min(feature, len(problems.weight) - 1)
    return Problem(
        values.value[a:b],
        values.size[a:b],
        values.stratum[a:b],
        values.cell[a:b],
        values.bonus[a:b],
        labels.size[own],
        labels.score[min(feature, len(labels.score) - 1)],
        labels.bonus[own],
        labels.first,
        labels.cell,
        problems.weight[row],
        problems.expected[row],
        problems.divergence,
        problems.threshold[feature],
    )


@inner
def divergence(kind: float, excess: float, expected: float) -> Any:
    """Of a cell whose content exceeds the expected one by so much."""
    if kind == SQUARE:
        return excess * excess
    content = max(expected + excess, 0.0)
    if content < 1e-9:  # an empty cell, but for rounding, which a root would magnify
        return expected * expected * (2 if kind == LIKELIHOOD_RATIO else 4)
    if kind == LIKELIHOOD_RATIO:
        return 2 * expected * (content * math.log(content / max(expected, 1e-300)) - excess)
    return 4 * expected * (math.sqrt(content) - math.sqrt(expected)) ** 2
