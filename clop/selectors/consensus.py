"""Selectors that pool many selections."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import choice, count, jobs_field, number, seed_field
from clop.core.model import Model, member, member_list
from clop.core.seeds import drawing_independently
from clop.evaluation.stability import frequencies, selections_on_subsamples
from clop.filters.mean_difference import s2n
from clop.numerics.value_runs import column_ranks
from clop.selectors.base import Around

_FEW = 20  # so few features may all deserve to be kept


class stability_selection(Around):
    """Keeps the features that a selector chooses on most random halves (Meinshausen and Buehlmann 2010).

    The score is the share of subsamples that chose the feature, so `w_min` is the threshold.
    """

    child: Model = member(s2n("f_max=20"), "a selector with a cut, a chain, or a sparse learner")
    w_min = 0.6
    repeats: int = count(100, "subsamples", 2, 1_000_000)
    share: float = number(0.5, "of the examples in each", 0, 1, above=True)
    seed: int | None = seed_field()
    n_jobs: int | None = jobs_field()

    def measure(self, d: data) -> Mapping[str, Any]:
        selections = selections_on_subsamples(self.child, d, self.repeats, self.share, self.seed or 0, self.n_jobs)
        W = frequencies(selections, d.columns.width)
        if len(W) > _FEW and (W == 1).all():
            raise ClopValueError(f"{self.name}: {self.child.name} keeps every feature; give it a cut such as f_max")
        return {"W": W}

    @property
    def expected_false(self) -> float:
        """The authors' bound on the number of false selections; it assumes halves, and exchangeable noise features."""
        if self.w_min <= 0.5 or self.share > 0.5:
            raise ClopValueError(f"{self.name}: the bound needs w_min above 0.5 and share at most 0.5")
        return float(self.learned.W.sum() ** 2 / ((2 * self.w_min - 1) * self.inputs.width))


class rank_aggregate(Around):
    """Ranks by several rankers at once. The score is 1 - (rank - 1) / features, for the mean, median or best rank."""

    children: tuple[Model, ...] = member_list("the rankers")
    method: str = choice("mean", "how a feature's ranks are combined", ("mean", "median", "min"))

    def measure(self, d: data) -> Mapping[str, Any]:
        rankers = drawing_independently(self.children)
        merits = np.column_stack([ranker.as_ranker().train(d)[1].merit for ranker in rankers])
        ranks = column_ranks(np.minimum(-merits, np.finfo(np.float64).max))
        return {"W": 1 - (getattr(np, self.method)(ranks, axis=1) - 1) / d.columns.width}
