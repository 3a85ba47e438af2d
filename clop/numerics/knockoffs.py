"""Gaussian knockoffs (Candes et al. 2018), also of groups (Dai and Barber 2016), and the FDR that they show."""

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.feature_covariance import Covariance, times_blocks

_ENTROPY_STEPS = 8  # by then the gaps move by a few percent
_HALVINGS = 60
_DISTINCT = 0.2  # the mean squared difference of columns that correlate by 0.9


def draw_knockoffs(X: Array, covariance: Covariance, groups: Array, noise: Array, common_noise: Array) -> Array:
    """From standard normal `noise` like X, and `common_noise` with a column for each factor.

    With S the gap between a feature's covariance with itself and with its knockoff, they are X - X Sigma^-1 S plus
    noise of covariance 2 S - S Sigma^-1 S, which is (2 S - S B^-1 S) + S U U' S.
    """
    gaps = [(members, gaps_of(own, groups[members])) for members, own in covariance.blocks]
    roots = [
        (members, _root(2 * S - S @ np.linalg.solve(B, S)))
        for (members, S), (_, B) in zip(gaps, covariance.blocks, strict=True)
    ]
    shifts = common_noise @ covariance.correction - covariance.times_inverse(X)
    return X + times_blocks(shifts, gaps) + times_blocks(noise, roots)


def _root(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.sqrt(values.clip(0))[:, None]) @ vectors.transpose(0, 2, 1)


def gaps_of(blocks: Array, groups: Array) -> Array:
    """For each block B, an S that links only features of one group, near the greatest det(S) det(2 B - S).

    That is the maximum entropy choice (Spector and Janson 2022), found along each group's own conditional axes.
    """
    eye, precision = np.eye(blocks.shape[1]), np.linalg.inv(blocks)
    whitening = np.linalg.cholesky(precision * (groups[:, :, None] == groups[:, None]))
    doubled = 2 * whitening.transpose(0, 2, 1) @ blocks @ whitening
    s = np.linalg.eigvalsh(doubled)[:, :1] / 2 * np.ones(blocks.shape[1])
    for _ in range(_ENTROPY_STEPS * (blocks.shape[1] > 1)):
        wanted = 1 / np.einsum("bii->bi", np.linalg.inv(doubled - s[:, :, None] * eye))
        step = np.sqrt(s * wanted) - s
        for _ in range(_HALVINGS):
            if _are_positive(doubled - (s + 1.2 * step)[:, :, None] * eye):
                s = s + step
                break
            step /= 2
    axes = np.linalg.inv(whitening)
    return axes.transpose(0, 2, 1) @ (s[:, :, None] * axes)


def _are_positive(matrices: Array) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


def distinctness(X: Array, knockoffs: Array, groups: Array) -> Array:
    """For each group, 1 unless its knockoffs are near copies.

    Those win by the toss of a coin, and one large loss would bar every discovery. Swapping leaves this unchanged, so a
    score may be multiplied by it.
    """
    largest = np.zeros(groups.max() + 1)
    np.maximum.at(largest, groups, ((X - knockoffs) ** 2).mean(axis=0))
    return np.minimum(largest / _DISTINCT, 1)


def knockoff_fdr(W: Array) -> Array:
    """The least FDR at which each is kept: the least (1 + #{W <= -t}) / #{W >= t} over 0 < t <= its W; else 1."""
    rising = np.sort(W)
    cuts = rising[rising > 0]
    false, kept = np.searchsorted(rising, -cuts, side="right"), len(W) - np.searchsorted(rising, cuts)
    least = np.minimum.accumulate(np.append(1.0, (1 + false) / kept))
    return least[np.searchsorted(cuts, W, side="right")]
