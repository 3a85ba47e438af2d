"""Linear learners whose 1-norm penalty sets most weights to zero."""

from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.fields import Flag, balance_field, number
from clop.learners.base import Learner, example_weights, tol_field
from clop.numerics.arrays import Array, best_first
from clop.numerics.one_norm import OneNormProblem
from clop.numerics.svm.linear_programme import one_norm_machine


class SparseLinear(Learner, abstract=True, takes_weights=True):
    """`get_fidx` gives the features with a weight, heaviest first; `embedded(...)` makes a selector of it."""

    balance: Flag = balance_field()

    def _features_used(self) -> Array | None:
        weights = np.abs(self._weights())
        return best_first(weights, int(np.count_nonzero(weights)))

    def _one_norm_fit(self, d: data, shrinkage: float | None, tol: float, logistic: bool) -> dict[str, Any]:
        y, weights = (d.y > 0) * 1.0 if logistic else d.y, example_weights(d, self.balance)
        problem = OneNormProblem(d.X, y, weights, logistic, d.weights)
        if shrinkage:
            problem.solve(shrinkage, tol)
        else:
            shrinkage = problem.solve_automatically(tol)
        W, b0 = problem.model()
        return {"W": W, "b0": b0, "chosen_shrinkage": shrinkage}


class lasso(SparseLinear, targets=("real", "two")):
    """The lasso (Tibshirani 1996): minimises sum (y - f(x))^2 / 2 + shrinkage |w|_1.

    `get_fidx` gives the features that have a weight. scikit-learn's alpha is shrinkage / m.

    On standardised columns the automatic shrinkage is 5% of the one that leaves no feature. On others it is lower where
    a wide column, such as an income, would hide narrow ones that matter: see `chosen_shrinkage`.
    """

    shrinkage: float | None = number(None, "the penalty; [] chooses it", 0, above=True)
    tol: float = tol_field("violation of optimality, over the penalty")

    def fit(self, d: data) -> dict[str, Any]:
        return self._one_norm_fit(d, self.shrinkage, self.tol, logistic=False)


class l1svm(SparseLinear):
    """The 1-norm SVM, a linear programme: minimises |w|_1 + C sum max(0, 1 - y f(x))."""

    C: float = number(1, "the cost of the hinge loss; Inf is a hard margin", 0, above=True, infinite=True)

    def fit(self, d: data) -> dict[str, Any]:
        W, b0 = one_norm_machine(d.X, d.y, self.C * example_weights(d, self.balance))
        return {"W": W, "b0": b0}
