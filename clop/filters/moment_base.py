"""Filters that need only each class's counts, means and variances, and so score probes by matrix products."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import choice
from clop.core.learned import Learned
from clop.filters.base import Filter
from clop.filters.nulls import Null, ShuffledColumns
from clop.numerics.arrays import Array, best_first, dense
from clop.numerics.moments import Moments, class_moments, correlations, shuffled_class_moments


class MomentFilter(Filter, abstract=True):
    """Write `statistic`; with `targets` including 'real', also `from_correlation`."""

    all_classes_at_once: ClassVar[bool] = False  # else each class is set against the rest, and the best counts

    splits_by_column = True
    finds_constants = True
    pools_variances: Any = False  # it reads only the sum of the classes' squares

    def statistic(self, moments: Moments) -> Array:
        raise NotImplementedError

    def from_correlation(self, r: Array, count: Array) -> Array:
        raise NotImplementedError

    def prepared(self, d: data) -> data:
        """The values whose moments are taken."""
        return d

    def score(self, X: Array, y: Array) -> Array:
        return self.fit(data(dense(X), y))["W"]

    def comparisons(self, moments: Moments) -> list[Moments]:
        return [moments] if self.all_classes_at_once else list(moments.contrasts())

    def scores_of(self, moments: Moments) -> list[Array]:
        """One array of scores per comparison. A feature known in fewer than two classes scores 0."""
        scores = []
        for compared in self.comparisons(moments):
            score = self.statistic(compared)
            scores.append(score if compared.count.all() else score * ((compared.count > 0).sum(axis=0) > 1))
        return scores

    def measure(self, d: data) -> Mapping[str, Any]:
        d = self.prepared(d)
        if d.target.kind == "real":
            r, count = correlations(d.X, d.y[None], d.has_missing)
            return self.summary_of_correlation(d, r[0], count)
        moments = class_moments(d.X, d.rows.codes, len(d.target.classes), d.has_missing, self.pools_variances)
        if not d.has_missing:
            # Rounding alone leaves squares of about 1e-32 times the squared mean.
            level = moments.mean[0] + moments.origin
            d.constant_among(np.flatnonzero(moments.squares.sum(axis=0) <= 1e-26 * len(d) * level * level))
        return self.summary(d, moments, self.scores_of(moments))

    def summary(self, d: data, moments: Moments, scores: list[Array]) -> dict[str, Any]:
        return {"W": best(scores)}

    def summary_of_correlation(self, d: data, r: Array, count: Array) -> dict[str, Any]:
        return {"W": self.from_correlation(r, count)}

    def nulls(self, d: data) -> list[Null]:
        return [ShuffledColumns(self.prepared(d), self._shuffled, is_arithmetic=True)]

    def shuffled_scores(self, d: data, orders: Array) -> Array:
        return self._shuffled(self.prepared(d), orders)

    def _shuffled(self, d: data, orders: Array) -> Array:
        if d.target.kind == "real":
            return self.from_correlation(*correlations(d.X, d.y[orders], d.has_missing))
        scores = np.empty((len(orders), d.columns.width), order="F" if sparse.issparse(d.X) else "C")
        for part, moments in shuffled_class_moments(
            d.X, d.rows.codes[orders], len(d.target.classes), d.has_missing, self.pools_variances
        ):
            scores[:, part] = best(self.scores_of(moments))
        return scores


def best(scores: list[Array]) -> Array:
    return scores[0] if len(scores) == 1 else np.max(scores, axis=0)


class Signed(Filter, abstract=True):
    """Can choose features from both ends of a signed score."""

    balance: int = choice(
        0, "1: scores keep their sign, and half the features come from each end; 2: half from the middle", (0, 1, 2)
    )

    def fit(self, d: data) -> Mapping[str, Any]:
        if self.balance and d.target.kind == "many":
            raise ClopValueError(
                f"{self.name}: balance={self.balance} needs a signed score, so not more than two classes"
            )
        learned = dict(super().fit(d))
        if self.balance and "w" in learned:
            learned["W"] = np.copysign(learned["W"], Learned(learned).w) + 0.0
        return learned

    def strength(self) -> Array:
        return np.abs(self.learned.W)

    def arrange(self, passing: Array) -> Array:
        if not self.balance:
            return super().arrange(passing)
        count, W = int(min(self.f_max, len(passing))), self.learned.W
        order = passing[best_first(W[passing])]
        if self.balance == 1:
            return np.concatenate([order[: count - count // 2], order[len(order) - count // 2 :]])
        if count % 4:
            raise ClopValueError(f"{self.name}: balance=2 needs a number of features divisible by 4, not {count}")
        quarter = count // 4
        middle = np.sort(order[quarter : len(order) - quarter])
        weakest = middle[best_first(-np.abs(W[middle]), 2 * quarter)]
        return np.concatenate([order[:quarter], weakest, order[len(order) - quarter :]])
