"""Class probabilities."""

from typing import Any

import numpy as np

from clop.core.capabilities import HasProbabilities
from clop.core.errors import ClopValueError
from clop.core.model import Model
from clop.core.protocol import decisions_of
from clop.numerics.arrays import Array


def predict_proba(trained: Model, d: Any) -> Array:
    """Each example's probability of each class, in the order of `outputs.decides.classes`: sorted, the positive last.

    `logistic`, `klogistic`, `logitboost` and the trees have their own; wrap any other classifier in `calibrated`.
    """
    outputs, final = decisions_of(trained, d), trained._stages()[-1]
    if outputs.decides.kind == "real":
        raise ClopValueError(f"predict_proba: {trained.name} is not a classifier")
    if not isinstance(final, HasProbabilities):
        raise ClopValueError(f"{final.name} has no probabilities of its own; train calibrated({final.name}) instead")
    chance = final._probabilities(outputs.X)
    if chance.shape[1] == 1:
        return np.hstack([1 - chance, chance])
    chance = np.maximum(chance, 1e-300)
    return chance / chance.sum(axis=1, keepdims=True)
