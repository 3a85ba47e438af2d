"""A network with one hidden layer. scikit-learn trains it; its weights are kept as plain arrays."""

import warnings
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import optional_module
from clop.core.fields import Flag, balance_field, count, number, seed_field
from clop.learners.base import Learner, example_weights
from clop.numerics.arrays import Array, Matrix


class neural(Learner, targets=("real", "two")):
    """One tanh hidden layer and a linear output, minimising (squared error + shrinkage |weights|^2) / 2 by L-BFGS.

    As in CLOP, `maxiter` is part of the model: training stops there, converged or not. Standardize the features first.
    """

    units: int = count(10, "hidden units", 1, 1_000_000)
    shrinkage: float = number(1e-14, "weight decay", 0)
    maxiter: int = count(100, "iterations")
    balance: Flag = balance_field()
    seed: int | None = seed_field()

    def fit(self, d: data) -> dict[str, Any]:
        network = optional_module("sklearn.neural_network", "sklearn").MLPRegressor(
            hidden_layer_sizes=(self.units,),
            activation="tanh",
            solver="lbfgs",
            alpha=self.shrinkage,
            max_iter=self.maxiter,
            random_state=self.seed or 0,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optional_module("sklearn.exceptions", "sklearn").ConvergenceWarning)
            network.fit(d.X, d.y, sample_weight=example_weights(d, True) if self.balance else None)
        (hidden, output), (hidden_bias, b0) = network.coefs_, network.intercepts_
        return {"hidden": hidden, "hidden_bias": hidden_bias, "output": output[:, 0], "b0": float(b0[0])}

    def decide(self, X: Matrix) -> Array:
        return np.tanh(X @ self.learned.hidden + self.learned.hidden_bias) @ self.learned.output + self.learned.b0
