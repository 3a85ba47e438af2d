"""The linear model when each subject responds in a way of its own, so that subjects, not rows, are the evidence.

Each subject's slopes are fitted alone and averaged. Their scatter gives the variance (Bell and McCaffrey 2002), and
several contrasts count as fewer if they vary together (as in Greenhouse and Geisser 1959).
"""

from typing import NamedTuple

import numpy as np

from clop.numerics.adjustment import Adjustment, by_missing_pattern, codes_of, members_of
from clop.numerics.arrays import Array, Matrix, column_blocks, ratio
from clop.numerics.fdr import best_of
from clop.numerics.linear_model import Fit
from clop.numerics.tails.doubts import Shape
from clop.numerics.thresholds import HEAVY_TAILS, UNLIKE_SLOPES
from clop.numerics.tuning import SCORING_CELLS
from clop.numerics.units import Units
from clop.numerics.value_runs import column_ranks

_NOTHING = 1e-12  # of the contrasts' squares, or of a feature's
# The slopes' variance over the noise of a slope at the upper quartile of precision. It only sets the weights;
# estimating it would let a few long series that agree by chance decide.
_ASSUMED_SPREAD = 3
_DOMINATED = 1 / 3  # the effective share of the subjects, below which the others cannot contradict the long series


class SubjectFit(NamedTuple):
    fit: Fit  # its residual is the disagreement among subjects
    agreement: Array  # per feature, the p-value of "every subject has the same slopes"

    @property
    def is_crowd_unlike(self) -> bool:
        """Features that cannot show it alone are taken to be like the rest."""
        tested = self.agreement[self.fit.freedom > 0]
        by_chance = UNLIKE_SLOPES + 3 * np.sqrt(UNLIKE_SLOPES * (1 - UNLIKE_SLOPES) / max(len(tested), 1))
        return bool(len(tested) and (tested < UNLIKE_SLOPES).mean() > max(by_chance, 1.5 * UNLIKE_SLOPES))

    @property
    def is_any_unlike(self) -> bool:
        return self.is_crowd_unlike or bool(best_of(self.agreement) < UNLIKE_SLOPES)

    @property
    def is_unlike(self) -> Array:
        return ((self.agreement < UNLIKE_SLOPES) | self.is_crowd_unlike) & (self.fit.freedom > 0)


def fit_by_subject(
    X: Matrix, columns: Array, targets: Array, adjustment: Adjustment, rows: Fit, tames: bool = False
) -> SubjectFit:
    """`rows` is the usual fit of these columns. With `tames`, heavy-tailed residuals give way to their ranks."""
    along, (explained, residual, rank, freedom) = np.array(rows.along), np.zeros((4, X.shape[1]))
    agreement = np.ones(X.shape[1])
    for some, block in column_blocks(X, columns, max(SCORING_CELLS // targets.shape[1], 64 * X.shape[0])):
        block = Units.of(block).measure(block)
        for alike, known in by_missing_pattern(block):
            own, at = adjustment.of_rows(known), some[alike]
            if not (tested := own.tested(targets[known])).size:
                continue
            subjects = _Subjects(tested, codes_of(np.asarray(own.subject)), own.freedom)
            if len(subjects.share) < 2 or subjects.freedom < 1:
                continue
            left = own.residuals(block[np.ix_(known, alike)])
            pooled = subjects.pool(own.residuals(_tamed(left)) if tames else left)
            along[:, at] = own.contrasts(targets[known]).T @ subjects.tested @ pooled.slopes
            rank[at], agreement[at] = pooled.sphericity * len(pooled.slopes), pooled.agreement
            explained[at] = pooled.sphericity * (pooled.slopes**2).sum(axis=0)
            freedom[at] = rank[at] * max(1 / (subjects.weights**2).sum() - 1, 1)
            residual[at] = pooled.variance * freedom[at]
    fit = rows._replace(along=along, explained=explained, residual=residual, rank=rank, freedom=freedom)
    return SubjectFit(fit, agreement)


def _tamed(left: Array) -> Array:
    is_heavy = Shape.of_residuals(left).kurtosis > HEAVY_TAILS
    if (heavy := left[:, is_heavy]).size:
        left[:, is_heavy] = column_ranks(np.round(heavy / np.abs(heavy).max(axis=0), 10))
    return left


class _Pooled(NamedTuple):
    slopes: Array  # [contrast, feature]
    variance: Array  # of each of them
    sphericity: Array  # the share of the contrasts that vary independently
    agreement: Array


class _Subjects:
    def __init__(self, tested: Array, subject: Array, freedom: int) -> None:
        self.tested, self.freedom = tested, freedom - tested.shape[1]
        members = members_of(subject)
        squares = members @ (tested**2).sum(axis=1)
        self.members = members[np.flatnonzero(squares > _NOTHING)]
        self.share = squares[squares > _NOTHING] / tested.shape[1]  # each subject's, of all that is known
        is_one_slope = tested.shape[1] == 1  # a subject's several contrasts cannot each be fitted
        usual = np.quantile(self.share, 0.75) if is_one_slope else np.inf
        weights = self.share / (1 + _ASSUMED_SPREAD * self.share / usual)
        self.weights = weights / weights.sum()
        self.leverage = self._parts(tested).transpose(1, 0, 2)  # [subject, contrast, contrast]; they add up to 1
        self.concentration = (self.leverage**2).sum()

    def _parts(self, X: Array) -> Array:
        """[contrast, subject, feature]: what each subject adds to the slopes."""
        return np.array([self.members @ (X * own[:, None]) for own in self.tested.T])

    def pool(self, left: Array) -> _Pooled:
        rank, weights = self.tested.shape[1], self.weights[:, None]
        noise = left - self.tested @ (self.tested.T @ left)
        squares, scatter = (noise**2).sum(axis=0), (self._parts(noise) ** 2).sum(axis=(0, 1))
        emphasis = weights / self.share[:, None]
        slopes = (emphasis * self._parts(left)).sum(axis=1)
        gaps = self._parts(left - self.tested @ slopes) * (emphasis / np.sqrt(1 - weights))
        variances = np.linalg.eigvalsh(np.einsum("asf,bsf->fab", gaps, gaps))
        # Far tails follow the widest direction, where the usual epsilon is two or three times too bold.
        sphericity = ratio(variances.mean(axis=1), variances[:, -1]).clip(1 / rank, 1)
        tests = [self._scatter_test(squares, scatter), _sphericity_test(variances, self._even_freedom)]
        agreement = best_of([own for own in tests if (own < 1).any()] or tests)
        has_noise = squares > _NOTHING**2 * (left**2).sum(axis=0)
        return _Pooled(slopes, variances.mean(axis=1), sphericity, np.where(has_noise, agreement, 1))

    @property
    def _even_freedom(self) -> float:
        """That of subjects with every class, whose contrasts would vary as evenly by chance."""
        rank, count = self.tested.shape[1], len(self.share)
        fourth_moment = rank**2 * self.share @ self.share + 2 * self.concentration
        return float(rank * (rank + 2) / fourth_moment * (count - 1) / count)

    def _scatter_test(self, squares: Array, scatter: Array) -> Array:
        """Lin's (1997) score test. Its null is taken as a beta distribution, which for like subjects is the F test."""
        from scipy.special import betainc

        rank, count = self.tested.shape[1], len(self.share)
        squared, largest = self.leverage @ self.leverage, np.linalg.eigvalsh(self.leverage).max()
        first = (rank - self.concentration) / self.freedom
        second = (
            self.concentration - 2 * (squared * self.leverage).sum() + (squared.sum(axis=0) ** 2).sum()
        ) / self.freedom
        spread = 2 * (second - first**2) / (self.freedom + 2)
        if spread <= 1e-9 * first**2:  # every residual is a slope's, so the plain test counts subjects already
            return np.ones(len(squares))
        if count * (self.share @ self.share) * _DOMINATED > 1 or largest * first - first**2 <= spread:
            return np.zeros(len(squares))  # agreement cannot be shown
        mean, size = first / largest, (largest * first - first**2) / spread - 1
        return betainc((1 - mean) * size, mean * size, 1 - (ratio(scatter, squares) / largest).clip(0, 1))


def _sphericity_test(variances: Array, freedom: float) -> Array:
    """John's (1972) test that all contrasts vary alike, from the principal variances [feature, contrast]."""
    from scipy.special import chdtrc

    if (rank := variances.shape[1]) < 2:
        return np.ones(len(variances))
    unevenness = ratio(variances.var(axis=1), variances.mean(axis=1) ** 2)
    return chdtrc(rank * (rank + 1) / 2 - 1, freedom * rank / 2 * unevenness)
