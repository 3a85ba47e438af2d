"""Orange's tables: below the names a row of types and a row of flags, or else both as prefixes such as cD#."""

import re
from dataclasses import replace

import numpy as np

from clop.io.contents import Contents
from clop.io.delimited.cells import split
from clop.io.delimited.numbers import plain_numbers
from clop.io.request import Request

_NUMERIC, _TEXT = ("c", "continuous", "numeric", "t", "time"), ("s", "string", "text")
_TYPE = re.compile(rf"|d|discrete|categorical|{'|'.join(_NUMERIC + _TEXT)}|\S.* .*\S", re.I)
_FLAGS = re.compile(r"((class|c|meta|m|ignore|i|weight|w|\S+=(\\ |\S)*)( +|$))*", re.I)
_PREFIX = re.compile(r"(?=[^#])([cmiw]?)([CDTS]?)#(.+)")
_GAPS = ("", "?", "~", ".", "nan", "NA")


def _head(text: str) -> tuple[str, list[list[str]]]:
    end = -1
    for _ in range(3):
        end = text.find("\n", end + 1) % (len(text) + 1)
    lines = text[:end].split("\n")
    separator = "\t" if "\t" in lines[0] else ","
    return separator, [[cell.strip() for cell in line.split(separator)] for line in lines]


def _has_three_rows(head: list[list[str]]) -> bool:
    if len(head) < 3 or len(head[0]) < 2 or not len(head[0]) >= max(map(len, head[1:])):
        return False
    _, types, flags = head
    # A table of letters may begin with c and d, but it has no empty flags.
    is_declared = any(types) and (any(len(cell) > 1 for cell in flags) or "" in flags or len(flags) < len(types))
    is_declared &= any(flags) or any(cell and " " not in cell for cell in types)
    return is_declared and all(map(_TYPE.fullmatch, types)) and all(map(_FLAGS.fullmatch, flags))


def looks_like(text: str) -> bool:
    head = _head(text)[1]
    return _has_three_rows(head) or any(re.match(r"[cmiw][CDTS]#|[CD]#\D", name) for name in head[0])


def read(request: Request) -> Contents:
    separator, head = _head(request.text)
    if rows := 3 * _has_three_rows(head):
        names, types, flags = ([*row, *[""] * (len(head[0]) - len(row))] for row in head)
    else:
        parts = [match.groups() if (match := _PREFIX.fullmatch(name)) else ("", "", name) for name in head[0]]
        flags, types, names = map(list, zip(*parts, strict=True))
    body = "".join(request.text.split("\n", rows or 1)[rows or 1 :])
    cells = replace(split(request.path, body, separator, len(names), (rows or 1) + 1), names=names)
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
    contents.aside = [j for j, own in enumerate(roles) if own or types[j].lower() in _TEXT]
    names_of_samples = (j for j in contents.aside if types[j].lower() in _TEXT and len(contents.levels[j] or ()) == len(cells))
    contents.sample_names = next((cells.column(j).written for j in names_of_samples), None)
    if len(classes := np.flatnonzero(["c" in own for own in roles])) == 1:
        contents.target = contents.key(classes[0])
    return contents
