"""Drawing probes, kind by kind, and counting those that score as high as each feature."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from clop.core.dataset import data
from clop.core.workers import stream, worker_count
from clop.filters.nulls import Null, Probing
from clop.numerics.arrays import HUGE, TINY, Array, best_first, blocks, stored
from clop.numerics.exceedances import Thresholds
from clop.numerics.kinds import Shapes, category_kinds, sort_into_kinds
from clop.numerics.threads import spread
from clop.numerics.thresholds import (
    AMPLE_SHUFFLES,
    ENOUGH_EXCEEDANCES,
    FIRST_DRAW,
    FIRST_LOOK,
    LEAST_SHUFFLES,
    MOST_KINDS,
    PLENTY,
    PROBES_PER_KIND,
    REACHABLE_FDR,
    SLOW_REACHABLE_FDR,
    TIE,
)
from clop.numerics.tuning import BLOCK_CELLS, CHEAP_VALUES, QUICK_PROBES, SCORING_CELLS


class _Task(NamedTuple):
    kind: int
    columns: Array
    rounds: range


def _score_units(d: data, shapes: Shapes, power: float) -> Array:
    """Each feature's deviation to that power, held within a double's range as the scores are."""
    with np.errstate(over="ignore", divide="ignore"):
        return np.clip(np.where(d.constant | d.columns.categorical, 1.0, shapes.deviation) ** power, TINY, HUGE)


class ProbeCounts:
    """How many of one null's probes score as high as each feature. Memory does not grow with the probes."""

    def __init__(
        self,
        probing: Probing,
        null: Null,
        shapes: Shapes,
        p_num: int | None,
        seed: int,
        n_jobs: int | None,
        most_kinds: int = MOST_KINDS,
    ) -> None:
        (d, scores, _), self.null, self.seed, self.n_jobs = probing, null, seed, n_jobs
        self.rows, self.cells = len(d), stored(d.X).size / d.columns.width
        varying = np.flatnonzero(~d.constant)
        fullest = varying[best_first(shapes.density[varying], 16)]
        power = null.scale_power(np.union1d(fullest, varying[:: max(1, len(varying) // 16)]))
        # A score that follows a feature's scale is compared in units of that scale, which needs no kinds by spread.
        self.unit = _score_units(d, shapes, power) if power else None
        scores = scores if self.unit is None else scores / self.unit
        sample = np.abs(scores[varying[:: 1 + len(varying) // 500]])
        usual = np.median(np.where(sample < HUGE / 2, sample, 0))  # for scores that are 0 but for rounding
        tie = max(TIE, 200 * float(np.finfo(null.precision).eps))
        self.thresholds = scores - tie * np.abs(scores) - 1e-13 * usual
        most = p_num // PROBES_PER_KIND if p_num else most_kinds
        is_category = d.columns.categorical[varying]
        self.kinds = sort_into_kinds(shapes, varying[~is_category], power is None, most, null.most_rounds < np.inf)
        self.kinds += category_kinds(d.X, varying[is_category])
        self.exceedances, self.probes = np.zeros((2, len(scores)), dtype=np.int64)
        self.best_probe, self.rounds = -np.inf, [0] * len(self.kinds)
        self.least_rounds = LEAST_SHUFFLES if np.isinf(null.most_rounds) else 1

    @property
    def pvalues(self) -> Array:
        """The real arrangement counts as one probe, or as its share of a list that has it several times."""
        shuffles, own = self.null.shuffles, np.ones(len(self.probes))
        for kind, rounds in zip(self.kinds, self.rounds, strict=True):
            own[kind] = max(shuffles.like_the_real_one * rounds / shuffles.available, 1)
        return (own + self.exceedances) / (own + self.probes)

    @property
    def may_draw_more(self) -> Array:
        """For each feature, whether its kind has arrangements left."""
        has_room = np.zeros(len(self.probes), dtype=bool)
        for kind, rounds in zip(self.kinds, self.rounds, strict=True):
            has_room[kind] = rounds < self.null.shuffles.available
        return has_room

    def spend(self, p_num: int, tested: int) -> None:
        """Scarce probes go, after a first look, to the kinds whose best features few probes have beaten."""
        random = np.random.default_rng(self.seed)
        sizes = np.array([len(kind) for kind in self.kinds])
        if self.null.shuffles.available * sizes.sum() <= p_num:  # there are no more
            self._run([task for k, kind in enumerate(self.kinds) for task in self._tasks(k, kind, p_num)])
            return
        if self.null.most_rounds < np.inf:  # a rerun gives a probe for every feature, so all are used
            self._share_out(p_num, sizes, random)
            return
        is_scarce = len(sizes) > 1 and p_num < PLENTY * tested * len(sizes)
        first = round(FIRST_LOOK * p_num) if is_scarce else p_num
        self._share_out(first, np.sqrt(sizes), random)
        if is_scarce:
            # Unbeaten features count most: only more probes can lower their p-values.
            doubt = [((1.0 + self.exceedances[kind]) ** -2).sum() for kind in self.kinds]
            self._share_out(p_num - first, np.array(doubt), random)

    def _share_out(self, total: int, weights: Array, random: np.random.Generator) -> None:
        shares = np.diff(np.round(total * np.cumsum(weights) / weights.sum()), prepend=0).astype(np.int64)
        tasks = list[_Task]()
        for k, (kind, share) in enumerate(zip(self.kinds, shares.tolist(), strict=True)):
            rounds = max(share // len(kind), min(self.least_rounds, share), 1)
            width = min(share // rounds, len(kind))
            rest = share - rounds * width
            tasks += self._tasks(k, np.sort(random.choice(kind, width, replace=False)), rounds)
            tasks += self._tasks(k, np.sort(random.choice(kind, rest, replace=rest > len(kind))), 1)
        self._run(tasks)

    def draw_up_to(self, goal: int, kinds: list[int]) -> None:
        """That many probes in all for each of these kinds."""
        quick_rounds = min(QUICK_PROBES // len(self.exceedances), AMPLE_SHUFFLES) * self.null.is_arithmetic
        limits = max(self.least_rounds, quick_rounds), self.null.most_rounds
        wanted = {k: int(np.clip(-(-goal // len(self.kinds[k])), *limits)) for k in kinds}
        self._run([task for k in kinds for task in self._tasks(k, self.kinds[k], wanted[k] - self.rounds[k])])

    def needed(self, tested: int, unbeaten: int) -> int:
        """The probes per kind with which so many unbeaten features can show a useful FDR."""
        least, most = (tested / (fdr * max(unbeaten, 1)) for fdr in (SLOW_REACHABLE_FDR, REACHABLE_FDR))
        cheap = CHEAP_VALUES * (50 if self.null.is_arithmetic else 1) / self.rows
        return int(np.ceil(np.clip(cheap, least, most)))

    def open_kinds(self, is_contender: Array, needed: int) -> list[int]:
        most_rounds = min(self.null.most_rounds, self.null.shuffles.available)
        return [
            k
            for k, kind in enumerate(self.kinds)
            if is_contender[kind].any() and self.probes[kind[0]] < needed and self.rounds[k] < most_rounds
        ]

    def _tasks(self, kind: int, columns: Array, rounds: int) -> Iterator[_Task]:
        first = self.rounds[kind]
        rounds = int(min(rounds, self.null.shuffles.available - first))
        self.rounds[kind] += max(rounds, 0) * bool(len(columns))
        for across in blocks(len(columns), max(self.cells, 256), BLOCK_CELLS):
            some = columns[across]
            for down in blocks(rounds, max(len(some), self.rows), SCORING_CELLS):
                yield _Task(kind, some, range(first + down.start, first + down.stop))

    def _run(self, tasks: list[_Task]) -> None:
        null, unit, seed = self.null, self.unit, self.seed
        null.prepare(max(self.rounds), seed, self.n_jobs)
        orders = [kind[np.argsort(self.thresholds[kind])] for kind in self.kinds]
        thresholds = [Thresholds(self.thresholds[order].astype(null.precision)) for order in orders]

        def exceedances(task: _Task) -> tuple[Array, int, float]:
            scores = null.draw(task.columns, task.rounds, seed)
            scores = (scores if unit is None else scores / unit[task.columns]).ravel(order="K")
            return thresholds[task.kind].reached_by(scores), len(scores), float(scores.max())

        # Workers take tasks one by one; without them, threads take them in batches.
        threaded = null.is_arithmetic and worker_count(self.n_jobs) == 1
        batches = [tasks[part] for part in blocks(len(tasks), 1, 32 if threaded else 1)]
        results = stream(lambda batch: spread(exceedances, batch, np.inf), batches, self.n_jobs, "probe")
        for task, (above, drawn, best) in zip(tasks, chain.from_iterable(results), strict=True):
            self.exceedances[orders[task.kind]] += above
            self.probes[orders[task.kind]] += drawn
            self.best_probe = max(self.best_probe, best)


def draw_as_needed(nulls: list[ProbeCounts], tested: int) -> None:
    """The nulls stop together. A feature that one has beaten needs no more probes from another, and does not count
    among the unbeaten ones, whose number says how small a p-value must be able to get."""
    goal, open_kinds = FIRST_DRAW, [list(range(len(counts.kinds))) for counts in nulls]
    while any(open_kinds):
        for counts, kinds in zip(nulls, open_kinds, strict=True):
            counts.draw_up_to(goal, kinds)
        beaten = np.max(
            [np.where(counts.probes > 0, counts.exceedances, ENOUGH_EXCEEDANCES) for counts in nulls], axis=0
        )
        needed = [counts.needed(tested, int((beaten == 0).sum())) for counts in nulls]
        open_kinds = [
            counts.open_kinds(beaten < ENOUGH_EXCEEDANCES, own) for counts, own in zip(nulls, needed, strict=True)
        ]
        goal = min(3 * goal, max(*needed, goal + goal // 4))
