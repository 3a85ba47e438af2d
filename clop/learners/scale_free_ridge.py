"""Ridge regression whose settings mean the same on any data, so that a fixed list of them can be tried everywhere."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from clop.core.admission import readable
from clop.core.dataset import data
from clop.core.fields import Flag, balance_field, number
from clop.core.outputs import Decisions
from clop.core.sharing import by_groups
from clop.core.target import ANY_TARGET
from clop.learners.base import Learner, example_weights
from clop.numerics.arrays import BLOCK_CELLS, Array, Matrix, NumericalError, dense, require_memory, stored, with_values
from clop.numerics.distances import CANCELLED
from clop.numerics.kernels import Kernel
from clop.numerics.lazy_matrix import is_mapped
from clop.numerics.products import gram
from clop.numerics.regressors import LostInRounding
from clop.numerics.ridge_routes import kernel_by_factorising
from clop.numerics.units import common_unit

_LEAST_VARIANCE = 1e-280  # below which products of the rows lose their digits


def _in_unit(X: Matrix, unit: float) -> Matrix:
    return X if unit == 1 else with_values(X, stored(X) / unit)


class _Cloud:
    """The training examples about their mean, as every setting needs them."""

    def __init__(self, d: data) -> None:
        require_memory(4 * len(d) ** 2, f"the {len(d):,} x {len(d):,} kernel matrix", "Use lssvm, svc or svr.")
        self.unit, self.shares = common_unit(d.X), example_weights(d, False) / d.rows.total_weight
        self.X = self.shifted = _in_unit(d.X, self.unit)
        products = d.values.shared_gram() if d.values.shared_gram and self.unit == 1 else gram(self.X)
        self.products = self._centred(products)
        if not self.products.trace() > CANCELLED * products.trace():  # the rows lie far from 0
            self.shifted = dense(self.X, "Its columns lie too far from 0 to stay sparse.") - dense(self.X[:1])
            self.products = self._centred(gram(self.shifted))
        self.variance = float(self.shares @ self.products.diagonal())
        if not self.variance > _LEAST_VARIANCE:
            if not d.constant.all():
                raise NumericalError("a constant feature is so large that the others vanish; put standardize first")
            self.variance, self.products = 1.0, np.zeros_like(self.products)

    def _centred(self, products: Array) -> Array:
        along = products @ self.shares
        along -= self.shares @ along / 2
        centred = products - along
        centred -= along[:, None]
        return centred

    @cached_property
    def centre(self) -> Array:
        return self.X.T @ self.shares


class rls(Learner, targets=ANY_TARGET, takes_weights=True):
    """Regularised least squares: `lssvm` with a linear or Gaussian kernel, in units of the data's own spread.

    With v the summed variance of the features, the kernel is x.z / v, or exp(-gamma |x - z|^2 / v). All classes share
    one factorisation, and the candidates of a grid one Gram matrix. `W` holds the linear weights; for the Gaussian
    kernel, `get_w` gives the root mean square of the output's slope along each feature.

    >>> from clop import data, train
    >>> train(rls("shrinkage=2"), data([[0.0], [200.0]], [1.5, 3.5]))[0].X.round(6).tolist()
    [[2.0], [3.0]]
    """

    gamma: float = number(0, "width of the Gaussian kernel; 0 is the linear one", 0, 1e6)
    shrinkage: float = number(0.3, "the ridge", 1e-6)
    balance: Flag = balance_field()

    def _fit_apply(self, d: data) -> tuple[Decisions, Self]:
        return self._fit_to(_Cloud(d), d, {})

    @classmethod
    def _train_together(cls, models: Sequence[Self], d: data) -> list[tuple[Any, Self]]:
        if d.rows.has_weightless:
            return super()._train_together(models, d)
        with models[0]._reporting():
            admitted = models[0]._admit(d)
            cloud, kernels = _Cloud(admitted), dict[float, Array]()
            return [model._fit_to(cloud, admitted, kernels) for model in models]

    def _fit_to(self, cloud: _Cloud, d: data, kernels: dict[float, Array]) -> tuple[Decisions, Self]:
        """`kernels` keeps the latest kernel matrix, by its gamma."""
        if self.gamma not in kernels:
            kernels.clear()
            kernels[self.gamma] = self._kernel_matrix(cloud)
        K, targets, weights = kernels[self.gamma], d.rows.ideal_outputs(), example_weights(d, self.balance)
        mean = weights @ targets / weights.sum()
        solve = kernel_by_factorising(K, self.shrinkage / weights, np.ones(len(d)))
        if solve is None:
            raise LostInRounding
        alpha = solve(targets - mean)
        outputs = targets - alpha * (self.shrinkage / weights)[:, None]
        b0 = outputs[0] - K[0] @ alpha
        if self.gamma:
            examples = cloud.X.copy() if is_mapped(cloud.X) else cloud.X
            learned = {"Xsv": examples, "unit": cloud.unit, "variance": cloud.variance, "alpha": alpha, "b0": b0}
        else:
            W = cloud.shifted.T @ alpha / cloud.variance
            learned = {"W": (W[:, 0] if W.shape[1] == 1 else W) / cloud.unit, "b0": b0 - cloud.centre @ W}
        return self._conclude(d, learned, outputs)

    def _kernel_matrix(self, cloud: _Cloud) -> Array:
        if not self.gamma:
            return cloud.products / cloud.variance
        return Kernel(0, 0, self.gamma / cloud.variance).matrix(cloud.X, cloud.products)

    @property
    def _kernel(self) -> Kernel:
        return Kernel(0, 0, self.gamma / self.learned.variance)

    def decide(self, X: Matrix) -> Array:
        if not self.gamma:
            return super().decide(X)
        return (
            self._kernel.expand(_in_unit(X, self.learned.unit), self.learned.Xsv, self.learned.alpha) + self.learned.b0
        )

    @classmethod
    def _test_together(cls, trained: Sequence[Self], d: data) -> list[Any]:
        """Gaussian machines with the same examples share their distances to the new ones."""

        def tested(alike: list[Self]) -> list[Any]:
            first = alike[0]
            if len(alike) == 1 or not first.gamma or len(d) * first.learned.Xsv.shape[0] > BLOCK_CELLS:
                return [model.test(d) for model in alike]
            with first._reporting():
                examples = readable(first._examples(d), first.tags, first.name)
                X = _in_unit(examples.X, first.learned.unit)
                kernels = Kernel.each_between([model._kernel for model in alike], X, first.learned.Xsv)
                return [
                    m._outputs(examples, K @ m.learned.alpha + m.learned.b0)
                    for m, K in zip(alike, kernels, strict=True)
                ]

        return by_groups(trained, lambda model: id(model.learned.Xsv) if model.gamma else None, tested)

    def _own_weights(self) -> Array:
        if not self.gamma:
            return super()._own_weights()
        return np.sqrt(self._kernel.mean_squared_slopes(self.learned.Xsv, self.learned.alpha)) / self.learned.unit
