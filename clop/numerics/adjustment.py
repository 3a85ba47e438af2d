"""What a linear model adjusts for, and so what is left of features and labels to be compared."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, require_memory
from clop.numerics.thresholds import JUST_FOUND, LEAST_STRATUM

_INDEPENDENT = 1e-7  # of a column's length, that the others must leave unexplained; as in R's lm
_ROUNDING = 1e-12  # of a column's length; residuals shorter than this are 0


def codes_of(*factors: Array) -> Array:
    """A number from 0 for each combination of these."""
    codes = np.zeros(len(factors[0]), dtype=np.intp)
    for factor in factors:
        own = np.unique(factor, return_inverse=True)[1]
        codes = np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
    return codes


def indicators_of(codes: Array) -> Array:
    require_memory(3 * len(codes) * (codes.max() + 1), f"{codes.max() + 1:,} categories", "Give them as groups.")
    return 1.0 * (codes[:, None] == np.arange(codes.max() + 1))


def members_of(codes: Array) -> sparse.csr_array:
    """[code, row]: 1 where the row has that code."""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def by_missing_pattern(block: Array) -> Iterator[tuple[Array, Array]]:
    """(columns, the mask of their known rows), for the columns that miss the same rows."""
    known = ~np.isnan(block)
    if known.all():
        yield np.arange(block.shape[1]), known[:, 0]
        return
    pattern = np.unique(np.packbits(known, axis=0), axis=1, return_inverse=True)[1].ravel()
    for columns in np.split(np.argsort(pattern, kind="stable"), np.cumsum(np.bincount(pattern))[:-1]):
        if known[:, columns[0]].any():
            yield columns, known[:, columns[0]]


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Each block has a mean of its own, and the covariates enter linearly. Shuffles stay within strata."""

    block: Array
    covariates: Array  # [observation, covariate]
    strata: Array  # the blocks, or parts of them
    # With pairs beside single subjects, those that are compared between subjects have a noise of their own ...
    between: Array | None = None
    between_weight: float = 1.0  # ... and a weight
    subject: Array | None = None  # each observation's, if some have several

    @classmethod
    def none(cls, count: int) -> Adjustment:
        return cls(np.zeros(count, dtype=np.intp), np.zeros((count, 0)), np.zeros(count, dtype=np.intp))

    @property
    def is_none(self) -> bool:
        return not self.block.any() and not self.basis.size

    def of_rows(self, rows: Array) -> Adjustment:
        if rows.all():
            return self
        block, strata = codes_of(self.block[rows]), codes_of(self.strata[rows])
        between, subject = (None if own is None else own[rows] for own in (self.between, self.subject))
        return Adjustment(block, self.covariates[rows], strata, between, self.between_weight, subject)

    @cached_property
    def basis(self) -> Array:
        """Orthonormal, of what the covariates add to the blocks."""
        return _orthonormal(_less_means(self.covariates, self.block), _lengths(self.covariates))

    @cached_property
    def moving(self) -> Array:
        """That basis if a shuffle would part an observation from its covariates; else no columns."""
        moves = np.abs(_less_means(self.basis, self.strata)).max(initial=0) > _INDEPENDENT
        return self.basis if moves else self.basis[:, :0]

    @property
    def freedom(self) -> int:
        return len(self.block) - int(self.block.max()) - 1 - self.basis.shape[1]

    def within_blocks(self, X: Array) -> Array:
        return _less_means(X, self.block)

    def unexplained(self, X: Array) -> Array:
        """The least-squares residuals of complete columns."""
        left = self.within_blocks(X)
        if self.basis.size:
            left -= self.basis @ (self.basis.T @ left)
        return left

    def residuals(self, X: Array) -> Array:
        """The same for features: exactly 0 if nothing is left of one, and with noise of one size throughout."""
        centred = X - X.mean(axis=0)
        left = self.unexplained(centred)
        left *= np.einsum("ij,ij->j", left, left) > _ROUNDING**2 * np.einsum("ij,ij->j", centred, centred)
        if self.between is not None:
            pooled = np.linalg.norm(left, axis=0) / max(self.freedom, 1) ** 0.5
            for rows, deviation in zip((~self.between, self.between), self._deviations(left), strict=True):
                left[rows] *= np.where(deviation > _ROUNDING * pooled, pooled, 0) / np.maximum(deviation, 1e-300)
        return left

    def _deviations(self, left: Array) -> list[Array]:
        """Within subjects, and between them."""
        parts = [~np.asarray(self.between), np.asarray(self.between)]
        freedoms = [max(self.of_rows(rows).freedom, 1) if rows.any() else 1 for rows in parts]
        return [
            np.linalg.norm(left[rows], axis=0) / freedom**0.5 for rows, freedom in zip(parts, freedoms, strict=True)
        ]

    def precision_of_parts(self, X: Array, targets: Array) -> tuple[Array, Array, Array]:
        """Within subjects and between them: the contrast's length, the noise, and the degrees of freedom.

        The noise is relative: the median ratio of these complete features, as in limma's consensus.
        """
        parts = ~np.asarray(self.between), np.asarray(self.between)
        lengths = np.array([np.linalg.norm(self.unexplained(targets)[rows]) for rows in parts])
        within, between = self._deviations(self.unexplained(X))
        ratios = within[usable] / between[usable] if (usable := within * between > 0).any() else np.ones(1)
        return lengths, np.array([np.median(ratios), 1]), np.array([self.of_rows(rows).freedom for rows in parts])

    def weighed_by(self, X: Array, targets: Array) -> Adjustment:
        """With the weight that suits shuffles, which cannot take a part's |z| beyond the root of its freedom."""
        lengths, noise, freedom = self.precision_of_parts(X, targets)
        if not lengths.all():
            return self
        within, between = part_weights(lengths, noise, freedom, lambda t, df: t * np.sqrt(df / (df + t * t))) / lengths
        return replace(self, between_weight=float(between / within))

    def contrasts(self, targets: Array) -> Array:
        """What is left of each target, at length 1; zeros where the design explains it entirely."""
        left = self.unexplained(targets)
        is_left = np.linalg.norm(left, axis=0) > _INDEPENDENT * _lengths(targets)
        if self.between is not None:
            left[self.between] *= self.between_weight
        return left * is_left / np.maximum(np.linalg.norm(left, axis=0), 1e-300)

    def tested(self, targets: Array) -> Array:
        """An orthonormal basis of those contrasts."""
        return _orthonormal(self.contrasts(targets), np.ones(targets.shape[1]))

    def matched(self, targets: Array) -> Adjustment:
        """With strata, as blocks, of observations whose covariates foretell about the same target.

        Ranks, bins and most other scores are not linear in a feature, so a linear adjustment alone would leave them
        tied to the covariates (Rosenbaum and Rubin 1983).
        """
        if not self.moving.size:
            return self
        propensity = np.round(self.basis @ _leading(self.basis.T @ targets), 11)
        key, sizes = codes_of(self.strata, propensity), np.bincount(self.strata)
        ties = np.bincount(key)
        midrank = (np.cumsum(ties) - ties / 2)[key] - (np.cumsum(sizes) - sizes)[self.strata]
        pieces = np.maximum(np.minimum(sizes // LEAST_STRATUM, np.round(np.sqrt(sizes))), 1)
        strata = codes_of(self.strata, np.floor(midrank * (pieces / sizes)[self.strata]))
        return replace(self, block=strata, strata=strata)


def part_weights(lengths: Array, noise: Array, freedom: Array, z_of: Callable[[Array, Array], Array]) -> Array:
    """Each part's z for an effect that is just found. A precise part with few degrees of freedom shows little."""
    t = np.geomspace(1, 100, 40)[:, None] * (lengths / noise) / np.linalg.norm(lengths / noise)
    z = z_of(t, freedom)
    together = np.linalg.norm(z, axis=1)
    return z[np.argmax(together >= min(JUST_FOUND, 0.9 * together[-1]))]


def _leading(explained: Array) -> Array:
    """The covariates' direction that says most about the targets, with a sign that ignores the rows' order."""
    direction = np.linalg.svd(explained, full_matrices=False)[2][0]
    return explained @ (direction * np.sign(direction[np.abs(direction).argmax()]))


def _less_means(X: Array, codes: Array) -> Array:
    if not codes.any():
        return X - X.mean(axis=0)
    return X - (members_of(codes) @ X / np.bincount(codes)[:, None])[codes]


def _lengths(X: Array) -> Array:
    return np.linalg.norm(X - X.mean(axis=0), axis=0)


def _orthonormal(X: Array, lengths: Array) -> Array:
    """A basis of these columns, without the directions that are nothing beside their former lengths."""
    X = X[:, lengths > 0] / lengths[lengths > 0]
    if not X.size:
        return X
    basis, sizes, turn = np.linalg.svd(X, full_matrices=False)
    signs = np.sign(turn[np.arange(len(turn)), np.abs(turn).round(9).argmax(axis=1)])
    return np.ascontiguousarray((basis * signs)[:, sizes > _INDEPENDENT])
