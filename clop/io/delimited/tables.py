"""From cells to examples, which stand in the rows or in the columns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from clop.core.errors import ClopValueError, Option, with_options
from clop.core.matrix_input import Levels
from clop.core.model import Model
from clop.io.contents import Contents, find, find_one
from clop.io.delimited.cells import Cells, holds
from clop.io.delimited.layout import with_names
from clop.io.delimited.numbers import plain_numbers, warn_of_merged_codes, with_decimal_mark
from clop.io.identifiers import is_called_like_an_identifier
from clop.io.request import Request
from clop.io.spelling import MISSING, is_date, is_number, plain, shown_day_order
from clop.io.words import FEW_LEVELS, Annotation, Numbers, Words, complete_rows
from clop.numerics.arrays import Array


def read_table(cells: Cells, request: Request) -> Contents:
    in_rows = request.features_in != "rows"
    keys = (request.index, *request.drop, *request.roles * in_rows)
    expected = [key for key in keys if isinstance(key, str)]
    if in_rows and (needed := _needed_names(request.model)) and needed <= {*map(plain, cells.row(0))}:
        expected += needed
    cells = with_names(cells, request.header, expected)
    _require_no_dates_among(cells.names or [], cells, lambda j: f"{cells.path}, column {j + 1}")
    return _examples_in_rows(cells, request) if in_rows else _examples_in_columns(cells, request)


def _examples_in_rows(cells: Cells, request: Request) -> Contents:
    roles = {key: cells.one(key) for key in (*request.roles, request.index_key) if key is not None}
    taken, declared = {*roles.values(), *cells.find(request.drop)}, cells.find(request.categorical)
    if request.target is not None:  # first, since a row of notes or totals has no label
        labels = [("label", _amounts_or_words(cells, roles[request.target]))]
        cells = cells.take(complete_rows(labels, len(cells), request.drop_incomplete))
    columns = [j for j in cells.filled_columns() if j not in taken]
    as_words: dict[int, Collection[str]] = dict.fromkeys(declared, ())
    as_numbers: Collection[int] = ()
    if request.model is not None:
        columns, known_words, as_numbers = _as_the_model_has_them(cells, columns, request.model)
        as_words = {j: () for j in declared if j not in as_numbers} | known_words
    cells = with_decimal_mark(cells, [j for j in columns if j not in as_words], request.decimal)
    if not cells.decimal and request.spelling.get("decimal") == "," and not holds(cells.block(columns), b"."):
        cells = replace(cells, decimal=",")
    cells = replace(cells, day_first=request.spelling.get("day_first"))
    X, levels, day_first = typed(cells, columns, as_words, as_numbers, reads_codes=request.index is not False)
    if request.model is None:
        warn_of_merged_codes(cells, np.array(columns), X.T)
    codes = {*declared, *(roles[key] for key in (request.groups, request.index_key) if key is not None)}
    annotations = {key: cells.column(j) if j in codes else _amounts_or_words(cells, j) for key, j in roles.items()}
    return Contents(
        cells.path,
        X,
        cells.names and [cells.names[j] for j in columns],
        levels=levels,
        annotations={key: own.as_category() if roles[key] in declared else own for key, own in annotations.items()},
        texts=[place for place in levels if columns[place] not in declared or request.model is not None],
        spelling={name: own for name, own in (("decimal", cells.decimal), ("day_first", day_first)) if own is not None},
        declares_roles=False,
        is_arranged=True,
        cell=lambda row, place: cells.place(row, columns[place]),
        keys=list(map(cells.key, columns)),
    )


def _amounts_or_words(cells: Cells, j: int) -> Annotation:
    """Fractions that hardly repeat are surely no codes, and are read the quick way."""
    (values,), (is_plain,) = plain_numbers(cells, [j])
    if (
        is_plain
        and (values > np.floor(values)).any()
        and not np.isinf(values).any()
        and 2 * len(np.unique(values)) > len(values) > 2 * FEW_LEVELS
    ):
        return Numbers(cells.key(j), values, lambda row: cells.place(row, j))
    return cells.column(j)


def typed(
    cells: Cells,
    columns: list[int],
    as_words: Mapping[int, Collection[str]],
    as_numbers: Collection[int],
    reads_codes: bool,
) -> tuple[Array, Levels, bool | None]:
    """[row, column], the categories, and whether dates have the day first.

    `as_words` gives the known categories of some columns, which are then not missing values.
    """
    (X, is_plain), levels, day_first = plain_numbers(cells, columns), Levels(), None
    has_names = not is_plain[:1].all() and any(map(is_called_like_an_identifier, cells.names or ()))
    for place in np.flatnonzero(~is_plain | np.isin(columns, list(as_words))).tolist():
        words, j = cells.column(columns[place]), columns[place]
        may_name = reads_codes and j not in as_numbers and _may_be_names(words, place == 0 and not has_names)
        if (numbers := None if j in as_words or may_name else words.numbers(surely=j in as_numbers)) is None:
            X[place], levels[place] = replace(words, missing=MISSING.difference(as_words.get(j, ()))).categories()
        else:
            X[place] = numbers
            day_first = shown_day_order(words.known) if words.known[:1] and is_date(words.known[0]) else day_first
    return X.T, levels, day_first


def _may_be_names(words: Words, is_first: bool) -> bool:
    is_calendar = is_first and len(words.known) == len(words.codes) > 2 and words.are_dates
    is_telling = isinstance(words.name, str) and is_called_like_an_identifier(words.name)
    return words.are_codes or is_calendar or (is_telling and not all(map(is_number, words.known)))


def _needed_names(model: Model | None) -> set[str]:
    return set() if model is None else {*map(plain, model.inputs.labels(np.flatnonzero(model._needed_inputs)))}


def _as_the_model_has_them(
    cells: Cells, columns: list[int], model: Model
) -> tuple[list[int], dict[int, Collection[str]], set[int]]:
    """The columns to read, the categories of those that are words, and those that are numbers."""
    expected, needed = model.inputs, _needed_names(model)
    if cells.names and (expected.names is not None or needed <= {*map(plain, cells.names)}):
        position = {plain(name): place for place, name in enumerate(expected.labels())}
        names = {j: plain(cells.names[j]) for j in columns}
        features = {j: position[name] for j, name in names.items() if name in needed}
        unknown = [j for j, name in names.items() if name not in position]
        # Another column may only name the examples; but with no features, the model should say what it lacks.
        others = (
            [j for j in unknown if j == columns[0] or is_called_like_an_identifier(names[j])] if features else columns
        )
    elif len(columns) - expected.width in (0, 1):
        features, others = {j: place for place, j in enumerate(columns[-expected.width :])}, columns[: -expected.width]
    else:
        return columns, {}, set()
    words = {j: levels for j, place in features.items() if (levels := expected.levels.get(place)) is not None}
    return sorted([*features, *others]), {**words, **dict.fromkeys(others, ())}, features.keys() - words.keys()


def _examples_in_columns(cells: Cells, request: Request) -> Contents:
    """Each row is a feature, named in the `index` column. The roles name rows."""
    dropped = cells.find(request.drop)
    columns = [j for j in cells.filled_columns() if j not in dropped]
    index = None if request.index_key is None else cells.one(request.index_key)
    if request.index is None and columns and (cells.names or not all(map(is_number, cells.column(columns[0]).known))):
        index = columns[0]
    columns, names = [j for j in columns if j != index], None if index is None else cells.column(index).as_names()
    if names is not None:
        _require_no_dates_among(names.tolist(), cells, lambda row: cells.place(row, index or 0))
    roles = {key: find_one(key, names, len(cells), cells.path, "row") for key in request.roles}
    declared = {row for key in request.categorical for row in find(key, names, len(cells), cells.path, "row")}
    annotations = {key: cells.across(row, columns, key) for key, row in roles.items()}
    annotations |= {key: annotations[key].as_category() for key, row in roles.items() if row in declared}
    if request.target is not None:
        complete = complete_rows([("label", annotations[request.target])], len(columns), request.drop_incomplete)
        columns, annotations = [columns[i] for i in complete], {k: own.take(complete) for k, own in annotations.items()}
    rows = np.delete(np.arange(len(cells)), list(roles.values()))
    numeric = np.array([row not in declared for row in rows.tolist()], dtype=bool)
    X, levels = np.empty((len(columns), len(rows))), Levels()
    if numeric.any():
        X[:, numeric] = samples_of(cells.take(rows[numeric]), columns, request.decimal, index)
    for place in np.flatnonzero(~numeric).tolist():
        X[:, place], levels[place] = cells.across(rows[place], columns, place).categories()
    return Contents(
        cells.path,
        X,
        None if names is None else names[rows],
        cells.names and [cells.names[j] for j in columns],
        levels,
        dict(annotations),
        is_arranged=True,
        descriptions={},
        cell=lambda example, place: cells.place(rows[place], columns[example]),
    )


def samples_of(cells: Cells, columns: list[int], decimal: str | None = None, index: int | None = None) -> Array:
    """[example, feature], from a column of numbers for each example."""
    cells = with_decimal_mark(cells, columns, decimal)
    (X, is_plain), wordy = plain_numbers(cells, columns), []
    for place in np.flatnonzero(~is_plain).tolist():
        if (numbers := cells.column(columns[place]).numbers()) is None:
            wordy.append(cells.key(columns[place]))
        else:
            X[place] = numbers
    if wordy:
        options = Option("drop", list(dict.fromkeys(wordy))[:8]), Option("index")
        advice = with_options("say {}, or {} for the one with the features' names", *options)
        now = "" if index is None else f" (now {cells.key(index)!r})"
        raise ClopValueError(f"{cells.path}: some columns hold words, so they are not examples; ", *advice, now)
    return X


def _require_no_dates_among(names: Sequence[str], cells: Cells, place: Callable[[int], str]) -> None:
    dates = [i for i, name in enumerate(names) if is_date(name)] if cells.is_sheet else []
    if 0 < 2 * len(dates) < len(names):
        mishap = f"the spreadsheet has turned a name (such as MARCH1) into the date {names[dates[0]]}"
        raise ClopValueError(f"{place(dates[0])}: {mishap}; mend it")
