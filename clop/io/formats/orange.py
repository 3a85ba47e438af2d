"""Orange's tables: below the names a row of types and a row of flags, or else both as prefixes such as cD#."""

import re
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from clop.io.contents import Contents
from clop.io.delimited.cells import split
from clop.io.delimited.layout import from_line, sniffed
from clop.io.delimited.numbers import plain_numbers
from clop.io.files import format_suffix
from clop.io.request import Request

_NUMERIC, _TEXT = ("c", "continuous", "numeric", "t", "time"), ("s", "string", "text")
_TYPE = re.compile(rf"|d|discrete|categorical|{'|'.join(_NUMERIC + _TEXT)}|\S.* .*\S", re.I)
_FLAGS = re.compile(r"((class|c|meta|m|ignore|i|weight|w|\S+=(\\ |\S)*)( +|$))*", re.I)
_PREFIX = re.compile(r"(?=[^#])([cmiw]?)([CDTS]?)#(.+)")
# What a header would hold; without it, the text is not worth a closer look.
_HINT = re.compile(r"[CDTS]#|(?<!\w)(c|d|class|continuous|discrete|numeric|categorical)(?!\w)")
_LOOKED_AT = 1 << 16
_GAPS = ("", "?", "~", ".", "nan", "NA")


class _Header(NamedTuple):
    names: list[str]
    types: list[str]
    flags: list[str]
    separator: str
    last_line: int


def _header(request: Request) -> _Header | None:
    if not _HINT.search(request.text[: _LOOKED_AT if request.path.suffix.lower() != ".tab" else None]):
        return None
    separator, width, head = sniffed(request.text, request.sep)
    if not head or width < 2 or len(head[0][1]) != width:
        return None
    (line, names), *below = [(line, [*row, *[""] * width][:width]) for line, row in head[:3]]
    if below and all(map(_TYPE.fullmatch, types := below[0][1])):
        # A table of letters may begin with c and d too.
        is_sure = format_suffix(request.path) == ".tab" or any(len(own) > 4 and " " not in own for own in types)
        line, flags = below[-1]
        if len(below) == 2 and all(map(_FLAGS.fullmatch, flags)) and (is_sure or "" in flags or "class" in flags):
            return _Header(names, types, flags, separator, line)
        if is_sure and any(own and " " not in own for own in types):  # its row of flags is blank
            return _Header(names, types, [""] * width, separator, below[0][0])
    parts = [match.groups() if (match := _PREFIX.fullmatch(name)) else ("", "", name) for name in names]
    flags, types, names = map(list, zip(*parts, strict=True))
    has_prefixes = any(kind and (flag or not name[0].isdigit()) for flag, kind, name in parts)
    return _Header(names, types, flags, separator, head[0][0]) if has_prefixes else None


def looks_like(request: Request) -> bool:
    return _header(request) is not None


def read(request: Request) -> Contents:
    names, types, flags, separator, line = cast(_Header, _header(request))
    body = from_line(request.text, line + 1, separator)
    cells = replace(split(request.path, body, separator, len(names), line + 1), names=names)
    X, is_plain = plain_numbers(cells, list(range(cells.width)))
    contents = Contents(request.path, X.T, names, declares_amounts=True, cell=cells.place)
    for j, kind in enumerate(own if " " in own else own.lower() for own in types):
        if is_plain[j] and kind in ("", *_NUMERIC):
            continue
        words = replace(cells.column(j), missing={*_GAPS} - {*kind.split()})
        if kind in ("", *_NUMERIC) and (numbers := words.numbers(surely=bool(kind))) is not None:
            X[j] = numbers
        else:
            X[j], contents.levels[j] = words.categories()
    roles = [{flag[0].lower() for flag in own.split() if "=" not in flag} for own in flags]
    contents.aside = aside = [j for j, own in enumerate(roles) if own or types[j].lower() in _TEXT]
    names_of_samples = (
        j for j in contents.aside if types[j].lower() in _TEXT and len(contents.levels[j] or ()) == len(cells)
    )
    contents.sample_names = next((cells.column(j).written for j in names_of_samples), None)
    aside += sorted({*range(cells.width)} - {*cells.filled_columns()})
    if len(classes := np.flatnonzero(["c" in own for own in roles])) == 1:
        contents.target = contents.key(classes[0])
    return contents
