"""How new data is lined up with the columns of the training data."""

import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from clop.core.columns import Columns
from clop.core.errors import ClopValueError, ClopWarning, Option, brief, suggestion
from clop.numerics.arrays import Array, Matrix, dense, require_memory, take_columns

_MANY_ROWS = 10  # that cannot all be of new categories by chance
Needed = Callable[[], Array]  # the mask of the columns that a model uses; it is worked out only if it matters


def conform(X: Matrix, given: Columns, expected: Columns, who: str, needed: Needed | None = None) -> Matrix:
    """X with the expected order of columns and the expected codes for its categories.

    For a model, which says what is `needed`, other columns may be absent or extra, and codes may come as numbers.
    """
    order = _order(given, expected, who, needed)
    if order is not None:
        X, given = _taken(X, order), replace(given.take(np.maximum(order, 0)), width=len(order))
        given = replace(given, levels={j: own for j, own in given.levels.items() if order[j] >= 0})
    if given.width != expected.width:
        raise ClopValueError(f"{who}: expected {expected.width} columns, but this data has {given.width}")
    recode = [j for j in {*given.levels, *expected.levels} if given.levels.get(j) != expected.levels.get(j)]
    if not recode:
        return X
    X, is_needed = dense(X).copy(), np.ones(expected.width, dtype=bool) if needed is None else needed()
    for j in recode:
        if not is_needed[j]:
            X[:, j] = 0
        elif (known := ~np.isnan(X[:, j])).any():
            X[known, j] = _recoded(X[known, j], given.levels.get(j), expected, j, who, needed is not None)
    return X


def _order(given: Columns, expected: Columns, who: str, needed: Needed | None) -> Array | None:
    """Where each expected column stands, or -1 for one that may be 0; None if they are matched by position."""
    if needed and all("first_index" in (own.spelling or ()) for own in (given, expected)):
        order = np.arange(expected.width) - _index_shift(given, expected, who)
        is_same = given.width == expected.width and not order[0]
        return None if is_same else np.where(order < given.width, order, -1)
    found, wanted = given.keys, expected.keys
    if needed and given.names is not None and expected.names is None and given.width != expected.width:
        wanted = np.array(expected.labels(), dtype=object)  # x0, x1, ..., as its tables call them
        return _order_by_name(found.tolist(), wanted.tolist(), who, needed) if {*found} & {*wanted} else None
    if found is None or wanted is None or np.array_equal(found, wanted):
        return None
    are_names = given.names is not None and expected.names is not None
    return _order_by_name(found.tolist(), wanted.tolist(), who, needed) if are_names or {*found} == {*wanted} else None


def _index_shift(given: Columns, expected: Columns, who: str) -> int:
    """1 if a LIBSVM file was taken to count from 1 only because it has no index 0."""
    ours, theirs = expected.spelling or {}, given.spelling or {}
    if ours["first_index"] == theirs["first_index"] or theirs["first_index_is_given"]:
        return 0
    if theirs["first_index"] == 1 and given.width < expected.width:
        return 1
    raise ClopValueError(
        f"{who}: the indices of the training file count from {ours['first_index']}, and these seem to count from "
        f"{theirs['first_index']}; if they do, say ",
        Option("first_index", theirs["first_index"]),
    )


def _order_by_name(given: list[str], expected: list[str], who: str, needed: Needed | None) -> Array:
    known = set(expected)
    if needed and not known <= set(given):  # perhaps in another letter case
        spelt = {name.casefold(): name for name in known - set(given)}
        given = [name if name in known else spelt.get(name.casefold(), name) for name in given]
    position, times = {name: j for j, name in enumerate(given)}, (Counter(given), Counter(expected))
    if needed and [name for name in given if name in known] == expected:
        return np.flatnonzero([name in known for name in given])
    used = expected if needed is None else np.array(expected, dtype=object)[needed()].tolist()
    absent, extra = [name for name in used if name not in position], [name for name in given if name not in known]
    if absent:
        raise ClopValueError(f"{who}: this data lacks the columns {brief(absent)}.{suggestion(absent[0], extra)}")
    if extra and needed is None:
        raise ClopValueError(f"{who}: this data has the unexpected columns {brief(extra)}; drop them")
    for name in (name for name in used if times[0][name] > 1 or times[1][name] > 1):
        raise ClopValueError(
            f"{who}: the columns differ in order or number, and cannot be matched by name because "
            f"{name!r} occurs more than once; give them all, in the same order"
        )
    chosen = set(used)
    return np.array([position[name] if name in chosen else -1 for name in expected], dtype=np.intp)


def _taken(X: Matrix, order: Array) -> Matrix:
    if order.min(initial=0) >= 0:
        return take_columns(X, order)
    present = np.flatnonzero(order >= 0)
    part = take_columns(X, order[present])
    if sparse.issparse(X):
        return sparse.csr_array((part.data, present[part.indices], part.indptr), shape=(X.shape[0], len(order)))
    require_memory(X.shape[0] * len(order), "lining the columns up with the model's", "Give fewer rows at a time.")
    whole = np.zeros((X.shape[0], len(order)))
    whole[:, present] = part
    return whole


def _loosely(word: str) -> str:
    """TRUE is True, and 3 is the 3.0 that pandas writes beside a gap."""
    return word.casefold().removesuffix(".0")


def _number_of(word: str) -> float:
    with suppress(ValueError):
        return float({"true": 1, "false": 0}.get(word.lower(), word))
    return np.nan


def _recoded(
    values: Array, theirs: tuple[str, ...] | None, expected: Columns, j: int, who: str, is_lenient: bool
) -> Array:
    """A category that training never saw is as good as unknown."""
    ours, name = expected.levels.get(j), expected.labels(np.array([j]))[0]
    if ours is not None and theirs is not None:
        code = {level: float(i) for i, level in enumerate(ours)}
        if is_lenient and len(loose := {_loosely(level): i for level, i in code.items()}) == len(code):
            code = {level: code.get(level, loose.get(_loosely(level), np.nan)) for level in theirs}
        recoded = np.array([code.get(level, np.nan) for level in theirs])[values.astype(np.intp)]
        if is_lenient and len(values) >= _MANY_ROWS and np.isnan(recoded).all():
            known = f"it has {brief(theirs)}, and the model knows {brief(ours)}"
            warnings.warn(f"{who}: no category of {name!r} was seen in training: {known}", ClopWarning, stacklevel=2)
        return recoded
    numbers = np.array([_number_of(word) for word in ours or theirs or ()])
    if is_lenient and ours is None:
        numbers = numbers[values.astype(np.intp)]
        if j in expected.levels or not np.isnan(numbers).any():
            return numbers
    elif is_lenient and not np.isnan(numbers).all():
        times = Counter(numbers.tolist())
        if all(times[value] < 2 for value in np.unique(values).tolist()):
            code_of = {number: float(i) for i, number in enumerate(numbers.tolist())}
            return np.array([code_of.get(value, np.nan) for value in values.tolist()])
    kinds = ("numbers", "text") if ours is None else ("text", "numbers")
    mend = ["; a file is read as the model needs it by load_data(path, model=trained)"] * is_lenient
    raise ClopValueError(f"{who}: expected {kinds[0]} in column {name!r}, but this data has {kinds[1]} there", *mend)
