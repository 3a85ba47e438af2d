"""One linear model for each feature: feature ~ what is adjusted for + the targets."""

from typing import NamedTuple

import numpy as np

from clop.numerics.adjustment import Adjustment, by_missing_pattern
from clop.numerics.arrays import Array, Matrix, column_blocks
from clop.numerics.moments import Moments
from clop.numerics.tuning import SCORING_CELLS
from clop.numerics.units import Units

_ROUNDING = 1e-24  # of the total squares


class Fit(NamedTuple):
    """Per feature, in its `unit`."""

    along: Array  # [target, feature]: the signed length along each target's contrast
    explained: Array  # the squares that all targets explain together
    residual: Array
    rank: Array  # of the targets
    freedom: Array  # of the residual
    unit: Array
    spread: Array  # [target, feature]: the length of what is left of each target; `along` over it is a slope
    sizes: Array | None = None  # [class, feature], if the model is one of classes alone

    @property
    def total(self) -> Array:
        return self.explained + self.residual

    @classmethod
    def of_classes(cls, moments: Moments) -> Fit:
        """With nothing to adjust for, the moments are enough."""
        count, width = moments.count * np.ones_like(moments.mean), moments.mean.shape[1]
        total = count.sum(axis=0)
        gaps = moments.mean - (count * moments.mean).sum(axis=0) / np.maximum(total, 1)
        along = gaps * np.sqrt(count * total / np.maximum(total - count, 1)) * (count < total)
        spread = np.sqrt(count * (total - count) / np.maximum(total, 1))
        classes = np.count_nonzero(count, axis=0)
        explained, residual = (count * gaps * gaps).sum(axis=0), moments.squares.sum(axis=0)
        return cls(
            along[1:] if len(along) == 2 else along,
            explained,
            residual,
            classes - 1,
            total - classes,
            moments.unit * np.ones(width),
            spread[1:] if len(along) == 2 else spread,
            count,
        )


def fit_each(X: Matrix, columns: Array, targets: Array, adjustment: Adjustment) -> Fit:
    """Of these columns, on the rows where each is known; the others are left at 0."""
    width = X.shape[1]
    along, spread = np.zeros((2, targets.shape[1], width))
    fit = Fit(along, *np.zeros((4, width)), np.ones(width), spread)  # type: ignore[call-arg]
    whole = adjustment.contrasts(targets), adjustment.tested(targets)
    for some, block in column_blocks(X, columns, max(SCORING_CELLS, 64 * X.shape[0])):
        units = Units.of(block)
        block, fit.unit[some] = units.measure(block), units.unit
        for alike, rows in by_missing_pattern(block):
            own, at = adjustment.of_rows(rows), some[alike]
            contrasts, tested = (
                whole if own is adjustment else (own.contrasts(targets[rows]), own.tested(targets[rows]))
            )
            left = own.residuals(block if len(alike) == len(some) and rows.all() else block[np.ix_(rows, alike)])
            fit.along[:, at], inside = contrasts.T @ left, tested.T @ left
            fit.spread[:, at] = np.einsum("ij,ij->j", contrasts, targets[rows] - targets[rows].mean(axis=0))[:, None]
            left -= tested @ inside
            explained, residual = np.einsum("ij,ij->j", inside, inside), np.einsum("ij,ij->j", left, left)
            fit.explained[at], fit.residual[at] = explained, residual * (residual > _ROUNDING * explained)
            fit.rank[at], fit.freedom[at] = tested.shape[1], own.freedom - tested.shape[1]
    return fit
