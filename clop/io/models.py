"""Saved models: one zip archive of strict JSON and plain arrays. Nothing is pickled or imported by name."""

import json
import math
import zipfile
from typing import Any

import numpy as np
from scipy import sparse

from clop import catalogue
from clop._version import __version__
from clop.compose.boosting import gentleboost
from clop.core.capabilities import ChecksLearned
from clop.core.columns import Columns
from clop.core.errors import ClopError, ClopTypeError, ClopValueError, brief
from clop.core.members import as_model
from clop.core.model import Model
from clop.core.registry import is_built_in
from clop.core.settings import Settings
from clop.core.target import Target
from clop.evaluation.given_splits import GivenSplits
from clop.filters.base import Filter
from clop.filters.moment_filter import Signed
from clop.io.files import as_path, atomically, check_unpacked_size, check_width, reading
from clop.numerics.arrays import best_first

FORMAT = "clop-model"
VERSION = 3
_INDEX = "model.json"


def save_model(trained: Any, path: Any) -> None:
    """Save a model, trained or not. The file appears whole or not at all."""
    model = as_model(trained)
    with atomically(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        writer = _Writer(archive)
        index = {"format": FORMAT, "version": VERSION, "clop": __version__, "model": writer.encode(model)}
        text = json.dumps(index | {"shared": writer.shared}, allow_nan=False, separators=(",", ":"))
        archive.writestr(zipfile.ZipInfo(_INDEX), text, zipfile.ZIP_DEFLATED)


def _classes(built_in: bool) -> dict[str, Any]:
    return catalogue.BUILT_IN if built_in else catalogue.USER_DEFINED


class _Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive, self.shared = archive, list[Any]()
        self.seen: dict[int, tuple[int, Any]] = {}  # holds each value too, so that its id is not reused

    def encode(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, GivenSplits):
            return self.encode(value.as_plain())
        if isinstance(value, Target):
            return {"target": self.encode([value.classes, value.positive_is_known])}
        if id(value) not in self.seen:
            self.shared.append(self._described(value))
            self.seen[id(value)] = len(self.shared) - 1, value
        return {"shared": self.seen[id(value)][0]}

    def _described(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind == "O" and all(isinstance(item, str) for item in value):
            return {"names": value.tolist()}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
            name = f"arrays/{len(self.archive.filelist)}.npy"
            with self.archive.open(zipfile.ZipInfo(name), "w", force_zip64=value.nbytes > 1 << 30) as file:
                np.save(file, value, allow_pickle=False)
            return {"array": name}
        if sparse.issparse(value):
            X = sparse.csr_array(value)
            return {"sparse": self.encode([X.data, X.indices, X.indptr, X.shape])}
        if isinstance(value, Columns):
            fields = [
                value.width,
                value.names,
                list(value.levels.items()),
                value.origin,
                value.numbers,
                value.spelling,
            ]
            return {"columns": self.encode(fields)}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"mapping": self._each(value)}
        built_in = is_built_in(type(value))
        if isinstance(value, Settings) and value.name in _classes(built_in):
            described = {"class": value.name, "built_in": built_in, "settings": self._each(value.settings())}
            if isinstance(value, Model) and value.is_trained:
                described |= {"inputs": self.encode(value.inputs), "learned": self._each(value.learned)}
            return {"object": described}
        raise ClopTypeError(
            f"save_model: {brief(value)} cannot be kept as plain numbers, text and arrays, and clop never pickles"
        )

    def _each(self, values: Any) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in values.items()}


def load_model(path: Any) -> Any:
    """A model that `save_model` wrote. A class of your own must be defined first."""
    with reading(path), as_path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                check_unpacked_size(archive, path)
                index = json.loads(archive.read(_INDEX))
                if index["format"] != FORMAT:
                    raise KeyError("format")
                if (version := index["version"]) > VERSION:
                    newer = f"it has format version {version}, newer than this clop reads ({VERSION})"
                    raise ClopValueError(f"{newer}; upgrade clop")
                reader = _Reader(archive, version)
                for entry in index["shared"]:  # each refers only to earlier ones, so there are no cycles
                    reader.shared.append(reader.decode(entry))
                return as_model(reader.decode(index["model"]))
        except ClopError as error:
            raise ClopValueError(f"cannot load {path}: {error}") from None
        except Exception as error:  # a damaged archive can fail anywhere in zipfile, json or numpy
            raise ClopValueError(
                f"{path} is not a whole clop model; it is truncated, damaged or of another kind "
                f"({type(error).__name__})"
            ) from None


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, version: int) -> None:
        self.archive, self.version, self.shared = archive, version, list[Any]()

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        match kind:
            case "float":
                return float(content)
            case "shared":
                return self.shared[content]
            case "target":
                return Target(*self.decode(content))
            case "names":
                return np.array([str(name) for name in content], dtype=object)
            case "array":
                with self.archive.open(content) as file:
                    array = np.lib.format.read_array(file, allow_pickle=False)
                    file.read()  # to the end, where the checksum is verified
                array.flags.writeable = False
                return array
            case "sparse":
                *parts, shape = self.decode(content)
                check_width(max(shape), "a matrix in it")
                X = sparse.csr_array(tuple(part.copy() for part in parts), shape=shape)
                X.check_format()
                return X
            case "columns":
                width, names, levels, *rest = self.decode(content)
                check_width(width, "it")
                return Columns(width, names, dict(levels), *rest[:3])
            case "mapping":
                return self._each(content)
            case "object":
                return self._object(content)
        raise KeyError(kind)

    def _each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in values.items()}

    def _object(self, described: dict[str, Any]) -> Any:
        name, built_in = described["class"], described["built_in"]
        cls = _classes(built_in).get(name)
        if cls is None:
            mend = "upgrade clop" if built_in else "define or import it first (on the command line, --code FILE)"
            raise ClopValueError(f"it needs the class {brief(name)}, which is not defined; {mend}")
        model = cls(**self._each(described["settings"]))
        if "learned" in described:
            learned = self._each(described["learned"])
            if self.version < 2:
                learned = _from_version_1(model, learned)
            model = model._having_learned(self.decode(described["inputs"]), learned)
            if isinstance(model, ChecksLearned):
                model._check_learned()
        return model


def _from_version_1(model: Model, learned: dict[str, Any]) -> dict[str, Any]:
    if isinstance(model, gentleboost) and "members" in learned:  # a plain sum
        return learned | {"steps": np.ones(len(learned["members"])), "bound": np.inf}
    if isinstance(model, Filter):
        return _with_evidence(learned, is_signed=isinstance(model, Signed) and model.balance > 0)
    return learned


def _with_evidence(learned: dict[str, Any], is_signed: bool) -> dict[str, Any]:
    """From version 1, in which a filter was cut by W, by its size if it was signed, or by a probe's `strength`."""
    if is_signed:
        return learned | {"evidence": np.abs(learned["W"]), "order": best_first(learned["W"])}
    evidence = learned.pop("strength", learned["W"])
    return learned | {"evidence": evidence}
