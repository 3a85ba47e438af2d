"""The one place that chooses how a dual is solved.

problem                                             method
a series of problems, some 100 rows                 SMO from the last solution
linear kernel, sparse, a box or a middling size     coordinate descent; the others take over if it crawls
linear kernel, many more rows than features         Newton in the space of features
linear kernel, too many rows for a Gram matrix      the same, with conjugate gradients
no box (squared hinge, hard margin), few rows       Newton on the Gram matrix
anything else                                       working sets; Newton takes over if they crawl
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, dense
from clop.numerics.kernels import Kernel, worth_densifying
from clop.numerics.svm import newton
from clop.numerics.svm.problem import BadlyScaled, Dual, Solution
from clop.numerics.svm.programmes import quadratic_programme
from clop.numerics.tuning import COORDINATES_ABOVE, LINEAR_GRAM_ROWS, NEWTON_ROWS, RESCUE_ROWS, SERIES_ROWS


class Solver:
    """Solves duals on fixed examples and a fixed kernel, keeping what a next problem can use again."""

    def __init__(
        self, kernel: Kernel, X: Matrix, products: Callable[[], Array] | None = None, series: bool = False
    ) -> None:
        """`products` gives X X' if that is at hand; `series` says that several nearby problems will be solved."""
        # The bias is free, so a linear machine is the same without coef0 and about any centre; both only cost digits.
        self.kernel = Kernel() if kernel.is_linear else kernel
        self.X, self.products, self.series, self.centre = X, products, series, None
        if kernel.is_linear and (not sparse.issparse(X) or worth_densifying(X)):
            self.X = dense(X)
            sample = self.X[:: max(1, len(self.X) // 32)]
            centre = sample.mean(axis=0)
            if centre @ centre > 10 * sample.var(axis=0).sum():
                self.X, self.products, self.centre = self.X - centre, None, centre

    @cached_property
    def K(self) -> Array:
        return self.kernel.matrix(self.X, self.products() if self.products and not self.kernel.is_radial else None)

    def solve(self, dual: Dual, tol: float, start: Solution | None = None, exact: bool = False) -> Solution:
        """`start` is the solution of a nearby problem; `exact` asks for cvxopt."""
        solution = quadratic_programme(self._gram(dual), dual) if exact else self._route(dual, tol, start)
        if not self.kernel.is_linear:
            return solution
        weights = self.X.T @ per_example(dual, solution.beta) if solution.weights is None else solution.weights
        return solution._replace(weights=weights)

    def intercept(self, solution: Solution) -> float:
        """The bias for the examples as they were given."""
        return solution.bias if self.centre is None else solution.bias - float(self.centre @ solution.weights)

    def _gram(self, dual: Dual) -> Array:
        return self.K if dual.rows is None else self.K[np.ix_(dual.rows, dual.rows)]

    def _route(self, dual: Dual, tol: float, start: Solution | None) -> Solution:
        count, width = len(dual.target), self.X.shape[1]
        boxed, linear = np.isfinite(dual.width), self.kernel.is_linear

        def in_features() -> Solution:
            X = self.X if dual.rows is None else self.X[dual.rows]
            return newton.solve(newton.FeatureSpace(X), dual, tol, start)

        if self.series and SERIES_ROWS[0] < count <= SERIES_ROWS[1] and not dual.is_hard_margin:
            from clop.numerics.kernel_loops import resume

            K, beta = self._gram(dual), _feasible(dual, start)
            if not np.isnan(resume(K, dual.ridge, beta, dual.target.copy(), dual.low, dual.high, tol / 4, 20 * count)):
                return dual.solution(beta, dual.target - K @ beta - dual.ridge * beta)
        suits_coordinates = boxed or (max(count, width) > COORDINATES_ABOVE and count <= 2 * LINEAR_GRAM_ROWS)
        if linear and sparse.issparse(self.X) and suits_coordinates and not dual.total and not dual.is_hard_margin:
            from clop.numerics.svm import coordinates

            start = coordinates.solve(self.X if dual.rows is None else self.X[dual.rows], dual, tol, start)
            if start.gap <= tol:
                return start
            start = None if count <= LINEAR_GRAM_ROWS else start
        is_tall = 2 * width < count and (not boxed or count > NEWTON_ROWS)
        if linear and not dual.total and (is_tall or count > LINEAR_GRAM_ROWS):
            return in_features()
        if boxed or count > NEWTON_ROWS:
            from clop.numerics.svm import working_set

            rescue = count <= RESCUE_ROWS
            work = 3e6 + count**3 / 20 + 100.0 * count**2 if rescue else 2000.0 * count**2
            try:
                return working_set.solve(self.kernel, self.X, dual, tol, _feasible(dual, start), work)
            except working_set.TooSlow:
                if not rescue:
                    raise
        if linear and not dual.total and width < count and (boxed or self.K.trace() > 1e7 * dual.ridge.min()):
            return in_features()  # the Gram matrix is singular, and the ridge too small to hide it
        return newton.solve(newton.GramSpace(self._gram(dual)), dual, tol, start)


def _feasible(dual: Dual, start: Solution | None) -> Array:
    if start is None or (start.beta < dual.low).any() or (start.beta > dual.high).any():
        return dual.start()
    is_balanced = abs(start.beta.sum() - dual.total) <= 1e-10 * np.abs(start.beta).sum()
    return start.beta.copy() if is_balanced else dual.start()


def per_example(dual: Dual, beta: Array) -> Array:
    return beta if dual.rows is None else np.bincount(dual.rows, beta)


class NearbyProblems:
    """One dual on a series of small Gram matrices that differ little, each solved from the last solution."""

    def __init__(self, dual: Dual, tol: float) -> None:
        from clop.numerics.kernel_loops import resume

        self.dual, self.tol, self.resume = dual, tol, resume
        self.beta, self.bias, self.target = dual.start(), 0.0, dual.target.copy()

    def solve(self, K: Array) -> tuple[Array, float]:
        """Each example's coefficient, and the bias."""
        dual = self.dual
        K = K if dual.rows is None else K[np.ix_(dual.rows, dual.rows)]
        bias = self.resume(K, dual.ridge, self.beta, self.target, dual.low, dual.high, self.tol, 30 * len(K))
        if np.isnan(bias):
            solution = newton.solve(newton.GramSpace(K), dual, self.tol, Solution(self.beta, self.bias, 0.0, self.beta))
            if not solution.gap < 1e-2 * np.abs(dual.target).max():
                raise BadlyScaled
            self.beta, bias = solution.beta, solution.bias
        self.bias = bias
        return per_example(dual, self.beta), bias
