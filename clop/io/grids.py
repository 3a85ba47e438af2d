"""Rows of cells from delimited text or a spreadsheet, before anything is known about what they mean."""

import csv
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from clop.core.errors import ClopError, ClopValueError, Option, optional_module
from clop.io.files import check_unpacked_size, check_width, format_suffix

MISSING = ("", "NA", "N/A", "#N/A", "NaN", "NULL", "?", "na", "n/a", "nan", "null", "NAN", "Na")
_SEPARATORS = "\t;|, "  # of two that fit equally well, the earlier is less likely to stand inside a cell
_HEAD_LINES = 40
_HEAD_CHARACTERS = 1 << 21


def tidy(cell: str) -> str:
    """Without spaces around it, and with accents spelt one way."""
    return cell.strip() if cell.isascii() else unicodedata.normalize("NFC", cell.strip())


class Grid:
    """`head` holds the first rows that are not blank, as (line number, stripped cells)."""

    path: Path
    head: list[tuple[int, list[str]]]

    def body(self, first_line: int, width: int, as_text: Collection[int], decimal: str) -> Any:
        """A data frame of the rows from that line on, indexed by line number, with plain numbers read."""
        raise NotImplementedError


class TextGrid(Grid):
    def __init__(
        self, path: Path, text: str, separator: str | None, quote: str = '"', escape: str | None = None
    ) -> None:
        self.path, self.text, self.quote, self.escape = path, text, quote, escape
        self.is_file = escape is None and format_suffix(path) == path.suffix.lower()  # the text is what the file holds
        lines, size = [], 0
        for line in self._lines():
            size += len(line)
            lines.append(line)
            if (
                len(lines) > 100_000
                or (size > _HEAD_CHARACTERS and len(lines) > 5)
                or (len(lines) % 64 == 0 and sum(map(_has_content, lines)) > _HEAD_LINES)
            ):
                break
        if separator is not None and len(separator) != 1:
            raise ClopValueError("load_data: ", Option("sep", separator), " must be one character")
        heads = {one: self._head(lines, one) for one in separator or _SEPARATORS if separator or one in text[:size]}
        self.separator = max(heads, key=lambda one: _agreement(heads[one], one), default=",")
        if not separator and not _agreement(heads.get(self.separator, []), self.separator):
            self.separator = ","
        self.head = [(n, list(map(tidy, row))) for n, row in heads.get(self.separator) or self._head(lines, ",")]

    def _lines(self) -> Iterator[str]:
        start = 0
        while start < len(self.text):
            end = self.text.find("\n", start) + 1 or len(self.text)
            yield self.text[start:end]
            start = end

    def _rows(self, lines: Any, separator: str) -> Iterator[tuple[int, list[str]]]:
        lines = (line.strip() for line in lines) if separator == " " else lines
        reader = csv.reader(
            lines, delimiter=separator, quotechar=self.quote, escapechar=self.escape, skipinitialspace=True
        )
        line = 1
        try:
            for row in reader:
                if any(cell and not cell.isspace() for cell in row):
                    yield line, row
                line = reader.line_num + 1
        except csv.Error:  # one huge cell: this is not the separator
            return

    def _head(self, lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
        return list(islice(self._rows(lines, separator), _HEAD_LINES))

    def body(self, first_line: int, width: int, as_text: Collection[int], decimal: str) -> Any:
        import pandas as pd

        check_width(width, self.path)
        preamble = "".join(islice(self._lines(), first_line - 1))
        # pandas reads a file on several threads, but only from its path.
        if self.is_file and self.text.isascii() and self._bytes_match() and '"' not in preamble:
            source: Any = self.path
            skipped = first_line - 1
        else:
            source, skipped = io.BytesIO(self.text.encode()), 0
            source.seek(len(preamble.encode()))
        exact = {"float_precision": "round_trip"} if pd.__version__ < "3" else {}  # or it keeps 17 digits, zeros too
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    source,
                    sep=r"\s+" if self.separator == " " else self.separator,
                    header=None,
                    skiprows=skipped,
                    compression=None,
                    decimal=decimal if decimal != self.separator else ".",
                    quotechar=self.quote,
                    escapechar=self.escape,
                    converters=dict.fromkeys(
                        as_text, " {}".format
                    ),  # the space keeps a name such as NA from going missing
                    na_values=MISSING,
                    **exact,
                    keep_default_na=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    low_memory=width < 1000 and decimal == ".",  # in chunks, which is quicker for long tables
                )
        except (ValueError, IndexError) as error:
            self._require_width(first_line, width)
            raise ClopValueError(f"{self.path}: {error}") from None
        last = frame.iloc[:, -1]
        if frame.shape[1] != width or last.isna().any() or (width - 1 in as_text and (last == " ").any()):
            self._require_width(first_line, width)  # pandas fills a short row in silence
        frame.index += first_line
        return frame

    def _bytes_match(self) -> bool:
        with self.path.open("rb") as file:
            start = file.read(4096)
        return start.replace(b"\r\n", b"\n")[:2000] == self.text[:2000].encode()

    def _require_width(self, first_line: int, width: int) -> None:
        for line, row in self._rows(self._lines(), self.separator):
            if line >= first_line and len(row) != width:
                raise ClopValueError(
                    f"{self.path}, line {line}: it has {len(row)} cells where the table has {width}; look for a stray "
                    f"{self.separator!r}, a note below the table, or a file cut short"
                )


def _has_content(line: str) -> bool:
    return re.search(r"[^\s,;|]", line) is not None


def usual_width(head: list[tuple[int, list[str]]]) -> int:
    """The most frequent number of cells; of equally frequent ones, that of the later row."""
    return Counter(len(row) for _, row in reversed(head)).most_common(1)[0][0]


def _agreement(head: list[tuple[int, list[str]]], separator: str) -> float:
    """How many rows have the usual number of cells, if that is more than one. Blanks separate as a last resort."""
    if not head or (width := usual_width(head)) < 2:
        return 0
    return sum(len(row) == width for _, row in head) * (0.01 if separator == " " else 1)


class SheetGrid(Grid):
    def __init__(self, path: Path, sheet: str | int | None) -> None:
        import zipfile

        calamine, self.path = optional_module("python_calamine", "excel"), path
        try:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    check_unpacked_size(archive, path)
            book = calamine.CalamineWorkbook.from_path(str(path))
            names = book.sheet_names
            if sheet is not None:
                names = [name for i, name in enumerate(names) if str(sheet).lower() in (name.lower(), str(i))][:1]
            sheets = [found for found in map(book.get_sheet_by_name, names) if found.height]
            if len(sheets) != 1:
                raise ClopValueError(
                    f"{path}: say which sheet holds the table, with ", Option("sheet"), f"; it has {book.sheet_names}"
                )
            self.rows = sheets[0].to_python(skip_empty_area=False)
        except ClopError:
            raise
        except (calamine.CalamineError, zipfile.BadZipFile) as error:
            raise ClopValueError(f"cannot read {path} as a spreadsheet: {error}") from None
        filled = ((n, row) for n, row in enumerate(self.rows, 1) if any(cell != "" for cell in row))
        self.head = [(n, [self._text(cell) for cell in row]) for n, row in islice(filled, _HEAD_LINES)]

    def _text(self, cell: Any) -> str:
        if isinstance(cell, float) and cell.is_integer():
            return str(int(cell))
        return tidy(str(cell)) if isinstance(cell, str | int | float) else f"{DATE_MARK}{cell}"

    def body(self, first_line: int, width: int, as_text: Collection[int], decimal: str) -> Any:
        import pandas as pd

        cells = np.array(self.rows[first_line - 1 :], dtype=object)
        cells[cells == ""] = np.nan
        columns = {}
        for j, column in enumerate(cells.T):
            if j in as_text or not set(map(type, column)) <= {float, int, bool}:
                columns[j] = [self._text(cell) if cell == cell else "" for cell in column]
            else:
                columns[j] = column.astype(np.float64)
        return pd.DataFrame(columns, index=first_line + np.arange(len(cells)))


DATE_MARK = "date "  # starts the text of a spreadsheet cell that holds a date
