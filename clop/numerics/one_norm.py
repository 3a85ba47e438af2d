"""The squared or logistic loss with a 1-norm penalty: coordinate descent on a growing set of features.

The features in that set are scaled to unit length, and their penalties with them, so no step depends on their units.
"""

import numpy as np
from scipy import linalg, sparse

from clop.numerics.arrays import (
    EPS,
    Array,
    Matrix,
    NumericalError,
    best_first,
    by_column,
    dense,
    scale_columns,
    scale_rows,
    take_columns,
)
from clop.numerics.linear_systems import positive_solver
from clop.numerics.logistic import local_quadratic, logistic_loss
from clop.numerics.products import RowProducts
from clop.numerics.regressors import (
    Regressors,
    column_lengths,
    length,
    require_same_outputs,
    without_codes,
    without_offsets,
)

_USUAL_SHARE = 0.05  # of the penalty that leaves no feature
_FALSE_ALARM = 0.01  # the chance that some column of noise lowers the automatic penalty
_MOST_ROUNDS = 500
_GRAM_ROUNDS = 40  # about twice what well-conditioned problems take; later rounds factorise the columns themselves
_FEWEST_NEWCOMERS = 32
_ROUGH_SHARE = 0.02  # of the worst violation, to which a round solves while the problem is still changing
_SUM_ROUNDING = 16 * EPS  # of the sizes of a sum's terms
_GRAM_DAMPING, _QR_DAMPING = 1e-11, 1e-12  # keep a step finite where columns repeat; they do not move the optimum
_LEAST_LENGTH = 1e-300  # whose reciprocal is finite


class OneNormProblem:
    """Minimises the weighted loss + penalty |w|_1, each time from the last solution. A logistic y is 0 or 1."""

    def __init__(self, X: Matrix, y: Array, weights: Array, logistic: bool) -> None:
        self.X, self.y, self.weights, self.logistic = X, y, weights, logistic
        self.Z, self.centre = without_offsets(X)
        self.columns, self.lengths = by_column(self.Z), np.maximum(column_lengths(self.Z), _LEAST_LENGTH)
        mean = float(np.average(y, weights=weights))
        self.y_centre = 0.0 if logistic else mean
        self.w, self.bias = np.zeros(X.shape[1]), float(np.log(mean / (1 - mean))) if logistic else 0.0
        self.values = np.full(len(y), self.bias)

    def model(self) -> tuple[Array, float]:
        """The weights and bias for the columns as they were given, checked on those."""
        bias = float(self.bias - self.centre @ self.w)
        require_same_outputs(self.X, self.w, bias, self.values, self._output_units())
        return self.w, bias + self.y_centre

    def _output_units(self) -> Array:
        return np.maximum(1 if self.logistic else np.ptp(self.y), np.abs(self.values))

    def solve_automatically(self, tol: float) -> float:
        """Solve at an automatic penalty, which is returned.

        On standardised columns that is 5% of the one that leaves no feature. Otherwise that one would follow the widest
        column, so it is measured in the units of the column that correlates best. It is then lowered for as long as a
        narrower column is held back only by its units, and correlates with the residuals beyond chance. Codes such
        as -999999 would hide every correlation, so they have no say.
        """
        ordinary = without_codes(self.Z, self.lengths)
        if ordinary is self.Z:
            return self._lower_the_penalty(tol)
        penalty = OneNormProblem(ordinary, self.y, self.weights, self.logistic)._lower_the_penalty(tol)
        self.solve(penalty, tol)
        return penalty

    def _lower_the_penalty(self, tol: float) -> float:
        spreads = self._spreads()
        pulls = np.abs(self._slopes()[2]) / spreads
        if not pulls.any():
            return 1.0
        fair_pull = _USUAL_SHARE * pulls.max()
        # Among many columns of noise the best may be a tiny one, which would leave no penalty to speak of.
        unit = max(spreads[pulls.argmax()], np.median(spreads[pulls > 0]))
        penalty = min(fair_pull * unit, _USUAL_SHARE * (pulls * spreads).max())
        standard_errors = np.sqrt(2 * np.log(2 * len(pulls) / _FALSE_ALARM))  # a Gaussian tail, after Bonferroni
        while True:  # each turn at least halves the penalty, and settles one more column
            self.solve(penalty, tol)
            residuals, _, gradient = self._slopes()
            pulls = np.abs(gradient) / spreads
            by_chance = standard_errors * length(residuals) / len(residuals) ** 0.5
            lower = fair_pull * spreads[pulls.argmax()]
            if pulls.max() <= max(2 * fair_pull, by_chance) or not 0 < lower < penalty / 2:
                return float(penalty)
            penalty = lower

    def _spreads(self) -> Array:
        """The columns' lengths about their means; infinite for a constant one."""
        rows = len(self.y)
        share_of_mean = (self.Z.T @ np.ones(rows)) / self.lengths / rows**0.5
        share_left = 1 - share_of_mean**2
        return np.where(share_left > _SUM_ROUNDING, self.lengths * np.sqrt(np.abs(share_left)), np.inf)

    def _slopes(self) -> tuple[Array, Array, Array]:
        """Each row's weighted residual and stiffness, and minus the gradient once the bias has followed."""
        if self.logistic:
            residuals, stiffness = local_quadratic(self.values, self.y, self.weights)
        else:
            residuals, stiffness = self.weights * (self.y - self.y_centre - self.values), self.weights
        return residuals, stiffness, self.Z.T @ (residuals - stiffness * (residuals.sum() / stiffness.sum()))

    def solve(self, penalty: float, tol: float) -> None:
        """Until optimality holds to tol times the penalty, or for a very wide column to the rounding of its slope."""
        w, is_settled = self.w, False
        for turn in range(_MOST_ROUNDS):
            residuals, stiffness, gradient = self._slopes()
            violation = np.where(w != 0, np.abs(gradient - penalty * np.sign(w)), np.abs(gradient) - penalty)
            allowed = self._allowed_violation(tol * penalty, residuals, stiffness)
            is_violated = ~(violation <= allowed)
            is_balanced = abs(residuals.sum()) <= self._allowed_imbalance(tol, residuals, stiffness)
            seems_optimal = is_balanced and not is_violated.any()
            # Two wide columns can hide a real slope in their rounding, so then an exact step must have stood still.
            if seems_optimal and (is_settled or violation.max() <= tol * penalty or not w.any()):
                return
            active, newcomers = np.flatnonzero(w), np.flatnonzero(is_violated & (w == 0))
            urgency = violation[newcomers] / self.lengths[newcomers]
            chosen = np.sort(np.append(active, newcomers[best_first(urgency, max(_FEWEST_NEWCOMERS, len(active)))]))
            rough = violation * _ROUGH_SHARE * (self.logistic or len(newcomers) > 0)
            is_exact, before = seems_optimal or turn >= _GRAM_ROUNDS, self.values
            self._step(chosen, residuals, stiffness, gradient, penalty, allowed, rough, is_exact)
            is_settled = is_exact and (np.abs(self.values - before) <= tol**0.5 * self._output_units()).all()
        raise NumericalError("the solver did not converge; put standardize first, or raise shrinkage or tol")

    def _residual_sizes(self, residuals: Array, stiffness: Array) -> Array:
        """The size of the terms behind each residual, which its rounding follows."""
        active = np.flatnonzero(self.w)
        terms = abs(take_columns(self.columns, active)) @ np.abs(self.w[active]) + abs(self.bias)
        return np.abs(residuals) + stiffness * terms

    def _allowed_violation(self, wanted: float, residuals: Array, stiffness: Array) -> Array:
        allowed = np.full(len(self.w), wanted)
        largest_sizes = length(residuals) + stiffness.max() * (self.lengths @ np.abs(self.w) + length(self.values))
        wide = np.flatnonzero(_SUM_ROUNDING * largest_sizes * self.lengths > wanted)
        if len(wide):
            sizes = self._residual_sizes(residuals, stiffness)
            allowed[wide] += _SUM_ROUNDING * (abs(take_columns(self.columns, wide)).T @ sizes)
        return allowed

    def _allowed_imbalance(self, tol: float, residuals: Array, stiffness: Array) -> float:
        """The sum of the residuals at which the bias is within tol; for squares each step leaves it exact."""
        return tol * min(1.0, stiffness.sum()) + _SUM_ROUNDING * np.abs(residuals).sum() if self.logistic else np.inf

    def _step(
        self,
        chosen: Array,
        residuals: Array,
        stiffness: Array,
        gradient: Array,
        penalty: float,
        allowed: Array,
        rough: Array,
        is_exact: bool,
    ) -> None:
        """Minimise the local quadratic over the chosen features, and go as far that way as the objective falls."""
        part, roots = take_columns(self.columns, chosen), np.sqrt(stiffness)
        weighted = scale_rows(part.tocsr() if sparse.issparse(part) else part, roots)
        lengths = np.maximum(column_lengths(weighted), _LEAST_LENGTH)
        A = Regressors(scale_columns(weighted, 1 / lengths), roots)
        with np.errstate(over="ignore"):
            slopes, penalties = gradient[chosen] / lengths, penalty / lengths
        start = self.w[chosen] * lengths
        tols = np.maximum(allowed[chosen] / lengths / 4, (rough[chosen] / lengths).max(initial=0.0))
        scaled = None if is_exact else _by_coordinates(A, slopes.copy(), start.copy(), penalties, tols)
        if scaled is None:
            scaled = _by_active_set(A, slopes, start.copy(), penalties, tols)
        step = np.where(scaled == 0, -self.w[chosen], (scaled - start) / lengths)
        change = part @ step
        bias_step = (residuals.sum() - stiffness @ change) / stiffness.sum()
        share = self._share_that_descends(change + bias_step, chosen, step, penalty) if self.logistic else 1.0
        self.w[chosen] += share * step
        self.bias += share * bias_step
        self.values = part @ self.w[chosen] + self.bias

    def _share_that_descends(self, change: Array, chosen: Array, step: Array, penalty: float) -> float:
        def objective(share: float) -> float:
            loss = logistic_loss(self.values + share * change, self.y, self.weights)
            return loss + penalty * np.abs(self.w[chosen] + share * step).sum()

        share, before = 1.0, objective(0.0) * (1 + 32 * _SUM_ROUNDING)
        while share > EPS and not objective(share) <= before:
            share /= 2
        return share


def _by_coordinates(A: Regressors, slopes: Array, w: Array, penalties: Array, tols: Array) -> Array | None:
    """Coordinate descent on the Gram matrix; None if it crawls."""
    from clop.numerics.lasso_loops import lasso_sweeps

    overlap = A.Z.T @ A.unit
    columns = sparse.csr_array(A.Z.T) if sparse.issparse(A.Z) else A.Z.T
    G = RowProducts(columns, compile=True)(columns) - np.outer(overlap, overlap)
    for _ in range(50):
        if lasso_sweeps(G, slopes, w, penalties, tols, 40):
            return w
        # Correlated features make the sweeps crawl: solve for the current signs, and go as far as they hold.
        on = np.flatnonzero(w)
        solve = positive_solver(G[np.ix_(on, on)] + _GRAM_DAMPING * np.eye(len(on))) if len(on) else None
        if solve is not None:
            step = _until_a_sign_changes(w[on], solve(slopes[on] - penalties[on] * np.sign(w[on])), np.sign(w[on]))
            w[on] += step
            slopes -= step @ G[on]
    return None


def _by_active_set(A: Regressors, slopes: Array, w: Array, penalties: Array, tols: Array) -> Array:
    """Solve exactly for the current signs, then drop or add one feature (Osborne et al. 2000).

    It works on a triangular factor of the columns, which keeps the digits that their Gram matrix loses.
    """
    R, signs = _triangular_factor(A.centred(dense(A.Z))), np.sign(w)
    for _ in range(2 * len(w) + 10):  # the next round goes on from here
        if len(on := np.flatnonzero(signs)):
            factor = _triangular_factor(np.vstack([R[:, on], _QR_DAMPING * np.eye(len(on))]))
            wanted = linalg.cho_solve((factor, False), slopes[on] - penalties[on] * signs[on], check_finite=False)
            step = _until_a_sign_changes(w[on], wanted, signs[on])
            w[on] += step
            slopes -= (R[:, on] @ step) @ R
            signs = np.sign(w)
            if step.any() and not w[on].all():
                continue
        excess = np.where(signs == 0, np.abs(slopes) - penalties - tols, 0.0)
        if not (excess > 0).any():
            break
        signs[excess.argmax()] = np.sign(slopes[excess.argmax()])
    return w


def _triangular_factor(columns: Array) -> Array:
    return np.asarray(np.linalg.qr(columns, mode="r"))


def _until_a_sign_changes(w: Array, step: Array, signs: Array) -> Array:
    """The step, cut short where the first weight reaches exactly 0."""
    shares = np.divide(-w, step, out=np.full(len(w), np.inf), where=step * signs < 0)
    share = min(1.0, shares.min())
    return np.where(shares <= share, -w, share * step)
