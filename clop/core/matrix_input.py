"""From whatever the user gave as X to a matrix of numbers that nobody else can change."""

from typing import Any

import numpy as np
from scipy import sparse

from clop.core.columns import Columns
from clop.core.errors import ClopTypeError, ClopValueError, Option, brief
from clop.numerics.arrays import Array, Matrix
from clop.numerics.lazy_matrix import is_mapped

Levels = dict[int, tuple[str, ...] | None]
_FEW_CODES = 10


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "to_numpy")


def read_matrix(X: Any, feature_names: Any, categorical: Any) -> tuple[Matrix, Columns]:
    levels: Levels = {}
    numbered = is_frame(X) and list(X.columns) == list(range(X.shape[1]))
    dtypes = X.dtypes.to_numpy() if is_frame(X) and hasattr(X, "index") else None
    if is_frame(X):
        if feature_names is None and not numbered:
            feature_names = X.columns
        X, levels = from_frame(X)
    elif sparse.issparse(X):
        X = _from_sparse(X)
    else:
        X, levels = _from_array(X, text_is_declared=categorical is not None)
    if 0 in X.shape:
        raise ClopValueError(f"data: X is empty ({X.shape[0]} rows, {X.shape[1]} columns)")
    names = None
    if feature_names is not None:
        names = np.array([str(name) for name in feature_names], dtype=object)
        if len(names) != X.shape[1]:
            raise ClopValueError(f"data: X has {X.shape[1]} columns but feature_names has {len(names)}")
    columns = Columns(
        X.shape[1], names, levels, numbers=np.arange(X.shape[1]) if numbered and names is None else None, dtypes=dtypes
    )
    declared = _declared(categorical, columns).tolist()
    if dtypes is not None and categorical is not False:
        for j in (j for j in levels.keys() - declared if dtypes[j] != "category"):
            _require_no_measurements(levels[j] or (), X.shape[0], columns.labels(np.array([j]))[0])
    for j in declared:
        levels.setdefault(j, None)
    return X, columns


def _require_no_measurements(words: tuple[str, ...], rows: int, name: str) -> None:
    """Numbers that hardly repeat are no categories, though a stray word has made them text."""
    import pandas as pd

    is_number = pd.to_numeric(pd.Series(words, dtype=object), errors="coerce").notna().to_numpy()
    if 2 * is_number.sum() > max(len(words), rows, _FEW_CODES):
        others = "" if is_number.all() else f", and also {brief(words[is_number.argmin()])}"
        raise ClopValueError(
            f"data: column {name!r} holds many different numbers as text{others}; convert it with pandas.to_numeric, "
            "or make it a pandas category"
        )


def _declared(categorical: Any, columns: Columns) -> Array:
    if categorical is None or isinstance(categorical, bool):
        return np.arange(columns.width if categorical else 0)
    items = [categorical] if isinstance(categorical, str | int) else list(categorical)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != columns.width:
            raise ClopValueError(f"data: X has {columns.width} columns but categorical has {len(items)} flags")
        return np.flatnonzero(items)
    return columns.find(items, "data(categorical=...)")


def _check_layout(X: Any) -> None:
    if X.ndim != 2:
        if X.ndim == 1 and not X.shape[0]:
            raise ClopValueError("data: X is empty")
        hint = "; for a single feature use X.reshape(-1, 1)" if X.ndim == 1 else ""
        raise ClopValueError(f"data: X must be a table with examples in rows, but its shape is {X.shape}{hint}")
    if X.dtype.kind not in "biufOUST":
        raise ClopTypeError(f"data: X holds {X.dtype} values; give real numbers")


def _from_sparse(X: Any) -> Matrix:
    _check_layout(X)
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    if max(X.nnz, *X.shape) < 2**31:
        X.indices, X.indptr = X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int32, copy=False)
    return X


def _from_array(given: Any, text_is_declared: bool) -> tuple[Array, Levels]:
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        raise ClopTypeError(f"data: X is the text {brief(str(given))}; to read a file, use load_data(path)")
    if np.ma.isMaskedArray(given):
        given = np.ma.filled(given.astype(np.float64), np.nan)
    try:
        X = np.asarray(given)
    except ValueError:
        raise ClopValueError("data: the rows of X are not all of the same length") from None
    _check_layout(X)
    if X.dtype.kind in "biuf":  # even a read-only array may be a view of a frame that changes
        return (X.view() if is_mapped(X) else X.astype(np.float64, order="C")), {}
    import pandas as pd

    X, levels = from_frame(pd.DataFrame(np.array(given, dtype=object)).infer_objects(), has_types=False)
    if levels and not text_is_declared:
        j = min(levels)
        raise ClopValueError(
            f"data: column {j} of X holds text, {brief(levels[j])}; give numbers, or declare ",
            Option("categorical", [j]),
        )
    return X, levels


def from_frame(frame: Any, has_types: bool = True) -> tuple[Matrix, Levels]:
    """If it `has_types`, a column of text holds categories, even if they are written as digits."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame({j: frame[name].to_numpy() for j, name in enumerate(frame.columns)})
    dtypes = frame.dtypes.tolist()
    if dtypes and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return _from_sparse(frame.sparse.to_coo()), {}
    numeric = np.array([dtype.kind in "biuf" for dtype in dtypes], dtype=bool)
    if numeric.all():
        return np.array(frame.to_numpy(dtype=np.float64, na_value=np.nan), order="C"), {}
    X = np.empty(frame.shape)
    X[:, numeric] = frame.iloc[:, numeric].to_numpy(dtype=np.float64, na_value=np.nan)
    levels: Levels = {}
    for j in np.flatnonzero(~numeric).tolist():
        column, name = frame.iloc[:, j], frame.columns[j]
        if column.dtype.kind in "mMc":
            raise ClopTypeError(f"data: column {name!r} holds {column.dtype} values; convert it to numbers or drop it")
        known = column.notna().to_numpy()
        values = column[known].astype(object)
        numbers = pd.to_numeric(values, errors="coerce")
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        is_text = has_types and pd.api.types.infer_dtype(values) == "string"
        X[:, j] = np.nan
        if numbers.notna().all() and not is_text and not (declared and (numbers.astype(float).abs() >= 2**53).any()):
            X[known, j] = numbers.to_numpy(dtype=np.float64)
            if declared:
                levels[j] = None
        elif not (declared or is_text) and numbers.notna().mean() > 0.5:
            raise ClopValueError(
                f"data: column {name!r} is mostly numbers but also holds {brief(values[numbers.isna()].iloc[0])}; "
                "mend that cell, or make the column a pandas category"
            )
        else:
            texts, X[known, j] = np.unique(values.to_numpy().astype(str), return_inverse=True)
            levels[j] = tuple(texts.tolist())
    return X, levels
