"""Defaults on the tables that scikit-learn ships, beside its own."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeRegressor
from synthetic import fitted, folds_of, planted

from clop import *

STUMPS = gentleboost(tree("depth=1"))


def test_boosted_stumps_match_adaboost():
    X, y = load_breast_cancer(return_X_y=True)
    model, d = cv(STUMPS), data(X, y)
    theirs = cross_val_score(AdaBoostClassifier(), X, y, cv=folds_of(model, d), scoring="balanced_accuracy")
    assert ber(train(model, d)[0]) < 1 - theirs.mean() + 0.01


@pytest.mark.parametrize("share", [0.03, 0.1, 0.9])
def test_boosting_goes_on_with_unequal_classes(share):
    trained = fitted(STUMPS.replace(units=20), *planted(600, 6, share=share, shift=1))
    assert len(trained.members()) == 20 and ber(test(trained, data(*planted(2000, 6, shift=1, seed=1)))) < 0.33


def test_boosting_follows_friedmans_formula():
    """Resampling is the only difference, and with many rows it is small."""
    X, y = planted(4000, 2, shift=1)
    total, sign = np.zeros(len(y)), 2 * y - 1
    for _ in range(3):
        total += DecisionTreeRegressor(max_depth=1).fit(X, sign, np.exp(-sign * total)).predict(X)
    ours = train(STUMPS.replace(units=3, subratio=1), data(X, y))[0].X[:, 0]
    assert np.exp(-sign * ours).mean() == pytest.approx(np.exp(-sign * total).mean(), rel=0.02)


def test_the_network_needs_no_scaling_and_does_not_overfit():
    assert ber(train(cv(neural), data(*load_wine(return_X_y=True)))[0]) < 0.04
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model, d = cv(neural), data(X, y)
    linear = -cross_val_score(Ridge(), X, y, cv=folds_of(model, d), scoring="neg_mean_squared_error").mean()
    assert loss(train(model, d)[0]) < 1.15 * linear


@pytest.mark.parametrize("model", [perceptron(), perceptron("degree=2")], ids=repr)
def test_a_perceptron_on_overlapping_classes_is_nearly_the_best_line(model):
    with pytest.warns(ClopWarning, match="not converged"):
        trained = fitted(model, *planted(1000, 4, shift=1))
    assert ber(test(trained, data(*planted(4000, 4, shift=1, seed=1)))) < 0.22  # the Bayes error is 0.193


@pytest.mark.parametrize("member", [naive(), logistic(), kridge(), chain([standardize, svc])], ids=repr)
def test_boosting_never_ruins_a_member_with_unbounded_outputs(member):
    X, y = load_breast_cancer(return_X_y=True)
    X[::97, 3] = -999_999
    training, held_out = data(X[:400], y[:400]), data(X[400:], y[400:])
    alone, boosted = (auc(test(train(model, training)[1], held_out)) for model in (member, gentleboost(member)))
    assert boosted > alone - 0.03
