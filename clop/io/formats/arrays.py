"""Matlab's and NumPy's files of named arrays. Nothing is unpickled."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.errors import ClopError, ClopValueError, Option, optional_module
from clop.io.contents import Contents, example_place
from clop.io.files import check_unpacked_size, check_width, first_bytes
from clop.io.request import Request
from clop.io.words import Numbers, Words
from clop.numerics.arrays import require_memory

_MATRIX_NAMES = ("x", "data", "fea", "features")
_LABEL_NAMES = ("y", "labels", "label", "gnd", "target", "class")


def read(request: Request) -> Contents:
    """Every other variable with a value for each example is an annotation."""
    path = request.path
    try:
        variables = _variables(path)
    except ClopError, PermissionError, MemoryError:
        raise
    except Exception as error:  # the libraries' readers fail in many ways on a damaged file
        raise ClopValueError(f"cannot read {path}: {error}") from None
    called = {name.lower(): name for name in variables}
    matrices = [
        name for name, own in variables.items() if own.ndim == 2 and min(own.shape) > 1 and own.dtype.kind in "biuf"
    ]
    chosen = next(
        (called[name] for name in _MATRIX_NAMES if name in called), matrices[0] if len(matrices) == 1 else None
    )
    if chosen is None or variables[chosen].ndim != 2:
        raise ClopValueError(f"{path} has the variables {list(variables)}; the table of features must be called X")
    X = variables.pop(chosen)
    X = X.T if request.features_in == "rows" else X
    check_width(X.shape[1], path)
    features, samples = (
        _flat(variables.pop(called[n])) if n in called else None for n in ("feature_names", "sample_names")
    )
    for what, names, count in (("feature", features, X.shape[1]), ("sample", samples, X.shape[0])):
        if names is not None and names.shape != (count,):
            raise ClopValueError(f"{path} has {names.size} {what}_names for {count} {what}s")
    contents = Contents(
        path,
        sparse.csr_array(X) if sparse.issparse(X) else X,
        None if features is None else features.astype(str).tolist(),
        samples,
    )
    contents.target = next((called[name] for name in _LABEL_NAMES if name in called), None)
    contents.groups = called.get("groups")
    for name, own in variables.items():
        is_role = name in (contents.target, contents.groups) or name.lower() == str(request.target).lower()
        if not is_role and (own.dtype.kind not in "biufUO" or np.prod(own.shape) != X.shape[0]):
            continue
        values, place = _flat(own), example_place(path, name)
        if len(values) != X.shape[0]:
            mend = ("; if its examples are columns, say ", Option("features_in", "rows")) * (len(values) == X.shape[1])
            raise ClopValueError(
                f"{path}: {name} has {len(values)} values for the {X.shape[0]} rows of {chosen}", *mend
            )
        if values.dtype.kind in "US":
            contents.annotations[name] = Words.of(
                name, values.astype(str).ravel().tolist(), place, missing=("",), is_text=True
            )
        else:
            contents.annotations[name] = Numbers(name, values, place)
    return contents


def _flat(values: Any) -> Any:
    values = np.atleast_1d(values.toarray() if sparse.issparse(values) else values)
    if values.dtype.kind == "O":  # a Matlab cell array
        return np.array(["".join(map(str, np.ravel(cell))) for cell in values.ravel()])
    values = values.ravel() if 1 in values.shape else values
    return np.char.strip(values) if values.dtype.kind == "U" else values


def _variables(path: Path) -> dict[str, Any]:
    start = first_bytes(path)
    if start.startswith(b"MATLAB 7.3"):
        with optional_module("h5py", "matlab").File(path, "r") as file:
            read = {name: _from_hdf5(path, file[name]) for name in file if not name.startswith("#")}
        found = {name: value for name, value in read.items() if value is not None}
    elif start.startswith(b"\x93NUMPY"):
        found = {"X": np.load(path, mmap_mode="r", allow_pickle=False)}
    elif start.startswith(b"PK"):
        with np.load(path, allow_pickle=False) as archive:
            check_unpacked_size(archive.zip, path)
            found = {"X": sparse.load_npz(path)} if {"format", "shape", "data"} <= {*archive} else dict(archive)
    else:
        from scipy.io import loadmat

        with path.open("rb") as file:
            found = {name: value for name, value in loadmat(file, spmatrix=False).items() if not name.startswith("__")}
    for value in found.values():
        if sparse.issparse(value):
            check_width(max(value.shape), path)
            if hasattr(value, "check_format"):
                value.check_format()
    return found


def _from_hdf5(path: Path, item: Any) -> Any:
    """A variable of Matlab's v7.3 format, which holds it transposed; None for a structure or an object."""
    kind = bytes(item.attrs.get("MATLAB_class", b"double")).decode()
    if "MATLAB_sparse" in item.attrs:
        parts = [item[name][()] if name in item else np.zeros(0, dtype=int) for name in ("data", "ir", "jc")]
        return sparse.csc_array(tuple(parts), shape=(int(item.attrs["MATLAB_sparse"]), len(parts[2]) - 1))
    if not hasattr(item, "shape") or "MATLAB_object_decode" in item.attrs or item.external or item.is_virtual:
        return None
    if item.attrs.get("MATLAB_empty"):
        return np.array([""] if kind == "char" else [])
    require_memory(item.size, f"{path}", "Save fewer variables.")
    values = np.atleast_2d(item[()]).T
    if kind == "cell":
        cells = (_from_hdf5(path, item.file[link]) for link in values.ravel())
        return np.array(["".join(map(str, np.ravel(cell))) for cell in cells])
    return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values]) if kind == "char" else values
