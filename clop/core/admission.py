"""Holding data against what an object says that it takes. Each refusal names an object that would do."""

from typing import Any

import numpy as np
from scipy import sparse

from clop.core.annotated import is_annotated
from clop.core.columns import Columns
from clop.core.dataset import data, require_data
from clop.core.errors import ClopTypeError, ClopValueError, Option
from clop.core.matching import Needed
from clop.core.matrix_input import is_frame
from clop.core.tags import Tags
from clop.core.target import TARGET_WORDS, TASKS
from clop.numerics.arrays import column_blocks
from clop.numerics.lazy_matrix import EVERY, is_mapped, is_out_of_core, part_of


def trainable(d: data, tags: Tags, who: str) -> data:
    d = require_data(d, who)
    if not len(d) or not (d.columns.width or tags.takes_no_columns):
        cause = "no features; if a filter came before, loosen its cut" if len(d) else "no examples"
        raise ClopValueError(f"{who}: the training data is empty: it has {cause}")
    if tags.needs_labels and d.Y is None:
        raise ClopValueError(f"{who} needs labels, and the data has none; give them as ", Option("Y"))
    # Classifiers and regressors that merely stand side by side each settle the target for themselves.
    if d.Y is not None and (tags.needs_labels or (tags.sees_labels and tags.task != "mixed")):
        d = d.with_rows(d.rows.for_training(tags.task, who))
    if tags.needs_labels:
        _require_usable_target(d, tags, who)
    if d.columns.levels and not tags.takes_categories:
        for columns, block in column_blocks(d.X, np.flatnonzero(d.columns.categorical)):
            for name, values in zip(d.columns.labels(columns), block.T, strict=True):
                if len(np.unique(values[~np.isnan(values)])) > 2:
                    raise ClopValueError(
                        f"{who} needs numbers, but {name!r} holds unordered categories; "
                        "put one_hot before it, or rank with mutual_information or chi2"
                    )
    return readable(d, tags, who)


def _require_usable_target(d: data, tags: Tags, who: str) -> None:
    kind, labels, regresses = d.target.kind, d.rows.labels, tags.task == "regression"
    if kind == "one" or (kind == "real" and not regresses and d.y.min() == d.y.max()):
        raise ClopValueError(f"{who}: every example has the label {labels[0].item()!r}; one class is not enough")
    if kind in tags.accepted_targets or (regresses and kind == "two" and labels.dtype.kind != "U"):  # as +1 and -1
        return
    hint: tuple[Any, ...] = ("Rank with Ftest or mutual_information, or predict with svc.",)
    if kind == "real":
        hint = "Rank with Pearson or predict with kridge; if the numbers are classes, say ", Option("task", TASKS[0])
    elif regresses and labels.dtype.kind != "U":
        hint = "If the numbers are amounts, say ", Option("task", TASKS[1])
    words = " or ".join(TARGET_WORDS[k] for k in tags.accepted_targets)
    raise ClopValueError(f"{who} needs {words}, but the data has {TARGET_WORDS[kind]}. ", *hint)


def require_usable_weights(d: data, tags: Tags, who: str) -> None:
    """For learners. Filters and transforms only pass the weights on."""
    if d.weights is None:
        return
    if not tags.takes_weights:
        other = "one_class_svm" if not tags.needs_labels else "kridge" if d.target.kind == "real" else "svc"
        raise ClopValueError(f"{who} cannot use row weights; use {other}, or say ", Option("weights", False))
    if not d.weights.any():
        raise ClopValueError(f"{who}: every training example has the weight 0")
    if tags.needs_labels and d.target.kind != "real" and not d.rows.weighted_sizes.all():
        label = d.target.classes[d.rows.weighted_sizes.argmin()]
        raise ClopValueError(
            f"{who}: every training example of the class {label!r} has the weight 0; give some a positive weight, or "
            "leave that class out"
        )


def as_examples(given: Any, expected: Columns, who: str, needed: Needed) -> data:
    """New examples in a trained model's columns, from data, a bare frame or matrix, or a single row of one."""
    return _as_data(given, expected, who, needed).like(expected, who, needed)


def _as_data(given: Any, expected: Columns, who: str, needed: Needed) -> data:
    if isinstance(given, data):
        return given
    if hasattr(given, "to_frame") and not is_frame(given):  # a pandas Series
        given = given.to_frame() if expected.width == 1 else given.to_frame().T.infer_objects()
    if is_frame(given):
        names = np.array(expected.labels() if expected.keys is None else expected.keys, dtype=object)
        present = {str(name).casefold() for name in given.columns}
        wanted = {name.casefold() for name in names}
        wanted = wanted if wanted <= present else {name.casefold() for name in names[needed()]}
        known = [name for name in dict.fromkeys(given.columns) if str(name).casefold() in wanted]
        has_others = known and wanted <= present and len(known) < len(given.columns)  # such as the labels
        return data(given[known] if has_others else given, categorical=False)
    if is_annotated(given):
        return data(given)
    if not (sparse.issparse(given) or isinstance(given, np.ndarray | list | tuple)):
        return require_data(given, who)
    if isinstance(given, list | tuple) and any(isinstance(item, data) for item in given):
        raise ClopTypeError(f"{who}: give one data object at a time, or join them with concat")
    if not sparse.issparse(given) and np.iterable(given) and np.isscalar(next(iter(given), None)):
        given = np.array(given, dtype=object).reshape((-1, 1) if expected.width == 1 else (1, -1))
    return data(given, categorical=False if expected.levels else None)


def readable(d: data, tags: Tags, who: str) -> data:
    if not tags.takes_missing and d.has_missing:
        raise ClopValueError(
            f"{who} cannot use missing values, and X is NaN at {d.first_where(np.isnan)} (a category unseen in "
            "training counts as missing); put impute before it, as in chain([impute, ...])"
        )
    if not is_mapped(X := d.values.as_made):
        return d.seen(in_blocks=False)
    if tags.streams:
        return d.seen(in_blocks=is_out_of_core(X))
    return (d if X.dtype == np.float64 else d.derive(part_of(X, EVERY, EVERY))).seen(in_blocks=False)
