"""What the commands share: reading the study, its default model, and saying how well that does."""

from argparse import Namespace
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

import clop
from clop.cli.output import note, printable
from clop.core.errors import ClopValueError
from clop.evaluation.feature_tables import against_the_rest
from clop.evaluation.losses import default_loss
from clop.evaluation.measures import in_words, measure_named
from clop.filters.from_models import as_ranker
from clop.numerics.arrays import stored

_ROLES = ("labels", "features_in", "index", "drop", "groups", "groups_before", "covariates", "weights", "categorical")
_LABELS = ("classes", "drop_incomplete", "positive", "task")
_SPELLING = ("header", "sep", "decimal", "encoding", "sheet", "layer", "first_index")
_MANY_GENES, _DEEP_COUNT, _SKEWED_MEANS = 1000, 200, 50  # what sets sequencing counts apart from other whole numbers


def load(arguments: Namespace, **more: Any) -> clop.data:
    options = {name: getattr(arguments, name) for name in (*_ROLES, *_LABELS, *_SPELLING)}
    d = clop.load_data(arguments.data, arguments.target, **options, **more)
    is_training = arguments.command != "predict"
    if is_training and d.target.kind == "many" and d.rows.positive is not None:
        if d.rows.labels.dtype.kind == "f" or len(d.target.classes) > len(d) / 2:
            raise ClopValueError("--positive names a class, but these labels are amounts; leave it out")
        d = against_the_rest(d, d.rows.positive)
    note(printable(f"{arguments.data}: {repr(d)[7:-1]}"))
    if is_training and d.Y is None and d.rows.annotations is not None:
        note(printable(f"its annotations: {', '.join(d.rows.annotations.dtype.names or ())}"))
    if is_training and not arguments.counts and "log_cpm" not in (arguments.model or "") and _looks_like_counts(d):
        note(
            "this table looks like sequencing counts; if it is, add --counts, or the depth of each library will mislead"
        )
    return d


def _looks_like_counts(d: clop.data) -> bool:
    if d.columns.width < _MANY_GENES or d.columns.names is None or d.columns.levels or d.has_missing:
        return False
    values = stored(d.X).ravel()
    if (
        values.min(initial=0) < 0
        or values.max(initial=0) < _DEEP_COUNT
        or (values[:: 1 + len(values) // 10**5] % 1).any()
    ):
        return False
    means = np.asarray(d.X.mean(axis=0))
    return bool(means.max() > _SKEWED_MEANS * np.median(means))


def with_counts(model: Any, arguments: Namespace) -> Any:
    """`log_cpm` goes inside any folds, so that it learns from training rows alone."""
    if not arguments.counts or "log_cpm(" in repr(model):
        return model
    if model.tags.cross_validates:
        return model.replace(child=with_counts(model.child, arguments))
    return clop.chain([clop.log_cpm, model])


def ranker_of(arguments: Namespace) -> Any:
    ranker = clop.parse(arguments.model) if arguments.model else clop.significance(fdr_max=0.05)
    return with_counts(as_ranker(ranker) if ranker.tags.predicts and not ranker.members() else ranker, arguments)


def default_model(arguments: Namespace, first: Sequence[Any] = ()) -> Any:
    return with_counts(clop.chain([*first, clop.auto]) if first else clop.auto(), arguments)


def leading_transforms(ranker: Any) -> list[Any]:
    """The steps of a chain that come before any that sees the labels."""
    steps = ranker.settings().get("children", ())
    return list(takewhile(lambda step: not step.tags.sees_labels, steps))


def nested_cross_validation(d: clop.data, arguments: Namespace) -> Any:
    """After the ranker's own transforms, or it would be judged on other data than was ranked."""
    model = default_model(arguments, leading_transforms(ranker_of(arguments)))
    return clop.cv(model, folds=min(10, d.rows.design.unit_count), store_all=False).train(d)[0]


def score_in_words(outputs: Any, name: str | None = None) -> str:
    name = name or default_loss(outputs)
    spell = "{:.1%}".format if measure_named(name).scale == "rate" else "{:.4g}".format
    low, high = map(spell, clop.get_interval(outputs, name))
    return f"{in_words(name)} {spell(clop.loss(outputs, name))} (95% interval {low} to {high})"
