"""The catalogue and its hyperparameters, for people to read."""

from collections.abc import Iterator
from typing import Any

from clop import catalogue
from clop.core.errors import ClopTypeError, brief
from clop.core.model import Model
from clop.core.registry import is_built_in
from clop.core.settings import Settings, describe_fields
from clop.core.target import ANY_TARGET

ABILITIES = ("2 classes", "many", "real", "missing", "categories", "p-value")


class Listing(dict[str, Any]):
    """A dictionary that shows itself as a table."""

    text = ""

    def __repr__(self) -> str:
        return self.text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.text)


def default(model: Any) -> Listing:
    """An object's hyperparameters: a dictionary of their defaults, shown with their ranges and meanings."""
    cls = model if isinstance(model, type) else type(model)
    if not issubclass(cls, Settings):
        raise ClopTypeError(f"default: {brief(model)} is not a learning object; whoisclop() lists them")
    listing = Listing({name: field.default for name, field in cls.fields().items()})
    listing.text = f"{cls.__name__}\n{describe_fields(cls.fields()) or '  no hyperparameters'}"
    return listing


def _family(cls: type) -> str:
    return cls.__module__.split(".")[1].replace("core", "compose") if is_built_in(cls) else "yours"


def families() -> Iterator[tuple[str, list[type[Model]]]]:
    """The registered classes by family, each family in alphabetical order."""
    classes = [*catalogue.BUILT_IN.values(), *catalogue.USER_DEFINED.values()]
    for family in (*catalogue.FAMILIES, "yours"):
        found = [cls for cls in classes if _family(cls) == family]
        if found:
            yield family, sorted(found, key=lambda cls: cls.__name__.lower())


def abilities(cls: Any) -> list[bool]:
    """Which of ABILITIES the class has."""
    if not issubclass(cls, Model):
        return [False] * len(ABILITIES)
    targets = [kind in cls.tags.accepted_targets for kind in ANY_TARGET]
    return [*targets, cls.tags.takes_missing, cls.tags.takes_categories, cls.tags.gives_pvalues]


def summary(cls: type) -> str:
    return (cls.__doc__ or "").strip().partition("\n")[0]


def whoisclop() -> Listing:
    """The catalogue: a dictionary of classes, shown as a table of what each is and which data it takes."""
    listing = Listing()
    lines = ["Every object takes dense and sparse data."]
    for family, classes in families():
        lines += ["", f"{family.upper():<26}{'  '.join(ABILITIES)}"]
        for cls in classes:
            listing[cls.__name__] = cls
            marks = (
                ("x" if able else ".").center(len(head)) for able, head in zip(abilities(cls), ABILITIES, strict=True)
            )
            lines.append(f"{cls.__name__:<26}{'  '.join(marks)}  {summary(cls)}")
    listing.text = "\n".join(lines)
    return listing
