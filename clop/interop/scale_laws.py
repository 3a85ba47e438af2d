"""Holding an object's results on hard columns against its own results on ordinary ones.

No object declares how it depends on units or offsets: mild changes show that. Where each result follows a law, such as
"stays the same" or "grows with the square of the unit", the law must hold on the hard values too. Law or not, sparse
data must give what dense data gives, and a refusal needs a reason.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopError
from clop.core.model import Model
from clop.filters.base import Filter
from clop.interop.hard_columns import HARDSHIPS, TRAINING_ROWS, Hardship, Place, Sample
from clop.numerics.arrays import EPS, Array, dense

Change = Literal["unit", "offset"]
TOLERANCE = 1e-5  # of a result's size; beside an offset of 1e9, a value of 1 is itself only known to 1e-7
_LAW_TOLERANCE = 1e-7  # stricter, so that what holds only roughly is not taken for a law
_ROUNDING = 1e-12  # what is left of an ordinary result that is 0 in theory
_MILD: dict[Change, tuple[float, float]] = {"unit": (256.0, 1 / 256), "offset": (64.0, -64.0)}
# A result is multiplied by the unit to one of these powers, or moves by one of these multiples of the offset.
_DEGREES: dict[Change, tuple[float, ...]] = {"unit": (0, 1, 2, -1, 0.5), "offset": (0, 1)}


class Fault(NamedTuple):
    hardship: str
    complaint: str

    def __str__(self) -> str:
        return f"with {self.hardship}, {self.complaint}"


def numbers_in(outputs: object) -> Array:
    """The matrix of the outputs; those of folds or of rival models one below the other."""
    if isinstance(outputs, data):
        return dense(outputs.X)
    return np.concatenate([numbers_in(one).reshape(-1, 1) for one in outputs])  # type: ignore[attr-defined]


def results(model: Model, sample: Sample, is_sparse: bool = False) -> Array:
    """A filter's scores and p-values in one row, or else the outputs. Each column may follow a law of its own."""
    task = "regression" if sample.has_real_target else None
    d = data(sparse.csr_array(sample.X) if is_sparse else sample.X, sample.y, task=task)
    outputs, trained = model.train(d[:TRAINING_ROWS])
    if isinstance(trained, Filter):
        return np.hstack([trained._weights(), trained._pvalues() if trained.tags.gives_pvalues else []])[None]
    return numbers_in(outputs if trained.tags.cross_validates else trained.test(d))


def agreement(found: Array, expected: Array, tolerance: float = TOLERANCE, rounding: Array | float = 0.0) -> Array:
    """For each column, whether the two are equal within that share of its largest value, or within `rounding`."""
    if found.shape != expected.shape:
        return np.zeros(expected.shape[1], dtype=bool)
    return (np.abs(found - expected) <= tolerance * np.abs(expected).max(axis=0) + rounding).all(axis=0)


class Law(NamedTuple):
    change: Change
    degrees: Array | float  # one for each column of the results, or one for all

    def predict(self, before: Array, amount: float) -> Array:
        """The results after a change by this amount."""
        if self.change == "offset":
            return before + amount * self.degrees
        with np.errstate(over="ignore"):
            return np.ldexp(before, np.round(np.log2(amount) * self.degrees).astype(int))

    def holds(self, before: Array, after: Array, amount: float, tolerance: float = TOLERANCE) -> Array:
        """For each column, whether `after` is what the law predicts."""
        if after.shape != before.shape:
            return np.zeros(before.shape[1], dtype=bool)
        if self.change == "offset":  # an output that carries the offset is rounded as the offset is
            rounding = _ROUNDING + 8 * EPS * abs(amount) * self.degrees
            return agreement(after - amount * self.degrees, before, tolerance, rounding)
        rounding = self.predict(np.full(before.shape[1], _ROUNDING), amount)
        with np.errstate(invalid="ignore"):
            return agreement(after, self.predict(before, amount), tolerance, rounding) & np.isfinite(rounding)


def _changed(sample: Sample, place: Place, change: Change, amount: float) -> Sample:
    return sample.changed(place, lambda values: values * amount if change == "unit" else values + amount)


def find_law(model: Model, sample: Sample, place: Place, change: Change) -> Law | None:
    """The law that every result follows under mild changes of an ordinary sample, if there is one."""
    before = results(model, sample)
    if np.abs(before).max(initial=0.0) <= _ROUNDING:  # zeros fit every law, and so show none
        return None
    degrees = np.array(_DEGREES[change])
    fits = np.ones((len(degrees), before.shape[1]), dtype=bool)
    for amount in _MILD[change]:
        try:
            after = results(model, _changed(sample, place, change, amount))
        except ClopError:
            return None
        fits &= [Law(change, degree).holds(before, after, amount, _LAW_TOLERANCE) for degree in degrees]
        if not fits.any(axis=0).all():
            return None
    each = degrees[fits.argmax(axis=0)]
    # One degree for all still applies when the data decides how many columns there are, as for clusters.
    return Law(change, float(each[0]) if len(set(each)) == 1 else each)


def faults_on_hard_columns(model: Model, ordinary: Sample) -> Iterator[Fault]:
    """At most one fault for each way of making that sample hard."""
    law_of = cache(partial(find_law, model, ordinary))
    for hardship in HARDSHIPS:
        if hardship.place == "target" and not ordinary.has_real_target:
            continue
        amounts: dict[Change, float] = {"unit": hardship.unit, "offset": hardship.origin}
        try:
            changes = [change for change, amount in amounts.items() if amount not in (0, 1)]
            laws = [(law, amounts[change]) for change in changes if (law := law_of(hardship.place, change))]
            complaint = _complaint(model, ordinary.changed(hardship.place, hardship.make), hardship, laws)
        except Exception as error:
            complaint = f"it raises {type(error).__name__}: {error}"
        if complaint:
            yield Fault(hardship.name, complaint)


def _complaint(model: Model, hard: Sample, hardship: Hardship, laws: list[tuple[Law, float]]) -> str | None:
    references = [
        (law, amount, results(model, _changed(hard, hardship.place, law.change, _undoing(law.change, amount))))
        for law, amount in laws
    ]
    out_of_range = any(not _fits_a_double(law.predict(before, amount), before) for law, amount, before in references)
    needs_squares = not references or (hardship.place == "matrix" and _chooses_a_squared_setting(model))
    may_refuse = out_of_range or (needs_squares and not hardship.squares_exist)
    answers = []
    for layout in ("dense", "sparse"):
        try:
            found = results(model, hard, layout == "sparse")
        except ClopError:
            if may_refuse:
                continue
            raise
        if not np.isfinite(found).all():
            return f"its results on {layout} data are NaN or infinite"
        for law, amount, before in references:
            if not law.holds(before, found, amount).all():
                return f"its results on {layout} data depend on the {law.change}, unlike those on ordinary values"
        answers.append(found)
    if not references and len(answers) == 2 and not agreement(answers[1], answers[0], rounding=_ROUNDING).all():
        return "sparse data gives other results than dense"
    return None


def _chooses_a_squared_setting(model: Model) -> bool:
    """An automatic gamma or shrinkage is part of the answer, and goes with the square of the unit."""
    is_automatic = any(model.settings().get(name, 0) is None for name in ("gamma", "shrinkage"))
    return is_automatic or any(map(_chooses_a_squared_setting, model.members()))


def _undoing(change: Change, amount: float) -> float:
    return 1 / amount if change == "unit" else -amount


def _fits_a_double(predicted: Array, before: Array) -> bool:
    """Whether the results neither overflow nor all vanish."""
    return bool(np.isfinite(predicted).all() and (predicted.any() or not before.any()))
