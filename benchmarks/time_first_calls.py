"""The first call in a new process, before anything has been compiled. The data is synthetic."""

import subprocess
import sys
import tempfile

from harness import *

SCRIPT = """
import sys, time, numpy as np
from clop import *
rows, width = map(int, sys.argv[2:])
X, y = np.random.default_rng(0).normal(size=(rows, width)), np.arange(rows) % 2
X[:, :5] += y[:, None]
start = time.perf_counter()
trained = train(parse(sys.argv[1]), data(X, y))[1]
if trained.tags.gives_pvalues:
    get_pval(trained)
print(time.perf_counter() - start, "numba" in sys.modules)
"""
MODELS = ("svc('degree=0;gamma=[];shrinkage=0;C=1')", "relieff", "multisurf", "rfe('div2=0')", "Ttest", "aucfs", "chi2")


def first_call(model, shape):
    with tempfile.TemporaryDirectory() as cache:
        command, settings = (
            [sys.executable, "-c", SCRIPT, model, *map(str, shape)],
            os.environ | {"NUMBA_CACHE_DIR": cache},
        )
        taken, has_compiled = subprocess.run(command, env=settings, capture_output=True, check=True).stdout.split()
    return seconds(float(taken)) + ", compiling" * (has_compiled == b"True")


def main():
    sizes = (150, 10), (500, 30), (60, 2000), (3000, 300)
    heading("First calls", ("object", *(f"{rows:,} x {width:,}" for rows, width in sizes)))
    for model in MODELS:
        row(f"`{model}`", *(first_call(model, shape) for shape in sizes[: 3 if "rfe" in model else None]))
