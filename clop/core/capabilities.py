"""What only some objects can do. Whoever needs one of these asks for it with isinstance, never for a class."""

from collections.abc import Callable
from typing import Any, Protocol, Self, runtime_checkable

from clop.core.dataset import data
from clop.numerics.arrays import Array


@runtime_checkable
class Selects(Protocol):
    def _selection(self) -> Array:
        """The input columns that it outputs, in order."""


@runtime_checkable
class UsesFewFeatures(Protocol):
    def _features_used(self) -> Array | None:
        """The features that a learner gives a weight, most important first; None if that is all."""


@runtime_checkable
class HasProbabilities(Protocol):
    def _probabilities(self, decisions: Array) -> Array:
        """The probability that each column of decision values stands for."""


@runtime_checkable
class BoundsItsError(Protocol):
    def _leave_one_out_bound(self, name: str, d: data) -> float: ...


@runtime_checkable
class ChecksLearned(Protocol):
    def _check_learned(self) -> None:
        """Refuse a learned record from a file that could do harm."""


# Shortcuts. Each gives None where retraining is as quick, and is tested equal to it.


@runtime_checkable
class RepeatsRows(Protocol):
    def _train_repeated(self, d: data, times: Array) -> Self | None:
        """Trained on each example that many times."""


@runtime_checkable
class DropsFeatures(Protocol):
    def _weights_as_features_go(self, d: data) -> Callable[[int | None], Any] | None:
        """A function that drops one more feature and returns every feature's |weight|."""


@runtime_checkable
class TogglesFeatures(Protocol):
    def _decisions_toggling(self, training: data, held_out: data, subset: Array, features: Array) -> Array | None:
        """Decisions [feature, held-out row], with each feature added to the subset or taken from it."""
