"""The method for any scale: a primal-dual interior point (Mehrotra 1992) that keeps weights for explicit columns.

The kernel is given as columns @ columns.T + K, and either part may be empty. A wide column would swamp a Gram matrix;
kept apart, it is only a weight that is hardly penalised. The number of steps barely depends on the conditioning.
"""

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.svm.barrier import TO_BOUNDARY, Bounds, State
from clop.numerics.svm.checks import kernel_rounding, weights_match
from clop.numerics.svm.problem import BadlyScaled, Dual, NotSeparable, Solution

_MOST_STEPS = 100  # twenty or thirty are usual
_LEAST_DAMPING = 1e-8  # of a variable's natural curvature; it steadies the steps and leaves the optimum as it is
_KERNEL_DAMPING = 1e-13  # of K's diagonal: just above its rounding, so that Cholesky succeeds
_LEAST_PIVOT = 1e-11  # of its diagonal entry, below which Cholesky has too few digits left and QR takes over
_BACKWARD_ERROR = 1e-11  # the relative change in the data for which the answer would be exact
_CANCELLED_RAY = 1e-9  # classes whose hulls come this close, beside their size, overlap


def solve(columns: Array, K: Array | None, dual: Dual, tol: float) -> Solution:
    """The solution, with the weights of the columns; or the best one found, if rounding keeps its gap above tol."""
    at_rest = dual.solution(np.zeros(len(columns)), dual.target)
    if not dual.total and not at_rest.gap:  # the bias alone fits, so there is no interior to approach it from
        return at_rest._replace(weights=np.zeros(columns.shape[1]))
    problem, best = _Problem(columns, K, dual), None
    state = problem.start()
    for _ in range(_MOST_STEPS):
        try:
            following = problem.advance(state)
        except np.linalg.LinAlgError:
            break
        if not (0 < following.complementarity < np.inf and np.isfinite(following.weights).all()):
            break
        state = following
        solution = problem.checked(state, tol)
        if solution is not None and solution.gap <= dual.attainable(tol, solution.bias):
            return solution
        if solution is not None and (best is None or solution.gap < best.gap):
            best = solution
        if dual.is_hard_margin and problem.shows_overlap(state.beta):
            raise NotSeparable
    if best is None:
        raise BadlyScaled
    return best


class _Problem:
    """The optimality conditions, on columns that are centred and scaled to at most 1."""

    def __init__(self, columns: Array, K: Array | None, dual: Dual) -> None:
        self.K, self.dual = K, dual
        self.centre = np.median(columns, axis=0)
        self.centred = columns - self.centre
        self.extents = np.abs(self.centred).max(axis=0)
        self.scales = np.maximum(self.extents, 1.0)
        self.design = np.column_stack([self.centred / self.scales, np.ones(len(columns))])
        # At the optimum, design' beta = root_penalty^2 weights + totals.
        self.root_penalty = np.append(1 / self.scales, 0.0)
        self.totals = dual.total * np.append(-self.centre / self.scales, 1.0)
        self.bounds = Bounds(dual.low, dual.high)

    def start(self) -> State:
        """Well inside the bounds: a start that is too large costs a few steps, and one that is too small many."""
        dual, weights = self.dual, np.zeros(self.design.shape[1])
        size = float(np.abs(dual.target - np.median(dual.target)).mean()) or 1.0
        depth = np.minimum((dual.high - dual.low) / 2, size / dual.ridge)
        if dual.is_hard_margin:
            squares = np.append(self.extents**2, [] if self.K is None else self.K.diagonal().mean())
            depth[:] = size / np.clip(squares[squares > 0].min(initial=np.inf), 1e-12, 1e100)
        beta = np.where(dual.low == 0, depth, -depth)
        if dual.total:
            beta = np.minimum(dual.total / len(beta), TO_BOUNDARY * dual.high)
            weights[:-1] = (self.centred.T @ beta + dual.total * self.centre) * self.scales
        gradient = self._gradient(beta, weights)
        multipliers = np.abs(gradient[self.bounds.variable]) + (np.abs(gradient).mean() or size)
        return State(beta, weights, self.bounds.slacks(beta), multipliers)

    def _gradient(self, beta: Array, weights: Array) -> Array:
        gradient = self.dual.target - self.dual.ridge * beta - self.design @ weights
        return gradient if self.K is None else gradient - self.K @ beta

    def advance(self, state: State) -> State:
        """One predictor-corrector step."""
        beta, weights, _, _ = state
        gradient = self._gradient(beta, weights)
        imbalance = self.design.T @ beta - self.root_penalty**2 * weights - self.totals
        curvature = self.dual.ridge + self.bounds.curvature(state)
        natural = np.median(np.abs(self.dual.target - weights[-1])) / np.abs(beta).max()
        system = _NewtonSystem(self.design, self.root_penalty, self.K, np.maximum(curvature, _LEAST_DAMPING * natural))
        return self.bounds.advance(state, gradient, lambda side: system.solve(side, imbalance))

    def checked(self, state: State, tol: float) -> Solution | None:
        """The point with each variable on the bound that it presses against; None if that unbalances it."""
        dual, weights = self.dual, state.weights[:-1] / self.scales
        offset = float(self.centre @ weights)
        pressure, beta = self._gradient(state.beta, state.weights), np.clip(state.beta, dual.low, dual.high)
        bounds = self.bounds
        presses = -bounds.inwards * pressure[bounds.variable] > dual.attainable(tol, state.weights[-1] - offset) / 4
        beta[bounds.variable[presses]] = bounds.value[presses]
        if not abs(beta.sum() - dual.total) <= _BACKWARD_ERROR * np.abs(beta).sum():
            return None
        # A one-class machine's weights hold total * centre, which the centred columns leave out.
        if not weights_match(
            self.centred + self.centre if dual.total else self.centred, beta, weights, _BACKWARD_ERROR, tol
        ):
            return None
        values = self.centred @ weights + (0 if self.K is None else self.K @ beta)
        solution = dual.solution(beta, dual.target - dual.ridge * beta - values)
        gap = solution.gap + (0 if self.K is None else kernel_rounding(self.K.diagonal(), beta))
        return Solution(beta, solution.bias - offset, gap, values + offset, weights)

    def shows_overlap(self, beta: Array) -> bool:
        """Whether beta weighs the examples of two sides into one same point, so that no hard margin exists."""
        ray = beta / np.abs(beta).sum()
        cancels = (np.abs(self.design.T @ ray) <= _CANCELLED_RAY * (np.abs(self.design).T @ np.abs(ray))).all()
        if self.K is not None:
            cancels &= (np.abs(self.K @ ray) <= _CANCELLED_RAY**1.5 * self.K.diagonal().max()).all()
        return bool(cancels and self.dual.target @ ray > 0)


class _NewtonSystem:
    """(K + diag(curvature)) b + design w = side, and root_penalty^2 w - design' b = imbalance."""

    def __init__(self, design: Array, root_penalty: Array, K: Array | None, curvature: Array) -> None:
        if K is None:
            self.root = np.sqrt(curvature)
        else:
            damped = K.copy()
            damped.flat[:: len(K) + 1] += np.maximum(curvature, _KERNEL_DAMPING * K.diagonal())
            self.root = np.linalg.cholesky(damped)
        self.whitened = self._divided(design)
        self.upper = _triangular_factor(self.whitened, root_penalty)

    def _divided(self, values: Array, transposed: bool = False) -> Array:
        """By the square root of K + diag(curvature)."""
        from scipy.linalg import solve_triangular

        if self.root.ndim == 1:
            return (values.T / self.root).T
        return solve_triangular(self.root, values, trans=int(transposed), lower=True, check_finite=False)

    def solve(self, side: Array, imbalance: Array) -> tuple[Array, Array]:
        from scipy.linalg import cho_solve

        side = self._divided(side)
        weights = cho_solve((self.upper, False), self.whitened.T @ side + imbalance, check_finite=False)
        return self._divided(side - self.whitened @ weights, transposed=True), weights


def _triangular_factor(A: Array, diagonal: Array) -> Array:
    """The upper triangular R with R'R = A'A + diag(diagonal^2)."""
    normal = A.T @ A + np.diag(diagonal**2)
    try:
        upper = np.linalg.cholesky(normal).T
        if (upper.diagonal() ** 2 > _LEAST_PIVOT * normal.diagonal()).all():
            return upper
    except np.linalg.LinAlgError:
        pass
    return np.asarray(np.linalg.qr(np.vstack([A, np.diag(diagonal)]), mode="r"))
