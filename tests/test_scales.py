"""No wrong number from any object, whatever the scale of a column. A new object is tested by existing.

All data is synthetic. For one object: pytest tests/test_scales.py -k svc
"""

import faulthandler
import sys
from decimal import Decimal, localcontext
from functools import partial

import numpy as np
import pytest
from exact_arithmetic import solve_exactly
from scipy import sparse
from test_catalogue import NAMES, UNIVARIATE, example

from clop import *
from clop.interop.hard_columns import HARDSHIPS, TRAINING_ROWS, ordinary_sample
from clop.interop.scale_laws import faults_on_hard_columns, find_law, results

pytestmark = pytest.mark.filterwarnings("ignore::clop.core.errors.ClopWarning")

# Settings that take another route through the arithmetic than the defaults do.
VARIANTS = [
    *(f"{name}('degree=0;gamma=[]')" for name in ("svc", "svr", "kridge", "klogistic", "lssvm", "one_class_svm")),
    "one_class_svm('degree=1;gamma=0')",
    "Ttest('eqvar=0')",
    "chi2('binning=width')",
    "mrmr('criterion=F')",
    "probe(Pearson, 'p_num=400')",
    "probe(moderated_t, 'p_num=400')",
    "probe(relieff, 'p_num=40')",
    "knn('k=3')",
    "standardize('center=0')",
    "normalize('center=1')",
]
NARROW, MOSTLY_EMPTY = 4, 36  # columns; sparse data takes routes of its own only if it is mostly zeros


def model_called(name):
    return parse(name) if name in VARIANTS else example(name)


@pytest.fixture(autouse=True)
def a_hang_ends_the_run():
    """With a traceback. No signal could stop a compiled loop."""
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


def targets_of(model):
    """Those that its members take too."""
    return [t for t in model.tags.accepted_targets if all(t in targets_of(part) for part in model.members())]


def assert_no_faults(model, sample):
    faults = list(faults_on_hard_columns(model, sample))
    assert not faults, "\n".join(map(str, faults))


def only_retrains(name, target):
    """For more classes a search or a committee just runs its members more often, and those are tested alone."""
    return (
        target == "many"
        and name in NAMES
        and example(name).members()
        and not name.startswith(("one_vs", "probe", "bias"))
    )


CASES = [
    (name, target)
    for name in NAMES + VARIANTS
    for target in targets_of(model_called(name))
    if not only_retrains(name, target)
]


def takes_gaps(model):
    return model.tags.fills_missing or (isinstance(model, Filter) and model.tags.tolerates_missing)


@pytest.mark.parametrize(("name", "target"), CASES)
def test_hard_columns(name, target):
    assert_no_faults(model_called(name), ordinary_sample(target, MOSTLY_EMPTY if target == "two" else NARROW))


@pytest.mark.parametrize(("name", "target"), [case for case in CASES if takes_gaps(model_called(case[0]))])
def test_hard_columns_with_missing_values(name, target):
    assert_no_faults(model_called(name), ordinary_sample(target, NARROW, gaps=True))


# An object that lost a law on ordinary values would no longer be held to it, so the laws themselves are pinned.
COUNT_ZEROS = ["TP", "Zfilter"]
UNIT_FREE = [name for name in UNIVARIATE if name not in (*COUNT_ZEROS, "moderated_t")] + [
    *(["relieff", "multisurf", "mrmr", "jmi", "cmim", "fcbf", "cfs", "group_correlation", "probe", "rffs"]),
    *(["standardize", "impute", "naive", "tree", "rf", "extra_trees", "logitboost"]),
]
LAWS = [
    *((name, "column", change) for name in UNIT_FREE for change in ("unit", "offset")),
    *((name, "column", "unit") for name in (*COUNT_ZEROS, "gs")),
    *((name, "column", "offset") for name in ("moderated_t", "relief", "knn", "zarbi", "pc_extract")),
    *((name, "matrix", "unit") for name in ("moderated_t", "relief", "knn", "zarbi", "pc_extract", "normalize")),
    ("shift_n_scale", "matrix", "unit"),
]


@pytest.mark.parametrize(("name", "place", "change"), LAWS)
def test_the_laws_that_the_mathematics_gives_are_found(name, place, change):
    assert find_law(example(name), ordinary_sample("two", NARROW), place, change)


# Where no change of units makes a column ordinary: the definitions, in arithmetic of 400 digits.


def extended(values):
    return np.vectorize(Decimal, otypes=[object])(np.asarray(values, dtype=float))


def mean(X):
    return X.sum(axis=0) / len(X)


def squares(X):
    return ((X - mean(X)) ** 2).sum(axis=0)


def root(values):
    with localcontext(prec=30):
        return np.sqrt(values)


def deviation(X):
    return root(squares(X) / len(X))


def squared_distances(A, B):
    return ((A[:, None] - B) ** 2).sum(axis=2)


def nearest_first(distances):
    return np.argsort(distances, axis=1, kind="stable")


def exact_s2n(X, y, _):
    return 2 * abs(mean(X[y > 0]) - mean(X[y < 0])) / (deviation(X[y > 0]) + deviation(X[y < 0]))


def exact_pearson(X, y, _):
    return abs((y - mean(y)) @ X) / root(squares(X) * squares(y))


def exact_relief(X, y, _):
    misses = hits = 0
    for i, order in enumerate(nearest_first(squared_distances(X, X))):
        others = order[order != i]
        misses = misses + abs(X[others[y[others] != y[i]][:4]] - X[i]).sum(axis=0)
        hits = hits + abs(X[others[y[others] == y[i]][:4]] - X[i]).sum(axis=0)
    return misses / hits


def exact_naive(X, y, new):
    high, low = X[y > 0], X[y < 0]
    W = (mean(high) - mean(low)) / (squares(high) + squares(low)) * (len(X) - 2)
    return (new - (mean(high) + mean(low)) / 2) @ W + Decimal(np.log(len(high) / len(low)))


def exact_zarbi(X, y, new):
    high, low = X[y > 0], X[y < 0]
    spread = deviation(high) + deviation(low)
    return (new - (mean(high) + mean(low)) / 2) @ ((mean(high) - mean(low)) / (spread + np.median(spread)))


def exact_knn(X, y, new):
    return y[nearest_first(squared_distances(new, X))[:, :3]].sum(axis=1) / 3


def exact_linear_ridge(X, y, new):
    X, new = (np.column_stack([rows, extended(np.ones(len(rows)))]) for rows in (X, new))
    return new @ solve_exactly(X.T @ X + extended(np.eye(X.shape[1])), X.T @ y)


def exact_gaussian_ridge(X, y, new):
    K = np.exp(-squared_distances(new, X).astype(float) / 4)
    return K @ np.linalg.solve(K[: len(X)] + np.eye(len(X)), y.astype(float))


DEFINITIONS = {
    "s2n": exact_s2n,
    "Pearson": exact_pearson,
    "relief": exact_relief,
    "standardize": lambda X, y, new: (new - mean(X)) / deviation(X),
    "normalize": lambda X, y, new: new / root((new**2).sum(axis=1))[:, None],
    "naive": exact_naive,
    "zarbi": exact_zarbi,
    "knn('k=3')": exact_knn,
    "kridge('shrinkage=1')": exact_linear_ridge,
    "kridge('degree=0;gamma=0.25;shrinkage=1')": exact_gaussian_ridge,
}
ON_FEATURES = [hardship for hardship in HARDSHIPS if hardship.place != "target"]
each_hardship = pytest.mark.parametrize("hardship", ON_FEATURES, ids=lambda hardship: hardship.name)


def hard_sample(hardship, target="two"):
    return ordinary_sample(target, NARROW).changed(hardship.place, hardship.make)


@each_hardship
@pytest.mark.parametrize("name", DEFINITIONS)
def test_definitions_in_extended_precision(name, hardship):
    sample = hard_sample(hardship)
    X, y = extended(sample.X), extended(2 * sample.y - 1)
    with localcontext(prec=400):
        expected = np.array(DEFINITIONS[name](X[:TRAINING_ROWS], y[:TRAINING_ROWS], X), dtype=float)
    for is_sparse in (False, True):
        try:
            found = results(parse(name), sample, is_sparse)
        except ClopError:
            assert name.startswith("kridge") and not hardship.squares_exist  # its kernel is made of them
        else:
            found = found.ravel()[: expected.size].reshape(expected.shape)  # without a filter's p-values
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6 * np.abs(expected).max())


@each_hardship
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("rows", [TRAINING_ROWS, NARROW])
def test_no_principal_component_is_lost(hardship, form, rows):
    X = hard_sample(hardship).X[1 : 1 + rows]
    outputs, trained = train(pc_extract, data(form(X)))
    identity = np.eye(min(NARROW, rows - 1))
    # Orthonormal directions that give orthonormal outputs are the singular vectors.
    np.testing.assert_allclose(trained.directions.T @ trained.directions, identity, atol=1e-6)
    np.testing.assert_allclose(outputs.X.T @ outputs.X, identity, atol=1e-5)


@pytest.mark.parametrize("model", [tree, extra_trees("units=3")])
@pytest.mark.parametrize("empty_columns", [0, 20])
@pytest.mark.parametrize(
    "values",
    [
        1.7e12 + np.arange(60) // 2 * 86_400_000 + np.arange(60) % 2,  # pairs of events, a millisecond apart
        10.0 ** np.linspace(-240, 160, 60),
        np.append(-np.finfo(float).max, 1 + np.arange(59) * 2.0**-52),  # a code for "no data", and adjacent doubles
    ],
    ids=["bursts", "400 decades", "last digits"],
)
def test_trees_tell_all_distinct_values_apart(model, empty_columns, values):
    d = data(np.column_stack([values, np.zeros((60, empty_columns))]), np.arange(60) % 2)
    np.testing.assert_array_equal(train(model, d)[0].X[:, 0], d.y)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("day", [86_400_000, 2.0**530])
def test_narrow_features_decide_between_equally_distant_dates(form, day):
    X = np.zeros((5, 30))
    X[:, :2] = [[day, 0.5], [3 * day, 0.3], [day, 0.2], [3 * day, 0.4], [2 * day, 0.1]]
    trained = train(knn, data(form(X[:4]), [0.5, 1.5, 2.5, 3.5]))[1]
    assert test(trained, data(form(X[4:]))).X.tolist() == [[2.5]]


@pytest.mark.parametrize("pair", [[12345.6, 12345.8], [12345.8, 12345.6]])
def test_a_second_look_keeps_the_ties_of_decimals(pair):
    trained = train(knn, data(np.array([*pair, 0, -500])[:, None], [0.5, 1.5, 2.5, 3.5]))[1]
    assert test(trained, data([[12345.7]])).X.tolist() == [[0.5]]


def test_gram_schmidt_finds_the_duration_between_two_timestamps():
    random = np.random.default_rng(0)
    start, duration = 1.7e9 + random.integers(0, 10**7, 50), random.integers(1, 600, 50)
    d = data(np.column_stack([start, start + duration, random.normal(size=50)]), duration, task="regression")
    trained = train(gs("f_max=2"), d)[1]
    assert sorted(get_fidx(trained)) == [0, 1] and abs(get_w(trained)[get_fidx(trained)[1]]) == pytest.approx(1)


@pytest.mark.parametrize("model", [s2n, Pearson, variance, moderated_t, relief, standardize, pc_extract, naive, knn])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_huge_constant_is_a_constant(model, is_sparse):
    sample = ordinary_sample("two", NARROW)
    small, huge = (sample.changed("column", partial(np.full_like, fill_value=value)) for value in (1, 1e160))
    np.testing.assert_allclose(results(model(), huge, is_sparse), results(model(), small), atol=1e-12)


def test_variances_that_underflow_still_rank():
    X = np.array([[1, 3, 2], [-1, -3, -2]]) * 1e-240
    assert train(variance, data(X))[1].ranking.tolist() == [1, 2, 0]


@pytest.mark.parametrize("unit", [1e-240, 1e160])
def test_measures_of_a_real_target_follow_its_unit(unit):
    X, y = ordinary_sample("real", NARROW)
    plain, hard = (train(knn("k=3"), data(X, y * factor))[0] for factor in (1, unit))
    assert loss(hard, "rmse") / unit == pytest.approx(loss(plain, "rmse"))
    assert loss(hard, "squared_corr") == pytest.approx(loss(plain, "squared_corr"))
    with pytest.raises(ClopError, match="use the loss 'rmse'"):
        train(forward(knn), data(X, y * unit))
    chosen = [get_fidx(train(forward(knn, "loss=rmse"), data(X, y * factor))[1]).tolist() for factor in (1, unit)]
    assert chosen[0] == chosen[1]


@pytest.mark.parametrize("unit", [0.1, 2, 1e-240])
def test_the_tail_of_counts_is_the_same_in_any_unit(unit):
    y = 1 * (np.arange(200) < 20)
    X = np.random.default_rng(0).poisson(0.2 + y[:, None], (200, 30))
    plain, other = (get_pval(train(Ttest, data(X * factor, y))[1]) for factor in (1, unit))
    assert (plain > 2 * get_pval(train(Ttest("null=table"), data(X, y))[1])).any()
    np.testing.assert_allclose(other, plain, rtol=1e-6)
