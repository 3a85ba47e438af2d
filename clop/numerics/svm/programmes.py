"""The machines as the lecture states them: quadratic programmes for cvxopt."""

import numpy as np

from clop.numerics.arrays import Array, NumericalError, best_first
from clop.numerics.svm.problem import BadlyScaled, Dual, NotSeparable, Solution

_FIRST_SET = 120  # examples and limits; cvxopt takes some milliseconds for so many
_DENSITY_TOL, _IDLE = 1e-6, 1e-4  # by how much a condition may fail, and must hold to be left out


def quadratic_programme(K: Array, dual: Dual) -> Solution:
    import cvxopt

    count = len(K)
    H = K + np.diag(dual.ridge)
    unit = min(1 / (H.diagonal().mean() or 1.0), dual.width)  # of beta, so that the programme's numbers are near 1
    above, below = np.flatnonzero(np.isfinite(dual.high)), np.flatnonzero(np.isfinite(dual.low))
    signs = [1.0] * len(above) + [-1.0] * len(below)
    bounds = cvxopt.spmatrix(signs, range(len(signs)), [*above.tolist(), *below.tolist()], (len(signs), count))
    limits = np.concatenate([dual.high[above], -dual.low[below]]) / unit
    failure = NotSeparable if dual.is_hard_margin else BadlyScaled
    try:
        result = cvxopt.solvers.qp(
            *map(cvxopt.matrix, (H * unit, -dual.target)),
            bounds,
            *map(cvxopt.matrix, (limits, np.ones((1, count)), dual.total / unit)),
            options={"show_progress": False, "abstol": 1e-13, "reltol": 1e-13, "feastol": 1e-10, "maxiters": 200},
        )
    except ValueError, ArithmeticError:
        raise failure() from None
    beta = np.array(result["x"]).ravel() * unit
    # An interior point stops just short of its bounds: a variable is at one when its multiplier outweighs its slack.
    at_bound = np.array(result["z"]).ravel() > np.array(result["s"]).ravel()
    for side, bound in ((above[at_bound[: len(above)]], dual.high), (below[at_bound[len(above) :]], dual.low)):
        beta[side] = bound[side]
    solution = dual.solution(beta, dual.target - H @ beta)
    if not solution.gap < 0.1:
        raise failure()
    return solution


def density_weights(K: Array, mixture: Array, empirical: Array, epsilon: float) -> Array:
    """The mixture weights a >= 0, summing to 1, that minimise a'Ka with |mixture a - empirical| <= epsilon.

    Few weights are positive and few limits bind, so the programme is solved on some of each, and grown by those that
    its solution shows to be missing.
    """
    count, K = len(K), K / K.mean()
    examples = limits = np.unique(np.linspace(0, count - 1, _FIRST_SET).astype(np.intp))
    has_left = np.zeros((2, count), dtype=bool)
    while True:
        own, slack, pressures, level = _smoothest(
            K[np.ix_(examples, examples)], mixture[np.ix_(limits, examples)], empirical[limits], epsilon
        )
        weights, pressure = np.bincount(examples, own, count), np.bincount(limits, pressures, count)
        gains = -(K @ weights + pressure @ mixture + level)
        excess = np.abs(mixture @ weights - empirical) - epsilon - slack
        more_examples, more_limits = _with_worst(examples, gains), _with_worst(limits, excess)
        if len(more_examples) + len(more_limits) == len(examples) + len(limits):
            weights[weights < 1e-4 / count] = 0
            return weights / weights.sum()
        examples = _without_idle(more_examples, gains < -_IDLE, has_left[0])
        limits = _without_idle(more_limits, excess < -epsilon / 10 - _IDLE, has_left[1])


def _with_worst(chosen: Array, violations: Array) -> Array:
    """Half as many again at most, so that all rounds cost little more than the last."""
    others = np.setdiff1d(np.flatnonzero(violations > _DENSITY_TOL), chosen)
    return np.union1d(chosen, others[best_first(violations[others], max(len(chosen), _FIRST_SET) // 2)])


def _without_idle(chosen: Array, is_idle: Array, has_left: Array) -> Array:
    """Each may leave once only, so that the rounds end."""
    leaves = (is_idle & ~has_left)[chosen]
    has_left[chosen[leaves]] = True
    return chosen[~leaves]


def _smoothest(K: Array, mixture: Array, empirical: Array, epsilon: float) -> tuple[Array, float, Array, float]:
    """The weights; a dear slack that widens epsilon if none reach it; and the multipliers of the limits and the sum."""
    import cvxopt

    limits, count = mixture.shape
    P, slack = np.pad(K, (0, 1)), -np.ones((limits, 1))
    G = np.block([[mixture, slack], [-mixture, slack], [-np.eye(count + 1)]])
    bounds = np.concatenate([empirical + epsilon, epsilon - empirical, np.zeros(count + 1)])
    cost, total = np.append(np.zeros(count), 1e3), np.append(np.ones(count), 0.0)[None]
    options = {"show_progress": False, "abstol": 1e-9, "reltol": 1e-9}
    result = cvxopt.solvers.qp(*map(cvxopt.matrix, (P, cost, G, bounds, total, 1.0)), options=options)
    if not max(result["gap"], result["primal infeasibility"], result["dual infeasibility"]) < 1e-4:
        raise NumericalError("the quadratic programme did not converge; try another sigma")
    x, z = (np.array(result[name]).ravel() for name in "xz")
    return x[:count], x[count], z[:limits] - z[limits : 2 * limits], result["y"][0]
