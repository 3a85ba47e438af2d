"""A column as it is written, and what it may be taken for: numbers, categories, labels or names."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from clop.core.errors import ClopValueError, Option, brief
from clop.io import spelling
from clop.io.spelling import MISSING, MISSING_NUMBER, TRUTH, is_code, is_date, is_number
from clop.numerics.arrays import Array

_AMOUNT = re.compile(r"-?([$€£¥] ?-?[\d.,]+|[\d.,]+ ?[%$€£¥])")
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")
FEW_LEVELS = 20


@dataclass(frozen=True, eq=False)
class Words:
    """Each row's word is `distinct[codes[row]]`."""

    name: Any  # as an option would give it
    codes: Array
    distinct: list[str]
    place: Callable[[int], str]  # of a row, for messages
    decimal: str | None = None
    day_first: bool | None = None  # where the dates do not show it
    missing: Collection[str] = MISSING
    is_category: bool = False  # by declaration, so that its words are taken exactly as they are
    is_text: bool = False  # by declaration, so that digits stay text too

    @classmethod
    def of(cls, name: Any, words: Iterable[str], place: Callable[[int], str], **more: Any) -> Words:
        code: dict[str, int] = {}
        codes = np.array([code.setdefault(word, len(code)) for word in words], dtype=np.intp)
        return cls(name, codes, list(code), place, **more)

    def take(self, rows: Array) -> Words:
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        distinct = [self.distinct[code] for code in used.tolist()]
        return replace(self, codes=codes, distinct=distinct, place=lambda row: self.place(rows[row]))

    def as_category(self) -> Words:
        self._require_no_formula_errors()
        return replace(self, is_category=True)

    def as_names(self) -> Array:
        self._require_no_formula_errors()
        return self.written

    def each(self, of_distinct: Any, dtype: Any = None) -> Array:
        return np.array(of_distinct, dtype=dtype)[self.codes]

    def fault(self, word: str, *message: Any) -> ClopValueError:
        return ClopValueError(f"{self._place_of(word)}: {brief(word)} ", *message)

    def _place_of(self, word: str) -> str:
        return self.place(int(np.argmax(self.codes == self.distinct.index(word))))

    @property
    def written(self) -> Array:
        return self.each(self.distinct, object)

    @property
    def is_missing(self) -> Array:
        return self.each([word in self.missing for word in self.distinct], bool)

    @cached_property
    def known(self) -> list[str]:
        return [word for word in self.distinct if word not in self.missing]

    @property
    def are_dates(self) -> bool:
        return bool(self.known) and all(map(is_date, self.known))

    @property
    def are_codes(self) -> bool:
        """Whole numbers, some of which a float would change."""
        return all(word.lstrip("-").isdecimal() for word in self.known) and any(map(is_code, self.known))

    def numbers(self, surely: bool = False) -> Array | None:
        """As numbers, dates or truth values. Unless `surely`, None if it is mostly other words."""
        words = [word for word in self.known if word not in MISSING_NUMBER]
        if all(word.lower() in TRUTH for word in words) and (words or not self.known or surely):
            return self.each([TRUTH.get(word.lower(), np.nan) for word in self.distinct])
        self._require_no_formula_errors()
        sizes = dict(zip(self.distinct, np.bincount(self.codes, minlength=len(self.distinct)).tolist(), strict=True))
        total = sum(map(sizes.__getitem__, words))
        for kind, fits, read in (("number", is_number, self._as_numbers), ("date", is_date, self._as_days)):
            others = [word for word in words if not fits(word)]
            if not others and words:
                value = dict(zip(words, read(words), strict=True))
                return self.each([value.get(word, np.nan) for word in self.distinct])
            if others and 2 * sum(map(sizes.__getitem__, others)) <= total:
                mend = "mend it, write NA, or say ", Option("categorical", [self.name])
                raise self.fault(others[0], f"is not a {kind}, as the others are; ", *mend)
        for word in filter(_AMOUNT.fullmatch, words):
            raise self.fault(
                word, "is not a plain number; remove the sign, or say ", Option("categorical", [self.name])
            )
        if surely:
            raise self.fault(next(word for word in words if not is_number(word)), "is not a number")
        return None

    def _require_no_formula_errors(self) -> None:
        require_no_formula_errors(self.known, lambda i: self._place_of(self.known[i]), "mend it, or write NA")

    def _as_numbers(self, words: list[str]) -> Any:
        decimal = self.decimal or ("," if any("," in w and spelling.shows_decimal_comma(w) for w in words) else None)
        for word in words:
            try:
                yield spelling.number_of(word, decimal)
            except ValueError as error:
                raise self.fault(word, *error.args, "; for codes, say ", Option("categorical", [self.name])) from None

    def _as_days(self, words: list[str]) -> Array:
        mend = ", or say ", Option("categorical", [self.name]), " or ", Option("drop", [self.name])
        try:
            days = spelling.days_of(words, self.day_first)
        except ValueError as error:
            raise self.fault(words[0], *error.args, *mend) from None
        if np.isnan(days).any():
            raise self.fault(words[np.isnan(days).argmax()], "is not a date in the calendar; mend it", *mend)
        return days

    def categories(self) -> tuple[Array, tuple[str, ...]]:
        """Codes from 0, and the words behind them."""
        self._require_no_formula_errors()
        code = {level: float(i) for i, level in enumerate(sorted(self.known))}
        return self.each([code.get(word, np.nan) for word in self.distinct]), tuple(code)

    def require_distinct_spellings(self) -> None:
        seen: dict[str, str] = {}
        for word in () if self.is_category or self.is_text else self.known:
            if (twin := seen.setdefault(spelling.bare(word), word)) != word:
                rare, usual = sorted((word, twin), key=self.written.tolist().count)
                raise self.fault(
                    rare, f"and {usual!r} differ only by case or spaces; spell them alike, or clearly apart"
                )

    def as_codes(self) -> Array:
        """For a complete column: whole numbers if that changes no word, else text."""
        if not self.is_text and all(map(_WHOLE.fullmatch, self.distinct)):
            return self.each([int(word) for word in self.distinct])
        if not (self.is_category or self.is_text):
            self._require_no_formula_errors()
        self.require_distinct_spellings()
        return self.each(self.distinct, str)

    def as_labels(self, task: str | None) -> Array:
        """For a complete column: numbers, unless that would change a code or merge two classes."""
        are_few = len(self.distinct) <= FEW_LEVELS
        are_classes = task == "classification" or (task is None and are_few)
        numeric = sum(map(is_number, self.distinct))
        is_text = self.is_text or (numeric < len(self.distinct) and (self.is_category or are_classes or not numeric))
        if task != "regression" and (self.are_codes or is_text) and not self._has_stray_word(numeric, task):
            return self.as_codes()
        numbers = self.numbers(surely=task == "regression")
        if numbers is None or (are_classes and (numbers % 1).any() and len(np.unique(numbers)) < len(self.distinct)):
            return self.as_codes()
        return whole_if_all_are(numbers)

    def _has_stray_word(self, numeric: int, task: str | None) -> bool:
        """Among so many numbers that they are no classes."""
        return task is None and not self.is_category and 2 * numeric > len(self.distinct) > max(10, numeric)

    def as_covariate(self) -> Array:
        numbers = None if self.is_category or self.is_text or self.are_codes else self.numbers()
        return self.as_codes().astype(str) if numbers is None else numbers


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column that its file holds as numbers. It answers as `Words` do."""

    name: Any
    values: Array
    place: Callable[[int], str]
    is_category: bool = False
    are_dates: bool = False

    def take(self, rows: Array) -> Numbers:
        return replace(self, values=self.values[rows], place=lambda row: self.place(rows[row]))

    def as_category(self) -> Numbers:
        return replace(self, is_category=True)

    def as_names(self) -> Array:
        return self.written

    @property
    def written(self) -> Array:
        return np.array([str(x).removesuffix(".0") if x == x else "" for x in self.values.tolist()], dtype=object)

    @property
    def is_missing(self) -> Array:
        return (self.values != self.values).reshape(len(self.values), -1).any(axis=1)

    def as_codes(self) -> Array:
        return whole_if_all_are(self.values)

    def as_labels(self, task: str | None) -> Array:
        return self.as_codes()

    def as_covariate(self) -> Array:
        return self.as_codes().astype(str) if self.is_category else self.values


Annotation = Words | Numbers  # something known of each example


def require_no_formula_errors(words: Sequence[str], place: Callable[[int], str], mend: str = "mend it") -> None:
    if "#" in (text := "".join(words)) or "Err:" in text:  # many times quicker than a match for each word
        for word in filter(spelling.SHEET_ERROR.fullmatch, words):
            raise ClopValueError(f"{place(words.index(word))}: {brief(word)} is a formula's error; {mend}")


def whole_if_all_are(Y: Array) -> Array:
    return Y.astype(np.int64) if Y.dtype.kind in "fu" and (np.abs(Y) < 2**53).all() and (Y % 1 == 0).all() else Y


def complete_rows(needed: Iterable[tuple[str, Annotation]], count: int, may_drop: bool) -> Array:
    """The rows that have each of these (role, column)."""
    is_complete = np.ones(count, dtype=bool)
    for role, column in needed:
        is_missing = column.is_missing
        if is_missing.any() and not may_drop:
            raise ClopValueError(
                f"{column.place(int(is_missing.argmax()))}: the {role} is missing, as for {is_missing.sum():,} of "
                f"{count:,} examples; fill it in, or leave such examples out with ",
                Option("drop_incomplete", True),
            )
        if not (is_complete := is_complete & ~is_missing).any():
            raise ClopValueError(f"{column.place(0)}: no example is left that has the {role}")
    return np.flatnonzero(is_complete)
