"""One set of outputs beside the truth: the counts, residuals and weights from which every measure is made."""

from functools import cached_property

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError, Option
from clop.core.outputs import Decisions, decided_codes
from clop.core.target import Target
from clop.numerics.arrays import Array, dense


class TooAlikeError(ClopValueError):
    """These examples lack a class, or a spread of targets, that another draw of them might have."""


def vocabulary_of(outputs: data) -> Target:
    return outputs.decides if isinstance(outputs, Decisions) else outputs.target


class Predictions:
    """Both are in the vocabulary of the model that made the outputs. Rows of weight 0 are left out."""

    def __init__(self, outputs: data, who: str) -> None:
        if outputs.Y is None:
            raise ClopValueError(f"{who}: the data has no labels to compare the outputs with")
        if not isinstance(outputs, Decisions) and outputs.columns.width != 1:
            raise ClopValueError(
                f"{who}: these outputs are {outputs.columns.width} features, not decisions; end the chain "
                "with a learner such as svc"
            )
        if not len(outputs):
            raise ClopValueError(f"{who}: there are no outputs")
        self.counted: Array | slice = slice(None)  # of the rows that were given
        if outputs.weights is not None and not outputs.weights.all():
            self.counted = np.flatnonzero(outputs.weights)
            outputs = outputs[self.counted]
        self.who, self.labels, self.values = who, outputs.rows.labels, dense(outputs.X)
        self.outputs, self.target = outputs, vocabulary_of(outputs)
        self.weights = None if outputs.weights is None else np.asarray(outputs.weights, dtype=np.float64)

    @property
    def can_be_scored(self) -> bool:
        """Whether it has more than one example, and some of every class."""
        return len(self.labels) > 1 and (self.target.kind == "real" or bool(self.sizes.all()))

    def require_examples(self) -> None:
        if not len(self.labels):
            raise TooAlikeError(f"{self.who}: all of these examples have the weight 0; score some that count")

    def mean(self, per_example: Array) -> Array:
        if self.weights is None:
            return per_example.mean(axis=0)
        return np.average(per_example, axis=0, weights=self.weights / self.weights.max())

    def effective_count(self, among: Array | slice = slice(None)) -> float:
        """How many independent examples, or groups, of equal weight would tell as much as these (Kish 1965)."""
        unit = self.outputs.rows.design.unit[among]
        rows_of_unit = np.bincount(unit)
        if self.weights is None or not len(unit):
            return int(np.count_nonzero(rows_of_unit))
        weights = self.weights[among] / self.weights[among].max()
        mean_weights = np.bincount(unit, weights) / np.maximum(rows_of_unit, 1)
        return float(mean_weights.sum() ** 2 / (mean_weights @ mean_weights))

    def effective_sizes(self, codes: Array | list[int]) -> Array:
        """The same for each of these classes."""
        return np.array([self.effective_count(self.truth == code) for code in codes])

    @cached_property
    def truth(self) -> Array:
        if self.target.kind == "real":
            raise ClopValueError(
                f"{self.who} is for classes, and this target is real; use loss(outputs, 'rmse'), or train with ",
                Option("task", "classification"),
            )
        if self.target.kind == "one":
            raise self._one_class()
        return self.target.encode(self.labels)

    @cached_property
    def sizes(self) -> Array:
        """Each class's number of examples, or their total weight."""
        return np.bincount(self.truth, self.weights, len(self.target.classes))

    @cached_property
    def confusion(self) -> Array:
        classes = len(self.sizes)
        cells = self.truth * classes + decided_codes(self.values)
        return np.bincount(cells, self.weights, classes**2).reshape(classes, -1)

    def present(self) -> Array:
        """The classes that occur; at least two must."""
        present = np.flatnonzero(self.sizes)
        if len(present) < 2:
            raise self._one_class()
        return present

    def _one_class(self) -> ClopValueError:
        return TooAlikeError(f"{self.who} needs examples of two classes, and these are all {self.labels[0].item()!r}")

    def each_against_the_rest(self) -> list[tuple[Array, Array]]:
        """Each column of decision values whose class occurs, with the mask of that class."""
        present = self.present()
        return [(self.values[:, j], self.truth == k) for j, k in enumerate(self.target.output_codes) if k in present]

    def require_positive_class(self) -> None:
        if len(self.sizes) != 2:
            raise ClopValueError(f"{self.who} is for two classes, not {len(self.sizes)}; use ber or confusion_matrix")
        if not self.target.positive_is_known:
            first, second = self.target.classes
            raise ClopValueError(
                f"{self.who} depends on which class is positive; train on data with ",
                Option("positive", second),
                " or ",
                Option("positive", first),
            )

    def require_examples_of(self, code: int) -> None:
        """For a measure of the positive class, or of the negative one."""
        self.require_positive_class()
        if not self.sizes[code]:
            raise TooAlikeError(f"{self.who} needs examples of the class {self.target.classes[code]!r}")

    @cached_property
    def numbers(self) -> Array:
        """The truth laid out like the outputs: the real target, or +1 / -1 for each column."""
        if self.target.kind == "real":
            if self.labels.dtype.kind == "U":
                raise ClopValueError(f"{self.who}: the model predicts numbers, but these labels are text")
            return self.labels.astype(np.float64)[:, None]
        return self.target.signs(self.truth)

    @property
    def residuals(self) -> Array:
        return np.abs(self.values - self.numbers)

    @property
    def margins(self) -> Array:
        _ = self.truth
        return self.values * self.numbers
