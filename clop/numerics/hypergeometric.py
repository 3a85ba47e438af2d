"""Exact tails of 2 x 2 tables with fixed margins."""

import numpy as np

from clop.numerics.arrays import Array, blocks


def log_factorials(top: int) -> Array:
    from scipy.special import gammaln

    return gammaln(np.arange(top + 1) + 1.0)


def log_choose(table: Array, n: Array, k: Array) -> Array:
    """log C(n, k) from a table of log factorials; minus infinity where k is impossible."""
    possible = (k >= 0) & (k <= n)
    k = np.where(possible, k, 0)
    return np.where(possible, table[n] - table[k] - table[n - k], -np.inf)


def two_sided_tail(total: Array, marked: Array, drawn: Array, distance: Array) -> Array:
    """The chance that |hits * total - marked * drawn| >= distance when `drawn` of `total` items are drawn."""
    cases = np.array(np.broadcast_arrays(total, marked, drawn, distance), dtype=np.int64)
    if not cases.size:
        return np.zeros(cases.shape[1:])
    shape, cases = cases.shape[1:], cases.reshape(4, -1)
    # Thousands of rare features share a handful of tables.
    order = np.lexsort(cases)
    first = np.concatenate([[True], np.diff(cases[:, order], axis=1).any(axis=0)])
    distinct = cases[:, order[first]]
    table, tails = log_factorials(int(cases[0].max())), np.empty(distinct.shape[1])
    lowest = np.maximum(distinct[1] + distinct[2] - distinct[0], 0)
    span = int((np.minimum(distinct[1], distinct[2]) - lowest).max()) + 1
    for part in blocks(len(tails), span, 1 << 17):
        n, a, b, seen = distinct[:, part, None]
        k = lowest[part, None] + np.arange(span)
        chance = np.exp(log_choose(table, a, k) + log_choose(table, n - a, b - k) - log_choose(table, n, b))
        tails[part] = (chance * (np.abs(k * n - a * b) >= seen)).sum(axis=1)
    result = np.empty(len(order))
    result[order] = np.minimum(tails, 1.0)[np.cumsum(first) - 1]
    return result.reshape(shape)
