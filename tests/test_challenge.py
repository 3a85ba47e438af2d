"""Challenge files and downloads, on synthetic data and a server of our own."""

import hashlib
import http.server
import io
import re
import runpy
import shutil
import socket
import sys
import threading
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import values

from clop import *
from clop.io import challenge_sources, downloads
from clop.io.challenge_sources import ChallengeUnavailable

X, Y = np.array([[0, 3, 0, 0, 0], [0, 0, 0, 0, 0], [2, 0, 11, 0, 0], [0, 0, 0, 0, 0]]), [1, -1, 1, -1]
UCI_ZIP, PROBES = "/uci/168/dexter.zip", "/github/dexter_feat.labels"
WRITERS = {
    "non-sparse": lambda row: " ".join(map(str, row)),
    "sparse-integer": lambda row: "".join(f"{j + 1}:{row[j]} " for j in np.flatnonzero(row)),
    "sparse-binary": lambda row: "".join(f"{j + 1} " for j in np.flatnonzero(row)),
}


def files(kind="sparse-integer", name="toy"):
    total = (X > 0).sum() if kind == "sparse-binary" else X.sum()
    rows = "".join(f"{part}\t2\t2\t4\t{total}.00\n" for part in ("Train", "Valid", "Test"))
    texts = {f"{name}.param": f"Data type: {kind}\nNumber of features: 5\nSizes:\n\tPos\tNeg\tAll\tSum\n{rows}"}
    texts |= {
        f"{name}_{part}.data": "".join(f"{WRITERS[kind](row)}\n" for row in X) for part in ("train", "valid", "test")
    }
    return texts | {f"{name}_{part}.labels": "1\n-1\n1\n-1\n" for part in ("train", "valid")}


def written(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", errors="ignore")
    return folder


def as_published(name="dexter", rename=str):
    """The synthetic set in the layout of the UCI zip, with what macOS adds."""
    texts = files(name=name)
    members = {
        file if file.endswith("valid.labels") else f"{name.upper()}/{file}": text for file, text in texts.items()
    }
    extras = [f"__MACOSX/{name.upper()}/._{name}.param", f"{name.upper()}/._{name}.param", ".DS_Store", "Dataset.pdf"]
    return {rename(file): text for file, text in members.items()} | dict.fromkeys(extras, "\0")


def zipped(texts):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in texts.items():
            archive.writestr(name, text)
    return packed.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    """Gives a path's answers in turn, then the last for ever: a body, a status, or the name of a fault."""

    def do_GET(self):
        self.server.asked.append(self.path)
        answers = self.server.answers.get(self.path, [404])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if answer == "stall":
            self.rfile.read()  # until the client gives up
        elif isinstance(answer, int):
            self.send_error(answer)
        elif answer != "hang up":
            self.send_response(200)
            self.send_header("Content-Length", "1000" if answer == "cut" else str(len(answer)))
            self.end_headers()
            self.wfile.write(b"PK" if answer == "cut" else answer)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path_factory, monkeypatch):
    """Stands in for every source, in every test. It has nothing until a test gives it `answers`."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.answers, httpd.asked, httpd.waits = {}, [], []
        httpd.url, httpd.cache = f"http://127.0.0.1:{httpd.server_port}", tmp_path_factory.mktemp("cache")
        monkeypatch.setattr(challenge_sources, "UCI", f"{httpd.url}/uci")
        monkeypatch.setattr(challenge_sources, "GITHUB", f"{httpd.url}/github")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=httpd.waits.append))
        monkeypatch.delenv("CLOP_DATA", raising=False)
        monkeypatch.setenv("CLOP_CACHE", str(httpd.cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=httpd.serve_forever, args=(0.005,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture
def synthetic_dexter(server, monkeypatch):
    """Pins the synthetic set in Dexter's place, and serves it from both sources."""
    texts = files(name="dexter") | {"dexter_feat.labels": "1\n-1\n1\n-1\n-1\n"}
    sha256 = {file: hashlib.sha256(text.encode()).hexdigest() for file, text in texts.items()}
    for ending, (file, _) in challenge_sources.GITHUB_FILES.items():
        monkeypatch.setitem(challenge_sources.GITHUB_FILES, ending, (file, sha256[f"dexter{ending}"]))
        server.answers[f"/github/{file}"] = [texts[f"dexter{ending}"].encode()]
    monkeypatch.setitem(challenge_sources.KNOWN, "dexter", (168, X.sum()))
    monkeypatch.setattr(challenge_sources, "DEXTER_PARAM", texts["dexter.param"])
    monkeypatch.setattr(challenge_sources, "DEXTER_PROBES_SHA256", sha256["dexter_feat.labels"])
    monkeypatch.setattr(challenge_sources, "DEXTER_FINGERPRINT", challenge_sources.fingerprint(data(X)))
    server.answers[PROBES] = [texts["dexter_feat.labels"].encode()]
    server.answers[UCI_ZIP] = [zipped(as_published() | {"../outside.txt": "never unpacked"})]


@pytest.fixture
def home(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    return tmp_path


def is_whole(D):
    return D.train.Y.tolist() == D.valid.Y.tolist() == Y and np.array_equal(values(D.test), X)


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_three_formats(kind, line_end, tmp_path, monkeypatch):
    written(tmp_path / "toy", {name: text.replace("\n", line_end) for name, text in files(kind).items()})
    monkeypatch.setenv("CLOP_DATA", str(tmp_path))
    for D in (load_challenge(tmp_path / "toy"), load_challenge("Toy")):
        assert np.array_equal(values(D.valid), X > 0 if kind == "sparse-binary" else X)
        assert D.train.Y.tolist() == Y and D.test.Y is None and D.test.shape == (4, 5)
    assert load_data(tmp_path / "toy").shape == load_data(tmp_path / "toy" / "toy_valid.data").shape == (4, 5)


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("toy_train.data", "3:11 \n\n", "3:1", "3 examples.*truncated"),
        ("toy_train.data", "3:11", "3:1", "checksum"),
        ("toy_train.data", "3:11", "3:", "incomplete"),
        ("toy_train.data", "3:11", "9:11", "line 3: the index 9"),
        ("toy_train.data", "3:11", "1:11", "line 3: an index occurs twice"),
        ("toy_train.data", "3:11", "3:x", "line 3: 'x' is not a number"),
        ("toy_valid.labels", "-1\n1", "1\n1", "3 positive"),
        ("toy.param", ": 5", ": 5000000000", "limit is 50,000,000"),
    ],
)
def test_damage_is_named(file, old, new, words, tmp_path):
    texts = files()
    with pytest.raises(ClopError, match=f"{file}.*{words}"):
        load_challenge(written(tmp_path, texts | {file: texts[file].replace(old, new)}))


def test_is_probe(tmp_path):
    assert load_challenge(written(tmp_path, files())).is_probe is None
    is_probe = load_challenge(written(tmp_path, {"toy_feat.labels": "1\n-1\n1\n-1\n-1\n"})).is_probe
    assert is_probe.tolist() == [False, True, False, True, True] and is_probe.dtype == bool
    assert not is_probe.flags.writeable


@pytest.mark.parametrize(("text", "words"), [("1 -1", "2 labels for 5 features"), ("1 0 1 1 1", "1 or -1, not '0'")])
def test_wrong_feature_labels_spoil_only_is_probe(text, words, tmp_path):
    D = load_challenge(written(tmp_path, files() | {"toy_feat.labels": text}))
    with pytest.raises(ClopError, match=f"toy_feat.labels.*{words}"):
        _ = D.is_probe


@settings(max_examples=300)
@given(
    st.sampled_from(list(WRITERS)),
    st.integers(0, 5),
    st.integers(0, 120),
    st.integers(0, 4),
    st.text("0123456789:-.e \n\tnaif", max_size=25) | st.text(max_size=4),
)
def test_fuzzed_files_give_data_or_our_error(tmp_path_factory, kind, which, start, length, patch):
    texts = files(kind)
    name = list(texts)[which]
    start %= len(texts[name])
    texts[name] = texts[name][:start] + patch + texts[name][start + length :]
    try:
        D = load_challenge(written(tmp_path_factory.getbasetemp() / "fuzzed", texts))
        assert D.test.shape[1] == D.train.shape[1]
    except ClopError as error:
        assert "toy" in str(error) or "infinite" in str(error)


@pytest.mark.parametrize("name", challenge_sources.KNOWN)
@pytest.mark.parametrize("copy", ["{}", "{} (1)", "{}-2"])
@pytest.mark.parametrize("case", [str, str.upper])
def test_the_zip_as_downloaded_and_as_unpacked(name, copy, case, home, monkeypatch, server):
    members, copy = as_published(name, case), case(copy.format(name))
    archive = home / f"{copy}{case('.zip')}"
    archive.write_bytes(zipped(members))
    unpacked = written(home / "unpacked" / copy, members)
    inner = unpacked / name.upper()
    for path in (f"~/{archive.name}", unpacked, inner, inner / case(f"{name}.param")):
        assert is_whole(D := load_challenge(path)) and D.name == name
        assert load_data(path).Y.tolist() == Y
    assert load_data(inner / case(f"{name}_valid.data")).Y.tolist() == Y
    for root in ("~", "~/unpacked", archive, unpacked, inner):
        monkeypatch.setenv("CLOP_DATA", str(root))
        assert is_whole(load_challenge(name))
    monkeypatch.chdir(inner)
    D = load_challenge(".")
    monkeypatch.chdir(home)
    assert is_whole(D) and not server.asked and not list(server.cache.iterdir())


def test_labels_are_not_taken_from_above_an_unrelated_folder(tmp_path):
    texts = files()
    written(tmp_path, {"toy_valid.labels": texts.pop("toy_valid.labels")})
    assert load_challenge(written(tmp_path / "other", texts)).valid.Y is None


def test_a_broken_zip_is_named_and_a_second_copy_mends_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOP_DATA", str(tmp_path))
    (tmp_path / "dexter.zip").write_bytes(zipped(as_published())[:300])
    with pytest.raises(ClopError, match="dexter.zip: it is not a whole zip"):
        load_challenge("dexter")
    (tmp_path / "dexter (1).zip").write_bytes(zipped(as_published()))
    assert is_whole(load_challenge("dexter"))


def test_of_several_data_sets_the_one_suggested_loads(tmp_path):
    written(tmp_path, as_published("dexter") | as_published("arcene"))
    with pytest.raises(ClopError, match="several") as caught:
        load_challenge(tmp_path)
    assert is_whole(load_challenge(re.search("as in '(.*)'", str(caught.value))[1]))


def test_a_zipped_table_is_still_a_table(tmp_path):
    (tmp_path / "t.zip").write_bytes(zipped({"t.csv": "a,y\n1.5,u\n2.5,v\n", ".DS_Store": "\0", "._t.csv": "\0"}))
    assert load_data(tmp_path / "t.zip", "y").shape == (2, 1)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("dextre", "Did you mean 'dexter'"),
        ("~/dexter", "does not exist"),
        ("~no-such-user/dexter", "does not exist"),
        ("~/toy.param", "needs the file toy_train.data"),
        ("~/toy_valid.data", "load_data reads"),
    ],
)
def test_a_wrong_source_is_explained(source, words, home):
    written(home, {name: text for name, text in files().items() if "train" not in name})
    with pytest.raises(ClopError, match=words):
        load_challenge(source)


def test_download_then_cache(server, synthetic_dexter, home, monkeypatch, caplog):
    monkeypatch.setenv("CLOP_CACHE", "~/cache")
    written(home / "cache" / "dexter", {".DS_Store": "\0"})
    monkeypatch.setattr("pooch.utils.LOGGER.handlers", [caplog.handler])
    assert is_whole(load_challenge("dexter")) and is_whole(load_challenge("dexter"))
    assert server.asked == [UCI_ZIP] and not caplog.text
    assert {path.name for path in home.rglob("*")} == {"cache", "dexter", ".DS_Store", *files(name="dexter")}


@pytest.mark.parametrize("fault", [503, 429, "cut", "hang up", "stall"])
def test_a_transient_fault_is_retried(fault, server, synthetic_dexter, monkeypatch):
    monkeypatch.setattr(downloads, "SILENCE_SECONDS", 0.5)
    server.answers[UCI_ZIP].insert(0, fault)
    assert is_whole(load_challenge("dexter")) and server.asked == [UCI_ZIP] * 2


@pytest.mark.parametrize(
    ("answer", "attempts", "words"),
    [
        (404, 1, "HTTP 404 Not Found"),
        (502, 3, "HTTP 502 Bad Gateway"),
        ("cut", 3, "broke before the end"),
        ("hang up", 3, "closed connection"),
        (b"<html>Sign in to this network</html>", 1, "not a whole zip"),
        (zipped(files()), 1, "lacks dexter.param"),
        (zipped(files("sparse-binary", "dexter")), 1, "other data than dexter"),
        (zipped(as_published() | {"dexter_valid.labels": "1"}), 1, "labels but should have"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_a_failed_source_is_explained_or_replaced(answer, attempts, words, server, synthetic_dexter):
    server.answers[UCI_ZIP] = [answer]
    with pytest.raises(ChallengeUnavailable, match=words) as caught:
        load_challenge("dexter", url=server.url + UCI_ZIP)  # the user's own address has no fallback
    assert server.asked == [UCI_ZIP] * attempts and not list(server.cache.iterdir())
    assert ".download-" not in str(caught.value)
    assert is_whole(load_challenge("dexter")) and "/github/val_label.txt" in server.asked


def test_both_sources_fail_and_the_advice_works(server, synthetic_dexter, tmp_path, monkeypatch):
    archive = server.answers.pop(UCI_ZIP)[0]
    server.answers["/github/test_data.txt"] = [b"something else"]
    with pytest.raises(ChallengeUnavailable, match="(?s)HTTP 404.*test_data.txt came with the wrong SHA.*CLOP_DATA"):
        load_challenge("dexter")
    assert not list(server.cache.iterdir())
    (tmp_path / "dexter.zip").write_bytes(archive)
    monkeypatch.setenv("CLOP_DATA", str(tmp_path))
    assert is_whole(load_challenge("dexter"))


@pytest.mark.parametrize(
    "fault", [socket.gaierror(-3, "No name server"), OSError(101, "No route"), TimeoutError("late")]
)
def test_without_a_network_nothing_is_retried(fault, server, monkeypatch):
    def connect(*_, **__):
        raise fault

    monkeypatch.setattr("urllib3.util.connection.create_connection", connect)
    with pytest.raises(ChallengeUnavailable, match=f"(?s)dexter.zip: {fault.args[-1]}.*github: {fault.args[-1]}"):
        load_challenge("dexter")
    assert not server.waits


def test_a_damaged_or_unwritable_cache(server, synthetic_dexter, monkeypatch):
    load_challenge("dexter")
    written(server.cache / "dexter", {"dexter_train.data": ""})
    with pytest.raises(ClopError, match="truncated") as caught:
        load_challenge("dexter")
    shutil.rmtree(re.search("delete (.*) to have", str(caught.value))[1])
    assert is_whole(load_challenge("dexter"))
    monkeypatch.setenv("CLOP_CACHE", str(server.cache / "dexter" / "dexter.param"))
    with pytest.raises(ChallengeUnavailable, match="Set CLOP_CACHE"):
        load_challenge("dexter")
    assert load_challenge(server.cache / "dexter").is_probe is None


def test_dexters_probes_are_fetched_once_on_first_use(server, synthetic_dexter, tmp_path):
    D = load_challenge(written(tmp_path, files(name="dexter")))
    assert not server.asked
    assert D.is_probe.sum() == load_challenge(tmp_path).is_probe.sum() == 3 and server.asked == [PROBES]
    assert {path.name for path in tmp_path.iterdir()} == set(files(name="dexter"))


def test_probes_beside_the_zip_need_no_download(server, synthetic_dexter, tmp_path):
    (written(tmp_path, {"dexter_feat.labels": "1 1 1 1 -1"}) / "dexter.zip").write_bytes(zipped(as_published()))
    assert load_challenge(tmp_path / "dexter.zip").is_probe.sum() == 1 and not server.asked


def test_reordered_features_are_not_dexter(server, synthetic_dexter, tmp_path):
    texts = files(name="dexter")
    texts["dexter_train.data"] = texts["dexter_train.data"].replace("2:3", "4:3")
    assert load_challenge(written(tmp_path, texts)).is_probe is None and not server.asked


@pytest.mark.parametrize("answer", [404, 503, "cut", "stall", b"1 1 1 1 1"])
def test_probes_that_cannot_be_had_are_none(answer, server, synthetic_dexter, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "CONNECT_SECONDS", 0.5)
    server.answers[PROBES] = [answer]
    D, start = load_challenge(written(tmp_path, files(name="dexter"))), time.monotonic()
    assert D.is_probe is None and is_whole(D) and time.monotonic() - start < downloads.SILENCE_SECONDS
    assert server.asked == [PROBES] and not list(server.cache.iterdir())


def test_the_pins_fit_the_real_dexter(real_data, server):
    """The GitHub copy is the UCI one without the last line end."""
    for ending, (file, _) in challenge_sources.GITHUB_FILES.items():
        server.answers[f"/github/{file}"] = [(real_data / "dexter" / f"dexter{ending}").read_bytes()[:-1]]
    server.answers[PROBES] = [(real_data / "dexter" / "dexter_feat.labels").read_bytes()]
    D = load_challenge("dexter")
    assert D.test.shape == (2000, 20_000) and D.is_probe.sum() == 10_054


def test_a_challenge_entry(tmp_path):
    D = load_challenge(written(tmp_path, files()))
    outputs, trained = train(chain([s2n("f_max=2"), svc]), D.train)
    save_challenge_results(trained, D, tmp_path / "entry.zip")
    with zipfile.ZipFile(tmp_path / "entry.zip") as entry:
        sign, size, features = (np.loadtxt(entry.open(f"toy{end}")) for end in ("_test.resu", "_test.conf", ".feat"))
    np.testing.assert_allclose(sign * size, outputs.X[:, 0], rtol=1e-5)
    assert features.tolist() == (get_fidx(trained) + 1).tolist()


def run_example(monkeypatch, *arguments):
    example = str(Path(__file__).parents[1] / "examples" / "dexter_baseline.py")
    monkeypatch.setattr(sys, "argv", [example, *map(str, arguments)])
    runpy.run_path(example, run_name="__main__")


def test_the_example_falls_back_only_without_a_folder(tmp_path, monkeypatch, capsys):
    run_example(monkeypatch)
    reason, table = capsys.readouterr().out.split("\n\n")
    assert "CLOP_DATA" in reason and "SYNTHETIC" in reason
    assert [line.split()[0] for line in table.splitlines()] == ["synthetic"] * 2
    with pytest.raises(SystemExit, match="no .param file"):
        run_example(monkeypatch, "--data", tmp_path)
    written(tmp_path, {name: text for name, text in files().items() if name != "toy_valid.labels"})
    with pytest.raises(SystemExit, match="validation part is incomplete"):
        run_example(monkeypatch, "--data", tmp_path)


@pytest.mark.parametrize(("has_probes", "share"), [(True, "16.33"), (False, "-")])
def test_the_example_on_the_real_zip(has_probes, share, real_data, server, tmp_path, monkeypatch, capsys):
    real = {path.name: path.read_bytes() for path in (real_data / "dexter").iterdir()}
    members = {member: real.get(Path(member).name, "") for member in as_published()}
    (tmp_path / "dexter.zip").write_bytes(zipped(members))
    server.answers[PROBES] = [real["dexter_feat.labels"] if has_probes else 404]
    run_example(monkeypatch, "--data", tmp_path / "dexter.zip")
    assert re.search(rf"^clop +1.5 +{share} +0.33 +7.00 ", capsys.readouterr().out, re.M)
