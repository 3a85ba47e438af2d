"""Categorical columns as one indicator column per category."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from clop.numerics.arrays import Array, Matrix, best_first, column_blocks, dense, take_columns


def categories_of(X: Matrix, columns: Array, most: float = np.inf) -> list[Array]:
    """The commonest known values of each column, in order; at least one, so that no column vanishes."""
    each = (values[~np.isnan(values)] for _, block in column_blocks(X, columns) for values in block.T)
    found = (np.unique(values, return_counts=True) for values in each)
    return [np.sort(known[best_first(1.0 * sizes, most)]) if len(known) else np.zeros(1) for known, sizes in found]


def with_indicators(
    X: Matrix, columns: Array, categories: Sequence[Array], on: float = 1.0, missing: float = np.nan
) -> tuple[Matrix, Array]:
    """X with each of those columns replaced, where it stood, by its indicators; and each new column's source."""
    plain = np.setdiff1d(np.arange(X.shape[1]), columns)
    sources = np.repeat(columns, [len(known) for known in categories])
    values = dense(take_columns(X, sources))
    indicators = np.where(np.isnan(values), missing, on * (values == np.concatenate([np.zeros(0), *categories])))
    source = np.concatenate([plain, sources])
    order = np.argsort(source, kind="stable")
    if sparse.issparse(X):
        joined = sparse.hstack([X[:, plain], sparse.csr_array(indicators)], format="csr")
    else:
        joined = np.hstack([X[:, plain], indicators])
    return take_columns(joined, order), source[order]
