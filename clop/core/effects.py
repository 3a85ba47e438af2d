"""By how much each feature differs between the classes, or rises with the target, adjusted as a test would be."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clop.core.dataset import data
from clop.core.learned import Later, now
from clop.core.observations import Observations
from clop.numerics.arrays import TINY, Array, column_blocks
from clop.numerics.linear_model import Fit
from clop.numerics.tallies import Tallies

CONFIDENCE = 0.95
Noise = Callable[[Fit, Observations], tuple[Array, Array]]  # each feature's variance in its unit, and its freedom


def residual_noise(fit: Fit, seen: Observations) -> tuple[Array, Array]:
    return fit.residual / np.maximum(fit.freedom, 1), fit.freedom


class _Estimates(NamedTuple):
    """Each is [target, feature]."""

    effect: Array
    error: Array
    freedom: Array
    lead: Array  # of each class's mean over that of all examples


def learned_effects(d: data, noise: Noise = residual_noise, direction: Array | Later | None = None) -> dict[str, Any]:
    """For a trained object's record. They are worked out when first read.

    `direction` has the signs that a test found. Ranks may go against the means, which a few outliers can turn.
    """
    if d.Y is None or d.target.kind == "one" or d.provenance.made_from_labels or d.provenance.is_resample:
        return {}
    return {"effects": d.later(lambda _: _effects(d, noise, now(direction))), "effects_of": d.target}


def _effects(d: data, noise: Noise, direction: Array | None) -> Array:
    """[(effect, low, high, the code of the class that is higher), feature]; NaN where the design cannot tell."""
    from scipy.special import stdtrit

    seen = Observations.as_they_are(d) if d.rows.is_plain else Observations.of(d, every_row=True)
    parts = [] if seen.adjustment.between is None else [part for part in seen.parts() if part.d.target == d.target]
    with np.errstate(all="ignore"):
        each = _joined([_estimates(part, noise) for part in parts or [seen]])
        highest = np.nan_to_num(each.lead, nan=-np.inf).argmax(axis=0)
        effect, error, freedom, _ = (np.take_along_axis(own, highest[None], axis=0)[0] for own in each)
        # Any of several classes might have come out highest, so the intervals must hold for all at once.
        margin = stdtrit(freedom, 1 - (1 - CONFIDENCE) / 2 / len(each.effect)) * error
    signs = effect if direction is None else np.where(direction != 0, direction, effect)
    higher = highest if d.target.kind == "many" else signs > 0
    found = np.array([effect, effect - margin, effect + margin, np.where(np.abs(effect) > 0, higher, np.nan)])
    found[:3, d.constant] = 0
    found[3, d.constant] = np.nan
    for columns, block in column_blocks(d.X, np.flatnonzero(d.columns.categorical & ~d.constant)):
        found[:, columns[np.diff(Tallies.of(block).first) > 2]] = np.nan  # unordered categories have no mean
    return found


def _estimates(seen: Observations, noise: Noise) -> _Estimates:
    fit = seen.fit()
    variance, freedom = noise(fit, seen)
    if seen.may_have_own_slopes:
        by_subject = seen.fit_by_subject()
        own_variance, own_freedom = noise(by_subject.fit, seen)
        counts_subjects = by_subject.is_unlike & (own_variance >= variance)
        variance, freedom = np.where(counts_subjects, [own_variance, own_freedom], [variance, freedom])
        fit = fit._replace(along=np.where(counts_subjects, by_subject.fit.along, fit.along))
    # A real target may have been put in a safer unit.
    per_target = np.ptp(seen.targets) / np.ptp(seen.d.y) if seen.d.target.kind == "real" else 1.0
    scale = fit.unit * per_target / np.where(fit.spread > 0, fit.spread, np.nan)
    effect = fit.along * scale
    share = (
        seen.targets.mean(axis=0)[:, None] if fit.sizes is None else (fit.sizes / fit.sizes.sum(axis=0))[-len(effect) :]
    )
    return _Estimates(*np.broadcast_arrays(effect, np.sqrt(variance) * scale, freedom, effect * (1 - share)))


def _joined(parts: list[_Estimates]) -> _Estimates:
    """Independent estimates, weighted by their precision, with Satterthwaite's degrees of freedom."""
    if len(parts) == 1:
        return parts[0]
    effects, errors, freedoms, leads = map(np.array, zip(*parts, strict=True))
    weights = np.nan_to_num((np.fmin.reduce(errors).clip(TINY) / errors.clip(TINY)) ** 2)
    weights /= weights.sum(axis=0)
    effect, lead = ((weights * np.nan_to_num(own)).sum(axis=0) for own in (effects, leads))
    error = np.sqrt(np.nansum((weights * errors) ** 2, axis=0))
    return _Estimates(effect, error, 1 / np.nansum(weights**2 / freedoms, axis=0), lead)
