"""A memory-mapped matrix gives what its copy gives, and is not copied. The data is synthetic."""

import tracemalloc

import numpy as np
import pytest

from clop import *
from clop.core.registry import BUILT_IN
from clop.numerics import lazy_matrix

UNIVARIATE = [cls for cls in BUILT_IN.values() if issubclass(cls, Filter) and cls.tags.streams]
TRANSFORMS = [
    normalize(),
    normalize("center"),
    standardize(),
    shift_n_scale(),
    take_sqrt(),
    take_log(),
    take_log("offset=9"),
    binarize(),
    tfidf(),
    impute(),
]


def mapped(folder, rows, width, dtype=np.float32, gaps=0):
    random, y = np.random.default_rng(0), np.arange(rows) % 3 == 0
    X = 2 * random.standard_normal((rows, width), dtype=np.float32).clip(-4, 4)
    X[:, :5] += 2 * y[:, None]
    X[:, 7] = 3
    X.flat[random.integers(X.size, size=gaps)] = np.nan
    np.save(folder / "X.npy", X.astype(dtype))
    return np.load(folder / "X.npy", mmap_mode="r"), y


@pytest.fixture
def all_is_out_of_core(monkeypatch):
    monkeypatch.setattr(lazy_matrix, "HELD_CELLS", 10)


def assert_same_folds(model, X, y, **design):
    ours, theirs = (train(cv(model, folds=2), data(own, y, **design))[1] for own in (X, np.array(X)))
    for a, b in zip(ours.members(), theirs.members(), strict=True):
        np.testing.assert_array_equal(get_fidx(a), get_fidx(b))
        np.testing.assert_allclose(test(a, data(X)).X, test(b, data(np.array(X))).X, atol=1e-9)


@pytest.mark.usefixtures("all_is_out_of_core")
@pytest.mark.parametrize("ranker", UNIVARIATE, ids=lambda cls: cls.__name__)
def test_every_univariate_filter_reads_a_fold_as_it_reads_its_copy(ranker, tmp_path):
    assert_same_folds(chain([ranker(f_max=4), naive]), *mapped(tmp_path, 60, 40))


@pytest.mark.usefixtures("all_is_out_of_core")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize("transform", TRANSFORMS, ids=repr)
def test_transforms_give_what_they_give_of_a_copy(transform, dtype, tmp_path):
    X, y = mapped(tmp_path, 60, 40, dtype)
    assert_same_folds(chain([transform, Ttest(f_max=9), transform, relief(f_max=4), naive]), X, y)
    outputs = train(transform, data(X, y))[0]
    assert type(outputs.X) is np.ndarray and type(outputs[:30].X) is np.ndarray
    np.testing.assert_allclose(outputs.X, train(transform, data(np.array(X), y))[0].X, atol=1e-12)


@pytest.mark.usefixtures("all_is_out_of_core")
@pytest.mark.parametrize(
    "design", [{}, {"groups": np.arange(60) // 3}, {"covariates": np.sin(np.arange(60))}], ids=list
)
def test_missing_values_and_designs(design, tmp_path):
    X, y = mapped(tmp_path, 60, 40, gaps=30)
    assert_same_folds(chain([standardize, significance(f_max=9), impute, svc]), X, y, **design)
    assert_same_folds(chain([impute, normalize, gridsel(param(chain([s2n, naive]), "f_max", [2, 9]))]), X, y, **design)


@pytest.mark.parametrize("first", [[], [normalize, standardize]], ids=["plain", "transformed"])
def test_cross_validation_does_not_copy_it(first, tmp_path):
    X, y = mapped(tmp_path, 1500, 40_000)
    tracemalloc.start()
    outputs = train(cv(chain([*first, s2n("f_max=5"), naive]), folds=2), data(X, y))[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ber(outputs) < 0.2 and peak < X.nbytes / 2  # a fold's copy alone would be that


def test_a_subset_is_no_copy(tmp_path):
    X, y = mapped(tmp_path, 200, 25_000)
    tracemalloc.start()
    part = data(X, y)[:190, 1:]
    assert "190 x 24,999 dense" in repr(part) and tracemalloc.get_traced_memory()[1] < X.nbytes / 4
    tracemalloc.stop()
    np.testing.assert_array_equal(part.X, X[:190, 1:])
