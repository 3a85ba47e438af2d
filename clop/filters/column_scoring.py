"""Runs a plain `score(X, y)` on any data: in dense blocks, class by class, leaving out what is missing."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.model import Model
from clop.core.registry import is_built_in
from clop.core.scores import Scores
from clop.filters.mistakes import one_per_column, require_signed_labels, require_univariate
from clop.numerics.arrays import Array, blocks, column_blocks, constant_columns, dense, shuffled_copies, take_columns
from clop.numerics.fdr import best_of
from clop.numerics.tuning import SCORING_CELLS

_GLANCE = 16  # columns on which a user's handling of the labels is tried


def label_vectors(ranker: Model, d: data) -> list[Any]:
    """The y for each call of `score`: one per class, against the rest, if it knows only two."""
    if not ranker.tags.needs_labels:
        return [None]
    return [d.y] if "many" in ranker.tags.targets else list(d.rows.ideal_outputs().T)


def checked_score(ranker: Model, block: Array, y: Any) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        result = ranker.score(block.copy(), None if y is None else y.copy())
    return one_per_column(f"{ranker.name}.score", result, block.shape[1])


def _checked_pvalue(ranker: Model, scores: Array, y: Any) -> Array:
    result = ranker.pvalue(scores.copy(), None if y is None else y.copy())
    pvalues = one_per_column(f"{ranker.name}.pvalue", result, len(scores))
    if (outside := (pvalues < 0) | (pvalues > 1 + 1e-9)).any():
        raise ClopValueError(f"{ranker.name}.pvalue returned {pvalues[outside][0]:g}; a p-value lies in [0, 1]")
    return np.minimum(pvalues, 1.0)


def _pieces(ranker: Model, d: data) -> Iterator[tuple[Array, Array, Any]]:
    """(columns, their dense block, its rows): all rows for complete columns, else each column's known ones."""
    varying = np.flatnonzero(~d.constant)
    if ranker.tags.multivariate:
        way_out = f"{ranker.name} is multivariate and needs it whole: put a univariate filter before it."
        yield varying, dense(take_columns(d.X, varying), way_out), None
        return
    for columns, block in column_blocks(d.X, varying, max(SCORING_CELLS, 16 * len(d))):
        if d.has_missing:
            known = ~np.isnan(block)
            complete = known.all(axis=0)
            for j in np.flatnonzero(~complete):
                yield columns[j : j + 1], block[known[:, j], j : j + 1], known[:, j]
            columns, block = columns[complete], block[:, complete]
        if len(columns):
            yield columns, block, None


def _labels_of(y: Any, rows: Any) -> tuple[Any, bool]:
    """The labels of these rows, and whether they still vary."""
    if y is None or rows is None:
        return y, True
    return y[rows], not constant_columns(y[rows, None])[0]


def measure(ranker: Model, d: data) -> Scores:
    labellings = label_vectors(ranker, d)
    scores = np.zeros((len(labellings), d.columns.width))
    pvalues, complete = np.ones_like(scores), np.zeros(d.columns.width, dtype=bool)
    is_users = not is_built_in(type(ranker))
    unchecked = is_users and not ranker.tags.multivariate
    has_signs = is_users and labellings[0] is not None and (np.abs(labellings[0]) == 1).all()
    if has_signs:
        glance = dense(take_columns(d.X, np.flatnonzero(~d.constant)[:_GLANCE]))
        require_signed_labels(f"{ranker.name}.score", ranker.score, np.nan_to_num(glance), labellings[0])
    for columns, block, rows in _pieces(ranker, d):
        complete[columns] = rows is None
        for k, labels in enumerate(labellings):
            y, varies = _labels_of(labels, rows)
            if varies:
                scores[k, columns] = checked_score(ranker, block, y)
                if rows is not None and ranker.pvalue:
                    pvalues[k, columns] = _checked_pvalue(ranker, scores[k, columns], y)
        if unchecked and len(columns) > 1:
            require_univariate(ranker.name, partial(checked_score, ranker, y=labellings[0]), block, scores[0, columns])
            unchecked = False
    best = scores.max(axis=0)
    if not ranker.pvalue:
        return Scores(best)
    if complete.any():
        if has_signs:
            require_signed_labels(f"{ranker.name}.pvalue", ranker.pvalue, scores[0, complete], labellings[0])
        for k, y in enumerate(labellings):
            pvalues[k, complete] = _checked_pvalue(ranker, scores[k, complete], y)
    return Scores(best, pvalues=best_of(pvalues))


def shuffled_scores(ranker: Model, d: data, orders: Array) -> Array:
    labellings = label_vectors(ranker, d)
    scores = np.zeros((len(orders), d.columns.width))
    for columns, block, rows in _pieces(ranker, d):
        if rows is None and 4 * block.size < SCORING_CELLS:
            # A few columns are shuffled into one wide block, so that `score` is not called for each order.
            for some in blocks(len(orders), block.size, SCORING_CELLS):
                copies = shuffled_copies(block, np.argsort(orders[some], axis=1))
                each = [checked_score(ranker, copies, y) for y in labellings]
                scores[some, columns] = np.max(each, axis=0).reshape(-1, len(columns))
            continue
        for row, order in zip(scores, orders, strict=True):
            shuffled = (_labels_of(labels[order], rows) for labels in labellings)
            each = [checked_score(ranker, block, y) if varies else np.zeros(len(columns)) for y, varies in shuffled]
            row[columns] = np.max(each, axis=0)
    return scores


def probe_scorer(ranker: Model, d: data) -> Callable[[data, Array], Array]:
    """Scores probes by the user's `score_probes`."""
    X, labellings = dense(take_columns(d.X, np.flatnonzero(~d.constant))), label_vectors(ranker, d)
    X.flags.writeable = False

    def scores(part: data, orders: Array) -> Array:
        probes = shuffled_copies(dense(part.X), np.argsort(orders, axis=1))
        who, width = f"{ranker.name}.score_probes", probes.shape[1]
        each = [one_per_column(who, ranker.score_probes(X, y, probes), width) for y in labellings]
        return np.max(each, axis=0).reshape(len(orders), -1)

    return scores
