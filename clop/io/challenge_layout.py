"""Finding a challenge's files in a folder or a zip, however it was downloaded and unpacked.

The UCI repository's dexter.zip holds DEXTER/dexter.param and the rest, but dexter_valid.labels at its top.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clop.core.errors import ClopValueError
from clop.io.files import read_text, reading, zip_members

PARTS = ("train", "valid", "test")
# What follows the data set's name in the name of each of its files.
_ENDINGS = (".param", "_feat.labels", *(f"_{part}.{kind}" for part in PARTS for kind in ("data", "labels")))
# What browsers and file managers add to a second copy: "dexter (1)", "dexter(1)", "dexter-2", "dexter 2".
_COPY_MARK = r"( ?\(\d+\)|[ -]\d+)?"
_MAX_DEPTH = 3  # as in CLOP_DATA/dexter/dexter/DEXTER, from an unpacker that adds a folder of its own


class ChallengeFile(NamedTuple):
    """A file on disk, or a member of the zip file there."""

    on_disk: Path
    member: str | None = None

    @property
    def path(self) -> Path:
        """For its name, and for messages."""
        return self.on_disk / (self.member or "")

    def text(self) -> str:
        return read_text(self.on_disk, None, self.member)


Files = dict[str, ChallengeFile]  # one data set's, by their endings: ".param", "_train.data", ...


def files_at(path: Path, known_names: Collection[str] = ()) -> Files | None:
    """The one data set at a .param file, a zip or a folder; in a folder also below, under its own or a known name."""
    found = _data_sets(path)
    if not found and path.is_dir():
        names = sorted({*known_names, path.resolve().name.lower()})
        below = [files for name in names if (files := files_named(name, path))]
        found = list({files[".param"]: files for files in below}.values())
    if len(found) > 1:
        first = found[0][".param"]
        mend = "unpack it and name one" if path.is_file() else f"name one, as in {str(first.on_disk)!r}"
        raise ClopValueError(f"{path} holds several data sets; {mend}")
    return found[0] if found else None


def files_named(name: str, root: Path, depth: int = _MAX_DEPTH) -> Files | None:
    """The data set of that name in `root`, or in a folder or zip there that is called after it."""
    for here in _data_sets(root):
        if here[".param"].path.stem.lower() == name and "_train.data" in here:
            return here
    damage = None
    for copy in _copies(name, root) if depth else []:
        try:
            # What bears exactly the name is the data set, whatever its files are called.
            if files := files_named(name, copy, depth - 1) or (files_at(copy) if copy.name.lower() == name else None):
                return files
        except ClopValueError as error:  # a broken download is why there may be a second copy
            damage = damage or error
    if damage:
        raise damage
    return None


def files_beside(name: str, folder: Path) -> Files | None:
    """The data set whose .param file lies in this very folder."""
    files = _by_ending(name, _folder_files(folder))
    if ".param" not in files:
        return None
    folder = folder.resolve()
    return _labels_in(folder.parent, name) | files if _is_called(name, folder) else files


def is_challenge_zip(path: Path) -> bool:
    with suppress(ClopValueError):
        return path.suffix.lower() == ".zip" and bool(_data_sets_in_zip(path))
    return False


def _data_sets(path: Path) -> list[Files]:
    """Those that lie right here, without a look into other folders."""
    if path.is_dir():
        found = [files_beside(file.path.stem, path) for file in _folder_files(path) if _is_param(file.path)]
    elif path.is_file() and _is_param(path):
        found = [files_beside(path.stem, path.parent)]
    else:
        return _data_sets_in_zip(path) if path.is_file() and path.suffix.lower() == ".zip" else []
    return [files for files in found if files]


def _data_sets_in_zip(path: Path) -> list[Files]:
    members = [ChallengeFile(path.absolute(), member) for member in zip_members(path)]
    found = []
    for param in (member for member in members if _is_param(member.path)):
        beside = [member for member in members if member.path.parent == param.path.parent]
        name = param.path.stem
        found.append(_labels_in(path.parent, name) | _by_ending(name, members) | _by_ending(name, beside))
    return found


def _labels_in(outer_folder: Path, name: str) -> Files:
    """The two files that were published apart from the rest, and so may lie next to the data set's folder or zip."""
    try:
        files = _by_ending(name, _folder_files(outer_folder))
    except ClopValueError:  # that folder need not be readable
        return {}
    return {ending: files[ending] for ending in ("_valid.labels", "_feat.labels") if ending in files}


def _by_ending(name: str, files: Iterable[ChallengeFile]) -> Files:
    ending_of = {f"{name.lower()}{ending}": ending for ending in _ENDINGS}
    return {ending_of[file.path.name.lower()]: file for file in files if file.path.name.lower() in ending_of}


def _folder_files(folder: Path) -> list[ChallengeFile]:
    # Absolute, since the test part is read later, perhaps from another working directory.
    with reading(folder):
        return [ChallengeFile(path) for path in sorted(folder.absolute().iterdir())]


def _copies(name: str, root: Path) -> list[Path]:
    """What is called after the data set: folders before zips, and the first copy before later ones."""
    if not root.is_dir():
        return []
    copies = [file.path for file in _folder_files(root) if _is_called(name, file.path)]
    return sorted(copies, key=lambda path: (path.is_file(), len(path.name)))


def _is_called(name: str, path: Path) -> bool:
    return bool(re.fullmatch(rf"{re.escape(name)}{_COPY_MARK}(\.zip)?", path.name, re.IGNORECASE))


def _is_param(path: Path) -> bool:
    return path.suffix.lower() == ".param" and not path.name.startswith(".")  # macOS adds a ._dexter.param
