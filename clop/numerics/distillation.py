"""The distilled conditional randomisation test (Liu et al. 2022), in its form without resampling.

The lasso's penalty follows its own residuals (Sun and Zhang 2012), and is found anew without each tested feature. So
nothing that a feature is tested against has seen that feature.
"""

import numpy as np

from clop.numerics.arrays import Array, ratio
from clop.numerics.linear_systems import positive_solver
from clop.numerics.one_norm import OneNormProblem
from clop.numerics.paths import Path

_EXAMPLES_PER_ENTRANT, _FEATURES_PER_ENTRANT = 10, 4  # of the useless features that the penalty lets in
_SETTLED = 0.01  # the relative change of the penalty at which it stands
_LEAST_PENALTY = 1e-4  # of the first; a target without noise would drive it to 0
_TOL = 1e-4
_NOTHING_LEFT = 1e-18  # of the squares of y: a residual that is only rounding
_REPEATED = 1e-6  # of its squares: what the others leave of a column that nearly repeats them


def distilled_z(X: Array, y: Array, unexplained: Array, curves: Array, freedom: int) -> Array:
    """Each feature's z, or 0 outside the lasso. X and y are centred, with mean square 1.

    `unexplained` holds, in any unit, what the other features cannot predict of each. The `curves` are further columns
    to fit y with, and are not tested. Fitted once beside a feature, they would shrink its noise and not its effect.
    """
    (rows, width), X = X.shape, np.hstack([X, curves]) if curves.size else X
    whole, z = scaled_lasso(X, y, freedom), np.zeros(width)
    for j in np.flatnonzero(whole.w[:width]).tolist():
        without = whole.without(j)
        _settle(without, freedom)
        others = X[:, without.w != 0]
        # The lasso leaves a part of the others in its residual, which a flaw of the covariance could match.
        left = y - others @ _least_squares(others, y) if others.shape[1] < freedom // 2 else y - without.values
        if left @ left < _NOTHING_LEFT * rows:  # the others fit y exactly, and z would be that of the rounding
            continue
        products, own = left * unexplained[:, j], unexplained[:, j]
        if_normal, as_seen = (own @ own) * (left @ left), rows * products.var() * rows
        z[j] = ratio(np.abs(products.sum()), np.sqrt(max(if_normal, as_seen) / freedom)) * np.sign(products.sum())
    return z


def _least_squares(X: Array, y: Array) -> Array:
    squares = X.T @ X
    solve = positive_solver(squares, _REPEATED * squares.diagonal()) if X.size else None
    return solve(X.T @ y) if solve else np.linalg.lstsq(X, y)[0]


def scaled_lasso(X: Array, y: Array, freedom: int) -> OneNormProblem:
    problem = OneNormProblem(X, y, np.ones(len(y)), logistic=False)
    _settle(problem, freedom)
    return problem


def _settle(problem: OneNormProblem, freedom: int) -> None:
    """Solves at a penalty that is in proportion to the length of the residual."""
    from scipy.special import ndtri

    rows, width = problem.X.shape
    entrants = min(freedom / _EXAMPLES_PER_ENTRANT, width / _FEATURES_PER_ENTRANT)
    threshold = -ndtri(entrants / (2 * width)) * (rows / freedom) ** 0.5
    path, penalty, least = Path(problem, _TOL), np.inf, _LEAST_PENALTY * threshold * np.linalg.norm(problem.y)
    while abs((wanted := max(threshold * np.linalg.norm(problem.y - problem.values), least)) / penalty - 1) > _SETTLED:
        path.advance(np.array([penalty := wanted]))
