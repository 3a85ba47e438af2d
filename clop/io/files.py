"""Writing a file whole or not at all, and the limits on what a file may declare."""

import errno
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

from clop.core.errors import ClopTypeError, ClopValueError, Option, brief
from clop.numerics.arrays import NumericalError

MAX_WIDTH = 50_000_000  # features, declared or implied by an index
MAX_UNPACKED_BYTES = 16 << 30
MAX_PACKING_RATIO = 200  # for what unpacks to more than _ALWAYS_UNPACKED
_ALWAYS_UNPACKED = 256 << 20
_FIRST_BYTES = 1 << 14
_COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zip": "zipfile"}


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ClopTypeError(f"expected the path of a file, not {brief(path)}")
    return Path(os.path.expanduser(path))  # unlike Path's, it leaves a name such as ~draft.csv alone


@contextmanager
def atomically(path: Any) -> Iterator[Path]:
    """Yields a temporary path beside the real one, which it replaces only if the block ends well.

    A file keeps its permissions. A pipe or a device is written to, once all is ready, and never replaced.
    """
    given = as_path(path)
    is_stream = given.exists() and not given.is_file() and not given.is_dir()
    target = given if is_stream else given.resolve()
    draft = (Path(tempfile.gettempdir()) if is_stream else target.parent) / f".{uuid.uuid4().hex}{target.suffix}"
    try:
        if target.is_file() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)  # private, until it has the old permissions
        yield draft
        with draft.open("rb+") as written:
            if is_stream:
                with target.open("wb") as stream:
                    shutil.copyfileobj(written, stream)
                return
            os.fsync(written.fileno())
        if target.is_file():
            _give_permissions(target.stat(), draft)
        draft.replace(target)
    except OSError as error:
        cause = "its folder does not exist" if not target.parent.is_dir() else error.strerror or error
        raise ClopValueError(f"cannot write {path}: {cause}") from None
    finally:
        if draft.exists():
            draft.unlink()


def _give_permissions(old: os.stat_result, draft: Path) -> None:
    for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(PermissionError):  # only root may give a file away
            os.chown(draft, *owner)
    is_same_group = draft.stat().st_gid == old.st_gid
    draft.chmod(stat.S_IMODE(old.st_mode) & ~(0 if is_same_group else stat.S_IRWXG))


@contextmanager
def reading(path: Any, encoding: str = "UTF-8") -> Iterator[None]:
    """Turns the system's complaints about a file into errors that name it."""
    try:
        yield
    except UnicodeError:
        mend = "save it as UTF-8 or name its encoding, as in ", Option("encoding", "cp1252")
        raise ClopValueError(f"{path} is not {encoding} text; ", *mend) from None
    except (OSError, EOFError) as error:
        where = getattr(error, "filename", None) or path
        raise ClopValueError(f"cannot read {where}: {getattr(error, 'strerror', None) or error}") from None
    except NumericalError as error:
        raise ClopValueError(str(error)) from None
    except MemoryError:
        raise ClopValueError(f"{path} does not fit in the free memory; give fewer rows or columns") from None


def check_width(width: float, where: Any) -> None:
    if width > MAX_WIDTH:
        raise ClopValueError(f"{where} implies {width:,.0f} features; the limit is {MAX_WIDTH:,}")


def check_unpacked_size(archive: Any, where: Any) -> None:
    """Refuse a zip archive that would swell beyond reason, before anything is unpacked."""
    unpacked = sum(entry.file_size for entry in archive.infolist())
    packed = sum(entry.compress_size for entry in archive.infolist())
    if unpacked > MAX_UNPACKED_BYTES or unpacked > max(_ALWAYS_UNPACKED, MAX_PACKING_RATIO * packed):
        raise ClopValueError(
            f"{where} would unpack to {unpacked / 1e6:,.0f} MB from {packed / 1e6:,.1f} MB; the limit is "
            f"{MAX_UNPACKED_BYTES >> 30} GB, and {MAX_PACKING_RATIO} times the packed size"
        )


def format_suffix(path: Path) -> str:
    """The ending that names the format, past any compression."""
    return (Path(path.stem) if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def first_bytes(path: Path) -> bytes:
    """Unpacked, if the file is compressed. A pipe has none to spare."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        start = file.read(_FIRST_BYTES)
    suffix = path.suffix.lower()
    is_octave = suffix == ".mat" and start.startswith(b"\x1f\x8b")  # which compresses without saying so
    if (module := "gzip" if is_octave else _COMPRESSED.get(suffix)) not in (None, "zipfile"):
        with suppress(Exception), import_module(module or "").open(path) as packed:  # `read_text` will complain
            return packed.read(_FIRST_BYTES)
    return b"" if module else start


def zip_members(path: Path) -> list[str]:
    """The files in a zip archive, without those that macOS adds."""
    import zipfile

    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile, NotImplementedError:
        raise ClopValueError(f"cannot read {path}: it is not a whole zip file; replace it with a new copy") from None
    return [name for name in names if not name.endswith("/") and not _is_macos_extra(PurePosixPath(name))]


def _is_macos_extra(member: PurePosixPath) -> bool:
    return "__MACOSX" in member.parts or member.name == ".DS_Store" or member.name.startswith("._")


def read_text(path: Path, encoding: str | None, member: str | None = None) -> str:
    """A file's text, unpacked if it is compressed, with every kind of line end as a newline.

    `member` names the file to read in a zip archive that holds several.
    """
    import lzma
    import zipfile
    import zlib

    with reading(path, encoding or "UTF-8"):
        raw: bytes | bytearray
        suffix = path.suffix.lower()
        limit = min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED, MAX_PACKING_RATIO * path.stat().st_size))
        try:
            if suffix == ".zip":
                names = [member] if member else zip_members(path)
                with zipfile.ZipFile(path) as archive:
                    check_unpacked_size(archive, path)
                    if len(names) != 1:
                        raise ClopValueError(f"{path} holds {len(names)} files; unpack it and name one")
                    raw = archive.read(names[0])
            elif suffix in _COMPRESSED:
                with import_module(_COMPRESSED[suffix]).open(path) as packed:
                    raw = bytearray()
                    while len(raw) <= limit and (piece := packed.read(1 << 22)):
                        raw += piece
                if len(raw) > limit:
                    raise ClopValueError(
                        f"{path} unpacks to more than the limit, {limit / 1e6:,.0f} MB; unpack it first"
                    )
            else:
                raw = path.read_bytes()
            text = raw.decode(encoding or "utf-8")
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, LookupError, RuntimeError) as error:
            raise ClopValueError(f"cannot read {path}: {error}") from None
        if "\0" in text:
            raise UnicodeError
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
