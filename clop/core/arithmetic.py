"""Matlab's arithmetic on numbers and on lists of numbers: ranges, and operators that work element by element."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from clop.core.errors import ClopValueError

MAX_COMPUTED_NUMBERS = 100_000  # in one text, so that a few characters cannot ask for hours or gigabytes
_ROUNDING = 1e-10  # in steps: a range that comes this near its end has reached it, as 0:5/6:5 does
_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
    "**": math.pow,
}


class Vector(list[float]):
    """Computed numbers. Unlike a Python list, it merges into the square brackets around it: [1:3 7] is four numbers."""


def is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def is_numeric(value: Any) -> bool:
    """Whether it is a number or a flat list of numbers."""
    return all(map(is_number, as_list(value)))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Calculator:
    """Works out the numbers of one text. A ValueError or an ArithmeticError says why an operation has no result."""

    def __init__(self) -> None:
        self._computed = 0

    def _reserve(self, count: int) -> None:
        self._computed += count
        if self._computed > MAX_COMPUTED_NUMBERS:
            raise ClopValueError(
                f"the ranges are too long: the limit is {MAX_COMPUTED_NUMBERS:,} computed numbers; take larger steps"
            )

    def range(self, start: Any, step: Any, stop: Any) -> Vector:
        """start:step:stop, with both ends. It is counted in decimals, so 0:0.1:1 holds 0.3 itself."""
        if not all(is_number(bound) and math.isfinite(bound) for bound in (start, step, stop)) or step == 0:
            raise ValueError("a range needs finite numbers and a step other than 0")
        first, stride, last = (Fraction(repr(float(bound))) for bound in (start, step, stop))
        steps = (last - first) / stride
        whole_steps = math.floor(steps + Fraction(_ROUNDING))
        if whole_steps < 0:
            raise ValueError("the range is empty; one that counts down needs a negative step, as in 5:-1:1")
        self._reserve(whole_steps + 1)
        if first.denominator == stride.denominator == 1:
            return Vector(int(first) + i * int(stride) for i in range(whole_steps + 1))
        values = Vector(float(first + i * stride) for i in range(whole_steps + 1))
        if whole_steps and abs(steps - whole_steps) <= _ROUNDING:
            values[-1] = float(stop)
        return values

    def negated(self, value: Any) -> Any:
        return -value if is_number(value) else self.combined(0, "-", value)

    def combined(self, left: Any, symbol: str, right: Any) -> Any:
        """A number meets every element of a list; two lists meet element by element."""
        if not (is_numeric(left) and is_numeric(right)):
            raise ValueError(f"{symbol} is not allowed here; it works on numbers")
        operation = _OPERATORS[symbol]
        if is_number(left) and is_number(right):
            return operation(float(left), float(right))
        lefts, rights = as_list(left), as_list(right)
        if len(lefts) == 1:
            lefts = lefts * len(rights)
        elif len(rights) == 1:
            rights = rights * len(lefts)
        if len(lefts) != len(rights):
            raise ValueError(f"{symbol} needs lists of one length, not {len(lefts)} and {len(rights)}")
        self._reserve(len(lefts))
        return Vector(operation(float(a), float(b)) for a, b in zip(lefts, rights, strict=True))
