"""The compiled loop of the 1-norm penalty."""

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import compiled


@compiled
def lasso_sweeps(G: Array, slopes: Array, w: Array, penalties: Array, tols: Array, most_sweeps: int) -> bool:
    """Coordinate descent on w'Gw / 2 - c'w + penalties'|w|, given slopes = c - Gw. Returns whether it reached tols."""
    for _ in range(most_sweeps):
        is_settled = True
        for j in range(len(w)):
            if G[j, j] > 0:
                pull = slopes[j] + G[j, j] * w[j]
                change = np.sign(pull) * max(abs(pull) - penalties[j], 0.0) / G[j, j] - w[j]
                if change != 0:
                    w[j] += change
                    row = G[j]
                    for k in range(len(w)):
                        slopes[k] -= change * row[k]
                    is_settled &= abs(change) * G[j, j] <= tols[j]
        if is_settled:
            return True
    return False
