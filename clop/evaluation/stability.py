"""How much a selection changes with the examples."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clop.core.accessors import get_fidx
from clop.core.dataset import data, require_data
from clop.core.errors import ClopValueError
from clop.core.fields import count, number
from clop.core.members import as_model
from clop.core.model import Model
from clop.core.sharing import train_all
from clop.core.workers import run
from clop.numerics.arrays import Array


class Stability(NamedTuple):
    frequency: Array  # the share of runs that chose each feature
    nogueira: float  # 1 for identical selections, about 0 for random ones
    kuncheva: float  # the same for selections of one size; NaN if the sizes differ
    names: list[str]

    def __repr__(self) -> str:
        return f"<stability: Nogueira {self.nogueira:.3f}, {(self.frequency == 1).sum()} features chosen every time>"


def selections_on_subsamples(
    model: Model, d: data, repeats: int, share: float, seed: int, n_jobs: int | None
) -> list[Sequence[Array]]:
    """[candidate][subsample]; the candidates of a grid share their work, as a lasso's do along a path."""

    def select(number: int) -> list[Array]:
        part = d[d.rows.design.subsample(share, np.random.default_rng((seed, number)))]
        return [get_fidx(one) for _, one in train_all(model.variants(), part.with_provenance(is_resample=True))]

    return list(zip(*run(select, range(repeats), n_jobs, "subsamples"), strict=True))


def frequencies(selections: Sequence[Array], width: int) -> Array:
    return np.bincount(np.concatenate(selections), minlength=width) / len(selections)


def stability(
    model: Any,
    d: data | None = None,
    *,
    repeats: int = 50,
    share: float = 0.5,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Stability:
    """How often each feature is chosen, with the indices of Nogueira et al. (2018) and Kuncheva (2007).

    Either over the folds of a trained `cv`, as stability(trained), or over random subsamples, as stability(model, d).
    Folds overlap more than halves do, so they look more stable.
    """
    model = as_model(model)
    selections: Sequence[Array]
    if d is None:
        if not model.tags.cross_validates or len(model.learned.members) < 2:
            raise ClopValueError("stability: give a trained cv that kept its models (two or more), or a model and data")
        selections, columns = [get_fidx(fold) for fold in model.learned.members], model.inputs
    else:
        repeats = count(50, "", 2).read(repeats, "stability", "repeats")
        share = number(0.5, "", 0, 1, above=True).read(share, "stability", "share")
        columns = require_data(d, "stability").columns
        if model._count_variants() > 1:
            raise ClopValueError(f"stability: {model.name} holds several models; give one")
        (selections,) = selections_on_subsamples(model, d, repeats, share, seed, n_jobs)
    runs, frequency = len(selections), frequencies(selections, columns.width)
    chance = frequency.mean() * (1 - frequency.mean())
    if not chance:
        raise ClopValueError(
            "stability: every run kept all the features, or none; give the selector a cut such as f_max"
        )
    nogueira = float(1 - runs / (runs - 1) * (frequency * (1 - frequency)).mean() / chance)
    # For selections of one size, the mean of Kuncheva's pairwise index is the same number.
    kuncheva = nogueira if len({len(kept) for kept in selections}) == 1 else np.nan
    return Stability(frequency, nogueira, kuncheva, columns.labels())
