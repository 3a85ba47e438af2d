"""The target, the design and the scores each have one owner; data is a value; the surface is small and typed."""

import subprocess
import sys
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_selection import f_regression
from sklearn.linear_model import Ridge
from synthetic import fitted, levels, planted, pvalues, thinned

from clop import *
from clop.core.scores import Scores

X, y = planted(200, 8)
RATINGS = np.clip(np.round(13 + 1.2 * X[:, 5]), 11, 15).astype(int)
AGES = np.repeat(np.arange(20, 70), 4)


@pytest.mark.parametrize(
    "model",
    [
        bagging(svr, units=5),
        ensemble([svr, kridge]),
        chain([Pearson("f_max=2"), svr, bias]),
        chain([forward(f_max=1), svr]),
        gridsel(param(svr, "C", [1, 2])),
        bagging(chain([standardize, from_sklearn(Ridge())]), units=5),
    ],
    ids=lambda model: model.name,
)
def test_a_regressor_settles_the_target_for_the_whole_model(model):
    predicted = predict(fitted(model, X, RATINGS), X)
    assert len(np.unique(predicted)) > 100 and np.sqrt(np.mean((predicted - RATINGS) ** 2)) < 0.5


def test_many_whole_numbers_are_ambiguous_until_something_settles_them():
    for model in (Ftest, kridge, cv(knn), chain([s2n, tree])):
        with pytest.raises(ClopError, match="50 whole numbers.*task='classification' or task='regression'"):
            fitted(model, X, AGES)
    assert train(chain([s2n, naive]), data(X, AGES))[0].decides.classes == tuple(range(20, 70))
    assert train(chain([Ftest, svr]), data(X, AGES))[0].decides.kind == "real"
    assert train(knn, data(X, AGES, task="regression"))[0].decides.kind == "real"
    assert train(standardize, data(X, AGES))[0].shape == X.shape
    assert train(svc, data(X, y + 0.5))[0].decides.classes == (0.5, 1.5)


def test_only_what_a_model_ends_in_settles_it():
    with pytest.raises(ClopError, match="classes or amounts"):
        fitted(chain([xrfe(f_max=3), kridge]), X, AGES)
    assert set(predict(fitted(chain([xrfe(svr, f_max=3), kridge]), X, y), X)) == {0, 1}
    assert train(knn, data(X, pd.Series(AGES).astype("category")))[0].decides.kind == "many"
    assert type(as_sklearn(bagging(svr))).__name__ == "ClopRegressor"
    np.testing.assert_allclose(as_sklearn(Ftest, "regression").fit(X, AGES).scores_, f_regression(X, AGES)[0])


def test_rivals_solve_the_same_problem():
    d = data(X, RATINGS)
    assert compare(kridge, svr, d) == compare(kridge, svr, data(X, RATINGS, task="regression"))
    with pytest.raises(ClopError, match="svr needs a real target"):
        train(gridsel([svr, svc]), d)
    with pytest.raises(ClopError, match="no common loss"):
        loss(train([svr, svc], d)[0])
    with pytest.raises(ClopError, match="classes in one part"):
        concat([data(X, y, task=task) for task in ("regression", "classification")])
    assert concat([data(X[:9], np.arange(9))] * 2).target.kind == "real"


def test_copies_of_a_row_count_once():
    outputs = train(naive, data(X, y))[0]
    copied = train(naive, data(X, y).resampled(np.repeat(np.arange(200), 9)))[0]
    assert error_bar(copied) == pytest.approx(error_bar(outputs), rel=0.2)
    (member,) = fitted(bagging(gridsel(param(knn, "k", [1, 9])), units=1), X, np.arange(200) % 2)
    assert member.scores.min() > 0.35  # the labels are noise


def test_a_declared_target_wins_and_a_guess_binds_no_later_model():
    with pytest.raises(ClopError, match="svr needs a real target"):
        fitted(bagging(svr), X, RATINGS, task="classification")
    selected = train(Pearson("f_max=2"), data(X, RATINGS))[0]
    assert train(svr, selected)[0].decides.kind == "real" and train(svc, selected)[0].decides.kind == "many"
    assert [one.decides.kind for one in train([svr, svc], data(X, RATINGS))[0]] == ["real", "many"]


@given(st.lists(st.integers(0, 199), min_size=1), st.sampled_from([y, RATINGS, AGES, np.array(["b", "a"])[y]]))
def test_a_subset_keeps_what_its_labels_mean(rows, labels):
    d = data(X, labels)
    assert np.array_equal(d[rows].y, d.y[rows]) and np.array_equal(concat([d[rows], d[:3]]).y[: len(rows)], d.y[rows])


def test_a_model_learns_the_classes_that_have_examples():
    d = data(X, np.array(["a", "b", "c"])[np.arange(200) % 3], positive="a")
    outputs = train(svc, d[d.Y != "b"])[0]
    assert outputs.decides.classes == ("c", "a") and outputs.X.shape[1] == 1
    rare = data(X, np.minimum(np.arange(200) // 2, 2))
    assert train(ensemble([chain([subsample("p_max=20"), naive])] * 3), rare)[0].X.shape == (200, 3)


@given(st.lists(st.integers(1, 4), min_size=4, max_size=9), st.booleans(), st.integers(0, 9))
def test_shuffles_and_draws_respect_groups(sizes, varies_within, seed):
    random = np.random.default_rng(seed)
    groups = random.permutation(np.repeat(np.arange(len(sizes)), np.add(sizes, varies_within)))
    labels = np.array([(groups[:i] == g).sum() for i, g in enumerate(groups)]) % 2 if varies_within else groups % 2
    rows = data(np.ones((len(groups), 1)), labels, groups=groups).rows
    design = rows.design

    def by_group(values):
        return [tuple(sorted(values[groups == g])) for g in range(len(sizes))]

    for order in rows.study.shuffles(20, (seed,)):
        if varies_within:
            assert (groups[order] == groups).all() and all(len(set(own)) == 2 for own in by_group(labels[order]))
        else:
            assert Counter(map(frozenset, by_group(labels[order]))) == Counter(map(frozenset, by_group(labels)))
    for drawn in (design.bootstrap(random), design.subsample(0.5, random), design.folds(2, True, (seed,), "cv")):
        assert all(len(set(own)) == 1 for own in by_group(drawn))


class plain_gap(Filter):
    def score(self, X, y):
        return abs(X[y > 0].mean(axis=0) - X[y < 0].mean(axis=0))


@pytest.mark.parametrize("model", [s2n(), Ttest(), aucfs(), chi2(), bns(), TP(), plain_gap()], ids=repr)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_probes_score_as_shuffled_features_would(model, form):
    Z, classes = planted(44, 7, share=0.3)
    Z = thinned(Z, 0.6)
    d = data(form(Z), classes)
    orders = d.rows.study.shuffles(5, (0,))
    each = [get_w(fitted(model, Z, d.Y[order])) for order in orders]
    np.testing.assert_allclose(model._shuffled_evidence(d, orders), each, rtol=1e-9, atol=1e-12)


def test_leave_one_out_takes_linear_memory():
    def peak(rows):
        d = data(*planted(rows, 3))
        tracemalloc.start()
        train(cv(naive, "folds=Inf;store_all=0"), d)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1500) < 6.5 * peak(300)


@pytest.mark.parametrize("ranker", [gs(f_max=3), forward(f_max=1), mrmr(f_max=3), s2n("balance=1")], ids=repr)
def test_probes_go_by_evidence_whatever_the_sign_of_the_score(ranker):
    Z, classes = planted(100, 20, useful=1, shift=-4)
    pval = pvalues(probe(ranker, "pval_max=0.5", p_num=400), Z, classes)
    assert pval[0] < 0.01 < pval[1:].min()


def test_an_fdr_need_not_come_from_pvalues(tmp_path):
    class own_rate(Filter, gives_fdr=True):
        def _measure(self, d):
            return Scores(np.arange(8.0), fdr=np.linspace(0.8, 0.1, 8))

    save_model(fitted(own_rate("fdr_max=0.25"), X, y), tmp_path / "m.clop")
    trained = load_model(tmp_path / "m.clop")
    assert get_fidx(trained).tolist() == [7, 6] and get_table(trained)["fdr"].iloc[0] == pytest.approx(0.1)
    assert plot_fdr(trained).lines[0].get_ydata()[0] == pytest.approx(0.1)
    with pytest.raises(ClopError, match="no p-values"):
        get_pval(trained)


def test_features_made_from_the_labels_have_no_pvalues():
    d = data(*levels(), categorical=True)
    trained = train(chain([code_categorical, Ttest("f_max=3")]), d)[1]
    assert sorted(get_fidx(trained)) == [0, 1, 2] and get_table(trained)["pval"].isna().all()
    for tested in (Ttest("fdr_max=0.1"), probe(s2n)):
        with pytest.raises(ClopError, match="code_categorical made these features from the labels"):
            train(chain([code_categorical, tested]), d)
    assert len(get_fidx(train(chain([chi2("fdr_max=0.01"), code_categorical]), d)[1])) == 3


@pytest.mark.parametrize("name", ["strength", "merit", "measure", "weights", "kept", "fdr", "validate", "scores"])
def test_a_students_helper_may_have_any_free_name(name):
    methods = {name: plain_gap.score, "score": lambda self, X, y: getattr(self, name)(X, y)}
    assert np.array_equal(pvalues(probe(type("mine", (Filter,), methods)), X, y), pvalues(probe(plain_gap), X, y))


def test_a_name_that_is_taken_is_refused():
    taken = {name for name in dir(Filter) if name[0] != "_"} - {"score", "pvalue", *Filter.fields()}
    for name in taken:
        with pytest.raises(ClopError, match=f"defines {name}, a name that clop itself needs"):
            type("mine", (Filter,), {name: plain_gap.score})


def test_the_surface_is_small():
    assert len([name for name in dir(svc()) if name[0] != "_"]) <= 30
    assert max(len(cls.__mro__) - 2 for cls in whoisclop().values()) <= 7


def test_data_owns_its_numbers_and_never_changes():
    frame = pd.DataFrame(X.copy())
    d = data(frame.to_numpy(), y)
    frame.iloc[:, 0] = np.nan
    frame.loc[frame[1] > 0, 1] = np.nan
    assert np.array_equal(d.X, X)
    before = dict(vars(d))
    train(gridsel(param(chain([s2n, svc]), "f_max", [2, 4])), d)
    assert vars(d) == before
    with pytest.raises(ClopError, match="cannot be changed"):
        d.rows = None


def test_an_svm_does_not_depend_on_where_its_data_came_from():
    for outputs in train(param(s2n, "f_max", [4, 8]), data(X, y))[0]:
        np.testing.assert_allclose(train(svc, outputs)[0].X, train(svc, data(outputs.X, y))[0].X, rtol=1e-12)


def test_whatever_has_an_index_must_agree():
    frame, labels = pd.DataFrame(X, index=np.arange(200) * 2), pd.Series(y, index=np.arange(200) * 2)
    for bad in (
        lambda: data(frame, labels, groups=labels[::-1]),
        lambda: data(X, labels, groups=labels[::-1]),
        lambda: data(frame, labels.set_axis(labels.index + 2)),
        lambda: data(frame, labels.to_frame()[::-1]),
        lambda: data(frame, labels)[(labels > 0)[::-1]],
        lambda: data(frame, categorical=pd.Series(np.arange(8) < 1)[::-1]),
        lambda: data(frame)[:, pd.Series(np.arange(8) < 1)[::-1]],
        lambda: data(frame, feature_names=pd.Series(list("abcdefgh"))[::-1]),
        lambda: ber(frame[0], labels[::-1]),
    ):
        with pytest.raises(ClopError, match="index .*different"):
            bad()
    assert np.array_equal(data(frame, labels.reset_index(drop=True))[labels > 0].X, X[y > 0])


@pytest.mark.parametrize("labels", [range(8), range(7, -1, -1), np.linspace(0, 1, 8), list("abcdefgh")])
def test_columns_are_matched_by_labels_of_any_type(labels, tmp_path):
    frame = pd.DataFrame(X, columns=labels)
    save_model(fitted(svc, frame, y), tmp_path / "m.clop")
    trained = load_model(tmp_path / "m.clop")
    for turned in (data(frame.iloc[:, ::-1]), data(frame)[:, ::-1]):
        np.testing.assert_allclose(test(trained, turned).X, test(trained, X).X)


def test_every_default_measure_and_balance_agree():
    d = data(*planted(90, 4, share=0.2, shift=0.8))
    outputs = train(svc, d)[0]
    assert loss(outputs) == get_mean(outputs).mean == ber(outputs) != loss(outputs, "class_loss")
    ridge, free = (train(model("shrinkage=2;balance"), d)[0].X for model in (kridge("coef0=1e6").replace, lssvm))
    np.testing.assert_allclose(ridge, free, atol=1e-5)


TYPED = """
from typing import assert_type
import numpy as np
from clop import *

d = data(np.eye(4), [0, 1, 0, 1])
outputs, trained = train(svc("C=1", degree=2, balance=1), d)
assert_type(trained, svc)
assert_type(trained.degree, int)
assert_type(ber(test(trained, d)), float)
assert_type(train(s2n, d)[1], s2n)
assert_type(get_mean(train(chain([s2n(f_max=3), normalize, svc]), d)[0]).error, float)
ber(train(param(kridge(shrinkage=[1, 2]), "degree", [1, 2]), d)[0]).argmin()
gridsel(param(probe(relief, "fdr_max=0.1", p_num=9, keep=["a"]), {"f_max": [1]}), folds=3)
svc(degre=2)  # wrong
svc(degree="two")  # wrong
subsample([1], p_mx=3)  # wrong
cv(child=3)  # wrong
ber(outputs).upper()  # wrong
"""


def test_a_type_checker_knows_the_hyperparameters(tmp_path):
    (tmp_path / "program.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"]
    said = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True).stdout
    flagged = {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line}
    assert flagged == {i for i, line in enumerate(TYPED.splitlines(), 1) if "# wrong" in line}, said
