"""Orange's tables: below the names a row of types and a row of flags, or else both as prefixes such as cD#."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from clop.core.errors import ClopValueError
from clop.io.contents import Contents
from clop.io.delimited.cells import Cells, split
from clop.io.delimited.layout import Head, from_line, sniffed, with_full_rows
from clop.io.delimited.numbers import plain_numbers
from clop.io.files import format_suffix
from clop.io.request import Key, Request
from clop.io.spelling import NOT_AVAILABLE, SHEET_ERROR, is_number
from clop.io.words import require_no_formula_errors

_NUMERIC, _TEXT = ("c", "continuous", "numeric", "t", "time"), ("s", "string", "text")
_TYPE = re.compile(rf"|d|discrete|categorical|{'|'.join(_NUMERIC + _TEXT)}|\S.* .*\S", re.I)
_FLAGS = re.compile(r"((class|c|meta|m|ignore|i|weight|w|\S+=(\\ |\S)*)( +|$))*", re.I)
_PREFIX = re.compile(r"(?!#|.# )([cmiw]?)([CDTS]?)#(.+)")  # "c# skills" has none
_HINT = re.compile(r"c(?:[CD]#|lass\b|ontinuous\b|\b(?<!\wc))")  # spares most plain tables a closer look
_LOOKED_AT = 1 << 20
_GAPS = ("", "?", "~", ".", "nan", "NA", *NOT_AVAILABLE)


class _Header(NamedTuple):
    names: list[str]
    types: list[str]
    flags: list[str]
    last_line: int


def _header(head: Head, is_tab: bool) -> _Header | None:
    """Outside a .tab file, only a flagged class or a declared number shows that a table is Orange's."""
    if not head or (width := len(head[0][1])) < 2:
        return None
    (first, names), *below = [(line, [*row, *[""] * width][:width]) for line, row in head[:4]]
    blank, lines, rows = [""] * width, [line - first for line, _ in below], [row for _, row in below]
    layouts = [(rows[0], rows[1], 2)] if len(rows) > 1 else []  # the types, the flags, and how many of `rows` they are
    if lines[:1] == [2]:
        layouts.append((blank, rows[0], 1))
    if lines[:2] == [1, 3]:
        layouts.append((rows[0], blank, 1))
    for types, flags, count in layouts:
        has_class = any("class" in own.split() for own in flags)
        has_number = any(kind in _NUMERIC and is_number(row[j]) for row in rows[count:] for j, kind in enumerate(types))
        are_flags = all(map(_FLAGS.fullmatch, flags)) and ("" in flags or has_class or "meta" in flags)
        if are_flags and all(map(_TYPE.fullmatch, types)) and (is_tab or has_number or has_class):
            return _Header(names, types, flags, below[count - 1][0])
    parts = [match.groups() if (match := _PREFIX.fullmatch(name)) else ("", "", name) for name in names]
    flags, types, names = map(list, zip(*parts, strict=True))
    has_prefixes = any(flag == "c" or (is_tab and (flag or kind)) for flag, kind, _ in parts)
    return _Header(names, types, flags, first) if has_prefixes else None


def _header_of_text(request: Request) -> tuple[_Header, str] | None:
    """And the separator."""
    text, is_tab = request.text, format_suffix(request.path) == ".tab"
    if request.header is not None or not (is_tab or _HINT.search(text, 0, _LOOKED_AT)):
        return None
    separator, _, head = sniffed(text, request.sep or ("\t" if is_tab and "\t" in text else None), has_short_rows=True)
    return (header, separator) if (header := _header(head, is_tab)) else None


def looks_like(request: Request) -> bool:
    return _header_of_text(request) is not None


def read(request: Request) -> Contents:
    header, separator = cast(tuple[_Header, str], _header_of_text(request))
    width, line = len(header.names), header.last_line + 1
    body = from_line(request.text, line, separator)
    try:
        cells = split(request.path, body, separator, width, line)
    except ClopValueError:
        if separator == " ":  # blanks do not show which cell is empty
            raise
        cells = split(request.path, with_full_rows(body, separator, width), separator, width, line)
    return _contents(cells, header, request.drop)


def read_sheet(cells: Cells, drop: Sequence[Key]) -> Contents | None:
    """None if it has no header of Orange's."""
    head = [(cells.line_of(row), cells.row(i)) for i, row in enumerate(cells.rows[:4].tolist())]
    if (header := _header(head, is_tab=False)) is None:
        return None
    if not len(body := cells.take(slice(sum(line <= header.last_line for line, _ in head), None))):
        raise ClopValueError(f"{cells.path} has a header and no examples")
    return _contents(body, header, drop)


def _contents(body: Cells, header: _Header, drop: Sequence[Key]) -> Contents:
    names, types, flags, _ = header
    cells = replace(body, names=names)
    require_no_formula_errors(names, lambda j: f"{cells.path}, the name of column {j + 1}")
    dropped = cells.find(drop)
    X, is_plain = plain_numbers(cells, list(range(cells.width)))
    contents = Contents(cells.path, X.T, names, declares_amounts=True, cell=cells.place)
    for j, kind in enumerate(own if " " in own else own.lower() for own in types):
        if is_plain[j] and kind in ("", *_NUMERIC):
            continue
        words = replace(cells.column(j), missing={*_GAPS} - {*kind.split()})
        if j in dropped:
            words = replace(words, missing={*words.missing, *filter(SHEET_ERROR.fullmatch, words.distinct)})
        if kind in ("", *_NUMERIC) and (numbers := words.numbers(surely=bool(kind))) is not None:
            X[j], contents.dates = numbers, [*contents.dates, *[j] * words.are_dates]
        else:
            X[j], contents.levels[j] = words.categories()
            listed = (
                {value.replace("\\ ", " ") for value in re.split(r"(?<!\\) +", kind)} if " " in kind else {*words.known}
            )
            for word in (word for word in words.known if word not in listed):
                raise words.fault(word, f"is not one of the declared values, {kind}")
            contents.texts = [*contents.texts, *[j] * (not kind)]
    roles = [{flag[0].lower() for flag in own.split() if "=" not in flag} for own in flags]
    contents.aside = aside = [j for j, own in enumerate(roles) if own or types[j].lower() in _TEXT]
    names_of_samples = (
        j for j in contents.aside if types[j].lower() in _TEXT and len(contents.levels[j] or ()) == len(cells)
    )
    contents.sample_names = next((cells.column(j).written for j in names_of_samples), None)
    aside += sorted({*range(cells.width)} - {*cells.filled_columns()})
    contents.weights = [contents.key(j) for j, own in enumerate(roles) if "w" in own]
    if len(classes := np.flatnonzero(["c" in own for own in roles])) == 1:
        contents.target, contents.declares_amounts = contents.key(classes[0]), bool(types[classes[0]])
    return contents
