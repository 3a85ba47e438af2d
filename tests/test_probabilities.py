"""The probabilities of naive Bayes and nearest neighbours, on synthetic data."""

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier

from clop import *

random = np.random.default_rng(0)
X, NEW = random.normal(size=(90, 4)) * [1, 2, 3, 1], random.normal(size=(20, 4))
LABELS = {2: 1 * (X[:, 0] + X[:, 3] > 0.5), 3: np.digitize(X[:, 0] + X[:, 3], [-0.5, 1])}


@pytest.mark.parametrize("classes", LABELS)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_gaussian_naive_follows_bayes_rule(classes, form):
    y = LABELS[classes]
    means = np.array([X[y == k].mean(axis=0) for k in range(classes)])
    variances = ((X - means[y]) ** 2).sum(axis=0) / (len(y) - classes)
    deviations, priors = (variances**0.5, np.bincount(y)) if classes == 2 else (variances.mean() ** 0.5, 1)
    expected = softmax(stats.norm.logpdf(NEW[:, None], means, deviations).sum(axis=2) + np.log(priors), axis=1)
    np.testing.assert_allclose(predict_proba(train(naive, data(form(X), y))[1], NEW), expected, atol=1e-12)


def test_bernoulli_naive_follows_bayes_rule():
    B, y = 1.0 * (X > 0), LABELS[2]
    chance = np.array([(B[y == k].sum(axis=0) + B[y == k].mean()) / ((y == k).sum() + 1) for k in range(2)])
    expected = softmax(stats.bernoulli.logpmf(B[:, None], chance).sum(axis=2) + np.log(np.bincount(y) + 1), axis=1)
    np.testing.assert_allclose(predict_proba(train(naive, data(B, y))[1], B), expected, atol=1e-12)


def test_naive_is_sure_of_classes_without_spread():
    d = data(np.repeat(np.eye(3), 2, axis=0), list("aabbcc"))
    np.testing.assert_allclose(predict_proba(train(naive, d)[1], d), d.X, atol=1e-12)


@pytest.mark.parametrize("classes", LABELS)
@pytest.mark.parametrize("k", [1, 4, 7])
def test_knn_equals_scikit_learn(classes, k):
    expected = KNeighborsClassifier(k).fit(X, LABELS[classes]).predict_proba(NEW)
    np.testing.assert_allclose(predict_proba(train(knn(k=k), data(X, LABELS[classes]))[1], NEW), expected, atol=1e-12)
