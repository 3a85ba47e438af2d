"""A trained model says how new data is read, and which columns it needs. All data here is synthetic."""

import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from synthetic import planted

from clop import *
from clop.cli.main import main

X, y = planted(60, 12, shift=2)
FRAME = pd.DataFrame(X).add_prefix("g").assign(ward=pd.Categorical(np.resize(list("abc"), 60)))
TRAINING = ["train", "all.csv", "--target", "state", "--categorical", "code", "--out", "m.clop"]
PANELS = [
    chain([one_hot, impute, standardize, s2n("f_max=3"), normalize, svc]),
    chain([code_categorical, take_log, lasso("shrinkage=20")]),
    gridsel(param(chain([one_hot, relief, logistic]), "f_max", [2, 3])),
    calibrated(chain([significance("f_max=3"), svc])),
    bagging(chain([chi2("f_max=1"), one_hot, naive]), "units=4"),
]


@pytest.mark.parametrize("model", PANELS, ids=lambda model: model.name)
def test_a_model_needs_only_the_columns_that_it_uses(model, tmp_path):
    trained = train(model, data(FRAME, y))[1]
    panel = FRAME.loc[:, trained._needed_inputs].iloc[:, ::-1]
    panel.assign(note="x").rename(columns=str.upper).to_csv(tmp_path / "panel.csv", index=False)
    assert panel.shape[1] <= 4
    for given in (
        panel,
        data(panel),
        load_data(tmp_path / "panel.csv"),
        load_data(tmp_path / "panel.csv", model=trained),
    ):
        np.testing.assert_allclose(test(trained, given).X, test(trained, FRAME).X)
    with pytest.raises(ClopError, match=f"lacks the columns.*{panel.columns[0]}"):
        predict(trained, panel.iloc[:, 1:].assign(other=1.0))


def test_a_step_that_mixes_the_columns_needs_them_all():
    trained = train(chain([one_hot, normalize, s2n("f_max=2"), svc]), data(FRAME, y))[1]
    with pytest.raises(ClopError, match="lacks the columns"):
        predict(trained, FRAME.iloc[:, :6])


@pytest.fixture
def predicted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        assert main(["predict", "m.clop", *arguments, "--format", "csv"]) == 0, capsys.readouterr().err
        return pd.read_csv(io.StringIO(capsys.readouterr().out))["decision"].to_numpy()

    return run


@pytest.mark.parametrize(
    "codes", [["1", "2", "3a", "3b", "4x"], ["1.1", "1.10", "x", "y", "z"], ["True", "False", "maybe"]]
)
def test_any_rows_of_the_training_file_can_be_predicted(predicted, codes):
    frame = FRAME.iloc[:, :2].assign(code=np.resize(codes, 60), state=np.array(["1", "2b"])[y])
    frame.to_csv("all.csv", index=False)
    assert main([*TRAINING, "--model", "chain([one_hot, svc])"]) == 0
    every = predicted("all.csv")
    for rows in ([0], [1], [0, 1], [0, 1, 2], list(range(0, 60, len(codes)))):
        frame.iloc[rows].to_csv("some.csv", index=False)
        np.testing.assert_allclose(predicted("some.csv", "--target", "state"), every[rows])


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_indices_count_as_in_training(predicted, zero_based):
    new = np.hstack([X * (np.arange(12) % 11 > 0), X[:, :1] * (not zero_based)])  # the first and last are unused
    dump_svmlight_file(X, y, "train.svm", zero_based=zero_based)
    dump_svmlight_file(new, y, "new.svm", zero_based=zero_based)
    save_model(trained := train(svc, load_data("train.svm"))[1], "m.clop")
    expected = test(trained, new[:, :12]).X[:, 0]
    np.testing.assert_allclose([predicted("new.svm"), test(trained, load_data("new.svm")).X[:, 0]], [expected] * 2)
    if zero_based:
        save_model(train(svc, data(X, y))[1], "m.clop")
        assert main(["predict", "m.clop", "new.svm"]) == 1
        np.testing.assert_allclose(predicted("new.svm", "--first-index", "0"), expected, atol=1e-5)


def test_a_console_that_lacks_a_letter(tmp_path):
    FRAME.iloc[:, :2].set_axis(["IL-1β", "b"], axis=1).assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    for form, spelt in (("table", rb"IL-1\u03b2"), ("csv", "IL-1β".encode())):
        command = [sys.executable, "-m", "clop", "rank", tmp_path / "t.csv", "--target", "y", "--format", form]
        assert (
            spelt
            in subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True).stdout
        )


@pytest.mark.parametrize("base", [0, 1])
def test_libsvm_files_that_count_otherwise_must_say_so(predicted, base):
    dump_svmlight_file(X, y, "train.svm", zero_based=not base)
    dump_svmlight_file(X, y, "new.svm", zero_based=bool(base))
    save_model(trained := train(svc, load_data("train.svm"))[1], "m.clop")
    with pytest.raises(ClopError, match=f"say first_index={1 - base}"):
        test(trained, load_data("new.svm"))
    np.testing.assert_allclose(predicted("new.svm", "--first-index", str(1 - base)), predicted("train.svm"))


@pytest.mark.parametrize(("known", "new"), [("1,2,3", "1.0,2.0,3.0"), ("TRUE,FALSE", "True,False"), ("NA,EU", "NA,EU")])
def test_a_models_categories_are_found_in_another_spelling(load, known, new):
    rows = "".join(f"{word},{i}\n" for i, word in enumerate(known.split(","))) * 2
    d = load(f"@relation r\n@attribute k {{{known}}}\n@attribute y {{0,1,2}}\n@data\n{rows}", name="t.arff")
    trained = train(chain([one_hot, svc]), d)[1]
    assert predict(trained, load("k\n" + new.replace(",", "\n"), model=trained)).tolist() == d.Y[: len(d) // 2].tolist()


def test_a_model_remembers_the_decimal_mark_and_the_order_of_a_date(load):
    rows = ["x;seen;y", "4,192;06/01/2020;a", "0,5;25/03/2020;b", "3,25;07/01/2020;a", "1,5;26/03/2020;b"]
    trained = train(chain([standardize, svc]), whole := load("\n".join(rows), "y"))[1]
    assert np.array_equal(load("\n".join(rows[:2]), model=trained).X, whole.X[:1])
