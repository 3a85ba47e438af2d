"""How much a trained chain leans on each of its input features."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from clop.core.accessors import traced
from clop.core.dataset import data
from clop.core.model import Model
from clop.core.shuffles import within_strata
from clop.numerics.arrays import Array, dense
from clop.numerics.moments import means_and_deviations

_SHUFFLED_ROWS = 500


def influence(trained: Model, d: data) -> Array:
    """Shares that add up to 1, or all 0: of its trees' gains, or of the squares of its slopes per deviation."""
    place, source = traced(trained)
    d, stages = _through(trained._stages()[:place], d), trained._stages()[place:]
    if len(stages) > 1:
        shares = _by_shuffling(stages, d[:: 1 + len(d) // _SHUFFLED_ROWS])
    elif stages[0].tags.weighs_by_gain:
        shares = stages[0]._weights()
    else:
        slopes = stages[0]._weights() * means_and_deviations(d.X, False)[1]
        shares = (slopes / (np.abs(slopes).max() or 1.0)) ** 2
    summed = np.bincount(source, shares, trained.inputs.width)
    return summed / (summed.sum() or 1.0)


def _through(stages: Sequence[Model], d: data) -> data:
    return reduce(lambda before, stage: stage.test(before), stages, d)


def _by_shuffling(stages: Sequence[Model], d: data) -> Array:
    """For stages that mix a few features: by how much shuffling each one moves the outputs."""
    X, order = dense(d.X), within_strata(np.zeros(len(d), dtype=np.intp), 1, (0,))[0]

    def outputs(shuffled: int) -> Array:
        given = d.derive(np.where(np.arange(X.shape[1]) == shuffled, X[order], X))
        return _through(stages, given).X

    unshuffled = outputs(-1)
    return np.array([np.abs(outputs(j) - unshuffled).mean() ** 2 for j in range(X.shape[1])])
