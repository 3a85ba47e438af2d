"""Ridge regression on columns or on a kernel matrix: which route is taken, and the check of its answer.

problem                                  route
one shrinkage, large sparse columns      conjugate gradients
one shrinkage                            Cholesky's method
several, or where those lose digits      the spectrum

Several targets on one matrix, such as each class against the rest, share the factors or the spectrum.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import EPS, Array
from clop.numerics.held_out_ridge import best_shrinkages, extended_grid
from clop.numerics.regressors import ACCEPTED_ERROR, LostInRounding, Regressors, length
from clop.numerics.ridge_routes import affordable_steps, by_factorising, by_iterating, descent, kernel_by_factorising
from clop.numerics.spectrum import Spectrum, kernel_spectrum, linear_spectrum

_FEWEST_STEPS = 30  # conjugate gradients seldom need fewer
_REDUCTION = 1e-10  # of the gradient, by conjugate gradients
_LARGEST_GAP = 1e-12  # of |y|^2, between their objective and its minimum: the outputs then have six digits
_LEAST_FOR_KERNELS = EPS / ACCEPTED_ERROR  # of the trace: `require_resolved` accepts this shrinkage for any target

Report = dict[str, Any]  # the chosen shrinkage, and its held-out errors if they were needed


class Shrinkages(NamedTuple):
    given: Sequence[float] | None  # the user's one, or candidates
    usual: Array  # otherwise: a falling geometric grid, as log10 of multiples of the largest eigenvalue
    groups: Array | None  # the rows that are left out together
    weights: Array | None = None  # how often each row counts; the rows and targets are already scaled by the roots
    validates_one: bool = False  # whether even a single shrinkage needs its held-out error

    @property
    def only(self) -> float | None:
        """The shrinkage, if there is nothing to choose or report."""
        return self.given[0] if self.given and len(self.given) == 1 and not self.validates_one else None

    def choose(self, spectrum: Spectrum, targets: Sequence[Array], least: float | None = None) -> Iterator[Report]:
        """For each target. The automatic candidates stop at `least`, or else reach the data's narrowest direction."""
        if self.only is not None:
            return ({"chosen_shrinkage": self.only} for _ in targets)
        if self.given:
            return best_shrinkages(
                spectrum, np.array(self.given), targets, self.groups, self.weights, ignores_wild_rows=False
            )
        usual = self.usual + 2 * np.log10(spectrum.values.max(initial=0.0) or 1.0)
        candidates = extended_grid(usual, spectrum.values) if least is None else np.maximum(10.0**usual, least)
        return best_shrinkages(spectrum, candidates, targets, self.groups, self.weights, ignores_wild_rows=True)


def linear_ridge(
    A: Regressors, targets: Sequence[Array], shrinkages: Shrinkages
) -> Iterator[tuple[Array, Array, Report]]:
    """For each y: the w that minimises |y - Z w|^2 + shrinkage |w|^2, the alpha with w = Z'alpha, and a report."""
    sizes = [np.abs(y).max() or 1.0 for y in targets]
    scaled = [A.centred(y / size) for y, size in zip(targets, sizes, strict=True)]
    if (only := shrinkages.only) and (found := _quickly(A, scaled, only)):
        fits = (
            (weights, (y - A.outputs(weights)) / only, {"chosen_shrinkage": only})
            for y, weights in zip(scaled, found, strict=True)
        )
    else:
        spectrum = linear_spectrum(A)
        fits = (
            (spectrum.weights(y, report["chosen_shrinkage"]), spectrum.alpha(y, report["chosen_shrinkage"]), report)
            for y, report in zip(scaled, shrinkages.choose(spectrum, targets), strict=True)
        )
    for y, size, (weights, alpha, report) in zip(scaled, sizes, fits, strict=True):
        _require_minimum(A, y, float(report["chosen_shrinkage"]), weights)
        yield weights * size, alpha * size, report


def _require_minimum(A: Regressors, y: Array, shrinkage: float, weights: Array) -> None:
    """Each column's slope is judged by that column's own length."""
    allowed = ACCEPTED_ERROR * np.hypot(A.lengths, shrinkage**0.5) * (length(y) + EPS)
    if not (np.abs(descent(A, y, shrinkage, weights)) <= allowed).all():
        raise LostInRounding


def _quickly(A: Regressors, targets: Sequence[Array], shrinkage: float) -> list[Array] | None:
    """Each target's weights, by the first quick route that can vouch for them all."""

    def iterated(y: Array) -> Array | None:
        found = by_iterating(A, y, shrinkage, np.zeros(A.Z.shape[1]), _REDUCTION)
        return found[0] if found is not None and found[1] <= _LARGEST_GAP * length(y) ** 2 else None

    def each(solve: Callable[[Array], Array | None]) -> list[Array] | None:
        solutions = []
        for y in targets:
            if (weights := solve(y)) is None:
                return None
            solutions.append(weights)
        return solutions

    if sparse.issparse(A.Z) and affordable_steps(A.Z) >= _FEWEST_STEPS and (solutions := each(iterated)):
        return solutions
    factorised = by_factorising(A, shrinkage)
    return each(factorised) if factorised else None


def kernel_ridge(
    K: Array, targets: Sequence[Array], shrinkages: Shrinkages, intercept: Array | None = None
) -> list[tuple[Array, Report]]:
    """For each y: alpha = (K + shrinkage I)^-1 y, or the alpha orthogonal to the intercept's column; and a report."""
    unit = None if intercept is None else intercept / length(intercept)
    if shrinkages.only and (solve := kernel_by_factorising(K, shrinkages.only, unit)):
        return [(solve(y), {"chosen_shrinkage": shrinkages.only}) for y in targets]
    spectrum, fits = kernel_spectrum(K, unit), []
    reports = shrinkages.choose(spectrum, targets, least=2 * _LEAST_FOR_KERNELS * K.trace())
    for y, report in zip(targets, reports, strict=True):
        shrinkage = report["chosen_shrinkage"]
        alpha = spectrum.alpha(y, shrinkage)
        # An eigenvalue that was taken for 0 may not be 0, and its direction then counts too.
        unseen = length(spectrum.along(y) * (spectrum.values == 0)) / shrinkage if shrinkage else 0.0
        require_resolved(K, length(alpha) + unseen, length(y))
        fits.append((alpha, report))
    return fits


def require_resolved(K: Array, alpha_length: float, outputs_length: float) -> None:
    """Check that the rounding of the kernel's values cannot move the outputs K alpha."""
    if not EPS * K.trace() * alpha_length <= ACCEPTED_ERROR * outputs_length:
        raise LostInRounding
