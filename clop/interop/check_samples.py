"""The synthetic data on which `check` tries an object, in each kind of feature that a filter may be meant for."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from clop.core.dataset import data
from clop.numerics.arrays import Array

WIDTH = 9
UP, DOWN = [1, 5], [3, 7]  # features that are higher, or lower, in the positive class; the others are noise
_SOMETIMES_ZERO, _RARE = 0, 8


# Each makes features from `lean`, which is +1 where a value is to be high, -1 where low, and 0 for noise.
def _signed_measurements(lean: Array, random: Generator) -> Array:
    noise = random.normal(size=lean.shape)
    return np.select([lean > 0, lean < 0], [1.5 + noise, -1 + 0.4 * noise], noise)


def _measurements(lean: Array, random: Generator) -> Array:
    return 6 + _signed_measurements(lean, random)  # positive, so that they have logarithms


def _binary(lean: Array, random: Generator) -> Array:
    return 1.0 * (random.random(lean.shape) < np.select([lean > 0, lean < 0], [0.85, 0.15], 0.4))


def _word_counts(lean: Array, random: Generator) -> Array:
    return _binary(lean, random) * random.integers(20, 200, lean.shape)  # Dexter's usual range


def _levels(lean: Array, random: Generator) -> Array:
    return 1.0 * random.binomial(2, 0.5 + 0.3 * lean)


FEATURE_KINDS: dict[str, Callable[[Array, Generator], Array]] = {
    "word counts": _word_counts,
    "measurements": _measurements,
    "signed measurements": _signed_measurements,
    "a few levels": _levels,
    "0 / 1 features": _binary,
}


def synthetic_sample(kind: str, target: str, rows: int = 48, noise_width: int = 0) -> data:
    """Four useful features and five of noise; or, with `noise_width`, that many of noise alone."""
    random = np.random.default_rng(7)
    y = random.permutation(np.arange(rows) % (3 if target == "many" else 2))
    lean = np.zeros((rows, noise_width or WIDTH))
    if not noise_width:
        lean[:, UP] = np.where(y == 1, 1, -1)[:, None]
        lean[:, DOWN] = -lean[:, UP]
    X = FEATURE_KINDS[kind](lean, random)
    if not noise_width:
        X[:, _SOMETIMES_ZERO] *= random.random(rows) < 0.6
        if kind == "word counts":  # like most of Dexter's words, in one text only
            X[:, _RARE] = 100.0 * (np.arange(rows) == 0)
    return data(X, y + 0.3 * random.normal(size=rows) if target == "real" else y)
