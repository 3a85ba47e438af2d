"""Principal components: from inner products where those keep enough digits, else from a careful SVD."""

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, best_first, dense, squared_row_norms, stored, take_columns
from clop.numerics.graded_svd import graded_svd
from clop.numerics.products import gram
from clop.numerics.units import Units

_RANK = 1e-13  # eigenvalues below this share of the squares that they came from are rounding
_RESOLVED = 1e-10  # inner products leave six digits to an eigenvalue of this share of the largest


def principal_components(X: Matrix, constant: Array, most: float) -> tuple[Array, Array, Array]:
    """The mean, the singular values about it, and their directions as columns; none that is only rounding."""
    rows, width = X.shape
    units = Units.of(X)
    X = units.measure(X)
    mean = np.ones(rows) @ X / rows
    found = None
    if constant.all():
        found = np.zeros(0), np.zeros((width, 0))
    elif (units.unit == 1).all():
        found = _from_products(X, mean, constant, most)
    return mean * units.unit + units.origin, *(found or _from_graded_svd(X, mean, units.unit, constant, most))


def _from_products(X: Matrix, mean: Array, constant: Array, most: float) -> tuple[Array, Array] | None:
    """The quick way; None if a wide column drowns narrow ones whose components are wanted."""
    rows, width = X.shape
    # Sparse data is centred inside the products, so that it stays sparse.
    X, shift = (X, mean) if sparse.issparse(X) else (X - mean, np.zeros(width))
    values, vectors = _leading(X, shift, most)
    largest = max(values[0], rows * shift @ shift)
    if values[: min(rows - 1, (~constant).sum())].min() < _RESOLVED * largest:
        column_squares = squared_row_norms(X.T) - rows * shift**2
        if column_squares[~constant].min() < _RESOLVED * largest:
            return None
    kept = values > _RANK * largest
    singular, vectors = np.sqrt(values[kept]), vectors[:, kept]
    if rows < width:
        vectors = (X.T @ vectors - np.outer(shift, vectors.sum(axis=0))) / singular
    return singular, vectors


def _leading(X: Matrix, shift: Array, most: float) -> tuple[Array, Array]:
    """Eigenvalues and vectors of C C' or C' C, whichever is smaller, C being X less the shift of each column."""
    (rows, width), size, is_sparse = X.shape, min(X.shape), sparse.issparse(X)
    few = size > 300 and most < size / 20 and stored(X).any()
    if few and is_sparse:
        from scipy.sparse.linalg import LinearOperator

        columns = X.T
        C = LinearOperator(X.shape, lambda v: X @ v - shift @ v, lambda u: columns @ u - shift * u.sum(), dtype=float)
        products = C @ C.H if rows < width else C.H @ C
    elif rows < width:
        along = X @ shift
        products = gram(X) - along - along[:, None] + shift @ shift
    else:
        products = gram(sparse.csr_array(X.T) if is_sparse else X.T) - rows * np.outer(shift, shift)
    if few:
        from scipy.sparse.linalg import eigsh

        values, vectors = eigsh(products, int(most), v0=np.random.default_rng(0).normal(size=size), tol=1e-11)
    else:
        values, vectors = np.linalg.eigh(products)
    order = np.argsort(-values)[: int(min(most, size))]
    return values[order], vectors[:, order]


def _from_graded_svd(X: Matrix, mean: Array, unit: Array, constant: Array, most: float) -> tuple[Array, Array]:
    """Slower, but as accurate whatever the scales of the columns."""
    rows, varying = X.shape[0], np.flatnonzero(~constant)
    way_out = "Its columns differ too much in scale to stay sparse; put standardize('center=0') first."
    centred = (dense(take_columns(X, varying), way_out) - mean[varying]) * unit[varying]
    _, singular, vectors = graded_svd(centred, np.full(rows, rows**-0.5))
    kept = best_first(singular, most)
    directions = np.zeros((X.shape[1], len(kept)))
    directions[varying] = vectors[:, kept]
    return singular[kept], directions
