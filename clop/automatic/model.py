"""The model to use when in doubt."""

from itertools import takewhile
from typing import Any, Self

import numpy as np
from scipy import sparse

from clop.automatic.influence import influence
from clop.automatic.portfolio import Portfolio, Shape
from clop.automatic.race import Race, bounds_of, for_members, run_race, target_unit, votes_of
from clop.compose.committees import Committee
from clop.core.dataset import data
from clop.core.errors import brief
from clop.core.fields import Flag, count, flag
from clop.core.model import Model
from clop.core.outputs import Decisions
from clop.core.seeds import reseeded
from clop.core.sharing import train_spread
from clop.core.values import Values
from clop.evaluation.cross_validation import Folded
from clop.learners.base import chances_of, example_weights
from clop.numerics.adjustment import codes_of
from clop.numerics.arrays import Array, best_first
from clop.numerics.log_odds import Link, fit_link
from clop.numerics.stacking import stack

_CALIBRATION_PARTS = 5


class auto(Committee, Folded):
    """Builds a portfolio of models for the shape of the data, and averages the best by their held-out loss.

    It takes classes or a real target, with sparse, missing and categorical features; its inner folds honour groups.
    Once trained it prints as its `members` with their `shares`. `predict_proba` gives calibrated probabilities, and
    `get_w` each feature's share of what the members lean on. Estimate its error with cv(auto).

    >>> from clop import data, get_fidx, train
    >>> X = np.random.default_rng(0).normal(size=(80, 300))
    >>> sorted(get_fidx(train(auto("f_max=2"), data(X, X[:, 5] + X[:, 9] > 0))[1]).tolist())
    [5, 9]
    """

    f_max: float = count(np.inf, "the most features that the whole model may use", infinite=True)
    balance: Flag = flag(True, "decide as if the classes were equally common; the probabilities stay as they are")

    def _fit_apply(self, d: data) -> tuple[Decisions, Self]:
        shape = Shape.of(d)
        laid_out = d.derive(sparse.csr_array(d.X)) if shape.is_mostly_zeros and not sparse.issparse(d.X) else d
        learned = self._chosen(laid_out, Portfolio(shape, self.f_max, self.balance).teams())
        members, shares = learned["members"], learned["shares"]
        learned["W"] = d.later(lambda _: shares @ np.array([influence(one, laid_out) for one in members]))
        outputs, trained = self._conclude(d, learned, np.zeros((len(d), len(d.target.output_codes))))
        return outputs.replaced(Decisions, values=Values(lambda: trained.test(d).X, complete=True)), trained

    def _chosen(self, d: data, teams: list[list[Model]]) -> dict[str, Any]:
        candidates = [one if self.seed is None else reseeded(one, self.seed) for team in teams for one in team]
        team_of = np.repeat(np.arange(len(teams)), list(map(len, teams)))
        race = run_race(candidates, team_of, d, self._inner_splits(d), self.balance, self.n_jobs)
        learned: dict[str, Any] = {"shares": np.ones(1), "factors": np.ones(1), "b0": np.zeros(1)}
        chosen = candidates[:1]  # if there is nothing to choose by
        if race is not None:
            average = stack(race.held_out, team_of[race.finishers])
            kept = best_first(average.shares, int(np.count_nonzero(average.shares)))
            chosen = [candidates[i] for i in race.finishers[kept]]
            learned = {
                "shares": average.shares[kept],
                "factors": average.factors[kept],
                "b0": average.intercept * target_unit(d),
            }
        if race is not None and d.target.kind != "real":
            learned["link"] = _link(race, team_of[race.finishers], d)
        members = [one for _, one in train_spread(chosen, for_members(d), self.n_jobs, self.name)]
        return learned | {"members": members, "bounds": bounds_of(d), "prior": _prior(d)}

    def _inner_splits(self, d: data) -> list[Any]:
        units = d.rows.design.unit_count
        if self.splits is not None or units >= self.folds:
            return self._splits(d)
        return self._changed({("folds",): np.inf})._splits(d) if units > 1 else []

    def _decisions(self, d: data) -> Array:
        learned = self.learned
        average = np.tensordot(learned.factors, votes_of(learned.members, d, learned.bounds), 1) + learned.b0
        if "link" not in learned:
            return average
        return Link(*learned.link).log_odds(average) + learned.prior * (not self.balance)

    def _probabilities(self, decisions: Array) -> Array:
        return chances_of(decisions + self.learned.prior * self.balance)

    def _own_weights(self) -> Array:
        return self.learned.W

    def _features_used(self) -> Array:
        used = np.flatnonzero(self._needed_inputs)
        return used[best_first(self.learned.W[used])]

    def __repr__(self) -> str:
        if not self.is_trained:
            return super().__repr__()
        chains = [list(map(repr, one.children)) for one in self.members()]
        shared = len(
            list(takewhile(lambda steps: len(set(steps)) == 1, zip(*(own[:-1] for own in chains), strict=False)))
        )
        lines = [f"{super().__repr__()}: {', '.join(chains[0][:shared])}, then an average of"]
        lines += [f"{share:4.0%} {', '.join(steps[shared:])}" for share, steps in zip(self.shares, chains, strict=True)]
        if np.isfinite(self.f_max):
            lines.append(f"on the features {brief(self.inputs.labels(self._features_used()))}")
        return "\n  ".join(lines)


def _prior(d: data) -> Array:
    """What turns the log odds of equally common classes into those of the classes as common as they are."""
    logs = np.zeros(1) if d.target.kind == "real" else np.log(d.rows.weighted_sizes)
    return np.diff(logs) if d.target.kind == "two" else logs


def _link(race: Race, teams: Array, d: data) -> Link:
    """Fitted to averages that were chosen without the examples that they score, or noise would look like skill."""
    held_out = race.held_out
    unit = codes_of(held_out.units)
    part = np.random.default_rng(0).permutation(unit.max() + 1)[unit] % _CALIBRATION_PARTS
    scores = np.zeros_like(held_out.targets)
    for own in (part == k for k in np.unique(part)):
        others = held_out.of_rows(~own) if len(np.unique(held_out.targets[~own], axis=0)) > 1 else held_out
        scores[own] = stack(others, teams).of(held_out.outputs[:, own])
    weights = example_weights(d, False)[race.rows]
    weights *= held_out._replace(weights=weights).effective_count / weights.sum()
    return fit_link(scores, d.rows.codes[race.rows], weights, np.log(d.rows.weighted_sizes))
