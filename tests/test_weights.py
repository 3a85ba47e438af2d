"""Row weights for learners, against repeated rows and scikit-learn. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble as forests
from sklearn import linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter
from test_catalogue import NAMES, example

from clop import *
from clop.cli.main import main
from clop.core.registry import BUILT_IN

random = np.random.default_rng(0)
X, NEW = random.normal(size=(60, 4)), random.normal(size=(15, 4))
AMOUNT = X[:, 0] - X[:, 1] + 0.7 * random.normal(size=60)
TARGETS = {"two": 1 * (AMOUNT > 0.4), "many": np.digitize(AMOUNT, [-0.5, 0.8]), "real": AMOUNT}
y = TARGETS["two"]
TIMES, WEIGHTS = random.integers(0, 4, 60), random.exponential(size=60)
COPIES, KEPT = np.repeat(np.arange(60), TIMES), TIMES > 0

LEARNERS = [name for name in NAMES if issubclass(BUILT_IN[name], Learner)]
REFUSING = {"perceptron", "kernel_perceptron", "margin_perceptron", "svm_density", "svm_clustering"}
# klogistic chooses by leaving out one row, even from a group of copies. Deep trees split ties at random.
REPEATABLE = {"klogistic": klogistic("shrinkage=0.5"), "tree": tree("depth=2"), "logitboost": logitboost("units=5")}
REPEATABLE |= {"neural": neural("units=2;maxiter=8")}


def close(ours, theirs, tol=1e-4):
    np.testing.assert_allclose(ours, theirs, atol=tol, rtol=tol)


def outputs_of(model, d, new=NEW):
    return test(train(model, d)[1], new).X


def assert_equals_repetition(model, labels, matrix=X, new=NEW):
    """The copies of a row are a group, so that they are left out together."""
    repeated = data(matrix[COPIES], labels[COPIES], groups=COPIES)
    close(outputs_of(model, data(matrix, labels, weights=TIMES), new), outputs_of(model, repeated, new))


@pytest.mark.parametrize(
    ("name", "kind"), [(name, kind) for name in LEARNERS for kind in BUILT_IN[name].tags.accepted_targets]
)
def test_every_learner_equals_repetition_or_refuses(name, kind):
    model, labels = REPEATABLE.get(name) or example(name), TARGETS[kind]
    if name in ("bias", "ensemble") and kind == "real":
        model = chain([lasso, bias]) if name == "bias" else ensemble([lasso, svr])
    d = data(X, labels, weights=TIMES)
    if name in REFUSING:
        with pytest.raises(ClopError, match=rf"{name} cannot use row weights; use (svc|one_class_svm)"):
            train(model, d)
    elif name in REPEATABLE or not any(path[-1] == "seed" for path, _ in model._leaves()):
        assert_equals_repetition(model, labels)
    else:  # it draws rows, so other rows give other draws
        weighted = outputs_of(model, d)
        close(weighted, outputs_of(model, d[KEPT]))
        assert not np.allclose(weighted, outputs_of(model, data(X[KEPT], labels[KEPT])))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *((f"{name}('balance')", kind) for name in ("svc", "kridge", "lssvm", "logistic") for kind in ("two", "many")),
        *((f"{name}('degree=0;gamma=[]')", "two") for name in ("svc", "kridge", "lssvm", "knn")),
        *((f"knn('k=7;degree={degree}')", kind) for degree in (1, 2) for kind in TARGETS),
        *((f"chain([naive, bias('option={option}')])", "two") for option in (2, 4)),
        ("svc('C=1;shrinkage=0;degree=2')", "two"),
        ("svr('nu=0.4')", "real"),
        ("svr('C=Inf;shrinkage=1')", "real"),
        ("lssvm('degree=2;coef0=[];shrinkage=[]')", "real"),
        ("logistic('penalty=l1;balance')", "many"),
        ("chain([xrfe('div2=0;f_max=2'), kridge])", "two"),
        ("chain([embedded(lasso), naive])", "many"),
    ],
)
def test_other_settings_equal_repetition(text, kind, form):
    assert_equals_repetition(parse(text), TARGETS[kind], form(X))


@pytest.mark.parametrize("matrix", [1.0 * (X > 0), X + 1e9, X * [1, 1e-200, 1e200, 0]], ids=["binary", "far", "scaled"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_naive_equals_repetition_on_any_columns(matrix, form):
    assert_equals_repetition(naive(), y, form(matrix), matrix)


@pytest.mark.parametrize(
    ("model", "peer", "kind"),
    [
        (svc("C=2;shrinkage=0"), svm.SVC(C=2, kernel="linear", tol=1e-8), "two"),
        (svr("degree=0;gamma=0.2"), svm.SVR(gamma=0.2, tol=1e-8), "real"),
        (one_class_svm("gamma=0.2"), svm.OneClassSVM(gamma=0.2, nu=0.1, tol=1e-8), "two"),
        (kridge("degree=0;gamma=0.2;shrinkage=1"), KernelRidge(kernel="rbf", gamma=0.2), "real"),
        (lssvm("shrinkage=3"), linear_model.Ridge(3), "real"),
        (lasso("shrinkage=3"), linear_model.Lasso(3 / WEIGHTS.sum(), tol=1e-10), "real"),
        (logistic("balance"), linear_model.LogisticRegression(class_weight="balanced", tol=1e-10), "two"),
        (rf("units=5"), forests.RandomForestRegressor(5, max_features=2, random_state=0), "real"),
        (from_sklearn(svm.SVC()), svm.SVC(), "two"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_equals_scikit_learn(model, peer, kind):
    peer.fit(X, TARGETS[kind], sample_weight=WEIGHTS)
    expected = getattr(peer, "decision_function", peer.predict)(NEW)
    close(outputs_of(model, data(X, TARGETS[kind], weights=WEIGHTS))[:, 0], expected)


def test_calibration_equals_scikit_learn():
    d = data(X, y, weights=WEIGHTS)
    splits = [(np.setdiff1d(range(60), rows), rows) for rows in train(cv(logistic), d)[1].held_out]
    peer = CalibratedClassifierCV(linear_model.LogisticRegression(tol=1e-10), cv=splits, ensemble=False)
    peer.fit(X, y, sample_weight=WEIGHTS)
    ours = train(calibrated(logistic), d)[1]
    held_out = np.empty(60)
    for training, rows in splits:
        held_out[rows] = outputs_of(logistic, d[training], X[rows])[:, 0]
    positive, negative = WEIGHTS[y == 1].sum(), WEIGHTS[y == 0].sum()
    platt = np.where(y, (positive + 1) / (positive + 2), 1 / (negative + 2))
    slope, offset = ours.curves[0]
    residuals = WEIGHTS * (platt - 1 / (1 + np.exp(-slope * held_out - offset)))
    close([residuals.sum(), residuals @ held_out], 0, 1e-6)
    close(predict_proba(ours, NEW), peer.predict_proba(NEW), 1e-3)


def test_held_out_errors_are_weighted():
    ours = train(lssvm, data(X, y, weights=WEIGHTS))[1]
    model, d = lssvm(shrinkage=ours.chosen_shrinkage), data(X, y, weights=WEIGHTS)
    held_out = np.array([outputs_of(model, d[np.arange(60) != i], X[i])[0, 0] for i in range(60)])
    close(ours.mse_loo, np.average((held_out - d.y) ** 2, weights=WEIGHTS), 1e-9)
    close(ours.err_loo, np.average(held_out * d.y <= 0, weights=WEIGHTS), 1e-9)


@pytest.mark.parametrize("model", [svc(), kridge("degree=2"), knn("k=3"), naive(), one_vs_one()], ids=repr)
@pytest.mark.parametrize("kind", ["two", "many"])
def test_rows_without_weight_still_have_outputs(model, kind, tmp_path):
    d = data(X, TARGETS[kind], weights=TIMES)
    outputs, trained = train(model, d)
    save_model(trained, tmp_path / "m.clop")
    close(outputs.X, test(load_model(tmp_path / "m.clop"), d).X, 1e-9)
    assert np.array_equal(outputs.weights, TIMES) and np.array_equal(outputs.Y, d.Y)


def test_support_numbers_the_given_rows():
    trained = train(svc, data(X, y, weights=TIMES))[1]
    assert np.array_equal(X[trained.support], trained.Xsv)
    with pytest.raises(ClopError, match="without weights"):
        _ = trained.sv_bound


@pytest.mark.parametrize("wrap", [lambda model: model, one_vs_rest, lambda model: ensemble([model])])
@pytest.mark.parametrize("learner", [svc, lssvm, knn])
def test_a_precomputed_kernel(learner, wrap):
    labels = TARGETS["many"]
    ours = outputs_of(wrap(learner("kernel=precomputed")), data(X @ X.T, labels, weights=TIMES), NEW @ X.T)
    close(ours, outputs_of(wrap(learner()), data(X, labels, weights=TIMES)))


@pytest.mark.parametrize("weights", [TIMES, WEIGHTS], ids=["some zero", "positive"])
@pytest.mark.parametrize("learner", [svc, kridge])
def test_shortcuts_equal_the_plain_way(learner, weights):
    wide = np.random.default_rng(1).normal(size=(60, 90))
    d = data(wide + y[:, None], y, weights=weights)
    grid = param(chain([s2n, learner]), {"f_max": [70, 80], "shrinkage": [1, 10]})
    for together, alone in zip(train(grid, d)[0], grid.variants(), strict=True):
        close(together.X, train(alone, d)[0].X)
    d, hidden = data(X, y, weights=weights), chain([learner("shrinkage=1")])
    close(*(get_w(train(forward(model, loss="quadratic_loss"), d)[1]) for model in (hidden[0], hidden)))


def test_filters_pass_weights_on():
    d = data(X, y, weights=WEIGHTS)
    outputs, trained = train(chain([standardize, Ttest("f_max=2")]), d)
    assert np.array_equal(outputs.weights, WEIGHTS)
    assert get_table(trained).equals(get_table(train(chain([standardize, Ttest("f_max=2")]), data(X, y))[1]))
    assert len(get_pval(train(probe(svc, "p_num=200"), d)[1])) == 4
    with pytest.raises(ClopError, match="perceptron cannot use row weights"):
        train(cv(chain([s2n, bagging(perceptron)])), d)


def test_a_learner_of_your_own_declares_that_it_takes_weights():
    class mean_gap(Learner):
        def fit(self, d):
            return {"W": np.average(d.X * d.y[:, None], axis=0, weights=d.weights), "b0": 0.0}

    class weighted_mean_gap(mean_gap):
        takes_weights = True

    assert_equals_repetition(weighted_mean_gap(), y)
    with pytest.raises(ClopError, match="mean_gap cannot use row weights"):
        train(mean_gap, data(X, y, weights=TIMES))


def test_from_sklearn():
    d, steps = data(X, y, weights=WEIGHTS), make_pipeline(StandardScaler(), svm.SVC())
    expected = steps.fit(X, y, svc__sample_weight=WEIGHTS).decision_function(NEW)
    for estimator in (steps, GridSearchCV(steps, {"svc__C": [1]}, cv=2)):
        close(outputs_of(from_sklearn(estimator), d)[:, 0], expected)
    with pytest.raises(ClopError, match="cannot use row weights"):
        train(from_sklearn(KNeighborsClassifier()), d)


def test_as_sklearn():
    for model, says_so in ((svc(), True), (chain([s2n("f_max=2"), svc]), False)):
        estimator = as_sklearn(model).fit(X, y, sample_weight=WEIGHTS)
        close(estimator.decision_function(NEW), outputs_of(model, data(X, y, weights=WEIGHTS))[:, 0])
        assert has_fit_parameter(estimator, "sample_weight") == says_so
    with pytest.raises(ClopError, match="cannot use row weights"):
        as_sklearn(perceptron).fit(X, y, sample_weight=WEIGHTS)


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ([1, -2, 1], "row 1 has -2"),
        ([1, np.nan, 1], "in row 1"),
        ([1, np.inf, 1], "infinite in row 1"),
        ([0, 0, 0], "all zero"),
        ([1, 2], "3 rows but weights has 2"),
        (["a", "b", "c"], "must be numbers"),
        ([1e308] * 3, "too large"),
        ("balanced", "balance=1"),
        ({0: 1, 1: 2, 2: 1}, "a number for each row"),
        (pd.Series([1, 2, 3], [2, 1, 0]), "different orders"),
    ],
)
def test_bad_weights(weights, words):
    with pytest.raises(ClopError, match=words):
        data(pd.DataFrame(X[:3]), [0, 1, 0], weights=weights)


def test_too_little_weight_to_train_on():
    d = data(X, y, weights=y)
    with pytest.raises(ClopError, match="class 0 has the weight 0"):
        train(svc, d)
    with pytest.raises(ClopError, match="every training example has the weight 0"):
        train(one_class_svm, d[y == 0])
    with pytest.raises(ClopError, match="exceeds the examples' total weight, 0.6"):
        train(knn, data(X, y, weights=np.full(60, 0.01)))


def test_data_holds_weights():
    d = data(X[:3], [0, 1, 0], weights=[2, 0, 3])
    assert d.weights.dtype == np.float64 and not d.weights.flags.writeable and "weights 0 to 3" in repr(d)
    assert concat([d[[2]], data(X[:2], [0, 1])]).weights.tolist() == [3, 1, 1]
    assert data(X, weights=False).weights is None


def test_a_column_of_weights(load, write):
    table = "n,id,x,y\n2,a,1.5,p\n0.5,b,2.5,q\n"
    for key in ("N", 0):
        d = load(table, "y", weights=key, index="id")
        assert d.weights.tolist() == [2, 0.5] and d.feature_names == ["x"]
    labels = write("labels.csv", "id,y,n\nb,q,7\na,p,3\n")
    d = load("id,x\na,1.5\nb,2.5\n", labels=labels, weights="n", index="id")
    assert d.weights.tolist() == [3, 7] and d.Y.tolist() == ["p", "q"]
    for cell, words in (("-1", "line 3.*from 0 up, not -1"), ("", "line 3.*weight is missing"), ("few", "line 3")):
        with pytest.raises(ClopError, match=words):
            load(table.replace("0.5", cell), "y", weights="n", index="id")
    assert len(load(table.replace("0.5", ""), "y", weights="n", index="id", drop_incomplete=True)) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.arff", "@relation r\n@attribute x numeric\n@attribute y {p,q}\n@data\n1,p,{2.5}\n2,q\n"),
        ("t.tab", "x\tw\ty\nc\tc\td\n\tweight\tclass\n1\t2.5\tp\n2\t1\tq\n"),
    ],
)
def test_weights_that_a_file_declares(load, name, content):
    d = load(content, name=name)
    assert d.weights.tolist() == [2.5, 1] and d.feature_names == ["x"]
    assert load(content, name=name, weights=False).weights is None


@pytest.mark.parametrize("option", ["weights", "index", "groups"])
@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_values_in_place_of_a_columns_name(load, option, kind):
    with pytest.raises(ClopError, match="a column is given by its name or its position"):
        load("x,y\n1.5,p\n2.5,q\n", "y", **{option: kind([1, 2])})


def test_dates_are_no_weights(write, tmp_path):
    rows = "1.5,2024-01-05,0\n2.5,2024-03-01,1\n"
    attributes = "@attribute x real\n@attribute w date yyyy-MM-dd\n@attribute y real\n"
    paths = [
        write("t.csv", "x,w,y\n" + rows),
        write("orange.csv", "x,T#w,cC#y\n" + rows),
        write("t.arff", f"@relation r\n{attributes}@data\n{rows}"),
        tmp_path / "t.parquet",
    ]
    pd.read_csv(paths[0], parse_dates=["w"]).to_parquet(paths[-1])
    for path in paths:
        with pytest.raises(ClopError, match="not a date"):
            load_data(path, "y", weights="w")


def test_dropped_and_rival_weights(load):
    one, two = "x,w#w,c#y\n1.5,2,p\n2.5,3,q\n", "x,w#w,w#v,c#y\n1.5,2,5,p\n2.5,3,7,q\n"
    for key in ("w", "W", 1):
        assert load(one, drop=key).weights is None and load(two, drop=key).weights.tolist() == [5, 7]
    with pytest.raises(ClopError, match="each declared as weights.*weights='v'"):
        load(two)
    assert load(two, weights="v").weights.tolist() == [5, 7] and load(two, weights=False).weights is None


def test_weights_that_a_file_of_labels_declares(load, write):
    labels, table = write("labels.csv", "mS#id,w#w,c#y\nb,7,q\na,3,p\n"), "id,w\na,1.5\nb,2.5\n"
    d = load(table, labels=labels)
    assert (d.weights.tolist(), d.Y.tolist(), d.feature_names) == ([3, 7], ["p", "q"], ["w"])
    assert load(table, labels=labels, weights=False).weights is None
    weighed = "mS#id\tx\tw#n\na\t1.5\t4\nb\t2.5\t5\n"
    with pytest.raises(ClopError, match="each declared as weights"):
        load(weighed, name="t.tab", labels=labels)
    for key, expected in (("n", [4, 5]), ("w", [3, 7])):
        assert load(weighed, name="t.tab", labels=labels, weights=key).weights.tolist() == expected


def test_the_command_line(tmp_path, capsys):
    path, saved = str(tmp_path / "t.csv"), str(tmp_path / "m.clop")
    pd.DataFrame(X).add_prefix("x").assign(y=y, w=TIMES).to_csv(path, index=False)
    reading = [path, "--target", "y", "--weights", "w"]
    assert main(["train", *reading, "--model", "logistic", "--out", saved]) == 0
    close(load_model(saved).W, train(logistic, data(X, y, weights=TIMES))[1].W)
    assert main(["predict", saved, *reading]) == main(["rank", *reading, "--model", "lasso"]) == 0
    assert main(["rank", *reading]) == 1 and "does not use --weights" in capsys.readouterr().err
    assert main(["cv", *reading, "--model", "perceptron"]) == 1 and "--no-weights" in capsys.readouterr().err
