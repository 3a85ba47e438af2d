"""scikit-learn's estimators, as learning objects."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, clone, is_classifier, is_regressor
from sklearn.feature_selection import VarianceThreshold
from sklearn.utils import get_tags

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopValueError, brief
from clop.core.fields import Field
from clop.core.model import Model
from clop.core.option_text import parse_number, unquote
from clop.core.scores import Scores
from clop.core.seeds import seeds_of
from clop.core.settings import Path
from clop.core.tags import Tags
from clop.core.target import ANY_TARGET, CLASSES
from clop.filters.base import Filter
from clop.learners.base import Learner
from clop.numerics.arrays import Array, Matrix, dense


class Recipe:
    """An unfitted estimator as a value."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = clone(estimator)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Recipe):
            return False
        return self is other or joblib.hash(self.estimator) == joblib.hash(other.estimator)

    def __hash__(self) -> int:
        return hash(type(self.estimator))


class Foreign(Model, abstract=True, takes_missing=True, follows_row_order=True):
    recipe: Any = Field(None, "the estimator", "a scikit-learn estimator", lambda given: given)

    @property
    def name(self) -> str:
        return f"from_sklearn({type(self.recipe.estimator).__name__})" if "recipe" in self.__dict__ else "from_sklearn"

    def __repr__(self) -> str:
        defaults = {name: field.default for name, field in self.fields().items()}
        changed = {name: v for name, v in self.settings().items() if name != "recipe" and v != defaults[name]}
        return f"from_sklearn({self.recipe.estimator!r})" + (f".replace(**{changed})" if changed else "")

    def _leaves(self) -> Iterator[tuple[Path, Any]]:
        yield from (leaf for leaf in super()._leaves() if leaf[0] != ("recipe",))
        params = self.recipe.estimator.get_params().items()
        yield from (((name,), value) for name, value in params if value is None or isinstance(value, int | float | str))

    def _matches(self, words: list[str]) -> Iterator[tuple[Path, str]]:
        if len(words) == 1 and (words[0] in self.fields() or words[0] in self.recipe.estimator.get_params()):
            yield (words[0],), words[0]

    def _read_value(self, name: str, value: Any) -> Any:
        if name in self.fields():
            return super()._read_value(name, value)
        if isinstance(value, str):
            with contextlib.suppress(ValueError):
                return int(value) if value.isdecimal() else parse_number(value)
            return unquote(value)
        return value

    def _changed(self, changes: Mapping[Path, Any]) -> Self:
        ours = {path: value for path, value in changes.items() if path[0] in self.fields()}
        theirs = {str(path[0]): self._read_value(str(path[0]), v) for path, v in changes.items() if path not in ours}
        if theirs:
            ours[("recipe",)] = Recipe(clone(self.recipe.estimator).set_params(**theirs))
        return super()._changed(ours)

    def _given(self, X: Matrix) -> Matrix:
        """A copy, since an estimator may write to its input."""
        return X.copy() if not sparse.issparse(X) or get_tags(self.recipe.estimator).input_tags.sparse else dense(X)

    def _fitted(self, d: data, y: Any) -> Any:
        unset = [str(path[0]) for path, seed in seeds_of(self).items() if seed is None]  # fixed, so that results repeat
        try:
            return clone(self.recipe.estimator).set_params(**dict.fromkeys(unset, 0)).fit(self._given(d.X), y)
        except ValueError as error:
            raise ClopValueError(f"{self.name}: {error}") from error


def _importances(estimator: Any) -> Array | None:
    estimator = getattr(estimator, "best_estimator_", estimator)
    for name in ("scores_", "ranking_", "variances_", "coef_", "feature_importances_"):
        values = getattr(estimator, name, None)
        if isinstance(values, np.ndarray) or sparse.issparse(values):
            values = dense(values)
            values = values if values.ndim == 1 else values[0] if len(values) == 1 else np.linalg.norm(values, axis=0)
            return 1 / values if name == "ranking_" else np.nan_to_num(values, posinf=1e300)
    is_meta_selector = hasattr(estimator, "get_support") and hasattr(estimator, "estimator_")
    return _importances(estimator.estimator_) if is_meta_selector else None


class ForeignRegressor(Foreign, Learner, abstract=True, targets=("real", "two"), task="regression"):
    def fit(self, d: data) -> dict[str, Any]:
        estimator = self._fitted(d, d.y.copy() if self.tags.needs_labels else None)
        weights = _importances(estimator)
        return {"estimator": estimator} | ({} if weights is None else {"W": weights.copy()})

    def decide(self, X: Matrix) -> Array:
        return self.learned.estimator.predict(self._given(X))


class ForeignClassifier(ForeignRegressor, abstract=True, targets=CLASSES, task="classification"):
    def decide(self, X: Matrix) -> Array:
        estimator, X, classes = self.learned.estimator, self._given(X), len(self.learned.target.classes)
        if hasattr(estimator, "decision_function") and getattr(estimator, "decision_function_shape", "") != "ovo":
            return estimator.decision_function(X)
        if hasattr(estimator, "predict_proba"):
            chance = estimator.predict_proba(X)
        else:
            chance = estimator.predict(X)[:, None] == (np.arange(classes) if classes > 2 else np.array([-1, 1]))
        return 2.0 * chance[:, int(classes == 2) :] - 1


class ForeignDetector(ForeignClassifier, abstract=True, needs_labels=False, task=None):
    """A detector of novelties."""


class ForeignSelector(Foreign, Filter, abstract=True, targets=ANY_TARGET):
    """Scores are the selector's own, and what it leaves out stays out."""

    def _own_tags(self, of_class: Tags) -> Tags:
        estimator = self.recipe.estimator
        sees_labels, multivariate = not isinstance(estimator, VarianceThreshold), not hasattr(estimator, "score_func")
        return of_class._replace(sees_labels=sees_labels, multivariate=multivariate, streams=not multivariate)

    def _measure(self, d: data) -> Scores:
        estimator = self._fitted(d, d.y.copy())
        support, scores = estimator.get_support(), _importances(estimator)
        evidence = 1.0 * support if scores is None or len(scores) != len(support) else np.abs(scores)
        return Scores(evidence, details={"support": support})

    def _shuffled_evidence(self, d: data, orders: Array) -> Array:
        if self.tags.multivariate:
            return super()._shuffled_evidence(d, orders)
        X = self._given(d.X)
        results = (self.recipe.estimator.score_func(X, d.y[order]) for order in orders)
        scores = [result[0] if isinstance(result, tuple) else result for result in results]
        return np.abs(np.nan_to_num(scores, posinf=1e300))

    def _passing(self) -> Array:
        return super()._passing() & self.learned.get("support", True)


class ForeignTransformer(Foreign, abstract=True, needs_labels=False):
    def _own_tags(self, of_class: Tags) -> Tags:
        estimator = self.recipe.estimator
        sees_labels = bool(get_tags(estimator).target_tags.required)
        return of_class._replace(sees_labels=sees_labels, keeps_columns=isinstance(estimator, OneToOneFeatureMixin))

    def fit(self, d: data) -> dict[str, Any]:
        return {"estimator": self._fitted(d, None if d.Y is None else d.y.copy())}

    def apply(self, d: data) -> data:
        X = data(self.learned.estimator.transform(self._given(d.X))).X
        outputs = d.derive(X, d.columns if self.tags.keeps_columns else Columns(X.shape[1]))
        return outputs.with_provenance(made_from_labels=self.name) if self.tags.sees_labels else outputs


def model_for(estimator: Any) -> Model:
    estimator = estimator() if isinstance(estimator, type) else estimator
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise ClopTypeError(f"from_sklearn: {brief(estimator)} is not a scikit-learn estimator")
    kinds = (
        (hasattr(estimator, "get_support"), ForeignSelector),
        (is_classifier(estimator), ForeignClassifier),
        (is_regressor(estimator), ForeignRegressor),
        (hasattr(estimator, "transform"), ForeignTransformer),
        (hasattr(estimator, "decision_function"), ForeignDetector),
    )
    for fits, cls in kinds:
        if fits:
            return cls(recipe=Recipe(estimator))
    raise ClopTypeError(f"from_sklearn: {type(estimator).__name__} can neither predict nor transform new data")
