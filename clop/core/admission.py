"""Holding data against what an object says that it takes. Each refusal names an object that would do."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from clop.core.columns import Columns
from clop.core.dataset import data, require_data
from clop.core.errors import ClopTypeError, ClopValueError
from clop.core.matrix_input import is_frame
from clop.core.rows import TARGET_WORDS
from clop.numerics.arrays import column_blocks, dense, stored

if TYPE_CHECKING:
    from clop.core.model import Model


def trainable(model: "Model", d: data) -> data:
    d = require_data(d, model.name)
    if not len(d) or not (d.columns.width or model.takes_no_columns):
        cause = "no features; if a filter came before, loosen its cut" if len(d) else "no examples"
        raise ClopValueError(f"{model.name}: the training data is empty: it has {cause}")
    if model.needs_labels:
        d = _with_usable_labels(model, d)
    if d.columns.levels and not model.takes_categories:
        for columns, block in column_blocks(d.X, np.flatnonzero(d.columns.categorical)):
            for name, values in zip(d.columns.labels(columns), block.T, strict=True):
                if len(np.unique(values[~np.isnan(values)])) > 2:
                    raise ClopValueError(
                        f"{model.name} needs numbers, but {name!r} holds unordered categories; "
                        "put one_hot before it, or rank with mutual_information or chi2"
                    )
    return readable(model, d)


def _with_usable_labels(model: "Model", d: data) -> data:
    if d.Y is None:
        raise ClopValueError(f"{model.name} needs labels, and the data has none; give them as data(X, Y)")
    kind, accepted = d.target.kind, model.accepted_targets()
    if accepted == ("real",) and d.Y.dtype.kind != "U":  # for a regressor, whole numbers are numbers
        return d if kind == "real" else d.with_rows(d.rows.relabelled(d.Y, "regression"))
    if kind == "one" or (kind == "real" and d.y.min() == d.y.max()):
        raise ClopValueError(f"{model.name}: every example has the label {d.Y[0].item()!r}; one class is not enough")
    if kind not in accepted:
        mend = (
            "Rank with Pearson or predict with kridge; if the numbers are classes, say task='classification'."
            if kind == "real"
            else "Rank with Ftest or mutual_information, or predict with svc."
        )
        words = " or ".join(TARGET_WORDS[k] for k in accepted)
        raise ClopValueError(f"{model.name} needs {words}, but the data has {TARGET_WORDS[kind]}. {mend}")
    return d


def as_examples(given: Any, expected: Columns, who: str) -> data:
    """New examples for a trained model: data, a bare frame or matrix, or a single row of one."""
    if isinstance(given, data):
        return given
    if hasattr(given, "to_frame") and not is_frame(given):  # a pandas Series
        given = given.to_frame() if expected.width == 1 else given.to_frame().T.infer_objects()
    if is_frame(given):
        wanted = set(expected.labels())
        known = [name for name in given.columns if str(name) in wanted]
        has_others = len(given.columns) > len(known) == expected.width  # such as the labels
        return data(given[known] if has_others else given)
    if not (sparse.issparse(given) or isinstance(given, np.ndarray | list | tuple)):
        return require_data(given, who)
    if isinstance(given, list | tuple) and any(isinstance(item, data) for item in given):
        raise ClopTypeError(f"{who}: give one data object at a time, or join them with concat")
    if not sparse.issparse(given) and np.iterable(given) and np.isscalar(next(iter(given), None)):
        given = np.array(given, dtype=object).reshape((-1, 1) if expected.width == 1 else (1, -1))
    return data(given, categorical=False if expected.levels else None)


def readable(model: "Model", d: data) -> data:
    if not model.takes_missing and d.has_missing:
        raise ClopValueError(
            f"{model.name} cannot use missing values, and X is NaN at {d.locate(np.isnan)} (a category unseen in "
            "training counts as missing); put impute before it, as in chain([impute, ...])"
        )
    if not model.streams and stored(d.X).dtype != np.float64:
        return d.derive(dense(d.X), decides=d.decides)
    return d
