"""How much a trained chain leans on each of its input features."""

from functools import reduce

import numpy as np

from clop.core.capabilities import Selects, SpellsOut
from clop.core.dataset import data
from clop.core.model import Model
from clop.numerics.arrays import Array, dense
from clop.numerics.moments import means_and_deviations

_SHUFFLED_ROWS = 500


def influence(trained: Model, d: data) -> Array:
    """Shares that add up to 1, or all 0: of its trees' gains, or of the squares of its slopes per deviation."""
    stages, source = list(trained._stages()), np.arange(trained.inputs.width)
    while len(stages) > 1 and (stages[0].tags.keeps_columns or isinstance(stages[0], SpellsOut)):
        stage = stages.pop(0)
        if isinstance(stage, Selects):
            source = source[stage._selection()]
        elif isinstance(stage, SpellsOut):
            source = source[stage._sources()]
        d = stage.test(d)
    if len(stages) > 1:
        shares = _by_shuffling(stages, d[:: 1 + len(d) // _SHUFFLED_ROWS])
    elif stages[0].tags.weighs_by_gain:
        shares = stages[0]._weights()
    else:
        slopes = stages[0]._weights() * means_and_deviations(d.X, False)[1]
        shares = (slopes / (np.abs(slopes).max() or 1.0)) ** 2
    summed = np.bincount(source, shares, trained.inputs.width)
    return summed / (summed.sum() or 1.0)


def _by_shuffling(stages: list[Model], d: data) -> Array:
    """For stages that mix a few features: by how much shuffling each one moves the outputs."""
    X, order = dense(d.X), np.random.default_rng(0).permutation(len(d))

    def outputs(shuffled: int) -> Array:
        given = d.derive(np.where(np.arange(X.shape[1]) == shuffled, X[order], X))
        return reduce(lambda before, stage: stage.test(before), stages, given).X

    unshuffled = outputs(-1)
    return np.array([np.abs(outputs(j) - unshuffled).mean() ** 2 for j in range(X.shape[1])])
