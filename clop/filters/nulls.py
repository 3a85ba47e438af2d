"""Sources of probes: what a feature would score if it had nothing to do with the labels."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.workers import run
from clop.filters.column_scoring import label_vectors
from clop.filters.mistakes import one_per_column
from clop.numerics.arrays import Array, by_column, dense, take_columns

if TYPE_CHECKING:
    from clop.filters.base import Filter

Seed = tuple[int, ...]


class Null:
    most_rounds: float = np.inf  # unless p_num asks for more
    is_arithmetic = False  # only array code of ours, which takes any sparse layout and can run on threads

    def prepare(self, rounds: int, seed: int, n_jobs: int | None) -> None:
        """Called before any of the first `rounds` rounds is drawn."""

    def draw(self, columns: Array, rounds: range, seed: int) -> Array:
        """Scores [round, column] of shuffled copies of these columns."""
        raise NotImplementedError

    def scale_power(self, columns: Array) -> float | None:
        """The a for which score(c x) = c^a score(x), if there is one."""
        return None


def shuffles(count: int, rows: int, seed: Seed) -> Array:
    """Uniform random orders. Many are made as products of a few, any two of which are still independent."""
    side = count if count < 16 else 2 * (math.isqrt(count) + 1)
    drawn = np.random.default_rng(seed).permuted(np.tile(np.arange(rows), (side, 1)), axis=1)
    return drawn if count < 16 else drawn[: side // 2].take(drawn[side // 2 :], axis=1).reshape(-1, rows)[:count]


class ShuffledColumns(Null):
    """Any columns can be scored on their own under any order of the rows."""

    def __init__(self, d: data, scores: Callable[[data, Array], Array], is_arithmetic: bool = False) -> None:
        self.d, self.scores = d, scores
        self.X, self.is_arithmetic = by_column(d.X), is_arithmetic

    def _part(self, columns: Array, factor: float = 1.0) -> data:
        X = self.d.X if len(columns) == self.d.columns.width else take_columns(self.X, columns)
        X = dense(X) if not sparse.issparse(X) else X if self.is_arithmetic else sparse.csr_array(X)
        return self.d.derive(
            X if factor == 1 else X * factor, self.d.columns.take(columns), complete=not self.d.has_missing
        )

    def draw(self, columns: Array, rounds: range, seed: int) -> Array:
        return self.scores(
            self._part(columns), shuffles(len(rounds), len(self.d), (seed, rounds.start, int(columns[0])))
        )

    def scale_power(self, columns: Array) -> float | None:
        orders = shuffles(2, len(self.d), (0,))
        plain, scaled = (self.scores(self._part(columns, factor), orders) for factor in (1.0, 16.0))
        powers = (power for power in (0, 1, 2, 0.5, -1, 3, 4) if np.allclose(scaled, plain * 16.0**power, 1e-4, 1e-12))
        return next(powers, None)


class Reruns(Null):
    """Each round is a whole run of a multivariate ranker, so rounds are few, and kept for every kind of feature."""

    most_rounds = 200

    def __init__(self, rerun: Callable[[Seed], Array]) -> None:
        self.rerun = rerun
        self.runs: list[Array] = []

    def prepare(self, rounds: int, seed: int, n_jobs: int | None) -> None:
        self.runs += run(self.rerun, [(seed, r) for r in range(len(self.runs), rounds)], n_jobs, "probe")

    def draw(self, columns: Array, rounds: range, seed: int) -> Array:
        return np.array([self.runs[r][columns] for r in rounds])


def default_nulls(ranker: "Filter", d: data) -> list[Null]:
    if not ranker.multivariate:
        return [ShuffledColumns(d, ranker.shuffled_scores)]
    if hasattr(ranker, "score_probes"):
        return [ShuffledColumns(d, _declared_scores(ranker, d))]
    return [shuffled_labels(ranker, d), _shuffled_in_place(ranker, d)]


def _declared_scores(ranker: "Filter", d: data) -> Callable[[data, Array], Array]:
    X, labellings = dense(take_columns(d.X, np.flatnonzero(~d.constant))), label_vectors(ranker, d)
    X.flags.writeable = False

    def scores(part: data, orders: Array) -> Array:
        probes = np.hstack(list(dense(part.X)[orders]))
        each = [
            one_per_column(f"{ranker.name}.score_probes", ranker.score_probes(X, y, probes), probes.shape[1])
            for y in labellings
        ]
        return np.max(each, axis=0).reshape(len(orders), -1)

    return scores


def shuffled_labels(ranker: "Filter", d: data) -> Reruns:
    """Exact when no feature matters, however the features depend on one another."""
    return Reruns(lambda seed: ranker.shuffled_scores(d, shuffles(1, len(d), seed))[0])


def _shuffled_in_place(ranker: "Filter", d: data) -> Reruns:
    """A quarter of the columns at a time is shuffled among the rest, which keep their signal."""

    def rerun(seed: Seed) -> Array:
        random = np.random.default_rng(seed)
        scores, quarter = np.zeros(d.columns.width), random.permutation(d.columns.width) % 4
        for k in range(min(4, d.columns.width)):
            chosen, shuffled = quarter == k, d.X[random.permutation(len(d))]
            if sparse.issparse(shuffled):
                X = sparse.csr_array(shuffled * chosen + d.X * ~chosen)
                X.eliminate_zeros()
            else:
                X = np.where(chosen, shuffled, d.X)
            scores[chosen] = ranker.measure(d.derive(X))["W"][chosen]
        return scores

    return Reruns(rerun)
