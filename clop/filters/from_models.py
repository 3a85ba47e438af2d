"""Filters made of other objects, and any object as a filter."""

import numpy as np
from scipy import sparse

from clop.core.accessors import input_weights
from clop.core.capabilities import PenalisesIntercept
from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.members import Member, member
from clop.core.model import Model
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET
from clop.filters.base import Filter
from clop.filters.nulls import Probing
from clop.filters.reruns import reruns
from clop.learners.support_vector import svc
from clop.numerics.adjustment import Adjustment
from clop.numerics.arrays import Array, scale_columns
from clop.numerics.moments import means_and_deviations


class MetaSelector(
    Filter,
    abstract=True,
    multivariate=True,
    targets=ANY_TARGET,
    takes_missing=True,
    takes_categories=True,
    weighs_curves=False,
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

    def _probing(self, seen: Observations, evidence: Array | None) -> Probing:
        """Weights follow the features' units and the run's penalty, so probes are compared free of both."""
        seen = seen.for_probes()
        d = seen.d if self.child.tags.reads_kernel_values else _equally_spread(seen.d)
        child = self.child._with_free_intercept(d) if isinstance(self.child, PenalisesIntercept) else self.child

        def relative_weights(one: data) -> Array:
            weights = absolute_weights(child, with_foretold_labels(one, seen.adjustment))[: d.columns.width]
            return weights / (np.median(weights[~d.constant]) or 1)

        found = np.zeros(d.columns.width) if d.constant.all() else relative_weights(d)
        return Probing(d, found, reruns(d, seen.shuffles, relative_weights))


def with_foretold_labels(d: data, adjustment: Adjustment) -> data:
    """Residuals cannot fit the part of the labels that the covariates explain. That part becomes a further column, as
    long as the rows, or the learner would spend its weights on trying."""
    if adjustment.is_none:
        return d
    targets = Observations(d, adjustment).targets
    foretold = (targets - adjustment.unexplained(targets) - targets.mean(axis=0)) / targets.std(axis=0)
    if np.abs(foretold).max() < 1e-9:
        return d
    foretold *= np.linalg.norm(means_and_deviations(d.X, d.has_missing)[1])
    X = sparse.hstack([d.X, foretold], format="csr") if sparse.issparse(d.X) else np.hstack([d.X, foretold])
    names = None if d.columns.names is None else np.append(d.columns.names, [""] * foretold.shape[1])
    return d.derive(sparse.csr_array(X) if sparse.issparse(X) else X, Columns(X.shape[1], names, d.columns.levels))


def _equally_spread(d: data) -> data:
    """Every numeric feature gets the median deviation, so that the learner's penalty suits them as before."""
    deviation, is_number = means_and_deviations(d.X, d.has_missing)[1], ~d.constant & ~d.columns.categorical
    factors = np.ones(d.columns.width)
    if is_number.any():
        factors[is_number] = np.median(deviation[is_number]) / deviation[is_number]
    return d.derive(scale_columns(d.X, factors), complete=not d.has_missing)


def as_ranker(model: Model) -> Filter:
    """The filter that ranks features as this object does: by its weights, unless it is a filter itself."""
    return model if isinstance(model, Filter) else embedded(model)
