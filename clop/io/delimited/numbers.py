"""The quick way to read cells that are plain numbers. It gives what `Words.numbers` would, or leaves them to that."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clop.core.errors import ClopWarning
from clop.io.delimited.cells import Cells, holds
from clop.io.spelling import CODE, MISSING_NUMBER, shows_decimal_comma
from clop.io.words import FEW_LEVELS
from clop.numerics.arrays import Array, blocks, require_memory
from clop.numerics.threads import spread

_BLOCK_CELLS = 1 << 16
_COMMAS_LOOKED_AT = 200  # in each block
_ROWS_LOOKED_AT = 64
_FRACTION = re.compile(r"\d+[.,]\d*[1-9]0*")
_LEAST_OF_LENGTH = np.array([0, 0, *10.0 ** np.arange(1, 16)])
_HAS_A_WORD = r"^[^a-zA-Z]*[a-df-mo-zA-DF-MO-Z]"  # any letter that begins neither an exponent nor NA


def with_decimal_mark(cells: Cells, columns: list[int], given: str | None) -> Cells:
    """One cell that can only be a decimal comma settles it for all these columns."""
    if given or not columns or not holds(cells.flat, b","):
        return replace(cells, decimal=given)
    for rows in blocks(len(cells), len(columns), _BLOCK_CELLS):
        block = cells.take(rows).block(columns)
        with_commas = block.filter(pc.match_substring(block, ",")).unique()
        if any(shows_decimal_comma(word.strip()) for word in with_commas[:_COMMAS_LOOKED_AT].to_pylist()):
            return replace(cells, decimal=",")
    return cells


def plain_numbers(cells: Cells, columns: list[int]) -> tuple[Array, Array]:
    """[column, row], and which columns those numbers are right for. Codes such as 007 are not plain."""
    require_memory(2 * len(cells) * len(columns), f"{cells.path}", "Give fewer rows or columns.")
    X, is_plain = np.empty((len(columns), len(cells))), np.zeros(len(columns), dtype=bool)
    is_wordy = pc.match_substring_regex(cells.take([-1]).block(columns), _HAS_A_WORD).to_numpy(zero_copy_only=False)
    hopeful, chosen = np.flatnonzero(~is_wordy), np.array(columns, dtype=np.int64)

    def read(some: Array) -> None:
        block = cells.block(chosen[some])
        if (numbers := _cast(block, cells.decimal)) is not None:
            X[some] = numbers.reshape(len(some), -1)
            is_plain[some] = ~_hold_codes(block, numbers.reshape(len(some), -1))
        elif len(some) > 1:
            read(some[: len(some) // 2])
            read(some[len(some) // 2 :])

    spread(read, [hopeful[part] for part in blocks(len(hopeful), len(cells), _BLOCK_CELLS)], 30 * X.size)
    return X, is_plain


def _cast(block: pa.Array, decimal: str | None) -> Array | None:
    if decimal == ",":
        if pc.any(pc.match_substring(block, ".")).as_py():
            return None
        block = pc.replace_substring(block, ",", ".")
    try:
        block[:64].cast(pa.float64())  # each failure is slow, so a column of them should fail early
        return block.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        block = pc.ascii_trim_whitespace(block)
        block = pc.if_else(pc.is_in(block, pa.array(MISSING_NUMBER, block.type)), None, block)
    try:
        return block.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _hold_codes(block: pa.Array, numbers: Array) -> Array:
    """Whole columns with a leading zero or too many digits, and those that are all missing, as Na may not be."""
    if not (numbers[:, 0] > np.floor(numbers[:, 0])).all():
        are_whole = ~(numbers > np.floor(numbers)).any(axis=1)
        if are_whole.any():
            # Only a number that is written with more characters than its value needs can have a leading zero.
            flat, lengths = numbers.ravel(), pc.binary_length(block).to_numpy()
            suspects = np.flatnonzero(
                (flat >= 0) & ((flat < _LEAST_OF_LENGTH.take(lengths, mode="clip")) | (flat >= 1e15))
            )
            is_code = pc.match_substring_regex(block.take(suspects), rf"^\s*({CODE})\s*$")
            has_code = np.isin(np.arange(len(numbers)), suspects[np.array(is_code)] // numbers.shape[1])
            return are_whole & (has_code | np.isnan(numbers).all(axis=1))
    return np.zeros(len(numbers), dtype=bool)


def warn_of_merged_codes(cells: Cells, columns: Array, X: Array) -> None:
    """About the first column of few, repeated values where both 1.1 and 1.10 recur. X is [column, row]."""
    most = min(FEW_LEVELS, len(cells) // 2)
    steps = np.diff(np.sort(X[:, :_ROWS_LOOKED_AT], axis=1), axis=1)
    suspects = np.flatnonzero((steps > 0).sum(axis=1) < most)
    for part in blocks(len(suspects), len(cells), _BLOCK_CELLS):
        some, numbers = columns[suspects[part]], X[suspects[part]].ravel()
        if not (is_fraction := numbers > np.floor(numbers)).any():
            continue
        if not (is_fraction & _end_in_zero(block := cells.block(some))).any():
            continue
        if len(block.filter(is_fraction).unique()) == len(pa.array(numbers[is_fraction]).unique()):
            continue
        for words in map(cells.column, some.tolist()):
            seen: dict[str, str] = {}
            recurring = np.flatnonzero(np.bincount(words.codes) > 1) if len(words.known) <= most else ()
            for word in filter(_FRACTION.fullmatch, (words.distinct[code] for code in recurring)):
                if (twin := seen.setdefault(word.rstrip("0"), word)) != word:
                    doubt = f"and {twin!r} are read as one number; if they are codes, name the column as categorical"
                    warnings.warn(str(words.fault(word, doubt)), ClopWarning, stacklevel=2)
                    return


def _end_in_zero(block: pa.Array) -> Array:
    """Which cells may, spaces and quotes aside; many times quicker than Arrow's `ends_with`."""
    _, offsets, content = block.buffers()
    kind = "i4" if block.type == pa.string() else "i8"
    ends: Array = np.frombuffer(offsets, kind)[block.offset + 1 :][: len(block)]
    return np.frombuffer(content, np.uint8).take(ends - 1) <= ord("0")
