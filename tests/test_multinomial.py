"""Logistic regression for more than two classes. The data is synthetic, but for scikit-learn's wine and digits."""

import decimal
from decimal import Decimal

import numpy as np
import pytest
from exact_arithmetic import solve_exactly
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from test_ridge_scales import COLUMNS, FORMS, exact, table

from clop import *
from clop.numerics import multinomial


def three_classes(kind, rows, width):
    X, y = table(kind, rows, width)
    return X, np.digitize(y, np.quantile(y, [0.3, 0.7]))


def counts(rows, width):
    random = np.random.default_rng(0)
    y = random.integers(0, 4, rows)
    return random.poisson(random.exponential(0.02, (4, width))[y]).astype(float), y


SAMPLES = {
    "wine": lambda: load_wine(return_X_y=True),
    "digits": lambda: tuple(part[:300] for part in load_digits(return_X_y=True)),
    "wide": lambda: three_classes("ordinary", 40, 300),
    "counts": lambda: counts(600, 1100),
}


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_equals_scikit_learn(sample, form, is_weighted):
    X, y = SAMPLES[sample]()
    weights = np.random.default_rng(1).exponential(size=len(y)) if is_weighted else None
    ours = train(logistic(shrinkage=2, balance=is_weighted), data(form(X), y, weights=weights))[1]
    theirs = LogisticRegression(
        alpha=2, solver="newton-cg", tol=1e-10, class_weight="balanced" if is_weighted else None
    )
    theirs.fit(form(X), y, sample_weight=weights)
    np.testing.assert_allclose(ours.W, theirs.coef_.T, atol=1e-5)
    np.testing.assert_allclose(predict_proba(ours, form(X)), theirs.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose(predict_proba(ours, X), softmax(test(ours, X).X, axis=1), atol=1e-12)


def exact_newton_step(trained, X, y, shrinkage):
    """How far it would move the log odds against each row's own class."""
    Z, W = exact(np.column_stack([X, np.ones(len(X))])), exact(np.vstack([trained.W, trained.b0]))
    ridge, rows, classes = exact(np.append(np.full(X.shape[1], shrinkage), 0)), np.arange(len(y)), range(W.shape[1])
    outputs = Z @ W
    odds = np.vectorize(lambda f: max(f, Decimal(-9000)).exp())(outputs - outputs.max(axis=1, keepdims=True))
    p = odds / odds.sum(axis=1, keepdims=True)
    slope = Z.T @ (exact(np.eye(len(classes))[y]) - p) - ridge[:, None] * W
    hessian = np.block([[Z.T @ (Z * (p[:, a] * (int(a == b) - p[:, b]))[:, None]) for b in classes] for a in classes])
    hessian += np.diag(np.tile(ridge + Decimal("1e-40"), len(classes)))
    change = Z @ solve_exactly(hessian, slope.T.ravel()).reshape(len(classes), -1).T
    change, outputs = (own - own[rows, y][:, None] for own in (change, outputs))
    return float((abs(change) / np.maximum(1, abs(outputs))).max())


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("shape", [(30, 6), (12, 14)], ids=["tall", "wide"])
def test_is_at_its_optimum_on_any_scale(kind, shape):
    X, y = three_classes(kind, *shape)
    with decimal.localcontext(prec=420):
        assert exact_newton_step(train(logistic("shrinkage=0.5"), data(X, y))[1], X, y, 0.5) < 1e-5


@pytest.mark.parametrize("kind", ["ordinary", "income", "milliseconds", "start and end", "code", "tiny", "huge"])
def test_columns_too_many_to_factorise_give_the_same(kind, monkeypatch):
    words, _ = counts(520, 100)
    X, y = three_classes(kind, 520, 4)
    d = data(sparse.csr_array(np.hstack([words, X])), y)
    monkeypatch.setattr(multinomial, "_affordable_steps", lambda *_: 0)
    expected = predict_proba(train(logistic, d)[1], d)
    monkeypatch.setattr(multinomial, "_affordable_steps", lambda *_: multinomial._MOST_STEPS)
    np.testing.assert_allclose(predict_proba(train(logistic, d)[1], d), expected, atol=1e-5)


def test_without_a_penalty():
    X, y = three_classes("ordinary", 200, 4)
    expected = LogisticRegression(alpha=0, solver="newton-cg", tol=1e-10).fit(X, y).predict_proba(X)
    X = X * [1, 1e-9, 1e9, 1]
    np.testing.assert_allclose(predict_proba(train(logistic("shrinkage=0"), data(X, y))[1], X), expected, atol=1e-6)
    with pytest.warns(ClopWarning, match="separable"):
        train(logistic("shrinkage=0"), data(*load_wine(return_X_y=True)))


def test_constant_columns_give_the_shares_of_the_classes():
    for X in (np.zeros((8, 2)), np.ones((8, 20)), sparse.csr_array((8, 3))):
        trained = train(logistic, data(X, list("aaaabbbc")))[1]
        np.testing.assert_allclose(predict_proba(trained, X), [[4 / 8, 3 / 8, 1 / 8]] * 8)


def test_one_against_the_rest_remains():
    d = data(*three_classes("ordinary", 60, 4))
    assert len(train(logistic("penalty=l1"), d)[1].members()) == 3
    expected = [train(logistic, data(d.X, k == d.Y))[0].X for k in range(3)]
    np.testing.assert_allclose(train(one_vs_rest(logistic), d)[0].X, np.hstack(expected))
