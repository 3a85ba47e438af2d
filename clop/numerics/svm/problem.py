"""The dual that classification, regression and one-class machines all reduce to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clop.numerics.arrays import Array, NumericalError


@dataclass(frozen=True)
class Dual:
    """Minimise b'(K + diag(ridge))b / 2 - target'b, subject to low <= b <= high and sum(b) = total.

    For a classifier b is alpha times the label. The machine's output is sum_i b_i k(x_i, x) + bias.
    """

    target: Array
    low: Array
    high: Array
    ridge: Array
    total: float = 0.0
    rows: Array | None = None  # the example behind each variable, where they are not one to one

    @property
    def width(self) -> float:
        """The longest range of a variable; infinite without a box."""
        return float((self.high - self.low).max())

    @property
    def is_hard_margin(self) -> bool:
        return np.isinf(self.width) and not self.ridge.any()

    def start(self) -> Array:
        """A feasible point, with as few variables as possible away from 0."""
        if not self.total:
            return np.zeros(len(self.target))
        room = np.minimum(self.high, self.total)
        return np.clip(self.total - (np.cumsum(room) - room), 0, room)

    def extremes(self, beta: Array, gradient: Array) -> tuple[float, float]:
        """The largest gradient among variables that can rise, and the smallest among those that can fall.

        The gradient is target - (K + ridge) beta. The first less the second is LIBSVM's optimality gap.
        """
        rising, falling = gradient[beta < self.high], gradient[beta > self.low]
        return float(rising.max(initial=-np.inf)), float(falling.min(initial=np.inf))

    def solution(self, beta: Array, gradient: Array) -> "Solution":
        top, floor = self.extremes(beta, gradient)
        free = (beta > self.low) & (beta < self.high)
        bias = gradient[free].mean() if free.any() else np.mean([v for v in (top, floor) if np.isfinite(v)])
        return Solution(beta, float(bias), max(top - floor, 0.0), self.target - self.ridge * beta - gradient)


class Solution(NamedTuple):
    beta: Array
    bias: float
    gap: float
    values: Array  # K beta, for each variable
    weights: Array | None = None  # for a linear kernel solved in the primal


class NotSeparable(NumericalError):
    def __init__(self) -> None:
        super().__init__(
            "no hard margin exists: with this kernel the examples cannot be separated (or fitted) without error; "
            "give a positive shrinkage or a finite C"
        )


class BadlyScaled(NumericalError):
    def __init__(self) -> None:
        super().__init__(
            "the problem is too badly scaled to solve in double precision; put standardize or normalize first, "
            "or regularise more (a larger shrinkage, a smaller C)"
        )
