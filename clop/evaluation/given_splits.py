"""The setting `splits`: a user's own list or splitter as a value, and the checks that keep it from leaking."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError, brief
from clop.core.fields import Field, Setting
from clop.core.option_text import unquote
from clop.core.row_input import index_of, require_same_index
from clop.core.syntax import UnreadableError, read
from clop.evaluation.splits import ListedSplit, Split
from clop.numerics.arrays import Array, read_only

FORWARD = "forward"
_MOST_ROWS_PRINTED = 2_000  # a longer list prints as a summary, which `parse` does not read
_SIDES = ("training", "held-out")
_FOR_ANY_ROWS = "give a splitter such as KFold(5), or 'forward', which suit any rows"


class GivenSplits:
    """Equal if their keys are."""

    def _key(self) -> Any:
        raise NotImplementedError

    def as_plain(self) -> Any:
        """Text and arrays, from which the field reads an equal value."""
        raise NotImplementedError

    def _pairs(self, d: data, seed: int, who: str) -> Sequence[tuple[Array, Array]]:
        raise NotImplementedError

    def of(self, d: data, seed: int, who: str) -> list[Split]:
        return [_checked(pair, d, f"{who}: split {k}") for k, pair in enumerate(self._pairs(d, seed, who))]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GivenSplits) and (self is other or self._key() == other._key())

    def __hash__(self) -> int:
        return hash(self._key())


class SplitList(GivenSplits):
    """Pairs of row numbers or masks. A generator is read once, here."""

    def __init__(self, given: Iterable[Any]) -> None:
        pairs = [_two_sides(pair, k) for k, pair in enumerate(given)]
        if not pairs:
            raise ClopValueError("there are no splits; a generator gives its splits only once, so make a list of them")
        self.pairs = [(_rows(a, k, _SIDES[0]), _rows(b, k, _SIDES[1])) for k, (a, b) in enumerate(pairs)]
        masks = (side for pair in pairs for side in pair if np.asarray(side).dtype == bool)
        self.indexes = [index for index in map(index_of, masks) if index is not None]

    def _key(self) -> Any:
        return tuple((side.dtype.kind, side.tobytes()) for pair in self.pairs for side in pair)

    def as_plain(self) -> Any:
        return self.pairs

    def _pairs(self, d: data, seed: int, who: str) -> Sequence[tuple[Array, Array]]:
        if d.provenance.is_resample:
            raise ClopValueError(
                f"{who}: a list of splits numbers the rows of the whole data, but here it gets only a fold or a "
                f"resample of them; {_FOR_ANY_ROWS}"
            )
        for index in self.indexes:
            require_same_index({"the data": d.sample_names or range(len(d)), "a mask in splits": index})
        return self.pairs

    def __repr__(self) -> str:
        if sum(side.size for pair in self.pairs for side in pair) > _MOST_ROWS_PRINTED:
            return f"<a list of {len(self.pairs):,} splits>"
        return repr([(training.tolist(), held_out.tolist()) for training, held_out in self.pairs])


class Splitter(GivenSplits):
    """Any object with scikit-learn's `split`. A saved model keeps only how it printed, since nothing is pickled."""

    def __init__(self, splitter: Any, description: str, fingerprint: str) -> None:
        self.splitter, self.description, self.fingerprint = splitter, description, fingerprint

    @classmethod
    def holding(cls, splitter: Any) -> Splitter:
        import joblib

        try:
            fingerprint = joblib.hash((type(splitter).__qualname__, vars(splitter)))
        except Exception:  # it may hold anything, such as a lambda; it then equals only itself
            fingerprint = str(id(splitter))
        return cls(copy.deepcopy(splitter), " ".join(repr(splitter).split()), fingerprint)

    def _key(self) -> Any:
        return self.fingerprint

    def as_plain(self) -> Any:
        return {"description": self.description, "fingerprint": self.fingerprint}

    def _pairs(self, d: data, seed: int, who: str) -> Sequence[tuple[Array, Array]]:
        if self.splitter is None:
            raise ClopValueError(
                f"{who}: a saved model keeps only the name of its splitter; to train it again, give that back with "
                f"model.replace(splits={self.description})"
            )
        splitter = copy.deepcopy(self.splitter)  # so that its random state starts afresh each time
        if getattr(splitter, "random_state", ...) is None:
            splitter.random_state = seed
        try:
            return SplitList(splitter.split(d.X, d.Y, d.groups)).pairs
        except (ValueError, TypeError, IndexError) as error:
            raise ClopValueError(f"{who}: {self.description} cannot split this data: {error}") from error

    def __repr__(self) -> str:
        return self.description


type Splits = Setting[Any, GivenSplits | str | None]


def splits_field() -> Any:
    help = "your own splits, in place of random folds"
    allowed = "a list of (training rows, held-out rows), a scikit-learn splitter, 'forward' or []"
    return Field(None, help, allowed, _read_splits)


def _read_splits(given: Any) -> GivenSplits | str:
    if isinstance(given, GivenSplits):
        return given
    if isinstance(given, str):
        if unquote(given).lower() == FORWARD:
            return FORWARD
        try:
            given = read(given)
        except UnreadableError:
            raise ValueError from None
    if isinstance(given, int | float | np.number):
        raise ClopValueError(f"splits={given:g} is a number of folds; say folds={given:g}")
    if isinstance(given, Mapping):
        return Splitter(None, **given)
    if isinstance(given, type | str | bytes):
        raise TypeError
    if hasattr(given, "split"):
        return Splitter.holding(given)
    if not isinstance(given, Iterable):
        raise TypeError
    return SplitList(given)


def _two_sides(pair: Any, number: int) -> tuple[Any, Any]:
    sides = list(pair) if np.iterable(pair) and not isinstance(pair, str) else []
    if len(sides) != 2 or not all(map(np.iterable, sides)):
        raise ClopValueError(
            f"split {number} is {brief(pair)}, not a pair (training rows, held-out rows); a single split goes in a "
            "list too, as in splits=[(training, held_out)]"
        )
    return sides[0], sides[1]


def _rows(given: Any, number: int, side: str) -> Array:
    """A mask, or row numbers in rising order."""
    rows, what = np.array(given if hasattr(given, "dtype") else list(given)), f"the {side} rows of split {number}"
    is_mask = rows.dtype == bool
    if not rows.size or (is_mask and not rows.any()):
        raise ClopValueError(f"{what} are empty; leave that split out")
    if rows.ndim != 1 or rows.dtype.kind not in "biuf" or not ((rows >= 0) & (rows < 2**53)).all() or (rows % 1).any():
        raise ClopValueError(f"{what} are {brief(given)}; give row numbers from 0, or a mask of True and False")
    if is_mask:
        return read_only(rows)
    rows = np.sort(rows).astype(np.intp)
    if len(repeated := rows[1:][np.diff(rows) == 0]):
        raise ClopValueError(f"{what} name row {repeated[0]} twice; give each once, or a mask of True and False")
    return read_only(rows)


def _positions(rows: Array, count: int, what: str) -> Array:
    is_mask = rows.dtype == bool
    if len(rows) != count if is_mask else rows[-1] >= count:
        problem = f"has a mask of {len(rows):,} rows" if is_mask else f"names row {rows[-1]:,}"
        raise ClopValueError(
            f"{what} {problem}, but the data has {count:,} rows, counted from 0; make the splits for this data, or "
            f"{_FOR_ANY_ROWS}"
        )
    return np.flatnonzero(rows) if is_mask else rows


def _checked(pair: tuple[Array, Array], d: data, what: str) -> Split:
    training, held_out = (_positions(rows, len(d), what) for rows in pair)
    leak = "which makes the error too low"
    if len(shared := held_out[np.isin(held_out, training)]):
        raise ClopValueError(f"{what} both trains on row {shared[0]} and holds it out, {leak}; put it on one side only")
    if d.groups is not None:
        unit = d.rows.design.unit
        if len(shared := held_out[np.isin(unit[held_out], unit[training])]):
            raise ClopValueError(
                f"{what} has the group {d.groups[shared[0]].item()!r} on both sides, {leak}; keep each group on one "
                "side, as GroupKFold does, or leave out splits"
            )
    return ListedSplit(training, held_out)
