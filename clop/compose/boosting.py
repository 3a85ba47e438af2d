"""Boosting by resampling."""

from typing import Any

import numpy as np

from clop.compose.committees import Committee
from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, balance_field, count, number, seed_field
from clop.core.members import Member, member
from clop.core.model import Model
from clop.core.seeds import reseeded
from clop.learners.neural_network import neural
from clop.numerics.arrays import Array


class gentleboost(Committee, targets=("two",)):
    """The sum of learners trained in turn, each on examples drawn by how badly the earlier ones did on them.

    An example starts with the weight c, the share of the other class, and each round multiplies it by c exp(-y f(x)).
    """

    child: Member = member(neural, "the learner")
    units: int = count(5, "members", 1, 100_000)
    balance: Flag = balance_field("by drawing as many distinct examples of each; 0 draws with replacement", True)
    subratio: float = number(0.9, "examples drawn per round, over twice the smaller class", 0, 1, above=True)
    rejNum: int = count(3, "members in a row worse than chance that end training")
    seed: int | None = seed_field()

    def fit(self, d: data) -> dict[str, Any]:
        random, positive = np.random.default_rng(self.seed or 0), d.y > 0
        cost = np.where(positive, 1 - positive.mean(), positive.mean())
        per_class = max(1, round(self.subratio * min(positive.sum(), (~positive).sum())))
        log_weight, members, rejected = np.log(cost), list[Model](), 0
        while len(members) < self.units and rejected < self.rejNum:
            weight = np.maximum(np.exp(log_weight - log_weight.max()), 1e-300)
            if self.balance:
                draws = [(weight * positive, per_class), (weight * ~positive, per_class)]
            else:  # one example of each class is still drawn, or the member could not be trained
                draws = [(weight * positive, 1), (weight * ~positive, 1), (weight, 2 * per_class - 2)]
            rows = np.concatenate([random.choice(len(d), size, not self.balance, p / p.sum()) for p, size in draws])
            trained = reseeded(self.child, int(random.integers(2**32))).train(d.resampled(np.sort(rows)))[1]
            margins = d.y * trained.test(d).X[:, 0]
            if np.average(margins[rows] <= 0, weights=(cost * weight)[rows]) > 0.5:
                rejected += 1
            else:
                members.append(trained)
                log_weight, rejected = log_weight + np.log(cost) - margins, 0
        if not members:
            raise ClopValueError(f"gentleboost: {self.child.name} did worse than chance {rejected} times; try another")
        return {"members": members}

    def _decisions(self, d: data) -> Array:
        return np.sum(self._votes(d), axis=0)
