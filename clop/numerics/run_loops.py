"""Loops over sorted entries and count tables. Each replaces several passes of array code."""

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import on_demand

_ENTRY = 1000  # nanoseconds in Python, for one entry in one loop


@on_demand(lambda values, *_: 4 * _ENTRY * len(values))  # the other loops follow it
def find_runs(values: Array, row: Array, column_start: Array, height: int) -> tuple[Array, ...]:
    """(each run's first entry and the end, its value, its size, its mean rank, each column's first run and the end)."""
    start, first = np.empty(len(values) + 1, dtype=np.intp), np.empty(len(column_start), dtype=np.intp)
    runs = 0
    for j in range(len(column_start) - 1):
        first[j], start[runs] = runs, column_start[j]
        runs += 1
        column = values[column_start[j] : column_start[j + 1]]
        for p in range(1, len(column)):  # without a branch, which would be mispredicted half the time
            start[np.uintp(runs)] = column_start[j] + p
            runs += (column[p] != column[p - 1]) & (column[p - 1] == column[p - 1])
    first[-1], start[runs] = runs, len(values)
    value, size, midrank = np.empty(runs), np.empty(runs, dtype=np.intp), np.empty(runs)
    for j in range(len(column_start) - 1):
        unlisted, below = height - (column_start[j + 1] - column_start[j]), 0
        for r in range(np.uintp(first[j]), np.uintp(first[j + 1])):
            at = np.uintp(start[r])
            count = start[r + np.uintp(1)] - start[r] + unlisted * (row[at] == height)
            value[r], size[r], midrank[r] = values[at], count, below + (count + 1) / 2
            below += count
    return start[: runs + 1], value, size, midrank, first


@on_demand(lambda value, *_: _ENTRY * len(value))
def bin_runs(
    value: Array, midrank: Array, first: Array, known: Array, as_they_are: Array, count: float, equal_width: bool
) -> Array:
    """The runs that begin a bin. Missing values always begin their own."""
    begins, bins = np.empty(len(value) + 1, dtype=np.intp), 0
    for j in range(len(known)):
        values, ranks, offset = value[first[j] : first[j + 1]], midrank[first[j] : first[j + 1]], first[j]
        present = len(values) - np.isnan(values[-1])
        if as_they_are[j]:
            for r in range(present):
                begins[bins + r] = offset + r
            bins += present
        else:
            position, origin = (values, values[0]) if equal_width else (ranks, 0.5)
            scale, last = count / (values[present - 1] - origin if equal_width else known[j]), -1.0
            for r in range(present):
                place = min(np.floor((position[r] - origin) * scale + 1e-9), count - 1)
                begins[np.uintp(bins)] = offset + r
                bins += place != last
                last = place
        begins[bins] = offset + present
        bins += present < len(values)
    return begins[:bins]


@on_demand(lambda start, row, *_: _ENTRY * len(row))
def count_cells(start: Array, row: Array, codes: Array, out: Array) -> None:
    """out[class, cell] += the entries of each cell in each class."""
    for cell in range(len(start) - 1):
        for p in range(np.uintp(start[cell]), np.uintp(start[cell + 1])):
            out[np.uintp(codes[np.uintp(row[p])]), cell] += 1


@on_demand(lambda start, first, row, *_: _ENTRY * len(row))
def scatter_ranks(start: Array, first: Array, row: Array, rank: Array, out: Array) -> None:
    """out[column, row] = the rank of that entry's run."""
    for j in range(len(out)):
        own, run = out[j], first[j]
        for p in range(start[first[j]], start[first[j + 1]]):
            run += p == start[np.uintp(run + 1)]
            own[np.uintp(row[np.uintp(p)])] = rank[np.uintp(run)]


@on_demand(lambda n, values: 2 * _ENTRY * n.size)
def split_at_best_threshold(n: Array, values: Array) -> Array:
    """Two-class tables n[value, class, labelling, feature] as 2 x 2 ones.

    The original's rule: the median of the thresholds with the least BER, in the direction of the class means.
    """
    out, ties = np.zeros((2, 2, n.shape[2], n.shape[3])), np.empty(len(n))
    low, high, x = np.empty(len(n)), np.empty(len(n)), np.empty(len(n))
    for b in range(n.shape[2]):
        for j in range(n.shape[3]):
            levels, negatives, positives = 0, 0.0, 0.0
            for v in range(len(n)):
                low[levels], high[levels], x[levels] = n[v, 0, b, j], n[v, 1, b, j], values[v, j] - values[0, j]
                negatives, positives = negatives + low[levels], positives + high[levels]
                levels += low[levels] + high[levels] > 0
            lean = 0.0
            for v in range(levels):
                lean += x[v] * (low[v] * positives - high[v] * negatives)
            rising, gain, best, tied = lean <= 0, 0.0, -np.inf, 1
            ties[0] = 0.0
            for v in range(levels - 1):
                gain += (low[v] * positives - high[v] * negatives) * (1 if rising else -1)  # whole, so ties are exact
                if gain >= best:
                    tied = tied + 1 if gain == best else 1
                    best, ties[tied - 1] = gain, (x[v] + x[v + 1]) / 2
            threshold = (ties[(tied - 1) // 2] + ties[tied // 2]) / 2
            for v in range(levels):
                on = int(x[v] > threshold or (x[v] == threshold and not rising))
                out[on, 0, b, j] += low[v]
                out[on, 1, b, j] += high[v]
    return out


@on_demand(lambda sizes, positives, _: _ENTRY * float(sizes.sum(axis=1) @ positives))
def threshold_tails(sizes: Array, positives: Array, distance: Array) -> Array:
    """The chance that, below some threshold, |positives seen * total - examples seen * positives| >= distance.

    sizes[feature, level] counts the rising values. The chances of the counts of positives are carried along the
    examples, and those that get so far out at the end of a level are taken off.
    """
    tails = np.zeros(len(sizes))
    for j in range(len(sizes)):
        total, drawn = sizes[j].sum(), positives[j]
        chance, low, high, seen = np.zeros(drawn + 2), 0, 0, 0
        chance[0] = 1.0
        for size in sizes[j]:
            for _ in range(size):
                per_example, high = 1 / (total - seen), min(high + 1, drawn)
                for k in range(high - 1, low - 1, -1):
                    moved = chance[k] * (drawn - k) * per_example
                    chance[k], chance[k + 1] = max(chance[k] - moved, 0.0), chance[k + 1] + moved
                seen += 1
                if drawn - low > total - seen:  # too few examples are left
                    chance[low], low = 0.0, low + 1
            while low <= high and seen * drawn - low * total >= distance[j]:
                tails[j], chance[low], low = tails[j] + chance[low], 0.0, low + 1
            while low <= high and high * total - seen * drawn >= distance[j]:
                tails[j], chance[high], high = tails[j] + chance[high], 0.0, high - 1
            if low > high:
                break
    return np.minimum(tails, 1.0)
