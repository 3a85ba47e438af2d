"""Two-sided permutation tails of sum(x y), for the features on which the normal-theory tables fail.

Only the entries off a column's median are visited. Two-valued and very rare features get exact tails; the others a
saddlepoint approximation (as Dey et al. 2017 use in genetics), conditional on the class sizes (Skovgaard 1987).
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from clop.numerics import hypergeometric
from clop.numerics.arrays import Array, Matrix, blocks, dense, entry_owners
from clop.numerics.thresholds import ENUMERATED_ENTRIES, FAIR_SHARE, NOT_NORMAL
from clop.numerics.units import Units, in_safe_units

_MOST_STEPS = 1e5  # up to a column's largest value; finer steps change no tail, and rounding would hide them
_OFF_STEP = 1e-4  # the share of a step by which rounding, as of decimals, may move a value or a sum


def _off_median(X: Matrix) -> Matrix:
    """Each column less its median, in a safe unit, as a CSC matrix."""
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        is_full = 2 * np.diff(X.indptr) >= X.shape[0]  # in the others the median is 0
        if is_full.any():
            joined = sparse.hstack([X[:, ~is_full], _off_median(dense(X[:, is_full]))], format="csc")
            X = joined[:, np.argsort(np.argsort(is_full, kind="stable"))]
    else:
        ordered = np.sort(X, axis=0)
        X = sparse.csc_array(X - ordered[(~np.isnan(X)).sum(axis=0) // 2, np.arange(X.shape[1])])
    return Units.of(X, shift=False).measure(X)


class _Entries:
    """A block of columns as its known entries off the median, and how many known values each column has."""

    def __init__(self, X: Matrix) -> None:
        X = _off_median(X)
        column, missing = entry_owners(X), np.isnan(X.data)
        self.width, self.height = X.shape[1], X.shape[0]
        self.gap_row, self.gap_column = X.indices[missing], column[missing]
        self.value, self.row, self.column = X.data[~missing], X.indices[~missing], column[~missing]
        self.count = self.sum(None)
        self.start = np.cumsum(self.count) - self.count
        self.known = self.known_sum(np.ones(self.height)).astype(np.int64)

    def sum(self, weights: Array | None) -> Array:
        return np.bincount(self.column, weights, self.width)

    def known_sum(self, per_row: Array) -> Array:
        return per_row.sum() - np.bincount(self.gap_column, per_row[self.gap_row], self.width)

    def padded(self, columns: Array, exactly: bool = False) -> Iterator[tuple[Array, Array]]:
        """(columns, their entries in rows padded with zeros), for columns with about as many entries."""
        size = self.count[columns] if exactly else np.ceil(2 * np.log2(self.count[columns]))
        for level in np.unique(size):
            alike = columns[size == level]
            longest = int(self.count[alike].max())
            for part in blocks(len(alike), 2**longest if exactly else longest, 1 << 17):
                some, place = alike[part], np.arange(longest)
                at = np.minimum(self.start[some, None] + place, len(self.value) - 1)
                yield some, np.where(place < self.count[some, None], self.value[at], 0.0)

    def not_normal(self, members: list[Array]) -> Array:
        """Columns that are mostly one value, or skewed or heavy-tailed within the classes."""
        skew, excess = np.zeros(self.width), np.zeros(self.width)
        for member in members:
            inside, size = member[self.row], np.maximum(self.known_sum(member.astype(float)), 1)
            mean = self.sum(self.value * inside) / size
            off, lump = (self.value - mean[self.column]) * inside, size - self.sum(inside)
            square = off * off
            second = np.maximum((self.sum(square) + lump * mean**2) / size, 1e-100)
            skew += (self.sum(square * off) - lump * mean**3) / second**1.5
            excess += (self.sum(square * square) + lump * mean**4) / second**2 - 3 * size
        return (2 * self.count <= self.known) | (
            (skew**2 / 6 + np.maximum(excess, 0) ** 2 / 24) / self.known > NOT_NORMAL
        )


def class_tails(X: Matrix, codes: Array, classes: int) -> Array:
    """Each column's tail; 0 where the table can be trusted. For more classes, Bonferroni's over them."""
    entries = _Entries(X)
    members = [codes == k for k in range(classes)]
    sizes = np.array([entries.known_sum(member.astype(float)) for member in members]).astype(np.int64)
    doubtful = entries.not_normal(members) & (sizes.min(axis=0) < FAIR_SHARE * entries.known)
    tested = range(1, 2) if classes == 2 else range(classes)
    tails = [_class_tail(entries, members[k], sizes[k], doubtful) for k in tested]
    return np.minimum(len(tails) * np.min(tails, axis=0), 1.0) * doubtful


def _class_tail(entries: _Entries, member: Array, drawn: Array, doubtful: Array) -> Array:
    tail = np.ones(entries.width)
    total, inside = entries.known, member[entries.row]
    doubtful = doubtful & (drawn > 0) & (drawn < total) & (entries.count > 0)
    whole, seen = entries.sum(entries.value), entries.sum(entries.value * inside)
    expected = whole * drawn / np.maximum(total, 1)
    distance = np.abs(seen - expected)

    two_valued = doubtful & (entries.sum(entries.value != entries.value[entries.start[entries.column]]) == 0)
    hits = entries.sum(inside)
    tail[two_valued] = hypergeometric.two_sided_tail(*(a[two_valued] for a in (total, entries.count, drawn, hits)))
    rest = doubtful & ~two_valued
    table = hypergeometric.log_factorials(entries.height)
    for some, values in entries.padded(np.flatnonzero(rest & (entries.count <= ENUMERATED_ENTRIES)), exactly=True):
        k, n, b = values.shape[1], total[some, None], drawn[some, None]
        subsets = (np.arange(2**k) >> np.arange(k)[:, None]) & 1
        by_size = np.exp(
            hypergeometric.log_choose(table, n - k, b - np.arange(k + 1)) - hypergeometric.log_choose(table, n, b)
        )
        as_far = np.abs(values @ subsets - expected[some, None]) >= distance[some, None] * (1 - 1e-9)
        tail[some] = (as_far * by_size[:, subsets.sum(axis=0)]).sum(axis=1)
    for some, values in entries.padded(np.flatnonzero(rest & (entries.count > ENUMERATED_ENTRIES))):
        step = _common_step(values)
        sides = (
            _upper_tail(sign * values, step, total[some], drawn[some], sign * expected[some] + distance[some])
            for sign in (1, -1)
        )
        tail[some] = sum(sides)
    return np.minimum(tail, 1.0)


def _common_step(values: Array) -> Array:
    """For each row, the greatest step of which all values are multiples, or 0: Euclid's algorithm, in any unit."""
    sizes = np.abs(values)
    step = sizes.max(axis=1)
    finest, unsettled = step / _MOST_STEPS, np.arange(len(values))
    while len(unsettled):
        multiples = sizes[unsettled] / step[unsettled, None]
        remainders = np.abs(multiples - np.round(multiples))
        is_off = remainders * step[unsettled, None] > _OFF_STEP * finest[unsettled, None]
        least = np.where(is_off, remainders, 1.0).min(axis=1)
        step[unsettled] *= least
        unsettled = unsettled[(least < 1) & (step[unsettled] >= finest[unsettled])]
    return step * (step >= finest)


def _upper_tail(values: Array, step: Array, total: Array, drawn: Array, threshold: Array) -> Array:
    """P(the sum of `drawn` of `total` values >= threshold), the values not listed being 0."""
    from scipy.special import expit

    rows, k = np.arange(len(values)), values.shape[1]
    partial = np.cumsum(np.hstack([np.zeros((len(values), 1)), -np.sort(-values, axis=1)]), axis=1)
    positives = (values > 0).sum(axis=1)
    largest = partial[rows, np.where(drawn <= positives, drawn, np.maximum(positives, k - total + drawn))]
    unit = np.sqrt((values**2).sum(axis=1) / total)
    # A sum of counts or of ranks moves in steps: the tail then starts half a step early.
    steps = np.ceil(threshold / np.where(step > 0, step, unit) - _OFF_STEP)
    threshold = np.where(step > 0, steps * step, threshold)
    tail = np.zeros(len(values))
    at = np.flatnonzero(threshold <= largest + 1e-9 * unit + _OFF_STEP * step)
    goal = (np.minimum(threshold - step / 2, largest - 1e-2 * unit) / unit)[at]
    x = np.hstack([values[at] / unit[at, None], np.zeros((len(at), 1))])
    weight = np.ones_like(x)
    weight[:, -1], total, drawn = total[at] - k, total[at], drawn[at]

    def objective(some: Array, a: Array, t: Array) -> Array:
        z = a[:, None] + t[:, None] * x[some]
        softplus = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
        return (weight[some] * softplus).sum(axis=1) - a * drawn[some] - t * goal[some]

    active, share = np.arange(len(at)), drawn / total
    a, t, determinant = np.log(share / (1 - share)), np.zeros(len(at)), np.ones(len(at))
    start = objective(active, a, t)
    value, length = start.copy(), np.ones(len(at))
    for _ in range(100):
        if not len(active):
            break
        own = x[active]
        chance = expit(a[active, None] + t[active, None] * own)
        mass = weight[active] * chance
        bend = mass * (1 - chance)
        ga, gt = mass.sum(axis=1) - drawn[active], (mass * own).sum(axis=1) - goal[active]
        haa, hat, htt = bend.sum(axis=1), (bend * own).sum(axis=1), (bend * own * own).sum(axis=1)
        determinant[active] = det = np.maximum(haa * htt - hat**2, 1e-200)
        da, dt = (hat * gt - htt * ga) / det, (hat * ga - haa * gt) / det
        trial = objective(active, a[active] + length[active] * da, t[active] + length[active] * dt)
        better = trial <= value[active]
        moved = active[better]
        a[moved] += (length[active] * da)[better]
        t[moved] += (length[active] * dt)[better]
        value[moved] = trial[better]
        length[active] = np.where(better, np.minimum(2 * length[active], 1), length[active] / 4)
        active = active[-(ga * da + gt * dt) > 1e-5]
    lattice = np.minimum(np.abs(t) * step[at] / unit[at] / 2, 50) + 1e-12
    u = t * np.sinh(lattice) / lattice * np.sqrt(determinant / (total * share * (1 - share)))
    tail[at] = _saddlepoint_tail(start - value, u)
    return tail


def _saddlepoint_tail(rate: Array, u: Array) -> Array:
    """Barndorff-Nielsen's form, held under Chernoff's bound exp(-rate)."""
    from scipy.special import ndtr

    w = np.sqrt(2 * np.maximum(rate, 1e-12))
    tail = np.minimum(ndtr(-w - np.log(np.maximum(u, 1e-200) / w) / w), np.exp(-rate))
    return np.where((u > 0) & (w > 0.1), tail, 0.5)


def is_skewed(y: Array) -> bool:
    return bool(_Entries(y[:, None]).not_normal([np.ones(len(y), dtype=bool)])[0])


def regression_tails(X: Matrix, y: Array) -> Array:
    """The same for a real target, whose values are taken as drawn with replacement (slightly conservative)."""
    y = in_safe_units(y)
    entries, y = _Entries(X), (y - y.mean()) / y.std()
    grid = np.sinh(np.linspace(-6, 6, 1201)) / 4
    cumulant, slope, bend = np.empty((3, len(grid)))
    for part in blocks(len(grid), len(y)):
        exponent = grid[part, None] * y
        peak = exponent.max(axis=1, keepdims=True)
        tilted = np.exp(exponent - peak)
        mass = tilted.sum(axis=1)
        cumulant[part], slope[part] = np.log(mass / len(y)) + peak[:, 0], tilted @ y / mass
        bend[part] = np.maximum(tilted @ y**2 / mass - slope[part] ** 2, 0)
    relative = np.where(np.abs(grid) > 1e-9, cumulant / np.maximum(grid**2, 1e-18), 0.5)  # smooth where sums are long

    mean = entries.sum(entries.value) / np.maximum(entries.known, 1)
    distance = np.abs(entries.sum(entries.value * y[entries.row]) - mean * entries.known_sum(y))
    tails = np.zeros(entries.width)
    doubtful = entries.not_normal([np.ones(len(y), dtype=bool)]) & (entries.count > 0)
    for some, values in entries.padded(np.flatnonzero(doubtful)):
        x = np.hstack([values, np.zeros((len(some), 1))]) - mean[some, None]
        weight = np.ones_like(x)
        weight[:, -1] = entries.known[some] - values.shape[1]
        unit = np.abs(x).max(axis=1)
        goal = distance[some] / unit
        for signed in (x / unit[:, None], -x / unit[:, None]):
            low, high = np.full(len(some), 1e-4), np.full(len(some), grid[-1])
            for _ in range(14):
                t = np.sqrt(low * high)
                short = (weight * signed * np.interp(t[:, None] * signed, grid, slope)).sum(axis=1) < goal
                low, high = np.where(short, t, low), np.where(short, high, t)
            z = t[:, None] * signed
            rate = t * goal - (weight * z * z * np.interp(z, grid, relative)).sum(axis=1)
            tails[some] += _saddlepoint_tail(
                rate, np.sqrt(np.abs((weight * z * z * np.interp(z, grid, bend)).sum(axis=1)))
            )
    return np.minimum(tails, 1.0)
