"""Every case of the original's outputs; see reference/README.md."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats
from synthetic import values

from clop import *

FOLDER = Path(__file__).parent / "reference"
FILES = {name: json.loads((FOLDER / f"{name}.json").read_text()) for name in ("dense", "sparse", "binary", "edge")}
MISC = json.loads((FOLDER / "misc.json").read_text())["cases"]
SOUND = [(name, text) for name, file in FILES.items() for text, case in file["cases"].items() if "defect" not in case]


def parts(name):
    file, form = FILES[name], sparse.csr_array if name in ("sparse", "binary") else np.array
    return [data(form(np.array(file[f"X_{part}"], float)), file[f"y_{part}"]) for part in ("train", "test")]


def run(name, text):
    training, held_out = parts(name)
    model = parse(text)
    if "null" in model.fields():
        model = model.replace(null="table")
    outputs, trained = train(model, training)
    return outputs, trained, test(trained, held_out), FILES[name]["cases"].get(text)


def close(ours, theirs, tol=1e-9):
    theirs = np.array(theirs, float)
    assert np.max(np.abs(np.reshape(ours, theirs.shape) - theirs) / np.maximum(1, np.abs(theirs))) <= tol


@pytest.mark.parametrize(("name", "text"), SOUND)
def test_same_numbers(name, text):
    outputs, trained, held_out, case = run(name, text)
    tol, last = 1e-4 if "svc" in text else 1e-9, trained._stages()[-1]
    if (
        isinstance(trained, Filter) and trained.constant.any()
    ):  # ours scores a constant 0, with p = 1, whatever the filter
        case = case | {
            k: np.where(trained.constant, v, case[k]) for k, v in (("W", 0), ("pval", 1), ("OR", 1)) if k in case
        }
    if "W" in case:
        close(trained.W, case["W"][: len(trained.W)], tol)
    for key in {"w", "OR", "b0", "mu", "pval"} & set(case):
        if key != "b0" or "W" in case or "kridge" not in text or "chain" in text:
            close(getattr(last, key), case[key], tol)
    if "fdr" in case:
        close(get_fdr(trained), stats.false_discovery_control(case["pval"]))
    if "selected" in case and "fdr_max" not in text:
        if "W" in case and not text.startswith(("gs", "xrfe")):  # rounding orders the scores that tie
            varying = [[j for j in kept if not trained.constant[j]] for kept in (get_fidx(trained), case["selected"])]
            close(*(np.array(case["W"])[kept] for kept in varying))
            assert len(get_fidx(trained)) == len(case["selected"])
        else:
            assert get_fidx(trained).tolist() == case["selected"]
    for part, ours in (("train", outputs), ("test", held_out)):
        if part in case:
            flip = np.sign((values(outputs) * case["train"]).sum(axis=0)) if "pc_extract" in text else 1
            close(values(ours) * flip, case[part], tol)
        for measure in ("ber", "auc"):
            if f"{part}_{measure}" in case and not (measure == "auc" and part == "train" and "svc" in text):
                close(get_mean(ours, measure), [case[f"{part}_{measure}"], case[f"{part}_{measure}_sigma"]])


def test_ties_in_the_ranking_go_to_the_lower_column():
    _, trained, _, case = run("binary", "TP")
    assert get_fidx(trained).tolist() == [j for j in case["ranking"] if j not in (10, 37)] + [10, 37]  # the constants


def test_elimination_order():
    for text in (text for text in FILES["dense"]["cases"] if text.startswith("xrfe")):
        _, trained, _, case = run("dense", text)
        assert trained.ranking.tolist() == case["ranking"]


@pytest.mark.parametrize("text", ["s2n", "Ttest", "Ttest('eqvar=0')", "Ftest", "relief('k_num=1')"])
def test_constant_and_noiseless_columns_are_mended(text):
    _, trained, _, case = run("edge", text)
    ordinary = [0, 2, 4, 5]
    close(trained.W[ordinary], np.array(case["W"])[ordinary])
    assert trained.W[1] == 0
    assert get_fidx(trained)[[0, -1]].tolist() == [3, 1]
    if "pval" in case:
        close(trained.pval[ordinary], np.array(case["pval"], float)[ordinary])
        assert trained.pval[1] == 1 and trained.pval[3] < 1e-30


def test_welch_keeps_empty_columns():
    _, trained, _, case = run("sparse", "Ttest('eqvar=0')")
    close(trained.pval, np.nan_to_num(np.array(case["pval"], float), nan=1.0))
    assert len(get_fidx(trained)) == 50


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_pearson_honours_its_cut(name):
    _, trained, _, case = run(name, "Pearson('pval_max=0.05')")
    assert set(get_fidx(trained)) == set(np.flatnonzero(np.array(case["pval"]) <= 0.05))


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_naive_has_twice_the_original_weights_and_its_bias(name):
    _, trained, _, case = run(name, "naive")
    close(trained.W, 2 * np.array(case["W"]))
    close(trained.b0, case["b0"])


@pytest.mark.parametrize("option", ["", "('option=2')", "('option=3')", "('option=4')"])
def test_bias_on_the_original_outputs(option):
    file = FILES["dense"]
    given, case = file["cases"]["naive"], file["cases"][f"chain({{naive,bias{option}}})"]
    training, held_out = (data(np.reshape(given[p], (-1, 1)), file[f"y_{p}"]) for p in ("train", "test"))
    outputs, trained = train(parse(f"bias{option}"), training)
    close(outputs.X, case["train"])
    close(test(trained, held_out).X, case["test"])


def test_ensemble_sums_its_members():
    cases = FILES["dense"]["cases"]
    rest = np.ravel(cases["ensemble({naive,kridge('shrinkage=1')})"]["test"]) - np.ravel(cases["naive"]["test"])
    close(run("dense", "ensemble({naive,kridge('shrinkage=1')})")[2].X - run("dense", "naive")[2].X, rest)


@pytest.mark.parametrize(
    ("name", "text"), [("dense", "kridge"), ("dense", "kridge({'degree=0','gamma=0.02'})"), ("sparse", "kridge")]
)
def test_kridge_fits_the_shrinkage_that_it_validated(name, text):
    _, trained, held_out, case = run(name, text)
    close(trained.mse_loo, np.min(case["mse_loo"]), 1e-5)
    fixed = train(trained.replace(shrinkage=trained.chosen_shrinkage), parts(name)[0])[1]
    close(held_out.X, test(fixed, parts(name)[1]).X, 1e-6)


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_shift_n_scale_takes_log_of_one_plus(name):
    close(values(run(name, "shift_n_scale('take_log=1')")[0]), np.log1p(FILES[name]["cases"]["shift_n_scale"]["train"]))


def test_measures_with_ties_and_zeros():
    case = MISC["metrics"]
    outputs = data(np.reshape(case["output"], (-1, 1)), case["target"])
    close(
        [*get_mean(outputs, "ber"), *get_mean(outputs, "auc")],
        [case[k] for k in ("ber", "ber_sigma", "auc", "auc_sigma")],
    )


@pytest.mark.parametrize("text", [text for text in MISC if text.startswith("convolve")])
def test_convolution(text):
    model = parse(text)
    close(model.child.matrix, MISC[text]["kernel"])
    close(train(model, data(MISC[text]["X"]))[0].X, MISC[text]["output"])


def test_probe_keeps_the_rankers_scores_and_agrees_with_the_original_probes():
    case = MISC["probe(s2n,'p_num=200')"]
    trained = train(probe(s2n, "p_num=20000"), parts("dense")[0])[1]
    close(get_w(trained), case["W"])
    theirs = (np.array(case["probe_W"]) >= np.array(case["W"])[:, None]).mean(axis=1)
    assert np.abs(get_pval(trained) - theirs).max() < 1.63 / np.sqrt(200)  # Kolmogorov's 1% bound for 200 probes
