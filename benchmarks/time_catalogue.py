"""Every object through each interface, on synthetic data that nothing was tuned to.

The command line's time is a whole fresh process: imports, loading compiled loops, reading the file, training, saving.
OBJECTS names some of them.
"""

import subprocess
import sys
import tempfile

import numpy as np
from harness import *

from clop import *
from clop.core.registry import BUILT_IN

GRID = param(chain([s2n, svc("shrinkage=1")]), "f_max", [5, 20, 80])
EXAMPLES = {
    "chain": chain([s2n("f_max=20"), normalize, svc]),
    "group": group([svc, naive]),
    "param": GRID,
    "cv": cv(svc),
    "gridsel": gridsel(GRID),
    "ensemble": ensemble([svc, naive]),
    "rank_aggregate": rank_aggregate([s2n, relief]),
    "bias": chain([naive, bias]),
    "gauss_ker": convolve(gauss_ker),
    "exp_ker": convolve(exp_ker),
    "clr": chain([shift_n_scale, clr]),
    "log_cpm": chain([shift_n_scale, log_cpm]),
    "lasso": lasso("shrinkage=cv"),
    "mixture": chain([pc_extract("f_max=5"), mixture]),
    "bagging": bagging(units=5),
    "l1_arom": chain([s2n("f_max=100"), l1_arom]),
    "forward": forward(f_max=3),
    "floating": floating(f_max=3),
    "backward": chain([s2n("f_max=15"), backward]),
    "svm_density": chain([subsample("p_max=300"), pc_extract("f_max=2"), svm_density]),
}


def once(job):
    """A first call that is quick is repeated; the compiled loops are loaded by the small input."""
    with warnings.catch_warnings(action="ignore"):
        times = []
        while len(times) < 4 and sum(times) < 0.3:
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
    return min(times)


def main():
    small, large = synthetic(90, 144, seed=5), synthetic(1100, 900, seed=6)
    columns = ("object", "90 x 144", "through scikit-learn", "command line", "1,100 x 900", "through scikit-learn")
    heading("Training each object", columns)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/d.npz", X=small.X, y=small.Y)
        for name in os.environ.get("OBJECTS", "").split() or sorted(BUILT_IN, key=str.lower):
            model = EXAMPLES.get(name) or BUILT_IN[name]()
            command = [
                sys.executable,
                "-m",
                "clop",
                "train",
                f"{folder}/d.npz",
                "--model",
                repr(model),
                "--out",
                f"{folder}/m",
            ]
            cells = []
            for d in (small, large):
                X, y = arrays(d)
                cells.append(seconds(once(lambda: fit(model, d))))
                cells.append(
                    "" if name in ("cv", "group", "param") else seconds(once(lambda: as_sklearn(model).fit(X, y)))
                )
            cells.insert(2, seconds(once(lambda: subprocess.run(command, capture_output=True, check=True))))
            row(name, *cells)
