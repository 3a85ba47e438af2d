"""Transforms that mix the columns: principal components and image convolution."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopValueError, brief
from clop.core.fields import Field, Setting, count, number
from clop.core.settings import Settings
from clop.numerics.arrays import Array, Matrix, dense, require_memory, stored
from clop.numerics.products import gram
from clop.preprocessing.base import Transform

_RANK = 1e-13  # eigenvalues below this share of the largest are rounding


class pc_extract(Transform, keeps_columns=False):
    """The leading principal components, each with unit norm on the training data.

    Components at rounding level are dropped. Once trained it has `mu`, the singular values `W` and the `directions`.
    """

    f_max: float = count(2000, "the most components", infinite=True)

    def fit(self, d: data) -> dict[str, Any]:
        (rows, width), mu = d.shape, np.ones(len(d)) @ d.X / len(d)
        is_full = 20 * self.f_max >= min(d.shape) or not sparse.issparse(d.X)
        cells = 3 * min(d.shape) ** 2 * is_full + width * min(self.f_max, *d.shape)
        require_memory(cells, "the decomposition", "Lower f_max, or select features first.")
        # Sparse data is centred inside the products, so that it stays sparse.
        X, shift = (d.X, mu) if sparse.issparse(d.X) else (d.X - mu, np.zeros(width))
        values, vectors = _leading(X, shift, self.f_max)
        kept = values > _RANK * max(values[0], rows * shift @ shift) * (not d.constant.all())
        singular, vectors = np.sqrt(values[kept]), vectors[:, kept]
        if rows < width:
            vectors = (X.T @ vectors - np.outer(shift, vectors.sum(axis=0))) / singular
        vectors = vectors * np.sign(vectors[np.abs(vectors).round(10).argmax(axis=0), np.arange(len(singular))])
        return {"mu": mu, "W": singular, "directions": vectors}

    def transform(self, X: Matrix) -> Matrix:
        mu, directions = self.learned.mu, self.learned.directions
        return (X @ directions - mu @ directions if sparse.issparse(X) else (X - mu) @ directions) / self.learned.W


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


class ImageKernel(Settings, abstract=True):
    """A dim1 x dim2 outer product of two profiles, 1 at the centre."""

    dim1: int = count(9, "size along consecutive entries of a row of X", 1, 10_000)
    dim2: int = count(9, "size across them", 1, 10_000)
    sigma1: float | None = number(None, "width along dim1; [] is 0.2 dim1", 0, above=True)
    sigma2: float | None = number(None, "width along dim2; [] is 0.2 dim2", 0, above=True)

    def profile(self, distance: Array) -> Array:
        raise NotImplementedError

    def profiles(self) -> list[Array]:
        sides = (self.dim1, self.sigma1), (self.dim2, self.sigma2)
        return [self.profile((np.arange(dim) - (dim - 1) / 2) / (sigma or 0.2 * dim)) for dim, sigma in sides]

    @property
    def matrix(self) -> Array:
        return np.outer(*self.profiles())


class gauss_ker(ImageKernel):
    """A Gaussian kernel for `convolve`: exp(-u^2 / (2 sigma^2)) along each side."""

    def profile(self, distance: Array) -> Array:
        return np.exp(-(distance**2) / 2)


class exp_ker(ImageKernel):
    """An exponential kernel for `convolve`: exp(-|u| / sigma) along each side."""

    def profile(self, distance: Array) -> Array:
        return np.exp(-np.abs(distance))


def _image_kernel(given: Any) -> ImageKernel:
    kernel = given() if isinstance(given, type) and issubclass(given, ImageKernel) else given
    if not isinstance(kernel, ImageKernel):
        raise ClopTypeError(f"{brief(given)} is not gauss_ker or exp_ker")
    return kernel


class convolve(Transform):
    """Smooths each example, read as a square image, with zeros beyond its edges."""

    child: Setting[ImageKernel | type[ImageKernel], ImageKernel] = Field(
        gauss_ker, "the kernel", "gauss_ker or exp_ker", _image_kernel, positional=True
    )  # type: ignore[assignment]

    def transform(self, X: Matrix) -> Matrix:
        side = math.isqrt(X.shape[1])
        if side**2 != X.shape[1]:
            raise ClopValueError(f"convolve: {X.shape[1]} features are not a square image")
        # The kernel is separable, so the convolution is one banded matrix on each side of the image.
        lag = np.arange(side)[:, None] - np.arange(side)
        along, across = (
            np.where((place >= 0) & (place < len(taps)), taps[np.clip(place, 0, len(taps) - 1)], 0.0)
            for taps in self.child.profiles()
            for place in [lag + len(taps) // 2]
        )
        return (across @ (dense(X).reshape(-1, side) @ along.T).reshape(-1, side, side)).reshape(X.shape)
