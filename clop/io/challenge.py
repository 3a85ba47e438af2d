"""A challenge data set, and where it is looked for: at a path, under CLOP_DATA, in the cache, or by download."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from clop.core.dataset import data
from clop.core.errors import ClopValueError, suggestion
from clop.io.challenge_format import read_description, read_is_probe, read_part
from clop.io.challenge_layout import Files, files_at, files_named
from clop.io.challenge_sources import KNOWN, cache_folder, dexter_probes_file, download
from clop.io.files import as_path, reading
from clop.numerics.arrays import Array


class Challenge:
    """A data set in parts: `train`, `valid` and `test`. A part without a file is None; test labels are not public."""

    def __init__(self, files: Files) -> None:
        name = files[".param"].path.stem
        self.name = name.lower() if name.lower() in KNOWN else name
        self._files, self._description = files, read_description(files[".param"])
        self.train = read_part(files, "train", self._description)
        self.valid = self._optional("valid")

    @cached_property
    def test(self) -> data | None:
        """Read on first use, since it is the largest part and has no labels."""
        return self._optional("test")

    @cached_property
    def is_probe(self) -> Array | None:
        """Which features the organisers planted, as read-only booleans; None if that is unknown."""
        file = self._files.get("_feat.labels") or dexter_probes_file(self.train)
        return read_is_probe(file, self._description.width) if file else None

    def _optional(self, part: str) -> Any:
        return read_part(self._files, part, self._description) if f"_{part}.data" in self._files else None

    def __repr__(self) -> str:
        return f"<{self.name}: train {self.train}, valid {self.valid}>"


def load_challenge(source: Any, *, url: str | None = None) -> Challenge:
    """A data set of the NIPS 2003 feature selection challenge, from its folder or zip file, or by name.

    A name is looked for under the folder in CLOP_DATA, then in the cache (CLOP_CACHE, or the system's usual place), and
    is otherwise downloaded from the UCI repository (Dexter has a second source), or from the zip file at `url`. Sizes,
    class counts and checksums are verified.

    The result has the parts `train`, `valid` and `test`, and `is_probe`: which features the organisers planted, as
    booleans, or None if that is unknown.
    """
    path, name = as_path(source), str(source).lower()
    is_name = isinstance(source, str) and path.name == source
    with reading(path):
        files = files_at(path, KNOWN)
    if not files and is_name and (root := os.environ.get("CLOP_DATA")):
        with reading(root):
            files = files_named(name, as_path(root))
    if files:
        return Challenge(files)
    if is_name and name in KNOWN:
        return _cached(name) or Challenge(download(name, url))
    hint = suggestion(name, KNOWN) if is_name else ""
    raise ClopValueError(f"load_challenge: {str(source)!r} {_why_not(path, is_name)}.{hint}")


def _cached(name: str) -> Challenge | None:
    folder = cache_folder() / name
    if not os.path.isfile(folder / f"{name}.param"):
        return None
    try:
        files = files_named(name, folder)
        return Challenge(files) if files else None
    except ClopValueError as error:
        raise ClopValueError(f"{error}\nThat is the cached copy; delete {folder} to have it downloaded again") from None


def _why_not(path: Path, is_name: bool) -> str:
    if path.is_dir() or (path.is_file() and path.suffix.lower() == ".zip"):
        return "holds no .param file; give the folder or zip with the data set's .param, .data and .labels files"
    if path.exists():
        return "is not a folder, a .zip or a .param file; load_data reads single files"
    return f"is neither a folder, a zip file nor one of {', '.join(KNOWN)}" if is_name else "does not exist"
