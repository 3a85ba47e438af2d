"""Tails that plain shuffles reach. All features meet the same shuffles of the classes, as one matrix product."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clop.numerics.arrays import Array, blocks
from clop.numerics.tallies import Tallies
from clop.numerics.thresholds import SHARED_SHUFFLES, SURE_EXCEEDANCES, TIE
from clop.numerics.tuning import SCORING_CELLS

_SINGLE_TIE = 1e-5  # relative: what single precision cannot tell from a tie
_FEW_TIES = 0.02  # of the shuffles that reach the share


def shallow_tails(tallies: Tallies, sizes: Array, share: Array) -> Array:
    """Of the share of each column's squares between classes of these sizes; NaN where too few shuffles reach it."""
    values = np.repeat(tallies.standardised(), tallies.size).reshape(len(share), -1)
    tails, is_blurred = _counted(values.astype(np.float32), sizes, share, _SINGLE_TIE)
    if is_blurred.any():  # by real ties, or by one value so far out that the others' differences look like ties
        tails[is_blurred] = _counted(values[is_blurred], sizes, share[is_blurred], TIE)[0]
    return tails


def _counted(values: Array, sizes: Array, share: Array, tie: float) -> tuple[Array, Array]:
    """The tails in the precision of the values, and whether they hang on what counts as a tie."""
    random, count = np.random.default_rng(0), values.shape[1]
    # Sorted values change too little from one rotation to the next, so they get an order of their own.
    values, contrasts = values[:, random.permutation(count)], _contrasts(sizes[sizes > 0]).astype(values.dtype)
    goals = np.outer([1 - tie, 1 + tie], share).astype(values.dtype)
    counts, drawn = np.zeros(goals.shape), 0
    tails, (reached, passed), left = np.full(len(share), np.nan), counts, np.arange(len(share))
    for enough in SHARED_SHUFFLES:
        while drawn < enough and len(left):
            shuffled = _rotations(contrasts, min(SHARED_SHUFFLES[0], SCORING_CELLS // count), random)
            for part in blocks(len(left), shuffled.size / count, SCORING_CELLS):
                sums = (values[left[part]] @ shuffled.reshape(-1, count).T).reshape(-1, *shuffled.shape[:2])
                reaches = np.einsum("jks,jks->js", sums, sums) >= goals[:, left[part], None]
                counts[:, left[part]] += np.bitwise_count(np.packbits(reaches, axis=2)).sum(axis=2)
            drawn += shuffled.shape[1]
        is_sure = reached[left] >= SURE_EXCEEDANCES
        tails[left[is_sure]] = reached[left[is_sure]] / drawn
        left = left[~is_sure & (2 * reached[left] * SHARED_SHUFFLES[-1] >= SURE_EXCEEDANCES * drawn)]
    return tails, passed < (1 - _FEW_TIES) * reached


def _contrasts(sizes: Array) -> Array:
    """[contrast, row]: orthonormal, and spanning the differences between the classes."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    return np.linalg.qr(1.0 * (codes[:, None] >= np.arange(len(sizes))))[0].T[1:]


def _rotations(contrasts: Array, about: int, random: np.random.Generator) -> Array:
    """[contrast, shuffle, row]. Every rotation of a shuffle is a shuffle too, and costs only a copy."""
    count = contrasts.shape[1]
    orders = random.permuted(np.tile(np.arange(count), (max(1, about // count), 1)), axis=1)
    twice = contrasts[:, np.hstack([orders, orders[:, :-1]])]
    return np.ascontiguousarray(sliding_window_view(twice, count, axis=2)).reshape(len(contrasts), -1, count)
