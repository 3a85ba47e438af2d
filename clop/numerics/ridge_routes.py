"""The quick ways to linear ridge regression at one shrinkage. Each gives None where it cannot vouch for its answer."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, dense
from clop.numerics.graded_svd import graded_svd
from clop.numerics.linear_systems import conjugate_gradients, positive_solver
from clop.numerics.regressors import SAFE_TO_SQUARE, Regressors, length

FACTORISES_ABOVE = (
    1e-10  # of the diagonal: such a pivot leaves Cholesky's solution five digits, and refining doubles them
)
_REFINEMENT = 1e-5  # of the target: a larger correction to the outputs shows that those five digits were not there
_JACOBI = 0.03  # the share of the Hessian's diagonal that preconditions; all of it hurts on text
_ALIKE = 2  # scales within this factor gain nothing from preconditioning
_MOST_STEPS = 20_000


def affordable_steps(Z: Matrix) -> int:
    """How many steps of conjugate gradients cost as much as a factorisation. Costs are in nanoseconds, roughly."""
    size = min(Z.shape)
    if sparse.issparse(Z):
        direct, each = size**3 / 30 + 10 * (size**2 + Z.nnz), 4e4 + 2 * Z.nnz + 4 * sum(Z.shape)
    else:
        direct, each = size**3 / 60 + Z.size * (size / 40 + 4), 4e4 + 0.4 * Z.size
    return int(min(direct / each, _MOST_STEPS))


def descent(A: Regressors, y: Array, shrinkage: float, weights: Array) -> Array:
    """Minus the gradient of |y - Z w|^2 / 2 + shrinkage |w|^2 / 2."""
    return A.products(y - A.Z @ weights) - shrinkage * weights


def by_factorising(A: Regressors, shrinkage: float) -> Callable[..., Array | None] | None:
    """The function from a target to its weights, by Cholesky's method. A `start` may save it the first solution."""
    if A.lengths.max() > SAFE_TO_SQUARE[1] or shrinkage + A.lengths.min() ** 2 < SAFE_TO_SQUARE[0] ** 2:
        return None
    if not A.is_tall:
        alpha_for = kernel_by_factorising(A.gram, shrinkage, A.unit)
        return None if alpha_for is None else lambda y, start=None: A.products(alpha_for(y))
    # Cholesky's method does not mind the columns' scales, only a column that the others nearly explain.
    G = _plus_diagonal(A.gram, shrinkage)
    least_pivots = FACTORISES_ABOVE * G.diagonal()
    if A.unit is not None:
        overlap = A.Z.T @ A.unit
        G -= overlap * overlap[:, None]
    if (solve := positive_solver(G, least_pivots)) is None:
        return None

    def refined(y: Array, start: Array | None = None) -> Array | None:
        """With one step of refinement against the data itself."""
        weights = solve(A.products(y)) if start is None else start
        slope = descent(A, y, shrinkage, weights)
        correction = solve(slope)
        is_sound = start is not None or correction @ slope <= (_REFINEMENT * length(y)) ** 2
        return weights + correction if is_sound else None

    return refined


def kernel_by_factorising(K: Array, shrinkage: float | Array, unit: Array | None) -> Callable[[Array], Array] | None:
    """The function from y to alpha = (K + shrinkage I)^-1 y, or with an intercept the alpha orthogonal to it.

    Each row may have a shrinkage of its own, and y several columns.
    """
    # The least eigenvalue must be large enough: by the ridge alone, or because K's own makes up the shortfall.
    shortfall = FACTORISES_ABOVE * K.trace() - np.min(shrinkage)
    if not shortfall < 0 and positive_solver(_plus_diagonal(K, -shortfall)) is None:
        return None
    solve = positive_solver(_plus_diagonal(K, shrinkage))  # None for a precomputed kernel with negative eigenvalues
    if solve is None or unit is None:
        return solve
    per_intercept = solve(unit)

    def with_intercept(y: Array) -> Array:
        alpha = solve(y)
        return alpha - np.multiply.outer(per_intercept, (unit @ alpha) / (unit @ per_intercept))

    return with_intercept


def _plus_diagonal(square: Array, value: float | Array) -> Array:
    result = square.copy()
    result.flat[:: len(result) + 1] += value
    return result


def by_iterating(
    A: Regressors, y: Array, shrinkage: float, start: Array, reduction: float
) -> tuple[Array, float] | None:
    """By conjugate gradients, until a factorisation would have been cheaper.

    Also returns a bound on how far the objective is above its minimum, from the gradient on the data itself.
    """
    is_wide = A.wide_columns(shrinkage**0.5)
    narrow_lengths = np.where(is_wide, 0.0, A.lengths)
    if narrow_lengths.max() > SAFE_TO_SQUARE[1]:
        return None
    scales = np.sqrt(shrinkage + _JACOBI * narrow_lengths**2)
    if scales.max() < _ALIKE * scales.min():  # unequal scales would stir up directions in which columns repeat
        scales[:] = scales.max()
    to_weights, from_gradient = _preconditioner(A, shrinkage, is_wide, scales)

    def multiply(v: Array) -> Array:
        weights = to_weights(v)
        return from_gradient(A.products(A.Z @ weights) + shrinkage * weights)

    side = from_gradient(descent(A, y, shrinkage, start))
    step, converged = conjugate_gradients(multiply, side, 1.0, reduction, affordable_steps(A.Z))
    if not converged:
        return None
    weights = start + to_weights(step)
    # The ridge bounds the curvature from below; along the wide columns the preconditioner knows it.
    slope = from_gradient(descent(A, y, shrinkage, weights))
    return weights, length(slope * (scales / shrinkage**0.5)) ** 2 / 2


def _preconditioner(
    A: Regressors, shrinkage: float, is_wide: Array, scales: Array
) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    """A change of variables and its transpose: columns are divided by `scales`, and the wide ones made orthonormal."""
    if not is_wide.any():
        return (lambda v: v / scales,) * 2
    wide = np.flatnonzero(is_wide)
    _, values, V = graded_svd(dense(A.only(wide).Z), A.unit)
    whitening = np.zeros((len(wide), len(wide)))
    whitening[:, : len(values)] = V / np.hypot(values, shrinkage**0.5)

    def changed(v: Array, block: Array) -> Array:
        result = v / scales
        result[wide] = block @ v[wide]
        return result

    return (lambda v: changed(v, whitening)), (lambda v: changed(v, whitening.T))
