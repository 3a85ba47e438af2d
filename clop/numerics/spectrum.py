"""The singular values and vectors of a ridge problem, which serve every shrinkage at once.

The eigenvectors of a Gram matrix are the quick way to them, and are used where they are seen to have lost nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from clop.numerics.arrays import EPS, Array, blocks, dense
from clop.numerics.graded_svd import graded_svd, rounding_of_qr
from clop.numerics.regressors import SAFE_TO_SQUARE, Regressors, length

_ROUNDING = 4 * EPS  # of a Gram matrix's size: a smaller eigenvalue cannot be told from 0
_RESOLVED = 1e-8  # of that size: a larger eigenvalue has kept half of its 16 digits
_NULL = 1e-9  # of the shortest column: a direction in which the data is no longer than this is empty


@dataclass(frozen=True)
class Spectrum:
    """Z = U diag(values) V', or K = U diag(values^2) U', with the intercept's direction `unit` projected out."""

    values: Array
    rows: Callable[[Array | slice], Array]  # those rows of U, which for tall data is never held whole
    along: Callable[[Array], Array]  # U' y
    combine: Callable[[Array], Array]  # U c
    right: Callable[[Array], Array]  # V c
    unit: Array | None
    error: float = EPS  # of an entry of U

    def alpha(self, y: Array, shrinkage: float) -> Array:
        """(K + shrinkage I)^-1 y, without the directions that K sends to 0."""
        ridged = self.ridged(shrinkage)
        with np.errstate(over="ignore", invalid="ignore"):
            return self.combine(self.along(y) / ridged / ridged)

    def weights(self, y: Array, shrinkage: float) -> Array:
        """(Z'Z + shrinkage I)^-1 Z'y."""
        ridged = self.ridged(shrinkage)
        return self.right(self.along(y) * (self.values / ridged) / ridged)

    def ridged(self, shrinkage: float) -> Array:
        """sqrt(values^2 + shrinkage), whose square might overflow; infinite for an empty direction."""
        return np.where(self.values > 0, np.hypot(self.values, shrinkage**0.5), np.inf)


def _from_vectors(U: Array, values: Array, right: Callable[[Array], Array], unit: Array | None) -> Spectrum:
    return Spectrum(values, U.__getitem__, U.T.__matmul__, U.__matmul__, right, unit, rounding_of_qr(len(U)))


def kernel_spectrum(K: Array, unit: Array | None) -> Spectrum:
    """U spans all that `unit` does not. Negative eigenvalues, as of a precomputed kernel, count as 0."""
    if unit is None:
        eigenvalues, U = np.linalg.eigh(K)
    else:
        # A Householder reflection turns the intercept's column into the first axis, which is then dropped.
        mirror = unit.copy()
        mirror[0] += 1
        mirror /= length(mirror)
        eigenvalues, U = np.linalg.eigh(_reflected(_reflected(K, mirror).T, mirror)[1:, 1:])
        U = _reflected(np.insert(U, 0, 0.0, axis=0), mirror)
    noise = _ROUNDING * length(K.ravel())
    # The examples' own features are taken to be U diag(values), so V is the identity.
    return _from_vectors(U, np.sqrt(np.where(eigenvalues > noise, eigenvalues, 0.0)), np.asarray, unit)


def _reflected(values: Array, mirror: Array) -> Array:
    return values - np.multiply.outer(2 * mirror, mirror @ values)


def linear_spectrum(A: Regressors) -> Spectrum:
    """Accurate whatever the scales of the columns."""
    return _by_gram_matrix(A) or _by_graded_svd(A)


def _by_gram_matrix(A: Regressors) -> Spectrum | None:
    """None if the Gram matrix has lost a direction in which the data varies."""
    used = A.lengths[A.lengths > 0]
    if not len(used) or used.max() > SAFE_TO_SQUARE[1] or used.max() < SAFE_TO_SQUARE[0]:
        return None
    G = A.gram
    least_resolved = (_RESOLVED * length(G.ravel())) ** 0.5
    return (_by_features if A.is_tall else _by_examples)(A, G, least_resolved, _NULL * used.min())


def _by_features(A: Regressors, G: Array, least_resolved: float, null: float) -> Spectrum | None:
    unit = np.zeros(A.Z.shape[0]) if A.unit is None else A.unit
    overlap = A.Z.T @ unit
    eigenvalues, V = np.linalg.eigh(G - overlap * overlap[:, None])
    is_resolved = eigenvalues > least_resolved**2
    if not is_resolved.any() or not _are_empty(A.outputs, V[:, ~is_resolved], len(unit), null):
        return None
    values, V = np.sqrt(eigenvalues[is_resolved]), V[:, is_resolved]
    whitening = V / values
    shift = overlap @ whitening
    return Spectrum(
        values,
        rows=lambda rows: A.Z[rows] @ whitening - unit[rows, None] * shift,
        along=lambda y: whitening.T @ A.products(y),
        combine=lambda c: A.outputs(whitening @ c),
        right=V.__matmul__,
        unit=A.unit,
        error=_ROUNDING / _RESOLVED * (least_resolved / values[0]) ** 2,
    )


def _by_examples(A: Regressors, G: Array, least_resolved: float, null: float) -> Spectrum | None:
    spectrum = kernel_spectrum(G, A.unit)
    is_resolved = spectrum.values > least_resolved
    if not _are_empty(A.products, spectrum.rows(slice(None))[:, ~is_resolved], A.Z.shape[1], null):
        return None
    spectrum = replace(spectrum, values=spectrum.values * is_resolved)
    divisors = spectrum.ridged(0.0)
    return replace(spectrum, right=lambda c: A.products(spectrum.combine(c / divisors)))


def _are_empty(multiply: Callable[[Array], Array], directions: Array, image_size: int, null: float) -> bool:
    """Whether the data itself, and not just its Gram matrix, sends these directions to 0."""
    images = (multiply(directions[:, part]) for part in blocks(directions.shape[1], image_size))
    return all(np.abs(image).max() <= null for image in images)


def _by_graded_svd(A: Regressors) -> Spectrum:
    is_wide = A.wide_columns()
    others = _by_gram_matrix(A.only(np.flatnonzero(~is_wide))) if is_wide.any() and not A.is_tall else None
    if others is None:
        U, values, V = graded_svd(dense(A.Z), A.unit)
        return _from_vectors(U, values, V.__matmul__, A.unit)
    # Many ordinary columns beside a few wide ones, as in a text with a timestamp: their U diag(values) stands for them.
    wide = dense(A.only(np.flatnonzero(is_wide)).Z)
    U, values, V = graded_svd(np.hstack([wide, others.rows(slice(None)) * others.values]), A.unit)

    def for_all_columns(c: Array) -> Array:
        weights, (own, shared) = np.empty(len(is_wide)), np.split(V @ c, [wide.shape[1]])
        weights[is_wide], weights[~is_wide] = own, others.right(shared)
        return weights

    return _from_vectors(U, values, for_all_columns, A.unit)
