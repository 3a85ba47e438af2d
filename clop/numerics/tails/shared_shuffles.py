"""Tails that plain shuffles reach. All features meet the same shuffles of the classes, as one matrix product."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clop.numerics.arrays import Array, blocks
from clop.numerics.tallies import Tallies
from clop.numerics.thresholds import SHARED_SHUFFLES, SURE_EXCEEDANCES
from clop.numerics.tuning import SCORING_CELLS

_SINGLE_TIE = 1e-5  # relative: what single precision makes of a tie


def shallow_tails(tallies: Tallies, sizes: Array, share: Array) -> Array:
    """Of the share of each column's squares between classes of these sizes; NaN where too few shuffles reach it."""
    random, count = np.random.default_rng(0), int(sizes.sum())
    # Sorted values change too little from one rotation to the next, so they get an order of their own.
    values = np.repeat(tallies.standardised(), tallies.size).reshape(-1, count)[:, random.permutation(count)]
    values, goal = values.astype(np.float32), (share * (1 - _SINGLE_TIE)).astype(np.float32)
    contrasts = _contrasts(sizes[sizes > 0])
    tails, reached, drawn, left = np.full(len(share), np.nan), np.zeros(len(share)), 0, np.arange(len(share))
    for enough in SHARED_SHUFFLES:
        while drawn < enough and len(left):
            shuffled = _rotations(contrasts, min(SHARED_SHUFFLES[0], SCORING_CELLS // count), random)
            for part in blocks(len(left), shuffled.size / count, SCORING_CELLS):
                sums = (values[left[part]] @ shuffled.reshape(-1, count).T).reshape(-1, *shuffled.shape[:2])
                reached[left[part]] += (np.einsum("jks,jks->js", sums, sums) >= goal[left[part], None]).sum(axis=1)
            drawn += shuffled.shape[1]
        is_sure = reached[left] >= SURE_EXCEEDANCES
        tails[left[is_sure]] = reached[left[is_sure]] / drawn
        left = left[~is_sure & (2 * reached[left] * SHARED_SHUFFLES[-1] >= SURE_EXCEEDANCES * drawn)]
    return tails


def _contrasts(sizes: Array) -> Array:
    """[contrast, row]: orthonormal, and spanning the differences between the classes."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    return np.linalg.qr(1.0 * (codes[:, None] >= np.arange(len(sizes))))[0].T[1:].astype(np.float32)


def _rotations(contrasts: Array, about: int, random: np.random.Generator) -> Array:
    """[contrast, shuffle, row]. Every rotation of a shuffle is a shuffle too, and costs only a copy."""
    count = contrasts.shape[1]
    orders = random.permuted(np.tile(np.arange(count), (max(1, about // count), 1)), axis=1)
    twice = contrasts[:, np.hstack([orders, orders[:, :-1]])]
    return np.ascontiguousarray(sliding_window_view(twice, count, axis=2)).reshape(len(contrasts), -1, count)
