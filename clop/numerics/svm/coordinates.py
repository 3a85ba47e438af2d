"""Dual coordinate descent for a linear kernel on sparse rows. The bias is the multiplier of sum(beta) = 0."""

import numpy as np

from clop.numerics.arrays import Matrix, squared_row_norms
from clop.numerics.linear_loops import dual_sweep
from clop.numerics.svm.problem import Dual, Solution

_MOST_PASSES = 150  # over all rows; well-conditioned problems need a few dozen, and the others are Newton's


def solve(X: Matrix, dual: Dual, tol: float, start: Solution | None) -> Solution:
    """The solution, or the point reached if it is converging slowly: see its gap."""
    count, norms, random = len(dual.target), squared_row_norms(X), np.random.default_rng(0)
    beta = np.zeros(count) if start is None else np.clip(start.beta, dual.low, dual.high)
    state = np.column_stack([beta, dual.target, dual.low, dual.high, dual.ridge, norms])
    w = np.zeros(X.shape[1]) if start is None else X.T @ beta
    shared, stiffness = np.array([0.0 if start is None else start.bias, beta.sum(), np.inf]), 0.05 * norms.mean() or 1.0
    rows, work, goal, recheck = np.arange(count), 0.0, tol / 2, 0.1
    while True:
        random.shuffle(rows)
        rows = rows[: dual_sweep(X.indptr, X.indices, X.data, rows, state, w, shared, stiffness)]
        work += (len(rows) + 200) / (count + 200)
        if shared[2] > max(goal, recheck) and work < _MOST_PASSES:
            continue
        beta = state[:, 0].copy()
        free = (beta > dual.low) & (beta < dual.high)
        if shared[2] <= goal and free.any():  # what is left of sum(beta) goes to the variable with most room
            roomiest = np.argmax(np.minimum(beta - dual.low, dual.high - beta))
            beta[roomiest] = np.clip(beta[roomiest] - beta.sum(), dual.low[roomiest], dual.high[roomiest])
        weights = X.T @ beta if shared[2] <= goal else w
        gradient = dual.target - X @ weights - dual.ridge * beta
        solution = dual.solution(beta, gradient)._replace(weights=weights)
        feasible = abs(beta.sum()) <= 1e-10 * np.abs(beta).sum()
        if (solution.gap <= tol and feasible) or work >= _MOST_PASSES:
            return solution if feasible else solution._replace(gap=np.inf)
        # Rows that were set aside come back unless they are still well clear.
        pull, margin = gradient - shared[0], 2 * shared[2]
        rows = np.flatnonzero(free | np.where(beta == dual.low, pull > -margin, pull < margin))
        goal, recheck, work = goal / 2 if shared[2] <= goal else goal, shared[2] / 10, work + 1
