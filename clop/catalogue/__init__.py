"""What needs the whole catalogue: objects by name, expressions, and listings. Importing it defines every object."""

# ruff: noqa: F401
from typing import Any

from clop.compose import boosting, calibration, chains, committees
from clop.core.errors import ClopValueError, brief, suggestion
from clop.core.registry import BUILT_IN as BUILT_IN
from clop.core.registry import USER_DEFINED as USER_DEFINED
from clop.filters import (
    binary_tables,
    information,
    moderated,
    neighbourhood,
    probing,
    redundancy,
    simple_counts,
    table_distances,
)
from clop.learners import least_squares_svm, logistic_models, perceptrons, simple, unsupervised
from clop.preprocessing import cleaning, projections, scaling, target_coding
from clop.selectors import by_weights, consensus, gram_schmidt, wrappers


def lookup(name: str) -> Any:
    """The class of that name. A user's class hides a built-in one, as it does in their own program."""
    known = BUILT_IN | USER_DEFINED
    if name not in known:
        raise ClopValueError(f"no object is called {brief(name)}.{suggestion(name, known)} whoisclop() lists them.")
    return known[name]
