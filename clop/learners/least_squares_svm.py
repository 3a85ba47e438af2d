"""The least-squares support vector machine."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.fields import Flag, Numbers, balance_field, number, several
from clop.learners.base import example_weights, is_weighted
from clop.learners.ridge import SquaredLossMachine
from clop.numerics.arrays import Array, Matrix, scale_rows, squared_row_norms
from clop.numerics.kernels import Kernel
from clop.numerics.monomials import Monomials
from clop.numerics.regressors import Regressors, require_same_outputs, without_offsets
from clop.numerics.ridge_regression import Shrinkages, kernel_ridge, linear_ridge

# What [] tries, as multiples of a scale taken from the data. Of equal errors the first, and smoothest, wins.
_SHRINKAGES = np.linspace(2, -10, 25)  # log10 of multiples of the largest eigenvalue of the centred kernel matrix
_GAMMAS = np.logspace(-2.5, 2.5, 11)  # times 1 over the median distance
_COEF0S = np.array([100, 10, 1, 0.1, 0])  # times the mean of |x|^2


class lssvm(SquaredLossMachine, targets=("two", "real")):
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

    @property
    def _monomials(self) -> Monomials:
        return Monomials(self.learned.Xsv.shape[1], self.learned.chosen_coef0, self.degree)

    def _fit_each(self, d: data, targets: list[Array]) -> Iterator[dict[str, Any]]:
        kernels = list(self._kernels(d))
        shrinkages = Shrinkages(self.shrinkage, _SHRINKAGES, d.groups, d.weights, validates_one=len(kernels) > 1)
        by_kernel = [list(self._fit_with(d, kernel, targets, shrinkages)) for kernel in kernels]
        return (min(fits, key=lambda learned: learned.get("mse_loo", 0.0)) for fits in zip(*by_kernel, strict=True))

    def _kernels(self, d: data) -> Iterator[Kernel]:
        """The candidates."""
        kernel = self._kernel_for(d)
        gammas = kernel.gamma * _GAMMAS if self.gamma is None and not kernel.precomputed else [kernel.gamma]
        # A linear kernel's constant only repeats the intercept.
        coef0_matters = not (kernel.is_linear or kernel.is_radial or kernel.precomputed)
        coef0s = [self.coef0 or 0]
        if self.coef0 is None and coef0_matters:
            coef0s = list(np.average(squared_row_norms(d.X), weights=d.weights) * _COEF0S)
        return (replace(kernel, coef0=float(coef0), gamma=float(gamma)) for gamma in gammas for coef0 in coef0s)

    def _fit_with(
        self, d: data, kernel: Kernel, targets: list[Array], shrinkages: Shrinkages
    ) -> Iterator[dict[str, Any]]:
        # An example is weighed by scaling its row, its target and its share of the intercept by the weight's root.
        weights, features = example_weights(d, self.balance), self._features(d, kernel)
        # The intercept is free, so a real target's offset only costs digits. Classes keep their signs for `err_loo`.
        offset = float(np.median(d.y)) if d.target.kind == "real" else 0.0
        targets = [y - offset for y in targets]
        if features is None:
            fits = self._fit_kernel(d, kernel, targets, weights, shrinkages)
        else:
            fits = self._fit_features(d, kernel, features, targets, weights, shrinkages)
        return (learned | {"b0": learned["b0"] + offset, "chosen_coef0": kernel.coef0} for learned in fits)

    def _fit_kernel(
        self, d: data, kernel: Kernel, targets: list[Array], weights: Array, shrinkages: Shrinkages
    ) -> Iterator[dict[str, Any]]:
        if not self.shrinkage:
            self._require_every_column_seen(d, kernel)
        roots, K = np.sqrt(weights), kernel.matrix(d.X)
        K *= roots
        K *= roots[:, None]
        fits = kernel_ridge(K, [roots * y for y in targets], shrinkages, roots)
        for y, (alpha, report) in zip(targets, fits, strict=True):
            b0 = roots @ (roots * y - K @ alpha) / weights.sum()
            yield self._expansion(d, kernel, roots * alpha, b0) | report

    def _fit_features(
        self, d: data, kernel: Kernel, features: Matrix, targets: list[Array], weights: Array, shrinkages: Shrinkages
    ) -> Iterator[dict[str, Any]]:
        (Z, centre), roots = without_offsets(features), np.sqrt(weights)
        A = Regressors(scale_rows(Z, roots) if is_weighted(d, self.balance) else Z, roots)
        fits = linear_ridge(A, [roots * y for y in targets], shrinkages)
        for y, (W, alpha, report) in zip(targets, fits, strict=True):
            outputs = Z @ W
            bias = np.average(y - outputs, weights=weights)
            b0 = float(bias - centre @ W)
            require_same_outputs(features, W, b0, outputs + bias, np.abs(y).max())
            if kernel.is_linear:
                yield {"W": W, "b0": b0, "chosen_gamma": kernel.gamma} | report
            else:
                yield self._expansion(d, kernel, roots * alpha, b0, W) | report
