"""What all learners share: decision values as outputs, and more than two classes for those that know only two."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import flag, number
from clop.core.model import Model
from clop.core.rows import Target, with_many_classes
from clop.numerics.arrays import EPS, Array, Matrix


class Learner(Model, abstract=True):
    """A classifier or regressor. Write `fit(d)`, returning a dictionary of arrays, and `decide(X)`, which finds them in
    `self.learned`. Given more classes than it knows, it trains one copy per class against the rest."""

    targets: ClassVar[tuple[str, ...]] = ("two",)
    predicts = True

    def decide(self, X: Matrix) -> Array:
        """One value per row (its sign is the class), or one column per class. By default X W + b0."""
        return X @ self.learned.W + self.learned.b0

    def fit(self, d: data) -> Mapping[str, Any]:
        raise ClopValueError(f"{self.name} must define fit(self, d)")

    @classmethod
    def accepted_targets(cls) -> tuple[str, ...]:
        return with_many_classes(cls.targets)

    def splits_classes(self, d: data) -> bool:
        return self.needs_labels and d.target.kind == "many" and "many" not in self.targets

    def fit_apply(self, d: data) -> tuple[data, Self]:
        if self.splits_classes(d):
            return self.conclude(d, {"per_class": [self.train(two)[1] for two in each_against_rest(d)]})
        return self.conclude(d, self.fit(d))

    def conclude(self, d: data, learned: Mapping[str, Any], decisions: Array | None = None) -> tuple[data, Self]:
        """The training outputs and the trained object; `decisions` if fitting has already given them."""
        target = self.vocabulary(d, learned)
        leans_positive = self.needs_labels and target.kind == "two" and d.y.sum() > 0
        trained = self.having_learned(d.columns, {**learned, "target": target, "tie": EPS if leans_positive else -EPS})
        return trained._outputs(d, decisions), trained

    def vocabulary(self, d: data, learned: Mapping[str, Any]) -> Target:
        """The labels that its decisions speak of."""
        return d.target if self.needs_labels else Target((-1, 1))

    def apply(self, d: data) -> data:
        return self._outputs(d, None)

    def _outputs(self, d: data, decisions: Array | None) -> data:
        if "per_class" in self.learned:
            decisions = np.hstack([one.apply(d).X for one in self.learned.per_class])
        elif decisions is None:
            decisions = self.decisions(d)
        decisions = np.asarray(decisions, dtype=np.float64)
        decisions = decisions[:, None] if decisions.ndim == 1 else decisions
        if self.learned.target.kind == "two":
            decisions = np.where(decisions == 0, self.learned.tie, decisions)  # a tie goes to the larger class
        return d.derive(decisions, Columns(decisions.shape[1]), decides=self.learned.target)

    def decisions(self, d: data) -> Array:
        return self.decide(d.X)

    def members(self) -> Any:
        return self.learned.per_class if self.is_trained and "per_class" in self.learned else super().members()

    def weights(self) -> Array:
        """For one model per class, the root of the summed squares of their weights."""
        if "per_class" in self.learned:
            return np.linalg.norm([one.weights() for one in self.learned.per_class], axis=0)
        return self.own_weights()

    def own_weights(self) -> Array:
        W = super().weights()
        return W if W.ndim == 1 else np.linalg.norm(W, axis=1)


def each_against_rest(d: data) -> list[data]:
    return [d.with_rows(d.rows.relabelled(y)) for y in d.rows.against_rest().astype(np.intp)]


def logistic_function(log_odds: Array) -> Array:
    return np.exp(-np.logaddexp(0, -log_odds))


def tol_field(what: str) -> Any:
    return number(1e-6, f"the {what} at which the solver stops", 0, 1, above=True)


def balance_field() -> Any:
    return flag(False, "weigh the examples so that every class counts as much as another")


def example_weights(d: data, balance: bool) -> Array:
    """Weights that average 1."""
    if not balance or d.target.kind == "real":
        return np.ones(len(d))
    sizes = np.bincount(d.rows.codes)
    return (len(d) / len(sizes) / sizes)[d.rows.codes]
