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


def by_factorising(A: Regressors, y: Array, shrinkage: float, start: Array | None = None) -> Array | None:
    """By Cholesky's method, with one step of refinement against the data itself. `start` saves the first solution."""
    if A.lengths.max() > SAFE_TO_SQUARE[1] or shrinkage + A.lengths.min() ** 2 < SAFE_TO_SQUARE[0] ** 2:
        return None
    if not A.is_tall:
        alpha = kernel_by_factorising(A.gram, y, shrinkage, A.unit)
        return None if alpha is None else A.products(alpha)
    # Cholesky's method does not mind the columns' scales, only a column that the others nearly explain.
    G = A.gram.copy()
    G.flat[:: len(G) + 1] += shrinkage
    least_pivots = FACTORISES_ABOVE * G.diagonal()
    if A.unit is not None:
        overlap = A.Z.T @ A.unit
        G -= np.outer(overlap, overlap)
    if (solve := positive_solver(G, least_pivots)) is None:
        return None
    weights = solve(A.products(y)) if start is None else start
    slope = descent(A, y, shrinkage, weights)
    correction = solve(slope)
    is_sound = start is not None or correction @ slope <= (_REFINEMENT * length(y)) ** 2
    return weights + correction if is_sound else None


def kernel_by_factorising(K: Array, y: Array, shrinkage: float, unit: Array | None) -> Array | None:
    """alpha = (K + shrinkage I)^-1 y, or with an intercept the alpha that is orthogonal to it."""
    if not shrinkage > FACTORISES_ABOVE * K.trace():
        return None
    ridged = K.copy()
    ridged.flat[:: len(K) + 1] += shrinkage
    if (solve := positive_solver(ridged)) is None:  # a precomputed kernel with negative eigenvalues
        return None
    alpha = solve(y)
    if unit is None:
        return alpha
    per_intercept = solve(unit)
    return alpha - per_intercept * ((unit @ alpha) / (unit @ per_intercept))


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
