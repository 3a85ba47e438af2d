"""Tests of independence in count tables: chi-squared for large counts, exact tails for thin ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clop.filters.moment_tests import with_tails
from clop.numerics.arrays import Array
from clop.numerics.count_tables import Tables, exact_independence_tail
from clop.numerics.thresholds import SKEWED_COUNT, SLOW_LIMIT_COUNT, TAIL_BEND, THIN_COUNT


def g_statistic(t: Tables) -> Array:
    return 2 * np.log(2) * t.total * t.information


class IndependenceTest(NamedTuple):
    """Of a piece of tables; only those that may need an exact tail are held."""

    statistic: Array
    freedom: Array
    notable: Array
    counts: Array

    @classmethod
    def of(cls, t: Tables, chi_squared: Callable[[Tables], Array], null: str) -> "IndependenceTest":
        statistic, freedom = chi_squared(t)[0], t.freedom[0]
        notable = np.flatnonzero((statistic > freedom + np.sqrt(2 * freedom)) & (freedom > 0) & (null == "auto"))
        return cls(statistic, freedom, notable, t.n[:, :, 0, notable])

    def pvalues(self) -> Array:
        from scipy.special import chdtrc

        statistic, freedom, notable, n = self
        table = np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0)), 1.0)
        expected, skewness = _thinnest_cell(n)
        small = notable[is_small := expected < SLOW_LIMIT_COUNT]
        table[small] = np.maximum(table[small], chdtrc(freedom[small], Tables(n[:, :, None, is_small]).pearson()[0]))
        z_cubed = (statistic[notable] - freedom[notable] + 1) ** 1.5
        thin = (expected < THIN_COUNT) | ((expected < SKEWED_COUNT) & (skewness * z_cubed > TAIL_BEND))
        return with_tails(table, notable[thin], exact_independence_tail(n[..., thin]))


def _thinnest_cell(n: Array) -> tuple[Array, Array]:
    """The least expected count of each table, and that count's skewness, which bends the far tail."""
    by_value, by_class, total = n.sum(axis=1), n.sum(axis=0), n.sum(axis=(0, 1))
    rarest, smallest = (np.where(sizes > 0, sizes, np.inf).min(axis=0) / total for sizes in (by_value, by_class))
    expected = total * rarest * smallest
    skewness = (1 - 2 * rarest) * (1 - 2 * smallest) / np.sqrt(expected * (1 - rarest) * (1 - smallest))
    return expected, skewness
