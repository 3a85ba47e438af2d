import numpy as np
import pytest
from scipy import optimize, sparse, stats
from sklearn import datasets, linear_model, neighbors, svm
from sklearn import ensemble as forests
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import adjusted_rand_score
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from synthetic import fitted, folds_of, planted, regression, thinned, values

from clop import *

FORMS = [np.array, sparse.csr_array]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def decisions(model, X, y, new):
    return test(fitted(model, X, y), data(new)).X.squeeze()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(40, 150), (700, 20), (600, 900)])
def test_lasso_and_logistic(form, shape):
    X, y = planted(*shape, share=0.3, shift=1)
    X = thinned(X + 0.5 * X[:, :1], 0.1 if shape[1] == 900 else 0.8)
    ours, theirs = (
        fitted(lasso("shrinkage=2"), form(X), y),
        linear_model.Lasso(2 / len(y), tol=1e-12, max_iter=10**5).fit(X, 2 * y - 1),
    )
    np.testing.assert_allclose([*ours.W, ours.b0], [*theirs.coef_, theirs.intercept_], atol=1e-5)
    assert (
        set(get_fidx(ours))
        == set(np.flatnonzero(theirs.coef_))
        == set(get_fidx(fitted(embedded(lasso("shrinkage=2")), X, y)))
    )
    ours = fitted(logistic("shrinkage=0.5;balance"), form(X), y)
    theirs = linear_model.LogisticRegression(alpha=0.5, class_weight="balanced", solver="newton-cg", tol=1e-10).fit(
        X, y
    )
    np.testing.assert_allclose(predict_proba(ours, data(X)), theirs.predict_proba(X), atol=1e-5)
    ours = fitted(logistic("penalty=l1;shrinkage=1.5"), form(X), y)
    residual = y - predict_proba(ours, data(X))[:, 1]
    assert np.abs(X.T @ residual).max() <= 1.5 + 1e-5 and abs(residual.sum()) < 1e-5 and ours.W.any()
    np.testing.assert_allclose((X.T @ residual)[ours.W != 0], 1.5 * np.sign(ours.W[ours.W != 0]), atol=1e-5)


def test_unpenalised_logistic_warns_when_separable():
    with pytest.warns(ClopWarning, match="separable"):
        fitted(logistic("shrinkage=0"), *planted(shift=9))


def test_klogistic():
    X, y = planted(50, 4)
    np.testing.assert_allclose(
        decisions(klogistic("shrinkage=2"), X, y, X),
        2 * linear_model.LogisticRegression(alpha=2, tol=1e-10).fit(X, y).predict_proba(X)[:, 1] - 1,
        atol=1e-5,
    )
    model, grid = klogistic("degree=0;gamma=0.1"), [10, 0.1, 1e-4]
    held_out = [train(cv(model.replace(shrinkage=s), folds=np.inf), data(X, y))[0].pooled().X[:, 0] for s in grid]
    real_loo = [-np.log((1 + (2 * y - 1) * o) / 2).sum() for o in held_out]
    assert fitted(model.replace(shrinkage=grid), X, y).chosen_shrinkage == grid[np.argmin(real_loo)] == 0.1


@pytest.mark.parametrize("width", [5, 60])
def test_kridge_leave_one_out_is_exact(width):
    X, y = regression(30, width)
    grid, peer = [100, 3, 0.01], KernelRidge(kernel="poly", degree=1, gamma=1, coef0=2)
    errors = [
        np.mean(
            [
                (peer.set_params(alpha=s).fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0] - y[i]) ** 2
                for i in range(30)
            ]
        )
        for s in grid
    ]
    trained = fitted(kridge(coef0=2, shrinkage=grid), X, y)
    assert trained.mse_loo == pytest.approx(min(errors)) and trained.chosen_shrinkage == grid[np.argmin(errors)]
    np.testing.assert_allclose(
        predict(trained, data(X + 1)), peer.set_params(alpha=trained.chosen_shrinkage).fit(X, y).predict(X + 1)
    )


def test_kridge_on_large_sparse_data_and_with_balance():
    X, y = planted(700, 900, share=0.25)
    X = thinned(X, 0.01)
    theirs = KernelRidge(alpha=3, kernel="poly", degree=1, gamma=1).fit(X, 2 * y - 1, np.where(y, 2, 2 / 3)).predict(X)
    np.testing.assert_allclose(decisions(kridge("shrinkage=3;balance"), sparse.csr_array(X), y, X), theirs, atol=1e-6)


def test_one_norm_machine_is_the_optimum():
    X, y = planted(30, 3, shift=1)
    trained, sign = fitted(l1svm("C=0.5"), X, y), 2 * y - 1

    def objective(v):
        return np.abs(v[:-1]).sum() + 0.5 * np.maximum(1 - sign * (X @ v[:-1] + v[-1]), 0).sum()

    # By duality, the optimum is the most that sum(a) can be with 0 <= a <= C, a'y = 0 and |X'(a y)| <= 1.
    signed = (X * sign[:, None]).T
    dual = optimize.linprog(-np.ones(30), np.vstack([signed, -signed]), np.ones(6), [sign], [0], (0, 0.5))
    assert objective(np.append(trained.W, trained.b0)) == pytest.approx(-dual.fun)


def test_perceptrons():
    X, y = planted(60, 5, shift=3)
    theirs = linear_model.Perceptron(shuffle=False, tol=None, max_iter=200).fit(X, y)
    for form in FORMS:
        np.testing.assert_allclose(decisions(perceptron, form(X), y, X), theirs.decision_function(X))
    np.testing.assert_allclose(
        decisions(perceptron("kernel=precomputed"), X @ X.T + 1, y, X @ X.T + 1), theirs.decision_function(X)
    )
    widest = svm.LinearSVC(loss="hinge", C=1e4, tol=1e-9, max_iter=10**6).fit(X, y)
    ours = fitted(margin_perceptron, X, y)
    assert (
        0.99 <= np.linalg.norm([*widest.coef_[0], *widest.intercept_]) / np.linalg.norm([*ours.W, ours.b0]) <= 1 + 1e-6
    )
    rings = data(*datasets.make_circles(80, noise=0.03, factor=0.4, random_state=0))
    assert ber(train(kernel_perceptron, rings)[0]) == 0
    with pytest.warns(ClopWarning, match="not converged"):
        train(perceptron, rings)


def test_trees_equal_scikit_learns():
    (X, y), (R, r), new = planted(120, 8, classes=3), regression(120), planted(50, 8, seed=1)[0]
    for model, peer in (
        (tree("depth=3"), DecisionTreeClassifier(max_depth=3, random_state=0)),
        (rf("units=20;mtry=3"), forests.RandomForestClassifier(20, max_features=3, random_state=0, oob_score=True)),
        (extra_trees("units=20;mtry=3"), forests.ExtraTreesClassifier(20, max_features=3, random_state=0)),
    ):
        outputs, trained = train(model, data(X, y))
        np.testing.assert_allclose(predict_proba(trained, data(new)), peer.fit(X, y).predict_proba(new), atol=1e-12)
        np.testing.assert_allclose(get_w(trained), peer.feature_importances_)
        if model.name == "rf":
            np.testing.assert_allclose((outputs.X + 1) / 2, peer.oob_decision_function_, atol=1e-12)
            np.testing.assert_allclose(get_w(fitted(rffs(model), X, y)), peer.feature_importances_)
    np.testing.assert_allclose(decisions(tree, R, r, new), DecisionTreeRegressor(random_state=0).fit(R, r).predict(new))


def test_neural_and_knn_equal_scikit_learns():
    (X, y), new = regression(), regression(seed=1)[0]
    peer = MLPRegressor(
        hidden_layer_sizes=(4,), activation="tanh", solver="lbfgs", alpha=0.1, max_iter=100, random_state=0
    )
    np.testing.assert_allclose(decisions(neural("units=4;shrinkage=0.1"), X, y, new), peer.fit(X, y).predict(new))
    for form in FORMS:
        np.testing.assert_allclose(
            decisions(knn("k=5"), form(X), y, form(new)), neighbors.KNeighborsRegressor(5).fit(X, y).predict(new)
        )
    X, y = planted(60, 8, classes=4)
    assert np.array_equal(predict(fitted(naive, X, y), data(new)), neighbors.NearestCentroid().fit(X, y).predict(new))
    assert np.array_equal(
        predict(fitted(knn, X, y), data(new)), neighbors.KNeighborsClassifier(1).fit(X, y).predict(new)
    )


def test_naive_reads_any_two_values_as_off_and_on():
    X, y = planted()
    np.testing.assert_allclose(train(naive, data(3.0 * (X > 0) - 1, y))[0].X, train(naive, data(X > 0, y))[0].X)


def test_more_classes():
    (X, y), new = planted(120, 6, classes=4), planted(80, 6, seed=1)[0]
    model, peer = svc("shrinkage=0;C=1"), svm.SVC(kernel="linear", tol=1e-6)
    theirs = OneVsRestClassifier(peer).fit(X, y).decision_function(new)
    np.testing.assert_allclose(
        [decisions(model, X, y, new), decisions(one_vs_rest(model), X, y, new)], [theirs] * 2, atol=1e-4
    )
    votes = np.round(OneVsOneClassifier(peer).fit(X, y).decision_function(new))
    np.testing.assert_allclose(np.round(decisions(one_vs_one(model), X, y, new)), 2 * votes - 3)


def test_calibration():
    X, y = planted(300, 5, shift=1)
    model = calibrated(svc("shrinkage=0;C=1"))
    peer = CalibratedClassifierCV(svm.SVC(kernel="linear", tol=1e-8), cv=folds_of(model, data(X, y)), ensemble=False)
    np.testing.assert_allclose(predict_proba(fitted(model, X, y), data(X)), peer.fit(X, y).predict_proba(X), atol=1e-4)
    chance = predict_proba(fitted(model.replace(method="isotonic"), X, y), data(X))
    np.testing.assert_allclose(chance, peer.set_params(method="isotonic").fit(X, y).predict_proba(X), atol=0.01)
    with pytest.raises(ClopError, match="calibrated"):
        predict_proba(fitted(svc, X, y), data(X))


def test_committees():
    (X, y), held_out = planted(200, 10, shift=1), data(*planted(2000, 10, shift=1, seed=1))
    error = {
        name: ber(test(fitted(parse(name), X, y), held_out))
        for name in ("tree", "bagging", "tree(depth=1)", "gentleboost(tree(depth=1), units=20)")
    }
    assert (
        error["bagging"] < error["tree"] - 0.02
        and error["gentleboost(tree(depth=1), units=20)"] < error["tree(depth=1)"] - 0.02
    )
    a, b = decisions(svc, X, y, X), decisions(naive, X, y, X)
    np.testing.assert_allclose(decisions(ensemble([svc, naive], "W=[2 1];b0=3"), X, y, X), 2 * a + b + 3)
    np.testing.assert_allclose(
        decisions(ensemble([svc, naive], "signed_output;b0=0.5"), X, y, X), np.sign(a) + np.sign(b) + 0.5
    )
    both = np.column_stack([a, b])
    np.testing.assert_allclose(
        decisions(ensemble([svc, naive], out_model=zarbi), X, y, X), decisions(zarbi, both, y, both)
    )
    X, y = regression()
    np.testing.assert_allclose(decisions(ensemble([kridge, kridge]), X, y, X), decisions(kridge, X, y, X))


def test_a_tie_goes_to_the_larger_class():
    for y in ([0, 1, 1], [1, 0, 0]):
        assert predict(fitted(knn("k=2"), [[0], [2], [9]], y), data([[1]]))[0] == y[-1]


def test_density_and_clusters():
    x, grid = np.random.default_rng(0).normal(size=(200, 1)), np.linspace(-7, 7, 701)[:, None]
    trained = fitted(svm_density, x)
    density = predict(trained, data(grid))
    assert density.sum() * 0.02 == pytest.approx(1, abs=1e-3) and trained.reached_epsilon <= 0.6 / 200**0.5 + 1e-4
    assert np.abs(density - stats.norm.pdf(grid[:, 0])).max() < 0.1
    for X, y in (
        datasets.make_blobs(150, centers=[[0, 0], [8, 0], [0, 8]], random_state=0),
        datasets.make_moons(200, noise=0.04, random_state=0),
    ):
        assert adjusted_rand_score(y, predict(fitted(svm_clustering, X), data(X))) > 0.95


@pytest.mark.parametrize("form", FORMS)
def test_transforms(form):
    X = np.round(np.abs(thinned(planted(30, 50)[0])) * 5)
    for model, expected in (
        (take_sqrt, np.sqrt(X)),
        (take_log, np.log1p(X)),
        (binarize("threshold=2"), X > 2),
        (tfidf, TfidfTransformer(norm=None).fit_transform(X).toarray()),
    ):
        outputs = train(model, data(form(X)))[0]
        assert sparse.issparse(outputs.X) == (form is not np.array)
        np.testing.assert_allclose(values(outputs), expected)
    components = values(train(pc_extract, data(form(X)))[0])
    assert components.shape == (30, 29)
    np.testing.assert_allclose(np.abs(components) * 29**0.5, np.abs(PCA(29, whiten=True).fit_transform(X)), atol=1e-8)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    for method in ("mean", "median"):
        np.testing.assert_allclose(
            values(train(impute(method=method), data(form(X)))[0]), SimpleImputer(strategy=method).fit_transform(X)
        )


def test_subsample():
    d = data(*planted(share=0.2))
    outputs, trained = train(subsample("p_max=30;balance"), d)
    assert (
        np.bincount(outputs.Y).tolist() == [18, 12] and len(test(trained, d)) == 60 and len(train(trained, d)[0]) == 30
    )
    assert np.array_equal(train(subsample([4, 2]), d)[0].X, d.X[[4, 2]])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(320, 500), (500, 320)])
def test_a_few_components_of_a_large_matrix(form, shape):
    X = thinned(planted(*shape)[0] + 1, 0.1)
    trained = fitted(pc_extract("f_max=3"), form(X))
    np.testing.assert_allclose(trained.W, np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:3])
    np.testing.assert_allclose(np.linalg.norm(test(trained, data(X)).X, axis=0), 1)


def test_members_draw_independently_unless_their_seeds_are_given():
    from sklearn.ensemble import ExtraTreesClassifier

    X, y = planted()

    def draws(model):
        def subsets(trained):
            own = [tuple(trained.idx)] if isinstance(trained, subsample) else []
            return own + [rows for member in trained.members() for rows in subsets(member)]

        return subsets(fitted(model, X, y))

    drawn, given = chain([subsample("p_max=30"), svc]), chain([subsample("p_max=30;seed=0"), svc])
    assert len(set(draws(ensemble([drawn] * 4)))) == len(set(draws(ensemble([ensemble([drawn] * 2)] * 2)))) == 4
    assert set(draws(ensemble([given] * 3))) == set(draws(drawn)) and len(set(draws(ensemble([drawn, given])))) == 2
    assert len({tuple(one.W) for one in fitted(ensemble([from_sklearn(ExtraTreesClassifier(3))] * 3), X, y)}) == 3
    (inner,) = fitted(bagging(ensemble([drawn] * 2), units=1), X, y)
    assert inner[0][0].idx.tolist() != inner[1][0].idx.tolist()


def test_clops_bagging_idiom_on_dexter(challenge):
    D, member = challenge("dexter"), chain([subsample("p_max=150"), s2n("f_max=300"), normalize, svc("shrinkage=0.5")])
    alone, together = (ber(test(train(model, D.train)[1], D.valid)) for model in (member, ensemble([member] * 15)))
    assert together < 0.08 < alone


@pytest.mark.parametrize("out_model", [None, logistic])
def test_an_ensemble_of_subsamples_outputs_every_training_row(out_model):
    d = data(*planted())
    outputs, trained = train(ensemble([chain([subsample("p_max=30"), svc])] * 2 + [naive], out_model=out_model), d)
    np.testing.assert_allclose(outputs.X, test(trained, d).X)
