"""A Gaussian model of standardised features: a few common factors, and blocks of features whose residuals correlate.

The covariance is F F' + B, with B block-diagonal, so Woodbury's identity avoids every matrix of all features by all
(Askari et al. 2021). With more examples than features, one shrunken block of them all is tried too.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clop.numerics.arrays import Array, blocks

_LEAST_UNEXPLAINED = 1e-4  # of a feature's variance, so that copies of one another still have a covariance
_EXAMPLES_PER_MEMBER = 8  # of a block, whose covariance is estimated whole
_LARGEST_BLOCK = 50
_LEAST_LINK = 0.3  # a weaker residual correlation explains under a tenth of the variance
_LINKS_PER_FEATURE = 3
_WHOLE_BLOCK_WIDTH = 1000  # features, whose full covariance takes about a second
_HELD_OUT = 5  # every fifth example chooses between the two models

Blocks = list[tuple[Array, Array]]  # by size: the features [block, member], and their matrices [block, member, member]


def times_blocks(X: Array, matrices: Blocks) -> Array:
    """X times the block-diagonal matrix."""
    out = np.empty_like(X)
    for members, own in matrices:
        if members.shape[1] == 1:
            out[:, members[:, 0]] = X[:, members[:, 0]] * own[:, 0, 0]
        else:
            out[:, members] = (X[:, members].transpose(1, 0, 2) @ own).transpose(1, 0, 2)
    return out


@dataclass(frozen=True, eq=False)
class Covariance:
    factors: Array  # F', [factor, feature]
    blocks: Blocks

    @cached_property
    def _inverse_blocks(self) -> Blocks:
        return [(members, np.linalg.inv(own)) for members, own in self.blocks]

    @cached_property
    def _inner_factor(self) -> tuple[Array, Array]:
        weighted = times_blocks(self.factors, self._inverse_blocks)
        return weighted, np.linalg.cholesky(np.eye(len(weighted)) + weighted @ self.factors.T)

    @cached_property
    def correction(self) -> Array:
        """U', with which the inverse covariance is B^-1 - U U'."""
        weighted, lower = self._inner_factor
        return np.linalg.solve(lower, weighted)

    def times_inverse(self, X: Array) -> Array:
        return times_blocks(X, self._inverse_blocks) - (X @ self.correction.T) @ self.correction

    def log_likelihood(self, X: Array) -> float:
        """Twice that of these rows, but for a constant."""
        logs = sum(np.linalg.slogdet(own)[1].sum() for _, own in self.blocks)
        return float(
            -len(X) * (logs + 2 * np.log(self._inner_factor[1].diagonal()).sum()) - (self.times_inverse(X) * X).sum()
        )


def fit_covariance(X: Array, freedom: int, groups: Array) -> Covariance:
    """For columns of mean 0 and mean square 1. The features of a group are always in one block."""
    rows, width = X.shape
    if width < min(freedom, _WHOLE_BLOCK_WIDTH):
        is_held_out = np.argsort(np.argsort((X * X).sum(axis=1))) % _HELD_OUT == 2  # by length, not by position
        rest, held_out = X[~is_held_out], X[is_held_out]
        by_factors = _by_factors(rest, freedom * len(rest) // rows, groups)
        if _as_one_block(rest).log_likelihood(held_out) >= by_factors.log_likelihood(held_out):
            return _as_one_block(X)
    return _by_factors(X, freedom, groups)


def _as_one_block(X: Array) -> Covariance:
    """Shrinking would hide near copies from one another, so the ridge is only as large as the rows are few."""
    rows, width = X.shape
    return Covariance(np.zeros((0, width)), [(np.arange(width)[None], _shrunk(X.T @ X / rows, rows)[None])])


def _shrunk(covariances: Array, rows: int) -> Array:
    """Each feature gains a share of the variance that the others leave it, which the sample understates."""
    size = covariances.shape[-1]
    floored = covariances + _LEAST_UNEXPLAINED * np.eye(size)
    unexplained = 1 / np.einsum("...ii->...i", np.linalg.inv(floored))
    return floored + (size - 1) / max(rows - size, 1) * unexplained[..., None] * np.eye(size)


def _by_factors(X: Array, freedom: int, groups: Array) -> Covariance:
    rows, width = X.shape
    values, vectors = np.linalg.eigh(X @ X.T if rows < width else X.T @ X)
    noise_edge = rows * (1 + (width / max(freedom, 1)) ** 0.5) ** 2  # Marchenko and Pastur's
    count = min(int((values > noise_edge).sum()), freedom // 3)
    values, vectors = values[len(values) - count :], vectors[:, len(values) - count :]
    scores = vectors if rows < width else X @ vectors / np.sqrt(values)
    loadings = scores.T @ X
    left, freedom = X - scores @ loadings, max(freedom - count, 1)
    chance = np.tanh(np.sqrt(2 * np.log(max(width, 2)) / freedom))  # the largest of a feature's null correlations
    largest = int(np.clip(freedom // _EXAMPLES_PER_MEMBER, 2, _LARGEST_BLOCK))
    block = clusters(left, max(chance, _LEAST_LINK), largest, groups)
    order, sizes = np.argsort(block, kind="stable"), np.bincount(block)
    matrices = []
    for size in np.unique(sizes[block]):
        members = order[sizes[block[order]] == size].reshape(-1, size)
        own = left.T[members]
        matrices.append((members, _shrunk(own @ own.transpose(0, 2, 1) / rows * (1 + count / freedom), freedom)))
    return Covariance(loadings / rows**0.5, matrices)


def clusters(X: Array, least: float, largest: float, start: Array) -> Array:
    """Each centred column's cluster, by single linkage on |r| above `least`, strongest first, from these clusters."""
    parent = np.unique(start, return_inverse=True)[1]
    own, sizes, leader = parent.tolist(), np.bincount(parent).tolist(), list(range(parent.max() + 1))

    def root(k: int) -> int:
        while leader[k] != k:
            leader[k] = leader[leader[k]]
            k = leader[k]
        return k

    for first, second in _links(X, least).tolist():
        a, b = root(own[first]), root(own[second])
        if a != b and sizes[a] + sizes[b] <= largest:
            leader[max(a, b)], sizes[min(a, b)] = min(a, b), sizes[a] + sizes[b]
    return np.unique([root(k) for k in own], return_inverse=True)[1]


def _links(X: Array, least: float) -> Array:
    """[link, 2]: each column with its closest few, strongest first."""
    width, found = X.shape[1], [np.zeros((0, 3))]
    columns = (X / np.linalg.norm(X, axis=0).clip(1e-300)).T.astype(np.float32, order="C")
    for part in blocks(width, width, 1 << 23):
        r = np.abs(columns[part] @ columns[: part.stop].T)
        each = np.arange(len(r))
        r[:, part] *= np.tri(len(r), k=-1, dtype=np.float32)
        for _ in range(_LINKS_PER_FEATURE):
            closest = r.argmax(axis=1)
            links = np.column_stack([each + part.start, closest, r[each, closest]])
            found.append(links[links[:, 2] > least])
            r[each, closest] = 0
    links = np.vstack(found)
    return links[np.argsort(-links[:, 2], kind="stable"), :2].astype(np.intp)
