"""One family of errors. Each names the object, the value and the mend."""

import difflib
import reprlib
from collections.abc import Callable, Iterable
from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Option(NamedTuple):
    """An option of the data that a message mentions. Python and the command line each spell it in their own way."""

    name: str
    value: object = ...  # left open, unless given

    def as_keyword(self) -> str:
        return "data(X, Y)" if self.name == "Y" else f"{self.name}={'' if self.value is ... else repr(self.value)}"


def with_options(template: str, *options: Option) -> list[str | Option]:
    """The pieces of a message with an option at each {}. Users' text may hold braces, so it goes in another piece."""
    first, *texts = template.split("{}")
    return [first, *(piece for pair in zip(options, texts, strict=True) for piece in pair)]


class ClopError(Exception):
    """The base of every error that clop raises on purpose. Its arguments are the pieces of its message."""

    def message(self, spell: Callable[[Option], str] = Option.as_keyword) -> str:
        return "".join(spell(piece) if isinstance(piece, Option) else str(piece) for piece in self.args)

    def __str__(self) -> str:
        return self.message()


class ClopValueError(ClopError, ValueError):
    """A value that cannot be used."""


class ClopTypeError(ClopError, TypeError):
    """An argument of the wrong kind."""


class ClopIndexError(ClopValueError, IndexError):
    """A position that does not exist."""


class ClopAttributeError(ClopError, AttributeError):
    """An attribute that does not exist, or not before training, or that cannot be assigned."""


class ClopImportError(ClopError, ImportError):
    """An optional package that is not installed."""


class ClopWarning(UserWarning):
    """The answer is sound, but probably not what was hoped for."""


def suggestion(word: object, known: Iterable[str]) -> str:
    """' Did you mean ...?' with the nearest known name, or nothing when none is near."""
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(str(word).lower()[:100], by_lower, n=1)
    return f" Did you mean {by_lower[near[0]]!r}?" if near else ""


_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80


def brief(value: object) -> str:
    """A repr short enough for a message."""
    return _BRIEF.repr(value)


def optional_module(name: str, extra: str) -> ModuleType:
    """Import a module that one of the package's extras provides."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ClopImportError(
            f'this needs the package {name.partition(".")[0]!r}. In clop\'s folder, run: pip install ".[{extra}]"'
        ) from error
