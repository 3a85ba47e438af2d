"""The protocol checker that students run on their filters, and the tests on the whole catalogue."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from clop.core import catalogue
from clop.core.dataset import data
from clop.core.errors import ClopError, ClopValueError, ClopWarning
from clop.core.expressions import parse
from clop.core.model import Model, as_model
from clop.filters.base import Filter
from clop.filters.column_scoring import label_vectors
from clop.io.models import load_model, save_model
from clop.numerics.arrays import Array, dense

_ROWS, _WIDTH = 48, 9
_UP, _DOWN = [1, 5], [3, 7]  # features that are higher, or lower, in the positive class


class _Failed(Exception):
    pass


class Report(list[str]):
    """What was checked."""

    name = ""

    def __repr__(self) -> str:
        return f"{self.name} passes: {'; '.join(self)}."


def check(model: Any) -> Report:
    """Try a learning object, or its class, on synthetic data. A ClopError says what is wrong, if anything is.

    For a filter it also checks that high scores mean useful features, and that p-values are uniform on noise.
    """
    model = as_model(model)
    report, problems = Report(), []
    report.name = model.name
    checks = [*_FOR_ALL, *(_FOR_FILTERS if isinstance(model, Filter) else ())]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ClopWarning)
        for claim, run in checks:
            try:
                if run(model) is not False:
                    report.append(claim)
            except (_Failed, ClopError) as error:
                problems.append(str(error))
            except Exception as error:
                raise ClopValueError(
                    f"{model.name} fails its check: it raised {type(error).__name__}: {error}"
                ) from error
            if problems and run is _trains:
                break
    if problems:
        raise ClopValueError(f"{model.name} fails its check:" + "".join(f"\n- {p}" for p in dict.fromkeys(problems)))
    return report


def _sample(model: Model, kind: str | None = None, rows: int = _ROWS) -> data:
    """Synthetic: four features differ between the classes in mean and in spread, and five are noise."""
    kind = kind or ("two" if "two" in model.accepted_targets() else model.accepted_targets()[0])
    random = np.random.default_rng(7)
    y = random.permutation(np.arange(rows) % (3 if kind == "many" else 2))
    X = random.normal(size=(rows, _WIDTH))
    for columns, high in ((_UP, y == 1), (_DOWN, y != 1)):
        X[:, columns] = np.where(high[:, None], 1.5 + X[:, columns], -1 + 0.4 * X[:, columns])
    if not catalogue.is_built_in(type(model)):
        X += 6  # positive, like the counts that a filter for text may take logarithms of
    X[:, 0] *= random.random(rows) < 0.6
    return data(X, y + 0.3 * random.normal(size=rows) if kind == "real" else y)


def _numbers(outputs: Any) -> Array:
    return dense(outputs.X) if isinstance(outputs, data) else np.concatenate([_numbers(one).ravel() for one in outputs])


def _behaviour(model: Model, d: data, probe: data) -> Array:
    trained = model.train(d)[1]
    return trained.weights() if isinstance(model, Filter) else _numbers(trained.test(probe))


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise _Failed(complaint)


def _same(a: Array, b: Array, tolerance: float = 1e-5) -> bool:
    return a.shape == b.shape and np.allclose(
        a, b, rtol=tolerance, atol=tolerance * np.median(np.abs(a)) if a.size else 0
    )


def _trains(model: Model) -> None:
    for kind in model.accepted_targets()[: 1 if model.members() else None]:
        d = _sample(model, kind)
        outputs, trained = model.train(d)
        _require(np.isfinite(_numbers(outputs)).all(), "its outputs are NaN or infinite")
        _require(trained == model, "training changes its hyperparameters")
        if not _anywhere(model, lambda part: part.training_outputs_differ or part.ends_a_chain):
            _require(
                _same(_numbers(outputs), _numbers(trained.test(d))), "train and test disagree on the training data"
            )


def _anywhere(model: Model, test: Callable[[Model], bool]) -> bool:
    return test(model) or any(_anywhere(part, test) for part in model.members())


def _repeats(model: Model) -> None:
    d = _sample(model)
    _require(
        _same(_behaviour(model, d, d), _behaviour(model, d, d), 1e-12),
        "it gives other results when trained again; draw random numbers from np.random.default_rng(0)",
    )


def _sparse_equals_dense(model: Model) -> None:
    d = _sample(model)
    thin = data(sparse.csr_array(d.X), d.Y)
    _require(
        _same(_behaviour(model, d, d), _behaviour(model, thin, thin)), "sparse data gives other results than dense"
    )


def _ignores_row_order(model: Model) -> bool:
    if _anywhere(model, lambda part: part.follows_row_order or "seed" in part.fields()):
        return False
    d = _sample(model)
    _require(
        _same(_behaviour(model, d, d), _behaviour(model, d[np.random.default_rng(0).permutation(len(d))], d)),
        "its result depends on the order of the rows; pick examples by their labels, as X[y > 0], not by position",
    )
    return True


def _tests_rows_apart(model: Model) -> bool:
    d = _sample(model)
    trained = model.train(d)[1]
    whole = trained.test(d)
    if not isinstance(whole, data):
        return False
    _require(_same(_numbers(whole)[:5], _numbers(trained.test(d[:5]))), "a row's output depends on the other test rows")
    return True


def _survives_a_constant(model: Model) -> None:
    d = _sample(model)
    outputs, trained = model.train(data(np.where(np.arange(_WIDTH) == 2, 0.1, d.X), d.Y))
    _require(np.isfinite(_numbers(outputs)).all(), "a constant feature makes its outputs NaN or infinite")
    if isinstance(trained, Filter):
        _require(
            trained.weights()[2] == 0 and trained.ranking[-1] == 2, "a constant feature does not score 0 and rank last"
        )


def _round_trips(model: Model) -> bool:
    if _anywhere(model, lambda part: (catalogue.built_in() | catalogue.USER_DEFINED).get(part.name) is not type(part)):
        return False
    _require(parse(repr(model)) == model, f"its repr, {model!r}, does not parse back to it")
    d = _sample(model)
    trained = model.train(d)[1]
    with tempfile.TemporaryDirectory() as folder:
        save_model(trained, Path(folder, "model.clop"))
        loaded = load_model(Path(folder, "model.clop"))
    _require(
        np.array_equal(_numbers(trained.test(d)), _numbers(loaded.test(d))),
        "it gives other outputs once saved and loaded",
    )
    return True


def _leaves_input_alone(model: Any) -> bool:
    if type(model).measure is not Filter.measure:
        return False
    d = _sample(model)
    labels = label_vectors(model, d)[0]
    X, y = d.X.copy(), None if labels is None else labels.copy()
    model.score(X, y)
    _require(
        np.array_equal(X, d.X) and (y is None or np.array_equal(y, labels)),
        "score changes its input; write X = X - m rather than X -= m, and np.sort(X) rather than X.sort()",
    )
    return True


def _points_the_right_way(model: Any) -> bool:
    if not model.sees_labels:
        return False
    trained = model.train(_sample(model, rows=200))[1]
    merit = trained.merit
    noise = np.delete(merit, _UP + _DOWN)
    up, down = (merit[columns].max() > noise.max() for columns in (_UP, _DOWN))
    backwards = merit[_UP + _DOWN].max() < np.median(noise)
    _require(
        not backwards, "its score points the wrong way: useful features score lower than noise, and high must mean good"
    )
    _require(up or down, "its score does not tell clearly useful features from noise")
    _require(
        (up and down) or model.one_sided or model.multivariate,
        "its score points the wrong way for features that are high in one of the classes; take the absolute value "
        "(or declare one_sided = True)",
    )
    if model.gives_pvalues():
        _require(
            trained.pvalues()[trained.ranking[0]] < 0.05,
            "its best feature, clearly useful, has a large p-value; use the upper tail",
        )
    return True


def _uniform_on_noise(model: Any) -> bool:
    if not model.gives_pvalues():
        return False
    random, width = np.random.default_rng(11), 300 if model.multivariate else 4000
    y = _sample(model, rows=400).Y
    pvalues = model.train(data(random.normal(size=(400, width)) + 6, y))[1].pvalues()
    for level in (0.01, 0.05, 0.5):
        share, error = (pvalues <= level).mean(), 4 * np.sqrt(level * (1 - level) / width)
        found = f"its p-values are not uniform on noise: {share:.1%} are at most {level}, where {level:.0%} should be"
        _require(share <= 1.15 * level + error, f"{found}. They are too small; for an absolute score, count both tails")
        _require(
            share >= 0.75 * level - error or model.conservative,
            f"{found}. They are too large; check the null distribution (or declare conservative = True)",
        )
    return True


_FOR_ALL: list[tuple[str, Callable[[Any], Any]]] = [
    ("trains", _trains),
    ("repeats itself", _repeats),
    ("sparse equals dense", _sparse_equals_dense),
    ("ignores the order of the rows", _ignores_row_order),
    ("tests each row on its own", _tests_rows_apart),
    ("survives a constant feature", _survives_a_constant),
    ("prints, saves and loads", _round_trips),
]
_FOR_FILTERS: list[tuple[str, Callable[[Any], Any]]] = [
    ("leaves its input alone", _leaves_input_alone),
    ("scores useful features highest", _points_the_right_way),
    ("has honest p-values on noise", _uniform_on_noise),
]
