"""The train/test protocol that every learning object follows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np

from clop.core import admission, catalogue
from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.display import model_html
from clop.core.errors import ClopAttributeError, ClopIndexError, ClopTypeError, ClopValueError, brief, suggestion
from clop.core.fields import Field
from clop.core.learned import Learned
from clop.core.option_text import split_options
from clop.core.settings import Path, Settings
from clop.numerics.arrays import Array, NumericalError

ALL_TARGETS = ("two", "many", "real")


class _OnClassToo:
    """A method that a bare class answers as its default object would: s2n.train(d)."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is not None:
            return self.method.__get__(instance, owner)

        def on_default(*args: Any, **keywords: Any) -> Any:
            return self.method(owner(), *args, **keywords)

        on_default.__doc__ = self.method.__doc__
        return on_default


def _on_class_too(method: Callable[..., Any]) -> Any:
    return _OnClassToo(method)


class Model(Settings, abstract=True):
    """A learning object. A subclass declares its fields and writes `fit` and `apply`; it never changes itself."""

    needs_labels: ClassVar[bool] = True
    targets: ClassVar[tuple[str, ...]] = ALL_TARGETS  # what its own mathematics handles
    takes_missing: ClassVar[bool] = False
    takes_categories: ClassVar[bool] = False  # two categories always pass, as a number with two values
    keeps_columns: ClassVar[bool] = True  # each output column is still one input feature
    streams: ClassVar[bool] = False  # reads any dtype in blocks, so a memory-mapped matrix is never converted whole
    takes_no_columns: ClassVar[bool] = False
    training_outputs_differ: ClassVar[bool] = False  # from what `test` gives on the training data
    follows_row_order: ClassVar[bool] = False  # by its definition, as the perceptron does
    fills_missing: ClassVar[bool] = False
    ends_a_chain: ClassVar[bool] = False  # its outputs are not data
    predicts: Any = False  # its outputs are decisions, not features

    _learned: Learned | None = None
    inputs: Columns  # of the training data, once trained

    def fit(self, d: data) -> Mapping[str, Any]:
        """What is learned from the training data."""
        return {}

    def apply(self, d: data) -> Any:
        """The outputs of the trained object, on data whose columns are known to match."""
        raise NotImplementedError

    def fit_apply(self, d: data) -> tuple[Any, Self]:
        """The training outputs and the trained object. Override it where fitting yields the outputs anyway."""
        trained = self.having_learned(d.columns, self.fit(d))
        return trained.apply(d), trained

    @_on_class_too
    def train(self, d: data) -> tuple[Any, Self]:
        """(outputs, trained object). Neither this object nor the data changes."""
        with self.reporting():
            return self.fit_apply(self.admit(d))

    @_on_class_too
    def test(self, d: Any) -> Any:
        """The outputs of this trained object on new data."""
        _ = self.learned
        with self.reporting():
            examples = admission.as_examples(d, self.inputs, self.name)
            return self.apply(admission.readable(self, examples.like(self.inputs, self.name)))

    def train_repeated(self, d: data, times: Array) -> Self:
        """Trained on each example that many times. Override it if weights do the same more quickly."""
        return self.train(d[np.repeat(np.arange(len(d)), times)])[1]

    @classmethod
    def train_together(cls, models: Sequence[Self], d: data) -> list[tuple[Any, Self]]:
        """Train objects of this class on the same data. Override it to share work, with the same results."""
        return [model.train(d) for model in models]

    @classmethod
    def test_together(cls, trained: Sequence[Self], d: data) -> list[Any]:
        return [model.test(d) for model in trained]

    def as_ranker(self) -> Any:
        """The filter that ranks features as this object does: by its weights, unless it is a filter itself."""
        return catalogue.built_in()["embedded"](self)

    def features_used(self) -> Array | None:
        """For a learner that leaves features out, those that it uses, most important first."""
        return None

    def weights_as_features_go(self, d: data) -> Callable[[int | None], Array] | None:
        """If quicker than retraining: a function that drops one more feature and returns every feature's |weight|."""
        return None

    def decisions_toggling(self, training: data, held_out: data, subset: Array, features: Array) -> Array | None:
        """If quicker than retraining: decisions [feature, held-out row] with each feature toggled in a subset."""
        return None

    def leave_one_out_bound(self, name: str, d: data) -> float:
        raise ClopValueError(f"{self.name} has no {name}; it belongs to svc")

    def probabilities(self, decisions: Array) -> Array:
        """The probability that each column of decision values stands for."""
        raise ClopValueError(f"{self.name} has no probabilities of its own; train calibrated({self.name}) instead")

    def check_learned(self) -> None:
        """Refuse a learned record from a file that could do harm."""

    def tolerates_missing(self) -> bool:
        """Whether missing values can pass through it and everything inside it."""
        return self.takes_missing and all(
            part.tolerates_missing() for _, part in self._parts() if isinstance(part, Model)
        )

    @property
    def reads_kernel_values(self) -> bool:
        """Whether its columns stand for the training examples, so that a fold must cut them too."""
        return any(part.reads_kernel_values for _, part in self._parts() if isinstance(part, Model))

    def count_variants(self) -> int:
        return 1

    def variants(self) -> Sequence["Model"]:
        """The separate candidates that this object stands for: several for a grid, else itself."""
        return [self]

    def stages(self) -> Sequence["Model"]:
        """The plain trained objects that data passes through, in order."""
        return [self]

    def members(self) -> Sequence["Model"]:
        """What trained[i] counts: the trained members if it has learned any, else the objects it was given."""
        if self._learned is not None and "members" in self._learned:
            return self._learned["members"]
        return [part for _, part in self._parts() if isinstance(part, Model)]

    def selection(self) -> Array | None:
        """The input columns that it outputs, in order; None if it does not select."""
        return None

    def weights(self) -> Array:
        """One score or weight per input feature."""
        if "W" not in self.learned:
            raise ClopValueError(f"{self.name} has no weight per feature; use a filter or a linear learner")
        return self.learned.W

    @property
    def sees_labels(self) -> bool:
        """Whether the labels can influence what it learns."""
        return self.needs_labels or any(member.sees_labels for member in self.members())

    @classmethod
    def accepted_targets(cls) -> tuple[str, ...]:
        return cls.targets

    @property
    def is_trained(self) -> bool:
        return self._learned is not None

    @property
    def learned(self) -> Learned:
        """What training found."""
        if self._learned is None:
            raise ClopValueError(
                f"{self.name} is not trained; use the second result of: outputs, trained = train(model, data)"
            )
        return self._learned

    def having_learned(self, inputs: Columns, learned: Mapping[str, Any]) -> Self:
        """A trained copy."""
        trained = object.__new__(type(self))
        record = learned if isinstance(learned, Learned) else Learned(learned)
        trained.__dict__.update(self.settings(), _depth=self._depth, inputs=inputs, _learned=record)
        return trained

    @_on_class_too
    def replace(self, *options: str, **changes: Any) -> Self:
        """A copy with other hyperparameters, its members' included. It stays trained where nothing needs retraining.

        A name that several members share is made precise as 's2n.f_max' or '0.f_max'.
        """
        given: dict[str, Any] = {n: 1 if v is None else v for text in options for n, v in split_options(text)} | changes
        paths = {self.locate(name): value for name, value in given.items()}
        return self.revised(paths)

    def revised(self, changes: Mapping[Path, Any]) -> Self:
        """`replace`, with the names resolved."""
        copy = self.changed(changes)
        return copy.having_learned(self.inputs, self.learned) if self.is_trained and self.serves(copy) else copy

    def serves(self, other: Self) -> bool:
        """Whether what this object learned is what `other`, of the same class, would learn."""
        return all(
            not field.retrain or self.__dict__[name] == other.__dict__[name] for name, field in self.fields().items()
        )

    def admit(self, d: data) -> data:
        """The training data, or an error that says why this object cannot learn from it."""
        return admission.trainable(self, d)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turns the failures of array code into errors that name this object."""
        try:
            yield
        except NumericalError as error:
            raise ClopValueError(f"{self.name}: {error}") from None
        except MemoryError as error:
            raise ClopValueError(f"{self.name} ran out of memory ({error}); use fewer features or rows") from None

    def __getitem__(self, position: int) -> "Model":
        members = self.members()
        try:
            return members[position]
        except (IndexError, TypeError):
            raise ClopIndexError(f"{self.name} has {len(members)} members, from 0; not {brief(position)}") from None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._learned is not None and name in self._learned:
            return self._learned[name]
        hint = suggestion(name, dir(self)) if self.is_trained else " It is not trained yet."
        raise ClopAttributeError(f"{self.name} has no attribute {name!r}.{hint}")

    def __getstate__(self) -> dict[str, Any]:
        """Without what is only cached."""
        own = {*self.fields(), "_depth", "inputs", "_learned"}
        return {name: value for name, value in self.__dict__.items() if name in own}

    def _repr_html_(self) -> str:
        return model_html(self)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(self._learned or ())]


def as_model(given: Any) -> Model:
    """The object that a bare class, a list (a group) or an object stands for."""
    if isinstance(given, type) and issubclass(given, Model):
        return given()
    if isinstance(given, list | tuple):
        return catalogue.built_in()["group"](given)
    if not isinstance(given, Model):
        mend = (
            "wrap it with from_sklearn"
            if hasattr(given, "fit")
            else "use parse(text) for an expression"
            if isinstance(given, str)
            else "the model comes first, then the data"
            if isinstance(given, data)
            else "whoisclop() lists them"
        )
        raise ClopTypeError(f"{brief(given)} is not a learning object; {mend}")
    return given


def _recipe(given: Any) -> Model:
    # Only the settings are held, so that a composite never carries something learned from other data.
    model = as_model(given)
    return model.changed({}) if model.is_trained else model


def member(default: Any, help: str) -> Any:
    """A field that holds another object. The default is a class, an object, None (optional) or ... (required)."""

    def convert(given: Any) -> Model:
        if given is ...:
            raise ClopTypeError(f"give {help} as the first argument")
        return _recipe(given)

    return Field(default, help, "a learning object", convert, positional=True)


def member_list(help: str) -> Any:
    """A field that holds several objects in order."""

    def convert(given: Any) -> tuple[Model, ...]:
        if isinstance(given, set | frozenset):
            raise ClopTypeError("braces make a Python set, which has no order; use a list: [a, b]")
        models = tuple(map(_recipe, given if isinstance(given, list | tuple) else [given]))
        if not models:
            raise ClopValueError("give at least one learning object, in a list")
        return models

    return Field((), help, "a list of learning objects", convert, positional=True)
