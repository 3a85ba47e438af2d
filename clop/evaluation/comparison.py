"""Is a model better than chance, and is it better than another?"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clop.core.dataset import data, require_data
from clop.core.errors import ClopValueError
from clop.core.fields import count
from clop.core.members import ModelLike, as_model, group
from clop.core.observations import Observations
from clop.core.rows import Rows
from clop.core.workers import run
from clop.evaluation.cross_validation import cv
from clop.evaluation.losses import default_loss, fold_values
from clop.evaluation.losses import loss as mean_loss
from clop.evaluation.measures import measure_named
from clop.evaluation.predictions import TooAlikeError
from clop.numerics.arrays import Array, dense

_MOST_DRAWS = 100  # for one shuffle, while those drawn leave a split without a class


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
    and dense numeric features are corrected for the difference that remains (Freedman and Lane 1983). Weights move
    with their labels. A shuffle that leaves a split without a class is drawn again. Shuffles know nothing of time: if
    both labels and features drift, the p-value is too small even with splits="forward".
    """
    tested, d = _one_model(model, "permutation_test"), require_data(d, "permutation_test")
    permutations = count(99, "").read(permutations, "permutation_test", "permutations")
    validation = (tested if tested.tags.cross_validates else cv(tested))._changed({("store_all",): False})
    outputs = validation.train(d)[0]
    name, d = loss or default_loss(outputs), validation._admit(d)
    (study := d.rows.study).require_testable("permutation_test")
    shuffled, by_reversal = _shuffler(d), _has_own_slopes(d)

    def shuffled_score(number: int) -> float:
        # The true labels have a score, so the test stays exact among the shuffles that have one.
        for key in [(seed, number), *((seed, number, draw) for draw in range(1, _MOST_DRAWS))]:
            (order,) = study.shuffles(1, key, by_reversal)
            with suppress(TooAlikeError):
                return mean_loss(validation.train(shuffled(order))[0], name)
        raise ClopValueError("permutation_test: nearly every shuffle leaves a split without a class; use larger splits")

    score, null = mean_loss(outputs, name), np.array(run(shuffled_score, range(permutations), n_jobs, "permutations"))
    sign = -1 if measure_named(name).higher_is_better else 1
    as_good = int((sign * null <= sign * score + 1e-12 * abs(score)).sum())
    return PermutationTest(score, (1 + as_good) / (1 + permutations), null)


def _has_own_slopes(d: data) -> bool:
    if d.target.kind != "real" or d.rows.is_plain or not (seen := Observations.of(d)).may_have_own_slopes:
        return False
    return seen.fit_by_subject().is_any_unlike


def _shuffler(d: data) -> Callable[[Array], data]:
    """A row takes another's label, weight and covariates, and its features move with those covariates."""
    study, covariates = d.rows.study, d.rows.covariates

    def relabelled(order: Array) -> Rows:
        rows = d.rows.shuffled(order)
        return rows if d.weights is None else replace(rows, weights=d.weights[order])  # they often follow the class

    if covariates is None or not study.adjustment.moving.size:
        return lambda order: d.with_rows(relabelled(order))
    explained = None if sparse.issparse(d.X) else study.explained_by_covariates(dense(d.X)) * ~d.columns.categorical

    def shuffled(order: Array) -> data:
        moved = d if explained is None else d.derive(d.X + (explained[order] - explained))
        return moved.with_rows(replace(relabelled(order), covariates=covariates[order]))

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
    models = [_one_model(model, "compare") for model in (first, second)]
    validation = cv(models[0], *options, **folding)  # the options are read once, as a generator of splits must be
    outputs: list[Any] = [validation._changed({("child",): model}).train(d)[0] for model in models]
    if outputs[0].separate_folds <= 1:
        raise ClopValueError("compare needs at least two splits that hold out different rows; give more of them")
    name = loss or default_loss(outputs[0])
    a, b = (fold_values(folds, name) for folds in outputs)
    if len(a) != len(outputs[0]):
        raise ClopValueError(
            f"compare: some fold lacks a class or is too small to have its own {name}; use fewer folds"
        )
    differences = a - b
    training, held_out = np.sum([(len(one.training), len(one.held_out)) for one in validation._splits(d)], axis=0)
    error = float(np.sqrt(differences.var(ddof=1) * (1 / len(a) + held_out / training)))
    mean = float(differences.mean())
    if error:
        pvalue = float(2 * stdtr(len(a) - 1, -abs(mean) / error))
    else:  # every fold gives the same difference: the sign test
        pvalue = 2.0 ** (1 - int(outputs[0].separate_folds)) if mean else 1.0
    return Comparison(float(a.mean()), float(b.mean()), mean, error, pvalue)
