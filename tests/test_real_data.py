"""Published results. These need CLOP_DATA."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from clop import *

BASELINE = chain([s2n("f_max=300"), normalize, svc(["coef0=1", "degree=1", "gamma=0", "shrinkage=0.5"])])
MADELON = [28, 48, 64, 105, 128, 153, 241, 281, 318, 336, 338, 378, 433, 442, 451, 453, 455, 472, 475, 493]


@pytest.mark.parametrize("optimizer", ["auto", "cvxopt"])
def test_dexter_baseline(challenge, optimizer):
    D = challenge("dexter")
    outputs, trained = train(BASELINE.replace(optimizer=optimizer), D.train)
    valid = test(trained, D.valid)
    assert D.train.shape[1] == D.valid.shape[1] == D.test.shape[1] == 20_000
    assert [ber(outputs), ber(valid), auc(valid), error_bar(valid)] == pytest.approx(
        [1 / 300, 0.07, 0.982, 0.0147], abs=5e-5
    )


def test_the_baseline_keeps_the_lectures_share_of_probes(challenge):
    D = challenge("dexter")
    kept = get_fidx(train(BASELINE, D.train)[1])
    assert D.is_probe.sum() == 10_054
    assert (D.is_probe[kept].sum(), len(kept)) == (49, 300)  # 16.33%


def test_dexter_against_the_original(challenge, real_data):
    path = real_data.parent / "reference" / "dexter.npz"
    if not path.exists():
        pytest.skip("the original's Dexter outputs are not beside CLOP_DATA")
    D, original = challenge("dexter"), np.load(path)
    outputs, trained = train(BASELINE, D.train)
    assert set(get_fidx(trained)) == set(original["baseline_selected"].ravel())
    np.testing.assert_allclose(outputs.X[:, 0], original["baseline_train"].ravel(), atol=1e-4)
    np.testing.assert_allclose(test(trained, D.valid).X[:, 0], original["baseline_valid"].ravel(), atol=1e-4)
    for model in (s2n, Ttest, relief):
        np.testing.assert_allclose(get_w(train(model, D.train)[1]), original[f"{model.__name__}_W"].ravel(), atol=1e-9)
    np.testing.assert_allclose(
        get_pval(train(Ttest("null=table"), D.train)[1]), original["Ttest_pval"].ravel(), atol=1e-9
    )
    np.testing.assert_allclose(
        get_fdr(train(Ttest("null=table"), D.train)[1]),
        stats.false_discovery_control(original["Ttest_pval"].ravel().clip(0, 1)),
        atol=1e-9,
    )


def test_arcene(challenge):
    D, model = (
        challenge("arcene"),
        parse(
            "chain({standardize, s2n('f_max=1100'), normalize, svc({'coef0=1','degree=3','gamma=0','shrinkage=0.1'})})"
        ),
    )
    assert ber(test(train(model, D.train)[1], D.valid)) == pytest.approx(0.2370, abs=5e-5)


def test_madelon(challenge):
    D = challenge("madelon")
    model = parse(
        "chain({probe(relief,{'p_num=2000','pval_max=0'}), standardize, "
        "svc({'coef0=1','degree=0','gamma=1','shrinkage=1'})})"
    )
    trained = train(model, D.train)[1]
    assert sorted(get_fidx(trained)) == MADELON and ber(test(trained, D.valid)) == pytest.approx(0.0817, abs=5e-5)


@pytest.mark.parametrize("name", ["dexter", "dorothea"])
def test_shuffled_labels_keep_nothing(challenge, name):
    d = challenge(name).train
    shuffled = [data(d.X, np.random.default_rng(seed).permutation(d.Y)) for seed in range(10)]
    assert sum(len(get_fidx(train(Ttest("fdr_max=0.1"), one)[1])) == 0 for one in shuffled) >= 8
    assert len(get_fidx(train(Ttest("fdr_max=0.1"), d)[1])) > 10


def test_relief_probes_keep_nothing_on_shuffled_dexter(challenge):
    d, model = challenge("dexter").train, probe(relief, "fdr_max=0.1")
    shuffled = (data(d.X, np.random.default_rng(seed).permutation(d.Y)) for seed in range(10))
    assert sum(len(get_fidx(train(model, one)[1])) == 0 for one in shuffled) >= 8


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_dorothea_is_never_dense(real_data):
    script = f"""
from clop import *
D = load_challenge({str(real_data / "dorothea")!r})
test(train({BASELINE!r}, D.train)[1], D.valid), train(relief, D.train)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) < 300_000


@pytest.mark.parametrize(
    ("file", "target", "shape", "classes"),
    [
        ("Colon.arff", None, (62, 2000), 2),
        ("vote.arff", None, (435, 16), 2),
        ("khan_srbct_noheader.csv", -1, (83, 2308), 4),
        ("heart_scale", None, (270, 13), 2),
        ("PCMAC.mat", None, (1943, 3289), 2),
        ("ALLAML.mat", "Y", (72, 7129), 2),
        ("lung_small.mat", None, (73, 325), 7),
    ],
)
def test_published_files(real_data, file, target, shape, classes):
    d = load_data(real_data / "files" / file, target)
    assert d.shape == shape and len(d.target.classes) == classes
    assert get_fdr(train(mutual_information, d)[1]).min() < 0.05


def test_golub(real_data):
    folder = real_data / "files" / "golub"
    options = {
        "labels": folder / "actual.csv",
        "features_in": "rows",
        "index": "Gene Accession Number",
        "drop": ["call", "Gene Description"],
    }
    training, new = (load_data(folder / f"data_set_ALL_AML_{part}.csv", **options) for part in ("train", "independent"))
    assert (training.shape, new.shape) == ((38, 7129), (34, 7129))
    assert (training.Y == "AML").tolist() == [int(name) > 27 for name in training.sample_names] and (
        new.Y == "AML"
    ).sum() == 14
    assert "X95735_at" in get_names(train(Ttest("f_max=5"), training)[1])  # zyxin
    with pytest.raises(ClopError, match=r"drop=\['Gene Accession Number', 'call'\]"):
        load_data(folder / "data_set_ALL_AML_train.csv", features_in="rows")
