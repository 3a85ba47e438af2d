"""The cells of a spreadsheet."""

import re
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from clop.core.errors import ClopImportError, ClopValueError, Option, optional_module
from clop.io.delimited.cells import Cells
from clop.io.delimited.layout import HEAD_ROWS, title_count
from clop.io.files import check_unpacked_size

# As openpyxl writes it. A formula whose value is empty text has t="str".
_UNSAVED_FORMULA = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def cells_of_sheet(path: Path, sheet: str | int | None) -> Cells:
    rows = [list(map(_text, row)) for row in _values(path, sheet)]
    head = list(islice(((i, row) for i, row in enumerate(rows) if any(row)), HEAD_ROWS))
    if not head:
        raise ClopValueError(f"{path} is empty")
    first = head[title_count(head, len(rows[0]))][0]
    flat = pa.array([cell for column in zip(*rows, strict=True) for cell in column], pa.large_string())
    cells = Cells(path, flat, len(rows[0]), np.arange(first, len(rows)), lambda row: row + 1, is_sheet=True)
    return cells.without_blank_rows()


def _text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _values(path: Path, sheet: str | int | None) -> list[list[Any]]:
    calamine = optional_module("python_calamine", "excel")
    if not hasattr(calamine, "CellError"):  # older releases give #DIV/0! as an empty cell
        raise ClopImportError('this needs a newer python-calamine. In clop\'s folder, run: pip install ".[excel]"')
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_unpacked_size(archive, path)
        book = calamine.CalamineWorkbook.from_path(str(path))
        names = book.sheet_names
        if sheet is not None:
            names = [name for i, name in enumerate(names) if str(sheet).lower() in (name.lower(), str(i))][:1]
        sheets = [found for name in names if (found := book.get_sheet_by_name(name, load_merged_cells=False)).height]
        if len(sheets) != 1:
            mend = "say which sheet holds the table, with ", Option("sheet")
            raise ClopValueError(f"{path}: ", *mend, f"; it has {book.sheet_names}")
        rows = sheets[0].to_python(skip_empty_area=False, preserve_errors=True)
        _require_saved_values(path)
        return rows
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ClopValueError(f"cannot read {path} as a spreadsheet: {error}") from None


def _require_saved_values(path: Path) -> None:
    """calamine gives a formula that was never worked out as an empty cell, or leaves out a last column of them."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for content in (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/sheet")):
            if b"</f>" in content and (cell := _UNSAVED_FORMULA.search(content)):
                raise ClopValueError(
                    f"{path}: the formula in cell {cell[1].decode()} has no saved value; open the file in Excel or "
                    "LibreOffice and save it, which works the formulas out"
                )
