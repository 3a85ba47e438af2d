"""Held-out outputs of many candidates, fold by fold. Those that are clearly behind drop out on the way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clop.core.capabilities import HasProbabilities
from clop.core.dataset import data
from clop.core.model import Model
from clop.core.sharing import test_all, train_spread
from clop.numerics.arrays import Array
from clop.numerics.stacking import HeldOut, behind_by, stack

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

    def without_stragglers(self, teams: Array) -> "Race":
        if self.held_out.effective_count < _ENOUGH_TO_JUDGE:
            return self
        average = stack(self.held_out, teams[self.finishers])
        stays = behind_by(self.held_out) < _CLEARLY_BEHIND
        if self.held_out.effective_count >= _ENOUGH_TO_RANK:
            stays &= np.argsort(np.argsort(average.losses)) < _BEST_FEW
        stays |= average.shares > 0
        return self._replace(
            finishers=self.finishers[stays], held_out=self.held_out._replace(outputs=self.held_out.outputs[stays])
        )


def for_members(d: data) -> data:
    """The folds see to the groups. Members rank by the rows, and keep no effects."""
    return d.with_rows(replace(d.rows, groups=None, covariates=None)).with_provenance(is_resample=True)


def votes_of(trained: Sequence[Model], d: data) -> Array:
    """[model, example, column]: the outputs; for classes, on the scale on which a sure one is +1 or -1."""
    votes = []
    for model, outputs in zip(trained, test_all(trained, d), strict=True):
        final = model[-1]
        if outputs.decides.kind == "real":
            votes.append(outputs.X)
        else:
            has_probabilities = isinstance(final, HasProbabilities)
            own = 2 * final._probabilities(outputs.X) - 1 if has_probabilities else outputs.X
            votes.append(own.clip(-_WILD_VOTE, _WILD_VOTE))
    return np.array(votes)


def run_race(
    candidates: Sequence[Model], teams: Array, d: data, splits: Sequence[Any], weights: Array, n_jobs: int | None
) -> Race | None:
    """None if no example can be held out."""
    race, plain, targets = None, for_members(d), d.rows.ideal_outputs()
    for split in splits:
        training, rows = _learnable(d, split.training, split.held_out)
        if not len(rows):
            continue
        race = race and race.without_stragglers(teams)
        running = race.finishers if race else np.arange(len(candidates))
        trained = train_spread([candidates[i] for i in running.tolist()], plain[training], n_jobs, "auto")
        outputs = votes_of([one for _, one in trained], plain[rows])
        if race:
            outputs, rows = np.concatenate([race.held_out.outputs, outputs], axis=1), np.append(race.rows, rows)
        race = Race(running, HeldOut(outputs, targets[rows], weights[rows], d.rows.design.unit[rows]), rows)
        if race.held_out.effective_count >= _ENOUGH_TO_STOP:
            break
    return race


def _learnable(d: data, training: Array, held_out: Array) -> tuple[Array, Array]:
    """Groups that hold all of a class are trained on, and never held out."""
    if d.target.kind == "real":
        return (training, held_out) if np.ptp(d.y[training]) else (training, held_out[:0])
    is_needed = ~np.isin(d.rows.codes[held_out], d.rows.codes[training])
    unit = d.rows.design.unit[held_out]
    is_needed = np.isin(unit, unit[is_needed])
    training = np.union1d(training, held_out[is_needed])
    return training, held_out[~is_needed & (len(np.unique(d.rows.codes[training])) == len(d.target.classes))]
