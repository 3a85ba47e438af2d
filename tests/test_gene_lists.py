"""Effects, markers, intervals, counts, plots and the report. The data is synthetic, but for the airway study."""

from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn.decomposition import PCA
from synthetic import fitted, planted, regression
from test_designs import study

from clop import *
from clop.cli.main import main
from clop.evaluation.measures import RANKABLE

X, y = planted(40, 6, share=0.4)
D = data(X, np.array(["ill", "well"])[y], [rf"$\g{j}$" for j in range(6)])
BOUNDS = ["effect_low", "effect_high"]


def table_of(model, *given, **more):
    return get_table(fitted(model, *given, **more)).sort_index()


@pytest.mark.parametrize(
    "model", [Ttest(), Ttest("eqvar=0"), s2n(), relief(), probe(s2n), lasso("shrinkage=5")], ids=repr
)
def test_effects_are_differences_of_means(model):
    table = table_of(model, X, D.Y)
    expected = stats.ttest_ind(X[y > 0], X[y == 0], equal_var=model.settings().get("eqvar", True)).confidence_interval()
    np.testing.assert_allclose(table[BOUNDS].T, expected)
    assert (
        table["higher_in"].tolist() == np.where(X[y > 0].mean(axis=0) > X[y == 0].mean(axis=0), "well", "ill").tolist()
    )
    np.testing.assert_allclose(table_of(model, X, D.Y, positive="ill")["effect"], -table["effect"])


def test_effects_are_adjusted_and_saved(tmp_path):
    Z, labels, design = study("pairs")
    np.testing.assert_allclose(
        table_of(s2n, Z, labels, **design)[BOUNDS].T, stats.ttest_rel(Z[1::2], Z[::2]).confidence_interval()
    )
    Z, labels, design = study("age")
    save_model(fitted(Ttest, sparse.csr_array(Z), labels, **design), tmp_path / "m.clop")
    expected = np.linalg.lstsq(np.column_stack([labels, np.ones(72), design["covariates"]]), Z)[0][0]
    np.testing.assert_allclose(get_table(load_model(tmp_path / "m.clop")).sort_index()["effect"], expected)
    Z, target = regression()
    np.testing.assert_allclose(table_of(Pearson, Z, target)["effect"], np.polyfit(target, Z, 1)[0])


@pytest.mark.parametrize("name", ["subjects", "both", "batches"])
def test_effects_intervals_cover_the_truth(name):
    Z, labels, design = study(name, width=1500, shift=0)
    table = table_of(Ttest, Z + labels[:, None], labels, **design)
    assert 0.93 < ((table["effect_low"] < 1) & (table["effect_high"] > 1)).mean() < 0.97


def test_the_table_through_one_hot_and_of_a_sparse_model():
    frame = pd.DataFrame({"ward": np.where(y, "a", np.resize(["b", "c"], 40)), "x": X[:, 5]})
    table = get_table(fitted(chain([one_hot, Ttest("f_max=1"), svc]), frame, y))
    assert table.iloc[0][["name", "effect", "higher_in", "kept"]].tolist() == ["ward=a", pytest.approx(1), 1, True]
    assert sorted(table.index) == [0, 0, 0, 1]
    trained = fitted(chain([standardize, lasso("shrinkage=10")]), X, y)
    assert get_table(trained).query("kept").index.tolist() == get_fidx(trained).tolist() != list(range(6))
    with pytest.raises(ClopError, match=r"embedded\(learner\)"):
        get_table(fitted(svc, X, y))


def test_markers_are_each_class_against_the_rest():
    Z, labels = planted(60, 8, classes=3, shift=3)
    table = markers(Ttest("fdr_max=0.001"), data(Z, labels))
    assert table.query("kept and higher_in == `class`")[["class", "name", "higher_in"]].values.tolist() == [
        [k, f"x{k}", k] for k in range(3)
    ]
    np.testing.assert_allclose(
        table[table["class"] == 1].sort_index()["pval"], stats.ttest_ind(Z[labels == 1], Z[labels != 1]).pvalue
    )


@given(st.integers(1, 40), st.integers(0, 40))
def test_an_error_rate_gets_the_exact_interval(right, wrong):
    truth = np.resize([1, -1], right + wrong + 1)
    outputs = data((truth * np.where(np.arange(len(truth)) < wrong, -1, 1))[:, None], truth)
    np.testing.assert_allclose(
        get_interval(outputs, "class_loss"), stats.binomtest(wrong, len(truth)).proportion_ci(), atol=1e-9
    )


def test_groups_are_the_unit_of_an_interval():
    truth = np.arange(200) // 10 % 2
    outputs = data(truth[:, None] - 0.5, truth, groups=np.arange(200) // 10)
    assert get_interval(outputs, "auc") == pytest.approx((0.025 ** (1 / 20), 1))


@pytest.mark.parametrize("name", RANKABLE)
def test_every_measure_lies_in_its_interval(name):
    outputs = train(cv(svc("shrinkage=1"), "repeats=2"), data(*planted(60, shift=0.8)))[0]
    low, high = get_interval(outputs, name)
    assert low < loss(outputs, name) < high < np.inf
    assert low >= 0 or (name == "r2" and low > -np.inf)  # a model can do worse than the mean


@pytest.mark.parametrize(
    ("name", "truth"), [("ber", stats.norm.cdf(-1)), ("auc", stats.norm.cdf(2**0.5)), ("quadratic_loss", 1)]
)
def test_intervals_cover_the_truth(name, truth):
    labels, noise = np.where(np.arange(30) < 8, 1, -1), np.random.default_rng(0).normal(size=(60, 30, 1))
    intervals = np.array([get_interval(data(labels[:, None] + own, labels), name) for own in noise])
    assert ((intervals[:, 0] < truth) & (truth < intervals[:, 1])).mean() >= 0.9


def test_counts_and_proportions():
    counts = np.random.default_rng(0).poisson(np.geomspace(0.01, 500, 300), (6, 300)) * np.arange(1, 7)[:, None]
    outputs, trained = train(log_cpm, data(counts))
    np.testing.assert_allclose(test(trained, sparse.csr_array(counts[4:])).X, outputs.X[4:], atol=1e-9)
    assert trained.kept.tolist() == np.flatnonzero((counts > 0).sum(axis=0) >= 2).tolist()
    np.testing.assert_allclose(
        train(clr("pseudocount=0"), data(counts + 1))[0].X,
        np.log((counts + 1) / stats.gmean(counts + 1, axis=1)[:, None]),
    )
    np.testing.assert_allclose(train(take_log("offset=0.5;base=2"), data(counts))[0].X, np.log2(counts + 0.5))
    for model in (log_cpm, clr):
        with pytest.raises(ClopError, match="negative at row"):
            train(model, D)


def test_the_airway_command_gives_limmas_list(real_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(real_data / "studies")
    command = "rank airway_rawcounts.csv --labels airway_metadata.csv --features-in rows --target dex --groups celltype"
    assert main([*command.split(), "--model", "s2n"]) == 0 and "add --counts" in capsys.readouterr().err
    assert main([*command.split(), "--counts", "--out", str(tmp_path / "t.csv")]) == 0
    table, limma = pd.read_csv(tmp_path / "t.csv", index_col="name"), pd.read_csv("airway_limma.csv.gz", index_col=0)
    assert {*table.query("kept").index} == {*limma.query("fdr_trend <= 0.05").index}
    np.testing.assert_allclose(table.loc[limma.index, "effect"], limma["logFC"], atol=1e-5)
    assert {*table.loc[["ENSG00000096060", "ENSG00000120129", "ENSG00000103196"], "higher_in"]} == {"treated"}


def test_the_plots_show_the_data():
    trained, axes = train(Ttest("f_max=3"), D)[1], Figure().subplots(4)
    table = get_table(trained)
    points = np.vstack([dots.get_offsets() for dots in plot_volcano(trained, axes[0]).collections])
    np.testing.assert_allclose(
        np.sort(points, axis=0), np.sort(np.column_stack([table["effect"], -np.log10(table["pval"])]), axis=0)
    )
    shown = plot_heatmap(trained, D, axes[1]).images[0].get_array()
    np.testing.assert_allclose(
        np.sort(shown, axis=0), np.sort(stats.zscore(X[np.argsort(y, kind="stable"), :3]).T, axis=0)
    )
    dots = plot_features(trained, D, axes[2], top=1).collections[0].get_offsets()
    np.testing.assert_allclose(dots[:, 1], X[y == 0, table.index[0]])
    dots, components = plot_samples(D, axes[3]).collections[0].get_offsets(), PCA(2).fit(X)
    np.testing.assert_allclose(np.abs(dots), np.abs(components.transform(X)[y == 0]))
    assert f"{components.explained_variance_ratio_[0]:.0%}" in axes[3].get_xlabel()
    axes[0].figure.draw_without_rendering()  # fails if a name is read as a formula


def test_the_roc_has_every_repeat_and_the_fdr_plot_every_feature():
    outputs = train(cv(svc, "repeats=3"), D)[0]
    assert len(plot_roc(outputs, Figure().subplots()).lines[0].get_xdata()) > 2 * len(D)
    trained = fitted(Ttest, X + 9 * y[:, None], y)
    assert plot_fdr(trained, Figure().subplots()).get_ylim()[0] < get_pval(trained).min() < 1e-20


def test_the_report_keeps_users_text_as_text(tmp_path):
    name, label = "<script>alert(1)</script>", '"><img src=x>'
    pd.DataFrame(X[:, :2], columns=[name, "b"]).assign(y=np.where(y, label, "b"), age=X[:, 5]).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert (
        main(
            [
                "report",
                str(tmp_path / "t.csv"),
                "--target",
                "y",
                "--covariate",
                "age",
                "--out",
                str(tmp_path / "r.html"),
            ]
        )
        == 0
    )
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((tmp_path / "r.html").read_text())
    assert [tag for tag, _ in tags].count("script") == 1 and {name, label} <= {*texts}
    assert [own["src"][:10] for _, own in tags if "src" in own] == ["data:image"] * 7
    assert "95% interval" in "".join(texts) and "age (a number)" in texts


def test_the_command_sets_the_positive_class_against_the_rest(tmp_path, capsys):
    Z, labels = planted(60, 4, classes=3, shift=3)
    pd.DataFrame(Z).add_prefix("g").assign(y=np.array(list("abc"))[labels]).to_csv(tmp_path / "t.csv", index=False)
    main(["rank", str(tmp_path / "t.csv"), "--target", "y", "--positive", "b", "--top", "1"])
    assert capsys.readouterr().out.split()[-10::9] == ["g1", "b"]


def test_the_direction_is_that_of_the_test():
    Z, labels = planted(100, 1, useful=1, shift=-2)
    Z[np.flatnonzero(labels)[0]] = 500
    for model in (significance, aucfs):
        assert table_of(model, Z, labels).eval("effect > 0 and higher_in == 0 and pval < 1e-6").all()


def test_the_highest_of_several_classes_and_its_interval():
    labels, noise = np.repeat([0, 1, 2], [100, 10, 100]), np.random.default_rng(0).normal(size=(210, 1000))
    assert {*table_of(Ftest, noise + np.array([10, 12, 0])[labels, None], labels)["higher_in"]} == {1}
    assert (table_of(Ftest, noise[:60], np.arange(60) % 6)["effect_low"] > 0).mean() < 0.05


def test_strong_features_rank_first_when_a_batch_leaves_few_arrangements():
    labels, batch = np.arange(60) < 12, np.repeat(["a", "b", "c"], [8, 14, 38])
    Z = np.random.default_rng(0).exponential(size=(60, 400))
    Z[:, :20] += np.outer(labels, np.linspace(25, 2, 20))
    table = table_of(significance, Z, labels, covariates=batch)
    assert table["rank"][:5].max() < table["rank"][15:].min() and table["pval"][:5].max() < 1e-5


def test_commands_judge_the_data_that_they_ranked(tmp_path, capsys):
    labels = np.arange(20) % 2
    counts = np.random.default_rng(0).poisson(np.outer(1 + 2 * labels, np.geomspace(20, 500, 100)))
    pd.DataFrame(counts).add_prefix("g").assign(y=labels).to_csv(tmp_path / "t.csv", index=False)
    said = []
    for more in (["--counts"], ["--model", "chain([log_cpm, s2n])"], ["--counts", "--model", "chain([log_cpm, s2n])"]):
        main(["rank", str(tmp_path / "t.csv"), "--target", "y", "--cv", *more])
        said.append(capsys.readouterr().err)
    assert len({text.splitlines()[-1] for text in said}) == 1 and "rate 0.0%" not in said[0] and said[1] == said[2]
    assert not train(clr, data(np.column_stack([counts, 0 * labels])))[0].X[:, -1].any()


def test_a_model_of_one_class_against_the_rest_scores_its_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Z, labels = planted(60, 4, classes=3, shift=9)
    pd.DataFrame(Z).add_prefix("g").assign(y=labels).to_csv("t.csv", index=False)
    main(["train", "t.csv", "--target", "y", "--positive", "1", "--model", "svc", "--out", "m.clop"])
    main(["predict", "m.clop", "t.csv", "--target", "y"])
    assert "0 of 60 wrong" in capsys.readouterr().err
    main(["rank", "t.csv", "--target", "y", "--markers", "--positive", "1", "--format", "csv"])
    assert {line.split(",")[1] for line in capsys.readouterr().out.splitlines()} == {"class", "1"}
