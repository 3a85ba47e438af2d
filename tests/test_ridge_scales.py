"""Ridge, logistic and 1-norm learners on columns of any scale. The data is synthetic unless a test says otherwise.

The references are worked out in decimal arithmetic, with enough digits that nothing is lost.
"""

import decimal
import itertools
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import Lasso, LogisticRegression
from synthetic import fitted

from clop import *
from clop.numerics import logistic as logistic_solver
from clop.numerics import one_norm, ridge_regression, ridge_routes

FORMS = [np.array, sparse.csr_array]
SHAPES = {"tall": (30, 6), "wide": (12, 20)}


def with_code(X, columns):
    X[np.ix_([1, 4, 7], columns)] = -999999
    return X[:, -2:].T


# Each gives the last two columns.
COLUMNS = {
    "ordinary": lambda X, a, b: (a, b),
    "income": lambda X, a, b: (a, np.exp(11 + b)),
    "seconds": lambda X, a, b: (a, 1.7e9 + 1e7 * b),
    "milliseconds": lambda X, a, b: (a, 1.7e12 + 1e10 * b),
    "start and end": lambda X, a, b: (1.7e12 + 1e10 * b + 1e4 * a, 1.7e12 + 1e10 * b),
    "code": lambda X, a, b: with_code(X, [-1]),
    "rows of codes": lambda X, a, b: with_code(X, range(X.shape[1])),
    "tiny": lambda X, a, b: (a, 1e-240 * b),
    "huge": lambda X, a, b: (a, 1e160 * b),
    "huge and tiny": lambda X, a, b: (1e-240 * a, 1e160 * b),
    "repeated": lambda X, a, b: (1e20 * b, 1e20 * b),
}


def table(kind, rows, width, seed=0):
    """The target follows the first two columns, and the last before it is distorted."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    y = X[:, 0] + 0.7 * X[:, 1] + 0.3 * X[:, -1] + 0.5 * random.normal(size=rows)
    X[:, -2:] = np.column_stack(COLUMNS[kind](X, X[:, -2], X[:, -1]))
    return X, y


@pytest.fixture(autouse=True, scope="module")
def many_digits():
    with decimal.localcontext() as context:
        context.prec = 420  # a square of 1e160 beside 1, and a hundred to spare
        yield


exact = np.vectorize(Decimal, otypes=[object])


def solved(A, side):
    system = np.column_stack([A, side])
    for j in range(len(A)):
        pivot = j + np.argmax(abs(system[j:, j]))
        system[[j, pivot]] = system[[pivot, j]]
        row = system[j] / system[j, j]
        system -= np.outer(system[:, j], row)
        system[j] = row
    return system[:, -1]


def exact_ridge(X, y, new, shrinkage, free_bias, degree=1):
    """The outputs at `new` for the kernel (1 + x.z)^degree."""
    X, y, new, ones = exact(X), exact(y), exact(new), exact(np.ones((len(y), 1)))
    system = (1 + X @ X.T) ** degree + exact(shrinkage * np.eye(len(y)))
    between = (1 + new @ X.T) ** degree
    if not free_bias:
        return (between @ solved(system, y)).astype(float)
    solution = solved(np.block([[system, ones], [ones.T, 0 * ones[:1]]]), np.append(y, Decimal(0)))
    return (between @ solution[:-1] + solution[-1]).astype(float)


def newton_step(trained, X, y, shrinkage, penalty="l2", logistic=True):
    """How far an exact Newton step would move the outputs, and each column's slope after it.

    With a 1-norm penalty the step keeps the signs. The outputs are the optimum's if it is short and, for that penalty,
    no slope is above the shrinkage.
    """
    Z, w = exact(np.column_stack([X, np.ones(len(X))])), exact(np.append(trained.W, trained.b0))
    outputs, ridge = Z @ w, exact(np.append(np.full(X.shape[1], float(shrinkage)), 0))
    predicted = np.array([1 / (1 + (-max(min(f, 9000), -9000) * Decimal(1)).exp()) for f in outputs])
    residuals = exact(1.0 * y) - (predicted if logistic else outputs)
    bend = predicted * (1 - predicted) if logistic else exact(np.ones(len(y)))
    on = np.append(trained.W != 0, True) | (penalty == "l2")
    hessian = Z.T @ (Z * bend[:, None]) + np.diag(ridge * (penalty == "l2") + Decimal("1e-40"))
    slope = Z.T @ residuals - ridge * (w if penalty == "l2" else np.sign(w))
    change = Z[:, on] @ solved(hessian[on][:, on], slope[on])
    moved = (abs(change) / np.maximum(1, abs(outputs))).astype(float).max()
    return moved, (Z.T @ (residuals - bend * change)).astype(float)


def close(ours, theirs, tol=1e-6):
    np.testing.assert_allclose(ours, theirs, rtol=tol, atol=tol)


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("learner", [kridge, lssvm])
def test_ridge_is_exact(kind, shape, learner):
    (X, y), new = table(kind, *SHAPES[shape]), table(kind, *SHAPES[shape], seed=1)[0][8:]
    for model in (learner(shrinkage=0.5), learner()):
        models = [fitted(model, form(X), y) for form in FORMS]
        expected = exact_ridge(X, y, new, models[0].chosen_shrinkage, learner is lssvm)
        for trained in models:
            close(predict(trained, new), expected)


@given(
    seed=st.integers(0, 10**6),
    exponents=st.lists(st.sampled_from([-240, -20, -3, 0, 0, 0, 2, 5, 9, 13, 40, 160]), min_size=1, max_size=14),
    offset=st.sampled_from([0, 3, 1000]),
    shrinkage=st.sampled_from([1e-6, 1, 1e6]),
    form=st.sampled_from(FORMS),
    learner=st.sampled_from([kridge, lssvm]),
)
def test_ridge_is_exact_for_any_units(seed, exponents, offset, shrinkage, form, learner):
    random = np.random.default_rng(seed)
    X, y = (random.normal(size=(13, len(exponents))) + offset) * 10.0 ** np.array(exponents), random.normal(size=10)
    trained = fitted(learner(shrinkage=shrinkage), form(X[:10]), y)
    close(predict(trained, X), exact_ridge(X[:10], y, X, shrinkage, learner is lssvm))


@pytest.mark.parametrize(
    ("kind", "size"), [*itertools.product(["milliseconds", "rows of codes", "huge and tiny"], [1, 2]), ("lone code", 1)]
)
@pytest.mark.parametrize("width", [4, 14])
@pytest.mark.parametrize("learner", [kridge, lssvm])
def test_leaving_out_equals_refitting(kind, width, learner, size):
    X, y = table("ordinary" if kind == "lone code" else kind, 10, width)
    if kind == "lone code":
        X[3, -1] = -999999
    groups, candidates = np.arange(10) // size, [0.1, 10]
    trained = fitted(learner(shrinkage=candidates), X, y, groups=groups if size > 1 else None)
    folds = [groups == group for group in np.unique(groups)]
    errors = [
        np.mean([(exact_ridge(X[~out], y[~out], X[out], s, learner is lssvm) - y[out]) ** 2 for out in folds])
        for s in candidates
    ]
    assert trained.chosen_shrinkage == candidates[np.argmin(errors)]
    close(trained.mse_loo, min(errors))


@pytest.mark.parametrize("kind", ["income", "milliseconds", "code"])
@pytest.mark.parametrize("learner", [kridge, lssvm])
def test_polynomial_ridge_is_exact(kind, learner):
    (X, y), new = table(kind, 25, 4), table(kind, 14, 4, seed=1)[0][8:]
    trained = fitted(learner("coef0=1;degree=2;shrinkage=0.5"), X, y)
    close(predict(trained, new), exact_ridge(X, y, new, 0.5, learner is lssvm, degree=2))


@pytest.mark.parametrize("learner", [kridge, lssvm, klogistic])
@pytest.mark.parametrize("shrinkage", [1, None])
def test_a_kernel_that_hides_columns_is_refused_with_advice_that_works(learner, shrinkage):
    X, y = table("income", 150, 50)
    model, d = learner("coef0=1;degree=2", shrinkage=shrinkage), data(X, y > 0)
    with pytest.raises(ClopError, match="put standardize first"):
        train(model, d)
    assert ber(train(chain([standardize, model]), d)[0]) < 0.2


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", FORMS)
def test_logistic_is_at_its_optimum(kind, shape, form):
    X, y = table(kind, *SHAPES[shape])
    trained = fitted(logistic("shrinkage=0.5"), form(X), y > 0)
    assert newton_step(trained, X, y > 0, 0.5)[0] < 1e-5
    close(fitted(klogistic("shrinkage=0.5"), form(X), y > 0).W, trained.W)


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", [lasso("shrinkage=0.5"), logistic("penalty=l1;shrinkage=0.5")], ids=repr)
def test_one_norm_is_at_its_optimum(kind, shape, form, model):
    X, y = table(kind, *SHAPES[shape])
    y = y > 0 if model.name == "logistic" else y
    moved, slopes = newton_step(fitted(model, form(X), y), X, y, 0.5, "l1", model.name == "logistic")
    assert moved < 1e-5 and np.abs(slopes).max() < 0.5 + 1e-5


@pytest.mark.parametrize("kind", [*COLUMNS, "lone code", "telling income"])
@pytest.mark.parametrize("model", [kridge(), lssvm(), lasso(), klogistic(), logistic("penalty=l1")], ids=repr)
def test_automatic_shrinkages_keep_the_narrow_columns(kind, model):
    X, y = table(kind if kind in COLUMNS else "ordinary", 600, 6)
    if kind == "lone code":
        X[3, -1] = -999999
    if kind == "telling income":
        X[:, 0] = 6e4 + 2e4 * X[:, 0]
    if kind == "rows of codes":  # whose only linear fit is with weights that sum to about 0
        y = y - 2 * X[:, 2] * (X[:, 2] > -999)
    y = y > 0 if "logistic" in model.name else y
    ours, plain = (
        loss(test(fitted(learner, X[:300], y[:300]), data(X[300:], y[300:])))
        for learner in (model, model.replace(shrinkage=1))
    )
    assert ours < 1.2 * plain


def large_sparse_table(kind, rows=900, width=1200):
    X, y = table(kind, rows, width)
    X[:, 2:-2] *= np.random.default_rng(2).random((rows, width - 4)) < 0.01
    return X, y


@pytest.mark.parametrize("kind", ["milliseconds", "start and end", "code", "huge and tiny", "repeated"])
@pytest.mark.parametrize("model", [kridge("shrinkage=1"), lssvm("shrinkage=1"), logistic()], ids=repr)
def test_conjugate_gradients_keep_the_digits_of_sparse_data(kind, model, monkeypatch):
    X, y = large_sparse_table(kind, 400, 150)
    d = data(sparse.csr_array(X), y > 0)
    for solver in (ridge_regression, logistic_solver):
        monkeypatch.setattr(solver, "affordable_steps", lambda Z: 0)
    factorised = train(model, d)[0].X
    for solver in (ridge_regression, logistic_solver):
        monkeypatch.setattr(solver, "affordable_steps", lambda Z: 1000)
        monkeypatch.delattr(solver, "by_factorising")
    monkeypatch.setattr(ridge_routes, "affordable_steps", lambda Z: 1000)
    close(train(model, d)[0].X, factorised, 1e-5)


@pytest.mark.parametrize("kind", ["milliseconds", "rows of codes", "huge and tiny", "repeated"])
def test_toggling_a_feature_equals_exact_retraining(kind):
    X, y = table(kind, 24, 5)
    d, subset = data(X, y), {1, 4}
    quick = kridge("shrinkage=0.5")._decisions_toggling(d[:18], d[18:], np.array(sorted(subset)), np.arange(5))
    assert (quick is None) == (kind == "repeated")  # the wrapper then retrains
    for j, decisions in enumerate([] if quick is None else quick):
        columns = sorted(subset ^ {j})
        close(decisions, exact_ridge(X[:18, columns], y[:18], X[18:, columns], 0.5, False))


@pytest.mark.parametrize("model", [kridge(), kridge("shrinkage=1")], ids=repr)
def test_elimination_sees_past_a_timestamp(model):
    assert set(get_fidx(fitted(xrfe(model, f_max=2), *table("milliseconds", 100, 6)))) == {0, 1}


@pytest.mark.parametrize("unit", [1e-240, 1e160])
@pytest.mark.parametrize("model", [kridge("coef0=0;shrinkage=0"), lssvm("shrinkage=0"), lasso()], ids=repr)
def test_units_of_the_whole_table_or_of_the_target_change_nothing(unit, model):
    X, y = table("ordinary", 40, 4)
    expected = predict(fitted(model, X, y), X)
    close(predict(fitted(model, X * unit, y), X * unit), expected)
    close(predict(fitted(model, X, y * unit), X) / unit, expected)


@pytest.mark.parametrize("kind", ["milliseconds", "huge and tiny"])
def test_unpenalised_logistic_has_no_hidden_ridge(kind):
    (plain, y), X = table("ordinary", 200, 5), table(kind, 200, 5)[0]
    expected = (
        LogisticRegression(alpha=1e-14, solver="newton-cholesky", tol=1e-12).fit(plain, y > 0).decision_function(plain)
    )
    close(train(logistic("shrinkage=0"), data(X, y > 0))[0].X[:, 0], expected)


@pytest.mark.parametrize(
    "model", [kridge(), lssvm(), kridge("degree=0;gamma=0.1"), lssvm("degree=0;gamma=[]")], ids=repr
)
def test_classes_that_share_a_spectrum_are_fitted_as_if_alone(model):
    X, y = table("ordinary", 40, 5)
    classes = np.digitize(y, [-0.5, 0.5])
    alone = [train(model, data(X, classes == k))[0].X for k in range(3)]
    close(train(model, data(X, classes))[0].X, np.hstack(alone))


@pytest.mark.parametrize("unit", [1e-240, 1e160])
@pytest.mark.parametrize("learner", [lssvm, klogistic])
def test_a_shrinkage_that_no_double_holds_is_refused_with_advice_that_works(unit, learner):
    X, y = table("ordinary", 40, 4)
    with pytest.raises(ClopError, match="put standardize first"):
        train(learner, data(X * unit, y > 0))
    close(*(train(chain([standardize, learner]), data(X * factor, y > 0))[0].X for factor in (unit, 1)))


def test_the_active_set_method_is_the_lasso(monkeypatch):
    monkeypatch.setattr(one_norm, "_GRAM_ROUNDS", 0)
    X, y = table("ordinary", 30, 60)
    close(fitted(lasso("shrinkage=0.3"), X, y).W, Lasso(0.01, tol=1e-14, max_iter=10**5).fit(X, y).coef_)


def test_the_automatic_penalty_on_standardised_columns():
    X, y = table("ordinary", 50, 8)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    close(fitted(lasso, X, y).chosen_shrinkage, 0.05 * np.abs(X.T @ y).max())


@pytest.mark.parametrize("distort", [lambda f: f * 1e160, lambda f: f * 1e-240, lambda f: f + 1e6])
def test_calibration_ignores_the_units_of_decision_values(distort):
    X, y = table("ordinary", 100, 3)
    plain, moved = (calibrated()._curve(values, y > 0, np.ones(len(y)), 1) for values in (X[:, 0], distort(X[:, 0])))
    close(moved[0] * distort(X[:, 0]) + moved[1], plain[0] * X[:, 0] + plain[1])


@pytest.mark.parametrize("rows", [60, 300])
@pytest.mark.parametrize("shrinkage", [1, 1e-4])
def test_gaussian_klogistic_is_logistic_regression_on_the_kernels_root(rows, shrinkage):
    X, y = table("code", rows, 3)
    values, vectors = np.linalg.eigh(np.exp(-0.3 * ((X[:, None] - X) ** 2).sum(axis=2)))
    root = vectors * np.sqrt(values.clip(0))
    peer = LogisticRegression(alpha=shrinkage, solver="newton-cholesky", tol=1e-13).fit(root, y > 0)
    trained = fitted(klogistic("degree=0;gamma=0.3", shrinkage=shrinkage), X, y > 0)
    close(predict_proba(trained, X), peer.predict_proba(root))


def test_linear_klogistic_needs_no_kernel_matrix(monkeypatch):
    """On real digits, and on synthetic sparse data that is large enough to be validated by folds."""
    monkeypatch.delattr(logistic_solver.KernelSpace, "__init__")
    digits, labels = load_digits(return_X_y=True)
    X, y = large_sparse_table("milliseconds")
    for d in (data(digits, labels == 8), data(sparse.csr_array(X), y > 0)):
        ours, plain = (loss(test(train(m, d[:600])[1], d[600:]), "class_loss") for m in (klogistic, logistic))
        assert ours < plain + 0.02


@pytest.mark.parametrize("group_size", [None, 2, 10])
@pytest.mark.parametrize("shape", [(30, 6), (30, 40)])
@pytest.mark.parametrize("options", ["", "shrinkage=1", "degree=2", "degree=0;gamma=[]", "gamma=0.1;shrinkage=1"])
@pytest.mark.parametrize("machine", [kridge, lssvm])
def test_classes_fitted_together_learn_what_each_learns_alone(machine, options, shape, group_size):
    X = np.random.default_rng(0).normal(size=shape)
    classes = np.digitize(X[:, 0] + X[:, 1], [-0.5, 0.5])
    groups = np.arange(len(X)) // group_size if group_size else None
    together = train(machine(options), data(X, classes, groups=groups))[1]
    for k in range(3):
        shared, alone = together[k].learned, train(machine(options), data(X, classes == k, groups=groups))[1].learned
        assert set(shared) == set(alone)
        for name in set(alone) - {"target"}:
            np.testing.assert_allclose(shared[name], alone[name], rtol=1e-7, atol=1e-10, err_msg=name)
