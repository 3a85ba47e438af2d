"""Logistic regression, linear and with kernels."""

import warnings
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError, ClopWarning
from clop.core.fields import Flag, Numbers, balance_field, choice, number, several
from clop.learners.base import example_weights, logistic_function, tol_field
from clop.learners.kernel_machine import KernelMachine
from clop.learners.sparse_linear import SparseLinear
from clop.numerics.arrays import Array
from clop.numerics.kernels import Kernel
from clop.numerics.logistic import local_squares, logistic_loss, minimise_logistic
from clop.numerics.svm.newton import FeatureSpace, GramSpace, Point
from clop.numerics.svm.routes import Solver


def _space(solver: Solver) -> FeatureSpace | GramSpace:
    rows, width = solver.X.shape
    return FeatureSpace(solver.X) if solver.kernel.is_linear and (width < rows or rows > 500) else GramSpace(solver.K)


def _linear(solver: Solver, space: FeatureSpace | GramSpace, fitted: Point) -> tuple[Array, float]:
    W = fitted.coef if isinstance(space, FeatureSpace) else solver.X.T @ fitted.coef
    return W, float(fitted.bias - (0 if solver.centre is None else solver.centre @ W))


class logistic(SparseLinear):
    """Logistic regression; its decision values are log odds, and `predict_proba` gives probabilities.

    Minimises sum log(1 + exp(-y f(x))) plus shrinkage |w|^2 / 2, or plus shrinkage |w|_1 (the generalised lasso).
    scikit-learn's C is 1 / shrinkage.
    """

    penalty: str = choice("l2", "the norm of the weights", ("l2", "l1"))
    shrinkage: float | None = number(
        None, "the penalty; [] is 1 for l2, and for l1 5% of the one that leaves no feature", 0
    )
    tol: float = tol_field("change in the outputs (l2) or violation of optimality (l1)")

    def _validate(self) -> None:
        if self.penalty == "l1" and self.shrinkage == 0:
            raise ClopValueError("logistic: penalty=l1 needs a positive shrinkage")

    def fit(self, d: data) -> dict[str, Any]:
        if self.penalty == "l1":
            return self._one_norm_fit(d, self.shrinkage, self.tol, logistic=True)
        solver, shrinkage = Solver(Kernel(), d.X), 1.0 if self.shrinkage is None else self.shrinkage
        space, weights = _space(solver), example_weights(d, self.balance)
        fitted = minimise_logistic(space, (d.y > 0) * 1.0, weights, shrinkage or 1e-10 * space.scale, self.tol)
        if not shrinkage and (d.y * (fitted.values + fitted.bias) > 0).all():
            message = "logistic: the classes are separable, so shrinkage=0 has no finite optimum; give a positive one"
            warnings.warn(message, ClopWarning, stacklevel=2)
        W, b0 = _linear(solver, space, fitted)
        return {"W": W, "b0": b0, "chosen_shrinkage": shrinkage}

    def _features_used(self) -> Array | None:
        return super()._features_used() if self.penalty == "l1" else None

    def _probabilities(self, decisions: Array) -> Array:
        return logistic_function(decisions)


class klogistic(KernelMachine):
    """Kernel logistic regression. Its decision value is 2 p - 1, as in CLOP; `predict_proba` gives p.

    Given several shrinkages it keeps the one with the least approximate leave-one-out loss, as `chosen_shrinkage`.
    """

    shrinkage: Numbers = several(
        number(1, "", 0, above=True), "the penalty, or candidates; [] tries 100, 10, ..., 1e-4 times the mean k(x, x)"
    )
    balance: Flag = balance_field()
    tol: float = tol_field("change in the outputs")

    def fit(self, d: data) -> dict[str, Any]:
        solver = Solver(self._kernel_for(d), d.X)
        space, chance, weights = GramSpace(solver.K), (d.y > 0) * 1.0, example_weights(d, self.balance)
        candidates = sorted(self.shrinkage or space.scale * 10.0 ** np.arange(2, -5, -1), reverse=True)
        fits: list[Point] = []
        losses = []
        for shrinkage in candidates:
            fits.append(minimise_logistic(space, chance, weights, shrinkage, self.tol, fits[-1] if fits else None))
            if len(candidates) > 1:
                # Leave-one-out is exact for the last Newton step's least squares.
                target, stiffness = local_squares(fits[-1].values + fits[-1].bias, chance, weights)
                inverse = np.linalg.inv(solver.K + np.diag(shrinkage / stiffness))
                diagonal = inverse.diagonal() - inverse.sum(axis=0) ** 2 / inverse.sum()
                losses.append(logistic_loss(target - fits[-1].coef / diagonal, chance, weights))
        best = int(np.argmin(losses)) if losses else 0
        W, b0 = _linear(solver, space, fits[best]) if solver.kernel.is_linear else (None, fits[best].bias)
        return self._expansion(d, solver.kernel, fits[best].coef, b0, W) | {"chosen_shrinkage": float(candidates[best])}

    def decide(self, X: Any) -> Array:
        return np.tanh(super().decide(X) / 2)

    def _probabilities(self, decisions: Array) -> Array:
        return (decisions + 1) / 2
