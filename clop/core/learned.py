"""What training found: one read-only record, kept apart from the settings."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse


class Later:
    """A value worked out when it is first read, for what is costly and often not wanted, such as p-values."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make = make


def now(value: Any) -> Any:
    return value.make() if isinstance(value, Later) else value


class Learned(Mapping[str, Any]):
    """Values by name or as attributes: numbers, text, arrays, trained objects, and tuples of these."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = {name: _sealed(value) for name, value in values.items()}

    def __getitem__(self, name: str) -> Any:
        value = self._values[name]
        if isinstance(value, Later):
            value = self._values[name] = _sealed(value.make())
        return value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Learned, (dict(self),)

    def __repr__(self) -> str:
        return f"<learned: {', '.join(self._values)}>"


def _sealed(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, list | tuple):
        return tuple(map(_sealed, value))
    elif sparse.issparse(value):
        value.data.flags.writeable = False
    return value
