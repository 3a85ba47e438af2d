"""Trees, forests and boosted trees. scikit-learn grows them; what they learn is kept, and read, as plain arrays."""

from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, balance_field, count, jobs_field, number, seed_field
from clop.core.learned import Learned
from clop.core.outputs import Decisions
from clop.core.target import ANY_TARGET, CLASSES
from clop.learners.base import Learner, chances_of, example_weights, is_weighted, vote_shares
from clop.numerics.arrays import Array, Matrix, blocks, dense, take_columns
from clop.numerics.single_precision import Coding, with_codes
from clop.numerics.threads import spread
from clop.numerics.units import SAFE_MAGNITUDE, Units, power_of_two

_EVERY_TREE = np.zeros((0, 0), dtype=bool)
# scikit-learn takes a variance below 2e-16 for none, and finds it from sums of squares that an offset cancels.
_NARROW_TARGET = 2.0**-10  # a range below this, or below this share of the values, is measured in units of its own


class _Grown(NamedTuple):
    """A fitted estimator, and how the features and a real target were put to it."""

    estimator: Any
    codings: dict[int, Coding]
    target_origin: float
    target_unit: float


def target_units(y: Array) -> tuple[float, float]:
    origin = float(Units.of(y[:, None]).origin[0])
    span = float(np.abs(y - origin).max())
    is_ordinary = _NARROW_TARGET * max(abs(origin), 1) < span < SAFE_MAGNITUDE
    return (0.0, 1.0) if is_ordinary else (origin, float(power_of_two(span)))


class TreeArrays(Learner, abstract=True, weighs_by_gain=True, weighs_curves=True):
    """Predicts with the mean of the trees that it has learned as arrays."""

    def _check_learned(self) -> None:
        """The compiled walk trusts these arrays, so those from a file must form trees."""
        links, learned = self.learned.links, self.learned
        inner = np.flatnonzero(links[:, 1] >= 0)
        if not (
            links.shape == (len(learned.threshold), 3) == (len(learned.leaf), 3)
            and ((links[inner, 1:] > inner[:, None]) & (links[inner, 1:] < len(links))).all()
            and ((links[inner, 0] >= 0) & (links[inner, 0] < len(learned.used))).all()
            and ((learned.roots >= 0) & (learned.roots < len(links))).all()
            and len(learned.get("unrounded", learned.used)) == len(learned.used)
        ):
            raise ClopValueError("its trees are malformed")

    def decide(self, X: Matrix) -> Array:
        return _mean_leaves(self.learned, X, _EVERY_TREE)


class Trees(TreeArrays, abstract=True, targets=ANY_TARGET, takes_weights=True):
    """The output is the share of votes for a class less the share against; `W` is the mean decrease in impurity."""

    _estimator: ClassVar[tuple[str, str]]  # scikit-learn's module, and its class without the ending
    depth: float = count(np.inf, "greatest depth of a tree", infinite=True)
    leaf_size: int = count(1, "least number of examples in a leaf, whatever their weights")
    mtry: int | None = count(None, "features tried per split; [] is all, in a forest their root (real target: 1/3)")
    balance: Flag = balance_field()
    seed: int | None = seed_field()

    def _grow(self, d: data, times: Array | None = None, **more: Any) -> _Grown:
        module, stem = self._estimator
        kind = "Regressor" if d.target.kind == "real" else "Classifier"
        depth = None if np.isinf(self.depth) else self.depth
        cls = getattr(import_module(module), stem + kind)
        estimator = cls(max_depth=depth, min_samples_leaf=self.leaf_size, random_state=self.seed or 0, **more)
        # Dense and sparse splitters draw differently, so the layout goes by the values, never by how they came.
        rare = (d.X.nnz if sparse.issparse(d.X) else np.count_nonzero(d.X)) < 0.1 * d.shape[0] * d.shape[1]
        X, codings = with_codes(sparse.csc_array(d.X) if rare else dense(d.X), d.values.blurred)
        origin, unit = target_units(d.y) if d.target.kind == "real" else (0.0, 1.0)
        if is_weighted(d, self.balance):
            times = example_weights(d, self.balance) * (1 if times is None else times)
        estimator.fit(X, (d.y - origin) / unit, sample_weight=times)
        return _Grown(estimator, codings, origin, unit)

    def _arrays(self, grown: _Grown, trees: list[Any], importances: Array, kind: str) -> dict[str, Any]:
        """`kind` is that of the target which the trees themselves were fitted to."""
        roots = np.cumsum([0] + [one.node_count for one in trees])[:-1]
        splits = [(t.feature, t.children_left + r, t.children_right + r) for t, r in zip(trees, roots, strict=True)]
        links = np.vstack([np.column_stack(split) for split in splits])
        is_leaf = np.concatenate([one.children_left < 0 for one in trees])
        used, links[~is_leaf, 0] = np.unique(links[~is_leaf, 0], return_inverse=True)
        links[is_leaf] = -1
        leaf = np.vstack([one.value[:, 0] for one in trees])
        if kind == "real":
            leaf = leaf * grown.target_unit + grown.target_origin
        else:
            leaf = np.ascontiguousarray(2 * leaf[:, int(kind == "two") :] - 1)
        threshold = np.concatenate([one.threshold for one in trees])
        unrounded = np.isin(used, list(grown.codings))  # the features whose thresholds are for double precision
        for place in np.flatnonzero(unrounded):
            own = links[:, 0] == place
            threshold[own] = grown.codings[used[place]].decode(threshold[own])
        nodes = {"links": links.astype(np.int32), "threshold": threshold, "leaf": leaf}
        return {"W": importances, "used": used, "unrounded": unrounded, "roots": roots, **nodes}

    def _probabilities(self, decisions: Array) -> Array:
        return vote_shares(decisions)


def as_shares(importances: list[Array]) -> Array:
    total = np.sum(importances, axis=0)
    return total / (total.sum() or 1.0)


def _as_the_trees_saw(rows: Array, unrounded: Array) -> Array:
    """In single precision, but for the features that it would blur."""
    with np.errstate(over="ignore"):  # an infinity is still on the right side of every threshold
        rounded = np.ascontiguousarray(rows, dtype=np.float32)
    return np.ascontiguousarray(np.where(unrounded, rows, rounded)) if unrounded.any() else rounded


def _mean_leaves(learned: Learned, X: Matrix, allowed: Array) -> Array:
    from clop.numerics.linear_loops import add_leaves

    roots, used = learned.roots, learned.used
    unrounded = learned.get("unrounded", np.zeros(len(used), dtype=bool))  # older saved models round every feature
    out = np.zeros((X.shape[0], learned.leaf.shape[1]))

    def walk(part: slice) -> None:
        rows = _as_the_trees_saw(dense(take_columns(X[part], used)), unrounded)
        add_leaves(rows, roots, learned.links, learned.threshold, learned.leaf, allowed[:, part].copy(), out[part])

    spread(walk, list(blocks(len(out), max(len(used), 256), 1 << 19)), 50.0 * len(out) * len(roots))
    out /= allowed.sum(axis=0)[:, None] if allowed.size else len(roots)
    return out[:, 0] if out.shape[1] == 1 else out


class tree(Trees):
    """A decision tree (CART), unpruned by default."""

    _estimator = ("sklearn.tree", "DecisionTree")

    def fit(self, d: data, times: Array | None = None) -> dict[str, Any]:
        grown = self._grow(d, times, max_features=self.mtry and min(self.mtry, d.columns.width))
        return self._arrays(grown, [grown.estimator.tree_], grown.estimator.feature_importances_, d.target.kind)

    def _train_repeated(self, d: data, times: Array) -> Self | None:
        if self.balance or self.leaf_size > 1:
            return None
        with self._reporting():
            d = self._admit(d)
            return self._conclude(d, self.fit(d, times), np.zeros(len(d)))[1]


class Forest(Trees, abstract=True):
    units: int = count(100, "trees", 1, 1_000_000)
    n_jobs: int | None = jobs_field()

    def _fit_apply(self, d: data) -> tuple[Decisions, Self]:
        width = d.columns.width
        usual = max(width / 3, width**0.5) if d.target.kind == "real" else width**0.5  # Breiman's
        mtry = min(self.mtry or round(usual), width)
        grown = self._grow(d, n_estimators=self.units, max_features=mtry, n_jobs=self.n_jobs)
        trees = [one.tree_ for one in grown.estimator.estimators_]
        importances = as_shares([one.compute_feature_importances() for one in trees])
        learned = self._arrays(grown, trees, importances, d.target.kind)
        if not grown.estimator.bootstrap:
            return self._conclude(d, learned)
        unseen = np.array([np.bincount(rows, minlength=len(d)) == 0 for rows in grown.estimator.estimators_samples_])
        unseen |= ~unseen.any(axis=0)  # with very few trees, an example may be in every sample
        return self._conclude(d, learned, _mean_leaves(Learned(learned), d.X, unseen))


class rf(Forest, training_outputs_differ=True):
    """A random forest (Breiman 2001).

    Its training outputs are out of bag, each from the trees that did not see the example, so they estimate the error
    and can train a following `bias`.
    """

    _estimator = ("sklearn.ensemble", "RandomForest")


class extra_trees(Forest):
    """Extremely randomised trees (Geurts et al. 2006): random thresholds, and every example in every tree."""

    _estimator = ("sklearn.ensemble", "ExtraTrees")


class logitboost(Trees, targets=CLASSES):
    """Boosted trees for the logistic loss (Friedman et al. 2000); its decision values are log odds.

    It is scikit-learn's gradient boosting: each tree is grown on the gradient, and its leaves take a Newton step. With
    more than two classes each round grows a tree per class, and the probabilities are the softmax of the outputs.
    """

    _estimator = ("sklearn.ensemble", "GradientBoosting")
    depth = 1
    units: int = count(50, "rounds of boosting", 1, 1_000_000)
    shrinkage: float = number(0.3, "the share of each tree's step that is taken", 0, above=True)

    def fit(self, d: data) -> dict[str, Any]:
        mtry = self.mtry and min(self.mtry, d.columns.width)
        grown = self._grow(d, n_estimators=self.units, learning_rate=self.shrinkage, max_features=mtry)
        rounds = grown.estimator.estimators_
        trees, outputs = [one.tree_ for one in rounds.ravel()], rounds.shape[1]
        importances = as_shares([one.compute_feature_importances(normalize=False) for one in trees])
        learned = self._arrays(grown, trees, importances, "real")
        # The trees of a round take the classes in turn, and each adds to its own class alone.
        output_of_node = np.repeat(np.arange(len(trees)) % outputs, [one.node_count for one in trees])
        steps = self.shrinkage * learned["leaf"] * np.eye(outputs)[output_of_node]
        log_prior = np.log(grown.estimator.init_.class_prior_)
        return learned | {"leaf": steps, "b0": np.diff(log_prior) if outputs == 1 else log_prior - log_prior.mean()}

    def decide(self, X: Matrix) -> Array:
        return self.learned.b0 + len(self.learned.roots) * super().decide(X)

    def _probabilities(self, decisions: Array) -> Array:
        return chances_of(decisions)
