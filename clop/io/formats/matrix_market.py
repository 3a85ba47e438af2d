"""MatrixMarket files, alone or as 10x Genomics ships them with the names of their genes and cells."""

import io
import re
from pathlib import Path
from typing import Any

from scipy import sparse

from clop.core.errors import ClopValueError
from clop.io.contents import Contents
from clop.io.delimited.cells import Cells, split
from clop.io.files import check_width, read_text
from clop.io.request import Request
from clop.numerics.arrays import require_memory

_COMMENTS = re.compile(rb"(\s*%.*)*")
_MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz)?", re.I)


def _matrix(path: Path) -> Any:
    from scipy.io import mminfo, mmread

    raw = read_text(path, None).encode() + b"\n"  # without a last line end, a damaged line crashes SciPy's reader
    body = raw[_COMMENTS.match(raw).end() :]  # type: ignore[union-attr]
    if stray := body.translate(None, b"0123456789+-.eE \t\nNnAaIiFf"):  # which that reader would pass over
        raise ClopValueError(f"{path} is not a whole MatrixMarket file: it has {stray[:1]!r} among its numbers")
    try:
        rows, columns, entries, *_ = mminfo(io.BytesIO(raw))
        check_width(max(rows, columns), path)
        if entries > len(raw):
            raise ValueError(f"it declares {entries:,} entries; is it truncated?")
        require_memory(4 * entries, f"{path}", "Give fewer cells.")
        return mmread(io.BytesIO(raw), spmatrix=False)
    except ClopValueError:
        raise
    except (ValueError, OverflowError, RuntimeError) as error:
        raise ClopValueError(f"cannot read {path} as a MatrixMarket file: {error}") from None


def read(request: Request) -> Contents:
    X = _matrix(request.path)
    return Contents(request.path, _by_row(X.T if request.features_in == "rows" else X))


def _by_row(X: Any) -> Any:
    return sparse.csr_array(X) if sparse.issparse(X) else X


def files_of_10x(path: Path) -> tuple[Path, Path, Path] | None:
    """The matrix, the genes and the cells, for their folder or the matrix. GEO puts a prefix before each name."""
    if not path.is_dir() and not _MATRIX.fullmatch(path.name):
        return None
    beside = {file.name.lower(): file for file in sorted((path if path.is_dir() else path.parent).iterdir())}
    matrices = [file for file in beside.values() if _MATRIX.fullmatch(file.name)] if path.is_dir() else [path]
    prefixes = {file.name.lower().rpartition("matrix.mtx")[0] for file in matrices}
    if len(prefixes) > 1:
        raise ClopValueError(f"{path} holds several matrices; name one, such as {matrices[0].name}")

    def listing(*stems: str) -> Path | None:
        names = (f"{prefix}{stem}.tsv{end}" for prefix in prefixes for stem in stems for end in ("", ".gz"))
        return next((beside[name] for name in names if name in beside), None)

    genes, cells = listing("features", "genes"), listing("barcodes")
    if genes and cells:
        return matrices[0], genes, cells
    if matrices and (path.is_dir() or genes or cells):
        raise ClopValueError(f"{matrices[0]} lacks the {'barcodes' if genes else 'features'}.tsv that goes with it")
    return None


def _listing(path: Path, encoding: str | None) -> Cells:
    text = read_text(path, encoding)
    return split(path, text, "\t", text.partition("\n")[0].count("\t") + 1)


def read_10x(request: Request) -> Contents:
    matrix, *lists = files_of_10x(request.path) or [request.path]
    X, (genes, cells) = _matrix(matrix), (_listing(path, request.encoding) for path in lists)
    if X.shape != (len(genes), len(cells)):
        listed = f"{len(genes):,} features and {len(cells):,} barcodes are listed"
        raise ClopValueError(f"{matrix} is {X.shape[0]:,} x {X.shape[1]:,}, but {listed}")
    described = {name: genes.column(j).written for j, name in enumerate(("id", "symbol", "type")[: genes.width])}
    names = described.get("symbol", described["id"])
    return Contents(request.path, _by_row(X.T), names, cells.column(0).written, descriptions=described)
