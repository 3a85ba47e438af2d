"""The Broad Institute's GCT tables of expression, and the CLS files that label them."""

import re

from clop.core.errors import ClopValueError, brief
from clop.io.contents import Contents
from clop.io.delimited.cells import split
from clop.io.delimited.tables import samples_of
from clop.io.request import Request
from clop.io.words import Annotation, Words


def read(request: Request) -> Contents:
    """Version 1.2 has one column of descriptions; 1.3 says how many it has, and how many rows of annotations."""
    path, (version, sizes, table) = request.path, [*request.text.split("\n", 2), "", ""][:3]
    if not re.fullmatch(r"#1\.[23]\s*", version) or not re.fullmatch(r"\s*\d{1,9}(\s+\d{1,9}){1,3}\s*", sizes):
        raise ClopValueError(f"{path} does not begin as a GCT file does, with #1.2 or #1.3 and then its sizes")
    features, samples, *more = map(int, sizes.split())
    described, annotated = more if len(more) == 2 else (1, 0)
    is_quoted = re.search(r'(^|\t)"[^\t\n]*"(\t|$)', table, re.M) if '"' in table else None  # as by a spreadsheet
    cells = split(path, table, "\t", table.partition("\n")[0].count("\t") + 1, 3, bool(is_quoted)).with_header()
    columns = [j for j in cells.filled_columns() if j > described]
    if (len(cells) - annotated, len(columns)) != (features, samples) or not features:
        raise ClopValueError(
            f"{path} declares {features:,} features of {samples:,} samples, but holds {len(cells) - annotated:,} of "
            f"{len(columns):,}; if it is not truncated, mend its second line"
        )
    names, body = cells.names or [], cells.take(slice(annotated, None))
    contents = Contents(path, samples_of(body, columns), body.column(0).as_names(), [names[j] for j in columns])
    contents.descriptions = {names[j]: body.column(j).written for j in range(described + 1)}
    contents.cell = lambda sample, feature: body.place(feature, columns[sample])
    for row, name in enumerate(cells.column(0).written[:annotated]):
        contents.annotations[name] = cells.across(row, columns, name)
    return contents


def read_classes(request: Request) -> tuple[list[str], list[Annotation]]:
    """A CLS file: classes, or after #numeric any number of named profiles."""
    path, lines = request.path, [line.strip() for line in request.text.split("\n") if line.strip()]

    def place(sample: int) -> str:
        return f"{path}, sample {sample + 1}"

    if lines and lines[0].lower() == "#numeric":
        profiles = re.findall(r"^#\s*(.+)\n([^#]+)", "\n".join(lines[1:]), re.M)
        if profiles and len({len(values.split()) for _, values in profiles}) == 1:
            return [name for name, _ in profiles], [Words.of(name, own.split(), place) for name, own in profiles]
    if len(lines) < 3 or not re.fullmatch(r"\d{1,9}\s+\d{1,9}(\s+1)?", lines[0]) or not lines[1].startswith("#"):
        raise ClopValueError(f"{path} is not a whole CLS file: its sizes, # and the classes' names, then the labels")
    (count, classes), names, labels = map(int, lines[0].split()[:2]), lines[1][1:].split(), " ".join(lines[2:]).split()
    used = list(dict.fromkeys(labels))
    if len(labels) != count or len(names) != classes or len(used) > classes:
        held = f"{len(labels)} labels {brief(used)} and the names {brief(names)}"
        raise ClopValueError(f"{path} declares {count} samples in {classes} classes, but holds {held}")
    # A label is a class's name, or its number from 0 or 1; any other word stands for the names in turn.
    numbers = [str(number) for number in range(classes + 1)]
    if not {*used} <= {*names} and len(folded := {name.casefold(): name for name in names}) == classes:
        labels = [folded.get(label.casefold(), label) for label in labels]
        used = list(dict.fromkeys(labels))
    meaning = next(own for own in (names, numbers[:-1], numbers[1:], used) if {*used} <= {*own})
    if meaning is used and any(label in names and names.index(label) != used.index(label) for label in used):
        raise ClopValueError(f"{path}: its labels {brief(used)} are only in part the names {brief(names)}")
    return ["class"], [Words.of("class", (names[meaning.index(label)] for label in labels), place, is_category=True)]
