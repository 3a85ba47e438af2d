"""The least-squares support vector machine."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.fields import Flag, Numbers, balance_field, number, several
from clop.learners.base import example_weights
from clop.learners.kernel_machine import KernelMachine
from clop.numerics.arrays import Array, Matrix, scale_rows, squared_row_norms
from clop.numerics.kernels import Kernel
from clop.numerics.ridge_regression import DualRidge, PrimalRidge, Ridge, best_shrinkage, by_iterating, nearly_centred

# What [] tries, as multiples of a scale taken from the data. Of equal errors the first, and smoothest, wins.
_SHRINKAGES = np.logspace(2, -10, 25)  # times the largest eigenvalue of the centred kernel matrix
_GAMMAS = np.logspace(-2.5, 2.5, 11)  # times 1 over the median distance
_COEF0S = np.array([100, 10, 1, 0.1, 0])  # times the mean of |x|^2


class lssvm(KernelMachine, targets=("two", "real")):
    """The least-squares SVM (Suykens and Vandewalle 1999): kernel ridge regression with an unpenalised intercept.

    Of `coef0`, `gamma` and `shrinkage`, those given as [] are chosen from a grid by the least exact leave-one-out
    squared error; if the data has groups, each is left out whole. See `chosen_coef0`, `chosen_gamma`,
    `chosen_shrinkage`, `mse_loo` and `err_loo`. With more than two classes each has its own, as in trained[0].

    >>> from clop import data, train
    >>> line = train(lssvm("shrinkage=0"), data([[1.0], [2.0], [4.0]], [12.5, 14.5, 18.5]))[1]
    >>> line.W.round(4).tolist(), round(line.b0, 4)
    ([2.0], 10.5)
    """

    _has_free_bias = True
    coef0: Any = number(0, "constant of the polynomial factor; [] chooses it", 0, automatic=True)
    gamma: float | None = number(0, "width of the radial factor; 0 leaves it out, [] chooses it", 0, automatic=True)
    shrinkage: Numbers = several(number(1, "", 0), "the ridge, or candidates; [] chooses it")
    balance: Flag = balance_field()

    @property
    def _trained_kernel(self) -> Kernel:
        return replace(super()._trained_kernel, coef0=self.learned.chosen_coef0)

    def fit(self, d: data) -> dict[str, Any]:
        kernels, weights = list(self._kernels(d)), example_weights(d, self.balance)
        chooses = len(kernels) > 1 or len(self.shrinkage or ()) != 1
        fit = self._fit_linear if kernels[0].is_linear else self._fit_kernel
        fits = (fit(d, kernel, weights, chooses) | {"chosen_coef0": kernel.coef0} for kernel in kernels)
        return min(fits, key=lambda learned: learned.get("mse_loo", 0.0))

    def _kernels(self, d: data) -> Iterator[Kernel]:
        """The candidates."""
        kernel = self._kernel_for(d)
        gammas = kernel.gamma * _GAMMAS if self.gamma is None and not kernel.precomputed else [kernel.gamma]
        # A linear kernel's constant only repeats the intercept.
        coef0_matters = not (kernel.is_linear or kernel.is_radial or kernel.precomputed)
        coef0s = squared_row_norms(d.X).mean() * _COEF0S if self.coef0 is None and coef0_matters else [self.coef0 or 0]
        return (replace(kernel, coef0=float(coef0), gamma=float(gamma)) for gamma in gammas for coef0 in coef0s)

    # Both fits weigh an example by scaling its row, its target and its share of the intercept by the weight's root.

    def _fit_kernel(self, d: data, kernel: Kernel, weights: Array, chooses: bool) -> dict[str, Any]:
        roots, K = np.sqrt(weights), kernel.matrix(d.X)
        K *= roots
        K *= roots[:, None]
        y = roots * d.y
        alpha, report = self._solve(DualRidge(K, y, roots), y, d.groups, chooses)
        b0 = roots @ (y - K @ alpha) / weights.sum()
        return self._expansion(d, kernel, roots * alpha, b0) | report

    def _fit_linear(self, d: data, kernel: Kernel, weights: Array, chooses: bool) -> dict[str, Any]:
        (X, centre), roots = nearly_centred(d.X), np.sqrt(weights)
        Z, y = scale_rows(X, roots) if self.balance else X, roots * d.y
        if (alpha := self._iterate(Z, y, roots)) is not None:
            W, report = Z.T @ alpha, {"chosen_shrinkage": self.shrinkage[0]}
        elif d.columns.width + 1 < len(d):
            W, report = self._solve(PrimalRidge(Z, y, roots), y, d.groups, chooses)
        else:
            alpha, report = self._solve(DualRidge(Kernel().matrix(Z), y, roots), y, d.groups, chooses)
            W = Z.T @ alpha
        b0 = np.average(d.y - X @ W, weights=weights) - centre @ W
        return {"W": W, "b0": float(b0), "chosen_gamma": kernel.gamma} | report

    def _iterate(self, Z: Matrix, y: Array, intercept: Array) -> Array | None:
        unit, columns = intercept / np.linalg.norm(intercept), Z.T

        def centred(v: Array) -> Array:
            return v - unit * (unit * v).sum()

        return by_iterating(Z, lambda v: centred(Z @ (columns @ centred(v))), centred(y), self.shrinkage)

    def _solve(self, ridge: Ridge, y: Array, groups: Array | None, chooses: bool) -> tuple[Array, dict[str, Any]]:
        if not chooses:
            shrinkage = self.shrinkage[0]
            found = ridge.by_factorising(shrinkage)
            return ridge.by_spectrum(shrinkage) if found is None else found, {"chosen_shrinkage": shrinkage}
        candidates = np.array(self.shrinkage) if self.shrinkage else ridge.largest_eigenvalue * _SHRINKAGES
        report = best_shrinkage(ridge, candidates, y, groups)
        return ridge.by_spectrum(report["chosen_shrinkage"]), report
