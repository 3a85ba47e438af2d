"""From a text's first lines: its separator, where its table starts, and whether that has a header."""

import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from clop.core.errors import ClopValueError, Option, with_options
from clop.io.delimited.cells import Cells, numbered_rows, split
from clop.io.spelling import MISSING_NUMBER, is_number, plain

Head = list[tuple[int, list[str]]]  # the first rows that are not blank, with their line numbers
HEAD_ROWS = 40
_HEAD_CHARACTERS = 1 << 18
_SEPARATORS = "\t;|, "  # of two that fit equally well, the earlier is less likely to stand inside a cell
_LOOKED_AT = 100  # columns at each end; a wide table shows its nature there


def sniffed(text: str, separator: str | None = None, has_short_rows: bool = False) -> tuple[str, int, Head]:
    """The separator, the table's width, and its first rows."""
    start = _first_lines(text)
    heads = {one: _head(start, one) for one in separator or [one for one in _SEPARATORS if one in start]}
    fitting = [one for one in heads if _agreement(heads[one], one)]
    separator = separator or max(fitting, key=lambda one: _agreement(heads[one], one), default=",")
    if not (head := heads.get(separator) or _head(start, separator)):
        return separator, 0, head
    width = _usual_width(head)[0]
    titles = title_count(head, width)
    if has_short_rows:  # the header may then be longer than most rows
        titles = next((i for i in range(titles) if len(head[i][1]) > width), titles)
        width = max(width, len(head[titles][1]))
    return separator, width, head[titles:]


def cells_of_text(path: Path, text: str, separator: str | None) -> Cells:
    if separator is not None and (len(separator) != 1 or separator in '"\r\n' or not separator.isascii()):
        raise ClopValueError("load_data: ", Option("sep", separator), " must be one plain character")
    separator, width, head = sniffed(text, separator)
    if not head:
        raise ClopValueError(f"{path} is empty")
    (line, first), *below = head
    text = from_line(text, line, separator)
    if len(first) == width - 1 and below:
        # Either the rows end with a separator, or the header leaves out the column of row names, as R writes it.
        is_trailing = not re.search(rf"[^{re.escape(separator)} \n] *$", text.partition("\n")[2], re.M)
        text = text.replace("\n", f"{separator}\n", 1) if is_trailing else f'""{separator}{text}'
    elif len(first) > width and not any(first[width:]):
        text = re.sub(rf"( *{re.escape(separator)}){{{len(first) - width}}} *\n", "\n", text, count=1)
    return split(path, text, separator, width, line)


def from_line(text: str, line: int, separator: str) -> str:
    return _without_padding(text if line == 1 else "".join(text.split("\n", line - 1)[line - 1 :]), separator)


def with_full_rows(text: str, separator: str, width: int) -> str:
    """With the empty cells that were left off the ends of rows. A last line alone may be a file cut short."""
    lines, rows = text.split("\n"), numbered_rows(io.StringIO(text), separator)
    short = {line: width - len(row) for line, row in rows if len(row) < width and "\n" not in "".join(row)}
    for line, lacking in short.items() if short.keys() != {len(lines)} else ():
        lines[line - 1] += separator * lacking
    return "\n".join(lines)


def _usual_width(head: Head) -> tuple[int, int]:
    """And how many rows have it. Of equally usual ones, that of the later row."""
    return Counter(len(row) for _, row in reversed(head)).most_common(1)[0] if head else (0, 0)


def _first_lines(text: str) -> str:
    end = len(text) - len(text.lstrip()) + _HEAD_CHARACTERS
    for _ in range(6):  # however long they are
        end = text.find("\n", end) + 1 or len(text)
    return text[:end]


def _without_padding(text: str, separator: str) -> str:
    """Runs of blanks separate once, and a quote after spaces still opens a cell."""
    if separator == " ":
        return re.sub(r'("[^"\n]*")|^ +| +(?= |$)', r"\1", text.replace("\t", " "), flags=re.M)
    is_padded = '"' in text and ' "' in text
    return re.sub(rf'("[^"]*")|(?<![^\n{re.escape(separator)}]) +(?=")', r"\1", text) if is_padded else text


def _head(start: str, separator: str) -> Head:
    lines = (_without_padding(line, separator) for line in io.StringIO(start))
    rows = ((line, list(map(str.strip, row))) for line, row in numbered_rows(lines, separator))
    return list(islice(((line, row) for line, row in rows if any(row)), HEAD_ROWS))


def _agreement(head: Head, separator: str) -> float:
    """How many rows have the usual number of cells, if it is over one. Blanks are a last resort, but for numbers."""
    width, times = _usual_width(head)
    are_numbers = separator == " " and bool(head) and all(is_number(cell) and cell[-1] != "," for cell in head[-1][1])
    return (width > 1) * times * (0.01 if separator == " " and not are_numbers else 1)


def title_count(head: Head, width: int) -> int:
    """The rows above the table. One that could be an example is a title only if a header follows."""
    rows = [row for _, row in head]
    most = max(sum(map(bool, row)) for row in rows if len(row) == width)
    full = next(i for i, row in enumerate(rows) if len(row) == width and 2 * sum(map(bool, row)) > most)
    new_words = [
        not is_number(word) and all(row[j] != word for row in rows[full + 1 :] if len(row) == width)
        for j, word in enumerate(rows[full][:_LOOKED_AT])
    ]
    header_follows = 2 * sum(new_words) > len(new_words)
    for i, row in enumerate(rows[:full]):
        cells = [cell for cell in row if cell]
        is_lone_remark = cells == row[:1] and not is_number(cells[0]) and (width > 2 or row[0].count(" ") > 0)
        is_header = i == full - 1 and len(row) == width - 1 and len(cells) > 2
        is_title = is_lone_remark or (header_follows and not is_header)
        if not (is_title or row[0].startswith(("#", "%", "!"))):
            return i
    return full


def with_names(cells: Cells, header: bool | None, expected: Collection[str]) -> Cells:
    """With its first row as the names, if that is what it is. `expected` are names that a header would hold."""
    if header is None and expected and {*map(plain, expected)} & {*map(plain, cells.row(0))}:
        header = True
    return cells.with_header() if (_is_header(cells) if header is None else header) else cells


def _is_header(cells: Cells) -> bool:
    columns = sorted({*range(cells.width)[:_LOOKED_AT], *range(cells.width)[-_LOOKED_AT:]})
    first, *below = (cells.row(row, columns) for row in range(min(len(cells), HEAD_ROWS)))
    if not below:
        return not any(map(is_number, first))
    known = [[word for word in words if word not in MISSING_NUMBER] for words in zip(*below, strict=True)]
    numeric = [j for j, words in enumerate(known) if 2 * sum(map(is_number, words)) > len(words)]
    repeating = [j for j, words in enumerate(known) if j not in numeric and len(set(words)) < len(words)]
    above_numbers = [j for j in numeric if first[j] not in MISSING_NUMBER]
    words = [j for j in above_numbers if not is_number(first[j])]
    new_words = [j for j in repeating if first[j] not in MISSING_NUMBER and first[j] not in known[j]]
    tops = [first[j] for j in above_numbers[: _LOOKED_AT // 2]]
    is_counting = len(tops) > 2 and tops == [str(i + (tops[0] == "1")) for i in range(len(tops))]
    has_empty_corner = not first[0] and all(first[1:])

    if words and (2 * len(words) > len(above_numbers) or new_words):
        return True
    if new_words == repeating and (not numeric or len(repeating) > 2):
        return True
    if has_empty_corner and (is_counting or (0 not in numeric and len(set(known[0])) == len(below))):
        return True
    if not (words or is_counting or (new_words and new_words == repeating)):
        return False
    j = (words or new_words or above_numbers)[0]
    advice = with_options("say {} or {}", Option("header", True), Option("header", False))
    doubt = f"{cells.place(0, columns[j])}: {first[j]!r} may be a column's name or an example's value; "
    raise ClopValueError(doubt, *advice)
