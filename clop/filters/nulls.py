"""Sources of probes: what a feature would score if it had nothing to do with the labels."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.design import Seed
from clop.core.workers import run
from clop.numerics.arrays import Array, by_column, dense, take_columns
from clop.numerics.thresholds import MOST_RERUNS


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


class ShuffledColumns(Null):
    """Any columns can be scored on their own under any order of the rows."""

    def __init__(self, d: data, scores: Callable[[data, Array], Array], is_arithmetic: bool = False) -> None:
        self.d, self.scores = d, scores
        self.X, self.is_arithmetic = by_column(d.X), is_arithmetic

    def _part(self, columns: Array, factor: float = 1.0) -> data:
        X = self.d.X if len(columns) == self.d.columns.width else take_columns(self.X, columns)
        X = dense(X) if not sparse.issparse(X) else X if self.is_arithmetic else sparse.csr_array(X)
        X = X if factor == 1 else X * factor
        return self.d.derive(X, self.d.columns.take(columns), complete=not self.d.has_missing)

    def draw(self, columns: Array, rounds: range, seed: int) -> Array:
        orders = self.d.rows.design.shuffles(len(rounds), (seed, rounds.start, int(columns[0])))
        return self.scores(self._part(columns), orders)

    def scale_power(self, columns: Array) -> float | None:
        orders = self.d.rows.design.shuffles(2, (0,))
        plain, scaled = (self.scores(self._part(columns, factor), orders) for factor in (1.0, 16.0))
        rounding = 1e-12 * np.abs(plain).max(axis=0)  # each column's own, since their units may be far apart
        powers = (
            power for power in (0, 1, 2, 0.5, -1, 3, 4) if np.allclose(scaled / 16.0**power, plain, 1e-4, rounding)
        )
        return next(powers, None)


class Reruns(Null):
    """Each round is a whole run of a multivariate ranker, so rounds are few, and kept for every kind of feature."""

    most_rounds = MOST_RERUNS

    def __init__(self, rerun: Callable[[Seed], Array]) -> None:
        self.rerun = rerun
        self.runs: list[Array] = []

    def prepare(self, rounds: int, seed: int, n_jobs: int | None) -> None:
        self.runs += run(self.rerun, [(seed, r) for r in range(len(self.runs), rounds)], n_jobs, "probe")

    def draw(self, columns: Array, rounds: range, seed: int) -> Array:
        return np.array([self.runs[r][columns] for r in rounds])


def shuffled_labels(d: data, evidence: Callable[[data], Array]) -> Reruns:
    """Exact when no feature matters, however the features depend on one another."""
    return Reruns(lambda seed: evidence(d.with_rows(d.rows.shuffled(d.rows.design.shuffles(1, seed)[0]))))


def reruns(d: data, evidence: Callable[[data], Array]) -> list[Null]:
    """Shuffled labels, and a quarter of the columns at a time shuffled among the rest, which keep their signal."""

    def in_place(seed: Seed) -> Array:
        scores, quarter = np.zeros(d.columns.width), np.random.default_rng(seed).permutation(d.columns.width) % 4
        for k, order in enumerate(d.rows.design.shuffles(min(4, d.columns.width), (*seed, 1))):
            chosen, shuffled = quarter == k, d.X[order]
            if sparse.issparse(shuffled):
                X = sparse.csr_array(shuffled * chosen + d.X * ~chosen)
                X.eliminate_zeros()
            else:
                X = np.where(chosen, shuffled, d.X)
            scores[chosen] = evidence(d.derive(X))[chosen]
        return scores

    return [shuffled_labels(d, evidence), *[Reruns(in_place)] * d.rows.design.permutes_rows]
