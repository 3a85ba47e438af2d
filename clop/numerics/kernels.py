"""The kernel family k(x, z) = (coef0 + x.z)^degree * exp(-gamma |x - z|^p), with p = 2 or, if exponential, 1."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clop.numerics.arrays import (
    Array,
    Matrix,
    NumericalError,
    blocks,
    dense,
    require_memory,
    squared_row_norms,
    stored,
)
from clop.numerics.products import RowProducts, gram, inner_products
from clop.numerics.threads import spread
from clop.numerics.tuning import COMPILE_ABOVE, DENSE_ABOVE

_TILE = 1 << 16


@dataclass(frozen=True)
class Kernel:
    coef0: float = 0.0
    degree: int = 1
    gamma: float = 0.0
    exponential: bool = False
    precomputed: bool = False  # X holds kernel values against the training examples

    @property
    def is_linear(self) -> bool:
        return self.degree == 1 and self.gamma == 0 and not self.precomputed

    @property
    def is_radial(self) -> bool:
        return self.degree == 0 and not self.precomputed

    def from_products(self, products: Array, left: Array, right: Array, compile: bool = False) -> Array:
        """Kernel values from inner products, which are overwritten, and the squared norms of both sides."""
        polynomial = None
        if self.degree:
            with np.errstate(over="ignore"):
                base = products + self.coef0 if self.gamma else products
                if self.coef0 and not self.gamma:
                    base += self.coef0
                polynomial = base if self.degree == 1 else _power(base, self.degree)
            if not self.gamma:
                return polynomial
        if not self.exponential and (compile or products.size > COMPILE_ABOVE):
            from clop.numerics.kernel_loops import gaussian_in_place

            gamma = products.dtype.type(self.gamma)
            left, right = (np.multiply(norms, gamma, dtype=products.dtype) for norms in (left, right))
            gaussian_in_place(products, left, right, gamma + gamma)
        else:
            distances = squared_distances(products, left, right)
            if self.exponential:
                np.sqrt(distances, out=distances)
            np.exp(np.multiply(distances, -self.gamma, out=distances), out=products)
        return products if polynomial is None else np.multiply(products, polynomial, out=products)

    def diagonal(self, norms: Array) -> Array:
        """k(x, x) from the squared norms."""
        with np.errstate(over="ignore"):
            return (self.coef0 + norms) ** self.degree

    def matrix(self, X: Matrix, products: Array | None = None) -> Array:
        """k between all rows of X. `products` is X X' where it is at hand, and is left as it is."""
        if self.precomputed:
            return np.array(dense(X))
        rows = X.shape[0]
        require_memory(2 * rows**2, f"the {rows:,} x {rows:,} kernel matrix", "Use fewer rows, or svc or svr.")
        products = gram(self.laid_out(X, X)) if products is None else products.copy()
        norms = products.diagonal().copy()
        require_finite(self.diagonal(norms))
        return self.from_products(products, norms, norms)

    def between(self, A: Matrix, B: Matrix) -> Array:
        A, B = self.laid_out(A, B), self.laid_out(B, B)
        return self.from_products(inner_products(A, B), squared_row_norms(A), squared_row_norms(B))

    def laid_out(self, X: Matrix, reference: Matrix) -> Matrix:
        """X as it is best multiplied. Distances ignore a shift, and lose no digits about the reference's centre."""
        if worth_densifying(reference):
            X = dense(X)
        elif sparse.issparse(reference):
            return sparse.csr_array(X)
        if not self.is_radial or sparse.issparse(X) or not reference.shape[0]:
            return X
        sample = dense(reference[:: max(1, reference.shape[0] // 64)])
        centre = sample.mean(axis=0)
        return X - centre if centre @ centre > 2 * sample.var(axis=0).sum() else X

    def expand(self, A: Matrix, B: Matrix, weights: Array) -> Array:
        """sum over j of weights[j] k(a, B[j]), for each row a of A, in bounded memory."""
        if not B.shape[0]:
            return np.zeros((A.shape[0], *weights.shape[1:]))
        centres = self.laid_out(B, B)
        norms = squared_row_norms(centres)
        out = np.empty((A.shape[0], *weights.shape[1:]))
        for part in blocks(
            A.shape[0], stored(A).size / max(1, A.shape[0]) if sparse.issparse(centres) else A.shape[1], 1 << 24
        ):
            rows = self.laid_out(A[part], B)
            out[part] = self.expand_prepared(rows, squared_row_norms(rows), centres, norms, weights)
        return require_finite(out)

    def expand_prepared(self, A: Matrix, left: Array, B: Matrix, right: Array, weights: Array) -> Array:
        """`expand` for rows already laid out, with their squared norms, in the precision that they have."""
        out = np.zeros((A.shape[0], *weights.shape[1:]))
        size = A.shape[0] * B.shape[0]
        is_sparse, width = sparse.issparse(B), A.shape[1]
        # Narrow rows: a tile stays in cache for the exponential. Wide rows: the product dominates, so tiles are large.
        tile = _TILE if width < 100 and not is_sparse else 8 * _TILE
        pieces = list(blocks(B.shape[0], 1, B.shape[0] if is_sparse else 256 if tile == _TILE else 1024))
        multipliers = [RowProducts(B if is_sparse else B[piece], size > COMPILE_ABOVE) for piece in pieces]
        weights = weights.astype(stored(A).dtype)

        def add(part: slice) -> None:
            rows = A[part]
            for piece, multiply in zip(pieces, multipliers, strict=True):
                values = self.from_products(multiply(rows), left[part], right[piece], size > COMPILE_ABOVE)
                out[part] += values @ weights[piece]

        parts = list(blocks(A.shape[0], pieces[0].stop, min(tile, max(size // 2 + pieces[0].stop, _TILE // 2))))
        spread(add, parts, size * (1 + (0 if is_sparse else width / 40)))
        return out


def _power(base: Array, degree: int) -> Array:
    """By squaring, which is many times faster than pow. Overwrites `base`."""
    result = None
    while degree > 1:
        if degree % 2:
            result = base.copy() if result is None else np.multiply(result, base, out=result)
        base *= base
        degree //= 2
    return base if result is None else np.multiply(result, base, out=base)


def squared_distances(products: Array, left: Array, right: Array) -> Array:
    """|a - b|^2 from a.b, in place. What is below rounding is 0, or a square root would magnify it."""
    total = left[:, None] + right
    products *= -2
    products += total
    products *= products > 8 * np.finfo(products.dtype).eps * total
    return np.abs(products, out=products)


def worth_densifying(X: Matrix) -> bool:
    return sparse.issparse(X) and X.nnz > DENSE_ABOVE * X.shape[0] * X.shape[1]


def require_finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise NumericalError("the kernel overflows; put standardize or normalize first, or lower the degree")
    return values
