"""Users' own files."""

from dataclasses import replace
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopValueError, Option, brief
from clop.core.members import as_model
from clop.io.files import as_path, reading
from clop.io.request import Key, Request

_CHOICES = {"features_in": ("columns", "rows"), "decimal": (".", ","), "first_index": (0, 1), "header": (True, False)}


def load_data(
    path: Any,
    target: Key | None = None,
    *,
    labels: Any = None,
    features_in: str | None = None,
    index: Key | bool | None = None,
    drop: Any = (),
    groups: Key | None = None,
    groups_before: str | None = None,
    covariates: Any = (),
    weights: Key | bool | None = None,
    categorical: Any = (),
    classes: Any = (),
    drop_incomplete: bool = False,
    positive: Any = None,
    task: str | None = None,
    model: Any = None,
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    layer: str | None = None,
    width: int | None = None,
    first_index: int | None = None,
) -> data:
    """Data from CSV, Excel, Parquet, ARFF, Orange, GEO, GCT, AnnData, 10x, MatrixMarket, LIBSVM, Matlab or NumPy.

    Columns are given by name (in any letter case) or by position from 0; -1 is the last. Where a column is asked for,
    one of the file's sample annotations will do, or a column of `labels`.

    target       the column of labels; in a .mat or .npz file, the variable
    labels       a second file of labels, joined by sample name (by order if it has no names)
    features_in  'rows' if each row of a table or matrix is a feature and each column an example
    index        the column that names the rows; False if none does
    drop         columns to leave out; a name drops every column of that name
    groups       a column, such as the patient, whose examples are not independent
    groups_before  the group is only what stands before the last such text there, as 309 in 309_12
    covariates   columns to adjust p-values for, such as batch and age
    weights      a column of row weights, as for `data`; False ignores those that the file declares
    categorical  columns whose numbers or dates are categories, covariates included
    classes      keep only the examples of these classes
    drop_incomplete  leave out the examples that lack a label, group, covariate or weight, or that `labels` omits
    positive, task   as for `data`
    model        a trained model that the data is for; its columns are read as it knows them, and others are skipped
    header, sep, decimal, encoding, sheet   only where the file leaves them open; text is UTF-8 by default
    layer        of an AnnData file, in place of X: 'raw', or a layer's name
    width, first_index   of a LIBSVM file: its number of features, and whether they count from 0 or 1

    Text files may be compressed (.gz, .bz2, .xz, .zip). A challenge's folder or zip gives its training part, and one
    of its .data files that part. An option that means nothing for the file's format is an error.
    """
    spelling: dict[str, Any] = {
        "features_in": features_in,
        "header": header,
        "sep": sep,
        "decimal": decimal,
        "encoding": encoding,
    }
    spelling |= {"sheet": sheet, "layer": layer, "width": width, "first_index": first_index}
    for name, allowed in _CHOICES.items():
        if spelling[name] not in (None, *allowed):
            raise ClopValueError("load_data: ", Option(name, spelling[name]), " must be {!r} or {!r}".format(*allowed))
    _keys([key for key in (target, groups, *(own for own in (weights, index) if own is not False)) if key is not None])
    options: dict[str, Any] = {"covariates": _keys(covariates), "drop": _keys(drop), "categorical": _keys(categorical)}
    options |= {
        "weights": weights,
        "index": index,
        "drop_incomplete": drop_incomplete,
        "groups_before": groups_before,
        "model": None if model is None else as_model(model),
    }
    request = Request(as_path(path), target, groups, **(options | spelling))
    with reading(request.path):
        return _loaded(request, labels, _listed(classes), positive, task)


def _loaded(asked: Request, labels: Any, classes: list[Any], positive: Any, task: str | None) -> data:
    from clop.io.assembly import assembled  # not before, since they load Arrow
    from clop.io.formats.recognition import format_of
    from clop.io.label_files import LabelFile
    from clop.io.roles import Roles

    label_file = None if labels is None else LabelFile(as_path(labels), asked)
    request = label_file.left_to_the_data() if label_file else asked
    kind = format_of(request)
    kind.require_fitting(replace(asked, target=request.target, encoding=None if label_file else asked.encoding))
    # An example without a label is in none of the chosen classes.
    contents = kind.read(replace(request, drop_incomplete=True) if classes else request)
    roles = Roles(contents, request)
    roles.leave_out([key for key in label_file.roles if isinstance(key, str)] if label_file else [])
    examples = roles.examples(has_own_labels=label_file is None)
    if label_file:
        examples = label_file.joined(examples, contents)
    elif examples.target and asked.target is None:  # the format's own labels are unknown in a file to predict
        is_missing = examples.target.is_missing
        examples = (
            examples.unlabelled() if is_missing.all() or (asked.model is not None and is_missing.any()) else examples
        )
    if asked.groups_before:
        examples = examples.with_groups_before(asked.groups_before)
    if classes:
        examples, task = examples.of_classes(classes, request.path), task or "classification"
    return assembled(contents, roles.is_feature, examples.complete(asked.drop_incomplete), positive, task, asked.model)


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if np.iterable(given) and not isinstance(given, str) else [given]


def _keys(given: Any) -> tuple[Key, ...]:
    for key in _listed(given):
        if isinstance(key, bool) or not isinstance(key, str | int | np.integer):
            raise ClopTypeError(f"load_data: a column is given by its name or its position, not by {brief(key)}")
    return tuple(_listed(given))
