"""Finding a challenge data set: in a folder, under CLOP_DATA, in the cache, or by download."""

import os
import tempfile
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from clop.core.dataset import data
from clop.core.errors import ClopError, ClopValueError, suggestion
from clop.io.challenge_format import PARTS, read_description, read_is_probe, read_part
from clop.io.files import as_path, check_unpacked_size
from clop.numerics.arrays import Array

UCI = "https://archive.ics.uci.edu/static/public"
# The archive's number, and the sum of the training matrix: a download is judged by its content.
KNOWN = {
    "arcene": (167, 70726744),
    "dexter": (168, 2816528),
    "dorothea": (169, 727760),
    "gisette": (170, None),
    "madelon": (171, 488083511),
}


class ChallengeUnavailable(ClopValueError):
    """The data set is not on this machine and could not be downloaded."""


class Challenge:
    """A data set in parts: `train`, `valid` and `test`. A part without a file is None; test labels are not public."""

    def __init__(self, param_file: Path) -> None:
        self.name, self._stem = param_file.stem, param_file.with_suffix("")
        self._description = read_description(param_file)
        self.train = read_part(self._stem, "train", self._description)
        self.valid = self._optional("valid")

    @cached_property
    def test(self) -> data | None:
        """Read on first use, since it is the largest part and has no labels."""
        return self._optional("test")

    @cached_property
    def is_probe(self) -> Array | None:
        """Which features the organisers planted, as read-only booleans; None if that is unknown."""
        path = Path(f"{self._stem}_feat.labels")
        return read_is_probe(path, self._description.width) if path.exists() else None

    def _optional(self, part: str) -> Any:
        if not Path(f"{self._stem}_{part}.data").exists():
            return None
        if part not in self._description.parts:
            raise ClopValueError(f"{self._stem}.param has no row for the {part} part; is it cut short?")
        return read_part(self._stem, part, self._description)

    def __repr__(self) -> str:
        return f"<{self.name}: train {self.train}, valid {self.valid}>"


def load_challenge(source: Any, *, url: str | None = None) -> Challenge:
    """A data set of the NIPS 2003 feature selection challenge, from its folder or by name.

    A name is looked for under the folder in CLOP_DATA, then in the cache (CLOP_CACHE, or the system's usual place), and
    is otherwise downloaded from the UCI repository, or from the zip file at `url`. Sizes, class counts and checksums
    are verified.
    """
    path, name = as_path(source), str(source).lower()
    is_name = isinstance(source, str) and path.name == source
    roots = [Path(root) for root in [os.environ.get("CLOP_DATA")] if root and is_name]
    if found := _param_file(path):
        return Challenge(found)
    for folder in (root / spelling for root in roots for spelling in (source, name, name.upper())):
        if found := _param_file(folder):
            return Challenge(found)
    for root in roots:
        if (root / f"{name}.param").is_file():
            return Challenge(root / f"{name}.param")
    if not is_name or name not in KNOWN:
        cause = "holds no .param file" if path.is_dir() else f"is neither a folder nor one of {', '.join(KNOWN)}"
        raise ClopValueError(f"load_challenge: {str(source)!r} {cause}.{suggestion(name, KNOWN) if is_name else ''}")
    import pooch

    folder = Path(os.environ.get("CLOP_CACHE") or pooch.os_cache("clop")) / name
    if not _param_file(folder):
        _download(name, url or f"{UCI}/{KNOWN[name][0]}/{name}.zip", folder)
    return Challenge(folder / f"{name}.param")


def _param_file(path: Path) -> Path | None:
    if path.suffix == ".param" and path.is_file():
        return path
    found = sorted(path.glob("[!.]*.param")) if path.is_dir() else []
    if len(found) > 1:
        raise ClopValueError(f"{path} holds several data sets; name one, as in {str(found[0])!r}")
    return found[0] if found else None


def _download(name: str, url: str, folder: Path) -> None:
    """The folder appears only once everything in it has been checked."""
    import shutil
    import zipfile
    import zlib

    import pooch

    wanted = {f"{name}.param", *(f"{name}_{part}.{ending}" for part in PARTS for ending in ("data", "labels"))}
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".download-") as scratch:
            packed, unpacked = Path(scratch, "archive.zip"), Path(scratch, name)
            pooch.HTTPDownloader(timeout=30)(url, str(packed), None)
            unpacked.mkdir()
            with zipfile.ZipFile(packed) as archive:
                check_unpacked_size(archive, url)
                for entry in archive.namelist():
                    if (plain := PurePosixPath(entry).name.lower()) in wanted:
                        with archive.open(entry) as inside, (unpacked / plain).open("wb") as outside:
                            shutil.copyfileobj(inside, outside)
            _verify(name, Challenge(unpacked / f"{name}.param"))
            if not _param_file(folder):  # another process may have finished first
                unpacked.replace(folder)
    except (OSError, ClopError, zipfile.BadZipFile, zlib.error) as error:
        cause = error if isinstance(error, ClopError) else type(error).__name__
        raise ChallengeUnavailable(
            f"{name} is not on this machine, and downloading it failed ({cause}). Get {url}, put its {name}.param, "
            f".data and .labels files in a folder called {name}, and set CLOP_DATA to the folder above that one"
        ) from None


def _verify(name: str, challenge: Challenge) -> None:
    _ = challenge.test
    if challenge.valid is None or challenge.train.Y is None or challenge.valid.Y is None:
        raise ClopValueError("the archive lacks a part or its labels")
    if KNOWN[name][1] not in (None, challenge.train.X.sum()):
        raise ClopValueError(f"the archive holds other data than {name}")
