"""Splits of one's own, the measures that scikit-learn's users expect, and row weights in every loss."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from synthetic import folds_of, planted, regression

from clop import *
from clop.cli.main import main
from clop.core.errors import ClopError, ClopWarning
from clop.core.outputs import Decisions
from clop.evaluation.losses import Folds
from clop.evaluation.measures import MEASURES, RANKABLE, measure_named
from clop.evaluation.predictions import Predictions

ORDER = np.random.default_rng(0).permutation(60)
X, y = (part[ORDER] for part in planted(60, 6, shift=0.8))
D, ROWS = data(X, y), np.arange(60)
RIDGE = kridge(shrinkage=1)
GRID = param(kridge, "shrinkage", [0.1, 100])
HALVES = [(ROWS[:30], ROWS[30:]), (ROWS[30:], ROWS[:30])]


def validated(splits, d=D, model=RIDGE, **more):
    return train(cv(model, splits=splits, **more), d)[0]


def as_lists(pairs):
    return [(sorted(training), sorted(held_out)) for training, held_out in pairs]


def decisions(values, labels, **more):
    d = data(values, labels, task="classification", **more)
    return Decisions.about(d, d.X, d.target)


def tied_outputs(seed, classes):
    """Decision values with many ties, labels, and whole weights of which some are 0."""
    random = np.random.default_rng(seed)
    count = random.integers(8, 150)
    labels, weights = random.integers(classes, size=count), random.integers(4, size=count)
    labels[:classes], weights[:classes] = range(classes), 1
    return random.integers(-2, 3, (count, 1 if classes == 2 else classes)).astype(float), labels, weights


@pytest.mark.parametrize(
    "splitter",
    [KFold(3), StratifiedKFold(4), ShuffleSplit(4, test_size=0.4, random_state=1), TimeSeriesSplit(3, gap=2)],
    ids=lambda splitter: type(splitter).__name__,
)
def test_splitters_lists_masks_and_generators_score_as_in_scikit_learn(splitter):
    pairs = list(splitter.split(X, y))
    masks = [(np.isin(ROWS, training), np.isin(ROWS, held_out)) for training, held_out in pairs]
    expected = cross_val_score(as_sklearn(RIDGE, task="classification"), X, y, cv=pairs, scoring="f1")
    for splits in (splitter, pairs, masks, splitter.split(X, y)):
        model = cv(RIDGE, splits=splits)
        for _ in range(2):
            np.testing.assert_allclose(get_scores(train(model, D)[0], "f1")["f1"], expected)


def test_a_splitter_gets_the_groups_and_a_seed():
    groups = ROWS % 12
    found = folds_of(cv(RIDGE, splits=GroupKFold(3)), data(X, y, groups=groups))
    assert as_lists(found) == as_lists(GroupKFold(3).split(X, y, groups))
    for state in (None, np.random.RandomState(0)):
        model = cv(RIDGE, splits=KFold(3, shuffle=True, random_state=state))
        assert as_lists(folds_of(model, D)) == as_lists(folds_of(model, D))
    unseeded = cv(RIDGE, splits=KFold(3, shuffle=True))
    assert as_lists(folds_of(unseeded, D)) != as_lists(folds_of(unseeded.replace(seed=1), D))


@pytest.mark.parametrize("seed", range(10))
def test_forward_trains_on_the_past_alone(seed):
    random = np.random.default_rng(seed)
    count, folds = random.integers(40, 90), random.integers(2, 6)
    features, target = regression(count, 4)
    model = cv(RIDGE, splits="forward", folds=folds)
    assert as_lists(folds_of(model, data(features, target))) == as_lists(TimeSeriesSplit(folds).split(features))
    groups = random.permutation(100)[(np.arange(count) + random.integers(5, size=count)) // 4]
    pairs = folds_of(model, data(features, target, groups=groups))
    assert len(pairs) == folds
    for training, held_out in pairs:
        assert training.tolist() == list(range(held_out.min()))
        assert np.isin(groups, groups[held_out]).sum() == len(held_out)


def test_forward_at_its_limits():
    assert np.concatenate(validated("forward", folds=np.inf).held_out).tolist() == list(range(30, 60))
    with pytest.warns(ClopWarning, match="overlap in time"):
        validated("forward", data(*regression(60, 4), groups=ROWS % 12), folds=2)
    with pytest.raises(ClopError, match="not sorted by class"):
        validated("forward", data(X, np.sort(y)))
    with pytest.raises(ClopError, match="too few"):
        validated("forward", folds=60)


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ([(ROWS[:31], ROWS[30:])], "trains on row 30 and holds it out"),
        ([(ROWS[:30], [60])], "names row 60, but the data has 60"),
        ([(ROWS[:50] < 30, ROWS[:50] >= 30)], "mask of 50 rows"),
        ([(ROWS[:30], [-1])], "row numbers from 0"),
        ([(ROWS[:30], [40.5])], "row numbers from 0"),
        ([(ROWS[:30], ["a"])], "row numbers from 0"),
        ([(ROWS[:30], [])], "are empty"),
        ([((ROWS < 30) * 1, (ROWS >= 30) * 1)], "twice; .* mask of True and False"),
        ([(y == 0, y == 1)], "without the class"),
        (HALVES[0], "a single split goes in a list"),
        (iter(()), "only once"),
        (5, "say folds=5"),
        ("backward", "'forward'"),
        (KFold, "not allowed"),
        (forward(), "'forward'"),
        (KFold(61), "cannot split this data"),
        (GroupKFold(3), "groups"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unfit_splits_are_refused(splits, message):
    with pytest.raises(ClopError, match=message):
        validated(splits)


def test_a_group_on_both_sides_is_refused():
    with pytest.raises(ClopError, match="group 'g0' on both sides"):
        validated(HALVES, data(X, y, groups=[f"g{row % 10}" for row in ROWS]))


def test_masks_with_an_index_must_match_the_data():
    frame = pd.DataFrame(X, index=[f"s{row}" for row in ROWS])
    early = pd.Series(ROWS < 30, frame.index)
    assert ber(validated([(early, ~early)], data(frame, y))) == ber(validated(HALVES[:1]))
    with pytest.raises(ClopError, match="different orders"):
        validated([(early[::-1], ~early[::-1])], data(frame, y))


def test_settings_that_splits_would_ignore_are_refused():
    for make in (
        lambda: cv(RIDGE, splits=HALVES, folds=3),
        lambda: cv(RIDGE, splits="forward").replace(repeats=2),
        lambda: cv(RIDGE, splits="forward", train_on_fold=True),
        lambda: gridsel(param(svc, "C", [1, 2]), splits=KFold(), score="sv_bound"),
        lambda: calibrated(splits=KFold(), folds=3),
        lambda: forward(splits=KFold(), repeats=3),
    ):
        with pytest.raises(ClopError, match="does not go with splits"):
            make()


def test_a_list_is_refused_where_the_rows_are_numbered_anew():
    early = [(ROWS[:10], ROWS[10:20])]  # within range of every resample
    inner = gridsel(GRID, splits=early)
    for outer in (cv(chain([standardize, inner])), bagging(inner), calibrated(inner), forward(inner, f_max=1)):
        with pytest.raises(ClopError, match="only a fold or a resample"):
            train(outer, D)
    with pytest.raises(ClopError, match="only a fold or a resample"):
        stability(forward(splits=early, f_max=1), D)
    with pytest.raises(ClopError, match="suit any rows"):
        train(cv(gridsel(GRID, splits=PredefinedSplit(ROWS % 2))), D)
    for splits in (KFold(5), "forward"):
        assert ber(train(cv(gridsel(GRID, splits=splits)), D)[0]) < 0.5


def test_every_folded_object_takes_splits():
    assert train(gridsel(GRID, splits=HALVES), D)[1].scores.tolist() == ber(validated(HALVES, model=GRID)).tolist()
    picked = train(forward(splits=HALVES[:1], f_max=1, loss="MCC"), D)[1]
    each = [loss(validated(HALVES[:1], D[:, [j]]), "mcc") for j in range(6)]
    assert get_fidx(picked).tolist() == [np.argmax(each)]
    once, thrice = (train(calibrated(RIDGE, splits=HALVES * times), D)[1] for times in (1, 3))
    np.testing.assert_allclose(once.curves, thrice.curves, rtol=1e-6)
    with pytest.raises(ClopError, match="no held-out example of the class"):
        train(calibrated(RIDGE, splits=[(ROWS < 30, (ROWS >= 30) & (y == 1))]), D)


def test_splits_are_values(tmp_path):
    masks = [(ROWS < 30, ROWS >= 30)]
    models = [gridsel(GRID, splits=splits) for splits in (HALVES, masks, "forward", KFold(3), KFold(4), None)]
    assert len(set(models)) == len(models) and gridsel(GRID, splits=KFold(3)) == models[3]
    assert models[0].replace("splits=forward") == models[2] and models[2].replace(splits=None) == models[-1]
    assert gridsel(GRID, "splits=[(0:29, 30:59), (30:59, 0:29)]") == models[0]
    assert all(parse(repr(model)) == model for model in models[:3])
    assert "splits=KFold(n_splits=3" in repr(models[3])
    assert repr(cv(svc, splits=KFold(5).split(np.arange(9000)))) == "cv(svc(), splits=<a list of 5 splits>)"
    for model in [*models, param(models[0], "splits", [HALVES, KFold(3)])]:
        save_model(model, tmp_path / "model.zip")
        assert load_model(tmp_path / "model.zip") == model


def test_a_saved_model_predicts_without_its_splitter(tmp_path):
    trained = train(gridsel(GRID, splits=KFold(3)), D)[1]
    save_model(trained, tmp_path / "model.zip")
    loaded = load_model(tmp_path / "model.zip")
    np.testing.assert_array_equal(test(loaded, D).X, test(trained, D).X)
    with pytest.raises(ClopError, match=r"replace\(splits=KFold\(n_splits=3"):
        train(loaded, D)
    assert train(loaded.replace(splits=KFold(3)), D)[1].best_score == trained.best_score


def test_the_command_line_takes_forward_splits_and_the_measures(tmp_path, capsys):
    pd.DataFrame(X).add_prefix("g").assign(state=y).to_csv(table := tmp_path / "d.csv", index=False)
    options = ["--target", "state", "--model", repr(RIDGE), "--splits", "forward", "--folds", "3", "--loss", "mcc"]
    assert not main(["cv", str(table), *options])
    assert f"Matthews' correlation {loss(validated('forward', folds=3), 'mcc'):.4g}" in capsys.readouterr().err


def test_workers_change_nothing():
    model = gridsel(GRID, splits=KFold(3, shuffle=True))
    alone, spread = (validated("forward", model=model, folds=2, n_jobs=jobs).pooled().X for jobs in (1, 2))
    np.testing.assert_allclose(alone, spread)


def test_rows_held_out_never_or_often_count_once():
    single = validated(HALVES[:1])
    plain = test(train(RIDGE, D[:30])[1], D[30:])
    for outputs in (single, validated(HALVES[:1] * 4)):
        assert get_mean(outputs) == pytest.approx(get_mean(plain))
        assert get_interval(outputs) == pytest.approx(get_interval(plain))
    assert validated(RepeatedKFold(n_splits=3, n_repeats=4, random_state=0)).repeats == 4
    overlapping, disjoint = validated(ShuffleSplit(40, test_size=0.2)), validated(KFold(5))
    assert len(overlapping.pooled()) == 480 and len(set(overlapping.pooled().groups)) == 60
    assert error_bar(overlapping) == pytest.approx(get_scores(overlapping)["ber"].std() / 5**0.5)
    assert np.ptp(get_interval(overlapping)) > 0.8 * np.ptp(get_interval(disjoint))


def test_compare_corrects_by_the_sizes_of_the_splits():
    pairs, other = (
        list(ShuffleSplit(6, train_size=30, test_size=20, random_state=0).split(X)),
        chain([s2n(f_max=1), svc]),
    )
    differences = np.subtract(*(get_scores(validated(pairs, model=model))["ber"] for model in (RIDGE, other)))
    found = compare(RIDGE, other, D, splits=iter(pairs))
    assert found.error == pytest.approx(np.sqrt(differences.var(ddof=1) * (1 / 6 + 20 / 30)))
    with pytest.raises(ClopError, match="at least two splits"):
        compare(RIDGE, other, D, splits=HALVES[:1])
    with pytest.raises(ClopError, match="two or more"):
        stability(train(cv(other, splits=HALVES[:1]), D)[1])


def test_a_shuffle_that_leaves_a_split_without_a_class_is_drawn_again():
    rare = ROWS % 10 == 0
    found = permutation_test(cv(RIDGE, splits="forward"), data(X + 3 * rare[:, None], rare), 19, loss="auc")
    assert found.pvalue == 0.05 and np.isfinite(found.null).all()


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("seed", range(15))
def test_measures_of_classes_equal_scikit_learns(seed, classes):
    values, labels, some_weights = tied_outputs(seed, classes)
    decided = values[:, 0] > 0 if classes == 2 else values.argmax(axis=1)
    sides = labels[:, None] == (np.arange(classes) if classes > 2 else 1)
    for weights in (None, some_weights / 3):
        given = {"sample_weight": weights}
        expected = {
            "accuracy": metrics.accuracy_score(labels, decided, **given),
            "F1": metrics.f1_score(labels, decided, average="binary" if classes == 2 else "macro", **given),
            "average precision": metrics.average_precision_score(sides, values, **given),
            "matthews_corrcoef": metrics.matthews_corrcoef(labels, decided, **given),
            "auc": metrics.roc_auc_score(sides, values, **given),
            "ber": 1 - metrics.balanced_accuracy_score(labels, decided, **given),
        }
        outputs = decisions(values, labels, weights=weights)
        assert {name: loss(outputs, name) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_r2_equals_scikit_learns_on_any_scale(seed):
    truth, noise, weights = np.random.default_rng(seed).integers(1, 50, (3, 30)).astype(float)
    expected = metrics.r2_score(truth, truth + noise, sample_weight=weights)
    for unit, origin in ((1, 0), (1e-200, 0), (1e200, 0), (1, 2.0**50)):
        values, target = (truth + noise) * unit + origin, truth * unit + origin
        assert loss(data(values[:, None], target, task="regression", weights=weights), "R^2") == pytest.approx(expected)


def test_measures_at_their_limits():
    silent = data(-np.ones((60, 1)), y)
    assert loss(silent, "mcc") == loss(silent, "f1") == 0
    for name in ("f1", "average_precision"):
        with pytest.raises(ClopError, match="which class is positive"):
            loss(data(X[:, :1], np.where(y, "ill", "well")), name)
    with pytest.raises(ClopError, match="target that varies"):
        loss(data(X[:, :1], np.full(60, 0.1)), "r2")
    for sign in (1, -1):
        outputs = data(sign * (y[:, None] - 0.5), y)
        for name, least in {"accuracy": 0, "f1": 0, "average_precision": 0, "mcc": -1}.items():
            low, high = get_interval(outputs, name)
            assert least <= low <= loss(outputs, name) <= high <= 1 and high - low > 0.02


def test_r2_is_pooled_over_small_folds():
    features, target = regression(60, 4)
    d = data(features, target)
    for folds in (10, np.inf):
        outputs = train(cv(RIDGE, folds=folds), d)[0]
        assert loss(outputs, "r2") == pytest.approx(metrics.r2_score(target, outputs.pooled().X))
    expected = cross_val_score(as_sklearn(RIDGE, task="regression"), features, target, cv=KFold(3), scoring="r2")
    assert loss(validated(KFold(3), d), "r2") == pytest.approx(expected.mean())
    chosen = train(gridsel(GRID, loss="r2_score", folds=np.inf), d)[1]
    assert chosen.best_score == chosen.scores.max() > chosen.scores.min()


@pytest.mark.parametrize("name", ["accuracy", "f1", "average_precision", "mcc", "r2"])
def test_intervals_cover_the_truth_with_unequal_weights(name):
    random = np.random.default_rng(0)

    def sample(count):
        labels = np.where(random.random(count) < 0.35, 1, -1)
        values = 0.7 * (labels + random.normal(size=count))
        return data(values[:, None], labels, weights=random.lognormal(0, 0.7, count))

    truth, intervals = loss(sample(100_000), name), np.array([get_interval(sample(80), name) for _ in range(25)])
    assert ((intervals[:, 0] < truth) & (truth < intervals[:, 1])).sum() >= 22
    assert np.median(np.diff(intervals)) < 0.8


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(10))
def test_a_whole_weight_is_a_repeated_row(seed, classes):
    values, labels, weights = tied_outputs(seed, classes)
    copies = np.repeat(np.arange(len(labels)), weights)
    weighted, repeated = decisions(values, labels, weights=weights), decisions(values[copies], labels[copies])
    sets = np.array([values, -values, values[::-1]])
    for name in MEASURES.keys() - ({"roc50", "sensitivity", "specificity"} if classes > 2 else set()):
        np.testing.assert_allclose(loss(weighted, name), loss(repeated, name), atol=1e-12, err_msg=name)
        ours = measure_named(name).of_many(Predictions(weighted, name), sets)
        plain = measure_named(name).of_many(Predictions(repeated, name), sets[:, copies])
        np.testing.assert_allclose(ours, plain, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("name", sorted(set(RANKABLE) - {"roc50", "roc", "balanced_loss"}))
def test_weights_add_no_examples(name):
    plain = decisions(X[:, :1], y)
    padded = decisions(np.vstack([X[:, :1], X[:, 1:2]]), np.tile(y, 2), weights=np.repeat([1e200, 0], 60))
    assert get_mean(padded, name) == pytest.approx(get_mean(plain, name))
    assert get_interval(padded, name) == pytest.approx(get_interval(plain, name))


def test_unequal_weights_count_as_their_effective_number():
    weights = np.random.default_rng(0).lognormal(size=60)
    effective = weights.sum() ** 2 / (weights @ weights)
    rate, error = get_mean(decisions(X[:, :1], y, weights=weights), "accuracy")
    assert error == pytest.approx(np.sqrt(rate * (1 - rate) / effective))
    faultless = decisions(y[:, None] - 0.5, y, weights=weights)
    assert get_interval(faultless, "accuracy").low == pytest.approx(stats.beta.ppf(0.025, effective, 1))


def test_a_fold_without_weight_is_pooled():
    outputs = decisions(X[:, :1], y, weights=(ROWS >= 20) * (1 + ROWS % 3))
    rows = np.split(ROWS, 3)
    for name in ("ber", "one_class_loss"):
        assert loss(Folds([outputs[own] for own in rows], rows), name) == pytest.approx(loss(outputs, name))
    with pytest.raises(ClopError, match="weight 0"):
        ber(outputs[:20])


def test_the_roc_curve_is_weighted():
    values, labels, weights = tied_outputs(0, 2)
    drawn = plot_roc(decisions(values, labels, weights=weights)).lines[0].get_data()
    expected = metrics.roc_curve(labels, values, sample_weight=weights, drop_intermediate=False)[:2]
    np.testing.assert_allclose(drawn, expected)
