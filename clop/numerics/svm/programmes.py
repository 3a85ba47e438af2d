"""The machines as the lecture states them: quadratic programmes for cvxopt."""

import numpy as np

from clop.numerics.arrays import Array, NumericalError
from clop.numerics.svm.problem import BadlyScaled, Dual, NotSeparable, Solution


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

    One dear slack widens epsilon if no weights reach it.
    """
    import cvxopt

    count = len(K)
    P = np.zeros((count + 1, count + 1))
    P[:count, :count] = K / K.mean()
    slack = -np.ones((count, 1))
    G = np.block([[mixture, slack], [-mixture, slack], [-np.eye(count + 1)]])
    limits = np.concatenate([empirical + epsilon, epsilon - empirical, np.zeros(count + 1)])
    cost, total = np.append(np.zeros(count), 1e3), np.append(np.ones(count), 0.0)[None]
    options = {"show_progress": False, "abstol": 1e-9, "reltol": 1e-9}
    result = cvxopt.solvers.qp(*map(cvxopt.matrix, (P, cost, G, limits, total, 1.0)), options=options)
    if not max(result["gap"], result["primal infeasibility"], result["dual infeasibility"]) < 1e-4:
        raise NumericalError("the quadratic programme did not converge; try another sigma")
    weights = np.array(result["x"]).ravel()[:count]
    weights[weights < 1e-4 / count] = 0
    return weights / weights.sum()
