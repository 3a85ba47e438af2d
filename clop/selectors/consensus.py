"""Selectors that pool many selections."""

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import choice, count, jobs_field, number, seed_field
from clop.core.members import Member, Members, member, member_list
from clop.core.scores import Scores
from clop.core.seeds import drawing_independently
from clop.evaluation.stability import frequencies, selections_on_subsamples
from clop.filters.from_models import MetaSelector, as_ranker
from clop.filters.mean_difference import s2n
from clop.numerics.value_runs import column_ranks

_FEW = 20  # so few features may all deserve to be kept


class stability_selection(MetaSelector):
    """Keeps the features that a selector chooses on most random halves (Meinshausen and Buehlmann 2010).

    The score is the share of subsamples that chose the feature, so `w_min` is the threshold. For a grid, such as a
    `param` of `lasso` over shrinkage, it is the greatest share along that path.
    """

    child: Member = member(s2n("f_max=20"), "a selector with a cut, a chain, or a sparse learner")
    w_min = 0.6
    repeats: int = count(100, "subsamples", 2, 1_000_000)
    share: float = number(0.5, "of the examples in each", 0, 1, above=True)
    seed: int | None = seed_field()
    n_jobs: int | None = jobs_field()

    def _measure(self, d: data) -> Scores:
        each = selections_on_subsamples(self.child, d, self.repeats, self.share, self.seed or 0, self.n_jobs)
        W = np.max([frequencies(selections, d.columns.width) for selections in each], axis=0)
        if len(W) > _FEW and (W == 1).all():
            raise ClopValueError(
                f"{self.name}: {self.child.name} keeps every feature; give it a cut such as f_max, or more shrinkage"
            )
        ever = [len(np.unique(np.concatenate(along))) for along in zip(*each, strict=True)]
        return Scores(W, details={"mean_selected": float(np.mean(ever))} if len(each) > 1 else {})

    @property
    def expected_false(self) -> float:
        """The authors' bound on the number of false selections; it assumes halves, and exchangeable noise features."""
        if self.w_min <= 0.5 or self.share > 0.5:
            raise ClopValueError(f"{self.name}: the bound needs w_min above 0.5 and share at most 0.5")
        return float(
            self.learned.get("mean_selected", self.learned.W.sum()) ** 2 / ((2 * self.w_min - 1) * self.inputs.width)
        )


class rank_aggregate(MetaSelector):
    """Ranks by several rankers at once. The score is 1 - (rank - 1) / features, for the mean, median or best rank."""

    children: Members = member_list("the rankers")
    method: str = choice("mean", "how a feature's ranks are combined", ("mean", "median", "min"))

    def _measure(self, d: data) -> Scores:
        rankers = drawing_independently(self.children)
        keys = np.column_stack([as_ranker(ranker).train(d)[1]._sort_key for ranker in rankers])
        ranks = column_ranks(np.minimum(-keys, np.finfo(np.float64).max))
        return Scores(1 - (getattr(np, self.method)(ranks, axis=1) - 1) / d.columns.width)
