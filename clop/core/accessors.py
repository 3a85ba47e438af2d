"""Reading a selection from a trained object, or through a chain back to the original columns."""

from typing import Any

import numpy as np

from clop.core.capabilities import DropsColumns, Selects, SpellsOut, UsesFewFeatures
from clop.core.errors import ClopValueError
from clop.core.members import as_model
from clop.core.model import Model
from clop.numerics.arrays import Array


def last_selector(trained: Any) -> tuple[Any, Array]:
    """The last stage that selects (None if none does), and the original number of each column that it was given."""
    model = as_model(trained)
    selector, mixer = None, None
    seen = columns = np.arange(model.inputs.width)
    for stage in model._stages():
        if isinstance(stage, Selects):
            if mixer is not None:
                raise ClopValueError(
                    f"{stage.name} selects among the outputs of {mixer.name}, which are not original columns; "
                    "ask that member itself, as in trained[1], or after one_hot use get_table"
                )
            selector, seen, columns = stage, columns, columns[stage._selection()]
        elif isinstance(stage, DropsColumns) and selector is None:
            seen = columns = columns[stage._passed()]
        elif not stage.tags.keeps_columns or stage.tags.predicts or isinstance(stage, DropsColumns):
            mixer = stage
    return selector, seen


def _scattered(trained: Any, read: Any) -> Array:
    selector, seen = last_selector(trained)
    if selector is None:
        raise ClopValueError(f"{trained.name} holds no filter, so it has no p-values; use Ttest or probe(...)")
    values = np.full(trained.inputs.width, np.nan)
    values[seen] = read(selector)
    return values


def get_fidx(trained: Model) -> Array:
    """The original columns that are kept, counted from 0, best first."""
    selector, seen = last_selector(trained)
    columns = seen if selector is None else seen[selector._selection()]
    learner = _learner_on_columns(trained)
    used = learner._features_used() if isinstance(learner, UsesFewFeatures) else None
    return columns if used is None else columns[used]


def _learner_on_columns(trained: Model) -> Model | None:
    """The first stage that predicts, if it is given original columns."""
    stage = next((stage for stage in trained._stages() if stage.tags.predicts or not stage.tags.keeps_columns), None)
    return stage if stage is not None and stage.tags.predicts else None


def traced(trained: Model) -> tuple[int, Array]:
    """How many stages keep the features apart before any mixes them or predicts, and each output's original column."""
    source, stages = np.arange(trained.inputs.width), trained._stages()
    for place, stage in enumerate(stages):
        if isinstance(stage, Selects):
            source = source[stage._selection()]
        elif isinstance(stage, DropsColumns):
            source = source[stage._passed()]
        elif isinstance(stage, SpellsOut):
            source = source[stage._sources()]
        elif stage.tags.predicts or not stage.tags.keeps_columns:
            return place, source
    return len(stages), source


def input_weights(trained: Model) -> Array:
    """The weights of a model's learner (else its last filter's scores), with 0 for the columns dropped on the way.

    A feature that was spelt out gets the length of its columns' weights.
    """
    (place, source), stages = traced(trained), trained._stages()
    if place == len(stages) or not stages[place].tags.predicts:
        return np.nan_to_num(get_w(trained))
    weights = np.zeros(trained.inputs.width)
    if any(isinstance(stage, SpellsOut) for stage in stages[:place]):
        np.hypot.at(weights, source, stages[place]._weights())
    else:
        weights[source] = stages[place]._weights()
    return weights


def get_names(trained: Model) -> list[str]:
    """The names of the kept features, best first. Unnamed features are called x0, x1, ..."""
    kept = get_fidx(trained)
    return trained.inputs.labels(kept)


def get_w(trained: Model) -> Array:
    """Every feature's score, in original order; for a learner, its weights.

    A chain answers with its last filter's scores, NaN for the columns dropped before it, and with its learner's weights
    if it has no filter.
    """
    if last_selector(trained)[0] is not None:
        return _scattered(trained, lambda selector: selector._weights())
    learner, stages = _learner_on_columns(trained), trained._stages()
    if learner is None and any(not stage.tags.keeps_columns for stage in stages[:-1]):
        raise ClopValueError(
            f"the inputs of {stages[-1].name} are not original columns; ask a member, as in get_w(trained[-1])"
        )
    weights, seen = (learner or stages[-1])._weights(), last_selector(trained)[1]
    return weights.copy() if len(seen) == trained.inputs.width else input_weights(trained)


def get_pval(trained: Model) -> Array:
    """Every feature's p-value, in original order; NaN for columns dropped before a chain's last filter."""
    return _scattered(trained, lambda selector: selector._pvalues())


def get_fdr(trained: Model) -> Array:
    """Every feature's false discovery rate (from p-values, Benjamini and Hochberg's), laid out as by `get_pval`."""
    return _scattered(trained, lambda selector: selector._fdr)
