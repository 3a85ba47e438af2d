"""A student's filter, and the checker that tells them what is wrong."""

import ast
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats
from synthetic import fitted, planted, pvalues, scores, thinned

from clop import *
from clop.cli.main import main

KIT = Path(__file__).parents[1] / "homework"
X, y = planted()


def gap(X, y):
    return X[y > 0].mean(axis=0) - X[y < 0].mean(axis=0)


def student(score, pvalue=None, **attributes):
    methods = {"score": lambda self, X, y: score(X, y)} | (
        {"pvalue": lambda self, s, y: pvalue(s, y)} if pvalue else {}
    )
    return type("mine", (Filter,), methods | attributes)


def t(X, y):
    return np.abs(stats.ttest_ind(X[y > 0], X[y < 0]).statistic)


def centring(X, y):
    X -= X.mean(axis=0)
    return abs(gap(X, y))


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (student(lambda X, y: t(X, y)[1:]), "mine.score returned 8 values for 9 columns"),
        (student(lambda X, y: t(X, y).sum()), "one number.*axis=0"),
        (student(lambda X, y: None), "`return` missing"),
        (student(lambda X, y: np.sqrt(gap(X, y))), "NaN"),
        (student(centring), "changes its input"),
        (student(lambda X, y: t(X, y) + X[0]), "order of the rows"),
        (student(lambda X, y: -t(X, y)), "points the wrong way"),
        (student(gap), "absolute value"),
        (student(lambda X, y: t(X, y) / t(X, y).sum()), "multivariate = True"),
        (student(lambda X, y: t(X, y) + np.random.default_rng().random(X.shape[1])), "unseeded"),
        (student(t, lambda s, y: stats.norm.sf(s)), "not uniform.*too small"),
        (student(t, lambda s, y: np.sqrt(2 * stats.norm.sf(s))), "not uniform.*too large"),
        (student(t, lambda s, y: 1 - 2 * stats.norm.sf(s)), "upper tail"),
        (student(t, lambda s, y: s), r"lies in \[0, 1\]"),
        (student(lambda X, y: X.nope), "AttributeError"),
    ],
)
def test_the_checker_rejects(broken, words):
    with pytest.raises(ClopError, match=words):
        check(broken)


def test_a_plain_score_gets_every_kind_of_data():
    mine = student(t, lambda s, y: 2 * stats.t.sf(s, len(y) - 2))
    assert "has honest p-values on noise" in check(mine)
    Z, classes = planted(60, 5000, classes=3)
    Z = thinned(Z)
    Z[3, :9] = np.nan
    np.testing.assert_allclose(scores(mine, sparse.csr_array(Z), classes), scores(Ttest, Z, classes))
    np.testing.assert_allclose(pvalues(mine, Z, classes), pvalues(Ttest("null=table"), Z, classes))


def test_own_hyperparameters_and_redefinition():
    for factor in (1, 2):

        class powered(Filter):
            power = 1
            centre = option("mean", "what is compared", choices=("mean", "median"))

            def score(self, X, y, factor=factor):
                return factor * abs(gap(X, y)) ** self.power

        np.testing.assert_allclose(scores(parse("powered('power=0.5')"), X, y), factor * abs(gap(X, 2 * y - 1)) ** 0.5)
    with pytest.raises(ClopError, match="Did you mean 'median'"):
        powered("centre=medain")


@pytest.mark.parametrize("file", sorted(KIT.glob("*.py")), ids=lambda file: file.name)
def test_the_kit_is_short_and_sound(file):
    cls = next(v for v in runpy.run_path(str(file)).values() if isinstance(v, type) and v is not Filter)
    assert sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(file.read_text()).body[-1])) <= 10
    assert check(cls)


def test_the_worked_table_is_moods_test():
    mood = runpy.run_path(str(KIT / "mood_test.py"))["mood_test"]
    np.testing.assert_allclose(
        get_pval(fitted(mood, X, y)), [stats.median_test(x[y > 0], x[y == 0], correction=False).pvalue for x in X.T]
    )


@pytest.mark.parametrize("file", ["mood_test.py", "template.py"])
def test_the_homework_command(file, real_data, tmp_path):
    assert (
        main(["homework", str(KIT / file), "--data", str(real_data / "dexter"), "--out", str(tmp_path / "h.zip")]) == 0
    )
    with zipfile.ZipFile(tmp_path / "h.zip") as archive:
        assert archive.read(file) == (KIT / file).read_bytes() and archive.read("fdr.png")[1:4] == b"PNG"
        assert "| s2n (the baseline) | 0.33% | 7.00%" in archive.read("report.md").decode()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x = (", "line 1"),
        ("x = 1", "defines 0 filters"),
        ("from clop import *\nclass f(Filter):\n def score(s, X, y):\n  return Z", "line 4: NameError"),
    ],
)
def test_the_homework_command_points_at_the_line(code, words, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(code)
    assert main(["homework", str(tmp_path / "mine.py"), "--data", str(tmp_path), "--out", str(tmp_path / "h.zip")]) == 1
    assert words in capsys.readouterr().err and not (tmp_path / "h.zip").exists()


def test_a_score_is_never_ignored_in_silence():
    with pytest.raises(ClopError, match="inherit from Filter"):
        type("mine", (s2n,), {"score": lambda self, X, y: t(X, y)})()
