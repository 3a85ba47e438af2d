"""The lecture's perceptrons."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopWarning
from clop.core.fields import count, number
from clop.learners.kernel_machine import KernelMachine
from clop.numerics.arrays import Array, squared_row_norms
from clop.numerics.kernels import Kernel, require_finite

_MANY_MISTAKES = 20  # in a pass; separable classes are nearly always down to fewer while they are still being learned
_LEAST_PATIENCE = 5  # passes, as in scikit-learn


class PerceptronRule(KernelMachine, abstract=True, follows_row_order=True):
    maxiter: int = count(1000, "passes over the examples")

    def _result(self, d: data, kernel: Kernel, alpha: Array, converged: bool, W: Array | None = None) -> dict[str, Any]:
        if not converged:
            advice = "if the columns differ in scale put standardize first; if the classes overlap, use svc"
            message = f"{self.name} has not converged with maxiter={self.maxiter}; {advice}"
            warnings.warn(message, ClopWarning, stacklevel=2)
        return self._expansion(d, kernel, alpha, self.coef0 * alpha.sum() * kernel.is_linear, W)


class perceptron(PerceptronRule):
    """Rosenblatt's perceptron: w gains y x for each misclassified example, taken in order, until there is none.

    coef0 supplies the bias, and `alpha` counts each example's updates, times its label. If the classes overlap, the
    result is the mean over all steps, and it gives up after maxiter / 100 passes that make no fewer mistakes.
    """

    def fit(self, d: data) -> dict[str, Any]:
        from clop.numerics.linear_loops import kernel_perceptron_pass, perceptron_pass

        kernel, alpha = self._kernel_for(d), np.zeros(len(d))
        if not kernel.is_linear:
            K, outputs = kernel.matrix(d.X), np.zeros(len(d))
            converged = self._converges(lambda: kernel_perceptron_pass(K, d.y, outputs, alpha, False), alpha)
            return self._result(d, kernel, alpha, converged)
        X, w = d.X, np.zeros(d.columns.width + 1)
        with np.errstate(over="ignore"):
            require_finite(squared_row_norms(X))
        if sparse.issparse(X):
            rows = X.indptr.astype(np.intp), X.indices, X.data
        else:
            rows = np.arange(len(d) + 1) * X.shape[1], np.zeros(0, dtype=np.int32), X.ravel()
        converged = self._converges(lambda: perceptron_pass(*rows, d.y, self.coef0, w, alpha), alpha)
        return self._result(d, kernel, alpha, converged, w[:-1] if converged else None)

    def _converges(self, one_pass: Callable[[], int], alpha: Array) -> bool:
        """If not, alpha becomes its mean over all steps (Freund and Schapire 1999): the last one's is erratic."""
        total, fewest, last_gain = np.zeros(len(alpha)), np.inf, 0
        for passes in range(1, self.maxiter + 1):
            if not (mistakes := one_pass()):
                return True
            total += alpha
            if mistakes < fewest:
                fewest, last_gain = mistakes, passes
            if fewest >= _MANY_MISTAKES and passes - last_gain >= max(self.maxiter / 100, _LEAST_PATIENCE):
                break
        # An update is in force for the rest of its own pass, and not for the part before its example.
        alpha[:] = (total - alpha * np.arange(len(alpha)) / len(alpha)) / passes
        return False


class kernel_perceptron(perceptron):
    """The perceptron in its dual form (Aizerman, Braverman and Rozonoer 1964), with a Gaussian kernel by default."""

    degree = 0
    gamma = None


class margin_perceptron(PerceptronRule):
    """The optimum-margin perceptron (Krauth and Mezard 1987): w always gains y x of the least well classified example.

    The result is scaled so that the least y f(x) is 1. If the classes overlap, the pass with fewest errors is kept.
    """

    tol: float = number(0.01, "relative shortfall of the margin at which it stops", 0, 1, above=True)

    def fit(self, d: data) -> dict[str, Any]:
        from clop.numerics.linear_loops import kernel_perceptron_pass

        kernel, (alpha, outputs) = self._kernel_for(d), np.zeros((2, len(d)))
        K, converged, pocket = kernel.matrix(d.X), False, (np.inf, alpha)
        for _ in range(self.maxiter):
            kernel_perceptron_pass(K, d.y, outputs, alpha, True)
            least = (d.y * require_finite(outputs)).min()
            # No margin can exceed |w| over the number of updates.
            if converged := least > 0 and least * np.abs(alpha).sum() >= (1 - self.tol) * (alpha @ outputs):
                break
            if (errors := int((d.y * outputs <= 0).sum())) < pocket[0]:
                pocket = errors, alpha.copy()
        return self._result(d, kernel, alpha / least if least > 0 else pocket[1], converged)
