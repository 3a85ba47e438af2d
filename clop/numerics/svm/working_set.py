"""Decomposition: compiled SMO on a few hundred variables at a time, with the gradient updated by matrix products."""

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, blocks, squared_row_norms, stored, with_values
from clop.numerics.kernels import Kernel, require_finite
from clop.numerics.products import RowProducts
from clop.numerics.svm.kernel_rows import KernelRows, Stored, kernel_rows, rows_from_differences, suits_storing
from clop.numerics.svm.problem import Dual, Solution, TooSlow
from clop.numerics.svm.smo import smo
from clop.numerics.threads import own_threads, spread
from clop.numerics.tuning import COMPILE_ABOVE

_SET_SIZE = 384
_WHOLE_BELOW = 1200  # variables that SMO takes all at once
_WHOLE_AT_FIRST = 2500  # of a stored matrix; most such problems are solved before working sets would pay
_SWEEPS_AT_ONCE = 6  # steps per variable, so that Ctrl-C is heard and a long solve gets compiled
_BAND = 256  # rows of a tile of kernel values that stays in cache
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
        # A fine answer costs all kernel values in double precision anyway, so a stored matrix may as well begin so.
        may_be_single = tol >= _SINGLE_GAP / 10 or not suits_storing(laid)
        if may_be_single and all(_SINGLE_RANGE[0] < value < _SINGLE_RANGE[1] for value in (norms.max(), peak)):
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
        if isinstance(some, slice):
            values = _expand_on_itself(kernel, X, norms, coef)[rows]
        else:
            values = coef @ kernel.from_products(_products(X, X[rows[some]]), norms, norms[rows[some]])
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


def _expand_on_itself(kernel: Kernel, X: Matrix, norms: Array, coef: Array) -> Array:
    """K coef. Among dense support vectors, each kernel value serves both of its rows."""
    used, others, values = np.flatnonzero(coef), np.flatnonzero(coef == 0), np.zeros(len(coef))
    vectors, sizes, weights = X[used], norms[used], coef[used]
    if sparse.issparse(X) or not len(used):
        return kernel.expand_prepared(X, norms, vectors, sizes, weights)
    values[others] = kernel.expand_prepared(X[others], norms[others], vectors, sizes, weights)
    bands = list(blocks(len(used), 1, _BAND))

    def from_band(place: int) -> Array:
        own, sums = bands[place], np.zeros(len(used))
        for other in bands[place:]:
            K = kernel.from_products(vectors[own] @ vectors[other].T, sizes[own], sizes[other], compile=True)
            sums[other] += weights[own] @ K
            if other is not own:
                sums[own] += K @ weights[other]
        return sums

    values[used] = sum(spread(from_band, range(len(bands)), len(used) ** 2 * (1 + X.shape[1] / 40)))
    return values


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


def _largest(values: Array, above: float, count: int) -> Array:
    """Where they are. Near the end few offend at all, and a partition of the many equal others is slow."""
    some = np.flatnonzero(values > above)
    some = some if len(some) > count else np.arange(len(values))
    return some[np.argpartition(values[some], -count)[-count:]]


def _optimise(
    supply: KernelRows, rows: Array, dual: Dual, beta: Array, gradient: Array, tol: float, budget: _Budget
) -> None:
    """Bring the optimality gap down to tol, changing beta and gradient in place."""
    count = len(beta)
    if count <= _WHOLE_BELOW or (isinstance(supply, Stored) and count <= _WHOLE_AT_FIRST):
        K, at_once = supply.block(rows), _SWEEPS_AT_ONCE * count
        while True:
            steps = smo(K, dual.ridge, beta, gradient, dual.low, dual.high, tol, at_once)
            budget.spend(steps * (count + 100))
            if steps < at_once:
                return
            if count > _WHOLE_BELOW:
                break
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
        is_chosen = np.zeros(count, dtype=bool)
        is_chosen[_largest(rising, floor, half)] = is_chosen[_largest(-falling, -top, half)] = True
        fresh, is_chosen[recent] = np.flatnonzero(is_chosen), True
        chosen = np.flatnonzero(is_chosen)
        own, low, high = beta[chosen], dual.low[chosen], dual.high[chosen]
        K, inner_tol = supply.block(rows[chosen]), max(0.9 * tol, 0.1 * gap)
        steps = smo(K, dual.ridge[chosen], own, gradient[chosen], low, high, inner_tol, 20 * _SET_SIZE)
        _account(supply, rows, dual, gradient, chosen, own - beta[chosen])
        beta[chosen] = own
        budget.spend(steps * len(chosen) + count * _SET_SIZE / 4)
        recent = fresh[(beta[fresh] > dual.low[fresh]) & (beta[fresh] < dual.high[fresh])]
        recent = recent[:: -(-len(recent) // (_SET_SIZE // 3)) or 1]
