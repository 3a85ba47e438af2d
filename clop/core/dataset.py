"""The data object: a matrix of examples with its labels and names. It never changes once made."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.columns import Columns, conform
from clop.core.display import data_html
from clop.core.errors import ClopIndexError, ClopTypeError, ClopValueError, brief
from clop.core.learned import Later
from clop.core.matrix_input import is_frame, read_matrix
from clop.core.rows import Rows, Target, read_only, read_rows
from clop.numerics.arrays import Array, Matrix, blocks, constant_columns, dense, stored, take_columns
from clop.numerics.products import gram


class data:
    """Examples in the rows of X, with optional labels Y.

    X is an array, a list of rows, any SciPy sparse matrix or a data frame (whose names are kept, and whose text
    columns become categories). NaN marks a missing value. X is copied, unless it is memory-mapped or read-only.

    Y holds any labels. The positive class is the last in sorted order unless `positive` names it. Whole numbers that
    repeat like classes are classes and other numbers are a real target; `task` ('classification' or 'regression')
    overrides that. Examples that share a value of `groups` are never split by cross-validation.

    >>> d = data([[1, 2], [3, 4], [5, 6]], ["ill", "well", "ill"], ["age", "dose"], positive="ill")
    >>> d[1:, ["dose"]].X.tolist(), d.y.tolist()
    ([[4.0], [6.0]], [1.0, -1.0, 1.0])
    """

    rows: Rows
    columns: Columns
    decides: Target | None = None  # set on a learner's outputs: the labels that its decision values speak of
    rejected = 0  # features already dropped by looking at these very labels; they still count towards the FDR
    _make_matrix: Callable[[], Matrix] | None = None
    _make_gram: Callable[[], Array] | None = None

    def __init__(
        self,
        X: Any,
        Y: Any = None,
        feature_names: Any = None,
        *,
        sample_names: Any = None,
        groups: Any = None,
        categorical: Any = None,
        positive: Any = None,
        task: str | None = None,
    ) -> None:
        if sample_names is None and is_frame(X) and hasattr(X, "index"):
            sample_names = None if list(X.index) == list(range(len(X))) else list(map(str, X.index))
        if is_frame(X) and hasattr(X, "index") and hasattr(Y, "reindex"):
            _require_same_order(X.index, Y.index)
        matrix, self.columns = read_matrix(X, feature_names, categorical)
        self.__dict__["X"] = _frozen(matrix)
        self.rows = read_rows(matrix.shape[0], Y, task, positive, sample_names, groups)
        _ = self.has_missing  # refuses infinite values now rather than at training

    @cached_property
    def X(self) -> Matrix:
        """The matrix: a read-only ndarray, or a SciPy CSR array."""
        assert self._make_matrix is not None
        matrix, self._make_matrix = self._make_matrix(), None
        return _frozen(matrix)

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
        return None if self.rows.names is None else self.rows.names.tolist()

    @property
    def groups(self) -> Array | None:
        return self.rows.groups

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.count, self.columns.width

    def __len__(self) -> int:
        return self.rows.count

    @cached_property
    def has_missing(self) -> bool:
        values = stored(self.X)
        with np.errstate(over="ignore", invalid="ignore"):
            if values.dtype.kind != "f" or np.isfinite(values.sum()):
                return False
        parts = list(blocks(len(values), values.size / len(values)))
        if any(np.isinf(values[part]).any() for part in parts):
            raise ClopValueError(f"X is infinite at {self.locate(np.isinf)}; use NaN if the value is missing")
        return any(np.isnan(values[part]).any() for part in parts)

    def locate(self, test: Callable[[Array], Array]) -> str:
        """Where the first value that passes the test stands, for messages."""
        first = int(np.argmax(test(stored(self.X))))
        if sparse.issparse(self.X):
            row, column = int(np.searchsorted(self.X.indptr, first, side="right")) - 1, self.X.indices[first]
        else:
            row, column = divmod(first, self.columns.width)
        return f"row {row}, column {column if self.columns.names is None else repr(self.columns.names[column])}"

    @cached_property
    def constant(self) -> Array:
        """Which columns are constant up to rounding."""
        return read_only(constant_columns(self.X, self.has_missing))

    def constant_among(self, suspects: Array) -> None:
        """Tell it that only these columns can be constant, which saves looking at the others."""
        if "constant" not in self.__dict__:
            self.__dict__["constant"] = read_only(constant_columns(self.X, self.has_missing, suspects))

    def gram(self) -> Array:
        """X X'. Candidates of a grid build it from one another's."""
        return gram(self.X) if self._make_gram is None else self._make_gram()

    @property
    def offers_gram(self) -> bool:
        return self._make_gram is not None

    def derive(
        self,
        X: Matrix | Callable[[], Matrix],
        columns: Columns | None = None,
        rows: Rows | None = None,
        *,
        decides: Target | None = None,
        complete: bool = False,
        gram: Callable[[], Array] | None = None,
    ) -> "data":
        """Data like this with another matrix, which is trusted and not copied; a function makes it when first read.

        `complete` promises that nothing is missing or infinite.
        """
        new = object.__new__(data)
        new.rows = self.rows if rows is None else rows
        new.columns = self.columns if columns is None else columns
        new.decides, new.rejected, new._make_gram = decides, self.rejected, gram
        if callable(X):
            new._make_matrix = X
        else:
            new.__dict__["X"] = _frozen(X)
        if complete:
            new.__dict__["has_missing"] = False
        return new

    def later(self, make: Callable[[Matrix], Any]) -> Any:
        """make(X), put off until it is wanted if the matrix is ours; one that was only lent may change meanwhile."""
        X = self.X
        return Later(lambda: make(X)) if sparse.issparse(X) or X.flags.owndata else make(X)

    def with_rows(self, rows: Rows) -> "data":
        """The same matrix with other labels."""
        return self.derive(self.X, rows=rows, decides=self.decides, complete=not self.has_missing, gram=self._make_gram)

    def like(self, expected: Columns, who: str) -> "data":
        """This data with its columns matched to those that a model was trained on."""
        if self.columns is expected:
            return self
        X = conform(self.X, self.columns, expected, who)
        return self.derive(X, expected, decides=self.decides, complete=X is self.X and not self.has_missing)

    def __getitem__(self, key: Any) -> "data":
        """d[rows] or d[rows, columns], each a position, a slice, a list or a mask; columns also by name."""
        if isinstance(key, tuple) and len(key) != 2:
            raise ClopIndexError("data: index it as d[rows] or d[rows, columns]")
        row_key, column_key = key if isinstance(key, tuple) else (key, slice(None))
        X, rows, columns = self.X, self.rows, self.columns
        if not _is_everything(column_key):
            named = not isinstance(column_key, slice) and all(isinstance(c, str) for c in np.ravel(column_key))
            index = (
                columns.find(np.ravel(column_key).tolist(), "data")
                if named
                else _positions(column_key, columns.width, "column")
            )
            X, columns = take_columns(X, index), columns.take(index)
        if not _is_everything(row_key):
            index = _positions(row_key, rows.count, "row")
            X, rows = X[index], rows.take(index)
        decides = self.decides if columns is self.columns else None
        return self.derive(X, columns, rows, decides=decides, complete=not self.has_missing)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("X", "rows", "columns", "decides", "rejected")}

    def _repr_html_(self) -> str:
        return data_html(self)

    def __repr__(self) -> str:
        kind = "outputs" if self.decides else "sparse" if sparse.issparse(self.X) else "dense"
        if self.Y is None or self.target.kind == "real":
            labels = "no labels" if self.Y is None else "a real target"
        else:
            sizes = np.bincount(self.rows.codes).tolist()
            labels = f"classes {brief(dict(zip(self.target.classes, sizes, strict=True)))}"
        return f"<data: {len(self):,} x {self.columns.width:,} {kind}, {labels}>"


def _frozen(X: Matrix) -> Matrix:
    if sparse.issparse(X) and not X.has_sorted_indices:
        X = X.sorted_indices()  # SciPy would otherwise try to sort it in place
    read_only(stored(X))
    return X


def _require_same_order(rows: Any, labels: Any) -> None:
    if len(rows) == len(labels) and not rows.equals(labels) and set(rows) == set(labels):
        raise ClopValueError("data: X and Y index the same examples in different orders; use Y.loc[X.index]")


def _is_everything(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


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
        mend = "choose a part, such as D.train" if hasattr(d, "valid") else "wrap it as data(X, Y)"
        raise ClopTypeError(f"{who}: expected a data object, not {type(d).__name__}; {mend}")
    return d


def concat(parts: Iterable[data]) -> data:
    """The examples of several data sets, one after another. Named columns are matched by name."""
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

    def joined(attribute: str, what: str | None) -> Array | None:
        arrays = [getattr(part.rows, attribute) for part in parts]
        absent = [array is None for array in arrays]
        if what and any(absent) and not all(absent):
            raise ClopValueError(f"concat: part {absent.index(True)} has no {what}, but another part has")
        if any(absent):
            return None
        if len({array.dtype.kind == "U" for array in arrays}) > 1:
            raise ClopValueError(f"concat: the {what} are text in one part and numbers in another")
        return read_only(np.concatenate(arrays))

    tasks = {part.rows.task for part in parts}
    positives = {part.rows.positive for part in parts} - {None}
    if len(positives) > 1:
        raise ClopValueError(f"concat: the parts disagree about the positive class: {brief(positives)}")
    rows = Rows(
        X.shape[0],
        joined("Y", "labels"),
        "regression" if "regression" in tasks else first.rows.task,
        next(iter(positives), None),
        joined("names", None),
        joined("groups", "groups"),
    )
    return first.derive(X, columns, rows, decides=first.decides)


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
