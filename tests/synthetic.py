"""Seeded synthetic data for the tests."""

import numpy as np
from scipy import sparse

from clop import data, get_pval, get_w, train


def planted(rows=60, width=12, classes=2, share=None, shift=1.5, useful=3, seed=0):
    """Gaussian noise in which the first few features follow the class; `share` is that of the positive class."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(rows) < share * rows if share else np.arange(rows) % classes).astype(int)
    X = random.normal(size=(rows, width))
    X[:, :useful] += shift * (y[:, None] if classes == 2 else y[:, None] == np.arange(useful) % classes)
    return X, y


def regression(rows=60, width=8, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    return X, 2 * X[:, 0] - X[:, 1] + 0.3 * random.normal(size=rows) + 1


def levels(rows=200, width=10, values=4, classes=2, seed=0):
    """Small whole numbers, the first three features leaning on the class."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(rows) % classes)
    X = random.integers(values, size=(rows, width))
    X[:, :3] = np.where(random.random((rows, 3)) < [0.6, 0.4, 0.3], y[:, None] % values, X[:, :3])
    return X.astype(float), y


def thinned(X, density=0.3, seed=0):
    return X * (np.random.default_rng(seed).random(X.shape) < density)


def fitted(model, X, y=None, **more):
    return train(model, data(X, y, **more))[1]


def scores(model, X, y=None, **more):
    return get_w(fitted(model, X, y, **more))


def pvalues(model, X, y, **more):
    return get_pval(fitted(model, X, y, **more))


def values(outputs):
    return outputs.X.toarray() if sparse.issparse(outputs.X) else outputs.X


def folds_of(model, d):
    """The model's folds, as scikit-learn takes them."""
    return [(split.training, split.held_out) for split in model._splits(d)]
