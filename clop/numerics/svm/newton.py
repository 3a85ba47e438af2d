"""Newton's method on the active set, in the space of examples (a Gram matrix) or of features (a linear kernel).

With a positive ridge, beta = clip((target - f) / ridge, low, high) at the outputs f, so the primal is piecewise
quadratic and each piece is one linear system. Without one, proximal steps add a ridge that shrinks away.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, dense, scratch, squared_row_norms, with_values
from clop.numerics.linear_systems import conjugate_gradients, solve_positive
from clop.numerics.svm.checks import weights_match
from clop.numerics.svm.problem import BadlyScaled, Dual, NotSeparable, Solution

_MOST_STEPS = 500  # over all proximal rounds; a problem that needs more suits the interior point
_BOLD_STEPS = 12  # full steps nearly always end within this many; after that a line search guarantees the end
_ROUGH_STEPS = 4
_ROUGH_ABOVE = 160  # rows
_MOST_ROUNDS = 40
_DIRECT_CELLS = 1e8  # the most that is ever made dense
_FACTORISED_MISS, _ITERATED_MISS = 1e-4, 0.1  # times tol: the share of its terms by which X' beta may miss a weight
_FEW_ENTRIES = 30_000  # of a sparse matrix, which is multiplied whole rather than cut to the free rows
_JACOBI = 0.03  # the share of the Hessian's diagonal that preconditions; all of it hurts on text


class Point(NamedTuple):
    coef: Array  # beta, or the weights
    values: Array  # the outputs without the bias
    bias: float


class Space(Protocol):
    scale: float  # a typical k(x, x)
    exact: bool  # whether the last `piece` was solved exactly

    def point(self, beta: Array, bias: float) -> Point: ...

    def piece(self, at: Point, free: Array, fixed: Array, target: Array, ridge: Array, total: float) -> Point:
        """The optimum if the `free` variables were unbounded and the others stayed at `fixed`."""

    def inner(self, coef: Array, other: Array, other_values: Array) -> float: ...


class GramSpace:
    exact = True

    def __init__(self, K: Array) -> None:
        self.K, self.scale = K, float(K.trace()) / len(K) or 1.0

    def point(self, beta: Array, bias: float) -> Point:
        return Point(beta, self.K @ beta, bias)

    def piece(self, at: Point, free: Array, fixed: Array, target: Array, ridge: Array, total: float) -> Point:
        rows, count = self.K, len(free)
        if count < len(self.K):  # mode="clip" lets `take` write straight into `out`
            rows = self.K.take(free, 0, scratch("operand", count, len(self.K)), "clip")
        side = target[free] - rows @ fixed if fixed.any() else target[free]
        system = rows.take(free, 1, scratch("system", count, count), "clip")
        system.flat[:: len(free) + 1] += ridge[free]
        without_bias, per_bias = solve_positive(system, side, np.ones(len(free)))
        bias = (without_bias.sum() + fixed.sum() - total) / per_bias.sum()
        beta = fixed.copy()
        beta[free] = without_bias - bias * per_bias
        return self.point(beta, bias)

    def inner(self, coef: Array, other: Array, other_values: Array) -> float:
        return float(coef @ other_values)

    def head_start(self, dual: Dual, at: Point) -> Point:
        """A few rough Newton steps by conjugate gradients, each far cheaper than a factorisation.

        They usually find the support vectors, which leaves one exact step. The start is kept if they do not help.
        """
        K, ridge, best, cost = self.K, dual.ridge, at, np.inf
        for _ in range(_ROUGH_STEPS + 1):
            wanted = np.minimum(np.maximum((dual.target - at.values - at.bias) / ridge, dual.low), dual.high)
            free = 1.0 * (wanted != 0)
            primal = at.coef @ at.values + wanted @ (ridge * wanted)
            if not primal < cost or not free.any():
                break
            best, cost, share = at, primal, free / free.sum()
            beta = at.coef * free
            beta -= share * beta.sum()

            def multiply(v: Array, free: Array = free, share: Array = share) -> Array:
                image = K @ v + ridge * v
                return free * (image - share @ image)

            gradient = dual.target - K @ beta - ridge * beta
            beta += conjugate_gradients(multiply, free * (gradient - share @ gradient), 1.0, 0.03, 6)[0]
            values = K @ beta
            at = Point(beta, values, float(share @ (dual.target - values - ridge * beta)))
        return best


class FeatureSpace:
    def __init__(self, X: Matrix) -> None:
        self.X, self.scale, self.exact = X, float(squared_row_norms(X).mean()) or 1.0, True
        self.free, self.settling, self.ill_conditioned = np.zeros(0), False, False
        self.squares: Array | None = None
        self.rows, self.columns = X, X.T

    def point(self, beta: Array, bias: float) -> Point:
        if not beta.any():
            return Point(np.zeros(self.X.shape[1]), np.zeros(len(beta)), bias)
        weights = self.X.T @ beta
        return Point(weights, self.X @ weights, bias)

    def piece(self, at: Point, free: Array, fixed: Array, target: Array, ridge: Array, total: float) -> Point:
        # Taking rows out of a small sparse matrix costs more than multiplying by them all, the others with stiffness 0.
        takes_all = len(free) == len(fixed) or (sparse.issparse(self.X) and self.X.nnz < _FEW_ENTRIES)
        used = slice(None) if takes_all else free
        stiffness = np.bincount(free, 1 / ridge[free], len(fixed))[used]
        beta = (target[used] - at.values[used] - at.bias) * stiffness
        if not np.array_equal(free, self.free):
            self.settling, self.free = False, free
            if not (takes_all and self.rows is self.X):
                self.rows = self.X if takes_all else self.X[free]
                self.columns = self.rows.T
        # The step for the bias is eliminated, which centres the free rows.
        mass, excess = stiffness.sum(), beta.sum() + fixed.sum() - total
        centre = self.columns @ stiffness / mass
        side = self.columns @ beta - at.coef - centre * excess
        if fixed.any():
            side += self.X.T @ fixed
        step = self._iterate(stiffness, centre, side)
        self.exact, self.settling = step is None, True
        step = self._factorise(stiffness, centre, side) if step is None else step
        weights = at.coef + step
        return Point(weights, self.X @ weights, at.bias + excess / mass - np.einsum("i,i", centre, step))

    def _iterate(self, stiffness: Array, centre: Array, side: Array) -> Array | None:
        """By conjugate gradients, or None once they have proved dearer than a factorisation."""
        rows, columns, (count, width) = self.rows, self.columns, self.rows.shape
        direct = count * width * (min(count, width) / 40 + 4) + min(count, width) ** 3 / 60  # nanoseconds, roughly
        each = 4e4 + (2 * rows.nnz + 4 * (count + width) if sparse.issparse(rows) else 0.4 * count * width)
        can_factorise = count * width < _DIRECT_CELLS
        if can_factorise and (direct < 12 * each or self.ill_conditioned):
            return None

        def multiply(v: Array) -> Array:
            image = rows @ v
            image -= np.einsum("i,i", centre, v)
            image *= stiffness
            return v + columns @ image

        if self.squares is None:
            squares = (
                with_values(self.X, self.X.data**2).sum(axis=0)
                if sparse.issparse(rows)
                else squared_row_norms(self.X.T)
            )
            self.squares = squares / self.X.shape[0]
        diagonal = 1 + _JACOBI * stiffness.sum() * self.squares
        most = int(min(direct / each, 1000)) if can_factorise else 1000
        step, converged = conjugate_gradients(multiply, side, diagonal, 0.01 if self.settling else 0.1, most)
        self.ill_conditioned = not converged
        return step if converged or not can_factorise else None

    def _factorise(self, stiffness: Array, centre: Array, side: Array) -> Array:
        count, width = self.rows.shape
        scaled = dense(self.rows) - centre
        scaled *= np.sqrt(stiffness)[:, None]
        system = scaled.T @ scaled if count >= width else scaled @ scaled.T
        system.flat[:: len(system) + 1] += 1
        if count >= width:
            return solve_positive(system, side)[0]
        step = side - scaled.T @ solve_positive(system, scaled @ side)[0]
        left = side - step - scaled.T @ (scaled @ step)  # the subtraction above loses digits: win them back
        return step + left - scaled.T @ solve_positive(system, scaled @ left)[0]

    def inner(self, coef: Array, other: Array, other_values: Array) -> float:
        return float(np.einsum("i,i", coef, other))


def solve(space: Space, dual: Dual, tol: float, start: Solution | None = None) -> Solution:
    """The point reached: see its gap, which is infinite if its weights are not those of its beta."""
    beta = np.zeros(len(dual.target)) if start is None else start.beta
    if start is None:
        at = space.point(beta, 0.0)
    elif isinstance(space, GramSpace) or start.weights is None:
        at = space.point(beta, start.bias)
    else:
        at = Point(start.weights, start.values, start.bias)
    # A ridge that is lost in the kernel's rounding cannot tell which examples are support vectors.
    is_faint = dual.ridge.min() < 1e-10 * space.scale
    try:
        found = None
        if np.isinf(dual.width) and dual.ridge.all() and not (is_faint and isinstance(space, GramSpace)):
            first = space.head_start(dual, at) if isinstance(space, GramSpace) and len(beta) > _ROUGH_ABOVE else at
            with contextlib.suppress(*[np.linalg.LinAlgError] * bool(is_faint)):
                found = _descend(
                    space, dual, dual.target, dual.ridge, first, tol, iter(range(_MOST_STEPS)), _BOLD_STEPS
                )
        if found is None or (is_faint and (found[2] > tol or _fits_exactly(dual, found[0]))):
            found = _proximal(space, dual, at, beta, tol, iter(range(_MOST_STEPS)))
        at, beta, gap = found
    except np.linalg.LinAlgError:
        raise (NotSeparable if dual.is_hard_margin else BadlyScaled)() from None
    if dual.is_hard_margin and gap > 0.1:
        raise NotSeparable
    if isinstance(space, GramSpace):
        beta = np.clip(at.coef, dual.low, dual.high)
        values = at.values if np.array_equal(beta, at.coef) else space.K @ beta
        return dual.solution(beta, dual.target - values - dual.ridge * beta)
    assert isinstance(space, FeatureSpace)
    solution = dual.solution(beta, dual.target - at.values - dual.ridge * beta)
    is_balanced = abs(beta.sum() - dual.total) <= tol * np.abs(beta).sum()
    share = tol * (_FACTORISED_MISS if space.exact else _ITERATED_MISS)
    matches = is_balanced and weights_match(space.X, beta, at.coef, share, tol)
    return Solution(beta, solution.bias, solution.gap if matches else np.inf, at.values, at.coef)


def _fits_exactly(dual: Dual, at: Point) -> bool:
    """Whether no example is left with a real loss, so that the problem is a hard margin in all but name."""
    return bool(np.abs(np.clip(dual.target - at.values - at.bias, dual.low, dual.high)).max() < 1e-6)


def _proximal(
    space: Space, dual: Dual, at: Point, beta: Array, tol: float, steps: Iterator[int]
) -> tuple[Point, Array, float]:
    width = dual.width
    extra = 1e-2 * space.scale if np.isinf(width) else (float(dual.target.std()) or space.scale * width) / width
    least = min(1e-12 * space.scale, 1e-3 * extra)
    if np.isfinite(width) and isinstance(space, FeatureSpace):
        least = tol / (4 * width)  # no Gram matrix rounds it away, and at this size it cannot move an output by tol
    for _ in range(_MOST_ROUNDS):
        previous = beta
        at, beta, gap = _descend(space, dual, dual.target + extra * beta, dual.ridge + extra, at, tol, steps, 0)
        gap = max(gap, 2 * extra * float(np.abs(beta - previous).max()))
        if gap <= tol:
            break
        extra = max(extra / (20 if np.isinf(width) else 4), least)
    return at, beta, gap


def _descend(
    space: Space, dual: Dual, target: Array, ridge: Array, at: Point, tol: float, steps: Iterator[int], bold_steps: int
) -> tuple[Point, Array, float]:
    """Minimise the primal for a positive ridge. Returns the point, its beta, and how far its last step would go."""

    def beta_at(values: Array, bias: float) -> Array:
        return np.minimum(np.maximum((target - values - bias) / ridge, dual.low), dual.high)

    beta, moved = beta_at(at.values, at.bias), np.inf
    is_free = (beta > dual.low) & (beta < dual.high)
    for step in steps:
        free, fixed = np.flatnonzero(is_free), np.where(is_free, 0.0, beta)
        if len(free):
            goal = space.piece(at, free, fixed, target, ridge, dual.total)
        else:
            goal = space.point(fixed, at.bias + (fixed.sum() - dual.total) * ridge.mean())
        reached = beta_at(goal.values, goal.bias)
        then_free = (reached > dual.low) & (reached < dual.high)
        change = goal.values - at.values
        shift = change + (goal.bias - at.bias)
        moved = float(np.abs(shift).max())
        if not np.isfinite(moved):
            raise BadlyScaled
        settled = len(free) and np.array_equal(np.where(then_free, 0.0, reached), fixed)
        if space.exact and settled and np.array_equal(then_free, is_free):
            return goal, reached, 0.0
        if moved <= tol / 4 and (len(free) or abs(fixed.sum() - dual.total) <= 1e-9 * np.abs(fixed).sum()):
            return goal, reached, moved
        if step < bold_steps and space.exact and then_free.any():
            at, beta, is_free = goal, reached, then_free
            continue
        direction = goal.coef - at.coef
        slope = space.inner(at.coef, direction, change) + dual.total * (goal.bias - at.bias)
        curvature = space.inner(direction, direction, change)
        length = _line_search(dual, (target - at.values - at.bias) / ridge, shift, ridge, slope, curvature)
        at = Point(at.coef + length * direction, at.values + length * change, at.bias + length * (goal.bias - at.bias))
        beta = beta_at(at.values, at.bias)
        is_free = (beta > dual.low) & (beta < dual.high)
        if length < 1e-12:
            break
    return at, beta, moved


def _line_search(dual: Dual, unclipped: Array, shift: Array, ridge: Array, slope: float, curvature: float) -> float:
    """The root of the primal's derivative along a step, which rises and is piecewise linear."""
    rate = shift / ridge
    bend = rate * shift
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(60):
        moved = unclipped - length * rate
        beta = np.minimum(np.maximum(moved, dual.low), dual.high)
        derivative = slope + length * curvature - float(np.einsum("i,i", beta, shift))
        second = curvature + float(np.einsum("i,i", bend, beta == moved))
        low, high = (length, high) if derivative < 0 else (low, length)
        guess = length - derivative / second if second > 0 else np.inf
        if abs(guess - length) <= 1e-6 * length or not derivative:
            break
        length = guess if low < guess < high else (low + high) / 2 if np.isfinite(high) else 4 * length
    return length
