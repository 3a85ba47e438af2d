"""What all learners share: decision values as outputs, and more than two classes for those that know only two."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from clop.core.admission import require_usable_weights
from clop.core.capabilities import UsesFewFeatures
from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.effects import learned_effects
from clop.core.errors import ClopValueError
from clop.core.fields import number
from clop.core.model import Model, _on_class_too
from clop.core.outputs import Decisions
from clop.core.tags import Tags
from clop.core.target import Target
from clop.core.values import Values
from clop.numerics.arrays import EPS, Array, Matrix


class Learner(Model, abstract=True, targets=("two",), splits_classes=True, predicts=True):
    """A classifier or regressor. Write `fit(d)`, returning a dictionary of arrays, and `decide(X)`, which finds them in
    `self.learned`. Given more classes than it knows, it trains one copy per class against the rest.

    With `takes_weights = True`, `fit` must honour `d.weights`, which is None or positive: rows of weight 0 are gone.
    """

    _reserved = ("apply",)

    def decide(self, X: Matrix) -> Array:
        """One value per row (its sign is the class), or one column per class. By default X W + b0."""
        return X @ self.learned.W + self.learned.b0

    def fit(self, d: data) -> dict[str, Any]:
        raise ClopValueError(f"{self.name} must define fit(self, d)")

    @_on_class_too
    def train(self, d: data) -> tuple[data, Self]:
        """(outputs, trained object). Neither this object nor the data changes."""
        if isinstance(d, data) and self._leaves_rows_out(d):
            with self._reporting():
                return self._train_without_weightless(self._admit(d))
        return super().train(d)

    def _admit(self, d: data) -> data:
        d = super()._admit(d)
        require_usable_weights(d, self.tags, self.name)
        return d

    def _leaves_rows_out(self, d: data) -> bool:
        return d.rows.has_weightless

    def _train_without_weightless(self, d: data) -> tuple[Decisions, Self]:
        """No solver sees a row of weight 0. Its output is that of a new example."""
        counts = np.asarray(d.weights) > 0
        kept, others = np.flatnonzero(counts), d[~counts]
        outputs, trained = super().train(d[kept, kept if self.tags.reads_kernel_values else slice(None)])
        trained = trained._renumbered(kept, d.columns)

        def of_every_row() -> Array:
            decisions = np.empty((len(counts), outputs.columns.width))
            decisions[counts], decisions[~counts] = outputs.X, trained.test(others).X
            return decisions

        return outputs.replaced(Decisions, values=Values(of_every_row), rows=d.rows), trained

    def _renumbered(self, rows: Array, inputs: Columns) -> Self:
        """Having learned from these rows of some data, the same in terms of all of it."""
        if "per_class" not in self.learned:
            return self._having_learned(inputs, self.learned)
        per_class = [one._renumbered(rows, inputs) for one in self.learned.per_class]
        return self._having_learned(inputs, {**self.learned, "per_class": per_class})

    @classmethod
    def _with_implied_tags(cls, tags: Tags, declared: Mapping[str, Any]) -> Tags:
        only = "regression" if tags.targets == ("real",) else None if "real" in tags.targets else "classification"
        return tags._replace(task=tags.task or (only if tags.needs_labels else None))

    def _splits_classes(self, d: data) -> bool:
        return self.tags.needs_labels and d.target.kind == "many" and "many" not in self.tags.targets

    def _fit_apply(self, d: data) -> tuple[Decisions, Self]:
        if self._splits_classes(d):
            return self._conclude(d, {"per_class": self._train_each(each_against_rest(d))})
        return self._conclude(d, self.fit(d))

    def _train_each(self, problems: list[data]) -> list[Self]:
        """A trained copy for each labelling of one matrix. Override it to share what does not depend on the labels."""
        return [self.train(two)[1] for two in problems]

    def _conclude(self, d: data, learned: Mapping[str, Any], decisions: Array | None = None) -> tuple[Decisions, Self]:
        """The training outputs and the trained object; `decisions` if fitting has already given them."""
        target = self._vocabulary(d, learned)
        leans_positive = self.tags.needs_labels and target.kind == "two" and d.rows.weighted_sizes.argmax() == 1
        learned = {**learned, **(learned_effects(d) if isinstance(self, UsesFewFeatures) else {})}
        trained = self._having_learned(d.columns, {**learned, "target": target, "tie": EPS if leans_positive else -EPS})
        outputs = trained._outputs(d, decisions)
        return outputs.with_provenance(made_from_labels=self.name) if self.tags.sees_labels else outputs, trained

    def _vocabulary(self, d: data, learned: Mapping[str, Any]) -> Target:
        """The labels that its decisions speak of."""
        return d.target if self.tags.needs_labels else Target((-1, 1))

    def apply(self, d: data) -> Decisions:
        return self._outputs(d, None)

    def _outputs(self, d: data, decisions: Array | None) -> Decisions:
        if "per_class" in self.learned:
            decisions = np.hstack([one.apply(d).X for one in self.learned.per_class])
        elif decisions is None:
            decisions = self._decisions(d)
        decisions = np.asarray(decisions, dtype=np.float64)
        decisions = decisions[:, None] if decisions.ndim == 1 else decisions
        if self.learned.target.kind == "two":
            decisions = np.where(decisions == 0, self.learned.tie, decisions)  # a tie goes to the larger class
        return Decisions.about(d, decisions, self.learned.target)

    def _decisions(self, d: data) -> Array:
        return self.decide(d.X)

    def members(self) -> Any:
        return self.learned.per_class if self.is_trained and "per_class" in self.learned else super().members()

    def _needs(self, outputs: Array | None) -> Array:
        used, every = self._features_used() if isinstance(self, UsesFewFeatures) else None, np.arange(self.inputs.width)
        return every >= 0 if used is None else np.isin(every, used)

    def _weights(self) -> Array:
        """For one model per class, the root of the summed squares of their weights."""
        if "per_class" in self.learned:
            return np.linalg.norm([one._weights() for one in self.learned.per_class], axis=0)
        return self._own_weights()

    def _own_weights(self) -> Array:
        W = super()._weights()
        return W if W.ndim == 1 else np.linalg.norm(W, axis=1)


def each_against_rest(d: data) -> list[data]:
    return [d.with_rows(d.rows.two_sided(d.rows.codes == k)) for k in d.target.output_codes]


def logistic_function(log_odds: Array) -> Array:
    return np.exp(-np.logaddexp(0, -log_odds))


def softmax(decisions: Array) -> Array:
    return np.exp(decisions - np.logaddexp.reduce(decisions, axis=1, keepdims=True))


def chances_of(log_odds: Array) -> Array:
    """For one column of log odds, or one per class."""
    return logistic_function(log_odds) if log_odds.shape[1] == 1 else softmax(log_odds)


def vote_shares(decisions: Array) -> Array:
    """From the mean of votes that are +1 or -1."""
    return np.clip((decisions + 1) / 2, 0, 1)


def tol_field(what: str) -> Any:
    return number(1e-6, f"the {what} at which the solver stops", 0, 1, above=True)


def example_weights(d: data, balance: bool) -> Array:
    """The data's weights, or 1 each. Balancing keeps their sum, and gives each class an equal share of it."""
    weights = np.ones(len(d)) if d.weights is None else d.weights.copy()
    if not balance or d.target.kind == "real":
        return weights
    sizes = d.rows.weighted_sizes
    return weights * (d.rows.total_weight / len(sizes) / sizes)[d.rows.codes]


def is_weighted(d: data, balance: bool) -> bool:
    """Whether `example_weights` may be other than 1."""
    return balance or d.weights is not None
