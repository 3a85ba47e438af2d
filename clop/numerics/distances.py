"""Squared Euclidean distances that keep their digits, whatever the scale or offset of a column.

|a|^2 + |b|^2 - 2 a.b is quick, but its rounding error is in proportion to the norms. So it only screens: the pairs that
are close beside their norms are worked out again from their differences.
"""

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, dense, squared_row_norms
from clop.numerics.centring import about, far_centre
from clop.numerics.products import inner_products, worth_densifying

CANCELLED = 1e-3  # a difference below this share of its terms has lost three of its sixteen digits


def squared_distances(A: Matrix, B: Matrix, unit: float = 1.0) -> Array:
    """|a - b|^2 / unit^2 for each row a of A and b of B, to about twelve digits; infinite where that overflows."""
    if sparse.issparse(B) and not worth_densifying(B):
        A, B = sparse.csr_array(A), sparse.csr_array(B)
    else:
        A, B = dense(A), dense(B)
    with np.errstate(over="ignore", invalid="ignore"):
        centre = far_centre(B)
        left, right = about(A, centre) / unit, about(B, centre) / unit
        distances, right_norms = inner_products(left, left if A is B else right), squared_row_norms(right)
        left_norms = squared_row_norms(left)
        for part in blocks(*distances.shape):
            block, norms = distances[part], left_norms[part, None] + right_norms
            block *= -2
            block += norms
            is_sound = (block >= CANCELLED * norms) & (block < np.inf)
            rows, columns = np.nonzero(~is_sound)
            block[rows, columns] = _from_differences(A, B, rows + part.start, columns, unit)
    return distances


def _from_differences(A: Matrix, B: Matrix, rows: Array, columns: Array, unit: float) -> Array:
    """The squared distance of each pair A[rows[k]], B[columns[k]]."""
    cells_each = 2 * B.nnz / B.shape[0] if sparse.issparse(B) else B.shape[1]
    distances = np.empty(len(rows))
    for part in blocks(len(rows), cells_each):
        distances[part] = squared_row_norms((A[rows[part]] - B[columns[part]]) / unit)
    return distances
