"""Learners that combine the decisions of several trained members."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from clop.compose.base import require_learner
from clop.compose.chains import train_spread
from clop.core.accessors import input_weights
from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import count, flag, jobs_field, number, seed_field, several
from clop.core.model import Model, member, member_list
from clop.core.protocol import decided_codes, test_all
from clop.core.seeds import drawing_independently, reseeded
from clop.core.workers import run
from clop.evaluation.splits import strata
from clop.learners.base import Learner, each_against_rest
from clop.learners.support_vector import svc
from clop.learners.trees import tree
from clop.numerics.arrays import Array


class Committee(Learner, abstract=True):
    """Leaves it to its members to say what features they take."""

    targets: ClassVar[tuple[str, ...]] = ("two", "many", "real")
    takes_missing = True
    takes_categories = True

    def validate(self) -> None:
        for _, part in self._parts():
            if isinstance(part, Model):
                require_learner(self, part, many_allowed=isinstance(self, ensemble))

    def votes(self, d: data) -> list[Array]:
        return [outputs.X for outputs in test_all(self.learned.members, d)]

    def own_weights(self) -> Array:
        """The root mean square of the members' weights."""
        return np.sqrt(np.mean([input_weights(one) ** 2 for one in self.learned.members], axis=0))


def signs(decisions: Array) -> Array:
    """+1 for the class that each row is given to, -1 for the others."""
    return np.where(
        decided_codes(decisions)[:, None] == np.arange(max(2, decisions.shape[1]))[-decisions.shape[1] :], 1.0, -1.0
    )


class ensemble(Committee):
    """The weighted sum of several learners' decision values; for a real target and no weights, their mean.

    Members draw at random independently unless their seeds are given, so equal chains that begin with `subsample` are
    CLOP's bagging. With `out_model`, that learner is trained on the members' training outputs and decides instead.
    """

    children: tuple[Model, ...] = member_list("the learners")
    out_model: Model | None = member(None, "a learner that combines them")
    signed_output: bool = flag(False, "combine the members' signs instead of their decision values")
    W: tuple[float, ...] | None = several(number(1, ""), "the members' weights; [] is 1 each")
    b0: float = number(0, "added to the sum")
    n_jobs: int | None = jobs_field()

    def fit_apply(self, d: data) -> tuple[data, Self]:
        models = drawing_independently([variant for child in self.children for variant in child.variants()])
        if self.W is not None and len(self.W) != len(models):
            raise ClopValueError(f"ensemble: W has {len(self.W)} weights for {len(models)} members")
        if self.signed_output and d.target.kind == "real":
            raise ClopValueError("ensemble: signed_output=1 is for classes, and this target is real")
        outputs, trained = zip(*train_spread(models, d, self.n_jobs, self.name), strict=True)
        votes, learned = [one.X for one in outputs], {"members": trained}
        if self.out_model is None:
            return self.conclude(d, learned, self._sum(votes, d.target.kind))
        combined, combiner = self.out_model.train(self._stacked(d, votes))
        return self.conclude(d, learned | {"combiner": combiner}, combined.X)

    def _stacked(self, d: data, votes: Sequence[Array]) -> data:
        X = np.hstack([signs(one) if self.signed_output else one for one in votes])
        return d.derive(X, Columns(X.shape[1]))

    def _sum(self, votes: Sequence[Array], kind: str) -> Array:
        weights = self.W or [1 / len(votes) if kind == "real" else 1.0] * len(votes)
        return self.b0 + np.tensordot(weights, [signs(one) if self.signed_output else one for one in votes], 1)

    def decisions(self, d: data) -> Array:
        if self.out_model is None:
            return self._sum(self.votes(d), self.learned.target.kind)
        return self.learned.combiner.test(self._stacked(d, self.votes(d))).X


class one_vs_rest(Committee):
    """One copy of a learner per class, against the rest; the largest decision value wins.

    Every two-class learner does this by itself. Use this object to make a whole chain, filter included, per class.
    """

    targets = ("two", "many")
    child: Model = member(svc, "the two-class model")
    n_jobs: int | None = jobs_field()

    def fit(self, d: data) -> Mapping[str, Any]:
        problems = each_against_rest(d) if d.target.kind == "many" else [d]
        return {"members": run(lambda two: self.child.train(two)[1], problems, self.n_jobs, self.name)}

    def decisions(self, d: data) -> Array:
        return np.hstack(self.votes(d))


class one_vs_one(Committee):
    """One copy of a learner per pair of classes; the most votes win, then the summed tanh of the decisions."""

    targets = ("two", "many")
    child: Model = member(svc, "the two-class model")
    n_jobs: int | None = jobs_field()

    def fit(self, d: data) -> Mapping[str, Any]:
        def for_pair(pair: tuple[int, int]) -> Model:
            both = d[np.isin(d.rows.codes, pair)]
            signed = np.where(d.target.encode(both.rows.labels) == pair[0], 1, -1)
            return self.child.train(both.with_rows(both.rows.relabelled(signed)))[1]

        if d.target.kind == "two":
            return {"members": [self.child.train(d)[1]]}
        return {"members": run(for_pair, list(combinations(range(len(d.target.classes)), 2)), self.n_jobs, self.name)}

    def decisions(self, d: data) -> Array:
        votes, classes = self.votes(d), len(self.learned.target.classes)
        if classes == 2:
            return votes[0]
        tally = np.zeros((len(d), classes))
        for (i, j), column in zip(combinations(range(classes), 2), votes, strict=True):
            vote = np.sign(column[:, 0]) + np.tanh(column[:, 0]) / (2 * classes)  # too small to outweigh a vote
            tally[:, i] += vote
            tally[:, j] -= vote
        return tally


class bagging(Committee):
    """The mean vote of copies of a learner, each on a bootstrap sample of every class (Breiman 1996)."""

    child: Model = member(tree, "the learner")
    units: int = count(50, "copies", 1, 100_000)
    seed: int | None = seed_field()
    n_jobs: int | None = jobs_field()

    def fit(self, d: data) -> Mapping[str, Any]:
        stratum = strata(d)
        classes = [np.flatnonzero(stratum == k) for k in range(stratum.max() + 1)]

        def one(number: int) -> Model:
            random = np.random.default_rng((self.seed or 0, number))
            rows = np.concatenate([random.choice(members, len(members)) for members in classes])
            return reseeded(self.child, int(random.integers(2**32))).train_repeated(
                d, np.bincount(rows, minlength=len(d))
            )

        return {"members": run(one, range(self.units), self.n_jobs, self.name)}

    def decisions(self, d: data) -> Array:
        votes = self.votes(d)
        return np.mean(votes if self.learned.target.kind == "real" else [signs(one) for one in votes], axis=0)

    def probabilities(self, decisions: Array) -> Array:
        return (decisions + 1) / 2
