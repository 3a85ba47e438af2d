"""train, test, predict and predict_proba as functions."""

from collections.abc import Sequence
from typing import Any, Protocol, overload

import numpy as np

from clop.core.capabilities import HasOwnProbabilities, HasProbabilities
from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.members import ModelLike, as_model, group
from clop.core.model import Model
from clop.core.outputs import Decisions, Results
from clop.numerics.arrays import Array


class _Trains[Outputs, Trained](Protocol):
    def _fit_apply(self, d: data) -> tuple[Outputs, Trained]: ...


class _Tests[Outputs](Protocol):
    def apply(self, d: data) -> Outputs: ...


@overload
def train[Outputs, Trained](
    model: _Trains[Outputs, Trained] | type[_Trains[Outputs, Trained]], d: data
) -> tuple[Outputs, Trained]: ...
@overload
def train(model: Sequence[ModelLike], d: data) -> tuple[Results, group]: ...
def train(model: Any, d: data) -> tuple[Any, Any]:
    """Train a learning object. Returns (outputs on the training data, trained object), and changes neither argument."""
    return as_model(model).train(d)


def test[Outputs](trained: _Tests[Outputs], d: Any) -> Outputs:
    """The outputs of a trained object on new data: features, or decision values as a column.

    `d` may also be a bare array, or a frame, whose columns are matched by name; others are ignored.
    """
    return as_model(trained).test(d)  # type: ignore[return-value]


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it wherever it is imported


def predict(trained: Model, d: Any) -> Array:
    """The predicted labels, in the vocabulary of the training data; numbers for a real target."""
    return decisions_of(trained, d).labels()


def predict_proba(trained: Model, d: Any) -> Array:
    """Each example's probability of each class, in the order of `outputs.decides.classes`: sorted, the positive last.

    `logistic`, `klogistic`, `naive`, `knn`, `logitboost` and the trees have their own; wrap any other classifier in
    `calibrated`.
    """
    outputs, final = decisions_of(trained, d), trained._stages()[-1]
    if outputs.decides.kind == "real":
        raise ClopValueError(f"predict_proba: {trained.name} is not a classifier")
    if isinstance(final, HasOwnProbabilities):
        examples = trained._examples(d)
        for stage in trained._stages()[:-1]:
            examples = stage.test(examples)
        return final._probabilities_of(examples.like(final.inputs, final.name))
    if not isinstance(final, HasProbabilities):
        raise ClopValueError(f"{final.name} has no probabilities of its own; train calibrated({final.name}) instead")
    chance = final._probabilities(outputs.X)
    if chance.shape[1] == 1:
        return np.hstack([1 - chance, chance])
    chance = np.maximum(chance, 1e-300)
    return chance / chance.sum(axis=1, keepdims=True)


def decisions_of(trained: Model, d: Any) -> Decisions:
    outputs = test(trained, d)
    if not isinstance(outputs, Decisions):
        raise ClopValueError(
            f"{trained.name} does not output one decision per example; end a chain with a learner such as svc"
        )
    return outputs
