"""LIBSVM's lines of a label and index:value pairs."""

import re

import numpy as np

from clop.core.errors import ClopValueError, Option, brief, with_options
from clop.io.contents import Contents
from clop.io.files import check_width
from clop.io.number_lines import sparse_rows
from clop.io.request import Request
from clop.io.words import Annotation, Numbers, Words

_LINE = re.compile(r"^[ \t]*[+-]?[\d.]+([ \t]+qid:\d+)?([ \t]+\d+:[^\s:,;]+)+[ \t]*(#.*)?$", re.M)


def looks_like(text: str) -> bool:
    start = text if len(text) < 100_000 else text[:100_000].rpartition("\n")[0] or text[:100_000].rpartition(" ")[0]
    return ":" in text[:10_000] and _LINE.search(start) is not None


def read(request: Request) -> Contents:
    path, text = request.path, re.sub(r"#.*", "", request.text) if "#" in request.text else request.text
    queries = re.findall(r"qid:(\d+)", text) if "qid:" in text else []
    lines = [line.split(None, 1) for line in (re.sub(r"qid:\d+", "", text) if queries else text).split("\n")]
    X = sparse_rows([words[1] if len(words) > 1 else "" for words in lines], None, path, paired=True, first=0)
    rows, labels = np.flatnonzero([bool(words) for words in lines]), []
    for row in rows.tolist():
        try:
            labels.append(float(lines[row][0]))
        except ValueError:
            raise ClopValueError(
                f"{path}, line {row + 1}: the label {brief(lines[row][0])} is not one number"
            ) from None
    first = _first_index(request, bool((X.indices == 0).any()), X.shape[1] - 1)
    X = X[rows][:, first:]
    width = request.width or X.shape[1]
    check_width(width, path)
    if X.shape[1] > width:
        raise ClopValueError(f"{path} has {X.shape[1]:,} features, more than ", Option("width", width))
    if request.model is not None and "first_index" not in request.spelling:  # else it lines them up itself
        width = request.model.inputs.width
    X.resize((len(rows), max(width, 1)))

    def place(row: int) -> str:
        return f"{path}, line {rows[row] + 1}"

    annotations: dict[str | int, Annotation] = {"label": Numbers("label", np.array(labels), place)}
    if len(queries) == len(rows):
        annotations["qid"] = Words.of("qid", queries, place)
    spelling = {"first_index": first, "first_index_is_given": request.first_index is not None}
    return Contents(path, X, annotations=annotations, target="label", spelling=spelling)


def _first_index(request: Request, has_zero: bool, largest: int) -> int:
    """The format counts from 1, but scikit-learn writes from 0."""
    if request.first_index == 1 and has_zero:
        raise ClopValueError(f"{request.path} has the index 0, so it does not fit ", Option("first_index", 1))
    is_open = request.first_index is None and not has_zero and "first_index" not in request.spelling
    if is_open and request.model is not None and largest < request.model.inputs.width:
        advice = with_options("say {} or {}", Option("first_index", 1), Option("first_index", 0))
        raise ClopValueError(f"neither {request.path} nor the model shows where its indices count from; ", *advice)
    return int(not has_zero) if request.first_index is None else request.first_index
