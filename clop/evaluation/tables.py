"""Results as data frames."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from clop.core.accessors import get_fdr, get_fidx, get_pval, get_w, last_selector
from clop.core.errors import ClopValueError
from clop.core.model import Model
from clop.core.outputs import Results
from clop.evaluation.losses import Folds, default_loss, fold_values, get_mean
from clop.numerics.arrays import require_memory

if TYPE_CHECKING:
    from pandas import DataFrame

_CELLS_PER_FEATURE = 30  # with its name, and the copies that sorting makes


def get_table(trained: Model) -> "DataFrame":
    """A trained selector as a data frame, best first: name, score, rank (from 1), pval, fdr and kept.

    The index is the original column number. Columns that a chain dropped before its last filter come last, unranked.
    """
    import pandas as pd

    selector, seen = last_selector(trained)
    if selector is None:
        raise ClopValueError(f"get_table: {trained.name} holds no filter; a learner's weights are get_w(trained)")
    with trained._reporting():
        way_out = "Drop the empty columns first, or in Python use get_fidx."
        require_memory(
            _CELLS_PER_FEATURE * trained.inputs.width, f"a table of {trained.inputs.width:,} features", way_out
        )
    width, ranked = trained.inputs.width, seen[selector.ranking]
    rank = np.full(width, np.nan)
    rank[ranked] = np.arange(1, len(ranked) + 1)
    tested = "pval" in selector.learned
    table = pd.DataFrame(
        {
            "name": trained.inputs.labels(),
            "score": get_w(trained),
            "rank": pd.array(rank, dtype="Int64"),
            "pval": get_pval(trained) if tested else np.nan,
            "fdr": get_fdr(trained) if tested or "fdr" in selector.learned else np.nan,
            "kept": np.isin(np.arange(width), get_fidx(trained)),
        }
    )
    return table.rename_axis("column").iloc[np.argsort(rank, kind="stable")]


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
