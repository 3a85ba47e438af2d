"""A network with one hidden layer. scikit-learn trains it; its weights are kept as plain arrays."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, balance_field, count, number, seed_field
from clop.learners.base import Learner, example_weights, is_weighted
from clop.numerics.arrays import Array, Matrix, column_blocks, column_range, scale_columns, stored, with_values
from clop.numerics.threads import own_threads
from clop.numerics.weighted_medians import middle_values

_USUAL_SHRINKAGE = 3.0  # 1 to 5 do about equally well on a dozen public tables; CLOP's 1e-14 overfits


class neural(Learner, targets=("real", "two"), takes_weights=True):
    """One tanh hidden layer and a linear output, minimising (squared error + shrinkage |weights|^2) / 2 by L-BFGS.

    As in CLOP, `maxiter` is part of the model: training stops there, converged or not. By default the features and a
    real target are brought to a common scale; a `shrinkage` of your own acts on them as they are.
    """

    units: int = count(10, "hidden units", 1, 1_000_000)
    shrinkage: float | None = number(None, "weight decay; [] is 3, on a common scale", 0)
    maxiter: int = count(100, "iterations")
    balance: Flag = balance_field()
    seed: int | None = seed_field()

    def fit(self, d: data) -> dict[str, Any]:
        from sklearn.neural_network import MLPRegressor

        network = MLPRegressor(
            hidden_layer_sizes=(self.units,),
            activation="tanh",
            solver="lbfgs",
            alpha=_USUAL_SHRINKAGE if self.shrinkage is None else self.shrinkage,
            max_iter=self.maxiter,
            random_state=self.seed or 0,
        )
        learned, X, level, unit = {}, d.X, 0.0, 1.0
        if self.shrinkage is None:
            learned["centre"], learned["factor"] = _common_scale(X, d.weights)
            X = _rescaled(X, learned["centre"], learned["factor"])
            if d.target.kind == "real":
                (level,), (factor,) = _common_scale(d.y[:, None], d.weights)
                unit = 1 / factor if factor else 1.0
        row_weights = example_weights(d, self.balance) if is_weighted(d, self.balance) else None
        # It warns of stopping at maxiter. SciPy's L-BFGS has BLAS threads of its own, which would spin against numpy's.
        with warnings.catch_warnings(action="ignore"), own_threads():
            try:
                network.fit(X, (d.y - level) / unit, sample_weight=row_weights)
            except ValueError:
                raise ClopValueError("neural: the weights overflow; standardize first, or say shrinkage=[]") from None
        (hidden, output), (hidden_bias, b0) = network.coefs_, network.intercepts_
        weights = {"hidden": hidden, "hidden_bias": hidden_bias, "output": unit * output[:, 0]}
        return learned | weights | {"b0": float(level + unit * b0[0])}

    def decide(self, X: Matrix) -> Array:
        learned = self.learned
        X = _rescaled(X, learned.centre, learned.factor) if "centre" in learned else X
        return np.tanh(X @ learned.hidden + learned.hidden_bias) @ learned.output + learned.b0


def _common_scale(X: Matrix, weights: Array | None) -> tuple[Array, Array]:
    """Each column's centre and factor. One that is mostly zeros keeps them, and its other values get a size of 1."""
    low, high = column_range(X)
    counts = np.ones(X.shape[0]) if weights is None else weights
    filled = counts @ with_values(X, 1.0 * (stored(X) != 0))
    sums = abs(X).sum(axis=0) if weights is None else weights @ abs(X)
    centre, size = np.zeros(len(low)), sums / np.where(filled > 0, filled, 1)
    for columns, block in column_blocks(X, np.flatnonzero(2 * filled > counts.sum())):
        centre[columns] = middle_values(block, counts)[0]  # a value of its own, so subtracted exactly
        width = np.where(high > low, high - low, 1.0)[columns]  # in units of which no square overflows or vanishes
        scaled = (block - centre[columns]) / width
        scaled -= np.average(scaled, axis=0, weights=weights)
        size[columns] = width * np.sqrt(np.average(scaled * scaled, axis=0, weights=weights))
    return centre, np.divide(1, size, out=np.zeros(len(size)), where=high - low > 1e-15 * np.abs(high))


def _rescaled(X: Matrix, centre: Array, factor: Array) -> Matrix:
    shift = (
        sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None]) if sparse.issparse(X) else centre
    )
    return scale_columns(X - shift, factor)
