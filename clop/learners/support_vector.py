"""Support vector classification and regression."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from clop.core.dataset import data, require_data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, balance_field, choice, number
from clop.core.outputs import Decisions
from clop.core.sharing import by_groups
from clop.learners.base import example_weights, tol_field
from clop.learners.kernel_machine import KernelMachine
from clop.numerics.arrays import Array, squared_row_norms
from clop.numerics.kernels import Kernel
from clop.numerics.svm.active_set import ActiveSet
from clop.numerics.svm.problem import Dual, Solution
from clop.numerics.svm.routes import NearbyProblems, Solver, per_example
from clop.numerics.tuning import ACTIVE_SET_ROWS

_MOST_HALVINGS = 2100  # from the largest number in double precision to the smallest


class SupportVectorMachine(KernelMachine, abstract=True, takes_weights=True):
    """A kernel machine that states its problem as the common dual."""

    tol: float = tol_field("optimality gap (as in LIBSVM)")
    optimizer: str = choice("auto", "cvxopt solves the same dual as a quadratic programme", ("auto", "cvxopt"))

    _has_free_bias = True

    def _dual(self, d: data) -> Dual:
        raise NotImplementedError

    def _tolerance(self, d: data, kernel: Kernel) -> float:
        """The gap to reach, in the units of the outputs."""
        return self.tol

    def _solver(self, d: data, products: Callable[[], Array] | None = None, series: bool = False) -> Solver:
        return Solver(self._kernel_for(d), d.X, products, series, may_centre=self._has_free_bias)

    def _solve(self, solver: Solver, d: data, dual: Dual, start: Solution | None) -> Solution:
        return solver.solve(dual, self._tolerance(d, solver.kernel), start, exact=self.optimizer == "cvxopt")

    def _fit_apply(self, d: data) -> tuple[Decisions, Self]:
        if self._splits_classes(d):
            return super()._fit_apply(d)
        return self._fit_with(self._solver(d), d, None)[0]

    def _train_each(self, problems: list[data]) -> list[Self]:
        solver = self._solver(problems[0], series=True)
        return [self._fit_with(solver, two, None)[0][1] for two in problems]

    def _fit_with(self, solver: Solver, d: data, start: Solution | None) -> tuple[tuple[Decisions, Self], Solution]:
        dual = self._dual(d)
        solution = self._solve(solver, d, dual, start)
        alpha = per_example(dual, solution.beta)
        learned = self._expansion(d, solver.kernel, alpha, solver.intercept(solution) + dual.offset, solution.weights)
        values = solution.values[: len(d)]
        squared_norm = alpha @ values if solution.weights is None else solution.weights @ solution.weights
        learned |= {"squared_norm": float(squared_norm), "rows": len(d)}
        if d.weights is not None:
            learned["is_weighted"] = True
        return self._conclude(d, learned, values + solution.bias + dual.offset), solution

    @classmethod
    def _train_together(cls, models: Sequence[Self], d: data) -> list[tuple[Any, Self]]:
        """Models with one kernel share its matrix, and each starts from the solution of a more regularised one."""

        def along_path(alike: list[Self]) -> list[Any]:
            admitted = alike[0]._admit(d)
            if alike[0]._splits_classes(admitted) or admitted.rows.has_weightless:
                return [model.train(d) for model in alike]
            results: list[Any] = [None] * len(alike)
            with alike[0]._reporting():
                solver = alike[0]._solver(admitted, d.values.shared_gram, series=True)
                solution = None
                for i in sorted(range(len(alike)), key=lambda i: alike[i]._place_on_path()):
                    results[i], solution = alike[i]._fit_with(solver, admitted, solution)
            return results

        path = ("shrinkage", "C")
        return by_groups(models, lambda m: tuple(v for name, v in m.settings().items() if name not in path), along_path)

    def _kernel_fitter(self, d: data) -> Callable[[Array], tuple[Array, float]] | None:
        if self.optimizer != "auto" or not self.tags.needs_labels:
            return None
        return NearbyProblems(self._dual(d), self._tolerance(d, self._kernel_for(d))).solve

    def _refitter(self, d: data) -> Callable[[Array, Array | None], Array] | None:
        dual = self._dual(d)
        if len(dual.target) > np.clip(d.columns.width, *ACTIVE_SET_ROWS):
            return None
        return ActiveSet(NearbyProblems(dual, self._tolerance(d, self._kernel_for(d)))).solve

    def _place_on_path(self) -> tuple[float, float]:
        """Along the regularisation path, from the most regularised."""
        return -self.settings().get("shrinkage", 0), self.settings().get("C", 0)


class svc(SupportVectorMachine):
    """Support vector classifier.

    Maximises sum(a) - a'(Y K Y + shrinkage I)a / 2 over 0 <= a <= C with a'y = 0. A positive `shrinkage` gives the
    squared hinge, `shrinkage=0` with a finite `C` the hinge, and neither the hard margin. The kernel is
    (coef0 + x.z)^degree * exp(-gamma |x - z|^2): linear by default, Gaussian with degree=0.

    Once trained it has `support` (row numbers), `Xsv`, `alpha` (a times the label), `b0`, `W` if linear, `margin`,
    and the leave-one-out bounds `sv_bound` and `radius_margin_bound(training_data)`.

    >>> from clop import data, train
    >>> _, trained = train(svc("shrinkage=0"), data([[0.0], [1.0], [3.0]], [-1, -1, 1]))
    >>> trained.support.tolist(), round(trained.margin, 4)
    ([1, 2], 1.0)
    """

    shrinkage: float = number(0.001, "ridge added to the kernel's diagonal", 0)
    C: float = number(np.inf, "upper bound on each alpha", 0, above=True, infinite=True)
    balance: Flag = balance_field()

    def _dual(self, d: data) -> Dual:
        weights, positive = example_weights(d, self.balance), d.y > 0
        box = self.C * weights
        return Dual(d.y, np.where(positive, 0.0, -box), np.where(positive, box, 0.0), self.shrinkage / weights)

    def _two_class(self, what: str) -> Any:
        if "per_class" in self.learned:
            raise ClopValueError(f"{self.name}: {what} belongs to a two-class machine; ask trained[k] for class k")
        return self.learned

    @property
    def margin(self) -> float:
        """1 / |w|: the distance from the boundary to where the output is 1."""
        squared_norm = self._two_class("the margin").squared_norm
        return squared_norm**-0.5 if squared_norm > 0 else np.inf

    @property
    def sv_bound(self) -> float:
        """The share of examples that are support vectors, which the leave-one-out error cannot exceed."""
        learned = self._two_class("the bound")
        if self.balance:
            raise ClopValueError(f"{self.name}: the bounds need balance=0, since leaving one out changes the weights")
        if "is_weighted" in learned:
            raise ClopValueError(f"{self.name}: the bounds are for examples without weights; use cross-validation")
        return len(learned.support) / learned.rows

    def radius_margin_bound(self, d: data) -> float:
        """4 r^2 |w|^2 / m, r being the radius of the smallest ball around the training data d.

        It bounds the leave-one-out error of a hard margin, and of the squared hinge, which is one on K + shrinkage I.
        """
        _ = self.sv_bound
        if np.isfinite(self.C):
            raise ClopValueError(f"{self.name}: the radius-margin bound holds only for C=Inf, not for the hinge")
        if len(require_data(d, self.name)) != self.learned.rows:
            raise ClopValueError(
                f"{self.name}: the radius is that of the {self.learned.rows} training examples; give those"
            )
        with self._reporting():
            radius = squared_radius(self._trained_kernel, self._admit(d.like(self.inputs, self.name)).X, self.shrinkage)
        return 4 * radius * float(np.abs(self.learned.alpha).sum()) / len(d)

    def _leave_one_out_bound(self, name: str, d: data) -> float:
        return self.sv_bound if name == "sv_bound" else self.radius_margin_bound(d)


def squared_radius(kernel: Kernel, X: Any, ridge: float) -> float:
    """Of the smallest ball around the rows of X, in the space of the kernel K + ridge I."""
    solver, count = Solver(kernel, X), X.shape[0]
    diagonal = ridge + (X.diagonal() if kernel.precomputed else solver.kernel.diagonal(squared_row_norms(solver.X)))
    dual = Dual(diagonal / 2, np.zeros(count), np.ones(count), np.full(count, ridge), total=1.0)
    solution = solver.solve(dual, 1e-9 * diagonal.max())
    return float(solution.beta @ (diagonal - solution.values - ridge * solution.beta))


class svr(SupportVectorMachine, targets=("real",)):
    """Support vector regression: errors within `epsilon` of the target cost nothing.

    Larger ones cost C each per unit, or their square over 2 shrinkage. With `nu` above 0, epsilon is chosen so that
    at most that share of the examples lies outside the tube (nu-SVR), and is kept as `chosen_epsilon`.

    >>> from clop import data, train
    >>> _, trained = train(svr("C=100;epsilon=0.5"), data([[0.0], [1.0], [2.0]], [0.0, 2.5, 5.0]))
    >>> trained.W.round(4).tolist()
    [2.0]
    """

    C: float = number(1, "upper bound on each alpha", 0, above=True, infinite=True)
    epsilon: float = number(0.1, "half-width of the tube", 0)
    shrinkage: float = number(0, "ridge added to the kernel's diagonal", 0)
    nu: float = number(0, "if positive, the share of examples allowed outside the tube", 0, 1)

    def _validate(self) -> None:
        if self.nu and np.isinf(self.C):
            raise ClopValueError(f"{self.name}: nu needs a finite C")

    def _dual(self, d: data) -> Dual:
        return self._tube(d, self.epsilon)

    def _tolerance(self, d: data, kernel: Kernel) -> float:
        """A target in small units needs a small gap, even if a few of its values are far out."""
        deviations = np.abs(d.y - np.median(d.y))
        return self.tol * (min(float(np.median(deviations[deviations > 0])), 1.0) if deviations.any() else 1.0)

    def _kernel_fitter(self, d: data) -> Callable[[Array], tuple[Array, float]] | None:
        return None if self.nu else super()._kernel_fitter(d)

    def _tube(self, d: data, epsilon: float) -> Dual:
        # Two variables per example: one pulls the output up to the tube, the other down.
        y, weights = d.y, example_weights(d, False)
        none, box = np.zeros(len(y)), self.C * weights
        bounds = np.concatenate([none, -box]), np.concatenate([box, none])
        ridge = np.tile(self.shrinkage / weights, 2)
        offset = float(np.median(y))
        target = np.concatenate([y - offset - epsilon, y - offset + epsilon])
        return Dual(target, *bounds, ridge, rows=np.tile(np.arange(len(y)), 2), offset=offset)

    def _fit_with(self, solver: Solver, d: data, start: Solution | None) -> tuple[tuple[Decisions, Self], Solution]:
        if not self.nu:
            return super()._fit_with(solver, d, start)
        from scipy.optimize import brentq

        def excess(epsilon: float) -> float:
            nonlocal start
            dual = self._tube(d, epsilon)
            start = self._solve(solver, d, dual, start)
            return float(np.abs(per_example(dual, start.beta)).sum()) / (self.C * d.rows.total_weight) - self.nu

        widest, precision = float(np.ptp(d.y)), self._tolerance(d, solver.kernel)
        epsilon = brentq(excess, 0, widest, xtol=precision, maxiter=_MOST_HALVINGS) if excess(0) > 0 else 0.0
        (outputs, plain), solution = self.replace(nu=0, epsilon=epsilon)._fit_with(solver, d, start)
        return (outputs, self._having_learned(d.columns, {**plain.learned, "chosen_epsilon": epsilon})), solution
