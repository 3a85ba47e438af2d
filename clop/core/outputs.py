"""What models output, besides plain data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.target import Target
from clop.core.values import Values
from clop.numerics.arrays import Array


class Decisions(data):
    """A learner's outputs: X holds its decision values, and `decides` the labels that they speak of."""

    decides: Target

    @classmethod
    def about(cls, d: data, values: Array, decides: Target) -> Decisions:
        return d.replaced(cls, values=Values(values), columns=Columns(values.shape[1]), decides=decides)

    def labels(self) -> Array:
        """The predicted labels; numbers for a real target."""
        if self.decides.kind == "real":
            return self.X[:, 0].copy()
        return np.array(self.decides.classes)[decided_codes(self.X)]


def decided_codes(decisions: Array) -> Array:
    """The class that each row of decision values stands for: by sign for one column, else the largest."""
    return (decisions[:, 0] > 0).astype(np.intp) if decisions.shape[1] == 1 else decisions.argmax(axis=1)


class Results(tuple[Any, ...]):
    """The outputs of several models, in order. `ber`, `auc` and `loss` give one value for each."""

    models: Sequence[Any]

    def __new__(cls, outputs: Sequence[Any], models: Sequence[Any] = ()) -> Results:
        results = super().__new__(cls, outputs)
        results.models = tuple(models)
        return results

    def __repr__(self) -> str:
        lines = [f"\n  {model!r}: {outputs!r}" for model, outputs in zip(self.models[:20], self, strict=False)]
        return f"<results of {len(self)} models{''.join(lines)}{' ...' * (len(self) > 20)}>"
