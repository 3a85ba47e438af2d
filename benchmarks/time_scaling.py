"""Time and allocated memory at ten times the rows, and at ten times the features. All data is synthetic."""

import tempfile
import tracemalloc

import numpy as np
from harness import *

from clop import *

GAUSSIAN = svc(degree=0, gamma=0.05, shrinkage=0, C=1)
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
        (
            "110 x 900",
            [synthetic(110, 900), synthetic(1100, 900), synthetic(110, 9000)],
            [l1svm(), l1_arom(), klogistic(), svm_clustering(), margin_perceptron(), svr()],
        ),
        ("110 x 6", [synthetic(110, 6), synthetic(1100, 6), synthetic(110, 60)], [svm_density(), svm_clustering()]),
        ("5,000 x 20", [synthetic(5000, 20), synthetic(50_000, 20), synthetic(5000, 200)], [GAUSSIAN]),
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
    larger_than_memory()


def larger_than_memory():
    heading("A memory-mapped 2,000 x 500,000 float32 matrix of 4 GB", ("object", "time", "peak allocation"))
    with tempfile.TemporaryDirectory() as folder:
        X, y = np.lib.format.open_memmap(f"{folder}/X.npy", "w+", np.float32, (2000, 500_000)), np.arange(2000) % 2
        random = np.random.default_rng(0)
        for values, label in zip(X, y, strict=True):
            random.random(out=values, dtype=np.float32)
            values[:20] += label / 5
        for model, read in (
            (Ttest(), get_fdr),
            (cv(BASELINE), None),
            (cv(chain([normalize, s2n("f_max=300"), svc("shrinkage=0.5")])), None),
        ):
            tracemalloc.start()
            taken, (outputs, trained) = timed(lambda: train(model, data(X, y)), warm_up=False)
            assert (read(trained)[:20] < 0.01).all() if read else ber(outputs) < 0.3
            row(f"`{model!r}`", seconds(taken), f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
            tracemalloc.stop()
