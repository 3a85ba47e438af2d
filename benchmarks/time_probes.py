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
    """As many probes, of the columns that vary, as a user would draw them."""
    random, F = np.random.default_rng(0), f_classif(X, y)[0]
    null = np.sort(np.concatenate([f_classif(X, random.permutation(y))[0] for _ in range(PROBES // X.shape[1])]))
    return (1 + len(null) - np.searchsorted(null, F * (1 - 1e-9))) / (1 + len(null))


def main():
    heading("Probes")
    for name in ("Dexter", "Dorothea", "Arcene", "Colon"):
        d = dataset(name)
        X, y = arrays(d[:, ~d.constant])
        for ranker in (Ttest, s2n):
            race(
                f"a million probes of {ranker.__name__}",
                name,
                "a loop of f_classif",
                lambda: get_pval(fit(probe(ranker, p_num=PROBES), d))[~d.constant],
                lambda: permutation_loop(X, y),
                lambda ours, theirs: np.corrcoef(ours, theirs)[0, 1] > 0.6,  # the peer pools all kinds of feature
                10,
            )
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
