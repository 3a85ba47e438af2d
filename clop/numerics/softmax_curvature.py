"""The Hessian of the multinomial logistic loss: products with it, and three ways to solve with it.

Coefficients are [class, column] and outputs [class, row]. Adding one vector to every class changes no probability, so
at the optimum, and in every step, the classes' coefficients sum to 0.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from clop.numerics.arrays import TINY, Array, Matrix, blocks, dense, scale_columns, side_by_side
from clop.numerics.linear_systems import conjugate_gradients, positive_solver
from clop.numerics.regressors import LostInRounding, column_lengths
from clop.numerics.ridge_routes import FACTORISES_ABOVE

_LEAST_PIVOT = 1e-14  # of a column's length; a smaller entry of a QR factor is rounding
_JACOBI = 0.03  # the share of the diagonal that preconditions sparse columns; all of it hurts on text


class Problem:
    """The columns, in units in which no square overflows, and then a constant one for the unpenalised intercepts."""

    def __init__(self, Z: Matrix, codes: Array, weights: Array, shrinkage: float) -> None:
        self.codes, self.weights = codes, weights
        self.units = np.hypot(column_lengths(Z), shrinkage**0.5)
        self.penalties = np.append((shrinkage**0.5 / self.units) ** 2, 0.0)
        self.Z = side_by_side(scale_columns(Z, 1 / self.units), np.ones((len(codes), 1)))
        self.shape = int(codes.max()) + 1, self.Z.shape[1]
        self.own = codes * len(codes) + np.arange(len(codes))  # where each row's class stands in flat outputs

    @cached_property
    def squares(self) -> Matrix:
        return self.Z * self.Z

    def outputs(self, coef: Array) -> Array:
        """Each class's log odds against the row's own, in which form a certain row loses no digits."""
        values = np.ascontiguousarray(coef @ self.Z.T)
        values -= values.take(self.own)
        return values

    def products(self, by_row: Array) -> Array:
        """With the columns, of values that sum to 0 in each row. Its own class's is overwritten from the others."""
        by_row.put(self.own, 0.0)
        by_row.put(self.own, -by_row.sum(axis=0))
        return by_row @ self.Z


def centred(coef: Array) -> Array:
    return coef - coef.mean(axis=0)


class Curvature:
    """At the probabilities `chance`, with the penalty's."""

    def __init__(self, problem: Problem, chance: Array) -> None:
        self.problem, self.chance, self.weighted = problem, chance, chance * problem.weights

    def times(self, coef: Array, outputs: Array | None = None) -> Array:
        """`outputs` are those of `coef` where they are at hand, and are overwritten."""
        change = self.problem.outputs(coef) if outputs is None else outputs
        change -= np.einsum("ki,ki->i", self.chance, change)
        change *= self.weighted
        return self.problem.products(change) + self.problem.penalties * coef

    def solve_roughly(self, side: Array, reduction: float, most_steps: int) -> Array | None:
        """By conjugate gradients, with each column centred and scaled for each class; None if they take too long."""
        problem, bend = self.problem, self.weighted * (1 - self.chance)
        sums = bend @ problem.Z
        totals = np.maximum(sums[:, -1], TINY)
        means = sums / totals[:, None]
        diagonal = np.maximum(bend @ problem.squares - means * sums, 0.0)
        diagonal = (_JACOBI if sparse.issparse(problem.Z) else 1.0) * diagonal + problem.penalties
        diagonal[:, -1], means[:, -1] = totals, 0.0
        scales = np.sqrt(np.maximum(diagonal, TINY))

        def to_coef(v: Array) -> Array:
            coef = v.reshape(problem.shape) / scales
            coef[:, -1] -= np.einsum("kj,kj->k", means, coef)
            return centred(coef)

        def from_gradient(slope: Array) -> Array:
            slope = centred(slope)
            return ((slope - means * slope[:, -1:]) / scales).ravel()

        with np.errstate(all="ignore"):  # a class that is certain everywhere has no curvature, and they then fail
            step, converged = conjugate_gradients(
                lambda v: from_gradient(self.times(to_coef(v))), from_gradient(side), 1.0, reduction, most_steps
            )
        return to_coef(step) if converged else None

    def solve(self, side: Array) -> Array:
        """Exactly. The unknowns are the other classes' coefficients less the last one's."""
        step = np.zeros(self.problem.shape)
        hessian = self._matrix()
        solve = positive_solver(hessian, FACTORISES_ABOVE * hessian.diagonal()) or self._solver_by_roots()
        step[:-1] = solve(centred(side)[:-1].ravel()).reshape(step[:-1].shape)
        return centred(step)

    def _row_blocks(self, cells_per_row: int) -> Iterator[tuple[slice, Array]]:
        Z = self.problem.Z
        return ((rows, dense(Z[rows])) for rows in blocks(Z.shape[0], cells_per_row))

    def _matrix(self) -> Array:
        problem, (classes, width) = self.problem, self.problem.shape
        pairs, roots = np.zeros((classes * width,) * 2), self.chance * np.sqrt(problem.weights)
        for rows, Z in self._row_blocks(classes * width):
            spread = (roots[:, None, rows] * np.ascontiguousarray(Z.T)).reshape(classes * width, -1)
            pairs -= spread @ spread.T
        # A class's own block is minus the sum of its others, since p (1 - p) would cancel where p is near 1.
        by_class, each = pairs.reshape(classes, width, classes, width), np.arange(classes)
        by_class[each, :, each] = 0.0
        by_class[each, :, each] = -by_class.sum(axis=2)
        columns = np.arange(width)
        by_class[:, columns, :, columns] += problem.penalties[:, None, None] * centred(np.eye(classes))
        return pairs[:-width, :-width]

    def _solver_by_roots(self) -> Callable[[Array], Array]:
        """From a QR factor of the Hessian's square root, which keeps the digits that forming the Hessian loses."""
        problem, (classes, width) = self.problem, self.problem.shape
        size = (classes - 1) * width
        R = np.kron(centred(np.eye(classes))[:, :-1], np.diag(np.sqrt(problem.penalties)))
        for rows, Z in self._row_blocks(classes * size):
            chance = self.chance[:, rows].T
            against = np.eye(classes) - chance[:, None, :]
            against[:, range(classes), range(classes)] = chance @ (1 - np.eye(classes))
            against *= np.sqrt(self.weighted[:, rows].T)[..., None]
            root = (against[:, :, :-1, None] * Z[:, None, None, :]).reshape(-1, size)
            R = np.asarray(np.linalg.qr(np.vstack([R, root]), mode="r"))
        if not (np.abs(R.diagonal()) > _LEAST_PIVOT * column_lengths(R)).all():
            raise LostInRounding
        return lambda side: linalg.cho_solve((R, False), side, check_finite=False)
