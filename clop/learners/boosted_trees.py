"""Gradient boosting on binned features, which takes time in proportion to the rows."""

from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.fields import Flag, balance_field, count, number, seed_field
from clop.core.target import ANY_TARGET
from clop.learners.base import chances_of, example_weights, is_weighted
from clop.learners.trees import TreeArrays, as_shares, target_units
from clop.numerics.arrays import Array, Matrix, column_blocks, require_memory

_BINS = 255  # the most that scikit-learn takes


class boosted_trees(TreeArrays, targets=ANY_TARGET, takes_weights=True):
    """Gradient-boosted trees on histograms, as in LightGBM; scikit-learn grows them.

    The decision values are log odds, or the real target. `W` is each feature's share of the splits' gains.
    """

    units: int = count(100, "rounds of boosting", 1, 1_000_000)
    shrinkage: float = number(0.1, "the share of each tree's step that is taken", 0, above=True)
    leaves: int = count(31, "the most leaves of a tree", 2)
    leaf_size: int = count(20, "least number of examples in a leaf, whatever their weights")
    share: float = number(1, "of the features, that each split tries", 0, 1, above=True)
    balance: Flag = balance_field()
    seed: int | None = seed_field()

    def fit(self, d: data) -> dict[str, Any]:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
        from threadpoolctl import threadpool_limits

        is_real, (codes, edges) = d.target.kind == "real", _binned(d.X)
        origin, unit = (
            (d.y.mean(), target_units(d.y)[1] * (np.ptp(d.y / target_units(d.y)[1]) or 1)) if is_real else (0, 1)
        )
        estimator = (HistGradientBoostingRegressor if is_real else HistGradientBoostingClassifier)(
            learning_rate=self.shrinkage,
            max_iter=self.units,
            max_leaf_nodes=self.leaves,
            min_samples_leaf=self.leaf_size,
            l2_regularization=1.0,
            max_features=float(self.share),
            early_stopping=False,
            random_state=self.seed or 0,
        )
        weights = example_weights(d, self.balance) if is_weighted(d, self.balance) else None
        with threadpool_limits(1, "openmp"):  # its threads wait for one another at every split
            estimator.fit(codes, (d.y - origin) / unit, sample_weight=weights)
        learned = _as_arrays([[tree.nodes for tree in trees] for trees in estimator._predictors], edges)
        return learned | {"leaf": learned["leaf"] * unit, "b0": estimator._baseline_prediction[0] * unit + origin}

    def decide(self, X: Matrix) -> Array:
        return self.learned.b0 + len(self.learned.roots) * super().decide(X)

    def _probabilities(self, decisions: Array) -> Array:
        return chances_of(decisions)


def _binned(X: Matrix) -> tuple[Array, Array]:
    """Each value's bin, and the upper edges [feature, bin]. Bins are the same in any unit, and quick under weights."""
    require_memory(
        2 * X.shape[0] * X.shape[1], "binning the features", "Select fewer first, as with Ftest('f_max=300')."
    )
    codes, edges = np.empty(X.shape), np.full((X.shape[1], _BINS), np.inf)
    for columns, block in column_blocks(X, np.arange(X.shape[1])):
        for j, values in zip(columns, block.T, strict=True):
            distinct, which, sizes = np.unique(values, return_inverse=True, return_counts=True)
            last = np.arange(len(distinct) - 1)
            if len(distinct) > _BINS:
                last = last[np.diff((np.cumsum(sizes) - sizes) * _BINS // len(values)) > 0]
            middles = distinct[last] / 2 + distinct[last + 1] / 2
            edges[j, : len(last)] = np.where(middles < distinct[last + 1], middles, distinct[last])
            codes[:, j] = np.searchsorted(last, which)
    return codes, edges


def _as_arrays(rounds: list[list[Array]], edges: Array) -> dict[str, Any]:
    """From scikit-learn's records of nodes. The trees of a round take the classes in turn."""
    trees, outputs = [tree for own in rounds for tree in own], len(rounds[0])
    sizes, nodes = np.array([len(tree) for tree in trees]), np.concatenate(trees)
    roots, inner = np.cumsum(sizes) - sizes, nodes["is_leaf"] == 0
    feature, links, threshold = (
        nodes["feature_idx"][inner],
        np.full((len(nodes), 3), -1, np.int32),
        np.zeros(len(nodes)),
    )
    used, links[inner, 0] = np.unique(feature, return_inverse=True)
    links[inner, 1:] = (np.array([nodes["left"], nodes["right"]], np.intp) + np.repeat(roots, sizes)).T[inner]
    threshold[inner] = edges[feature, nodes["num_threshold"][inner].astype(np.intp)]
    leaf = nodes["value"][:, None] * np.eye(outputs)[np.repeat(np.arange(len(trees)) % outputs, sizes)]
    W = as_shares([np.bincount(feature, nodes["gain"][inner], len(edges))])
    unrounded = np.ones(len(used), dtype=bool)
    return {
        "W": W,
        "used": used,
        "unrounded": unrounded,
        "roots": roots,
        "links": links,
        "threshold": threshold,
        "leaf": leaf,
    }
