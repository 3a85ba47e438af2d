"""Logistic regression, linear and with kernels."""

import warnings
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError, ClopWarning
from clop.core.fields import Flag, Numbers, balance_field, choice, number, several
from clop.core.outputs import decided_codes
from clop.learners.base import example_weights, logistic_function, softmax, tol_field
from clop.learners.ridge import RidgeMachine
from clop.learners.sparse_linear import BY_FOLDS, PathLearner, shrinkage_field
from clop.numerics.arrays import Array, Matrix, scale_columns, scale_rows
from clop.numerics.held_out_logistic import fold_losses, least_loss, leave_one_out_losses
from clop.numerics.held_out_ridge import SHRINKAGE_RANGE, extended_grid
from clop.numerics.logistic import FACTORISED_SIZE, KernelSpace, LinearSpace, Point, local_quadratic, minimise_logistic
from clop.numerics.multinomial import fit_multinomial
from clop.numerics.regressors import Regressors, length, typical_sizes, without_offsets
from clop.numerics.spectrum import linear_spectrum

_FAINT_SHRINKAGE = 1e-10  # in each column's own units: it only keeps the weights finite where classes are separable
_USUAL_SHRINKAGES = np.arange(2.0, -5, -1)  # log10 of multiples of the mean k(x, x)
_BELOW_NARROWEST = 1e3  # the loss's curvature is at most 1/4, and far less once the fit is good
_FOLDS = 5  # as in scikit-learn's LogisticRegressionCV


class logistic(PathLearner):
    """Logistic regression; its decision values are log odds, and `predict_proba` gives probabilities.

    Minimises sum log(1 + exp(-y f(x))) plus shrinkage |w|^2 / 2, or plus shrinkage |w|_1 (the generalised lasso).
    shrinkage is scikit-learn's alpha, or 1 / C. With penalty=l1 it has the paths and the elastic net of `lasso`.

    With more than two classes, penalty=l2 is multinomial: `W` is [feature, class], and the probabilities are the
    softmax of the outputs. penalty=l1 sets each class against the rest, as `one_vs_rest(logistic)` does.
    """

    penalty: str = choice("l2", "the norm of the weights", ("l2", "l1"))
    _is_logistic = True
    shrinkage: Any = shrinkage_field("the penalty; [] is 1 for l2, and for l1 is chosen as by lasso", above=False)
    tol: float = tol_field("change in the outputs (l2) or violation of optimality (l1)")

    def _validate(self) -> None:
        if self.penalty == "l1" and self.shrinkage == 0:
            raise ClopValueError("logistic: penalty=l1 needs a positive shrinkage")

    @property
    def _has_one_norm(self) -> bool:
        return self.penalty == "l1"

    def _splits_classes(self, d: data) -> bool:
        return self.penalty == "l1" and super()._splits_classes(d)

    def fit(self, d: data) -> dict[str, Any]:
        if self.penalty == "l1":
            return super().fit(d)
        if self.shrinkage == BY_FOLDS or self.l1_ratio < 1:  # not refused sooner, since a grid may yet set the penalty
            raise ClopValueError(
                "logistic: shrinkage=cv and l1_ratio belong to penalty=l1; klogistic chooses a 2-norm penalty by itself"
            )
        shrinkage = 1.0 if self.shrinkage is None else self.shrinkage
        units = None if shrinkage else typical_sizes(without_offsets(d.X)[0])
        X = d.X if units is None else scale_columns(d.X, 1 / units)
        W, b0 = self._two_norm_fit(d, X, shrinkage or _FAINT_SHRINKAGE)
        if not shrinkage and (decided_codes((X @ W + b0).reshape(len(d), -1)) == d.rows.codes).all():
            message = "logistic: the classes are separable, so shrinkage=0 has no finite optimum; give a positive one"
            warnings.warn(message, ClopWarning, stacklevel=2)
        return {"W": W if units is None else (W.T / units).T, "b0": b0, "chosen_shrinkage": shrinkage}

    def _two_norm_fit(self, d: data, X: Matrix, shrinkage: float) -> tuple[Array, Array | float]:
        weights = example_weights(d, self.balance)
        if d.target.kind == "many":
            return fit_multinomial(X, d.rows.codes, weights, shrinkage, self.tol)
        space = LinearSpace(X)
        return space.model(minimise_logistic(space, (d.y > 0) * 1.0, weights, shrinkage, self.tol))

    def _features_used(self) -> Array | None:
        return super()._features_used() if self.penalty == "l1" else None

    def _probabilities(self, decisions: Array) -> Array:
        is_multinomial = decisions.shape[1] > 1 and "per_class" not in self.learned
        return softmax(decisions) if is_multinomial else logistic_function(decisions)


class klogistic(RidgeMachine):
    """Kernel logistic regression. Its decision value is 2 p - 1, as in CLOP; `predict_proba` gives p.

    Given several shrinkages it keeps the one with the least approximate leave-one-out loss, as `chosen_shrinkage`.
    A linear kernel on over 500 rows and 500 features takes the loss over five folds instead.
    """

    shrinkage: Numbers = several(
        number(1, "", 0, above=True),
        "the penalty, or candidates; [] tries 100, 10, ..., 1e-4 times the mean k(x, x), and less for narrow columns",
    )
    balance: Flag = balance_field()
    tol: float = tol_field("change in the outputs")

    def fit(self, d: data) -> dict[str, Any]:
        kernel, chance, weights = self._kernel_for(d), (d.y > 0) * 1.0, example_weights(d, self.balance)
        features, has_choice = self._features(d, kernel), len(self.shrinkage or ()) != 1
        if features is None and not self.shrinkage:
            self._require_every_column_seen(d, kernel)
        space = KernelSpace(kernel.matrix(d.X)) if features is None else LinearSpace(features, has_choice)
        shrinkage, start = self._choose(d, space, chance, weights) if has_choice else (self.shrinkage[0], None)
        fitted = minimise_logistic(space, chance, weights, shrinkage, self.tol, start)
        if isinstance(space, KernelSpace):
            learned = self._expansion(d, kernel, fitted.coef, fitted.bias)
        else:
            alpha = local_quadratic(fitted.log_odds, chance, weights)[0] / shrinkage
            W, b0 = space.model(fitted)
            learned = self._expansion(d, kernel, alpha, b0, W)
        return learned | {"chosen_shrinkage": float(shrinkage)}

    def _choose(
        self, d: data, space: KernelSpace | LinearSpace, chance: Array, weights: Array
    ) -> tuple[float, Point | None]:
        """The best shrinkage, and a rough fit at it if choosing has left one."""
        is_large = isinstance(space, LinearSpace) and min(space.Z.shape) > FACTORISED_SIZE
        if self.shrinkage:
            candidates, may_stop_below = sorted(self.shrinkage, reverse=True), None
        elif isinstance(space, KernelSpace):
            mean_square = np.average(space.K.diagonal(), weights=d.weights) or 1.0
            candidates, may_stop_below = list(mean_square * 10**_USUAL_SHRINKAGES), np.inf
        else:
            candidates, may_stop_below = _linear_candidates(space.Z, d.weights, is_large)
        if isinstance(space, LinearSpace) and is_large:
            losses = fold_losses(space.X, chance, weights, candidates, self._folds(d))
        else:
            losses = leave_one_out_losses(space, chance, weights, candidates)
        return least_loss(candidates, losses, may_stop_below)

    def _folds(self, d: data) -> Array:
        design = d.rows.design
        if design.unit_count < 2:  # within a single group, rows are left out
            return np.arange(len(d)) % _FOLDS
        return design.folds(min(_FOLDS, design.unit_count), True, (0,), self.name)

    def decide(self, X: Any) -> Array:
        return np.tanh(super().decide(X) / 2)

    def _probabilities(self, decisions: Array) -> Array:
        return (decisions + 1) / 2


def _linear_candidates(Z: Matrix, weights: Array | None, is_large: bool) -> tuple[list[float], float]:
    """The automatic shrinkages, and the one below which even the narrowest direction of the data is free."""
    roots = np.ones(Z.shape[0]) if weights is None else np.sqrt(weights)
    A = Regressors(Z if weights is None else scale_rows(Z, roots), roots)
    sizes = A.lengths if is_large else linear_spectrum(A).values
    if not sizes.any():
        return [1.0], np.inf
    log_mean_square = 2 * np.log10(length(sizes)) - np.log10(roots @ roots)
    candidates = extended_grid(_USUAL_SHRINKAGES + log_mean_square, sizes, _BELOW_NARROWEST)
    return list(candidates), min(sizes[sizes > 0].min(), SHRINKAGE_RANGE[1] ** 0.5) ** 2
