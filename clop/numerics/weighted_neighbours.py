"""Nearest neighbours among examples that each count as often as their weight says."""

from collections.abc import Callable

import numpy as np

from clop.numerics.arrays import Array, Matrix, blocks


def weighted_neighbour_means(
    X: Matrix, neighbours: Callable[[Matrix, int], Array], labels: Array, weights: Array, k: int
) -> Array:
    """For each row, the mean label of its nearest examples up to a weight of k; the last of them may count in part.

    `neighbours` lists that many examples for each of some rows, nearest first.
    """
    means, waiting = np.empty((X.shape[0], *labels.shape[1:])), np.arange(X.shape[0])
    count = int(min(np.ceil(k / weights.mean()), len(weights)))
    while len(waiting):
        is_short = np.zeros(len(waiting), dtype=bool)
        for part in blocks(len(waiting), count * labels[0].size):
            near = neighbours(X[waiting[part]], count)
            reached = np.minimum(np.cumsum(weights[near], axis=1), k)
            shares = np.diff(reached, axis=1, prepend=0.0) / reached[:, -1:]
            means[waiting[part]] = np.einsum("ij,ij...->i...", shares, labels[near])
            is_short[part] = (reached[:, -1] < k) & (count < len(weights))
        waiting, count = waiting[is_short], min(2 * count, len(weights))
    return means
