"""The data object: a matrix of examples with its labels and names. It never changes once made."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from clop.core.annotated import is_annotated, looked_up, matrix_of
from clop.core.columns import Columns
from clop.core.display import data_html
from clop.core.errors import ClopAttributeError, ClopIndexError, ClopTypeError, ClopValueError, brief
from clop.core.learned import Later
from clop.core.matching import Needed, conform
from clop.core.matrix_input import read_matrix
from clop.core.row_input import as_records, index_of, read_rows, require_same_index
from clop.core.rows import Rows
from clop.core.target import Target
from clop.core.values import Values
from clop.numerics.arrays import Array, Matrix, stored, take_columns
from clop.numerics.lazy_matrix import EVERY, is_mapped, is_out_of_core, part_of

if TYPE_CHECKING:
    from pandas import DataFrame


class Provenance(NamedTuple):
    """What the labels have already done to these features."""

    rejected: int = 0  # features dropped by looking at them; those still count towards the FDR
    is_resample: bool = False  # one of many, whose models must not each hold on to it for their effects
    made_from_labels: str | None = None  # the object that used them to make features, which then cannot be tested


class data:
    """Examples in the rows of X, with optional labels Y.

    X is an array, a list of rows, any SciPy sparse matrix or a data frame (whose names are kept, and whose text
    columns become categories). NaN marks a missing value. X is copied, unless it is memory-mapped. Whatever comes
    with a pandas index must be in the same order. If X is an AnnData, Y, groups, covariates and weights may name
    its annotations.

    Y holds any labels. The positive class is the last in sorted order unless `positive` names it. `task`
    ('classification' or 'regression') says what numeric labels are. Without it, a model that ends in a classifier or a
    regressor decides; else up to 20 whole numbers that repeat are classes, and more are an error.

    Examples that share a value of `groups`, such as a patient's, are not independent: cross-validation never splits
    them, and p-values count them accordingly. `covariates` is a frame or array of what p-values adjust for, such as
    batch and age; text and pandas categories are categories, and numbers enter linearly. They are never features.

    `weights` says how much each row counts for learners and losses, as scikit-learn's sample_weight does: 2 is the row
    twice, and 0 leaves it out. So their scale matters beside a shrinkage; a mean of 1 keeps its usual strength. A
    learner that cannot use them refuses. Filters, transforms and p-values do not use them, and pass them on.

    >>> d = data([[1, 2], [3, 4], [5, 6]], ["ill", "well", "ill"], ["age", "dose"], positive="ill")
    >>> d[1:, ["dose"]].X.tolist(), d.y.tolist()
    ([[4.0], [6.0]], [1.0, -1.0, 1.0])
    """

    values: Values
    rows: Rows
    columns: Columns
    provenance = Provenance()

    def __init__(
        self,
        X: Any,
        Y: Any = None,
        feature_names: Any = None,
        *,
        sample_names: Any = None,
        groups: Any = None,
        covariates: Any = None,
        weights: Any = None,
        categorical: Any = None,
        positive: Any = None,
        task: str | None = None,
    ) -> None:
        annotations = None
        if is_annotated(X):
            covariates = [covariates] if isinstance(covariates, str) else covariates
            Y, groups, covariates, weights = (looked_up(X, given) for given in (Y, groups, covariates, weights))
            annotations, (X, features) = X.obs, matrix_of(X)
            feature_names = features.index if feature_names is None else feature_names
            sample_names = annotations.index.to_series() if sample_names is None else sample_names
        per_row = {"Y": Y, "sample_names": sample_names, "groups": groups, "covariates": covariates, "weights": weights}
        each_covariate = (
            {f"the covariate {k!r}": v for k, v in covariates.items()} if isinstance(covariates, Mapping) else {}
        )
        require_same_index({name: index_of(given) for name, given in {"X": X, **per_row, **each_covariate}.items()})
        per_column = {"categorical": index_of(categorical), "feature_names": index_of(feature_names)}
        require_same_index({"X's columns": getattr(X, "columns", None), **per_column})
        if task is None and str(getattr(Y, "dtype", "")) == "category":
            task = "classification"
        if sample_names is None and index_of(X) is not None and list(X.index) != list(range(len(X))):
            per_row["sample_names"] = list(map(str, X.index))
        matrix, columns = read_matrix(X, feature_names, categorical)
        rows = read_rows(matrix.shape[0], per_row, task, positive)
        if annotations is not None:
            rows = replace(rows, annotations=as_records({str(name): own for name, own in annotations.items()}))
        self.__dict__.update(values=Values(matrix), rows=rows, columns=columns)
        _ = self.has_missing  # refuses infinite values now rather than at training

    @property
    def X(self) -> Matrix:
        """The matrix: a read-only ndarray, or a SciPy CSR array."""
        return self.values.X

    @property
    def Y(self) -> Array | None:
        """The labels as they were given."""
        return self.rows.Y

    @property
    def y(self) -> Array:
        """The labels as numbers: +1 / -1 for two classes, 0, 1, 2, ... for more, or the real target."""
        return self.rows.y

    @property
    def target(self) -> Target:
        return self.rows.target

    @property
    def feature_names(self) -> list[str] | None:
        return None if self.columns.names is None else self.columns.labels()

    @property
    def sample_names(self) -> list[str] | None:
        return None if self.rows.sample_names is None else self.rows.sample_names.tolist()

    @property
    def groups(self) -> Array | None:
        return self.rows.groups

    @property
    def covariates(self) -> "DataFrame | None":
        import pandas as pd

        return None if self.rows.covariates is None else pd.DataFrame(self.rows.covariates, self.sample_names)

    @property
    def weights(self) -> Array | None:
        return self.rows.weights

    @property
    def annotations(self) -> "DataFrame | None":
        """What its file, or its AnnData, says about each example."""
        import pandas as pd

        return None if self.rows.annotations is None else pd.DataFrame(self.rows.annotations, self.sample_names)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.count, self.columns.width

    def __len__(self) -> int:
        return self.rows.count

    @property
    def has_missing(self) -> bool:
        if self.values.gaps == "infinite":
            raise ClopValueError(f"X is infinite at {self.first_where(np.isinf)}; use NaN if the value is missing")
        return self.values.gaps == "missing"

    def first_where(self, test: Callable[[Array], Array]) -> str:
        """Where the first value that passes the test stands, for messages."""
        first = int(np.argmax(test(stored(self.X))))
        if sparse.issparse(self.X):
            row, column = int(np.searchsorted(self.X.indptr, first, side="right")) - 1, self.X.indices[first]
        else:
            row, column = divmod(first, self.columns.width)
        return f"row {row}, column {column if self.columns.names is None else repr(self.columns.names[column])}"

    @property
    def constant(self) -> Array:
        """Which columns are constant up to rounding."""
        return self.values.constant

    def replaced[Kind: data](self, cls: type[Kind], **parts: Any) -> Kind:
        """Data of that class, with these parts in place of its own."""
        new = object.__new__(cls)
        new.__dict__.update(self.__dict__, **parts)
        if cls is data:
            new.__dict__.pop("decides", None)
        return new

    def derive(self, X: Matrix | Callable[[], Matrix], columns: Columns | None = None, **known: Any) -> data:
        """These examples with other features. X and what is `known` of it are as for `Values`."""
        values = Values(X, in_blocks=self.values.in_blocks, **known)
        return self.replaced(data, values=values, columns=columns or self.columns)

    def seen(self, in_blocks: bool) -> Self:
        """See `Values`."""
        is_same = in_blocks == self.values.in_blocks
        return self if is_same else self.replaced(type(self), values=self.values.seen(in_blocks))

    def matrix_of(self, rows: Array | slice, columns: Array | slice) -> Matrix:
        if is_out_of_core(self.values.at_hand):
            return part_of(self.values.at_hand, rows, columns)
        X = self.X
        X = X if columns is EVERY else take_columns(X, columns)
        return X if rows is EVERY else X[rows]

    def with_rows(self, rows: Rows) -> Self:
        """The same matrix with other labels."""
        return self if rows is self.rows else self.replaced(type(self), rows=rows)

    def with_provenance(self, **changes: Any) -> Self:
        return self.replaced(type(self), provenance=self.provenance._replace(**changes))

    def later(self, make: Callable[[Matrix], Any]) -> Any:
        """make(X), put off until it is wanted if the matrix is ours; one that was only lent may change meanwhile."""
        X = self.X
        return Later(lambda: make(X)) if not is_mapped(X) else make(X)

    def like(self, expected: Columns, who: str, needed: Needed | None = None) -> data:
        """This data with its columns matched to those that a model was trained on."""
        if self.columns is expected:
            return self
        given = self.seen(in_blocks=True).X if is_mapped(self.values.as_made) else self.X
        X = conform(given, self.columns, expected, who, needed)
        return self.derive(X, expected, complete=X is given and not self.has_missing)

    def __getitem__(self, key: Any) -> data:
        """d[rows] or d[rows, columns], each a position, a slice, a list or a mask; columns also by name."""
        if isinstance(key, tuple) and len(key) != 2:
            raise ClopIndexError("data: index it as d[rows] or d[rows, columns]")
        row_key, column_key = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = self.rows, self.columns
        down: Array | slice = EVERY
        across: Array | slice = EVERY
        if not _is_everything(column_key):
            if not isinstance(column_key, slice) and all(isinstance(c, str) for c in np.ravel(column_key)):
                across = columns.find(np.ravel(column_key).tolist(), "data")
            else:
                _require_matching_mask(column_key, lambda: self.columns.keys)
                across = _positions(column_key, columns.width, "column")
            columns = columns.take(across)
        if not _is_everything(row_key):
            _require_matching_mask(row_key, lambda: self.sample_names or range(len(self)))
            rows = rows.take(down := _positions(row_key, rows.count, "row"))
        values = Values(self.matrix_of(down, across), complete=not self.has_missing, in_blocks=self.values.in_blocks)
        return self.replaced(type(self) if columns is self.columns else data, values=values, rows=rows, columns=columns)

    def resampled(self, rows: Array) -> data:
        """These rows, some more than once. The copies of a row become a group, so that no split can part them."""
        part = self[rows].with_provenance(is_resample=True)
        is_plain = self.groups is not None or len(np.unique(rows)) == len(rows)
        return part if is_plain else part.with_rows(replace(part.rows, groups=rows))

    def __setattr__(self, name: str, value: Any) -> None:
        raise ClopAttributeError(f"data cannot be changed in place; make another, as in data(X, Y), to change {name}")

    def _repr_html_(self) -> str:
        return data_html(self)

    def __repr__(self) -> str:
        kind = "outputs" if type(self) is not data else "sparse" if sparse.issparse(self.values.at_hand) else "dense"
        if self.target.kind != "real":
            sizes = zip(self.target.classes, self.rows.sizes.tolist(), strict=True)
            labels = f"classes {brief({label: size for label, size in sizes if size})}"
        else:
            labels = "classes or amounts" if self.target.status == "ambiguous" else "a real target"
        parts = [f"{len(self):,} x {self.columns.width:,} {kind}", "no labels" if self.Y is None else labels]
        if self.groups is not None:
            parts.append(f"{len(np.unique(self.groups)):,} groups")
        if (covariates := self.rows.covariates) is not None:
            kinds = {
                name: len(np.unique(covariates[name])) * (covariates[name].dtype.kind == "U")
                for name in covariates.dtype.names or ()
            }
            described = (
                f"{name} ({count:,} categories)" if count else f"{name} (a number)" for name, count in kinds.items()
            )
            parts.append(f"covariates {', '.join(described)}")
        if self.weights is not None and len(self):
            parts.append(f"weights {self.weights.min():.3g} to {self.weights.max():.3g}")
        return f"<data: {', '.join(parts)}>"


def _is_everything(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


def _require_matching_mask(key: Any, labels: Callable[[], Any]) -> None:
    if index_of(key) is not None and np.asarray(key).dtype.kind == "b":
        require_same_index({"the data": labels(), "the mask": key.index})


def _positions(key: Any, count: int, what: str) -> Array:
    try:
        index = np.atleast_1d(np.arange(count)[key])
    except (IndexError, TypeError, ValueError) as error:
        raise ClopIndexError(f"data: {brief(key)} does not select from {count} {what}s: {error}") from None
    if index.ndim != 1:
        raise ClopIndexError(f"data: give the {what}s as a flat list, not with shape {index.shape}")
    return index


def require_data(d: Any, who: str) -> data:
    if not isinstance(d, data):
        hint = "choose a part, such as D.train" if hasattr(d, "valid") else "wrap it as data(X, Y)"
        raise ClopTypeError(f"{who}: expected a data object, not {type(d).__name__}; {hint}")
    return d
