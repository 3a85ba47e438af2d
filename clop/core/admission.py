"""Holding data against what an object says that it takes. Each refusal names an object that would do."""

from typing import TYPE_CHECKING

import numpy as np

from clop.core.dataset import data, require_data
from clop.core.errors import ClopValueError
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


def readable(model: "Model", d: data) -> data:
    if not model.takes_missing and d.has_missing:
        raise ClopValueError(
            f"{model.name} cannot use missing values, and X is NaN at {d.locate(np.isnan)} (a category unseen in "
            "training counts as missing); put impute before it, as in chain([impute, ...])"
        )
    if not model.streams and stored(d.X).dtype != np.float64:
        return d.derive(dense(d.X), decides=d.decides)
    return d
