"""A 1-norm problem at many falling penalties, and the choice of one by held-out loss.

A stretch of penalties is solved on the few features that are near to entering. One matrix product then checks it on all
features (Qian et al. 2020). Whatever fails that check for another reason is left to `OneNormProblem.solve`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, best_first, blocks, dense, stored, take_columns
from clop.numerics.logistic import local_quadratic, logistic_losses
from clop.numerics.one_norm import OneNormProblem
from clop.numerics.threads import own_threads, spread

_STRETCH = 12  # penalties that are checked at once
_CANDIDATES = 100  # besides twice the active features
_MOST_ACTIVE = 1500  # whose factor is still quicker than coordinate descent
_MOST_CELLS = 1 << 24  # of the candidates of sparse data, which are held dense
_MOST_FAILURES = 2
_FURTHER, _STILL_FALLING = 1e-3, 0.005  # how far a path goes on while its last penalties gain that share of the loss
_PATIENCE = 10  # penalties past the best, after which a loss that is clearly worse ends the search


class Stretch(NamedTuple):
    """A row for each penalty, in the problem's own terms."""

    W: Array
    biases: Array
    outputs: Array


class Candidates(NamedTuple):
    """Some features as a walk needs them: centred rows of unit length, after a first row for the intercept."""

    columns: Array
    rows: Array
    means: Array
    lengths: Array

    @classmethod
    def of(cls, problem: OneNormProblem, columns: Array, earlier: Candidates | None) -> Candidates:
        count, place = len(problem.y), np.full(len(problem.w), -1)
        lengths = np.append(count**0.5, problem.lengths[columns])
        if earlier is None:
            rows, means = np.full((len(lengths), count), count**-0.5), np.zeros(len(columns))
        else:
            place[earlier.columns] = np.arange(len(earlier.columns))
            rows, means = earlier.rows.take(np.append(0, place[columns] + 1), axis=0), earlier.means[place[columns]]
        new = np.flatnonzero(place[columns] < 0)
        values = dense(take_columns(problem.columns, columns[new]))
        means[new] = problem.weights @ values / problem.weights.sum()
        rows[new + 1] = ((values - means[new]) / lengths[new + 1]).T
        return cls(columns, rows, means, lengths)


class Path:
    def __init__(self, problem: OneNormProblem, tol: float) -> None:
        self.problem, self.tol, self.failures = problem, tol, 0
        rows, width = problem.Z.shape
        room = min(width if problem.ridge_ratio else min(width, rows + 1), _MOST_ACTIVE) + 1
        self.factor, self.bends = np.empty((room, room)), np.empty(rows)
        self.factorised: Array | None = None  # the features in the factor, in its order
        self.candidates: Candidates | None = None
        self.urgency = np.abs(problem.gradient)

    def stretches(self, *series: Array) -> Iterator[Stretch]:
        return (self.advance(penalties[part]) for penalties in series for part in blocks(len(penalties), 1, _STRETCH))

    def advance(self, penalties: Array) -> Stretch:
        (rows, width), done, extra = self.problem.Z.shape, 0, np.zeros(0, dtype=np.intp)
        found = Stretch(np.zeros((len(penalties), width)), np.zeros(len(penalties)), np.zeros((len(penalties), rows)))
        while done < len(penalties):
            rest = Stretch(*(own[done:] for own in found))
            solved, missed = (
                self._walk(penalties[done:], extra, rest) if self.failures < _MOST_FAILURES else (0, extra[:0])
            )
            done, extra = done + solved, np.union1d(extra, missed)
            if done < len(penalties) and not len(missed):
                self._solve_carefully(penalties[done], Stretch(*(own[done:] for own in found)))
                done += 1
        return found

    def _solve_carefully(self, penalty: float, out: Stretch) -> None:
        problem, self.factorised, self.failures = self.problem, None, self.failures + 1
        problem.refresh()
        problem.solve(penalty, self.tol)
        out.W[0], out.biases[0], out.outputs[0] = problem.w, problem.bias, problem.values
        self.urgency = np.abs(problem.gradient)

    def _walk(self, penalties: Array, extra: Array, out: Stretch) -> tuple[int, Array]:
        """How many of the penalties it has solved, and the features that it should have had for the others."""
        from clop.numerics.path_loops import Walk, walk_along

        problem, rows = self.problem, len(self.bends)
        active = np.flatnonzero(problem.w) if self.factorised is None else self.factorised
        self.urgency[extra], self.urgency[active], self.urgency[problem.barred] = np.inf, -1, -1
        others = best_first(
            self.urgency,
            min(_CANDIDATES + 2 * len(active) + len(extra), len(problem.w) - len(active) - len(problem.barred)),
        )
        chosen = np.concatenate([active, others])
        is_too_large = sparse.issparse(problem.Z) and len(chosen) * rows > _MOST_CELLS
        if len(active) >= len(self.factor) or is_too_large or not len(chosen):
            return 0, extra[:0]
        _, features, means, lengths = self.candidates = Candidates.of(problem, chosen, self.candidates)
        w = np.append(problem.bias + means @ problem.w[chosen], problem.w[chosen]) * lengths
        order, found = np.arange(len(self.factor)), np.empty((len(penalties), len(w)))
        walk = Walk(
            features=features,
            scales=np.append(0, 1 / lengths[1:]),
            y=problem.y - problem.y_centre,
            weights=problem.weights,
            is_logistic=problem.logistic,
            ridge_ratio=problem.ridge_ratio,
            w=w,
            active=order,
            factor=self.factor,
            bends=self.bends,
        )
        with own_threads():  # compiled code calls SciPy's BLAS, whose threads would spin against numpy's
            reached, size = walk_along(
                walk, len(active) + 1, self.factorised is not None, penalties, self.tol / 2, found
            )
        if not reached:
            return 0, extra[:0]
        outputs, W = found[:reached] @ features, found[:reached] / lengths
        solved, missed = self._checked(chosen, W[:, 1:], outputs, penalties[:reached])
        biases = W[:, 0] - W[:, 1:] @ means
        out.W[:solved, chosen], out.biases[:solved], out.outputs[:solved] = (
            W[:solved, 1:],
            biases[:solved],
            outputs[:solved],
        )
        # The factor is that of the last penalty, which is also a good start for any that must be done again.
        is_whole = reached == len(penalties)
        self.factorised = chosen[order[1:size] - 1] if is_whole else None
        problem.w[chosen], problem.bias, problem.values = W[-1, 1:], float(biases[-1]), outputs[-1]
        return solved, missed

    def _checked(self, chosen: Array, W: Array, outputs: Array, penalties: Array) -> tuple[int, Array]:
        problem, limits = self.problem, penalties[:, None]
        if problem.logistic:
            residuals, stiffness = local_quadratic(outputs, problem.y, problem.weights)
        else:
            residuals, stiffness = problem.weights * (problem.y - problem.y_centre - outputs), problem.weights[None]
        shifts = residuals.sum(axis=1, keepdims=True) / stiffness.sum(axis=1, keepdims=True)
        slopes = (residuals - stiffness * shifts) @ problem.Z
        slopes[:, problem.barred] = 0
        own = slopes[:, chosen] - problem.ridge_ratio * limits * W
        violation = np.where(W == 0, np.abs(own) - limits, np.abs(own - limits * np.sign(W)))
        is_sound = (violation <= self.tol * limits).all(axis=1)
        is_sound &= np.abs(shifts[:, 0]) <= self.tol * (1 if problem.logistic else np.ptp(problem.y))
        self.urgency = np.abs(slopes, out=slopes)[-1].copy()
        slopes[:, chosen] = 0
        is_complete = slopes.max(axis=1) <= penalties * (1 + self.tol)
        solved = int(np.argmin(np.append(is_sound & is_complete, False)))
        if solved == len(penalties) or not is_sound[solved]:
            return solved, chosen[:0]
        missed = np.flatnonzero((slopes[solved:] > limits[solved:]).any(axis=0))
        return solved, missed[best_first(slopes[solved, missed], len(chosen))]


class Validated(NamedTuple):
    """As far along the penalties as the search went."""

    penalties: Array
    W: sparse.csr_array
    best: int
    chosen: Stretch  # of that one penalty
    losses: Array


def cross_validate(problem: OneNormProblem, penalties: Array, fold: Array, tol: float) -> Validated:
    """A fold keeps its held-out rows at weight 0, so all folds share one matrix and get those rows' outputs.

    The penalties fall by a constant factor, and go on past the last for as long as the loss still falls.
    """
    usual, factor = len(penalties), penalties[-1] / penalties[-2] if len(penalties) > 1 else _FURTHER
    further = penalties[-1] * factor ** np.arange(1, np.log(_FURTHER) / np.log(factor))
    is_held_out, shares = fold == np.arange(fold.max() + 1)[:, None], problem.weights / problem.weights.sum()
    problems = [problem.reweighted(problem.weights * ~own) for own in is_held_out] + [problem]
    scales = [own.weights.sum() / problem.weights.sum() for own in problems]
    walks = [
        Path(own, tol).stretches(penalties * scale, further * scale)
        for own, scale in zip(problems, scales, strict=True)
    ]
    penalties = np.append(penalties, further)
    whole, losses, unit = [], np.zeros((0, len(fold))), 1.0 if problem.logistic else float(np.ptp(problem.y)) or 1.0
    while len(losses) < len(penalties) and not _is_past_the_best(losses, shares):
        if len(losses) >= usual and not losses[-1] @ shares < (1 - _STILL_FALLING) * (losses[-_PATIENCE] @ shares):
            break
        *parts, own = spread(next, walks, len(walks) * (5e5 + stored(problem.Z).size))
        outputs = np.array([part.outputs for part in parts])[fold, :, np.arange(len(fold))].T
        errors = (problem.y - problem.y_centre - outputs) / unit
        losses = np.vstack([losses, logistic_losses(outputs, problem.y) if problem.logistic else errors**2])
        whole.append(own._replace(W=sparse.csr_array(own.W)))
    W, biases, fitted = zip(*whole, strict=True)
    best, weights = int((losses @ shares).argmin()), sparse.vstack(W, "csr")
    chosen = Stretch(weights[[best]].toarray(), np.concatenate(biases)[[best]], np.vstack(fitted)[[best]])
    with np.errstate(over="ignore"):
        return Validated(penalties[: len(losses)], weights, best, chosen, losses @ shares * unit * unit)


def _is_past_the_best(losses: Array, shares: Array) -> bool:
    """For losses [penalty, row]: whether the last lies a standard error of their difference above the best."""
    if not len(losses) or len(losses) - (best := (losses @ shares).argmin()) <= _PATIENCE:
        return False
    gaps = losses[-1] - losses[best]
    return bool(gaps @ shares > np.linalg.norm((gaps - gaps @ shares) * shares))
