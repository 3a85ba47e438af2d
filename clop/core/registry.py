"""Every learning object by name. Defining a class registers it; a name in a file is never imported."""

from typing import Any

BUILT_IN: dict[str, Any] = {}
USER_DEFINED: dict[str, Any] = {}  # the latest definition wins, as in a notebook


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("clop.")


def register(cls: type) -> None:
    (BUILT_IN if is_built_in(cls) else USER_DEFINED)[cls.__name__] = cls
