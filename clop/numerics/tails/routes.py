"""Each feature's tail by the most exact method that is affordable."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clop.numerics.arrays import TINY, Array, blocks
from clop.numerics.hypergeometric import log_factorials
from clop.numerics.tails.coarse_labels import with_few_labels
from clop.numerics.tails.problem import FREEMAN_TUKEY, Problems
from clop.numerics.threads import spread
from clop.numerics.thresholds import (
    BEAM,
    CHEAP_BRANCHES,
    FEW_TABLES,
    FIRST_BEAM,
    FITTED_DEPTH,
    MOST_LABELS,
    MOST_TABLES,
    SHALLOW_DEPTH,
    UNLIKELY_TABLE,
    VERY_FEW_TABLES,
)

Sampler = Callable[[Array, Array, Array], Array]  # from the chosen features, their aims and widths to -log(p)


def permutation_tails(
    problems: Problems, is_class_sum: bool = False, shortcut: Callable[[Array], Array] | None = None
) -> Array:
    """P(statistic >= the observed one). `is_class_sum` says that the problems suit `saddlepoint_tails`.

    A `shortcut` gives the tails of features that have too many tables to count, or NaN.
    """
    from clop.numerics.tails.enumeration import exact_tails, log_counts

    count = len(problems.threshold)
    (log_tables, log_likely, log_orders), tails = np.zeros((3, count)), np.full(count, np.nan)
    factorials = log_factorials(int(problems.labels.size.sum(axis=1).max()))
    _fill(log_counts, problems, np.ones(count, dtype=bool), log_tables, log_likely, log_orders, each=1e3)
    if is_class_sum and (are_many := log_tables > np.log(VERY_FEW_TABLES)).any():
        from clop.numerics.tails.saddlepoint import saddlepoint_tails

        _fill(saddlepoint_tails, problems, are_many, tails, each=2e3)
    for counted, log_floor in ((log_likely, np.log(UNLIKELY_TABLE)), (log_tables, -np.inf)):
        are_few = np.isnan(tails) & (counted <= np.log(FEW_TABLES))
        _fill(exact_tails, problems, are_few, tails, factorials, np.full(count, log_floor), each=3e4)
    if shortcut and len(some := np.flatnonzero(np.isnan(tails) & (log_tables > np.log(MOST_TABLES)))):
        tails[some] = shortcut(some)
    if (rest := np.isnan(tails)).any():
        sample = _sampler(with_few_labels(problems), rest)
        depths = sample(rest, np.zeros(count), np.full(count, FIRST_BEAM))
        # The further out, the more a count is worth.
        countable = rest & (log_tables <= np.minimum(np.log(FEW_TABLES) + depths / 3, np.log(MOST_TABLES)))
        _fill(exact_tails, problems, countable, tails, factorials, np.log(UNLIKELY_TABLE) - depths, each=1e6)
        depths = _refined(sample, np.isnan(tails), depths, _widths(problems, depths))
        tails = np.where(np.isnan(tails), np.exp(-depths), tails)
    return np.clip(tails, np.maximum(np.exp(-log_orders), TINY), 1.0)


def _widths(problems: Problems, depths: Array) -> Array:
    """Wider where that is cheap and matters most; and for Freeman and Tukey's statistic, which jumps when a cell ends
    up empty, as a beam cannot foresee."""
    values, labels = problems.values, min(problems.labels.size.shape[1], MOST_LABELS)
    branches = np.add.reduceat(values.size * (values.value != 0), values.first[:-1]) * labels
    is_worth_it = (depths > 2 * SHALLOW_DEPTH) & (depths < 5 * SHALLOW_DEPTH)
    factor = np.where(is_worth_it, np.clip(CHEAP_BRANCHES // np.maximum(branches, 1), 1, 4), 1)
    return BEAM * np.maximum(factor, 4 * (problems.divergence == FREEMAN_TUKEY))


def _sampler(problems: Problems, wanted: Array) -> Sampler:
    from clop.numerics.tails.beam import beam_depths

    values = problems.values
    feature = np.repeat(np.arange(len(problems.threshold)), np.diff(values.first))
    # The rarest level first, and the largest value.
    turns, own = np.zeros(len(feature), dtype=np.int64), np.flatnonzero(wanted[feature])
    order = np.lexsort((-np.round(np.abs(values.value[own]), 11), -values.cell[own], feature[own]))
    turns[own] = own[order] - values.first[feature[own]]

    def sample(chosen: Array, aims: Array, widths: Array) -> Array:
        depths = np.zeros(len(aims))
        _fill(beam_depths, problems, chosen, depths, turns, aims, widths, each=4e3 * widths.mean())
        return depths

    return sample


def _refined(sample: Sampler, chosen: Array, depths: Array, widths: Array) -> Array:
    """A wider beam, aimed by the first, and again by its own result while it misses its aim."""
    aims, chosen = np.round(depths), chosen & (depths > SHALLOW_DEPTH) & (depths < FITTED_DEPTH)
    for _ in range(3):
        found = sample(chosen, aims, widths)
        depths = np.where(chosen, np.where(np.isinf(found), aims, found), depths)  # a miss shows that it is deeper
        chosen = chosen & (np.abs(found - aims) > 3 + aims / 10)
        aims = np.round(np.clip(found, 1, 1.5 * aims + 1))
    return depths


def _fill(loop: Callable[..., None], problems: Problems, chosen: Array, out: Array, *more: Any, each: float) -> None:
    """Run a loop over the chosen features, which take about `each` nanoseconds, in pieces that Ctrl-C can part."""
    features = np.flatnonzero(chosen)
    pieces = [features[part] for part in blocks(len(features), each, 5_000_000)]
    spread(lambda some: loop(problems, some, out, *more), pieces, each * len(features))
