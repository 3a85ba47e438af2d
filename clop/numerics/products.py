"""Inner products between rows, dense or sparse, always as a dense array."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, scratch
from clop.numerics.threads import spread
from clop.numerics.tuning import COMMON_COLUMN, DENSE_ABOVE, SMALL_PRODUCT


def worth_densifying(X: Matrix) -> bool:
    return sparse.issparse(X) and X.nnz > DENSE_ABOVE * X.shape[0] * X.shape[1]


def gram(X: Matrix) -> Array:
    """X X'."""
    return inner_products(X, X)


def inner_products(A: Matrix, B: Matrix) -> Array:
    """A B'."""
    if not (sparse.issparse(A) and sparse.issparse(B)):
        return np.ascontiguousarray(A @ B.T)
    if (
        A.shape[0] * B.shape[0] * A.shape[1] <= SMALL_PRODUCT
        and (A.shape[0] + B.shape[0]) * A.shape[1] <= SMALL_PRODUCT // 64
    ):
        left = A.toarray(out=scratch("operand", *A.shape) if A.dtype == float else None)
        return left @ (left if A is B else B.toarray()).T
    return RowProducts(B)(A)


class RowProducts:
    """Products with the rows of a fixed matrix B, which is laid out once for many calls.

    A sparse B is split: its few common columns, which cost most of the multiplications, go through BLAS.
    """

    def __init__(self, B: Matrix, compile: bool = False) -> None:
        self.B, self.compile = B, compile
        if sparse.issparse(B):
            self.rare = B.T.tocsr(copy=True)
            counts = np.diff(self.rare.indptr)
            is_common = counts > (3 * COMMON_COLUMN if compile else COMMON_COLUMN) * B.shape[0]
            self.common = np.flatnonzero(is_common & (B.shape[0] > 500 or not compile))
            if len(self.common):
                self.block = self.rare[self.common].toarray()
                self.rare.data[np.repeat(is_common, counts)] = 0
                self.rare.eliminate_zeros()

    def __call__(self, A: Matrix) -> Array:
        if not (sparse.issparse(A) and sparse.issparse(self.B)):
            return inner_products(A, self.B)
        shape, rare = (A.shape[0], self.B.shape[0]), self.rare
        products = A[:, self.common].toarray() @ self.block if len(self.common) else np.zeros(shape, A.dtype)
        if self.compile:
            from clop.numerics.linear_loops import add_sparse_products

            def add(part: slice) -> None:
                starts = A.indptr[part.start : part.stop + 1]
                add_sparse_products(starts, A.indices, A.data, rare.indptr, rare.indices, rare.data, products[part])

            spread(add, list(blocks(shape[0], 1, shape[0] // 4 + 1)), 3 * products.size)
        elif rare.nnz:
            for part in blocks(*shape, 1 << 19):
                products[part] += (A[part] @ rare).toarray()
        return products


def tiled_gram(X: Array, finish: Callable[[Array, slice, slice], Array]) -> Array:
    """finish(products, rows, columns) over the symmetric half of X X', on our own threads."""
    count, width = X.shape
    if count <= 256:
        halves = list(blocks(width, 1, width // 2 + 1))
        products = spread(lambda part: X[:, part] @ X[:, part].T, halves, count**2 * width / 30)
        return finish(sum(products[1:], products[0]), slice(0, count), slice(0, count))
    whole = np.empty((count, count), dtype=X.dtype)
    bands = list(blocks(count, 1, min(256 if width < 1000 else 768, count // 3 + 1)))

    def fill(pair: tuple[slice, slice]) -> None:
        a, b = pair
        whole[a, b] = tile = finish(X[a] @ X[b].T, a, b)
        if a != b:
            whole[b, a] = tile.T

    pairs = [(a, b) for i, a in enumerate(bands) for b in bands[i + 1 :]] + [(a, a) for a in bands]
    spread(fill, pairs, count**2 * (1 + width / 80))
    return whole
