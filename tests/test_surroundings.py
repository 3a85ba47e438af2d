"""Threads, memory limits, the compiler's cache and joblib's backends, as they really are."""

import os
import subprocess
import sys
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from synthetic import planted

from clop import *
from clop.numerics import memory, threads

D = data(*planted(400, 300))


THREADED = """
import joblib, numpy as np, scipy.linalg, threadpoolctl
from clop import *
counts = lambda: [one["num_threads"] for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas"]
before, d = counts(), data(np.random.default_rng(0).normal(size=(400, 300)), np.arange(400) % 2)
with joblib.parallel_config(backend="threading", n_jobs=4):
    train(cv(chain([relieff("f_max=5"), naive]), "folds=8;repeats=3"), d)
print(counts() == before)
"""


def test_worker_threads_leave_blas_as_it_was():
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    assert (
        subprocess.run([sys.executable, "-c", THREADED], env=environment, capture_output=True).stdout.strip() == b"True"
    )


def test_without_blas_the_environment_and_the_affinity_limit_threads(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(lib_controllers=[]))
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    for asked, allowed in (("3", 3), ("4,2", 4), ("64", 6), ("", 6), ("0", 6)):
        monkeypatch.setenv("OMP_NUM_THREADS", asked)
        assert threads._allowed_threads() == allowed


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_multiprocessing_backend_gives_the_same():
    with joblib.parallel_config(backend="multiprocessing"):
        assert ber(train(cv(naive, n_jobs=2), D)[0]) == ber(train(cv(naive), D)[0])


@pytest.mark.parametrize(
    ("line", "names"), [("0::/job/step", memory._VERSION_2), ("4:memory:/job/step", memory._VERSION_1)]
)
def test_free_memory_is_the_jobs(line, names, tmp_path, monkeypatch):
    mount, limit, usage, cache = names
    for group, most in (("job", "900000000"), ("job/step", "max")):
        (folder := tmp_path / mount / group).mkdir(parents=True)
        for name, text in {limit: most, usage: "700000000", "memory.stat": f"anon 1\n{cache} 100000000\n"}.items():
            (folder / name).write_text(text)
    (tmp_path / "own").write_text(f"2:cpu,cpuacct:/other\n{line}\n")
    monkeypatch.setattr(memory, "_PROCESS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.free_bytes() == 300_000_000
    with pytest.raises(ClopError, match="0.3 GB are free"):
        train(kridge("degree=0;gamma=1"), data(*planted(6000, 3)))


LOOP = "from clop.numerics.compiling import compiled\n@compiled\ndef twice(x):\n    return 2 * x\n"


@pytest.mark.skipif(sys.platform != "linux", reason="uses a limit on file sizes")
def test_a_bad_compiler_cache_costs_only_a_compile(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)

    def run(before=""):
        script = f"{before}import loop; print(loop.twice(2), len(loop.twice.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, env=environment, capture_output=True)
        return done.stdout.decode().split() or done.stderr.decode()

    assert run("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)); ") == ["4", "0"] == run()
    for file in (tmp_path / "cache").rglob("*.nb?"):
        file.write_bytes(b"")
    assert [run(), run()] == [["4", "0"], ["4", "1"]]


def test_numbers_in_a_file_keep_every_digit(tmp_path):
    numbers = np.array([[0.1 + 0.2, -2.75, 1e-240], [12345678901234567890.0, 0.000001234567890123456, 3]])
    (tmp_path / "a.svm").write_text(
        "".join(f"{y} 1:{a!r} 2:{b!r} 3:{c!r}\n" for y, (a, b, c) in enumerate(numbers.tolist()))
    )
    (tmp_path / "b.svm").write_text("0 1:12345678901234567890\n1 1:2\n")
    assert np.array_equal(load_data(tmp_path / "a.svm").X.toarray(), numbers)
    assert load_data(tmp_path / "b.svm").X[0, 0] == numbers[1, 0]
    rows = "".join(",".join(np.format_float_positional(x) for x in row) + f",{y}\n" for y, row in enumerate(numbers))
    (tmp_path / "c.csv").write_text("a,b,c,y\n" + rows)
    np.testing.assert_allclose(load_data(tmp_path / "c.csv", "y", index=False).X, numbers, rtol=1e-15)
