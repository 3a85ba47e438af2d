"""The Dexter baseline and its parts."""

import subprocess
import sys

import numpy as np
from harness import *
from sklearn.feature_selection import SelectKBest, f_classif

from clop import *

OUR_SCRIPT = """
from clop import *
D = load_challenge("dexter")
print(ber(test(train(chain([s2n("f_max=300"), normalize, svc("shrinkage=0.5")]), D.train)[1], D.valid)))
"""
PEER_SCRIPT = """
import os, numpy as np, scipy.sparse as sp
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC
def read(part):
    stem = os.environ["CLOP_DATA"] + "/dexter/dexter_" + part
    rows = [np.array(line.replace(":", " ").split(), int) for line in open(stem + ".data")]
    both, starts = np.concatenate(rows), np.cumsum([0] + [len(row) // 2 for row in rows])
    return sp.csr_matrix((both[1::2] * 1.0, both[::2] - 1, starts), (len(rows), 20000)), np.loadtxt(stem + ".labels")
print(1 - make_pipeline(SelectKBest(k=300), Normalizer(), LinearSVC()).fit(*read("train")).score(*read("valid")))
"""
MEMORY_SCRIPT = """
from clop import *
D = load_challenge("dorothea")
test(train(chain([s2n("f_max=300"), normalize, svc("shrinkage=0.5")]), D.train)[1], D.valid)
train(relief, D.train)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def script(text):
    return float(subprocess.run([sys.executable, "-c", text], capture_output=True, check=True).stdout)


def whole_script():
    race(
        "whole script",
        "Dexter",
        "SelectKBest, Normalizer, LinearSVC",
        lambda: script(OUR_SCRIPT),
        lambda: script(PEER_SCRIPT),
        close(0.02),
        2,
    )


def moment_filters():
    for name in ("Dexter", "Arcene", "Dorothea", "Colon", "Golub", "ALLAML", "PCMAC", "Khan", "lung"):
        d = dataset(name)
        X, y = arrays(d)
        F, two = np.nan_to_num(f_classif(X, y)[0]), d.target.kind == "two"

        def ours(model):
            outputs, trained = train(model.replace(f_max=100), anew(d))
            return get_w(trained), outputs.X

        def peer():
            return (selector := SelectKBest(k=100)).fit_transform(X, y), selector.scores_

        def is_signal_to_noise(ours, _):
            """The peer's score is another, so ours is checked against its definition."""
            full, codes = dense(d)[:, :3000], d.rows.codes
            sides = [(full[codes == k], full[codes != k]) for k in set(codes)]
            each = [2 * abs(a.mean(axis=0) - b.mean(axis=0)) / (a.std(axis=0) + b.std(axis=0)) for a, b in sides]
            return close()(ours[0][:3000], np.nan_to_num(np.max(each, axis=0)))

        race("s2n", name, "SelectKBest", lambda: ours(s2n()), peer, is_signal_to_noise, 2)
        if two:
            race("Ttest", name, "SelectKBest", lambda: ours(Ttest()), peer, lambda a, b: close()(a[0] ** 2, F), 2)


def main():
    heading("The baseline and its parts")
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        whole_script()
        moment_filters()
    print(f"\nDorothea through the baseline chain and relief peaks at {script(MEMORY_SCRIPT) / 1024:.0f} MB.")
