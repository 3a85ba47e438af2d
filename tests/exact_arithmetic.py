"""Linear algebra in whatever numbers it is given, for references that rounding cannot touch."""

import numpy as np


def solve_exactly(A, b):
    """By Gauss-Jordan elimination, for a positive definite A."""
    rows = np.column_stack([A, b])
    for k in range(len(rows)):
        pivot = rows[k] / rows[k, k]
        rows = rows - np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return rows[:, -1]
