"""Gaussian mixtures with full covariances, by expectation maximisation from several starts at once.

A component's log density is linear in the products of (x, 1), so each step is two matrix products for all of them.
"""

import numpy as np

from clop.numerics.arrays import Array, blocks

_LEAST_VARIANCE = 1e-6  # of standardised features, as scikit-learn's reg_covar
_SETTLED = 1e-3  # the gain in log likelihood per example at which a start has converged, as scikit-learn's tol
_FAR = 1e100  # deviations; squares beyond it would overflow


def products_of(X: Array) -> Array:
    """[example, pair]: the upper triangle of (x, 1)(x, 1)'."""
    Z = np.column_stack([X.clip(-_FAR, _FAR), np.ones(len(X))])
    first, second = np.triu_indices(Z.shape[1])
    return Z[:, first] * Z[:, second]


def nearest_seeds(X: Array, weights: Array, units: int, starts: int, random: np.random.Generator) -> Array:
    """[start, component, example]: 1 for the nearest of some examples drawn at random."""
    drawn = [random.choice(len(X), units, replace=False, p=weights / weights.sum()) for _ in range(starts)]
    seeds = X[np.array(drawn)]
    closeness = seeds @ X.T - (seeds**2).sum(axis=2, keepdims=True) / 2
    return 1.0 * (closeness.argmax(axis=1)[:, None] == np.arange(units)[:, None])


def fit_mixtures(X: Array, weights: Array, memberships: Array, prior: float, steps: int) -> Array:
    """[component, pair]: the coefficients of `products_of` in each component's log density, over all starts."""
    products, (starts, units, _), before = products_of(X), memberships.shape, -np.inf
    for _ in range(steps):
        coefficients = _maximised((memberships * weights).reshape(starts * units, -1) @ products, starts, prior)
        memberships = (coefficients @ products.T).reshape(starts, units, -1)
        highest = memberships.max(axis=1, keepdims=True)
        memberships -= highest
        totals = np.exp(memberships, out=memberships).sum(axis=1, keepdims=True)
        memberships /= totals
        likelihood = (highest + np.log(totals))[:, 0] @ weights / weights.sum()
        if np.abs(likelihood - before).max() < _SETTLED:
            break
        before = likelihood
    coefficients[:, -1] -= np.log(starts)
    return coefficients


def _maximised(sums: Array, starts: int, prior: float) -> Array:
    """From each component's sums of the products. `prior` examples of its start's mean variances are added to each."""
    width = int((2 * sums.shape[1]) ** 0.5) - 1
    first, second = np.triu_indices(width + 1)
    moments = np.zeros((len(sums), width + 1, width + 1))
    moments[:, first, second] = moments[:, second, first] = sums
    size = moments[:, -1, -1] + 1e-12
    total, mean = size.sum() / starts, moments[:, -1, :-1] / size[:, None]
    scatter = moments[:, :-1, :-1] - size[:, None, None] * mean[:, :, None] * mean[:, None]
    usual = np.einsum("kii->ki", scatter).reshape(starts, -1, width).sum(axis=1).repeat(len(sums) // starts, axis=0)
    covariance = (scatter + prior / total * usual[:, None] * np.eye(width)) / (size + prior)[:, None, None]
    covariance += _LEAST_VARIANCE * np.eye(width)
    precision = np.linalg.inv(covariance)
    pull = np.einsum("kij,kj->ki", precision, mean)
    form = np.zeros_like(moments)
    form[:, :-1, :-1], form[:, :-1, -1] = -precision * (1 - np.eye(width) / 2), pull
    form[:, -1, -1] = (
        np.log(size / total) - ((pull * mean).sum(axis=1) + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    )
    return form[:, first, second]


def log_density(X: Array, coefficients: Array) -> Array:
    found = np.empty(len(X))
    for part in blocks(len(X), sum(coefficients.shape)):
        logs = products_of(X[part]) @ coefficients.T
        highest = logs.max(axis=1)
        found[part] = highest + np.log(np.exp(logs - highest[:, None]).sum(axis=1))
    return found
