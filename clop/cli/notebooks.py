"""The part of a Jupyter notebook that defines its learning objects. Experiments, plots and magics are left out."""

import ast
import json
import re
import symtable
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import clop
from clop.core.errors import ClopValueError
from clop.io.files import read_text

_IPYTHON = re.compile(r"\s*([%!?]|(pip|conda|cd|ls) |[\w, ]+=\s*[%!]|[\w.]+\?+\s*$)")
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)


class Statement(NamedTuple):
    node: ast.stmt
    where: str  # the file and the cell, for tracebacks
    binds: set[str]
    changes: set[str]  # as in settings.update(...) or my_filter.pvalue = ...
    reads: set[str]


def defining_statements(path: Path) -> list[Statement]:
    """The last definition of each learning object, and the statements that those need, in their order."""
    everything = list(_statements(path))
    latest = {one.node.name: one for one in everything if isinstance(one.node, _DEFINITIONS)}
    current = [one for one in everything if all(latest.get(name, one) is one for name in one.binds) or _is_import(one)]
    modules = {name for one in current if _is_import(one) for name in one.binds}
    needed = {"*"} | {name for name, one in latest.items() if _inherits(one.node, dir(clop))}
    while True:
        chosen = [one for one in current if (one.binds | one.changes - modules) & needed or _inherits(one.node, needed)]
        wanted = needed.union(*(one.reads | one.binds for one in chosen if not _is_import(one)))
        if wanted == needed:
            return chosen
        needed = wanted


def _is_import(statement: Statement) -> bool:
    return isinstance(statement.node, ast.Import | ast.ImportFrom)


def _inherits(node: ast.stmt, names: Collection[str]) -> bool:
    return isinstance(node, ast.ClassDef) and any(ast.unparse(base).rpartition(".")[2] in names for base in node.bases)


def _statements(path: Path) -> Iterator[Statement]:
    text = read_text(path, None)
    try:
        cells = ["".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    except ValueError, KeyError, TypeError, RecursionError:
        raise ClopValueError(f"{path} is not a Jupyter notebook, or is cut short; save it again") from None
    for number, source in enumerate(cells, 1):
        where = f"{path}, code cell {number}"
        try:
            nodes = _parsed(source.splitlines(), where)
        except SyntaxError:  # a cell in another language or an abandoned one, unless it has the last draft of a class
            if _classes_in(source) - _classes_in("\n".join(cells[number:])):
                raise
            continue
        yield from (Statement(node, where, *_names(node)) for node in nodes)


def _classes_in(source: str) -> set[str]:
    return set(re.findall(r"^class (\w+)\(", source, re.MULTILINE))


def _parsed(lines: list[str], where: str) -> list[ast.stmt]:
    """Each line that only IPython understands is passed over."""
    while True:
        try:
            return ast.parse("\n".join(lines), where).body
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            if not _IPYTHON.match(lines[at]):
                raise
            lines[at] = re.sub(r"\S.*", "pass", lines[at])


def _names(node: ast.stmt) -> tuple[set[str], set[str], set[str]]:
    """The notebook's names that a statement gives a value to, those whose values it changes, and those it reads."""
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        return {"*"}, set(), set()
    top = symtable.symtable(ast.unparse(node), "<cell>", "exec")
    binds = {name.get_name() for name in top.get_symbols() if name.is_assigned() or name.is_imported()}
    changes = set()
    for inner in () if isinstance(node, _DEFINITIONS) else ast.walk(node):
        called = inner.value.func if isinstance(inner, ast.Expr) and isinstance(inner.value, ast.Call) else None
        owner = called or (inner if isinstance(getattr(inner, "ctx", None), ast.Store) else None)
        if isinstance(owner, ast.Attribute | ast.Subscript):
            changes.add(re.split(r"\W", ast.unparse(owner))[0])
    reads, scopes = set(), [top]
    for scope in scopes:
        reads |= {name.get_name() for name in scope.get_symbols() if name.is_referenced() and name.is_global()}
        scopes += scope.get_children()
    return binds, changes, reads
