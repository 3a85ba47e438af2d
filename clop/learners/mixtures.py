"""A density for each class."""

from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, balance_field, count, number, seed_field
from clop.core.target import CLASSES
from clop.learners.base import Learner, chances_of, example_weights
from clop.numerics.arrays import Array, Matrix, dense, require_memory
from clop.numerics.gaussian_mixtures import fit_mixtures, log_density, nearest_seeds
from clop.numerics.moments import means_and_deviations

_MOST_FEATURES = 200  # a covariance of more needs more examples than any class has
_EXAMPLES_PER_PARAMETER = 2.5  # of a component; on Madelon, two to three do equally well
_MOST_UNITS = 32


class mixture(Learner, targets=CLASSES, takes_weights=True):
    """A mixture of Gaussians for each class, averaged over restarts. Its decision values are log odds.

    Each component has a full covariance, so it suits few features: put a filter or `pc_extract` first. With one
    component and no shrinkage it is quadratic discriminant analysis. `predict_proba` gives probabilities.

    >>> from clop import ber, data, train
    >>> X = np.random.default_rng(0).normal(size=(400, 2)) / 4 + np.resize([[0, 0], [0, 2], [2, 2], [2, 0]], (400, 2))
    >>> ber(train(mixture, data(X, np.arange(400) % 2))[0])
    0.0
    """

    units: int | None = count(
        None, "components per class; [] is as many as its examples can carry, up to 32", 1, 10_000
    )
    restarts: int = count(5, "mixtures per class, from different random starts", 1, 10_000)
    shrinkage: float = number(1, "examples' worth of the class's mean variances that each covariance gets", 0)
    steps: int = count(50, "the most steps of expectation maximisation")
    balance: Flag = balance_field()
    seed: int | None = seed_field()

    def fit(self, d: data) -> dict[str, Any]:
        if (width := d.columns.width) > _MOST_FEATURES:
            raise ClopValueError(
                f"mixture takes up to {_MOST_FEATURES} features, not {width:,}; put a filter or pc_extract first"
            )
        mean, deviation = means_and_deviations(d.X, False)
        scaling = {"mu": mean, "sigma": np.where(d.constant, np.inf, deviation)}
        X, weights = _standardised(d.X, **scaling), example_weights(d, False)
        densities = [
            self._density(X[own], weights[own], np.random.default_rng((self.seed or 0, k)))
            for k in range(len(d.target.classes))
            for own in [d.rows.codes == k]
        ]
        sizes = np.bincount(d.rows.codes, example_weights(d, self.balance))
        return scaling | {"densities": densities, "log_priors": np.log(sizes / sizes.sum())}

    def _density(self, X: Array, weights: Array, random: np.random.Generator) -> Array:
        parameters = (X.shape[1] + 1) * (X.shape[1] + 2) // 2
        carried = int(np.clip(round(len(X) / parameters / _EXAMPLES_PER_PARAMETER), 1, _MOST_UNITS))
        units = min(self.units or carried, len(X))
        restarts = self.restarts if units > 1 else 1
        require_memory(3 * len(X) * (parameters + units * restarts), "the mixture", "Use fewer features or units.")
        memberships = nearest_seeds(X, weights, units, restarts, random)
        return fit_mixtures(X, weights, memberships, self.shrinkage, self.steps)

    def decide(self, X: Matrix) -> Array:
        X = _standardised(X, self.learned.mu, self.learned.sigma)
        logs = np.column_stack([log_density(X, own) for own in self.learned.densities]) + self.learned.log_priors
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs - logs.max(axis=1, keepdims=True)

    def _probabilities(self, decisions: Array) -> Array:
        return chances_of(decisions)


def _standardised(X: Matrix, mu: Array, sigma: Array) -> Array:
    with np.errstate(over="ignore"):
        return (dense(X) - mu) / sigma
