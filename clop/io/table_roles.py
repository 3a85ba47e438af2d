"""Which column of a table is what: features, labels, groups or the examples' names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clop.core.errors import ClopValueError, Option, with_options
from clop.io.grids import DATE_MARK, MISSING
from clop.io.table_layout import is_number, plain
from clop.io.tables import Key, Table
from clop.numerics.arrays import Array

_IDENTIFIER = re.compile(
    r"|#|unnamed: 0|index|idx|row ?names?|(.*[ _.-])?id|(row|sample|patient|subject|case|record)[ _.-]?(id|"
    r"no\.?|number|name)?"
)
_AMOUNT = re.compile(r"-?([$€£¥] ?-?[\d.,]+|[\d.,]+ ?[%$€£¥])")
_LONG_COUNT = 10  # rows from which 1, 2, 3, ... is surely not a measurement
_MANY_LEVELS = 20
_NO_INDEX = Option("index", False)


@dataclass
class Parts:
    """What a file held, ready for `data`."""

    X: Any
    Y: Any = None
    feature_names: Any = None
    sample_names: Any = None
    groups: Any = None
    levels: Any = None
    covariates: Any = None


def examples_in_rows(
    table: Table,
    target: Key | None,
    index: Any,
    groups: Key | None,
    drop: Sequence[Key],
    categorical: Sequence[Key],
    covariates: Sequence[Key],
) -> Parts:
    named = {
        role: table.one(key)
        for role, key in (("target", target), ("groups", groups), ("index", index))
        if key is not None and key is not False
    }
    declared = {j for key in categorical for j in table.find(key)}
    features = table.unused({*named.values(), *(j for key in (*drop, *covariates) for j in table.find(key))})
    levels: dict[int, Any] = {}
    for j in set(table.texts) & set(features) | declared & set(features):
        numbers = (
            None
            if j in declared and not all(map(is_number, set(table.words(j)) - set(MISSING)))
            else _numbers_or_names(table, j)
        )
        if numbers is None:
            if j not in declared and (amount := next(filter(_AMOUNT.fullmatch, table.words(j)), None)):
                raise table.fault(
                    list(table.words(j)).index(amount), j, f"{amount!r} is not a plain number; remove the sign"
                )
            levels[j] = ()
        else:
            table.X[:, j] = numbers
            levels.update({j: None} if j in declared else {})
    if index is not False:
        for j in _identifiers(table, features, levels, declared):
            if "index" in named:
                advice = with_options("say {}, or {} if it is one", Option("drop", [table.key(j)]), _NO_INDEX)
                raise table.fault(0, j, "this looks like an identifier, not a feature; ", *advice)
            named["index"] = j
            features.remove(j)
            levels.pop(j, None)
    for j in [j for j in levels if levels[j] == ()]:
        table.X[:, j], levels[j] = table.categories(j)
        if j not in declared and len(levels[j]) > max(_MANY_LEVELS, len(table.X) / 4):
            name = table.key(j)
            options = Option("drop", [name]), Option("groups", name), Option("categorical", [name])
            advice = with_options("say {}, {} or {}", *options)
            raise table.fault(0, j, f"it holds {len(levels[j])} different words; ", *advice)
    position = {j: place for place, j in enumerate(features)} if levels else {}
    return Parts(
        _finite(table, features),
        table.labels(named["target"]) if "target" in named else None,
        _checked_names(table, features),
        table.names_in(named["index"]) if "index" in named else None,
        table.labels(named["groups"]) if "groups" in named else None,
        {position[j]: words for j, words in levels.items()},
        covariates_in(table, covariates, declared),
    )


def covariates_in(table: Table, keys: Sequence[Key], categorical: set[int]) -> dict[str, Array]:
    columns = dict.fromkeys(map(table.one, keys))
    return {str(table.key(j)): as_covariate(table, j, j in categorical) for j in columns}


def as_covariate(table: Table, j: int, is_category: bool) -> Array:
    values = table.labels(j, "covariate")
    return values.astype(str) if is_category else values


def _numbers_or_names(table: Table, j: int) -> Array | None:
    is_identifier = table.names is not None and _IDENTIFIER.fullmatch(plain(table.names[j]))
    return None if is_identifier and not all(map(is_number, table.texts.get(j, ()))) else table.numbers(j)


def _identifiers(table: Table, features: list[int], levels: dict[int, Any], declared: set[int]) -> list[int]:
    """The columns that name the examples: all different words, a telling name, or a count of the rows."""
    rows, found = len(table.X), []
    names = table.names or []
    telling = {
        j
        for j, name in enumerate(names)
        if len(name) < 40 and not name[-1:].isdigit() and _IDENTIFIER.fullmatch(plain(name))
    }
    telling |= {0} if names[:1] == ["Unnamed: 0"] else set()
    counting: Any = (
        np.flatnonzero((table.X[1] - table.X[0] == 1) & (table.X[-1] - table.X[0] == rows - 1))
        if rows >= _LONG_COUNT
        else []
    )
    for j in sorted(({*levels, *telling, *counting} & {*features}) - declared):
        distinct = len(set(table.words(j))) == rows
        whole = j in levels or (table.X[:, j] % 1 == 0).all()
        if distinct and whole and (j in telling or (j == 0 and j in levels and rows > 2)):
            found.append(j)
        elif (
            (distinct and rows > 4) if j in levels else whole and (j in telling or (np.diff(table.X[:, j]) == 1).all())
        ):
            name = table.key(j)
            options = Option("index", name), Option("groups", name), Option("drop", [name]), _NO_INDEX
            advice = with_options("say {}, {} or {}, or {} if it is a feature", *options)
            raise table.fault(0, j, "this looks like an identifier, not a feature; ", *advice)
    return found


def _checked_names(table: Table, columns: list[int]) -> list[str] | None:
    names = None if table.names is None else [table.names[j] for j in columns]
    for j, name in zip(columns, names or (), strict=False):
        if name.startswith(DATE_MARK):
            raise ClopValueError(
                f"{table.path}, column {j + 1}: the spreadsheet has turned a name (such as MARCH1) into the "
                f"{name}; mend it"
            )
    return names


def _finite(table: Table, columns: list[int]) -> Array:
    if not columns:
        raise ClopValueError(
            f"{table.path} has no feature columns; if it is split by an unusual character, give ", Option("sep")
        )
    X = (
        table.X[:, columns[0] : columns[-1] + 1]
        if columns[-1] - columns[0] == len(columns) - 1
        else table.X[:, columns]
    )
    if (infinite := np.isinf(X)).any():
        row, place = np.argwhere(infinite)[0]
        raise table.fault(row, columns[place], "the value is infinite; write NA if it is missing")
    return X


def examples_in_columns(
    table: Table,
    target: Key | None,
    index: Any,
    groups: Key | None,
    drop: Sequence[Key],
    covariates: Mapping[Key, bool],
) -> Parts:
    """Each row is a feature, named in the `index` column; the roles name rows, and each covariate comes with
    whether it is declared a category."""
    columns = table.unused({j for key in drop for j in table.find(key)})
    if index is None and (table.names is not None or not all(map(is_number, table.words(columns[0])))):
        index = columns[0]
    names = None if index is None or index is False else table.names_in(table.one(index))
    columns = [j for j in columns if names is None or j != table.one(index)]

    def row_called(key: Key) -> Table:
        rows = (
            [key % len(table.X)]
            if isinstance(key, int)
            else [i for i, n in enumerate(() if names is None else names) if plain(n) == plain(key)]
        )
        if len(rows) != 1:
            raise ClopValueError(
                f"{table.path} has {len(rows)} rows called {key!r}; with features in rows, it must name one"
            )
        taken.append(rows[0])
        cells = [table.texts[j][rows[0]] if j in table.texts else f"{table.X[rows[0], j]:.15g}" for j in columns]
        return table.of_row(rows[0], cells)

    taken: list[int] = []
    Y, grouping = (None if key is None else row_called(key).labels(0) for key in (target, groups))
    adjusting = {str(key): as_covariate(row_called(key), 0, is_category) for key, is_category in covariates.items()}
    kept = np.delete(np.arange(len(table.X)), taken)
    if taken:
        table.keep_rows(kept)
    wordy = []
    for j in (j for j in columns if j in table.texts):
        if (numbers := table.numbers(j)) is None:
            wordy.append(table.key(j))
        else:
            table.X[:, j] = numbers
    if wordy:
        options = Option("drop", list(dict.fromkeys(wordy))[:8]), Option("index")
        advice = with_options("say {}, or {} for the one with the features' names", *options)
        now = f" (now {table.key(table.one(index))!r})" if names is not None else ""
        raise ClopValueError(f"{table.path}: some columns hold words, so they are not examples; ", *advice, now)
    return Parts(
        _finite(table, columns).T,
        Y,
        None if names is None else names[kept],
        _checked_names(table, columns),
        grouping,
        covariates=adjusting,
    )
