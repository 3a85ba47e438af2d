"""The part of a target that is a curve of single features, beyond their straight lines.

A Gaussian model describes only how features go together linearly. If skewed features also share their curves, a needed
feature's curve would be credited to its neighbours, so it is taken out of the target first.
"""

import numpy as np

from clop.numerics.adjustment import Adjustment
from clop.numerics.arrays import Array, blocks
from clop.numerics.distillation import scaled_lasso
from clop.numerics.value_runs import column_ranks

_SHOWN = 0.02  # the p-value below which a target is taken to bend
_SCREENED = 40  # features with the strongest curves, besides as many from the linear fit
_NOTHING = 1e-6  # of a term's length, that the line and the other terms leave


def bends_of(X: Array, values: Array, y: Array, adjustment: Adjustment) -> Array:
    """Zeros unless they are shown. X holds the standardised residuals of `values`, and y has mean square 1."""
    from scipy.special import chdtrc

    rows, freedom = len(X), adjustment.freedom
    linear = scaled_lasso(X, y, freedom)
    left = y - linear.values
    each = [_scores(_terms(X[:, part], values[:, part], adjustment), left) for part in blocks(X.shape[1], 8 * rows)]
    squares, counts = np.concatenate(each, axis=1) * [[freedom / max(left @ left, 1e-300)], [1]]
    heaviest = np.argsort(-np.abs(linear.w))[: min(np.count_nonzero(linear.w), _SCREENED)]
    pvalues = np.where(counts > 0, chdtrc(counts.clip(1), squares), 1)
    together = chdtrc(max(counts[heaviest].sum(), 1), squares[heaviest].sum())
    if min(pvalues.min() * len(pvalues), together) > _SHOWN / 2:
        return np.zeros(rows)
    curved = np.union1d(heaviest, np.argsort(pvalues)[:_SCREENED])
    terms = _terms(X[:, curved], values[:, curved], adjustment).transpose(1, 0, 2).reshape(rows, -1) * rows**0.5
    both = np.hstack([X, terms])
    used = np.flatnonzero((fit := scaled_lasso(both, y, freedom)).w)
    w = np.linalg.lstsq(both[:, used], y)[0] if len(used) < freedom // 2 else fit.w[used]
    is_curve = used >= X.shape[1]
    return both[:, used[is_curve]] @ w[is_curve]


def _scores(terms: Array, left: Array) -> Array:
    """Each feature's squares along its terms, and their number."""
    return np.array([((left @ terms) ** 2).sum(axis=0), terms.any(axis=1).sum(axis=0)])


def _terms(X: Array, values: Array, adjustment: Adjustment) -> Array:
    """[term, example, feature]: of unit length or 0, and orthogonal to the feature and to one another."""
    ranks = 2 * column_ranks(values) / (len(X) + 1) - 1
    found = [X / len(X) ** 0.5]
    for curve in (ranks, X * X, ranks * ranks, ranks * ranks * ranks, np.sign(ranks)):
        term = adjustment.unexplained(curve)
        for earlier in found:
            term -= earlier * np.einsum("ij,ij->j", earlier, term)
        lengths = np.linalg.norm(term, axis=0)
        found.append(term / np.where(lengths > _NOTHING * len(X) ** 0.5, lengths, np.inf))
    return np.array(found[1:])
