"""The protocol checker that students run on their filters, and the tests on the whole catalogue."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from clop import catalogue
from clop.catalogue.expressions import parse
from clop.core.dataset import data
from clop.core.errors import ClopError, ClopValueError, ClopWarning
from clop.core.members import as_model
from clop.core.model import Model
from clop.core.registry import is_built_in
from clop.filters.base import Filter
from clop.filters.column_scoring import label_vectors
from clop.interop.check_samples import DOWN, FEATURE_KINDS, UP, WIDTH, synthetic_sample
from clop.interop.hard_columns import ordinary_sample
from clop.interop.scale_laws import faults_on_hard_columns, numbers_in
from clop.io.models import load_model, save_model
from clop.numerics.arrays import Array

Sample = Callable[..., data]
_ONE_SIDED = (
    "its score points the wrong way for features that are high in one of the classes; take the absolute value "
    "(or declare one_sided = True)"
)
_CHANGES_INPUT = (
    "score changes its input; write X = X - m rather than X -= m, np.sort(X) rather than X.sort(), "
    "and y = (y > 0).astype(int) rather than y[y < 0] = 0"
)


class _Unproven(str):
    """A remark that takes the place of a claim, where an ordinary one qualifies it."""


class Report(list[str]):
    """What was checked. `remarks` holds what is allowed but worth knowing."""

    def __init__(self, name: str) -> None:
        self.name, self.remarks, self.problems = name, list[str](), list[str]()
        self.crash: Exception | None = None

    def __repr__(self) -> str:
        return f"{self.name} passes: {'; '.join(self)}." + "".join(f"\nNote: {remark}." for remark in self.remarks)


def check(model: Any) -> Report:
    """Try a learning object, or its class, on synthetic data. A ClopError says what is wrong, if anything is.

    For a filter it also checks that high scores mean useful features, and that p-values are uniform on noise. Your own
    filter passes if it is right on one kind of feature: word counts, measurements, a few levels, or 0 / 1.
    It is also tried on timestamps, codes and extreme units; what your own code gets wrong there is only noted.
    """
    model = as_model(model)
    if is_built_in(type(model)):
        kinds = ["signed measurements"]
    else:
        kinds = list(FEATURE_KINDS) if isinstance(model, Filter) else ["measurements"]
    failed: dict[str, Report] = {}
    for kind in kinds:
        if kind != kinds[-1] and any(_ONE_SIDED in earlier.problems for earlier in failed.values()):
            continue  # only a formula for 0 / 1 features has an excuse for that
        report = _check_on(model, kind)
        if not report.problems:
            for first, other in list(failed.items())[:1]:
                report.remarks.append(f"it is right on {kind}, but on {first} {other.problems[0]}")
            return report
        failed[kind] = report
        if _CHANGES_INPUT in report.problems:  # a fault, though it may not show on 0 / 1 features
            failed = {kind: report}
            break
    nearest = max(failed.values(), key=len)
    problems = "".join(f"\n- {problem}" for problem in dict.fromkeys(nearest.problems))
    raise ClopValueError(f"{model.name} fails its check:{problems}") from nearest.crash


def _check_on(model: Model, kind: str) -> Report:
    report, sample = Report(model.name), partial(synthetic_sample, kind)
    target = "two" if "two" in model.tags.accepted_targets else model.tags.accepted_targets[0]
    for claim, run in [*_FOR_ALL, *(_FOR_FILTERS if isinstance(model, Filter) else ())]:
        try:
            with warnings.catch_warnings(action="ignore", category=ClopWarning):
                verdict = run(model, partial(sample, target=target))
        except ClopError as error:
            report.problems.append(str(error))
        except Exception as error:
            report.problems.append(f"it raised {type(error).__name__}: {error}")
            report.crash = error
        else:
            report += [claim] * (verdict is not False and not isinstance(verdict, _Unproven))
            report.remarks += [verdict] * isinstance(verdict, str)
        if report.crash or (report.problems and run is _trains):
            break
    return report


def _behaviour(model: Model, d: data, probe: data) -> Array:
    trained = model.train(d)[1]
    return trained._weights() if isinstance(model, Filter) else numbers_in(trained.test(probe))


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise ClopError(complaint)


def _same(a: Array, b: Array, tolerance: float = 1e-5) -> bool:
    scale = np.median(np.abs(a)) if a.size else 0
    return a.shape == b.shape and np.allclose(a, b, rtol=tolerance, atol=tolerance * scale)


def _trains(model: Model, sample: Sample) -> None:
    for kind in model.tags.accepted_targets[: 1 if model.members() else None]:
        d = sample(target=kind)
        outputs, trained = model.train(d)
        _require(np.isfinite(numbers_in(outputs)).all(), "its outputs are NaN or infinite")
        _require(trained == model, "training changes its hyperparameters")
        if not _anywhere(model, lambda part: part.tags.training_outputs_differ or part.tags.cross_validates):
            same = _same(numbers_in(outputs), numbers_in(trained.test(d)))
            _require(same, "train and test disagree on the training data")


def _anywhere(model: Model, test: Callable[[Model], bool]) -> bool:
    return test(model) or any(_anywhere(part, test) for part in model.members())


def _repeats(model: Model, sample: Sample) -> None:
    d = sample()
    same = _same(_behaviour(model, d, d), _behaviour(model, d, d), 1e-12)
    _require(same, "it gives other results when trained again; draw random numbers from np.random.default_rng(0)")


def _sparse_equals_dense(model: Model, sample: Sample) -> None:
    d = sample()
    thin = data(sparse.csr_array(d.X), d.Y)
    same = _same(_behaviour(model, d, d), _behaviour(model, thin, thin))
    _require(same, "sparse data gives other results than dense")


def _ignores_row_order(model: Model, sample: Sample) -> bool:
    if _anywhere(model, lambda part: part.tags.follows_row_order or "seed" in part.fields()):
        return False
    d = sample()
    same = _same(_behaviour(model, d, d), _behaviour(model, d[d.rows.study.shuffles(1, (0,))[0]], d))
    if not same and isinstance(model, Filter) and model.tags.multivariate and not is_built_in(type(model)):
        return False  # as Relief may, by taking the first of equally near neighbours
    mend = "pick examples by their labels, as X[y > 0], not by position"
    _require(same, f"its result depends on the order of the rows; {mend}")
    return True


def _tests_rows_apart(model: Model, sample: Sample) -> bool:
    d = sample()
    trained = model.train(d)[1]
    whole = trained.test(d)
    if not isinstance(whole, data):
        return False
    same = _same(numbers_in(whole)[:5], numbers_in(trained.test(d[:5])))
    _require(same, "a row's output depends on the other test rows")
    return True


def _survives_a_constant(model: Model, sample: Sample) -> None:
    d = sample()
    outputs, trained = model.train(data(np.where(np.arange(WIDTH) == 2, 0.1, d.X), d.Y))
    _require(np.isfinite(numbers_in(outputs)).all(), "a constant feature makes its outputs NaN or infinite")
    if isinstance(trained, Filter):
        is_last = trained._weights()[2] == 0 and trained.ranking[-1] == 2
        _require(is_last, "a constant feature does not score 0 and rank last")


def _withstands_hard_columns(model: Model, sample: Sample) -> bool | str:
    """A fault of our own objects is a failure. A textbook formula overflows, or adds 1e-12, and is still right."""
    ordinary = ordinary_sample(sample().target.kind, WIDTH)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        fault = next(faults_on_hard_columns(model, ordinary), None)
    if fault is None:
        return True
    is_ours = not _anywhere(model, lambda part: catalogue.BUILT_IN.get(part.name) is not type(part))
    _require(not is_ours, str(fault))
    return _Unproven(f"{fault}; this does not count against it")


def _round_trips(model: Model, sample: Sample) -> bool:
    if _anywhere(model, lambda part: (catalogue.BUILT_IN | catalogue.USER_DEFINED).get(part.name) is not type(part)):
        return False
    _require(parse(repr(model)) == model, f"its repr, {model!r}, does not parse back to it")
    d = sample()
    trained = model.train(d)[1]
    with tempfile.TemporaryDirectory() as folder:
        save_model(trained, Path(folder, "model.clop"))
        loaded = load_model(Path(folder, "model.clop"))
    same = np.array_equal(numbers_in(trained.test(d)), numbers_in(loaded.test(d)))
    _require(same, "it gives other outputs once saved and loaded")
    return True


def _leaves_input_alone(model: Any, sample: Sample) -> bool:
    if "score" not in {name for cls in type(model).__mro__ if not is_built_in(cls) for name in vars(cls)}:
        return False
    d = sample()
    labels = label_vectors(model, d)[0]
    X, y = d.X.copy(), None if labels is None else labels.copy()
    with np.errstate(divide="ignore", invalid="ignore"):
        model.score(X, y)
    _require(np.array_equal(X, d.X) and (y is None or np.array_equal(y, labels)), _CHANGES_INPUT)
    return True


def _points_the_right_way(model: Any, sample: Sample) -> bool | str:
    if not model.tags.sees_labels:
        return False
    d = sample(rows=200)
    trained, is_users = model.train(d)[1], not is_built_in(type(model))
    shuffled = d.with_rows(d.rows.shuffled(d.rows.study.shuffles(1, (0,))[0]))
    if is_users and np.ptp(trained.W) != 0 and _same(trained.W, model.train(shuffled)[1].W):
        raise ClopError("its score does not depend on the labels; compare the classes, as X[y > 0] with X[y < 0]")
    place = trained._sort_key
    noise = np.delete(place, UP + DOWN)
    up, down = (place[columns].max() > noise.max() for columns in (UP, DOWN))
    backwards = place[UP + DOWN].max() < np.median(noise)
    _require(
        not backwards, "its score points the wrong way: useful features score lower than noise, and high must mean good"
    )
    _require(up or down, "its score does not tell clearly useful features from noise")
    lopsided = not ((up and down) or model.tags.one_sided or model.tags.multivariate)
    # The F-measure and the odds ratio are one-sided by design: never negative, they count the examples that are on.
    counts_examples = lopsided and (np.isin(d.X, (0, 1)).all() or _same(trained.W, model.train(d.derive(2 * d.X))[1].W))
    _require(not lopsided or (up and counts_examples and trained.W.min() >= 0), _ONE_SIDED)
    if model.tags.gives_pvalues:
        best_pvalue = trained._pvalues()[trained.ranking[0]]
        _require(best_pvalue < 0.05, "its best feature, clearly useful, has a large p-value; use the upper tail")
    return "it misses features that are high in the negative class" if lopsided else True


def _uniform_on_noise(model: Any, sample: Sample) -> bool:
    if not model.tags.gives_pvalues:
        return False
    width = 300 if model.tags.multivariate else 4000
    pvalues = model.train(sample(rows=400, noise_width=width))[1]._pvalues()
    for level in (0.01, 0.05, 0.5):
        share, error = (pvalues <= level).mean(), 4 * np.sqrt(level * (1 - level) / width)
        found = f"its p-values are not uniform on noise: {share:.1%} are at most {level}, where {level:.0%} should be"
        _require(share <= 1.15 * level + error, f"{found}. They are too small; for an absolute score, count both tails")
        _require(
            share >= 0.75 * level - error or model.tags.conservative,
            f"{found}. They are too large; check the null distribution (or declare conservative = True)",
        )
    return True


_FOR_ALL: list[tuple[str, Callable[[Any, Sample], Any]]] = [
    ("trains", _trains),
    ("repeats itself", _repeats),
    ("sparse equals dense", _sparse_equals_dense),
    ("ignores the order of the rows", _ignores_row_order),
    ("tests each row on its own", _tests_rows_apart),
    ("survives a constant feature", _survives_a_constant),
    ("withstands hard columns", _withstands_hard_columns),
    ("prints, saves and loads", _round_trips),
]
_FOR_FILTERS: list[tuple[str, Callable[[Any, Sample], Any]]] = [
    ("leaves its input alone", _leaves_input_alone),
    ("scores useful features highest", _points_the_right_way),
    ("has honest p-values on noise", _uniform_on_noise),
]
