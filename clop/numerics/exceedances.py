"""How many of very many values reach each of some thresholds, without sorting them all."""

from functools import cached_property

import numpy as np

from clop.numerics.arrays import Array, blocks
from clop.numerics.tuning import CACHE_CELLS

_BUCKETS_EACH = 128  # per threshold, so that few values share a bucket with one
_MOST_BUCKETS = 1 << 20
_WORTH_BUCKETS = 8  # values per threshold


class Thresholds:
    """Rising and finite. A value's bucket places it among them, unless one of them is in that bucket too."""

    def __init__(self, rising: Array) -> None:
        self.rising = rising

    def reached_by(self, values: Array) -> Array:
        if len(values) < _WORTH_BUCKETS * max(len(self.rising), 500):
            return self._by_sorting(values)
        (first, shift, place_of), shared = self._buckets, len(self.rising) + 1
        counts, unclear = np.zeros(shared + 1, dtype=np.int64), []
        for part in blocks(len(values), 1, max(CACHE_CELLS, 4 * shared)):
            places = place_of.take((self._keys(values[part]) >> shift) - first, mode="clip")
            counts += np.bincount(places, minlength=len(counts))
            unclear.append(values[part].compress(places == shared))
        return np.cumsum(counts[-2:0:-1])[::-1] + self._by_sorting(np.concatenate(unclear))

    def _by_sorting(self, values: Array) -> Array:
        return len(values) - np.searchsorted(np.sort(values), self.rising)

    def _keys(self, values: Array) -> Array:
        """Whole numbers that never fall as the values rise, from the least threshold on: a float's bits."""
        with np.errstate(over="ignore"):
            return np.subtract(values, self.rising[0]).astype(np.float32, copy=False).view(np.int32)

    @cached_property
    def _buckets(self) -> tuple[int, int, Array]:
        """The first bucket, the bits that a bucket ignores, and each one's number of lower thresholds."""
        keys = self._keys(self.rising)
        low, high = int(keys[len(keys) // 100]), int(keys[-1 - len(keys) // 200])
        shift = max(((high - low) // min(_BUCKETS_EACH * len(keys), _MOST_BUCKETS)).bit_length(), 1)
        first, count = low >> shift, (high >> shift) - (low >> shift) + 2
        inside = np.bincount(np.clip((keys >> shift) - first, 0, count - 1), minlength=count)
        return (
            first,
            shift,
            np.where(inside > 0, len(keys) + 1, np.cumsum(inside)).astype(np.min_scalar_type(len(keys) + 1)),
        )
