"""The Gene Expression Omnibus's series matrices, and its SOFT files of data sets (GDS) and of series (GSE)."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from clop.core.errors import ClopValueError, brief
from clop.io.contents import Contents
from clop.io.delimited.cells import Cells, numbered_rows, split
from clop.io.delimited.tables import samples_of
from clop.io.request import Key, Request
from clop.io.words import Annotation, Words
from clop.numerics.arrays import require_memory

Fields = list[tuple[str, str]]  # of one sample, in the order of the file


def _table(path: Path, text: str, kind: str, start: int = 0, end: int | None = None) -> Cells:
    opening = re.compile(rf'^"?!{kind}_table_begin.*\n', re.M | re.I).search(text, start, end or len(text))
    closing = opening and re.compile(f"!(?i:{kind}_table_end)").search(text, opening.end(), end or len(text))
    if opening is None or closing is None:
        raise ClopValueError(f"{path} lacks the line !{kind}_table_{'end; is it truncated?' if opening else 'begin'}")
    body = text[opening.end() : closing.start()].rstrip('"')
    if body.strip().count("\n") < 1:
        raise ClopValueError(f"{path} describes samples but holds no values; GEO has those as supplementary files")
    width, line = body.partition("\n")[0].count("\t") + 1, 1 if start else text.count("\n", 0, opening.end()) + 1
    return split(path, body, "\t", width, line).with_header()


def _contents(cells: Cells, columns: list[int], fields: list[Fields]) -> Contents:
    names = cells.names or []
    contents = Contents(cells.path, samples_of(cells, columns), cells.column(0).written, [names[j] for j in columns])
    described = sorted(set(range(cells.width)) - set(columns))
    contents.descriptions = {names[j]: cells.column(j).written for j in described}
    contents.annotations = _annotations(cells.path, contents.sample_names, fields)
    contents.cell = lambda sample, feature: cells.place(feature, columns[sample])
    return contents


def _annotations(path: Path, samples: list[str], fields: list[Fields]) -> dict[Key, Annotation]:
    """A characteristic such as 'tissue: liver' goes by its own key, in whichever line a sample has it."""
    found: dict[str, list[str]] = defaultdict(lambda: [""] * len(samples))
    for sample, own in enumerate(fields):
        for name, value in own:
            if name.startswith("characteristics") and ":" in value:
                key, _, value = value.partition(":")
                name = key.strip() + name.removeprefix("characteristics").removesuffix("_ch1")
            if value := value.strip():
                found[name][sample] = f"{found[name][sample]}; {value}".removeprefix("; ")

    def place(name: str, sample: int) -> str:
        return f"{path}, {samples[sample]}, {name!r}"

    return {name: Words.of(name, own, partial(place, name)) for name, own in found.items()}


def read_series_matrix(request: Request) -> Contents:
    cells = _table(request.path, request.text, "series_matrix")
    columns, preamble = (
        cells.filled_columns()[1:],
        request.text[: request.text.lower().find("!series_matrix_table_begin")],
    )
    lines = re.findall(r'^"?!Sample_.*', preamble, re.M)
    rows = [row for line in lines for _, row in numbered_rows([line], "\t")]
    for row in (row for row in rows if any(row[cells.width :]) or len(row) < len(columns) + 1):
        raise ClopValueError(f"{request.path}: its line {row[0]} has {len(row) - 1} values for {len(columns)} samples")
    return _contents(cells, columns, [[(row[0].removeprefix("!Sample_"), row[j]) for row in rows] for j in columns])


def _entities(text: str, kind: str) -> Iterator[tuple[str, int, int]]:
    """The name, start and end of each ^KIND = name."""
    for match in re.finditer(rf"\n\^{kind} ?= *(.*)", f"\n{text}"):
        end = text.find("\n^", match.end() - 1)
        yield match[1].strip(), match.start(), len(text) if end < 0 else end


def _fields(text: str, prefix: str) -> Fields:
    return re.findall(rf"^!{prefix}_(\S+) = ?(.*)", text, re.M | re.I)


def read_soft(request: Request) -> Contents:
    path, text = request.path, request.text
    if samples := list(_entities(text, "SAMPLE")):
        return _family(path, text, samples)
    cells, fields = _table(path, text, "dataset"), defaultdict(list)
    for _, start, end in _entities(text, "SUBSET"):
        subset = dict(_fields(text[start:end], "subset"))
        for sample in subset.get("sample_id", "").split(","):
            fields[sample.strip()].append((subset.get("type", "subset").strip(), subset.get("description", "")))
    names = cells.names or []
    columns = [j for j, name in enumerate(names) if re.fullmatch(r"GSM\d+", name)]
    return _contents(cells, columns, [fields[names[j]] for j in columns])


def _family(path: Path, text: str, samples: list[tuple[str, int, int]]) -> Contents:
    """Each sample has a table of its own."""
    names = [name for name, _, _ in samples]
    fields = [_fields(re.split("(?i)!sample_table_begin", text[start:end])[0], "sample") for _, start, end in samples]
    if len(platforms := _distinct(dict(own).get("platform_id", "").strip() for own in fields)) > 1:
        raise ClopValueError(f"{path} holds several platforms, {brief(platforms)}; use the series matrix of one")
    place_of: dict[str, int] = {}
    found = []
    for _, start, end in samples:
        cells = _table(path, text, "sample", start, end)
        probes = cells.column(cells.one("ID_REF")).written.tolist()
        if len({*probes}) < len(probes):
            raise ClopValueError(f"{path}: a sample lists an ID_REF twice, so its values cannot be lined up")
        places = np.array([place_of.setdefault(probe, len(place_of)) for probe in probes])
        found.append((places, samples_of(cells, [cells.one("VALUE")])[0]))
    require_memory(len(samples) * len(place_of), f"{path}", "Use its series matrix.")
    X = np.full((len(samples), len(place_of)), np.nan)
    for row, (places, values) in zip(X, found, strict=True):
        row[places] = values
    return Contents(path, X, list(place_of), names, annotations=_annotations(path, names, fields), descriptions={})


def _distinct(words: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(words))
