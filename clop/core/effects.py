"""By how much each feature differs between the classes, or rises with the target, adjusted as a test would be."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.observations import Observations
from clop.numerics.arrays import TINY, Array, column_blocks
from clop.numerics.linear_model import Fit
from clop.numerics.tallies import Tallies

CONFIDENCE = 0.95
Noise = Callable[[Fit, Observations], tuple[Array, Array]]  # each feature's variance in its unit, and its freedom


def residual_noise(fit: Fit, seen: Observations) -> tuple[Array, Array]:
    return fit.residual / np.maximum(fit.freedom, 1), fit.freedom


def learned_effects(d: data, noise: Noise = residual_noise) -> dict[str, Any]:
    """For a trained object's record. They are worked out when first read."""
    if d.Y is None or d.target.kind == "one" or d.provenance.made_from_labels or d.provenance.is_resample:
        return {}
    return {"effects": d.later(lambda _: _effects(d, noise)), "effects_of": d.target}


def _effects(d: data, noise: Noise) -> Array:
    """[(effect, low, high, the code of the class that is higher), feature]; NaN where the design cannot tell."""
    from scipy.special import stdtrit

    seen = Observations.as_they_are(d) if d.rows.is_plain else Observations.of(d, every_row=True)
    parts = [seen] if seen.adjustment.between is None else seen.parts() or [seen]
    with np.errstate(all="ignore"):
        estimates = [_estimates(part, noise) for part in parts if part.d.target == d.target]
        effect, error, freedom = _joined(np.array(estimates or [_estimates(seen, noise)]))
        best = np.nan_to_num(effect, nan=-np.inf).argmax(axis=0)[None]
        effect, error, freedom = (np.take_along_axis(own, best, axis=0)[0] for own in (effect, error, freedom))
        margin = stdtrit(freedom, (1 + CONFIDENCE) / 2) * error
    higher = best[0] if d.target.kind == "many" else effect > 0
    found = np.array([effect, effect - margin, effect + margin, np.where(np.abs(effect) > 0, higher, np.nan)])
    found[:3, d.constant] = 0
    found[3, d.constant] = np.nan
    for columns, block in column_blocks(d.X, np.flatnonzero(d.columns.categorical & ~d.constant)):
        found[:, columns[np.diff(Tallies.of(block).first) > 2]] = np.nan  # unordered categories have no mean
    return found


def _estimates(seen: Observations, noise: Noise) -> Array:
    """[(effect, standard error, freedom), target, feature]"""
    fit = seen.fit()
    variance, freedom = noise(fit, seen)
    # A real target may have been put in a safer unit.
    per_target = np.ptp(seen.targets) / np.ptp(seen.d.y) if seen.d.target.kind == "real" else 1.0
    scale = fit.unit * per_target / np.where(fit.spread > 0, fit.spread, np.nan)
    return np.array(np.broadcast_arrays(fit.along * scale, np.sqrt(variance) * scale, freedom))


def _joined(parts: Array) -> tuple[Array, Array, Array]:
    """Independent estimates, weighted by their precision, with Satterthwaite's degrees of freedom."""
    effect, error, freedom = parts.swapaxes(0, 1)
    if len(parts) == 1:
        return effect[0], error[0], freedom[0]
    weight = np.nan_to_num((np.nanmin(error, axis=0).clip(TINY) / error.clip(TINY)) ** 2)
    weight /= weight.sum(axis=0)
    total = np.nansum(weight * effect, axis=0) * weight.sum(axis=0)
    return total, np.sqrt(np.nansum((weight * error) ** 2, axis=0)), 1 / np.nansum(weight**2 / freedom, axis=0)
