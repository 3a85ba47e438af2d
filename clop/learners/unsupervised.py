"""Support vector machines without labels: the support of a distribution, its density, and clusters."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from clop.core.dataset import data
from clop.core.errors import ClopValueError, ClopWarning
from clop.core.fields import count, number
from clop.core.target import ANY_TARGET, Target
from clop.learners.base import Learner, example_weights
from clop.learners.support_vector import SupportVectorMachine
from clop.numerics.arrays import Array, Matrix, NumericalError, blocks, dense, require_memory, squared_row_norms
from clop.numerics.distances import squared_distances
from clop.numerics.kernels import Kernel
from clop.numerics.neighbours import nearest_rows
from clop.numerics.svm.problem import Dual, Solution
from clop.numerics.svm.programmes import density_weights
from clop.numerics.svm.routes import Solver
from clop.numerics.tuning import HELD_DISTANCES, SCORING_CELLS

_LINKS = 10
_LOG_RANGE = 700  # of double precision, which ends at exp(-708) and exp(709)
_SAMPLE = 32  # rows, from which the size of the kernel values is judged
_LEAST_KERNEL = 1e-280  # below which the gap that is asked for is no longer a normal number


class one_class_svm(SupportVectorMachine, needs_labels=False, targets=ANY_TARGET):
    """The support of a distribution, for finding novelties (Schoelkopf et al. 1999). Labels are ignored.

    The output is positive inside. At most a share `nu` of the training examples falls outside. In LIBSVM's form:
    0 <= alpha <= 1 with sum(alpha) = nu m.
    """

    degree = 0
    gamma = None
    nu: float = number(0.1, "the share of examples allowed outside", 0, 1, above=True)

    _has_free_bias = False  # the boundary is drawn against the origin

    def _tolerance(self, d: data, kernel: Kernel) -> float:
        """The outputs are in the kernel's units, so rows that it hardly tells apart need a small gap."""
        sample = np.arange(0, len(d), max(1, len(d) // _SAMPLE))
        K = kernel.matrix(d.X[sample][:, sample] if kernel.precomputed else d.X[sample])
        if K.max() < _LEAST_KERNEL and not kernel.precomputed and 0 < abs(d.X).max() < _LEAST_KERNEL**0.5:
            raise NumericalError("the kernel underflows; multiply the data by a constant that brings it near 1")
        spread = float(K.diagonal().mean() - K.mean())
        return self.tol * (spread if 0 < spread < 1 else 1.0)

    def _solve(self, solver: Solver, d: data, dual: Dual, start: Solution | None) -> Solution:
        solution = super()._solve(solver, d, dual, start)
        if not solver.kernel.is_linear or abs(solution.bias) > self._tolerance(d, solver.kernel):
            return solution
        # The optimum is w = 0, and the signs of what the solver left of it would mean nothing.
        message = f"{self.name}: the examples surround the origin, so no plane parts them from it and every output is 0"
        warnings.warn(f"{message}; use the Gaussian kernel, 'degree=0;gamma=[]'", ClopWarning, stacklevel=2)
        return solution._replace(bias=0.0, values=np.zeros(len(d)), weights=np.zeros(d.columns.width))

    def _dual(self, d: data) -> Dual:
        zeros = np.zeros(len(d))
        return Dual(zeros, zeros, example_weights(d, False), zeros, total=self.nu * d.rows.total_weight)


class svm_density(Learner, needs_labels=False, targets=ANY_TARGET):
    """Density estimation by fitting the distribution function (Vapnik and Mukherjee 2000), for few features.

    The output is the density: the smoothest mixture of Gaussians on the examples whose distribution function stays
    within `epsilon` of the empirical one, or as near as any can (`reached_epsilon`). Labels are ignored.
    """

    sigma: float | None = number(
        None, "the Gaussians' width over each feature's deviation; [] is Scott's rule", 0, above=True
    )
    epsilon: float | None = number(None, "allowed distance between the functions; [] is 0.6 / sqrt(m)", 0, 1)

    def fit(self, d: data) -> dict[str, Any]:
        from scipy.special import ndtr

        X, (rows, width) = dense(d.X), d.shape
        require_memory(6 * rows**2, f"the programme for {rows:,} examples", "Put subsample before it.")
        ranges = np.where(d.constant, 1.0, np.ptp(X, axis=0))  # as units, in which no square underflows or overflows
        deviations = np.where(d.constant, 1.0, ranges * ((X - X[0]) / ranges).std(axis=0))
        widths = (self.sigma or rows ** (-1 / (width + 4))) * deviations
        X = X / widths
        mixture, below = np.ones((rows, rows)), np.ones((rows, rows))
        for column in X.T:
            apart = column[:, None] - column
            mixture *= ndtr(apart)
            below *= (np.sign(apart) + 1) / 2
        empirical = below.mean(axis=1)
        epsilon = 0.6 / rows**0.5 if self.epsilon is None else self.epsilon
        alpha = density_weights(Kernel(degree=0, gamma=0.25).matrix(X), mixture, empirical, epsilon)
        support = np.flatnonzero(alpha)
        learned = {"support": support, "alpha": alpha[support], "centres": X[support], "widths": widths}
        return learned | {"reached_epsilon": float(np.abs(mixture @ alpha - empirical).max())}

    def _vocabulary(self, d: data, learned: Mapping[str, Any]) -> Target:
        return Target(())

    def decide(self, X: Matrix) -> Array:
        widths = self.learned.widths
        log_peak = -np.log(widths * np.sqrt(2 * np.pi)).sum()
        if abs(log_peak) > _LOG_RANGE:
            raise NumericalError("in these units the density is beyond double precision; put standardize first")
        return np.exp(log_peak) * Kernel(degree=0, gamma=0.5).expand(
            dense(X) / widths, self.learned.centres, self.learned.alpha
        )


class svm_clustering(Learner, needs_labels=False, targets=ANY_TARGET):
    """Support vector clustering (Ben-Hur et al. 2001): the connected parts of a one-class machine's support.

    Two examples are linked if the segment between them stays inside; each is tried with its nearest neighbours, near
    and far. Examples outside, and new ones, join the cluster of the nearest example inside. `predict` numbers the
    clusters from 0, largest first. A larger gamma gives more of them. Labels are ignored.
    """

    gamma: float | None = number(
        None, "the Gaussian kernel's gamma; [] is 10 over the median squared distance", 0, above=True
    )
    nu: float = number(0.1, "the share of examples allowed outside", 0, 1, above=True)
    points: int = count(10, "points checked along each segment", 1, 1000)

    def fit(self, d: data) -> dict[str, Any]:
        from scipy.sparse.csgraph import connected_components

        gamma = self.gamma or 10 * one_class_svm()._kernel_for(d).gamma
        outputs, machine = one_class_svm(gamma=gamma, nu=self.nu).train(d)
        slack = 1e-3 * abs(machine.b0)  # support vectors lie on the boundary, and the chords between them just off it
        X = d.X[outputs.X[:, 0] >= -slack]
        if not X.shape[0]:
            raise ClopValueError("svm_clustering: no example lies inside the support; lower nu")
        cluster = np.arange(X.shape[0])
        ranked = nearest_rows(X, X, min(X.shape[0], 8 * _LINKS), ordered=True)
        shares = np.arange(1, self.points + 1) / (self.points + 1)
        stays_inside = _segment_test(machine, X, shares, slack)
        for partner in (*ranked.T[1:_LINKS], *ranked.T[_LINKS::3]):
            linked = np.flatnonzero(cluster != cluster[partner])  # the others would join nothing new
            linked = linked[stays_inside(linked, partner[linked])]
            links = sparse.csr_array(
                (np.ones(len(linked)), (cluster[linked], cluster[partner[linked]])), (cluster.max() + 1,) * 2
            )
            cluster = connected_components(links, directed=False)[1][cluster]
        by_size = np.argsort(np.lexsort((np.bincount(cluster, X.sum(axis=1)), -np.bincount(cluster))))
        return {"machine": machine, "inside": X, "cluster": by_size[cluster], "clusters": len(by_size)}

    def _vocabulary(self, d: data, learned: Mapping[str, Any]) -> Target:
        return Target(tuple(range(learned["clusters"])))

    def decide(self, X: Matrix) -> Array:
        cluster = self.learned.cluster[nearest_rows(X, self.learned.inside, 1)]
        return np.where(cluster == (np.arange(self.learned.clusters) if self.learned.clusters > 2 else 1), 1.0, -1.0)


def _segment_test(machine: one_class_svm, X: Matrix, shares: Array, slack: float) -> Callable[[Array, Array], Array]:
    """The function that says whether segments between rows of X stay inside, at these shares of their way.

    |s a + (1 - s) b - x|^2 = s |a - x|^2 + (1 - s) |b - x|^2 - s (1 - s) |a - b|^2, so only the ends need products.
    """
    radius, vectors = machine.chosen_gamma**-0.5, machine.Xsv
    held = squared_distances(X, vectors, radius) if X.shape[0] * len(machine.alpha) <= HELD_DISTANCES else None

    def from_vectors(rows: Array) -> Array:
        return squared_distances(X[rows], vectors, radius) if held is None else held[rows]

    def stays_inside(first: Array, second: Array) -> Array:
        inside = np.zeros(len(first), dtype=bool)
        for part in blocks(len(inside), len(machine.alpha), SCORING_CELLS):
            left = np.arange(part.start, part.stop)
            from_a, from_b = from_vectors(first[part]), from_vectors(second[part])
            length = squared_row_norms((X[first[part]] - X[second[part]]) / radius)[:, None]
            for share in sorted(shares, key=lambda share: abs(share - 0.5)):  # the middle is likeliest to be outside
                with np.errstate(invalid="ignore"):  # an endless segment is not inside
                    squares = share * from_a + (1 - share) * from_b - share * (1 - share) * length
                stays = np.exp(-np.maximum(squares, 0)) @ machine.alpha + machine.b0 >= -slack
                left, from_a, from_b, length = left[stays], from_a[stays], from_b[stays], length[stays]
            inside[left] = True
        return inside

    return stays_inside
