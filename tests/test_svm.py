"""Every route of the solver, against cvxopt, LIBSVM and the optimality conditions."""

import _thread
import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm
from synthetic import fitted, planted, regression, thinned

from clop import *
from clop.numerics.svm import kernel_rows, routes

KERNELS = [
    "degree=1",
    "degree=3;coef0=0.5",
    "degree=0;gamma=0.2",
    "degree=2;gamma=0.05",
    "degree=0;gamma=0.5;kernel=exponential",
]


def kernel_matrix(model, A, B):
    distances = model.gamma and cdist(A, B, "euclidean" if model.kernel == "exponential" else "sqeuclidean")
    return (model.coef0 + A @ B.T) ** model.degree * np.exp(-model.gamma * distances)


def assert_optimal(model, X, y, form=np.array):
    outputs, trained = train(model, data(form(X), y))
    sign, a = 2.0 * y - 1, np.zeros(len(y))
    a[trained.support] = trained.alpha * sign[trained.support]
    f = kernel_matrix(model, X, X[trained.support]) @ trained.alpha + trained.b0
    slack = 1 - sign * f - model.shrinkage * a
    assert a.min() >= 0 and a.max() <= model.C and abs(a @ sign) <= 1e-7 * a.sum()
    assert slack[a < model.C].max(initial=0) < 2e-5 and slack[a > 0].min() > -2e-5
    np.testing.assert_allclose([outputs.X[:, 0], test(trained, data(X)).X[:, 0]], [f, f], atol=1e-5)


@given(
    st.integers(0, 10**6),
    st.integers(4, 50),
    st.sampled_from(KERNELS),
    st.sampled_from(["shrinkage=0.001", "shrinkage=2", "shrinkage=0;C=0.05", "shrinkage=0;C=30", "shrinkage=0.1;C=1"]),
)
def test_our_solver_and_cvxopt_agree(seed, rows, kernel, penalty):
    X, y = planted(rows, 5, share=0.4, shift=1, seed=seed)
    model = svc(kernel, penalty)
    assert_optimal(model, X, y)
    ours, theirs = (train(model.replace(optimizer=name), data(X, y))[0].X for name in ("auto", "cvxopt"))
    np.testing.assert_allclose(ours, theirs, atol=2e-4)


@pytest.mark.parametrize("penalty", ["shrinkage=0.5", "shrinkage=0;C=1"])
@pytest.mark.parametrize(
    ("kernel", "rows", "width", "density"),
    [
        (KERNELS[0], 300, 400, 1),
        (KERNELS[0], 3000, 20, 1),
        (KERNELS[0], 700, 1500, 0.02),
        (KERNELS[0], 5200, 1500, 0.01),
        (KERNELS[2], 400, 8, 1),
        (KERNELS[2], 3000, 8, 1),
        (KERNELS[3], 1500, 8, 1),
        (KERNELS[4], 1500, 8, 1),
        ("degree=0;gamma=0.01", 1500, 60, 1),
        ("degree=0;gamma=0.002", 1300, 450, 1),
        ("degree=0;gamma=0.1", 2600, 100, 0.05),
    ],
)
def test_larger_problems_are_optimal(kernel, rows, width, density, penalty, monkeypatch):
    monkeypatch.setattr(kernel_rows, "CACHE_BYTES", 7 << 20)  # so that rows are evicted
    X, y = planted(rows, width, shift=1)
    assert_optimal(svc(kernel, penalty), thinned(X, density), y, np.array if density == 1 else sparse.csr_array)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("rows", [40, 700])
def test_hard_margin(kernel, rows):
    X, y = planted(rows, 4, shift=5)
    assert_optimal(svc(kernel, "shrinkage=0"), X, y)


@pytest.mark.parametrize("options", ["degree=1", "optimizer=cvxopt", "degree=2"])
@pytest.mark.parametrize("rows", [40, 800])
def test_hard_margin_on_overlapping_classes_is_an_error(options, rows):
    X, y = planted(min(rows, 100) if "cvxopt" in options else rows, 2, shift=0.2, useful=2)
    with pytest.raises(ClopError, match="cannot be separated.*shrinkage"):
        fitted(svc(options, "shrinkage=0"), X, y)


def test_awkward_scales():
    X, y = planted(200, 5, shift=0.5)
    plain = train(svc, data(X, y))[0].X
    np.testing.assert_allclose(train(svc, data(X + 1e6, y))[0].X, plain, atol=1e-5)
    np.testing.assert_allclose(train(svc, data(X * 1e4, y))[0].X, plain, atol=1e-3)
    assert_optimal(svc("degree=0;gamma=0.1"), np.vstack([X, X]), np.append(y, 1 - y))
    assert predict(
        fitted(svc("degree=3"), [[1, 99999], [2, 99999]], [0, 1]), data([[1, 99999], [2, 99999]])
    ).tolist() == [0, 1]
    with pytest.raises(ClopError, match="overflows"):
        fitted(svc("degree=9"), X * 1e40, y)


def test_a_crawling_solver_says_so(monkeypatch):
    monkeypatch.setattr(routes, "RESCUE_ROWS", 0)
    monkeypatch.setattr(routes, "INTERIOR_ROWS", 0)
    with pytest.raises(ClopError, match="too slowly"):
        fitted(svc("degree=0;gamma=0.01;shrinkage=0;C=1e9"), *planted(100, 2, shift=0.1, useful=2))


def test_against_libsvm():
    X, y = planted(150, 6, share=0.25, shift=1)
    ours = fitted(svc("degree=0;gamma=0.1;shrinkage=0;C=2;balance"), X, y)
    theirs = svm.SVC(C=2, gamma=0.1, class_weight="balanced", tol=1e-8).fit(X, y)
    np.testing.assert_allclose(test(ours, data(X + 0.3)).X[:, 0], theirs.decision_function(X + 0.3), atol=1e-4)
    assert ours.support.tolist() == sorted(theirs.support_) and np.array_equal(ours.Xsv, X[ours.support])


@pytest.mark.parametrize("rows", [80, 1400])
def test_regression_and_one_class_against_libsvm(rows):
    X, y = regression(rows, 4)
    for model, peer in (
        (svr("degree=0;gamma=0.3;C=3;epsilon=0.2"), svm.SVR(gamma=0.3, C=3, epsilon=0.2, tol=1e-7)),
        (svr("C=0.1"), svm.SVR(kernel="linear", C=0.1, tol=1e-7)),
        (svr("degree=0;gamma=0.3;nu=0.4"), svm.NuSVR(gamma=0.3, nu=0.4, tol=1e-7)),
    ):
        np.testing.assert_allclose(predict(fitted(model, X, y), data(X)), peer.fit(X, y).predict(X), atol=3e-4)
    theirs = svm.OneClassSVM(gamma=0.3, nu=0.2, tol=1e-7).fit(X).decision_function(X)
    np.testing.assert_allclose(train(one_class_svm("gamma=0.3;nu=0.2"), data(X))[0].X[:, 0], theirs, atol=1e-4)


@pytest.mark.parametrize("learner", [svc, kridge, klogistic, knn, svr])
def test_a_precomputed_kernel_equals_its_formula_also_in_folds(learner):
    X, y = planted(40, 4)
    model = learner(KERNELS[3])
    given_kernel = cv(gridsel(learner("kernel=precomputed"))) if learner is svc else cv(learner("kernel=precomputed"))
    ours, theirs = train(given_kernel, data(kernel_matrix(model, X, X), y))[0], train(cv(model), data(X, y))[0]
    np.testing.assert_allclose(ours.pooled().X, theirs.pooled().X, atol=1e-4)


@pytest.mark.parametrize("options", ["shrinkage=0", "shrinkage=0.5", "degree=0;gamma=0.05;shrinkage=0.1"])
def test_the_bounds_hold_against_real_leave_one_out(options):
    d = data(*planted(80, 3, shift=5 if options == "shrinkage=0" else 2))
    trained, error = train(svc(options), d)[1], loss(train(cv(svc(options), folds=np.inf), d)[0], "class_loss")
    assert error <= trained.sv_bound < 0.6 and error <= trained.radius_margin_bound(d) < np.inf


def test_radius_and_margin_on_a_line():
    d = data([[-4.0], [0], [1], [6]], [0, 0, 1, 1])
    trained = train(svc("shrinkage=0"), d)[1]
    assert trained.margin == pytest.approx(0.5, rel=1e-5) and trained.sv_bound == 0.5
    assert trained.radius_margin_bound(d) == pytest.approx(4 * 5**2 * 2**2 / 4, rel=1e-5)
    with pytest.raises(ClopError, match="only for C=Inf"):
        train(svc("C=1"), d)[1].radius_margin_bound(d)


def test_nonlinear_weights_are_the_change_in_the_objective():
    X, y = planted(30, 5)
    trained = fitted(svc(KERNELS[3]), X, y)
    rest = [np.delete(trained.Xsv, j, axis=1) for j in range(5)]
    c = np.array([trained.alpha @ kernel_matrix(trained, Z, Z) @ trained.alpha for Z in rest])
    np.testing.assert_allclose(get_w(trained), c.max() - c, atol=1e-9)


@pytest.fixture
def interruptible():
    """A process started in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_the_solver(interruptible):
    d, model = data(*planted(20_000, 10, shift=0.1)), svc("degree=0;gamma=0.3;shrinkage=0;C=1000")
    train(model.replace(C=1), d[:1500])
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        train(model, d)


@pytest.mark.parametrize(("rows", "width", "degree"), [(40, 100, 1), (200, 300, 2), (120, 4, 1)])
def test_a_ridge_lost_in_a_huge_kernel_leaves_the_hard_margin(rows, width, degree):
    X, y = planted(rows, width, shift=4)
    model = svc(degree=degree, coef0=0)
    np.testing.assert_allclose(
        train(model, data(X * 1e7, y))[0].X, train(model.replace(shrinkage=0), data(X, y))[0].X, atol=1e-4
    )
