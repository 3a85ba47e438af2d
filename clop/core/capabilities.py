"""What only some objects can do. Whoever needs one of these asks for it with isinstance, never for a class."""

# mypy: disable-error-code="empty-body"
from abc import ABCMeta
from collections.abc import Callable
from typing import Any, Self

from clop.core.dataset import data
from clop.numerics.arrays import Array


class Capability(metaclass=ABCMeta):  # noqa: B024
    """An object has a capability by having its method. Unlike typing's protocols, the answer is cached by class."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return all(hasattr(other, name) for name, method in vars(cls).items() if callable(method))


class Selects(Capability):
    def _selection(self) -> Array:
        """The input columns that it outputs, in order."""


class DropsColumns(Capability):
    def _passed(self) -> Array:
        """The input columns that a transform outputs, though it ranks none."""


class SpellsOut(Capability):
    def _sources(self) -> Array:
        """The input column that each output column is a part of."""


class UsesFewFeatures(Capability):
    def _features_used(self) -> Array | None:
        """The features that a learner gives a weight, most important first; None if that is all."""


class HasProbabilities(Capability):
    def _probabilities(self, decisions: Array) -> Array:
        """The probability that each column of decision values stands for."""


class HasOwnProbabilities(Capability):
    def _has_probabilities(self) -> bool: ...

    def _probabilities_of(self, d: data) -> Array:
        """Each class's probability, where that cannot be told from the decision values."""


class BoundsItsError(Capability):
    def _leave_one_out_bound(self, name: str, d: data) -> float: ...


class PenalisesIntercept(Capability):
    def _with_free_intercept(self, d: data) -> Self:
        """The learner that need not spend its weights on the features' means."""


class AdjustsPvalues(Capability):
    def _adjusted_pvalues(self, seen: Any) -> Array:
        """A filter's p-values for observations in blocks or with covariates, whose numeric features are residuals."""


class ChecksLearned(Capability):
    def _check_learned(self) -> None:
        """Refuse a learned record from a file that could do harm."""


# Shortcuts. Each gives None where retraining is as quick, and is tested equal to it.


class RepeatsRows(Capability):
    def _train_repeated(self, d: data, times: Array) -> Self | None:
        """Trained on each example that many times."""


class DropsFeatures(Capability):
    def _weights_as_features_go(self, d: data) -> Callable[[int | None], Any] | None:
        """A function that drops one more feature and returns every feature's |weight|."""


class TogglesFeatures(Capability):
    def _decisions_toggling(self, training: data, held_out: data, subset: Array, features: Array) -> Array | None:
        """Decisions [feature, held-out row], with each feature added to the subset or taken from it."""
