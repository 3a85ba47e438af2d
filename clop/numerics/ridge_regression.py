"""Ridge regression on columns or on a kernel matrix: which route is taken, and the check of its answer.

problem                                  route
one shrinkage, large sparse columns      conjugate gradients
one shrinkage                            Cholesky's method
several, or where those lose digits      the spectrum
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clop.numerics.arrays import EPS, Array
from clop.numerics.held_out_ridge import best_shrinkage, extended_grid
from clop.numerics.regressors import ACCEPTED_ERROR, LostInRounding, Regressors, length
from clop.numerics.ridge_routes import affordable_steps, by_factorising, by_iterating, descent, kernel_by_factorising
from clop.numerics.spectrum import Spectrum, kernel_spectrum, linear_spectrum

_FEWEST_STEPS = 30  # conjugate gradients seldom need fewer
_REDUCTION = 1e-10  # of the gradient, by conjugate gradients
_LARGEST_GAP = 1e-12  # of |y|^2, between their objective and its minimum: the outputs then have six digits
_LEAST_FOR_KERNELS = EPS / ACCEPTED_ERROR  # of the trace: `require_resolved` accepts this shrinkage for any target


class Shrinkages(NamedTuple):
    given: Sequence[float] | None  # the user's one, or candidates
    usual: Array  # otherwise: a falling geometric grid, as log10 of multiples of the largest eigenvalue
    groups: Array | None  # the rows that are left out together
    validates_one: bool = False  # whether even a single shrinkage needs its held-out error

    @property
    def only(self) -> float | None:
        """The shrinkage, if there is nothing to choose or report."""
        return self.given[0] if self.given and len(self.given) == 1 and not self.validates_one else None

    def choose(self, spectrum: Spectrum, y: Array, least: float | None = None) -> dict[str, Any]:
        """The automatic candidates stop at `least`, or else reach the narrowest direction of the data."""
        if self.only is not None:
            return {"chosen_shrinkage": self.only}
        if self.given:
            return best_shrinkage(spectrum, np.array(self.given), y, self.groups, ignores_wild_rows=False)
        usual = self.usual + 2 * np.log10(spectrum.values.max(initial=0.0) or 1.0)
        candidates = extended_grid(usual, spectrum.values) if least is None else np.maximum(10.0**usual, least)
        return best_shrinkage(spectrum, candidates, y, self.groups, ignores_wild_rows=True)


class SharedSpectrum:
    """The spectrum of one matrix, for all the targets that are fitted on it."""

    def __init__(self) -> None:
        self._known: Spectrum | None = None

    def get(self, compute: Callable[[], Spectrum]) -> Spectrum:
        self._known = self._known or compute()
        return self._known


def linear_ridge(
    A: Regressors, y: Array, shrinkages: Shrinkages, shared: SharedSpectrum
) -> tuple[Array, Array, dict[str, Any]]:
    """The w that minimises |y - Z w|^2 + shrinkage |w|^2, the alpha with w = Z'alpha, and a report of the choice."""
    size = np.abs(y).max() or 1.0
    target, shrinkage = A.centred(y / size), shrinkages.only
    if shrinkage and (weights := _quickly(A, target, shrinkage)) is not None:
        alpha, report = (target - A.outputs(weights)) / shrinkage, {"chosen_shrinkage": shrinkage}
    else:
        spectrum = shared.get(lambda: linear_spectrum(A))
        report = shrinkages.choose(spectrum, y)
        shrinkage = float(report["chosen_shrinkage"])
        weights, alpha = spectrum.weights(target, shrinkage), spectrum.alpha(target, shrinkage)
    # Each column's slope is judged by that column's own length.
    allowed = ACCEPTED_ERROR * np.hypot(A.lengths, shrinkage**0.5) * (length(target) + EPS)
    if not (np.abs(descent(A, target, shrinkage, weights)) <= allowed).all():
        raise LostInRounding
    return weights * size, alpha * size, report


def _quickly(A: Regressors, y: Array, shrinkage: float) -> Array | None:
    if sparse.issparse(A.Z) and affordable_steps(A.Z) >= _FEWEST_STEPS:
        found = by_iterating(A, y, shrinkage, np.zeros(A.Z.shape[1]), _REDUCTION)
        if found is not None and found[1] <= _LARGEST_GAP * length(y) ** 2:
            return found[0]
    return by_factorising(A, y, shrinkage)


def kernel_ridge(
    K: Array, y: Array, shrinkages: Shrinkages, shared: SharedSpectrum, intercept: Array | None = None
) -> tuple[Array, dict[str, Any]]:
    """alpha = (K + shrinkage I)^-1 y, or the alpha that is orthogonal to the intercept's column; and a report."""
    unit = None if intercept is None else intercept / length(intercept)
    if shrinkages.only and (alpha := kernel_by_factorising(K, y, shrinkages.only, unit)) is not None:
        return alpha, {"chosen_shrinkage": shrinkages.only}
    spectrum = shared.get(lambda: kernel_spectrum(K, unit))
    report = shrinkages.choose(spectrum, y, least=2 * _LEAST_FOR_KERNELS * K.trace())
    shrinkage = report["chosen_shrinkage"]
    alpha = spectrum.alpha(y, shrinkage)
    # An eigenvalue that was taken for 0 may not be 0, and its direction then counts too.
    unseen = length(spectrum.along(y) * (spectrum.values == 0)) / shrinkage if shrinkage else 0.0
    require_resolved(K, length(alpha) + unseen, length(y))
    return alpha, report


def require_resolved(K: Array, alpha_length: float, outputs_length: float) -> None:
    """Check that the rounding of the kernel's values cannot move the outputs K alpha."""
    if not EPS * K.trace() * alpha_length <= ACCEPTED_ERROR * outputs_length:
        raise LostInRounding
