"""From a file's columns and examples to data."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError, Option
from clop.core.model import Model
from clop.core.row_input import as_records
from clop.io.contents import Contents
from clop.io.examples import Examples, matching
from clop.io.words import Annotation, Numbers, Words
from clop.numerics.arrays import Array


def assembled(
    contents: Contents, is_feature: Array, examples: Examples, positive: Any, task: str | None, model: Model | None
) -> data:
    if not is_feature.any():
        mend = ("; if it is split by an unusual character, give ", Option("sep")) * contents.is_arranged
        raise ClopValueError(f"{contents.path} has no feature columns", *mend)
    Y, task = (None, task) if examples.target is None else _labels(examples.target, contents, task, model)
    if positive is not None and Y is not None:
        known = np.unique(Y).tolist()
        positive = next((known[i] for i in matching(positive, list(map(str, known)))), positive)
    groups = None if examples.groups is None else examples.groups.as_codes()
    covariates = {str(own.name): own.as_covariate() for own in examples.covariates} or None
    weights = None if examples.weights is None else _weights(examples.weights)
    X, names, levels = _features(contents, is_feature, examples.rows)
    try:
        per_row = {"sample_names": examples.names, "groups": groups, "covariates": covariates, "weights": weights}
        d = data(X, Y, names, positive=positive, task=task, **per_row)
    except ClopValueError as error:
        if contents.cell and not sparse.issparse(X) and np.isinf(X).any():
            row, j = np.argwhere(np.isinf(X))[0]
            place = contents.place(examples.rows[row], np.flatnonzero(is_feature)[j])
            raise ClopValueError(f"{place}: the value is infinite; write NA if it is missing") from None
        raise ClopValueError(f"{contents.path}: ", *error.args) from None
    annotations = as_records({name: _as_given(own) for name, own in examples.annotations.items()})
    spelling = {name: own for name, own in contents.spelling.items() if is_feature.all() or "index" not in name}
    columns = replace(d.columns, levels=levels, spelling=spelling or None)
    return d.replaced(data, rows=replace(d.rows, annotations=annotations), columns=columns)


def _labels(column: Annotation, contents: Contents, task: str | None, model: Model | None) -> tuple[Array, str | None]:
    """The kind that the user gives wins, then the model's, then the one that the file declares."""
    decided = None if model is None else model._stages()[-1].learned.get("target")
    if decided is not None and decided.classes and isinstance(decided.classes[0], str):
        return column.written.astype(str), task
    if task is None and decided is not None:
        task = None if decided.classes else "regression"
    elif task is None and column.is_category:
        task = "classification"
    elif task is None and contents.declares_amounts and isinstance(column, Numbers):
        task = "regression"
    return column.as_labels(task), task


def _weights(column: Annotation) -> Array:
    if column.are_dates:
        raise ClopValueError(f"{column.place(0)}: a weight must be a number from 0 up, not a date")
    values = np.asarray(column.numbers(surely=True) if isinstance(column, Words) else column.values, dtype=np.float64)
    for row in np.flatnonzero(~(np.isfinite(values) & (values >= 0)).reshape(len(values), -1).all(axis=1)):
        raise ClopValueError(
            f"{column.place(int(row))}: a weight must be a number from 0 up, not {column.written[row]}"
        )
    return values


def _features(contents: Contents, is_feature: Array, rows: Array) -> tuple[Any, Any, Any]:
    """The matrix, which stays memory-mapped if it is wanted whole, and its names and categories."""
    X, names, levels = contents.X, contents.feature_names, contents.levels
    if not is_feature.all():
        features = np.flatnonzero(is_feature)
        levels = {int(np.searchsorted(features, j)): own for j, own in levels.items() if is_feature[j]}
        X, names = X[:, features], None if names is None else np.asarray(names, dtype=object)[features]
    return X if len(rows) == X.shape[0] else X[rows], names, levels


def _as_given(column: Annotation) -> Array:
    if isinstance(column, Words):
        return column.each([None if word in column.missing else word for word in column.distinct], object)
    return column.values
