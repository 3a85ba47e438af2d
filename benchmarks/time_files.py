"""Loading, beside the libraries' own readers. The tables are synthetic."""

import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from harness import *
from scipy.io import loadmat
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from clop import *

NEARLY = 1 / 1.2


def same_sum(ours, theirs):
    return close()(ours.X.sum(), theirs.sum())


def main():
    heading("Loading")
    with tempfile.TemporaryDirectory() as folder:
        for rows, width, ending in (
            (100, 50_000, "csv"),
            (100_000, 50, "csv"),
            (500, 2000, "csv.gz"),
            (300, 500, "xlsx"),
        ):
            path, frame = (
                Path(folder, f"t.{ending}"),
                pd.DataFrame(np.random.default_rng(0).normal(size=(rows, width)).round(4)),
            )
            frame = frame.add_prefix("g").assign(state=np.resize(["ill", "well"], rows))
            (frame.to_excel if ending == "xlsx" else frame.to_csv)(path, index=False)
            read = (lambda: pd.read_excel(path, engine="calamine")) if ending == "xlsx" else (lambda: pd.read_csv(path))
            agree = lambda ours, theirs: same_sum(ours, theirs.iloc[:, :-1].to_numpy())
            race(ending, f"{rows:,} x {width:,}", "pandas", lambda: load_data(path, "state"), read, agree, 1)
        for name in ("ALLAML.mat", "PCMAC.mat"):
            race(
                "mat",
                name,
                "loadmat",
                lambda: load_data(files() / name),
                lambda: loadmat(files() / name)["X"],
                same_sum,
                NEARLY,
            )
        for name in ("dexter", "arcene", "dorothea"):
            D, path = challenge(name), str(Path(folder, "t.svm"))
            X, y = arrays(concat([D.train, D.valid]))
            dump_svmlight_file(X.astype(int), y, path)
            peer = lambda: load_svmlight_file(path)[0]
            both = lambda ours, theirs: close()(ours.train.X.sum() + ours.valid.X.sum(), theirs.sum())
            race("challenge folder", name.title(), "load_svmlight_file", lambda: load_challenge(name), peer, both, 1)
            race("LIBSVM", name.title(), "load_svmlight_file", lambda: load_data(path), peer, same_sum, NEARLY)
    command = [sys.executable, "-m", "clop", "--help"]
    print(
        f"\n`clop --help` takes {seconds(timed(lambda: subprocess.run(command, capture_output=True, check=True))[0])}."
    )
