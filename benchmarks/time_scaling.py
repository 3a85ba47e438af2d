"""Time and allocated memory at ten times the rows, and at ten times the features. All data is synthetic."""

import tempfile
import tracemalloc

import numpy as np
from harness import *

from clop import *

GAUSSIAN = svc(degree=0, gamma=0.05, shrinkage=0, C=1, tol=1e-3)
BASELINE = chain([s2n("f_max=300"), normalize, svc("shrinkage=0.5")])


def cost(model, d):
    taken = timed(lambda: fit(model, d))[0]
    tracemalloc.start()
    fit(model, d)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds(taken)}, {peak / 1e6:.0f} MB"


def noise(rows, width):
    y = np.arange(rows) % 2
    return data(np.random.default_rng(0).normal(size=(rows, width)) + np.outer(y, np.arange(width) < 20), y)


def main():
    heading("Growth", ("object", "usual size", "time, memory", "10 x the rows", "10 x the features"))
    common = [
        s2n(),
        Ttest(),
        aucfs(),
        mutual_information(),
        relief(),
        mrmr(f_max=10),
        probe(s2n),
        BASELINE,
        lasso(),
        logistic(),
    ]
    families = (
        ("300 x 5,000", [noise(300, 5000), noise(3000, 5000), noise(300, 50_000)], common),
        (
            "1,000 x 100,000, sparse",
            [synthetic_text(1000, 10**5, 100), synthetic_text(10**4, 10**5, 100), synthetic_text(1000, 10**6, 1000)],
            common,
        ),
        ("5,000 x 20", [synthetic(5000, 20), synthetic(50_000, 20), synthetic(5000, 200)], [GAUSSIAN]),
        (
            "5,000 x 60",
            [synthetic(5000, 60), synthetic(50_000, 60), synthetic(5000, 600)],
            [GAUSSIAN.replace(gamma=0.01)],
        ),
    )
    for size, sets, models in families:
        for model in models:
            row(
                "the baseline chain"
                if model is BASELINE
                else "Gaussian svc"
                if model.name == "svc"
                else f"`{model!r}`",
                size,
                *(cost(model, d) for d in sets),
            )
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(f"{folder}/X.npy", "w+", np.float32, (1000, 250_000))
        for part in X:
            part[:] = np.random.default_rng().random(250_000, dtype=np.float32)
        d = data(X, np.arange(1000) % 4 == 0)
        print("\nOn a memory-mapped 1,000 x 250,000 matrix of 1,000 MB:")
        for model in (s2n(), Ttest(), aucfs(), mutual_information(), probe(s2n, p_num=10**6)):
            print(f"- `{model!r}`: {cost(model, d)}")
