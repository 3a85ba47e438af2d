"""Which rows are held out together: stratified, with groups kept whole."""

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.numerics.arrays import Array


def strata(d: data, stratify: bool = True) -> Array:
    has_classes = d.Y is not None and d.target.kind != "real"
    return d.rows.codes if stratify and has_classes else np.zeros(len(d), dtype=np.intp)


def units(d: data) -> Array:
    """A number from 0 for each row, shared by the rows that must stay together."""
    return np.arange(len(d)) if d.groups is None else np.unique(d.groups, return_inverse=True)[1]


def fold_numbers(d: data, folds: float, stratify: bool, seed: tuple[int, ...], who: str) -> Array:
    """Each row's fold. Infinitely many folds leave out one example, or one group, at a time."""
    unit, stratum, random = units(d), strata(d, stratify), np.random.default_rng(seed)
    count, what = int(unit.max()) + 1, "examples" if d.groups is None else "groups"
    if count < 2 or count < folds < np.inf:
        raise ClopValueError(f"{who}: {count} {what} are too few for {folds} folds; folds=Inf leaves out one at a time")
    if folds >= count:
        return unit
    order, fold = random.permutation(count), np.empty(count, dtype=np.intp)
    if d.groups is None:
        fold[order[np.argsort(stratum[order], kind="stable")]] = np.arange(count) % int(folds)
        return fold
    shares = np.zeros((count, stratum.max() + 1))
    np.add.at(shares, (unit, stratum), 1 / np.bincount(stratum)[stratum])
    filled = np.zeros((int(folds), shares.shape[1]))
    for group in order[np.argsort(-shares[order].sum(axis=1).round(12), kind="stable")]:
        # Largest first, each to the fold that has least of its classes; of equal folds, the emptiest.
        fold[group] = np.lexsort((filled.sum(axis=1).round(12), (filled @ shares[group]).round(12)))[0]
        filled[fold[group]] += shares[group]
    return fold[unit]


def splits(d: data, folds: float, repeats: int, stratify: bool, seed: int, who: str) -> list[tuple[Array, Array]]:
    """(training rows, held-out rows) for each repeat and fold."""
    found = []
    for repeat in range(repeats):
        fold = fold_numbers(d, folds, stratify, (seed, repeat), who)
        found += [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(fold.max() + 1)]
    return found


def require_every_class(d: data, training: Array, who: str) -> None:
    classes = strata(d)
    absent = np.flatnonzero(np.bincount(classes[training], minlength=classes.max() + 1) == 0)
    if len(absent):
        raise ClopValueError(
            f"{who}: a fold would be trained without the class {d.target.classes[absent[0]]!r}, which has "
            f"{(classes == absent[0]).sum()} example(s); each class needs at least two examples in different groups "
            "(three for nested folds), and balanced=1"
        )


def subsample_rows(d: data, share: float, random: np.random.Generator) -> Array:
    """A mask of about that share of each class, in whole groups, with every class present."""
    unit, stratum = units(d), strata(d)
    rarity = np.argsort(np.argsort(-np.bincount(stratum), kind="stable"))[stratum]
    of_unit = np.zeros(unit.max() + 1, dtype=np.intp)
    np.maximum.at(of_unit, unit, rarity)  # a mixed group counts as its rarest class
    chosen = np.zeros(len(of_unit), dtype=bool)
    for k in np.unique(of_unit):
        members = random.permutation(np.flatnonzero(of_unit == k))
        chosen[members[: max(1, int(share * len(members)))]] = True
    return chosen[unit]
