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

_MAGIC = re.compile(r"^([ \t]*)[%!].*$", re.MULTILINE)
_SUBCLASS = re.compile(r"^class \w+\(.+", re.MULTILINE)
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)


class Statement(NamedTuple):
    node: ast.stmt
    where: str  # the file and the cell, for tracebacks
    binds: set[str]
    reads: set[str]


def defining_statements(path: Path) -> list[Statement]:
    """The last definition of each learning object, and the statements that those need, in their order."""
    everything = list(_statements(path))
    latest = {one.node.name: one for one in everything if isinstance(one.node, _DEFINITIONS)}
    current = [one for one in everything if not isinstance(one.node, _DEFINITIONS) or latest[one.node.name] is one]
    needed = {"*"} | {name for name, one in latest.items() if _inherits(one.node, dir(clop))}
    while True:
        chosen = [one for one in current if one.binds & needed or _inherits(one.node, needed)]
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
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ClopValueError(f"{path} is not a Jupyter notebook, or is cut short; save it again") from None
    for number, source in enumerate(cells, 1):
        where = f"{path}, code cell {number}"
        for node in _parsed(source, where):
            yield Statement(node, where, *_names(node))


def _parsed(source: str, where: str) -> list[ast.stmt]:
    try:
        return ast.parse(source, where).body
    except SyntaxError:
        pass
    try:
        return ast.parse(_MAGIC.sub(r"\1pass", source), where).body
    except SyntaxError:
        if _SUBCLASS.search(source):
            raise
        return []  # a cell in another language, or an abandoned one


def _names(node: ast.stmt) -> tuple[set[str], set[str]]:
    """The notebook's names that a statement gives a value to, and those that it reads."""
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        return {"*"}, set()
    top = symtable.symtable(ast.unparse(node), "<cell>", "exec")
    binds = {name.get_name() for name in top.get_symbols() if name.is_assigned() or name.is_imported()}
    for target in node.targets if isinstance(node, ast.Assign) else ():
        if isinstance(target, ast.Attribute | ast.Subscript) and isinstance(target.value, ast.Name):
            binds.add(target.value.id)  # as in my_filter.pvalue = ...
    reads, scopes = set(), [top]
    for scope in scopes:
        reads |= {name.get_name() for name in scope.get_symbols() if name.is_referenced() and name.is_global()}
        scopes += scope.get_children()
    return binds, reads
