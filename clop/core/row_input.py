"""From what the user gave for each example to checked copies."""

import datetime
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.errors import ClopValueError, Option, brief, suggestion
from clop.core.matrix_input import is_frame
from clop.core.rows import Rows
from clop.core.target import TASKS, read_target
from clop.numerics.arrays import Array, read_only


def read_rows(count: int, given: Mapping[str, Any], task: str | None, positive: Any) -> Rows:
    """`given` holds the per-row fields of `Rows` by name."""
    if task is not None and task not in TASKS:
        raise ClopValueError(f"data: task={brief(task)} is not one of {', '.join(TASKS)}.{suggestion(task, TASKS)}")
    per_row = {name: _read(name, values, count) for name, values in given.items() if values is not None}
    if (labels := per_row.get("Y")) is None:
        return Rows(count, **per_row)
    if task == "regression" and labels.dtype.kind == "U":
        raise ClopValueError("data: ", Option("task", task), f" needs numbers, but Y holds {labels[0].item()!r}")
    target = read_target(labels, task, positive)
    if positive is not None and positive not in target.classes and target.kind != "one":
        classes = np.unique(labels).tolist()
        problem = f" is not one of the classes {brief(classes)}.{suggestion(positive, map(str, classes))}"
        raise ClopValueError("data: ", Option("positive", positive), problem)
    return Rows(count, target, positive, **per_row)


def _read(name: str, given: Any, count: int) -> Any:
    if name == "sample_names":
        return _one_per_row(np.asarray(given).astype(str), count, name)
    if name == "covariates":
        return _read_covariates(given, count)
    if name == "weights":
        return _read_weights(given, count)
    if name == "groups":
        given = _as_plain(given, str(getattr(given, "dtype", "")) == "category")
    values = _plain_values(given.toarray() if sparse.issparse(given) else given, name)
    return _one_per_row(_single_column(values, count) if name == "Y" else values, count, name)


def _read_weights(given: Any, count: int) -> Array | None:
    if given is False:  # as `load_data` is told to ignore a file's own
        return None
    if isinstance(given, str | Mapping) or not np.iterable(given):
        mend = "to weigh the classes alike, give the learner balance=1"
        raise ClopValueError(f"data: weights={brief(given)} must be a number for each row; {mend}")
    values = _plain_values(given, "weights")
    values = _one_per_row(values.ravel() if values.shape == (count, 1) else values, count, "weights")
    if values.dtype.kind == "U":
        raise ClopValueError(f"data: weights must be numbers, not text such as {values[0].item()!r}")
    weights = values.astype(np.float64)
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise ClopValueError(f"data: weights cannot be negative, and row {row} has {weights[row]:g}")
    if count and not weights.any():
        raise ClopValueError("data: the weights are all zero; give some rows a positive weight")
    if weights.max(initial=0.0) > np.finfo(np.float64).max / max(count, 1):
        raise ClopValueError("data: the weights are too large to add up; divide them by a constant")
    return read_only(weights)


def _read_covariates(given: Any, count: int) -> Array | None:
    """Records with a field for each covariate: numbers, or text for a category."""
    columns: list[tuple[str, Array]] = []
    for name, column in _named_columns(given):
        what = f"the covariate {name!r}"
        is_declared = str(getattr(column, "dtype", "")) == "category"
        values = _one_per_row(_plain_values(_as_plain(column, is_declared), what), count, what)
        is_category = values.dtype.kind == "U" or is_declared
        columns.append((name or str(len(columns)), values.astype(str if is_category else np.float64)))
    if len({name for name, _ in columns}) < len(columns):
        raise ClopValueError(f"data: the covariates {brief([name for name, _ in columns])} repeat a name")
    records = np.empty(count, dtype=[(name, values.dtype) for name, values in columns])
    for name, values in columns:
        records[name] = values
    return read_only(records) if columns else None


def as_records(columns: Mapping[str, Any]) -> Array | None:
    arrays = {name: np.asarray(own) for name, own in columns.items() if name and np.ndim(own) == 1}
    if not arrays:
        return None
    return read_only(
        np.asarray(np.rec.fromarrays(list(arrays.values()), [(n, own.dtype) for n, own in arrays.items()]))
    )


def _as_plain(column: Any, is_category: bool) -> Any:
    """Intervals and other objects that are categories, as text; dates as days."""
    values = np.asarray(column, dtype=object) if is_category or np.asarray(column).dtype.kind in "OM" else None
    if values is None or values.ndim != 1 or not len(values):
        return column
    if is_category:
        return [value if isinstance(value, Real) or value != value else str(value) for value in values]
    if np.asarray(column).dtype.kind == "M" or isinstance(values[0], datetime.date):
        return as_days(column)
    return column


def as_days(moments: Any) -> Array:
    """Since 1970."""
    import pandas as pd

    epoch = pd.Timestamp(0, tz="UTC").as_unit("s")  # nanoseconds would not reach beyond 2262
    return np.asarray((pd.to_datetime(moments, utc=True) - epoch) / np.timedelta64(1, "D"), float)


def _named_columns(given: Any) -> list[tuple[str, Any]]:
    if isinstance(given, str) or not np.iterable(given):
        raise ClopValueError(f"data: covariates={brief(given)} must be their values, as in frame[['batch', 'age']]")
    if hasattr(given, "to_frame") and not is_frame(given):
        given = given.to_frame()
    if hasattr(given, "items"):
        return [(str(name), column) for name, column in given.items()]
    if names := getattr(given, "columns", None) or getattr(getattr(given, "dtype", None), "names", None):
        return [(name, given[name]) for name in names]
    if str(getattr(given, "dtype", "")) == "category":
        return [("0", given)]
    table = (
        given.toarray()
        if sparse.issparse(given)
        else np.array(given, dtype=None if hasattr(given, "dtype") else object)
    )
    return [(str(j), column) for j, column in enumerate(table.T if table.ndim > 1 else [table])]


def index_of(given: Any) -> Any:
    """The index of a pandas object, or None."""
    return getattr(given, "index", None) if hasattr(given, "reindex") else None


def require_same_index(indexes: Mapping[str, Any]) -> None:
    """Things are matched by position, so the indexes that they came with must agree. 0, 1, 2, ... may mean nothing."""
    known = [(name, index) for name, index in indexes.items() if index is not None]
    for position, (name, index) in enumerate(known):
        for first_name, first in known[:position]:
            if len(index) != len(first) or (hasattr(index, "equals") and index.equals(first)):
                continue
            ours, theirs, counting = ([str(label) for label in one] for one in (first, index, range(len(index))))
            is_reordered = set(ours) == set(theirs)
            if ours != theirs and (is_reordered or counting not in (ours, theirs)):
                row = next(i for i, label in enumerate(ours) if label != theirs[i])
                what = "the same things in different orders" if is_reordered else "different things"
                raise ClopValueError(
                    f"data: {first_name} and {name} index {what} "
                    f"({ours[row]!r} against {theirs[row]!r}); match them with .loc, as in Y.loc[X.index] for labels, "
                    "or drop the index with .to_numpy() if their positions already match"
                )


def _plain_values(given: Any, what: str) -> Array:
    """Numbers, booleans or text, with nothing missing."""
    values = np.array(given, dtype=object if isinstance(given, list | tuple) else None)
    if values.dtype.kind in "OT":
        items = values.ravel().tolist()
        is_text = [isinstance(item, str) for item in items]
        for row, (item, text) in enumerate(zip(items, is_text, strict=True)):
            if not (text or (isinstance(item, Real | np.bool_) and item == item)):
                raise ClopValueError(f"data: {what} has a missing or unusable value, {brief(item)}, in row {row}")
        if any(is_text) and not all(is_text):
            raise ClopValueError(f"data: {what} mixes text and numbers; use one or the other")
        values = np.array(items).reshape(values.shape)
    if values.dtype.kind == "S":
        values = values.astype(str)
    if values.dtype.kind not in "biufU":
        raise ClopValueError(f"data: {what} holds {values.dtype} values; give numbers, booleans or text")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0]
        raise ClopValueError(f"data: {what} is NaN or infinite in row {row}; drop that row or give it a value")
    return values


def _single_column(labels: Array, count: int) -> Array:
    if labels.ndim != 2:
        return labels
    if labels.shape[1] == 1 or labels.shape == (1, count):
        return labels.ravel()
    if labels.dtype.kind != "U" and np.isin(labels, (-1, 0, 1)).all() and ((labels == 1).sum(axis=1) == 1).all():
        return labels.argmax(axis=1)
    raise ClopValueError(f"data: Y has shape {labels.shape}; give one label per row, or one +1 / -1 column per class")


def _one_per_row(values: Array, count: int, what: str) -> Array:
    if values.shape != (count,):
        found = f"{len(values)} values" if values.ndim == 1 else f"shape {values.shape}"
        raise ClopValueError(f"data: X has {count} rows but {what} has {found}; examples go in rows")
    return read_only(values)
