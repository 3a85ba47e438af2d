"""Compiled loops over absolute differences, which BLAS cannot express. A missing value adds nothing."""

from typing import Any

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import compiled, inlined

type Four = tuple[float, float, float, float]

_STRETCH = 768  # features, of which four rows stay in the innermost cache


@inlined
def _apart(a: float, b: float) -> float:
    difference = abs(a - b)
    return difference if difference > 0 else 0.0


@compiled
def add_pair_differences(X: Array, first: Array, second: Array, weight: Array, start: int, out: Array) -> None:
    """out += sum over pairs of weight * |X[first] - X[second]|, for the columns from `start` on."""
    stop, p = start + len(out), 0
    while p < len(first):
        own = X[first[p], start:stop]
        if p + 3 < len(first) and first[p + 3] == first[p] == first[p + 1] == first[p + 2]:
            a, b = X[second[p], start:stop], X[second[p + 1], start:stop]
            c, d = X[second[p + 2], start:stop], X[second[p + 3], start:stop]
            wa, wb, wc, wd = weight[p], weight[p + 1], weight[p + 2], weight[p + 3]
            for j in range(len(out)):
                x = own[j]
                out[j] += wa * _apart(x, a[j]) + wb * _apart(x, b[j]) + wc * _apart(x, c[j]) + wd * _apart(x, d[j])
            p += 4
        else:
            a, wa = X[second[p], start:stop], weight[p]
            for j in range(len(out)):
                out[j] += wa * _apart(own[j], a[j])
            p += 1


@inlined
def _lesser(a: float, b: float) -> float:
    return a if a < b else b


@inlined
def _plus_minima(totals: Four, x: float, others: Four) -> Four:
    (a, b, c, d), (u, v, w, z) = totals, others
    return a + _lesser(x, u), b + _lesser(x, v), c + _lesser(x, w), d + _lesser(x, z)


@inlined
def _four_rows(first: int, count: int) -> tuple[Any, ...]:
    """The last row stands in for those past the end. Unsigned indices need no check for wrapping around."""
    last, index = count - 1, np.uintp
    return index(first), index(min(first + 1, last)), index(min(first + 2, last)), index(min(first + 3, last))


@compiled
def sums_of_minima(A: Array, B: Array, begins_with_a: bool) -> Array:
    """out[i, k] = sum_j min(A[i, j], B[k, j]), four rows against four at a time and a cache-sized stretch of j."""
    out = np.zeros((len(A) + 3, len(B) + 3))
    for start in range(0, A.shape[1], _STRETCH):
        for k in range(0, len(B), 4):
            p, q, r, s = _four_rows(k, len(B))
            for i in range(0, min(len(A), k + 1) if begins_with_a else len(A), 4):
                a, b, c, d = _four_rows(i, len(A))
                of_a = of_b = of_c = of_d = (0.0, 0.0, 0.0, 0.0)
                for j in range(np.uintp(start), np.uintp(min(start + _STRETCH, A.shape[1]))):
                    others = B[p, j], B[q, j], B[r, j], B[s, j]
                    of_a, of_b = _plus_minima(of_a, A[a, j], others), _plus_minima(of_b, A[b, j], others)
                    of_c, of_d = _plus_minima(of_c, A[c, j], others), _plus_minima(of_d, A[d, j], others)
                for n in range(4):
                    out[i, k + n] += of_a[n]
                    out[i + 1, k + n] += of_b[n]
                    out[i + 2, k + n] += of_c[n]
                    out[i + 3, k + n] += of_d[n]
    for i in range(len(A) if begins_with_a else 0):
        for k in range(i):
            out[i, k] = out[k, i]
    return out[: len(A), : len(B)]


@compiled
def least_in_rows(D: Array, rows: Array, columns: Array, count: int) -> tuple[Array, Array]:
    """For each of these rows, the places in `columns` of its least entries, and the entries; the least first."""
    places, values = np.zeros((len(rows), count), dtype=np.intp), np.full((len(rows), count), np.inf)
    last, one = np.uintp(count - 1), np.uintp(1)
    for i in range(len(rows)):
        row, bound = D[rows[i]], np.inf
        for k in range(len(columns)):
            entry = row[np.uintp(columns[k])]
            if entry < bound:
                n = last
                while n and entry < values[i, n - one]:
                    values[i, n], places[i, n] = values[i, n - one], places[i, n - one]
                    n -= one
                values[i, n], places[i, n] = entry, k
                bound = values[i, last]
    return places, values


@compiled
def sparse_overlaps(
    row_start: Array, row_column: Array, row_value: Array, start: Array, row: Array, value: Array, out: Array
) -> None:
    """out[i, k] += (|a| + |b| - |a - b|) / 2 over the columns where both the i-th given row and row k have an entry."""
    for i in range(len(row_start) - 1):
        for p in range(row_start[i], row_start[i + 1]):
            a, column = row_value[p], row_column[p]
            for q in range(start[column], start[column + 1]):
                out[i, row[q]] += (abs(a) + abs(value[q]) - abs(a - value[q])) / 2


@compiled
def column_pair_differences(
    start: Array, row: Array, value: Array, edge_start: Array, second: Array, weight: Array, incoming: Array
) -> Array:
    """The same for sparse columns, visiting only their entries. Pairs are grouped by their first row."""
    out, column = np.zeros(len(start) - 1), np.zeros(len(incoming))
    for j in range(len(out)):
        for p in range(start[j], start[j + 1]):
            column[np.uintp(row[p])] = value[p]
        total = 0.0
        for p in range(start[j], start[j + 1]):
            i, a = np.uintp(row[p]), value[p]
            total += incoming[i] * _apart(a, 0.0)  # as if every pair that ends here began at a zero
            for e in range(edge_start[i], edge_start[i + np.uintp(1)]):
                b = column[np.uintp(second[np.uintp(e)])]
                total += weight[np.uintp(e)] * (_apart(a, b) - _apart(b, 0.0))
        for p in range(start[j], start[j + 1]):
            column[np.uintp(row[p])] = 0.0
        out[j] = max(total, 0.0)
    return out


@compiled
def scale_to_unit_range(X: Array, constant: Array, out: Array, start: int, stop: int) -> bool:
    """The columns from start to stop, less their least value and over their range; constant ones become 0.

    False if a range is too small to have an inverse.
    """
    low, high = np.full(stop - start, np.inf), np.full(stop - start, -np.inf)
    for i in range(len(X)):
        row = X[i, start:stop]
        for j in range(len(row)):
            low[j] = _lesser(row[j], low[j])
            high[j] = row[j] if row[j] > high[j] else high[j]
    factor = np.where(constant[start:stop], 0.0, 1 / (high - low))
    for i in range(len(X)):
        row, scaled = X[i, start:stop], out[i, start:stop]
        for j in range(len(row)):
            scaled[j] = (row[j] - low[j]) * factor[j]
    return not np.isinf(factor).any()
