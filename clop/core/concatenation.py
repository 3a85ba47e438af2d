"""Data sets, one after another."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data, require_data
from clop.core.errors import ClopTypeError, ClopValueError, brief
from clop.core.rows import PER_ROW, Rows
from clop.core.target import TASKS, read_target
from clop.core.values import Values
from clop.numerics.arrays import dense, read_only


def concat(parts: Iterable[data]) -> data:
    """The examples of several data sets, one after another. Named columns are matched by name.

    If only some have weights, the rows of the others weigh 1.
    """
    if isinstance(parts, data):
        raise ClopTypeError("concat: give a list, as in concat([D.train, D.valid])")
    parts = [require_data(part, "concat") for part in parts]
    if not parts:
        raise ClopValueError("concat: the list is empty")
    first = parts[0]
    columns = replace(first.columns, levels=_joint_levels(parts)) if first.columns.levels else first.columns
    matrices = [part.like(columns, "concat").X for part in parts]
    if any(map(sparse.issparse, matrices)):
        X = sparse.vstack([sparse.csr_array(matrix, dtype=np.float64) for matrix in matrices], format="csr")
    else:
        X = np.vstack([dense(matrix) for matrix in matrices])
    rows = _joint_rows([part.rows for part in parts])
    return first.replaced(type(first), values=Values(X), columns=columns, rows=rows)


def _joint_rows(parts: list[Rows]) -> Rows:
    per_row = {}
    for name in PER_ROW:
        arrays, what = [getattr(part, name) for part in parts], "labels" if name == "Y" else name
        if name == "weights" and any(array is not None for array in arrays):
            arrays = [np.ones(part.count) if part.weights is None else part.weights for part in parts]
        absent = [array is None for array in arrays]
        if name == "annotations" and (any(absent) or len({array.dtype for array in arrays}) > 1):
            continue
        if any(absent) and not all(absent) and name != "sample_names":
            raise ClopValueError(f"concat: part {absent.index(True)} has no {what}, but another part has")
        if not any(absent):
            if name == "covariates":
                arrays = _matched_by_name(arrays)
            if len({array.dtype.kind == "U" for array in arrays}) > 1:
                raise ClopValueError(f"concat: the {what} are text in one part and numbers in another")
            per_row[name] = read_only(np.concatenate(arrays))
    positives = {part.positive for part in parts} - {None}
    if len(positives) > 1:
        raise ClopValueError(f"concat: the parts disagree about the positive class: {brief(positives)}")
    target, positive = parts[0].target, next(iter(positives), None)
    declared = {TASKS[part.target.kind == "real"] for part in parts if part.target.status == "settled"}
    if "Y" in per_row and len(declared) > 1:
        raise ClopValueError("concat: the labels are classes in one part and amounts in another; give both one task")
    if "Y" in per_row and any(part.target != target or part.target.status != target.status for part in parts):
        target = read_target(per_row["Y"], next(iter(declared), None), positive)
    return Rows(sum(part.count for part in parts), target, positive, **per_row)


def _matched_by_name(covariates: list[Any]) -> list[Any]:
    kinds = [{name: own.dtype[name].kind for name in own.dtype.names} for own in covariates]
    if any(own != kinds[0] for own in kinds):
        raise ClopValueError("concat: the parts' covariates differ in their names, or in being text or numbers")
    return [own[list(kinds[0])] for own in covariates]


def _joint_levels(parts: list[data]) -> dict[int, tuple[str, ...] | None]:
    first = parts[0].columns
    levels = dict(first.levels)
    for part in parts[1:]:
        same = first.names is None or part.columns.names is None or np.array_equal(first.names, part.columns.names)
        position = {name: j for j, name in enumerate(part.columns.labels())}
        for j, ours in levels.items():
            theirs = part.columns.levels.get(j if same else position.get(first.labels(np.array([j]))[0], -1))
            if ours is not None and theirs is not None:
                levels[j] = tuple(sorted({*ours, *theirs}))
    return levels
