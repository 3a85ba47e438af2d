"""Choosing the shrinkage of a logistic regression by its loss on held-out examples."""

from collections.abc import Iterator, Sequence

import numpy as np

from clop.numerics.arrays import EPS, Array, Matrix
from clop.numerics.logistic import LinearSpace, Point, Space, local_quadratic, logistic_losses, minimise_logistic

_LARGEST_LOSS = np.log(1e6)  # of one row; else the only row with a code such as -999999 would choose a constant model
_CHOOSING_TOL = 1e-2  # in the log odds; neighbouring candidates differ by far more
_HOPELESS = 2  # times the least loss: the fit has learned the noise, and a smaller shrinkage will not undo that


def _held_out_loss(log_odds: Array, chance: Array, weights: Array) -> float:
    return float(weights @ np.minimum(logistic_losses(log_odds, chance), _LARGEST_LOSS))


def leave_one_out_losses(
    space: Space, chance: Array, weights: Array, candidates: Sequence[float]
) -> Iterator[tuple[float, Point | None]]:
    """Each candidate's approximate leave-one-out loss, which is exact for the last Newton step, and its fit."""
    fitted = None
    for shrinkage in candidates:
        fitted = minimise_logistic(space, chance, weights, shrinkage, _CHOOSING_TOL**2, fitted)
        residuals, stiffness = local_quadratic(fitted.log_odds, chance, weights)
        leverages = space.leverages(stiffness, shrinkage)
        working = np.divide(residuals, stiffness, out=np.zeros(len(chance)), where=stiffness > 0)
        held_out = fitted.log_odds - working * leverages / np.maximum(1 - leverages, EPS)
        yield _held_out_loss(held_out, chance, weights), fitted


def fold_losses(
    X: Matrix, chance: Array, weights: Array, candidates: Sequence[float], folds: Array
) -> Iterator[tuple[float, Point | None]]:
    """Each candidate's loss over the folds, for columns too many to factorise."""

    def losses_on(held_out: Array) -> Iterator[float]:
        training, fitted = np.flatnonzero(~held_out), None
        space, new = LinearSpace(X[training]), X[np.flatnonzero(held_out)]
        for shrinkage in candidates:
            fitted = minimise_logistic(space, chance[training], weights[training], shrinkage, _CHOOSING_TOL, fitted)
            W, bias = space.model(fitted)
            yield _held_out_loss(new @ W + bias, chance[held_out], weights[held_out])

    leave_both_classes = [fold for fold in np.unique(folds) if len(np.unique(chance[folds != fold])) > 1]
    for losses in zip(*(losses_on(folds == fold) for fold in leave_both_classes), strict=True):
        yield sum(losses), None


def least_loss(
    candidates: Sequence[float], losses: Iterator[tuple[float, Point | None]], may_stop_below: float | None
) -> tuple[float, Point | None]:
    """The best of the falling candidates, and its fit if there is one.

    The smallest are the slowest to fit. With `may_stop_below`, the search ends once the loss has risen below that
    shrinkage, where no column is still held back, or has become hopeless.
    """
    best: tuple[float, Point | None] = candidates[0], None
    least = np.inf
    for shrinkage, (loss, fitted) in zip(candidates, losses, strict=False):
        if loss < least:
            least, best = loss, (shrinkage, fitted)
        elif may_stop_below is not None and (shrinkage < may_stop_below or loss > _HOPELESS * least):
            break
    return best
