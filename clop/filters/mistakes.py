"""The usual mistakes in a filter that a user wrote, each with a message of its own."""

import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from clop.core.errors import ClopTypeError, ClopValueError, brief
from clop.core.registry import is_built_in
from clop.numerics.arrays import HUGE, Array

_LIKE_PVALUE = re.compile(r"((get|compute|calc)_?)?p_?val(ue)?s?", re.IGNORECASE)


def require_called_methods(cls: type, plain_base: type) -> None:
    """Refuse a method of the user's that would be ignored in silence."""
    own = {name for base in cls.__mro__ if not is_built_in(base) for name in vars(base)}
    if own & {"score", "pvalue"} and next(filter(is_built_in, cls.__mro__)) is not plain_base:
        raise ClopTypeError(
            f"{cls.__name__} inherits from a filter with a faster route, which would never call its score or pvalue; "
            "inherit from Filter instead"
        )
    for name in sorted(own) if "pvalue" not in own else ():
        if _LIKE_PVALUE.fullmatch(name) and callable(getattr(cls, name)):
            raise ClopTypeError(
                f"{cls.__name__} defines {name}, which is never called; rename it to pvalue(self, scores, y)"
            )


def one_per_column(who: str, result: Any, width: int) -> Array:
    """What the method `who` returned, if it is one real number per column."""
    try:
        values = np.asarray(result)
        if values.dtype.kind not in "biuf":
            raise TypeError
    except TypeError, ValueError:
        hint = "; is a `return` missing?" if result is None else ""
        raise ClopValueError(f"{who} must return an array of real numbers, not {brief(result)}{hint}") from None
    if values.shape not in ((width,), (1, width)):
        found = {0: "one number", 1: f"{values.size} values"}.get(values.ndim, f"shape {values.shape}")
        raise ClopValueError(f"{who} returned {found} for {width} columns; it must give one per column (use axis=0)")
    values = values.reshape(width).astype(np.float64)
    if (undefined := np.isnan(values)).any():
        raise ClopValueError(
            f"{who} returned NaN for {undefined.sum()} of {width} columns; the usual causes are 0 / 0 and 0 * log(0) "
            "on a rare feature, mended by adding a small number to the denominator or inside the logarithm"
        )
    return np.clip(values, -HUGE, HUGE)


class _WatchedLabels(np.ndarray):
    """Labels that remember being compared with 0."""

    compared_with_zero = False

    def __eq__(self, other: Any) -> Any:
        self.compared_with_zero |= bool(np.isscalar(other) and other == 0)
        return np.asarray(self) == other

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)


def require_signed_labels(who: str, method: Callable[[Array, Array], Any], values: Array, y: Array) -> None:
    """Refuse method(values, y) if it was written for the labels 0 and 1, which can go wrong without any error."""

    def attempt(labels: Array) -> Array | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                result = np.asarray(method(values.copy(), labels), dtype=np.float64)
        except Exception:  # reported by the real call, unless the labels turn out to be the cause
            return None
        return None if np.isnan(result).all() else result

    watched = y.copy().view(_WatchedLabels)
    signed = attempt(watched)
    if signed is None:
        signed = attempt(y.copy())
    if signed is not None and not watched.compared_with_zero:
        return
    zero_one = attempt(1.0 * (y > 0))
    if zero_one is not None and (signed is None or not np.array_equal(signed, zero_one, equal_nan=True)):
        raise ClopValueError(
            f"{who} is written for the labels 0 and 1, but y is +1 or -1, so y == 0 selects nothing; write y < 0 for "
            "the negative class, or begin with y = (y > 0).astype(int)"
        )


def require_univariate(who: str, score: Callable[[Array], Array], block: Array, scores: Array) -> None:
    """Score a few columns again on their own. The best is left out, in case scores are divided by it."""
    order = np.argsort(-scores, kind="stable")
    few = np.unique(order[[1, min(2, len(order) - 1), len(order) // 2, -1]])
    if not np.allclose(score(block[:, few]), scores[few], rtol=1e-6, atol=1e-9 * np.median(np.abs(scores)) + 1e-14):
        raise ClopValueError(
            f"{who} gives a column another score when its neighbours change. If it looks at several columns "
            "together, declare `multivariate = True` in the class; if not, look for a missing axis=0 or an unseeded "
            "random draw"
        )
