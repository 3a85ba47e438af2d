"""Kernel ridge regression, and what the machines that solve ridge regressions share."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from scipy import linalg

from clop.core.dataset import data
from clop.core.fields import Flag, Numbers, balance_field, number, several
from clop.learners.base import example_weights, is_weighted
from clop.learners.kernel_machine import KernelMachine
from clop.numerics.arrays import (
    HUGE,
    Array,
    Matrix,
    NumericalError,
    blocks,
    dense,
    require_memory,
    scale_rows,
    side_by_side,
    squared_row_norms,
    take_columns,
)
from clop.numerics.kernels import Kernel, require_finite
from clop.numerics.monomials import Monomials
from clop.numerics.regressors import Regressors, column_lengths, without_offsets
from clop.numerics.ridge_regression import Shrinkages, kernel_ridge, linear_ridge
from clop.numerics.ridge_routes import FACTORISES_ABOVE
from clop.numerics.units import row_norms

_USUAL_SHRINKAGES = -np.arange(11.0)  # log10 of multiples of the largest eigenvalue
_FREE_INTERCEPT = 100  # times the rows' squared length; so large a coef0 leaves the intercept all but unpenalised
_MOST_MONOMIALS = 1000  # about a second to factorise: 43 columns at degree 2, or 16 at degree 3
_WIDEST_SEEN = 1e4  # times another column: the least of those shrinkages is then 1% of that column's square
_LEAST_NEW_SHARE = 1e-9  # of a column, that the others must leave unexplained for a QR factor to keep seven digits


class RidgeMachine(KernelMachine, abstract=True, takes_weights=True):
    """A kernel machine that works on the kernel's own features where those are few, since they keep every digit."""

    def _features(self, d: data, kernel: Kernel) -> Matrix | None:
        """Columns whose inner products are the kernel, but for a linear one's coef0; None if there are too many."""
        if kernel.is_linear:
            return d.X
        rows, width = d.X.shape
        if not kernel.is_polynomial or (count := Monomials.count(width, kernel.degree)) > _MOST_MONOMIALS:
            return None
        require_memory(2 * rows * count, f"holding {count:,} monomials of {rows:,} rows", "Use fewer rows.")
        return require_finite(Monomials(width, kernel.coef0, kernel.degree).of(d.X))

    def _require_every_column_seen(self, d: data, kernel: Kernel) -> None:
        """Refuse automatic shrinkages that a polynomial kernel's widest column makes too large for the rest."""
        if kernel.is_polynomial and (lengths := column_lengths(d.X)).any():
            times = lengths.max() / np.median(lengths[lengths > 0])
            if times > _WIDEST_SEEN:
                raise NumericalError(
                    f"column {lengths.argmax()} is {times:.0e} times as wide as most, which the rounding of a "
                    "polynomial kernel would hide; put standardize first"
                )


class SquaredLossMachine(RidgeMachine, abstract=True):
    """With the squared loss, each class against the rest is the same matrix with another target."""

    def fit(self, d: data) -> dict[str, Any]:
        return next(self._fit_each(d, [d.y]))

    def _fit_each(self, d: data, targets: list[Array]) -> Iterator[dict[str, Any]]:
        """What is learned from these examples for each target."""
        raise NotImplementedError

    def _train_each(self, problems: list[data]) -> list[Self]:
        if self.balance:  # balancing weighs the rows anew for each class
            return super()._train_each(problems)
        fits = self._fit_each(problems[0], [two.y for two in problems])
        unused = np.zeros(len(problems[0]))  # the caller works out the training outputs of all classes
        return [self._conclude(two, learned, unused)[1] for two, learned in zip(problems, fits, strict=True)]


class kridge(SquaredLossMachine, targets=("real", "two")):
    """Kernel ridge regression, for a real target or for classes: alpha = (K + shrinkage I)^-1 y.

    There is no separate intercept; coef0 supplies a penalised one. Given several shrinkages it keeps the one with the
    least exact leave-one-out squared error, at the cost of about one fit: see `chosen_shrinkage`, `mse_loo`, `err_loo`.
    A group is left out whole, and a row with all its weight. `lssvm` has a free intercept.

    >>> from clop import data, train
    >>> train(kridge("coef0=0;shrinkage=1"), data([[1.0], [2.0]], [1.5, 3.0]))[1].W.round(4).tolist()
    [1.25]
    """

    shrinkage: Numbers = several(
        number(1, "", 0),
        "the ridge, or candidates; [] tries 1, ..., 1e-10 times K's largest eigenvalue, or less for narrow columns",
    )
    balance: Flag = balance_field()

    def _with_free_intercept(self, d: data) -> Self:
        if not self._kernel(self.gamma or 0.0).is_linear:
            return self
        return self.replace(coef0=float(np.clip(_FREE_INTERCEPT * squared_row_norms(d.X).mean(), self.coef0, HUGE)))

    def _fit_each(self, d: data, targets: list[Array]) -> Iterator[dict[str, Any]]:
        # An example is weighed by scaling its row and its target by the weight's root.
        kernel, roots = self._kernel_for(d), np.sqrt(example_weights(d, self.balance))
        targets, Z = [roots * y for y in targets], self._features(d, kernel)
        if Z is None or (kernel.is_linear and self._can_use_shared_gram(d)):
            return self._fit_kernel(d, kernel, targets, roots)
        return self._fit_features(d, kernel, self._with_constant(Z) if kernel.is_linear else Z, targets, roots)

    def _fit_kernel(self, d: data, kernel: Kernel, targets: list[Array], roots: Array) -> Iterator[dict[str, Any]]:
        if not self.shrinkage:
            self._require_every_column_seen(d, kernel)
        K = kernel.matrix(d.X, d.values.shared_gram() if d.values.shared_gram and not kernel.gamma else None)
        weighted = K * roots * roots[:, None] if is_weighted(d, self.balance) else K
        for alpha, report in kernel_ridge(weighted, targets, self._shrinkages(d)):
            yield self._expansion(d, kernel, roots * alpha, self.coef0 * (roots @ alpha) * kernel.is_linear) | report

    def _fit_features(
        self, d: data, kernel: Kernel, Z: Matrix, targets: list[Array], roots: Array
    ) -> Iterator[dict[str, Any]]:
        A = Regressors(scale_rows(Z, roots) if is_weighted(d, self.balance) else Z)
        for weights, alpha, report in linear_ridge(A, targets, self._shrinkages(d)):
            W, b0 = (weights[:-1], float(weights[-1] * self.coef0**0.5)) if kernel.is_linear else (weights, 0.0)
            if kernel.is_linear and A.is_tall:
                yield {"W": W, "b0": b0, "chosen_gamma": 0.0} | report
            else:
                yield self._expansion(d, kernel, roots * alpha, b0, W) | report

    def _shrinkages(self, d: data) -> Shrinkages:
        return Shrinkages(self.shrinkage, _USUAL_SHRINKAGES, d.groups, d.weights)

    def _with_constant(self, X: Matrix) -> Matrix:
        return side_by_side(X, np.full((X.shape[0], 1), self.coef0**0.5))

    def _can_use_shared_gram(self, d: data) -> bool:
        return d.values.shared_gram is not None and d.columns.width + 1 >= len(d) and self._gram_matrix_suffices(d)

    def _gram_matrix_suffices(self, d: data) -> bool:
        """Whether X X', on these columns or on some of them, keeps all that the fit depends on."""
        row_lengths = row_norms(d.X)
        with np.errstate(over="ignore"):
            diagonal = (self.coef0 + row_lengths**2) ** self.degree
        if self.shrinkage:
            return bool(min(self.shrinkage) > FACTORISES_ABOVE * (diagonal * example_weights(d, False)).sum())
        # The usual candidates must reach below the narrowest column, and below the ordinary rows.
        spreads = column_lengths(without_offsets(d.X)[0])
        narrowest = min(spreads[spreads > 0].min(initial=np.inf), np.median(row_lengths))
        return self.degree == 1 and bool(diagonal.sum() ** 0.5 < narrowest * _WIDEST_SEEN)

    def _kernel_fitter(self, d: data) -> Callable[[Array], tuple[Array, float]] | None:
        if is_weighted(d, self.balance) or not (self.degree == 0 or self._gram_matrix_suffices(d)):
            return None
        return lambda K: (kernel_ridge(K, [d.y], self._shrinkages(d))[0][0], 0.0)

    def _decisions_toggling(self, training: data, held_out: data, subset: Array, features: Array) -> Array | None:
        """With a linear kernel and one shrinkage, each change has a closed form, so all are had at once."""
        is_linear_ridge = self.gamma == 0 and self._kernel_for(training).is_linear and len(self.shrinkage or ()) == 1
        is_uneven = is_weighted(training, self.balance)
        needs_general_route = is_uneven or self._splits_classes(training) or held_out.has_missing
        if not is_linear_ridge or not self.shrinkage[0] or needs_general_route:
            return super()._decisions_toggling(training, held_out, subset, features)
        Z, new = (self._with_constant(dense(take_columns(part.X, subset))) for part in (training, held_out))
        y, root = training.y, self.shrinkage[0] ** 0.5
        Z, new, penalties = _in_own_units(Z, new, root)
        # The triangular factor of [Z; diag(penalties)] keeps the digits that forming Z'Z would lose.
        Q, R = np.linalg.qr(np.vstack([Z, np.diag(penalties)]))
        if np.abs(R.diagonal()).min() < _LEAST_NEW_SHARE:
            return None
        Q, penalty_rows, inverse = Q[: len(Z)], Q[len(Z) :], linalg.solve_triangular(R, np.eye(len(R)))
        weights, reach = inverse @ (Q.T @ y), new @ inverse
        decisions, residual = np.tile(new @ weights, (len(features), 1)), y - Q @ (Q.T @ y)
        inside = np.isin(features, subset)
        place = np.searchsorted(subset, features[inside])
        decisions[inside] -= (inverse[place] @ reach.T) * (weights[place] / (inverse[place] ** 2).sum(axis=1))[:, None]
        outside = np.flatnonzero(~inside)
        for part in blocks(len(outside), len(Z)):
            X, X_new = (dense(take_columns(d.X, features[outside[part]])) for d in (training, held_out))
            X, X_new, own_penalties = _in_own_units(X, X_new, root)
            along = Q.T @ X
            unexplained = ((X - Q @ along) ** 2).sum(axis=0) + ((penalty_rows @ along) ** 2).sum(axis=0)
            unexplained += own_penalties**2
            if unexplained.min() < _LEAST_NEW_SHARE**2:
                return None
            decisions[outside[part]] += ((X_new - reach @ along) * (residual @ X / unexplained)).T
        return decisions


def _in_own_units(X: Array, new: Array, root_of_ridge: float) -> tuple[Array, Array, Array]:
    """Training columns, held-out ones and the root of each one's ridge, in units in which no square overflows."""
    units = np.hypot(column_lengths(X), root_of_ridge)
    return X / units, new / units, root_of_ridge / units
