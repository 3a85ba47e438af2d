"""Ridge regression's exact held-out residuals, and the choice of a shrinkage by them.

If H is the hat matrix, the held-out residuals of a group g are ((I - H)[g, g])^-1 times its training residuals.
Residuals are laid out as [row, shrinkage, target], so that all of them share the work on the matrix.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clop.numerics.arrays import EPS, Array, NumericalError, blocks
from clop.numerics.spectrum import Spectrum

SHRINKAGE_RANGE = (1e-300, 1e300)  # what double precision can hold
_FELT_WITHIN = 1e2  # a shrinkage further than this factor from an eigenvalue keeps or removes 99% of its direction
_LIMIT_OF_ZERO = 1e-5  # of the least singular value: that shrinkage's fit is within 1e-10 of the unpenalised one
_HIGH_LEVERAGE = 0.99  # above this, 1 - leverage loses digits
_UNSCALING = 16 * EPS  # of a target that was multiplied by the root of a weight, and divided again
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
    if len(further):
        above = further[:, None] - eigenvalues
        is_felt = ((above <= np.log10(_FELT_WITHIN)) & (above >= -np.log10(margin))).any(axis=1)
        usual = np.append(usual, further[is_felt])
    within = 10.0 ** usual[(usual >= lowest) & (usual < highest)]
    return np.append(SHRINKAGE_RANGE[1], within) if usual[0] >= highest else within


def best_shrinkages(
    spectrum: Spectrum,
    candidates: Array,
    targets: Sequence[Array],
    groups: Array | None,
    weights: Array | None,
    ignores_wild_rows: bool,
) -> Iterator[dict[str, Any]]:
    """For each target, the candidate with the least held-out squared error, that error, and for classes their error.

    The only row with a code such as -999999 is predicted so badly that by itself it would choose a constant model.
    With `ignores_wild_rows` it has no say in the choice, though it counts in the error.
    """
    has_several = groups is not None and (groups != groups[0]).any()  # within a single group, rows are left out
    for part in blocks(len(targets), len(targets[0]) * len(candidates)):
        sizes = [np.abs(y).max() or 1.0 for y in targets[part]]
        Y = (np.array(targets[part]) / np.array(sizes)[:, None]).T
        residuals = held_out_residuals(spectrum, Y, candidates, groups if has_several else None)
        if weights is not None:
            Y, residuals = Y / np.sqrt(weights)[:, None], residuals / np.sqrt(weights)[:, None, None]
        for k, size in enumerate(sizes):
            yield _best(candidates, Y[:, k], size, residuals[..., k], weights, ignores_wild_rows)


def _best(
    candidates: Array, y: Array, size: float, residuals: Array, weights: Array | None, ignores_wild_rows: bool
) -> dict[str, Any]:
    """The report for one target. It and its residuals are in units of `size`."""
    low, high = y.min(), y.max()
    with np.errstate(over="ignore"):
        squares = np.fmin(residuals**2, np.inf)  # which NaN becomes
        voters = _tame_rows(squares, high - low) if ignores_wild_rows else slice(None)
        weighted = squares if weights is None else squares * weights[:, None]
        best = int(np.einsum("ij->j", weighted[voters]).argmin())
        mse = np.average(squares[:, best], weights=weights) * size * size
    report = {"chosen_shrinkage": float(candidates[best]), "mse_loo": float(mse)}
    rounding = 0.0 if weights is None else _UNSCALING * np.abs(y)
    if low < high and (np.minimum(y - low, high - y) <= rounding).all():
        report["err_loo"] = float(np.average((y - residuals[:, best]) * np.sign(y) <= 0, weights=weights))
    return report


def _tame_rows(squares: Array, span: float) -> Array | slice:
    """The rows that are not wild under the candidate that is best when no error counts for more than `span`."""
    is_tame = squares <= (_WILD * span) ** 2
    if is_tame.all():
        return slice(None)
    is_tame = is_tame[:, np.argmin(np.minimum(squares, span**2).sum(axis=0))]
    return is_tame if is_tame.any() else slice(None)


def held_out_residuals(spectrum: Spectrum, Y: Array, shrinkages: Array, groups: Array | None = None) -> Array:
    """Each row's residual under the fit that leaves it out, with all of its group. Y has a column for each target."""
    values, unit = spectrum.values, spectrum.unit
    roots = np.maximum(np.sqrt(shrinkages), _LIMIT_OF_ZERO * (values[values > 0].min() if values.any() else 1.0))
    # I - H is U diag(removed) U', plus the projection on all that U and the intercept do not span.
    removed = (roots / np.hypot(values[:, None], roots)) ** 2
    along = spectrum.along(Y)
    is_complete = len(values) + (unit is not None) == len(Y)
    outside = np.zeros(Y.shape) if is_complete else Y - spectrum.combine(along)
    if unit is not None:
        outside -= unit[:, None] * (unit @ outside)
    shrunk, residuals = removed[..., None] * along[:, None], np.empty((len(Y), len(shrinkages), Y.shape[1]))
    shrunk = shrunk.reshape(len(values), residuals[0].size)  # one product then serves every shrinkage and target
    if groups is None:
        for part in blocks(len(Y), len(values)):
            U = spectrum.rows(part)
            squares = U**2
            share, rest = np.zeros(len(U)), outside[part]
            if not is_complete:
                share, rest = _outside_span(spectrum, part, squares, outside)
            # In place, since with many classes these are large.
            block = residuals[part]
            np.matmul(U, shrunk, out=block.reshape(len(U), -1))
            block += rest[:, None]
            with np.errstate(divide="ignore", invalid="ignore"):
                block /= (share[:, None] + squares @ removed)[..., None]
        return residuals
    for rows in _groups_by_size(groups, len(values) + 1):
        U = spectrum.rows(rows.ravel()).reshape(*rows.shape, len(values))
        training = outside[rows][:, :, None] + (U @ shrunk).reshape(*rows.shape, len(shrinkages), -1)
        if is_complete:
            for k, share in enumerate(removed.T):
                residuals[rows, k] = _solve_each((U * share) @ U.swapaxes(1, 2), training[:, :, k])
        elif unit is None:
            residuals[rows] = _without_own_group(U, 1 - removed, training)
        else:  # the intercept is one more direction, and is not shrunk
            basis = np.concatenate([unit[rows][..., None], U], axis=2)
            residuals[rows] = _without_own_group(basis, np.insert(1 - removed, 0, 1.0, axis=0), training)
    return residuals


def _outside_span(spectrum: Spectrum, part: slice, squares: Array, outside: Array) -> tuple[Array, Array]:
    """For these rows, 1 - leverage and the residuals of the unpenalised fit."""
    unit = np.zeros(len(outside)) if spectrum.unit is None else spectrum.unit
    leverage = squares.sum(axis=1) + unit[part] ** 2
    share, rest = 1 - leverage, outside[part].copy()
    for place in np.flatnonzero(leverage > _HIGH_LEVERAGE):
        # The projection P has P P = P and P residuals = 0, which give both from the other rows, with no cancellation.
        row = part.start + place
        others = spectrum.combine(spectrum.rows(slice(row, row + 1))[0]) + unit * unit[row]
        others[row] = 0
        if others @ others <= spectrum.error**2:  # the row is in the span
            share[place], rest[place] = 0, 0
        else:
            share[place], rest[place] = others @ others / leverage[place], -others @ outside / leverage[place]
    return share, rest


def _without_own_group(basis: Array, kept: Array, residuals: Array) -> Array:
    """(I - basis diag(kept) basis')^-1 residuals for a stack of groups, through the smaller of two systems."""
    size, width = basis.shape[1:]
    transposed, held_out = basis.swapaxes(1, 2), np.empty_like(residuals)
    if size <= width:
        for k, share in enumerate(kept.T):
            held_out[:, :, k] = _solve_each(np.eye(size) - (basis * share) @ transposed, residuals[:, :, k])
        return held_out
    products = transposed @ basis
    for k, share in enumerate(kept.T):  # Woodbury's identity
        change = share[:, None] * _solve_each(np.eye(width) - products * share, transposed @ residuals[:, :, k])
        held_out[:, :, k] = residuals[:, :, k] + basis @ change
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
        return np.linalg.solve(matrices, sides)
    except np.linalg.LinAlgError:
        raise NumericalError("without one of the groups the fit is not determined; use larger shrinkages") from None
