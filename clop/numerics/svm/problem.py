"""The dual that classification, regression and one-class machines all reduce to."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clop.numerics.arrays import Array, NumericalError

_FINEST_GAP = 1e-11  # of the outputs' size: a sum of thousands of terms is not known better
_COARSEST_GAP = 1e-3  # of the outputs' size: LIBSVM's default
_ROUNDING_ALLOWANCE = 100  # times tol, where rounding has stopped every method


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
    offset: float = 0.0  # taken off the target, where it would only cost digits, and to be put back in the bias

    @property
    def width(self) -> float:
        """The longest range of a variable; infinite without a box."""
        return float((self.high - self.low).max())

    @property
    def is_hard_margin(self) -> bool:
        return np.isinf(self.width) and not self.ridge.any()

    @cached_property
    def _typical_target(self) -> float:
        sample = np.sort(np.abs(self.target[:: max(1, len(self.target) // 64)]))
        return float(sample[len(sample) // 2])

    def _output_size(self, bias: float) -> float:
        """Of the outputs that matter. A one-class machine has no target: its boundary is at the bias."""
        return self._typical_target + (abs(bias) if self.total else 0.0)

    def attainable(self, tol: float, bias: float = 0.0) -> float:
        """The gap to ask for: tol, unless that is lost in the rounding of the outputs."""
        return max(tol, _FINEST_GAP * self._output_size(bias))

    def is_solved_by(self, solution: Solution, tol: float, last_resort: bool = False) -> bool:
        """A gap worked out afresh may be a little over the one at which a method stopped."""
        limit = 2 * self.attainable(tol, solution.bias)
        if last_resort:
            limit = max(limit, min(_ROUNDING_ALLOWANCE * tol, _COARSEST_GAP * self._output_size(solution.bias)))
        return bool(solution.gap <= limit and np.isfinite(solution.bias))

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

    def solution(self, beta: Array, gradient: Array) -> Solution:
        top, floor = self.extremes(beta, gradient)
        free = (beta > self.low) & (beta < self.high)
        if not np.isfinite(gradient).all():
            raise BadlyScaled
        bias = gradient[free].mean() if free.any() else np.mean([v for v in (top, floor) if np.isfinite(v)])
        return Solution(beta, float(bias), max(top - floor, 0.0), self.target - self.ridge * beta - gradient)


class Solution(NamedTuple):
    beta: Array
    bias: float
    gap: float
    values: Array  # K beta, for each variable
    weights: Array | None = None  # of the features, or of a polynomial kernel's monomials


class NotSeparable(NumericalError):
    def __init__(self) -> None:
        super().__init__(
            "no hard margin exists: with this kernel the examples cannot be separated (or fitted) without error; "
            "give a positive shrinkage or a finite C"
        )


class TooSlow(NumericalError):
    def __init__(self) -> None:
        super().__init__(
            "the solver is converging too slowly; put standardize or normalize first, regularise more "
            "(a larger shrinkage, a smaller C) or raise tol"
        )


class BadlyScaled(NumericalError):
    def __init__(self) -> None:
        super().__init__(
            "the optimum is out of double precision's reach: either the columns are too badly scaled (put standardize "
            "first), or the examples overlap and are hardly regularised (give a larger shrinkage or a smaller C)"
        )
