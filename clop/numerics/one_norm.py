"""The squared or logistic loss with a 1-norm penalty: coordinate descent on a growing set of features."""

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, NumericalError, best_first, by_column, scale_rows, take_columns
from clop.numerics.linear_systems import solve_positive
from clop.numerics.logistic import local_squares, logistic_loss
from clop.numerics.products import gram


def emptying_penalty(X: Matrix, y: Array, weights: Array) -> float:
    """The least penalty at which every weight is 0."""
    return float(np.abs(X.T @ (weights * (y - np.average(y, weights=weights)))).max())


def minimise_one_norm(
    X: Matrix, y: Array, weights: Array, penalty: float, tol: float, logistic: bool
) -> tuple[Array, float]:
    """The weights and bias. For the logistic loss y is 0 or 1. Optimality holds to tol times the penalty."""
    mean = float(np.average(y, weights=weights))
    w, bias = np.zeros(X.shape[1]), float(np.log(mean / (1 - mean))) if logistic else mean
    columns, values = by_column(X), np.full(len(y), bias)

    def objective(values: Array, w: Array) -> float:
        return logistic_loss(values, y, weights) + penalty * np.abs(w).sum()

    for _ in range(500):
        target, stiffness = local_squares(values, y, weights) if logistic else (y, weights)
        pull = stiffness * (target - values)
        gradient = X.T @ (pull - stiffness * (pull.sum() / stiffness.sum()))
        violation = np.where(w != 0, np.abs(gradient - penalty * np.sign(w)), np.abs(gradient) - penalty)
        if (worst := max(violation.max(), abs(pull.sum()))) <= tol * penalty:
            return w, bias
        active = np.flatnonzero(w)
        newcomers = np.flatnonzero((violation > 0) & (w == 0))
        chosen = np.sort(np.append(active, newcomers[best_first(violation[newcomers], max(32, len(active)))]))
        part = take_columns(columns, chosen)
        centre = part.T @ stiffness / stiffness.sum()
        if sparse.issparse(part):
            G = gram(sparse.csr_array(scale_rows(part.tocsr(), np.sqrt(stiffness)).T)) - stiffness.sum() * np.outer(
                centre, centre
            )
        else:
            G = gram(scale_rows(part - centre, np.sqrt(stiffness)).T)
        rough = logistic or len(newcomers) > 0
        step = (
            _descend(G, gradient[chosen], w[chosen], penalty, max(tol * penalty / 4, 0.02 * worst * rough)) - w[chosen]
        )
        bias_step = pull.sum() / stiffness.sum() - centre @ step
        change, length = part @ step + bias_step, 1.0
        if logistic:
            before = objective(values, w[chosen]) * (1 + 1e-13)
            while length > 1e-9 and objective(values + length * change, w[chosen] + length * step) > before:
                length /= 2
        w[chosen] += length * step
        bias, values = bias + length * bias_step, values + length * change
    raise NumericalError("the solver did not converge; put standardize first, or raise shrinkage or tol")


def _descend(G: Array, gradient: Array, w: Array, penalty: float, tol: float) -> Array:
    from clop.numerics.linear_loops import lasso_sweeps

    for _ in range(20):
        if lasso_sweeps(G, gradient, w, penalty, tol, 40):
            break
        # Correlated features make the sweeps crawl: solve for the current signs, and go as far as they hold.
        on = np.flatnonzero(w)
        system = G[np.ix_(on, on)] + np.diag(1e-11 * G[on, on])
        try:
            step = solve_positive(system, gradient[on] - penalty * np.sign(w[on]))[0] if len(on) else np.zeros(0)
        except np.linalg.LinAlgError:
            continue
        crossing = step * w[on] < 0
        step *= min(1.0, (-w[on][crossing] / step[crossing]).min(initial=1.0))
        w[on] += step
        gradient -= step @ G[on]
    return w
