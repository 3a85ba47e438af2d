"""Sources of probes: what a feature would score if it had nothing to do with the labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.observations import with_same_least
from clop.core.shuffles import Shuffles
from clop.numerics.arrays import Array, Matrix, blocks, by_column, dense, shuffled_copies, take_columns
from clop.numerics.tuning import SCORING_CELLS


class Null:
    shuffles: Shuffles
    most_rounds: float = np.inf  # unless p_num asks for more
    precision: type[np.floating] = (
        np.float64
    )  # of the probes' scores; one that is within rounding of a feature's counts
    is_arithmetic = False  # only array code of ours, which takes any sparse layout and can run on threads

    def prepare(self, rounds: int, seed: int, n_jobs: int | None) -> None:
        """Called before any of the first `rounds` rounds is drawn."""

    def draw(self, columns: Array, rounds: range, seed: int) -> Array:
        """Scores [round, column] of shuffled copies of these columns."""
        raise NotImplementedError

    def scale_power(self, columns: Array) -> float | None:
        """The a for which score(c x) = c^a score(x), if there is one."""
        return None


class Probing(NamedTuple):
    """What `probe` compares: the features as the study's design leaves them, their evidence, and sources of probes.

    With several sources, the least favourable p-value counts.
    """

    d: data
    evidence: Array
    nulls: list[Null]


def probes_of(X: Matrix, orders: Array, shuffles: Shuffles) -> Matrix:
    """Copies of X side by side, each as if the labels had that order, and adjusted again if it left its covariates."""
    copies = shuffled_copies(X, np.argsort(orders, axis=1))
    return (
        with_same_least(dense(copies), shuffles.adjustment, keep_spread=True)
        if shuffles.adjustment.moving.size
        else copies
    )


class ShuffledColumns(Null):
    """Any columns can be scored on their own under any order of the labels."""

    def __init__(
        self, d: data, shuffles: Shuffles, scores: Callable[[data, Array], Array], is_arithmetic: bool = False
    ) -> None:
        self.d, self.shuffles, self.scores = d, shuffles, scores
        self.X, self.is_arithmetic = by_column(d.X), is_arithmetic

    def _part(self, columns: Array, factor: float = 1.0) -> data:
        X = self.d.X if len(columns) == self.d.columns.width else take_columns(self.X, columns)
        X = dense(X) if not sparse.issparse(X) else X if self.is_arithmetic else sparse.csr_array(X)
        X = X if factor == 1 else X * factor
        return self.d.derive(X, self.d.columns.take(columns), complete=not self.d.has_missing)

    def draw(self, columns: Array, rounds: range, seed: int) -> Array:
        part, orders = self._part(columns), self.shuffles.orders(rounds, seed, int(columns[0]))
        if not self.shuffles.adjustment.moving.size:
            return self.scores(part, orders)
        found, is_category = np.empty((len(orders), len(columns))), part.columns.categorical
        if is_category.any():  # they have no residuals
            found[:, is_category] = self.scores(self._part(columns[is_category]), orders)
        X = dense(part.X)[:, ~is_category]
        for some in blocks(len(orders) if X.size else 0, X.size, SCORING_CELLS):
            probes = probes_of(X, orders[some], self.shuffles)
            wide = self.d.derive(probes, Columns(probes.shape[1]), complete=not part.has_missing)
            found[some, ~is_category] = self.scores(wide, np.arange(len(X))[None]).reshape(-1, X.shape[1])
        return found

    def scale_power(self, columns: Array) -> float | None:
        orders = self.shuffles.orders(range(2), 0)
        plain, scaled = (self.scores(self._part(columns, factor), orders) for factor in (1.0, 16.0))
        rounding = 1e-12 * np.abs(plain).max(axis=0)  # each column's own, since their units may be far apart
        powers = (
            power for power in (0, 1, 2, 0.5, -1, 3, 4) if np.allclose(scaled / 16.0**power, plain, 1e-4, rounding)
        )
        return next(powers, None)
