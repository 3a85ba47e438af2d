"""What needs the whole catalogue: objects by name, expressions, and listings. Importing it defines every object."""

import pkgutil
from importlib import import_module
from typing import Any

from clop.core.errors import ClopValueError, brief, suggestion
from clop.core.registry import BUILT_IN as BUILT_IN
from clop.core.registry import USER_DEFINED as USER_DEFINED

FAMILIES = ("automatic", "filters", "selectors", "preprocessing", "learners", "compose", "evaluation")

for _family in FAMILIES:
    for _module in pkgutil.iter_modules(import_module(f"clop.{_family}").__path__):
        import_module(f"clop.{_family}.{_module.name}")


def lookup(name: str) -> Any:
    """The class of that name. A user's class hides a built-in one, as it does in their own program."""
    known = BUILT_IN | USER_DEFINED
    if name not in known:
        raise ClopValueError(f"no object is called {brief(name)}.{suggestion(name, known)} whoisclop() lists them.")
    return known[name]
