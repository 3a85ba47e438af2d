"""How much a trained chain leans on each of its input features."""

import numpy as np

from clop.core.capabilities import Selects, SpellsOut
from clop.core.dataset import data
from clop.core.model import Model
from clop.numerics.arrays import Array
from clop.numerics.moments import means_and_deviations


def influence(trained: Model, d: data) -> Array:
    """Shares that add up to 1, or all 0: of its trees' gains, or of the squares of its slopes per deviation.

    Behind a step that mixes the features, all that reach it share alike.
    """
    *before, final = trained._stages()
    source, shares = np.arange(trained.inputs.width), None
    for stage in before:
        if isinstance(stage, Selects):
            source = source[stage._selection()]
        elif isinstance(stage, SpellsOut):
            source = source[stage._sources()]
        elif not stage.tags.keeps_columns:
            shares = 1.0 * ~d.constant
            break
        d = stage.test(d)
    if shares is None:
        weights = final._weights()
        shares = weights if final.tags.weighs_by_gain else _squared(weights * means_and_deviations(d.X, False)[1])
    shares = np.bincount(source, shares, trained.inputs.width)
    return shares / (shares.sum() or 1.0)


def _squared(values: Array) -> Array:
    return (values / (np.abs(values).max() or 1.0)) ** 2
