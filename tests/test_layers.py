import ast
from pathlib import Path

import clop

LAYERS = [
    {"numerics"},
    {"core"},
    {"preprocessing", "filters", "selectors", "learners", "compose", "evaluation"},
    {"io", "plots", "interop", "cli"},
]
HEIGHT = {package: height for height, layer in enumerate(LAYERS) for package in layer}


def upward_imports(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom | ast.Import):
            for module in [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]:
                top, inner, *_ = [*(module or "clop").split("."), None]
                if top == "clop" and HEIGHT.get(inner, len(LAYERS) - 1) > HEIGHT[package]:
                    yield module


def test_imports_point_down():
    root = Path(clop.__file__).parent
    files = list(root.glob("*/**/*.py"))
    assert len(files) > 50
    assert [(f, m) for f in files for m in upward_imports(f.read_text(), f.relative_to(root).parts[0])] == []


def test_the_check_sees_a_violation():
    assert list(upward_imports("def f():\n    from clop.io.files import x\n    import clop", "core")) == [
        "clop.io.files",
        "clop",
    ]
