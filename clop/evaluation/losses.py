"""ber, auc, loss and their error bars, on plain outputs, on folds and on the results of several models."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from clop.core.concatenation import concat
from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopValueError, brief
from clop.core.outputs import Decisions, Results
from clop.core.row_input import index_of, require_same_index
from clop.evaluation.measures import Measure, measure_named
from clop.evaluation.predictions import Predictions, TooAlikeError, vocabulary_of
from clop.numerics.arrays import Array, dense

_RESAMPLES = 200  # enough for a standard error (Efron and Tibshirani 1993)


class Folds(tuple[data, ...]):
    """The held-out outputs of a cross-validation, one data object per fold and repeat."""

    held_out: Sequence[Array]  # each fold's row numbers
    repeats: int
    times_held_out: float  # on average, of the rows that ever are; above `repeats` if the folds of one repeat overlap

    def __new__(
        cls, outputs: Sequence[data], held_out: Sequence[Array] = (), repeats: int = 1, times_held_out: float = 0
    ) -> Folds:
        folds = super().__new__(cls, outputs)
        folds.held_out, folds.repeats, folds.times_held_out = tuple(held_out), repeats, times_held_out or repeats
        return folds

    @property
    def separate_folds(self) -> float:
        """How many folds of this size the held-out examples would fill, each taken once."""
        return len(self) / self.times_held_out

    def pooled(self, repeat: int = 0) -> data:
        """One repeat's outputs as one data object, in the order of the examples.

        Rows that were never held out are absent. The outputs for a row that was held out several times form a group.
        """
        size = len(self) // self.repeats
        part = slice(repeat * size, (repeat + 1) * size)
        rows = np.concatenate(self.held_out[part])
        outputs = concat(self[part])
        if self.times_held_out > self.repeats and outputs.groups is None:
            outputs = outputs.with_rows(replace(outputs.rows, groups=rows))
        return outputs[np.argsort(rows, kind="stable")]

    def __repr__(self) -> str:
        if len(self) and isinstance(self[0], Decisions) and self[0].Y is not None:
            with suppress(ClopValueError):  # a learner that ignores the labels has another vocabulary
                return f"<outputs of {len(self)} folds: {default_loss(self)} {get_mean(self)!r}>"
        return f"<outputs of {len(self)} folds>"


class Estimate(NamedTuple):
    mean: float
    error: float  # one standard error

    def __repr__(self) -> str:
        return f"{self.mean:.4g} +- {self.error:.2g}"


def default_loss(outputs: Any) -> str:
    """BER for classes, squared error for a real target."""
    if not isinstance(outputs, Results | Folds):
        return "quadratic_loss" if vocabulary_of(outputs).kind == "real" else "ber"
    names = set(map(default_loss, outputs if isinstance(outputs, Results) else outputs[:1]))
    if len(names) > 1:
        raise ClopValueError("classifiers and regressors have no common loss; score them apart, as in ber(results[0])")
    return names.pop()


def checked(outputs: Any, who: str) -> Any:
    if not isinstance(outputs, data | Folds | Results):
        is_pair = isinstance(outputs, tuple)
        hint = "train returns (outputs, trained): pass the first" if is_pair else "pass what test returns"
        raise ClopTypeError(f"{who}: {brief(outputs)} is not the outputs of a model; {hint}")
    return outputs


def predictions_of(outputs: data, name: str) -> Predictions:
    if outputs.Y is None and name.startswith("one_class"):
        outputs = outputs.with_rows(outputs.rows.two_sided(np.ones(len(outputs), dtype=bool)))
    return Predictions(outputs, name)


def pooled_predictions(outputs: data | Folds, name: str) -> list[Predictions]:
    """One for each repeat."""
    repeats = map(outputs.pooled, range(outputs.repeats)) if isinstance(outputs, Folds) else [outputs]
    return [predictions_of(one, name) for one in repeats]


def _parts(outputs: data | Folds, name: str) -> tuple[list[Predictions], bool]:
    """What to average over, and whether those are separate folds; repeats are pooled if a fold is too small."""
    if isinstance(outputs, data):
        return [predictions_of(outputs, name)], False
    folds = [predictions_of(fold, name) for fold in outputs]
    if all(map(measure_named(name).suits_fold, folds)):
        return folds, True
    return pooled_predictions(outputs, name), False


def fold_values(outputs: data | Folds, name: str) -> Array:
    """The loss of each fold, or of each pooled repeat."""
    return np.array([measure_named(name).of(part) for part in _parts(outputs, name)[0]])


@overload
def loss(outputs: Results, name: str | None = None, *, epsilon: float | None = None) -> Array: ...
@overload
def loss(outputs: data | Folds, name: str | None = None, *, epsilon: float | None = None) -> float: ...
def loss(outputs: Any, name: str | None = None, *, epsilon: float | None = None) -> Any:
    """A loss or score as a float: the mean over folds for `cv`, and an array for several models.

    For classes: ber (the default), class_loss, accuracy, auc, roc50, sensitivity, specificity, f1, average_precision,
    mcc (Matthews' correlation), hinge_loss, squared_hinge_loss, logistic_loss and confusion_matrix (truth in rows,
    positive first; summed over folds). f1 and average_precision are the positive class's, or with more classes the mean
    of each against the rest. For a real target: quadratic_loss (the default), linear_loss, rmse, r2, squared_corr,
    epsilon_loss. Without labels: one_class_loss.

    The folds' outputs are pooled if one lacks a class or has one example, and for r2 if one has fewer than 20 examples
    or groups. Every measure honours the data's `weights`: within a fold, a weight of 3 counts as three such rows.

    >>> loss(data([[2], [-1], [1], [-3]], [1, 1, -1, -1], weights=[3, 1, 1, 1]), "f1")
    0.75
    """
    name = name or default_loss(checked(outputs, "loss"))
    measure = measure_named(name)
    if isinstance(checked(outputs, name), Results):
        return np.array([loss(one, name, epsilon=epsilon) for one in outputs])
    if epsilon is not None and measure is not measure_named("epsilon_loss"):
        raise ClopValueError(f"loss: epsilon belongs to epsilon_loss, not to {name}")
    parameters = {} if epsilon is None else {"epsilon": epsilon}
    values = [measure.of(part, **parameters) for part in _parts(outputs, name)[0]]
    return np.sum(values, axis=0) if np.ndim(values[0]) else sum(values) / len(values)


def _outputs(outputs: Any, target: Any) -> Any:
    if target is None:
        return outputs
    require_same_index({"the outputs": index_of(outputs), "the labels": index_of(target)})
    if isinstance(outputs, data):
        outputs = dense(outputs.X)
    return data(np.asarray(outputs).reshape(len(outputs), -1), target)


@overload
def ber(outputs: Results, target: Any = None) -> Array: ...
@overload
def ber(outputs: data | Folds | ArrayLike, target: Any = None) -> float: ...
def ber(outputs: Any, target: Any = None) -> Any:
    """The balanced error rate: the mean of the classes' error rates. Also takes decision values and labels.

    >>> ber([0.5, -1, -2, -3], [1, 1, -1, -1])
    0.25
    """
    return loss(_outputs(outputs, target), "ber")


@overload
def auc(outputs: Results, target: Any = None) -> Array: ...
@overload
def auc(outputs: data | Folds | ArrayLike, target: Any = None) -> float: ...
def auc(outputs: Any, target: Any = None) -> Any:
    """The area under the ROC curve, ties counting half; for more classes, the mean of each against the rest."""
    return loss(_outputs(outputs, target), "auc")


@overload
def get_mean(outputs: Results, name: str | None = None) -> list[Estimate]: ...
@overload
def get_mean(outputs: data | Folds, name: str | None = None) -> Estimate: ...
def get_mean(outputs: Any, name: str | None = None) -> Any:
    """(mean, standard error) of a loss, by default the BER or the squared error; a list for several models.

    For `cv` the error is the deviation of the folds over the root of their number in one repeat, since repeats see no
    new examples; folds that overlap count by their distinct examples. For plain outputs, pooled folds or a single split
    it is the challenge's binomial error bar, or a bootstrap where there are groups or no formula. Weights never add
    examples: unequal ones count as Kish's effective number, which is smaller.
    """
    name = name or default_loss(checked(outputs, "get_mean"))
    if isinstance(checked(outputs, "get_mean"), Results):
        return [get_mean(one, name) for one in outputs]
    measure = measure_named(name)
    parts, are_folds = _parts(outputs, name)
    values = np.array([measure.of(part) for part in parts])
    if values.ndim > 1:
        raise ClopValueError(f"get_mean: {name} is not a single number; use loss(outputs, {name!r})")
    if are_folds and outputs.separate_folds >= 2:
        return Estimate(float(values.mean()), float(values.std(ddof=1) / np.sqrt(outputs.separate_folds)))
    parts = pooled_predictions(outputs, name) if are_folds else parts
    return Estimate(float(values.mean()), float(np.mean([standard_error(measure, part) for part in parts])))


def standard_error(measure: Measure, predictions: Predictions) -> float:
    are_independent = predictions.outputs.rows.design.unit_count == len(predictions.labels)
    if are_independent and measure.sigma is not None:
        return measure.sigma(predictions)
    if are_independent and measure.per_example is not None:
        values = measure.per_example(predictions)
        variance = predictions.mean((values - predictions.mean(values)) ** 2)
        return float(np.sqrt(variance) / np.sqrt(predictions.effective_count()))
    return bootstrap_error(measure, predictions)  # no formula is known, or it assumes independent rows


def bootstrap_error(measure: Measure, predictions: Predictions) -> float:
    """Each row is drawn with its weight, whatever that is."""
    design, random, values = predictions.outputs.rows.design, np.random.default_rng(0), []
    if measure.is_of_the_whole:  # the classes' shares are part of its uncertainty
        design = design.without_classes()
    for _ in range(_RESAMPLES):
        rows = np.repeat(np.arange(len(predictions.labels)), design.bootstrap(random))
        with suppress(TooAlikeError):
            values.append(measure.of(Predictions(predictions.outputs[rows], predictions.who)))
    return float(np.std(values))


@overload
def error_bar(outputs: Results, name: str | None = None) -> Array: ...
@overload
def error_bar(outputs: data | Folds, name: str | None = None) -> float: ...
def error_bar(outputs: Any, name: str | None = None) -> Any:
    """The standard error that `get_mean` gives, alone: error_bar(outputs) for the BER, error_bar(outputs, 'auc')."""
    estimate = get_mean(outputs, name)
    return estimate.error if isinstance(estimate, Estimate) else np.array([one.error for one in estimate])
