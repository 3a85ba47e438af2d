"""Reads an expression into plain values: numbers, texts, lists, dictionaries and calls that have not been made."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any

from clop.core.arithmetic import Calculator, Vector, as_list, is_numeric
from clop.core.errors import ClopError, ClopValueError, brief
from clop.core.tokens import Token, number_of, text_of, tokenize

MAX_NESTING = 50  # objects within objects
_MAX_DEPTH = 2 * MAX_NESTING + 10  # each object adds a call and a list, and the innermost may hold some arithmetic
_CONSTANTS = {"inf": math.inf, "infinity": math.inf, "eps": sys.float_info.epsilon, "pi": math.pi}
_WORDS = {"true": True, "True": True, "false": False, "False": False, "None": None}
_CLOSING = {"(": ")", "[": "]", "{": "}"}
# How tightly each operator binds. A sign comes between a product and a power: -2^2 is -4.
_SUM, _PRODUCT, _SIGN, _POWER = 1, 2, 3, 4
_BINDING = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "^": _POWER, "**": _POWER}


@dataclass(frozen=True)
class Call:
    """An object as it is written. A bare name is a call without arguments."""

    name: str
    arguments: list[Any] = field(default_factory=list)
    keywords: dict[str, Any] = field(default_factory=dict)


class UnreadableError(ClopValueError):
    """A text that is not an expression at all, as opposed to one that is over a limit."""


def read(source: str, with_comments: bool = False) -> Any:
    """The value of a text. Comments are off for a hyperparameter's value, where '10%' must not pass for 10."""
    reader = _Reader(tokenize(source, with_comments))
    try:
        return reader.whole()
    except ClopError:
        raise
    except (ValueError, ArithmeticError) as error:
        before = source[: reader.next.position].split("\n")
        where = f"line {len(before)}, column {len(before[-1]) + 1}"
        raise UnreadableError(f"cannot read {brief(source)} at {where}: {error}") from None


class _Reader:
    """Recursive descent. `in_list` says that a blank can separate items, as it does directly within [] and {}."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens, self._position, self._depth = tokens, 0, 0
        self._calculator = Calculator()

    @property
    def next(self) -> Token:
        return self._tokens[self._position]

    @property
    def _after_next(self) -> Token:
        return self._tokens[min(self._position + 1, len(self._tokens) - 1)]

    def _take(self) -> Token:
        self._position += 1
        return self._tokens[self._position - 1]

    def _skip(self, symbol: str) -> bool:
        """Takes that symbol if it comes next."""
        found = self.next.text == symbol
        self._position += found
        return found

    def _unexpected(self) -> ValueError:
        if self.next.kind == "end":
            return ValueError("it ends too soon; a value or a closing bracket is missing")
        if self.next.text in ("'", '"'):
            return ValueError("this quote is not closed")
        return ValueError(f"{brief(self.next.text)} is not allowed; write objects, lists, numbers and quoted options")

    def whole(self) -> Any:
        value = self._value(in_list=False)
        if self.next.text == ",":  # Python's tuple without its brackets
            value = [value]
            while self._skip(",") and self.next.kind != "end":
                value.append(self._value(in_list=False))
        while self._skip(";"):
            pass
        if self.next.kind != "end":
            raise self._unexpected()
        return value

    def _value(self, in_list: bool) -> Any:
        """One value, or a range of them."""
        bounds = [self._operation(_SUM, in_list)]
        while len(bounds) < 3 and self._skip(":"):
            bounds.append(self._operation(_SUM, in_list))
        if len(bounds) == 1:
            return bounds[0]
        return self._calculator.range(bounds[0], bounds[1] if len(bounds) == 3 else 1, bounds[-1])

    def _operation(self, loosest: int, in_list: bool) -> Any:
        """An operand, and what follows it through operators that bind at least that tightly."""
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ClopValueError(f"the expression is nested too deeply; the limit is {MAX_NESTING} objects")
        if self.next.text in ("+", "-"):
            is_negative = self._take().text == "-"
            value = self._operation(max(loosest, _SIGN), in_list)
            value = self._calculator.negated(value) if is_negative else value
        else:
            value = self._operand(in_list)
        while _BINDING.get(self.next.text, 0) >= loosest and not (in_list and self._at_signed_item()):
            symbol = self._take().text
            groups_leftwards = symbol != "**"  # Matlab's 2^3^2 is 64, and Python's 2**3**2 is 512
            right = self._operation(_BINDING[symbol] + groups_leftwards, in_list)
            value = self._calculator.combined(value, symbol, right)
        self._depth -= 1
        return value

    def _at_signed_item(self) -> bool:
        """[1 -2] has two items, whereas [1 - 2] and [1-2] have one."""
        return self.next.text in ("+", "-") and self.next.follows_blank and not self._after_next.follows_blank

    def _operand(self, in_list: bool) -> Any:
        if self.next.kind == "number":
            return number_of(self._take())
        if self.next.kind == "text":
            text = text_of(self._take())
            while not in_list and self.next.kind == "text":  # Python joins texts that stand side by side
                text += text_of(self._take())
            return text
        if self.next.kind == "name":
            name = self._take().text
            if name in _WORDS:
                return _WORDS[name]
            if name.lower() in _CONSTANTS:
                return _CONSTANTS[name.lower()]
            return self._call(name) if self._skip("(") else Call(name)
        if self.next.text not in _CLOSING:
            raise self._unexpected()
        opening = self._take().text
        if opening == "{" and self.next.kind == "text" and self._after_next.text == ":":
            return self._dictionary()
        return self._list(opening)

    def _end_item(self, closing: str) -> None:
        if not self._skip(",") and self.next.text != closing:
            raise self._unexpected()

    def _call(self, name: str) -> Call:
        call = Call(name)
        while not self._skip(")"):
            if self.next.kind == "name" and self._after_next.text == "=":
                if self.next.text in ("self", *call.keywords):
                    raise self._unexpected()
                keyword, _ = self._take().text, self._take()
                call.keywords[keyword] = self._value(in_list=False)
            else:
                call.arguments.append(self._value(in_list=False))
            self._end_item(")")
        return call

    def _dictionary(self) -> dict[str, Any]:
        entries = {}
        while not self._skip("}"):
            if self.next.kind != "text" or self._after_next.text != ":":
                raise self._unexpected()
            key, _ = text_of(self._take()), self._take()
            entries[key] = self._value(in_list=False)
            self._end_item("}")
        return entries

    def _list(self, opening: str) -> Any:
        closing, in_list = _CLOSING[opening], opening != "("
        items: list[Any] = []
        separators = set()
        while not self._skip(closing):
            items.append(self._value(in_list))
            if self.next.text == "," or (in_list and self.next.text == ";"):
                separators.add(self._take().text)
            elif self.next.text != closing:
                if not (in_list and self.next.follows_blank):
                    raise self._unexpected()
                separators.add(" ")
        if ";" in separators and len(separators) > 1:
            raise ValueError("a list has one row or one column; separate all its items in the same way")
        if opening == "(" and len(items) == 1 and not separators:
            return items[0]
        # Matlab's square brackets join lists of numbers, and Python's nest them.
        is_matlab = separators - {","} or any(isinstance(item, Vector) for item in items)
        if opening == "[" and is_matlab and all(map(is_numeric, items)):
            return Vector(number for item in items for number in as_list(item))
        return items
