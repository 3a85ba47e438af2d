"""Cuts of one ranking are prefixes of one another, so their matrices and Gram matrices are built from one another."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.numerics.arrays import Array, Matrix, dense
from clop.numerics.products import gram
from clop.numerics.tuning import SHARED_GRAM_ROWS


class _Prefixes:
    def __init__(self, widest: data) -> None:
        self.widest = widest
        self.width, self.products = 0, np.zeros(0)

    def columns(self, start: int, stop: int) -> Matrix:
        X = self.widest.X
        if (start, stop) == (0, X.shape[1]):
            return X
        return X[:, start:stop] if sparse.issparse(X) else dense(X[:, start:stop]).copy()

    def gram(self, width: int) -> Array:
        if width < self.width:
            self.width = 0
        if width > self.width:
            added = gram(self.columns(self.width, width))
            self.width, self.products = width, added + self.products if self.width else added
        return self.products


def nested_outputs(outputs: list[data], selections: Sequence[Array]) -> list[data]:
    """The same outputs, sharing work wherever a selection is a prefix of the longest."""
    if len(outputs) < 2 or len(outputs[0]) > SHARED_GRAM_ROWS:
        return outputs
    longest = max(range(len(outputs)), key=lambda i: len(selections[i]))
    prefixes = _Prefixes(outputs[longest])
    complete = not outputs[longest].has_missing

    def shared(output: data, kept: Array) -> data:
        width = len(kept)
        if not width or not np.array_equal(kept, selections[longest][:width]):
            return output
        return output.derive(
            lambda: prefixes.columns(0, width), complete=complete, shared_gram=lambda: prefixes.gram(width)
        )

    return [shared(output, kept) for output, kept in zip(outputs, selections, strict=True)]
