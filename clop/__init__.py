"""Feature selection with honest p-values: CLOP and Spider's learning objects, in Python.

``whoisclop()`` lists the objects, and ``help(svc)`` describes one.
"""

from typing import TYPE_CHECKING, Any

from clop._version import __version__ as __version__

if TYPE_CHECKING:
    from clop._public import *  # noqa: F403
else:
    # Loaded on first use, so that `clop --help` does not wait for numpy.
    def __getattr__(name: str) -> Any:
        if name == "__all__" or not name.startswith("_"):
            from clop import _public

            if name == "__all__" or name in _public.__all__:
                return getattr(_public, name)
        raise AttributeError(f"module 'clop' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))
