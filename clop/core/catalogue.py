"""Every learning object by name. Defining a class registers it; a name in a file is never imported."""

from importlib import import_module
from typing import Any

from clop.core.errors import ClopValueError, brief, suggestion

BUILT_IN: dict[str, Any] = {}
USER_DEFINED: dict[str, Any] = {}  # the latest definition wins, as in a notebook


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("clop.")


def register(cls: type) -> None:
    (BUILT_IN if is_built_in(cls) else USER_DEFINED)[cls.__name__] = cls


def built_in() -> dict[str, Any]:
    """The built-in classes, all of them: a worker that unpickled a model has imported only that model's modules."""
    import_module("clop._public")
    return BUILT_IN


def lookup(name: str) -> Any:
    """The class of that name. A user's class hides a built-in one, as it does in their own program."""
    known = built_in() | USER_DEFINED
    if name not in known:
        raise ClopValueError(f"no object is called {brief(name)}.{suggestion(name, known)} whoisclop() lists them.")
    return known[name]
