"""The kernel family k(x, z) = (coef0 + x.z)^degree * exp(-gamma |x - z|^p), with p = 2 or, if exponential, 1."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from clop.numerics.arrays import (
    Array,
    Matrix,
    NumericalError,
    blocks,
    column_blocks,
    dense,
    require_memory,
    scale_columns,
    squared_row_norms,
    stored,
)
from clop.numerics.distances import CANCELLED, squared_distances
from clop.numerics.products import RowProducts, gram, inner_products, worth_densifying
from clop.numerics.threads import spread
from clop.numerics.tuning import COMPILE_ABOVE
from clop.numerics.units import power_of_two
from clop.numerics.weighted_medians import weighted_median

_TILE = 1 << 16
_MEDIAN_SAMPLE = 1500  # rows, among which gamma=[] takes the median distance
_SLOPE_SAMPLE = 200
_SQUARES_RANGE = (1e-300, 1e300)  # within which a squared distance and its inverse keep all their digits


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

    @property
    def is_polynomial(self) -> bool:
        return self.degree > 1 and self.gamma == 0 and not self.precomputed

    def trusts_products(self, *norms: Array) -> bool:
        """Whether `from_products` keeps twelve digits for rows with these squared norms.

        The Gaussian's exponent is a difference of terms as large as gamma |x|^2. The exponential kernel's square root
        magnifies the rounding of any short distance.
        """
        if not self.gamma:
            return True
        return not self.exponential and all(some.max(initial=0) <= 1 / CANCELLED / self.gamma for some in norms)

    def from_products(self, products: Array, left: Array, right: Array, compile: bool = False) -> Array:
        """Kernel values from inner products, which are overwritten, and the squared norms of both sides.

        Ask `trusts_products` first.
        """
        if not self.gamma:
            return self._polynomial(products)
        polynomial = self._polynomial(products.copy()) if self.degree else None
        gamma = products.dtype.type(self.gamma)
        left, right = (np.multiply(norms, gamma, dtype=products.dtype) for norms in (left, right))
        if compile or products.size > COMPILE_ABOVE:
            from clop.numerics.kernel_loops import gaussian_in_place

            gaussian_in_place(products, left, right, gamma + gamma)
        else:
            products *= gamma + gamma
            products -= left[:, None]
            products -= right
            np.exp(np.minimum(products, 0, out=products), out=products)
        return products if polynomial is None else np.multiply(products, polynomial, out=products)

    def from_differences(self, A: Matrix, B: Matrix) -> Array:
        """Kernel values between rows as the user gave them: slower than `from_products`, but right at any scale."""
        values = self._radial(squared_distances(A, B, self._radius))
        if self.degree:
            with np.errstate(over="ignore", invalid="ignore"):
                values *= self._polynomial(inner_products(A, B))
        return require_finite(values)

    @property
    def _radius(self) -> float:
        """The distance at which the radial factor is 1 / e."""
        return 1 / self.gamma if self.exponential else self.gamma**-0.5

    def _radial(self, squares: Array) -> Array:
        """The radial factor from squared distances in units of the radius, which are overwritten."""
        exponent = np.sqrt(squares, out=squares) if self.exponential else squares
        return np.exp(np.negative(exponent, out=exponent), out=exponent)

    def _polynomial(self, products: Array) -> Array:
        """The polynomial factor from inner products, which are overwritten."""
        if not self.degree:
            return np.ones_like(products)
        with np.errstate(over="ignore"):
            if self.coef0:
                products += self.coef0
            return _power(products, self.degree)

    def with_median_gamma(self, X: Matrix, weights: Array | None = None) -> Kernel:
        """This kernel with the radius at the median distance between the distinct rows of X."""
        sampled = slice(None, None, -(-X.shape[0] // _MEDIAN_SAMPLE))
        sample = X[sampled]
        squares = squared_distances(sample, sample)
        pairs = np.tri(len(squares), k=-1, dtype=bool) & (squares > 0)
        squares = squares[pairs]
        if weights is not None:
            weights = weights[sampled] / power_of_two(weights[sampled].max())  # so that the products stay in range
            weights = np.outer(weights, weights)[pairs]
        if not len(squares) and not abs(sample[1:] - sample[:-1]).sum():
            return replace(self, gamma=1.0)  # the rows are all one, so any gamma will do
        median = weighted_median(squares, weights) if len(squares) else 0.0
        if not _SQUARES_RANGE[0] < median < _SQUARES_RANGE[1]:
            size = "large" if median > 1 else "small"
            raise NumericalError(
                f"the distances are too {size} for any gamma in double precision; put standardize first"
            )
        return replace(self, gamma=median**-0.5 if self.exponential else 1 / median)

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
        with np.errstate(over="ignore", invalid="ignore"):
            products = gram(self.laid_out(X, X)) if products is None else products.copy()
        norms = products.diagonal().copy()
        require_finite(self.diagonal(norms))
        if self.trusts_products(norms):
            return self.from_products(products, norms, norms)
        del products
        return self.from_differences(X, X)

    def between(self, A: Matrix, B: Matrix) -> Array:
        return next(self.each_between([self], A, B))

    @staticmethod
    def each_between(kernels: Sequence[Kernel], A: Matrix, B: Matrix) -> Iterator[Array]:
        """For kernels of one degree, from one matrix of inner products."""
        rows, centres = kernels[0].laid_out(A, B), kernels[0].laid_out(B, B)
        left, right, products = _squared_norms(rows), _squared_norms(centres), None
        for place, kernel in enumerate(kernels, 1):
            if not kernel.trusts_products(left, right):
                yield kernel.from_differences(A, B)
                continue
            with np.errstate(over="ignore", invalid="ignore"):
                products = inner_products(rows, centres) if products is None else products
                values = kernel.from_products(products if place == len(kernels) else products.copy(), left, right)
            yield require_finite(values)

    def without_each_column(self, X: Matrix, columns: Array) -> Iterator[Array]:
        """For each of these columns, the kernel matrix of the others.

        The column's part is subtracted from the whole, unless it is nearly all of some product or distance.
        """
        laid = self.laid_out(X, X)
        norms = _squared_norms(laid)
        is_trusted = self.trusts_products(norms)
        products = gram(laid) if is_trusted or self.degree else None
        squares = None if is_trusted else squared_distances(X, X, self._radius)

        def by_subtracting(values: Array) -> Array | None:
            rest = norms - values**2
            if self.degree and not (rest + self.coef0 >= CANCELLED * norms).all():
                return None
            if squares is None:
                return self.from_products(products - np.outer(values, values), rest, rest)
            remaining = squares - np.square((values[:, None] - values) / self._radius)
            if not (remaining >= CANCELLED * squares).all() or np.isinf(remaining).any():
                return None
            K = self._radial(remaining)
            return K * self._polynomial(products - np.outer(values, values)) if self.degree else K

        for some, block in column_blocks(laid if is_trusted else X, columns):
            for j, values in zip(some, block.T, strict=True):
                with np.errstate(over="ignore", invalid="ignore"):
                    K = by_subtracting(values)
                yield self.matrix(scale_columns(X, np.arange(X.shape[1]) != j)) if K is None else K

    def mean_squared_slopes(self, X: Matrix, weights: Array) -> Array:
        """Of a Gaussian expansion over X along each feature, at some of its rows; summed over the outputs."""
        X = self.laid_out(X, X)
        at, squares = X[:: -(-X.shape[0] // _SLOPE_SAMPLE)], np.zeros(X.shape[1])
        K = self.between(at, X)
        for own in weights.T:
            pulls = K * own
            squares += ((2 * self.gamma * (pulls @ X - pulls.sum(axis=1)[:, None] * dense(at))) ** 2).mean(axis=0)
        return squares

    def laid_out(self, X: Matrix, reference: Matrix) -> Matrix:
        """X as it is best multiplied. Distances ignore a shift, and lose no digits about the reference's centre."""
        if worth_densifying(reference):
            X = dense(X)
        elif sparse.issparse(reference):
            return sparse.csr_array(X)
        if not self.is_radial or sparse.issparse(X) or not reference.shape[0]:
            return X
        sample = dense(reference[:: max(1, reference.shape[0] // 64)])
        with np.errstate(over="ignore", invalid="ignore"):
            centre = sample.mean(axis=0)
            return X - centre if centre @ centre > 2 * sample.var(axis=0).sum() else X

    def expand(self, A: Matrix, B: Matrix, weights: Array) -> Array:
        """sum over j of weights[j] k(a, B[j]), for each row a of A, in bounded memory."""
        if not B.shape[0]:
            return np.zeros((A.shape[0], *weights.shape[1:]))
        centres = self.laid_out(B, B)
        norms = _squared_norms(centres)
        out = np.empty((A.shape[0], *weights.shape[1:]))
        for part in blocks(
            A.shape[0], stored(A).size / max(1, A.shape[0]) if sparse.issparse(centres) else A.shape[1], 1 << 24
        ):
            rows = self.laid_out(A[part], B)
            own_norms = _squared_norms(rows)
            if self.trusts_products(own_norms, norms):
                out[part] = self.expand_prepared(rows, own_norms, centres, norms, weights)
            else:
                out[part] = self._expand_from_differences(A[part], B, weights)
        return require_finite(out)

    def _expand_from_differences(self, A: Matrix, B: Matrix, weights: Array) -> Array:
        return np.concatenate([self.from_differences(A[part], B) @ weights for part in blocks(A.shape[0], B.shape[0])])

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


def _squared_norms(X: Matrix) -> Array:
    with np.errstate(over="ignore"):  # infinite norms are not trusted
        return squared_row_norms(X)


def require_finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise NumericalError("the kernel overflows; put standardize or normalize first, or lower the degree")
    return values
