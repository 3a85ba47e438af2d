"""Decomposition: compiled SMO on a few hundred variables at a time, with the gradient updated by matrix products."""

import numpy as np

from clop.numerics import kernel_loops
from clop.numerics.arrays import Array, Matrix, NumericalError, squared_row_norms, stored, with_values
from clop.numerics.kernels import Kernel, require_finite
from clop.numerics.products import RowProducts
from clop.numerics.svm.kernel_rows import KernelRows, Stored, kernel_rows
from clop.numerics.svm.problem import Dual, Solution
from clop.numerics.threads import own_threads

_SET_SIZE = 384
_WHOLE_BELOW = 1200  # variables that SMO takes all at once
_STEPS_AT_ONCE = 100_000  # so that Ctrl-C is heard
_SAMPLE = 16


class TooSlow(NumericalError):
    def __init__(self) -> None:
        super().__init__(
            "the solver is converging too slowly; put standardize or normalize first, regularise more "
            "(a larger shrinkage, a smaller C) or raise tol"
        )


class _Budget:
    """Counts work in passes of SMO over one variable, so that giving up does not depend on the clock."""

    def __init__(self, work: float) -> None:
        self.left = work

    def spend(self, work: float) -> None:
        self.left -= work
        if self.left < 0:
            raise TooSlow


def solve(kernel: Kernel, X: Matrix, dual: Dual, tol: float, start: Array, work: float) -> Solution:
    """Kernel values are single precision. Where a sample shows that to matter, the gradient is redone in double."""
    rows = np.arange(len(start)) if dual.rows is None else dual.rows
    beta, budget = start.copy(), _Budget(work)
    with own_threads():
        if kernel.precomputed:
            supply: KernelRows = Stored(kernel.matrix(X))
            gradient = _gradient(supply, rows, dual, beta)
            _optimise(supply, rows, dual, beta, gradient, tol, budget)
            return dual.solution(beta, gradient)

        X = kernel.laid_out(X, X)
        norms = squared_row_norms(X)
        peak = require_finite(kernel.diagonal(norms)).max()
        single = 1e-15 < norms.max() < 1e15 and 1e-15 < peak < 1e15 and not kernel.exponential
        supply = kernel_rows(kernel, with_values(X, stored(X).astype(np.float32)) if single else X)
        gradient = _gradient(supply, rows, dual, beta)

        def exact_gradient(some: Array | slice) -> Array:
            coef = np.bincount(rows, beta, len(norms))
            used = np.flatnonzero(coef)
            everything = len(used) > 0.7 * len(coef)
            centres = (X, norms, coef) if everything else (X[used], norms[used], coef[used])
            if isinstance(some, slice):
                values = kernel.expand_prepared(X, norms, *centres)[rows] if len(used) else 0.0
            else:
                values = (
                    kernel.from_products(_products(centres[0], X[rows[some]]), centres[1], norms[rows[some]]).T
                    @ centres[2]
                )
            return (dual.target - dual.ridge * beta)[some] - values

        goal = max(tol, 1e-3) if single else tol
        drift = np.inf
        while True:
            _optimise(supply, rows, dual, beta, gradient, goal, budget)
            if not single:
                return dual.solution(beta, gradient)
            busy = np.flatnonzero(beta)
            sample = busy[:: max(1, len(busy) // _SAMPLE)]
            drift, earlier = float(np.abs(exact_gradient(sample) - gradient[sample]).max(initial=0)), drift
            if drift <= tol / 8 and goal == tol:
                return dual.solution(beta, gradient)
            if drift > tol / 8:
                gradient = exact_gradient(slice(None))
                if drift > min(0.05, earlier / 2):
                    single, supply = False, Stored(np.empty((0, 0)))  # frees the old cache first
                    supply = kernel_rows(kernel, X)
            goal = tol


def _products(A: Matrix, few: Matrix) -> Array:
    return A @ few.T if isinstance(few, np.ndarray) else RowProducts(few, compile=True)(A)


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
        K, steps = supply.block(rows), _STEPS_AT_ONCE
        while steps == min(_STEPS_AT_ONCE, 50 * count) or steps == _STEPS_AT_ONCE:
            steps = kernel_loops.smo(
                K, dual.ridge, beta, gradient, dual.low, dual.high, tol, min(_STEPS_AT_ONCE, 50 * count)
            )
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
        steps = kernel_loops.smo(K, dual.ridge[chosen], own, gradient[chosen], low, high, inner_tol, 20 * _SET_SIZE)
        _account(supply, rows, dual, gradient, chosen, own - beta[chosen])
        beta[chosen] = own
        budget.spend(steps * len(chosen) + count * _SET_SIZE / 4)
        recent = fresh[(beta[fresh] > dual.low[fresh]) & (beta[fresh] < dual.high[fresh])]
        recent = recent[:: -(-len(recent) // (_SET_SIZE // 3)) or 1]
