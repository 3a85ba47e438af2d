"""Properties of every object. A new one is tested by existing."""

import pickle
import pydoc
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from synthetic import levels, planted, regression, thinned, values

import clop
from clop import *
from clop.core.registry import BUILT_IN

GRID = param(chain([s2n, svc]), "f_max", [2, 4])
NEED_ARGUMENTS = {
    "chain": chain([s2n("f_max=4"), normalize, svc]),
    "group": group([svc, naive]),
    "param": GRID,
    "cv": cv(svc),
    "gridsel": gridsel(GRID, folds=3),
    "ensemble": ensemble([svc, naive]),
    "rank_aggregate": rank_aggregate([s2n, relief]),
    "bias": chain([naive, bias]),
    "log_cpm": chain([binarize, log_cpm]),
    "clr": chain([binarize, clr]),
    "gauss_ker": convolve(gauss_ker),
    "exp_ker": convolve(exp_ker),
    "stability_selection": stability_selection(s2n("f_max=3"), repeats=10),
}
QUICKER = {"units": 5, "maxiter": 30, "generations": 3, "population": 5}


def example(name):
    if name in NEED_ARGUMENTS:
        return NEED_ARGUMENTS[name]
    model = BUILT_IN[name]()
    own = {} if "perceptron" in name or isinstance(model, l0) else QUICKER
    return model._changed({path: own[path[-1]] for path, _ in model._leaves() if path[-1] in own})


NAMES = sorted(BUILT_IN)
FILTERS = [name for name in NAMES if issubclass(BUILT_IN[name], Filter)]
UNIVARIATE = [name for name in FILTERS if not BUILT_IN[name].tags.multivariate]


def test_the_catalogue_is_what_is_exported():
    assert set(NAMES) <= set(clop.__all__) <= set(dir(clop))
    assert set(NAMES) <= set(whoisclop())


@pytest.mark.parametrize("name", NAMES)
def test_passes_the_checker(name):
    claims = {"trains", "sparse equals dense", "withstands hard columns", "prints, saves and loads"}
    assert claims <= set(check(example(name)))


@pytest.mark.parametrize("name", NAMES)
def test_help_lists_every_hyperparameter(name):
    text = pydoc.render_doc(BUILT_IN[name], renderer=pydoc.plaintext)
    assert BUILT_IN[name].__doc__
    assert all(f"{field}=" in text for field in default(BUILT_IN[name]))


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_stored_zeros_change_nothing(name, form):
    X, y = planted(40, 9, share=0.4)
    X = np.round(3 * thinned(X, 0.5)) + thinned(X, 0.5) / 7
    stored = form(X + 1e9)
    stored.data[:] = form(X + 1e9).data * 0 + (X.T if form is sparse.csc_array else X).ravel()
    assert stored.nnz == X.size
    ours, dense = (train(example(name), data(matrix, y))[1] for matrix in (stored, X))
    np.testing.assert_allclose(get_w(ours), get_w(dense), rtol=1e-5, atol=1e-9)
    if ours.tags.gives_pvalues:
        np.testing.assert_allclose(get_pval(ours), get_pval(dense), rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in UNIVARIATE if name != "moderated_t"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kind", ["two", "many", "real"])
def test_missing_values_are_left_out_per_feature(name, form, kind):
    model = example(name)
    if kind not in model.tags.accepted_targets or (
        kind == "real" and hasattr(model, "_bins_of")
    ):  # y is binned once, on all rows
        return
    X, y = regression(70, 4) if kind == "real" else planted(70, 4, classes=2 if kind == "two" else 3)
    X = thinned(X, 0.8)
    X[np.random.default_rng(1).random(X.shape) < [0, 0.1, 0.2, 0.05]] = np.nan
    model = model.replace(**{key: value for key, value in (("null", "table"), ("bins", 4)) if key in model.fields()})
    whole = train(model, data(form(X), y))[1]
    for j, column in enumerate(X.T):
        alone = train(model, data(column[~np.isnan(column), None], y[~np.isnan(column)]))[1]
        assert get_w(whole)[j] == pytest.approx(get_w(alone)[0], abs=1e-10)
        if model.tags.gives_pvalues:
            assert get_pval(whole)[j] == pytest.approx(get_pval(alone)[0])


@pytest.mark.parametrize(
    "name", [name for name in UNIVARIATE if BUILT_IN[name].tags.needs_labels and name != "moderated_t"]
)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_probes_in_bulk_score_as_features_do(name, form, missing):
    random, model = np.random.default_rng(0), example(name)
    for X, y in [planted(30, 7), levels(30, 7, classes=3), regression(30, 7)]:
        X = thinned(X, 0.6)
        X[random.random(X.shape) < missing] = np.nan
        d, orders = data(form(X), y), np.array([random.permutation(30) for _ in range(3)])
        if d.target.kind in model.tags.accepted_targets and not (
            name == "Spearman" and missing and d.target.kind == "real"
        ):
            each = [get_w(train(model, data(X, y[order]))[1]) for order in orders]
            np.testing.assert_allclose(model._shuffled_evidence(d, orders), each, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in FILTERS if name not in ("stability_selection",)])
def test_all_constant_and_all_missing_columns(name):
    X, y = planted(20, 4)
    trained = train(example(name), data(np.full((20, 3), 0.1), y))[1]
    assert not get_w(trained).any()
    if example(name).tags.tolerates_missing:
        X[:, 1], X[y == 1, 2] = np.nan, np.nan
        trained = train(example(name), data(X, y))[1]
        assert np.isfinite(get_w(trained)).all() and trained.ranking[-1] == 1
        assert not trained.tags.gives_pvalues or get_pval(trained)[1] == 1


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("ignore::clop.core.errors.ClopWarning")
def test_odd_data_gives_an_answer_or_our_error(name):
    X, y = planted(24, 4)
    tiny, holed = data([[1.0, 2, 0, 4], [3, 1, 0, 4]], [0, 1]), np.where(X > 1.5, np.nan, X)
    kinds = [tiny, data(X[:, :1], y), data(X * 0, y), data(holed, y), data(X), data(X, y * 0), data(X, X[:, 0])]
    kinds += [
        data(np.round(X), y, categorical=[3]),
        data(sparse.csr_array(X * 0), y),
        data(X * 1e30, y),
        data(X * 1e-30, y),
    ]
    answered = 0
    for d in kinds:
        try:
            outputs, trained = train(example(name), d)
        except ClopError as error:
            assert len(str(error)) > 25
        else:
            answered += 1
            if isinstance(outputs, data) and not d.has_missing:
                assert np.isfinite(values(test(trained, d))).all()
    assert answered


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("ignore::clop.core.errors.ClopWarning")
def test_trained_objects_pickle_and_display(name):
    d = data(*planted(30, 9))
    trained = train(example(name), d)[1]
    copy = pickle.loads(pickle.dumps(trained))
    assert copy == trained and copy.is_trained and trained.name in trained._repr_html_()


def test_import_and_the_baseline_load_nothing_heavy():
    script = """
from clop import *
import sys, numpy as np, scipy.sparse
d = data(scipy.sparse.random(300, 2000, 0.02, random_state=0), np.arange(300) % 2)
ber(test(train(chain([s2n('f_max=300'), normalize, svc('shrinkage=0.5')]), d)[1], d))
print(*sys.modules)
"""
    loaded = set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )
    heavy = {
        "numba",
        "pandas",
        "matplotlib",
        "sklearn",
        "joblib",
        "cvxopt",
        "scipy.stats",
        "tqdm",
        "pooch",
        "threadpoolctl",
    }
    assert "clop.compose.chains" in loaded and not heavy & loaded
