"""Hyperparameter strings such as 'degree=2;shrinkage=10^-3', read without evaluating anything."""

import math
import re
import sys

from clop.core.errors import ClopValueError, brief

MAX_TEXT_LENGTH = 1_000_000
_CONSTANTS = {"inf": math.inf, "infinity": math.inf, "eps": sys.float_info.epsilon, "pi": math.pi}
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|.""", re.DOTALL)
_NUMERAL = re.compile(r"(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII)


def split_options(text: str) -> list[tuple[str, str | None]]:
    """The (name, value) pairs of an option string. A bare name has the value None."""
    if len(text) > MAX_TEXT_LENGTH:
        raise ClopValueError(f"an option string has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}")
    pairs = (item.partition("=") for item in _split(text, ";,\n"))
    return [(name.strip(), value.strip() if equals else None) for name, equals, value in pairs]


def split_list(text: str) -> list[str]:
    """The items of '[a b]' or '[a, b]'; any other text is a single item. Quotes are kept."""
    text = text.strip()
    if text[:1] + text[-1:] not in ("[]", "{}", "()"):
        return [text]
    return _split(text[1:-1], ",; \t")


def unquote(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def parse_number(text: str) -> float:
    """A numeral, Inf, eps or pi, or a product or quotient of their powers. Raises ValueError otherwise."""
    parts = re.split(r"([*/])", text.lower().replace("**", "^"))
    try:
        value = _power(parts[0])
        for operator, part in zip(parts[1::2], parts[2::2], strict=True):
            value = value * _power(part) if operator == "*" else value / _power(part)
    except ArithmeticError as error:
        raise ValueError(text) from error
    return value


def _power(text: str) -> float:
    base, caret, exponent = text.partition("^")
    sign, magnitude = _signed(base)
    if caret:
        exponent = exponent.strip()
        exponent = exponent[1:-1] if exponent[:1] + exponent[-1:] == "()" else exponent
        magnitude **= math.prod(_signed(exponent))
    return sign * magnitude


def _signed(text: str) -> tuple[float, float]:
    text = text.strip()
    sign = -1.0 if text.startswith("-") else 1.0
    text = text[1:].strip() if text.startswith(("+", "-")) else text
    if text in _CONSTANTS:
        return sign, _CONSTANTS[text]
    if not _NUMERAL.fullmatch(text):
        raise ValueError(text)
    return sign, float(text)


def _split(text: str, separators: str) -> list[str]:
    """Split at the separators that stand outside quotes and brackets."""
    items: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.findall(text):
        depth += (token in ("[", "{", "(")) - (token in ("]", "}", ")"))
        if depth == 0 and len(token) == 1 and token in separators:
            items.append([])
        else:
            items[-1].append(token)
    if depth:
        raise ClopValueError(f"the brackets of {brief(text)} do not match")
    return [item for item in ("".join(tokens).strip() for tokens in items) if item]
