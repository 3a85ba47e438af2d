"""How people write names, numbers, dates and missing values."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from clop.core.errors import Option, with_options
from clop.core.row_input import as_days
from clop.numerics.arrays import Array

# A spreadsheet writes #N/A in its user's language.
NOT_AVAILABLE = frozenset(
    ("#N/A", "#NV", "#N/D", "#N/D!", "#N/DISP", "#N/B", "#I/T", "#SAKNAS!", "#PUUTTUU!", "#HIÁNYZIK", "#YOK")
) | {"#NENÍ_K_DISPOZICI", "#NEDOSTUPNÝ", "#Н/Д", "#Δ/Υ"}  # noqa: RUF001
MISSING = NOT_AVAILABLE.union(("", "NA", "N/A", "NaN", "NULL", "?", "na", "n/a", "nan", "null", "NAN"))
MISSING_NUMBER = MISSING | {"Na", "Nan", "Null", "N/a"}  # among words, Na is sodium and Nan a name
TRUTH = {"true": 1.0, "false": 0.0}
# Such as #DIV/0! or #NAME?, which spreadsheets translate, and LibreOffice's Err:502.
SHEET_ERROR = re.compile(r"#[¡¿]?[^\W\d_a-z][^\sa-z]+[!?]|#GETTING_DATA|Err:\d{3}")

_NUMBER = re.compile(
    r"[+\-\u2212]?(((\d{1,3}([ '\xa0\u202f]\d{3})+|\d)[\d.,]*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.ASCII | re.I
)
_DECIMAL_COMMA = re.compile(
    r"[+\-\u2212]?(0?,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,})|\d+,\d+[eE][+-]?\d+|\d{1,3}(\.\d{3})+,\d+)"
)
_ENGLISH_THOUSANDS = re.compile(r"[+-]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})")
CODE = r"0\d+|\d{16,}"  # a float would lose its zeros, or its last digits

_TIME = r"([ T]+\d\d?:\d\d(:\d\d(\.\d+)?)? ?([AP]M|Z|UTC|[+-]\d\d(:?\d\d)?)?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_EITHER_WAY = re.compile(rf"(\d\d?)(?:[/-]|\.(?=\d\d?\.\d{{4}}|\d\d\.))(\d\d?)[/.-](?:\d{{4}}|\d\d){_TIME}", re.I)
_ONE_WAY = re.compile(
    rf"(\d{{4}}[/.-]\d\d?[/.-]\d\d?|(1[89]|20)\d\d[/-](0[1-9]|1[0-2])|{_MONTH}[ -]\d{{4}}|"
    rf"(\d\d?\.?[ /-]?{_MONTH}|{_MONTH} \d\d?),?[ /-]?(\d{{4}}|(?<=\D)\d\d)){_TIME}",
    re.I,
)
_SHORT_YEAR = re.compile(rf"(?!\d{{4}})[^:]*[^\d:](\d\d){_TIME}", re.I)
_LATEST_SHORT_YEAR = 40  # that is surely of this century
_YEAR_AT_EITHER_END = re.compile(r"\d\d-\d\d-\d\d\b")


def tidy(cell: str) -> str:
    """Without spaces or single quotes around it, and with accents spelt one way."""
    cell = cell.strip()
    cell = cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell)


def plain(name: object) -> str:
    """A name as it is compared: without case, or runs of spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def bare(word: str) -> str:
    """Without case or any spaces."""
    return plain(word).replace(" ", "")


def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None and not (word.count(".") == 2 and is_date(word))


def is_code(word: str) -> bool:
    return re.fullmatch(CODE, word) is not None


def is_date(word: str) -> bool:
    return bool(_ONE_WAY.fullmatch(word) or _EITHER_WAY.fullmatch(word))


def shows_decimal_comma(word: str) -> bool:
    """Whether its comma cannot be a thousands separator."""
    return _DECIMAL_COMMA.fullmatch(word) is not None


def number_of(word: str, decimal: str | None) -> float:
    """For a word that `is_number`. The arguments of its ValueError say what is wrong."""
    if decimal != "," and word.isascii() and word.count(".") < 2 and not {*word} & {",", " ", "'"}:
        return float(word)
    word = re.sub(r"[\s']", "", word.replace("\u2212", "-"))
    if "," in word and decimal is None and not _ENGLISH_THOUSANDS.fullmatch(word):
        template = "is ambiguous: say {} for a decimal comma, or {} if it marks thousands"
        raise ValueError(*with_options(template, Option("decimal", ","), Option("decimal", ".")))
    point, thousands = (",", ".") if decimal == "," else (".", ",")
    if thousands in word and not re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(\{thousands}\d{{3}})+(\{point}\d+)?", word):
        raise ValueError(f"does not fit the decimal mark {point!r} of the other numbers")
    if word.count(point) > 1:
        raise ValueError("is not a number")
    return float(word.replace(thousands, "").replace(point, "."))


def shown_day_order(dates: Sequence[str]) -> bool | None:
    """Whether the day comes before the month, if these show it."""
    parts = [(int(m[1]), int(m[2]), "." in m[0][:3]) for m in map(_EITHER_WAY.fullmatch, dates) if m]
    day_first = any(first > 12 or is_dotted for first, _, is_dotted in parts)
    return None if day_first == any(second > 12 for _, second, _ in parts) else day_first


def days_of(dates: Sequence[str], day_first: bool | None = None) -> Array:
    """Days since 1970, of words that are all `is_date`; NaN for one that is not in the calendar."""
    import pandas as pd

    found, shown = list(map(_EITHER_WAY.fullmatch, dates)), shown_day_order(dates)
    day_first = day_first if shown is None else shown
    if day_first is None and any(match and int(match[1]) != int(match[2]) for match in found):
        raise ValueError("may have the day or the month first; write the dates as 2024-12-31")
    short_years = [int(match[1]) for match in map(_SHORT_YEAR.fullmatch, dates) if match]
    if max(short_years, default=0) > _LATEST_SHORT_YEAR or any(map(_YEAR_AT_EITHER_END.match, dates)):
        raise ValueError("is among dates whose years are not clear from two digits; write them as 2024-12-31")
    days, words = np.empty(len(dates)), np.array(dates, dtype=object)
    is_open = np.array([match is not None for match in found])
    for some, first in ((~is_open, False), (is_open, bool(day_first))):
        days[some] = as_days(pd.to_datetime(words[some], format="mixed", dayfirst=first, utc=True, errors="coerce"))
    return days
