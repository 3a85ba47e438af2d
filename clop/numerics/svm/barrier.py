"""Mehrotra's (1992) predictor-corrector step, for variables beta between bounds and free weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clop.numerics.arrays import Array

TO_BOUNDARY = 0.995  # the share of the way to the nearest bound that a step may go


class State(NamedTuple):
    """A point, or a step from one."""

    beta: Array
    weights: Array  # of the scaled columns, and last the bias
    slacks: Array  # for each finite bound, the distance to it
    multipliers: Array  # of those bounds

    def moved(self, step: State, length: float) -> State:
        return State(*(own + length * change for own, change in zip(self, step, strict=True)))

    def reach(self, step: State) -> float:
        """The longest multiple of the step, up to 1, that keeps slacks and multipliers positive."""
        steepest = min((step.slacks / self.slacks).min(), (step.multipliers / self.multipliers).min())
        return 1 / max(1.0, -steepest)

    @property
    def complementarity(self) -> float:
        return float((self.slacks * self.multipliers).mean())


class Bounds:
    """The finite ones."""

    def __init__(self, low: Array, high: Array) -> None:
        lower, upper = np.flatnonzero(np.isfinite(low)), np.flatnonzero(np.isfinite(high))
        self.count, self.variable = len(low), np.concatenate([lower, upper])
        self.inwards = np.concatenate([np.ones(len(lower)), -np.ones(len(upper))])
        self.value = np.concatenate([low[lower], high[upper]])

    def slacks(self, beta: Array) -> Array:
        return self.inwards * (beta[self.variable] - self.value)

    def curvature(self, state: State) -> Array:
        """The barrier's, for each variable."""
        return np.bincount(self.variable, state.multipliers / state.slacks, self.count)

    def advance(self, state: State, gradient: Array, newton: Callable[[Array], tuple[Array, Array]]) -> State:
        """`newton` gives the steps of beta and of the weights for a gradient that includes the barrier's."""
        _, _, slacks, multipliers = state

        def step_towards(products: Array | float) -> State:
            """Newton's step for slacks * multipliers = products."""
            push = np.bincount(self.variable, self.inwards * products / slacks, self.count)
            beta_step, weight_step = newton(gradient + push)
            slack_step = self.inwards * beta_step[self.variable]
            return State(
                beta_step, weight_step, slack_step, (products - multipliers * slack_step) / slacks - multipliers
            )

        predictor = step_towards(0.0)
        progress = state.moved(predictor, state.reach(predictor)).complementarity / state.complementarity
        corrector = step_towards(progress**3 * state.complementarity - predictor.slacks * predictor.multipliers)
        return state.moved(corrector, TO_BOUNDARY * state.reach(corrector))
