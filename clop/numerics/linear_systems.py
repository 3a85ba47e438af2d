"""Positive definite systems."""

from collections.abc import Callable

import numpy as np

from clop.numerics.arrays import Array


def solve_positive(A: Array, *sides: Array) -> list[Array]:
    """A^-1 b for each right-hand side. Raises LinAlgError if A is not positive definite."""
    from scipy.linalg.blas import dtrsv

    # numpy factorises, and scipy only substitutes on one thread: their two thread pools would otherwise fight.
    upper = np.linalg.cholesky(A.T).T
    return [dtrsv(upper, dtrsv(upper, side, trans=1), overwrite_x=True) for side in sides]


def conjugate_gradients(
    multiply: Callable[[Array], Array], side: Array, diagonal: Array, reduction: float, most_steps: int = 1000
) -> tuple[Array, bool]:
    """An x with |A x - side| reduced by the given factor, and whether that was reached."""
    x, residual = np.zeros(len(side)), side.copy()
    direction = residual / diagonal
    size = float(np.einsum("i,i", residual, direction))
    goal = reduction**2 * size
    for _ in range(most_steps):
        if size <= goal:
            return x, True
        image = multiply(direction)
        step = size / np.einsum("i,i", direction, image)
        x += step * direction
        residual -= step * image
        scaled = residual / diagonal
        size, previous = float(np.einsum("i,i", residual, scaled)), size
        direction = scaled + (size / previous) * direction
    return x, size <= goal
