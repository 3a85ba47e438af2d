"""Selectors that read a learner's weights: once, by elimination, or by rescaling."""

from typing import Any

import numpy as np

from clop.core.capabilities import DropsFeatures
from clop.core.dataset import data
from clop.core.fields import Flag, count, flag
from clop.core.members import Member, member
from clop.core.model import Model
from clop.core.scores import Scores
from clop.core.workers import progress
from clop.filters.from_models import MetaSelector, absolute_weights, embedded
from clop.learners.sparse_linear import l1svm
from clop.learners.support_vector import svc
from clop.learners.trees import rf
from clop.numerics.arrays import Array, best_first, scale_columns

_DROP_BELOW = 1e-3
_TIE = 1e-9  # relative


class rffs(embedded):
    """Ranks by a random forest's importances: the mean decrease in impurity."""

    child = rf  # type: ignore[assignment]
    w_min = -np.inf


class xrfe(MetaSelector):
    """Recursive feature elimination (Guyon et al. 2002) around any learner with weights, kernel machines included.

    The learner is retrained as the features with the least |weight| are dropped, down to one. Features dropped later
    rank higher, and a feature's score is its |weight| in the last round that it took part in.
    """

    child: Member = member(svc, "a learner with a weight per feature")
    div2: Flag = flag(True, "drop to the next power of two in each round; 0 drops one feature at a time")
    speed: int = count(0, "with div2, drop one at a time once no more than this many are left", 0)

    def _measure(self, d: data) -> Scores:
        W, alive = np.zeros(d.columns.width), np.flatnonzero(~d.constant)
        dropped: list[int] = []
        while len(alive) > (max(self.speed, 1) if self.div2 else np.inf):
            W[alive] = absolute_weights(self.child, d[:, alive])
            ranked, survivors = alive[best_first(W[alive])], 1 << (len(alive) - 1).bit_length() >> 1
            dropped += ranked[survivors:][::-1].tolist()
            alive = np.sort(ranked[:survivors])
        if len(alive) > 1 or not dropped:
            part = d[:, alive]
            shortcut = self.child._weights_as_features_go(part) if isinstance(self.child, DropsFeatures) else None
            weights_without = shortcut or _retraining(self.child, part)
            penalty, gone = np.zeros(len(alive)), None  # infinite for the features already dropped
            for _ in progress(range(len(alive)), len(alive), self.name):
                weights = (own := weights_without(gone)) + penalty
                least = weights[weights.argmin()]
                # Of equals the last column goes. A shortcut's columns are alike, and so is its weights' rounding.
                is_least = weights <= least + _TIE * (own[own.argmax()] if shortcut else least)
                gone = len(alive) - 1 - int(is_least[::-1].argmax())
                W[alive[gone]], penalty[gone] = weights[gone], np.inf
                dropped.append(alive[gone])
            alive = alive[:0]
        return Scores(W, order=np.array([*alive, *dropped[::-1]], dtype=np.intp))


def _retraining(child: Model, d: data) -> Any:
    left = np.ones(d.columns.width, dtype=bool)

    def weights_without(gone: int | None) -> Array:
        if gone is not None:
            left[gone] = False
        weights = np.zeros(len(left))
        weights[left] = absolute_weights(child, d[:, left])
        return weights

    return weights_without


class svcrfe(xrfe):
    """The older name of `xrfe`."""


class rfe(xrfe):
    """Spider's name for `xrfe`."""


class l0(MetaSelector):
    """Approximates the fewest features that separate the classes, by retraining on features scaled by their weights.

    Weston et al. (2003). A feature is dropped when its scale falls to a thousandth of the largest. Survivors rank by
    their scale, which is their score, then the others, the latest dropped first. With f_max=Inf the survivors are kept.
    """

    child: Member = member(svc, "a linear learner")
    maxiter: int = count(21, "the most rounds")

    def _measure(self, d: data) -> Scores:
        scale, alive = (~d.constant).astype(np.float64), np.flatnonzero(~d.constant)
        dropped: list[int] = []
        for _ in range(self.maxiter):
            part, before = d[:, alive], scale[alive]
            after = before * absolute_weights(self.child, part.derive(scale_columns(part.X, before)))
            if not after.any():
                break
            # Only ratios matter to a hard margin, and a fixed ridge would otherwise shrink every scale to nothing.
            after /= after.max()
            ranked, stay = alive[best_first(after)], int((after > _DROP_BELOW).sum())
            dropped += ranked[stay:][::-1].tolist()
            scale[alive], alive = after * (after > _DROP_BELOW), np.sort(ranked[:stay])
            if np.allclose(after, before, rtol=1e-3, atol=0):
                break
        return Scores(scale, order=np.array([*alive[best_first(scale[alive])], *dropped[::-1]], dtype=np.intp))

    def _passing(self) -> Array:
        return super()._passing() & ((self.learned.W > 0) | np.isfinite(self.f_max))


class l2_arom(l0):
    """L2-AROM: `l0` around the support vector classifier, which is its default."""


class l1_arom(l0):
    """L1-AROM: `l0` around the 1-norm SVM."""

    child = l1svm("C=1000")
