"""null=auto for tests of means and correlations: the permutation tail replaces a table that cannot be trusted.

A table is trusted if a feature's residuals look normal, so that it is exact, or if its moments show that the
permutation tail must be close to it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.adjustment import Adjustment, by_missing_pattern
from clop.numerics.arrays import Array, Matrix, blocks, by_column, dense, stored, take_columns
from clop.numerics.fdr import best_of
from clop.numerics.tails import sums
from clop.numerics.tails.doubts import Shape, is_welch_doubted, lattice_error, mended, normal_equivalent, table_error
from clop.numerics.tails.glance import Glance
from clop.numerics.tallies import Tallies
from clop.numerics.thresholds import (
    AMPLE_EXAMPLES,
    MANY_ENTRIES,
    NOT_NORMAL,
    NOT_NORMAL_TARGET,
    PERFECT_SHARE,
    SKEWED_CROWD,
    TOLERATED_ERROR,
    WORTH_CHECKING,
)
from clop.numerics.tuning import SCORING_CELLS
from clop.numerics.units import in_safe_units

_CROWD_SAMPLE, _CROWD_CELLS = 200, 40_000  # features, and more of them if they are short
_COULD_OVERTAKE = 30  # times the least p-value of a feature's tests; the others' tables are left alone


class Tests(NamedTuple):
    """A feature's tests: one, or one for each class against the rest."""

    table: Array  # [test, feature]: the textbook p-values
    share: Array  # [test, feature]: of the squares, what the labels explain
    of_ranks: bool = False  # which are never normal
    table_is_normal: bool = False  # not Student's
    welch: Array | None = None  # [test, feature]: its |t|, if that is the statistic
    is_moderated: bool = False  # and among few examples, so that equal values are no cause for doubt


def by_class(
    tests: Tests, X: Matrix, codes: Array, sizes: Array, tallies: Tallies | None = None, means: Array | None = None
) -> Array:
    """The p-values, for independent examples in classes of these `sizes` [test, class, feature or 1].

    The columns' `tallies` and the classes' `means` only save work.
    """
    pvalues, suspects = tests.table.copy(), _suspects(tests)
    sizes = np.broadcast_to(sizes, (*sizes.shape[:2], X.shape[1]))

    def residuals(block: Matrix) -> Array:
        block = np.array(in_safe_units(dense(block)))
        for k in range(codes.max() + 1):
            own = block[codes == k]
            block[codes == k] = own - np.nansum(own, axis=0) / np.maximum((own == own).sum(axis=0), 1)
        return block

    class_sizes = np.bincount(codes)
    shares = class_sizes[class_sizes > 0] / len(codes)
    is_unbalanced = np.abs(Shape.of_a_class(shares).skewness).max() > SKEWED_CROWD
    may_be_normal = tallies is None and not (sparse.issparse(X) or tests.of_ranks or tests.welch is not None)
    glance = Glance.at(X, codes, means) if means is not None and may_be_normal and len(suspects) else None
    none_is_normal = _is_abnormal_crowd(tests, X, suspects, residuals, is_unbalanced, glance)
    if glance and not none_is_normal:
        looks_normal = ~glance.may_be_lumpy & (glance.shape.jarque_bera(len(codes)) <= NOT_NORMAL)
        suspects = suspects[(~looks_normal | (tests.share > PERFECT_SHARE).any(axis=0))[suspects]]
    for columns, block in _blocks(X, suspects) if tallies is None else [(suspects, None)] * bool(len(suspects)):
        own = Tallies.of(block) if tallies is None else tallies.take(columns)
        own_sizes, share, is_lumpy = sizes[:, :, columns], tests.share[:, columns], own.is_lumpy
        count, feature, z = own.known, Shape(*own.shape()), normal_equivalent(tests.table[:, columns])
        labels = Shape.of_a_class(np.where(own_sizes > 0, own_sizes, np.inf).min(axis=1) / count)
        error = table_error(z, count - 1, feature, labels, tests.table_is_normal)
        if sizes.shape[1] == 2:
            error += lattice_error(z, count, feature, labels) * is_lumpy
        if tests.welch is not None:  # a skewed feature's mean and variance rise together, whatever the other class does
            error += 2 * np.abs(feature.skewness * labels.skewness) * z**3 / 6 / np.sqrt(count)
        is_off = (error > TOLERATED_ERROR) | feature.has_outlier(count)
        is_abnormal = (is_lumpy & (not tests.is_moderated)) | tests.of_ranks | none_is_normal
        if len(unsure := np.flatnonzero(is_off.any(axis=0) & ~is_abnormal)):
            shape = Shape.of_residuals(residuals(take_columns(block, unsure)))
            is_abnormal[unsure] = shape.jarque_bera(count[unsure]) > NOT_NORMAL
        is_doubted = ((is_off & is_abnormal) | (share > PERFECT_SHARE)) & (tests.table[:, columns] < 1)
        if tests.welch is not None:
            is_doubted |= is_welch_doubted(tests.table[:, columns], own_sizes.min(axis=1), own_sizes.max(axis=1))
        for test, j in _most_telling_first(pvalues, columns, is_doubted):
            alike, at = (own.take(j), own_sizes[test, :, j]), (test, columns[j])
            if tests.welch is None:
                pvalues[at] = mended(pvalues[at], sums.class_tails(*alike, share[test, j]))
            else:
                pvalues[at] = mended(pvalues[at], sums.welch_tails(*alike, tests.welch[at], share[test, j]))
    return best_of(pvalues)


def by_residual(tests: Tests, X: Matrix, targets: Array, adjustment: Adjustment, is_real: bool) -> Array:
    """The p-values, for a real target or any design. One test is of all the `targets`; several, of one each."""
    pvalues, suspects = tests.table.copy(), _suspects(tests)
    if is_real and not tests.of_ranks and _looks_normal(targets, adjustment):  # the table is then exact for any feature
        return best_of(pvalues)
    residuals = partial(_residuals, targets=targets, adjustment=adjustment)
    none_is_normal = _is_abnormal_crowd(tests, X, suspects, residuals, _is_unbalanced(targets, adjustment))
    for some, block in _blocks(X, suspects):
        is_complete = not np.isnan(stored(block)).any()
        everything = [(np.arange(len(some)), np.ones(len(targets), dtype=bool))]
        for alike, rows in everything if is_complete else by_missing_pattern(dense(block)):
            known = block if is_complete else dense(take_columns(block, alike))[rows]
            _mend_complete(pvalues, some[alike], tests, known, targets[rows], adjustment.of_rows(rows), none_is_normal)
    return best_of(pvalues)


def _mend_complete(
    pvalues: Array,
    columns: Array,
    tests: Tests,
    X: Matrix,
    targets: Array,
    adjustment: Adjustment,
    none_is_normal: bool,
) -> None:
    tallies, tested = Tallies.of(X), adjustment.tested(targets)
    left = None if adjustment.is_none else adjustment.residuals(in_safe_units(dense(X)))
    feature = Shape(*tallies.shape()) if left is None else Shape.of_residuals(left)
    contrasts, z = Shape.of_residuals(adjustment.contrasts(targets)), normal_equivalent(tests.table[:, columns])
    errors = table_error(z, np.array(adjustment.freedom), feature, Shape(*(each[:, None] for each in contrasts)))
    is_lumpy = tallies.is_lumpy & (not tests.is_moderated)
    if left is not None:  # its entries may all lie in a few blocks, which moments do not show
        is_rare = is_lumpy & (tallies.known - np.maximum.reduceat(tallies.size, tallies.first[:-1]) < MANY_ENTRIES)
        errors += z / 2 * np.sqrt(feature.kurtosis * contrasts.kurtosis.max() / max(adjustment.freedom, 1)) * is_rare
    is_off = (errors if len(z) > 1 else errors.max(axis=0, keepdims=True)) > TOLERATED_ERROR
    is_off |= feature.has_outlier(len(targets))
    is_abnormal = is_lumpy | tests.of_ranks | none_is_normal
    if len(unsure := np.flatnonzero(is_off.any(axis=0) & ~is_abnormal)):
        shape = Shape.of_residuals(_residuals(take_columns(X, unsure), targets, adjustment))
        is_abnormal[unsure] = shape.jarque_bera(adjustment.freedom) > NOT_NORMAL
    share = tests.share[:, columns]
    is_doubted = ((is_off & is_abnormal) | (share > PERFECT_SHARE)) & (tests.table[:, columns] < 1)
    for test, j in _most_telling_first(pvalues, columns, is_doubted):
        for k in np.unique(test):
            some, basis = j[test == k], tested if len(z) == 1 else adjustment.contrasts(targets[:, [k]])
            if left is None and basis.shape[1] == 1:
                tails = sums.target_tails(tallies.take(some), targets[:, k], share[k, some])
            else:
                tails = sums.residual_tails(in_safe_units(dense(take_columns(X, some))), basis, adjustment)
            pvalues[k, columns[some]] = mended(pvalues[k, columns[some]], tails)


def _suspects(tests: Tests) -> Array:
    return np.flatnonzero(best_of(tests.table) < WORTH_CHECKING)


def _blocks(X: Matrix, columns: Array) -> Iterator[tuple[Array, Matrix]]:
    each = stored(X).size / X.shape[1]
    held = by_column(take_columns(X, columns)) if sparse.issparse(X) else None
    for part in blocks(len(columns), each, max(SCORING_CELLS, 64 * int(each))):
        yield columns[part], take_columns(X, columns[part]) if held is None else held[:, part]


def _residuals(block: Matrix, targets: Array, adjustment: Adjustment) -> Array:
    """Of the complete columns, from the whole model."""
    block = in_safe_units(dense(block))
    left, tested = adjustment.residuals(block[:, ~np.isnan(block).any(axis=0)]), adjustment.tested(targets)
    return left - tested @ (tested.T @ left)


def _is_unbalanced(targets: Array, adjustment: Adjustment) -> bool:
    return bool(np.abs(Shape.of_residuals(adjustment.contrasts(targets)).skewness).max() > SKEWED_CROWD)


def _crowd(X: Matrix, residuals: Callable[[Matrix], Array], glance: Glance | None = None) -> Shape:
    sample = np.arange(0, X.shape[1], 1 + X.shape[1] // max(_CROWD_SAMPLE, _CROWD_CELLS // X.shape[0]))
    if glance and not np.isnan(glance.shape.kurtosis[sample]).any():
        return Shape(*(moment[sample] for moment in glance.shape))
    return Shape.of_residuals(residuals(take_columns(X, sample)))


def _is_abnormal_crowd(
    tests: Tests,
    X: Matrix,
    suspects: Array,
    residuals: Callable[[Matrix], Array],
    is_unbalanced: bool,
    glance: Glance | None = None,
) -> bool:
    """With few examples no feature can show that it is not normal, but all together can. Sparse ones are lumpy anyway.

    Equal classes are robust to it, and when they are small, shuffles could show no small p-value.
    """
    rows, is_sparse = X.shape[0], 2 * stored(X).size < X.shape[0] * X.shape[1]
    if tests.of_ranks or tests.is_moderated or is_sparse or not len(suspects):
        return False
    if not is_unbalanced and rows < AMPLE_EXAMPLES:
        return False
    crowd = _crowd(X, residuals, glance)
    return crowd.is_skewed_crowd or (is_unbalanced and crowd.is_heavy_crowd(rows))


def is_small_class_exposed(X: Matrix, targets: Array, adjustment: Adjustment) -> bool:
    """To outliers, one of which can make its mean."""
    if not _is_unbalanced(targets, adjustment):
        return False
    crowd = _crowd(X, partial(_residuals, targets=targets, adjustment=adjustment))
    return crowd.is_skewed_crowd or crowd.is_heavy_crowd(X.shape[0])


def _looks_normal(target: Array, adjustment: Adjustment) -> bool:
    shape = Shape.of_residuals(adjustment.contrasts(target))
    return not Tallies.of(target).is_lumpy[0] and bool(shape.jarque_bera(adjustment.freedom)[0] <= NOT_NORMAL_TARGET)


def _most_telling_first(pvalues: Array, columns: Array, is_doubted: Array) -> Iterator[tuple[Array, Array]]:
    """The doubted (tests, places in `columns`): each feature's best, and once that is mended, its close rivals."""
    waiting, factor = is_doubted.copy(), 1
    while True:
        own = pvalues[:, columns]
        chosen = waiting & (own <= np.minimum(factor * own.min(axis=0), WORTH_CHECKING))
        if chosen.any():
            yield np.nonzero(chosen)
        elif factor > 1:
            return
        waiting, factor = waiting & ~chosen, _COULD_OVERTAKE
