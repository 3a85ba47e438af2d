"""Models from their expressions, in Python's or Matlab's spelling. The text is walked, never evaluated."""

from typing import Any

from clop import catalogue
from clop.catalogue.translations import kernel_kinds, own_grid_entry, translated
from clop.core.arithmetic import is_number
from clop.core.errors import ClopTypeError, ClopValueError, brief
from clop.core.members import as_model
from clop.core.model import Model
from clop.core.option_text import MAX_TEXT_LENGTH
from clop.core.syntax import MAX_NESTING, Call, read


def parse(text: str) -> Model:
    """The model that an expression describes, in Python's spelling or Matlab's.

    Matlab's braces keep their order, and its lists, ranges, comments and continuations are read. What CLOP and Spider
    spell otherwise, such as `svm(kernel('rbf', 2))`, is translated.

    >>> parse("chain({s2n('f_max=300'), normalize, svc({'shrinkage=0.5'})})")
    chain([s2n(f_max=300), normalize(), svc(shrinkage=0.5)])
    >>> parse("param(knn, 'k', 1:2:5)")
    param(knn(), {'k': [1, 3, 5]})
    """
    if not isinstance(text, str):
        raise ClopTypeError(f"parse: expected text, not {brief(text)}")
    if len(text) > MAX_TEXT_LENGTH:
        raise ClopValueError(f"parse: the expression has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}")
    try:
        return as_model(_build(_read(text)))
    except RecursionError:
        raise ClopValueError(
            f"parse: the expression is nested too deeply; the limit is {MAX_NESTING} objects"
        ) from None


def _read(text: str) -> Any:
    try:
        return read(text, with_comments=True)
    except ClopValueError as error:
        raise ClopValueError(f"parse: {error}") from None


def _build(value: Any) -> Any:
    """The value with each call in it made."""
    if isinstance(value, list):
        return [_build(item) for item in value]
    if isinstance(value, dict):
        return {key: _build(item) for key, item in value.items()}
    if not isinstance(value, Call):
        return value
    call = translated(value)
    arguments = _build(call.arguments)
    if call.name == "param" and len(arguments) > 1:
        arguments = _with_own_grid(as_model(arguments[0]), kernel_kinds(call.arguments[0]), *arguments[1:])
    return catalogue.lookup(call.name)(*arguments, **_build(call.keywords))


def _with_own_grid(model: Model, kinds: set[str], names: Any, *rest: Any) -> list[Any]:
    """The arguments of a `param`, with Spider's names in its grid translated. It refuses a misshapen grid itself."""
    if isinstance(names, dict):
        grid = list(names.items())
    elif isinstance(names, str) and rest:
        grid, rest = [(names, rest[0])], rest[1:]
    elif _is_name_list(names) and rest and isinstance(rest[0], list) and len(rest[0]) == len(names):
        grid, rest = list(zip(names, rest[0], strict=True)), rest[1:]
    else:
        return [model, names, *rest]
    # To Matlab, one number is a list of one.
    return [model, dict(own_grid_entry(model, kinds, name, [v] if is_number(v) else v) for name, v in grid), *rest]


def _is_name_list(names: Any) -> bool:
    return isinstance(names, list) and all(isinstance(name, str) for name in names)
