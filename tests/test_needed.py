"""Paths, knockoffs and the conditional test. The data is synthetic unless it comes from `real_data`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, enet_path
from synthetic import fitted

from clop import *
from clop.cli.main import main
from clop.numerics import paths
from clop.numerics.feature_covariance import Covariance, clusters
from clop.numerics.knockoffs import draw_knockoffs, knockoff_fdr
from clop.selectors.conditioning import Standardised


def problem(rows=200, width=60, needed=12, seed=0):
    """Features with a common factor and correlated neighbours; every third of the first is needed."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width)) + np.repeat(random.normal(size=(rows, width // 3)), 3, axis=1)
    X += random.normal(size=(rows, 1))
    is_needed = (np.arange(width) % 3 == 0) & (np.arange(width) < 3 * needed)
    return X, X[:, is_needed] @ np.resize([1, -1], needed) + random.normal(size=rows), is_needed


def grid(X, y, count=30, depth=0.02):
    return np.abs(X.T @ (y - y.mean())).max() * np.geomspace(1.1, depth, count)


@given(st.integers(0, 1000), st.sampled_from([(25, 300), (80, 12)]), st.sampled_from([1, 0.4]), st.booleans())
def test_a_grid_is_scikit_learns_path(seed, shape, l1_ratio, is_sparse):
    X, y, _ = problem(*shape, 3, seed)
    shrinkages = grid(X, y, 14)
    trained = fitted(
        param(lasso(l1_ratio=l1_ratio), "shrinkage", shrinkages[::-1]), sparse.csr_array(X) if is_sparse else X, y
    )
    centred = X - X.mean(axis=0)
    expected = enet_path(
        centred, y - y.mean(), l1_ratio=l1_ratio, alphas=shrinkages / len(y), tol=1e-12, max_iter=10**6
    )[1]
    np.testing.assert_allclose([one.W for one in trained.members()][::-1], expected.T, atol=1e-5)
    np.testing.assert_allclose(predict(trained[0], X), centred @ expected[:, -1] + y.mean(), atol=1e-4)


def test_one_elastic_net_is_scikit_learns():
    X, y, _ = problem(60, 30, 4)
    expected = ElasticNet(5 / 60, l1_ratio=0.3, tol=1e-12, max_iter=10**5).fit(X, y)
    np.testing.assert_allclose(fitted(lasso("shrinkage=5;l1_ratio=0.3"), X, y).W, expected.coef_, atol=1e-6)
    options = {"penalty": "elasticnet"} if LogisticRegression().get_params().get("penalty") == "l2" else {}
    expected = LogisticRegression(alpha=2, l1_ratio=0.3, solver="saga", tol=1e-9, max_iter=10**5, **options).fit(
        X, y > 0
    )
    found = fitted(logistic("penalty=l1;shrinkage=2;l1_ratio=0.3"), X, y > 0)
    np.testing.assert_allclose(found.W, expected.coef_[0], atol=1e-5)


@pytest.mark.parametrize(
    "model", [lasso(), logistic("penalty=l1;balance"), logistic("penalty=l1;l1_ratio=0.5")], ids=repr
)
@pytest.mark.parametrize("kind", ["plain", "copies", "income", "timestamp", "three classes"])
def test_a_path_gives_what_each_penalty_gives_alone(model, kind):
    X, y, _ = problem(50, 90, 3)
    shrinkages, y = grid(X, np.sign(y), 15, 0.01) / 2, np.digitize(y, [0, 2] if kind == "three classes" else [0])
    X[:, 1] = {"copies": X[:, 0], "income": 1e9 * X[:, 1], "timestamp": 1.7e9 + X[:, 1]}.get(kind, X[:, 1])
    d, candidates = data(X, y, weights=1 + np.arange(50) % 3), param(model, "shrinkage", shrinkages)
    for one, outputs in list(zip(candidates.variants(), test(train(candidates, d)[1], d), strict=True))[::2]:
        np.testing.assert_allclose(outputs.X, train(one, d)[0].X, atol=2e-4)


def test_an_ordinary_path_needs_no_careful_solution(monkeypatch):
    monkeypatch.setattr(paths.Path, "_solve_carefully", None)
    X, y, is_needed = problem(60, 900, 3)
    for model, target in ((lasso(), y), (logistic("penalty=l1"), y > 0)):
        assert is_needed[get_fidx(fitted(model.replace(shrinkage="cv"), X, target))[0]]


def test_cv_picks_what_a_grid_search_picks_and_honours_groups():
    X, y, _ = problem(60, 30, 3)
    trained = fitted(lasso("shrinkage=cv;folds=3"), X, y)
    held_out = train(cv(param(lasso, "shrinkage", trained.path_shrinkages * 2 / 3), "folds=3"), data(X, y))[0]
    np.testing.assert_allclose(trained.path_losses, loss(held_out), 1e-4)
    assert trained.chosen_shrinkage == trained.path_shrinkages[np.argmin(loss(held_out))]
    np.testing.assert_allclose(trained.W, fitted(lasso(shrinkage=trained.chosen_shrinkage), X, y).W, atol=1e-5)
    subject, (X, _, _) = np.arange(90) // 3, problem(30, 90)
    leaky, honest = (fitted(lasso("shrinkage=cv"), X[subject], y[subject], groups=own) for own in (None, subject))
    assert len(get_fidx(leaky)) > 20 > 2 * len(get_fidx(honest))


def test_stability_selection_takes_the_best_share_along_a_path():
    X, y, _ = problem(60, 30, 3)
    each = [get_w(fitted(stability_selection(lasso(shrinkage=s), repeats=8), X, y)) for s in (40, 20, 10)]
    found = get_w(fitted(stability_selection(param(lasso, "shrinkage", [40, 20, 10]), repeats=8), X, y))
    np.testing.assert_allclose(found, np.max(each, axis=0))


def test_plot_path_draws_the_weights():
    X, y, _ = problem(60, 30, 3)
    trained = fitted(chain([standardize, lasso("shrinkage=cv")]), X, y)
    ax = plot_path(trained, top=1)
    np.testing.assert_allclose(
        ax.lines[-2].get_ydata(), trained[1].path_weights[:, get_fidx(trained)[:1]].toarray()[:, 0]
    )
    assert len(plot_path(fitted(param(lasso, "shrinkage", [9, 30, 3]), X, y)).lines[0].get_xdata()) == 3
    with pytest.raises(ClopError, match="shrinkage=cv"):
        plot_path(fitted(lasso, X, y))


@pytest.mark.parametrize("groups", [[0, 1, 2, 3, 4], [0, 0, 1, 2, 3]], ids=str)
def test_knockoffs_can_be_swapped_with_their_features(groups):
    """They are linear in the features and the noise, so their covariance can be had exactly."""
    block, factors, groups = (
        np.array([[1, 0.8, 0.5], [0.8, 1, 0.6], [0.5, 0.6, 1]]),
        np.array([[1, 0.5, 0, 1, -1.0]]),
        np.array(groups),
    )
    model = Covariance(factors, [(np.array([[0, 1, 2]]), block[None]), (np.array([[3], [4]]), np.full((2, 1, 1), 0.5))])
    sigma, sources = factors.T @ factors + linalg.block_diag(block, 0.5, 0.5), np.eye(11)
    np.testing.assert_allclose(model.times_inverse(sigma), np.eye(5), atol=1e-12)
    X = sources[:, :5] @ np.linalg.cholesky(sigma).T
    knockoffs = draw_knockoffs(X, model, groups, sources[:, 5:10], sources[:, 10:])
    np.testing.assert_allclose(knockoffs.T @ knockoffs, sigma, atol=1e-9)
    gap = sigma - X.T @ knockoffs
    assert np.abs(gap[groups[:, None] != groups]).max() < 1e-9 and gap.diagonal().min() > 0.15


@given(st.lists(st.integers(-5, 9), min_size=1, max_size=40))
def test_the_knockoff_fdr_is_its_definition(scores):
    W = np.array(scores, dtype=float)
    expected = [min([1, *((1 + (-t >= W).sum()) / (t <= W).sum() for t in range(1, own + 1))]) for own in scores]
    np.testing.assert_allclose(knockoff_fdr(W), expected)


def test_clusters_are_single_linkage():
    from scipy.cluster.hierarchy import fcluster, linkage

    X = problem(40, 30, 1)[0]
    X -= X.mean(axis=0)
    expected = fcluster(linkage(1 - np.abs(np.corrcoef(X.T))[np.triu_indices(30, 1)]), 0.35, "distance")
    found = clusters(X, 0.65, 30, np.arange(30))
    assert 5 < found.max() < 25 and ((found[:, None] == found) == (expected[:, None] == expected)).all()


@pytest.mark.parametrize("model", [knockoff(), knockoff(lssvm), conditional()], ids=repr)
@pytest.mark.parametrize("design", ["plain", "binary", "batches", "replicates"])
def test_they_keep_the_needed_and_not_the_related(model, design):
    outcomes = []
    for seed in range(5):
        (X, y, is_needed), options = problem(400 if design == "binary" else 200, seed=seed), {}
        if design == "batches":
            batch = np.arange(200) % 4
            X, y, options = X + np.outer(batch, np.arange(60) > 40), y + 3 * batch, {"covariates": batch.astype(str)}
        if design == "replicates":
            subject = np.arange(600) // 3
            X, y, options = X[subject], y[subject], {"groups": subject}
        kept = get_fdr(fitted(model, X, y > 0 if design == "binary" else y, **options)) <= 0.2
        outcomes.append((kept[~is_needed].sum() / max(kept.sum(), 1), kept[is_needed].mean()))
    false, power = np.mean(outcomes, axis=0)
    assert false < 0.3 and power > 0.8


def test_conditional_pvalues_hold_beside_a_strong_neighbour():
    found = np.array([get_pval(fitted(conditional, *problem(120, 30, 2, seed)[:2])) for seed in range(40)])
    # The needed ones are kept at an FDR of 0.01.
    assert found[:, [0, 3]].max() < 0.01 / 30 and (found[:, [1, 2, 4, 5]] < 0.05).mean() < 0.08


def test_a_curve_of_one_real_feature_is_not_credited_to_its_neighbours():
    X, false = load_breast_cancer().data, []
    for seed in range(30):
        random = np.random.default_rng(seed)
        needed = random.choice(30, 3, replace=False)
        y = (X[:, needed] > np.median(X[:, needed], axis=0)) @ [2, -2, 2] + random.normal(size=len(X))
        kept = np.flatnonzero(get_fdr(fitted(conditional, X, y)) <= 0.1)
        false += (~np.isin(kept, needed)).tolist()
    assert len(false) > 15 and np.mean(false) < 0.12


def test_curves_are_taken_from_features_and_knockoffs_alike():
    X, y, _ = problem(400)
    given = Standardised.of(data(X, y + X[:, 0] ** 2 - np.abs(X[:, 40])), "a test")
    own, other = np.hsplit(given.X, 2)
    first, second = (given._replace(X=a, values=a).straightened(b) for a, b in ((own, other), (other, own)))
    assert first.is_bent and abs(np.corrcoef(first.targets[0], X[:, 0] ** 2)[0, 1]) < 0.15
    np.testing.assert_allclose(first.targets, second.targets, atol=1e-6)


def test_knockoffs_of_very_skewed_features_hold_their_level_for_a_curved_target():
    false = []
    for seed in range(10):
        X, y, is_needed = problem(400, seed=seed)
        false += (~is_needed[get_fdr(fitted(knockoff, np.exp(X), y)) <= 0.2]).tolist()
    assert len(false) > 30 and np.mean(false) < 0.25


def test_knockoffs_refuse_rankers_that_could_tell_them_by_their_shape():
    X, y, _ = problem(400)
    for ranker in (extra_trees, kridge("degree=2"), svr("gamma=0.1"), rfe(svr("gamma=0.1"))):
        with pytest.raises(ClopError, match="far from normal"):
            fitted(knockoff(ranker), X > 0, (X[:, 0] > 0) + y / 100)


@pytest.mark.parametrize("ranker", [None, rls, kridge], ids=repr)
def test_features_that_were_simulated_with_its_seed_are_not_their_own_knockoffs(ranker):
    X = np.random.default_rng(0).normal(size=(200, 20))
    assert set(range(12)) <= set(get_fidx(fitted(knockoff(ranker, "fdr_max=0.2"), X, X[:, :12].sum(axis=1))))


def test_neighbours_may_rank_only_examples_that_do_not_cluster():
    X, y, _ = problem()
    assert np.isfinite(get_fdr(fitted(knockoff(relief), X, y > 0))).all()
    with pytest.raises(ClopError, match="far from normal"):
        fitted(knockoff(relief), np.repeat(X[:50], 4, axis=0) + 0.3 * X[::-1], y > 0)


@pytest.mark.parametrize("ranker", [Pearson, stability_selection, chain([normalize, s2n])])
def test_a_ranker_must_see_the_features_together(ranker):
    with pytest.raises(ClopError, match="each feature alone"):
        knockoff(ranker)


@pytest.mark.parametrize(
    "link", [lambda y, X: np.exp(y / 4), lambda y, X: y + 2 * X[:, 0] * X[:, 3]], ids=["exp", "product"]
)
def test_a_skewed_link_and_a_product_are_straightened(link):
    X, y, _ = problem(400)
    found = Standardised.of(data(X, link(y, X)), "a test").straightened(np.random.default_rng(5).normal(size=X.shape))
    before, after = (LinearRegression().fit(X, own).score(X, own) for own in (link(y, X), found.targets[0]))
    assert found.is_bent and before < 0.8 and after > 0.9


def test_curves_that_fit_noise_make_no_discoveries():
    random, false = np.random.default_rng(0), []
    for _ in range(8):
        X = random.normal(size=(500, 120))
        y = X[:, :10].sum(axis=1) + X[:, 0] ** 2 + X[:, 1] * X[:, 2] + random.normal(size=500)
        false += list(get_pval(fitted(conditional, X, y))[10:] < 0.02)
    assert np.mean(false) < 0.03


def test_small_normal_samples_are_not_taken_for_clusters():
    for seed in range(10):
        X = np.random.default_rng(seed).normal(size=(100, 10))
        assert len(get_fdr(fitted(knockoff(relieff), X, X[:, 0] > 0))) == 10


def test_a_path_goes_on_while_its_loss_falls():
    X, y = load_diabetes(return_X_y=True)
    losses = [fitted(lasso("shrinkage=cv", l1_ratio=share), X, y).path_losses for share in (1, 0.1)]
    assert losses[1].min() < 1.01 * losses[0].min() < losses[1][99]


def test_log_ratios_need_a_reference():
    X, y, is_needed = problem()
    ratios = train(clr, data(np.exp(X), y))[0]
    with pytest.raises(ClopError, match="the same sum"):
        train(knockoff, ratios)
    assert set(np.flatnonzero(is_needed)) <= set(get_fidx(train(knockoff("fdr_max=0.1"), ratios[:, :-1])[1]))


def test_a_category_is_tested_against_its_commonest_level():
    X, y, _ = problem(needed=2)
    frame = pd.DataFrame(X).add_prefix("g").assign(site=list("aabc") * 50)
    y += 3 * (frame["site"] == "a").to_numpy()
    frame["smokes"] = np.where(X[:, 50] > 0.5, "yes", "no")
    frame.loc[::50, "smokes"] = None
    y += 3 * (frame["smokes"] == "yes").to_numpy() + 3 * (frame["site"] == "b").to_numpy()
    for steps in ([one_hot], [one_hot, standardize]):
        table = get_table(fitted(chain([*steps, conditional("fdr_max=0.01")]), frame, y))
        assert set(table.query("kept")["name"]) == {"g0", "g3", "site=c", "smokes=yes"}


def test_groups_of_near_copies_are_found_and_named():
    X, y, _ = problem()
    X[:, 1:36:3] = X[:, 0:36:3] + 0.02 * X[:, 1:36:3]
    table = get_table(fitted(knockoff("group_r=0.95;fdr_max=0.1"), pd.DataFrame(X).add_prefix("g"), y)).set_index(
        "name"
    )
    assert table.loc[["g0", "g1", "g33", "g34"], "kept"].all() and table.loc["g34", "group"] == "g33"


def test_an_empty_result_says_why():
    X, y, _ = problem(needed=4)
    with pytest.warns(ClopWarning, match="only for 10 or more"):
        assert not len(get_fidx(fitted(knockoff("fdr_max=0.1"), X, y)))
    assert sorted(get_fidx(fitted(conditional("fdr_max=0.01"), X, y))) == [0, 3, 6, 9]
    with pytest.warns(ClopWarning, match="examples are too few"):
        assert not len(get_fidx(fitted(conditional("fdr_max=0.01"), X, y[::-1])))


@pytest.mark.parametrize("model", [knockoff(), conditional()], ids=repr)
def test_they_refuse_what_they_cannot_vouch_for(model):
    X, y, _ = problem()
    with pytest.raises(ClopError, match="chosen with the same labels"):
        fitted(chain([Pearson("f_max=20"), model]), X, y)
    with pytest.raises(ClopError, match="series of several labels"):
        fitted(model, X, y, groups=np.arange(200) // 5)
    rare = np.where(np.arange(60) < 20, X, X > 4)
    with pytest.raises(ClopError, match=r"Zfilter\('w_min=19'\)"):
        fitted(model, rare, y)
    assert np.isfinite(get_fdr(fitted(chain([Zfilter("w_min=19"), model]), rare, y))[:20]).all()


def test_the_command_line_and_the_fdr_plot(tmp_path):
    X, y, is_needed = problem()
    pd.DataFrame(X).add_prefix("g").assign(y=y).to_csv(tmp_path / "d.csv", index=False)
    outputs = ["--out", str(tmp_path / "r.csv"), "--plot", str(tmp_path / "fdr.png")]
    assert main(["rank", str(tmp_path / "d.csv"), "--target", "y", "--model", "knockoff(fdr_max=0.1)", *outputs]) == 0
    assert {f"g{j}" for j in np.flatnonzero(is_needed)} <= set(pd.read_csv(tmp_path / "r.csv").query("kept")["name"])
