"""Each univariate filter against scipy, scikit-learn or its definition."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import metrics
from synthetic import fitted, levels, planted, pvalues, regression, scores, thinned

from clop import *

FORMS = [np.array, sparse.csr_array]
Y4 = [0, 0, 1, 1]


@given(st.integers(0, 10**6), st.integers(8, 40), st.sampled_from(FORMS), st.sampled_from([0, 1e6]))
def test_moment_and_rank_filters_equal_scipy(seed, rows, form, offset):
    X, y = planted(rows, 6, share=0.4, seed=seed)
    X = np.round(thinned(X, 0.9, seed), 1) + offset
    a, b, given_form = X[y > 0] - offset, X[y == 0] - offset, form(X)
    for model, (statistic, p) in (
        (Ttest, stats.ttest_ind(a, b)),
        (Ttest("eqvar=0"), stats.ttest_ind(a, b, equal_var=False)),
        (Ftest, stats.f_oneway(a, b)),
        (Pearson, stats.pearsonr(X - offset, y[:, None], axis=0)),
        (Spearman, [values[-1, :-1] for values in stats.spearmanr(X, y)]),
        (aucfs, (None, stats.mannwhitneyu(a, b, method="asymptotic").pvalue)),
    ):
        trained = fitted(model.replace(null="table"), given_form, y)
        np.testing.assert_allclose(get_pval(trained), p, rtol=1e-6)
        np.testing.assert_allclose(get_fdr(trained), stats.false_discovery_control(get_pval(trained)))
        if statistic is not None:
            np.testing.assert_allclose(get_w(trained), np.abs(statistic), rtol=1e-7, atol=1e-8)
    gap = np.abs(a.mean(axis=0) - b.mean(axis=0))
    np.testing.assert_allclose(scores(s2n, given_form, y), 2 * gap / (a.std(axis=0) + b.std(axis=0)), atol=1e-8)
    np.testing.assert_allclose(scores(fisher, given_form, y), gap**2 / (a.var(0, ddof=1) + b.var(0, ddof=1)), atol=1e-8)
    np.testing.assert_allclose(scores(variance, given_form), (X - offset).var(axis=0))


@pytest.mark.parametrize("form", FORMS)
def test_many_classes_and_real_targets(form):
    X, y = planted(90, 8, classes=4)
    F, p = stats.f_oneway(*(X[y == k] for k in range(4)))
    np.testing.assert_allclose([scores(Ftest, form(X), y), pvalues(Ftest, form(X), y)], [F, p])
    each = [stats.ttest_ind(X[y == k], X[y != k]) for k in range(4)]
    np.testing.assert_allclose(scores(Ttest, form(X), y), np.abs([t.statistic for t in each]).max(axis=0))
    np.testing.assert_allclose(pvalues(Ttest, form(X), y), np.minimum(4 * np.min([t.pvalue for t in each], axis=0), 1))
    np.testing.assert_allclose(scores(s2n, form(X), y), np.max([scores(s2n, X, y == k) for k in range(4)], axis=0))
    X, y = regression()
    X[:, 3] += 1e7
    lines = [stats.linregress(x, y) for x in X.T]
    np.testing.assert_allclose(fitted(Pearson, form(X), y).w, [line.rvalue for line in lines])
    np.testing.assert_allclose(scores(Ttest, form(X), y), [abs(line.slope / line.stderr) for line in lines])
    np.testing.assert_allclose(pvalues(Ftest, form(X), y), [line.pvalue for line in lines], rtol=1e-6)
    np.testing.assert_allclose(fitted(Spearman, form(X), y).w, stats.spearmanr(X, y).statistic[-1, :-1])


def test_constant_column():
    trained = fitted(
        Ttest, np.array([[0.1, 0.1, 0.1, 0.1], [1, 2, 3, 4], [0.3, 0.1 + 0.2, 0.3, 0.3], [1, 2, 2, 1]]).T, Y4
    )
    assert get_w(trained)[[0, 2]].tolist() == [0, 0] and get_pval(trained)[[0, 2]].tolist() == [1, 1]
    assert get_fidx(trained).tolist() == [1, 3, 0, 2] and np.isfinite(get_fdr(trained)).all()


@pytest.mark.parametrize("writeable", [True, False])
def test_large_offset_in_single_precision(writeable):
    x = np.float32(1e4 + np.arange(1, 5))[:, None]
    x.flags.writeable = writeable
    assert scores(Ftest, x, Y4)[0] == pytest.approx(8) and scores(Ttest, x, Y4)[0] == pytest.approx(8**0.5)


def test_step_up_rule_and_ties_at_the_cut():
    class first_row(Filter):
        def score(self, X, y):
            return X[0]

        def pvalue(self, scores, y):
            return np.where(scores > 0, 0.01, 0.9)

    X = np.array([[0, 0, 1], [1, 1, 2], [2, 2, 3], [3, 3, 4]])
    assert get_fidx(fitted(first_row("f_max=2"), X, Y4)).tolist() == [2, 0]
    assert get_fidx(fitted(first_row("fdr_max=0.05"), X[:, ::-1], Y4)).tolist() == [0]


@pytest.mark.parametrize("model", [s2n, Ttest, Pearson, relief, mutual_information])
def test_copies_of_a_column_tie_in_order(model):
    X, y = planted(37, 1, useful=1)
    assert get_fidx(fitted(model, np.tile(X, 1003), y)).tolist() == list(range(1003))


def test_keep_forces_features_through_the_cuts():
    X, y = planted()
    assert get_names(fitted(Ttest("fdr_max=1e-30;keep=[l c]"), X, y, feature_names="abcdefghijkl")) == ["c", "l"]
    assert set(get_fidx(fitted(chain([s2n(f_max=3, keep=9), relief(f_max=0, keep=9)]), X, y))) == {9}


def entropy(p):
    return stats.entropy(np.ravel(p), base=2)


def length(counts):
    n, K = sum(counts), len(counts)
    return math.log2(math.factorial(n) // math.prod(map(math.factorial, counts)) * math.comb(n + K - 1, K - 1))


def by_definition(name, x, y):
    n = stats.contingency.crosstab(x, y).count
    p = n / n.sum()
    pv, pk = p.sum(axis=1), p.sum(axis=0)
    e, given_value, information = np.outer(pv, pk), p / pv[:, None], metrics.mutual_info_score(x, y) / np.log(2)
    smooth = (n + 0.5) / (n + 0.5).sum()
    smooth_e, shrunk = np.outer(smooth.sum(axis=1), smooth.sum(axis=0)), (n + pk) / (n.sum(axis=1, keepdims=True) + 1)
    row = np.unique(x, return_inverse=True)[1]
    return {
        "mutual_information": information,
        "j_measure": sum(share * stats.entropy(own, pk, base=2) for share, own in zip(pv, given_value, strict=True)),
        "kullback_leibler": stats.entropy(p.ravel(), e.ravel(), base=2),
        "kullback_leibler('symmetric')": sum(
            stats.entropy(a.ravel(), b.ravel(), base=2) for a, b in ((smooth, smooth_e), (smooth_e, smooth))
        ),
        "gain_ratio": metrics.completeness_score(y, x),
        "symmetrical_uncertainty": metrics.normalized_mutual_info_score(y, x),
        "mutinf": 2 * information / (entropy(pv) + entropy(pk)),
        "chi2": stats.chi2_contingency(n, correction=False).statistic,
        "jeffreys_matusita": ((np.sqrt(p) - np.sqrt(e)) ** 2).sum(),
        "kolmogorov": np.abs(p - e).sum(),
        "bayesian_measure": pv @ (given_value**2).sum(axis=1),
        "bayesian_accuracy": metrics.accuracy_score(y, n.argmax(axis=1)[row]),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, (p / pk).argmax(axis=1)[row]),
        "value_difference": sum(
            pv[v] * pv[w] * np.abs(given_value[v] - given_value[w]).sum()
            for v, w in itertools.combinations(range(len(pv)), 2)
        ),
        "weight_of_evidence": (e * np.abs(np.log2(shrunk / (1 - shrunk) / (pk / (1 - pk))))).sum(),
        "mdl": (length(n.sum(axis=0).tolist()) - sum(length(own) for own in n.tolist())) / n.sum(),
    }[name]


TABLE_FILTERS = """mutual_information j_measure kullback_leibler kullback_leibler('symmetric') gain_ratio mutinf
chi2 mdl symmetrical_uncertainty jeffreys_matusita kolmogorov bayesian_measure bayesian_accuracy balanced_accuracy
value_difference weight_of_evidence""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", TABLE_FILTERS)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", FORMS)
def test_table_filters(name, classes, form):
    X, y = levels(61, 6, 5, classes)
    X[:, 4], X[:, 5] = X[:, 4] - 2, X[:, 0] > 0
    np.testing.assert_allclose(scores(parse(name), form(X), y), [by_definition(name, x, y) for x in X.T], atol=1e-11)


@pytest.mark.parametrize(
    ("model", "power"), [(chi2, None), (mutual_information, "log-likelihood"), (jeffreys_matusita, "freeman-tukey")]
)
def test_well_filled_tables_keep_the_textbook_pvalue(model, power):
    X, y = levels(600, 8, 3, 3)
    expected = [stats.chi2_contingency(stats.contingency.crosstab(x, y).count, False, power).pvalue for x in X.T]
    np.testing.assert_allclose(pvalues(model, X, y), expected, rtol=1e-7)


def test_light_and_margolin_is_chi_squared_for_two_classes():
    X, y = levels(300)
    expected = [stats.chi2.sf(299 / 300 * by_definition("chi2", x, y), 3) for x in X.T]
    np.testing.assert_allclose(pvalues(bayesian_measure("null=table"), X, y), expected, rtol=1e-7)


def test_binning():
    X, y = planted(120, 4)
    quartile, decile = (
        np.floor((stats.rankdata(X, axis=0) - 0.5) / 30),
        np.minimum((X - X.min(0)) / np.ptp(X, axis=0) * 12 // 1, 11),
    )
    np.testing.assert_allclose(scores(chi2("bins=4"), X, y), [by_definition("chi2", x, y) for x in quartile.T])
    np.testing.assert_allclose(scores(mutinf, X, y), [by_definition("mutinf", x.astype(int), y) for x in decile.T])
    words = np.arange(120) % 30
    assert scores(chi2, words[:, None], y, categorical=True)[0] == pytest.approx(by_definition("chi2", words, y))
    X, y = regression(200)
    assert get_fidx(fitted(mutual_information("f_max=2"), X, y)).tolist() == [0, 1]


def test_binary_filters():
    X, y = planted(80, 6, share=0.3)
    on = np.median(X, axis=0) < X
    rates = np.clip([on[y > 0].mean(axis=0), on[y == 0].mean(axis=0)], 0.0005, 0.9995)
    np.testing.assert_allclose(scores(bns, X, y), np.abs(np.diff(stats.norm.ppf(rates), axis=0)[0]), atol=1e-12)
    np.testing.assert_allclose(scores(f_measure, X, y), [metrics.f1_score(y, x) for x in on.T])
    ratios = [stats.fisher_exact(stats.contingency.crosstab(x, y).count).statistic for x in on.T[3:]]
    np.testing.assert_allclose(fitted(odds_ratio("adjust=0"), 5.0 * on[:, 3:], y).OR, ratios)


@pytest.mark.parametrize("categorical", [False, True])
def test_ssv_counts_separated_pairs(categorical):
    X, y = levels(40, 4, 5, 3)

    def value(left):
        pairs = (y[left, None] != y[~left]).sum()
        return 2 * pairs - sum(min((y[left] == k).sum(), (y[~left] == k).sum()) for k in range(3))

    splits = (
        [c for n in range(5) for c in itertools.combinations(range(5), n)]
        if categorical
        else [range(n) for n in range(5)]
    )
    assert scores(ssv, X, y, categorical=categorical).tolist() == [
        max(value(np.isin(x, s)) for s in splits) for x in X.T
    ]


def test_moderated_t_recovers_its_prior_and_beats_t_on_six_examples():
    random, y = np.random.default_rng(0), np.arange(6) % 2
    deviation = np.sqrt(8 * 0.25 / random.chisquare(8, 20_000))
    X = (random.normal(size=(6, 20_000)) + 4 * np.outer(y, np.arange(20_000) < 500)) * deviation
    trained = fitted(moderated_t, X, y)
    assert trained.prior_freedom == pytest.approx(8, rel=0.1) and trained.prior_variance == pytest.approx(
        0.25, rel=0.03
    )
    pooled, d0 = (X[y > 0].var(0, ddof=1) + X[y == 0].var(0, ddof=1)) / 2, trained.prior_freedom
    t = np.abs(X[y > 0].mean(0) - X[y == 0].mean(0)) / np.sqrt(
        (d0 * trained.prior_variance + 4 * pooled) / (d0 + 4) * 2 / 3
    )
    np.testing.assert_allclose(get_pval(trained), 2 * stats.t.sf(t, d0 + 4))
    assert stats.kstest(get_pval(trained)[500:], "uniform").pvalue > 0.01
    assert (get_fdr(trained)[:500] < 0.1).sum() > 2 * (get_fdr(fitted(Ttest, X, y))[:500] < 0.1).sum()


@pytest.mark.parametrize("model", [s2n(), Ttest(), aucfs(), Spearman(), chi2(), variance(), probe(Ttest, p_num=5000)])
@pytest.mark.filterwarnings("ignore:probe.*out of reach")
def test_a_memory_mapped_matrix_is_not_copied(model, tmp_path):
    import tracemalloc

    X, y = planted(400, 40_000, share=0.45)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    expected = scores(model, X[:, :500].astype(np.float32), y)
    tracemalloc.start()
    W = scores(model, np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    np.testing.assert_allclose(W[:500], expected, rtol=1e-9)
