"""The 1-norm machine, on its dual: maximise y'beta with beta in its box, sum(beta) = 0 and |X' beta| <= 1.

The dual has a constraint per feature rather than per example, and the weights are those constraints' multipliers.
Large dense ones go to `dense_programme.py` first, and HiGHS solves all that is left.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, entry_owners, with_values
from clop.numerics.centring import about, far_centre
from clop.numerics.products import worth_densifying
from clop.numerics.svm import dense_programme
from clop.numerics.svm.problem import BadlyScaled, Dual, NotSeparable
from clop.numerics.tuning import DENSE_PROGRAMME_CELLS, SIMPLEX_UP_TO

_TOL = 1e-6  # of the optimality conditions, as for the other machines
_HIGHS_TOL = 1e-9  # its own default of 1e-7 leaves too little to spare for that
_LARGEST_ENTRY = 1e7  # of a scaled column: HiGHS drops entries below 1e-9 and refuses those above 1e15
_STEPS_PER_VARIABLE = 100  # a few are usual; the limit only ends cycling
_UNBOUNDED = 3  # linprog's status


def one_norm_machine(X: Matrix, y: Array, costs: Array) -> tuple[Array, float]:
    """The weights and bias that minimise |w|_1 + sum_i costs_i max(0, 1 - y_i f(x_i))."""
    dual = Dual(y, np.where(y > 0, 0.0, -costs), np.where(y > 0, costs, 0.0), np.zeros(len(y)))
    centre = far_centre(X)
    weights, columns = np.zeros(X.shape[1]), sparse.csc_array(about(X, centre), copy=True)
    columns.eliminate_zeros()
    useful = np.flatnonzero(_can_reach_one(columns, y, costs))
    weights[useful], bias = _checked_optimum(columns[:, useful], dual)
    return weights, bias if centre is None else bias - float(centre @ weights)


def _can_reach_one(X: Matrix, y: Array, costs: Array) -> Array:
    """Which columns' constraints can bind. The others, such as most rare words, never get a weight."""
    owners, pushes = entry_owners(X), X.data * (y * costs)[X.indices]
    up, down = (np.bincount(owners, np.maximum(side, 0), X.shape[1]) for side in (pushes, -pushes))
    return np.maximum(up, down) > 1


def _checked_optimum(X: Matrix, dual: Dual) -> tuple[Array, float]:
    """HiGHS has absolute tolerances, so it is given beta and each column in units that bring them near 1."""
    scales = _typical_sizes(X)
    unit = dual.width if np.isfinite(dual.width) else 1 / np.median(scales) if len(scales) else 1.0
    scaled = with_values(X, X.data / scales[entry_owners(X)])

    def checked(values: Array, scaled_weights: Array, bounds: Array) -> tuple[Array, float | None]:
        """The weights, and the bias if they are optimal."""
        own, (low, high) = values[: X.shape[0]], bounds[: X.shape[0]].T
        beta = np.select([own <= low, own >= high], [dual.low, dual.high], own * unit)
        # A weight that moves no output is rounding, and must not select its feature.
        is_noise = np.abs(scaled_weights) * np.maximum.reduceat(np.abs(scaled.data), X.indptr[:-1]) < _HIGHS_TOL / 10
        weights = np.where(is_noise, 0.0, scaled_weights / scales)
        solution = dual.solution(beta, dual.target - X @ weights)
        return weights, solution.bias if dual.is_solved_by(solution, _TOL) and _balances(X, beta, weights) else None

    bounds = _bounds(dual, scales, unit)
    if _suits_products(X) and np.isfinite(bounds).all():
        with np.errstate(all="ignore"):
            for vertex in dense_programme.vertices(scaled.toarray(), dual.target, *bounds.T):
                weights, bias = checked(*vertex, bounds)
                if bias is not None:
                    return weights, bias
    # Its interior point ends at a vertex too, so the weights are as sparse either way.
    first = "highs-ds" if X.shape[1] <= SIMPLEX_UP_TO else "highs-ipm"
    for method in (first, "highs-ipm", "highs-ds"):
        if found := _by_highs(scaled, dual, bounds := _bounds(dual, scales, unit), method):
            weights, bias = checked(*found, bounds)
            if bias is not None:
                return weights, bias
            # Where the classes are separated, beta stays far inside its box, and sum |beta| = |w|_1.
            unit = min(float(np.abs(weights).sum()) or unit, dual.width)
    raise BadlyScaled


def _suits_products(X: Matrix) -> bool:
    return worth_densifying(X) and X.nnz > DENSE_PROGRAMME_CELLS


def _bounds(dual: Dual, scales: Array, unit: float) -> Array:
    """[variable, (low, high)] for beta and then X' beta, in their units."""
    with np.errstate(over="ignore"):
        reach = 1 / scales / unit
        return np.column_stack([np.append(dual.low / unit, -reach), np.append(dual.high / unit, reach)])


def _typical_sizes(X: Matrix) -> Array:
    """The geometric mean of each column's entries, which a few far ones hardly move."""
    sizes, starts = np.abs(X.data), X.indptr[:-1]
    typical = np.exp(np.add.reduceat(np.log(sizes), starts) / np.diff(X.indptr))
    return np.maximum(typical, np.maximum.reduceat(sizes, starts) / _LARGEST_ENTRY)


def _balances(X: Matrix, beta: Array, weights: Array) -> bool:
    """Whether beta sums to 0 and X' beta is a subgradient of |w|_1, up to the rounding of those sums."""
    pull, terms = X.T @ beta, abs(X).T @ np.abs(beta)
    missed = np.abs(pull - np.where(weights == 0, np.clip(pull, -1, 1), np.sign(weights)))
    return bool((missed <= _TOL + _HIGHS_TOL * terms).all() and abs(beta.sum()) <= _TOL * np.abs(beta).sum())


def _by_highs(scaled: Matrix, dual: Dual, bounds: Array, method: str) -> tuple[Array, Array] | None:
    """The variables and the weights, in their units; None if it fails."""
    from scipy.optimize import linprog

    count, width = scaled.shape
    constraints = sparse.block_array([[scaled.T, -sparse.eye_array(width)], [np.ones((1, count)), None]])
    options = {
        "presolve": False,
        "primal_feasibility_tolerance": _HIGHS_TOL,
        "dual_feasibility_tolerance": _HIGHS_TOL,
        "maxiter": _STEPS_PER_VARIABLE * (count + width),
    }
    settings = {"bounds": bounds, "method": method, "options": options}
    objective = np.append(-dual.target, np.zeros(width))
    result = _interruptibly(lambda: linprog(objective, A_eq=constraints, b_eq=np.zeros(width + 1), **settings))
    if dual.is_hard_margin and result.status == _UNBOUNDED:
        raise NotSeparable
    return (result.x, -(result.lower.marginals + result.upper.marginals)[count:]) if result.success else None


def _interruptibly(job: Callable[[], Any]) -> Any:
    """HiGHS never looks for signals, so it runs on a thread of its own, which Ctrl-C leaves behind to run out."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not future.done():
        wait([future], timeout=0.1)  # on Windows, a wait without a limit is deaf to Ctrl-C
    return future.result()
