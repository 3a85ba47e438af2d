"""Kernels and the SVM family beside a column of an awkward scale. All the data is synthetic.

The references never form a Gram matrix from norms: scipy's cdist, exact fractions, or a primal on rescaled columns.
"""

import _thread
import signal
import threading
from fractions import Fraction

import cvxopt
import numpy as np
import pytest
from exact_arithmetic import solve_exactly
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from scipy.spatial.distance import cdist, pdist
from sklearn import svm
from synthetic import fitted, thinned

from clop import *
from clop.numerics.kernels import Kernel
from clop.numerics.svm import interior_point, newton, working_set

COLUMNS = {
    "income": lambda x: np.exp(11 + x),
    "seconds": lambda x: 1.7e9 + 1e7 * x,
    "milliseconds": lambda x: 1.7e12 + 1e10 * x,
    "one minute": lambda x: 1.7e9 + 10 * x,
    "code": lambda x: np.where(np.arange(len(x)) % 20 == 3, -999999, x),
    "abundance": lambda x: 1e-240 * np.exp(x),
    "huge": lambda x: 1e160 * x,
}
SQUARABLE = [kind for kind in COLUMNS if kind != "huge"]
FORMS = [np.array, sparse.csr_array]
exactly = np.vectorize(Fraction, otypes=[object])


def table(kind, rows=80, width=4, density=1.0, seed=0):
    """Features whose column 2 is of this kind, and a real target that depends on the first three."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    X[:, 3:] = thinned(X[:, 3:], density, seed)
    target = X[:, :3] @ [1, 0.7, 0.5] + 0.5 * random.normal(size=rows)
    X[:, 2] = COLUMNS[kind](X[:, 2]) if kind else X[:, 2]
    return X, target


def outputs(model, X, y=None, form=np.array):
    """The trained model and its outputs, which must be the same from training as from testing."""
    d = data(form(X), y)
    at_training, trained = train(model, d)
    at_testing = test(trained, d).X[:, 0]
    np.testing.assert_allclose(at_training.X[:, 0], at_testing, atol=1e-5, rtol=1e-7)
    return trained, at_testing


def gaussian(A, B, gamma, exponential=False):
    return np.exp(-gamma * cdist(A, B, "euclidean" if exponential else "sqeuclidean"))


def rescaled(X):
    """Centred columns near 1 and a column of ones; and what the first were divided by."""
    centred = X - np.median(X, axis=0)
    scales = np.maximum(np.quantile(np.abs(centred), 0.9, axis=0), 1)
    return np.column_stack([centred / scales, np.ones(len(X))]), scales


def primal_outputs(X, target, loss):
    """By cvxopt, over the weights of the rescaled columns, the bias and a slack for each example."""
    (Z, scales), rows, slack = rescaled(X), len(X), -np.eye(len(X))
    if loss == "tube":
        G, limits = np.block([[Z, slack], [-Z, slack]]), np.concatenate([0.1 + target, 0.1 - target])
    else:
        G, limits = np.hstack([-target[:, None] * Z, slack]), -np.ones(rows)
    G, limits = np.vstack([G, np.hstack([0 * Z, slack])]), np.append(limits, np.zeros(rows))
    is_squared = loss == "squared hinge"
    P = np.diag(np.concatenate([(1 / scales) ** 2, [0], np.full(rows, 1000.0 * is_squared)]))
    costs = np.append(np.zeros(Z.shape[1]), np.full(rows, 1.0 - is_squared))
    options = {"show_progress": False, "abstol": 1e-10, "reltol": 1e-11}
    found = cvxopt.solvers.qp(*map(cvxopt.matrix, (P, costs, G, limits)), options=options)
    return Z @ np.ravel(found["x"])[: Z.shape[1]]


def exact_squared_hinge(features, penalties, y, shrinkage, guess):
    """The weights and outputs in fractions. The guess only names the support vectors, and is itself checked."""
    Z, inside = np.column_stack([features, exactly(np.ones(len(y)))]), y * guess < 1 + 1e-6
    normal = Z[inside].T @ Z[inside] + np.diag([Fraction(shrinkage) * p for p in (*penalties, 0)])
    weights = solve_exactly(normal, Z[inside].T @ exactly(y[inside]))
    values = (Z @ weights).astype(float)
    assert np.abs(y * values - 1)[(y * values < 1) != inside].max(initial=0) < 1e-6
    return weights[:-1], values


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(-240, 160), st.sampled_from([0, 1e2, 1e6]), st.sampled_from(FORMS))
def test_default_svc_is_the_exact_optimum_at_any_scale_and_offset(seed, power, offset, form):
    X, target = table(None, 30, seed=seed)
    y = np.sign(target - np.median(target))
    X[:, 2] = (X[:, 2] + offset) * 10.0**power
    X, y = np.vstack([X, X[:5]]), np.append(y, -y[:5])  # so that the classes overlap
    ours = outputs(svc, X, y, form)[1]
    np.testing.assert_allclose(ours, exact_squared_hinge(exactly(X), [1] * 4, y, 0.001, ours)[1], atol=1e-5)


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("exponential", [False, True])
@pytest.mark.parametrize(("form", "width"), [(np.array, 4), (sparse.csr_array, 60)])
def test_kernel_values(kind, exponential, form, width):
    X = table(kind, width=width, density=0.03)[0]
    X = np.vstack([X, X + 1e-7 * (np.arange(width) == 0)])
    kernel, expected = Kernel(degree=0, gamma=0.2, exponential=exponential), gaussian(X, X, 0.2, exponential)
    np.testing.assert_allclose(kernel.matrix(form(X)), expected, atol=1e-11, rtol=0)
    np.testing.assert_allclose(kernel.between(form(X[:9]), form(X)), expected[:9], atol=1e-11, rtol=0)
    np.testing.assert_allclose(kernel.expand(form(X), form(X), X[:, 0]), expected @ X[:, 0], atol=1e-9, rtol=0)


@pytest.mark.parametrize("kind", SQUARABLE)
def test_automatic_gamma_is_one_over_the_median(kind):
    X = table(kind, width=60, density=0.03)[0]
    for form in FORMS:
        gamma = fitted(one_class_svm, form(X)).chosen_gamma
        assert gamma * np.median(pdist(X, "sqeuclidean")) == pytest.approx(1, rel=1e-10)


@pytest.mark.parametrize(("factor", "size"), [(1e160, "large"), (1e-240, "small")])
def test_a_gamma_beyond_double_precision_is_an_error_whose_mend_works(factor, size):
    X = table(None)[0]
    with pytest.raises(ClopError, match=f"too {size}.*standardize"):
        fitted(one_class_svm, X * factor)
    mended = chain([standardize, one_class_svm])
    np.testing.assert_allclose(outputs(mended, X * factor)[1], outputs(mended, X)[1], atol=1e-4)


@pytest.mark.parametrize(("kind", "rows"), [*((kind, 100) for kind in COLUMNS), ("code", 1300), ("income", 700)])
def test_gaussian_machines_against_libsvm_on_exact_distances(kind, rows):
    X, target = table(kind, rows)
    K = gaussian(X, X, 0.2)
    for model, peer, y in (
        (svc("degree=0;gamma=0.2;C=10;shrinkage=0"), svm.SVC(C=10), np.sign(target)),
        (svr("degree=0;gamma=0.2"), svm.SVR(), target),
        (one_class_svm("gamma=0.2;nu=0.1"), svm.OneClassSVM(nu=0.1), None),
    ):
        peer.set_params(kernel="precomputed", tol=1e-7).fit(K, y)
        expected = getattr(peer, "decision_function", peer.predict)(K)
        np.testing.assert_allclose(outputs(model, X, y)[1], expected, atol=1e-4)


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(("form", "width"), [(np.array, 4), (sparse.csr_array, 90)])
def test_linear_machines_against_the_rescaled_primal(kind, form, width):
    X, target = table(kind, 61, width, density=0.05 if width > 4 else 1)
    for model, loss, y in (
        (svc, "squared hinge", np.sign(target)),
        (svc("shrinkage=0;C=1"), "hinge", np.sign(target)),
        (svr, "tube", target),
    ):
        np.testing.assert_allclose(outputs(model, X, y, form)[1], primal_outputs(X, y, loss), atol=1e-4, rtol=1e-4)


def test_a_start_and_an_end_time_that_differ_by_a_second():
    X, target = table("milliseconds")
    X[:, 0], y = X[:, 2] + 1000 * X[:, 0], np.sign(target)
    ours = outputs(svc, X, y)[1]
    np.testing.assert_allclose(ours, exact_squared_hinge(exactly(X), [1] * 4, y, 0.001, ours)[1], atol=1e-5)


def test_many_narrow_columns_go_into_a_gram_matrix_beside_the_wide_ones():
    # A column this wide is not penalised, so its exact size no longer matters.
    X, target = table(None, 60, 1200, density=0.02)
    wide, wider = (X * np.where(np.arange(1200) == 2, factor, 1) for factor in (1e4, 1e160))
    expected = outputs(svc, wide, np.sign(target))[1]
    np.testing.assert_allclose(outputs(svc, wider, np.sign(target), sparse.csr_array)[1], expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["milliseconds", "huge"])
def test_a_wide_column_does_not_change_whether_a_hard_margin_exists(kind):
    X, target = table(kind)
    y = np.sign(X[:, 0] + 0.7 * X[:, 1])
    for model in (svc("shrinkage=0"), l1svm("C=Inf")):
        assert (y * outputs(model, X, y)[1]).min() == pytest.approx(1, abs=1e-5)
        with pytest.raises(ClopError, match="cannot be separated"):
            fitted(model, X, np.sign(target))


@pytest.mark.parametrize(("kind", "shrinkage"), [(None, 1e-13), ("income", 1e-3), ("seconds", 1e-3), ("code", 1e-3)])
def test_a_polynomial_machine_whose_kernel_sums_cancel(kind, shrinkage, tmp_path):
    X, target = table(kind, 120, 3)
    y, (a, b, c) = np.sign(target), exactly(X).T
    trained, ours = outputs(svc(degree=2, shrinkage=shrinkage), X, y)
    # In (1 + x.z)^2 the squares count once and the other terms twice, which halves their penalty.
    features, penalties = (
        np.column_stack([a * a, b * b, c * c, a * b, a * c, b * c, a, b, c]),
        exactly([1] * 3 + [0.5] * 6),
    )
    weights, expected = exact_squared_hinge(features, penalties, y, shrinkage, ours)
    np.testing.assert_allclose(ours, expected, atol=1e-5, rtol=1e-5)
    squares = (weights**2 * penalties).astype(float)
    lost = np.array([squares[own].sum() for own in ([0, 3, 4, 6], [1, 3, 5, 7], [2, 4, 5, 8])])
    np.testing.assert_allclose(get_w(trained), lost - lost.min(), atol=1e-4)
    save_model(trained, tmp_path / "model.clop")
    np.testing.assert_array_equal(test(load_model(tmp_path / "model.clop"), data(X)).X[:, 0], ours)


def test_elimination_around_an_almost_hard_margin_goes_on_when_the_classes_overlap():
    X, target = table(None, 100, 8)
    order = get_fidx(fitted(xrfe(svc("degree=2;shrinkage=1e-13")), X, np.sign(target)))
    assert sorted(order) == list(range(8)) and order[0] == 0


@pytest.mark.parametrize("kind", ["income", "milliseconds", "code", "huge"])
def test_updated_gram_matrices_choose_as_retraining_does(kind):
    X, target = table(kind, 60, 6)
    d, left, dropped = data(X, np.sign(target)), list(range(6)), []
    while left:
        dropped.append(left.pop(np.abs(train(svc, d[:, left])[1].W).argmin()))
    assert get_fidx(train(xrfe(svc()), d)[1]).tolist() == dropped[::-1]
    model = svc("degree=0;gamma=0.2")
    assert model._decisions_toggling(d[:40], d[40:], np.array([0, 2]), np.arange(6)) is None


@pytest.mark.parametrize("kind", COLUMNS)
def test_gaussian_weights_are_the_change_in_the_objective(kind):
    X, target = table(kind, 40)
    trained = fitted(svc("degree=0;gamma=0.2;shrinkage=0.1"), X, np.sign(target))
    rests = [np.delete(trained.Xsv, j, axis=1) for j in range(4)]
    without = np.array([trained.alpha @ gaussian(Z, Z, 0.2) @ trained.alpha for Z in rests])
    np.testing.assert_allclose(get_w(trained), without.max() - without, atol=1e-8)


@pytest.mark.parametrize("unit", [1e-100, 1e-5, 1, 1e9])
@pytest.mark.parametrize("form", FORMS)
def test_a_linear_one_class_machine_is_drawn_against_the_origin(unit, form):
    X = table(None, 200)[0] + 10
    expected = svm.OneClassSVM(kernel="linear", nu=0.1, tol=1e-7).fit(X).coef_[0]
    trained = fitted(one_class_svm("degree=1;gamma=0;coef0=0"), form(X * unit))
    np.testing.assert_allclose(trained.W / unit, expected, rtol=1e-5)


def test_a_linear_one_class_machine_around_the_origin_says_that_it_has_no_boundary():
    with pytest.warns(ClopWarning, match="surround the origin"):
        trained = fitted(one_class_svm("degree=1;gamma=0"), table("code")[0])
    assert not trained.W.any() and trained.b0 == 0


def test_regression_follows_an_offset_in_the_target():
    X, target = table(None)
    np.testing.assert_allclose(outputs(svr, X, target + 1e9)[1] - 1e9, outputs(svr, X, target)[1], atol=1e-5)


def test_nu_is_kept_beside_a_code_in_the_target():
    X, target = table(None, 100)
    near, far = (np.where(np.arange(100) < 2, code, target) for code in (-20, -999999))
    expected = svm.NuSVR(gamma=0.3, nu=0.4, tol=1e-7).fit(X, near).predict(X)  # beyond the tube, distance is immaterial
    np.testing.assert_allclose(outputs(svr("degree=0;gamma=0.3;nu=0.4"), X, far)[1], expected, atol=1e-4)


@pytest.mark.parametrize("factor", [1e-240, 1e160])
def test_a_density_follows_a_change_of_units(factor):
    X = table(None, 40, 3)[0]
    plain, changed = (outputs(svm_density, X * [1, 1, unit])[1] for unit in (1, factor))
    np.testing.assert_allclose(changed * factor, plain, rtol=1e-4)


def test_clusters_are_found_beside_a_code():
    X = np.random.default_rng(0).normal(size=(60, 2)) * 0.2
    X[30:, 0] += 5
    X[50:, 1] = -999999999
    found = predict(fitted(svm_clustering("gamma=0.5"), X), data(X))
    assert found.tolist() == [0] * 30 + [1] * 20 + [2] * 10


@pytest.mark.parametrize("learner", [perceptron, margin_perceptron])
def test_a_perceptron_does_not_take_overflow_for_convergence(learner):
    X, target = table("huge")
    with pytest.raises(ClopError, match="overflows.*standardize"):
        fitted(learner, X, np.sign(target))


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(("rows", "width", "density"), [(80, 4, 1), (150, 400, 0.05)])
def test_l1svm_against_the_rescaled_primal(kind, rows, width, density):
    X, target = table(kind, rows, width, density)
    y, (Z, scales) = np.sign(target), rescaled(X)
    signed, costs = y[:, None] * Z, np.append(1 / scales, 0)
    least = optimize.linprog(
        [*costs, *costs, *np.ones(rows)], -np.hstack([signed, -signed, np.eye(rows)]), -np.ones(rows)
    )
    trained, ours = outputs(l1svm, X, y, sparse.csr_array)
    assert np.abs(trained.W).sum() + np.maximum(1 - y * ours, 0).sum() == pytest.approx(least.fun, rel=1e-6)


def test_l1svm_with_no_useful_feature_gives_the_larger_class():
    trained = fitted(l1svm, table(None, 10)[0] * 1e-240, [1] * 7 + [-1] * 3)
    assert not trained.W.any() and trained.b0 == 1


def test_ctrl_c_is_heard_while_the_linear_programme_runs(monkeypatch):
    released, timed_out = threading.Event(), []

    def deaf_solver(*_, **__):
        _thread.interrupt_main()
        timed_out.append(not released.wait(5))

    monkeypatch.setattr(optimize, "linprog", deaf_solver)
    X, target = table(None)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fitted(l1svm, X, np.sign(target))
        assert threading.active_count() > 1 and not timed_out
    finally:
        released.set()
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("stamped", [False, True])
def test_raw_word_counts_are_solved_by_coordinate_descent_alone(stamped, monkeypatch):
    random = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, 4001)
    counts = random.multinomial(random.integers(10, 150, 1500), frequencies / frequencies.sum())
    counts[:30] = counts[30:60]  # records that were entered twice, some with another label
    X, y = sparse.csr_array(counts * 1.0), np.sign(counts @ random.normal(size=4000) + 5 * random.normal(size=1500))
    if stamped:
        stamps = COLUMNS["seconds"](random.normal(size=(1500, 1)))
        stamps[:30] = stamps[30:60]  # rows that differ only in stamp and label are left to the interior point
        X = sparse.hstack([X, stamps], format="csr")
    with monkeypatch.context() as without:
        for method in (newton, working_set, interior_point):
            without.delattr(method, "solve")
        trained, ours = outputs(svc, X, y, sparse.csr_array)
    alpha, centred = np.bincount(trained.support, trained.alpha, 1500), X.toarray() - X.mean(axis=0)
    np.testing.assert_allclose(np.maximum(1 - y * ours, 0), 0.001 * y * alpha, atol=2e-6)
    assert (np.abs(trained.W - alpha @ centred) <= 1e-7 * np.abs(alpha) @ np.abs(centred) + 1e-9).all()
