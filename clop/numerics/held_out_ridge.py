"""Ridge regression's exact held-out residuals, and the choice of a shrinkage by them.

If H is the hat matrix, the held-out residuals of a group g are ((I - H)[g, g])^-1 times its training residuals.
Where there are several shrinkages, each has a column.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from clop.numerics.arrays import Array, NumericalError, blocks
from clop.numerics.spectrum import Spectrum

SHRINKAGE_RANGE = (1e-300, 1e300)  # what double precision can hold
_FELT_WITHIN = 1e2  # a shrinkage further than this factor from an eigenvalue keeps or removes 99% of its direction
_LIMIT_OF_ZERO = 1e-5  # of the least singular value: that shrinkage's fit is within 1e-10 of the unpenalised one
_HIGH_LEVERAGE = 0.99  # above this, 1 - leverage loses digits
_WILD = 10  # times the target's range: no sound prediction is so far off


def extended_grid(usual: Array, singular_values: Array, margin: float = _FELT_WITHIN) -> Array:
    """The falling geometric grid of log10 shrinkages `usual`, as shrinkages, continued to the data's narrow directions.

    The usual grid follows the widest column, so all of it may be too much for the others. Steps that are near no
    eigenvalue would change nothing, and are left out. The grid goes `margin` below the least eigenvalue.
    """
    eigenvalues = 2 * np.log10(singular_values[singular_values > 0])
    lowest, highest = np.log10(SHRINKAGE_RANGE)
    if len(eigenvalues) and (eigenvalues.min() > highest or eigenvalues.max() < lowest):
        raise NumericalError(
            "the shrinkage that suits values of this size is beyond double precision; put standardize first"
        )
    step = usual[0] - usual[1]
    further = np.arange(usual[-1] - step, eigenvalues.min(initial=highest) - np.log10(margin), -step)
    above = further[:, None] - eigenvalues
    is_felt = ((above <= np.log10(_FELT_WITHIN)) & (above >= -np.log10(margin))).any(axis=1)
    grid = np.minimum(np.append(usual, further[is_felt]), highest)
    return np.unique(10.0 ** grid[grid >= lowest])[::-1]


def best_shrinkage(
    spectrum: Spectrum, candidates: Array, y: Array, groups: Array | None, ignores_wild_rows: bool
) -> dict[str, Any]:
    """The candidate with the least held-out squared error, that error, and for two classes the error rate.

    The only row with a code such as -999999 is predicted so badly that by itself it would choose a constant model.
    With `ignores_wild_rows` it has no say in the choice, though it counts in the error.
    """
    has_several = groups is not None and (groups != groups[0]).any()  # within a single group, rows are left out
    size = np.abs(y).max() or 1.0
    residuals = held_out_residuals(spectrum, y / size, candidates, groups if has_several else None)
    with np.errstate(over="ignore"):
        squares = np.where(np.isnan(residuals), np.inf, residuals**2)
        voters = _tame_rows(squares, np.ptp(y / size)) if ignores_wild_rows else slice(None)
        best = int(np.argmin(squares[voters].mean(axis=0)))
        report = {"chosen_shrinkage": float(candidates[best]), "mse_loo": float(squares[:, best].mean() * size * size)}
    if len(np.unique(y)) == 2:
        report["err_loo"] = float(((y / size - residuals[:, best]) * np.sign(y) <= 0).mean())
    return report


def _tame_rows(squares: Array, span: float) -> Array | slice:
    """The rows that are not wild under the candidate that is best when no error counts for more than `span`."""
    is_tame = squares <= (_WILD * span) ** 2
    if is_tame.all():
        return slice(None)
    is_tame = is_tame[:, np.argmin(np.minimum(squares, span**2).sum(axis=0))]
    return is_tame if is_tame.any() else slice(None)


def held_out_residuals(spectrum: Spectrum, y: Array, shrinkages: Array, groups: Array | None = None) -> Array:
    """Each row's residual under the fit that leaves it out, with all of its group."""
    values, unit = spectrum.values, spectrum.unit
    roots = np.maximum(np.sqrt(shrinkages), _LIMIT_OF_ZERO * min(values[values > 0], default=1.0))
    # I - H is U diag(removed) U', plus the projection on all that U and the intercept do not span.
    removed = (roots / np.hypot(values[:, None], roots)) ** 2
    along = spectrum.along(y)
    is_complete = len(values) + (unit is not None) == len(y)
    outside = np.zeros(len(y)) if is_complete else y - spectrum.combine(along)
    if unit is not None:
        outside -= unit * (unit @ outside)
    shrunk, residuals = removed * along[:, None], np.empty((len(y), len(shrinkages)))
    if groups is None:
        for part in blocks(len(y), len(values)):
            U = spectrum.rows(part)
            squares = U**2
            share, rest = (np.zeros(len(U)),) * 2 if is_complete else _outside_span(spectrum, part, squares, outside)
            with np.errstate(divide="ignore", invalid="ignore"):
                residuals[part] = (rest[:, None] + U @ shrunk) / (share[:, None] + squares @ removed)
        return residuals
    for rows in _groups_by_size(groups, len(values) + 1):
        U = spectrum.rows(rows.ravel()).reshape(*rows.shape, len(values))
        training = outside[rows][..., None] + U @ shrunk
        if is_complete:
            for k, share in enumerate(removed.T):
                residuals[rows, k] = _solve_each((U * share) @ U.swapaxes(1, 2), training[..., k])
        elif unit is None:
            residuals[rows] = _without_own_group(U, 1 - removed, training)
        else:  # the intercept is one more direction, and is not shrunk
            basis = np.concatenate([unit[rows][..., None], U], axis=2)
            residuals[rows] = _without_own_group(basis, np.insert(1 - removed, 0, 1.0, axis=0), training)
    return residuals


def _outside_span(spectrum: Spectrum, part: slice, squares: Array, outside: Array) -> tuple[Array, Array]:
    """For these rows, 1 - leverage and the residual of the unpenalised fit."""
    unit = np.zeros(len(outside)) if spectrum.unit is None else spectrum.unit
    leverage = squares.sum(axis=1) + unit[part] ** 2
    share, rest = 1 - leverage, outside[part].copy()
    for place in np.flatnonzero(leverage > _HIGH_LEVERAGE):
        # The projection P has P P = P and P residuals = 0, which give both from the other rows, with no cancellation.
        row = part.start + place
        others = spectrum.combine(spectrum.rows(slice(row, row + 1))[0]) + unit * unit[row]
        others[row] = 0
        is_in_span = others @ others <= spectrum.error**2
        share[place], rest[place] = (0, 0) if is_in_span else np.array([others, -outside]) @ others / leverage[place]
    return share, rest


def _without_own_group(basis: Array, kept: Array, residuals: Array) -> Array:
    """(I - basis diag(kept) basis')^-1 residuals for a stack of groups, through the smaller of two systems."""
    size, width = basis.shape[1:]
    transposed, held_out = basis.swapaxes(1, 2), np.empty_like(residuals)
    if size <= width:
        for k, share in enumerate(kept.T):
            held_out[..., k] = _solve_each(np.eye(size) - (basis * share) @ transposed, residuals[..., k])
        return held_out
    products, sides = transposed @ basis, transposed @ residuals
    for k, share in enumerate(kept.T):  # Woodbury's identity
        change = share * _solve_each(np.eye(width) - products * share, sides[..., k])
        held_out[..., k] = residuals[..., k] + (basis @ change[..., None])[..., 0]
    return held_out


def _groups_by_size(groups: Array, cells_per_row: int) -> Iterator[Array]:
    """Row numbers as [group, member], for a bounded batch of groups of one size at a time."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group, kind="stable")
    for size in np.unique(sizes):
        rows = order[sizes[group[order]] == size].reshape(-1, size)
        yield from (rows[part] for part in blocks(len(rows), size * cells_per_row))


def _solve_each(matrices: Array, sides: Array) -> Array:
    try:
        return np.linalg.solve(matrices, sides[..., None])[..., 0]
    except np.linalg.LinAlgError:
        raise NumericalError("without one of the groups the fit is not determined; use larger shrinkages") from None
