"""The one thing that clop runs: a Python file that the user names."""

import runpy
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clop.core.errors import ClopError, ClopValueError
from clop.io.files import as_path, reading

MODULE = "user_code"


def run_file(path: str) -> dict[str, Any]:
    with reading(path):
        as_path(path).open().close()
    return runpy.run_path(str(as_path(path)), run_name=MODULE)


@contextmanager
def blaming(path: str | None) -> Iterator[None]:
    """Reports an error in the user's file by its line, without a traceback."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ or error
        own = str(as_path(path)) if path else None
        lines = [frame.lineno for frame in traceback.extract_tb(cause.__traceback__) if frame.filename == own]
        if isinstance(cause, SyntaxError) and cause.filename == own:
            raise ClopValueError(f"{path}, line {cause.lineno}: {cause.msg}") from None
        if not lines:
            raise
        kind = "" if isinstance(cause, ClopError) else f"{type(cause).__name__}: "
        raise ClopValueError(f"{path}, line {lines[-1]}: {kind}{cause}") from None
