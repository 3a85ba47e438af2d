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
from clop.numerics.thresholds import UNLIKE_SLOPES
from clop.numerics.tuning import SCORING_CELLS
from clop.numerics.units import Units

_NOTHING = 1e-12  # of the contrasts' squares, or of a feature's
# The slopes' variance over the noise of a usual subject's slope. It only sets the weights; estimating it would let a
# few long series that agree by chance decide.
_ASSUMED_SPREAD = 2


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


def fit_by_subject(X: Matrix, columns: Array, targets: Array, adjustment: Adjustment, rows: Fit) -> SubjectFit:
    """`rows` is the usual fit of these columns."""
    along, (explained, residual, rank, freedom) = np.array(rows.along), np.zeros((4, X.shape[1]))
    agreement = np.ones(X.shape[1])
    for some, block in column_blocks(X, columns, max(SCORING_CELLS // targets.shape[1], 64 * X.shape[0])):
        block = Units.of(block).measure(block)
        for alike, known in by_missing_pattern(block):
            own, at = adjustment.of_rows(known), some[alike]
            subjects = _Subjects(own.tested(targets[known]), codes_of(np.asarray(own.subject)), own.freedom)
            if len(subjects.share) < 2 or subjects.freedom < 1:
                continue
            pooled = subjects.pool(own.residuals(block[np.ix_(known, alike)]))
            along[:, at] = own.contrasts(targets[known]).T @ subjects.tested @ pooled.slopes
            rank[at], agreement[at] = pooled.sphericity * len(pooled.slopes), pooled.agreement
            explained[at] = pooled.sphericity * (pooled.slopes**2).sum(axis=0)
            freedom[at] = rank[at] * max(1 / (subjects.weights**2).sum() - 1, 1)
            residual[at] = pooled.variance * freedom[at]
    fit = rows._replace(along=along, explained=explained, residual=residual, rank=rank, freedom=freedom)
    return SubjectFit(fit, agreement)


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
        self.share = squares[squares > _NOTHING] / max(tested.shape[1], 1)  # each subject's, of all that is known
        weights = self.share / (1 + _ASSUMED_SPREAD * len(self.share) * self.share)
        self.weights = weights / weights.sum()
        self.concentration = sum(((self.members @ (tested * own[:, None])) ** 2).sum() for own in tested.T)

    def _parts(self, X: Array) -> Array:
        """[contrast, subject, feature]: what each subject adds to the slopes."""
        return np.array([self.members @ (X * own[:, None]) for own in self.tested.T])

    def pool(self, left: Array) -> _Pooled:
        rank, weights = self.tested.shape[1], self.weights[:, None]
        noise = left - self.tested @ (self.tested.T @ left)
        squares, scatter = (noise**2).sum(axis=0), (self._parts(noise) ** 2).sum(axis=(0, 1))
        own_slopes = self._parts(left) / self.share[:, None]
        slopes = (weights * own_slopes).sum(axis=1)
        gaps = (own_slopes - slopes[:, None]) * (weights / np.sqrt(1 - weights))
        variances = np.linalg.eigvalsh(np.einsum("asf,bsf->fab", gaps, gaps))
        # Far tails follow the widest direction, where the usual epsilon is two or three times too bold.
        sphericity = ratio(variances.mean(axis=1), variances[:, -1]).clip(1 / rank, 1)
        agreement = np.minimum(self._scatter_test(squares, scatter), _sphericity_test(variances, len(weights) - 1))
        has_noise = squares > _NOTHING**2 * (left**2).sum(axis=0)
        return _Pooled(slopes, variances.mean(axis=1), sphericity, np.where(has_noise, agreement, 1))

    def _scatter_test(self, squares: Array, scatter: Array) -> Array:
        """Lin's (1997) score test. Its null is taken as a beta distribution, which for like subjects is the F test."""
        from scipy.special import betainc

        rank, count = self.tested.shape[1], len(self.share)
        first, second = (rank - self.concentration) / self.freedom, self.concentration * (1 - 1 / count) / self.freedom
        largest, spread = self.share.max(), 2 * (second - first**2) / (self.freedom + 2)
        if spread <= 1e-9 * first**2 or largest * first - first**2 <= spread:  # every residual is a slope's
            return np.ones(len(squares))
        mean, size = first / largest, (largest * first - first**2) / spread - 1
        return betainc((1 - mean) * size, mean * size, 1 - (ratio(scatter, squares) / largest).clip(0, 1))


def _sphericity_test(variances: Array, freedom: int) -> Array:
    """John's (1972) test that all contrasts vary alike, from the principal variances [feature, contrast]."""
    from scipy.special import chdtrc

    if (rank := variances.shape[1]) < 2:
        return np.ones(len(variances))
    unevenness = ratio(variances.var(axis=1), variances.mean(axis=1) ** 2)
    return chdtrc(rank * (rank + 1) / 2 - 1, freedom * rank / 2 * unevenness)
