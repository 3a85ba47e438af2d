"""Columns that name or count the examples. As features they would let a learner look the labels up."""

import re
from typing import cast

import numpy as np

from clop.core.errors import ClopValueError, Option, with_options
from clop.io.contents import Contents
from clop.io.spelling import bare, plain
from clop.io.words import FEW_LEVELS, Words
from clop.numerics.arrays import Array, dense

_IDENTIFIER = re.compile(
    r"|#|unnamed: 0|index|idx|row ?names?|(.*[ _.-])?id|(row|sample|patient|subject|case|record)[ _.-]?(id|"
    r"no\.?|number|name)?"
)
_ALSO_A_MEASURE = ("index", "idx")
_LONG_COUNT = 10  # rows from which 1, 2, 3, ... is surely not a measurement
_MEAN_STEP = 2, 4  # of a counter with gaps; and of one that is the first column
_IS_A_FEATURE = Option("index", False)


def is_called_like_an_identifier(name: str) -> bool:
    return len(name) < 40 and (not name[-1:].isdigit() or ":" in name) and bool(_IDENTIFIER.fullmatch(plain(name)))


def find_index(contents: Contents, features: Array, is_named: bool, is_strict: bool) -> int | None:
    """The column that names the examples, unless one `is_named`. If `is_strict`, any other identifier is an error."""
    names, rows, index = contents.feature_names, contents.X.shape[0], None
    telling = {j for j, name in enumerate(() if names is None else names) if is_called_like_an_identifier(name)}
    counters = _counters(contents.X) if is_strict else set()
    suspects = sorted({*contents.texts, *(telling | counters) - contents.levels.keys()})
    for j in np.intersect1d(suspects, features).astype(int).tolist():
        is_text = j in contents.texts
        if is_text and len(contents.levels[j] or ()) < rows:
            continue
        values = dense(contents.X[:, [j]])[:, 0]
        if not is_text and (values != np.round(values)).any():
            continue
        are_distinct = len(np.unique(values)) == rows and not np.isnan(values).any()
        is_vague = j in telling and not is_text and plain(names[j]) in _ALSO_A_MEASURE
        if is_vague and not are_distinct:
            continue
        is_surely_one = j in telling and not (is_vague and (np.diff(values) != 1).any())
        if are_distinct and (is_surely_one or (is_text and j == features[0] and rows > 2)) and not is_named:
            index, is_named = j, True
        elif is_strict and (not is_text or (are_distinct and (rows > 4 or j in telling))):
            key = contents.key(j)
            options = Option("index", key), Option("groups", key), Option("drop", [key]), _IS_A_FEATURE
            advice = with_options("say {}, {} or {}, or {} if it is a feature", *options)
            raise ClopValueError(f"{contents.place(0, j)}: this looks like an identifier, not a feature; ", *advice)
    return index


def _counters(X: Array) -> set[int]:
    """Columns that only rise or only fall, in small steps."""
    if X.shape[0] < _LONG_COUNT:
        return set()
    steps = np.diff(dense(X[:_LONG_COUNT]), axis=0)
    suspects = np.flatnonzero((steps >= 1).all(axis=0) | (steps <= -1).all(axis=0))
    steps = np.diff(dense(X[:, suspects]), axis=0) * np.sign(steps[0, suspects])
    return {*suspects[(steps >= 1).all(axis=0) & (steps.mean(axis=0) <= np.where(suspects, *_MEAN_STEP))].tolist()}


def is_free_text(contents: Contents, j: int) -> bool:
    return len(contents.levels.get(j) or ()) > max(FEW_LEVELS, contents.X.shape[0] / 4)


def require_sound_categories(contents: Contents, features: Array) -> None:
    """For words that nothing declares to be categories."""
    for j in np.intersect1d(list(contents.texts), features).astype(int).tolist():
        count = len(contents.levels[j] or ())
        if is_free_text(contents, j):
            key = contents.key(j)
            options = Option("drop", [key]), Option("groups", key), Option("categorical", [key])
            advice = with_options("say {}, {} or {}", *options)
            raise ClopValueError(f"{contents.place(0, j)}: it holds {count} different words or codes; ", *advice)
        if len({*map(bare, contents.levels[j] or ())}) < count:
            cast(Words, contents.column(j)).require_distinct_spellings()
