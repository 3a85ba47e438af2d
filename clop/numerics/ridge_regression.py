"""Ridge regression in the space of examples or of features, with its exact held-out residuals.

One eigendecomposition serves every shrinkage. Where a method returns several results, there is a column for each.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from clop.numerics.arrays import EPS, Array, Matrix, NumericalError, blocks, dense, require_memory
from clop.numerics.linear_systems import conjugate_gradients, solve_positive

# Shares of the matrix's size, set by the 16 digits of double precision.
_FACTORISES_ABOVE = 1e-11  # this ridge leaves Cholesky's solution five digits
_LEAST_SHRINKAGE = 1e-14
_ROUNDING = 4 * EPS  # a smaller eigenvalue is 0


class Ridge:
    """The system (A + shrinkage I) c = side, for the targets y.

    A subclass may take `intercept`, the column of an unpenalised term: all ones, unless the rows were scaled to weigh
    them. It is projected out, and its own coefficient is left to the caller.
    """

    def __init__(self, A: Array, side: Array, y: Array, size_before_projecting: float) -> None:
        self.A, self.side, self.y, self.size_before_projecting = A, side, y, size_before_projecting

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self.A)
        noise = _ROUNDING * max(values[-1], self.size_before_projecting)
        return np.where(values > noise, values, 0.0), vectors

    @property
    def largest_eigenvalue(self) -> float:
        """1 if all are 0, since any shrinkage then gives the same fit."""
        return float(self.spectrum[0][-1]) or 1.0

    def inverses(self, shrinkages: Array) -> Array:
        """The eigenvalues of (A + shrinkage I)^-1."""
        return 1 / (self.spectrum[0][:, None] + np.maximum(shrinkages, _LEAST_SHRINKAGE * self.largest_eigenvalue))

    def by_factorising(self, shrinkage: float) -> Array | None:
        """The coefficients by Cholesky's method, which is quicker for one shrinkage; None where that is unsafe."""
        if not shrinkage > _FACTORISES_ABOVE * max(self.A.trace(), self.size_before_projecting):
            return None
        ridged = self.A.copy()
        ridged.flat[:: len(ridged) + 1] += shrinkage
        try:
            return self.coefficients(solve_positive(ridged, self.side)[0])
        except np.linalg.LinAlgError:  # a precomputed kernel with negative eigenvalues, which `spectrum` sets to 0
            return None

    def by_spectrum(self, shrinkage: float) -> Array:
        values, vectors = self.spectrum
        inverse = self.inverses(np.array([shrinkage]))[:, 0]
        return self.coefficients(vectors @ (inverse * (vectors.T @ self.side) * (values > 0)))

    def coefficients(self, solution: Array) -> Array:
        """What a solution of the system stands for: alpha, or the weights of the features."""
        return solution

    def held_out_residuals(self, shrinkages: Array, groups: Array | None = None) -> Array:
        """Each row's residual under the fit that leaves it out, with all of its group.

        If H is the hat matrix, those of a group g are ((I - H)[g, g])^-1 times its training residuals.
        """
        raise NotImplementedError


class DualRidge(Ridge):
    """From the kernel matrix: alpha = (K + shrinkage I)^-1 y, or with an intercept the alpha orthogonal to it."""

    def __init__(self, K: Array, y: Array, intercept: Array | None = None) -> None:
        self.mirror = None
        if intercept is None:
            super().__init__(K, y, y, 0.0)
            return
        # A Householder reflection turns the intercept's column into the first axis, which is then dropped.
        mirror = intercept / np.linalg.norm(intercept)
        mirror[0] += 1
        self.mirror = mirror = mirror / np.linalg.norm(mirror)
        A = _reflected(_reflected(K, mirror).T, mirror)[1:, 1:]
        super().__init__(A, _reflected(y, mirror)[1:], y, float(np.linalg.norm(K)))

    def coefficients(self, solution: Array) -> Array:
        return solution if self.mirror is None else _reflected(np.insert(solution, 0, 0.0, axis=0), self.mirror)

    def held_out_residuals(self, shrinkages: Array, groups: Array | None = None) -> Array:
        # I - H is shrinkage * basis diag(inverses) basis', and the residuals are shrinkage * alpha: it cancels.
        vectors, inverses = self.spectrum[1], self.inverses(shrinkages)
        basis = self.coefficients(vectors)
        alpha = basis @ (inverses * (vectors.T @ self.side)[:, None])
        if groups is None:
            return alpha / (basis**2 @ inverses)
        residuals = np.empty_like(alpha)
        for rows in _groups_by_size(groups, len(inverses)):
            own = basis[rows]
            for k, inverse in enumerate(inverses.T):
                residuals[rows, k] = _solve_each((own * inverse) @ own.swapaxes(1, 2), alpha[rows, k])
        return residuals


class PrimalRidge(Ridge):
    """From the features: weights = (Z'Z + shrinkage I)^-1 Z'y. No matrix has a row and a column per example."""

    def __init__(self, Z: Matrix, y: Array, intercept: Array | None = None) -> None:
        width = Z.shape[1]
        require_memory(2 * width**2, f"the {width:,} x {width:,} matrix X'X", "Select fewer features first.")
        self.Z, self.unit = Z, None
        A = dense(Z.T @ Z)
        if intercept is None:
            super().__init__(A, Z.T @ y, y, 0.0)
            return
        self.unit = unit = intercept / np.linalg.norm(intercept)
        self.overlap, y = Z.T @ unit, y - unit * (unit @ y)
        super().__init__(A - np.outer(self.overlap, self.overlap), Z.T @ y, y, float(np.linalg.norm(A)))

    def _basis(self, rows: Array | slice) -> Array:
        """Those rows along the eigenvectors, after the intercept's column if there is one."""
        vectors = self.spectrum[1]
        projected = self.Z[rows] @ vectors
        if self.unit is None:
            return projected
        return np.column_stack([self.unit[rows], projected - np.outer(self.unit[rows], self.overlap @ vectors)])

    def held_out_residuals(self, shrinkages: Array, groups: Array | None = None) -> Array:
        # H is basis diag(inverses) basis'.
        inverses, along = self.inverses(shrinkages), self.spectrum[1].T @ self.side
        if self.unit is not None:  # the intercept is not shrunk, and its part of y is gone already
            inverses, along = np.insert(inverses, 0, 1.0, axis=0), np.insert(along, 0, 0.0)
        fits, residuals = inverses * along[:, None], np.empty((len(self.y), len(shrinkages)))
        if groups is None:
            for part in blocks(len(self.y), len(along)):
                own = self._basis(part)
                residuals[part] = (self.y[part, None] - own @ fits) / np.maximum(1 - own**2 @ inverses, EPS)
            return residuals
        for rows in _groups_by_size(groups, len(along)):
            own = self._basis(rows.ravel()).reshape(*rows.shape, -1)
            residuals[rows] = _without_own_group(own, inverses, self.y[rows][..., None] - own @ fits)
        return residuals


def _without_own_group(basis: Array, inverses: Array, residuals: Array) -> Array:
    """(I - basis diag(inverses) basis')^-1 residuals for a stack of groups, through the smaller of two systems."""
    size, width = basis.shape[1:]
    transposed, held_out = basis.swapaxes(1, 2), np.empty_like(residuals)
    if size <= width:
        for k, inverse in enumerate(inverses.T):
            held_out[..., k] = _solve_each(np.eye(size) - (basis * inverse) @ transposed, residuals[..., k])
        return held_out
    products, sides = transposed @ basis, transposed @ residuals
    for k, inverse in enumerate(inverses.T):  # Woodbury's identity
        change = _solve_each(np.diag(1 / inverse) - products, sides[..., k])
        held_out[..., k] = residuals[..., k] + (basis @ change[..., None])[..., 0]
    return held_out


def _reflected(values: Array, mirror: Array) -> Array:
    return values - np.multiply.outer(2 * mirror, mirror @ values)


def _groups_by_size(groups: Array, cells_per_row: int) -> Iterator[Array]:
    """Row numbers as [group, member], for a bounded batch of groups of one size at a time."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group, kind="stable")
    for size in np.unique(sizes):
        rows = order[sizes[group[order]] == size].reshape(-1, size)
        yield from (rows[part] for part in blocks(len(rows), size * cells_per_row))


def _solve_each(matrices: Array, sides: Array) -> Array:
    try:
        return np.linalg.solve(matrices, sides[..., None])[..., 0]
    except np.linalg.LinAlgError:
        raise NumericalError("without one of the groups the fit is not determined; use larger shrinkages") from None


def by_iterating(
    X: Matrix, times_kernel: Callable[[Array], Array], y: Array, shrinkages: Sequence[float] | None
) -> Array | None:
    """For one shrinkage on large sparse data: alpha by conjugate gradients, unless a factorisation is cheaper."""
    if not sparse.issparse(X) or shrinkages is None or len(shrinkages) > 1 or not shrinkages[0]:
        return None
    affordable_steps, ridge = min(min(X.shape) ** 3 / 30 / (4e4 + 2 * X.nnz), 20_000), shrinkages[0]
    if affordable_steps < 30:
        return None
    alpha, converged = conjugate_gradients(lambda v: times_kernel(v) + ridge * v, y, 1.0, 1e-10, int(affordable_steps))
    return alpha if converged else None


def best_shrinkage(ridge: Ridge, candidates: Array, y: Array, groups: Array | None = None) -> dict[str, Any]:
    """The candidate with the least held-out squared error, that error, and for two classes the error rate."""
    has_several = groups is not None and (groups != groups[0]).any()  # within a single group, rows are left out
    residuals = ridge.held_out_residuals(candidates, groups if has_several else None)
    errors = (residuals**2).mean(axis=0)
    best = int(np.argmin(errors))
    report = {"chosen_shrinkage": float(candidates[best]), "mse_loo": float(errors[best])}
    if len(np.unique(y)) == 2:
        report["err_loo"] = float(((y - residuals[:, best]) * y <= 0).mean())
    return report


def nearly_centred(X: Matrix) -> tuple[Matrix, Array]:
    """X less a centre, and that centre, so that products lose no digits to a column's offset.

    A sparse column that is at least half zeros stays as it is: its mean is no larger than its spread.
    """
    centre = X.mean(axis=0)
    if not sparse.issparse(X):
        return X - centre, centre
    centre[2 * np.bincount(X.indices, minlength=X.shape[1]) <= X.shape[0]] = 0
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None]), centre
