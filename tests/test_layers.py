"""Imports point one way: between packages, and between files."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import clop

ROOT = Path(clop.__file__).parent
# Each may import only from those before it.
ORDER = "_version numerics core preprocessing learners filters evaluation compose selectors automatic catalogue"
ORDER += " io plots interop"
HEIGHT = {name: i for i, name in enumerate([*ORDER.split(), "_public", "", "cli", "__main__"])}
SOURCES = {
    ".".join(file.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): file.read_text()
    for file in ROOT.rglob("*.py")
}


def imported(source, known):
    """Our modules that it imports anywhere, for types only too, or names in a string."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert not node.level
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (name if name in known else node.module for name in names if node.module in known)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in known)
        elif isinstance(node, ast.Constant) and node.value in known.keys() - {"clop"}:
            yield node.value


def violations(sources):
    graph = {name: set(imported(source, sources)) - {name} for name, source in sources.items()}
    graphlib.TopologicalSorter(graph).prepare()
    height = {name: HEIGHT[[*name.split("."), ""][1]] for name in graph}
    return [(name, other) for name, others in graph.items() for other in others if height[other] > height[name]]


def test_imports_point_one_way():
    assert len(SOURCES) > 100 and violations(SOURCES) == []


def test_the_check_sees_strings_siblings_and_circles():
    assert violations({"clop.core.a": "import_module('clop.io')", "clop.io": ""}) == [("clop.core.a", "clop.io")]
    assert violations({"clop.evaluation": "def f():\n    import clop.compose", "clop.compose": ""})
    with pytest.raises(graphlib.CycleError):
        violations(
            {
                "clop.core.a": "if TYPE_CHECKING:\n    from clop.core import b",
                "clop.core.b": "import clop.core.a",
                "clop.core": "",
            }
        )


def test_no_built_in_class_is_fetched_by_its_name():
    assert [name for name, source in SOURCES.items() if re.search(r"(BUILT_IN\[|lookup\()[\"']", source)] == []


def test_only_the_design_draws_examples():
    draws = r"\.(permutation|permuted|shuffle)\(len\(d\)"
    assert [name for name, source in SOURCES.items() if re.search(draws, source)] == []
