"""Groups and covariates: p-values against the classical tests, written out here, on synthetic studies."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from synthetic import fitted, pvalues, scores

from clop import *
from clop.cli.main import main

NULLS = "table", "auto"
LINEAR = [Ttest(), Ftest(), Pearson(), significance()]
EVERY_KIND = [*LINEAR, moderated_t(), aucfs(), Spearman(), chi2(), mutinf(), odds_ratio()]
EVERY_KIND += [probe(s2n), probe(Ttest), probe(relief), probe(kridge)]


def indicators(codes):
    return 1.0 * (np.asarray(codes)[:, None] == np.unique(codes))


def nested_models(X, tested, *nuisance):
    """The F of adding `tested` to a least-squares fit, and its p-value."""
    small = np.column_stack([np.ones(len(X)), *nuisance])
    designs = small, np.column_stack([small, tested])
    less, more = (((X - A @ np.linalg.lstsq(A, X)[0]) ** 2).sum(axis=0) for A in designs)
    low, high = map(np.linalg.matrix_rank, designs)
    F = (less - more) / (high - low) / (more / (len(X) - high))
    return F, stats.f.sf(F, high - low, len(X) - high)


def study(name, seed=0, width=8, shift=1.0):
    """X, y and the design. The first feature follows the labels; all follow the subjects and the covariates."""
    random = np.random.default_rng(seed)
    subject = {"subjects": np.repeat(np.arange(30), random.integers(1, 6, 30)), "pairs": np.arange(48) // 2}
    subject["both"] = np.append(np.arange(32) // 2, np.repeat(np.arange(16, 36), 2))
    if name in subject:
        group = subject[name]
        y = (
            np.where((np.arange(len(group)) < 32) & (name == "both") | (name == "pairs"), np.arange(len(group)), group)
            % 2
        )
        shared, design = 2 * random.normal(size=(group.max() + 1, width))[group], {"groups": group}
    else:
        y = np.arange(72) % 2
        covariate = random.normal(size=72) + y
        covariate = np.digitize(covariate, [0, 1]) if name == "batches" else covariate
        shared = np.outer(covariate, 2 + random.random(width))
        design = {"covariates": covariate.astype(str) if name == "batches" else covariate}
    return random.normal(size=shared.shape) + shared + shift * np.outer(y, np.arange(width) == 0), y, design


NAMES = ["subjects", "pairs", "both", "batches", "age"]


@pytest.mark.parametrize("model", LINEAR, ids=repr)
def test_linear_filters_are_the_classical_tests(model):
    X, y, design = study("subjects")
    means = pd.DataFrame(X).groupby(design["groups"]).mean().to_numpy()
    np.testing.assert_allclose(pvalues(model, X, y, **design), stats.ttest_ind(means[::2], means[1::2]).pvalue)
    X, y, design = study("pairs")
    np.testing.assert_allclose(pvalues(model, X, y, **design), stats.ttest_rel(X[::2], X[1::2]).pvalue)
    for name, columns in (("batches", indicators), ("age", np.asarray)):
        X, y, design = study(name)
        F, expected = nested_models(X, y, columns(design["covariates"]))
        trained = fitted(model, X, y, **design)
        np.testing.assert_allclose(get_pval(trained), expected)
        assert get_fidx(trained).tolist() == np.argsort(-F).tolist()


def test_scores_are_adjusted():
    X, y, design = study("age")
    F = nested_models(X, y, design["covariates"])[0]
    for model, expected in ((Ftest, F), (Ttest, np.sqrt(F)), (Pearson, np.sqrt(F / (F + 69)))):
        np.testing.assert_allclose(scores(model, X, y, **design), expected)


def test_three_conditions_within_subjects_and_a_real_target():
    random, (subject, y) = np.random.default_rng(0), np.divmod(np.arange(45), 3)
    X, dose = random.normal(size=(45, 6)) + subject[:, None], random.normal(size=45)
    cases = [
        (Ftest, y, None, nested_models(X, indicators(y), indicators(subject))[1]),
        (Pearson, dose, y.astype(str), nested_models(X, dose, indicators(subject), indicators(y))[1]),
    ]
    for model, target, covariates, expected in cases:
        table, auto = (pvalues(model(null=null), X, target, groups=subject, covariates=covariates) for null in NULLS)
        np.testing.assert_allclose(table, expected)
        assert np.isclose(auto, expected).sum() >= 5  # one feature in ten seems by chance to differ among subjects


def visits(seed, width=200, subjects=20, uneven=False):
    """Each subject has slopes of its own over time; only the first feature's are not 0 on average."""
    random = np.random.default_rng(seed)
    sizes = random.integers(2, 12, subjects) if uneven else np.full(subjects, 6)
    subject, time = np.repeat(np.arange(subjects), sizes), np.concatenate([np.arange(size) / 2 for size in sizes])
    slopes = 1.5 * random.normal(size=(subjects, width)) + 4 * (np.arange(width) == 0)
    return slopes[subject] * time[:, None] + random.normal(size=(len(time), width)), time, subject


@pytest.mark.parametrize("model", [Pearson(), Ftest(), significance()], ids=repr)
def test_subjects_with_slopes_of_their_own_get_the_t_test_of_those(model):
    X, time, subject = visits(0, width=8)
    expected = stats.ttest_1samp([np.polyfit(time[:6], own, 1)[0] for own in X.reshape(20, 6, -1)], 0)
    trained = fitted(model, X, time, groups=subject)
    np.testing.assert_allclose(get_pval(trained), expected.pvalue, 1e-6)
    assert get_fidx(trained).tolist() == np.argsort(expected.pvalue).tolist()
    table = get_table(trained).sort_values("pval")
    interval = np.array(expected.confidence_interval()).T[np.argsort(expected.pvalue)]
    np.testing.assert_allclose(table[["effect_low", "effect_high"]], interval, 1e-6)


@pytest.mark.parametrize("model", [Pearson(), significance(), moderated_t(), Spearman(), probe(Pearson)], ids=repr)
@pytest.mark.parametrize("subjects", [8, 30])
def test_slopes_that_cancel_are_no_discoveries(model, subjects):
    X, time, subject = visits(1, 400, subjects, uneven=True)
    X[np.random.default_rng(0).random(X.shape) < 0.02 * (np.arange(400) < 20)] = np.nan
    found = pvalues(model, X, time, groups=subject)
    assert found[0] < 0.01 and (found[1:] < 0.05).mean() < 0.08 and found[1:].min() > 1e-4


@pytest.mark.parametrize("model", [significance(), Pearson(), probe(Pearson)], ids=repr)
@pytest.mark.parametrize("sizes", [[12] + [2] * 10, [60] + [3] * 15, [30] + [1] * 30], ids=["2", "3", "1"])
def test_one_long_series_is_one_subject(model, sizes):
    random, subject = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    time = np.concatenate([np.arange(size) + random.random() for size in sizes])
    X = random.normal(size=(len(time), 300)) + 0.3 * random.normal(size=(len(sizes), 300))[subject] * time[:, None]
    found = pvalues(model, X, time, groups=subject)
    assert (found < 0.05).mean() < 0.09 and found.min() > 1e-4


@pytest.mark.parametrize(("stages", "seen"), [(6, 0.8), (12, 0.3)])
def test_missed_visits_cost_little_power(stages, seen):
    random = np.random.default_rng(0)
    subject, stage = np.divmod(np.flatnonzero(random.random(25 * stages) < seen), stages)
    X = random.normal(size=(len(stage), 600)) + np.outer(stage * 2.4 / stages, np.arange(600) < 100)
    auto, table = ((pvalues(Ftest(null=null), X, stage, groups=subject) < 0.001).sum() for null in NULLS[::-1])
    assert auto > 0.8 * table > 30


def test_wandering_subjects_and_sticky_categories_are_no_discoveries():
    (subject, stage), random = np.divmod(np.arange(120), 6), np.random.default_rng(0)
    X = np.cumsum(random.normal(size=(20, 6, 1000)), axis=1).reshape(120, -1)
    assert (pvalues(Ftest("null=table"), X, stage, groups=subject) < 0.01).mean() > 0.03
    assert (pvalues(Ftest, X, stage, groups=subject) < 0.01).mean() < 0.015
    grades = np.digitize(random.normal(size=(20, 150))[subject] * (stage[:, None] - 2.5), [-1, 1])
    assert (pvalues(significance, grades, stage + 0.5, groups=subject, categorical=True) < 0.05).mean() < 0.08


def test_permutation_test_allows_for_slopes_that_cancel():
    def pvalue(seed, columns):
        X, time, subject = visits(seed, width=4, subjects=12)
        return permutation_test(
            cv(kridge, "folds=3"), data(X[:, columns], time, groups=subject), permutations=19
        ).pvalue

    assert pvalue(0, [0, 1]) == 0.05
    assert sum(pvalue(seed, [1, 2, 3]) <= 0.05 for seed in range(15)) <= 2


def test_tables_within_many_small_groups_keep_their_level():
    random, subject = np.random.default_rng(0), np.arange(150) // 6
    X, dose = random.normal(size=(150, 1000)), np.arange(150) % 6 + random.random(150)
    assert 0.025 < (pvalues(chi2, X, dose, groups=subject) < 0.05).mean() < 0.06


@pytest.mark.parametrize(("sizes", "power"), [((2, 2), 0.4), ((2, 4), 0.75), ((2, 10), 0.75)], ids=str)
def test_a_class_of_two_among_real_tumours_shows_nothing(real_data, sizes, power):
    X = pd.read_table(real_data / "studies/ovarian_mirna.txt.gz", index_col=0).to_numpy().T
    draws, y = np.random.default_rng(0).permutation(len(X)), np.repeat([1, 0], sizes)
    studies = [X[np.roll(draws, -7 * run)[: len(y)]] for run in range(60)]
    assert sum(get_fdr(fitted(significance, own, y)).min() <= 0.05 for own in studies) <= 4
    planted = [own + 6 * np.outer(y, np.arange(588) < 40) for own in studies[:10]]
    ours, classical = (
        sum((get_fdr(fitted(model, own, y))[:40] <= 0.05).sum() for own in planted)
        for model in (significance, Ttest("null=table"))
    )
    assert ours > power * classical > 0  # which assumes the normal noise that these lack


def test_replicates_add_nothing_but_precision():
    X, y, design = study("pairs")
    again = np.repeat(np.arange(len(y)), np.random.default_rng(0).integers(1, 5, len(y)))
    for model in (Ttest, aucfs, chi2, significance):
        expected = pvalues(model, X, y, **design)
        np.testing.assert_allclose(pvalues(model, X[again], y[again], groups=design["groups"][again]), expected)


def test_missing_values_leave_out_their_rows():
    X, y, design = study("age")
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    age = design["covariates"]
    expected = [nested_models(x[known], y[known], age[known])[1] for x, known in zip(X.T, ~np.isnan(X.T), strict=True)]
    np.testing.assert_allclose(pvalues(Ttest("null=table"), X, y, **design), expected)


def test_tables_within_batches_get_cochran_mantel_and_haenszels_test():
    X, y, design = study("batches")
    X, batch = 1.0 * (np.random.default_rng(0).random(X.shape) < 0.3 + 0.3 * y[:, None]), design["covariates"]
    parts = [(X[batch == b], y[batch == b]) for b in np.unique(batch)]
    excess = sum(x.T @ (own - own.mean()) for x, own in parts)
    variance = sum(x.var(axis=0) * own.var() * len(own) ** 2 / (len(own) - 1) for x, own in parts)
    np.testing.assert_allclose(pvalues(chi2("null=table"), X, y, **design), stats.chi2.sf(excess**2 / variance, 1))


@pytest.mark.parametrize("model", EVERY_KIND, ids=repr)
@pytest.mark.parametrize("name", NAMES)
def test_every_pvalue_honours_the_design(model, name):
    X, y, design = study(name, width=200, shift=6)
    found = pvalues(model, X, y, **design)
    assert found[0] < 0.005 and (found[1:] <= 0.05).mean() <= 0.1


@pytest.mark.parametrize("model", [Ttest(), aucfs(), chi2(), significance()], ids=repr)
@pytest.mark.parametrize("name", NAMES)
def test_sparse_data_gives_the_dense_result(model, name):
    X, y, design = study(name)
    X = np.floor(np.maximum(X - np.quantile(X, 0.6, axis=0), 0) * 2)
    np.testing.assert_allclose(pvalues(model, sparse.csr_array(X), y, **design), pvalues(model, X, y, **design), 1e-6)


@given(st.sampled_from(NAMES), st.integers(0, 1000))
def test_the_order_of_rows_and_the_units_change_nothing(name, seed):
    X, y, design = study(name, seed)
    order = np.random.default_rng(seed).permutation(len(y))
    moved = {key: 1e9 + 1e3 * value[order] if name == "age" else value[order] for key, value in design.items()}
    model = Ttest("null=table")
    np.testing.assert_allclose(
        pvalues(model, 5 + X[order] / 7, y[order], **moved), pvalues(model, X, y, **design), 1e-6
    )


@pytest.mark.parametrize("model", [Ttest(), aucfs(), probe(s2n), significance()], ids=repr)
def test_confounded_labels_are_an_error(model):
    X, y, design = study("age")
    with pytest.raises(ClopError, match="confounded with the covariate 'site'"):
        pvalues(model, X, y, covariates=pd.DataFrame({"age": design["covariates"], "site": np.where(y, "a", "b")}))
    with pytest.raises(ClopError, match="confounded with the groups"):
        pvalues(model, X, y, groups=y)


def test_tests_that_cannot_adjust_name_one_that_can():
    class own_table(Filter):
        def score(self, X, y):
            return np.abs(stats.ttest_ind(X[y > 0], X[y < 0]).statistic)

        def pvalue(self, scores, y):
            return 2 * stats.t.sf(scores, len(y) - 2)

    X, y, design = study("subjects")
    np.testing.assert_allclose(pvalues(own_table, X, y, **design), pvalues(Ttest, X, y, **design))
    X, y, design = study("age", shift=3)
    with pytest.raises(ClopError, match=r"use probe\(own_table\)"):
        pvalues(own_table, X, y, **design)
    assert get_fidx(fitted(probe(own_table, "fdr_max=0.01"), X, y, **design)).tolist() == [0]
    with pytest.raises(ClopError, match="leave out eqvar=0"):
        pvalues(Ttest("eqvar=0"), X, y, **design)


def test_few_arrangements_are_each_used_once():
    X, y = np.random.default_rng(0).normal(size=(8, 1)) + 9 * (np.arange(8) % 2)[:, None], np.arange(8) % 2
    exact = stats.permutation_test((X[::2, 0], X[1::2, 0]), lambda a, b: np.mean(a - b), permutation_type="samples")
    trained = fitted(probe(Ttest), X, y, groups=np.arange(8) // 2)
    assert get_pval(trained)[0] == pytest.approx(exact.pvalue)
    with pytest.warns(ClopWarning, match="only 8 arrangements"):
        assert not len(get_fidx(trained.replace(fdr_max=0.05)))


@pytest.mark.parametrize("name", NAMES)
def test_permutation_test_honours_the_design(name):
    def pvalue(seed, shift):
        X, y, design = study(name, seed, width=3, shift=shift)
        return permutation_test(cv(kridge, "folds=3"), data(X, y, **design), permutations=19).pvalue

    assert pvalue(0, 8) == 0.05
    assert np.mean([pvalue(seed, 0) for seed in range(8)]) > 0.25


def test_covariates_follow_their_rows():
    X, y, design = study("age")
    frame = pd.DataFrame({"age": design["covariates"], "site": list("abc") * 24})
    d = data(pd.DataFrame(X), y, covariates=frame)
    pd.testing.assert_frame_equal(pd.DataFrame(d.covariates).reset_index(drop=True), frame, check_dtype=False)
    assert list(concat([d[50:], d[:50]]).covariates["site"]) == list(np.roll(frame["site"], 22))
    with pytest.raises(ClopError, match="'age' is NaN"):
        data(X, y, covariates=frame.assign(age=frame["age"].where(frame.index > 0)))


def test_covariates_come_from_files_and_the_command_line(tmp_path, capsys):
    X, y, design = study("batches")
    table = pd.DataFrame(X, columns=list("abcdefgh")).assign(ill=y, batch=np.char.add("run", design["covariates"]))
    table.to_csv(tmp_path / "study.csv", index=False)
    d, expected = load_data(tmp_path / "study.csv", "ill", covariates=["batch"]), pvalues(Ttest, X, y, **design)
    np.testing.assert_allclose(get_pval(train(Ttest, d)[1]), expected)
    main(
        [
            "rank",
            str(tmp_path / "study.csv"),
            "--target",
            "ill",
            "--covariate",
            "batch",
            "--out",
            str(tmp_path / "r.csv"),
        ]
    )
    np.testing.assert_allclose(pd.read_csv(tmp_path / "r.csv")["pval"], np.sort(expected), 1e-5)
    assert "batch" in "".join(capsys.readouterr())


def test_moderated_t_is_limmas_on_the_paired_airway_data(real_data):
    folder = real_data / "studies"
    limma, counts = (
        pd.read_csv(folder / f"airway_{part}.csv{end}", index_col=0)
        for part, end in (("limma", ".gz"), ("rawcounts", ""))
    )
    samples, counts = pd.read_csv(folder / "airway_metadata.csv"), counts.loc[limma.index].to_numpy().T
    tmm = [1.0554957, 1.0242108, 0.9849211, 0.9524816, 1.0306937, 0.9755121, 1.0214507, 0.9601000]
    size = (counts.sum(axis=1) * tmm)[:, None]
    prior = 2 * size / size.mean()
    d = data(
        np.log2((counts + prior) / (size + 2 * prior) * 1e6),
        samples["dex"].to_numpy(str),
        groups=samples["celltype"].to_numpy(str),
    )
    for model, t, kept in ((moderated_t(), "t", 4139), (moderated_t("trend"), "t_trend", 4953)):
        trained = train(model, d)[1]
        np.testing.assert_allclose(trained.w, limma[t], rtol=1e-4, atol=1e-4)
        assert (get_fdr(trained) <= 0.05).sum() == kept
    np.testing.assert_allclose(get_fdr(train(significance, d)[1]), limma["fdr_trend"], rtol=1e-2)


def test_significance_tests_each_column_as_suits_it():
    random, y = np.random.default_rng(0), np.arange(400) % 2
    frame = pd.DataFrame({"postcode": random.integers(150, size=400).astype(str), "gene": random.normal(size=400) + y})
    frame["income"], frame["ward"] = (
        np.exp(2 * random.normal(size=400) + y),
        np.where(random.random(400) < 0.2, y, 2 + random.integers(2, size=400)).astype(str),
    )
    frame = frame.astype({"postcode": "category", "ward": "category"})
    trained = fitted(significance, frame, y)
    assert trained.tests.tolist() == ["chi2", "linear", "ranks", "chi2"] and get_fidx(trained)[-1] == 0
    expected = [
        stats.ttest_ind(frame["gene"][y > 0], frame["gene"][y == 0]).pvalue,
        stats.spearmanr(frame["income"], y).pvalue,
        stats.chi2_contingency(pd.crosstab(frame["ward"], y)).pvalue,
    ]
    np.testing.assert_allclose(np.log(get_pval(trained)[1:]), np.log(expected), rtol=0.15)
    by_ward = [frame["gene"][frame["ward"] == ward] for ward in "0123"]
    assert pvalues(significance, frame[["ward"]], frame["gene"])[0] == pytest.approx(stats.f_oneway(*by_ward).pvalue)


@pytest.mark.parametrize("model", [significance(), Ttest(), aucfs(), chi2(), odds_ratio(), probe(s2n)], ids=repr)
@pytest.mark.parametrize("name", ["two controls per case", "fewer rows for cases", "few cases with few rows"])
def test_the_number_of_rows_is_no_discovery(model, name):
    random, is_case = np.random.default_rng(0), np.arange(60) % (5 if name.startswith("few cases") else 2) == 0
    group = np.arange(180) // 3 if "controls" in name else np.repeat(np.arange(60), np.where(is_case, 1, 6))
    y = np.arange(180) % 3 == 0 if "controls" in name else is_case[group]
    shape = len(y), 100
    X = np.hstack([random.normal(size=shape), random.poisson(0.15, shape), np.exp(2 * random.normal(size=shape))])
    shares = (pvalues(model, X, y, groups=group).reshape(3, -1) <= 0.05).mean(axis=1)
    assert shares.max() <= 0.11
    if model.tags.takes_categories and model.name != "probe":
        genotypes = random.integers(3, size=shape)
        assert (pvalues(model, genotypes, y, groups=group, categorical=True) <= 0.05).mean() <= 0.11


def test_matched_controls_all_count_for_a_normal_feature():
    stratum, y, X = np.arange(90) // 3, np.arange(90) % 3 == 0, np.random.default_rng(0).normal(size=(90, 5))
    expected = stats.ttest_rel(X[::3], (X[1::3] + X[2::3]) / 2).pvalue
    np.testing.assert_allclose(pvalues(Ttest, X, y, groups=stratum), expected)


@pytest.mark.parametrize("model", [Ttest(), significance(), probe(Ttest)], ids=repr)
@pytest.mark.parametrize("pairs", [1, 2, 4])
def test_a_few_precise_pairs_take_no_power_from_single_subjects(model, pairs):
    random, y = np.random.default_rng(0), np.arange(2 * pairs + 20) % 2
    group = np.append(np.arange(2 * pairs) // 2, pairs + np.arange(20))
    X = random.normal(size=(pairs + 20, 600))[group] + 0.2 * random.normal(size=(len(y), 600))
    found = pvalues(model, X + 2.5 * np.outer(y, np.arange(600) < 50), y, groups=group)
    assert (found[:50] < 0.003).mean() > 0.85 and (found[50:] < 0.05).mean() < 0.075


def test_a_design_without_freedom_ranks_but_has_no_pvalues():
    X, y, _ = study("age", shift=9)
    trained = fitted(Ttest, X, y, groups=np.zeros(72))
    assert get_fidx(trained)[0] == 0
    for attempt in (lambda: get_pval(trained), lambda: fitted(probe(s2n), X, y, groups=np.zeros(72))):
        with pytest.raises(ClopError, match="no degrees of freedom"):
            attempt()


@pytest.mark.parametrize("model", [significance(), Ttest(), moderated_t()], ids=repr)
def test_outliers_in_a_small_class_are_no_discoveries(model):
    X = np.random.default_rng(0).standard_t(3, (15, 3000))
    assert (pvalues(model, X, np.arange(15) < 3) <= 0.001).mean() <= 0.0017


def test_a_single_pair_that_is_left_gets_the_prior():
    X, y, design = study("pairs", width=100)
    X, y, groups = X[:6], y[:6], design["groups"][:6]
    X[[0, 2], 0], X[5, 0] = np.nan, 30
    assert (
        pvalues(moderated_t, X, y, groups=groups)[0]
        == pvalues(moderated_t("null=table"), X, y, groups=groups)[0]
        < 0.01
    )


def test_a_learners_probes_find_features_beside_a_covariate():
    X, y, design = study("age", width=150, shift=2.5)
    assert pvalues(probe(svc), X, y, **design)[0] < 0.001


def test_sparse_features_with_a_covariate_get_the_tail_of_their_residuals():
    random, y = np.random.default_rng(0), np.arange(200) < 30
    age, X = random.normal(size=200), random.poisson(0.04 + 0.15 * y[:, None], (200, 40)) * 1.0
    basis = np.linalg.qr(np.column_stack([np.ones(200), age, y]))[0]
    left = X - basis[:, :2] @ (basis[:, :2].T @ X)
    shuffled = basis[random.permuted(np.tile(np.arange(200), (20_000, 1)), axis=1)].transpose(2, 0, 1) @ left
    total = (left**2).sum(axis=0)
    truth = (shuffled[2] ** 2 / (total - shuffled[1] ** 2) >= (basis[:, 2] @ left) ** 2 / total).mean(axis=0)
    ratios = (pvalues(Ttest, X, y, covariates=age) / np.maximum(truth, 1e-9))[(truth > 1e-3) & (truth < 0.05)]
    assert len(ratios) > 10 and ratios.min() > 0.5 and ratios.max() < 2


def test_covariates_as_people_hold_them():
    X, y, design = study("age")
    age = pd.Series(design["covariates"])
    expected = pvalues(Ttest, X, y, covariates=age)
    dates = pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(100 * age, unit="D")
    np.testing.assert_allclose(pvalues(Ttest, X, y, covariates={"": dates}), expected, 1e-6)
    np.testing.assert_allclose(as_sklearn(Ttest).fit(X, y, covariates=age).pvalues_, expected)
    bands = pd.cut(age, 3)
    np.testing.assert_allclose(
        pvalues(Ttest, X, y, covariates=bands), nested_models(X, y, indicators(bands.cat.codes))[1]
    )
    with pytest.raises(ClopError, match="different orders"):
        data(pd.DataFrame(X), y, covariates={"age": age[::-1]})
    with pytest.raises(ClopError, match="text with a category for almost every row"):
        pvalues(Ttest, X, y, covariates=np.column_stack([age, bands.astype(str)]).astype(str))
