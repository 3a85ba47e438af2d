"""Dual coordinate descent for a linear kernel on sparse rows. The bias is the multiplier of sum(beta) = 0."""

from dataclasses import replace

import numpy as np

from clop.numerics.arrays import Array, Matrix, column_range, scale_columns, squared_row_norms
from clop.numerics.linear_loops import dual_sweep
from clop.numerics.svm.checks import weights_match
from clop.numerics.svm.problem import Dual, Solution

# Work is counted in passes over all rows.
_PLAIN_PASSES = 30  # about what a well-conditioned problem needs; after that, momentum is worth its cost
_PASSES = (150, 6000)  # the least and the most that are allowed before Newton takes over
_PASSES_PER_CHECK = 40.0
_SWEEPS_PER_LEAP = 3
# In multiples of the typical entry: word counts stay below the first, and a narrowed column reaches the second.
_WIDE, _NARROWED = 300, 4
_MOST_ROUNDS = 12  # of the proximal method; three or four are usual


def solve(X: Matrix, dual: Dual, tol: float, start: Solution | None) -> Solution:
    """The solution, or the point reached if it is converging slowly: see its gap.

    One wide column, such as a timestamp beside word counts, would make all rows nearly parallel. So it is narrowed.
    That penalises its weight more, and the proximal method undoes it: each round penalises only the change.
    """
    shrinks = _narrowing_factors(X)
    if shrinks is None:
        return _descend(X, dual, tol, start)
    narrowed, carried = scale_columns(X, shrinks), np.zeros(X.shape[1])
    for _ in range(_MOST_ROUNDS):
        carried_values = X @ carried
        start = _descend(narrowed, replace(dual, target=dual.target - carried_values), tol, start)
        weights = carried + shrinks * start.weights
        solution = start._replace(weights=weights, values=start.values + carried_values)
        if start.gap > tol or weights_match(X, start.beta, weights, tol / 10, tol):
            return solution
        carried = weights * (1 - shrinks**2)
    return solution._replace(gap=np.inf)


def _narrowing_factors(X: Matrix) -> Array | None:
    """For each column, 1 or what narrows it; None if no column is wide."""
    typical = np.median(np.abs(X.data[:: max(1, X.nnz // 1000)])) if X.nnz else 0.0
    if not typical or max(X.data.max(), -X.data.min()) <= _WIDE * typical:
        return None
    largest = np.abs(column_range(X)).max(axis=0)
    return np.where(largest > _WIDE * typical, _NARROWED * typical / np.maximum(largest, typical), 1.0)


def _descend(X: Matrix, dual: Dual, tol: float, start: Solution | None) -> Solution:
    count, norms, random = len(dual.target), squared_row_norms(X), np.random.default_rng(0)
    beta = np.zeros(count) if start is None else np.clip(start.beta, dual.low, dual.high)
    state = np.column_stack([beta, dual.target, dual.low, dual.high, dual.ridge, norms])
    w = np.zeros(X.shape[1]) if start is None else X.T @ beta
    shared, stiffness = np.array([0.0 if start is None else start.bias, beta.sum(), np.inf]), 0.05 * norms.mean() or 1.0
    most_work = np.clip(min(X.shape) ** 3 / (10 * X.nnz + 1), *_PASSES)  # roughly what Newton's factorisations cost
    rows, work, goal, recheck, next_check = np.arange(count), 0.0, tol / 2, 0.1, _PASSES_PER_CHECK
    momentum = None
    while True:
        if work > _PLAIN_PASSES:
            momentum = momentum or _Momentum(X, dual)
            state[:, 0] = momentum.leap(state[:, 0].copy(), w, shared[0])
            shared[1] = state[:, 0].sum()
        for _ in range(_SWEEPS_PER_LEAP if momentum else 1):
            random.shuffle(rows)
            rows = rows[: dual_sweep(X.indptr, X.indices, X.data, rows, state, w, shared, stiffness)]
            work += (len(rows) + 200) / (count + 200)
        if shared[2] > max(goal, recheck) and work < next_check:
            continue
        beta = state[:, 0].copy()
        free = (beta > dual.low) & (beta < dual.high)
        if shared[2] <= goal and free.any():  # what is left of sum(beta) goes to the variable with most room
            roomiest = np.argmax(np.minimum(beta - dual.low, dual.high - beta))
            beta[roomiest] = np.clip(beta[roomiest] - beta.sum(), dual.low[roomiest], dual.high[roomiest])
        weights = X.T @ beta if shared[2] <= goal else w
        gradient = dual.target - X @ weights - dual.ridge * beta
        solution = dual.solution(beta, gradient)._replace(weights=weights)
        is_checked = shared[2] <= goal and abs(beta.sum()) <= 1e-10 * np.abs(beta).sum()
        if (solution.gap <= tol and is_checked) or work >= most_work:
            return solution if is_checked else solution._replace(gap=np.inf)
        # Rows that were set aside come back unless they are still well clear.
        pull, margin = gradient - shared[0], 2 * shared[2]
        rows = np.flatnonzero(free | np.where(beta == dual.low, pull > -margin, pull < margin))
        goal, recheck = goal / 2 if shared[2] <= goal else goal, shared[2] / 10
        work, next_check = work + 1, work + _PASSES_PER_CHECK


class _Momentum:
    """Nesterov's extrapolation between sweeps, begun anew when the objective rises (O'Donoghue and Candes 2015).

    Raw counts with a small ridge need tens of thousands of plain passes, and about the root of that with momentum.
    """

    def __init__(self, X: Matrix, dual: Dual) -> None:
        self.columns, self.dual = X.T, dual
        self.previous, self.objective, self.age = np.zeros(X.shape[0]), np.inf, 0
        fingerprints = X @ np.random.default_rng(0).random(X.shape[1])
        _, originals, counts = np.unique(fingerprints, return_inverse=True, return_counts=True)
        self.copies = np.flatnonzero((counts[originals] > 1) & (dual.ridge > 0))
        self.originals = originals[self.copies]

    def leap(self, beta: Array, w: Array, bias: float) -> Array:
        """The beta from which to sweep next; w is moved to match."""
        dual = self.dual
        objective = np.einsum("i,i", w, w) / 2 + np.einsum("i,i", beta, dual.ridge * beta / 2 - dual.target)
        if objective + bias * (beta.sum() - self.previous.sum()) > self.objective:
            self.age = 0
        beta_before = beta.copy()
        self._settle_copies(beta)
        ahead = np.clip(beta + self.age / (self.age + 3) * (beta - self.previous), dual.low, dual.high)
        self.previous, self.objective, self.age = beta, objective, self.age + 1
        w += self.columns @ (ahead - beta_before)
        return ahead

    def _settle_copies(self, beta: Array) -> None:
        """Share out the beta of identical rows as the optimum does, which sweeps would do only at the ridge's pace.

        Their sum stays, and so does w. Rows whose shares would leave the box are left to the sweeps.
        """
        dual, is_used = self.dual, beta[self.copies] != 0
        rows, group = self.copies[is_used], self.originals[is_used]
        target, stiffness = dual.target[rows], 1 / dual.ridge[rows]
        output = np.bincount(group, stiffness * target - beta[rows])[group] / np.bincount(group, stiffness)[group]
        shares = stiffness * (target - output)
        fits = np.bincount(group, (shares < dual.low[rows]) | (shares > dual.high[rows]))[group] == 0
        beta[rows[fits]] = shares[fits]
