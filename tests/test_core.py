import inspect

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from synthetic import fitted, planted

from clop import *

X, y = planted()


@pytest.mark.parametrize(
    "model",
    [
        svc("degree=2;shrinkage=0.001"),
        svc(["degree = 2", "shrinkage=10^-3"]),
        svc({"degree=2", "shrinkage=1e-3"}),
        svc("degree=2.0, C=Inf"),
        svc({"degree": np.int64(2)}),
        svc().replace("degree=2"),
        svc.replace(degree="4/2"),
        parse("svc({'degree=2', ...\n 'C=inf'});"),
        parse("svc(degree=2, shrinkage=10^-3, C=Inf)"),
    ],
)
def test_every_spelling_has_one_meaning(model):
    assert model == svc(degree=2) and hash(model) == hash(svc(degree=2))


def test_flags_lists_and_automatic_values():
    assert normalize("center").center and not normalize("center=0").center
    assert kridge("shrinkage=[1 0.1]").shrinkage == (1, 0.1) and kridge("shrinkage=[]").shrinkage is None
    assert svc('optimizer="cvxopt"').optimizer == "cvxopt" and s2n("w_min=-2^2").w_min == -4
    assert default(svc)["shrinkage"] == 0.001 and "[0, Inf)" in repr(default(svc))
    assert "shrinkage" in inspect.signature(svc).parameters


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: svc("shrinkge=1"), "Did you mean 'shrinkage'"),
        (lambda: svc("degree=-1"), r"svc: degree='-1'.*\[0, 1000\]"),
        (lambda: s2n(f_max=2.5), "whole number"),
        (lambda: svc(gamma=np.nan), "gamma"),
        (lambda: svc("degree=__import__('os').getpid()"), "not allowed"),
        (lambda: svc("degree=2", degree=3), "twice"),
        (lambda: svc("degree"), "needs a value"),
        (lambda: train(svc(degree=0), data(X, y)), "positive gamma"),
        (lambda: svc(optimizer="cvxop"), "Did you mean 'cvxopt'"),
        (lambda: s2n("fdr_max=0.1"), "probe"),
        (lambda: chain({s2n(), svc()}), "no order; use a list"),
        (lambda: chain([]), "at least one"),
        (lambda: chain([s2n, 3]), "not a learning object"),
        (lambda: cv(), "first argument"),
        (lambda: chain([s2n, relief]).replace(f_max=3), "'0.f_max', '1.f_max'"),
        (lambda: param(svc, "degree", [1, -1]), "degree=-1"),
        (lambda: setattr(svc(), "degree", 2), "replace"),
        (lambda: parse("s2m"), "Did you mean 's2n'"),
        (lambda: parse("svc().train(1)"), "not allowed"),
        (lambda: parse("chain([s2n,"), "cannot read"),
        (lambda: parse("chain([" * 60 + "svc" + "])" * 60), "limit is 50"),
        (lambda: parse("-" * 100_000 + "1"), "nested|cannot read"),
        (lambda: test(svc, data(X, y)), "not trained"),
        (lambda: get_fidx(s2n()), "not trained"),
        (lambda: train(svc, X), r"data\(X, Y\)"),
        (lambda: train(data(X, y), svc), "model comes first"),
        (lambda: train(svc, data(X)), "needs labels"),
        (lambda: train(svc, data(X, y * 0)), "one class"),
        (lambda: train(svc, data(X, X[:, 0])), "real target"),
        (lambda: train(s2n, data(X, X[:, 0])), "Pearson"),
        (lambda: train(svc, data(X, y)[:0]), "no examples"),
        (lambda: train(chain([s2n("f_max=0"), svc]), data(X, y)), "loosen its cut"),
        (lambda: train(svc, data(np.where(X[2, 3] == X, np.nan, X), y)), "row 2, column 3.*impute"),
        (lambda: data(np.where(X[2, 3] == X, np.inf, X), y), "infinite at row 2, column 3"),
        (lambda: data(sparse.csr_array(np.where(X[2, 3] == X, np.inf, X))), "infinite at row 2, column 3"),
        (lambda: data(np.zeros((0, 3))), "empty"),
        (lambda: data([]), "empty"),
        (lambda: data(X, y[1:]), "60 rows but Y has 59"),
        (lambda: data([[1, 2], [3]]), "same length"),
        (lambda: data([[1, "a"], [3, "b"]]), "holds text"),
        (lambda: data(X[:2], [1, np.nan]), "row 1"),
        (lambda: data(X[:2], ["a", None]), "row 1"),
        (lambda: data(X, y, positive=2), "not one of the classes"),
        (lambda: data(X, y)[100], "60 rows"),
        (lambda: data(pd.DataFrame(X), pd.Series(y).iloc[::-1]), "different orders"),
        (lambda: test(fitted(svc, X, y), data(X[:, 1:])), "expected 12 columns.*has 11"),
        (lambda: ber(train(s2n, data(X, y))[0]), "not decisions"),
        (lambda: ber(test(fitted(svc, X, y), data(X, y + 1))), "label 2 is not among"),
        (lambda: ber(test(fitted(svc, X, y), data(X))), "no labels"),
        (lambda: predict(fitted(s2n, X, y), data(X)), "learner"),
        (lambda: train(standardize, data(sparse.eye_array(10**6))), r"8,000\.0 GB.*center=0"),
    ],
)
def test_errors_name_the_cause(make, words):
    with pytest.raises(ClopError, match=words) as caught:
        make()
    assert isinstance(caught.value, ValueError | TypeError | AttributeError)


@given(st.floats(0, 1e300), st.integers(1, 9), st.sampled_from([np.inf, 0, 7]), st.text(min_size=1))
def test_repr_parses_back(shrinkage, degree, f_max, name):
    steps = [
        probe(relief("k_num=2"), f_max=f_max, keep=[name, 3]),
        [normalize, standardize],
        svc(shrinkage=shrinkage, degree=degree),
    ]
    model = cv(gridsel(param(chain(steps), {"C": [1, np.inf], "svc.gamma": [None, 0.5]})), folds=np.inf)
    assert parse(repr(model)) == model


@pytest.mark.parametrize("labels", [(-1, 1), (0, 1), (1, 2), (False, True), ("ill", "well"), (0.0, 1.0)])
def test_any_labels(labels):
    own = np.array(labels)[y]
    outputs, trained = train(svc, data(X, own.tolist()))
    np.testing.assert_allclose(outputs.X, train(svc, data(X, y))[0].X)
    assert predict(trained, data(X)).tolist() == np.array(labels)[1 * (outputs.X[:, 0] > 0)].tolist()
    np.testing.assert_allclose(train(svc, data(X, own, positive=labels[0]))[0].X, -outputs.X, atol=1e-6)


def test_sensitivity_asks_which_text_label_is_positive():
    words, model = np.array(["ill", "well"])[y], svc(shrinkage=100)
    with pytest.raises(ClopError, match="positive="):
        loss(train(model, data(X[:, 2:], words))[0], "sensitivity")
    outputs = train(model, data(X[:, 2:], words, positive="ill"))[0]
    assert loss(outputs, "sensitivity") == (outputs.X[y == 0] > 0).mean()


def test_what_counts_as_classes():
    assert data(X, np.arange(60) % 11).target.kind == "many"
    assert data(X, np.arange(60)).target.kind == data(X, X[:, 0]).target.kind == "real"
    assert data(X, y, task="regression").target.kind == "real"
    assert data(X, 2 * np.eye(3)[np.arange(60) % 3] - 1).Y.tolist() == (np.arange(60) % 3).tolist()


def test_nothing_is_changed_or_shared():
    own, model = X.copy(), chain([s2n("f_max=5"), svc])
    d = data(own, y)
    outputs, trained = train(model, d)
    own[:] = 0
    assert not model.is_trained and np.array_equal(d.X, X)
    np.testing.assert_allclose(test(trained, d).X, outputs.X)
    for array in (d.X, d.Y, trained[0].W, trained[1].alpha):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_sparse_outputs_are_ordinary_scipy_matrices():
    outputs = train(s2n("f_max=5"), data(sparse.csr_array(X), y))[0]
    assert (outputs.X**2).max() == pytest.approx((X[:, get_fidx(fitted(s2n("f_max=5"), X, y))] ** 2).max())


def test_names_and_scores_through_a_chain():
    frame = pd.DataFrame(X, columns=[f"g{j}" for j in range(12)], index=[f"p{i}" for i in range(60)])
    trained = fitted(chain([s2n("f_max=6"), standardize, chain([Ttest("f_max=3")]), svc]), frame, y)
    first = get_fidx(trained[0])
    assert get_names(trained) == [f"g{j}" for j in get_fidx(trained)] and set(get_fidx(trained)) == {0, 1, 2}
    assert np.isnan(np.delete(get_w(trained), first)).all() and len(get_w(trained[-1])) == 3
    np.testing.assert_allclose(get_pval(trained)[first], get_pval(fitted(Ttest, X, y))[first])
    np.testing.assert_allclose(get_fdr(trained)[:3], get_fdr(fitted(Ttest, X, y))[:3])  # still out of 12
    assert np.array_equal(test(trained, data(frame.iloc[:, ::-1])).X, test(trained, data(X)).X)
    with pytest.raises(ClopError, match=r"lacks the columns \['g2'\].*'g2 '"):
        test(trained, data(frame.rename(columns={"g2": "g2 "})))
    with pytest.raises(ClopError, match="not original columns"):
        get_fidx(fitted(chain([pc_extract, s2n]), X, y))


def test_duplicate_names_match_only_by_position():
    names = ["a", "a", *"bcdefghijk"]
    trained = fitted(svc, X, y, feature_names=names)
    assert test(trained, data(X, y, names)).shape == (60, 1)
    with pytest.raises(ClopError, match="more than once"):
        test(trained, data(X, y, names[::-1]))


def test_categories_are_matched_by_their_text():
    frame = pd.DataFrame({"colour": ["red", "green", "blue"] * 4, "size": np.arange(12.0)})
    trained = fitted(chain([one_hot, svc]), frame, frame.colour == "red")
    later = pd.DataFrame({"size": [1.0, 2.0], "colour": ["red", "green"]})
    assert predict(trained, data(later)).tolist() == [True, False]
    assert test(trained[0], data(later)).feature_names == ["colour=blue", "colour=green", "colour=red", "size"]
    assert concat([data(later), data(frame)]).X[:5, 1].tolist() == [2, 1, 2, 1, 0]
    with pytest.raises(ClopError, match="one_hot"):
        fitted(s2n, frame, frame.colour == "red")


def test_subsets_and_concat():
    d = data(X, y, sample_names=range(60), groups=np.arange(60) // 2)
    joined = concat([d[:20], data(sparse.csr_array(X), y, sample_names=range(60), groups=d.groups)[20:]])
    assert np.array_equal(joined.X.toarray(), X) and joined.sample_names == d.sample_names
    assert np.array_equal(d[y > 0, [3, 1]].X, X[y > 0][:, [3, 1]]) and d[5].shape == (1, 12)


def test_replace_recuts_without_retraining():
    trained = fitted(chain([standardize, Ttest]), X, y)
    assert get_fidx(trained.replace(f_max=2)).tolist() == get_fidx(trained)[:2].tolist()
    assert trained[1].replace(fdr_max=0.01).learned is trained[1].learned
    assert not trained.replace(eqvar=0).is_trained and not fitted(chain([s2n, svc]), X, y).replace(f_max=2).is_trained


def test_notebook_display_escapes_names():
    d = data(X[:, :2], y, ["<script>", "$a$"])
    for shown in (d._repr_html_(), train(chain([Ttest, svc]), d)[1]._repr_html_()):
        assert "&lt;script&gt;" in shown and "<script>" not in shown and "$a$" not in shown


def test_new_examples_may_be_a_bare_frame_or_array():
    X, y = planted(40, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(site=np.array(["north", "south", "east"])[np.arange(40) % 3])
    trained = train(chain([one_hot, logistic]), data(frame, y))[1]
    expected = test(trained, data(frame)).X
    for bare in (frame, frame.iloc[:, ::-1].assign(label=y), frame.to_numpy(), frame.to_numpy().tolist()):
        np.testing.assert_array_equal(test(trained, bare).X, expected)
    for row in (frame.iloc[7], frame.iloc[7].tolist()):
        np.testing.assert_allclose(test(trained, row).X, expected[7:8])
    assert np.array_equal(predict_proba(trained, frame), predict_proba(trained, data(frame)))
    plain = train(svc, data(X, y))[1]
    assert all(np.array_equal(predict(plain, bare), predict(plain, data(X))) for bare in (X, sparse.csr_matrix(X)))
    assert predict(train(svc, data(X[:, :1], y))[1], X[:, 0]).shape == (40,)
    for bad, words in ((frame[["a", "b"]], "lacks the columns"), ("file.csv", "expected a data"), ([], "empty")):
        with pytest.raises(ClopError, match=words):
            predict(trained, bad)
