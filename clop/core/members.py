"""Objects that hold other objects. A list of objects stands for their group, wherever one object is wanted."""

from collections.abc import Sequence
from typing import Any, Self

from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopValueError, brief
from clop.core.fields import Field, Setting, jobs_field
from clop.core.model import Model
from clop.core.outputs import Results
from clop.core.sharing import test_all, train_spread
from clop.core.tags import Tags

type ModelLike = "Model | type[Model] | Sequence[ModelLike]"
type Member = "Setting[ModelLike | None, Model]"
type Members = "Setting[ModelLike, tuple[Model, ...]]"
MAX_CANDIDATES = 100_000


def as_model(given: Any) -> Model:
    """The object that a bare class, a list (a group) or an object stands for."""
    if isinstance(given, type) and issubclass(given, Model):
        return given()
    if isinstance(given, list | tuple):
        return group(given)
    if isinstance(given, Model):
        return given
    hints = {str: "use parse(text) for an expression", data: "the model comes first, then the data"}
    hint = next((text for kind, text in hints.items() if isinstance(given, kind)), "whoisclop() lists them")
    hint = "wrap it with from_sklearn" if hasattr(given, "fit") else hint
    raise ClopTypeError(f"{brief(given)} is not a learning object; {hint}")


def _untrained(given: Any) -> Model:
    # Only the settings are held, so that a composite never carries something learned from other data.
    model = as_model(given)
    return model._changed({}) if model.is_trained else model


def member(default: Any, help: str) -> Any:
    """A field that holds another object. The default is a class, an object, None (optional) or ... (required)."""

    def convert(given: Any) -> Model:
        if given is ...:
            raise ClopTypeError(f"give {help} as the first argument")
        return _untrained(given)

    return Field(default, help, "a learning object", convert, positional=True)


def member_list(help: str) -> Any:
    """A field that holds several objects in order."""

    def convert(given: Any) -> tuple[Model, ...]:
        if isinstance(given, set | frozenset):
            raise ClopTypeError("braces make a Python set, which has no order; use a list: [a, b]")
        models = tuple(map(_untrained, given if isinstance(given, list | tuple) else [given]))
        if not models:
            raise ClopValueError("give at least one learning object, in a list")
        return models

    return Field((), help, "a list of learning objects", convert, positional=True)


def require_learner(owner: Model, child: Model, many_allowed: bool = False) -> None:
    if not child.tags.predicts or (child._count_variants() > 1 and not many_allowed):
        raise ClopValueError(
            f"{owner.name} needs one model that predicts, and {child!r} is not; give a learner, or a chain "
            "that ends in one"
        )


class Composite(
    Model,
    abstract=True,
    needs_labels=False,
    takes_missing=True,
    takes_categories=True,
    takes_no_columns=True,
    streams=True,
):
    """Leaves it to its members to say what data they take."""


class Branching(Composite, abstract=True):
    """Stands for several candidates, trains them all on the same data, and outputs one result for each."""

    def _validate(self) -> None:
        if (count := self._count_variants()) > MAX_CANDIDATES:
            raise ClopValueError(f"{self.name} stands for {count:,} candidates; the limit is {MAX_CANDIDATES:,}")

    def _own_tags(self, of_class: Tags) -> Tags:
        return super()._own_tags(of_class)._replace(predicts=all(one.tags.predicts for one in self._given_members()))

    def _fit_apply(self, d: data) -> tuple[Results, Self]:
        n_jobs = self.settings().get("n_jobs")  # a chain has none
        outputs, trained = zip(*train_spread(self.variants(), d, n_jobs, self.name), strict=True)
        return _results(outputs, self.variants()), self._having_learned(d.columns, {"members": trained})

    def apply(self, d: data) -> Results:
        return _results(test_all(self.learned.members, d), self.variants())

    def _stages(self) -> Sequence[Model]:
        if len(self.learned.members) > 1:
            raise ClopValueError(f"{self.name} holds {len(self.learned.members)} models; choose one, as in trained[0]")
        return self.learned.members[0]._stages()


def _results(outputs: Sequence[Any], models: Sequence[Model]) -> Any:
    return outputs[0] if len(outputs) == 1 else Results(outputs, models)


class group(Branching):
    """Several models, trained and tested side by side on the same data."""

    children: Members = member_list("the models")
    n_jobs: int | None = jobs_field()

    def _count_variants(self) -> int:
        return sum(child._count_variants() for child in self.children)

    def variants(self) -> Sequence[Model]:
        return [variant for child in self.children for variant in child.variants()]
