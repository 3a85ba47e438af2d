import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from synthetic import planted, pvalues

from clop import *
from clop.cli.main import main

X, y = planted(40, 15, shift=2)


@pytest.fixture
def clop(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("g").assign(state=np.array(["ill", "well"])[y]).to_csv("d.csv", index=False)

    def run(line, *more):
        try:
            code = main([*line.split(), *more])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


def test_rank(clop, tmp_path):
    code, out, err = clop("rank d.csv --target STATE --cv --format csv --out r.json --plot r.png")
    table = pd.read_csv(io.StringIO(out)).sort_values("column")
    np.testing.assert_allclose(table["pval"], pvalues(Ttest, X, y))
    assert code == 0 and "nested cross-validation" in err and (tmp_path / "r.png").stat().st_size > 5000
    assert json.loads((tmp_path / "r.json").read_text())[0]["rank"] == 1
    assert len(clop("rank d.csv --target -1 --model relief --top 3")[1].splitlines()) == 4


def test_cv(clop):
    out = clop(
        "cv d.csv --target state --folds 4 --format json --plot roc.svg --model", "chain({s2n('f_max=2'), svc})"
    )[1]
    assert json.loads(out)[0]["ber"] == pytest.approx(
        ber(train(cv(chain([s2n("f_max=2"), svc]), folds=4), data(X, y))[0])
    )
    assert "optimistic" in clop("cv d.csv --target state --plot c.pdf --model", "param(svc, 'shrinkage', [1, 10])")[2]
    assert "mean squared error" in clop("cv d.csv --target g0 --folds 3")[2]


def test_train_and_predict(clop):
    assert clop("train d.csv --target state --model svc --out m.clop")[0] == 0
    _, out, err = clop("predict m.clop d.csv --format csv")
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out))["decision"], train(svc, data(X, y))[0].X[:, 0])
    assert "40 x 15" in err and "0 of 40 wrong" in clop("predict m.clop d.csv --target state")[2]


def test_own_class_through_a_saved_model(clop, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from clop import *\nclass widest(Filter):\n def score(s, X, y): return X.std(axis=0)"
    )
    assert (
        clop("train d.csv --target state --code mine.py --out m.clop --model", "chain([widest(f_max=3), svc])")[0] == 0
    )
    command = [sys.executable, "-m", "clop", "predict", "m.clop", "d.csv"]
    assert "--code FILE" in subprocess.run(command, capture_output=True, text=True).stderr
    assert subprocess.run([*command, "--code", "mine.py"], capture_output=True).returncode == 0


def test_list(clop):
    assert "mutual_information" in clop("list")[1] and "shrinkage=0.001" in clop("list svc")[1]
    assert {"name": "Ttest", "real": True, "p-value": True}.items() <= next(
        r for r in json.loads(clop("list --format json")[1]) if r["name"] == "Ttest"
    ).items()


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("rank absent.csv", 1, "cannot read absent.csv"),
        ("rank d.csv", 1, "--target"),
        ("rank d.csv --target stat", 1, "Did you mean 'state'"),
        ("rank d.csv --target state --model print(1)", 1, "no object is called 'print'"),
        ("rank d.csv --target state --out ./d.csv", 1, "is an input"),
        ("train d.csv --target state --out d.csv", 1, "is an input"),
        ("rank d.csv --target state --out no/r.csv", 1, "folder does not exist"),
        ("predict d.csv d.csv", 1, "not a whole clop model"),
        ("list svm", 1, "Did you mean"),
        ("rank", 2, "required"),
        ("rnak d.csv", 2, "invalid choice"),
    ],
)
def test_errors_are_one_line(clop, tmp_path, line, code, words):
    before = (tmp_path / "d.csv").read_bytes()
    status, out, err = clop(line)
    assert (status, out) == (code, "") and words in err.splitlines()[-1] and (tmp_path / "d.csv").read_bytes() == before


def test_help_needs_no_numpy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "clop", "--help"], capture_output=True, text=True)
    assert "clop rank" in done.stdout and "argparse" in done.stderr and "numpy" not in done.stderr
