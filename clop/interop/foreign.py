"""scikit-learn's estimators, as learning objects."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from clop.core.dataset import data
from clop.core.errors import ClopError, ClopTypeError, ClopValueError, brief
from clop.core.fields import Field
from clop.core.model import Model
from clop.core.option_text import parse_number, unquote
from clop.core.outputs import Decisions, decided_codes
from clop.core.scores import Scores
from clop.core.seeds import seeds_of
from clop.core.settings import Path
from clop.core.tags import Tags
from clop.core.target import ANY_TARGET, CLASSES
from clop.filters.base import Filter
from clop.learners.base import Learner
from clop.numerics.arrays import Array, dense

_JUST_PAST = 1e-100
_READERS_OF_TEXT = (ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder)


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


class Foreign(Model, abstract=True, takes_missing=True, takes_categories=True, follows_row_order=True):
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

    def _estimators_within(self) -> list[Any]:
        estimator = self.recipe.estimator
        return [estimator, *(part for part in estimator.get_params().values() if isinstance(part, BaseEstimator))]

    def _given(self, d: data) -> Any:
        """What the user would have given it, as a copy, since an estimator may write to its input."""
        if sparse.issparse(d.X) and not d.columns.levels:
            return d.X.copy() if get_tags(self.recipe.estimator).input_tags.sparse else dense(d.X)
        reads_text = any(isinstance(part, _READERS_OF_TEXT) for part in self._estimators_within())
        if d.columns.levels or d.columns.dtypes is not None or (reads_text and d.columns.names is not None):
            return _as_frame(d, reads_text)
        return d.X.copy()

    def _labels(self, d: data) -> Array | None:
        """The user's own, which class_weight speaks of; but as numbers for what may be a regression on them."""
        if d.Y is None:
            return None
        classifies = any(map(is_classifier, self._estimators_within()))
        return d.Y.copy() if classifies or d.Y.dtype.kind != "U" else d.y.copy()

    def _unfitted(self) -> Any:
        unset = [str(path[0]) for path, seed in seeds_of(self).items() if seed is None]  # fixed, so that results repeat
        return clone(self.recipe.estimator).set_params(**dict.fromkeys(unset, 0))

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        with super()._reporting():
            try:
                yield
            except ClopError:
                raise
            except ValueError as error:
                raise ClopValueError(f"{self.name}: {error}") from error


def _as_frame(d: data, reads_text: bool) -> Any:
    import pandas as pd

    frame, levels = pd.DataFrame(dense(d.X), copy=True), d.columns.levels
    dtypes = [np.dtype(float)] * d.columns.width if d.columns.dtypes is None else d.columns.dtypes
    for j, dtype in enumerate(dtypes):
        if (texts := levels.get(j)) and (len(texts) > 2 or reads_text):  # else two categories pass as a number
            column = pd.Series(pd.Categorical.from_codes(frame[j].fillna(-1).astype(int), texts))
            frame[j] = column.astype(dtype) if pd.api.types.is_string_dtype(dtype) else column
        elif j in levels and not texts:
            frame[j] = frame[j].astype("category")
        elif (
            dtype.kind in "biu"
            and frame[j].notna().all()
            and (frame[j].to_numpy().astype(dtype.type) == frame[j]).all()
        ):
            frame[j] = frame[j].astype(dtype)
    has_keys = d.columns.names is not None and len(set(d.columns.names)) == d.columns.width
    return frame.set_axis(d.columns.labels(), axis=1) if has_keys else frame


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


def _weight_keyword(estimator: Any) -> str | None:
    """The keyword of `fit` by which row weights reach what predicts, if they can."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := _weight_keyword(last)) and f"{name}__{inner}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    is_search = hasattr(estimator, "refit") and hasattr(estimator, "estimator")  # which hands its keywords on
    return _weight_keyword(estimator.estimator) if is_search else None


class ForeignLearner(Foreign, Learner, abstract=True):
    def _own_tags(self, of_class: Tags) -> Tags:
        estimator = self.recipe.estimator
        is_linear = ".linear_model." in type(estimator).__module__ or type(estimator).__name__.startswith("Linear")
        return of_class._replace(takes_weights=_weight_keyword(estimator) is not None, weighs_curves=not is_linear)

    def fit(self, d: data) -> dict[str, Any]:
        weighing = {} if d.weights is None else {str(_weight_keyword(self.recipe.estimator)): d.weights.copy()}
        estimator = self._unfitted().fit(self._given(d), self._target_of(d), **weighing)
        weights = _importances(estimator)
        return {"estimator": estimator} | ({} if weights is None else {"W": weights.copy()})

    def _target_of(self, d: data) -> Array | None:
        return self._labels(d)


class ForeignRegressor(ForeignLearner, abstract=True, targets=("real", "two"), task="regression"):
    def _target_of(self, d: data) -> Array:
        return d.y.copy()

    def _decisions(self, d: data) -> Array:
        return self.learned.estimator.predict(self._given(d))


class ForeignClassifier(ForeignLearner, abstract=True, targets=CLASSES):
    def _fit_apply(self, d: data) -> tuple[Decisions, Self]:
        learned = self.fit(d)
        codes, values = self._having_learned(d.columns, learned | {"target": d.target})._answers(d)
        offset = 0.0
        if d.target.kind == "two" and (decided_codes(values) != codes).any() and 0 < codes.mean() < 1:
            below, above = values[codes == 0].max(), values[codes == 1].min()
            offset = (below + above) / 2 if below < above else 0.0  # it has a threshold of its own
        return self._conclude(d, learned | {"offset": offset}, _deciding_for(codes, values - offset))

    def _decisions(self, d: data) -> Array:
        codes, values = self._answers(d)
        return _deciding_for(codes, values - self.learned.offset)

    def _answers(self, d: data) -> tuple[Array, Array]:
        """The classes that it predicts, and its decision values or else 2 p - 1."""
        estimator, target = self.learned.estimator, self.learned.target
        predicted = target.encode(np.array(estimator.predict(self._given(d)).tolist()))
        by_pairs = any(getattr(part, "decision_function_shape", "") == "ovo" for part in self._estimators_within())
        if hasattr(estimator, "decision_function") and not (by_pairs and target.kind == "many"):
            values = estimator.decision_function(self._given(d))
            values = self._in_our_order(np.column_stack([-values, values]) if values.ndim == 1 else values)
        elif hasattr(estimator, "predict_proba"):
            values = 2 * self._probabilities_of(d) - 1
        else:
            return predicted, target.signs(predicted)
        return predicted, values[:, target.output_codes].astype(np.float64)

    def _has_probabilities(self) -> bool:
        return hasattr(self.learned.estimator if self.is_trained else self.recipe.estimator, "predict_proba")

    def _probabilities_of(self, d: data) -> Array:
        if not self._has_probabilities():
            raise ClopValueError(f"{self.name} has no probabilities of its own; wrap it in calibrated")
        return self._in_our_order(self.learned.estimator.predict_proba(self._given(d)))

    def _in_our_order(self, by_class: Array) -> Array:
        theirs = np.array(self.learned.estimator.classes_.tolist())
        return by_class[:, np.argsort(self.learned.target.encode(theirs))]


def _deciding_for(codes: Array, values: Array) -> Array:
    """Values that disagree with the classes go just past the boundary, in their order."""
    rows = np.flatnonzero((decided_codes(values) != codes) | (values == 0).all(axis=1))
    if values.shape[1] == 1:
        values[rows, 0] = (2 * codes[rows] - 1) * _JUST_PAST / (1 + np.abs(values[rows, 0]))
    else:
        values[rows, codes[rows]] = np.nextafter(values[rows].max(axis=1), np.inf)
    return values


class ForeignDetector(ForeignLearner, abstract=True, needs_labels=False):
    def _target_of(self, d: data) -> None:
        return None

    def _decisions(self, d: data) -> Array:
        inside = self.learned.estimator.predict(self._given(d)) > 0
        return _deciding_for(inside.astype(int), self.learned.estimator.decision_function(self._given(d))[:, None])


class ForeignSelector(Foreign, Filter, abstract=True, targets=ANY_TARGET, takes_categories=False):
    """Scores are the selector's own, and what it leaves out stays out."""

    def _own_tags(self, of_class: Tags) -> Tags:
        estimator = self.recipe.estimator
        sees_labels, multivariate = not isinstance(estimator, VarianceThreshold), not hasattr(estimator, "score_func")
        return of_class._replace(
            sees_labels=sees_labels, multivariate=multivariate, streams=not multivariate, weighs_curves=multivariate
        )

    def _measure(self, d: data) -> Scores:
        estimator = self._unfitted().fit(self._given(d), self._labels(d))
        support, scores = estimator.get_support(), _importances(estimator)
        evidence = 1.0 * support if scores is None or len(scores) != len(support) else np.abs(scores)
        return Scores(evidence, details={"support": support})

    def _shuffled_evidence(self, d: data, orders: Array) -> Array:
        if self.tags.multivariate:
            return super()._shuffled_evidence(d, orders)
        X, labels = self._given(d), np.asarray(self._labels(d))
        results = (self.recipe.estimator.score_func(X, labels[order]) for order in orders)
        scores = [result[0] if isinstance(result, tuple) else result for result in results]
        return np.abs(np.nan_to_num(scores, posinf=1e300))

    def _passing(self) -> Array:
        return super()._passing() & self.learned.get("support", True)


class ForeignTransformer(Foreign, abstract=True, needs_labels=False):
    def _own_tags(self, of_class: Tags) -> Tags:
        supervised = any(get_tags(part).target_tags.required for part in self._estimators_within())
        keeps_columns = not self.is_trained or self.learned.width == self.inputs.width
        keeps_columns = keeps_columns and isinstance(self.recipe.estimator, OneToOneFeatureMixin)
        return of_class._replace(
            sees_labels=supervised, training_outputs_differ=supervised, keeps_columns=keeps_columns
        )

    def _fit_apply(self, d: data) -> tuple[data, Self]:
        """Through fit_transform, in which an encoder of the target is cross-fitted."""
        estimator = self._unfitted()
        steps = estimator if hasattr(estimator, "fit_transform") else make_pipeline(estimator)
        produced = steps.fit_transform(self._given(d), self._labels(d))
        transformed = data(produced[0] if isinstance(produced, tuple) else produced)  # PLS adds the target's scores
        trained = self._having_learned(d.columns, {"estimator": estimator, "width": transformed.columns.width})
        outputs = trained._outputs(d, transformed)
        return outputs.with_provenance(made_from_labels=self.name) if self.tags.sees_labels else outputs, trained

    def apply(self, d: data) -> data:
        return self._outputs(d, data(self.learned.estimator.transform(self._given(d))))

    def _outputs(self, d: data, transformed: data) -> data:
        own = transformed.columns
        return d.derive(transformed.X, replace(d.columns, levels=own.levels) if self.tags.keeps_columns else own)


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
