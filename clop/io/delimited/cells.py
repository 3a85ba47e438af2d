"""A table's cells as they are written. Arrow splits the whole text into them, once."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from clop.core.errors import ClopValueError
from clop.io.contents import find, find_one
from clop.io.files import check_width
from clop.io.request import Key
from clop.io.spelling import tidy
from clop.io.words import Words, require_no_formula_errors
from clop.numerics.arrays import Array

_MANY_WORDS, _UNTIDY = 200, r"[^!-&(-~]"  # `tidy` changes no word of ASCII without blanks or single quotes
_BLOCK_BYTES = 1 << 20
_BLOCK_ROWS = 200  # at least, since each block costs an array per column


@dataclass(frozen=True, eq=False)
class Cells:
    path: Path
    flat: pa.Array  # column after column
    width: int
    rows: Array  # those in use
    line_of: Callable[[int], int]  # of any row; it may be slow
    names: list[str] | None = None
    decimal: str | None = None
    day_first: bool | None = None
    is_sheet: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Any) -> Cells:
        return replace(self, rows=self.rows[rows])

    def with_header(self) -> Cells:
        if len(self) < 2:
            raise ClopValueError(f"{self.path} has a header and no examples")
        require_no_formula_errors(names := self.row(0), lambda j: self.place(0, j))
        return replace(self, names=names, rows=self.rows[1:])

    def block(self, columns: Any) -> pa.Array:
        """Those columns, one after another."""
        starts = np.asarray(columns, dtype=np.int64) * (len(self.flat) // self.width)
        if len(starts) == 1 and self.rows[-1] - self.rows[0] == len(self) - 1 and (np.diff(self.rows) == 1).all():
            return self.flat.slice(starts[0] + self.rows[0], len(self))
        return self.flat.take((starts[:, None] + self.rows).ravel())

    def row(self, row: int, columns: Any = None) -> list[str]:
        return list(
            map(tidy, self.take([row]).block(np.arange(self.width) if columns is None else columns).to_pylist())
        )

    def column(self, j: int) -> Words:
        encoded = self.block([j]).dictionary_encode()
        codes, distinct = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
        if len(distinct) < _MANY_WORDS or pc.any(pc.match_substring_regex(encoded.dictionary, _UNTIDY)).as_py():
            tidied = Words.of(j, map(tidy, distinct), str)
            codes, distinct = tidied.codes[codes], tidied.distinct
        return Words(self.key(j), codes, distinct, lambda row: self.place(row, j), self.decimal, self.day_first)

    def across(self, row: int, columns: list[int], name: Key) -> Words:
        return Words.of(name, self.row(row, columns), lambda i: self.place(row, columns[i]))

    def key(self, j: int) -> Key:
        """How an option would name this column."""
        return self.names[j] if self.names and self.names[j] else j

    def place(self, row: int, j: int) -> str:
        name = f" ({self.names[j]!r})" if self.names and self.names[j] else ""
        return f"{self.path}, line {self.line_of(self.rows[row])}, column {j + 1}{name}"

    def find(self, keys: Sequence[Key]) -> set[int]:
        return {j for key in keys for j in find(key, self.names, self.width, self.path)}

    def one(self, key: Key) -> int:
        return find_one(key, self.names, self.width, self.path)

    def are_blank(self, columns: Any) -> Array:
        """[column, row]"""
        lengths = pc.binary_length(pc.utf8_trim_whitespace(self.block(columns)))
        return lengths.to_numpy().reshape(-1, len(self)) == 0

    def without_blank_rows(self) -> Cells:
        suspects = np.flatnonzero(self.are_blank([0, self.width - 1]).all(axis=0))
        blank = suspects[self.take(suspects).are_blank(range(self.width)).all(axis=0)] if len(suspects) else suspects
        if len(blank) == len(self):
            raise ClopValueError(f"{self.path} is empty")
        return self.take(np.delete(np.arange(len(self)), blank))

    def filled_columns(self) -> list[int]:
        """All but those with neither a name nor a value."""
        suspects = [j for j, word in enumerate(self.names or self.row(0)) if not word]
        blank = {j for j in suspects if self.are_blank([j]).all()}
        return [j for j in range(self.width) if j not in blank]


def split(path: Path, text: str, separator: str, width: int, first_line: int = 1, has_quoting: bool = True) -> Cells:
    """Every row that is not blank must have that many cells."""
    check_width(width, path)
    names, raw, is_quoted = list(map(str, range(width))), text.encode(), has_quoting and '"' in text

    def lines(fits: bool) -> Iterator[tuple[int, list[str]]]:
        """Only for messages, since Arrow does not count lines."""
        for line, row in numbered_rows(io.StringIO(text), separator):
            if (len(row) == width) == fits and (fits or any(map(str.strip, row))):
                yield first_line - 1 + line, row

    block_size = min(max(_BLOCK_BYTES, 8 * _BLOCK_ROWS * width), 1 << 30)
    kind = pa.string() if len(raw) < 1 << 30 else pa.large_string()
    parsing = {"delimiter": separator, "newlines_in_values": is_quoted, "quote_char": is_quoted and '"'}
    parsing["invalid_row_handler"] = lambda row: "error" if row.text.strip(f"{separator} \t\n") else "skip"
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(raw),
            pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
            pyarrow.csv.ParseOptions(**parsing),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, kind), check_utf8=False),
        )
    except pa.ArrowInvalid:
        for line, row in lines(fits=False):
            raise ClopValueError(
                f"{path}, line {line}: it has {len(row)} cells where the table has {width}; look for a stray "
                f"{separator!r} or quote, a note below the table, or a file cut short"
            ) from None
        cause = "has a quote that is never closed, or a row of over a megabyte" if text.strip() else "has no table"
        raise ClopValueError(f"{path} {cause}") from None
    if not len(table):
        raise ClopValueError(f"{path} has no table")
    flat = pa.concat_arrays([chunk for column in table.itercolumns() for chunk in column.chunks])
    line_of = lambda row: next(islice(lines(fits=True), row, None), (first_line + row,))[0]  # noqa: E731
    cells = Cells(path, flat, width, np.arange(len(table)), line_of)
    if is_quoted and holds(flat, b"\n"):
        _require_no_swallowed_rows(cells, separator)
    return cells.without_blank_rows()


def numbered_rows(lines: Any, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader, line = csv.reader(lines, delimiter=separator), 1
    try:
        for row in reader:
            if row:
                yield line, row
            line = reader.line_num + 1
    except csv.Error:  # a huge cell, as when this is not the separator
        return


def holds(cells: pa.Array, character: bytes) -> bool:
    """Whether any cell may; many times quicker than a search cell by cell."""
    content = cells.buffers()[2]
    return content is not None and bool((np.frombuffer(content, np.uint8) == ord(character)).any())


def _require_no_swallowed_rows(cells: Cells, separator: str) -> None:
    """A cell may have several lines, but not a row's worth of separators for each."""
    for place in np.flatnonzero(pc.match_substring(cells.flat, "\n")).tolist():
        cell = cells.flat[place].as_py().strip("\n")
        breaks = sum(map(bool, cell.split("\n")[1:]))
        if breaks and cell.count(separator) == breaks * (cells.width - 1):
            j, row = divmod(place, len(cells))
            raise ClopValueError(
                f"{cells.place(row, j)}: a stray quote makes the next rows part of this cell; remove it"
            )
