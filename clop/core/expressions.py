"""Models from their expressions, in Python's or Matlab's spelling. The text is walked, never evaluated."""

import ast
import re
import warnings
from typing import Any

from clop.core import catalogue
from clop.core.errors import ClopError, ClopTypeError, ClopValueError, brief
from clop.core.model import Model, as_model
from clop.core.option_text import MAX_TEXT_LENGTH, parse_number
from clop.core.settings import MAX_NESTING

_WORDS = {"Inf": float("inf"), "inf": float("inf"), "true": True, "false": False}


def parse(text: str) -> Model:
    """The model that an expression describes. Matlab's braces keep their order.

    >>> parse("chain({s2n('f_max=300'), normalize, svc({'shrinkage=0.5'})})")
    chain([s2n(f_max=300), normalize(), svc(shrinkage=0.5)])
    """
    if not isinstance(text, str):
        raise ClopTypeError(f"parse: expected text, not {brief(text)}")
    if len(text) > MAX_TEXT_LENGTH:
        raise ClopValueError(f"parse: the expression has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}")
    source = re.sub(r"\.\.\.[ \t]*\r?\n", " ", text).strip().rstrip(";")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source, mode="eval")
        return as_model(_build(tree.body, source, 0))
    except ClopError:
        raise
    except SyntaxError as error:
        where = f" at line {error.lineno}, column {error.offset}" if error.offset else ""
        raise ClopValueError(f"parse: cannot read {brief(text)}{where}: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    except ValueError as error:
        raise ClopValueError(f"parse: cannot read {brief(text)}: {error}") from None


def _too_deep() -> ClopValueError:
    return ClopValueError(f"parse: the expression is nested too deeply; the limit is {MAX_NESTING} objects")


def _build(node: ast.expr | None, source: str, depth: int) -> Any:
    if depth > 2 * MAX_NESTING + 4:  # each object adds a call and a list
        raise _too_deep()

    def inner(child: ast.expr | None) -> Any:
        return _build(child, source, depth + 1)

    match node:
        case ast.Constant(value=str() | int() | float() | None):
            return node.value
        case ast.Name(id=name):
            return _WORDS[name] if name in _WORDS else catalogue.lookup(name)
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [inner(item) for item in items]
        case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
            return {inner(key): inner(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(func=ast.Name(id=name)) if all(keyword.arg not in (None, "self") for keyword in node.keywords):
            keywords = {str(keyword.arg): inner(keyword.value) for keyword in node.keywords}
            return catalogue.lookup(name)(*map(inner, node.args), **keywords)
        case ast.UnaryOp() | ast.BinOp():
            try:
                return parse_number(ast.unparse(node))
            except ValueError:
                pass
    shown = ast.get_source_segment(source, node) if node else source
    raise ClopValueError(f"parse: {brief(shown)} is not allowed; write objects, lists, numbers and quoted options")
