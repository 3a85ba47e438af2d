"""Inner products between rows, dense or sparse, always as a dense array."""

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, dense

_COMMON = 0.06  # a column fuller than this is cheaper to multiply through BLAS than entry by entry
_SMALL = 1 << 26  # multiplications that BLAS does in the time that sparse bookkeeping takes


def gram(X: Matrix) -> Array:
    """X X'."""
    return inner_products(X, X)


def inner_products(A: Matrix, B: Matrix) -> Array:
    """A B'."""
    if not (sparse.issparse(A) and sparse.issparse(B)):
        return np.ascontiguousarray(A @ B.T)
    if A.shape[0] * B.shape[0] * A.shape[1] <= _SMALL and (A.shape[0] + B.shape[0]) * A.shape[1] <= _SMALL // 64:
        left = A.toarray()
        return left @ (left if A is B else B.toarray()).T
    return RowProducts(B)(A)


class RowProducts:
    """Products with the rows of a fixed matrix B, which is laid out once for many calls.

    A sparse B is split: its few common columns, which cost most of the multiplications, go through BLAS.
    """

    def __init__(self, B: Matrix) -> None:
        self.B = B
        if sparse.issparse(B):
            self.rare = sparse.csr_array(B.T)
            counts = np.diff(self.rare.indptr)
            self.common = np.flatnonzero(counts > _COMMON * B.shape[0])
            self.block = dense(self.rare[self.common])
            if len(self.common):
                self.rare = self.rare.copy()
                self.rare.data[np.repeat(counts > _COMMON * B.shape[0], counts)] = 0
                self.rare.eliminate_zeros()

    def __call__(self, A: Matrix) -> Array:
        if not (sparse.issparse(A) and sparse.issparse(self.B)):
            return inner_products(A, self.B)
        products = A[:, self.common].toarray() @ self.block
        if self.rare.nnz:
            for part in blocks(A.shape[0], products.shape[1], 1 << 19):
                products[part] += (A[part] @ self.rare).toarray()
        return products
