"""The cells of a spreadsheet."""

import re
import warnings
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from clop.core.errors import ClopValueError, Option, optional_module
from clop.io.delimited.cells import Cells
from clop.io.delimited.layout import HEAD_ROWS, title_count
from clop.io.files import check_unpacked_size

_ERROR_CELL = re.compile(rb'<(?:\w+:)?c (?=[^>]*\bt="e")[^>]*?\br="([A-Z]+)(\d+)"[^>]*>.*?<(?:\w+:)?v>([^<]*)', re.S)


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
    try:
        if is_zip := zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_unpacked_size(archive, path)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about merged cells, unused here
            book = calamine.CalamineWorkbook.from_path(str(path))
            names = book.sheet_names
            if sheet is not None:
                names = [name for i, name in enumerate(names) if str(sheet).lower() in (name.lower(), str(i))][:1]
            sheets = [found for found in map(book.get_sheet_by_name, names) if found.height]
        if len(sheets) != 1:
            mend = "say which sheet holds the table, with ", Option("sheet")
            raise ClopValueError(f"{path}: ", *mend, f"; it has {book.sheet_names}")
        rows = sheets[0].to_python(skip_empty_area=False)
        if is_zip and any("" in row for row in rows):
            _restore_errors(rows, path, book.sheet_names.index(sheets[0].name))
        return rows
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ClopValueError(f"cannot read {path} as a spreadsheet: {error}") from None


def _restore_errors(rows: list[list[Any]], path: Path, position: int) -> None:
    """calamine gives a cell such as #DIV/0! as empty, so they are looked up in an .xlsx file itself."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        link = re.findall(rb'<(?:\w+:)?sheet [^>]*?:id="([^"]+)"', archive.read("xl/workbook.xml"))[position]
        links = re.findall(rb"<Relationship [^>]*>", archive.read("xl/_rels/workbook.xml.rels"))
        (file,) = (re.findall(rb'Target="(?:/xl/)?([^"]+)"', own)[0] for own in links if b'Id="%s"' % link in own)
        content = archive.read(f"xl/{file.decode()}")
    for letters, line, error in _ERROR_CELL.findall(content) if b't="e"' in content else ():
        column = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
        rows[int(line) - 1][column - 1] = error.decode()
