"""Decomposition: compiled SMO on a few hundred variables at a time, with the gradient updated by matrix products."""

import numpy as np

from clop.numerics.arrays import Array, Matrix, squared_row_norms, stored, with_values
from clop.numerics.kernels import Kernel, require_finite
from clop.numerics.products import RowProducts
from clop.numerics.svm.kernel_rows import KernelRows, Stored, kernel_rows, rows_from_differences
from clop.numerics.svm.problem import Dual, Solution, TooSlow
from clop.numerics.svm.smo import smo
from clop.numerics.threads import own_threads
from clop.numerics.tuning import COMPILE_ABOVE

_SET_SIZE = 384
_WHOLE_BELOW = 1200  # variables that SMO takes all at once
_SWEEPS_AT_ONCE = 8  # steps per variable, so that Ctrl-C is heard and a long solve gets compiled
_SAMPLE = 16  # support vectors whose single-precision gradient is checked
_SINGLE_RANGE = (1e-15, 1e15)  # numbers whose squares single precision still holds
_SINGLE_GAP = 1e-3  # the gap that is first asked of single precision: LIBSVM's, whose kernel values are single too
_HOPELESS_DRIFT = 0.05  # of a gradient whose margin is 1


class _Budget:
    """Counts work in passes of SMO over one variable, so that giving up does not depend on the clock."""

    def __init__(self, work: float) -> None:
        self.left = work

    def spend(self, work: float) -> None:
        self.left -= work
        if not self.left >= 0:
            raise TooSlow


def solve(kernel: Kernel, X: Matrix, dual: Dual, tol: float, start: Array, work: float) -> Solution:
    """In single precision for as long as double precision bears that out, and then in double."""
    rows = np.arange(len(start)) if dual.rows is None else dual.rows
    beta, budget = start.copy(), _Budget(work)
    with own_threads():
        if kernel.precomputed:
            return _in_double(Stored(kernel.matrix(X)), rows, dual, beta, tol, budget)
        laid = kernel.laid_out(X, X)
        norms = squared_row_norms(laid)
        peak = require_finite(kernel.diagonal(norms)).max()
        if not kernel.trusts_products(norms):
            return _in_double(rows_from_differences(kernel, X), rows, dual, beta, tol, budget)
        if all(_SINGLE_RANGE[0] < value < _SINGLE_RANGE[1] for value in (norms.max(), peak)):
            solution = _in_single(kernel, laid, norms, rows, dual, beta, tol, budget)
            if solution is not None:
                return solution
        return _in_double(kernel_rows(kernel, laid), rows, dual, beta, tol, budget)


def _in_double(supply: KernelRows, rows: Array, dual: Dual, beta: Array, tol: float, budget: _Budget) -> Solution:
    """The gap is that of a gradient worked out afresh, since the updates gather rounding."""
    _optimise(supply, rows, dual, beta, _gradient(supply, rows, dual, beta), tol, budget)
    return dual.solution(beta, _gradient(supply, rows, dual, beta))


def _in_single(
    kernel: Kernel, X: Matrix, norms: Array, rows: Array, dual: Dual, beta: Array, tol: float, budget: _Budget
) -> Solution | None:
    """Improves beta in place. None if single precision turns out too coarse to finish with.

    Rounding errs alike in all rows, except that it grows with their norms. So the gradient is checked in double
    precision on a sample and on the longest rows, and all of it is redone if the error there matters at tol.
    """
    supply = kernel_rows(kernel, with_values(X, stored(X).astype(np.float32)))
    gradient = _gradient(supply, rows, dual, beta)

    def exact_gradient(some: Array | slice) -> Array:
        coef = np.bincount(rows, beta, len(norms))
        used = np.flatnonzero(coef)
        everything = len(used) > 0.7 * len(coef)
        centres = (X, norms, coef) if everything else (X[used], norms[used], coef[used])
        if isinstance(some, slice):
            values = kernel.expand_prepared(X, norms, *centres)[rows]
        else:
            products = _products(centres[0], X[rows[some]])
            values = kernel.from_products(products, centres[1], norms[rows[some]]).T @ centres[2]
        return (dual.target - dual.ridge * beta)[some] - values

    goal, drift = max(tol, _SINGLE_GAP), np.inf
    while True:  # each round but the first must halve the drift
        _optimise(supply, rows, dual, beta, gradient, goal, budget)
        busy = np.flatnonzero(beta)
        longest = busy[np.argsort(norms[rows[busy]])[-_SAMPLE // 4 :]]
        sample = np.concatenate([busy[:: max(1, len(busy) // _SAMPLE)], longest])
        drift, earlier = float(np.abs(exact_gradient(sample) - gradient[sample]).max(initial=0)), drift
        if drift <= tol / 8:
            if goal == tol:
                return dual.solution(beta, gradient)
            drift = np.inf
        elif drift < min(_HOPELESS_DRIFT, earlier / 2):
            gradient = exact_gradient(slice(None))
        else:
            return None
        goal = tol


def _products(A: Matrix, few: Matrix) -> Array:
    return A @ few.T if isinstance(few, np.ndarray) else RowProducts(few, A.shape[0] ** 2 > COMPILE_ABOVE)(A)


def _gradient(supply: KernelRows, rows: Array, dual: Dual, beta: Array) -> Array:
    gradient = dual.target.astype(np.float64)
    _account(supply, rows, dual, gradient, np.arange(len(beta)), beta)
    return gradient


def _account(supply: KernelRows, rows: Array, dual: Dual, gradient: Array, chosen: Array, change: Array) -> None:
    """Update the gradient for a change in the chosen variables."""
    moved = np.flatnonzero(change)
    if len(moved):
        gradient -= supply.times(rows[chosen[moved]], change[moved])[rows]
        gradient[chosen] -= dual.ridge[chosen] * change


def _optimise(
    supply: KernelRows, rows: Array, dual: Dual, beta: Array, gradient: Array, tol: float, budget: _Budget
) -> None:
    """Bring the optimality gap down to tol, changing beta and gradient in place."""
    count = len(beta)
    if count <= _WHOLE_BELOW:
        K, at_once = supply.block(rows), _SWEEPS_AT_ONCE * count
        steps = at_once
        while steps == at_once:
            steps = smo(K, dual.ridge, beta, gradient, dual.low, dual.high, tol, at_once)
            budget.spend(steps * (count + 100))
        return
    recent = np.zeros(0, dtype=np.intp)
    rounds = 0
    while True:
        rising = np.where(beta < dual.high, gradient, -np.inf)
        falling = np.where(beta > dual.low, gradient, np.inf)
        top, floor = rising.max(), falling.min()
        gap = top - floor
        if not gap > tol:
            return
        rounds += 1
        if rounds % 4 == 0 and gap < 1:
            # Shrinking: variables at a bound whose gradient is well clear of the rest are set aside.
            active = np.flatnonzero((rising > floor - gap / 4) | (falling < top + gap / 4))
            if len(active) < count / 2 and (smaller := supply.restricted(rows[active])):
                part = Dual(dual.target[active], dual.low[active], dual.high[active], dual.ridge[active])
                own = beta[active]
                _optimise(
                    smaller, np.arange(len(active)), part, own, gradient[active], max(0.9 * tol, gap / 3000), budget
                )
                _account(supply, rows, dual, gradient, active, own - beta[active])
                beta[active] = own
                continue
        # The worst offenders on each side, and the free variables of the last round, which damps zigzagging.
        rising[recent], falling[recent] = -np.inf, np.inf
        half = (_SET_SIZE - len(recent)) // 2
        fresh = np.union1d(np.argpartition(rising, -half)[-half:], np.argpartition(falling, half)[:half])
        chosen = np.union1d(fresh, recent)
        own, low, high = beta[chosen], dual.low[chosen], dual.high[chosen]
        K, inner_tol = supply.block(rows[chosen]), max(0.9 * tol, 0.1 * gap)
        steps = smo(K, dual.ridge[chosen], own, gradient[chosen], low, high, inner_tol, 20 * _SET_SIZE)
        _account(supply, rows, dual, gradient, chosen, own - beta[chosen])
        beta[chosen] = own
        budget.spend(steps * len(chosen) + count * _SET_SIZE / 4)
        recent = fresh[(beta[fresh] > dual.low[fresh]) & (beta[fresh] < dual.high[fresh])]
        recent = recent[:: -(-len(recent) // (_SET_SIZE // 3)) or 1]
