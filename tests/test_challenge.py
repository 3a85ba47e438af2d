"""Challenge files and downloads, on synthetic data and a server of our own."""

import http.server
import io
import runpy
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import values

from clop import *
from clop.io import challenge as challenge_module

X, Y = np.array([[0, 3, 0, 0, 0], [0, 0, 0, 0, 0], [2, 0, 11, 0, 0], [0, 0, 0, 0, 0]]), [1, -1, 1, -1]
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
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", errors="ignore")
    return folder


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


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a synthetic 'dexter' laid out as the real archive is: whole, cut off, or with other content."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files(name="dexter").items():
            archive.writestr(name if name.endswith("valid.labels") else f"DEXTER/{name}", text)
        archive.writestr("../outside.txt", "never unpacked")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = packed.getvalue()
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:300] if "cut" in self.path else body)

        def log_message(self, *_):
            pass

    monkeypatch.delenv("CLOP_DATA", raising=False)
    monkeypatch.setenv("CLOP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_download_then_cache(server, tmp_path, monkeypatch):
    monkeypatch.setitem(challenge_module.KNOWN, "dexter", (168, X.sum()))
    monkeypatch.setattr(challenge_module, "UCI", server)
    assert np.array_equal(values(load_challenge("dexter").valid), X)
    assert load_challenge("dexter", url=f"{server}/absent").train.Y.tolist() == Y
    assert not list(tmp_path.rglob("outside.txt"))


@pytest.mark.parametrize("path", ["cut", "absent", "other-content"])
def test_a_failed_download_leaves_nothing(server, tmp_path, path):
    with pytest.raises(ClopError, match="CLOP_DATA"):
        load_challenge("dexter", url=f"{server}/{path}")
    assert not list((tmp_path / "cache").iterdir())


def test_a_challenge_entry(tmp_path):
    D = load_challenge(written(tmp_path, files()))
    outputs, trained = train(chain([s2n("f_max=2"), svc]), D.train)
    save_challenge_results(trained, D, tmp_path / "entry.zip")
    with zipfile.ZipFile(tmp_path / "entry.zip") as entry:
        sign, size, features = (np.loadtxt(entry.open(f"toy{end}")) for end in ("_test.resu", "_test.conf", ".feat"))
    np.testing.assert_allclose(sign * size, outputs.X[:, 0], rtol=1e-5)
    assert features.tolist() == (get_fidx(trained) + 1).tolist()


def test_the_example_falls_back_only_without_a_folder(server, tmp_path, monkeypatch, capsys):
    example = str(Path(__file__).parents[1] / "examples" / "dexter_baseline.py")
    monkeypatch.setattr(challenge_module, "UCI", f"{server}/absent")
    monkeypatch.setattr(sys, "argv", [example])
    runpy.run_path(example, run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert "CLOP_DATA" in lines[0] and all(line.startswith("synthetic") for line in lines[3:])
    assert len(lines) == 5 and "lecture" not in "".join(lines)
    monkeypatch.setattr(sys, "argv", [example, "--data", str(tmp_path)])
    with pytest.raises(SystemExit, match="no .param file"):
        runpy.run_path(example, run_name="__main__")
