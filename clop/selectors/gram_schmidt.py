"""Forward selection by orthogonalisation."""

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import count
from clop.core.target import ANY_TARGET
from clop.filters.picking import Picker, Picks, first_best
from clop.numerics.arrays import Array, by_column, column_blocks, dense, squared_row_norms, take_columns
from clop.numerics.units import Units, are_unsafe, common_unit

_EXHAUSTED = 1e-20  # the share of a squared norm below which a residual is rounding: ten of sixteen digits are gone
_STALE = 1e-6  # a squared norm that subtraction has brought down to this share has lost six digits, and is recomputed


class gs(Picker, targets=ANY_TARGET, weighs_curves=False):
    """Gram-Schmidt: picks the feature whose residual best explains what is left of the target.

    Nothing is centred. A feature's score is its signed coefficient when picked, and `w_min` and `probe` go by the
    norm of the target that it explains. Picking ends when the target is explained
    or no independent feature is left.
    """

    first: int | None = count(None, "a column to pick first", 0)

    def picks(self, d: data) -> Picks:
        X, unit = d.X, np.ones(d.columns.width)
        with np.errstate(over="ignore"):
            own = squared_row_norms(X.T)
        if (are_unsafe(own) & ~d.constant).any() or np.isinf(own).any():
            units = Units.of(X, shift=False)
            X, unit = units.measure(X), units.unit
            own = squared_row_norms(X.T)
        target = d.rows.ideal_outputs()
        target_unit = common_unit(target)
        columns, left = by_column(X), target / target_unit
        whole, stale_below = (left**2).sum(), _STALE * own
        # X is never changed, so it stays sparse: only each residual's norm and its product with the target are kept.
        norms, products, available = own.copy(), X.T @ left, ~d.constant
        basis = np.empty((int(min(self.f_max, *X.shape)), len(d)))
        for step in range(len(basis)):
            for stale, block in column_blocks(columns, np.flatnonzero(available & (norms < stale_below))):
                residuals = _orthogonal_part(block, basis[:step])
                norms[stale], products[stale] = squared_row_norms(residuals.T), residuals.T @ left
                stale_below[stale], available[stale] = _STALE * norms[stale], norms[stale] > _EXHAUSTED * own[stale]
            if not available.any() or (left**2).sum() <= _EXHAUSTED * whole:
                return
            if step == 0 and self.first is not None:
                j = int(d.columns.find([self.first], "gs(first=...)")[0])
            else:
                j = first_best((products**2).sum(axis=1) / np.where(available, norms, 1.0) / (left**2).sum(), available)
            residual = _orthogonal_part(dense(take_columns(columns, np.array([j])))[:, 0], basis[:step])
            length = float(np.linalg.norm(residual)) or 1.0
            basis[step] = direction = residual / length
            explained, along = direction @ left, X.T @ direction
            size = float(np.linalg.norm(explained))
            coefficient = (size if len(explained) > 1 else float(explained[0])) / length * target_unit / float(unit[j])
            if np.isinf(coefficient):
                name = d.columns.labels(np.array([j]))[0]
                raise ClopValueError(f"gs: the coefficient of the feature {name!r} overflows; put standardize first")
            yield j, size * target_unit, coefficient
            left -= np.outer(direction, explained)
            products -= np.outer(along, explained)
            norms -= along**2
            available[j] = False


def _orthogonal_part(values: Array, basis: Array) -> Array:
    """What the orthonormal rows of the basis leave of a column, or of several."""
    for _ in range(2):  # the second pass removes what rounding left
        values = values - basis.T @ (basis @ values)
    return values
