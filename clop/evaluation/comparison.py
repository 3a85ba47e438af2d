"""Is a model better than chance, and is it better than another?"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clop.core.dataset import data, require_data
from clop.core.errors import ClopValueError
from clop.core.fields import count
from clop.core.members import ModelLike, as_model, group
from clop.core.observations import Observations
from clop.core.workers import run
from clop.evaluation.cross_validation import cv
from clop.evaluation.losses import default_loss, fold_values
from clop.evaluation.losses import loss as mean_loss
from clop.evaluation.measures import measure_named
from clop.numerics.arrays import Array, dense


class PermutationTest(NamedTuple):
    score: float
    pvalue: float
    null: Array  # the scores with shuffled labels

    def __repr__(self) -> str:
        return f"<score {self.score:.4g}, against {self.null.mean():.4g} with shuffled labels: p = {self.pvalue:.3g}>"


class Comparison(NamedTuple):
    first: float
    second: float
    difference: float  # first less second
    error: float
    pvalue: float


def _one_model(given: Any, who: str) -> Any:
    model = as_model(given)
    inner = model.child if model.tags.cross_validates else model
    if not inner.tags.predicts or inner._count_variants() > 1:
        raise ClopValueError(f"{who} needs one model that predicts; wrap several candidates in gridsel")
    return model


def permutation_test(
    model: ModelLike,
    d: data,
    permutations: int = 99,
    *,
    loss: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> PermutationTest:
    """How often the whole cross-validation, selection included, does as well with shuffled labels.

    `model` is a `cv`, or a model to put in a five-fold one. Labels move between whole groups, or within groups that
    have several. With covariates it asks what the features add to them: labels move between rows with like covariates,
    and dense numeric features are corrected for the difference that remains (Freedman and Lane 1983).
    """
    tested, d = _one_model(model, "permutation_test"), require_data(d, "permutation_test")
    permutations = count(99, "").read(permutations, "permutation_test", "permutations")
    validation = (tested if tested.tags.cross_validates else cv(tested))._changed({("store_all",): False})
    outputs = validation.train(d)[0]
    name, d = loss or default_loss(outputs), validation._admit(d)
    (study := d.rows.study).require_testable("permutation_test")
    shuffled, by_reversal = _shuffler(d), _has_own_slopes(d)

    def shuffled_score(number: int) -> float:
        (order,) = study.shuffles(1, (seed, number), by_reversal)
        return mean_loss(validation.train(shuffled(order))[0], name)

    score, null = mean_loss(outputs, name), np.array(run(shuffled_score, range(permutations), n_jobs, "permutations"))
    sign = -1 if measure_named(name).higher_is_better else 1
    as_good = int((sign * null <= sign * score + 1e-12 * abs(score)).sum())
    return PermutationTest(score, (1 + as_good) / (1 + permutations), null)


def _has_own_slopes(d: data) -> bool:
    if d.target.kind != "real" or d.rows.is_plain or not (seen := Observations.of(d)).may_have_own_slopes:
        return False
    return seen.fit_by_subject().is_any_unlike


def _shuffler(d: data) -> Callable[[Array], data]:
    """A row takes another's label and covariates, and its features move with those covariates."""
    study, covariates = d.rows.study, d.rows.covariates
    if covariates is None or not study.adjustment.moving.size:
        return lambda order: d.with_rows(d.rows.shuffled(order))
    explained = None if sparse.issparse(d.X) else study.explained_by_covariates(dense(d.X)) * ~d.columns.categorical

    def shuffled(order: Array) -> data:
        moved = d if explained is None else d.derive(d.X + (explained[order] - explained))
        return moved.with_rows(replace(d.rows.shuffled(order), covariates=covariates[order]))

    return shuffled


def compare(
    first: ModelLike, second: ModelLike, d: data, *options: Any, loss: str | None = None, **folding: Any
) -> Comparison:
    """Two models on the same folds, by a two-sided paired t-test. The options are those of `cv`.

    Folds share training examples, so the variance has Nadeau and Bengio's (2003) correction.
    """
    from scipy.special import stdtr

    both = group([first, second]).tags.task  # the target is settled once, for both
    d = require_data(d, "compare").with_rows(d.rows.for_training(both, "compare"))
    validations = (cv(_one_model(model, "compare"), *options, **folding) for model in (first, second))
    outputs: list[Any] = [validation.train(d)[0] for validation in validations]
    name = loss or default_loss(outputs[0])
    a, b = (fold_values(folds, name) for folds in outputs)
    if len(a) != len(outputs[0]):
        raise ClopValueError("compare: some fold lacks a class or has one example, so it has no score; use fewer folds")
    differences = a - b
    error = float(np.sqrt(differences.var(ddof=1) * (1 / len(a) + 1 / (len(a) / outputs[0].repeats - 1))))
    mean = float(differences.mean())
    if error:
        pvalue = float(2 * stdtr(len(a) - 1, -abs(mean) / error))
    else:  # every fold gives the same difference: the sign test
        pvalue = 2.0 ** (1 - len(a) // outputs[0].repeats) if mean else 1.0
    return Comparison(float(a.mean()), float(b.mean()), mean, error, pvalue)
