"""The one place that chooses how a dual is solved.

problem                                             method
a series of problems, some 100 rows                 SMO from the last solution
linear kernel, sparse, a box or a small ridge       coordinate descent; the others take over if it crawls
linear kernel, many more rows than features         Newton in the space of features; with a box and hundreds of
                                                    features, the interior point
linear kernel, too many rows for a Gram matrix      the same, with conjugate gradients
linear kernel, sparse, no box and an ample ridge    the same, from some hundred rows on
no box (squared hinge, hard margin), few rows       Newton on the Gram matrix
anything else                                       working sets; Newton takes over if they crawl
an answer that fails its check, or none             the interior point, which suits any scale
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy import sparse

from clop.numerics.arrays import (
    EPS,
    Array,
    Matrix,
    NumericalError,
    column_range,
    dense,
    squared_row_norms,
    take_columns,
)
from clop.numerics.centring import about, far_centre
from clop.numerics.kernels import Kernel, require_finite
from clop.numerics.monomials import Monomials
from clop.numerics.products import gram, worth_densifying
from clop.numerics.svm import interior_point, newton, working_set
from clop.numerics.svm.checks import kernel_rounding
from clop.numerics.svm.problem import BadlyScaled, Dual, Solution, TooSlow
from clop.numerics.svm.programmes import quadratic_programme
from clop.numerics.svm.smo import resume
from clop.numerics.tuning import (
    AMPLE_RIDGE,
    BOXED_NEWTON_WIDTH,
    COORDINATES_ABOVE,
    EXPLICIT_CELLS,
    EXPLICIT_COLUMNS,
    INTERIOR_ROWS,
    LINEAR_GRAM_ROWS,
    MOST_MONOMIALS,
    NEWTON_ROWS,
    RESCUE_ROWS,
    SERIES_ROWS,
    SMALL_RIDGE,
    SPARSE_GRAM_ROWS,
    TALL,
)


class Solver:
    """Solves duals on fixed examples and a fixed kernel, keeping what a next problem can use again."""

    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        products: Callable[[], Array] | None = None,
        series: bool = False,
        may_centre: bool = True,
    ) -> None:
        """`products` gives X X' if that is at hand; `series` says that several nearby problems will be solved.

        The bias is free, so a linear machine is the same without coef0, and the same about any centre unless it has
        one class (`may_centre=False`). Both only cost digits.
        """
        self.kernel = Kernel() if kernel.is_linear else kernel
        self.X, self.products, self.series, self.centre = X, products, series, None
        if kernel.is_linear and worth_densifying(X):
            self.X = dense(X)
        if kernel.is_linear and may_centre and (centre := far_centre(self.X)) is not None:
            self.X, self.products, self.centre = about(self.X, centre), None, centre

    @cached_property
    def K(self) -> Array:
        return self.kernel.matrix(self.X, self.products() if self.products and not self.kernel.is_radial else None)

    def solve(self, dual: Dual, tol: float, start: Solution | None = None, exact: bool = False) -> Solution:
        """The optimum, checked. `start` is the solution of a nearby problem; `exact` asks for cvxopt."""
        tol = dual.attainable(tol)

        def quickly() -> Solution:
            return self._checked(
                dual, quadratic_programme(self._gram(dual), dual) if exact else self._route(dual, tol, start)
            )

        def at_any_scale() -> Solution:
            return self._by_interior_point(dual, tol)

        found: list[Solution] = []
        failure: NumericalError = BadlyScaled()
        for method in (quickly, at_any_scale) if self._interior_point_fits(dual) else (quickly,):
            try:
                with np.errstate(all="ignore"):  # an overflow ends in an answer that fails its check
                    found.append(method())
            except NumericalError as error:
                failure = error
                continue
            if dual.is_solved_by(found[-1], tol):
                return found[-1]
        for solution in reversed(found):
            if dual.is_solved_by(solution, tol, last_resort=True):
                return solution
        raise failure

    def _checked(self, dual: Dual, solution: Solution) -> Solution:
        """With the gap of the outputs that the trained machine will give."""
        if solution.weights is not None:
            return solution  # the methods that keep weights check them
        rows, beta = _rows(dual), solution.beta
        if not self.kernel.is_linear:
            return solution._replace(gap=solution.gap + kernel_rounding(self._diagonal[rows], beta))
        weights = self.X.T @ per_example(dual, beta)
        gradient = dual.target - dual.ridge * beta - (self.X @ weights)[rows]
        return dual.solution(beta, gradient)._replace(weights=weights)

    @cached_property
    def _diagonal(self) -> Array:
        if self.kernel.precomputed:
            return self.X.diagonal()
        return np.ones(self.X.shape[0]) if self.kernel.is_radial else self.kernel.diagonal(squared_row_norms(self.X))

    @cached_property
    def _feature_count(self) -> float:
        """How many features lie behind the kernel; infinite if they are too many to write down."""
        rows, width = self.X.shape
        if self.kernel.is_linear:
            return width
        count = Monomials.count(width, self.kernel.degree) if self.kernel.is_polynomial else np.inf
        return count if count <= min(MOST_MONOMIALS, EXPLICIT_CELLS / rows) else np.inf

    def _needs_no_gram(self, dual: Dual) -> bool:
        """Whether the interior point can keep a weight for every feature."""
        count = len(dual.target)
        return self._feature_count <= min(max(count, 2 * EXPLICIT_COLUMNS), EXPLICIT_CELLS / count)

    def _interior_point_fits(self, dual: Dual) -> bool:
        return self._needs_no_gram(dual) or len(dual.target) <= INTERIOR_ROWS

    def _by_interior_point(self, dual: Dual, tol: float) -> Solution:
        features = self.X
        if np.isinf(self._feature_count):
            no_columns = np.zeros((len(dual.target), 0))
            return interior_point.solve(no_columns, self._gram(dual), dual, tol)._replace(weights=None)
        if self.kernel.is_polynomial:
            features = require_finite(Monomials(features.shape[1], self.kernel.coef0, self.kernel.degree).of(features))
        solution = self._with_weights(features, dual, tol)
        if self.kernel.is_polynomial and solution.weights is not None:
            # The monomials are rounded, and with an offset their terms cancel.
            terms = np.abs(features[per_example(dual, solution.beta) != 0]) @ np.abs(solution.weights)
            return solution._replace(gap=solution.gap + EPS * terms.max(initial=0))
        return solution

    def _with_weights(self, features: Matrix, dual: Dual, tol: float) -> Solution:
        """The widest features are kept out of the Gram matrix, and all of them if they are few."""
        rows = _rows(dual)
        if self._needs_no_gram(dual):
            return interior_point.solve(dense(features)[rows], None, dual, tol)
        widest_first = np.argsort(-np.abs(column_range(features)).max(axis=0), kind="stable")
        wide, narrow = np.split(widest_first, [EXPLICIT_COLUMNS])
        rest = take_columns(features, narrow)
        solution = interior_point.solve(dense(take_columns(features, wide))[rows], gram(rest[rows]), dual, tol)
        weights = np.empty(features.shape[1])
        weights[wide], weights[narrow] = solution.weights, rest.T @ per_example(dual, solution.beta)
        return solution._replace(weights=weights)

    def intercept(self, solution: Solution) -> float:
        """The bias for the examples as they were given."""
        return solution.bias if self.centre is None else solution.bias - float(self.centre @ solution.weights)

    def _gram(self, dual: Dual) -> Array:
        return self.K if dual.rows is None else self.K[np.ix_(dual.rows, dual.rows)]

    def _relative_ridge(self, dual: Dual) -> float:
        """Beside the mean |x|^2 of a sparse matrix."""
        return float(dual.ridge.sum() / (self.X.data @ self.X.data))

    def _suits_coordinates(self, dual: Dual) -> bool:
        count, width = len(dual.target), self.X.shape[1]
        if dual.total or dual.is_hard_margin:
            return False
        if np.isfinite(dual.width):
            return True
        ridge = self._relative_ridge(dual)
        if count > TALL[bool(ridge > AMPLE_RIDGE)] * width and width <= COORDINATES_ABOVE:
            return False
        if count <= 2 * LINEAR_GRAM_ROWS:
            return max(count, width) > COORDINATES_ABOVE
        # Newton's conjugate gradients are quicker on many rows, unless the ridge is small, as it is beside raw counts.
        return width > COORDINATES_ABOVE and ridge < SMALL_RIDGE

    def _route(self, dual: Dual, tol: float, start: Solution | None) -> Solution:
        count, width = len(dual.target), self.X.shape[1]
        boxed, linear = np.isfinite(dual.width), self.kernel.is_linear

        def in_features() -> Solution:
            X = self.X if dual.rows is None else self.X[dual.rows]
            return newton.solve(newton.FeatureSpace(X), dual, tol, start)

        if self.series and SERIES_ROWS[0] < count <= SERIES_ROWS[1] and not dual.is_hard_margin:
            K, beta = self._gram(dual), _feasible(dual, start)
            if not np.isnan(resume(K, dual.ridge, beta, dual.target.copy(), dual.low, dual.high, tol / 4, 20 * count)):
                return dual.solution(beta, dual.target - K @ beta - dual.ridge * beta)
        if linear and sparse.issparse(self.X) and self._suits_coordinates(dual):
            from clop.numerics.svm import coordinates

            start = coordinates.solve(self.X if dual.rows is None else self.X[dual.rows], dual, tol, start)
            if start.gap <= tol:
                return start
            if LINEAR_GRAM_ROWS < count <= min(width, INTERIOR_ROWS):
                raise TooSlow  # Newton's steps would cost as much as the interior point's, and be many more
            start = None if count <= LINEAR_GRAM_ROWS else start
        is_tall = 2 * width < count and (not boxed or count > NEWTON_ROWS)
        # On a sparse matrix, conjugate gradients soon cost less than one Gram matrix, if the ridge keeps them few.
        is_light = sparse.issparse(self.X) and count > SPARSE_GRAM_ROWS and not (boxed or self.series)
        suits_features = is_tall or count > LINEAR_GRAM_ROWS or (is_light and self._relative_ridge(dual) > AMPLE_RIDGE)
        if linear and not dual.total and suits_features:
            # With a box, Newton takes more steps the more features there are, and the interior point does not.
            if boxed and width > BOXED_NEWTON_WIDTH and not sparse.issparse(self.X) and self._needs_no_gram(dual):
                with suppress(NumericalError):
                    if dual.is_solved_by(solution := self._by_interior_point(dual, tol), tol):
                        return solution
            return in_features()
        if boxed or count > NEWTON_ROWS:
            rescue = count <= RESCUE_ROWS
            work = 3e6 + count**3 / 20 + 100.0 * count**2 if rescue else 2000.0 * count**2
            if self._needs_no_gram(dual):
                interior_work = 5e6 + count * (1e4 + 2 * self._feature_count**2)
                work, rescue = min(work, interior_work), work < interior_work and rescue
            try:
                return working_set.solve(self.kernel, self.X, dual, tol, _feasible(dual, start), work)
            except TooSlow:
                if not rescue:
                    raise
        if linear and not dual.total and width < count and (boxed or self.K.trace() > 1e7 * dual.ridge.min()):
            return in_features()  # the Gram matrix is singular, and the ridge too small to hide it
        return newton.solve(newton.GramSpace(self._gram(dual)), dual, tol, start)


def _rows(dual: Dual) -> Array | slice:
    return slice(None) if dual.rows is None else dual.rows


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
        self.dual, self.tol = dual, dual.attainable(tol)
        self.beta, self.bias, self.target = dual.start(), 0.0, dual.target.copy()

    def solve(self, K: Array) -> tuple[Array, float]:
        """Each example's coefficient, and the bias. An error means that these examples need `Solver`."""
        dual = self.dual
        K = K if dual.rows is None else K[np.ix_(dual.rows, dual.rows)]
        bias = resume(K, dual.ridge, self.beta, self.target, dual.low, dual.high, self.tol, 30 * len(K))
        if np.isnan(bias):
            solution = newton.solve(newton.GramSpace(K), dual, self.tol, Solution(self.beta, self.bias, 0.0, self.beta))
            if not dual.is_solved_by(solution, self.tol):
                raise BadlyScaled
            self.beta, bias = solution.beta, solution.bias
        if not kernel_rounding(K.diagonal(), self.beta) <= self.tol:
            self.beta = dual.start()
            raise BadlyScaled
        self.bias = bias
        return per_example(dual, self.beta), bias + dual.offset
