"""What the cells of a table mean: numbers, categories or labels. Each complaint gives the line and column."""

import copy
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from clop.core.errors import ClopValueError, Option, brief, suggestion, with_options
from clop.io.grids import DATE_MARK, MISSING, Grid, tidy
from clop.io.table_layout import find_layout, is_number, plain, shows_decimal_comma
from clop.numerics.arrays import Array

Key = str | int
_MEASUREMENT = re.compile(r"[+-]?(0|[1-9]\d{0,14})([.,]\d+)?([eE][+-]?\d+)?")


class Table:
    """A grid with its layout known. Columns in `as_text` are kept as written; the others are numbers if possible."""

    def __init__(
        self, grid: Grid, roles: Sequence[Key], header: bool | None, decimal: str | None, names: list[str] | None = None
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ClopValueError(f"load_data: decimal={decimal!r} must be '.' or ','")
        self.path, self.decimal = grid.path, decimal
        if names is None:
            layout = find_layout(grid, header, [key for key in roles if isinstance(key, str)])
            self.names, self.width, first_line = layout.names, layout.width, layout.first_line
            self.decimal = decimal or ("," if layout.decimal_comma else None)
        else:
            self.names, self.width, first_line = names, len(names), grid.head[0][0]
        as_text = {j for key in roles for j in self.find(key)[:2]}
        if not all(_MEASUREMENT.fullmatch(row[0]) for line, row in grid.head if line >= first_line):
            as_text.add(0)  # it may hold names, such as NA or 007
        frame = grid.body(first_line, self.width, as_text, self.decimal or ".")
        is_numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes.tolist()])
        texts, blank = {}, np.ones(len(frame), dtype=bool)
        for j in np.flatnonzero(~is_numeric).tolist():
            codes, distinct = frame[j].factorize()
            words = np.array([*(tidy(str(cell)) for cell in distinct), ""], dtype=object)
            texts[j], frame[j] = words[codes], np.nan
            blank &= (words == "")[codes]
        self.X = np.require(frame.to_numpy(dtype=np.float64), requirements="W")
        maybe_empty = np.flatnonzero(blank)
        kept = np.ones(len(frame), dtype=bool)
        kept[maybe_empty] = ~np.isnan(self.X[maybe_empty]).all(axis=1)
        self.lines, self.texts = frame.index.to_numpy(), texts
        if not kept.all():
            self.keep_rows(kept)
        if not len(self.X):
            raise ClopValueError(f"{self.path} has no examples")

    def find(self, key: Key) -> list[int]:
        """The columns of that name, exact or else in any letter case, or at that position."""
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            if not -self.width <= key < self.width:
                raise ClopValueError(f"{self.path} has {self.width} columns, counted from 0; there is no column {key}")
            return [int(key) % self.width]
        if self.names is None:
            raise ClopValueError(
                f"{self.path} has no header, so no column is called {brief(key)}; give its position, such as -1"
            )
        wanted = plain(str(key))
        found = [j for j, name in enumerate(self.names) if name == key] or [
            j for j, name in enumerate(self.names) if plain(name) == wanted
        ]
        if not found:
            raise ClopValueError(
                f"{self.path} has no column {brief(key)}.{suggestion(key, self.names)} Its columns: {brief(self.names)}"
            )
        return found

    def one(self, key: Key) -> int:
        found = self.find(key)
        if len(found) > 1:
            raise ClopValueError(f"{self.path}: the columns {found} are all called {key!r}; give the position of one")
        return found[0]

    def key(self, j: int) -> Key:
        """How an option would name this column."""
        return self.names[j] if self.names and self.names[j] else j

    def fault(self, row: int, j: int, *message: Any) -> ClopValueError:
        name = f" ({self.names[j]!r})" if self.names and self.names[j] else ""
        return ClopValueError(f"{self.path}, line {self.lines[row]}, column {j + 1}{name}: ", *message)

    def words(self, j: int) -> Array:
        """A column as it is written."""
        if j not in self.texts:
            return np.array(["" if np.isnan(x) else f"{x:.15g}" for x in self.X[:, j]], dtype=object)
        return self.texts[j]

    def names_in(self, j: int) -> Array:
        words = self.words(j)
        for row, word in enumerate(words):
            if word.startswith(DATE_MARK):
                raise self.fault(row, j, f"the spreadsheet has turned a name (such as MARCH1) into the {word}; mend it")
        return words

    def numbers(self, j: int) -> Array | None:
        """A column as numbers; None if it is mostly words; an error if a few of its cells are."""
        if j not in self.texts:
            return self.X[:, j]
        cells = self.texts[j]
        distinct = [cell for cell in dict.fromkeys(cells) if cell not in MISSING]
        words = {cell for cell in distinct if not is_number(cell)}
        if words:
            is_word = np.array([cell in words for cell in cells])
            if 2 * is_word.sum() > sum(cell not in MISSING for cell in cells):
                return None
            row = int(is_word.argmax())
            raise self.fault(row, j, f"{brief(cells[row])} is not a number, as the others are; mend it, or write NA")
        values = dict.fromkeys(MISSING, np.nan)
        for cell in distinct:
            try:
                values[cell] = float(self._canonical(cell))
            except ValueError as error:
                raise self.fault(list(cells).index(cell), j, f"{cell!r} ", *error.args) from None
        return np.array([values[cell] for cell in cells])

    def _canonical(self, cell: str) -> str:
        cell = re.sub(r"[\s']", "", cell.replace("\u2212", "-"))
        if "," in cell and self.decimal is None:
            if re.fullmatch(r"[+-]?\d{1,3}(,\d{3})+\.\d+|[+-]?\d{1,3}(,\d{3}){2,}", cell):
                return cell.replace(",", "")
            if (
                not any(shows_decimal_comma(other) for cells in self.texts.values() for other in cells)
                or (self.X % 1 > 0).any()
            ):
                template = "is ambiguous: say {} for a decimal comma, or {} if it marks thousands"
                raise ValueError(*with_options(template, Option("decimal", ","), Option("decimal", ".")))
            self.decimal = ","
        point, thousands = (",", ".") if self.decimal == "," else (".", ",")
        if thousands in cell and not re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(\{thousands}\d{{3}})+(\{point}\d+)?", cell):
            raise ValueError(f"does not fit the decimal mark {point!r} of the other numbers")
        if cell.count(point) > 1:
            raise ValueError("is not a number")
        return cell.replace(thousands, "").replace(point, ".")

    def levels(self, j: int) -> tuple[str, ...]:
        """A column's distinct words, which must differ by more than case or spaces."""
        cells = self.words(j)
        levels = sorted(set(cells) - set(MISSING))
        seen: dict[str, str] = {}
        for level in levels:
            if (twin := seen.setdefault(plain(level).replace(" ", ""), level)) != level:
                row = list(cells).index(min((level, twin), key=list(cells).count))
                message = f"{level!r} and {twin!r} differ only by case or spaces; spell them alike, or clearly apart"
                raise self.fault(row, j, message)
        return tuple(levels)

    def categories(self, j: int) -> tuple[Array, tuple[str, ...]]:
        """A column's codes and the words behind them."""
        code = {level: float(i) for i, level in enumerate(self.levels(j))}
        return np.array([code.get(cell, np.nan) for cell in self.words(j)]), tuple(code)

    def labels(self, j: int, what: str = "label") -> Array:
        """A column as labels: numbers if all are, whole if all are."""
        cells = self.words(j)
        known = set(cells)
        if known & set(MISSING):
            row = next(row for row, cell in enumerate(cells) if cell in MISSING)
            raise self.fault(row, j, f"the {what} is missing ({cells[row]!r}); fill it in or remove the example")
        are_numbers = 2 * sum(map(is_number, known)) > len(known) > 10 or all(map(is_number, known))
        if are_numbers and (numbers := self.numbers(j)) is not None:
            return whole_if_all_are(numbers)
        return cells.astype(f"U{max(map(len, self.levels(j)))}")

    def keep_rows(self, rows: Array) -> None:
        self.X, self.lines, self.texts = (
            self.X[rows],
            self.lines[rows],
            {j: cells[rows] for j, cells in self.texts.items()},
        )

    def of_row(self, row: int, cells: list[str]) -> "Table":
        """One row's cells as a table of one column."""
        table = copy.copy(self)
        table.names, table.texts = None, {0: np.array(cells, dtype=object)}
        table.X, table.lines = np.zeros((len(cells), 1)), np.full(len(cells), self.lines[row])
        return table

    def unused(self, taken: set[int]) -> list[int]:
        """The other columns, less those with neither a name nor a value."""
        suspects = [j for j in (0, self.width - 1) if self.names is None] + [
            j for j, n in enumerate(self.names or ()) if not n
        ]
        empty = {j for j in suspects if not self.words(j).any()}
        return [j for j in range(self.width) if j not in taken and j not in empty]


def whole_if_all_are(Y: Array) -> Array:
    return Y.astype(np.int64) if Y.dtype.kind in "fu" and (np.abs(Y) < 2**53).all() and (Y % 1 == 0).all() else Y
