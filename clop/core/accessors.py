"""Reading a selection from a trained object, or through a chain back to the original columns."""

from typing import Any

import numpy as np

from clop.core.errors import ClopValueError
from clop.core.model import Model, as_model
from clop.numerics.arrays import Array


def _trained(given: Any) -> Model:
    model = as_model(given)
    _ = model.learned
    return model


def last_selector(trained: Any) -> tuple[Any, Array]:
    """The last stage that selects (None if none does), and the original number of each column that it was given."""
    model = _trained(trained)
    selector, mixer = None, None
    seen = columns = np.arange(model.inputs.width)
    for stage in model.stages():
        kept = stage.selection()
        if kept is not None:
            if mixer is not None:
                raise ClopValueError(
                    f"{stage.name} selects among the outputs of {mixer.name}, which are not original columns; "
                    "ask that member itself, as in trained[1]"
                )
            selector, seen, columns = stage, columns, columns[kept]
        elif not stage.keeps_columns or stage.predicts:
            mixer = stage
    return selector, seen


def _scattered(trained: Any, read: Any) -> Array:
    selector, seen = last_selector(trained)
    if selector is None:
        raise ClopValueError(f"{trained.name} holds no filter, so it has no p-values; use Ttest or probe(...)")
    values = np.full(trained.inputs.width, np.nan)
    values[seen] = read(selector)
    return values


def get_fidx(trained: Any) -> Array:
    """The original columns that are kept, counted from 0, best first."""
    selector, seen = last_selector(trained)
    return seen if selector is None else seen[selector.selection()]


def get_names(trained: Any) -> list[str]:
    """The names of the kept features, best first. Unnamed features are called x0, x1, ..."""
    kept = get_fidx(trained)
    return trained.inputs.labels(kept)


def get_w(trained: Any) -> Array:
    """Every feature's score, in original order; for a learner, its weights.

    A chain answers with its last filter's scores, NaN for the columns dropped before it, and with its learner's weights
    if it has no filter.
    """
    if last_selector(trained)[0] is not None:
        return _scattered(trained, lambda selector: selector.weights())
    *before, final = trained.stages()
    if any(not stage.keeps_columns or stage.predicts for stage in before):
        raise ClopValueError(f"the inputs of {final.name} are not original columns; ask a member, as in get_w(trained[-1])")
    return final.weights().copy()


def get_pval(trained: Any) -> Array:
    """Every feature's p-value, in original order; NaN for columns dropped before a chain's last filter."""
    return _scattered(trained, lambda selector: selector.pvalues())


def get_fdr(trained: Any) -> Array:
    """Every feature's false discovery rate (Benjamini and Hochberg), laid out as by `get_pval`."""
    return _scattered(trained, lambda selector: selector.fdr)
