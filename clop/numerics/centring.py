"""Distances, and linear machines with a free bias, are the same about any centre. They lose fewest digits about the
rows' own."""

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix

_SAMPLE = 32  # rows
_FULL = 0.75  # the share of rows with a value, from which a sparse column may as well be dense
_FAR_ROWS = 10  # squared distance from the origin over variance, at which the rows cost a digit
_FAR_COLUMN = 1e6  # the same for one column, whose offset may hide behind the variance of a wider one


def far_centre(X: Matrix) -> Array | None:
    """A centre for the rows, or None if the origin is near enough. It is 0 in the sparse columns of a CSR matrix."""
    rows, full = slice(None, None, max(1, X.shape[0] // _SAMPLE)), np.arange(X.shape[1])
    if sparse.issparse(X):
        glance = min(_SAMPLE, X.shape[0])  # the first rows, which need no copy
        counts = np.bincount(X.indices[: X.indptr[glance]], minlength=X.shape[1])
        full = np.flatnonzero(counts > _FULL * glance)
        if not len(full):
            return None
    sample = X[rows][:, full].toarray() if sparse.issparse(X) else X[rows]
    with np.errstate(over="ignore", invalid="ignore"):
        squares, variances = sample.mean(axis=0) ** 2, sample.var(axis=0)
        if squares.sum() < _FAR_ROWS * variances.sum() and (squares <= _FAR_COLUMN * variances).all():
            return None
    centre = np.zeros(X.shape[1])
    centre[full] = np.sort(sample, axis=0)[len(sample) // 2]  # unlike the mean, not dragged away by a few far rows
    return centre


def about(X: Matrix, centre: Array | None) -> Matrix:
    """X - centre; sparse stays sparse."""
    if centre is None:
        return X
    if sparse.issparse(X):
        return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    return X - centre
