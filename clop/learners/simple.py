"""Classifiers with nothing to optimise, and the threshold that can follow any classifier."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import choice, count
from clop.core.outputs import Decisions
from clop.core.target import ANY_TARGET, CLASSES
from clop.core.values import Values
from clop.learners.base import Learner, example_weights, logistic_function, softmax, vote_shares
from clop.learners.kernel_machine import KernelMachine
from clop.numerics.arrays import EPS, TINY, Array, Matrix, blocks, dense, ratio, squared_row_norms, stored, take_columns
from clop.numerics.kernels import require_finite
from clop.numerics.moments import Moments, weighted_class_moments
from clop.numerics.neighbours import nearest, nearest_rows
from clop.numerics.regressors import length
from clop.numerics.units import power_of_two
from clop.numerics.weighted_neighbours import weighted_neighbour_means


def _two_values(X: Matrix) -> tuple[float, float] | None:
    """The least and the greatest entry, if X holds no other."""
    values = stored(X)
    if len(np.unique(values.flat[:256])) > 2:
        return None
    low, high = float(X.min()), float(X.max())
    zeros_fit = not sparse.issparse(X) or X.nnz == X.shape[0] * X.shape[1] or 0 in (low, high)
    return (low, high) if low < high and zeros_fit and ((values == low) | (values == high)).all() else None


class naive(Learner, targets=CLASSES, takes_weights=True):
    """Naive Bayes with a linear boundary.

    It is Bernoulli if X has only two values, and otherwise Gaussian with one variance per feature. With more than two
    classes it takes the nearest class mean, and its probabilities are those of equally likely Gaussians with one
    `deviation` for all features. Features that repeat one another make them too sure; `calibrated` mends that.
    """

    def fit(self, d: data) -> dict[str, Any]:
        moments = weighted_class_moments(d.X, d.rows.codes, len(d.target.classes), d.weights)
        freedom = max(d.rows.total_weight - len(d.target.classes), min(d.rows.total_weight, 1))
        if d.target.kind == "many":
            deviations = (np.sqrt(moments.squares.sum(axis=0) / freedom) * moments.unit)[~d.constant]
            return _nearest_mean(moments) | {"deviation": length(deviations) / max(len(deviations), 1) ** 0.5}
        count, mean, squares, _, unit = moments
        sizes = count[:, 0]
        if values := _two_values(d.X):
            low, span = values[0], values[1] - values[0]
            share = (moments.as_given(mean) - low) / span
            chance = np.clip((share * count + share.mean(axis=1, keepdims=True)) / (count + 1), EPS, 1 - EPS)
            W = np.diff(np.log(chance / (1 - chance)), axis=0)[0] / span
            b0 = np.diff(np.log1p(-chance).sum(axis=1) + np.log(sizes + 1))[0] - low * W.sum()
            return {"W": W, "b0": float(b0)}
        variance, gap = squares.sum(axis=0) / freedom, (mean[1] - mean[0]) * ~d.constant
        W = gap / np.where(variance > (EPS * gap) ** 2, variance, 1.0) / unit
        return {"W": W, "b0": float(np.log(sizes[1] / sizes[0]) - W @ moments.as_given(mean.mean(axis=0)))}

    def _probabilities(self, decisions: Array) -> Array:
        if decisions.shape[1] == 1:
            return logistic_function(decisions)
        if "deviation" not in self.learned:
            raise ClopValueError("naive: this model was saved without what its probabilities need; train it again")
        behind, deviation = decisions - decisions.max(axis=1, keepdims=True), max(self.learned.deviation, TINY)
        with np.errstate(over="ignore"):
            return softmax(behind / deviation / deviation)


def _nearest_mean(moments: Moments) -> dict[str, Any]:
    """Each class's output is half of how much nearer its mean is, in squared distance, than the mean of the means."""
    centre = moments.mean.mean(axis=0)
    towards = (moments.mean - centre) * moments.unit
    with np.errstate(over="ignore", invalid="ignore"):
        b0 = -(towards * moments.as_given((moments.mean + centre) / 2)).sum(axis=1)
        separation = (towards**2).sum()
    if towards.any() and not (np.isfinite(b0).all() and TINY < separation < np.inf):
        raise ClopValueError(
            "naive: the squared distances between the class means are beyond the range of double precision; put "
            "standardize before it"
        )
    return {"W": towards.T, "b0": b0}


class zarbi(Learner, takes_weights=True):
    """A linear classifier with the weights (mu+ - mu-) / (t + median t), t being the sum of the class deviations."""

    def fit(self, d: data) -> dict[str, Any]:
        count, mean, squares, _, unit = moments = weighted_class_moments(d.X, d.rows.codes, 2, d.weights)
        spread = np.sqrt(squares / count).sum(axis=0) * unit
        gap = (mean[1] - mean[0]) * ~d.constant * unit
        W = np.sign(gap) * ratio(np.abs(gap), spread + np.median(spread))
        return {"W": W, "b0": float(-W @ moments.as_given(mean.mean(axis=0)))}


class knn(KernelMachine, targets=ANY_TARGET, takes_weights=True):
    """The mean label of the k nearest training examples; of equally near ones, the earlier.

    The distance is the one that the kernel induces, which is Euclidean for a linear or purely radial kernel. A training
    example is its own neighbour. A class's probability is its share of the neighbours. With weights, the nearest are
    taken until their weights add up to k.
    """

    k: int = count(1, "neighbours")

    def fit(self, d: data) -> dict[str, Any]:
        if self.k > (total := d.rows.total_weight) * (1 + len(d) * EPS):
            limit = f"{len(d)} training examples" if d.weights is None else f"examples' total weight, {total:g}"
            raise ClopValueError(f"knn: k={self.k} exceeds the {limit}")
        if len(d) > self.k >= total * (1 - len(d) * EPS):
            raise ClopValueError(
                f"knn: weights count as examples, and these add up to k={self.k}, so every example would be every "
                "neighbour; scale them to a mean of 1"
            )
        kernel, labels = self._kernel_for(d), d.rows.ideal_outputs() if d.target.kind == "many" else d.y
        examples = (
            {"diagonal": dense(d.X).diagonal().copy()} if kernel.precomputed else {"Xsv": d.later(lambda X: X.copy())}
        )
        weights = {} if d.weights is None else {"row_weights": d.weights}
        return examples | weights | {"labels": labels, "chosen_gamma": kernel.gamma}

    def _renumbered(self, rows: Array, inputs: Columns) -> Self:
        return self._having_learned(inputs, {**self.learned, "support": rows})

    def _fit_apply(self, d: data) -> tuple[Decisions, Self]:
        """Finding the training examples' own neighbours is all the work, so it waits until the outputs are read."""
        outputs, trained = self._conclude(d, self.fit(d), np.zeros((len(d), len(d.target.output_codes))))
        return outputs.replaced(Decisions, values=Values(lambda: trained.test(d).X, complete=True)), trained

    def decide(self, X: Matrix) -> Array:
        learned = self.learned
        if self.tags.reads_kernel_values and "support" in learned:
            X = take_columns(X, learned.support)
        if "row_weights" not in learned:
            return learned.labels[self._neighbours(X, self.k, ordered=False)].mean(axis=1)
        return weighted_neighbour_means(X, self._neighbours, learned.labels, learned.row_weights, self.k)

    def _neighbours(self, X: Matrix, count: int, ordered: bool = True) -> Array:
        kernel = self._trained_kernel
        if kernel.is_linear or kernel.is_radial:
            return nearest_rows(X, self.learned.Xsv, count, ordered)
        own = self.learned.diagonal if kernel.precomputed else kernel.diagonal(squared_row_norms(self.learned.Xsv))
        found = []
        for part in blocks(X.shape[0], len(own)):
            K = dense(X[part]) if kernel.precomputed else kernel.between(X[part], self.learned.Xsv)
            distances = require_finite(own - 2 * K)
            near = nearest(distances, count, 1e-12 * np.abs(K).max(axis=1), None, *map(np.arange, distances.shape))
            if ordered:
                near = np.take_along_axis(near, np.lexsort((near, np.take_along_axis(distances, near, 1))), 1)
            found.append(near)
        return np.vstack(found)

    def _probabilities(self, decisions: Array) -> Array:
        return vote_shares(decisions)

    def _own_weights(self) -> Array:
        return Learner._own_weights(self)


class bias(Learner, targets=ANY_TARGET, takes_weights=True):
    """Follows a learner in a chain and moves its threshold: the output is the input plus `b0`.

    For a real target it removes the mean error. With one column per class, each is set against the rest.
    """

    option: int = choice(
        1,
        "1 least BER; 2 equal error rates; 3 their mean if they agree, else 0; 4 the training share of "
        "positives, on each data set",
        (1, 2, 3, 4),
    )

    def fit(self, d: data) -> dict[str, Any]:
        values = dense(d.X)
        if values.shape[1] != len(d.target.output_codes):
            raise ClopValueError(
                f"bias takes a learner's decision values, not {values.shape[1]} features; put it after one"
            )
        if d.target.kind == "real":
            return {"b0": float(np.average(d.y, weights=d.weights) - np.average(values[:, 0], weights=d.weights))}
        sides = d.rows.ideal_outputs().T > 0
        if self.option == 4:
            return {"shares": np.average(sides, axis=1, weights=d.weights)}
        weights = example_weights(d, False)
        weights /= power_of_two(weights.max())  # so that their products stay in range
        b0 = -np.array([self._threshold(column, side, weights) for column, side in zip(values.T, sides, strict=True)])
        return {"b0": b0 if d.target.kind == "many" else float(b0[0])}

    def _threshold(self, values: Array, positive: Array, weights: Array) -> float:
        distinct, which = np.unique(values, return_inverse=True)
        candidates = np.concatenate([distinct[:1], (distinct[1:] + distinct[:-1]) / 2, distinct[-1:]])
        # The error rates times m+ m-, which need no division, so that ties are exact.
        hits, others = (
            np.append(0, np.cumsum(np.bincount(which[side], weights[side], len(distinct))))
            for side in (positive, ~positive)
        )
        missed, false = hits * others[-1], (others[-1] - others) * hits[-1]
        least, equal = (
            float(np.median(candidates[cost == cost.min()])) for cost in (missed + false, np.abs(missed - false))
        )
        agreed = (least + equal) / 2 if abs(least - equal) < 0.1 * np.ptp(values) else 0.0
        return (least, equal, agreed)[self.option - 1]

    def decide(self, X: Matrix) -> Array:
        values = dense(X)
        if "b0" in self.learned:
            return values + self.learned.b0
        falling = -np.sort(-values, axis=0)
        falling = np.vstack([falling[:1] + 1, falling, falling[-1:] - 1])
        places = np.floor(len(values) * self.learned.shares + 1e-9).astype(int)
        return values - np.array([falling[q : q + 2, k].mean() for k, q in enumerate(places)])
