"""The 1-norm machine's programme on dense data, by an interior point whose steps are matrix products.

HiGHS treats every matrix as sparse, which on a dense one is many times slower. The variables are beta and the pulls
X' beta, as in `linear_programme.py`; the weights and the bias are the multipliers of those equations and of sum(beta).
"""

from collections.abc import Callable, Iterator

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.linear_systems import positive_solver
from clop.numerics.svm.barrier import Bounds, State

_MOST_STEPS = 60  # about twenty are usual
_NEAR, _AS_NEAR_AS_IT_GETS = 1e-5, 1e-14  # complementarity, beside the first: from where vertices are tried, to the end
_DAMPING = 1e-14  # of the diagonal, so that Cholesky succeeds near the optimum
_REPEATED = 1e-9  # of its length: what the others leave of a column that merely repeats them


def vertices(X: Array, y: Array, low: Array, high: Array) -> Iterator[tuple[Array, Array]]:
    """Ever likelier (beta and pulls, weights) for the optimum, within finite bounds on beta and then the pulls."""
    rows, width = X.shape
    bounds, values = Bounds(low, high), (low + high) / 2
    state = State(values, np.zeros(width + 1), slacks := bounds.slacks(values), slacks.mean() / slacks)
    first, tried = state.complementarity, None
    for _ in range(_MOST_STEPS):
        (beta, pulls), weights, bias = np.split(state.beta, [rows]), state.weights[:-1], state.weights[-1]
        of_beta, of_pulls = np.split(bounds.curvature(state), [rows])
        imbalance = np.append(X.T @ beta - pulls, beta.sum())
        newton = (_by_features if width < rows else _by_examples)(X, of_beta, of_pulls, imbalance)
        if newton is None:
            return
        before, state = state, bounds.advance(state, np.append(y - X @ weights - bias, weights), newton)
        if not state.complementarity > _AS_NEAR_AS_IT_GETS * first:
            return
        # A bound holds if its slack falls faster than its multiplier (Tapia's indicator).
        holds = state.slacks / before.slacks < state.multipliers / before.multipliers
        if state.complementarity < _NEAR * first and not np.array_equal(holds, tried or []):
            tried = holds.tolist()
            if vertex := _vertex(X, y, state, bounds.variable[holds], bounds.value[holds]):
                yield vertex


type _Newton = Callable[[Array], tuple[Array, Array]] | None


def _solver(normal: Array) -> Callable[[Array], Array] | None:
    normal.flat[:: len(normal) + 1] *= 1 + _DAMPING
    return positive_solver(normal)


def _by_features(X: Array, of_beta: Array, of_pulls: Array, imbalance: Array) -> _Newton:
    """Newton's step for these curvatures, with beta and the pulls eliminated."""
    roots = np.sqrt(of_beta)
    whitened = np.column_stack([X / roots[:, None], 1 / roots])
    normal = whitened.T @ whitened
    normal.flat[:: len(normal) + 1] += np.append(1 / of_pulls, 0)
    if (solve := _solver(normal)) is None:
        return None

    def step(side: Array) -> tuple[Array, Array]:
        for_beta, for_pulls = side[: len(X)] / roots, side[len(X) :]
        change = solve(whitened.T @ for_beta - np.append(for_pulls / of_pulls, 0) + imbalance)
        return np.append((for_beta - whitened @ change) / roots, (for_pulls + change[:-1]) / of_pulls), change

    return step


def _by_examples(X: Array, of_beta: Array, of_pulls: Array, imbalance: Array) -> _Newton:
    """The same with the pulls and the weights eliminated."""
    stretched = X * np.sqrt(of_pulls)
    normal = stretched @ stretched.T
    normal.flat[:: len(normal) + 1] += of_beta
    if (solve := _solver(normal)) is None:
        return None
    per_bias = solve(np.ones(len(X)))

    def step(side: Array) -> tuple[Array, Array]:
        for_beta, for_pulls = np.split(side, [len(X)])
        beta = solve(for_beta - X @ (of_pulls * imbalance[:-1] - for_pulls))
        bias = (beta.sum() + imbalance[-1]) / per_bias.sum()
        beta -= bias * per_bias
        pulls = X.T @ beta + imbalance[:-1]
        return np.append(beta, pulls), np.append(of_pulls * pulls - for_pulls, bias)

    return step


def _vertex(X: Array, y: Array, state: State, held: Array, at: Array) -> tuple[Array, Array] | None:
    """The exact point at which these variables are held at their bounds: free rows lie on the margin, and features
    whose pull is free have no weight. None if that leaves the weights open, as repeated columns do."""
    from scipy.linalg import solve_triangular

    values, is_held = state.beta.copy(), np.isin(np.arange(len(state.beta)), held)
    values[held] = at
    on_margin, used = np.flatnonzero(~is_held[: len(X)]), np.flatnonzero(is_held[len(X) :])
    if len(on_margin) <= len(used):
        return None
    design = np.column_stack([X[:, used], np.ones(len(X))])
    Q, R = np.linalg.qr(design[on_margin])
    if not (np.abs(R.diagonal()) > _REPEATED * np.linalg.norm(R, axis=0)).all():
        return None
    missing = np.append(values[len(X) + used], 0) - design.T @ values[: len(X)]
    values[on_margin] += Q @ solve_triangular(R, missing, trans=1)
    return values, np.bincount(used, solve_triangular(R, Q.T @ y[on_margin])[:-1], X.shape[1])
