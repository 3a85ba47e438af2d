"""Where a table starts, whether its first row is a header, and how it writes its numbers."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

from clop.core.errors import ClopValueError, Option, with_options
from clop.io.grids import MISSING, Grid, usual_width

_NUMBER = re.compile(
    r"[+\-\u2212]?((\d{1,3}([ '\xa0\u202f]\d{3})+|\d)[\d.,]*|[.,]\d+)([eE][+-]?\d+)?|[+-]?[iI]nf(inity)?", re.ASCII
)
_DECIMAL_COMMA = re.compile(
    r"[+\-\u2212]?(0?,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,})|\d+,\d+[eE][+-]?\d+|\d{1,3}(\.\d{3})+,\d+)"
)
_LOOKED_AT = 200  # columns; a wide table shows its nature in the first and last few


class Layout(NamedTuple):
    names: list[str] | None
    first_line: int
    width: int
    decimal_comma: bool


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def shows_decimal_comma(cell: str) -> bool:
    """Whether its comma cannot be a thousands separator."""
    return _DECIMAL_COMMA.fullmatch(cell) is not None


def plain(name: str) -> str:
    """A name as it is compared: without case, or runs of spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def find_layout(grid: Grid, header: bool | None, expected_names: Collection[str]) -> Layout:
    if not grid.head:
        raise ClopValueError(f"{grid.path} is empty")
    width, rows = usual_width(grid.head), list(grid.head)
    filled = max(sum(map(bool, row)) for _, row in rows)
    while len(rows) > 1 and _is_title(rows[0][1], rows[1][1], width, filled):
        rows.pop(0)
    (line, first), below = rows[0], [row for _, row in rows[1:] if len(row) == width]
    if len(first) == width - 1 and below:
        # Either the rows end with a separator, or the header leaves out the column of row names, as R writes it.
        first = [*first, ""] if not any(row[-1] for row in below) else ["", *first]
    elif len(first) > width and not any(first[width:]):
        first = first[:width]
    if len(first) != width:
        raise ClopValueError(f"{grid.path}, line {line}: it has {len(first)} cells where the table has {width}")
    columns = range(width) if width <= _LOOKED_AT else [*range(_LOOKED_AT - 10), *range(width - 10, width)]
    if header is None:
        header = bool({*map(plain, expected_names)} & {*map(plain, first)}) or _is_header(
            grid, line, first, below, columns
        )
    if header and len(rows) == 1:
        raise ClopValueError(f"{grid.path} has a header and no examples")
    comma = any(shows_decimal_comma(row[j]) for row in (below if header else [first, *below]) for j in columns)
    return Layout(first if header else None, rows[bool(header)][0], width, comma)


def _is_title(row: list[str], following: list[str], width: int, filled: int) -> bool:
    cells = [cell for cell in row if cell]
    if len(row) == width and (2 * len(cells) > filled or (width == 2 and not row[0]) or is_number(cells[0])):
        return False
    if len(row) == width - 1 and 2 * len(cells) >= filled and not cells[0].startswith("#"):
        return not any(map(is_number, following)) and len(following) == width and len(cells) < 3
    return len(cells) < filled - 1 or not any(map(is_number, cells))


def _is_header(grid: Grid, line: int, first: list[str], below: list[list[str]], columns: Collection[int]) -> bool:
    known = {j: [row[j] for row in below if row[j] not in MISSING] for j in columns}
    numeric = [j for j in columns if known[j] and 2 * sum(map(is_number, known[j])) > len(known[j])]
    repeating = [j for j in columns if j not in numeric and len(set(known[j])) < len(known[j])]
    new_word = [j for j in repeating if first[j] not in MISSING and first[j] not in known[j]]
    named = [j for j in numeric if first[j] not in MISSING]
    words = [j for j in named if not is_number(first[j])]
    counting = len(named) > 2 and all(first[j] == str(int(first[named[0]] == "1") + i) for i, j in enumerate(named))
    if not below:
        return not any(map(is_number, first))
    if words and (2 * len(words) > len(named) or new_word or len(words) == len(named)):
        return True
    if len(new_word) == len(repeating) and (not numeric or len(repeating) > 2):
        return True
    if (
        not first[0]
        and all(first[1:])
        and (counting or len(set(known[0])) == len(below))
        and (counting or 0 not in numeric)
    ):
        return True
    if not (words or counting or (new_word and len(new_word) == len(repeating))):
        return False
    j = (words or new_word or named)[0]
    doubt = f"{first[j]!r} may be a column's name or an example's value; "
    advice = with_options("say {} or {}", Option("header", True), Option("header", False))
    raise ClopValueError(f"{grid.path}, line {line}, column {j + 1}: ", doubt, *advice)
