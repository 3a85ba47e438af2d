"""The logistic loss with a 2-norm penalty. Each Newton step is the support vector solver's least-squares piece."""

import numpy as np

from clop.numerics.arrays import Array, NumericalError
from clop.numerics.svm.newton import Point, Space
from clop.numerics.svm.problem import BadlyScaled


def logistic_loss(values: Array, chance: Array, weights: Array) -> float:
    return float(np.einsum("i,i", weights, np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values))) - chance * values))


def local_squares(values: Array, chance: Array, weights: Array) -> tuple[Array, Array]:
    """The targets and weights of the least-squares problem that matches the loss near these log odds."""
    predicted = 0.5 + 0.5 * np.tanh(values / 2)
    bend = np.maximum(predicted * (1 - predicted), 1e-10)
    return values + (chance - predicted) / bend, weights * bend


def minimise_logistic(
    space: Space, chance: Array, weights: Array, shrinkage: float, tol: float, start: Point | None = None
) -> Point:
    """Minimise the weighted loss + shrinkage |w|^2 / 2; `chance` is each example's probability of being positive."""
    count = len(chance)
    at = start or space.point(np.zeros(count), 0.0)

    def objective(point: Point) -> float:
        penalty = shrinkage * space.inner(point.coef, point.coef, point.values) / 2
        return logistic_loss(point.values + point.bias, chance, weights) + penalty

    value = objective(at)
    for _ in range(200):
        target, stiffness = local_squares(at.values + at.bias, chance, weights)
        try:
            goal = space.piece(at, np.arange(count), np.zeros(count), target, shrinkage / stiffness, 0.0)
        except np.linalg.LinAlgError:
            raise BadlyScaled from None
        moved = np.abs(goal.values - at.values + goal.bias - at.bias).max()
        if (moved**2 if space.exact else moved / 10) <= tol:
            return goal
        for _ in range(40):
            if (reached := objective(goal)) <= value:
                break
            goal = Point((goal.coef + at.coef) / 2, (goal.values + at.values) / 2, (goal.bias + at.bias) / 2)
        if value - reached <= 1e-15 * value:
            if moved > 0.1:
                raise BadlyScaled
            return goal
        at, value = goal, reached
    raise NumericalError("the solver did not converge; put standardize first, or raise shrinkage")
