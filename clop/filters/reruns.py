"""Probes for a multivariate ranker, by running it again."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.shuffles import Shuffles
from clop.core.workers import run
from clop.filters.nulls import Null, probes_of
from clop.numerics.arrays import HUGE, Array, shuffled_copies, take_columns
from clop.numerics.thresholds import MOST_RERUNS, PARTS_IN_PLACE, PROBES_FOR_A_SCALE

Evidence = Callable[[data], Array]


class Reruns(Null):
    """Each round is a whole run of the ranker, so rounds are few, and kept for every kind of feature."""

    most_rounds = MOST_RERUNS

    def __init__(self, d: data, shuffles: Shuffles, evidence: Evidence) -> None:
        self.d, self.shuffles, self.evidence = d, shuffles, evidence
        self.runs: list[Array] = []

    def rerun(self, turn: int, seed: int) -> Array:
        raise NotImplementedError

    def prepare(self, rounds: int, seed: int, n_jobs: int | None) -> None:
        self.runs += run(lambda turn: self.rerun(turn, seed), range(len(self.runs), rounds), n_jobs, "probe")

    def draw(self, columns: Array, rounds: range, seed: int) -> Array:
        return np.array([self.runs[r][columns] for r in rounds])


class ShuffledLabels(Reruns):
    """Exact when no feature matters, however the features depend on one another."""

    def rerun(self, turn: int, seed: int) -> Array:
        (order,) = self.shuffles.orders(range(turn, turn + 1), seed)
        return self.evidence(self.d.with_rows(self.d.rows.shuffled(order)))


class ShuffledInPlace(Reruns):
    """A few columns at a time are shuffled among the rest, which keep their signal."""

    def rerun(self, turn: int, seed: int, shuffle_labels: bool = False) -> Array:
        d, parts = self.d, min(PARTS_IN_PLACE, self.d.columns.width)
        scores, part = (
            np.zeros(d.columns.width),
            np.random.default_rng((seed, turn)).permutation(d.columns.width) % parts,
        )
        for k in range(parts):
            order, other = (self.shuffles.orders(range(turn, turn + 1), seed + use, k) for use in (1, 2))
            probed = _with_probes(d, np.flatnonzero(part == k), order, self.shuffles)
            probed = probed.with_rows(d.rows.shuffled(other[0])) if shuffle_labels else probed
            scores[part == k] = self.evidence(probed)[part == k]
        return scores


class RescaledLabels(ShuffledLabels):
    """With nothing to learn, a learner's weights all grow, and real ones would never beat them. So these scores are
    shrunk by as much as the real labels shrink those of probes."""

    def __init__(self, in_place: ShuffledInPlace) -> None:
        super().__init__(in_place.d, in_place.shuffles, in_place.evidence)
        self.in_place, self.scale = in_place, 0.0

    def prepare(self, rounds: int, seed: int, n_jobs: int | None) -> None:
        super().prepare(rounds, seed, n_jobs)
        if not self.scale:
            varies = ~self.d.constant
            turns = min(-(-PROBES_FOR_A_SCALE // int(varies.sum())), 10)
            self.in_place.prepare(turns, seed, n_jobs)
            without = run(lambda turn: self.in_place.rerun(turn, seed, True), range(turns), n_jobs, "probe")
            real, shuffled = (np.array(runs)[:, varies] for runs in (self.in_place.runs[:turns], without))
            self.scale = _shrinkage(real, shuffled)

    def draw(self, columns: Array, rounds: range, seed: int) -> Array:
        scores = super().draw(columns, rounds, seed)
        return np.where((scores > 0) & (scores < HUGE / 2), self.scale * scores, scores)


def _shrinkage(real: Array, shuffled: Array) -> float:
    """The ratio of the mean roots, squared, which the widest few features do not decide."""
    with_real, with_shuffled = (np.sqrt(np.where((s > 0) & (s < HUGE / 2), s, 0)).sum() for s in (real, shuffled))
    return float(np.clip((with_real / with_shuffled) ** 2, 1e-6, 1)) if with_shuffled else 1.0


def reruns(d: data, shuffles: Shuffles, evidence: Evidence) -> list[Null]:
    """Shuffled labels keep the features' correlations, and shuffles in place the signal. Both must be beaten."""
    in_place = ShuffledInPlace(d, shuffles, evidence)
    return [in_place, RescaledLabels(in_place)]


def _with_probes(d: data, columns: Array, order: Array, shuffles: Shuffles) -> data:
    categories, numbers = columns[d.columns.categorical[columns]], columns[~d.columns.categorical[columns]]
    probes = [shuffled_copies(take_columns(d.X, categories), np.argsort(order, axis=1))] if len(categories) else []
    probes += [probes_of(take_columns(d.X, numbers), order, shuffles)] if len(numbers) else []
    replaced = np.concatenate([categories, numbers])
    if sparse.issparse(d.X):
        source = np.arange(d.columns.width)
        source[replaced] = d.columns.width + np.arange(len(replaced))
        X = sparse.hstack([d.X, *map(sparse.csr_array, probes)], format="csr")[:, source]
        X.sort_indices()
    else:
        X = np.array(d.X, dtype=np.float64)
        X[:, replaced] = np.hstack(probes)
    return d.derive(X, complete=not d.has_missing)
