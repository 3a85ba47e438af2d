"""Our objects, as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from clop.core.accessors import get_fidx, get_pval, get_w, input_weights, last_selector
from clop.core.capabilities import HasOwnProbabilities, HasProbabilities
from clop.core.dataset import data
from clop.core.errors import ClopValueError, Option, brief
from clop.core.matrix_input import is_frame
from clop.core.members import Composite, as_model
from clop.core.model import Model
from clop.core.protocol import predict, predict_proba
from clop.core.target import TASKS
from clop.filters.base import Filter
from clop.numerics.arrays import Array


def _steps(model: Model) -> list[Model]:
    """The plain objects that data would pass through; of several candidates, the first one's."""
    if not isinstance(model, Composite):
        return [model]
    parts = model.members() if model._count_variants() == 1 else model.variants()[:1]
    return [step for part in parts for step in _steps(part)]


def estimator_for(given: Any, task: str | None) -> Any:
    model = as_model(given)._changed({})
    steps = _steps(model)
    if task not in (None, *TASKS):
        raise ClopValueError(f"as_sklearn: task={brief(task)} is not one of {', '.join(TASKS)}")
    if model.tags.cross_validates or model._count_variants() > 1:
        raise ClopValueError(f"as_sklearn: {model.name} gives several results; wrap one model, or a gridsel")
    if not model.tags.predicts:
        return (ClopSelector if all(isinstance(step, Filter) for step in steps) else ClopTransformer)(model, task)
    if not steps[-1].tags.needs_labels:
        return ClopDetector(model)
    regresses = (task or model.tags.task or TASKS[steps[-1].tags.targets[0] == "real"]) == "regression"
    return (ClopRegressor if regresses else ClopClassifier)(model)


class _NamingWeightsIfUsed:
    """A `fit` whose signature shows sample_weight only if every step uses it, though it is always accepted.

    Where scikit-learn's committees see that name they resample by weights, and a filter would then see every row.
    """

    def __init__(self, fit: Any) -> None:
        self.fit = fit

    def __get__(self, adapter: Any, cls: type) -> Any:
        bound, model = self.fit.__get__(adapter, cls), getattr(adapter, "model", None)
        if not isinstance(model, Model) or all(
            step.tags.takes_weights and step.tags.predicts for step in _steps(model)
        ):
            return bound

        def fit(X: Any, y: Any = None, groups: Any = None, covariates: Any = None, **weighing: Any) -> Any:
            return bound(X, y, groups, covariates, **weighing)

        return fit


class _Adapter(BaseEstimator):
    _task: str | None = None

    def __init__(self, model: Any, task: str | None = None) -> None:
        self.model, self.task = model, task

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        if not deep or not isinstance(self.model, Model):
            return {"model": self.model, "task": self.task}
        leaves = list(self.model._leaves())
        plain = [str(path[-1]) for path, _ in leaves]
        params = {"model": self.model, "task": self.task}
        for (path, value), name in zip(leaves, plain, strict=True):
            is_unique = len(path) == 1 or plain.count(name) == 1
            params[name if is_unique else "__".join(str(step) for step in path if step != "children")] = value
        return params

    def set_params(self, **params: Any) -> Self:
        self.model, self.task = params.pop("model", self.model), params.pop("task", self.task)
        current = self.get_params()
        changes = {
            name.replace("__", "."): value for name, value in params.items() if current.get(name, self) is not value
        }
        if changes:
            self.model = self.model.replace(**changes)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.model, Model):
            tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.model.tags.tolerates_missing
            tags.input_tags.pairwise = self.model.tags.reads_kernel_values
            tags.target_tags.required = self.model.tags.sees_labels
        return tags

    def _validated(self, *arrays: Any, **more: Any) -> Any:
        if _holds_categories(arrays[0]):
            # scikit-learn would make numbers of them, or refuse; `data` reads and checks the frame instead.
            validate_data(self, *arrays, skip_check_array=True, reset=more.get("reset", True))
            return arrays[0] if len(arrays) == 1 else (arrays[0], column_or_1d(arrays[1]))
        finite = "allow-nan" if self.model.tags.tolerates_missing else True
        return validate_data(self, *arrays, accept_sparse="csr", ensure_all_finite=finite, **more)

    def _training_data(self, X: Any, y: Any, sample_weight: Any = None, **design: Any) -> data:
        if not self.model.tags.sees_labels:
            X, y = self._validated(X), None
        else:
            X, y = self._validated(X, y, ensure_min_samples=2, y_numeric=self._task == "regression")
            (check_classification_targets if self._task == "classification" else _require_known_kind)(y)
        names = getattr(self, "feature_names_in_", None)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return data(X, y, names, weights=weights, task=self._task or self.task, **design)

    def _test_data(self, X: Any) -> data:
        check_is_fitted(self)
        return data(self._validated(X, reset=False))

    @_NamingWeightsIfUsed
    def fit(self, X: Any, y: Any = None, groups: Any = None, covariates: Any = None, sample_weight: Any = None) -> Self:
        d = self._training_data(X, y, sample_weight, groups=groups, covariates=covariates)
        try:
            self.trained_ = self.model.train(d)[1]
        except ClopValueError as error:
            if d.weights is None:
                raise
            words = ("sample_weight=None" if part == Option("weights", False) else part for part in error.args)
            raise ClopValueError("with this sample_weight, ", *words) from None
        return self


def _holds_categories(X: Any) -> bool:
    return is_frame(X) and any(getattr(dtype, "kind", "O") not in "biuf" for dtype in getattr(X, "dtypes", ()))


def _require_known_kind(y: Array) -> None:
    if np.asarray(y).dtype.kind == "O":
        type_of_target(y, raise_unknown=True)


class ClopSelector(SelectorMixin, _Adapter):
    """Like scikit-learn's own selectors it keeps the columns in their original order."""

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), get_fidx(self.trained_), kind="table")

    @property
    def scores_(self) -> Array:
        return get_w(self.trained_)

    @property
    def pvalues_(self) -> Array | None:
        return get_pval(self.trained_) if "pval" in last_selector(self.trained_)[0].learned else None


class ClopTransformer(TransformerMixin, _Adapter):
    def fit(self, X: Any, y: Any = None, groups: Any = None, covariates: Any = None, **weighing: Any) -> Self:
        self._fit(X, y, groups=groups, covariates=covariates, **weighing)
        return self

    def _fit(self, X: Any, y: Any, **design: Any) -> data:
        outputs, self.trained_ = self.model.train(self._training_data(X, y, **design))
        self.outputs_ = outputs.columns
        return outputs

    def fit_transform(self, X: Any, y: Any = None, **design: Any) -> Any:
        """The training outputs, which are cross-fitted or out of bag where a step learns from the labels."""
        differing = [step for step in _steps(self.model) if step.tags.training_outputs_differ]
        drops_rows = [step.name for step in differing if not step.tags.needs_labels]
        cross_fits = [step.name for step in differing if step.tags.needs_labels and not step.tags.predicts]
        if drops_rows and cross_fits:
            raise ClopValueError(
                f"as_sklearn: fit_transform must return every row, but {cross_fits[0]} cross-fits only those that "
                f"{drops_rows[0]} keeps; take {drops_rows[0]} out of the chain and choose the rows beforehand"
            )
        outputs = self._fit(X, y, **design)
        return self.transform(X) if drops_rows else outputs.X.copy()

    def transform(self, X: Any) -> Any:
        d = self._test_data(X)
        return self.trained_.test(d).X.copy()

    def get_support(self, indices: bool = False) -> Array:
        check_is_fitted(self)
        kept = get_fidx(self.trained_)
        return np.sort(kept) if indices else np.isin(np.arange(self.n_features_in_), kept)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        known = getattr(self, "feature_names_in_", None)
        if input_features is not None and known is not None and not np.array_equal(input_features, known):
            raise ClopValueError("input_features is not equal to feature_names_in_")
        if input_features is not None and len(input_features) != self.n_features_in_:
            raise ClopValueError(f"input_features should have length equal to the {self.n_features_in_} features")
        mixer = next((step for step in self.trained_._stages() if not step.tags.keeps_columns), None)
        if mixer is not None and self.outputs_.names is None:
            return np.array([f"{mixer.name}{j}" for j in range(self.outputs_.width)], dtype=object)
        if mixer is None and input_features is not None:
            return np.asarray(input_features, dtype=object)[get_fidx(self.trained_)]
        return np.array(self.outputs_.labels(), dtype=object)


class _Predictor(_Adapter):
    def predict(self, X: Any) -> Array:
        d = self._test_data(X)
        return predict(self.trained_, d)

    @property
    def feature_importances_(self) -> Array:
        """Absolute weights, so that SelectFromModel and RFE work."""
        check_is_fitted(self)
        try:
            return np.abs(input_weights(self.trained_))
        except ClopValueError as error:
            raise AttributeError(error) from None


class _WithDecisionFunction(_Predictor):
    def decision_function(self, X: Any) -> Array:
        d = self._test_data(X)
        decisions = self.trained_.test(d).X.copy()
        return decisions[:, 0] if decisions.shape[1] == 1 else decisions


def _has_probabilities(adapter: _Adapter) -> bool:
    final = _steps(adapter.model)[-1]
    return final._has_probabilities() if isinstance(final, HasOwnProbabilities) else isinstance(final, HasProbabilities)


class ClopClassifier(ClassifierMixin, _WithDecisionFunction):
    _task = "classification"

    @_NamingWeightsIfUsed
    def fit(self, X: Any, y: Any, groups: Any = None, covariates: Any = None, sample_weight: Any = None) -> Self:
        super().fit(X, y, groups, covariates, sample_weight=sample_weight)
        self.classes_ = np.unique(np.asarray(y))
        return self

    def predict(self, X: Any) -> Array:
        return super().predict(X).astype(self.classes_.dtype)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        d = self._test_data(X)
        return predict_proba(self.trained_, d)


class ClopRegressor(RegressorMixin, _Predictor):
    _task = "regression"


class ClopDetector(_WithDecisionFunction):
    """A learner without labels: novelties, densities or clusters."""
