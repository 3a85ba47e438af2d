"""Hyperparameter strings such as 'degree=2;shrinkage=10^-3', read without evaluating anything."""

import re

from clop.core.arithmetic import as_list, is_numeric
from clop.core.errors import ClopValueError, brief
from clop.core.syntax import UnreadableError, read

MAX_TEXT_LENGTH = 1_000_000
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|.""", re.DOTALL)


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
    """A numeral, Inf, eps or pi, or arithmetic on them. Raises ValueError otherwise."""
    numbers = parse_numbers(text)
    if numbers is None or len(numbers) != 1:
        raise ValueError(text)
    return numbers[0]


def parse_numbers(text: str) -> list[float] | None:
    """The numbers that a text such as '10.^[-2:2]' stands for, or None if it stands for something else."""
    try:
        value = read(text)
        return [float(number) for number in as_list(value)] if is_numeric(value) else None
    except UnreadableError, OverflowError:
        return None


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
