"""Kernel ridge regression."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.fields import Flag, Numbers, balance_field, number, several
from clop.learners.base import example_weights
from clop.learners.kernel_machine import KernelMachine
from clop.numerics.arrays import Array, Matrix, blocks, dense, scale_rows, take_columns
from clop.numerics.ridge_regression import DualRidge, PrimalRidge, Ridge, best_shrinkage, by_iterating

_RELATIVE_CANDIDATES = 10.0 ** -np.arange(11)


class kridge(KernelMachine, targets=("real", "two")):
    """Kernel ridge regression, for a real target or for classes: alpha = (K + shrinkage I)^-1 y.

    There is no separate intercept; coef0 supplies a penalised one. Given several shrinkages it keeps the one with the
    least exact leave-one-out squared error, at the cost of about one fit: see `chosen_shrinkage`, `mse_loo`, `err_loo`.
    Groups are left out whole. `lssvm` has a free intercept.

    >>> from clop import data, train
    >>> train(kridge("coef0=0;shrinkage=1"), data([[1.0], [2.0]], [1.5, 3.0]))[1].W.round(4).tolist()
    [1.25]
    """

    shrinkage: Numbers = several(
        number(1, "", 0), "the ridge, or candidates; [] tries 1, 0.1, ..., 1e-10 times the largest eigenvalue of K"
    )
    balance: Flag = balance_field()

    def fit(self, d: data) -> dict[str, Any]:
        # An example is weighed by scaling its row and its target by the weight's root.
        kernel, roots = self._kernel_for(d), np.sqrt(example_weights(d, self.balance))
        X, y = scale_rows(d.X, roots) if self.balance and kernel.is_linear else d.X, roots * d.y
        if kernel.is_linear and (alpha := self._iterate(X, y, roots)) is not None:
            report = {"chosen_shrinkage": self.shrinkage[0]}
        elif kernel.is_linear and d.columns.width + 1 < len(d):
            constant = self.coef0**0.5 * roots[:, None]
            Z = sparse.hstack([X, constant], format="csr") if sparse.issparse(X) else np.hstack([X, constant])
            weights, report = self._solve(PrimalRidge(Z, y), d.groups)
            W, b0 = weights[:-1], float(weights[-1] * self.coef0**0.5)
            return {"W": W, "b0": b0, "chosen_gamma": 0.0} | report
        else:
            K = kernel.matrix(d.X, d.values.shared_gram() if d.values.shared_gram and not kernel.gamma else None)
            alpha, report = self._solve(DualRidge(K * roots * roots[:, None] if self.balance else K, y), d.groups)
        return self._expansion(d, kernel, roots * alpha, self.coef0 * (roots @ alpha) * kernel.is_linear) | report

    def _iterate(self, X: Matrix, y: Array, roots: Array) -> Array | None:
        columns, constant = X.T, self.coef0 * roots
        return by_iterating(X, lambda v: X @ (columns @ v) + constant * (roots * v).sum(), y, self.shrinkage)

    def _solve(self, ridge: Ridge, groups: Array | None) -> tuple[Array, dict[str, Any]]:
        if len(self.shrinkage or ()) == 1 and (found := ridge.by_factorising(self.shrinkage[0])) is not None:
            return found, {"chosen_shrinkage": self.shrinkage[0]}
        candidates = np.array(self.shrinkage) if self.shrinkage else ridge.largest_eigenvalue * _RELATIVE_CANDIDATES
        report = best_shrinkage(ridge, candidates, ridge.y, groups)
        return ridge.by_spectrum(report["chosen_shrinkage"]), report

    def _kernel_fitter(self, d: data) -> Callable[[Array], tuple[Array, float]] | None:
        return None if self.balance else lambda K: (self._solve(DualRidge(K, d.y), d.groups)[0], 0.0)

    def _decisions_toggling(self, training: data, held_out: data, subset: Array, features: Array) -> Array | None:
        """With a linear kernel and one shrinkage, each change has a closed form, so all are had at once."""
        is_linear_ridge = self.gamma == 0 and self._kernel_for(training).is_linear and len(self.shrinkage or ()) == 1
        needs_general_route = self.balance or self._splits_classes(training) or held_out.has_missing
        if not is_linear_ridge or not self.shrinkage[0] or needs_general_route:
            return super()._decisions_toggling(training, held_out, subset, features)
        ridge, y = self.shrinkage[0], training.y
        Z, new = (
            np.column_stack([dense(take_columns(part.X, subset)), np.full(len(part), self.coef0**0.5)])
            for part in (training, held_out)
        )
        # The triangular factor of [Z; sqrt(ridge) I] keeps the digits that forming Z'Z would lose.
        Q, R = np.linalg.qr(np.vstack([Z, ridge**0.5 * np.eye(Z.shape[1])]))
        Q, inverse = Q[: len(Z)], np.linalg.inv(R)
        weights, reach = inverse @ (Q.T @ y), new @ inverse
        decisions, residual = np.tile(new @ weights, (len(features), 1)), y - Z @ weights
        inside = np.isin(features, subset)
        place = np.searchsorted(subset, features[inside])
        decisions[inside] -= (inverse[place] @ reach.T) * (weights[place] / (inverse[place] ** 2).sum(axis=1))[:, None]
        outside = np.flatnonzero(~inside)
        for part in blocks(len(outside), len(Z)):
            X, X_new = (dense(take_columns(d.X, features[outside[part]])) for d in (training, held_out))
            along = Q.T @ X
            unexplained = ((X - Q @ along) ** 2).sum(axis=0) + ridge * (1 + ((inverse @ along) ** 2).sum(axis=0))
            decisions[outside[part]] += ((X_new - reach @ along) * (residual @ X / unexplained)).T
        return decisions
