import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from synthetic import fitted, planted, values

from clop import *
from clop import catalogue

SAVED = Path(__file__).parent / "saved" / "v1"
EXPECTED = json.loads((SAVED / "expected.json").read_text())
X, y = planted(30, 6)


@pytest.mark.parametrize("name", EXPECTED["outputs"])
def test_version_1_files_still_open(name):
    trained = load_model(SAVED / f"{name}.clop")
    outputs = test(trained, data(EXPECTED["X"], None, list("abcdefghi")))
    for ours, theirs in zip(
        [outputs] if isinstance(outputs, data) else outputs, EXPECTED["outputs"][name], strict=True
    ):
        np.testing.assert_allclose(values(ours), theirs, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_saved_model_of_every_class_gives_what_it_gave(version):
    """Each folder's file was trained on synthetic data, and saved, by the first commit that wrote its version."""
    expected = json.loads((SAVED.parent / version / "every_class.json").read_text())
    models, d = load_model(SAVED.parent / version / "every_class.clop").members(), data(expected["X"])
    for trained, facts in zip(models, expected["models"], strict=True):
        outputs = test(trained, d)
        np.testing.assert_allclose(
            values(outputs if isinstance(outputs, data) else outputs[0]), facts["outputs"], atol=1e-9
        )
        if "ranking" in facts:
            table = get_table(trained)
            assert (
                table.index.tolist() == facts["ranking"]
                and get_fidx(trained.replace(w_min=0.1)).tolist() == facts["recut"]
            )
            np.testing.assert_allclose(table[["score", "pval", "fdr"]].fillna(-1), facts["table"])


def test_saved_probabilities_and_row_weights_give_what_they_gave():
    """Trained on synthetic data: the learners whose records version 3 changed."""
    expected = json.loads((SAVED.parent / "v3" / "probabilities.json").read_text())
    models = load_model(SAVED.parent / "v3" / "probabilities.clop").members()
    for trained, chance in zip(models, expected["probabilities"], strict=True):
        np.testing.assert_allclose(predict_proba(trained, expected["X"]), chance, atol=1e-9)


def test_older_records_for_many_classes(tmp_path):
    d = data(X, np.arange(len(X)) % 3)
    separate, multinomial, bayes = (train(model, d)[1] for model in (one_vs_rest(logistic), logistic, naive))
    older = multinomial._having_learned(d.columns, {"per_class": separate.members(), "target": d.target, "tie": 0.0})
    chance = 1 / (1 + np.exp(-test(separate, d).X))
    np.testing.assert_allclose(
        predict_proba(load_model(saved(tmp_path, older)), d), chance / chance.sum(axis=1)[:, None]
    )
    older = bayes._having_learned(d.columns, {name: own for name, own in bayes.learned.items() if name != "deviation"})
    with pytest.raises(ClopError, match="train it again"):
        predict_proba(older, d)


def saved(tmp_path, model):
    save_model(model, tmp_path / "m.clop")
    return tmp_path / "m.clop"


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    change(entries)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def test_everything_learned_survives(tmp_path):
    d = data(sparse.csr_array(X), np.array(["a", "b"])[y], list("uvwxyz"), positive="a")
    trained = train(chain([probe(s2n, "f_max=3"), svc("degree=2")]), d)[1]
    loaded = load_model(saved(tmp_path, trained))
    assert (
        loaded == trained
        and get_table(loaded).equals(get_table(trained))
        and np.array_equal(predict(loaded, d), predict(trained, d))
    )
    assert len(get_fidx(loaded[0].replace(f_max=5))) == 5 and not loaded[0].W.flags.writeable
    assert load_model(saved(tmp_path, svc(C=3))) == svc(C=3)


@pytest.mark.parametrize("model", [relief, Ttest, chi2, probe])
def test_a_saved_filter_holds_scores_not_examples(model, tmp_path):
    with zipfile.ZipFile(saved(tmp_path, fitted(model, *planted(300, 6, share=0.2)))) as archive:
        assert {np.load(io.BytesIO(archive.read(n))).shape for n in archive.namelist() if n.endswith(".npy")} == {
            (6,),
            (4, 6),
        }


def test_bad_files(tmp_path):
    path = saved(tmp_path, fitted(tree, X, y))
    whole = path.read_bytes()
    for content in (whole[:-30], b"", b"\x80\x04K\x01.", whole.replace(b"\x00\x00\xf0\x3f", b"\x00\x00\xf0\x40", 1)):
        path.write_bytes(content)
        with pytest.raises(ClopError, match="not a whole clop model"):
            load_model(path)
    for old, new, words in ((b'"version":3', b'"version":4', "newer"), (b'"tree"', b'"os.system"', "not defined")):
        path.write_bytes(whole)
        index = zipfile.ZipFile(io.BytesIO(whole)).read("model.json").replace(old, new)
        with pytest.raises(ClopError, match=words):
            load_model(rewritten(path, lambda files, index=index: files.update({"model.json": index})))
    trained = fitted(tree, X, y)
    looping = trained._having_learned(trained.inputs, {**trained.learned, "links": trained.links * 0})
    with pytest.raises(ClopError, match="malformed"):
        load_model(saved(tmp_path, looping))


def test_a_students_class_must_be_defined(tmp_path, monkeypatch):
    class spread_gap(Filter):
        def score(self, X, y):
            return abs(X[y > 0].std(axis=0) - X[y < 0].std(axis=0))

    path = saved(tmp_path, fitted(spread_gap, X, y))
    assert type(load_model(path)) is spread_gap
    monkeypatch.delitem(catalogue.USER_DEFINED, "spread_gap")
    with pytest.raises(ClopError, match="'spread_gap', which is not defined"):
        load_model(path)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    from sklearn.svm import SVC

    before = saved(tmp_path, svc).read_bytes()
    with pytest.raises(ClopError, match="never pickles"):
        saved(tmp_path, fitted(chain([s2n, from_sklearn(SVC())]), X, y))
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


PIECES = st.sampled_from(
    [
        *"[](){},;=' \"^*-.01",
        "svc",
        "chain",
        "param",
        "cv",
        "probe",
        "subsample",
        "convolve",
        "f_max",
        "degree",
        "keep",
        "Inf",
        "1e999",
        "None",
        "'a'",
        "'f_max'",
        "'folds=3'",
        ":",
        "9" * 400,
        "rows",
        "grid",
        "child",
    ]
)


@settings(max_examples=1500)
@given(st.lists(PIECES, max_size=14).map("".join) | st.text(max_size=20))
def test_fuzzed_text_gives_a_model_or_our_error(text):
    for read in (
        parse,
        svc,
        kridge,
        lambda t: s2n(f"keep={t}"),
        lambda t: svc(f"C={t}"),
        lambda t: parse(f"param(svc, {t})"),
        lambda t: parse(f"subsample({t})"),
    ):
        try:
            model = read(text)
        except ClopError:
            continue
        assert parse(repr(model)) == model


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(EXPECTED["outputs"])),
    st.integers(0, 10**6),
    st.integers(0, 3),
    st.binary(max_size=3) | st.sampled_from([b"0", b"-1", b"null", b"1e99", b"[]"]),
    st.booleans(),
)
def test_fuzzed_archives_give_a_model_or_our_error(tmp_path_factory, name, start, length, patch, inside):
    def damaged(content):
        return content[: start % len(content)] + patch + content[start % len(content) + length :]

    path, whole = tmp_path_factory.getbasetemp() / "fuzzed.clop", (SAVED / f"{name}.clop").read_bytes()
    path.write_bytes(whole if inside else damaged(whole))
    try:
        model = load_model(
            rewritten(path, lambda files: files.update({"model.json": damaged(files["model.json"])}))
            if inside
            else path
        )
    except ClopError as error:
        assert "fuzzed.clop" in str(error)
    else:
        assert isinstance(model, Model)


UNDER_A_CAP = """
import gzip, resource, sys, zipfile
from clop import *
from clop import catalogue
import pandas
with zipfile.ZipFile("bomb.clop", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("model.json", "w") as file:
    for _ in range(30):
        file.write(bytes(10**7))
open("bomb.npz", "wb").write(open("bomb.clop", "rb").read())
open("bomb.csv.gz", "wb").write(gzip.compress(b"0" * 10**7) * 200)
open("wide.svm", "w").write("1 999999999999:1")
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 500 * 10**6,) * 2)
for job in (
    lambda: load_model("bomb.clop"), lambda: load_data("bomb.npz"), lambda: load_data("bomb.csv.gz"),
    lambda: load_data("wide.svm"), lambda: parse("chain([" * 10**5 + "svc" + "])" * 10**5),
    lambda: parse("chain([" + "[s2n, svc]," * 40 + "])"), lambda: svc("C=" + "1" * 10**7),
):
    try:
        job()
    except ClopError as error:
        print("limit" in str(error) or "nested" in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's address-space limit")
def test_limits_refuse_under_a_memory_cap(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert done.stdout.split() == ["True"] * 7, done.stderr[-1500:]
