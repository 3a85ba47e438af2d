"""What all plots share."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from clop.core.errors import ClopValueError

_LONGEST_LABEL = 40


def axes_or_new(ax: Any, size: tuple[float, float] = (6.4, 4.2)) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def literal(text: Any) -> str:
    """Users' text as it is: matplotlib would read what stands between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def labelled(items: Any, labels: Sequence[str] | None, name: Any) -> list[tuple[Any, str]]:
    """One item, a list of them or a dictionary by label, as (item, label) pairs."""
    if isinstance(items, Mapping):
        items, labels = list(items.values()), list(items)
    items = list(items) if type(items) in (list, tuple) else [items]
    if labels is not None and len(labels) != len(items):
        raise ClopValueError(f"there are {len(labels)} labels for {len(items)} curves")
    names = labels or [textwrap.shorten(name(item), 60, placeholder="...") for item in items]
    return [(item, literal(label)) for item, label in zip(items, names, strict=True)]


def short(text: Any) -> str:
    """Users' text on one line, and not so long that it squeezes the plot."""
    text = " ".join(str(text).split())
    return literal(
        text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL // 2]}...{text[-_LONGEST_LABEL // 2 :]}"
    )
