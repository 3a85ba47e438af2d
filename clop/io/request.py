"""What the user asked of `load_data`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from clop.core.model import Model
from clop.io.files import read_text

Key = str | int  # a column's name, or its position


@dataclass(frozen=True)
class Request:
    """`load_data` describes the options. Roles that a file of labels fills are left out."""

    path: Path
    target: Key | None = None
    groups: Key | None = None
    covariates: tuple[Key, ...] = ()
    weights: Key | bool | None = None
    index: Key | bool | None = None
    drop: tuple[Key, ...] = ()
    categorical: tuple[Key, ...] = ()
    drop_incomplete: bool = False
    groups_before: str | None = None
    model: Model | None = None
    features_in: str | None = None
    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    layer: str | None = None
    width: int | None = None
    first_index: int | None = None

    @cached_property
    def text(self) -> str:
        return read_text(self.path, self.encoding)

    @property
    def roles(self) -> list[Key]:
        """The columns that every example needs a value of."""
        return [key for key in (self.target, self.groups, *self.covariates, self.weights_key) if key is not None]

    @property
    def spelling(self) -> dict[str, Any]:
        """How the model's training file was written."""
        return {} if self.model is None else self.model.inputs.spelling or {}

    @property
    def weights_key(self) -> Key | None:
        return None if isinstance(self.weights, bool) else self.weights

    @property
    def index_key(self) -> Key | None:
        return None if isinstance(self.index, bool) else self.index
