"""auto and its parts. The data is synthetic unless it comes from `real_data`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from synthetic import fitted

from clop import *
from clop.automatic.portfolio import Portfolio, Shape
from clop.core.errors import ClopValueError
from clop.numerics.gaussian_mixtures import fit_mixtures, log_density, nearest_seeds
from clop.numerics.log_odds import softmax_line
from clop.numerics.stacking import HeldOut, stack


def problem(classes=2, rows=90, width=6, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    score = X[:, 0] + X[:, 1] + 0.3 * random.normal(size=rows)
    return X, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes)) if classes else score


@given(st.integers(0, 1000), st.sampled_from([0, 2, 3]), st.booleans())
def test_linear_rls_is_scikit_learns_ridge(seed, classes, is_sparse):
    X, y = problem(classes, 30, 40, seed)
    d = data(sparse.csr_array(X + 3) if is_sparse else X + 3, y, weights=np.arange(30) % 3 + 1)
    variance = np.cov(X.T, aweights=d.weights, ddof=0).trace()
    expected = Ridge(0.3 * variance).fit(X + 3, d.rows.ideal_outputs(), d.weights)
    outputs, trained = train(rls, d)
    np.testing.assert_allclose(outputs.X.ravel(), expected.predict(X + 3).ravel(), atol=1e-8)
    np.testing.assert_allclose(test(trained, X).X.ravel(), expected.predict(X).ravel(), atol=1e-8)


def test_gaussian_rls_is_lssvm_and_knows_its_slopes():
    X, y = problem(0)
    trained = fitted(rls("gamma=0.7"), 1e9 + X, y)
    expected = fitted(lssvm(degree=0, gamma=0.7 / X.var(axis=0).sum(), shrinkage=0.3), X, y)
    np.testing.assert_allclose(predict(trained, 1e9 + X / 2), predict(expected, X / 2), atol=1e-5)
    slopes = [(predict(expected, X + step) - predict(expected, X - step)) / 2e-5 for step in 1e-5 * np.eye(6)]
    np.testing.assert_allclose(get_w(trained), np.sqrt(np.mean(np.square(slopes), axis=1)), 1e-4)


def test_a_grid_of_rls_shares_its_work_with_the_same_results():
    X, y = problem(3, width=40)
    grid = param(chain([Ftest, normalize, rls("balance")]), {"f_max": [5, 30], "gamma": [0, 0.5, 2]})
    for model, outputs in zip(grid.variants(), test(fitted(grid, X, y), X / 2 + 1), strict=True):
        np.testing.assert_allclose(outputs.X, test(fitted(model, X, y), X / 2 + 1).X, atol=1e-9)


def test_one_component_is_quadratic_discriminant_analysis():
    X, y = problem(3, 200, 3)
    densities = [stats.multivariate_normal(X[y == k].mean(axis=0), np.cov(X[y == k].T, ddof=0)) for k in range(3)]
    joint = np.array([own.pdf(X) * (y == k).mean() for k, own in enumerate(densities)]).T
    found = predict_proba(fitted(mixture("units=1;shrinkage=0"), X, y), X)
    np.testing.assert_allclose(found, joint / joint.sum(axis=1, keepdims=True), atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_expectation_maximisation_takes_scikit_learns_steps():
    X = problem(rows=300, width=2)[0] + np.resize([[0, 0], [3, 0], [0, 3]], (300, 2))
    start = nearest_seeds(X, np.ones(300), 3, 1, np.random.default_rng(0))
    parts = [X[own > 0] for own in start[0]]
    expected = GaussianMixture(
        3,
        max_iter=3,
        tol=0,
        weights_init=start[0].mean(axis=1),
        means_init=[own.mean(axis=0) for own in parts],
        precisions_init=[np.linalg.inv(np.cov(own.T, ddof=0) + 1e-6 * np.eye(2)) for own in parts],
    ).fit(X)
    np.testing.assert_allclose(log_density(X, fit_mixtures(X, np.ones(300), start, 0, 4)), expected.score_samples(X))


def test_averaged_restarts_are_a_density():
    X, line = problem(rows=200, width=1 + 1)[0][:, :1], np.linspace(-9, 9, 2001)
    start = nearest_seeds(X, np.ones(200), 4, 5, np.random.default_rng(0))
    density = np.exp(log_density(line[:, None], fit_mixtures(X, np.ones(200), start, 1, 20)))
    assert np.trapezoid(density, line) == pytest.approx(1)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_boosted_trees_predict_as_scikit_learn_does(classes):
    X, y = problem(classes, 200)
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    expected, trained = kind(max_iter=15, l2_regularization=1).fit(X, y), fitted(boosted_trees("units=15"), X, y)
    found = predict_proba(trained, X / 2) if classes else predict(trained, X / 2)
    np.testing.assert_allclose(found, (expected.predict_proba if classes else expected.predict)(X / 2), atol=1e-5)


def test_boosted_trees_bin_many_values_by_their_order():
    X, y = problem(2, 1500)
    outputs = [train(boosted_trees("units=10"), data(own, y))[0] for own in (X, 1e12 + np.exp(X) * 1e4)]
    np.testing.assert_allclose(outputs[0].X, outputs[1].X)
    assert ber(outputs[0]) < 0.1


def test_reweight_scales_by_a_power_of_the_score():
    X, y = problem()
    F = stats.f_oneway(X[y == 0], X[y == 1]).statistic
    np.testing.assert_allclose(train(reweight, data(X, y))[0].X, X * (F / F.max()) ** 0.25)


def test_knn_refuses_weights_that_add_up_to_one_example():
    with pytest.raises(ClopError, match="scale them to a mean of 1"):
        fitted(knn, *problem(), weights=np.full(90, 1 / 90))


def test_one_hot_can_keep_the_commonest_categories():
    frame = pd.DataFrame({"city": list("abbcccd")})
    assert train(one_hot("most=2"), data(frame))[0].feature_names == ["city=b", "city=c"]


def test_the_stack_averages_independent_errors_and_leaves_noise_out():
    random = np.random.default_rng(0)
    y = random.normal(size=(5000, 1))
    outputs = np.array(
        [(y + random.normal(size=y.shape)) * scale for scale in (1, 0.01)] + [random.normal(size=y.shape)]
    )
    held_out = HeldOut(outputs, y, np.ones(5000), np.arange(5000))
    assert stack(held_out, np.zeros(3)).shares.tolist() == [0.5, 0.5, 0]
    assert sorted(stack(held_out, np.arange(3)).shares) == [0, 0, 1]


def test_the_calibrating_line_is_logistic_regression():
    X, y = problem(2, 5000)
    _, slope, offsets = softmax_line(np.column_stack([0 * y, X[:, 0] + 1]), y, np.full(5000, 2000.0), np.zeros(2))
    expected = LogisticRegression(alpha=1e-9, tol=1e-9).fit(X[:, :1] + 1, y)
    np.testing.assert_allclose([slope, *np.diff(offsets)], [*expected.coef_[0], *expected.intercept_], 1e-4)


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("form", ["wide", "counts", "table"])
def test_auto_learns_from_every_form_and_names_the_features(form, classes, tmp_path):
    X, y = problem(classes, 390, 300 if form != "table" else 5)
    if form == "counts":
        X = sparse.csr_array(np.round(np.exp(X + 1)) * ((X > 1.5) | (np.arange(300) < 2)))
    if form == "table":
        X[::9, 2] = np.nan
        X = pd.DataFrame(X * [1e-6, 1e6, 1, 1, 1]).assign(site=list("abc") * 130)
    d = data(X, y)
    trained = train(auto, d[:90])[1]
    outputs = test(trained, d[90:])
    assert loss(outputs, "r2") > 0.4 if not classes else ber(outputs) < 0.65 * (1 - 1 / classes)
    weights = get_w(trained)
    assert weights.sum() == pytest.approx(1) and set(np.argsort(-weights)[:2]) == {0, 1} == set(get_fidx(trained)[:2])
    assert get_table(trained).index[0] in (0, 1) and repr(trained[0][-1]) in repr(trained)
    save_model(trained, tmp_path / "auto.clop")
    np.testing.assert_array_equal(test(load_model(tmp_path / "auto.clop"), d[90:]).X, outputs.X)


def test_the_layout_and_the_workers_change_nothing():
    X, y = problem(2, 60, 250)
    X = np.round(X * (X > 1.4))
    expected = test(fitted(auto, X, y), X).X
    for model, given_as in ((auto(), sparse.csr_array(X)), (auto(n_jobs=2), X)):
        np.testing.assert_allclose(test(fitted(model, given_as, y), X).X, expected, atol=1e-8)


@pytest.mark.parametrize("width", [12, 400])
def test_a_panel_needs_no_other_features(width):
    X, y = problem(2, 80, width)
    frame = pd.DataFrame(X).add_prefix("gene")
    trained = fitted(auto("f_max=3"), frame, y)
    names = get_names(trained)
    assert len(names) <= 3 and {"gene0", "gene1"} <= set(names) and np.count_nonzero(get_w(trained)) <= 3
    np.testing.assert_allclose(test(trained, frame[names]).X, test(trained, frame).X)


def test_noise_stays_at_chance_and_claims_no_confidence():
    errors, confidence = [], []
    for seed in range(4):
        X, y = np.random.default_rng(seed).normal(size=(60, 500)), np.arange(60) % 2
        outputs, folds = train(cv(auto, "folds=3"), data(X, y))
        errors.append(ber(outputs))
        confidence += [
            predict_proba(one, rows).max(axis=1).mean() for one in folds.members() for rows in [X[::-1, ::-1]]
        ]
    assert 0.42 < np.mean(errors) < 0.6 and np.mean(confidence) < 0.62


def test_replicates_of_noise_claim_no_confidence_either():
    random, subject = np.random.default_rng(0), np.arange(120) // 4
    X = random.normal(size=(60, 300))[subject] + 0.1 * random.normal(size=(120, 300))
    leaky, honest = (
        predict_proba(fitted(auto, X, subject % 2, groups=groups), X).max(axis=1).mean() for groups in (None, subject)
    )
    assert leaky > 0.95 and honest < leaky - 0.1


def test_probabilities_follow_the_priors_and_decisions_balance_them():
    random = np.random.default_rng(0)
    y = random.random(6000) < 0.15
    X = random.normal(size=(6000, 2)) + np.outer(y, [1.5, 0])
    truth = 1 / (1 + np.exp(-(1.5 * X[600:, 0] - 1.5**2 / 2)) * 0.85 / 0.15)
    balanced, plain = (fitted(auto(balance=balance), X[:600], y[:600]) for balance in (True, False))
    for trained in (balanced, plain):
        assert np.abs(predict_proba(trained, X[600:])[:, 1] - truth).mean() < 0.04
    assert predict(plain, X).mean() < 0.15 < 0.25 < predict(balanced, X).mean()


@pytest.mark.parametrize("y", [[0, 1], [0, 1, 1], [0, 0, 1, 1, 2], [0.5, 1.7], [0.5, 0.5, 0.5, 2.2]], ids=str)
def test_a_handful_of_examples_is_enough(y):
    X = np.column_stack([y, np.ones(len(y))])
    outputs = train(auto, data(X, y, task="regression" if isinstance(y[0], float) else None))[0]
    assert np.isfinite(outputs.X).all() and (np.diff(outputs.labels()) >= 0).all()


def test_a_table_with_indicators_of_its_own_is_no_text():
    X, y = problem(0, 900, 3)
    d = data(np.column_stack([100 * X, np.eye(250)[np.arange(900) % 250]]), y)
    assert loss(test(train(auto, d[:300])[1], d[300:]), "r2") > 0.9


def test_a_few_groups_that_mean_nothing_cost_no_confidence():
    X, y = problem(2, 90)
    plain, grouped = (
        predict_proba(fitted(auto, X, y, groups=own), X).max(axis=1).mean() for own in (None, np.arange(90) % 3)
    )
    assert plain > 0.85 and abs(plain - grouped) < 0.06


def test_a_rare_class_is_waited_for():
    X, y = problem(2, 6000, 2)[0], np.arange(6000) < 4
    X[y, 0] += 7
    trained = fitted(auto("f_max=1"), X, y)
    assert predict(trained, X[y]).all() and predict_proba(trained, X[y])[:, 1].min() > 0.2


def test_the_scale_of_the_weights_changes_nothing():
    (X, y), weights = problem(0, 40), 1.0 + np.arange(40) % 7
    small, large = (predict(fitted(auto, X, y, weights=weights * scale), X) for scale in (1e-3, 1e6))
    np.testing.assert_allclose(small, large, atol=1e-6)


def test_a_category_counts_once_in_a_panel():
    frame = pd.DataFrame(problem(rows=48, width=2)[0]).assign(kind=list("abcdefgh") * 6)
    outputs, trained = train(auto("f_max=1"), data(frame, list("stuvwxyz") * 6))
    assert get_names(trained) == ["kind"] and ber(outputs) == 0 and "'kind'" in repr(trained)


def test_a_wild_feature_gives_no_wild_prediction():
    X, y = problem(0, 40)
    assert np.abs(predict(fitted(auto, X, y), X[:1] - 999)) < 3 * np.ptp(y)


def test_features_that_never_vary_give_the_base_rate():
    X = np.ones((60, 3))
    np.testing.assert_allclose(predict_proba(fitted(auto, X, np.arange(60) % 3 == 0), X)[:, 1], 1 / 3, atol=0.02)


def test_a_candidate_that_fails_drops_out(monkeypatch):
    def fail(*_):
        raise ClopValueError("lost in rounding")

    monkeypatch.setattr(rls, "_fit_to", fail)
    outputs, trained = train(auto, data(*problem(2, 40)))
    assert ber(outputs) < 0.2 and "rls" not in repr(trained)


def test_the_portfolio_has_nothing_quadratic_in_many_rows():
    for is_text in (False, True):
        shape = Shape(50_000, 500, 500, 2, False, is_text, True, True)
        for candidate in Portfolio(shape, np.inf, True).teams()[0]:
            names = [step.name for step in candidate.children]
            assert not {"rls", "relieff"} & set(names) or "subsample" in names


def test_madelon_gets_mixtures_on_its_real_features(real_data):
    D = load_challenge("madelon")
    trained = train(auto, D.train)[1]
    assert ber(test(trained, D.valid)) < 0.062 and trained[0][-1].name == "mixture"
    real = {28, 48, 64, 105, 128, 153, 241, 281, 318, 336, 338, 378, 433, 442, 451, 453, 455, 472, 475, 493}
    assert set(get_fidx(trained)[:20]) == real


def test_arcene_beats_its_baseline(real_data):
    D = load_challenge("arcene")
    assert ber(test(train(auto, D.train)[1], D.valid)) < 0.237
