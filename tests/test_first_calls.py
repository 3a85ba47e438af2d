"""Small problems do without the compiler, and get the answers that compiled loops give."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from clop import *

GAUSSIAN = {"degree": 0, "gamma": 0.05}
EXACTLY = [svc(**GAUSSIAN, shrinkage=0, C=3), svc(**GAUSSIAN), svr(**GAUSSIAN), one_class_svm()]
EXACTLY += [aucfs(), Spearman(), chi2(), mutual_information(), odds_ratio(), kolmogorov()]
TO_ROUNDING = [relief(), relieff(), multisurf(), xrfe(div2=0), xrfe(svc(shrinkage=0, C=1), div2=0), knn(k=3)]


def answers(form):
    random, y = np.random.default_rng(0), np.arange(60) % 2
    X = random.normal(size=(60, 25)) + np.outer(y, np.arange(25) < 4)
    X[:, 5], X[:, 6] = X[:, 5].round(), 1
    if form == "missing":
        X[::7, 8] = np.nan
    X = sparse.csr_array(X * (X > 1)) if form == "sparse" else X
    for model in EXACTLY + TO_ROUNDING:
        if form != "missing" or model.tags.tolerates_missing:
            outputs, trained = train(model, data(X, y))
            yield model, get_w(trained) if isinstance(model, Filter) else outputs.X


@pytest.mark.parametrize("form", ["dense", "sparse", "missing"])
def test_small_problems_need_no_compiler(form, tmp_path):
    subprocess.run([sys.executable, __file__, form, tmp_path / "plain.npz"], check=True)
    for (model, compiled), plain in zip(answers(form), np.load(tmp_path / "plain.npz").values(), strict=True):
        np.testing.assert_allclose(plain, compiled, 0, 0 if model in EXACTLY else 1e-9, err_msg=repr(model))


def test_patience_runs_out():
    code = "from clop.numerics.compiling import is_worth_compiling as asked; print(*map(asked, [1e8, 1e8, 1e9, 1]))"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"False", b"False", b"True", b"True"]


if __name__ == "__main__":
    from clop.numerics import compiling

    compiling._patience = np.inf  # or a busy machine would decide
    np.savez(sys.argv[2], *(answer for _, answer in answers(sys.argv[1])))
    assert "numba" not in sys.modules
