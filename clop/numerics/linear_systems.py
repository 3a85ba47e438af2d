"""Positive definite systems."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from clop.numerics.arrays import Array


def solve_positive(A: Array, *sides: Array) -> list[Array]:
    """A^-1 b for each right-hand side. Raises LinAlgError if A is not positive definite."""
    upper = np.linalg.cholesky(A.T).T
    return [_substitute(upper, side) for side in sides]


def positive_solver(A: Array, least_pivots: Array | float = 0.0) -> Callable[[Array], Array] | None:
    """The function from b to A^-1 b; None unless every pivot of Cholesky's method is above its least."""
    try:
        upper = np.linalg.cholesky(A.T).T
    except np.linalg.LinAlgError:
        return None
    return partial(_substitute, upper) if (upper.diagonal() ** 2 > least_pivots).all() else None


def _substitute(upper: Array, side: Array) -> Array:
    from scipy.linalg.blas import dtrsv

    if side.ndim > 1:
        return np.column_stack([_substitute(upper, column) for column in side.T])
    # numpy factorises, and scipy only substitutes on one thread: their two thread pools would otherwise fight.
    return dtrsv(upper, dtrsv(upper, side, trans=1), overwrite_x=True)


def conjugate_gradients(
    multiply: Callable[[Array], Array], side: Array, diagonal: Array | float, reduction: float, most_steps: int = 1000
) -> tuple[Array, bool]:
    """An x with |A x - side| reduced by the given factor, and whether that was reached."""
    # A long dot product would wake BLAS's threads for nothing.
    dot: Any = np.dot if len(side) < 10_000 else partial(np.einsum, "i,i")
    x, residual = np.zeros(len(side)), side.copy()
    direction = residual / diagonal
    size = float(dot(residual, direction))
    goal = reduction**2 * size
    for _ in range(most_steps):
        if size <= goal:
            return x, True
        image = multiply(direction)
        step = size / dot(direction, image)
        x += step * direction
        residual -= step * image
        scaled = residual / diagonal
        size, previous = float(dot(residual, scaled)), size
        direction = scaled + (size / previous) * direction
    return x, size <= goal
