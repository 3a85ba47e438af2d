"""ARFF, LIBSVM, Matlab and NumPy files."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.errors import ClopError, ClopValueError, Option, brief
from clop.core.option_text import split_list, unquote
from clop.io.files import check_unpacked_size, check_width
from clop.io.grids import TextGrid
from clop.io.number_lines import sparse_rows
from clop.io.table_roles import Parts
from clop.io.tables import Key, whole_if_all_are

_ATTRIBUTE = re.compile(
    r"""^[ \t]*@attribute[ \t]+('(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|[^\s{]+)[ \t]*(.*)""", re.I | re.M
)
_LIBSVM_LINE = re.compile(r"^[ \t]*[+-]?[\d.]+([ \t]+qid:\d+)?([ \t]+\d+:[^\s:,;]+)+[ \t]*(#.*)?$", re.M)
_MATRIX_NAMES = ("x", "data", "fea", "features")
_LABEL_NAMES = ("y", "labels", "label", "gnd", "target", "class")


class Arff:
    """The declarations of an ARFF file, and its rows. Attributes may share a name, which other readers refuse."""

    def __init__(self, path: Path, text: str) -> None:
        start = re.search(r"^[ \t]*@data\b.*", text, re.I | re.M)
        declared = _ATTRIBUTE.findall(text, 0, start.start()) if start else []
        if not start or not declared:
            raise ClopValueError(f"{path} lacks its @attribute lines or its @data line; is it truncated?")
        self.path, self.names = path, [_unescaped(name) for name, _ in declared]
        self.nominal = {j: kind[: kind.rfind("}") + 1] for j, (_, kind) in enumerate(declared) if kind.startswith("{")}
        # Blank lines stand for the declarations, so that messages give the file's own line numbers.
        rows = text[start.end() :]
        self.rows = "\n" * text.count("\n", 0, start.end()) + (
            re.sub(r"(?m)^[ \t]*%.*", "", rows) if "%" in rows else rows
        )
        if not rows.strip():
            raise ClopValueError(f"{path} has no examples")

    @property
    def is_sparse(self) -> bool:
        return re.match(r"\s*\{", self.rows) is not None

    def grid(self) -> TextGrid:
        return TextGrid(self.path, self.rows, "," if "," in self.rows else None, "'" if "'" in self.rows else '"', "\\")

    def sparse_parts(self, target: Key) -> Parts:
        """Rows such as {3 1.5, 7 yes}, in which an absent nominal value is the first one declared."""
        levels = {j: [_unescaped(word) for word in split_list(kind)] for j, kind in self.nominal.items()}
        where = [
            j
            for j, name in enumerate(self.names)
            if name.lower() == str(target).lower() or j == target or j - len(self.names) == target
        ]
        if len(where) != 1:
            raise ClopValueError(
                f"{self.path} has {len(where)} attributes that ", Option("target", target), " could mean"
            )
        columns, values, starts = [], [], [0]
        for number, line in enumerate(self.rows.split("\n"), 1):
            if line := line.strip():
                try:
                    if line[0] + line[-1] != "{}":
                        raise ValueError
                    for index, word in re.findall(r"""(\d+)\s+('[^']*'|"[^"]*"|[^,}\s]+)""", line):
                        j = range(len(self.names)).index(int(index))
                        columns.append(j)
                        values.append(
                            np.nan if word == "?" else levels[j].index(_unescaped(word)) if j in levels else float(word)
                        )
                except ValueError:
                    raise ClopValueError(
                        f"{self.path}, line {number}: it does not fit the declared attributes"
                    ) from None
                starts.append(len(columns))
        X = sparse.csr_array(
            (np.array(values, dtype=np.float64), columns, starts), shape=(len(starts) - 1, len(self.names))
        )
        features, Y = np.delete(np.arange(X.shape[1]), where), X[:, where].toarray()[:, 0]
        if where[0] in levels and not np.isnan(Y).any():
            Y = np.array(levels[where[0]])[Y.astype(int)]
        own = {place: tuple(levels[j]) for place, j in enumerate(features.tolist()) if j in levels}
        return Parts(X[:, features], Y, [self.names[j] for j in features], levels=own)


def _unescaped(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", unquote(word)) if "\\" in word else unquote(word)


def looks_like_libsvm(text: str) -> bool:
    return (
        ":" in text[:10_000]
        and _LIBSVM_LINE.search(text[:100_000].rpartition("\n")[0] or text[:100_000].rpartition(" ")[0]) is not None
    )


def read_libsvm(path: Path, text: str, width: int | None) -> Parts:
    check_width(width or 0, path)
    if "#" in text or "qid:" in text:
        text = re.sub(r"#.*|qid:\d+", "", text)
    lines = [line.split(None, 1) for line in text.split("\n")]
    X = sparse_rows([words[1] if len(words) > 1 else "" for words in lines], width, path, paired=True)
    labels: list[float] = []
    for number, words in enumerate(lines, 1):
        try:
            labels += map(float, words[:1])
        except ValueError:
            raise ClopValueError(f"{path}, line {number}: the label {brief(words[0])} is not one number") from None
    return Parts(X[np.flatnonzero([bool(words) for words in lines])], whole_if_all_are(np.array(labels)))


def read_arrays(path: Path, target: Key | None, transposed: bool) -> Parts:
    """The variables of a .mat, .npz or .npy file. Nothing is unpickled."""
    try:
        variables = _variables(path)
    except (ClopError, FileNotFoundError, PermissionError):
        raise
    except NotImplementedError:
        raise ClopValueError(f"{path} is in Matlab's v7.3 format; save it again with save(..., '-v7')") from None
    except Exception as error:  # the libraries' readers fail in many ways on a damaged file
        raise ClopValueError(f"cannot read {path}: {error}") from None
    by_name = {name.lower(): value for name, value in variables.items()}
    matrices = [
        value for value in variables.values() if value.ndim == 2 and min(value.shape) > 1 and value.dtype.kind in "biuf"
    ]
    X = next((by_name[name] for name in _MATRIX_NAMES if name in by_name), matrices[0] if len(matrices) == 1 else None)
    if X is None or X.ndim != 2:
        raise ClopValueError(f"{path} has the variables {list(variables)}; the table of features must be called X")
    X = X.T if transposed else X
    check_width(X.shape[1], path)
    names = {role: _flat(by_name[role]) for role in ("feature_names", "sample_names", "groups") if role in by_name}
    if isinstance(target, int):
        if not -X.shape[1] <= target < X.shape[1]:
            raise ClopValueError(f"{path}: X has {X.shape[1]} columns, counted from 0; there is no column {target}")
        if "feature_names" in names:
            names["feature_names"] = np.delete(names["feature_names"], target)
        X = sparse.csr_array(X) if sparse.issparse(X) else X
        return Parts(X[:, np.delete(np.arange(X.shape[1]), target)], whole_if_all_are(_flat(X[:, [target]])), **names)
    if target is not None and target.lower() not in by_name:
        raise ClopValueError(f"{path} has no variable {target!r}; it has {list(variables)}")
    Y = next((by_name[name] for name in ([target.lower()] if target else _LABEL_NAMES) if name in by_name), None)
    return Parts(X, None if Y is None else whole_if_all_are(_flat(Y)), **names)


def _flat(values: Any) -> Any:
    values = values.toarray() if sparse.issparse(values) else values
    if values.dtype.kind == "O":  # a Matlab cell array
        return np.array(["".join(map(str, np.ravel(cell))) for cell in values.ravel()])
    return values.ravel() if 1 in values.shape else np.char.strip(values) if values.dtype.kind == "U" else values


def _variables(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".mat":
        from scipy.io import loadmat

        with path.open("rb") as file:
            found = {name: value for name, value in loadmat(file).items() if not name.startswith("__")}
    elif path.suffix.lower() == ".npy":
        found = {"X": np.load(path, mmap_mode="r", allow_pickle=False)}
    else:
        with np.load(path, allow_pickle=False) as archive:
            check_unpacked_size(archive.zip, path)
            found = {"X": sparse.load_npz(path)} if {"format", "shape", "data"} <= {*archive} else dict(archive)
    for value in found.values():
        if sparse.issparse(value):
            check_width(max(value.shape), path)
            if hasattr(value, "check_format"):
                value.check_format()
    return found
