"""A student's filter, and the checker that tells them what is wrong."""

import ast
import csv
import json
import re
import runpy
import zipfile
from pathlib import Path

import lecture_filters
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
        (student(lambda X, y: np.ones(X.shape[1])), "does not tell"),
        (student(lambda X, y: X.std(axis=0) * 0 + 1 / (1 + t(X, y))), "points the wrong way"),
        (student(lambda X, y: gap(X > 0, y)), "absolute value"),
        (student(lambda X, y: abs(X[y > 0].mean(axis=0) - X[y < 0].mean(axis=0) / X.std(axis=0))), "wrong way"),
        (student(lambda X, y: X.var(axis=0)), "does not depend on the labels"),
        (student(lambda X, y: (X > 0).mean(axis=0)), "does not depend on the labels"),
        (student(lambda X, y: abs(gap(np.sign(X, out=X), y))), "changes its input"),
        (student(lambda X, y: t(1.0 * (X > 0), y), lambda s, y: stats.norm.sf(s)), "too small"),
        (student(lambda X, y: abs(X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0))), "y == 0 selects nothing"),
        (student(lambda X, y: abs(X[y == 1].sum(axis=0) - X[y == 0].sum(axis=0))), "y == 0 selects nothing"),
        (student(lambda X, y: abs(y @ X / np.bincount(y.astype(int))[1] - X.mean(axis=0))), "labels 0 and 1"),
        (student(t, lambda s, y: 2 * stats.t.sf(s, (y == 0).sum() + (y == 1).sum() - 2)), "pvalue is written for"),
        (student(t, pval=lambda self, s, y: s), "defines pval.*rename it to pvalue"),
        (student(t, p_value=lambda self, s, y: s), "defines p_value"),
        (type("mine", (Filter,), {"score": lambda self, X, y: setattr(self, "n", 1)}), "self.n.*local variable"),
    ],
)
def test_the_checker_rejects(broken, words):
    with pytest.raises(ClopError, match=words):
        check(broken)


@pytest.mark.parametrize(
    ("row", "formula", "view"), lecture_filters.CASES, ids=lambda x: x if isinstance(x, str) else x.__name__
)
def test_every_row_of_the_lecture_passes(row, formula, view):
    mine = student(lambda X, y: formula(view(X), y), multivariate=row in lecture_filters.MULTIVARIATE)
    assert "scores useful features highest" in check(mine)


def test_the_cases_cover_the_lecture():
    rows = runpy.run_path(str(KIT.parent / "docs" / "make_reference.py"))["LECTURE"]
    assert {row for row, _, _ in lecture_filters.CASES} >= set(rows)


def test_a_table_for_presence_passes_and_remarks_say_what_is_missed():
    def chi_squared(X, y):
        return len(y) * lecture_filters.pearson(1.0 * (X > 0), y) ** 2

    assert "has honest p-values on noise" in check(student(chi_squared, lambda s, y: stats.chi2.sf(s, 1)))
    assert "high in the negative class" in repr(check(student(lambda X, y: lecture_filters.f_measure(X > 0, y))))
    over_median = student(lambda X, y: abs(gap(X, y)) / np.median(X, axis=0) * np.median(X, axis=0))
    assert "right on measurements, but on word counts" in repr(check(over_median))


def test_hard_columns_cost_a_textbook_formula_only_a_note():
    report = check(student(lambda X, y: abs(gap(X, y)) / (X.std(axis=0) + 1e-12)))
    assert "withstands hard columns" not in report and "Note: with an abundance of 1e-240" in repr(report)
    by_ranks = check(student(lambda X, y: abs(gap(stats.rankdata(X, axis=0), y))))
    assert "withstands hard columns" in by_ranks and not by_ranks.remarks


def test_a_fault_of_ours_on_hard_columns_fails_the_check(monkeypatch):
    monkeypatch.setattr("clop.numerics.units.safe_unit", np.ones_like)
    with pytest.raises(ClopError, match="with an abundance of 1e-240"):
        check(s2n)


def test_labels_compared_with_zero_to_no_effect_are_allowed():
    either = student(lambda X, y: abs(X[y == 1].mean(axis=0) - X[(y == 0) | (y == -1)].mean(axis=0)))
    np.testing.assert_allclose(scores(either, X, y), abs(gap(X, 2 * y - 1)))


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


def hand_in(source, real_data, out):
    """The exit code and the report."""
    code = main(["homework", str(source), "--data", str(real_data / "dexter"), "--out", str(out)])
    with zipfile.ZipFile(out) as archive:
        assert archive.read(source.name) == source.read_bytes() and archive.read("fdr.png")[1:4] == b"PNG"
        return code, archive.read("report.md").decode()


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]})


MOOD = (KIT / "mood_test.py").read_text()
NOTEBOOK = notebook(
    "%matplotlib inline\npip install nothing\nimport numpy as np\nimport not_installed\nnp.mean?\nfrom clop import *",
    "X = not_installed.load()\nSET = {}\ndef share(X):\n    return np.mean(X > SET.get('least', 100), axis=0)",
    "class mine(Filter):\n    def score(self, X, y):\n        return first_try(X",
    "%%bash\nls -l | wc $HOME",
    "%%time\nclass mine(Filter):\n    def score(self, X, y):\n        return abs(share(X[y > 0]) - share(X[y < 0]))",
    "files = !ls\nSET.update(least=0)\nnp.save('/no/such/folder', 1)",
    "with open('absent.txt') as mine:\n    raise RuntimeError('an experiment')",
)


def test_the_homework_command_shows_the_truth_beside_the_estimate(real_data, challenge, tmp_path):
    code, report = hand_in(KIT / "mood_test.py", real_data, tmp_path / "h.zip")
    assert code == 0 and "| s2n (the baseline) | 0.33% | 7.00% +- 1.47% | 0.982 | 16.33% |" in report
    D = challenge("dexter")
    kept = get_fidx(train(probe(s2n, "fdr_max=0.2"), D.train)[1])
    assert f"{len(kept)} ({D.is_probe[kept].mean():.1%} planted) |\n" in report and "Complaints" not in report


def test_a_notebook_gives_its_last_filter(real_data, tmp_path):
    (tmp_path / "hw.ipynb").write_text(NOTEBOOK)
    code, report = hand_in(tmp_path / "hw.ipynb", real_data, tmp_path / "h.zip")
    assert code == 0 and "| mine | 0.33% | 8.67%" in report


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (MOOD.replace("chdtrc(1, scores)", "chdtrc(1, 9 * scores)"), "not uniform.*labels shuffled"),
        (MOOD + "print(undefined)", "line 17: NameError"),
    ],
    ids=["small p-values", "an error after the class"],
)
def test_the_zip_is_written_with_its_complaints(source, words, real_data, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(source)
    code, report = hand_in(tmp_path / "mine.py", real_data, tmp_path / "h.zip")
    assert code == 1 and all(re.search(words, text, re.S) for text in (report, capsys.readouterr().err))


def test_a_zip_is_not_source(tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "h.zip", "w") as archive:
        archive.writestr("__main__.py", "raise SystemExit(5)")
    assert main(["homework", str(tmp_path / "h.zip"), "--out", str(tmp_path / "h.zip")]) == 1
    assert "is a zip; give the .py file" in capsys.readouterr().err


def test_grading_gives_every_submission_a_row(real_data, tmp_path):
    folder = tmp_path / "class"
    (folder / "b" / ".ipynb_checkpoints").mkdir(parents=True)
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("work/mood.py", MOOD.replace("    def pvalue", "    w_min = 9.0\n\n    def pvalue"))
        archive.writestr("__MACOSX/work/._mood.py", "junk")
    (folder / "b" / "numpy.py").write_text("import os\nos._exit(7)")
    (folder / "b" / ".ipynb_checkpoints" / "old.ipynb").write_text(NOTEBOOK)
    (folder / "c.zip").write_text("not a zip")
    assert (
        main(["homework", "--grade", str(folder), "--data", str(real_data / "dexter"), "--out", f"{folder}.csv"]) == 0
    )
    good, ended, damaged = csv.DictReader(Path(f"{folder}.csv").read_text().splitlines())
    assert (good["submission"], good["verdict"], good["filter"]) == ("a.zip", "passes", "mood_test()")
    assert float(good["valid_ber"]) == pytest.approx(22 / 300) and good["kept_at_fdr_0.1"] == "54"
    assert "exit code 7" in ended["complaint"] and "not a zip" in damaged["complaint"]


def test_grading_stops_an_endless_submission(real_data, tmp_path, capsys):
    (tmp_path / "slow.py").write_text("while True: pass")
    assert main(["homework", "--grade", str(tmp_path), "--data", str(real_data / "dexter"), "--time-limit", "1"]) == 0
    assert "stopped after 1 seconds" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(["homework", "--help"])
    assert "RUNS THE STUDENTS' CODE" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("file", "code", "words"),
    [
        ("mine.py", "x = (", "line 1"),
        ("mine.py", "x = 1", "defines 0 filters"),
        ("mine.py", "from clop import *\nclass f(Filter):\n def score(s, X, y):\n  return Z", "line 4: NameError"),
        ("hw.ipynb", NOTEBOOK.replace("X > SET", "X > Z"), "hw.ipynb, code cell 2, line 4: NameError"),
        ("hw.ipynb", NOTEBOOK.replace("0]))", "0])"), "code cell 5, line 4"),
        ("hw.ipynb", NOTEBOOK[:-9], "not a Jupyter notebook"),
    ],
    ids=range(6),
)
def test_the_homework_command_points_at_the_line(file, code, words, tmp_path, capsys, real_data):
    (tmp_path / file).write_text(code)
    options = ["--data", str(real_data / "dexter"), "--out", str(tmp_path / "h.zip")]
    assert main(["homework", str(tmp_path / file), *options]) == 1
    assert words in capsys.readouterr().err and not (tmp_path / "h.zip").exists()


def test_a_score_is_never_ignored_in_silence():
    with pytest.raises(ClopError, match="inherit from Filter"):
        type("mine", (s2n,), {"score": lambda self, X, y: t(X, y)})()
