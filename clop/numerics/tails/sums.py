"""Permutation tails of the statistics that are made of sums: t, F, correlations and their rank forms."""

import numpy as np

from clop.numerics import hypergeometric
from clop.numerics.adjustment import Adjustment
from clop.numerics.arrays import TINY, Array, blocks
from clop.numerics.tails.problem import Values, labels_of, problems_of, values_of
from clop.numerics.tails.routes import permutation_tails
from clop.numerics.tails.shared_shuffles import shallow_tails
from clop.numerics.tallies import Tallies
from clop.numerics.thresholds import FEW_OBSERVATIONS, LITTLE_EXPLAINED, PERFECT_SHARE, SHUFFLED_ROWS


def _from_the_middle(tallies: Tallies, with_squares: bool = False) -> tuple[Values, Array]:
    """The standardised values, measured from the median so that a common one is 0; and each column's mean."""
    value, reached = tallies.standardised(), np.cumsum(tallies.size)
    middle = value[np.searchsorted(reached, reached[tallies.first[1:] - 1] - tallies.known // 2)]
    value = value - tallies.each(middle)
    return values_of(tallies.first, value, tallies.size, bonus=value * value if with_squares else 0), -middle


def class_tails(tallies: Tallies, sizes: Array, share: Array) -> Array:
    """Of the share of each column's squares that lies between classes of these sizes [column, class]."""
    tails, sizes, distinct = np.empty(len(share)), sizes.astype(np.int64), np.diff(tallies.first)
    is_split = (share > PERFECT_SHARE) & (distinct == np.count_nonzero(sizes, axis=1))
    is_two_by_two = ~is_split & (distinct == 2) & (sizes.shape[1] == 2)
    tails[is_split] = _chance_of_a_split(sizes[is_split])
    if len(some := np.flatnonzero(is_two_by_two)):
        total, marked, drawn = sizes[some].sum(axis=1), tallies.size[tallies.first[some]], sizes[some, 1]
        distance = np.sqrt(share[some] * marked * (total - marked) * drawn * (total - drawn))
        tails[some] = hypergeometric.two_sided_tail(total, marked, drawn, np.round(distance))
    if len(some := np.flatnonzero(~is_split & ~is_two_by_two)):
        tails[some] = _class_tails(tallies.take(some), sizes[some], share[some])
    return np.maximum(tails, TINY)


def _chance_of_a_split(sizes: Array) -> Array:
    """That every class gets one value throughout. Classes of one size may trade their values."""
    log_factorial, sizes = hypergeometric.log_factorials(sizes.sum(axis=1).max(initial=0)), np.sort(sizes, axis=1)
    place = np.arange(sizes.shape[1])
    first_alike = np.maximum.accumulate(place * (np.diff(sizes, axis=1, prepend=-1) > 0), axis=1)
    trades = (np.log(place - first_alike + 1) * (sizes > 0)).sum(axis=1)
    return np.exp(trades + log_factorial[sizes].sum(axis=1) - log_factorial[sizes.sum(axis=1)])


def _class_tails(tallies: Tallies, sizes: Array, share: Array) -> Array:
    (values, mean), count = _from_the_middle(tallies), sizes.sum(axis=1)
    if sizes.shape[1] == 2:  # one cell: the second class's sum less its mean
        labels = labels_of(sizes, (sizes[:, ::-1] * [-1, 1] / count[:, None])[:, :, None])
        observed = share * sizes.prod(axis=1) / count
        return permutation_tails(problems_of(values, labels, np.ones((1, 1)), observed), is_class_sum=True)
    labels = labels_of(sizes, np.ones((1, sizes.shape[1], 1)), cell=np.arange(sizes.shape[1]))
    problems = problems_of(values, labels, 1 / np.maximum(sizes, 1), share, sizes * mean[:, None])

    def by_shared_shuffles(some: Array) -> Array:
        tails, (layouts, layout) = np.empty(len(some)), np.unique(sizes[some], axis=0, return_inverse=True)
        for k, own in enumerate(layouts):  # missing values make several
            alike = some[layout == k]
            tails[layout == k] = shallow_tails(tallies.take(alike), own, share[alike])
        return tails

    return permutation_tails(problems, shortcut=by_shared_shuffles if count.max() <= SHUFFLED_ROWS else None)


def welch_tails(tallies: Tallies, sizes: Array, t: Array, share: Array) -> Array:
    """Of Welch's |t|, which unlike the pooled one stays right in large samples with unequal variances (Janssen 1997).

    A shuffle counts if gap^2 - t^2 (the sum over the classes of (squares - sum^2 / n) / (n (n - 1))) is not negative.
    """
    if (is_split := share > PERFECT_SHARE).any():
        tails = _chance_of_a_split(sizes.astype(np.int64))
        if len(rest := np.flatnonzero(~is_split)):
            tails[rest] = welch_tails(tallies.take(rest), sizes[rest], t[rest], share[rest])
        return tails
    per_square = (t * t)[:, None] / (sizes * np.maximum(sizes - 1, 1))
    scores = np.concatenate([([-1, 1] / sizes)[:, :, None], np.broadcast_to(np.eye(2), (len(t), 2, 2))], axis=2)
    weight, magnitude = np.column_stack([np.ones(len(t)), per_square / sizes]), per_square.max(axis=1)
    values, labels = _from_the_middle(tallies, with_squares=True)[0], labels_of(sizes, scores, bonus=-per_square)
    return permutation_tails(problems_of(values, labels, weight, np.zeros(len(t)), magnitude=magnitude))


def target_tails(tallies: Tallies, y: Array, share: Array) -> Array:
    """Of the squared correlation with a real target."""
    target, tails, is_binary = Tallies.of(y[:, None]), np.empty(len(share)), np.diff(tallies.first) == 2
    if len(some := np.flatnonzero(is_binary)):  # such a feature makes two classes of the target's values
        sizes = tallies.take(some).size.reshape(-1, 2)
        _, distinct, same_as = np.unique([*sizes.T, share[some]], axis=1, return_index=True, return_inverse=True)
        for part in blocks(len(distinct), len(target.size)):
            own = distinct[part]
            tails[some[own]] = class_tails(target.take(np.zeros(len(own), dtype=np.intp)), sizes[own], share[some[own]])
        tails[some] = tails[some[distinct[same_as.ravel()]]]
    if len(some := np.flatnonzero(~is_binary)):
        labels, values = (
            labels_of(target.size[None], target.standardised()[None, :, None]),
            _from_the_middle(tallies.take(some))[0],
        )
        tails[some] = permutation_tails(problems_of(values, labels, np.ones((1, 1)), share[some]))
    return tails


def distinct_labels(scores: Array, strata: Array) -> tuple[Array, Array, Array]:
    """The distinct rows of `scores` in each stratum, for `labels_of`: their numbers, themselves and their strata."""
    keys = np.column_stack([strata, np.round(scores, 11)])
    _, rows, sizes = np.unique(keys, axis=0, return_index=True, return_counts=True)
    return sizes[None], scores[rows][None], strata[rows]


def residual_tails(X: Array, tested: Array, adjustment: Adjustment) -> Array:
    """Of the share of the residuals' squares along the `tested` basis, when they are shuffled within strata.

    A shuffle loses what then lies along the moving covariates (Freedman and Lane 1983), so it counts if
    tested squares + share * moving squares reach the share.
    """
    residuals, moving, strata = adjustment.residuals(X), adjustment.moving, adjustment.strata
    residuals /= (lengths := np.linalg.norm(residuals, axis=0))
    share, order = ((tested.T @ residuals) ** 2).sum(axis=0), np.argsort(strata, kind="stable")
    if len(strata) > FEW_OBSERVATIONS and adjustment.between is None:
        # A feature of much the same shape as its residuals stands for them, since its common value costs nothing.
        before = np.linalg.norm(adjustment.within_blocks(X), axis=0)
        is_alike = lengths**2 > (1 - LITTLE_EXPLAINED) * before**2
        residuals = np.where(is_alike, (X - np.sort(X, axis=0)[len(X) // 2]) / before, residuals)
    # Sorted within each stratum, so that the order of the rows changes no draw.
    places = np.lexsort((np.round(residuals.T, 11), np.broadcast_to(strata, residuals.T.shape)))
    ordered = np.take_along_axis(residuals.T, places, axis=1)
    begins = np.ones(ordered.shape, dtype=bool)
    begins[:, 1:] = (np.abs(np.diff(ordered)) > 1e-13) | (np.diff(strata[order]) > 0)
    at = np.flatnonzero(begins)
    first = np.append(0, np.cumsum(begins.sum(axis=1)))
    values = values_of(first, ordered.ravel()[at], np.diff(at, append=begins.size), strata[order][at % len(order)])
    if len(strata) > FEW_OBSERVATIONS:  # that loss is then nearly constant
        share, moving = share * (1 - moving.shape[1] / (len(strata) - strata.max() - 1)), moving[:, :0]
    weight = np.hstack([np.ones((len(share), tested.shape[1])), np.tile(share[:, None], moving.shape[1])])
    labels = labels_of(*distinct_labels(np.hstack([tested, moving]), strata))
    return permutation_tails(problems_of(values, labels, weight, share))
