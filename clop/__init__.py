"""Feature selection with honest p-values: CLOP and Spider's learning objects, in Python.

``whoisclop()`` lists the objects, and ``help(svc)`` describes one.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from clop._public import *  # noqa: F403
else:
    # Loaded on first use, so that `clop --help` does not wait for numpy.
    def __getattr__(name: str) -> Any:
        if name == "__all__" or not name.startswith("_"):
            public = import_module("clop._public")
            if name == "__all__" or name in public.__all__:
                return getattr(public, name)
        raise AttributeError(f"module 'clop' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(import_module("clop._public").__all__)
