"""The one thing that clop runs: a Python file or a notebook that the user names."""

import ast
import runpy
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from clop.cli.notebooks import defining_statements
from clop.core.errors import ClopError, ClopValueError
from clop.io.files import as_path, reading

MODULE = "user_code"


def require_source(path: str) -> None:
    with reading(path):
        as_path(path).open().close()
    if zipfile.is_zipfile(as_path(path)):
        raise ClopValueError(
            f"{path} is a zip; give the .py file or the notebook that defines your class. To grade zips, say "
            "clop homework --grade FOLDER"
        )


def run_file(path: str) -> None:
    """Running it puts its classes in the catalogue."""
    require_source(path)
    source = as_path(path)
    if source.suffix.lower() != ".ipynb":
        runpy.run_path(str(source), run_name=MODULE)
        return
    namespace = {"__name__": MODULE}
    for statement in defining_statements(source):
        exec(compile(ast.Module([statement.node], []), statement.where, "exec"), namespace)


@contextmanager
def blaming(path: str | None) -> Iterator[None]:
    """Reports an error in the user's file by its line, without a traceback."""
    try:
        yield
    except Exception as error:
        if path is None:
            raise
        cause, own = error.__cause__ or error, str(as_path(path))
        places: list[tuple[str, int | None]]
        if isinstance(cause, SyntaxError):
            places, words = [(cause.filename or "", cause.lineno)], cause.msg
        else:
            places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(cause.__traceback__)]
            words = str(cause) if isinstance(cause, ClopError) else f"{type(cause).__name__}: {cause}"
        for file, line in reversed(places):
            if file == own or file.startswith(f"{own}, "):  # a notebook's cell
                raise ClopValueError(f"{path}{file.removeprefix(own)}, line {line}: {words}") from None
        raise
