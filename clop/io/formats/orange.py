"""Orange's tables: below the names a row of types and a row of flags, or else both as prefixes such as cD#."""

import re
import warnings
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from clop.core.errors import ClopWarning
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
_CLASS_FLAG = re.compile(r"c(?:[CD]#|lass\b)")
_LOOKED_AT = 1 << 20
_GAPS = ("", "?", "~", ".", "nan", "NA")


class _Header(NamedTuple):
    names: list[str]
    types: list[str]
    flags: list[str]
    separator: str
    last_line: int


def _header(request: Request) -> _Header | None:
    """Outside a .tab file, only a flagged class shows that a table is Orange's."""
    is_tab = format_suffix(request.path) == ".tab"
    if request.header is not None or not (is_tab or _CLASS_FLAG.search(request.text, 0, _LOOKED_AT)):
        return None
    separator, width, head = sniffed(request.text, request.sep)
    if not head or width < 2 or len(head[0][1]) != width:
        return None
    (first, names), *below = [(line, [*row, *[""] * width][:width]) for line, row in head[:3]]
    blank, lines = [""] * width, [line - first for line, _ in below]
    layouts = [(below[0][1], below[1][1], below[1][0])] if len(below) == 2 else []
    if is_tab and lines[:1] == [2]:  # a blank row of types
        layouts.append((blank, below[0][1], below[0][0]))
    if is_tab and lines[:2] == [1, 3]:  # a blank row of flags
        layouts.append((below[0][1], blank, below[0][0]))
    for types, flags, line in layouts:
        are_flags = all(map(_FLAGS.fullmatch, flags)) and ("" in flags or "class" in flags or "meta" in flags)
        if are_flags and all(map(_TYPE.fullmatch, types)) and (is_tab or "class" in flags):
            return _Header(names, types, flags, separator, line)
    parts = [match.groups() if (match := _PREFIX.fullmatch(name)) else ("", "", name) for name in names]
    flags, types, names = map(list, zip(*parts, strict=True))
    has_prefixes = any(kind and (is_tab or flag == "c") for flag, kind, _ in parts)
    return _Header(names, types, flags, separator, first) if has_prefixes else None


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
    if any("w" in own for own in roles):
        warnings.warn(f"{request.path} weighs its examples; here they all count alike", ClopWarning, stacklevel=3)
    if len(classes := np.flatnonzero(["c" in own for own in roles])) == 1:
        contents.target = contents.key(classes[0])
    return contents
