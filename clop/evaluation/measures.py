"""Each loss or score by name, with what its error bar and its interval need to know of it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from clop.core.errors import ClopValueError, brief, suggestion
from clop.core.outputs import Decisions, decided_codes
from clop.evaluation import formulas
from clop.evaluation.predictions import Predictions
from clop.numerics.arrays import Array
from clop.numerics.ranking_quality import rates_sigma

# R^2 divides by the fold's own variance, which inflates what is left unexplained by n / (n - 3) on average.
_LEAST_FOR_A_VARIANCE = 20

Scale = Literal["amount", "rate", "area", "overlap", "agreement", "correlation", "explained"]


class Measure(NamedTuple):
    value: Callable[..., Any] | None = None
    per_example: Callable[..., Array] | None = None  # for a measure that is a plain mean
    sigma: Callable[[Predictions], float] | None = None
    higher_is_better: bool = False
    scale: Scale = "amount"  # for its interval
    classes: Callable[[Predictions], Any] | None = None  # those that count alike, if any do
    is_of_the_whole: bool = False  # no mean over examples or pairs: it follows the classes' shares and the folds' sizes
    suits_fold: Callable[[Predictions], bool] = lambda p: p.can_be_scored  # if one fold does not, all are pooled

    def of_many(self, predictions: Predictions, decisions: Array) -> Array:
        """The measure of each of many sets of decisions [set, example, column] on the same examples."""
        predictions.require_examples()
        decisions = decisions[:, predictions.counted]
        if self is _BER:
            decided = decided_codes(decisions.reshape(-1, decisions.shape[2])).reshape(len(decisions), -1)
            wrong, weights = decided != predictions.truth, 1 if predictions.weights is None else predictions.weights
            return wrong @ (weights / predictions.sizes[predictions.truth]) / len(predictions.present())
        outputs = (Decisions.about(predictions.outputs, values, predictions.target) for values in decisions)
        return np.array([self.of(Predictions(one, predictions.who)) for one in outputs])

    def of(self, predictions: Predictions, **parameters: float) -> Any:
        predictions.require_examples()
        if self.per_example is not None:
            return float(predictions.mean(self.per_example(predictions, **parameters)))
        assert self.value is not None
        value = self.value(predictions)
        return value if np.ndim(value) else float(value)


def _recall(code: int) -> Measure:
    return Measure(
        lambda p: formulas.recall(p, code),
        None,
        lambda p: rates_sigma(np.array([formulas.recall(p, code)]), p.effective_sizes([code])),
        True,
        "rate",
        lambda _: [code],
    )


def _whole(value: Callable[[Predictions], float], scale: Scale, classes: Any = None) -> Measure:
    return Measure(value, higher_is_better=True, scale=scale, classes=classes, is_of_the_whole=True)


def _classes_sought(p: Predictions) -> Array:
    return np.intersect1d(p.target.output_codes, p.present())


def _has_steady_variance(p: Predictions) -> bool:
    return p.can_be_scored and round(p.effective_count()) >= _LEAST_FOR_A_VARIANCE and bool(np.ptp(p.numbers))


_BER = Measure(
    lambda p: formulas.error_rates(p).mean(), sigma=formulas.ber_sigma, scale="rate", classes=Predictions.present
)
_AUC = Measure(
    formulas.area, sigma=formulas.auc_sigma, higher_is_better=True, scale="area", classes=Predictions.present
)
MEASURES = {
    "ber": _BER,
    "balanced_loss": _BER,
    "auc": _AUC,
    "roc": _AUC,
    "roc50": Measure(formulas.area_to_50, higher_is_better=True, scale="area", classes=Predictions.present),
    "class_loss": Measure(per_example=lambda p: p.truth != decided_codes(p.values), scale="rate"),
    "accuracy": Measure(per_example=lambda p: p.truth == decided_codes(p.values), higher_is_better=True, scale="rate"),
    "f1": _whole(formulas.f1, "overlap", Predictions.present),
    "average_precision": _whole(formulas.average_precision, "area", _classes_sought),
    "mcc": _whole(formulas.matthews_correlation, "agreement", Predictions.present),
    "sensitivity": _recall(1),
    "specificity": _recall(0),
    "confusion_matrix": Measure(formulas.confusion_matrix),
    "linear_loss": Measure(per_example=lambda p: p.residuals.mean(axis=1)),
    "quadratic_loss": Measure(per_example=formulas.squared_errors),
    "rmse": Measure(formulas.root_mean_square_error),
    "epsilon_loss": Measure(per_example=lambda p, epsilon=0.1: (p.residuals * (p.residuals > epsilon)).mean(axis=1)),
    "squared_corr": Measure(formulas.squared_correlation, higher_is_better=True, scale="correlation"),
    "r2": _whole(formulas.r_squared, "explained")._replace(suits_fold=_has_steady_variance),
    "hinge_loss": Measure(per_example=lambda p: np.maximum(1 - p.margins, 0).mean(axis=1)),
    "squared_hinge_loss": Measure(per_example=lambda p: (np.maximum(1 - p.margins, 0) ** 2).mean(axis=1)),
    "logistic_loss": Measure(per_example=lambda p: np.logaddexp(0, -p.margins).mean(axis=1)),
    "one_class_loss": Measure(
        per_example=lambda p: p.values[:, 0] <= 0, scale="rate", suits_fold=lambda p: len(p.labels) > 0
    ),
}
_IN_WORDS = {"ber": "balanced error rate", "balanced_loss": "balanced error rate", "class_loss": "error rate"}
_IN_WORDS |= dict.fromkeys(("auc", "roc"), "area under the ROC curve") | {"roc50": "area up to 50 false positives"}
_IN_WORDS |= {"quadratic_loss": "mean squared error", "linear_loss": "mean absolute error"}
_IN_WORDS |= {"rmse": "root mean squared error", "squared_corr": "squared correlation"}
_IN_WORDS |= {"f1": "F1 score", "mcc": "Matthews' correlation", "r2": "R^2"}
_OTHER_SPELLINGS = dict.fromkeys(("f1_score", "f_measure"), "f1") | dict.fromkeys(
    ("r2_score", "r^2", "r_squared"), "r2"
)
_OTHER_SPELLINGS |= dict.fromkeys(("average_precision_score", "ap"), "average_precision")
_OTHER_SPELLINGS |= dict.fromkeys(("matthews_corrcoef", "matthews"), "mcc")
_OTHER_SPELLINGS |= dict.fromkeys(("accuracy_score", "acc"), "accuracy")
RANKABLE = tuple(name for name in MEASURES if name != "confusion_matrix")


def usual_spelling(name: str) -> str:
    """The name as `MEASURES` has it, if it has."""
    key = str(name).lower().replace(" ", "_").replace("-", "_")
    return f"{key}_loss" if f"{key}_loss" in MEASURES else _OTHER_SPELLINGS.get(key, key)


def measure_named(name: str) -> Measure:
    if (measure := MEASURES.get(usual_spelling(name))) is None:
        raise ClopValueError(
            f"no loss is called {brief(name)}.{suggestion(name, MEASURES)} There are: {', '.join(MEASURES)}."
        )
    return measure


def in_words(name: str) -> str:
    return _IN_WORDS.get(usual_spelling(name), usual_spelling(name).replace("_", " "))
