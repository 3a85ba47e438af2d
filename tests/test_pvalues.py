"""Permutation tails, probes, and a quick part of the calibration study."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy import sparse, stats
from synthetic import fitted, planted, pvalues, scores

from clop import *
from clop.numerics.exceedances import Thresholds

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import calibration
import tail_accuracy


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
    exact = (np.abs(sums) >= (x - x.mean())[:3].sum() - 1e-9).mean()
    assert pvalues(Ttest, x[:, None], y)[0] == pytest.approx(exact)


@pytest.mark.parametrize("setting", tail_accuracy.SETTINGS)
def test_tails_that_replace_a_table_match_brute_force(setting):
    found = tail_accuracy.ratios(tail_accuracy.SETTINGS[setting], 40_000, ("lognormal", "rare"))
    auto, table = np.hstack(list(found.values()))
    replaced = auto[auto != table]
    assert len(replaced) and replaced.min() > 0.5 and replaced.max() < 2


def test_far_tails_match_exact_results():
    x, y = np.isin(np.arange(700), [*range(11), 400])[:, None] * 1.0, np.arange(700) < 13
    marker, exact = x * np.random.default_rng(0).uniform(1, 3, x.shape), stats.hypergeom.sf(10, 700, 12, 13)
    as_high = (marker[:11] < marker[400]).sum() + 1  # of the 12 ways to leave one marked cell out
    assert pvalues(aucfs, marker, y)[0] == pytest.approx(exact * as_high / 12, rel=0.01, abs=0)
    # Whole numbers: the sum's distribution by dynamic programming, [values drawn, their sum].
    x, y = (
        np.repeat([0, 1, 2, 5, 9], [200, 50, 30, 15, 5]),
        np.isin(np.arange(300), [*range(0, 50, 5), *range(280, 300)]),
    )
    ways = np.zeros((31, x.sum() + 1))
    ways[0, 0] = 1
    for value in x:
        ways[1:] += np.roll(ways[:-1], value, axis=1)
    assert 0.5 < pvalues(Ttest, x[:, None], y)[0] / (ways[30, x[y].sum() :].sum() / ways[30].sum()) < 2


def test_a_perfect_split_gets_its_chance():
    for model in (Ttest(), Ttest("eqvar=0"), Ftest(), Pearson(), aucfs(), chi2(), significance(), moderated_t()):
        assert pvalues(model, np.repeat([[0], [1]], 3, axis=0), [0, 0, 0, 1, 1, 1])[0] == pytest.approx(0.1, rel=0.5)


def test_welchs_test_keeps_its_level_beside_a_small_class():
    X, y = planted(15, 20_000, share=0.2, useful=0)
    assert (pvalues(Ttest("eqvar=0"), X, y) <= 0.001).mean() <= 0.001
    assert (pvalues(Ttest("eqvar=0;null=table"), X, y) <= 0.001).mean() > 0.003


def test_ranks_of_sparse_counts_are_those_of_dense_ones():
    random, y = np.random.default_rng(0), np.arange(600) % 3
    X = random.poisson(0.6 + 0.3 * np.outer(y, np.arange(40) < 5)) * np.where(random.random((600, 40)) < 0.02, 40.0, 1)
    one, other = (fitted(aucfs, form(X), y) for form in (np.array, sparse.csr_array))
    np.testing.assert_allclose([get_w(one), get_pval(one)], [get_w(other), get_pval(other)], 1e-6)
    by_class = [stats.mannwhitneyu(X[y == k], X[y != k]).pvalue for k in range(3)]
    np.testing.assert_allclose(get_pval(other), np.minimum(3 * np.min(by_class, axis=0), 1), 1e-6)


def test_the_best_threshold_gets_the_exact_tail():
    x, y = np.arange(14.0), np.isin(np.arange(14), [6, 9, 10, 12, 13])
    assert pvalues(odds_ratio, x[:, None], y)[0] == pytest.approx(stats.ks_2samp(x[y], x[~y], method="exact").pvalue)


def test_categories_get_probes_with_as_many_levels():
    random, y = np.random.default_rng(0), np.arange(200) % 2
    X = random.integers(np.repeat([2, 60], 200), size=(200, 400))
    shares = (pvalues(probe(chi2), X, y, categorical=range(400)).reshape(2, -1) <= 0.1).mean(axis=1)
    assert ((shares > 0.04) & (shares < 0.16)).all()


@pytest.mark.parametrize("ranker", [svc, kridge, calibration.ridge_weight])
def test_probes_find_what_a_learner_ranks_on_top(ranker):
    false, power = np.mean([calibration.one_run(probe(ranker), "Gaussian", 0.5, seed)[1] for seed in range(2)], axis=0)
    assert false < 0.15 and power > 0.8


def test_normal_data_keeps_scipys_values_with_unequal_classes():
    X, y = planted(100, 200, share=0.15, useful=20)
    np.testing.assert_allclose(pvalues(Ttest, X, y), stats.ttest_ind(X[y > 0], X[y == 0]).pvalue, rtol=1e-9)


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


def test_an_outlier_hides_no_difference():
    X, y = planted(100, 1, useful=1, shift=2)
    X[np.flatnonzero(y)[:2], 0] = 5000, 400
    truth = stats.permutation_test(
        (X[y > 0, 0], X[y == 0, 0]), lambda a, b, axis: a.sum(axis), n_resamples=20_000, random_state=0
    )
    assert truth.pvalue < 2e-4 and pvalues(Ttest, X, y)[0] < 2e-4 < 0.2 < pvalues(Ttest("null=table"), X, y)[0]


@given(hnp.arrays(np.float64, st.integers(1, 40), elements=st.floats(-1e3, 1e3)), st.integers(0, 9))
def test_exceedances_are_counted_exactly(thresholds, seed):
    values = np.append(np.random.default_rng(seed).standard_cauchy(5000).round(1), thresholds)
    thresholds = np.sort(thresholds)
    assert Thresholds(thresholds).reached_by(values).tolist() == [(values >= each).sum() for each in thresholds]
