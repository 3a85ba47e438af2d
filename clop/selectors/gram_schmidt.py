"""Forward selection by orthogonalisation."""

from collections.abc import Iterator

import numpy as np

from clop.core.dataset import data
from clop.core.fields import count
from clop.filters.picking import Picker, first_best
from clop.numerics.arrays import by_column, dense, squared_row_norms, take_columns

_EXHAUSTED = 1e-10  # the share of a squared norm below which a residual is rounding


class gs(Picker):
    """Gram-Schmidt: picks the feature whose residual best explains what is left of the target.

    Nothing is centred. A feature's score is its signed coefficient when picked. Picking ends when the target is
    explained or no independent feature is left.
    """

    targets = ("two", "many", "real")
    first: int | None = count(None, "a column to pick first", 0)

    def picks(self, d: data) -> Iterator[tuple[int, float]]:
        X, columns, many = d.X, by_column(d.X), d.target.kind == "many"
        left = d.rows.against_rest().T.copy() if many else d.y[:, None].copy()
        whole, own = (left**2).sum(), squared_row_norms(X.T)
        # X is never changed, so it stays sparse: only each residual's norm and its product with the target are kept.
        norms, products, available = own.copy(), X.T @ left, ~d.constant
        basis = np.empty((int(min(self.f_max, *X.shape)), len(d)))
        for step in range(len(basis)):
            available &= norms > _EXHAUSTED * own
            if not available.any() or (left**2).sum() <= _EXHAUSTED**2 * whole:
                return
            if step == 0 and self.first is not None:
                j = int(d.columns.find([self.first], "gs(first=...)")[0])
            else:
                j = first_best((products**2).sum(axis=1) / np.where(available, norms, 1.0) / (left**2).sum(), available)
            residual = dense(take_columns(columns, np.array([j])))[:, 0]
            for _ in range(2):  # the second pass removes what rounding left
                residual = residual - basis[:step].T @ (basis[:step] @ residual)
            length = float(np.linalg.norm(residual)) or 1.0
            basis[step] = direction = residual / length
            explained, along = direction @ left, X.T @ direction
            yield j, float(np.linalg.norm(explained) if many else explained[0]) / length
            left -= np.outer(direction, explained)
            products -= np.outer(along, explained)
            norms -= along**2
            available[j] = False
