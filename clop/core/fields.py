"""A hyperparameter is declared once, here; parsing, validation, help and saving follow from the declaration."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np

from clop.core.errors import ClopError, ClopValueError, brief, suggestion
from clop.core.option_text import parse_number, parse_numbers, split_list, unquote

_TRUTH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


class Setting[Given, Held](Protocol):
    """The annotation of a field that is given as one type and held as another."""

    def __get__(self, model: Any, cls: Any) -> Held: ...
    def __set__(self, model: Any, value: Given) -> None: ...


type Flag = Setting[int, bool]
type Numbers = Setting[float | Iterable[float] | None, Any]
type Features = Setting[int | str | Iterable[int | str] | None, Any]


@dataclass(frozen=True)
class Field:
    """One hyperparameter. `convert` takes a value or its text, and raises ValueError or TypeError if it is unfit."""

    default: Any
    help: str
    allowed: str
    convert: Callable[[Any], Any]
    retrain: bool = True  # False: a trained object can take a new value as it is
    positional: bool = False  # holds other objects, and is given without its name
    choices: tuple[Any, ...] = ()
    automatic: bool = False  # takes [], although that is not its default

    def read(self, value: Any, owner: str, name: str) -> Any:
        """The value in its one canonical form, or an error that says what would be accepted."""
        if (self.automatic or self.default is None) and (value is None or _is_empty(value)):
            return None
        try:
            return self.convert(value)
        except ClopError as error:
            raise type(error)(f"{owner}: ", *error.args) from None
        except ValueError, TypeError, OverflowError:
            hint = suggestion(value, map(str, self.choices)) if isinstance(value, str) else ""
            raise ClopValueError(f"{owner}: {name}={brief(value)} is not allowed; give {self.allowed}.{hint}") from None


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return value.replace(" ", "").lower() in ("[]", "none", "auto")
    return isinstance(value, list | tuple) and not value


def spell(value: Any) -> str:
    """A value as it is written in an option string."""
    if value is None:
        return "[]"
    if isinstance(value, tuple):
        return f"[{' '.join(map(spell, value))}]"
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float):
        return f"{value:g}".replace("inf", "Inf")
    return value.__name__ if isinstance(value, type) else str(value)


def _as_number(value: Any) -> float:
    if isinstance(value, str):
        value = parse_number(value)
    if not isinstance(value, Real | np.bool_) or math.isnan(value):
        raise TypeError
    return float(value)


def number(
    default: float | None,
    help: str,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    whole: bool = False,
    infinite: bool = False,
    above: bool = False,
    automatic: bool = False,
    retrain: bool = True,
) -> Any:
    """A number in [low, high], or (low, high] with `above`. A default of None means 'chosen automatically'."""

    def convert(value: Any) -> float:
        x = _as_number(value)
        if not low <= x <= high or (above and x == low) or (math.isinf(x) and not infinite):
            raise ValueError
        if not whole or math.isinf(x):
            return x
        if not x.is_integer() or abs(x) > 2**53:
            raise ValueError
        return int(x)

    opening = "(" if above or (math.isinf(low) and not infinite) else "["
    closing = ")" if math.isinf(high) and not infinite else "]"
    allowed = f"a {'whole ' * whole}number in {opening}{spell(float(low))}, {spell(float(high))}{closing}"
    allowed += " or []" * (automatic or default is None)
    return Field(None if default is None else convert(default), help, allowed, convert, retrain, automatic=automatic)


def count(default: float | None, help: str, low: int = 1, high: float = math.inf, **more: bool) -> Any:
    """A whole number."""
    return number(default, help, low, high, whole=True, **more)


def flag(default: bool | None, help: str, *, retrain: bool = True) -> Any:
    """On or off; a bare name in an option string means on."""

    def convert(value: Any) -> bool:
        key = value.strip().lower() if isinstance(value, str) else spell(_as_number(value))
        if key not in _TRUTH:
            raise ValueError
        return _TRUTH[key]

    return Field(default, help, "0 or 1" if default is not None else "0, 1 or []", convert, retrain, choices=(0, 1))


def choice(default: Any, help: str, choices: Sequence[Any], *, retrain: bool = True) -> Any:
    """One of a few words or numbers."""
    by_text = {spell(item).lower(): item for item in choices}

    def convert(value: Any) -> Any:
        key = unquote(value).lower() if isinstance(value, str) else spell(_as_number(value))
        if key not in by_text:
            raise ValueError
        return by_text[key]

    return Field(default, help, "one of " + ", ".join(map(spell, choices)), convert, retrain, choices=tuple(choices))


def several(item: Field, help: str, default: tuple[Any, ...] | None = None) -> Any:
    """One value or a list of values, each read as `item`; held as a tuple."""

    def convert(value: Any) -> tuple[Any, ...]:
        values = split_list(value) if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
        return tuple(map(item.convert, values))

    return Field(default, help, f"{item.allowed}, or a list of them", convert, item.retrain)


def column_list(help: str, *, retrain: bool = True) -> Any:
    """Features given by name or by number."""

    def convert(value: Any) -> tuple[int | str, ...]:
        if isinstance(value, str) and re.fullmatch(r"\s*\[[0-9 ,]*:[0-9 ,:]*\]\s*", value):  # a range, as in [0:3]
            value = [int(x) for x in parse_numbers(value) or ()]
        elif isinstance(value, str):
            value = [int(item) if item.isdecimal() else unquote(item) for item in split_list(value)]
        values = list(value) if np.iterable(value) else [value]
        if not all(isinstance(item, str | Integral) and not isinstance(item, bool) for item in values):
            raise TypeError
        return tuple(str(item) if isinstance(item, str) else int(item) for item in values)

    return Field(None, help, "a list of feature names or numbers", convert, retrain)


def balance_field(how: str = "by weighing the examples", default: bool = False) -> Any:
    return flag(default, f"make every class count as much as another, {how}")


def seed_field() -> Any:
    return count(None, "seed of the random draws; [] is 0, or in a committee another for each member", 0, 2**32 - 1)


def jobs_field() -> Any:
    def convert(value: Any) -> int:
        jobs = _as_number(value)
        if not jobs.is_integer() or jobs == 0 or abs(jobs) > 4096:
            raise ValueError
        return int(jobs)

    help = "workers; [] is one, or what joblib.parallel_config sets"
    return Field(None, help, "a number of workers, -1 for all cores, or []", convert, retrain=False)


def option(
    default: bool | float | str,
    help: str = "",
    *,
    low: float = -math.inf,
    high: float = math.inf,
    choices: Sequence[Any] = (),
) -> Any:
    """Declare a hyperparameter of your own class. Its type is that of the default.

    >>> from clop import Filter
    >>> class trimmed(Filter):
    ...     trim = option(0.1, "share cut from each tail", low=0, high=0.5)
    >>> trimmed("trim=0.25").trim
    0.25
    """
    if choices:
        return choice(default, help, choices)
    if isinstance(default, bool):
        return flag(default, help)
    if isinstance(default, str):
        return Field(default, help, "text", lambda value: unquote(value + ""))
    return number(default, help, low, high, whole=isinstance(default, int), infinite=math.isinf(default))


def implied_field(default: bool | float | str) -> Field:
    """The hyperparameter that a plain class attribute stands for. `power = 1` does not rule out 0.5."""
    if type(default) is not int:
        return option(default)

    def convert(value: Any) -> float:
        x = _as_number(value)
        return int(x) if x.is_integer() else x

    return Field(default, "", "a number", convert)
