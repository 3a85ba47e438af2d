"""What groups and covariates make of the rows: the independent observations, and what a test adjusts for.

Rows that share a group and a label are one observation. Where labels vary within a group, the group is a block. Groups
with one label are compared with one another, and so are the groups' means if some classes never share a group.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from clop.core.design import Seed
from clop.core.errors import ClopValueError
from clop.core.shuffles import reversed_or_not, within_strata
from clop.numerics import replicates
from clop.numerics.adjustment import Adjustment, codes_of, indicators_of, members_of
from clop.numerics.arrays import Array
from clop.numerics.thresholds import POOLING_ERROR, ROOMY_STRATA
from clop.numerics.units import in_safe_units

_TARGET_LEVELS = 4  # of a real target, among which replicates are evened
NO_FREEDOM = (
    "the groups and covariates leave no degrees of freedom to tell an effect from noise; a test needs more "
    "independent groups, or fewer covariates"
)


def targets_of(labels: Array, classes: int) -> Array:
    """[observation, column]: a real target, or the indicators of the classes that are each set against the rest."""
    if not classes:
        return in_safe_units(labels)[:, None]
    return 1.0 * (labels[:, None] == np.arange(classes == 2, classes))


class Study:
    """Each observation is the mean of its `members` [observation, row], and `source` is a row with its label."""

    def __init__(self, labels: Array, is_real: bool, unit: Array, covariates: Array | None) -> None:
        self.labels, self.is_real, self.unit, self.covariates = labels, is_real, unit, covariates
        self.replicate = codes_of(unit, labels)  # shared by the rows of one group and label
        self.first_rows = np.unique(self.replicate, return_index=True)[1]
        group = unit[self.first_rows]
        self.repeats = np.bincount(group)  # each group's number of labels
        within = np.flatnonzero(self.repeats[group] > 1)
        self.compared, between_source = self._between_groups(group)
        self.source = np.concatenate([self.first_rows[within], between_source])
        self.members = sparse.vstack([members_of(self.replicate)[within], members_of(unit)[self.compared]], "csr")
        self.block = np.concatenate([group[within], np.full(len(self.compared), -1)])

    def _between_groups(self, group: Array) -> tuple[Array, Array]:
        """The groups that are compared with one another, and a row with the label that stands for each.

        If some subjects have ill-before and ill-after, and others well-before and well-after, those are two families of
        classes. No subject compares them, so the subjects' means do, each standing for its family's least label.
        """
        source = self.first_rows[np.cumsum(self.repeats) - self.repeats]
        is_compared = self.repeats == 1
        if not self.is_real and not is_compared.all() and self.labels.max() > 1:
            from scipy.sparse.csgraph import connected_components

            has_class = members_of(self.labels[self.first_rows]) @ members_of(group).T
            family = connected_components(has_class @ has_class.T)[1][self.labels]
            if family.min() < family.max():
                by_label = np.argsort(self.labels, kind="stable")
                families, first = np.unique(family[by_label], return_index=True)
                least_label = by_label[first][np.searchsorted(families, family[source])]
                source, is_compared = np.where(is_compared, source, least_label), np.ones(len(source), dtype=bool)
        if not is_compared.all() and len(np.unique(self.labels[source[is_compared]])) < 2:
            is_compared[:] = False
        return np.flatnonzero(is_compared), source[is_compared]

    @cached_property
    def targets(self) -> Array:
        return targets_of(self.labels[self.source], 0 if self.is_real else self.labels.max() + 1)

    @cached_property
    def adjustment(self) -> Adjustment:
        numbers, factors = self._covariates()
        block, is_between = codes_of(self.block), self.block < 0
        if is_between.all() and factors:  # the factor with most levels needs no columns
            block = factors.pop(int(np.argmax([factor.max() for factor in factors])))
        factors = [factor for factor in factors if codes_of(block, factor).max() > block.max()]
        columns = np.hstack([np.zeros((len(block), 0)), *numbers, *map(indicators_of, factors)])
        is_mixed = is_between.any() and not is_between.all()
        if is_mixed:  # a covariate may act otherwise within subjects than between them
            columns = np.hstack([columns * is_between[:, None], columns * ~is_between[:, None]])
        subject = None if is_between.all() else np.where(is_between, -1 - np.arange(len(block)), self.block)
        adjustment = Adjustment(block, columns, block, is_between if is_mixed else None, subject=subject)
        cells = codes_of(block, *factors)
        has_room = len(cells) - cells.max() - 1 >= ROOMY_STRATA * adjustment.freedom
        if factors and has_room and codes_of(cells, self.labels[self.source]).max() > cells.max():
            return replace(adjustment, strata=cells)
        return adjustment

    def _covariates(self) -> tuple[list[Array], list[Array]]:
        """The observations' numeric covariates as columns, and their categorical ones as codes."""
        numbers, factors, sizes = [], [], self.members.sum(axis=1)[:, None]
        for name in self._names:
            values = self.covariates[name]  # type: ignore[index]
            codes = codes_of(values)
            is_category = values.dtype.kind == "U" or codes.max() < 2
            of_first_row = codes[self.members.indices[self.members.indptr[:-1]]]
            if (
                is_category
                and (codes[self.members.indices] == np.repeat(of_first_row, np.diff(self.members.indptr))).all()
            ):
                factors.append(codes_of(of_first_row))
            else:  # a category that varies among replicates enters by its shares
                columns = indicators_of(codes) if is_category else in_safe_units(values)[:, None]
                means = self.members @ columns / sizes
                numbers.append(means * (np.ptp(means, axis=0) > 1e-12 * np.ptp(columns, axis=0)))
        return numbers, factors

    @property
    def _names(self) -> tuple[str, ...]:
        return () if self.covariates is None else self.covariates.dtype.names or ()

    @cached_property
    def freedom(self) -> int:
        """What is left to estimate the noise from."""
        return self.adjustment.freedom - self.adjustment.tested(self.targets).shape[1]

    @cached_property
    def evened(self) -> Study:
        """With rows left out, if observations of some labels have more of them and so could not trade places."""
        sizes, labels = np.diff(self.members.indptr), self.labels[self.source]
        if sizes.min() == sizes.max() or not replicates.go_with_labels(sizes, self.targets, self.adjustment):
            return self
        if self.is_real:
            labels = np.searchsorted(np.quantile(labels, np.arange(1, _TARGET_LEVELS) / _TARGET_LEVELS), labels)
        evened = Study(self.labels, self.is_real, self.unit, self.covariates)
        evened.members = replicates.thinned(
            self.members, replicates.matched_sizes(sizes, labels, self.adjustment.strata)
        )
        return evened

    @property
    def may_pool_variances(self) -> bool:
        """Not if the observations that weigh most in the comparison are the noisy ones, with few rows."""
        noise = 1 / np.diff(self.members.indptr)
        return bool((noise @ self.adjustment.contrasts(self.targets) ** 2).max() <= POOLING_ERROR * noise.mean())

    def require_testable(self, who: str) -> None:
        labels, is_grouped = self.labels[self.source], len(self.source) < len(self.labels)
        if (
            is_grouped
            and (self.block < 0).all()
            and len(np.unique(labels)) == len(labels) <= (2 if self.is_real else np.inf)
        ):
            raise ClopValueError(
                f"{who}: the labels are confounded with the groups: each label is a single group, so no test can tell "
                "its effect from that group's own. A test needs several groups per label"
            )
        if self.adjustment.contrasts(self.targets).any():
            return
        culprits = [name for name in self._names if self._is_confounded_by(name)] or self._names
        for name, values in ((name, np.asarray(self.covariates)[name]) for name in culprits):
            if values.dtype.kind == "U" and 2 * len(np.unique(values)) > len(values) > 4:
                raise ClopValueError(
                    f"{who}: the covariate {name!r} is text with a category for almost every row, which explains any "
                    "labels; if it is a measurement, give it as numbers, in a data frame"
                )
        raise ClopValueError(
            f"{who}: the labels are confounded with the covariate{'s' * (len(culprits) > 1)} "
            f"{', '.join(map(repr, culprits))}, which would explain any difference as well. No test can tell them "
            "apart; without that adjustment, what is found may be due to either"
        )

    def _is_confounded_by(self, name: str) -> bool:
        alone = Study(self.labels, self.is_real, self.unit, np.asarray(self.covariates)[[name]])
        return not alone.adjustment.contrasts(alone.targets).any()

    @cached_property
    def matched(self) -> Adjustment:
        """The adjustment for scores that are not linear."""
        return self.adjustment.matched(self.targets)

    def explained_by_covariates(self, X: Array) -> Array:
        """For each row, its observation's share of X along the covariates, within the blocks."""
        known, basis = np.nan_to_num(X - np.nanmean(X, axis=0)), self.adjustment.basis
        explained = basis @ (basis.T @ (self.members @ known / self.members.sum(axis=1)[:, None]))
        return self.members.T @ explained

    def shuffles(self, count: int, seed: Seed, by_reversal: bool = False) -> Array:
        """[shuffle, row]: the row whose label this row takes. Replicates keep one label.

        `by_reversal` only turns a subject's labels round, or leaves them, which keeps the size of its own slope.
        """
        orders, within = within_strata(self.matched.strata, count, seed), np.count_nonzero(self.block >= 0)
        if by_reversal:
            orders[:, :within] = reversed_or_not(self.block[:within], self.labels[self.source[:within]], count, seed)
        group = self.unit[self.first_rows]
        first_of_group, is_within = np.cumsum(self.repeats) - self.repeats, self.repeats[group] > 1
        taken = np.tile(self.first_rows, (count, 1))
        taken[:, is_within] = self.source[orders[:, :within]]
        # A group that is compared with others takes the labels of a donor: its first class of replicates gets the
        # donor's first label, its second the second, and so on, starting again if the donor has fewer.
        donor = np.tile(np.arange(len(self.repeats)), (count, 1))
        donor[:, self.compared] = self.compared[orders[:, within:] - within]
        turn = (np.arange(len(group)) - first_of_group[group]) % self.repeats[donor[:, group]]
        return np.take_along_axis(taken, first_of_group[donor[:, group]] + turn, axis=1)[:, self.replicate]
