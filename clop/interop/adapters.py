"""The two doors to scikit-learn, which is loaded only when one is opened."""

from typing import Any

from clop.core.model import Model


def as_sklearn(model: Any, task: str | None = None) -> Any:
    """A learning object as a scikit-learn selector, transformer, classifier or regressor.

    Its hyperparameters are the estimator's parameters, and the trained object is `trained_`. A selector, or a learner
    that does both kinds of task, takes task='classification' or 'regression'.
    """
    from clop.interop.estimators import estimator_for

    return estimator_for(model, task)


def from_sklearn(estimator: Any) -> Model:
    """A scikit-learn estimator as a learning object. Its parameters work in `replace` and `param`."""
    from clop.interop.foreign import model_for

    return model_for(estimator)
