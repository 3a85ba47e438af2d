"""A million probes, and the homework command."""

import subprocess
import sys
import tempfile
import tracemalloc

import numpy as np
from harness import *
from sklearn.feature_selection import f_classif

from clop import *

PROBES = 1_000_000


def permutation_loop(X, y):
    """As many probes as a user would draw them: the F of each feature, and of its shuffled copies."""
    random = np.random.default_rng(0)
    return f_classif(X, y)[0], np.array([f_classif(X, random.permutation(y))[0] for _ in range(PROBES // X.shape[1])])


def are_calibrated(ours, theirs):
    """In each fifth of the range, our mean p-value lies between how often a feature's copies pass and reach its F."""
    (F, null), fifth = theirs, np.minimum(5 * ours, 4).astype(int)
    passed, reached = (null > F * (1 + 1e-9)).mean(axis=0), (null >= F * (1 - 1e-9)).mean(axis=0)
    return all(min((ours - passed)[fifth == k].mean(), (reached - ours)[fifth == k].mean()) > -0.02 for k in set(fifth))


def main():
    heading("Probes")
    for name in ("Dexter", "Dorothea", "Arcene", "Colon"):
        d = dataset(name)
        X, y = arrays(d[:, ~d.constant])
        ours, peer = lambda: get_pval(fit(probe(Ttest, p_num=PROBES), d))[~d.constant], lambda: permutation_loop(X, y)
        race("a million probes of Ttest", name, "a loop of f_classif", ours, peer, are_calibrated, 10)
    peaks = []
    for p_num in (PROBES, 10 * PROBES):
        tracemalloc.start()
        fit(probe(s2n, p_num=p_num), dataset("Dexter"))
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    print(f"\nOn Dexter a million probes allocate at most {peaks[0]:.0f} MB, and ten million {peaks[1]:.0f} MB.")
    with tempfile.TemporaryDirectory() as folder:
        for source in ("trimmed_gap.py", "mood_test.py"):
            command = [
                sys.executable,
                "-m",
                "clop",
                "homework",
                Path(__file__).parents[1] / "homework" / source,
                "--out",
                f"{folder}/h.zip",
            ]
            print(
                f"`clop homework {source}` takes "
                f"{seconds(timed(lambda: subprocess.run(command, check=True, capture_output=True))[0])}."
            )
