"""Class probabilities."""

from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.model import as_model
from clop.numerics.arrays import Array


def predict_proba(trained: Any, d: Any) -> Array:
    """Each example's probability of each class, in the order of `outputs.decides.classes`: sorted, the positive last.

    `logistic`, `klogistic`, `logitboost` and the trees have their own; wrap any other classifier in `calibrated`.
    """
    outputs = as_model(trained).test(d)
    if not isinstance(outputs, data) or outputs.decides is None or outputs.decides.kind == "real":
        raise ClopValueError(f"predict_proba: {trained.name} is not a classifier")
    chance = trained.stages()[-1].probabilities(outputs.X)
    if chance.shape[1] == 1:
        return np.hstack([1 - chance, chance])
    chance = np.maximum(chance, 1e-300)
    return chance / chance.sum(axis=1, keepdims=True)
