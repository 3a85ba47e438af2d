"""Permutation tails, probes, and a quick part of the calibration study."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats
from synthetic import fitted, planted, pvalues, scores

from clop import *

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import calibration


def simulated_tail(X, y, draws=200_000):
    X, y = X - X.mean(axis=0), y - y.mean()
    null = np.random.default_rng(1).permuted(np.tile(y, (draws, 1)), axis=1) @ X
    return (np.abs(null) >= np.abs(y @ X) * (1 - 1e-9)).mean(axis=0)


def test_rare_binary_features_get_the_exact_tail():
    y = np.arange(200) < 20
    x = np.isin(np.arange(200), [0, 1, 2, 100])[:, None] * 1.0
    exact = stats.hypergeom.sf(2, 200, 4, 20)
    for model in (Ttest, Ftest, Pearson, Spearman, aucfs, chi2, odds_ratio):
        assert pvalues(model, sparse.csr_array(x), y)[0] == pytest.approx(exact)
        assert pvalues(model("null=table"), x, y)[0] < exact / 1.5


def test_very_rare_counts_get_the_exact_tail():
    x, y = np.array([5, 1.5, 2, -1] + [0] * 12), np.arange(16) < 3
    sums = np.array([sum(chosen) for chosen in itertools.combinations(x - x.mean(), 3)])
    assert class_tails(x[:, None], y.astype(int), 2)[0] == pytest.approx(
        (np.abs(sums) >= (x - x.mean())[:3].sum() - 1e-9).mean()
    )


@pytest.mark.parametrize("kind", ["counts", "lognormal", "real target"])
def test_saddlepoint_tails_match_simulation(kind):
    random, y = np.random.default_rng(0), (np.arange(100) < 15) * 1
    if kind == "counts":
        X = (random.random((100, 150)) < 0.2 + 0.25 * y[:, None]) * random.geometric(0.4, (100, 150)) * 1.0
    else:
        X = np.exp(random.normal(size=(100, 150)) + 0.7 * y[:, None])
    y = y + random.exponential(size=100) ** 2 / 5 if kind == "real target" else y
    tails, truth = regression_tails(X, y) if kind == "real target" else class_tails(X, y, 2), simulated_tail(X, y)
    compared = (truth > 2e-4) & (truth < 0.05) & (tails > 0)
    ratios = tails[compared] / truth[compared]
    assert len(ratios) > 30 and 0.9 < np.median(ratios) < 1.4 and ratios.min() > 0.5 and ratios.max() < 4


def test_normal_data_keeps_scipys_values_with_unequal_classes():
    X, y = planted(100, 200, share=0.15, useful=20)
    np.testing.assert_allclose(pvalues(Ttest, X, y), stats.ttest_ind(X[y > 0], X[y == 0]).pvalue, rtol=1e-9)


def test_the_exact_table_tail_is_valid():
    random, x = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [50, 6, 3, 1])
    shuffled = random.permuted(np.tile(np.repeat([0, 1, 2], [45, 10, 5]), (20_000, 1)), axis=1)
    tails = exact_independence_tail(
        np.array([[((shuffled == k) & (x == v)).sum(axis=1) for k in range(3)] for v in range(4)])
    )
    assert all(0 < (tails <= level).mean() <= level for level in (0.003, 0.01, 0.05))


def test_probe_pvalues_match_the_t_table_and_leave_the_scores():
    X, y = planted(80, 100, shift=0.6)
    trained = fitted(probe(Ttest, p_num=200_000), X, y)
    assert np.array_equal(get_w(trained), scores(Ttest, X, y)) and np.unique(trained.probes).sum() == 200_000
    np.testing.assert_allclose(get_pval(trained), pvalues(Ttest, X, y), rtol=0.1, atol=1e-3)
    np.testing.assert_allclose(get_fdr(trained), stats.false_discovery_control(get_pval(trained)))


def test_one_probe_and_ties():
    X, y = planted()
    with pytest.warns(ClopWarning, match="out of reach"):
        assert set(pvalues(probe(s2n, "p_num=1"), X, y)) == {0.5, 1}
    separator = np.array([[0.1], [0.1], [0.7], [0.7]])  # two of the six labellings separate as well
    assert pvalues(probe(s2n, p_num=20_000), separator, [0, 0, 1, 1])[0] == pytest.approx(1 / 3, abs=0.03)


def test_one_strong_feature_passes_and_cuts_do_not_change_the_draw():
    X, y = planted(60, 3000, useful=1, shift=2.5)
    trained = fitted(probe(s2n), X, y)
    assert get_fidx(trained.replace(fdr_max=0.01)).tolist() == get_fidx(trained.replace(pval_max=0)).tolist() == [0]
    assert np.array_equal(get_pval(trained), pvalues(probe(s2n, "fdr_max=0.05"), X, y))
    with pytest.warns(ClopWarning, match="out of reach.*raise p_num"):
        fitted(probe(s2n, "p_num=100;fdr_max=0.05"), X, y)


def test_features_of_every_kind_and_scale_get_fair_pvalues():
    random, y = np.random.default_rng(0), np.arange(100) < 25
    X = random.normal(size=(100, 3000)) * np.repeat([1, 100, 1], 1000)
    X[:, 2000:] *= random.random((100, 1000)) < 0.05

    class mean_gap(Filter):
        def score(self, X, y):
            return np.abs(X[y > 0].mean(axis=0) - X[y < 0].mean(axis=0))

    class log_gap(mean_gap):  # follows the scale, but not as a power
        def score(self, X, y):
            return np.log1p(super().score(X, y))

    for ranker in (s2n, mean_gap, log_gap):
        shares = (pvalues(probe(ranker), X, y).reshape(3, -1) <= 0.05).mean(axis=1)
        assert ((shares > 0.025) & (shares < 0.075)).all(), (ranker, shares)


def test_multivariate_rankers_get_a_valid_null():
    class ridge_weight(Filter):
        multivariate = True

        def score(self, X, y):
            return np.abs(X.T @ np.linalg.solve(X @ X.T + 50 * np.eye(len(X)), y))

    class declared(ridge_weight):
        def score_probes(self, X, y, probes):
            inverse = np.linalg.inv(X @ X.T + 50 * np.eye(len(X)))
            return np.abs(y @ inverse @ probes) / (1 + (probes * (inverse @ probes)).sum(axis=0))

    X, y = planted(60, 300, shift=2)
    for ranker in (ridge_weight, declared):
        pval = pvalues(probe(ranker), X, y)
        assert pval[:3].max() < 0.001 and (pval[3:] <= 0.05).mean() < 0.08
    with pytest.raises(ClopError, match="ignores the labels"):
        probe(variance)


@pytest.mark.parametrize("model", [Ttest(), chi2(), probe(s2n), probe(relief)], ids=repr)
@pytest.mark.parametrize(("kind", "share"), [("Gaussian", 0.5), ("mixed", 0.2)])
def test_realised_fdr_is_at_most_nominal(model, kind, share):
    runs = np.array([calibration.one_run(model, kind, share, seed)[2] for seed in range(12)])
    assert runs[:, 0].mean() <= 0.2 + 2 * runs[:, 0].std(ddof=1) / np.sqrt(len(runs))
    assert runs[:, 1].mean() > 0.2


def test_a_scarce_p_num_is_spent_on_the_best_words_and_says_so(challenge):
    d = challenge("dexter").train
    with pytest.warns(ClopWarning, match="an FDR of 0.05 is out of reach.*leave it out"):
        trained = [train(probe(Ttest, p_num=20_000, seed=seed), d)[1] for seed in range(5)]
    assert all(get_fdr(one).min() < 0.15 for one in trained)
    assert np.median([(get_fdr(one) <= 0.1).sum() for one in trained]) >= 20


@pytest.mark.filterwarnings("ignore::clop.core.errors.ClopWarning")
@pytest.mark.parametrize("p_num", [None, 3000])
def test_correlated_features_get_probes_from_many_shuffles(p_num):
    random, y = np.random.default_rng(0), np.arange(40) % 2
    X = random.normal(size=(40, 1)) + 0.1 * random.normal(size=(40, 3000))
    truth = np.median(pvalues(Ttest, X, y))
    found = [np.median(pvalues(probe(Ttest, p_num=p_num, seed=seed), X, y)) for seed in range(10)]
    assert np.abs(np.array(found) - truth).max() < 3 * 0.5 / np.sqrt(16)  # one shuffle would give 0 or 1
