"""Held-out outputs of many candidates, fold by fold. Those that are clearly behind drop out on the way."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clop.core.capabilities import HasProbabilities
from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.model import Model
from clop.core.sharing import test_all, train_spread
from clop.learners.base import example_weights
from clop.numerics.arrays import Array
from clop.numerics.stacking import HeldOut, behind_by, stack
from clop.numerics.units import power_of_two

# By the number of independent examples that have been held out:
_ENOUGH_TO_JUDGE = 50  # before that, no candidate drops out
_ENOUGH_TO_RANK = 200  # after that, only the best few and those in the average go on
_ENOUGH_TO_STOP = 1000  # after that, no further fold is run
_CLEARLY_BEHIND = 2  # standard errors
_BEST_FEW = 8
_WILD_VOTE = 3  # where 1 is a sure one


class Race(NamedTuple):
    finishers: Array
    held_out: HeldOut
    rows: Array  # the example that each held-out output is of
    evidence: float  # the independent examples that those are worth

    def without_stragglers(self, teams: Array) -> Race:
        if self.evidence < _ENOUGH_TO_JUDGE:
            return self
        average = stack(self.held_out, teams[self.finishers])
        stays = behind_by(self.held_out) < _CLEARLY_BEHIND
        if self.evidence >= _ENOUGH_TO_RANK:
            stays &= np.argsort(np.argsort(average.losses)) < _BEST_FEW
        stays |= average.shares > 0
        return self._replace(
            finishers=self.finishers[stays], held_out=self.held_out._replace(outputs=self.held_out.outputs[stays])
        )


def for_members(d: data) -> data:
    """The folds see to the groups. Members rank by the rows, keep no effects, and have settings for weights of 1."""
    weights = None if d.weights is None else d.weights / d.weights.mean()
    return d.with_rows(replace(d.rows, groups=None, covariates=None, weights=weights)).with_provenance(is_resample=True)


def target_unit(d: data) -> float:
    """In which held-out errors are measured, so that their squares are of an ordinary size."""
    return float(power_of_two(np.ptp(d.y))) if d.target.kind == "real" else 1.0


def bounds_of(d: data) -> Array:
    """Beyond which an output says more of a wild feature than of the target."""
    if d.target.kind != "real":
        return np.array([-_WILD_VOTE, _WILD_VOTE])
    return np.array([d.y.min() - np.ptp(d.y), d.y.max() + np.ptp(d.y)])


def votes_of(trained: Sequence[Model], d: data, bounds: Array) -> Array:
    """[model, example, column]: the outputs; for classes, on the scale on which a sure one is +1 or -1."""
    votes = []
    for model, outputs in zip(trained, test_all(trained, d), strict=True):
        has_probabilities = isinstance(final := model[-1], HasProbabilities) and outputs.decides.kind != "real"
        votes.append(2 * final._probabilities(outputs.X) - 1 if has_probabilities else outputs.X)
    return np.array(votes).clip(*bounds)


def run_race(
    candidates: Sequence[Model], teams: Array, d: data, splits: Sequence[Any], balance: bool, n_jobs: int | None
) -> Race | None:
    """None if the examples that can be held out all have one label."""
    is_real, plain, race = d.target.kind == "real", for_members(d), None
    scale = target_unit(d)
    targets, weights, unit = d.rows.ideal_outputs() / scale, example_weights(d, balance), d.rows.design.unit
    for split in splits:
        training, rows = _learnable(d, split.training, split.held_out)
        if not len(rows):
            continue
        race = race and race.without_stragglers(teams)
        running = race.finishers if race else np.arange(len(candidates))
        survives, outputs = _heat(
            [candidates[i] for i in running.tolist()], plain[training], plain[rows], bounds_of(d), n_jobs
        )
        outputs /= scale
        if race:
            outputs, rows = (
                np.concatenate([race.held_out.outputs[survives], outputs], axis=1),
                np.append(race.rows, rows),
            )
        held_out = HeldOut(outputs, targets[rows], weights[rows], unit[rows], is_real)
        race = Race(running[survives], held_out, rows, _evidence(d, held_out, rows))
        if race.evidence >= _ENOUGH_TO_STOP:
            break
    return race if race and np.ptp(d.y[race.rows]) else None


def _heat(
    models: list[Model], training: data, held_out: data, bounds: Array, n_jobs: int | None
) -> tuple[Array, Array]:
    """Which models could be trained, and their votes."""
    try:
        trained = [one for _, one in train_spread(models, training, n_jobs, "auto")]
        return np.ones(len(models), dtype=bool), votes_of(trained, held_out, bounds)
    except ClopValueError as error:
        failure = error
    votes = {}
    for place, model in enumerate(models):
        with suppress(ClopValueError):
            (votes[place],) = votes_of([model.train(training)[1]], held_out, bounds)
    if not votes:
        raise ClopValueError("auto: none of its candidates can learn from this data. ", *failure.args)
    return np.isin(np.arange(len(models)), list(votes)), np.array(list(votes.values()))


def _evidence(d: data, held_out: HeldOut, rows: Array) -> float:
    """Small classes decide it, so it is 0 while one that has examples to spare has not been held out."""
    if d.target.kind == "real":
        return held_out.effective_count
    is_seen = np.bincount(d.rows.codes[rows], minlength=len(d.target.classes)) > 0
    balanced = held_out._replace(weights=example_weights(d, True)[rows])
    return balanced.effective_count * (is_seen | (d.rows.sizes < 2)).all()


def _learnable(d: data, training: Array, held_out: Array) -> tuple[Array, Array]:
    """Groups that hold all of a class are trained on, and never held out."""
    if d.target.kind == "real":
        return (training, held_out) if np.ptp(d.y[training]) else (training, held_out[:0])
    is_needed = ~np.isin(d.rows.codes[held_out], d.rows.codes[training])
    unit = d.rows.design.unit[held_out]
    is_needed = np.isin(unit, unit[is_needed])
    training = np.union1d(training, held_out[is_needed])
    return training, held_out[~is_needed & (len(np.unique(d.rows.codes[training])) == len(d.target.classes))]
