import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSSVD
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from synthetic import fitted, folds_of, planted, pvalues, regression
from test_catalogue import NAMES, example

from clop import *

X, y = planted()
NOT_ESTIMATORS = {
    **dict.fromkeys(["cv", "group", "param"], "they output several results"),
    **dict.fromkeys(["convolve", "gauss_ker", "exp_ker"], "the checks' data are not square images"),
}
# The checks train on a handful of examples per class, which neighbours and inner folds need more of.
SMALL_DATA = {
    "relief": relief(k_num=1),
    "rank_aggregate": rank_aggregate([s2n, relieff]),
    "neural": neural(),
    "gentleboost": gentleboost(tree),
}
# Weights are compared with repeated rows to seven digits, which cannot hold where rows are drawn or held out.
PRECISE = {"svr": svr(tol=1e-9)}
UNLIKE_REPEATED_ROWS = {
    **dict.fromkeys(["kridge", "klogistic", "lssvm"], "it chooses its shrinkage by leaving rows out"),
    "one_class_svm": "rounding decides the sign of an example on the boundary",
}
REPETITION_CHECKS = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in NAMES if name not in NOT_ESTIMATORS])
def test_check_estimator(name):
    model = SMALL_DATA.get(name) or PRECISE.get(name) or example(name)
    model = model._changed(
        {path: {"folds": 2, "p_num": 50}[path[-1]] for path, _ in model._leaves() if path[-1] in ("folds", "p_num")}
    )
    is_random = any(path[-1] == "seed" for path, _ in model._leaves())
    reason = "it draws at random" if is_random else UNLIKE_REPEATED_ROWS.get(name)
    exempt = dict.fromkeys(REPETITION_CHECKS, reason) if reason else None
    results = check_estimator(as_sklearn(model), expected_failed_checks=exempt, on_fail=None)
    assert len(results) > 30
    assert [(r["check_name"], str(r["exception"])[:170]) for r in results if r["status"] == "failed"] == []


def test_pipelines_grids_and_names():
    frame = pd.DataFrame(X[:, ::-1]).add_prefix("g")
    pipeline = make_pipeline(as_sklearn(Ttest("f_max=3")), as_sklearn(standardize), as_sklearn(svc)).set_output(
        transform="pandas"
    )
    search = GridSearchCV(pipeline, {"clopselector__f_max": [1, 3], "clopclassifier__shrinkage": [0.1, 1]}).fit(
        frame, y
    )
    best = search.best_estimator_
    assert best[0].get_support(indices=True).tolist() == [9, 10, 11]
    assert list(best[:2].transform(frame)) == list(best[:2].get_feature_names_out()) == ["g9", "g10", "g11"]
    np.testing.assert_allclose(best[0].pvalues_[::-1], pvalues(Ttest, X, y))
    whole = as_sklearn(chain([s2n, relief, svc])).set_params(s2n__f_max=6, k_num=2, **{"1__f_max": 3})
    assert whole.model == chain([s2n(f_max=6), relief(f_max=3, k_num=2), svc]) and whole.fit(X, y).score(X, y) > 0.8
    mixed = as_sklearn(chain([standardize, s2n("f_max=2")])).set_output(transform="pandas")
    assert list(mixed.fit_transform(frame, y)) == get_names(mixed.trained_)


def test_theirs_in_chain_cv_and_grids():
    theirs = make_pipeline(StandardScaler(), SelectKBest(k=4), SVC())
    ours = cv(chain([from_sklearn(step) for _, step in theirs.steps]))
    expected = cross_val_score(theirs, X, y, cv=folds_of(ours, data(X, y)), scoring="balanced_accuracy")
    assert ber(train(ours, data(X, y))[0]) == pytest.approx(1 - expected.mean())
    best = fitted(gridsel(param(ours.child, {"k": [3, 12], "C": [1e-6, 1]})), X, y).best
    assert best[1].recipe.estimator.k == len(get_fidx(best))
    Z, classes = planted(classes=3)
    assert np.array_equal(
        predict(fitted(from_sklearn(GaussianNB()), Z, classes), data(Z)), GaussianNB().fit(Z, classes).predict(Z)
    )
    Z, r = regression()
    np.testing.assert_allclose(
        predict(fitted(from_sklearn(Ridge()).replace("alpha=3"), Z, r), data(Z)), Ridge(3).fit(Z, r).predict(Z)
    )
    np.testing.assert_allclose(train(from_sklearn(as_sklearn(svc)), data(X, y))[0].X, train(svc, data(X, y))[0].X)


@pytest.mark.parametrize(
    "estimator",
    [SelectKBest(k=2), LogisticRegression(), RandomForestClassifier(10), RFE(LogisticRegression(), step=4)],
    ids=repr,
)
def test_theirs_in_probe(estimator):
    pval = pvalues(probe(from_sklearn(estimator), p_num=120, pval_max=0.5), X, y)
    assert pval[:3].mean() < pval[3:].mean() and pval.min() >= 1 / 121


@pytest.mark.parametrize(
    ("estimator", "names"),
    [
        (LogisticRegression(class_weight={1: 5}), [1, 2]),
        (LogisticRegression(class_weight={"ill": 9}), ["well", "ill"]),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.9), [False, True]),
        (FixedThresholdClassifier(GaussianNB(), threshold=0.1, pos_label="a"), ["a", "b"]),
        (make_pipeline(SVC(decision_function_shape="ovo")), [3, 5, 9]),
        (SVC(decision_function_shape="ovo"), ["a", "b", "c", "d"]),
        (KNeighborsClassifier(2), [0, 1]),
        (DummyClassifier(strategy="constant", constant="b"), ["a", "b", "c"]),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("first_is_positive", [False, True])
def test_a_wrapped_classifier_is_itself(estimator, names, first_is_positive):
    Z, codes = planted(150, 5, classes=len(names), shift=0.8)
    labels = np.array(names)[codes]
    d = data(Z, labels, positive=min(names) if first_is_positive else None)
    outputs, trained = train(chain([standardize, from_sklearn(estimator)]), d)
    own = make_pipeline(StandardScaler(), clone(estimator)).fit(Z, labels)
    assert np.array_equal(predict(trained, Z), own.predict(Z))
    if hasattr(own, "predict_proba"):
        columns = [own.classes_.tolist().index(label) for label in outputs.decides.classes]
        np.testing.assert_allclose(predict_proba(trained, Z), own.predict_proba(Z)[:, columns], atol=1e-9)
        if len(names) == 2:
            assert auc(outputs) == pytest.approx(roc_auc_score(labels == own.classes_[1], own.predict_proba(Z)[:, 1]))


def table_with_words():
    random = np.random.default_rng(0)
    Z, labels = planted(300, 2)
    words = {"code": random.integers(100, size=300), "sex": random.integers(2, size=300)}
    return pd.DataFrame(Z, columns=["a", "b"]).assign(**{k: [f"w{i}" for i in v] for k, v in words.items()}), labels


def test_a_wrapped_encoder_is_cross_fitted_and_sees_the_frame():
    frame, labels = table_with_words()
    coded, trained = train(from_sklearn(TargetEncoder()), data(frame[["code"]], labels))
    assert 0.4 < auc(coded) < 0.6 and auc(test(trained, data(frame[["code"]], labels))) > 0.75
    steps = make_pipeline(make_column_transformer((OneHotEncoder(), ["code", "sex"]), remainder="passthrough"), SVC())
    assert np.array_equal(
        predict(fitted(from_sklearn(steps), frame, labels), frame), steps.fit(frame, labels).predict(frame)
    )
    with pytest.raises(ClopError, match="would see the labels"):
        chain([from_sklearn(make_pipeline(TargetEncoder(), StandardScaler())), cv(svc)])
    with pytest.raises(ClopError, match="from_sklearn.SVC.*could not convert"):
        fitted(from_sklearn(SVC()), frame, labels)


def test_ours_take_frames_with_words():
    frame, labels = table_with_words()
    model = chain([one_hot, logistic])
    expected = predict_proba(fitted(model, frame, labels), frame[:9])
    np.testing.assert_allclose(as_sklearn(model).fit(frame, labels).predict_proba(frame[:9]), expected)
    assert cross_val_score(as_sklearn(svc), frame.drop(columns="code"), pd.Series(labels)).mean() > 0.75
    selector = as_sklearn(chi2("f_max=2;bins=3")).set_output(transform="pandas").fit(frame, labels)
    assert selector.transform(frame).equals(frame.iloc[:, np.sort(get_fidx(selector.trained_))])


def test_a_wrapped_estimator_gets_the_frame_as_it_was():
    frame, labels = table_with_words()
    frame["n"], frame["flag"] = np.arange(300) % 7, frame["a"] > 0
    by_type = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include=["object", "string"])),
        (StandardScaler(), make_column_selector(dtype_include="int64")),
        ("passthrough", make_column_selector(dtype_include=["float64", "bool"])),
    )
    for steps, X in (
        (make_pipeline(by_type, LogisticRegression()), frame),
        (make_pipeline(OneHotEncoder(categories=[["w1", "w0"]]), LogisticRegression()), frame[["sex"]]),
        (make_pipeline(FunctionTransformer(lambda named: named[["b"]]), LogisticRegression()), frame[["a", "b"]]),
    ):
        ours = predict_proba(fitted(from_sklearn(steps), X, labels), X)
        np.testing.assert_allclose(ours, steps.fit(X, labels).predict_proba(X))


def test_regressions_take_text_labels_and_a_threshold_only_shifts():
    words = np.array(["no", "yes"])[y]
    for selector in (SelectKBest(f_regression, k=3), RFE(Ridge(), n_features_to_select=3)):
        assert sorted(get_fidx(fitted(from_sklearn(selector), X, words))) == [0, 1, 2]
    plain, moved = (
        train(from_sklearn(estimator), data(X, y))[0].X
        for estimator in (LogisticRegression(), FixedThresholdClassifier(LogisticRegression(), threshold=0.05))
    )
    assert np.ptp(plain - moved) < 1e-9 < abs(plain - moved).min()
    assert not hasattr(as_sklearn(from_sklearn(SVC())), "predict_proba")


def test_a_transformer_that_also_scores_the_target_gives_the_features_scores():
    outputs, trained = train(from_sklearn(PLSSVD(1)), data(X, y))
    np.testing.assert_allclose(abs(outputs.X), abs(PLSSVD(1).fit(X, y).transform(X)))
    np.testing.assert_allclose(outputs.X, trained.test(data(X)).X)
