"""Compiled loops over absolute differences, which BLAS cannot express. A missing value adds nothing."""

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import compiled, inlined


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


@compiled
def sums_of_minima(A: Array, B: Array) -> Array:
    """out[i, k] = sum_j min(A[i, j], B[k, j]), two rows against four at a time and a cache-sized stretch of j."""
    out = np.zeros((len(A) + 1, len(B) + 3))
    last = len(B) - 1
    for start in range(0, A.shape[1], 1024):
        stop = min(start + 1024, A.shape[1])
        for i in range(0, len(A), 2):
            u, v = A[i, start:stop], A[min(i + 1, len(A) - 1), start:stop]
            for k in range(0, len(B), 4):
                a, b = B[k, start:stop], B[min(k + 1, last), start:stop]
                c, d = B[min(k + 2, last), start:stop], B[min(k + 3, last), start:stop]
                ua = ub = uc = ud = va = vb = vc = vd = 0.0
                for j in range(len(u)):
                    ua += _lesser(u[j], a[j])
                    ub += _lesser(u[j], b[j])
                    uc += _lesser(u[j], c[j])
                    ud += _lesser(u[j], d[j])
                    va += _lesser(v[j], a[j])
                    vb += _lesser(v[j], b[j])
                    vc += _lesser(v[j], c[j])
                    vd += _lesser(v[j], d[j])
                for n, total in enumerate((ua, ub, uc, ud)):
                    out[i, k + n] += total
                for n, total in enumerate((va, vb, vc, vd)):
                    out[i + 1, k + n] += total
    return out[: len(A), : len(B)]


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
def scale_to_unit_range(X: Array, constant: Array, out: Array, start: int, stop: int) -> None:
    """The columns from start to stop, less their least value and over their range; constant ones become 0."""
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
