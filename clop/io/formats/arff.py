"""ARFF, by Weka's rules. The libraries that read it refuse repeated names, or strings, or sparse rows."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.core.errors import ClopValueError, brief
from clop.io.contents import Contents, example_place
from clop.io.request import Request
from clop.io.words import Numbers
from clop.numerics.arrays import Array, Matrix, blocks, require_memory

# Commas and blanks both separate. A lone quote is a token too, so that it can be complained of.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%'"]+|['"]""")
_NOT_PLAIN = re.compile(r"""['"%{}]""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"}
_DATE_FIELDS |= {"HH": "%H", "H": "%H", "hh": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p", "Z": "%z"}

Line = tuple[int, list[str]]


class _Attribute(NamedTuple):
    name: str
    kind: str  # numeric, nominal, string or date
    codes: dict[str, int]  # of the declared values, or of the strings and dates met so far
    date_format: str | None = None

    def value_of(self, token: str) -> float:
        """Only a bare ? is missing."""
        if token == "?":
            return np.nan
        if self.kind == "numeric":
            return float(_unquoted(token))
        word = _unquoted(token)
        return self.codes[word] if self.kind == "nominal" else self.codes.setdefault(word, len(self.codes))


def read(request: Request) -> Contents:
    path, lines = request.path, _lines(request.path, request.text)
    attributes = list(_attributes(path, lines))
    if not (rows := list(lines)):
        raise ClopValueError(f"{path} has no examples")
    weights = np.array([_weight_taken_from(path, row) for row in rows])
    X: Matrix = (_sparse if any(tokens[0] == "{" for _, tokens in rows) else _dense)(path, rows, attributes)
    dates = [j for j, attribute in enumerate(attributes) if attribute.kind == "date"]
    for j in dates:
        held, chosen = (X.data, X.indices == j) if sparse.issparse(X) else (X, np.s_[:, j])
        held[chosen] = np.append(_days(path, attributes[j]), np.nan)[np.nan_to_num(held[chosen], nan=-1).astype(int)]
    contents = Contents(path, X, [attribute.name for attribute in attributes], target=-1, declares_amounts=True)
    contents.levels = {j: tuple(own.codes) for j, own in enumerate(attributes) if own.kind in ("nominal", "string")}
    contents.texts = [j for j, attribute in enumerate(attributes) if attribute.kind == "string"]
    contents.dates = dates
    contents.cell = lambda row, j: f"{path}, line {rows[row][0]}, {attributes[j].name!r}"
    if (weights != 1).any():
        contents.weights = [name := "instance weight"]
        contents.annotations[name] = Numbers(name, weights, example_place(path, "weight"))
    return contents


def _lines(path: Path, text: str) -> Iterator[Line]:
    for number, line in enumerate(text.split("\n"), 1):
        if not _NOT_PLAIN.search(line):
            tokens = line.replace(",", " ").split()
        else:
            tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
            if ("'" in tokens or '"' in tokens) and not line.lstrip().lower().startswith("@relation"):
                raise ClopValueError(f"{path}, line {number}: a quote is not closed")
        if tokens:
            yield number, tokens


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return (
        re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1]) if "\\" in token else token[1:-1]
    )


def _attributes(path: Path, lines: Iterator[Line]) -> Iterator[_Attribute]:
    """Takes the lines up to @data."""
    count = 0
    for number, (keyword, *tokens) in lines:
        if keyword.lower() == "@data" and count:
            return
        if keyword.lower() == "@relation":
            continue
        if keyword.lower() != "@attribute" or len(tokens) < 2:
            raise ClopValueError(
                f"{path}, line {number}: expected @attribute with a name and a type, not {brief(keyword)}"
            )
        (name, kind, *rest), count = tokens, count + 1
        name, kind = _unquoted(name), kind.lower()
        if kind == "{" and "}" in rest:
            values = dict.fromkeys(map(_unquoted, rest[: rest.index("}")]))
            yield _Attribute(name, "nominal", {value: code for code, value in enumerate(values)})
        elif re.match(r"(numeric|real|integer)\b", kind):
            yield _Attribute(name, "numeric", {})
        elif kind in ("string", "date"):
            yield _Attribute(name, kind, {}, _unquoted(rest[0]) if rest else None)
        else:
            problem = (
                "its list of values is not closed" if kind == "{" else f"clop does not read the type {brief(kind)}"
            )
            raise ClopValueError(f"{path}, line {number}, {name!r}: {problem}")
    raise ClopValueError(f"{path} lacks its @attribute lines or its @data line; is it truncated?")


def _weight_taken_from(path: Path, row: Line) -> float:
    number, tokens = row
    if len(tokens) < 4 or tokens[-1] != "}" or tokens[-3] != "{":
        return 1.0
    try:
        return float(tokens[-2])
    except ValueError:
        raise ClopValueError(f"{path}, line {number}: the weight {brief(tokens[-2])} is not a number") from None
    finally:
        del tokens[-3:]


def _value(path: Path, number: int, attribute: _Attribute, token: str) -> float:
    try:
        return attribute.value_of(token)
    except KeyError, ValueError:
        declared = f"one of {brief(list(attribute.codes))}" if attribute.kind == "nominal" else "a number"
        raise ClopValueError(f"{path}, line {number}, {attribute.name!r}: {brief(token)} is not {declared}") from None


def _require_width(path: Path, row: Line, width: int) -> None:
    if len(row[1]) != width:
        raise ClopValueError(
            f"{path}, line {row[0]}: it has {len(row[1])} values for {width} attributes; ? marks a gap"
        )


def _dense(path: Path, rows: list[Line], attributes: list[_Attribute]) -> Array:
    for row in rows:
        _require_width(path, row, len(attributes))
    require_memory(3 * len(rows) * len(attributes), f"{path}", "Write it as sparse ARFF.")
    tokens, X = np.array([own for _, own in rows], dtype=object), np.empty((len(rows), len(attributes)))
    numeric = np.flatnonzero([attribute.kind == "numeric" for attribute in attributes])
    others = np.setdiff1d(np.arange(len(attributes)), numeric).tolist()
    for some in (numeric[part] for part in blocks(len(numeric), len(rows), 1 << 16)):
        try:
            X[:, some] = np.where(tokens[:, some] == "?", np.nan, tokens[:, some])
        except ValueError:  # a quoted number, or a fault
            others += some.tolist()
    for j in others:
        first_lines = dict(zip(tokens[::-1, j].tolist(), (number for number, _ in reversed(rows)), strict=True))
        value = {token: _value(path, number, attributes[j], token) for token, number in reversed(first_lines.items())}
        X[:, j] = [value[token] for token in tokens[:, j].tolist()]
    return X


def _sparse(path: Path, rows: list[Line], attributes: list[_Attribute]) -> sparse.csr_array:
    """In rows such as {3 1.5, 7 yes}, an absent nominal value is the first one declared."""
    columns, values, starts = list[int](), list[float](), [0]
    for attribute in attributes:
        if attribute.kind == "string":
            attribute.codes[""] = 0
    for number, tokens in rows:
        if tokens[0] != "{":
            _require_width(path, (number, tokens), len(attributes))
            own, words = list(range(len(tokens))), tokens
        else:
            own = [int(token) if token.isdecimal() and len(token) < 10 else -1 for token in tokens[1:-1:2]]
            words, are_known = tokens[2:-1:2], not own or 0 <= min(own) <= max(own) < len(attributes)
            if tokens[-1] != "}" or len(tokens) % 2 or len(set(own)) < len(own) or not are_known:
                raise ClopValueError(f"{path}, line {number}: expected {{index value, ...}}, with each attribute once")
        columns += own
        values += [_value(path, number, attributes[j], word) for j, word in zip(own, words, strict=True)]
        starts.append(len(columns))
    return sparse.csr_array((np.array(values, dtype=np.float64), columns, starts), shape=(len(rows), len(attributes)))


def _days(path: Path, attribute: _Attribute) -> Array:
    def moment(word: str) -> datetime:
        if attribute.date_format is None:
            return datetime.fromisoformat(word)
        pattern = re.sub(r"'([^']*)'|([A-Za-z])\2*", lambda m: m[1] or _DATE_FIELDS[m[0]], attribute.date_format)
        return datetime.strptime(word, pattern)

    try:
        return np.array(
            [own.replace(tzinfo=own.tzinfo or UTC).timestamp() / 86_400 for own in map(moment, attribute.codes)]
        )
    except KeyError, ValueError, re.error:
        dates, form = brief(list(attribute.codes)), attribute.date_format or "ISO 8601"
        raise ClopValueError(f"{path}, {attribute.name!r}: cannot read {dates} as dates in {form!r}") from None
