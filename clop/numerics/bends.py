"""The part of a target that is a curve of single features or a product of two, beyond their straight lines.

A Gaussian model describes only how features go together linearly. If skewed features also share their curves, a needed
feature's curve would be credited to its neighbours, so it is taken out of the target first.
"""

import numpy as np

from clop.numerics.adjustment import Adjustment
from clop.numerics.arrays import Array, best_first, blocks, ratio
from clop.numerics.distillation import scaled_lasso
from clop.numerics.value_runs import column_ranks

_SHOWN = 0.02  # the p-value below which a target is taken to bend
_SCREENED = 40  # features with the strongest curves, besides as many from the linear fit
_NEARLY_NORMAL = 0.99  # the correlation with its normal scores, which a normal sample of 150 usually exceeds
_NOTHING = 1e-6  # of a term's length, that the line and the other terms leave


def bends_of(X: Array, values: Array, y: Array, adjustment: Adjustment) -> Array:
    """What the `likely_curves` add to a linear fit of y."""
    if not (curves := likely_curves(X, values, y, adjustment)).size:
        return np.zeros(len(X))
    both = np.hstack([X, curves])
    used = np.flatnonzero((fit := scaled_lasso(both, y, adjustment.freedom)).w)
    w = np.linalg.lstsq(both[:, used], y)[0] if len(used) < adjustment.freedom // 2 else fit.w[used]
    is_curve = used >= X.shape[1]
    return both[:, used[is_curve]] @ w[is_curve]


def likely_curves(X: Array, values: Array, y: Array, adjustment: Adjustment) -> Array:
    """[example, term]; none unless y is shown to bend.

    X holds the standardised residuals of `values`, and y has mean square 1.
    """
    from scipy.special import chdtrc

    rows, freedom = len(X), adjustment.freedom
    if not y.any():
        return np.zeros((rows, 0))
    linear = scaled_lasso(X, y, freedom)
    left = y - linear.values
    each = [_scores(_terms(X[:, part], values[:, part], adjustment), left) for part in blocks(X.shape[1], 8 * rows)]
    squares, counts = np.concatenate(each, axis=1) * [[freedom / max(left @ left, 1e-300)], [1]]
    heaviest = np.argsort(-np.abs(linear.w))[: min(np.count_nonzero(linear.w), _SCREENED)]
    pvalues = np.where(counts > 0, chdtrc(counts.clip(1), squares), 1)
    together = chdtrc(max(counts[heaviest].sum(), 1), squares[heaviest].sum())
    pairs, of_pairs = _strongest_pairs(X, heaviest, left, freedom)
    if min(pvalues.min() * len(pvalues), together, of_pairs.min(initial=1)) > _SHOWN / 3:
        return np.zeros((rows, 0))
    curved = np.union1d(heaviest, np.argsort(pvalues)[:_SCREENED])
    terms = _terms(X[:, curved], values[:, curved], adjustment).transpose(1, 0, 2).reshape(rows, -1) * rows**0.5
    return np.hstack([terms, _products(X, pairs[of_pairs < 1], adjustment) * rows**0.5])


def _strongest_pairs(X: Array, heaviest: Array, left: Array, freedom: int) -> tuple[Array, Array]:
    """[pair, 2], of a heavy feature and any other, whose products best fit what is left; and Bonferroni's p-values."""
    from scipy.special import chdtrc

    heavy = X[:, heaviest].T
    spread = np.hstack([(heavy * heavy) @ X[:, part] ** 2 for part in blocks(*X.shape[::-1])])
    spread -= (heavy @ X) ** 2 / len(X)
    squares = ratio(((heavy * left) @ X) ** 2 * freedom, spread.clip(_NOTHING) * (left @ left))
    squares[np.arange(len(heaviest)), heaviest] = 0
    first, second = np.unravel_index(best := best_first(squares.ravel(), _SCREENED), squares.shape)
    pairs, once = np.unique(np.sort([heaviest[first], second], axis=0).T, axis=0, return_index=True)
    return pairs, squares.size * chdtrc(1, squares.ravel()[best[once]])


def _products(X: Array, pairs: Array, adjustment: Adjustment) -> Array:
    """[example, pair]: of unit length or 0, and orthogonal to both features."""
    first, second = X[:, pairs[:, 0]], X[:, pairs[:, 1]]
    return _orthonormal([first, second, first * second], adjustment)[-1]


def _scores(terms: Array, left: Array) -> Array:
    """Each feature's squares along its terms, and their number."""
    return np.array([((left @ terms) ** 2).sum(axis=0), terms.any(axis=1).sum(axis=0)])


def _terms(X: Array, values: Array, adjustment: Adjustment) -> Array:
    """[term, example, feature]: of unit length or 0, and orthogonal to the feature and to one another."""
    ranks = 2 * column_ranks(values) / (len(X) + 1) - 1
    return np.array(
        _orthonormal([X, ranks, X * X, ranks * ranks, ranks * ranks * ranks, np.sign(ranks)], adjustment)[1:]
    )


def _orthonormal(curves: list[Array], adjustment: Adjustment) -> list[Array]:
    """By Gram and Schmidt's steps, column by column."""
    found: list[Array] = []
    for curve in curves:
        term = adjustment.unexplained(curve)
        for earlier in found:
            term -= earlier * np.einsum("ij,ij->j", earlier, term)
        lengths = np.linalg.norm(term, axis=0)
        found.append(term / np.where(lengths > _NOTHING * len(term) ** 0.5, lengths, np.inf))
    return found


def straightest(X: Array, y: Array, adjustment: Adjustment) -> Array | None:
    """The normal scores of a real target, such as a cost, if they are more nearly linear in X than it is."""
    from scipy.special import ndtri

    scores = ndtri(column_ranks(y[:, None]) / (len(y) + 1))
    if np.corrcoef(scores[:, 0], y)[0, 1] > _NEARLY_NORMAL:
        return None
    both = (adjustment.contrasts(own)[:, 0] * len(y) ** 0.5 for own in (y[:, None], scores))
    as_given, as_scores = (np.linalg.norm(own - scaled_lasso(X, own, adjustment.freedom).values) for own in both)
    return scores if as_scores <= as_given else None
