"""Matlab's spellings: its syntax, the translations from CLOP and Spider, and the advice about kernels."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from synthetic import fitted, planted

from clop import *
from clop import catalogue
from clop.catalogue.translations import KERNELS, NEAREST, TRANSLATIONS
from clop.core import registry
from clop.core.syntax import read

X, y = planted()
d = data(X, y)
PAGE = (Path(__file__).parents[1] / "docs" / "matlab.md").read_text(encoding="utf-8")


def table_under(heading):
    """Each row as the expressions in its first cell and the one in its second."""
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*`) \| `(.*)` \|$", section, re.M)
    return [(re.findall("`(.*?)`", left), right) for left, right in rows]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[1 2  3]", [1, 2, 3]),
        ("[1 -2 +3]", [1, -2, 3]),
        ("[1 - 2, 4-1, (1 -3)]", [-1, 3, -2]),
        ("[1; 2]", [1, 2]),
        ("1:2+2", [1, 2, 3, 4]),
        ("0:0.1:0.4", [0, 0.1, 0.2, 0.3, 0.4]),
        ("-0.1:0.1:0.15", [-0.1, 0, 0.1]),
        ("[3:-1:1 9]", [3, 2, 1, 9]),
        ("[[1 2] 3]", [1, 2, 3]),
        ("[[1, 2], 3]", [[1, 2], 3]),
        ("{1:2, [3 4]}", [[1, 2], [3, 4]]),
        ("10.^[-2:1]", [0.01, 0.1, 1, 10]),
        ("2.^-(1:2)", [0.5, 0.25]),
        ("[1 2].*[3 4]./2", [1.5, 4]),
        ("[-2^2 2^3^2 2**3**2 2^-1*4 2^-1^2 1.e2 1_000]", [-4, 64, 512, 2, 0.25, 100, 1000]),
        ("""{'a' 'it''s' "b%c" 'd\\n'}""", ["a", "it's", "b%c", "d\n"]),
        ("('a' 'b', None, True)", ["ab", None, True]),
        ("{'a': 1:2, 'b': (3,),}", {"a": [1, 2], "b": [3]}),
    ],
)
def test_values(text, value):
    assert read(text) == value


def test_a_range_reaches_its_end_despite_rounding():
    assert read("0:5/6:5")[-2:] == [pytest.approx(25 / 6), 5] and len(read("0:1/3:1")) == 4


@given(st.integers(-500, 500), st.integers(-40, 40).filter(bool), st.integers(1, 60), st.sampled_from([1, 10, 1000]))
def test_decimal_ranges_hold_the_decimals(start, step, count, unit):
    expected = [(start + i * step) / unit for i in range(count)]
    assert read(f"{expected[0]}:{step / unit}:{expected[-1]}") == expected


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from([" ", ", ", ";", " ... more\n", " % a'b\n"]))
def test_any_separator_gives_the_same_grid(numbers, separator):
    text = f"param(s2n, 'w_min', [{separator.join(map(repr, numbers))}])"
    assert parse(text) == param(s2n, "w_min", numbers)


@given(st.text("svm knl(){}[]'\"=,;:.^*-+%012\n\\", max_size=25), st.sampled_from(["{}", "svm({})", "param(svm, {})"]))
def test_any_text_gives_a_model_or_a_clop_error(text, frame):
    try:
        model = parse(frame.format(text))
    except ClopError:
        return
    assert parse(repr(model)) == model


def test_comments_and_continuations():
    text = """% the filter's cut (first
        chain({s2n('f_max=3') ... it's the filter
        %{
        relief
        %}
               normalize  # 100%
               svc});  % done"""
    assert parse(text) == chain([s2n(f_max=3), normalize, svc])


def test_ranges_in_option_strings():
    assert kridge("shrinkage=10.^[-1:1];degree=3-1") == kridge(shrinkage=[0.1, 1, 10], degree=2)
    assert kridge.replace("shrinkage=1:3").shrinkage == (1, 2, 3)
    assert s2n("keep=[1:500 a]").keep == ("1:500", "a") and parse("s2n(keep=1:3)").keep == (1, 2, 3)


def test_several_models_where_one_is_wanted_are_a_group():
    both = group([svc, knn])
    assert parse("cv({svc knn}, 'folds=3')") == parse("cv({svc, knn, 'folds=3'})") == cv(both, folds=3)
    assert parse("gridsel({svc knn})") == gridsel([svc, knn]) == gridsel(both)
    assert parse("param({svc knn}, 'degree', 1:2)") == param(both, "degree", [1, 2])
    assert list(ber(train(cv([svc, knn]), d)[0])) == [ber(train(cv(one), d)[0]) for one in (svc, knn)]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: parse("param(knn, 'k', 1:1e15)"), "limit is 100,000"),
        (lambda: parse("[" + "1:60000 " * 2 + "]"), "limit is 100,000"),
        (lambda: kridge("shrinkage=0:1e-300:1"), "limit is 100,000"),
        (lambda: parse("param(knn, 'k', 1:Inf)"), "finite"),
        (lambda: parse("param(knn, 'k', 5:1)"), "negative step"),
        (lambda: parse("param(knn, 'k', [1 2; 3 4])"), "one row or one column"),
        (lambda: parse("param(knn, 'k', [1 2] + [1 2 3])"), "not 2 and 3"),
        (lambda: parse("svc(C=9^9^9^9)"), "cannot read"),
        (lambda: parse("chain({s2n\n svc('C=1)})"), "line 2, column 6: this quote is not closed"),
        (lambda: parse("__import__('os')"), "no object is called"),
        (lambda: s2n("f_max=10%"), "not allowed"),
        (lambda: cv({svc(), knn()}), "no order"),
        (lambda: parse("svm('balanced_ridge=0.1')"), "balanced_ridge"),
        (lambda: parse("svm('nu=0.5')"), "'nu'"),
        (lambda: parse("s2n('nu=0')"), "'nu'"),
        (lambda: parse("svm('ridge=1;ridge=2')"), "twice"),
        (lambda: parse("svm(kernel('spline'))"), "kernel=precomputed"),
        (lambda: parse("svm(kernel('poly'))"), r"takes \[degree\]"),
        (lambda: parse("svm(kernel('rbf', 0))"), "positive"),
        (lambda: parse("chain({kernel svc})"), "inside a kernel machine"),
        (lambda: parse("param(svm, 'rbf', [1 2])"), "no hyperparameter 'rbf'"),
        (lambda: parse("klogistic('option=4')"), "1, 2 or 3"),
        (lambda: parse("fisher('output_rank=0')"), r"chain\(\[fisher, zarbi\]\)"),
        (lambda: parse("feat_sel"), "a ranker and a learner"),
        (lambda: parse("rfe(" * 30 + "svm" + ", 'output_rank=0')" * 30), "cannot be nested"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(ClopError, match=words):
        make()


def test_the_page_shows_every_translation():
    rows = table_under("What `parse` translates")
    for (matlab,), here in rows:
        assert parse(matlab) == parse(here), matlab
    assert {*TRANSLATIONS, *KERNELS} <= {word for (matlab,), _ in rows for word in re.findall(r"\w+", matlab)}


def test_the_page_lists_the_objects_without_an_equivalent():
    assert {name: here for names, here in table_under("Objects without an equivalent") for name in names} == NEAREST
    for name, nearest in NEAREST.items():
        with pytest.raises(ClopError, match=re.escape(f"the nearest is {nearest}")):
            parse(f"chain({{normalize {name}('a=1')}})")
        assert parse(nearest).name == nearest.partition("(")[0]


@pytest.mark.parametrize(
    ("matlab", "model"),
    [
        ("svm(ridge=2)", svc(shrinkage=2)),
        ("svm('C=3;ridge=2;algorithm.use_signed_output=0;optimizer=''andre''')", svc(C=3, shrinkage=2)),
        ("svr('child=kernel(\"rbf\", 1);nu=0.5')", svr(degree=0, gamma=0.5, nu=0.5)),
        ("one_class_svm(kernel)", one_class_svm(coef0=0, degree=1, gamma=0)),
        ("l0('feat=0')", l0()),
        ("feat_sel(4, rfe(svc, 'output_rank=0'), knn)", chain([param(rfe, "f_max", [4]), knn])),
        (
            "param(svc(kernel('poly', 1)), {'ridge' 'kerparam'}, {2 1:2})",
            param(svc, {"shrinkage": [2], "degree": [1, 2]}),
        ),
    ],
)
def test_other_forms_of_the_translations(matlab, model):
    assert parse(matlab) == model


@pytest.mark.parametrize(
    ("kernel", "K"),
    [("'rbf', 3", np.exp(-cdist(X, X, "sqeuclidean") / 18)), ("'poly', 2", (X @ X.T + 1) ** 2), ("'linear'", X @ X.T)],
)
def test_svm_has_the_outputs_of_spiders_kernel_matrix(kernel, K):
    outputs = train(parse(f"svm({{kernel({kernel}) 'C=2' 'ridge=0.1'}})"), d)[0]
    expected = train(svc("kernel=precomputed;C=2;shrinkage=0.1"), data(K, y))[0]
    assert outputs.X == pytest.approx(expected.X, abs=1e-4)


def test_missing_fills_with_the_median():
    gaps = data([[1, np.nan], [2, np.nan], [9, np.nan], [np.nan, np.nan]])
    assert train(parse("missing"), gaps)[0].X[-1].tolist() == [2, 0]


def test_a_users_class_is_not_translated(monkeypatch):
    monkeypatch.setattr(registry, "USER_DEFINED", own := {})
    monkeypatch.setattr(catalogue, "USER_DEFINED", own)

    class svm(Learner):
        ridge = 1.0

    assert parse("svm('ridge=2')") == svm(ridge=2)
    assert parse("param(svm, 'ridge', 1:2)") == param(svm, "ridge", [1, 2])


@pytest.mark.parametrize("radial", ["degree=0", "kernel=exponential"])
def test_gamma_may_be_set_later(radial):
    waiting, complete = svc(radial), [svc(radial, gamma=gamma) for gamma in (0.1, 1)]
    assert param(waiting, "gamma", [0.1, 1]).variants() == complete
    assert waiting.replace(gamma=1) == complete[1]
    chosen = fitted(gridsel(param(chain([standardize, waiting]), "gamma", [0.1, 1])), X, y)
    assert list(chosen.scores) == list(fitted(gridsel(chain([standardize, complete])), X, y).scores)
    for unset in (waiting, kridge(radial), knn(radial), cv(waiting), param(waiting, "C", [1, 2]), xrfe(waiting)):
        with pytest.raises(ClopError, match=f"{radial} needs a positive gamma"):
            train(unset, d)


@pytest.mark.parametrize("machine", [svc, kridge, one_class_svm])
@pytest.mark.parametrize(("name", "degree"), [("rbf", 0), ("Gaussian", 0), ("poly", 2), ("linear", 1)])
def test_the_advice_about_a_kernels_name_works(machine, name, degree):
    with pytest.raises(ClopError, match=f"in place of kernel={name}") as refusal:
        machine(f"kernel={name}")
    off_centre = X + 5  # a linear one-class machine parts the examples from the origin
    kernel = fitted(machine(str(refusal.value).split("'")[1]), off_centre, y)._trained_kernel
    assert (kernel.degree, kernel.gamma > 0) == (degree, degree == 0)


@pytest.mark.parametrize(
    "machine", ["svm", "svm(kernel('linear_with_bias', 1))", "svm(kernel('poly_with_bias', [1 2]))"]
)
def test_kerparam_is_not_guessed(machine):
    with pytest.raises(ClopError, match="kerparam needs"):
        parse(f"param({machine}, 'kerparam', [1 2 3])")


def test_a_bracketed_range_of_features():
    assert code_categorical("cate_idx=[1:3 7]").cate_idx == (1, 2, 3, 7)
