"""Formats whose libraries give data frames: Parquet and AnnData."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from clop.core.annotated import matrix_of
from clop.core.errors import ClopError, ClopValueError, Option, optional_module
from clop.core.matrix_input import from_frame
from clop.core.row_input import as_days
from clop.io.contents import Contents, example_place
from clop.io.request import Request
from clop.io.words import Annotation, Numbers, Words
from clop.numerics.arrays import require_memory

_EXACT = 2**53  # larger whole numbers are codes, which a float would change


def read_parquet(request: Request) -> Contents:
    path = request.path
    try:
        parts = pyarrow.parquet.ParquetDataset(path)  # a file, or a folder of them
        size = sum(own.metadata.num_rows * own.metadata.num_columns for own in parts.fragments)
        require_memory(4 * size, f"{path}", "Give fewer rows.")
        table = parts.read()
        frame = table.to_pandas(date_as_object=False, integer_object_nulls=True)
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise ClopValueError(f"cannot read {path} as a Parquet file: {error}") from None
    # Arrow restores only categories of text.
    described = (table.schema.pandas_metadata or {}).get("columns", ())
    categories = {own["name"] for own in described if own["pandas_type"] == "categorical"}
    frame, unread = frame.astype(dict.fromkeys(categories & {*frame.columns}, "category")), {*request.drop}
    dates = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind == "M"]
    for j, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind != "f":
            is_nested = name in table.column_names and pa.types.is_nested(table.schema.field(name).type)
            if is_nested and name not in unread:
                raise ClopValueError(
                    f"{path}: the column {name!r} holds lists or records; say ", Option("drop", [name])
                )
            frame.isetitem(j, np.nan if is_nested else _plain(frame.iloc[:, j]))
    X, levels = from_frame(frame)
    contents = Contents(path, X, list(map(str, frame.columns)), levels=levels, declares_roles=False, declares_text=True)
    contents.dates = dates
    contents.texts = [j for j in levels if frame.dtypes.iloc[j] != "category"]
    if frame.index.name is not None or not np.array_equal(frame.index, np.arange(len(frame))):
        contents.sample_names = list(map(str, frame.index))
        name = str(frame.index.name or "index")
        contents.annotations[name] = Words.of(name, contents.sample_names, example_place(path, name))
    return contents


def _plain(column: Any) -> Any:
    """Dates and durations as days, and long whole numbers as text."""
    import pandas as pd

    if column.dtype.kind in "mM":
        return as_days(column) if column.dtype.kind == "M" else column / pd.Timedelta(days=1)
    is_whole = pd.api.types.infer_dtype(column) == "integer"
    if is_whole and (column.dropna().abs() >= _EXACT).any():
        return column.astype(object).map(str, na_action="ignore")
    return column


def read_h5ad(request: Request) -> Contents:
    anndata, path = optional_module("anndata", "anndata"), request.path
    try:
        with warnings.catch_warnings(action="ignore"):  # about old layouts and repeated names, which it reads well
            table = anndata.read_h5ad(path)
            X, genes = matrix_of(table, request.layer)
    except ClopError, MemoryError:
        raise
    except Exception as error:  # h5py and anndata fail in many ways on a damaged file
        raise ClopValueError(f"cannot read {path} as an AnnData file: {error}") from None
    contents = Contents(path, X, list(genes.index), list(table.obs_names))
    contents.annotations = {str(name): _annotation(path, str(name), column) for name, column in table.obs.items()}
    contents.descriptions = {str(name): column.astype(str).to_numpy() for name, column in genes.items()}
    return contents


def _annotation(path: Path, name: str, column: Any) -> Annotation:
    are_dates = column.dtype.kind == "M"
    place, column = example_place(path, name), column if column.dtype == "category" else _plain(column)
    if np.asarray(column).dtype.kind in "biuf" and column.dtype != "category":
        return Numbers(name, np.asarray(column), place, are_dates=are_dates)
    if column.dtype.kind in "biuf":  # with gaps
        return Numbers(name, column.to_numpy(float, na_value=np.nan), place)
    words = np.where(column.isna(), "", column.astype(object).map(str))
    return Words.of(name, words.tolist(), place, missing=("",), is_category=True)
