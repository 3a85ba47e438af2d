"""Users' own files."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError, Option, brief, suggestion
from clop.io import formats
from clop.io.challenge import Challenge, load_challenge
from clop.io.challenge_layout import PARTS, files_beside, is_challenge_zip
from clop.io.files import as_path, format_suffix, read_text, reading
from clop.io.grids import Grid, SheetGrid, TextGrid
from clop.io.table_layout import plain
from clop.io.table_roles import Parts, covariates_in, examples_in_columns, examples_in_rows
from clop.io.tables import Key, Table

_SHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_ARRAYS = (".mat", ".npz", ".npy")


def load_data(
    path: Any,
    target: Key | None = None,
    *,
    labels: Any = None,
    features_in: str = "columns",
    index: Key | bool | None = None,
    drop: Any = (),
    groups: Key | None = None,
    covariates: Any = (),
    categorical: Any = (),
    positive: Any = None,
    task: str | None = None,
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    width: int | None = None,
) -> data:
    """Data from a CSV, TSV, Excel, ARFF, LIBSVM, .mat, .npz or .npy file, or from a challenge folder.

    Columns are given by name (in any letter case) or by position from 0; -1 is the last.

    target       the column of labels; in a .mat or .npz file, the variable; with `labels`, a column of that file
    labels       a second file of labels, joined by sample name (by order if it has a single column)
    features_in  'rows' if each row is a feature and each column an example
    index        the column that names the rows; False if none does
    drop         columns to leave out; a name drops every column of that name
    groups       a column, such as the patient, whose examples are not independent; with `labels`, of that file
    covariates   columns to adjust p-values for, such as batch and age; with `labels`, of that file
    categorical  columns whose numbers are categories, covariates included
    positive, task   as for `data`
    header, sep, decimal, encoding, sheet   only where the file leaves them open; text is UTF-8 by default
    width        the number of features of a LIBSVM file, if its last ones are all zero

    Text files may be compressed (.gz, .bz2, .xz, .zip). A challenge's folder or zip gives its training part, and one
    of its .data files that part.
    """
    path, drop, categorical = as_path(path), _listed(drop), _listed(categorical)
    if features_in not in ("columns", "rows"):
        raise ClopValueError(f"load_data: features_in={brief(features_in)} must be 'columns' or 'rows'")
    covariates = {key: _is_among(key, categorical) for key in _listed(covariates)}  # whether each is a category
    own_target, own_groups, own_covariates = (None, None, {}) if labels is not None else (target, groups, covariates)
    if labels is not None or features_in == "rows":
        categorical = [key for key in categorical if not _is_among(key, covariates)]
    suffix, transposed = format_suffix(path), features_in == "rows"
    grid: Grid | None = None
    names = None
    with reading(path):
        path.stat()
        if part := _challenge_part(path):
            parts = Parts(part.X, part.Y)
        elif suffix in _ARRAYS:
            parts = formats.read_arrays(path, own_target, transposed)
        elif suffix in _SHEETS:
            grid = SheetGrid(path, sheet)
        elif suffix == ".arff":
            arff = formats.Arff(path, read_text(path, encoding))
            own_target = -1 if own_target is None and labels is None else own_target
            if arff.is_sparse:
                parts = arff.sparse_parts(-1 if own_target is None else own_target)
            else:
                grid, names, categorical = arff.grid(), arff.names, [*categorical, *arff.nominal]
        elif formats.looks_like_libsvm(text := read_text(path, encoding)) or suffix in (".libsvm", ".svm", ".svmlight"):
            parts = formats.read_libsvm(path, text, width)
        else:
            grid = TextGrid(path, text, sep)
    if grid is None and (drop or own_covariates or index not in (None, False) or own_groups is not None):
        raise ClopValueError(
            f"load_data: drop, index, groups and covariates are for tables, not for {path}; use d[rows, columns]"
        )
    if grid is not None:
        keys = (index, *drop) if transposed else (index, own_target, own_groups, *own_covariates, *drop)
        if header is None and transposed and labels is not None:
            header = True  # it names the samples, by which the labels are joined
        table = Table(grid, [key for key in keys if key is not None and key is not False], header, decimal, names)
        if transposed:
            parts = examples_in_columns(table, own_target, index, own_groups, drop, own_covariates)
        else:
            parts, categorical = (
                examples_in_rows(table, own_target, index, own_groups, drop, categorical, list(own_covariates)),
                [],
            )
    if labels is not None:
        parts = _with_labels(parts, path, as_path(labels), target, groups, covariates, encoding)
    return _as_data(parts, path, categorical, positive, task)


def _listed(given: Any) -> list[Any]:
    return [] if given is None else [given] if isinstance(given, str | int) else list(given)


def _is_among(key: Key, keys: Any) -> bool:
    return plain(str(key)) in {plain(str(other)) for other in keys}


def _challenge_part(path: Path) -> data | None:
    if path.is_dir() or path.suffix.lower() == ".param" or is_challenge_zip(path):
        return load_challenge(path).train
    name, _, part = path.stem.lower().rpartition("_")
    if path.suffix.lower() == ".data" and part in PARTS and (files := files_beside(name, path.parent)):
        return getattr(Challenge(files), part)
    return None


def _with_labels(
    parts: Parts,
    path: Path,
    source: Path,
    target: Key | None,
    groups: Key | None,
    covariates: dict[Key, bool],
    encoding: Any,
) -> Parts:
    with reading(source):
        is_sheet = format_suffix(source) in _SHEETS
        grid = SheetGrid(source, None) if is_sheet else TextGrid(source, read_text(source, encoding), None)
    rows, keys = parts.X.shape[0], [key for key in (target, groups, *covariates) if key is not None]
    # Read whole, first row included: the join, or the count, says whether that row is a header.
    has_header = any(isinstance(key, str) for key in keys)
    table = Table(grid, keys, has_header, None)
    columns = table.unused(set())
    others = [j for j in columns if all(j != table.one(key) for key in keys)]
    if len(columns) == 1 or not others:
        extra = len(table.X) - rows
        may_be_header = extra == 1 and not has_header
        if extra and (not may_be_header or (words := table.words(columns[0]))[0] in words[1:]):
            raise ClopValueError(f"{source} has {len(table.X)} labels for the {rows} examples of {path}")
        order = np.arange(extra, len(table.X))
    else:
        if parts.sample_names is None:
            mend = "say which column has them, with ", Option("index")
            raise ClopValueError(f"{path} has no sample names to join {source} by; ", *mend)
        samples = [plain(name) for name in parts.sample_names]
        key = max(others, key=lambda j: len({*map(plain, table.words(j))} & {*samples}))
        listed = [plain(name) for name in table.words(key)]
        times, row_of = Counter(listed), {name: row for row, name in enumerate(listed)}
        for name, written in zip(samples, parts.sample_names, strict=True):
            if times[name] != 1:
                hint = suggestion(written, table.words(key)) if not times[name] else ""
                raise ClopValueError(
                    f"{source} lists the sample {written!r} of {path} {times[name]} times; it must once.{hint}"
                )
        order, others = np.array([row_of[name] for name in samples]), [j for j in others if j != key]
    if target is None and len(others) != 1:
        mend = "say which holds the labels, with ", Option("target")
        raise ClopValueError(f"{source} has several columns, {brief(grid.head[0][1])}; ", *mend)
    table.keep_rows(order)
    grouping = None if groups is None else table.labels(table.one(groups))
    adjusting = covariates_in(table, list(covariates), {table.one(key) for key in covariates if covariates[key]})
    Y = table.labels(others[0] if target is None else table.one(target))
    return replace(parts, Y=Y, groups=grouping, covariates=adjusting)


def _as_data(parts: Parts, path: Path, categorical: list[Any], positive: Any, task: str | None) -> data:
    Y = parts.Y
    if isinstance(positive, str) and Y is not None:  # as typed on a command line, or in another letter case
        typed = plain(positive).lstrip("+")
        positive = next((label for label in np.unique(Y).tolist() if plain(str(label)) == typed), positive)
    try:
        keywords = {"sample_names": parts.sample_names, "groups": parts.groups, "positive": positive, "task": task}
        d = data(
            parts.X,
            Y,
            parts.feature_names,
            covariates=parts.covariates or None,
            categorical=categorical or None,
            **keywords,
        )
    except ClopValueError as error:
        raise ClopValueError(f"{path}: ", *error.args) from None
    return d.derive(d.X, replace(d.columns, levels=d.columns.levels | parts.levels)) if parts.levels else d
