"""The logistic loss with a 2-norm penalty, by Newton's method: each step is a weighted ridge regression.

`chance` is each example's probability of being positive, and `weights` weigh the examples.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from clop.numerics.arrays import Array, Matrix, NumericalError, blocks, dense, scale_rows
from clop.numerics.linear_systems import conjugate_gradients
from clop.numerics.regressors import LostInRounding, Regressors, length, require_same_outputs, without_offsets
from clop.numerics.ridge_regression import require_resolved
from clop.numerics.ridge_routes import affordable_steps, by_factorising, by_iterating, kernel_by_factorising
from clop.numerics.spectrum import kernel_spectrum, linear_spectrum
from clop.numerics.threads import own_threads

FACTORISED_SIZE = 500  # rows or columns, whichever are fewer, up to which a factorisation takes milliseconds
_FEWEST_STEPS = 12  # of conjugate gradients; a Newton step seldom needs fewer
_ROUGH_REDUCTION, _FINE_REDUCTION = 0.1, 0.01  # of the gradient by them: far from the optimum, and near it
_MOST_STEPS = 500  # ten is usual, but a huge value's row adds only 1 to its log odds at each, up to log(value)
_MOST_HALVINGS = 60  # a shorter step is below rounding
_MOST_DOUBLINGS = 4  # a longer step would leave some rows so certain that the next one could not see them
_LONG_STEP = 0.9  # in the log odds: a shorter step is near enough to the optimum to be right as it is
_CLEAR_FALL = 0.9  # of the objective, below which a doubled step must bring it
_SUM_ROUNDING = 1e-13  # of the objective
_SATURATED = 1000  # log odds beyond which a probability is exactly 0 or 1
_LEAST_BEND = 1e-10  # of a row's residual, which is divided by it


class NotConverged(NumericalError):
    def __init__(self) -> None:
        super().__init__("the solver did not converge; put standardize first, or raise shrinkage")


class Point(NamedTuple):
    coef: Array  # the weights of the columns, or alpha
    values: Array  # the outputs without the bias
    bias: float

    @property
    def log_odds(self) -> Array:
        return self.values + self.bias

    def towards(self, goal: Point, share: float) -> Point:
        def mixed(here: Any, there: Any) -> Any:
            return (1 - share) * here + share * there

        return Point(*map(mixed, self, goal, strict=True))


class Space(Protocol):
    """Where the coefficients live."""

    size: int

    def squared_norm(self, at: Point, shrinkage: float) -> float:
        """shrinkage |w|^2."""

    def newton_goal(
        self, at: Point, residuals: Array, stiffness: Array, shrinkage: float, reduction: float
    ) -> tuple[Point, float | None]:
        """The minimum of the local quadratic; and, if it was only approached, a bound on the objective left."""

    def leverages(self, stiffness: Array, shrinkage: float) -> Array:
        """The diagonal of that weighted ridge regression's hat matrix."""


def logistic_losses(log_odds: Array, chance: Array) -> Array:
    # In this form a large log odds on the right side does not cancel.
    return np.abs(log_odds) * np.where(log_odds > 0, 1 - chance, chance) + np.log1p(np.exp(-np.abs(log_odds)))


def logistic_loss(log_odds: Array, chance: Array, weights: Array) -> float:
    return float(np.einsum("i,i", weights, logistic_losses(log_odds, chance)))


def local_quadratic(log_odds: Array, chance: Array, weights: Array) -> tuple[Array, Array]:
    """Minus the loss's first derivative for each row, and its second."""
    unlikely = expit(-np.abs(log_odds))
    residuals = np.where(log_odds > 0, (chance - 1) + unlikely, chance - unlikely)
    # A floor for all rows would be a hidden ridge: times the square of a code such as -999999, it is not small.
    bend = np.maximum(unlikely * (1 - unlikely), _LEAST_BEND * np.abs(residuals))
    return weights * residuals, weights * bend


def minimise_logistic(
    space: Space, chance: Array, weights: Array, shrinkage: float, tol: float, start: Point | None = None
) -> Point:
    """Minimise the weighted loss + shrinkage |w|^2 / 2, until the log odds are within about `tol`."""

    def objective(point: Point) -> float:
        return logistic_loss(point.log_odds, chance, weights) + space.squared_norm(point, shrinkage) / 2

    def newton_goal(at: Point, reduction: float) -> tuple[Point, float | None]:
        return space.newton_goal(at, *local_quadratic(at.log_odds, chance, weights), shrinkage, reduction)

    mean = np.average(chance, weights=weights)
    at = start or Point(np.zeros(space.size), np.zeros(len(chance)), float(np.log(mean / (1 - mean))))
    return by_newton(objective, newton_goal, at, tol)


def by_newton(
    objective: Callable[[Point], float],
    newton_goal: Callable[[Point, float], tuple[Point, float | None]],
    at: Point,
    tol: float,
) -> Point:
    """`newton_goal` is as a space's, given the point and the reduction of the gradient that will do."""
    value, moved = objective(at), np.inf
    for _ in range(_MOST_STEPS):
        reduction = _ROUGH_REDUCTION if moved > 0.1 else _FINE_REDUCTION
        goal, gap = newton_goal(at, reduction)
        moved = float((np.abs(goal.log_odds - at.log_odds) / np.maximum(1, np.abs(at.log_odds) / _SATURATED)).max())
        # An exact step squares the error; an approximate one reduces it by its share.
        if moved**2 <= tol if gap is None else max(moved**2, moved * reduction, gap / value) <= tol:
            return goal
        at, value = _line_search(objective, at, value, goal, may_go_further=gap is None and moved > _LONG_STEP)
    raise NotConverged


def _line_search(
    objective: Callable[[Point], float], at: Point, value: float, goal: Point, may_go_further: bool
) -> tuple[Point, float]:
    """A point on the way to the goal, or beyond it, where the objective is no higher than `value`; and its value."""
    reached = objective(goal)
    # Once the classes are separated, Newton's step adds only 1 to the margins, however far the optimum is.
    for _ in range(_MOST_DOUBLINGS if may_go_further and reached < value else 0):
        further = at.towards(goal, 2)
        if not (lower := objective(further)) < _CLEAR_FALL * reached:
            break
        goal, reached = further, lower
    for _ in range(_MOST_HALVINGS):
        if reached <= value * (1 + _SUM_ROUNDING):
            return goal, reached
        goal = at.towards(goal, 0.5)
        reached = objective(goal)
    raise LostInRounding


def _with_bias(coef: Array, values: Array, at: Point, residuals: Array, stiffness: Array) -> Point:
    """The point with the bias that is best for the local quadratic."""
    change = (residuals.sum() - np.einsum("i,i", stiffness, values - at.values)) / stiffness.sum()
    return Point(coef, values, at.bias + float(change))


class LinearSpace:
    """The weights of columns of any scale. Few rows of many columns are replaced by their principal components."""

    def __init__(self, X: Matrix, needs_leverages: bool = False) -> None:
        self.X = X
        self.shifted, self.centre = without_offsets(X)
        self.Z, self.components = self.shifted, None
        rows, width = X.shape
        prefers_factors = needs_leverages or not sparse.issparse(X) or affordable_steps(X) < _FEWEST_STEPS
        if rows <= min(width, FACTORISED_SIZE) and prefers_factors:
            components = linear_spectrum(Regressors(self.shifted, np.ones(rows)))
            if components.values.any():
                self.components, self.Z = components, components.rows(slice(None)) * components.values
        self.size = self.Z.shape[1]
        self.iterates = self.components is None and affordable_steps(self.Z) >= _FEWEST_STEPS

    def squared_norm(self, at: Point, shrinkage: float) -> float:
        root = shrinkage**0.5 * length(at.coef)
        return root * root

    def _weighted(self, stiffness: Array) -> tuple[Regressors, Array]:
        roots = np.sqrt(stiffness)
        if not roots.any():
            raise LostInRounding
        return Regressors(scale_rows(self.Z, roots), roots), roots

    def newton_goal(
        self, at: Point, residuals: Array, stiffness: Array, shrinkage: float, reduction: float
    ) -> tuple[Point, float | None]:
        A, roots = self._weighted(stiffness)
        y = roots * at.values + np.divide(residuals, roots, out=np.zeros(len(roots)), where=roots > 0)
        found = by_iterating(A, y, shrinkage, at.coef, reduction) if self.iterates and shrinkage else None
        self.iterates = found is not None
        coef, gap = found or (None, None)
        if coef is None and (solve := by_factorising(A, shrinkage)):
            coef = solve(y, at.coef)
        if coef is None:
            coef = linear_spectrum(A).weights(A.centred(y), shrinkage)
        return _with_bias(coef, self.Z @ coef, at, residuals, stiffness), gap

    def leverages(self, stiffness: Array, shrinkage: float) -> Array:
        spectrum = linear_spectrum(self._weighted(stiffness)[0])
        kept = (spectrum.values / spectrum.ridged(shrinkage)) ** 2
        parts = [spectrum.rows(part) ** 2 @ kept for part in blocks(len(stiffness), len(kept))]
        return np.concatenate(parts) + stiffness / stiffness.sum()

    def model(self, fitted: Point) -> tuple[Array, float]:
        """The weights and bias for the columns as they were given, checked on those."""
        W, bias = fitted.coef, fitted.bias
        if self.components is not None:
            W = self.components.right(fitted.coef)
            bias += np.median(fitted.values - self.shifted @ W)
        bias = float(bias - self.centre @ W)
        require_same_outputs(self.X, W, bias, fitted.log_odds, np.maximum(1, np.abs(fitted.log_odds)))
        return W, bias


class KernelSpace:
    """alpha, one for each example, with a sum of 0."""

    def __init__(self, K: Matrix) -> None:
        self.K, self.size = dense(K), len(K)

    def squared_norm(self, at: Point, shrinkage: float) -> float:
        return shrinkage * float(at.coef @ at.values)

    def newton_goal(
        self, at: Point, residuals: Array, stiffness: Array, shrinkage: float, reduction: float
    ) -> tuple[Point, float | None]:
        stiffness = np.maximum(stiffness, _LEAST_BEND)  # here every row is divided by it
        roots = np.sqrt(stiffness)
        unit = roots / length(roots)
        side = (residuals - shrinkage * at.coef) / roots
        step, gap = self._iterate(roots, unit, side, shrinkage, reduction)
        if step is None:
            weighted = self.K * roots * roots[:, None]
            if solve := kernel_by_factorising(weighted, shrinkage, unit):
                step = solve(side)
            else:
                spectrum = kernel_spectrum(weighted, unit)
                step = spectrum.combine(spectrum.along(side) / (spectrum.values**2 + shrinkage))
        alpha = at.coef + roots * step
        require_resolved(self.K, length(alpha), length(np.maximum(1, np.abs(at.log_odds))))
        return _with_bias(alpha, self.K @ alpha, at, residuals, stiffness), gap

    def _iterate(
        self, roots: Array, unit: Array, side: Array, shrinkage: float, reduction: float
    ) -> tuple[Array | None, float | None]:
        def centred(v: Array) -> Array:
            return v - unit * (unit @ v)

        def multiply(v: Array) -> Array:
            return centred(roots * (self.K @ (roots * v))) + shrinkage * v

        if self.size <= FACTORISED_SIZE // 2:
            return None, None
        # A residual r leaves at most |r|^2 |K| / shrinkage / 2 of the objective, so a small shrinkage asks for more.
        side, condition = centred(side), 1 + (roots**2 @ self.K.diagonal()) / shrinkage
        step, converged = conjugate_gradients(multiply, side, 1.0, reduction / condition**0.5, self.size // 10)
        return (step, length(side - multiply(step)) ** 2 * condition / 2) if converged else (None, None)

    def leverages(self, stiffness: Array, shrinkage: float) -> Array:
        roots = np.sqrt(stiffness)
        system = self.K * roots * roots[:, None]
        system.flat[:: self.size + 1] += shrinkage
        try:
            upper = np.linalg.cholesky(system.T).T
        except np.linalg.LinAlgError:
            raise LostInRounding from None
        with own_threads():  # SciPy's threads would go on spinning against numpy's
            inverse_factor = linalg.lapack.dtrtri(upper, overwrite_c=True)[0]
        # I - H is shrinkage times the system's inverse, less the intercept's part.
        half_solved = roots @ inverse_factor
        intercepts = (inverse_factor @ half_solved) ** 2 / (half_solved @ half_solved)
        return 1 - shrinkage * (np.einsum("ij,ij->i", inverse_factor, inverse_factor) - intercepts)
