"""Probabilities for any classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clop.compose.committees import Committee
from clop.core.dataset import data
from clop.core.fields import choice
from clop.core.members import Member, member
from clop.core.model import Model
from clop.core.target import CLASSES
from clop.evaluation.cross_validation import Folded
from clop.evaluation.predictions import TooAlikeError
from clop.learners.base import example_weights, logistic_function
from clop.learners.support_vector import svc
from clop.numerics.arrays import Array
from clop.numerics.logistic import LinearSpace, minimise_logistic


class calibrated(Committee, Folded, targets=CLASSES):
    """Turns a classifier's decision values into log odds, by a curve fitted to its held-out outputs.

    The classifier itself is then trained on all the data; `predict_proba` gives the probabilities.
    """

    child: Member = member(svc, "the classifier")
    method: str = choice("sigmoid", "Platt's (1999) sigmoid, or any rising curve", ("sigmoid", "isotonic"))

    def fit(self, d: data) -> dict[str, Any]:
        folds = self._held_out(self.child, d)
        values = np.vstack([fold.X for fold in folds])
        rows = np.concatenate(folds.held_out)
        sides, weights = d.rows.ideal_outputs()[rows] > 0, example_weights(d, False)[rows]
        counts = weights > 0
        if len(unseen := np.setdiff1d(np.flatnonzero(d.rows.weighted_sizes), d.rows.codes[rows[counts]])):
            raise TooAlikeError(
                f"calibrated: the splits give no held-out example of the class {d.target.classes[unseen[0]]!r}; "
                "hold out some of every class"
            )
        pairs = zip(values[counts].T, sides[counts].T, strict=True)
        curves = [self._curve(column, inside, weights[counts], folds.times_held_out) for column, inside in pairs]
        return {"members": [self.child.train(d)[1]], "curves": curves}

    def _curve(self, values: Array, inside: Array, weights: Array, repeats: float) -> Array:
        # Platt's targets, just short of 0 and 1, keep the log odds finite when the folds are separated.
        hits, misses = weights[inside].sum() / repeats, weights[~inside].sum() / repeats
        chance = np.where(inside, (hits + 1) / (hits + 2), 1 / (misses + 2))
        if self.method == "sigmoid":
            space = LinearSpace(values[:, None])
            slope, offset = space.model(minimise_logistic(space, chance, weights, 0.0, 1e-9))
            return np.append(slope, offset)
        from scipy.optimize import isotonic_regression

        knots, which = np.unique(values, return_inverse=True)
        sizes = np.bincount(which, weights)
        return np.array([knots, isotonic_regression(np.bincount(which, weights * chance) / sizes, weights=sizes).x])

    def _decisions(self, d: data) -> Array:
        pairs = zip(self._votes(d)[0].T, self.learned.curves, strict=True)
        if self.method == "sigmoid":
            return np.column_stack([slope * values + offset for values, (slope, offset) in pairs])
        chance = np.column_stack([np.interp(values, *curve) for values, curve in pairs])
        return np.log(chance / (1 - chance))

    def _probabilities(self, decisions: Array) -> Array:
        return logistic_function(decisions)

    def _stages(self) -> Sequence[Model]:
        return [*self.learned.members[0]._stages(), self]
