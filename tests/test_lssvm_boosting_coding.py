"""lssvm, logitboost and code_categorical. The data is synthetic unless a test takes `real_data`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.class_weight import compute_sample_weight
from synthetic import fitted, levels, planted, regression, thinned, values

from clop import *

FORMS = [np.array, sparse.csr_array]
KERNELS = {
    "degree=1": lambda X: X @ X.T,
    "coef0=2;degree=2": lambda X: (2 + X @ X.T) ** 2,
    "degree=0;gamma=0.1": lambda X: rbf_kernel(X, gamma=0.1),
}


def bordered(K, y, shrinkage, weights, training):
    """Every row's output, by the least-squares SVM's linear system on the training rows."""
    ones = np.ones((training.sum(), 1))
    ridged = K[training][:, training] + np.diag(shrinkage / weights[training])
    solution = np.linalg.solve(np.block([[ridged, ones], [ones.T, 0]]), np.append(y[training], 0))
    return K[:, training] @ solution[:-1] + solution[-1]


def refitted_error(K, y, shrinkage, weights, groups):
    outputs = np.empty(len(y))
    for name in np.unique(groups):
        outputs[groups == name] = bordered(K, y, shrinkage, weights, groups != name)[groups == name]
    return np.average((y - outputs) ** 2, weights=weights)


@pytest.mark.parametrize("options", KERNELS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("width", [5, 60])
@pytest.mark.parametrize("balance", [0, 1])
def test_lssvm_solves_the_bordered_system(options, form, width, balance):
    X, y = planted(50, width, share=0.3)
    X, training = thinned(X, 0.5), np.arange(50) < 40
    weights = np.append(compute_sample_weight("balanced" if balance else None, y[training]), np.ones(10))
    trained = fitted(lssvm(options, shrinkage=0.7, balance=balance), form(X[training]), y[training])
    expected = bordered(KERNELS[options](X), 2.0 * y - 1, 0.7, weights, training)
    np.testing.assert_allclose(test(trained, data(form(X))).X[:, 0], expected, atol=1e-9)


@given(
    seed=st.integers(0, 10**6),
    width=st.sampled_from([3, 9, 40]),
    options=st.sampled_from(list(KERNELS)),
    group_count=st.sampled_from([None, 2, 4, 15]),
    form=st.sampled_from(FORMS),
    balance=st.booleans(),
)
def test_lssvm_leaves_out_as_refitting_does(seed, width, options, group_count, form, balance):
    X, y = planted(30, width, share=0.3, seed=seed)
    X, candidates = thinned(X, 0.5, seed), [0.1, 3, 100]
    groups = group_count and np.random.default_rng(seed).permutation(30) % group_count
    trained = fitted(lssvm(options, shrinkage=candidates, balance=balance), form(X), y, groups=groups)
    weights, left_out = compute_sample_weight("balanced" if balance else None, y), np.arange(30)
    K = KERNELS[options](X)
    errors = [refitted_error(K, 2.0 * y - 1, s, weights, left_out if groups is None else groups) for s in candidates]
    assert trained.chosen_shrinkage == candidates[np.argmin(errors)]
    assert trained.mse_loo == pytest.approx(min(errors), rel=1e-8)


@pytest.mark.parametrize("shape", [(80, 6), (20, 50)])
def test_lssvm_is_scikit_learns_ridge(shape):
    X, y = regression(*shape)
    ours, theirs = fitted(lssvm(shrinkage=[0.01, 1, 100]), X, y), RidgeCV([0.01, 1, 100]).fit(X, y)
    assert (ours.chosen_shrinkage, ours.mse_loo) == pytest.approx((theirs.alpha_, -theirs.best_score_))
    np.testing.assert_allclose([*get_w(ours), ours.b0], [*theirs.coef_, theirs.intercept_], atol=1e-10)
    X, y = planted(*shape, classes=3)
    expected = Ridge(2).fit(X, 2 * np.eye(3)[y] - 1).predict(X)
    np.testing.assert_allclose(train(lssvm(shrinkage=2), data(X, y))[0].X, expected, atol=1e-10)


def test_lssvm_on_large_sparse_data_equals_dense():
    X, y = planted(700, 900, share=0.3)
    X, model = thinned(X, 0.01), lssvm(shrinkage=2, balance=1)
    np.testing.assert_allclose(*(train(model, data(form(X), y))[0].X for form in FORMS), atol=1e-8)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("width", [5, 60])
@pytest.mark.parametrize("options", ["degree=1", "shrinkage=0", "degree=0;gamma=[]"])
def test_lssvm_ignores_offsets(form, width, options):
    X, y = regression(40, width)
    X[:, 3] = X[:, 2]  # so that without a ridge the system is singular
    plain, moved = (train(lssvm(options), data(form(X + offset), y + offset))[0].X - offset for offset in (0, 1e6))
    np.testing.assert_allclose(moved, plain, atol=1e-6)


@pytest.mark.parametrize("groups", [None, np.arange(20_000) % 2])
def test_linear_lssvm_needs_no_kernel_matrix(groups):
    d = data(*regression(20_000, 5), groups=groups)
    tracemalloc.start()
    trained = train(lssvm, d)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(d) ** 2 / 50
    assert trained.mse_loo == pytest.approx(0.3**2, rel=0.05)


def test_lssvm_chooses_its_kernel():
    X = np.random.default_rng(0).uniform(-3, 3, size=(60, 1))
    for options, y in (("degree=0;gamma=[]", np.sin(4 * X[:, 0])), ("degree=2;coef0=[]", X[:, 0] ** 2 + 3 * X[:, 0])):
        y = y + 0.05 * np.random.default_rng(1).normal(size=60)
        outputs, trained = train(lssvm(options), data(X, y))
        K = (trained.chosen_coef0 + X @ X.T) ** trained.degree * np.exp(-trained.chosen_gamma * (X - X.T) ** 2)
        problem = K, y, trained.chosen_shrinkage, np.ones(60)
        assert trained.mse_loo == pytest.approx(refitted_error(*problem, np.arange(60)), rel=1e-5)
        assert trained.mse_loo < 3 * 0.05**2
        np.testing.assert_allclose(outputs.X[:, 0], bordered(*problem, np.ones(60, dtype=bool)), atol=1e-6)
    assert fitted(lssvm("coef0=[]"), X, y).chosen_coef0 == 0


def test_lssvm_is_not_fooled_by_replicates():
    X, y = (np.repeat(part, 3, axis=0) for part in planted(40, 80, shift=0))
    assert fitted(lssvm, X, y).err_loo == 0
    assert fitted(lssvm, X, y, groups=np.arange(120) // 3).err_loo > 0.3


def test_one_group_is_refused_with_advice_that_works():
    d = data(*levels(20), groups=np.zeros(20), categorical=[0])
    with pytest.raises(ClopError, match=r"same group.*one_hot"):
        train(code_categorical, d)
    ungrouped = data(*levels(20), categorical=[0])
    assert train(chain([one_hot, lssvm]), d)[1][1].mse_loo == train(chain([one_hot, lssvm]), ungrouped)[1][1].mse_loo


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("depth", "balance"), [(1, 0), (3, 1)])
def test_logitboost_predicts_as_scikit_learn(classes, form, depth, balance, tmp_path):
    X, y = planted(130, classes=classes, share=0.3 if classes == 2 else None)
    new = planted(seed=1)[0]
    peer = GradientBoostingClassifier(n_estimators=50, learning_rate=0.3, max_depth=depth, random_state=0)
    peer.fit(X, y, sample_weight=np.ones(130) * (130 / classes / np.bincount(y)[y] if balance else 1))
    save_model(fitted(logitboost(depth=depth, balance=balance), form(X), y), tmp_path / "boosted.clop")
    ours, d = load_model(tmp_path / "boosted.clop"), data(form(new))
    np.testing.assert_allclose(test(ours, d).X.squeeze(), peer.decision_function(new), atol=1e-10)
    np.testing.assert_allclose(predict_proba(ours, d), peer.predict_proba(new), atol=1e-12)
    np.testing.assert_allclose(get_w(ours), peer.feature_importances_, atol=1e-12)
    assert np.array_equal(predict(ours, d), peer.predict(new))


@pytest.mark.parametrize("kind", ["binary", "multiclass", "continuous"])
@pytest.mark.parametrize("shrinkage", [0.0, 7.0])
@pytest.mark.parametrize("form", FORMS)
def test_codes_are_scikit_learns(kind, shrinkage, form):
    X, y = levels(classes=3 if kind == "multiclass" else 2)
    y = y + regression(200)[1] if kind == "continuous" else y
    new = levels(values=5, seed=1)[0]  # with a category that training lacks
    expected = TargetEncoder(target_type=kind, smooth=shrinkage).fit(X, y).transform(new)
    outputs = test(fitted(code_categorical(shrinkage=shrinkage), form(X), y, categorical=True), data(form(new)))
    assert sparse.issparse(outputs.X) == (form is not np.array)
    np.testing.assert_allclose(values(outputs), expected if kind == "continuous" else 2 * expected - 1, atol=1e-12)


def test_training_codes_come_from_the_other_folds():
    (X, _), y, groups = levels(90, 3), regression(90)[1], np.arange(90) % 4  # so few groups that each is a fold
    outputs = train(code_categorical([0]), data(X, y, groups=groups))[0].X[:, 0]
    for row, others in enumerate(groups != groups[:, None]):
        effect = y[others & (X[:, 0] == X[row, 0])].mean() - y[others].mean()
        assert outputs[row] == pytest.approx(y.mean() + effect)


@given(seed=st.integers(0, 10**6), categories=st.integers(1, 40), size=st.integers(1, 4), classes=st.integers(2, 3))
def test_own_labels_move_a_code_only_as_they_move_all(seed, categories, size, classes):
    X, y = levels(40, 3, categories, classes, seed)
    groups = np.arange(40) // size
    own = groups == seed % (groups.max() + 1)
    effects = []
    for labels in (y, np.where(own, (y + 1) % classes, y)):
        d = data(X, labels, groups=groups if size > 1 else None, categorical=True)
        outputs, trained = train(code_categorical(seed=seed), d)
        effects.append(outputs.X[own] - np.tile(trained.mean, 3))
    np.testing.assert_allclose(*effects, atol=1e-12)


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("real", [False, True])
def test_identifiers_and_constants_carry_nothing(size, real):
    X, y = (np.repeat(part, size, axis=0) for part in planted(43, 5, share=0.3))
    X[:, 0], X[:, 1] = np.arange(len(y)) // size, 7
    d = data(X, y + X[:, 4] / 3 if real else y, groups=X[:, 0] if size > 1 else None, categorical=[0, 1])
    outputs = train(code_categorical, d)[0]
    assert roc_auc_score(y, outputs.X[:, 0]) == roc_auc_score(y, outputs.X[:, 1]) == 0.5
    assert get_fidx(train(chain([code_categorical, Pearson]), d)[1])[-2:].tolist() == [0, 1]


@pytest.mark.parametrize("categories", [2, 20, 200])
def test_noise_is_coded_at_chance_on_average(categories):
    random = np.random.default_rng(0)
    X, y = random.integers(categories, size=(400, 300)), random.random(400) < 0.3
    codes = train(code_categorical, data(X, y, categorical=True))[0].X
    assert np.mean([roc_auc_score(y, column) for column in codes.T]) == pytest.approx(0.5, abs=0.025)


def patients(classes=2):
    X, y = levels(120, 3, classes=classes)
    frame = pd.DataFrame({"age": X[:, 2] + 0.5, "site": np.array([*"abcd"])[X[:, 0].astype(int)]})
    frame["ward"] = pd.Categorical(X[:, 1])
    return frame, np.array(["ill", "well", "worse"])[y]


def test_names_and_other_columns_survive():
    frame, y = patients()
    frame.loc[0, ["age", "site"]] = np.nan
    outputs, trained = train(chain([code_categorical, s2n("f_max=1")]), data(frame, y))
    assert get_fidx(trained).tolist() == [1] and get_table(trained).name.iloc[0] == "site"
    outputs = test(trained[0], data(frame.replace({"site": {"d": "new"}})))
    np.testing.assert_array_equal(outputs.X[:, 0], frame.age)
    assert set(outputs.X[~frame.site.isin([*"abc"]), 1]) == {data(frame, y).y.mean()}
    outputs, trained = train(code_categorical(cate_idx=["site"]), data(*patients(3)))
    assert outputs.feature_names == ["age", "site:ill", "site:well", "site:worse", "ward"]
    assert outputs.columns.categorical.tolist() == [False] * 4 + [True]
    trained = train(chain([code_categorical, Ftest("f_max=1")]), data(*patients(3)))[1]
    assert get_names(trained[1])[0].startswith("site:")
    with pytest.raises(ClopError, match=r"trained\[1\]"):
        get_fidx(trained)


def test_ways_to_say_which_columns_are_categories():
    X, y = levels(60, 4)
    X[:, [1, 3]] = planted(60, 4)[0][:, :2]
    expected = train(code_categorical, data(X, y, categorical=[0, 2]))[0].X
    for spelling in ([0, 2], np.array([2, 0]), "cate_idx=[0 2]", "levels_max=4"):
        np.testing.assert_array_equal(train(code_categorical(spelling), data(X, y))[0].X, expected)
    with pytest.warns(ClopWarning, match="cate_idx"):
        np.testing.assert_array_equal(train(code_categorical, data(X, y))[0].X, X)
    with pytest.raises(ClopError, match="counted from 0"):
        train(code_categorical([4]), data(X, y))
    assert "prints, saves and loads" in check(code_categorical([0]))


def test_coding_before_cv_is_refused():
    with pytest.raises(ClopError, match="code_categorical would see the labels"):
        chain([code_categorical, cv(svc)])


@pytest.mark.parametrize("classes", [2, 3])
def test_fit_transform_is_cross_fitted(classes):
    frame, y = patients(classes)
    (outputs, trained), coder = train(code_categorical, data(frame, y)), as_sklearn(code_categorical)
    coded = coder.set_output(transform="pandas").fit_transform(frame, list(y))
    assert list(coded) == outputs.feature_names
    np.testing.assert_array_equal(coded, outputs.X)
    np.testing.assert_array_equal(coder.transform(frame), test(trained, data(frame)).X)
    assert not np.allclose(coder.transform(frame), coded)
    identifiers = np.arange(120.0)[:, None]
    assert not np.ptp(as_sklearn(code_categorical([0])).fit_transform(identifiers, y), axis=0).any()
    with pytest.raises(ClopError, match="take subsample out"):
        as_sklearn(chain([subsample("p_max=50"), code_categorical])).fit_transform(frame, y)


@pytest.mark.parametrize("learner", [lssvm, logitboost])
def test_congressional_votes(real_data, learner):
    d = load_data(real_data / "files" / "vote.arff")
    assert ber(train(cv(chain([code_categorical, learner])), d)[0]) < 0.06
    assert get_names(train(chain([code_categorical, s2n]), d)[1])[0] == "physician-fee-freeze"


def test_a_subject_does_not_betray_the_diagnosis(real_data):
    table = pd.read_csv(real_data / "studies" / "HMP2_metadata.tsv", sep="\t")
    X, y = table[["subject", "site", "antibiotics"]], table.diagnosis == "CD"
    by_row, by_subject = (train(code_categorical, data(X, y, groups=g))[0].X for g in (None, table.subject))
    assert roc_auc_score(y, by_row[:, 0]) > 0.99 and roc_auc_score(y, by_subject[:, 0]) == 0.5
