"""Routes that only larger inputs take, each against the plain way. All data is synthetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

from clop import *
from clop.filters.moment_tests import anova_test, student_test
from clop.numerics.arrays import best_first
from clop.numerics.svm import linear_programme, programmes
from clop.numerics.tails.glance import Glance
from clop.numerics.tallies import Tallies


@pytest.fixture(autouse=True)
def two_threads():
    """The other tests have one."""
    import scipy.linalg  # noqa: F401

    with threadpool_limits(2):
        yield


def two_classes(rows, width):
    random = np.random.default_rng(rows + width)
    X = random.normal(size=(rows, width))
    return X, np.sign(X[:, :4].sum(axis=1) + random.normal(size=rows))


@pytest.mark.parametrize("freedom", [1, 2, 4, 10, 60, 3000, 10**6])
@pytest.mark.parametrize("rank", [1, 2, 3, 19, 200])
def test_interpolated_pvalues_are_scipys(rank, freedom):
    F = np.append(np.random.default_rng(0).exponential(3, 5000), [0, 1e-30, 1e6, 1e30, np.inf])
    np.testing.assert_allclose(
        anova_test(F, np.array([rank]), np.array([freedom])), stats.f.sf(F, rank, freedom), 1e-11
    )
    assert (student_test(F, np.array([0])) == 1).all()


@given(st.integers(0, 1000), st.sampled_from([1, 5, 700, np.inf]))
def test_best_first_is_a_stable_sort(seed, count):
    random = np.random.default_rng(seed)
    scores = random.choice([-np.inf, -2, -0.0, 0.0, 1e-300, 1, 1e300], 1000) * (
        1 + random.integers(seed % 4 + 1, size=1000) * 3e-16
    )
    assert best_first(scores, count).tolist() == np.argsort(-scores, kind="stable")[: int(min(count, 1000))].tolist()


@given(st.integers(3, 80))
def test_a_glance_misses_no_lump_and_has_scipys_moments(rows):
    random, codes = np.random.default_rng(rows), np.arange(rows) % 2
    X = random.normal(size=(rows, 12))
    for step in range(1, 7):
        X[::step, step] = X[random.permutation(rows)[: rows // 4 + 1], step + 5] = 0.5
    means = np.array([X[codes == k].mean(axis=0) for k in (0, 1)])
    glance = Glance.at(X, codes, means)
    assert glance.may_be_lumpy[Tallies.of(X).is_lumpy].all() and glance.may_be_lumpy[0] == (rows <= 5)
    residuals = X[:, 0] - means[codes, 0]
    assert glance.shape.kurtosis[0] == pytest.approx(stats.kurtosis(residuals, fisher=False))
    assert glance.shape.skewness[0] == pytest.approx(stats.skew(residuals), abs=1e-9)


@pytest.mark.parametrize("sizes", [(10, 10, 10, 10), (4, 12, 44), (30, 8, 25, 3, 60)])
def test_shared_shuffles_give_the_permutation_tail(sizes):
    from clop.numerics.tails.shared_shuffles import shallow_tails

    random, y = np.random.default_rng(1), np.repeat(np.arange(len(sizes)), sizes)
    X = np.exp(random.normal(size=(len(y), 60)) * np.linspace(0.5, 3, 60) + np.outer(y == 1, np.linspace(2, 0, 60)))
    X[:, ::3] = np.floor(X[:, ::3])
    Z = (X - X.mean(axis=0)) / np.linalg.norm(X - X.mean(axis=0), axis=0)

    def share(labels):
        return sum(((labels == k) @ Z) ** 2 / size for k, size in enumerate(sizes))

    true = (share(random.permuted(np.tile(y, (100_000, 1)), axis=1)) >= share(y) * (1 - 1e-9)).mean(axis=0)
    found = shallow_tails(Tallies.of(X), np.array(sizes), share(y))
    assert not np.isnan(found[true > 0.01]).any() and np.isnan(found[true < 0.001]).all()
    errors = np.log(found / np.maximum(true, 1e-9))[~np.isnan(found)]
    assert np.abs(errors).max() < 0.45 and abs(errors.mean()) < 0.05


@pytest.mark.parametrize(("rows", "width", "repeats"), [(400, 60, False), (50, 600, False), (50, 300, True)])
@pytest.mark.parametrize("C", [0.05, 100])
def test_dense_one_norm_machines_reach_the_primals_vertex(rows, width, repeats, C, monkeypatch):
    X, y = two_classes(rows, width)
    X = np.hstack([X, X]) if repeats else X
    if not repeats and C > 1:
        monkeypatch.setattr(linear_programme, "_by_highs", None)
    signed = y[:, None] * np.column_stack([X, np.ones(rows)])
    costs = np.concatenate([*[np.append(np.ones(X.shape[1]), 0)] * 2, np.full(rows, C)])
    least = optimize.linprog(costs, -np.hstack([signed, -signed, np.eye(rows)]), -np.ones(rows)).fun
    outputs, trained = train(l1svm(C=C), data(X, y))
    assert np.abs(trained.W).sum() + C * np.maximum(1 - y * outputs.X[:, 0], 0).sum() == pytest.approx(least, 1e-7)
    assert np.linalg.matrix_rank(X[:, trained.W != 0]) == np.count_nonzero(trained.W) < rows


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("epsilon", [None, 0.001])
def test_a_density_from_working_sets_is_the_whole_programmes(width, epsilon, monkeypatch):
    d = data(np.exp(two_classes(200, 4)[0][:, :width] / 2))
    monkeypatch.setattr(programmes, "_FIRST_SET", 30)
    grown = train(svm_density(epsilon=epsilon), d)[0].X
    monkeypatch.setattr(programmes, "_FIRST_SET", 200)
    np.testing.assert_allclose(grown, train(svm_density(epsilon=epsilon), d)[0].X, atol=2e-3 * grown.max())


def test_clusters_are_the_parts_that_segments_join():
    X = two_classes(70, 4)[0][:, :2]
    trained = train(svm_clustering(gamma=6), data(X))[1]
    inside, machine = trained.inside, trained.machine
    ranked, is_linked = np.argsort(cdist(inside, inside)), np.zeros((len(inside),) * 2, dtype=bool)
    for partner in (*ranked.T[1:10], *ranked.T[10::3]):
        along = [test(machine, share * inside + (1 - share) * inside[partner]).X for share in np.arange(1, 11) / 11]
        is_linked[np.arange(len(inside)), partner] = np.min(along, axis=0)[:, 0] >= -1e-3 * abs(machine.b0)
    count, parts = connected_components(is_linked, directed=False)
    assert 2 < count == trained.clusters == len(set(zip(parts, trained.cluster, strict=True)))


@pytest.mark.parametrize("rows", [70, 150])
@pytest.mark.parametrize("model", [svc(), svc(shrinkage=0, C=0.3), svr()], ids=repr)
def test_elimination_by_active_sets_is_retraining(rows, model):
    X, y = two_classes(rows, 120)
    d = data(X[: rows // 2], X[: rows // 2, 0] + y[: rows // 2]) if model.name == "svr" else data(X, y)
    trained = train(xrfe(model, div2=0), d)[1]
    for count in (120, 100, 61, 40, 17, 2):
        weights = np.abs(train(model, d[:, trained.ranking[:count]])[1].W)
        assert trained.W[trained.ranking[count - 1]] == pytest.approx(weights[-1], abs=1e-5)
        assert weights[-1] <= weights.min() + 1e-5


@pytest.mark.parametrize(("rows", "width"), [(1500, 20), (1300, 420)])
def test_large_gaussian_machines_are_libsvms(rows, width):
    X, y = two_classes(rows, width)
    K = rbf_kernel(X, gamma=1 / width)
    expected = SVC(kernel="precomputed", C=3, tol=1e-8).fit(K, y).decision_function(K)
    found = train(svc(degree=0, gamma=1 / width, shrinkage=0, C=3), data(X, y))[0].X[:, 0]
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_linear_svr_on_many_features_is_libsvms():
    X, y = two_classes(320, 260)
    X, y = X / 30, X[:, 0] + y
    expected = SVR(kernel="linear", tol=1e-8).fit(X, y).predict(X)
    np.testing.assert_allclose(train(svr, data(X, y))[0].X[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("blocks", [1, 3])
def test_multisurf_on_many_rows_is_its_definition(blocks, monkeypatch):
    X, y = two_classes(403, 9)
    monkeypatch.setattr("clop.numerics.neighbours.BLOCK_CELLS", 403**2 // 4 // blocks + 1)
    Z, expected = (X - X.min(axis=0)) / np.ptp(X, axis=0), 0
    for i, distances in enumerate(cdist(Z, Z, "cityblock")):
        others = np.arange(403) != i
        near = others & (distances < distances[others].mean() - distances[others].std() / 2)
        for sign, chosen in ((1, near & (y != y[i])), (-1, near & (y == y[i]))):
            expected += sign * np.abs(Z[chosen] - Z[i]).sum(axis=0) / max(chosen.sum(), 1) / 403
    np.testing.assert_allclose(get_w(train(multisurf, data(X, y))[1]), expected, atol=1e-12)


@pytest.mark.parametrize("sizes", [(20, 20, 20), (6, 20, 34), (40, 40, 40)])
@pytest.mark.parametrize("codes", [1, 2])
@pytest.mark.parametrize("shift", [2.4, 3.4])
def test_a_code_such_as_999999_leaves_the_tail_right(sizes, codes, shift):
    """All shuffles that put it into a smallest class nearly tie, and the other values decide among them."""
    random, y = np.random.default_rng(0), np.repeat(np.arange(3), sizes)
    x = random.normal(size=len(y))
    x += shift / np.sqrt(sizes[0] * (1 - sizes[0] / len(y))) * (y == 0) - (np.bincount(y, x) / sizes)[y]
    X = np.tile(x[:, None], 4)
    X[:codes] = [1e3, 1e4, 999_999, 1e7]

    def between(labels):
        return sum(((labels == k) @ X) ** 2 / size for k, size in enumerate(sizes))

    shuffles = random.permuted(np.tile(y.astype(np.int8), (150_000, 1)), axis=1)
    true = (between(shuffles) >= between(y) * (1 - 1e-13)).mean(axis=0)
    found = get_pval(train(Ftest, data(X, y))[1])
    assert (found < 2 * true + 2e-5).all() and (true < 2 * found + 2e-5).all()


def test_of_equal_columns_the_last_is_eliminated_first():
    X, y = two_classes(72, 30)
    ranking = train(xrfe(svc(shrinkage=0, C=1), div2=0), data(np.hstack([X, X[:, :11]]), y))[1].ranking
    place = np.argsort(ranking)
    assert (place[:11] < place[30:]).all()


def test_relieff_takes_values_too_small_to_invert():
    X, y = two_classes(40, 6)
    tiny, plain = (get_w(train(relieff, data(X * unit, y))[1]) for unit in (1e-310, 1))
    np.testing.assert_allclose(tiny, plain, atol=1e-9)
