"""The train/test protocol that every learning object follows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any, ClassVar, Self

import numpy as np

from clop.core import admission, registry
from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.display import model_html
from clop.core.errors import ClopAttributeError, ClopIndexError, ClopTypeError, ClopValueError, brief, suggestion
from clop.core.learned import Learned
from clop.core.option_text import split_options
from clop.core.settings import Path, Settings
from clop.core.tags import PLAIN_TAGS, Tags
from clop.numerics.arrays import Array, NumericalError


class _OnClassToo:
    """A method that a bare class answers as its default object would: s2n.train(d)."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, model: Any, cls: type) -> Any:
        if model is not None:
            return self.method.__get__(model, cls)
        return wraps(self.method)(lambda *args, **keywords: self.method(cls(), *args, **keywords))


def _on_class_too[Method](method: Method) -> Method:
    return _OnClassToo(method)  # type: ignore[arg-type, return-value]


def _for_any_reader(outputs: Any) -> Any:
    return outputs.seen(in_blocks=False) if isinstance(outputs, data) else outputs


class _TagsOf:
    """A class's tags, or an object's, which also depend on its settings and members. Each is worked out once."""

    def __get__(self, model: Any, cls: Any) -> Tags:
        if "_class_tags" not in vars(cls):  # not when it is defined, since workers rebuild a class with an empty body
            declared: dict[str, Any] = {}
            for own in map(vars, reversed(cls.__mro__)):
                declared |= own.get("_declared_tags", {}) | {name: own[name] for name in PLAIN_TAGS if name in own}
            tags = cls._with_implied_tags(Tags(**declared), declared)
            cls._class_tags = tags._replace(sees_labels=tags.needs_labels, tolerates_missing=tags.takes_missing)
        if model is None:
            return cls._class_tags
        return model.__dict__.setdefault("tags", model._own_tags(cls._class_tags))


class Model(Settings, abstract=True):
    """A learning object. A subclass declares its fields and writes `fit` and `apply`; it never changes itself."""

    tags = _TagsOf()
    _declared_tags: ClassVar[dict[str, Any]]
    _reserved: ClassVar[
        tuple[str, ...]
    ] = ()  # besides this class's own names, those that a user's class may not define
    _state: ClassVar[tuple[Columns, Learned] | None] = None  # a trained copy has its own

    def __init_subclass__(cls, abstract: bool = False, **tags: Any) -> None:
        Tags(**tags)
        cls._declared_tags = tags
        if not registry.is_built_in(cls):
            taken = {name for name in dir(Model) if name[0] != "_"} - {"fit", "apply"} | {*cls._reserved}
            for name in taken & vars(cls).keys():
                raise ClopTypeError(f"{cls.__name__} defines {name}, a name that clop itself needs; choose another")
        super().__init_subclass__(abstract)

    def fit(self, d: data) -> dict[str, Any]:
        """What is learned from the training data."""
        return {}

    def apply(self, d: data) -> Any:
        """The outputs of the trained object, on data whose columns are known to match."""
        raise NotImplementedError

    @_on_class_too
    def train(self, d: data) -> tuple[data, Self]:
        """(outputs, trained object). Neither this object nor the data changes."""
        with self._reporting():
            outputs, trained = self._fit_apply(self._admit(d))
        if type(outputs) is data and outputs.target is not d.target:  # the next model settles it for itself
            outputs = outputs.with_rows(d.rows if outputs.Y is d.Y else replace(outputs.rows, target=d.target))
        return _for_any_reader(outputs), trained

    @_on_class_too
    def test(self, d: Any) -> data:
        """The outputs of this trained object on new data."""
        with self._reporting():
            examples = self._examples(d)
            return _for_any_reader(self.apply(admission.readable(examples, self.tags, self.name)))

    @_on_class_too
    def replace(self, *options: str, **changes: Any) -> Self:
        """A copy with other hyperparameters, its members' included. It stays trained where nothing needs retraining.

        A name that several members share is made precise as 's2n.f_max' or '0.f_max'.
        """
        given: dict[str, Any] = {n: 1 if v is None else v for text in options for n, v in split_options(text)} | changes
        return self._revised({self._locate(name): value for name, value in given.items()})

    @property
    def is_trained(self) -> bool:
        return self._state is not None

    @property
    def inputs(self) -> Columns:
        """The columns of the training data."""
        return self._trained_state()[0]

    @property
    def learned(self) -> Learned:
        """What training found."""
        return self._trained_state()[1]

    def variants(self) -> Sequence[Model]:
        """The separate candidates that this object stands for: several for a grid, else itself."""
        return [self]

    def members(self) -> Sequence[Model]:
        """What trained[i] counts: the trained members if it has learned any, else the objects it was given."""
        return self.learned.members if self.is_trained and "members" in self.learned else self._given_members()

    # The rest is for the package. A subclass overrides what it does otherwise.

    @classmethod
    def _with_implied_tags(cls, tags: Tags, declared: Mapping[str, Any]) -> Tags:
        return tags

    def _own_tags(self, of_class: Tags) -> Tags:
        members = self._given_members()
        return of_class.holding([member.tags for member in members]) if members else of_class

    def _admit(self, d: data) -> data:
        """The training data with its target settled, or an error that says why this object cannot learn from it."""
        return admission.trainable(d, self.tags, self.name)

    def _fit_apply(self, d: data) -> tuple[Any, Self]:
        """The training outputs and the trained object. Override it where fitting yields the outputs anyway."""
        trained = self._having_learned(d.columns, self.fit(d))
        return trained.apply(d), trained

    @classmethod
    def _train_together(cls, models: Sequence[Self], d: data) -> list[tuple[Any, Self]]:
        """Train objects of this class on the same data. Override it to share work, with the same results."""
        return [model.train(d) for model in models]

    @classmethod
    def _test_together(cls, trained: Sequence[Self], d: data) -> list[Any]:
        return [model.test(d) for model in trained]

    def _count_variants(self) -> int:
        return 1

    def _stages(self) -> Sequence[Model]:
        """The plain trained objects that data passes through, in order."""
        return [self]

    def _examples(self, d: Any) -> data:
        return admission.as_examples(d, self.inputs, self.name, lambda: self._needed_inputs)

    @cached_property
    def _needed_inputs(self) -> Array:
        """The mask of the columns on which its outputs depend."""
        return self._needs(None)

    def _needs(self, outputs: Array | None) -> Array:
        """The same for these outputs, or for all."""
        is_one_to_one = self.tags.acts_by_column and outputs is not None
        return np.asarray(outputs) if is_one_to_one else np.ones(self.inputs.width, dtype=bool)

    def _weights(self) -> Array:
        """One score or weight per input feature."""
        if "W" not in self.learned:
            raise ClopValueError(f"{self.name} has no weight per feature; use a filter or a linear learner")
        return self.learned.W

    def _revised(self, changes: Mapping[Path, Any]) -> Self:
        """`replace`, with the names resolved."""
        copy = self._changed(changes)
        return copy._having_learned(self.inputs, self.learned) if self.is_trained and self._reusable_for(copy) else copy

    def _reusable_for(self, other: Self) -> bool:
        """Whether what this object learned is what `other`, of the same class, would learn."""
        retraining = (name for name, field in self.fields().items() if field.retrain)
        return all(self.__dict__[name] == other.__dict__[name] for name in retraining)

    def _having_learned(self, inputs: Columns, learned: Mapping[str, Any]) -> Self:
        """A trained copy."""
        trained = object.__new__(type(self))
        record = learned if isinstance(learned, Learned) else Learned(learned)
        trained.__dict__.update(self.settings(), _depth=self._depth, _state=(inputs, record))
        return trained

    def _trained_state(self) -> tuple[Columns, Learned]:
        if self._state is None:
            raise ClopValueError(
                f"{self.name} is not trained; use the second result of: outputs, trained = train(model, data)"
            )
        return self._state

    def _given_members(self) -> list[Model]:
        return [part for _, part in self._parts() if isinstance(part, Model)]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Turns the failures of array code into errors that name this object."""
        try:
            yield
        except NumericalError as error:
            raise ClopValueError(f"{self.name}: {error}") from None
        except MemoryError as error:
            raise ClopValueError(f"{self.name} ran out of memory ({error}); use fewer features or rows") from None

    def __getitem__(self, position: int) -> Model:
        members = self.members()
        try:
            return members[position]
        except IndexError, TypeError:
            raise ClopIndexError(f"{self.name} has {len(members)} members, from 0; not {brief(position)}") from None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self.is_trained and name in self.learned:
            return self.learned[name]
        hint = suggestion(name, dir(self)) if self.is_trained else " It is not trained yet."
        raise ClopAttributeError(f"{self.name} has no attribute {name!r}.{hint}")

    def __getstate__(self) -> dict[str, Any]:
        """Without what is only cached."""
        return self.settings() | {"_depth": self._depth, "_state": self._state}

    def _repr_html_(self) -> str:
        return model_html(self)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(self.learned if self.is_trained else ())]
