"""The text files of the NIPS 2003 challenge: .param, .data and .labels."""

import re
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError, brief
from clop.io.challenge_layout import PARTS, ChallengeFile, Files
from clop.io.files import check_width
from clop.io.number_lines import dense_rows, sparse_rows
from clop.numerics.arrays import Array, stored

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


def read_description(file: ChallengeFile) -> Description:
    path, text = file.path, file.text().lower()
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


def read_part(files: Files, part: str, description: Description) -> data:
    """One part, checked against the sizes, class counts and checksum that the description gives."""
    param, file = files[".param"].path, files.get(f"_{part}.data")
    if file is None:
        raise ClopValueError(f"{param} needs the file {param.stem}_{part}.data beside it")
    if part not in description.parts:
        raise ClopValueError(f"{param} has no row for the {part} part; is it cut short?")
    path, expected = file.path, description.parts[part]
    lines = file.text().split("\n")
    if description.format == "non-sparse":
        lines = [line for line in lines if line and not line.isspace()]
    else:  # an empty line is a zero row, so only those past the declared end are padding
        if not lines[-1]:
            lines.pop()
        while len(lines) > expected.total and not lines[-1].strip():
            lines.pop()
    if len(lines) != expected.total or not lines:
        raise ClopValueError(f"{path} has {len(lines)} examples but should have {expected.total}; is it truncated?")
    if description.format == "non-sparse":
        X = dense_rows(lines, description.width, path)
    else:
        X = sparse_rows(lines, description.width, path, paired=description.format == "sparse-integer")
    with np.errstate(all="ignore"):
        checksum = float(stored(X).sum())
    if expected.checksum is not None and not abs(checksum - expected.checksum) <= 0.011 + 1e-12 * abs(checksum):
        raise ClopValueError(
            f"{path} has the checksum {checksum:.2f}, not {expected.checksum:.2f}; it is truncated or damaged"
        )
    if not sparse.issparse(X) and np.count_nonzero(X) < 0.35 * X.size:
        X = sparse.csr_array(X)
    labels_file = files.get(f"_{part}.labels")
    return data(X, _labels(labels_file, expected) if labels_file else None)


def read_is_probe(file: ChallengeFile, width: int) -> Array:
    """Which features are probes, from a file with one label per feature: 1 if it is real, -1 for a probe."""
    path, labels = file.path, _signs(file)
    if len(labels) != width:
        raise ClopValueError(
            f"{path} has {len(labels)} labels for {width} features; it must have one each, 1 (real) or -1 (probe)"
        )
    is_probe = labels < 0
    is_probe.flags.writeable = False
    return is_probe


def _signs(file: ChallengeFile) -> Array:
    path, words = file.path, file.text().split()
    if wrong := [word for word in words if word not in ("1", "+1", "-1")]:
        raise ClopValueError(f"{path}: a label must be 1 or -1, not {brief(wrong[0])}")
    return np.array([int(word) for word in words])


def _labels(file: ChallengeFile, expected: Expected) -> Array:
    path, labels = file.path, _signs(file)
    found = int((labels > 0).sum()), int((labels < 0).sum())
    if found != expected[:2] or len(labels) != expected.total:
        raise ClopValueError(
            f"{path} has {found[0]} positive and {found[1]} negative labels but should have {expected.positives} and "
            f"{expected.negatives}; is it truncated?"
        )
    return labels
