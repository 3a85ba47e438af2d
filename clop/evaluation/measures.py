"""Each loss or score of one set of outputs, by name."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError, Option, brief, suggestion
from clop.core.outputs import Decisions, decided_codes
from clop.core.target import Target
from clop.numerics.arrays import HUGE, TINY, Array, dense
from clop.numerics.ranking_quality import positives_above, rates_sigma
from clop.numerics.units import common_unit, in_safe_units


def vocabulary_of(outputs: data) -> Target:
    return outputs.decides if isinstance(outputs, Decisions) else outputs.target


class Predictions:
    """Outputs beside the truth, both in the vocabulary of the model that made them."""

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
        self.who, self.labels, self.values = who, outputs.Y, dense(outputs.X)
        self.outputs = outputs
        self.target = vocabulary_of(outputs)

    @property
    def can_be_scored(self) -> bool:
        """Whether it has enough examples, of every class, for any measure."""
        return len(self.labels) > 1 and (self.target.kind == "real" or bool(self.sizes.all()))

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
        return np.bincount(self.truth, minlength=len(self.target.classes))

    @cached_property
    def confusion(self) -> Array:
        classes = len(self.sizes)
        return np.bincount(self.truth * classes + decided_codes(self.values), minlength=classes**2).reshape(classes, -1)

    def present(self) -> Array:
        """The classes that occur; at least two must."""
        present = np.flatnonzero(self.sizes)
        if len(present) < 2:
            raise self._one_class()
        return present

    def _one_class(self) -> ClopValueError:
        return ClopValueError(f"{self.who} needs examples of two classes, and these are all {self.labels[0].item()!r}")

    def error_rates(self) -> Array:
        present = self.present()
        return 1 - self.confusion.diagonal()[present] / self.sizes[present]

    def recall(self, code: int) -> float:
        self.require_positive_class()
        if not self.sizes[code]:
            raise ClopValueError(f"{self.who} needs examples of the class {self.target.classes[code]!r}")
        return self.confusion[code, code] / self.sizes[code]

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

    def area(self) -> float:
        """For more classes, the mean of each against the rest."""
        present = self.present()
        sides = [(j, k) for j, k in enumerate(self.target.output_codes) if k in present]
        return float(np.mean([positives_above(self.values[:, j], self.truth == k).mean() for j, k in sides]))

    def area_to_50(self) -> float:
        self.require_positive_class()
        self.present()
        return positives_above(self.values[:, 0], self.truth == 1)[:50].mean()

    def confusion_matrix(self) -> Array:
        if self.target.kind == "many":
            return self.confusion
        self.require_positive_class()
        return self.confusion[::-1, ::-1]

    def ber_sigma(self) -> float:
        return rates_sigma(self.error_rates(), self.sizes[self.present()])

    def auc_sigma(self) -> float:
        """That of the BER at the best threshold, as in the challenge."""
        if len(self.present()) > 2 or self.values.shape[1] > 1 or set(self.values[:, 0]) == {-1, 1}:
            return self.ber_sigma()
        sensitivity = positives_above(self.values[:, 0], self.truth == 1)
        specificity = 1 - (np.arange(len(sensitivity)) + 0.5) / len(sensitivity)
        best = np.argmax(sensitivity + specificity)
        return rates_sigma(np.array([specificity[best], sensitivity[best]]), self.sizes)

    def squared_errors(self) -> Array:
        """Refused if they all vanish or one overflows, since every model would then seem equally good."""
        residuals = self.residuals
        largest, size = residuals.max(), np.abs(self.numbers).max()
        if largest > HUGE**0.5 or 0 < max(largest, size) < TINY**0.5:
            raise ClopValueError(
                f"{self.who}: errors of {largest:.0e} have no squares in double precision; use the loss 'rmse', or "
                "give the target in other units"
            )
        return (residuals**2).mean(axis=1)

    def root_mean_square_error(self) -> float:
        residuals = self.residuals
        unit = common_unit(residuals)
        return float(np.sqrt(((residuals / unit) ** 2).mean()) * unit)

    def squared_correlation(self) -> float:
        a, b = (in_safe_units(values.ravel()) for values in (self.values, self.numbers))
        a, b = a - a.mean(), b - b.mean()
        return float((a @ b) ** 2 / (a @ a * (b @ b))) if a.any() and b.any() else 0.0


class Measure(NamedTuple):
    value: Callable[..., Any] | None = None
    per_example: Callable[..., Array] | None = None  # for a measure that is a plain mean
    sigma: Callable[[Predictions], float] | None = None
    higher_is_better: bool = False
    scale: str = "amount"  # or rate, area or correlation, for its interval
    classes: Callable[[Predictions], Any] | None = None  # those that count alike, if any do

    def of_many(self, predictions: Predictions, decisions: Array) -> Array:
        """The measure of each of many sets of decisions [set, example, column] on the same examples."""
        if self is _BER:
            decided = decided_codes(decisions.reshape(-1, decisions.shape[2])).reshape(len(decisions), -1)
            wrong = decided != predictions.truth
            return wrong @ (1 / predictions.sizes[predictions.truth]) / len(predictions.present())
        outputs = (Decisions.about(predictions.outputs, values, predictions.target) for values in decisions)
        return np.array([self.of(Predictions(one, predictions.who)) for one in outputs])

    def of(self, predictions: Predictions, **parameters: float) -> Any:
        if self.per_example is not None:
            return float(self.per_example(predictions, **parameters).mean())
        assert self.value is not None
        value = self.value(predictions)
        return value if np.ndim(value) else float(value)


def _recall(code: int) -> Measure:
    return Measure(
        lambda p: p.recall(code),
        None,
        lambda p: rates_sigma(np.array([p.recall(code)]), p.sizes[[code]]),
        True,
        "rate",
        lambda _: [code],
    )


_BER = Measure(lambda p: p.error_rates().mean(), sigma=Predictions.ber_sigma, scale="rate", classes=Predictions.present)
_AUC = Measure(
    Predictions.area, sigma=Predictions.auc_sigma, higher_is_better=True, scale="area", classes=Predictions.present
)
MEASURES = {
    "ber": _BER,
    "balanced_loss": _BER,
    "auc": _AUC,
    "roc": _AUC,
    "roc50": Measure(Predictions.area_to_50, higher_is_better=True, scale="area", classes=Predictions.present),
    "class_loss": Measure(per_example=lambda p: p.truth != decided_codes(p.values), scale="rate"),
    "sensitivity": _recall(1),
    "specificity": _recall(0),
    "confusion_matrix": Measure(Predictions.confusion_matrix),
    "linear_loss": Measure(per_example=lambda p: p.residuals.mean(axis=1)),
    "quadratic_loss": Measure(per_example=Predictions.squared_errors),
    "rmse": Measure(Predictions.root_mean_square_error),
    "epsilon_loss": Measure(per_example=lambda p, epsilon=0.1: (p.residuals * (p.residuals > epsilon)).mean(axis=1)),
    "squared_corr": Measure(Predictions.squared_correlation, higher_is_better=True, scale="correlation"),
    "hinge_loss": Measure(per_example=lambda p: np.maximum(1 - p.margins, 0).mean(axis=1)),
    "squared_hinge_loss": Measure(per_example=lambda p: (np.maximum(1 - p.margins, 0) ** 2).mean(axis=1)),
    "logistic_loss": Measure(per_example=lambda p: np.logaddexp(0, -p.margins).mean(axis=1)),
    "one_class_loss": Measure(per_example=lambda p: p.values[:, 0] <= 0, scale="rate"),
}
_IN_WORDS = {"ber": "balanced error rate", "balanced_loss": "balanced error rate", "class_loss": "error rate"}
_IN_WORDS |= dict.fromkeys(("auc", "roc"), "area under the ROC curve") | {"roc50": "area up to 50 false positives"}
_IN_WORDS |= {"quadratic_loss": "mean squared error", "linear_loss": "mean absolute error"}
_IN_WORDS |= {"rmse": "root mean squared error", "squared_corr": "squared correlation"}
RANKABLE = tuple(name for name in MEASURES if name != "confusion_matrix")


def measure_named(name: str) -> Measure:
    key = str(name).lower()
    for spelling in (key, f"{key}_loss"):
        if spelling in MEASURES:
            return MEASURES[spelling]
    raise ClopValueError(
        f"no loss is called {brief(name)}.{suggestion(name, MEASURES)} There are: {', '.join(MEASURES)}."
    )


def in_words(name: str) -> str:
    return _IN_WORDS.get(name.lower(), _IN_WORDS.get(f"{name.lower()}_loss", name.replace("_", " ")))
