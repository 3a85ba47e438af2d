"""The singular value decomposition of a matrix whose columns differ in scale by any factor.

The usual methods are accurate to a share of the longest column. Here each column keeps its own digits.
"""

import numpy as np
from scipy import linalg

from clop.numerics.arrays import EPS, Array, require_memory
from clop.numerics.regressors import LostInRounding, column_lengths

_TIER = 1e3  # columns within this factor of one another in length are eliminated together
_PLAIN_RANGE = 1e7  # of singular values, over which the usual SVD leaves the least of them nine digits


def rounding_of_qr(rows: int) -> float:
    """The share of a column's length that Householder reflections may get wrong; their errors add like a walk's."""
    return 8 * EPS * rows**0.5


def graded_svd(Z: Array, unit: Array | None = None) -> tuple[Array, Array, Array]:
    """U, s and V with Z = U diag(s) V' and every s positive, after projecting out the unit vector if there is one."""
    rows, width = Z.shape
    require_memory(4 * Z.size, f"factorising the {rows:,} x {width:,} matrix", "Put standardize('center=0') first.")
    lengths = column_lengths(Z)
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    scaled = Z[:, order] / lengths[order]
    known = 0 if unit is None else 1
    Q, R = np.linalg.qr(scaled if unit is None else np.column_stack([unit, scaled]))
    rotation, echelon, pivots = _echelon_form(R[known:, known:], lengths[order], rounding_of_qr(rows))
    # With the independent columns first, a long one that repeats them is never a pivot, and so gathers no error.
    pivots_first = np.append(pivots, np.setdiff1d(np.arange(len(order)), pivots))
    mixing, square = np.linalg.qr((echelon * lengths[order])[:, pivots_first].T)
    left, values, right = _full_rank_svd(square.T)
    V = np.zeros((width, len(values)))
    V[order[pivots_first]] = mixing @ right
    return Q[:, known:] @ (rotation @ left), values, V


def _echelon_form(R: Array, lengths: Array, noise: float) -> tuple[Array, Array, Array]:
    """Orthonormal columns Q and independent rows E with R = Q E, and the columns that add a row each.

    R has unit columns, in order of falling `lengths`. What is left of one that longer ones explain is set to exactly 0.
    Otherwise the rounding error of a repeated timestamp would pass for a feature, perhaps longer than the true ones.
    """
    Q, rank, start, pivots = np.eye(len(R)), 0, 0, np.zeros(0, dtype=np.intp)
    while start < len(lengths) and rank < len(R):
        stop = int(np.count_nonzero(lengths >= lengths[start] / _TIER))
        rotation, triangle, order = linalg.qr(R[rank:, start:stop], pivoting=True, check_finite=False)
        R[rank:, start:] = rotation.T @ R[rank:, start:]
        Q[:, rank:] = Q[:, rank:] @ rotation
        pivots = np.append(pivots, start + order[: np.count_nonzero(np.abs(triangle.diagonal()) > noise)])
        rank = len(pivots)
        R[rank:, start:stop] = 0
        start = stop
    return Q[:, :rank], R[:rank], pivots


def _full_rank_svd(square: Array) -> tuple[Array, Array, Array]:
    left, values, right = np.linalg.svd(square)
    if not len(values) or values[-1] > values[0] / _PLAIN_RANGE:
        return left, values, right.T
    # Jacobi's method (Drmac and Veselic 2008) is slower, and keeps every singular value's own digits. The options are:
    # rows and columns of any scale, U, V, no limit on the range, no transposing, no perturbing of tiny numbers.
    values, left, right, scaling, _, failed = linalg.lapack.dgejsv(
        square, joba=2, jobu=0, jobv=0, jobr=0, jobt=0, jobp=0
    )
    if failed:
        raise LostInRounding
    kept = values > 0
    return left[:, kept], values[kept] * (scaling[0] / scaling[1]), right[:, kept]
