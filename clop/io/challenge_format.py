"""The text files of the NIPS 2003 challenge: .param, .data and .labels."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError, brief
from clop.io.files import check_width, reading
from clop.numerics.arrays import Array, Matrix, stored

PARTS = ("train", "valid", "test")
_FORMATS = ("non-sparse", "sparse-integer", "sparse-binary")


class Expected(NamedTuple):
    positives: int
    negatives: int
    total: int
    checksum: float | None


class Description(NamedTuple):
    format: str
    width: int
    parts: dict[str, Expected]


def _text(path: Path) -> str:
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def read_description(path: Path) -> Description:
    text = _text(path).lower()
    kind = re.search(r"data type[ \t]*:[ \t]*(\S+)", text)
    width = re.search(r"number of features[ \t]*:[ \t]*([0-9]{1,30})\s", text)
    if not kind or kind[1] not in _FORMATS:
        raise ClopValueError(f"{path} must have a line 'Data type: ' with one of {', '.join(_FORMATS)}")
    if not width or not int(width[1]):
        raise ClopValueError(f"{path} must have a line 'Number of features: ' with a positive whole number")
    check_width(int(width[1]), path)
    parts = {}
    for words in map(str.split, text.splitlines()):
        if words and words[0] in PARTS:
            try:
                positives, negatives, total = map(int, words[1:4])
                parts[words[0]] = Expected(positives, negatives, total, float(words[4]) if words[4:] else None)
            except ValueError:
                raise ClopValueError(f"{path}: the {words[0]} row must give positives, negatives and a total") from None
    if "train" not in parts:
        raise ClopValueError(f"{path} has no Train row; is it cut short?")
    return Description(kind[1], int(width[1]), parts)


def read_part(stem: Path, part: str, description: Description) -> data:
    """One part, checked against the sizes, class counts and checksum that the description gives."""
    path, expected = stem.with_name(f"{stem.name}_{part}.data"), description.parts[part]
    lines = _text(path).split("\n")
    if description.format == "non-sparse":
        lines = [line for line in lines if line and not line.isspace()]
    else:  # an empty line is a zero row, so only those past the declared end are padding
        if not lines[-1]:
            lines.pop()
        while len(lines) > expected.total and not lines[-1].strip():
            lines.pop()
    if len(lines) != expected.total or not lines:
        raise ClopValueError(f"{path} has {len(lines)} examples but should have {expected.total}; is it truncated?")
    X = (_dense if description.format == "non-sparse" else _sparse)(lines, description, path)
    with np.errstate(all="ignore"):
        checksum = float(stored(X).sum())
    if expected.checksum is not None and not abs(checksum - expected.checksum) <= 0.011 + 1e-12 * abs(checksum):
        raise ClopValueError(f"{path} has the checksum {checksum:.2f}, not {expected.checksum:.2f}; it is truncated or damaged")
    if not sparse.issparse(X) and np.count_nonzero(X) < 0.35 * X.size:
        X = sparse.csr_array(X)
    return data(X, _labels(path.with_suffix(".labels"), expected))


def _numbers(text: str, path: Path, lines: list[str]) -> Array:
    """All the numbers of a text. Whole numbers, the usual case, are read several times faster as such."""
    if not text or text.isspace():
        return np.zeros(0)
    for dtype in (np.int64, np.float64):
        try:
            return np.loadtxt(io.StringIO(text), dtype, comments=None, ndmin=2)
        except (ValueError, OverflowError):
            pass
    raise _fault(path, lines)


def _fault(path: Path, lines: list[str]) -> ClopValueError:
    for number, line in enumerate(lines, 1):
        for word in line.replace(":", " ").split():
            try:
                float(word)
            except ValueError:
                return ClopValueError(f"{path}, line {number}: {brief(word)} is not a number")
    usual = len(lines[0].split())
    number = next((n for n, line in enumerate(lines, 1) if len(line.split()) != usual), 1)
    return ClopValueError(f"{path}, line {number}: it has {len(lines[number - 1].split())} values, not {usual}; is it truncated?")


def _dense(lines: list[str], description: Description, path: Path) -> Array:
    X = _numbers("\n".join(lines), path, lines)
    if X.shape[1] != description.width:
        raise ClopValueError(f"{path} has {X.shape[1]} values per line but should have {description.width}")
    return X


def _sparse(lines: list[str], description: Description, path: Path) -> Matrix:
    paired = description.format == "sparse-integer"
    counts = [len(line.split()) for line in lines]
    if paired:
        for number, (line, count) in enumerate(zip(lines, counts, strict=True), 1):
            if line.count(":") != count:
                raise ClopValueError(f"{path}, line {number}: expected index:value pairs; is it truncated?")
    # A few lines at a time, as one row each, so that the reader's buffers stay small.
    joined = (" ".join(lines[start : start + 64]) for start in range(0, len(lines), 64))
    numbers = np.concatenate([_numbers(text.replace(":", " ") if paired else text, path, lines).ravel() for text in joined])
    starts = np.concatenate([[0], np.cumsum(counts)])
    if len(numbers) != (1 + paired) * starts[-1]:
        raise ClopValueError(f"{path}: an index:value pair is incomplete; is it truncated?")
    indices, values = (numbers[::2], numbers[1::2]) if paired else (numbers, np.ones(len(numbers)))
    wrong = ~((indices >= 1) & (indices <= description.width) & (indices == np.floor(indices)))
    if wrong.any():
        number = np.searchsorted(starts, np.argmax(wrong), side="right")
        raise ClopValueError(f"{path}, line {number}: the index {indices[wrong][0]} is not in 1..{description.width}")
    return sparse.csr_array((values, indices.astype(np.int32) - 1, starts), shape=(len(lines), description.width))


def _labels(path: Path, expected: Expected) -> Array | None:
    if not path.exists():
        return None
    words = _text(path).split()
    if wrong := [word for word in words if word not in ("1", "+1", "-1")]:
        raise ClopValueError(f"{path}: a label must be 1 or -1, not {brief(wrong[0])}")
    labels = np.array([int(word) for word in words])
    found = int((labels > 0).sum()), int((labels < 0).sum())
    if found != expected[:2] or len(labels) != expected.total:
        raise ClopValueError(
            f"{path} has {found[0]} positive and {found[1]} negative labels but should have {expected.positives} and "
            f"{expected.negatives}; is it truncated?"
        )
    return labels
