"""Transforms that mix the columns: principal components and image convolution."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopValueError, brief
from clop.core.fields import Field, Setting, count, number
from clop.core.settings import Settings
from clop.numerics.arrays import Array, Matrix, dense, require_memory
from clop.numerics.principal_components import principal_components
from clop.preprocessing.base import Transform


class pc_extract(Transform, keeps_columns=False):
    """The leading principal components, each with unit norm on the training data.

    Components at rounding level are dropped. Once trained it has `mu`, the singular values `W` and the `directions`.
    """

    f_max: float = count(2000, "the most components", infinite=True)

    def fit(self, d: data) -> dict[str, Any]:
        width = d.columns.width
        is_full = 20 * self.f_max >= min(d.shape) or not sparse.issparse(d.X)
        cells = 3 * min(d.shape) ** 2 * is_full + width * min(self.f_max, *d.shape)
        require_memory(cells, "the decomposition", "Lower f_max, or select features first.")
        mu, singular, vectors = principal_components(d.X, d.constant, self.f_max)
        vectors = vectors * np.sign(vectors[np.abs(vectors).round(10).argmax(axis=0), np.arange(len(singular))])
        return {"mu": mu, "W": singular, "directions": vectors}

    def transform(self, X: Matrix) -> Matrix:
        mu, directions = self.learned.mu, self.learned.directions
        return (X @ directions - mu @ directions if sparse.issparse(X) else (X - mu) @ directions) / self.learned.W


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
