"""Selection by degrees."""

from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.fields import number
from clop.core.members import Member, member
from clop.filters.from_models import as_ranker
from clop.filters.mean_difference import Ftest
from clop.numerics.arrays import Matrix, scale_columns
from clop.preprocessing.base import Transform


class reweight(Transform, needs_labels=True, acts_by_column=True, takes_missing=True):
    """Multiplies each feature by a power of its score, so that a learner leans on the good ones and drops none.

    The `factors` are at most 1; a score of 0 or less gives 0.

    >>> from clop import data, s2n, train
    >>> d = data([[0, 0], [2, 2], [4, 1], [6, 3]], [0, 0, 1, 1])
    >>> train(reweight(s2n, "power=0.5"), d)[1].factors.tolist()
    [1.0, 0.5]
    """

    child: Member = member(Ftest, "the ranker: a filter, or a learner with weights")
    power: float = number(0.25, "of the score", 0, 100, above=True)

    def fit(self, d: data) -> dict[str, Any]:
        scores = as_ranker(self.child).train(d)[1].learned.evidence.clip(0)
        return {"factors": (scores / scores.max()) ** self.power if scores.any() else np.ones(len(scores))}

    def _fit_apply(self, d: data) -> tuple[data, Any]:
        outputs, trained = super()._fit_apply(d)
        return outputs.with_provenance(made_from_labels=self.name), trained

    def transform(self, X: Matrix) -> Matrix:
        return scale_columns(X, self.learned.factors)
