"""Wrappers: searches for the subset on which a model cross-validates best."""

from typing import ClassVar, Self

import numpy as np

from clop.core.dataset import data
from clop.core.fields import count, number
from clop.core.members import Member, member, require_learner
from clop.core.target import ANY_TARGET
from clop.core.workers import progress
from clop.evaluation.cross_validation import Folded, loss_field
from clop.filters.picking import Picker, Picks
from clop.learners.ridge import kridge
from clop.numerics.arrays import Array
from clop.selectors.subset_scores import Subset, SubsetScores, toggled

_PATIENCE = 3  # sizes without a better subset that end a floating search
_USUAL_SIZE = 20


class Wrapper(
    Picker, Folded, abstract=True, targets=ANY_TARGET, takes_missing=True, takes_categories=True, weighs_curves=False
):
    """A feature's score is minus the cross-validated loss of the subset up to it.

    That loss chose the features, so it is optimistic: judge a wrapper inside `cv`.
    """

    child: Member = member(kridge("shrinkage=1"), "the model")
    loss: str | None = loss_field()
    _nested: ClassVar[bool] = False  # its smaller selections are prefixes of its larger ones

    def _validate(self) -> None:
        super()._validate()
        require_learner(self, self.child)

    def picks(self, d: data) -> Picks:
        scores = SubsetScores(self.child, d, self._splits(d), self.loss, self.n_jobs)
        return self._search(scores, np.flatnonzero(~d.constant))

    def _search(self, scores: SubsetScores, features: Array) -> Picks:
        raise NotImplementedError

    def _reusable_for(self, other: Self) -> bool:
        is_prefix = self._nested and other.f_max < self.f_max < np.inf
        return super()._reusable_for(other) and (other.f_max == self.f_max or is_prefix)


def _best_toggle(scores: SubsetScores, subset: Subset, features: Array) -> tuple[int, float]:
    losses = scores.toggling(subset, features)
    return int(features[losses.argmin()]), float(losses.min())


def _forward(scores: SubsetScores, features: Array, while_better: bool) -> Picks:
    subset: Subset = ()
    best = np.inf
    while len(subset) < len(features):
        j, loss = _best_toggle(scores, subset, np.setdiff1d(features, subset))
        if while_better and loss >= best:
            return
        yield j, -loss
        subset, best = toggled(subset, j), loss


class forward(Wrapper):
    """Adds the feature that most lowers a model's cross-validated loss: f_max times, or with Inf until none does."""

    _nested = True

    def _search(self, scores: SubsetScores, features: Array) -> Picks:
        return _forward(scores, features, while_better=np.isinf(self.f_max))


class backward(Wrapper):
    """Removes the feature whose loss is least felt, down to one; with f_max=Inf keeps the best subset on the way."""

    _nested = True

    def _search(self, scores: SubsetScores, features: Array) -> Picks:
        subset: Subset = tuple(features.tolist())
        removed, losses = [], [float(scores.of([subset])[0])]
        for _ in progress(range(len(features) - 1), len(features) - 1, self.name):
            j, loss = _best_toggle(scores, subset, np.array(subset))
            subset = toggled(subset, j)
            removed.append(j)
            losses.append(loss)
        path = list(zip([*subset, *removed[::-1]], -np.array(losses[::-1]), strict=True))
        return iter(path[: int(np.argmin(losses[::-1])) + 1] if np.isinf(self.f_max) else path)


class floating(Wrapper):
    """Forward selection that takes a feature back whenever that beats the best smaller subset (Pudil et al. 1994).

    It ends with f_max features; with Inf, with the best subset once three more features have not helped.
    """

    def _search(self, scores: SubsetScores, features: Array) -> Picks:
        subset: Subset = ()
        best: dict[int, tuple[float, Subset]] = {}
        most = int(min(self.f_max, len(features)))

        def overall() -> Subset:
            return min(best.values(), key=lambda entry: (entry[0], len(entry[1])))[1]

        while len(subset) < most and (np.isfinite(self.f_max) or not best or len(subset) < len(overall()) + _PATIENCE):
            j, loss = _best_toggle(scores, subset, np.setdiff1d(features, subset))
            subset = toggled(subset, j)
            best[len(subset)] = min(best.get(len(subset), (np.inf, ())), (loss, subset))
            while len(subset) > 2:
                j, loss = _best_toggle(scores, subset, np.array(subset))
                if loss >= best[len(subset) - 1][0]:
                    break
                subset = toggled(subset, j)
                best[len(subset)] = loss, subset
        return _in_order(scores, (overall() if np.isinf(self.f_max) else best[most][1]) if best else ())


def _in_order(scores: SubsetScores, subset: Subset) -> Picks:
    return _forward(scores, np.array(subset, dtype=np.intp), while_better=False)


class RandomSearch(Wrapper, abstract=True):
    def _random_subset(self, features: Array, random: np.random.Generator) -> Subset:
        size = min(_USUAL_SIZE, (len(features) + 1) // 2)
        return self._within_limits(random.choice(features, size, replace=False), features, random)

    def _within_limits(self, chosen: Array, features: Array, random: np.random.Generator) -> Subset:
        """Between one and f_max of the chosen features."""
        chosen = random.permutation(chosen if len(chosen) else random.choice(features, 1))
        return tuple(sorted(chosen[: int(min(max(self.f_max, 1), len(chosen)))].tolist()))

    def _neighbour(self, subset: Subset, features: Array, random: np.random.Generator) -> Subset:
        """With a feature added, removed or exchanged."""
        move, changed = random.integers(3), subset
        if move and len(subset) > (move == 1):
            changed = toggled(changed, int(random.choice(subset)))
        if move != 1:
            changed = tuple({*changed, int(random.choice(features))})
        return self._within_limits(np.array(changed, dtype=np.intp), features, random)

    @staticmethod
    def _best_seen(scores: SubsetScores) -> Picks:
        return _in_order(scores, min(scores.known, key=lambda subset: (scores.known[subset], len(subset))))


class annealing(RandomSearch):
    """Simulated annealing over subsets of at most f_max features; keeps the best one seen, the smallest of equals."""

    maxiter: int = count(300, "subsets tried")
    temperature: float = number(
        0.1, "at the start, as a share of the first loss; it falls a hundredfold", 0, above=True
    )

    def _search(self, scores: SubsetScores, features: Array) -> Picks:
        random = np.random.default_rng(self.seed or 0)
        subset = self._random_subset(features, random)
        loss = scores.of([subset])[0]
        schedule = self.temperature * abs(loss) * np.geomspace(1, 0.01, self.maxiter)
        for temperature in progress(schedule, self.maxiter, self.name):
            other = self._neighbour(subset, features, random)
            if (trial := scores.of([other])[0]) - loss <= temperature * random.exponential():
                subset, loss = other, trial
        return self._best_seen(scores)


class genetic(RandomSearch):
    """A genetic search over subsets of at most f_max features: tournaments, uniform crossover and one mutation each."""

    population: int = count(20, "subsets in a generation", 2, 100_000)
    generations: int = count(15, "generations")

    def _search(self, scores: SubsetScores, features: Array) -> Picks:
        random = np.random.default_rng(self.seed or 0)
        population = [self._random_subset(features, random) for _ in range(self.population)]
        for _ in progress(range(self.generations), self.generations, self.name):
            best_to_worst = np.lexsort(np.array([list(map(len, population)), scores.of(population)]))
            population = [population[i] for i in best_to_worst]
            children = population[:1]
            for parents in random.integers(len(population), size=(len(population) - 1, 2, 3)).min(axis=2):
                a, b = (set(population[i]) for i in parents)
                genes = [j for j in sorted(a | b) if (j in a and j in b) or random.random() < 0.5]
                children.append(self._neighbour(tuple(genes), features, random))
            population = children
        scores.of(population)
        return self._best_seen(scores)
