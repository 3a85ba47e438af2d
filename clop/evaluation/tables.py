"""Results as data frames."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from clop.core.errors import ClopValueError
from clop.core.model import Model
from clop.core.outputs import Results
from clop.evaluation.losses import Folds, default_loss, fold_values, get_mean

if TYPE_CHECKING:
    from pandas import DataFrame


def get_scores(results: Any, name: str | None = None) -> "DataFrame":
    """A data frame of scores: per candidate for a trained `gridsel` or for several results, per fold for one `cv`."""
    import pandas as pd

    if isinstance(results, Model):
        if "scores" not in results.learned or name not in (None, results.learned.measure):
            raise ClopValueError(
                "get_scores: give the outputs of cv, or a trained gridsel (which knows only its own loss)"
            )
        models, name = results.child.variants(), results.learned.measure
        scores, errors = results.learned.scores, results.learned.errors
    else:
        estimates = get_mean(results, name)
        name = name or default_loss(results)
        if not isinstance(results, Results):
            index = "fold" if isinstance(results, Folds) else None
            return pd.DataFrame({name: fold_values(results, name)}).rename_axis(index)
        models, (scores, errors) = results.models, np.array(estimates).T
    return pd.DataFrame(_differences(models) | {name: scores, "error": errors})


def _differences(models: Sequence[Model]) -> dict[str, list[Any]]:
    """The hyperparameters on which the models differ, or their expressions if they differ in more than that."""
    flat = [model._flattened() for model in models]
    if any(one.keys() != flat[0].keys() for one in flat) or len(set(models)) == 1:
        return {"model": [repr(model) for model in models]}
    varying = [key for key in flat[0] if len({one[key] for one in flat}) > 1]
    names = [key.rpartition(".")[2] for key in varying]
    return {
        name if names.count(name) == 1 else key: [one[key] for one in flat]
        for key, name in zip(varying, names, strict=True)
    }
