"""Deciding which rows are nearest where inner products cannot, from the differences themselves.

Two candidates are compared on only the features in which they are not equally far. So when both are a day away on a
timestamp, the narrow features decide, with all their digits.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import EPS, Array, Matrix, blocks, dense
from clop.numerics.units import row_norms

FAR = float(np.finfo(np.float64).max / 4)  # stands for the distance to a row that must not be a neighbour
_ROUNDING = 8 * EPS  # of the values: decimals that are equally far on paper must tie
_MOST_PIVOTS = 3  # the first finds the distance, the second orders those about that far, the third finds their ties


class CloseCalls(NamedTuple):
    """For a block of distances between these rows of A and of B. With missing values, the known stand for all."""

    A: Matrix
    B: Matrix
    rows: Array
    columns: Array

    def settle(self, rows: Array, closer: Array, level: Array, pivots: Array, k: int) -> tuple[Array, Array]:
        """For these rows of the block, the masks of columns closer than the k-th nearest and level with it, corrected.

        Only the `level` ones are in doubt. `pivots` holds a guess at each row's k-th nearest column.
        """
        pivots, unsettled = pivots.copy(), np.arange(len(rows))
        is_closer, is_level = closer.copy(), level.copy()
        for _ in range(_MOST_PIVOTS):
            place, column = np.nonzero(level[unsettled])
            row = unsettled[place]
            excess = self._excess(self.rows[rows[row]], self.columns[column], self.columns[pivots[row]])
            still_wanted = k - closer[unsettled].sum(axis=1)
            kth = np.lexsort((excess, row))[np.searchsorted(row, unsettled) + still_wanted - 1]
            is_closer[row, column], is_level[row, column] = excess < excess[kth][place], excess == excess[kth][place]
            pivots[unsettled] = column[kth]
            unsettled = unsettled[excess[kth] != 0]
            if not len(unsettled):
                break
        return is_closer, is_level

    def _excess(self, own: Array, candidates: Array, pivots: Array) -> Array:
        """The signed root of |own - candidate|^2 - |own - pivot|^2, triple by triple; 0 if it is only rounding."""
        excess = np.empty(len(own))
        are_sparse = sparse.issparse(self.A) and sparse.issparse(self.B)
        cells = self.A.nnz / self.A.shape[0] + self.B.nnz / self.B.shape[0] if are_sparse else self.A.shape[1]
        for part in blocks(len(own), cells, 1 << 17):
            values = self.A[own[part]] if are_sparse else dense(self.A[own[part]])
            to_candidate, to_pivot = (_apart(values, self.B[others[part]]) for others in (candidates, pivots))
            differs = to_candidate != to_pivot
            first, second = row_norms(to_candidate * differs), row_norms(to_pivot * differs)
            size = row_norms((values if are_sparse else np.nan_to_num(values)) * differs)
            gap = (first - second) * (np.abs(first - second) > _ROUNDING * (size + first + second))
            excess[part] = np.sign(gap) * np.sqrt(np.abs(gap)) * np.sqrt(first + second)
        return excess


def _apart(a: Matrix, b: Matrix) -> Matrix:
    """|a - b|, enlarged to make up for the features that either lacks."""
    if sparse.issparse(a):
        return abs(a - b)
    apart = np.abs(a - dense(b))
    if (gaps := np.isnan(apart)).any():
        shared = (~gaps).sum(axis=1)
        apart = np.where(gaps, 0.0, apart) * np.sqrt(a.shape[1] / np.maximum(shared, 1))[:, None]
        apart[shared == 0, 0] = FAR
    return apart
