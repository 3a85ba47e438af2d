import io
import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import metrics
from synthetic import planted, regression, thinned

from clop import *
from clop.core import workers

D = data(*planted(60, 40, shift=0.8))
GRID = param(chain([s2n, normalize, svc]), {"f_max": [2, 10, 40], "shrinkage": [0.01, 1]})


@given(
    st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=2).filter(
        lambda rows: len({y for _, y in rows}) == 2
    )
)
def test_losses_equal_scikit_learns(rows):
    o, y = np.array(rows).T
    outputs, sign = data(o[:, None], y), 2 * y - 1
    expected = {
        "ber": 1 - metrics.balanced_accuracy_score(y, o > 0),
        "AUC": metrics.roc_auc_score(y, o),
        "class_loss": metrics.zero_one_loss(y, o > 0),
        "sensitivity": metrics.recall_score(y, o > 0),
        "specificity": metrics.recall_score(y, o > 0, pos_label=0),
        "confusion_matrix": metrics.confusion_matrix(y, o > 0, labels=[1, 0]),
        "hinge": metrics.hinge_loss(sign, o),
        "logistic": metrics.log_loss(y, 1 / (1 + np.exp(-o))),
        "linear_loss": metrics.mean_absolute_error(sign, o),
        "rmse": metrics.root_mean_squared_error(sign, o),
        "epsilon_loss": np.abs(o - sign).mean(),
        "one_class_loss": (o <= 0).mean(),
    }
    for name, value in expected.items():
        assert loss(outputs, name) == pytest.approx(value), name


def test_roc50_stops_after_fifty_negatives():
    o, y = np.random.default_rng(0).normal(size=300), np.arange(300) < 100
    assert loss(data(o[:, None], y), "roc50") == pytest.approx((o[y, None] > np.sort(o[~y])[-50:]).mean())


def test_folds_are_stratified_and_equal_training_by_hand():
    d = data(*planted(63, 5, share=0.3))
    outputs, trained = train(cv(svc, "folds=4;repeats=2"), d)
    assert len(outputs) == 8 and sorted(np.concatenate(outputs.held_out[:4])) == list(range(63))
    assert np.ptp([fold.Y.sum() for fold in outputs]) <= 1 and not np.array_equal(
        outputs.held_out[0], outputs.held_out[4]
    )
    each = [ber(test(train(svc, d[np.delete(np.arange(63), rows)])[1], d[rows])) for rows in outputs.held_out]
    assert get_mean(outputs) == pytest.approx((np.mean(each), np.std(each, ddof=1) / 2))
    assert get_scores(outputs)["ber"].tolist() == each and trained[7].is_trained and len(ber(test(trained, d))) == 8


def test_small_classes():
    X, y = planted(30, 5, share=0.1)
    for folds in (10, np.inf):
        outputs = train(cv(svc, folds=folds), data(X, y))[0]
        assert ber(outputs) == ber(outputs.pooled()) and np.isfinite([auc(outputs), *get_mean(outputs)]).all()
    assert np.isfinite(ber(train(cv(gridsel(param(svc, "degree", [1, 2])), folds=10), data(X, y))[0]))
    with pytest.raises(ClopError, match="at least two examples"):
        train(cv(svc), data(X, np.arange(30) == 0))
    with pytest.raises(ClopError, match="too few"):
        train(cv(svc, folds=31), data(X, y))


def test_selection_inside_the_folds_stays_at_chance():
    noise = data(*planted(100, 20_000, shift=0))
    assert 0.38 < ber(train(cv(chain([s2n("f_max=50"), svc])), noise)[0]) < 0.62
    with pytest.warns(ClopWarning, match="far too low"):
        assert ber(train(cv(svc), train(s2n("f_max=50"), noise)[0])[0]) < 0.1
    with pytest.raises(ClopError, match="put the chain inside"):
        chain([s2n, cv(svc)])
    errors = [ber(train(cv(gridsel(GRID)), data(*planted(60, 300, shift=0, seed=seed)))[0]) for seed in range(8)]
    assert abs(np.mean(errors) - 0.5) < 0.07


def test_groups_stay_together_in_both_loops():
    seen = []

    class spy(Learner):
        def fit(self, d):
            return {"groups": d.groups}

        def _decisions(self, d):
            seen.append(set(d.groups) - set(self.learned.groups) in (set(d.groups), set()))
            seen.append(set(d.groups) == set(self.learned.groups) or not set(d.groups) & set(self.learned.groups))
            return np.ones(len(d))

    groups = np.random.default_rng(0).integers(17, size=60)
    outputs = train(cv(gridsel(group([spy, spy]), folds=3), folds=4), data(D.X, D.Y, groups=groups))[0]
    assert len(seen) > 50 and all(seen) and sum(len(set(fold.groups)) for fold in outputs) == len(set(groups))


@pytest.mark.parametrize(("form", "rows"), [(np.array, 50), (sparse.csr_array, 260)])
def test_a_grid_equals_training_each_candidate_afresh(form, rows):
    X, y = planted(rows, 60)
    d = data(form(thinned(X)), y)
    steps = [[take_sqrt, standardize("center=0")], [s2n, mrmr], normalize, [svc, svc("degree=2;C=3"), kridge]]
    grid = param(chain(steps), {"f_max": [20, 5, 40], "shrinkage": [0.01, 1]})
    outputs, trained = train(grid, d[10:])
    assert len(outputs) == 72 and chain(steps)._count_variants() == 12
    for model, training, held_out in zip(grid.variants(), outputs, test(trained, d[:10]), strict=True):
        alone = train(model, d[10:])
        np.testing.assert_allclose(training.X, alone[0].X, atol=1e-5)
        np.testing.assert_allclose(held_out.X, test(alone[1], d[:10]).X, atol=1e-5)


def test_a_grid_ranks_once_per_fold():
    calls = []

    class counted(s2n):
        def _measure(self, d):
            calls.append(len(d))
            return super()._measure(d)

    train(gridsel(param(chain([counted, svc]), {"f_max": [2, 5, 9], "shrinkage": [0.1, 1]})), D)
    assert calls == [48] * 5 + [60]


def test_gridsel():
    trained = train(gridsel(GRID), D)[1]
    each = [ber(train(cv(model), D)[0]) for model in GRID.variants()]
    table = get_scores(trained)
    assert list(table) == ["f_max", "shrinkage", "ber", "error"] and table["ber"].tolist() == pytest.approx(each)
    assert (
        trained.best == GRID.variants()[np.argmin(np.round(each, 12))]
        and len(get_fidx(trained)) == trained.best[0].f_max
    )
    by_auc = train(gridsel(GRID, "loss=auc"), D)[1]
    assert by_auc.best_score == by_auc.scores.max()
    assert train(gridsel(param(kridge, "shrinkage", [1e4, 0.1])), data(*regression()))[1].best.shrinkage == (0.1,)


def test_gridsel_by_a_bound():
    grid = param(chain([standardize, svc("degree=0;gamma=1;shrinkage=0.1")]), "gamma", [0.003, 1])
    trained = train(gridsel(grid, "score=sv_bound"), D)[1]
    assert trained.scores.tolist() == [train(model, D)[1][1].sv_bound for model in grid.variants()]
    assert (train(gridsel(grid, "score=radius_margin_bound"), D)[1].scores > 0).all()
    with pytest.raises(ClopError, match="seen the labels"):
        train(gridsel(GRID, "score=sv_bound"), D)


def test_stability_indices():
    trained = train(cv(chain([s2n("f_max=6"), svc])), D)[1]
    chosen = [set(get_fidx(fold)) for fold in trained]
    result = stability(trained)
    assert result.kuncheva == pytest.approx(
        np.mean([(len(a & b) * 40 - 36) / (6 * 34) for a, b in itertools.combinations(chosen, 2)])
    )
    assert result.frequency.tolist() == [np.mean([j in one for one in chosen]) for j in range(40)]
    varying = stability(Ttest("pval_max=0.1"), D, repeats=10)
    assert np.isnan(varying.kuncheva) and 0 < varying.nogueira < 1


def test_permutation_test_and_comparison():
    model = chain([s2n("f_max=3"), svc("shrinkage=1")])
    real, noise = (permutation_test(model, data(*planted(40, 30, shift=shift)), 39) for shift in (2, 0))
    assert real.pvalue == 1 / 40 and noise.pvalue > 0.05 and abs(noise.null.mean() - 0.5) < 0.05
    result = compare(model, knn, D, "folds=6")
    gaps = np.subtract(*(get_scores(train(cv(m, folds=6), D)[0])["ber"] for m in (model, knn)))
    assert result.pvalue == pytest.approx(2 * stats.t.sf(abs(gaps.mean()) / np.sqrt(gaps.var() * (1 / 6 + 1 / 5)), 5))


@pytest.mark.parametrize(
    "model",
    [cv(GRID), gridsel(GRID), GRID, ensemble([svc, naive]), bagging(units=4), probe(s2n), probe(svc, p_num=200)],
    ids=repr,
)
def test_workers_change_nothing(model):
    (one, first), (two, second) = (train(model.replace(n_jobs=jobs), D) for jobs in (1, 2))
    if isinstance(model, probe):
        assert np.array_equal(get_pval(first), get_pval(second))
    else:
        np.testing.assert_allclose(loss(one, "hinge"), loss(two, "hinge"), atol=1e-6)


CLUSTER = """
import os, sys, joblib, numpy as np
from dask.distributed import Client, LocalCluster
from clop import *

class fatal(Filter):
    power = 1

    def score(self, X, y):
        try:
            os.remove(marker)
            os._exit(1)  # the first worker to get here dies
        except FileNotFoundError:
            return abs(X[y > 0].mean(axis=0) - X[y < 0].mean(axis=0)) ** self.power

if __name__ == "__main__":
    marker = sys.argv[1]
    d = data(np.random.default_rng(0).normal(size=(40, 30)), np.arange(40) % 2)
    model = cv(gridsel(param(chain([fatal("power=2"), svc]), "f_max", [2, 9]), folds=3), folds=6)
    alone = train(model, d)[0].pooled().X
    open(marker, "w").close()
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        with joblib.parallel_config(backend="dask"):
            outputs, trained = train(model, d)
    print(np.allclose(outputs.pooled().X, alone), os.path.exists(marker), type(trained[0].best[0]) is fatal)
"""


def test_a_dask_cluster_that_loses_a_worker(tmp_path):
    (tmp_path / "job.py").write_text(CLUSTER)
    done = subprocess.run(
        [sys.executable, tmp_path / "job.py", tmp_path / "marker"], capture_output=True, text=True, timeout=200
    )
    assert done.stdout.split() == ["True", "False", "True"], done.stderr[-2000:]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal, monkeypatch):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(workers, "PATIENCE", 0)
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    train(cv(gridsel(GRID)), D)
    assert ("cv:" in screen.getvalue()) == terminal
