"""What rounding can hide from the optimality gap. Every answer must pass these as well."""

import numpy as np

from clop.numerics.arrays import EPS, Array, Matrix, blocks, column_range, stored, take_columns, with_values


def kernel_rounding(diagonal: Array, beta: Array) -> float:
    """The likely error of K beta at a support vector: no entry exceeds sqrt(K_ii K_jj), and each is rounded."""
    sizes = np.sqrt(np.abs(diagonal[beta != 0]))
    return EPS * float(sizes.max(initial=0) * np.linalg.norm(sizes * beta[beta != 0]))


def weights_match(X: Matrix, beta: Array, weights: Array, share: float, tol: float) -> bool:
    """Whether weights = X' beta, which is the optimality condition for weights that were found on their own.

    In a wide column that sum cancels to far below its terms. So each column may miss by a `share` of its terms, as if
    its values were known only that well, or by so little that no output would change by `tol`.
    """
    missed, terms = np.abs(weights - X.T @ beta), np.zeros(len(weights))
    for part in blocks(len(beta), stored(X).size / len(beta)):
        block = X if part == slice(0, len(beta)) else X[part]
        terms += with_values(block, np.abs(stored(block))).T @ np.abs(beta[part])
    suspects = np.flatnonzero(~(missed <= share * terms))
    if not len(suspects):
        return True
    largest = np.abs(column_range(take_columns(X, suspects))).max(axis=0)
    return bool((missed[suspects] * largest <= tol).all())
