"""Lines of numbers, dense or as index:value pairs, as challenge and LIBSVM files have them."""

import io
from pathlib import Path

import numpy as np
from scipy import sparse

from clop.core.errors import ClopValueError, brief
from clop.io.files import check_width
from clop.numerics.arrays import Array, Matrix

_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def _numbers(text: str, path: Path, lines: list[str]) -> Array:
    """All the numbers of a text. Whole numbers, the usual case, are read several times faster as such."""
    if not text or text.isspace():
        return np.zeros(0)
    # Told from the text, since NumPy before 2.3 would truncate decimals. 19 digits may not fit.
    digits = text.encode().translate(_AS_ZEROS)
    is_whole = not digits.translate(None, b"0+- \t\n") and b"0" * 19 not in digits
    try:
        return np.loadtxt(io.StringIO(text), np.int64 if is_whole else np.float64, comments=None, ndmin=2)
    except ValueError:
        raise _fault(path, lines) from None


def _fault(path: Path, lines: list[str]) -> ClopValueError:
    for number, line in enumerate(lines, 1):
        for word in line.replace(":", " ").split():
            try:
                float(word)
            except ValueError:
                return ClopValueError(f"{path}, line {number}: {brief(word)} is not a number")
    usual = len(lines[0].split())
    number = next((n for n, line in enumerate(lines, 1) if len(line.split()) != usual), 1)
    return ClopValueError(
        f"{path}, line {number}: it has {len(lines[number - 1].split())} values, not {usual}; is it truncated?"
    )


def dense_rows(lines: list[str], width: int, path: Path) -> Array:
    X = _numbers("\n".join(lines), path, lines)
    if X.shape[1] != width:
        raise ClopValueError(f"{path} has {X.shape[1]} values per line but should have {width}")
    return X


def sparse_rows(lines: list[str], width: int | None, path: Path, paired: bool, first: int = 1) -> Matrix:
    """The indices count from `first`. Without a width, the largest is the last."""
    counts = [len(line.split()) for line in lines]
    if paired:
        for number, (line, count) in enumerate(zip(lines, counts, strict=True), 1):
            if line.count(":") != count:
                raise ClopValueError(f"{path}, line {number}: expected index:value pairs; is it truncated?")
    # A few lines at a time, as one row each, so that the reader's buffers stay small.
    joined = (" ".join(lines[start : start + 64]) for start in range(0, len(lines), 64))
    numbers = np.concatenate(
        [_numbers(text.replace(":", " ") if paired else text, path, lines).ravel() for text in joined]
    )
    starts = np.concatenate([[0], np.cumsum(counts)])
    if len(numbers) != (1 + paired) * starts[-1]:
        raise ClopValueError(f"{path}: an index:value pair is incomplete; is it truncated?")
    indices, values = (numbers[::2], numbers[1::2]) if paired else (numbers, np.ones(len(numbers)))
    if width is None:
        check_width(largest := np.nan_to_num(indices).max(initial=first), path)
        width = int(largest) + 1 - first
    wrong = ~((indices >= first) & (indices < width + first) & (indices == np.floor(indices)))
    if wrong.any():
        number, last = int(np.searchsorted(starts, np.argmax(wrong), side="right")), width + first - 1
        raise ClopValueError(f"{path}, line {number}: the index {indices[wrong][0]} is not in {first}..{last}")
    X = sparse.csr_array((values, indices.astype(np.int32) - first, starts), shape=(len(lines), width))
    if not X.has_canonical_format:
        X.sum_duplicates()
        if (repeated := np.diff(X.indptr) != counts).any():
            raise ClopValueError(f"{path}, line {np.argmax(repeated) + 1}: an index occurs twice")
    return X
