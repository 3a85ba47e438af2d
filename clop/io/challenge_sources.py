"""Where the five challenge data sets are published, and downloading them into the cache."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopError, ClopValueError
from clop.io.challenge_format import read_description, read_part
from clop.io.challenge_layout import PARTS, ChallengeFile, Files, files_beside, files_named
from clop.io.downloads import DownloadFailed, fetch
from clop.io.files import as_path

UCI = "https://archive.ics.uci.edu/static/public"
# The archive's number, and the sum of the training matrix: a download is judged by its content.
KNOWN = {
    "arcene": (167, 70726744),
    "dexter": (168, 2816528),
    "dorothea": (169, 727760),
    "gisette": (170, None),
    "madelon": (171, 488083511),
}

# A copy of Dexter, pinned to a commit. Unlike the UCI zip, it says which features are probes.
GITHUB = "https://raw.githubusercontent.com/YuqingAi/CSE546Project/bc4b31f75ab36ec0a4c8853ae7283c237431802d/data/dexter"
GITHUB_FILES = {  # by the ending that each has here: its name there, and its SHA-256
    "_train.data": ("train_data.txt", "c55481470b5fd2fc47d4a2f99fc3fc77a6651b9a498c61ab2bdcd050e0b7b59d"),
    "_train.labels": ("train_label.txt", "793c781c4c66753a05cd370479482b5120b9c716431e8956a6aa643679b3ac60"),
    "_valid.data": ("val_data.txt", "6818538848c3634885f039526a92922c6c765dd09a5fae4711c9795365cd13cf"),
    "_valid.labels": ("val_label.txt", "323b9bd83c107b91c9097023205c36b2e9c1357e05caeb7865eed6930b9e1d21"),
    "_test.data": ("test_data.txt", "9e274b654be4f7156ea3b730d3513b8710b4aca946da76a632aef7373c2616f5"),
}
DEXTER_PROBES_SHA256 = "1de3f732e534cde0318f02e3f13090ccd4bc9d09277c7d302c3da15fa0804d58"
# The copy has no .param file. Each row gives the positives, the negatives, their total and the sum of the matrix.
DEXTER_PARAM = """Data type: sparse-integer
Number of features: 20000
Train 150 150 300 2816528
Valid 150 150 300 2820952
Test 1000 1000 2000 19127295
"""
DEXTER_FINGERPRINT = (300, 20_000, 27_882_116_217)


class ChallengeUnavailable(ClopValueError):
    """The data set is not on this machine and could not be downloaded."""


def cache_folder() -> Path:
    import pooch

    return as_path(os.environ.get("CLOP_CACHE") or pooch.os_cache("clop")).absolute()


def download(name: str, url: str | None) -> Files:
    """Put a known data set in the cache: from `url` alone if there is one, else from the first source that works."""
    uci_url = f"{UCI}/{KNOWN[name][0]}/{name}.zip"
    sources: dict[str, Callable[[Path], Files]] = {url or uci_url: partial(_from_zip, name, url or uci_url)}
    if name == "dexter" and not url:
        sources[GITHUB] = _dexter_from_github
    cache, failures = cache_folder(), []
    for address, get_files in sources.items():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache, prefix=".download-") as scratch:
                files = get_files(Path(scratch))
                _verify(name, files)
                return _install(name, files, Path(scratch), cache / name)
        except ClopError as error:
            failures.append(f"  {address}: {str(error).replace(scratch + os.sep, '')}\n")  # that folder is gone
        except OSError as error:
            raise ChallengeUnavailable(
                f"{name} is not on this machine, and {cache / name} cannot be written ({error.strerror or error}). "
                "Set CLOP_CACHE to a folder that you can write to"
            ) from None
    searched = f" (CLOP_DATA is {root!r})" if (root := os.environ.get("CLOP_DATA")) else ""
    raise ChallengeUnavailable(
        f"{name} was not found on this machine{searched}, and downloading it failed:\n{''.join(failures)}"
        f"Try again later, or get {name}.zip another way (it is published at {uci_url}) and set CLOP_DATA to the "
        "folder that holds it"
    )


def dexter_probes_file(training: data) -> ChallengeFile | None:
    """The file that marks Dexter's probes, downloaded once. None for other data, or if it cannot be had."""
    if fingerprint(training) != DEXTER_FINGERPRINT:
        return None
    target = cache_folder() / "dexter_feat.labels"
    try:
        fetch(f"{GITHUB}/{target.name}", target, DEXTER_PROBES_SHA256, patient=False)
    except DownloadFailed, OSError:
        return None
    return ChallengeFile(target)


def fingerprint(d: data) -> tuple[int, int, float]:
    """The shape, and a sum weighted by column number: a plain sum would not notice reordered features."""
    rows, width = d.shape
    return rows, width, float((d.X @ np.arange(1.0, width + 1)).sum())


def _from_zip(name: str, url: str, scratch: Path) -> Files:
    import zipfile

    archive = scratch / f"{name}.zip"
    fetch(url, archive)
    if not zipfile.is_zipfile(archive):
        raise DownloadFailed("the answer is not a whole zip file")
    if not (files := files_named(name, archive)):
        raise DownloadFailed(f"the zip lacks {name}.param or {name}_train.data")
    return files


def _dexter_from_github(scratch: Path) -> Files:
    files = {ending: ChallengeFile(scratch / name) for ending, (name, _) in GITHUB_FILES.items()}
    for name, sha256 in GITHUB_FILES.values():
        fetch(f"{GITHUB}/{name}", scratch / name, sha256)
    (scratch / "dexter.param").write_text(DEXTER_PARAM, encoding="utf-8")
    return files | {".param": ChallengeFile(scratch / "dexter.param")}


def _verify(name: str, files: Files) -> None:
    for ending in ("_train.labels", "_valid.data", "_valid.labels"):
        if ending not in files:
            raise DownloadFailed(f"it lacks {name}{ending}")
    description = read_description(files[".param"])
    parts = {part: read_part(files, part, description) for part in PARTS if f"_{part}.data" in files}
    if KNOWN[name][1] not in (None, parts["train"].X.sum()):
        raise DownloadFailed(f"it holds other data than {name}")


def _install(name: str, files: Files, scratch: Path, folder: Path) -> Files:
    """File by file, since the folder may exist and hold strays. The .param file goes last: it marks a whole set."""
    staged = scratch / "staged"
    staged.mkdir()
    names = {ending: f"{name}{ending}" for ending in sorted(files, key=lambda ending: ending == ".param")}
    for ending, file_name in names.items():
        (staged / file_name).write_text(files[ending].text(), encoding="utf-8")
    folder.mkdir(exist_ok=True)
    if finished_by_another_process := files_beside(name, folder):
        return finished_by_another_process
    return {ending: ChallengeFile((staged / file).replace(folder / file)) for ending, file in names.items()}
