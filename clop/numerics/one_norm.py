"""The squared or logistic loss with a 1-norm penalty: coordinate descent on a growing set of features.

The features in that set are scaled to unit length, and their penalties with them, so no step depends on their units.
"""

import copy

import numpy as np
from scipy import linalg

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
    length,
    require_same_outputs,
    without_codes,
    without_offsets,
)
from clop.numerics.units import row_norms

_USUAL_SHARE = 0.05  # of the penalty that leaves no feature
_PENALTIES, _WIDE_DEPTH, _TALL_DEPTH = 100, 1e-2, 1e-4  # of a path, and its last over its first; as in glmnet
_FALSE_ALARM = 0.01  # the chance that some column of noise lowers the automatic penalty
_MOST_ROUNDS = 500
_GRAM_ROUNDS = 40  # about twice what well-conditioned problems take; later rounds factorise the columns themselves
_FEWEST_NEWCOMERS = 32
_ROUGH_SHARE = 0.02  # of the worst violation, to which a round solves while the problem is still changing
_SUM_ROUNDING = 16 * EPS  # of the sizes of a sum's terms
_GRAM_DAMPING, _QR_DAMPING = 1e-11, 1e-12  # keep a step finite where columns repeat; they do not move the optimum
_LEAST_LENGTH = 1e-300  # whose reciprocal is finite


class OneNormProblem:
    """Minimises the weighted loss + penalty |w|_1, each time from the last solution. A logistic y is 0 or 1.

    The elastic net adds ridge_ratio * penalty |w|^2 / 2. `counts` is the part of the weights that stands for repeated
    rows, which the automatic penalty follows.
    """

    def __init__(
        self, X: Matrix, y: Array, weights: Array, logistic: bool, counts: Array | None = None, ridge_ratio: float = 0.0
    ) -> None:
        self.X, self.y, self.weights, self.logistic, self.counts = X, y, weights, logistic, counts
        self.ridge_ratio, self.barred = ridge_ratio, list[int]()
        self.Z, self.centre = without_offsets(X)
        self.columns = by_column(self.Z)
        self.features = self.columns.T  # a row for each, so that sparse ones are never converted again
        self.lengths = np.maximum(row_norms(self.features), _LEAST_LENGTH)
        self.y_centre = 0.0 if logistic else float(np.average(y, weights=weights))
        self._start()

    def _start(self) -> None:
        mean = float(np.average(self.y, weights=self.weights))
        self.w = np.zeros(self.X.shape[1])
        self.bias = float(np.log(mean / (1 - mean))) if self.logistic else mean - self.y_centre
        self._move_to(np.full(len(self.y), self.bias))

    def reweighted(self, weights: Array) -> OneNormProblem:
        """The same problem from its start, with other weights, which may be 0."""
        other = copy.copy(self)
        other.weights = weights
        other._start()
        return other

    def without(self, feature: int) -> OneNormProblem:
        """The same problem, from this solution, with that feature held at 0."""
        other = copy.copy(self)
        other.w, other.barred = np.where(np.arange(len(self.w)) == feature, 0.0, self.w), [feature]
        other._move_to(self.values - self.w[feature] * dense(take_columns(self.columns, np.array([feature])))[:, 0])
        return other

    def refresh(self) -> None:
        """After `w`, `bias` and `values` were set from outside."""
        self._move_to(self.values)

    def _move_to(self, values: Array) -> None:
        """Set the outputs, each row's weighted residual and stiffness, and minus the gradient once the bias follows."""
        if self.logistic:
            residuals, stiffness = local_quadratic(values, self.y, self.weights)
        else:
            residuals, stiffness = self.weights * (self.y - self.y_centre - values), self.weights
        self.values, self.residuals, self.stiffness = values, residuals, stiffness
        self.gradient = self.features @ (residuals - stiffness * (residuals.sum() / stiffness.sum()))
        self.gradient[self.barred] = 0

    def model(self) -> tuple[Array, float]:
        """The weights and bias for the columns as they were given, checked on those."""
        require_same_outputs(self.X, self.w, self.bias - self.centre @ self.w, self.values, self._output_units())
        return self.w, float(self.bias - self.centre @ self.w) + self.y_centre

    def as_given(self, W: Array, biases: Array, outputs: Array) -> Array:
        """The same biases for many solutions, a row each, whose optimality was checked on `Z`."""
        if self.Z is not self.X:
            biases, unit = biases - W @ self.centre, np.maximum(1 if self.logistic else np.ptp(self.y), np.abs(outputs))
            used = np.flatnonzero(W.any(axis=0))
            X, W = (take_columns(self.X, used), W[:, used]) if 4 * len(used) < W.shape[1] else (self.X, W)
            require_same_outputs(X, W.T, biases, outputs.T, unit.T)
        return biases + self.y_centre

    def _output_units(self) -> Array:
        return np.maximum(1 if self.logistic else np.ptp(self.y), np.abs(self.values))

    def usual_penalties(self) -> Array:
        """Falling from the one that leaves no feature; further than glmnet's if a wide column would hide the others."""
        spreads = self._spreads(np.ones(len(self.y)) if self.counts is None else np.sqrt(self.counts))
        pulls = np.abs(self.gradient) / spreads
        if not pulls.any():
            return np.ones(1)
        highest, depth = np.abs(self.gradient).max(), _WIDE_DEPTH if self.X.shape[0] < self.X.shape[1] else _TALL_DEPTH
        lowest = depth * min(highest, pulls.max() * min(spreads[pulls.argmax()], np.median(spreads[pulls > 0])))
        steps = (np.log(highest) - np.log(lowest)) / -np.log(_TALL_DEPTH) * _PENALTIES
        return np.geomspace(highest, lowest, int(np.clip(round(steps), _PENALTIES, 4 * _PENALTIES)))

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
        trial = OneNormProblem(ordinary, self.y, self.weights, self.logistic, self.counts, self.ridge_ratio)
        penalty, used = trial._lower_the_penalty(tol), np.flatnonzero(trial.w)
        # If the trial's solution uses no column that was changed, it is a good start, and often the answer.
        if not (take_columns(self.columns, used) != take_columns(trial.columns, used)).sum():
            self.w, self.bias = trial.w, trial.bias
            self._move_to(trial.values)
        self.solve(penalty, tol)
        return penalty

    def _lower_the_penalty(self, tol: float) -> float:
        roots = np.ones(len(self.y)) if self.counts is None else np.sqrt(self.counts)
        spreads = self._spreads(roots)
        pulls = np.abs(self.gradient) / spreads
        if not pulls.any():
            return 1.0
        fair_pull = _USUAL_SHARE * pulls.max()
        # Among many columns of noise the best may be a tiny one, which would leave no penalty to speak of.
        unit = max(spreads[pulls.argmax()], np.median(spreads[pulls > 0]))
        penalty = min(fair_pull * unit, _USUAL_SHARE * (pulls * spreads).max())
        standard_errors = np.sqrt(2 * np.log(2 * len(pulls) / _FALSE_ALARM))  # a Gaussian tail, after Bonferroni
        while True:  # each turn at least halves the penalty, and settles one more column
            self.solve(penalty, tol)
            pulls = np.abs(self.gradient) / spreads
            by_chance = standard_errors * length(self.residuals / roots) / length(roots)
            lower = fair_pull * spreads[pulls.argmax()]
            if pulls.max() <= max(2 * fair_pull, by_chance) or not 0 < lower < penalty / 2:
                return float(penalty)
            penalty = lower

    def _spreads(self, roots: Array) -> Array:
        """The columns' lengths about their means; infinite for a constant one."""
        lengths = self.lengths
        if self.counts is not None:
            lengths = np.maximum(row_norms(scale_columns(self.features, roots)), _LEAST_LENGTH)
        share_of_mean = (self.features @ roots**2) / lengths / length(roots)
        share_left = 1 - share_of_mean**2
        return np.where(share_left > _SUM_ROUNDING, lengths * np.sqrt(np.abs(share_left)), np.inf)

    def solve(self, penalty: float, tol: float) -> None:
        """Until optimality holds to tol times the penalty, or for a very wide column to the rounding of its slope."""
        w, is_settled = self.w, False
        for turn in range(_MOST_ROUNDS):
            active = (w != 0).nonzero()[0]
            violation = np.abs(self.gradient) - penalty
            violation[active] = np.abs(
                self.gradient[active] - penalty * (np.sign(w[active]) + self.ridge_ratio * w[active])
            )
            allowed = self._allowed_violation(tol * penalty, active)
            is_violated = ~(violation <= allowed)
            seems_optimal = not is_violated.any() and self._is_balanced(tol)
            # Two wide columns can hide a real slope in their rounding, so then an exact step must have stood still.
            if seems_optimal and (is_settled or violation.max() <= tol * penalty or not len(active)):
                return
            is_violated[active] = False
            newcomers = is_violated.nonzero()[0]
            urgency = violation[newcomers] / self.lengths[newcomers]
            most_urgent = newcomers[best_first(urgency, max(_FEWEST_NEWCOMERS, len(active)))]
            chosen = np.sort(np.concatenate([active, most_urgent]))
            rough = violation[chosen] * (_ROUGH_SHARE if self.logistic or len(newcomers) else 0.0)
            is_exact, before = seems_optimal or turn >= _GRAM_ROUNDS, self.values
            self._step(chosen, penalty, allowed[chosen], rough, is_exact)
            is_settled = is_exact and (np.abs(self.values - before) <= tol**0.5 * self._output_units()).all()
        raise NumericalError("the solver did not converge; put standardize first, or raise shrinkage or tol")

    def _allowed_violation(self, wanted: float, active: Array) -> Array:
        allowed, sizes_of_weights = np.full(len(self.w), wanted), np.abs(self.w[active])
        largest_terms = self.lengths[active] @ sizes_of_weights + length(self.values)
        rounding = _SUM_ROUNDING * (length(self.residuals) + self.stiffness.max() * largest_terms)
        wide = (rounding * self.lengths > wanted).nonzero()[0]
        if len(wide):
            # A residual's rounding follows the size of the terms behind it.
            terms = abs(take_columns(self.columns, active)) @ sizes_of_weights + abs(self.bias)
            sizes = np.abs(self.residuals) + self.stiffness * terms
            allowed[wide] += _SUM_ROUNDING * (abs(take_columns(self.columns, wide)).T @ sizes)
        return allowed

    def _is_balanced(self, tol: float) -> bool:
        """Whether the residuals sum to so little that the bias is within tol; for squares each step leaves it exact."""
        if not self.logistic:
            return True
        allowed = tol * min(1.0, self.stiffness.sum()) + _SUM_ROUNDING * np.abs(self.residuals).sum()
        return bool(abs(self.residuals.sum()) <= allowed)

    def _step(self, chosen: Array, penalty: float, allowed: Array, rough: Array, is_exact: bool) -> None:
        """Minimise the local quadratic over the chosen features, and go as far that way as the objective falls."""
        columns, w, roots = take_columns(self.columns, chosen), self.w[chosen], np.sqrt(self.stiffness)
        weighted, lengths = columns.T, self.lengths[chosen]
        if (roots != 1).any():
            weighted = scale_columns(weighted, roots)
            lengths = np.maximum(row_norms(weighted), _LEAST_LENGTH)
        ridge = self.ridge_ratio * penalty
        lengths = np.hypot(lengths, ridge**0.5)
        ridges = (ridge**0.5 / lengths) ** 2
        features, intercept = scale_rows(weighted, 1 / lengths), roots / length(roots)
        with np.errstate(over="ignore"):
            slopes, penalties = (self.gradient[chosen] - ridge * w) / lengths, penalty / lengths
        start = w * lengths
        tols = np.maximum(allowed / lengths / 4, (rough / lengths).max(initial=0.0))
        scaled = None if is_exact else _by_coordinates(features, intercept, ridges, slopes, start, penalties, tols)
        if scaled is None:
            scaled = _by_active_set(features, intercept, ridges, slopes, start, penalties, tols)
        step = np.where(scaled == 0, -w, (scaled - start) / lengths)
        change = columns @ step
        bias_step = (self.residuals.sum() - self.stiffness @ change) / self.stiffness.sum()
        share = self._share_that_descends(change + bias_step, chosen, step, penalty) if self.logistic else 1.0
        self.w[chosen] = w = w + share * step
        self.bias += share * bias_step
        self._move_to(columns @ w + self.bias)

    def _share_that_descends(self, change: Array, chosen: Array, step: Array, penalty: float) -> float:
        def objective(share: float) -> float:
            loss = logistic_loss(self.values + share * change, self.y, self.weights)
            w = self.w[chosen] + share * step
            return loss + penalty * (np.abs(w).sum() + (self.ridge_ratio * (w @ w) / 2 if self.ridge_ratio else 0))

        share, before = 1.0, objective(0.0) * (1 + 32 * _SUM_ROUNDING)
        while share > EPS and not objective(share) <= before:
            share /= 2
        return share


def _by_coordinates(
    features: Matrix, intercept: Array, ridges: Array, slopes: Array, w: Array, penalties: Array, tols: Array
) -> Array | None:
    """Coordinate descent on the Gram matrix; None if it crawls. The features and the intercept have unit length."""
    from clop.numerics.lasso_loops import lasso_sweeps

    overlap, slopes, w = features @ intercept, slopes.copy(), w.copy()
    G = RowProducts(features, compile=True)(features) - overlap * overlap[:, None]
    G.flat[:: len(G) + 1] += ridges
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


def _by_active_set(
    features: Matrix, intercept: Array, ridges: Array, slopes: Array, w: Array, penalties: Array, tols: Array
) -> Array:
    """Solve exactly for the current signs, then drop or add one feature (Osborne et al. 2000).

    It works on a triangular factor of the columns, which keeps the digits that their Gram matrix loses.
    """
    columns, slopes, w = dense(features.T), slopes.copy(), w.copy()
    columns = Regressors(columns, intercept).centred(columns)
    R, signs = (
        _triangular_factor(np.vstack([columns, np.diag(np.sqrt(ridges))]) if ridges.any() else columns),
        np.sign(w),
    )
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
