"""Following the dual's optimum while features leave a linear kernel one at a time.

Few variables reach or leave a bound between rounds. So the inverse of the free variables' system is kept, and changed
by one outer product for each of them and for the feature. It only steers the steps: the gradient is the kernel's own.
"""

import numpy as np

from clop.numerics.arrays import EPS, Array
from clop.numerics.compiling import as_column, each, greatest, helper, on_demand, where
from clop.numerics.svm.routes import NearbyProblems, per_example

# Both are shares of the mean k(x, x). Neither moves the optimum.
_DAMPING = 1e-6  # with fewer features than free variables the system is singular; less would be lost in the updates
_OFFSET = 0.1  # centred features leave the kernel singular along a constant, which sum(beta) = 0 rules out anyway
_STEPS_PER_VARIABLE = 4


class ActiveSet:
    def __init__(self, problems: NearbyProblems) -> None:
        self.problems, self.is_followed = problems, False

    def solve(self, K: Array, lost: Array | None) -> Array:
        """Each example's coefficient. K is the last kernel less the outer product of `lost`, if that is given."""
        problems, dual = self.problems, self.problems.dual
        own = K if dual.rows is None else K[np.ix_(dual.rows, dual.rows)]
        lost = lost if lost is None or dual.rows is None else lost[dual.rows]
        if not (self.is_followed and lost is not None and self._follows(own, lost)):
            self.is_followed = bool(problems.beta.any()) and self._starts_anew(own)
        return per_example(dual, problems.beta) if self.is_followed else problems.solve(K)[0]

    def _starts_anew(self, K: Array) -> bool:
        dual, beta, scale = self.problems.dual, self.problems.beta, float(K.trace()) / len(K) or 1.0
        self.rounding = EPS * K.diagonal().max()  # per unit of |beta|: a bound on `kernel_rounding`, as K only shrinks
        self.is_free = (beta > dual.low) & (beta < dual.high)
        self.offset, self.extra = _OFFSET * scale, dual.ridge + _DAMPING * scale
        free, self.inverse = np.ix_(self.is_free, self.is_free), np.zeros(K.shape)
        self.inverse[free] = np.linalg.inv(K[free] + self.offset + np.diag(self.extra[self.is_free]))
        return self._follows(K, np.zeros(len(K)))

    def _follows(self, K: Array, lost: Array) -> bool:
        problems, dual, beta = self.problems, self.problems.dual, self.problems.beta.copy()
        system = self.inverse, self.is_free, self.offset, self.extra
        if not _settle(K, lost, beta, problems.target, dual.ridge, dual.low, dual.high, problems.tol, *system):
            return False
        if not self.rounding * (beta @ beta) ** 0.5 <= problems.tol:
            return False
        problems.beta = beta
        return True


@on_demand(lambda A, *_: 2 * A.size)
def add_outer(A: Array, values: Array, factor: float) -> None:
    scaled = factor * values
    for i in each(len(A)):
        own = as_column(values[i])
        for j in each(len(A)):
            A[i, j] += own * scaled[j]


@on_demand(lambda K, *_: 20 * K.size)
def _settle(
    K: Array,
    lost: Array,
    beta: Array,
    target: Array,
    ridge: Array,
    low: Array,
    high: Array,
    tol: float,
    inverse: Array,
    is_free: Array,
    offset: float,
    extra: Array,
) -> bool:
    """Whether beta has been brought to the optimum. `inverse` is 0 outside the free variables."""
    count, image = len(beta), inverse @ lost
    add_outer(inverse, image, 1 / (1 - image @ lost))
    gradient, ones, room = K @ beta, np.ones(count), np.empty(count)
    rising, falling = np.empty(count), np.empty(count)
    for k in each(count):
        gradient[k] = target[k] - gradient[k] - ridge[k] * beta[k]
    for _ in range(_STEPS_PER_VARIABLE * count):
        top = depth = -np.inf
        for k in each(count):
            top = greatest(top, where(is_free[k], gradient[k], -np.inf))
            depth = greatest(depth, where(is_free[k], -gradient[k], -np.inf))
        bias = (top - depth) / 2  # NaN if no variable is free
        if top + depth <= tol / 4:
            for k in each(count):
                rising[k] = where(beta[k] < high[k], gradient[k], -np.inf)
                falling[k] = where(beta[k] > low[k], -gradient[k], -np.inf)
            i, j = rising.argmax(), falling.argmax()
            if rising[i] + falling[j] <= tol:
                return True
            worst = j if falling[j] + bias > rising[i] - bias else i
            _release(inverse, K[worst] + offset, worst, extra[worst])
            is_free[worst] = True
            continue
        pull = gradient - bias
        step, per_bias = inverse @ pull, inverse @ ones
        shift = (step @ ones) / (per_bias @ ones)
        for k in each(count):
            step[k] -= shift * per_bias[k]
            room[k] = where(step[k] == 0, np.inf, (where(step[k] > 0, high[k], low[k]) - beta[k]) / step[k])
        change = K @ step
        for k in each(count):
            change[k] += ridge[k] * step[k]
        first, slope, bend = room.argmin(), pull @ step, step @ change
        length = min(slope / bend if bend > 0 else np.inf, room[first])
        if not (slope > 0 and length < np.inf):
            break
        for k in each(count):
            beta[k] = np.minimum(np.maximum(beta[k] + length * step[k], low[k]), high[k])
            gradient[k] -= length * change[k]
        if length == room[first]:
            beta[first], is_free[first] = high[first] if step[first] > 0 else low[first], False
            _hold(inverse, first)
    return False


@helper
def _release(inverse: Array, row: Array, variable: int, extra: float) -> None:
    image = inverse @ row
    pivot = max(row[variable] - image @ row, 0.0) + extra
    image[variable] = -1
    add_outer(inverse, image, 1 / pivot)


@helper
def _hold(inverse: Array, variable: int) -> None:
    add_outer(inverse, inverse[variable].copy(), -1 / inverse[variable, variable])
    for k in each(len(inverse)):
        inverse[variable, k] = inverse[k, variable] = 0.0
