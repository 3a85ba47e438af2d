"""Boosting by resampling."""

from typing import Any

import numpy as np

from clop.compose.committees import Committee, trained_on_copies
from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, balance_field, count, number, seed_field
from clop.core.members import Member, member
from clop.core.model import Model
from clop.core.seeds import reseeded
from clop.learners.base import example_weights
from clop.learners.neural_network import neural
from clop.numerics.arrays import Array

_USUAL_UNITS = 5  # CLOP's default, which suits a strong learner
_STEPS = 0.5 ** np.arange(5)  # a member that is sure of its mistakes helps only in small steps
_MOST_UNITS = 50  # AdaBoost's in scikit-learn, which suits a weak one


class gentleboost(Committee, targets=("two",)):
    """The sum of learners trained in turn, each on examples drawn by how badly the earlier ones did on them.

    This is Gentle AdaBoost (Friedman et al. 2000): each round multiplies an example's weight by exp(-y f(x)).
    A member's outputs are held in [-1, 1], and count for less where that lowers the exponential loss more (`steps`).
    """

    child: Member = member(neural, "the learner")
    units: int | None = count(
        None, "members; [] is 5, and up to 50 while training examples are misclassified", 1, 100_000
    )
    balance: Flag = balance_field("by their starting weights", True)
    subratio: float = number(0.9, "examples drawn per round, as a share of all", 0, 1, above=True)
    rejNum: int = count(3, "members in a row no better than chance that end training")
    seed: int | None = seed_field()

    def fit(self, d: data) -> dict[str, Any]:
        random, start = np.random.default_rng(self.seed or 0), np.log(example_weights(d, self.balance))
        total, members, rejected = np.zeros(len(d)), list[Model](), 0  # total: each example's margin so far
        steps, d = list[float](), d.with_rows(d.rows.unweighted())  # the draws already follow the weights
        while rejected < self.rejNum and self._wants_more(len(members), total):
            weight = np.exp(start - total - (start - total).max())
            trained = trained_on_copies(
                reseeded(self.child, int(random.integers(2**32))), d, self._draw(d, weight, random)
            )
            margins = d.y * np.clip(trained.test(d).X[:, 0], -1, 1)
            losses = np.exp(-_STEPS[:, None] * margins) @ weight
            if losses.min() >= weight.sum():
                rejected += 1
            else:
                members.append(trained)
                steps.append(_STEPS[losses.argmin()])
                total, rejected = total + steps[-1] * margins, 0
        if not members:
            raise ClopValueError(
                f"gentleboost: {self.child.name} did no better than chance {rejected} times; try another"
            )
        return {"members": members, "steps": np.array(steps), "bound": 1.0}

    def _wants_more(self, members: int, margins: Array) -> bool:
        if self.units is not None:
            return members < self.units
        return members < _USUAL_UNITS or (members < _MOST_UNITS and bool((margins <= 0).any()))

    def _draw(self, d: data, weight: Array, random: np.random.Generator) -> Array:
        """How often each example is drawn. Systematic sampling keeps that within one of its expectation."""
        order = random.permutation(len(weight))
        ends = np.floor(np.cumsum(weight[order]) * (self.subratio * len(d) / weight.sum()) + random.random())
        times = np.diff(ends, prepend=0).astype(np.intp)[np.argsort(order)]
        for side in (d.y > 0, d.y < 0):  # a member needs both classes
            times[np.argmax(np.where(side, weight, -1))] += not times[side].any()
        return times

    def _decisions(self, d: data) -> Array:
        return np.tensordot(self.learned.steps, np.clip(self._votes(d), -self.learned.bound, self.learned.bound), 1)
