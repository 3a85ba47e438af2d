"""The multinomial logistic loss with a 2-norm penalty, by Newton's method.

A step comes from conjugate gradients while those are cheaper than a factorisation, and can vouch for the optimum.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from clop.numerics.arrays import EPS, TINY, Array, Matrix, dense, side_by_side, stored, take_columns
from clop.numerics.logistic import LinearSpace, NotConverged, Point, by_newton
from clop.numerics.products import worth_densifying
from clop.numerics.regressors import LostInRounding, Regressors, length
from clop.numerics.softmax_curvature import Curvature, Problem, centred
from clop.numerics.spectrum import linear_spectrum

_MOST_UNKNOWNS = 4000  # whose Hessian takes 128 MB, and a second or two to factorise
_MOST_COMPONENTS = 1000  # that are found in less time than they save
_FEWEST_STEPS, _MOST_STEPS = 6, 20_000  # of conjugate gradients
_SUM_ROUNDING = 4 * EPS  # of the sizes of a sum's terms
_MOST_ROUGH_TURNS = 50  # Newton steps by them; more than twenty means that rounding hides the gradient


def fit_multinomial(X: Matrix, codes: Array, weights: Array, shrinkage: float, tol: float) -> tuple[Array, Array]:
    """The W [column, class] and biases that minimise the weighted loss + shrinkage |W|^2 / 2."""
    space = LinearSpace(dense(X) if worth_densifying(X) else X, needs_leverages=True)
    is_wide = Regressors(space.Z).wide_columns(shrinkage**0.5)
    steps = _affordable_steps(space.Z, int(codes.max()) + 1)
    if is_wide.any() and steps < _MOST_STEPS:
        steps = 0  # a code such as -999999 leaves some rows far stiffer than the rest

    def fitted(together: Array) -> tuple[Array, Array]:
        Z, to_weights = _uncorrelated(space.Z, together & (space.components is None))
        problem = Problem(Z, codes, weights, shrinkage)
        coef = _Newton(problem, steps).minimise(tol)
        own = coef[:, :-1] / problem.units
        W, biases = zip(
            *map(space.model, map(Point, map(to_weights, own), own @ Z.T, coef[:, -1], strict=True)), strict=True
        )
        return np.column_stack(W), np.array(biases)

    every, is_small = np.ones(len(is_wide), dtype=bool), min(X.shape) <= _MOST_COMPONENTS
    # Uncorrelated columns need far fewer steps of conjugate gradients.
    if steps and is_small and not sparse.issparse(space.Z):
        return fitted(every)
    try:
        return fitted(is_wide & (is_wide.sum() <= _MOST_COMPONENTS))
    except LostInRounding:  # as where every column is huge, and some repeat
        if not is_small:
            raise
    return fitted(every)


def _uncorrelated(Z: Matrix, together: Array) -> tuple[Matrix, Callable[[Array], Array]]:
    """Z with those columns turned to their principal axes, which keeps the penalty; and the way back for weights."""
    others = np.flatnonzero(~together)
    turned = Z if not len(others) else take_columns(Z, np.flatnonzero(together))
    if together.sum() < 2 or not stored(turned).any():
        return Z, np.asarray
    spectrum = linear_spectrum(Regressors(turned))
    axes = spectrum.rows(slice(None)) * spectrum.values

    def to_weights(coef: Array) -> Array:
        weights = np.empty(len(together))
        weights[others], weights[together] = coef[: len(others)], spectrum.right(coef[len(others) :])
        return weights

    return side_by_side(take_columns(Z, others), axes) if len(others) else axes, to_weights


def _affordable_steps(Z: Matrix, classes: int) -> int:
    """How many steps of conjugate gradients cost as much as a factorisation, if enough do. Costs are in nanoseconds."""
    rows, size = Z.shape[0], classes * (Z.shape[1] + 1)
    if size > _MOST_UNKNOWNS:
        return _MOST_STEPS
    direct = size**3 / 60 + 10 * size**2 + rows * size * (size / 40 + 2)
    each = 6e4 + 5 * rows * classes + (2 * Z.nnz * classes if sparse.issparse(Z) else Z.size * (0.8 + classes / 10))
    return min(int(direct / each), _MOST_STEPS - 1) if direct >= _FEWEST_STEPS * each else 0


class _Newton:
    """A point's values are the log odds against each row's own class, intercepts included."""

    def __init__(self, problem: Problem, affordable_steps: int) -> None:
        self.problem, self.steps, self.rough_turns = problem, affordable_steps, 0

    def minimise(self, tol: float) -> Array:
        problem, start = self.problem, np.zeros(self.problem.shape)
        start[:, -1] = centred(np.log(np.bincount(problem.codes, problem.weights)))
        return by_newton(self._objective, self._goal, self._point(start), tol).coef

    def _point(self, coef: Array) -> Point:
        return Point(coef, self.problem.outputs(coef), 0.0)

    def _objective(self, at: Point) -> float:
        top = at.values.max(axis=0)
        others = np.exp(at.values - top)
        others.put(self.problem.own, 0.0)
        losses = top + np.log1p(others.sum(axis=0) + np.expm1(-top))
        penalty = length((np.sqrt(self.problem.penalties) * at.coef).ravel())
        return float(np.einsum("i,i", self.problem.weights, losses)) + penalty * penalty / 2

    def _goal(self, at: Point, reduction: float) -> tuple[Point, float | None]:
        chance = np.exp(at.values - at.values.max(axis=0))
        chance /= chance.sum(axis=0)
        curvature = Curvature(self.problem, chance)
        descent = -self.problem.products(curvature.weighted.copy()) - self.problem.penalties * at.coef
        must_iterate = self.steps == _MOST_STEPS
        if self.steps and (must_iterate or self.rough_turns < _MOST_ROUGH_TURNS):
            self.rough_turns += 1
            if (step := curvature.solve_roughly(descent, reduction, self.steps)) is not None:
                goal = self._point(at.coef + step)
                slope = descent - curvature.times(step, goal.values - at.values)
                return goal, self._gap(at, slope)
            if must_iterate:
                raise NotConverged
            self.steps = 0
        return self._point(at.coef + curvature.solve(descent)), None

    def _gap(self, at: Point, slope: Array) -> float:
        """A bound on the objective left, since the penalty bounds the curvature from below."""
        weights = self.problem.weights
        # Over a wide column's faint penalty, the mere rounding of its slope would never pass.
        rounding = _SUM_ROUNDING * (length(weights) + weights.max() * length(at.coef[:, :-1].ravel()))
        excess = np.maximum(np.abs(centred(slope)[:, :-1]) - rounding, 0.0)
        with np.errstate(over="ignore"):
            return float((excess**2 / np.maximum(self.problem.penalties[:-1], TINY)).sum() / 2)
