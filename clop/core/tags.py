"""One record of what an object takes and does."""

from typing import NamedTuple

from clop.core.target import ANY_TARGET

# A user's class may give these as plain attributes, as in `multivariate = True`.
PLAIN_TAGS = (
    "multivariate",
    "one_sided",
    "conservative",
    "targets",
    "needs_labels",
    "takes_missing",
    "takes_categories",
    "takes_weights",
)


class Tags(NamedTuple):
    """Declared as keywords of the class, as in `class knn(KernelMachine, targets=ANY_TARGET)`, and inherited."""

    # What it takes.
    targets: tuple[str, ...] = ANY_TARGET  # those that its own mathematics handles
    splits_classes: bool = False  # it takes more classes than it knows by setting each against the rest
    needs_labels: bool = True
    takes_missing: bool = False
    takes_categories: bool = False  # two categories always pass, as a number with two values
    takes_no_columns: bool = False
    streams: bool = False  # reads any dtype in blocks, so a memory-mapped matrix is never converted whole

    # What it does.
    predicts: bool = False  # its outputs are decisions, not features
    cross_validates: bool = False  # its outputs are folds, so nothing can follow it
    keeps_columns: bool = True  # each output column is still one input feature
    acts_by_column: bool = False  # and depends on no other
    weighs_by_gain: bool = False  # its weights are shares of what splits gain, not slopes
    fills_missing: bool = False
    training_outputs_differ: bool = False  # from what `test` gives on the training data
    follows_row_order: bool = False  # by its definition, as the perceptron does

    # For filters.
    multivariate: bool = False
    gives_pvalues: bool = False
    gives_fdr: bool = False  # from its p-values, or in a way of its own
    one_sided: bool = False  # tells `check` that it favours features that are high in the positive class
    conservative: bool = False  # tells `check` that the p-values are upper bounds, larger than uniform

    # These count its members too.
    task: str | None = None  # 'classification' or 'regression' if it does only that; 'mixed' if its members differ
    sees_labels: bool = True  # the labels can influence what it learns
    weighs_curves: bool = False  # its weights also reward a feature's curves, as those of trees and kernels do
    takes_weights: bool = False  # it learns from `d.weights`; a learner that does not refuses them
    tolerates_missing: bool = False  # missing values can pass through it
    reads_kernel_values: bool = False  # its columns stand for the training examples, so a fold must cut them too

    @property
    def accepted_targets(self) -> tuple[str, ...]:
        splits = self.splits_classes and "two" in self.targets and "many" not in self.targets
        return (*self.targets, "many") if splits else self.targets

    def holding(self, members: list[Tags]) -> Tags:
        tasks = {member.task for member in members} - {None}
        return self._replace(
            task=self.task or ("mixed" if len(tasks) > 1 else next(iter(tasks), None)),
            sees_labels=self.sees_labels or any(member.sees_labels for member in members),
            weighs_curves=self.weighs_curves or any(member.weighs_curves for member in members),
            takes_weights=self.takes_weights or any(member.takes_weights for member in members),
            tolerates_missing=self.tolerates_missing and all(member.tolerates_missing for member in members),
            reads_kernel_values=any(member.reads_kernel_values for member in members),
        )
