"""Which rows are held out or drawn together."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from clop.core.errors import ClopValueError, ClopWarning
from clop.numerics.arrays import Array

Seed = tuple[int, ...]
_LEAST_SHARE_IN_THE_PAST = 0.5  # of the earlier groups' rows; with less, forward folds hardly resemble the final model


@dataclass(frozen=True, eq=False)
class Design:
    """Every fold, subsample and bootstrap of examples comes from here."""

    stratum: Array  # each row's class, or 0 without classes
    groups: Array | None

    @cached_property
    def unit(self) -> Array:
        """A number from 0 for each row, shared by the rows that are not independent."""
        return np.arange(len(self.stratum)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def unit_count(self) -> int:
        return int(self.unit.max()) + 1

    def without_classes(self) -> Design:
        """Its draws leave the share of each class to chance."""
        return Design(np.zeros_like(self.stratum), self.groups)

    def folds(self, folds: float, stratify: bool, seed: Seed, who: str) -> Array:
        """Each row's fold. Infinitely many folds leave out one example, or one group, at a time."""
        count, what = self.unit_count, "examples" if self.groups is None else "groups"
        if count < 2 or count < folds < np.inf:
            raise ClopValueError(
                f"{who}: {count} {what} are too few for {folds} folds; folds=Inf leaves out one at a time"
            )
        if folds >= count:
            return self.unit
        stratum = self.stratum * stratify
        order, fold = np.random.default_rng(seed).permutation(count), np.empty(count, dtype=np.intp)
        if self.groups is None:
            fold[order[np.argsort(stratum[order], kind="stable")]] = np.arange(count) % int(folds)
            return fold
        shares = np.zeros((count, stratum.max() + 1))
        np.add.at(shares, (self.unit, stratum), 1 / np.bincount(stratum)[stratum])
        filled = np.zeros((int(folds), shares.shape[1]))
        for group in order[np.argsort(-shares[order].sum(axis=1).round(12), kind="stable")]:
            # Largest first, each to the fold that has least of its classes; of equal folds, the emptiest.
            fold[group] = np.lexsort((filled.sum(axis=1).round(12), (filled @ shares[group]).round(12)))[0]
            filled[fold[group]] += shares[group]
        return fold[self.unit]

    def forward_folds(self, folds: float, who: str) -> Array:
        """Each row's fold for rows in time order, or -1 for the first, which are only trained on.

        Groups count by their first rows. Infinitely many folds hold out each of the later half in turn.
        """
        count, what = self.unit_count, "examples" if self.groups is None else "groups"
        if count < 2 or count <= folds < np.inf:
            raise ClopValueError(
                f"{who}: {count} {what} are too few for {folds} forward folds and a first part to train on; "
                "use fewer folds"
            )
        folds, size = (count // 2, 1) if folds == np.inf else (int(folds), count // (int(folds) + 1))
        turn = np.argsort(np.argsort(np.unique(self.unit, return_index=True)[1]))
        fold = np.maximum((turn - (count - folds * size)) // size, -1)[self.unit]
        past, earlier = int(np.argmax(fold == folds - 1)), int((fold < folds - 1).sum())
        if past < _LEAST_SHARE_IN_THE_PAST * earlier:
            warnings.warn(
                f"{who}: the groups overlap in time, so the last forward fold can train on only {past:,} of the "
                f"{earlier:,} rows of earlier groups; to forecast the same groups' later rows, leave out groups",
                ClopWarning,
                stacklevel=2,
            )
        return fold

    @cached_property
    def _units_by_class(self) -> dict[int, Array]:
        """The commonest class first. A mixed group counts as its rarest class."""
        classes = np.argsort(-np.bincount(self.stratum), kind="stable")
        rarity = np.zeros(self.unit_count, dtype=np.intp)
        np.maximum.at(rarity, self.unit, np.argsort(classes)[self.stratum])
        return {classes[k]: np.flatnonzero(rarity == k) for k in np.unique(rarity)}

    def subsample(self, share: float, random: Generator) -> Array:
        """A mask of about that share of each class, in whole groups."""
        drawn = [random.permutation(own)[: max(1, int(share * len(own)))] for own in self._units_by_class.values()]
        return np.isin(self.unit, np.concatenate(drawn))

    def bootstrap(self, random: Generator) -> Array:
        """How often each row is drawn when whole groups are drawn with replacement from each class."""
        drawn = [random.choice(own, len(own)) for _, own in sorted(self._units_by_class.items())]
        return np.bincount(np.concatenate(drawn), minlength=self.unit_count)[self.unit]

    def some_rows(self, most: float, balance: bool, random: Generator) -> Array:
        """That many rows to train on, with every class if there is room; with `balance`, in equal numbers."""
        order = random.permutation(len(self.stratum))
        stratum, turn = self.stratum[order], np.empty(len(order))
        for k in np.unique(stratum):
            turn[stratum == k] = np.arange((stratum == k).sum())
        # In turns, the positive class goes first.
        order = order[np.lexsort((-stratum, turn)) if balance else np.argsort(turn > 0, kind="stable")]
        return np.sort(order[: int(min(most, len(order)))])
