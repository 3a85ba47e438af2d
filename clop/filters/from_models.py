"""Filters made of other objects, and any object as a filter."""

import numpy as np

from clop.core.accessors import input_weights
from clop.core.dataset import data
from clop.core.members import Member, member
from clop.core.model import Model
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET
from clop.filters.base import Filter
from clop.learners.support_vector import svc
from clop.numerics.arrays import Array


class MetaSelector(
    Filter, abstract=True, multivariate=True, targets=ANY_TARGET, takes_missing=True, takes_categories=True
):
    """Leaves it to the objects inside to say what data they take."""


def absolute_weights(child: Model, d: data) -> Array:
    return np.abs(input_weights(child.train(d)[1]))


class embedded(MetaSelector):
    """Ranks by the absolute weights of one trained learner, and by default keeps those that are not 0.

    embedded(lasso) is the lasso as a selector.
    """

    child: Member = member(svc, "a learner with a weight per feature")
    w_min = 0.0

    def _measure(self, d: data) -> Scores:
        return Scores(absolute_weights(self.child, d))


def as_ranker(model: Model) -> Filter:
    """The filter that ranks features as this object does: by its weights, unless it is a filter itself."""
    return model if isinstance(model, Filter) else embedded(model)
