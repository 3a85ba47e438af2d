import itertools

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.feature_selection import RFE, SequentialFeatureSelector
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC
from synthetic import fitted, folds_of, planted, regression, scores

from clop import *


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_elimination_equals_scikit_learns(form):
    X, y = planted(40, 60, shift=1)
    theirs = RFE(SVC(kernel="linear", tol=1e-9), n_features_to_select=1).fit(X, y).ranking_.argsort()
    for child in (svc("shrinkage=0;C=1"), chain([svc("shrinkage=0;C=1")])):  # updating, then retraining
        assert fitted(rfe(child, "div2=0"), form(X), y).ranking.tolist() == theirs.tolist()


def test_elimination_with_a_nonlinear_kernel_finds_an_interaction():
    X = np.random.default_rng(0).normal(size=(150, 8))
    assert set(get_fidx(fitted(xrfe(svc("degree=2;shrinkage=1"), "f_max=2"), X, X[:, 2] * X[:, 5] > 0))) == {2, 5}


@pytest.mark.parametrize("selector", [l0, l2_arom, l1_arom])
def test_zero_norm_selectors_end_on_few_features_that_separate(selector):
    X = np.random.default_rng(0).normal(size=(120, 60))
    X = X[np.abs(X[:, 3] - X[:, 7]) > 0.5]
    d = data(X, X[:, 3] > X[:, 7])
    outputs, trained = train(chain([selector, svc]), d)
    assert set(get_fidx(trained)) == {3, 7} and ber(outputs) == 0 and len(get_fidx(trained[0].replace(f_max=9))) == 9


@pytest.mark.parametrize("search", [forward, backward])
@pytest.mark.parametrize("kind", ["kridge", "linear", "svc", "retrained"])
def test_sequential_search_equals_scikit_learns(search, kind):
    X, y = planted(60, 7, shift=0.8) if kind == "svc" else regression(50, 7)
    model, peer = kridge("degree=0;gamma=0.1;shrinkage=0.1"), KernelRidge(alpha=0.1, kernel="rbf", gamma=0.1)
    if kind == "linear":
        model, peer = kridge("shrinkage=5"), KernelRidge(alpha=5, kernel="poly", degree=1, gamma=1)
    if kind == "svc":
        model, peer = svc("shrinkage=0;C=1"), SVC(kernel="linear", tol=1e-9)
    wrapper = search(chain([model]) if kind == "retrained" else model, f_max=3)

    def scoring(estimator, X, y):
        value = ber(estimator.decision_function(X), y) if kind == "svc" else ((estimator.predict(X) - y) ** 2).mean()
        return -np.round(value * 2**20) / 2**20  # so that equal losses tie

    theirs = SequentialFeatureSelector(
        peer, n_features_to_select=3, direction=search.__name__, scoring=scoring, cv=folds_of(wrapper, data(X, y))
    )
    assert sorted(get_fidx(fitted(wrapper, X, y))) == theirs.fit(X, y).get_support(indices=True).tolist()


@pytest.mark.parametrize("search", [floating, annealing, genetic])
def test_searches_find_the_best_subset_where_forward_does_not(search):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 6))
    y = X[:, 1] + X[:, 2] + X[:, 3] + 0.05 * random.normal(size=60)
    X[:, 0] = y + 0.8 * random.normal(size=60)
    d, model = data(X, y), kridge("shrinkage=0.01")
    best = min(itertools.combinations(range(6), 3), key=lambda s: loss(train(cv(model), d[:, list(s)])[0]))
    assert best == (1, 2, 3) and 0 in get_fidx(train(forward(model, f_max=3), d)[1])
    kept = get_fidx(train(search(model, f_max=4 if search is floating else 3), d)[1])
    assert set(best) <= set(kept) and (search is floating or len(kept) == 3)


@pytest.mark.parametrize(
    "selector",
    [xrfe(f_max=3), l0(f_max=3), gs(f_max=3), forward(f_max=3), embedded(lasso, f_max=3), rffs(rf(units=10), f_max=3)],
    ids=repr,
)
def test_selectors_work_in_cv_and_stability_selection(selector):
    d = train(standardize, data(*planted(80, 15, shift=2.5, useful=2)))[0]
    assert ber(train(cv(chain([selector, svc("shrinkage=1")]), folds=3), d)[0]) < 0.15
    assert set(get_fidx(train(stability_selection(selector, repeats=10, f_max=2), d)[1])) == {0, 1}


def test_stability_selection_bounds_its_false_picks():
    X, y = planted(80, 500)
    trained = fitted(stability_selection(s2n("f_max=10"), w_min=0.8), X, y)
    assert set(get_fidx(trained)) == {0, 1, 2} and trained.expected_false == pytest.approx(10**2 / (0.6 * 500))
    with pytest.raises(ClopError, match="give it a cut"):
        fitted(stability_selection(s2n), X, y)


def test_rank_aggregation():
    X, y = planted()
    ranks = [stats.rankdata(-scores(model, X, y)) for model in (s2n, relief, chi2)]
    for method in ("mean", "median", "min"):
        np.testing.assert_allclose(
            scores(rank_aggregate([s2n, relief, chi2], method=method), X, y),
            1 - (getattr(np, method)(ranks, axis=0) - 1) / 12,
            atol=1e-11,
        )


@pytest.mark.parametrize("model", [kridge("shrinkage=3;coef0=2"), kridge("degree=2;shrinkage=1"), svr("C=2")], ids=repr)
def test_toggling_a_feature_equals_retraining(model):
    d = data(*regression(40, 6))
    quick = model._decisions_toggling(d[10:], d[:10], np.array([1, 4]), np.arange(6))
    subsets = [sorted({1, 4} ^ {j}) for j in range(6)]
    np.testing.assert_allclose(quick, [predict(train(model, d[10:, s])[1], d[:10, s]) for s in subsets], atol=1e-4)
