"""Forward selection by orthogonalisation."""

import numpy as np

from clop.core.dataset import data
from clop.core.fields import count
from clop.core.target import ANY_TARGET
from clop.filters.picking import Picker, Picks, first_best
from clop.numerics.arrays import by_column, dense, squared_row_norms, take_columns

_EXHAUSTED = 1e-10  # the share of a squared norm below which a residual is rounding


class gs(Picker, targets=ANY_TARGET):
    """Gram-Schmidt: picks the feature whose residual best explains what is left of the target.

    Nothing is centred. A feature's score is its signed coefficient when picked, and `w_min` and `probe` go by the
    norm of the target that it explains. Picking ends when the target is explained
    or no independent feature is left.
    """

    first: int | None = count(None, "a column to pick first", 0)

    def picks(self, d: data) -> Picks:
        X, columns = d.X, by_column(d.X)
        left = d.rows.ideal_outputs()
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
            size = float(np.linalg.norm(explained))
            yield j, size, (size if len(explained) > 1 else float(explained[0])) / length
            left -= np.outer(direction, explained)
            products -= np.outer(along, explained)
            norms -= along**2
            available[j] = False
