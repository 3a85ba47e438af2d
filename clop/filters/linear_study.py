"""Tests of means in a study that is not one plain linear model: with uneven replicates, or with two kinds of noise."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.learned import now
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.numerics.adjustment import part_weights
from clop.numerics.arrays import TINY, Array
from clop.numerics.kinds import column_shapes
from clop.numerics.thresholds import EVEN_TAILS

Measure = Callable[[Observations], Scores]
Rescore = Callable[[Array, Observations], Array]  # the evidence that goes with these p-values


def measure_study(d: data, measure: Measure, rescore: Rescore) -> Scores:
    """Other tests need evened replicates. Means of well-behaved features may keep every row."""

    def scores(seen: Observations) -> Scores:
        return measure(seen) if seen.adjustment.between is None else _of_both_parts(seen, measure, rescore)

    evened, study = scores(Observations.of(d)), d.rows.study
    if study.evened is study or not study.may_pool_variances:
        return evened
    is_tame = (column_shapes(d.X, d.has_missing).kurtosis < EVEN_TAILS) & ~d.columns.categorical
    whole = scores(Observations.of(d, every_row=True))

    def chosen(one: Any, other: Any) -> Any:
        return np.where(is_tame, now(one), now(other)) if np.ndim(now(one)) else one

    fields = (chosen(getattr(whole, name), getattr(evened, name)) for name in ("evidence", "effect", "pvalues"))
    details = {name: chosen(own, evened.details[name]) for name, own in whole.details.items()}
    return Scores(next(fields), next(fields), pvalues=next(fields), details=details)


def _of_both_parts(seen: Observations, measure: Measure, rescore: Rescore) -> Scores:
    """The comparisons within and between subjects are independent, and each has a noise of its own."""
    from scipy.special import chdtrc, ndtr, ndtri

    parts = seen.parts()
    found = [measure(part) for part in parts]
    if len(parts) < 2:
        return found[0] if parts else measure(seen)
    pvalues = np.array([np.where(part.d.constant, 1, now(own.pvalues)) for part, own in zip(parts, found, strict=True)])
    is_tested = np.array([~part.d.constant for part in parts])
    # Fisher's combination; but Stouffer's, which is sharper, where both tests have one direction.
    joint, signs = chdtrc(2 * is_tested.sum(axis=0).clip(1), -2 * np.log(pvalues.clip(TINY)).sum(axis=0)), None
    if seen.d.target.kind != "many":
        weights = part_weights(*seen.precision_of_parts(), _z_of_student)[:, None] * is_tested
        z = np.copysign(ndtri(pvalues.clip(TINY) / 2), [now(own.effect) for own in found])
        signs = (weights * z).sum(axis=0) / np.linalg.norm(weights, axis=0).clip(TINY)
        joint = np.where(seen.d.columns.categorical, joint, 2 * ndtr(-np.abs(signs)))
    evidence = rescore(joint, seen)
    effect = None if signs is None else np.copysign(evidence, signs)
    return replace(found[0], evidence=evidence, effect=effect, pvalues=joint, constant=None)


def _z_of_student(t: Array, freedom: Array) -> Array:
    from scipy.special import ndtri, stdtr

    return -ndtri(stdtr(np.maximum(freedom - 1, 1), -t).clip(TINY))
