"""P-values for any ranker, from shuffled copies of the features."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopWarning
from clop.core.fields import count, jobs_field, seed_field
from clop.core.model import member
from clop.core.workers import stream, worker_count
from clop.filters.base import Filter
from clop.filters.mean_difference import s2n
from clop.filters.nulls import Null
from clop.numerics.arrays import Array, best_first, blocks, stored
from clop.numerics.fdr import benjamini_hochberg
from clop.numerics.kinds import Shapes, column_shapes, sort_into_kinds
from clop.numerics.threads import spread

_FIRST_DRAW = 2000  # probes per kind
_ENOUGH_DEFEATS = 10  # a kind is settled when this many probes beat its best feature (Besag and Clifford 1991)
_REACHABLE_FDR = 0.01
_ALWAYS_REACHABLE_FDR = 0.04  # for a ranker that would take long to reach the other
_CHEAP_VALUES = 3e7  # that a kind's probes may hold and still be scored in about a second
_PROBES_PER_KIND = 1000  # the least that a given p_num leaves to a kind, on average
_PLENTY = 5  # probes per kind and feature, at which 20 unbeaten features show an FDR of 0.01
_FIRST_LOOK = 0.2  # the share of a scarce p_num that is spread over all kinds
_LEAST_SHUFFLES = 16  # correlated features rise and fall together under one shuffle, so their probes need several
_AMPLE_SHUFFLES = 200  # with 16, Arcene's count at an FDR of 0.1 still varies twofold with the seed
_QUICK_PROBES = 2_000_000  # scored by matrix products in some hundredths of a second
_USUAL_FDR = 0.05  # what a given p_num should be able to show when no cut says otherwise
_TASK_SCORES = 1 << 18
_ROUNDING = 1e-9  # a probe that ties in theory must count, though its arithmetic differs


class probe(Filter):
    """P-values and false discovery rates for any ranker, from probes: features with their rows shuffled.

    The scores and the ranking are the ranker's own (its cuts are ignored; these apply). A feature's p-value is
    (1 + probes that score at least as high) / (1 + probes), among the probes of its own kind: as rare, as heavy-tailed,
    and as wide if the ranker cares. `pval_max=0` keeps the features that beat every probe.

    By default probes are drawn until the best features could show an FDR of 0.01 (0.04 if the ranker is slow on
    this data), or clearly cannot. Once trained it has `probes`, the number that each feature was compared with.

    >>> from clop import data, get_fidx, train
    >>> X, y = np.random.default_rng(0).normal(size=(60, 200)), np.arange(60) % 2
    >>> X[:, 7] += 2 * y
    >>> get_fidx(train(probe(s2n, "fdr_max=0.05"), data(X, y))[1]).tolist()
    [7]
    """

    child: Filter = member(s2n, "the ranker")
    p_num: int | None = count(None, "probes in all; [] draws as many as the data needs", 1, 1e12)
    seed: int | None = seed_field()
    n_jobs: int | None = jobs_field()

    multivariate = True
    targets = ("two", "many", "real")
    takes_missing = True
    takes_categories = True
    streams = True

    @classmethod
    def gives_pvalues(cls) -> bool:
        return True

    def validate(self) -> None:
        self.child.as_ranker()
        if not self.child.sees_labels:
            raise ClopTypeError(f"probe: {self.child.name} ignores the labels, so there is nothing to test")

    def fit(self, d: data) -> Mapping[str, Any]:
        ranker = self.child.as_ranker()
        d = ranker.admit(d)
        ranked = ranker.having_learned(d.columns, ranker.fit(d))
        learned = {name: ranked.learned[name] for name in ("W", "constant", "order") if name in ranked.learned}
        scores, width = ranked.strength(), d.columns.width
        pval, probes, unbeaten = np.ones(width), np.zeros(width, dtype=np.int64), ~d.constant
        at_limit = np.zeros(width, dtype=bool)
        if not d.constant.all():
            shapes = column_shapes(d.X, d.has_missing)
            pval[~d.constant] = 0
            for null in ranker.nulls(d):
                contest = _Contest(self, d, null, shapes, scores)
                own = (1 + contest.defeats) / (1 + contest.probes)
                worse = own > pval
                pval[worse], probes[worse], at_limit[worse] = (
                    own[worse],
                    contest.probes[worse],
                    contest.defeats[worse] == 0,
                )
                unbeaten &= contest.thresholds > contest.best_probe
        if self.p_num and self.pval_max == 1 and self.fdr_max >= 1:
            fdr = benjamini_hochberg(pval, width + d.rejected)
            self._warn_if_too_few(at_limit & (fdr > _USUAL_FDR), probes, fdr, f"an FDR of {_USUAL_FDR}")
        return learned | {
            "strength": scores,
            "pval": pval,
            "probes": probes,
            "unbeaten": unbeaten,
            "at_limit": at_limit,
        }

    def measure(self, d: data) -> Mapping[str, Any]:
        return self.child.as_ranker().measure(d)

    def strength(self) -> Array:
        return self.learned.strength

    def ranked_by(self) -> Array:
        return self.learned.strength

    def passes_pval_max(self) -> Array:
        return self.learned.unbeaten if self.pval_max == 0 else super().passes_pval_max()

    def passing(self) -> Array:
        passes = super().passing()
        short = self.learned.at_limit & (
            (self.fdr > self.fdr_max) | ((self.pvalues() > self.pval_max) & (self.pval_max > 0))
        )
        self._warn_if_too_few(short, self.learned.probes, self.fdr, "the cut")
        return passes

    def _warn_if_too_few(self, short: Array, probes: Array, fdr: Array, aim: str) -> None:
        if short.any():
            warnings.warn(
                f"probe: {short.sum()} features beat all their probes, but {aim} is out of reach of so few "
                f"({probes[short].min():,} probes of their kind show an FDR of {fdr[short].max():.2g}); raise p_num"
                + ", or leave it out to draw as many as the data needs"
                * bool(self.p_num),
                ClopWarning,
                stacklevel=2,
            )


class _Task(NamedTuple):
    kind: int
    columns: Array
    rounds: range


class _Contest:
    """The features against the probes of one null. Only counts are kept, so memory does not grow with the probes."""

    def __init__(self, model: probe, d: data, null: Null, shapes: Shapes, scores: Array) -> None:
        self.model, self.null = model, null
        self.rows, self.cells = len(d), stored(d.X).size / d.columns.width
        varying = np.flatnonzero(~d.constant)
        fullest = varying[best_first(shapes.density[varying], 16)]
        power = null.scale_power(np.union1d(fullest, varying[:: max(1, len(varying) // 16)]))
        # A score that follows a feature's scale is compared in units of that scale, which needs no kinds by spread.
        self.unit = np.where(d.constant | d.columns.categorical, 1.0, shapes.deviation) ** power if power else None
        scores = scores if self.unit is None else scores / self.unit
        self.thresholds = (
            scores - _ROUNDING * np.abs(scores) - 1e-13 * np.abs(np.median(scores[varying[:: 1 + len(varying) // 500]]))
        )
        most = model.p_num // _PROBES_PER_KIND if model.p_num else 64
        self.kinds = sort_into_kinds(shapes, varying, power is None, most, scarce=null.most_rounds < np.inf)
        self.defeats, self.probes = np.zeros((2, len(scores)), dtype=np.int64)
        self.best_probe, self.rounds = -np.inf, [0] * len(self.kinds)
        self.least_rounds = _LEAST_SHUFFLES if np.isinf(null.most_rounds) else 1
        if model.p_num:
            self._spend(model.p_num, d.columns.width + d.rejected)
        else:
            self._draw_as_needed(d.columns.width + d.rejected)

    def _spend(self, p_num: int, tested: int) -> None:
        """Scarce probes go, after a first look, to the kinds whose best features few probes have beaten."""
        random = np.random.default_rng(self.model.seed or 0)
        sizes = np.array([len(kind) for kind in self.kinds])
        if self.null.most_rounds < np.inf:  # a rerun gives a probe for every feature, so all are used
            self._share_out(p_num, sizes, random)
            return
        is_scarce = len(sizes) > 1 and p_num < _PLENTY * tested * len(sizes)
        first = round(_FIRST_LOOK * p_num) if is_scarce else p_num
        self._share_out(first, np.sqrt(sizes), random)
        if is_scarce:
            # Unbeaten features count most: only more probes can lower their p-values.
            doubt = [((1.0 + self.defeats[kind]) ** -2).sum() for kind in self.kinds]
            self._share_out(p_num - first, np.array(doubt), random)

    def _share_out(self, total: int, weights: Array, random: np.random.Generator) -> None:
        shares = np.diff(np.round(total * np.cumsum(weights) / weights.sum()), prepend=0).astype(np.int64)
        tasks = list[_Task]()
        for k, (kind, share) in enumerate(zip(self.kinds, shares.tolist(), strict=True)):
            rounds, rest = divmod(share, len(kind))
            extra = random.choice(kind, rest, replace=False)
            if rounds >= self.least_rounds:
                tasks += [*self._tasks(k, kind, rounds), *self._tasks(k, np.sort(extra), 1)]
                continue
            in_turn = np.append(np.tile(random.permutation(kind), rounds), extra)
            for columns in np.array_split(in_turn, self.least_rounds):
                tasks += self._tasks(k, np.sort(columns), 1)
        self._play(tasks)

    def _draw_as_needed(self, tested: int) -> None:
        goal, open_kinds = _FIRST_DRAW, list(range(len(self.kinds)))
        quick_rounds = min(_QUICK_PROBES // len(self.defeats), _AMPLE_SHUFFLES) * self.null.is_arithmetic
        limits = max(self.least_rounds, quick_rounds), self.null.most_rounds
        while open_kinds:
            wanted = {k: int(np.clip(-(-goal // len(self.kinds[k])), *limits)) for k in open_kinds}
            self._play([task for k in open_kinds for task in self._tasks(k, self.kinds[k], wanted[k] - self.rounds[k])])
            leaders = sum(int((self.defeats[self.kinds[k]] == 0).sum()) for k in open_kinds)
            least, most = (tested / (fdr * max(leaders, 1)) for fdr in (_ALWAYS_REACHABLE_FDR, _REACHABLE_FDR))
            cheap = _CHEAP_VALUES * (50 if self.null.is_arithmetic else 1) / self.rows
            needed = int(np.ceil(np.clip(cheap, least, most)))
            open_kinds = [
                k
                for k in open_kinds
                if self.defeats[self.kinds[k]].min() < _ENOUGH_DEFEATS
                and self.probes[self.kinds[k][0]] < needed
                and self.rounds[k] < self.null.most_rounds
            ]
            goal = min(3 * goal, max(needed, goal + goal // 4))

    def _tasks(self, kind: int, columns: Array, rounds: int) -> Iterator[_Task]:
        first = self.rounds[kind]
        self.rounds[kind] += max(rounds, 0) * bool(len(columns))
        for across in blocks(len(columns), max(self.cells, 256), 1 << 21):
            some = columns[across]
            for down in blocks(rounds, max(len(some), self.rows), _TASK_SCORES):
                yield _Task(kind, some, range(first + down.start, first + down.stop))

    def _play(self, tasks: list[_Task]) -> None:
        null, unit, seed = self.null, self.unit, self.model.seed or 0
        null.prepare(max(self.rounds), seed, self.model.n_jobs)
        orders = [kind[np.argsort(self.thresholds[kind])] for kind in self.kinds]
        thresholds = [self.thresholds[order] for order in orders]

        def defeats(task: _Task) -> tuple[Array, int, float]:
            scores = null.draw(task.columns, task.rounds, seed)
            scores = (scores if unit is None else scores / unit[task.columns]).ravel(order="K")
            scores.sort()
            return len(scores) - np.searchsorted(scores, thresholds[task.kind]), len(scores), scores[-1]

        # Workers take tasks one by one; without them, threads take them in batches.
        threaded = null.is_arithmetic and worker_count(self.model.n_jobs) == 1
        batches = [tasks[part] for part in blocks(len(tasks), 1, 32 if threaded else 1)]
        results = stream(lambda batch: spread(defeats, batch, np.inf), batches, self.model.n_jobs, "probe")
        for task, (beaten, drawn, best) in zip(tasks, chain.from_iterable(results), strict=True):
            self.defeats[orders[task.kind]] += beaten
            self.probes[orders[task.kind]] += drawn
            self.best_probe = max(self.best_probe, best)
