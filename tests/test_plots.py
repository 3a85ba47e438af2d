import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve
from synthetic import planted, regression

from clop import *

D = data(*planted(), feature_names=[rf"$\g{j}$ <b>" for j in range(12)])
GRID = param(chain([s2n, svc]), {"f_max": [2, 5, np.inf], "shrinkage": [0.1, 1]})


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.savefig(io.BytesIO())  # fails if a name is read as a formula


def test_fdr(ax):
    trained = train(Ttest, D)[1]
    assert plot_fdr({r"$\a$": trained, "chain": train(chain([s2n("f_max=5"), Ttest]), D)[1]}, ax) is ax
    np.testing.assert_allclose(
        [line.get_ydata() for line in ax.lines[:2]], np.sort([get_fdr(trained), get_pval(trained)])
    )
    assert len(ax.lines[2].get_xdata()) == 5


def test_curve(ax):
    outputs = train(cv(GRID), D)[0]
    plot_curve(outputs, ax)
    np.testing.assert_allclose(
        np.concatenate([bars.lines[0].get_ydata() for bars in ax.containers]).astype(float), ber(outputs)
    )


def test_grid(ax):
    trained = train(gridsel(GRID), D)[1]
    np.testing.assert_allclose(plot_grid(trained, ax).images[0].get_array().ravel(), trained.scores)


def test_roc(ax):
    outputs = train(cv(svc), D)[0]
    expected = roc_curve(D.y, outputs.pooled().X[:, 0], drop_intermediate=False)[:2]
    np.testing.assert_allclose(plot_roc(outputs, ax).lines[0].get_data(), expected)


def test_stability(ax):
    result = stability(s2n("f_max=4"), D, repeats=10)
    assert [bar.get_width() for bar in plot_stability(result, ax, top=5).patches] == sorted(result.frequency)[:-6:-1]


@pytest.mark.parametrize(
    ("model", "d"), [(svc("shrinkage=1"), D[:, :2]), (one_class_svm, D[:, :2]), (svr, data(*regression())[:, :1])]
)
def test_decisions_ring_the_support_vectors(ax, model, d):
    trained = train(model, d)[1]
    np.testing.assert_allclose(plot_decision(trained, d, ax).collections[-1].get_offsets()[:, 0], trained.Xsv[:, 0])


def test_the_fdr_plot_shows_the_planted_share():
    X, y = planted(60, 8, shift=3)
    trained, is_probe = train(Ttest, data(X, y))[1], np.arange(8) >= 3
    (truth,) = [line for line in plot_fdr(trained, is_probe=is_probe).lines if "planted" in line.get_label()]
    np.testing.assert_allclose(truth.get_ydata(), [0, 0, 0, 1 / 4, 2 / 5, 3 / 6, 4 / 7, 5 / 8])
    with pytest.raises(ClopError, match="True or False for each of the 8"):
        plot_fdr(trained, is_probe=is_probe[1:])
