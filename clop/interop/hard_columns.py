"""Synthetic data with one thing that is hard on arithmetic: an income, a timestamp, a code, a tiny or a huge unit."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from clop.numerics.arrays import Array

Place = Literal["column", "matrix", "target"]  # the first column, every column, or a real target
TRAINING_ROWS, TEST_ROWS = 40, 16
_FILLED_COLUMNS = 4


class Sample(NamedTuple):
    """The training rows, followed by the test rows."""

    X: Array
    y: Array

    @property
    def has_real_target(self) -> bool:
        return self.y.dtype.kind == "f"

    def changed(self, place: Place, change: Callable[[Array], Array]) -> Sample:
        if place == "target":
            return Sample(self.X, change(self.y))
        if place == "matrix":
            return Sample(change(self.X), self.y)
        return Sample(np.column_stack([change(self.X[:, 0]), self.X[:, 1:]]), self.y)


class Hardship(NamedTuple):
    """Subtracting the `origin`, or dividing by the `unit`, makes the values ordinary again without any rounding."""

    name: str
    place: Place
    make: Callable[[Array], Array]  # from values that are about standard normal
    origin: float = 0.0
    unit: float = 1.0  # a power of four, so that its root is exact too
    squares_exist: bool = True  # in double precision; if not, an object that needs them may refuse


def _dates(z: Array) -> Array:
    return 1.7e9 + 86_400 * np.round(4 * z)  # whole days, so that the other columns must break the ties


def _with_code(z: Array) -> Array:
    return np.where(np.arange(len(z)) % 9 == 4, -999_999.0, z)


HARDSHIPS = (
    Hardship("an income", "column", lambda z: np.round(30_000 * np.exp(z / 2)), unit=4.0**7),
    Hardship("a timestamp in seconds", "column", _dates, 1.7e9, 4.0**9),
    Hardship("a timestamp in milliseconds", "column", lambda z: 1.7e12 + np.round(60_000 * z), 1.7e12, 4.0**8),
    Hardship("a code of -999999", "column", _with_code, unit=4.0**9),
    Hardship("an abundance of 1e-240", "column", lambda z: 1e-240 * np.exp(z), unit=4.0**-399),
    Hardship("a column of 1e160", "column", lambda z: 1e160 * z, unit=4.0**266, squares_exist=False),
    Hardship("an offset of 1e9", "column", lambda z: 1e9 + z, origin=1e9),
    Hardship("all values near 1e-240", "matrix", lambda z: 1e-240 * z, unit=4.0**-399, squares_exist=False),
    Hardship("all values near 1e160", "matrix", lambda z: 1e160 * z, unit=4.0**266, squares_exist=False),
    Hardship("a target of 1e-240", "target", lambda z: 1e-240 * z, unit=4.0**-399, squares_exist=False),
    Hardship("a target of 1e160", "target", lambda z: 1e160 * z, unit=4.0**266, squares_exist=False),
    Hardship("a target with an offset of 1e9", "target", lambda z: 1e9 + z, origin=1e9),
)


def ordinary_sample(target: str, width: int, gaps: bool = False) -> Sample:
    """Three useful features, one of them half zeros, and one of noise. Any further columns are empty.

    Classes are unequal, and the first feature and a real target are skewed, so that p-values need permutation tails.
    """
    random, rows = np.random.default_rng(11), TRAINING_ROWS + TEST_ROWS
    classes = np.arange(rows) % 3 if target == "many" else 1 * (np.arange(rows) % 3 == 1)
    X = np.zeros((rows, width))
    X[:, :_FILLED_COLUMNS] = random.normal(size=(rows, _FILLED_COLUMNS)) + np.outer(classes == 1, [1.2, -1, 1, 0])
    X[:, 0] = np.exp(X[:, 0] / 1.5) - 1.5
    X[3, 0] = 0.0  # so that an object which counts zeros is seen to depend on the offset
    X[:, 2] *= random.random(rows) < 0.5
    amounts = np.exp(X[:, 0] / 2) - X[:, 1] / 2 + 0.3 * random.normal(size=rows)
    if gaps:
        X[:, :2][random.random((rows, 2)) < 0.1] = np.nan
    return Sample(_on_a_grid(X), _on_a_grid(amounts) if target == "real" else classes)


def _on_a_grid(values: Array) -> Array:
    """Multiples of 2^-20, to which any of the offsets here is added without rounding."""
    return np.round(values * 2**20) / 2**20
