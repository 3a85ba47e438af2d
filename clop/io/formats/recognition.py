"""Which format a file is in, which reader that has, and which options it takes."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from clop.core.errors import ClopValueError, Option
from clop.io.challenge import Challenge, load_challenge
from clop.io.challenge_layout import PARTS, files_beside, is_challenge_zip
from clop.io.contents import Contents, example_place
from clop.io.delimited.cells import Cells
from clop.io.delimited.layout import cells_of_text, with_names
from clop.io.delimited.sheets import cells_of_sheet
from clop.io.delimited.tables import read_table
from clop.io.files import first_bytes, format_suffix
from clop.io.formats import arff, arrays, frames, gct, geo, libsvm, matrix_market, orange
from clop.io.formats.unread import refuse_if_known
from clop.io.request import Request
from clop.io.words import Annotation, Numbers

_SHEET_ENDINGS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_SPECIAL_OPTIONS = ("header", "sep", "decimal", "encoding", "sheet", "layer", "width", "first_index")


class Format(NamedTuple):
    name: str
    read: Callable[[Request], Contents]
    options: tuple[str, ...] = ()  # of the special ones
    features_in: str | None = "columns"  # None if the user says
    has_one_target: bool = False

    def require_fitting(self, request: Request) -> None:
        names = ["features_in"] * (self.features_in not in (None, request.features_in)) + [
            "target"
        ] * self.has_one_target
        for name in (*names, *_SPECIAL_OPTIONS):
            if (value := getattr(request, name)) is not None and name not in self.options:
                useless = Option(name, value), " has no use; leave it out"
                raise ClopValueError(f"{request.path} is {self.name}, for which ", *useless)


def _cells(request: Request) -> Cells:
    if format_suffix(request.path) in _SHEET_ENDINGS:
        return cells_of_sheet(request.path, request.sheet)
    return cells_of_text(request.path, request.text, request.sep)


def _orange_sheet(cells: Cells, request: Request) -> Contents | None:
    if not cells.is_sheet or request.header is not None or (contents := orange.read_sheet(cells, request.drop)) is None:
        return None
    _ORANGE._replace(options=("sheet",)).require_fitting(request)
    return contents


def _read_table(request: Request) -> Contents:
    cells = _cells(request)
    return _orange_sheet(cells, request) or read_table(cells, request)


def _read_challenge(request: Request) -> Contents:
    path = request.path
    name, _, part = path.stem.lower().rpartition("_")
    is_part = path.suffix.lower() == ".data"
    d = getattr(Challenge(files_beside(name, path.parent) or {}), part) if is_part else load_challenge(path).train
    if d.Y is None:
        return Contents(path, d.X)
    return Contents(
        path, d.X, annotations={"label": Numbers("label", d.Y, example_place(path, "label"))}, target="label"
    )


def _is_challenge(path: Path) -> bool:
    name, _, part = path.stem.lower().rpartition("_")
    if path.suffix.lower() == ".data" and part in PARTS and files_beside(name, path.parent):
        return True
    return path.is_dir() or path.suffix.lower() == ".param" or is_challenge_zip(path)


_TABLE = ("header", "decimal")
_TEXT = Format("delimited text", _read_table, (*_TABLE, "sep", "encoding"), None)
_SHEET = _TEXT._replace(name="a spreadsheet", options=(*_TABLE, "sheet"))
_CHALLENGE = Format("challenge data", _read_challenge, has_one_target=True)
_TENX = Format("10x Genomics data", matrix_market.read_10x, ("encoding",), "rows")
_MATRIX_MARKET = Format("a MatrixMarket file", matrix_market.read, (), None)
_PARQUET = Format("a Parquet file", frames.read_parquet)
_ANNDATA = Format("an AnnData file", frames.read_h5ad, ("layer",))
_ARRAYS = Format("a file of arrays", arrays.read, (), None)
_ARFF = Format("an ARFF file", arff.read, ("encoding",))
_LIBSVM = Format("a LIBSVM file", libsvm.read, ("encoding", "width", "first_index"), has_one_target=True)
_ORANGE = Format("an Orange table", orange.read, ("encoding", "sep"))
_GCT = Format("a GCT file", gct.read, ("encoding",), "rows")
_SERIES = Format("a GEO series matrix", geo.read_series_matrix, ("encoding",), "rows")
_SOFT = Format("a GEO SOFT file", geo.read_soft, ("encoding",), "rows")

_BY_ENDING = dict.fromkeys(_SHEET_ENDINGS, _SHEET) | dict.fromkeys((".mat", ".npz", ".npy"), _ARRAYS)
_BY_ENDING |= dict.fromkeys((".libsvm", ".svm", ".svmlight"), _LIBSVM)
_BY_ENDING |= {".arff": _ARFF, ".gct": _GCT, ".soft": _SOFT, ".h5ad": _ANNDATA, ".parquet": _PARQUET}
_BY_START = {
    rb"PAR1[\0-\x1f]": _PARQUET,
    rb"(?i)%%MatrixMarket": _MATRIX_MARKET,
    rb"MATLAB \d\.\d MAT|\x93NUMPY": _ARRAYS,
    rb"(?i)(\s*%.*\n)*\s*@relation\b": _ARFF,
    rb"#1\.[23]\s": _GCT,
    rb"\"?!S(eries|ample)_": _SERIES,
    rb"\^(DATABASE|DATASET|SERIES|SAMPLE|PLATFORM) ?=": _SOFT,
}


def format_of(request: Request) -> Format:
    """By its first bytes, else by its name, else by its first lines."""
    path = request.path
    path.stat()
    if matrix_market.files_of_10x(path):
        return _TENX
    if path.is_dir() and (path.suffix.lower() == ".parquet" or any(path.glob("*.parquet"))):
        return _PARQUET
    refuse_if_known(path, b"")
    if _is_challenge(path):
        return _CHALLENGE
    start = first_bytes(path).removeprefix(b"\xef\xbb\xbf")
    if found := next((kind for pattern, kind in _BY_START.items() if re.match(pattern, start)), None):
        return found
    if (found := _BY_ENDING.get(format_suffix(path))) not in (_ANNDATA, _SHEET) and not start.startswith(b"PK"):
        refuse_if_known(path, start)
    if found:
        return found
    return _LIBSVM if libsvm.looks_like(request.text) else _ORANGE if orange.looks_like(request) else _TEXT


class LabelColumns(NamedTuple):
    names: list[str] | None
    columns: list[Annotation]
    weights: tuple[int, ...] = ()  # the columns that are declared as such


def annotation_columns(request: Request, expected_names: list[str]) -> LabelColumns:
    """Of a file of labels. Unless it shows an expected name, its first row is left as a row."""
    if format_suffix(request.path) == ".cls":
        return LabelColumns(*gct.read_classes(request))
    kind = format_of(request)
    if kind.read is _TEXT.read:
        cells = _cells(request)
        if contents := _orange_sheet(cells, request):
            return _all_columns(contents)
        has_names = any(len(cells.column(j).distinct) == len(cells) for j in range(cells.width))
        if kind is _TEXT and not (has_names or expected_names) and not re.search(r"[,;|\t]", request.text):
            cells = cells_of_text(request.path, request.text, ",")  # its blanks stand within the labels
        cells = with_names(cells, None, expected_names) if expected_names else cells
        return LabelColumns(cells.names, [cells.column(j) for j in range(cells.width)])
    if kind in (_PARQUET, _ORANGE, _ARFF):
        return _all_columns(kind.read(request))
    raise ClopValueError(f"{request.path} is {kind.name}; a file of labels must be a table or a CLS file")


def _all_columns(contents: Contents) -> LabelColumns:
    columns = [*map(contents.column, range(contents.X.shape[1])), *contents.annotations.values()]
    weights = tuple(j for j, column in enumerate(columns) if column.name in contents.weights)
    return LabelColumns([str(column.name) for column in columns], columns, weights)
