"""Objects as values: immutable settings that are parsed, compared, printed and copied with changes."""

import inspect
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import field as _field
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from clop.core import registry
from clop.core.errors import ClopAttributeError, ClopTypeError, ClopValueError, brief, suggestion
from clop.core.fields import Field, implied_field, spell
from clop.core.option_text import parse_numbers, split_options
from clop.core.syntax import MAX_NESTING
from clop.core.tags import PLAIN_TAGS

Path = tuple[str | int, ...]


class _Signature:
    """Shows the hyperparameters to help() and to tab completion."""

    def __get__(self, instance: Any, owner: Any) -> inspect.Signature:
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for name, field in owner.fields().items()
        ]
        return inspect.Signature([inspect.Parameter("options", inspect.Parameter.VAR_POSITIONAL), *keywords])


if TYPE_CHECKING:
    # Editors then take each annotated field for a keyword of the constructor.
    @dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(_field,))
    class _Typed: ...
else:
    _Typed = object


class Settings(_Typed):
    """Hyperparameters given as 'a=1;b=2', as a list of such strings, as a dictionary or as keywords."""

    __signature__ = _Signature()
    _fields: ClassVar[dict[str, Field]]
    _depth: ClassVar[int]
    _numbers_go_to: ClassVar[str] = ""  # the field that takes a list of whole numbers given first, without a name
    if TYPE_CHECKING:  # room for the arguments without names: members and option strings
        _first: object = _field(default=..., kw_only=False)
        _second: object = _field(default=..., kw_only=False)
        _third: object = _field(default=..., kw_only=False)
        _fourth: object = _field(default=..., kw_only=False)
        _fifth: object = _field(default=..., kw_only=False)

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if not abstract:
            registry.register(cls)
            if cls.__doc__ and (fields := cls._declared()):
                cls.__doc__ = f"{inspect.cleandoc(cls.__doc__)}\n\nHyperparameters:\n{describe_fields(fields)}"

    @classmethod
    def _declared(cls) -> dict[str, Field]:
        fields: dict[str, Field] = {}
        reserved = {name for base in cls.__mro__ if registry.is_built_in(base) for name in vars(base)} | {*PLAIN_TAGS}
        for base in reversed(cls.__mro__[:-1]):
            for name, value in vars(base).items():
                if isinstance(value, Field):
                    fields[name] = value
                elif name in fields:  # a subclass changes only the default
                    old = fields[name]
                    fields[name] = Field(**vars(old) | {"default": old.read(value, base.__name__, name)})
                elif type(value) in (bool, int, float, str) and name not in reserved and not name.startswith("_"):
                    fields[name] = implied_field(value)
        return dict(sorted(fields.items(), key=lambda item: not item[1].positional))

    @classmethod
    def fields(cls) -> dict[str, Field]:
        """The hyperparameters. Read on first use, because workers rebuild a class with an empty body."""
        if "_fields" not in vars(cls):
            cls._fields = cls._declared()
        return cls._fields

    def __init__(self, *options: Any, **keywords: Any) -> None:
        fields = self.fields()
        given: dict[str, Any] = {}
        for name, value in (*self._named(options), *keywords.items()):
            if name not in fields:
                raise self._no_such_field(name)
            value = self._read_value(name, value)
            if given.setdefault(name, value) != value:
                raise ClopValueError(f"{self.name}: {name} is given twice, as {spell(given[name])} and {spell(value)}")
        for name, field in fields.items():
            if name not in given:
                given[name] = field.read(field.default, self.name, name) if field.positional else field.default
        self._settle(given)

    def _settle(self, values: Mapping[str, Any]) -> None:
        self.__dict__.update(values)
        self.__dict__["_depth"] = 1 + max((part._depth for _, part in self._parts()), default=0)
        if self._depth > MAX_NESTING:
            raise ClopValueError(f"{self.name}: objects are nested more than {MAX_NESTING} deep, which is the limit")
        self._validate()

    def _read_value(self, name: str, value: Any) -> Any:
        """The value in its canonical form. A text is a range only if unfit as it stands: '1:500' may name a feature."""
        field = self.fields()[name]
        try:
            return field.read(value, self.name, name)
        except ClopValueError:
            numbers = parse_numbers(value) if isinstance(value, str) and not field.positional else None
            if numbers is None or len(numbers) < 2:
                raise
        return field.read(numbers, self.name, name)

    def _validate(self) -> None:
        """Refuse combinations of values that are each allowed."""

    def _named(self, options: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
        slots = [name for name, field in self.fields().items() if field.positional]
        if self._numbers_go_to and options and _are_whole(options[0]):
            yield self._numbers_go_to, options[0]
            options = options[1:]
        for argument in options:
            is_list = isinstance(argument, list | tuple | set | frozenset)
            takes_list = bool(slots) and self.fields()[slots[0]].default == ()
            if takes_list and not isinstance(argument, str):
                yield slots.pop(0), argument
                continue
            for item in self._with_models_grouped(argument, len(slots)) if is_list else [argument]:
                if isinstance(item, str):
                    for name, text in split_options(item):
                        yield self._flag(name) if text is None else (name, text)
                elif isinstance(item, Mapping):
                    yield from item.items()
                elif slots:
                    yield slots.pop(0), item
                else:
                    raise ClopTypeError(f"{self.name}: {brief(item)} is not an option; write it as 'name=value'")

    def _with_models_grouped(self, items: Collection[Any], free_slots: int) -> Collection[Any]:
        """Several models where one is wanted become one list, which stands for their group: cv([a, b])."""
        options = [item for item in items if isinstance(item, str | Mapping)]
        models = [item for item in items if not isinstance(item, str | Mapping)]
        if free_slots != 1 or len(models) < 2:
            return items
        if isinstance(items, set | frozenset):
            raise ClopTypeError(f"{self.name}: braces make a Python set, which has no order; use a list: [a, b]")
        return [models, *options]

    def _flag(self, name: str) -> tuple[str, Any]:
        field = self.fields().get(name)
        if field and 1 not in field.choices:
            raise ClopValueError(f"{self.name}: {name} needs a value, as in '{name}={spell(field.default)}'")
        return name, 1

    def _no_such_field(self, name: Any) -> ClopValueError:
        hint = suggestion(name, set(self._all_field_names()) - {name})
        listing = f"It has {', '.join(self.fields())}." if self.fields() else "It takes none."
        return ClopValueError(f"{self.name} has no hyperparameter {brief(name)}.{hint} {listing}")

    def _all_field_names(self) -> Iterator[str]:
        yield from self.fields()
        for _, part in self._parts():
            yield from part._all_field_names()

    @property
    def name(self) -> str:
        return type(self).__name__

    def settings(self) -> dict[str, Any]:
        """Every hyperparameter's value."""
        return {name: self.__dict__[name] for name in self.fields()}

    def _parts(self) -> Iterator[tuple[Path, Settings]]:
        for name, field in self.fields().items():
            if not field.positional:  # those come first
                return
            value = self.__dict__.get(name)
            if isinstance(value, tuple):
                yield from (((name, i), item) for i, item in enumerate(value) if isinstance(item, Settings))
            elif isinstance(value, Settings):
                yield (name,), value

    def _leaves(self) -> Iterator[tuple[Path, Any]]:
        """The path and value of every plain hyperparameter, here and in the members."""
        yield from (((name,), value) for name, value in self.settings().items() if not self.fields()[name].positional)
        for step, part in self._parts():
            yield from ((step + path, value) for path, value in part._leaves())

    def _flattened(self) -> dict[str, Any]:
        """The same by dotted names that include each owner's class, so equal keys mean equal structure."""
        flat = {
            ".".join([*map(str, path[1:-1]), self._owner_of(path)[0].name, str(path[-1])]): v
            for path, v in self._leaves()
        }
        return flat | {f"{'.'.join(map(str, step))}.{part.name}": None for step, part in self._parts()}

    def _matches(self, words: list[str]) -> Iterator[tuple[Path, str]]:
        """The fields that a dotted name can mean, each with the name that means it alone. The outermost wins."""
        if len(words) == 1 and words[0] in self.fields():
            yield (words[0],), words[0]
            return
        parts = list(self._parts())
        direct = [part for part in parts if len(words) > 1 and words[0] == str(part[0][-1])]
        for step, part in direct or parts:
            rest = words[1:] if direct or (len(words) > 1 and words[0] == part.name) else words
            for path, name in part._matches(rest):
                yield step + path, f"{step[-1]}.{name}"

    def _locate(self, name: str) -> Path:
        """The one hyperparameter, here or in a member, that 'f_max', 's2n.f_max' or '0.f_max' means."""
        words = str(name).split(".")
        found = list(self._matches(words[1:] if len(words) > 1 and words[0] == self.name else words))
        if not found:
            raise self._no_such_field(name)
        if len(found) > 1:
            choices = ", ".join(repr(name) for _, name in found)
            raise ClopValueError(f"{self.name}: {name!r} is ambiguous; say which of {choices} you mean")
        return found[0][0]

    def _owner_of(self, path: Path) -> tuple[Settings, str]:
        """The object that holds the field at this path, and the field's name."""
        for step, part in self._parts():
            if path[: len(step)] == step != path:
                return part._owner_of(path[len(step) :])
        return self, str(path[0])

    def _changed(self, changes: Mapping[Path, Any]) -> Self:
        """A copy of the settings alone, with new values at the given paths."""
        values = self.settings()
        for path, value in changes.items():
            if len(path) == 1:
                values[str(path[0])] = self._read_value(str(path[0]), value)
        for step, part in self._parts():
            inner = {path[len(step) :]: v for path, v in changes.items() if path[: len(step)] == step != path}
            if inner:
                name, new = str(step[0]), part._changed(inner)
                if len(step) == 1:
                    values[name] = new
                else:
                    values[name] = tuple(new if i == step[1] else old for i, old in enumerate(values[name]))
        copy = object.__new__(type(self))
        copy._settle(values)
        return copy

    def __setattr__(self, name: str, value: Any) -> None:
        raise ClopAttributeError(f"{self.name} cannot be changed in place; use model.replace({name}=...) for a copy")

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        return other is self or all(value == other.__dict__[name] for name, value in self.settings().items())

    def __hash__(self) -> int:
        return hash((self.name, *self.settings().values()))

    def __repr__(self) -> str:
        arguments = []
        for name, field in self.fields().items():
            value = self.__dict__[name]
            if field.positional and value is not None:
                arguments.append(literal(value))
            elif value != field.default:
                arguments.append(f"{name}={literal(value)}")
        return f"{self.name}({', '.join(arguments)})"


def _are_whole(given: Any) -> bool:
    return isinstance(next(iter(given), None) if isinstance(given, Iterable) else given, Integral)


def literal(value: Any) -> str:
    """A value as Python that `parse` reads back."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float) and math.isinf(value):
        return repr(spell(value))
    return repr(value)


def describe_fields(fields: Mapping[str, Field]) -> str:
    """One aligned line per hyperparameter: its default, its range and what it does."""
    heads = {name: f"{name}={spell(field.default)}" for name, field in fields.items()}
    width = max(map(len, heads.values()), default=0)
    return "\n".join(
        f"  {heads[name]:<{width}}  {field.help + '; ' if field.help else ''}{field.allowed}"
        for name, field in fields.items()
    )
