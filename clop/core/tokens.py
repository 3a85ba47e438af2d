"""The words, numbers, quoted texts and symbols of an expression, in Matlab's or Python's spelling."""

import ast
import re
import warnings
from typing import NamedTuple

# Blanks, comments (Matlab's %{ ... %} and %, Python's #) and continuations (Matlab's ..., Python's \).
_GAP = re.compile(r"(?:\s|%\{[ \t]*\r?\n(?s:.*?)(?:%\}|\Z)|[%#].*|\.\.\..*|\\\r?\n)*+")
_BLANKS = re.compile(r"\s*")
_TOKEN = re.compile(
    r"""
      (?P<number> 0x[0-9a-f]+ | (?: [0-9][0-9_]* (?: \.(?!\.\.) [0-9]* )? | \.[0-9]+ ) (?: e[+-]?[0-9]+ )? )
    | (?P<text> r? (?: '(?: [^'\\\n] | \\. | '' )*+' | "(?: [^"\\\n] | \\. | "" )*+" ) )
    | (?P<name> [^\W\d]\w* )
    | \.? (?P<operator> \*\* | [*/^] )
    | (?P<symbol> . )
    | (?P<end> \Z )
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Token(NamedTuple):
    kind: str  # the name of a group in _TOKEN
    text: str  # without the dot of .^, .* and ./, since every operator works element by element
    position: int
    follows_blank: bool  # which tells [1 -2] from [1 - 2]


def tokenize(source: str, with_comments: bool) -> list[Token]:
    """Every token; the last is of the kind 'end'."""
    gap = _GAP if with_comments else _BLANKS
    tokens: list[Token] = []
    position = 0
    while not tokens or tokens[-1].kind != "end":
        skipped = gap.match(source, position)
        found = skipped and _TOKEN.match(source, skipped.end())
        assert found and found.lastgroup  # any character is at least a symbol
        tokens.append(Token(found.lastgroup, found[found.lastgroup], found.start(), found.start() > position))
        position = found.end()
    return tokens


def number_of(token: Token) -> float:
    """Whole numbers stay whole, since they may be column numbers."""
    text = token.text.lower()
    if text.startswith("0x"):
        return int(text, 16)
    return int(text) if text.replace("_", "").isdecimal() else float(text)


def text_of(token: Token) -> str:
    """What the quotes hold. A backslash escapes as in Python, and a doubled quote is one quote, as in Matlab."""
    quote = token.text[-1]
    prefix, _, body = token.text[:-1].partition(quote)
    if prefix or "\\" not in body:
        return body.replace(2 * quote, quote)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about an escape that Python does not know, which stays as it is
        try:
            return ast.literal_eval(token.text)
        except SyntaxError as error:
            raise ValueError(error.msg) from None
