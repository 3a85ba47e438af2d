"""Averaging models by their held-out outputs."""

from typing import NamedTuple

import numpy as np

from clop.numerics.arrays import TINY, Array, ratio

_PICKS = 12  # with replacement; more change little, and each new member must be trained
_SPREADING = 25  # examples; with so few, an error is barely known, and the average spreads over many candidates


class HeldOut(NamedTuple):
    outputs: Array  # [candidate, example, column]
    targets: Array  # [example, column]
    weights: Array
    units: Array  # shared by the examples that are not independent
    is_real: bool = False

    def of_rows(self, rows: Array) -> HeldOut:
        return HeldOut(self.outputs[:, rows], self.targets[rows], self.weights[rows], self.units[rows], self.is_real)

    @property
    def _deviations(self) -> Array:
        shares = self.weights / self.weights.sum()
        return shares[:, None] * (self.targets - shares @ self.targets)

    @property
    def design_effect(self) -> float:
        """By how much alike targets within units make the examples count for fewer (Kish 1965)."""
        by_unit = sum((np.bincount(self.units, own) ** 2).sum() for own in self._deviations.T)
        return max(by_unit / max((self._deviations**2).sum(), TINY), 1.0)

    @property
    def effective_count(self) -> float:
        """Of independent examples. A real target's few outliers may be all that its squares rest on."""
        count, squares = self.weights.sum() ** 2 / (self.weights @ self.weights), self._deviations**2
        if self.is_real and squares.any():
            count = min(count, 3 / ((squares / squares.sum()) ** 2).sum())  # 3 is a normal target's kurtosis
        return float(count / self.design_effect)

    def lines(self) -> tuple[Array, Array]:
        """Each candidate's slope, never negative, and its intercepts, which make shrunken outputs comparable."""
        shares = self.weights / self.weights.sum()
        means, centre = shares @ self.outputs, shares @ self.targets
        centred = self.outputs - means[:, None]
        along = np.einsum("cnk,nk->c", centred, shares[:, None] * (self.targets - centre))
        squares = np.einsum("cnk,cnk->cn", centred, centred) @ shares
        slopes = ratio(along.clip(0), squares) * (squares > 1e-20)
        if self.is_real:  # these outputs are on the target's scale already, which little evidence should not overrule
            most = 1 + self.effective_count / _SPREADING
            slopes = slopes.clip(1 / most, most)
        return slopes, centre - slopes[:, None] * means

    def errors(self, slopes: Array, intercepts: Array) -> Array:
        """[candidate, example, column], scaled so that their squares add up to the mean squared error."""
        errors = slopes[:, None, None] * self.outputs + (intercepts[:, None] - self.targets)
        return errors * np.sqrt(self.weights / self.weights.sum())[:, None]


class Stack(NamedTuple):
    """Its output is the sum of the candidates' times their `factors`, plus `intercept`."""

    shares: Array
    factors: Array
    intercept: Array
    losses: Array  # of each candidate alone

    def of(self, outputs: Array) -> Array:
        return np.tensordot(self.factors, outputs, 1) + self.intercept


def stack(held_out: HeldOut, teams: Array) -> Stack:
    """Caruana and others' (2004) forward selection, within whichever team of candidates does best."""
    slopes, intercepts = held_out.lines()
    errors = held_out.errors(slopes, intercepts).reshape(len(slopes), -1)
    products = errors @ errors.T
    losses = products.diagonal().copy()
    products += np.eye(len(losses)) * losses.min() * _SPREADING / held_out.effective_count
    products = np.round(products / max(losses.max(), TINY), 10)  # so that rounding does not choose among equals
    each = [_picked(products, teams == team) for team in np.unique(teams)]
    shares = min(each, key=lambda own: own @ products @ own)
    return Stack(shares, shares * slopes, shares @ intercepts, losses)


def _picked(products: Array, allowed: Array) -> Array:
    picks = np.zeros(len(products))
    for _ in range(_PICKS):
        picks[np.argmin(np.where(allowed, 2 * products @ picks + products.diagonal(), np.inf))] += 1
    return picks / _PICKS


def behind_by(held_out: HeldOut) -> Array:
    """How many standard errors each candidate's loss lies above the least."""
    squares = (held_out.errors(*held_out.lines()) ** 2).sum(axis=2)
    gaps, shares = squares - squares[squares.sum(axis=1).argmin()], held_out.weights / held_out.weights.sum()
    by_unit = [np.bincount(held_out.units, own - own.sum() * shares) for own in gaps]
    return ratio(gaps.sum(axis=1), np.linalg.norm(by_unit, axis=1))
