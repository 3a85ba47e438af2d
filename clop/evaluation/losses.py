"""ber, auc, loss and their error bars, on plain outputs, on folds and on the results of several models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clop.compose.base import Results
from clop.core.dataset import concat, data
from clop.core.errors import ClopTypeError, ClopValueError, brief
from clop.evaluation.measures import Judged, Measure, measure_named
from clop.numerics.arrays import Array


class Folds(tuple[data, ...]):
    """The held-out outputs of a cross-validation, one data object per fold and repeat."""

    held_out: Sequence[Array]  # each fold's row numbers
    repeats: int

    def __new__(cls, outputs: Sequence[data], held_out: Sequence[Array] = (), repeats: int = 1) -> "Folds":
        folds = super().__new__(cls, outputs)
        folds.held_out, folds.repeats = tuple(held_out), repeats
        return folds

    def pooled(self, repeat: int = 0) -> data:
        """One repeat's outputs as one data object, in the order of the examples."""
        size = len(self) // self.repeats
        part = slice(repeat * size, (repeat + 1) * size)
        return concat(self[part])[np.argsort(np.concatenate(self.held_out[part]), kind="stable")]

    def __repr__(self) -> str:
        if not len(self) or self[0].decides is None or self[0].Y is None:
            return f"<outputs of {len(self)} folds>"
        try:
            return f"<outputs of {len(self)} folds: {default_loss(self)} {get_mean(self)!r}>"
        except ClopValueError:  # a learner that ignores the labels has another vocabulary
            return f"<outputs of {len(self)} folds>"


class Estimate(NamedTuple):
    mean: float
    error: float  # one standard error

    def __repr__(self) -> str:
        return f"{self.mean:.4g} +- {self.error:.2g}"


def default_loss(outputs: Any) -> str:
    """BER for classes, squared error for a real target."""
    while isinstance(outputs, Results | Folds):
        outputs = outputs[0]
    return "quadratic_loss" if (outputs.decides or outputs.target).kind == "real" else "ber"


def _checked(outputs: Any, who: str) -> Any:
    if not isinstance(outputs, data | Folds | Results):
        mend = (
            "train returns (outputs, trained): pass the first"
            if isinstance(outputs, tuple)
            else "pass what test returns"
        )
        raise ClopTypeError(f"{who}: {brief(outputs)} is not the outputs of a model; {mend}")
    return outputs


def _judge(outputs: data, name: str) -> Judged:
    if outputs.Y is None and name.startswith("one_class"):
        outputs = outputs.with_rows(outputs.rows.relabelled(np.ones(len(outputs))))
    return Judged(outputs, name)


def _parts(outputs: data | Folds, name: str) -> tuple[list[Judged], bool]:
    """What to average over, and whether those are separate folds; repeats are pooled where a fold lacks a class."""
    if isinstance(outputs, data):
        return [_judge(outputs, name)], False
    folds = [_judge(fold, name) for fold in outputs]
    if name.startswith("one_class") or all(
        len(f.labels) > 1 and (f.target.kind == "real" or f.sizes.all()) for f in folds
    ):
        return folds, True
    return [_judge(outputs.pooled(repeat), name) for repeat in range(outputs.repeats)], False


def fold_values(outputs: data | Folds, name: str) -> Array:
    """The loss of each fold, or of each pooled repeat."""
    return np.array([measure_named(name).of(part) for part in _parts(outputs, name)[0]])


def loss(outputs: Any, name: str | None = None, *, epsilon: float | None = None) -> Any:
    """A loss or score as a float: the mean over folds for `cv`, and an array for several models.

    For classes: class_loss (the default), ber, auc, roc50, sensitivity, specificity, hinge_loss, squared_hinge_loss,
    logistic_loss and confusion_matrix (truth in rows, positive first; summed over folds). For a real target:
    quadratic_loss (the default), linear_loss, rmse, squared_corr, epsilon_loss. Without labels: one_class_loss.
    """
    if name is None:
        name = "class_loss" if default_loss(_checked(outputs, "loss")) == "ber" else "quadratic_loss"
    measure = measure_named(name)
    if isinstance(_checked(outputs, name), Results):
        return np.array([loss(one, name, epsilon=epsilon) for one in outputs])
    if epsilon is not None and measure is not measure_named("epsilon_loss"):
        raise ClopValueError(f"loss: epsilon belongs to epsilon_loss, not to {name}")
    values = [
        measure.of(part, **({} if epsilon is None else {"epsilon": epsilon})) for part in _parts(outputs, name)[0]
    ]
    return np.sum(values, axis=0) if np.ndim(values[0]) else sum(values) / len(values)


def _outputs(outputs: Any, target: Any) -> Any:
    return outputs if target is None else data(np.reshape(outputs, (len(outputs), -1)), target)


def ber(outputs: Any, target: Any = None) -> Any:
    """The balanced error rate: the mean of the classes' error rates. Also takes decision values and labels.

    >>> ber([0.5, -1, -2, -3], [1, 1, -1, -1])
    0.25
    """
    return loss(_outputs(outputs, target), "ber")


def auc(outputs: Any, target: Any = None) -> Any:
    """The area under the ROC curve, ties counting half; for more classes, the mean of each against the rest."""
    return loss(_outputs(outputs, target), "auc")


def get_mean(outputs: Any, name: str | None = None) -> Any:
    """(mean, standard error) of a loss, by default the BER or the squared error; a list for several models.

    For `cv` the error is the deviation of the folds over the root of their number in one repeat, since repeats see no
    new examples. For plain outputs it is the challenge's binomial error bar.
    """
    name = name or default_loss(_checked(outputs, "get_mean"))
    if isinstance(_checked(outputs, "get_mean"), Results):
        return [get_mean(one, name) for one in outputs]
    measure = measure_named(name)
    parts, are_folds = _parts(outputs, name)
    values = np.array([measure.of(part) for part in parts])
    if values.ndim > 1:
        raise ClopValueError(f"get_mean: {name} is not a single number; use loss(outputs, {name!r})")
    if are_folds:
        return Estimate(float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values) / outputs.repeats)))
    return Estimate(float(values.mean()), float(np.mean([_sigma(measure, part) for part in parts])))


def _sigma(measure: Measure, judged: Judged) -> float:
    if measure.sigma is not None:
        return measure.sigma(judged)
    count = len(judged.labels)
    if measure.per_example is not None:
        return float(measure.per_example(judged).std() / np.sqrt(count))
    # No formula is known: the spread over seeded resamples of the examples.
    resamples = np.random.default_rng(0).integers(count, size=(200, count))
    return float(
        np.std([measure.of(judged.resampled(rows)) for rows in resamples if len(set(judged.labels[rows])) > 1])
    )


def error_bar(outputs: Any, name: str | None = None) -> Any:
    """The standard error that `get_mean` gives, alone: error_bar(outputs) for the BER, error_bar(outputs, 'auc')."""
    estimate = get_mean(outputs, name)
    return estimate.error if isinstance(estimate, Estimate) else np.array([one.error for one in estimate])
