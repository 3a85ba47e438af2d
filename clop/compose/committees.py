"""Learners that combine the decisions of several trained members."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from clop.core.accessors import input_weights
from clop.core.capabilities import RepeatsRows
from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, Numbers, Setting, count, flag, jobs_field, number, seed_field, several
from clop.core.members import Member, Members, ModelLike, member, member_list, require_learner
from clop.core.model import Model
from clop.core.outputs import Decisions, decided_codes
from clop.core.seeds import drawing_independently, reseeded
from clop.core.sharing import test_all, train_spread
from clop.core.target import ANY_TARGET, CLASSES, Target
from clop.core.workers import run
from clop.learners.base import Learner, each_against_rest, vote_shares
from clop.learners.support_vector import svc
from clop.learners.trees import tree
from clop.numerics.arrays import Array


class Committee(
    Learner, abstract=True, targets=ANY_TARGET, takes_missing=True, takes_categories=True, takes_weights=True
):
    """Leaves it to its members to say what features they take, and whether they take weights."""

    _takes_grids: ClassVar[bool] = False  # each candidate of a grid becomes a member

    def _validate(self) -> None:
        for given in self._given_members():
            require_learner(self, given, many_allowed=self._takes_grids)

    def _leaves_rows_out(self, d: data) -> bool:
        """Only a member can leave out the columns of kernel values that go with those rows."""
        return super()._leaves_rows_out(d) and not self.tags.reads_kernel_values

    def _votes(self, d: data) -> list[Array]:
        return [outputs.X for outputs in test_all(self.learned.members, d)]

    def _needs(self, outputs: Array | None) -> Array:
        return np.any([one._needed_inputs for one in self.members()], axis=0)

    def _own_weights(self) -> Array:
        """The root mean square of the members' weights."""
        return np.sqrt(np.mean([input_weights(one) ** 2 for one in self.learned.members], axis=0))


def trained_on_copies(model: Model, d: data, times: Array) -> Model:
    """Trained on each example that many times."""
    trained = model._train_repeated(d, times) if isinstance(model, RepeatsRows) else None
    return trained or model.train(d.resampled(np.repeat(np.arange(len(d)), times)))[1]


class ensemble(Committee):
    """The weighted sum of several learners' decision values; for a real target and no weights, their mean.

    Members draw at random independently unless their seeds are given, so equal chains that begin with `subsample` are
    CLOP's bagging. With `out_model`, that learner is trained on the members' training outputs and decides instead.
    """

    children: Members = member_list("the learners")
    out_model: Setting[ModelLike | None, Model | None] = member(None, "a learner that combines them")
    signed_output: Flag = flag(False, "combine the members' signs instead of their decision values")
    W: Numbers = several(number(1, ""), "the members' weights; [] is 1 each")
    b0: float = number(0, "added to the sum")
    n_jobs: int | None = jobs_field()
    _takes_grids = True

    def _fit_apply(self, d: data) -> tuple[Decisions, Self]:
        models = drawing_independently([variant for child in self.children for variant in child.variants()])
        if self.W is not None and len(self.W) != len(models):
            raise ClopValueError(f"ensemble: W has {len(self.W)} weights for {len(models)} members")
        if self.signed_output and d.target.kind == "real":
            raise ClopValueError("ensemble: signed_output=1 is for classes, and this target is real")
        outputs, trained = zip(*train_spread(models, d, self.n_jobs, self.name), strict=True)
        if self.out_model is None and len({own.X.shape[1] for own in outputs} | {len(d.target.output_codes)}) > 1:
            raise ClopValueError("ensemble: a member does not decide among all the classes; give it examples of each")
        # A member that was trained on only some of the rows has training outputs for those alone.
        votes = [(own if own.rows is d.rows else one.test(d)).X for own, one in zip(outputs, trained, strict=True)]
        if self.out_model is None:
            return self._conclude(d, {"members": trained}, self._sum(votes, d.target))
        combined, combiner = self.out_model.train(self._stacked(d, votes, d.target))
        decisions = combined.X if combined.rows is d.rows else None
        return self._conclude(d, {"members": trained, "combiner": combiner}, decisions)

    def _counted(self, votes: Sequence[Array], target: Target) -> Sequence[Array]:
        return [target.signs(decided_codes(one)) for one in votes] if self.signed_output else votes

    def _stacked(self, d: data, votes: Sequence[Array], target: Target) -> data:
        X = np.hstack(self._counted(votes, target))
        return d.derive(X, Columns(X.shape[1]))

    def _sum(self, votes: Sequence[Array], target: Target) -> Array:
        weights = self.W or [1 / len(votes) if target.kind == "real" else 1.0] * len(votes)
        return self.b0 + np.tensordot(weights, self._counted(votes, target), 1)

    def _decisions(self, d: data) -> Array:
        if self.out_model is None:
            return self._sum(self._votes(d), self.learned.target)
        return self.learned.combiner.test(self._stacked(d, self._votes(d), self.learned.target)).X


class one_vs_rest(Committee, targets=CLASSES):
    """One copy of a learner per class, against the rest; the largest decision value wins.

    Every two-class learner does this by itself. Use this object to make a whole chain, filter included, per class.
    """

    child: Member = member(svc, "the two-class model")
    n_jobs: int | None = jobs_field()

    def fit(self, d: data) -> dict[str, Any]:
        problems = each_against_rest(d) if d.target.kind == "many" else [d]
        return {"members": run(lambda two: self.child.train(two)[1], problems, self.n_jobs, self.name)}

    def _decisions(self, d: data) -> Array:
        return np.hstack(self._votes(d))


class one_vs_one(Committee, targets=CLASSES):
    """One copy of a learner per pair of classes; the most votes win, then the summed tanh of the decisions."""

    child: Member = member(svc, "the two-class model")
    n_jobs: int | None = jobs_field()

    def fit(self, d: data) -> dict[str, Any]:
        def for_pair(pair: tuple[int, int]) -> Model:
            both = d[np.isin(d.rows.codes, pair)]
            return self.child.train(both.with_rows(both.rows.two_sided(both.rows.codes == pair[0])))[1]

        if d.target.kind == "two":
            return {"members": [self.child.train(d)[1]]}
        return {"members": run(for_pair, list(combinations(range(len(d.target.classes)), 2)), self.n_jobs, self.name)}

    def _decisions(self, d: data) -> Array:
        votes, classes = self._votes(d), len(self.learned.target.classes)
        if self.learned.target.kind == "two":
            return votes[0]
        tally = np.zeros((len(d), classes))
        for (i, j), column in zip(combinations(range(classes), 2), votes, strict=True):
            vote = np.sign(column[:, 0]) + np.tanh(column[:, 0]) / (2 * classes)  # too small to outweigh a vote
            tally[:, i] += vote
            tally[:, j] -= vote
        return tally


class bagging(Committee):
    """The mean vote of copies of a learner, each on a bootstrap sample of each class's groups (Breiman 1996)."""

    child: Member = member(tree, "the learner")
    units: int = count(50, "copies", 1, 100_000)
    seed: int | None = seed_field()
    n_jobs: int | None = jobs_field()

    def fit(self, d: data) -> dict[str, Any]:
        def one(number: int) -> Model:
            random = np.random.default_rng((self.seed or 0, number))
            times = d.rows.design.bootstrap(random)
            return trained_on_copies(reseeded(self.child, int(random.integers(2**32))), d, times)

        return {"members": run(one, range(self.units), self.n_jobs, self.name)}

    def _decisions(self, d: data) -> Array:
        votes, target = self._votes(d), self.learned.target
        return np.mean(votes if target.kind == "real" else [target.signs(decided_codes(one)) for one in votes], axis=0)

    def _probabilities(self, decisions: Array) -> Array:
        return vote_shares(decisions)
