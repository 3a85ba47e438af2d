"""The kernel hyperparameters, and predicting from an expansion over training examples."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import choice, count, number
from clop.core.option_text import unquote
from clop.core.tags import Tags
from clop.learners.base import Learner
from clop.numerics.arrays import (
    Array,
    Matrix,
    NumericalError,
    blocks,
    column_range,
    dense,
    squared_row_norms,
    take_columns,
)
from clop.numerics.distances import CANCELLED
from clop.numerics.kernels import Kernel, require_finite
from clop.numerics.monomials import Monomials
from clop.numerics.products import gram
from clop.numerics.svm.active_set import add_outer
from clop.numerics.tuning import COMPILE_ABOVE, UPDATED_GRAM_ROWS

_LARGEST_VALUE = 1e100  # well short of where its square overflows

# Kernels that other libraries name, and that are members of the one family here.
_GAUSSIAN = "'degree=0;gamma=[]', which chooses gamma from the data, or give the gamma of exp(-gamma |x - z|^2)"
_POLYNOMIAL = "'coef0=1;degree=2;gamma=0', with the coef0 and degree that you want in (coef0 + x.z)^degree"
_SPELLINGS = {
    "rbf": _GAUSSIAN,
    "gaussian": _GAUSSIAN,
    "poly": _POLYNOMIAL,
    "polynomial": _POLYNOMIAL,
    "linear": "'degree=1;gamma=0'",
}


class KernelMachine(Learner, abstract=True):
    """f(x) = sum_i alpha_i k(x_i, x) + b0, with k(x, z) = (coef0 + x.z)^degree * exp(-gamma |x - z|^2)."""

    coef0: float = number(1, "constant of the polynomial factor", 0)
    degree: int = count(1, "power of the polynomial factor; 0 leaves only the radial one", 0, 1000)
    gamma: float | None = number(0, "width of the radial factor; 0 leaves it out", 0, automatic=True)
    kernel: str = choice(
        "standard",
        "exponential uses |x - z| unsquared; precomputed reads X as kernel values against the training examples",
        ("standard", "exponential", "precomputed"),
    )

    _has_free_bias: ClassVar[bool] = False  # so a linear machine is the same about any centre

    def _read_value(self, name: str, value: Any) -> Any:
        if name == "kernel" and isinstance(value, str) and (spelling := _SPELLINGS.get(unquote(value).lower())):
            raise ClopValueError(f"{self.name}: in place of kernel={unquote(value)}, write {spelling}")
        return super()._read_value(name, value)

    def _admit(self, d: data) -> data:
        # Checked at training rather than construction, because a grid or `replace` may yet set gamma.
        if self.gamma == 0 and self.kernel != "precomputed" and (self.degree == 0 or self.kernel == "exponential"):
            cause = "degree=0" if self.degree == 0 else "kernel=exponential"
            raise ClopValueError(
                f"{self.name}: {cause} needs a positive gamma, or gamma=[] to choose one from the data"
            )
        return super()._admit(d)

    def _own_tags(self, of_class: Tags) -> Tags:
        is_linear, is_precomputed = self.degree == 1 and self.gamma == 0, self.kernel == "precomputed"
        if is_linear and not is_precomputed:
            return of_class
        return of_class._replace(reads_kernel_values=is_precomputed, weighs_curves=True)

    def _kernel_for(self, d: data) -> Kernel:
        """The kernel on this training data. gamma=[] is 1 over the median distance (squared, unless exponential)."""
        if self.tags.reads_kernel_values:
            K = dense(d.X)
            if K.shape[0] != K.shape[1] or np.abs(K - K.T).max() > 1e-6 * np.abs(K).max():
                raise ClopValueError(
                    f"{self.name}: kernel=precomputed needs a symmetric matrix with one column per training "
                    f"example, and this {K.shape[0]} x {K.shape[1]} one is not"
                )
        elif self.gamma is None:
            return self._kernel(0.0).with_median_gamma(d.X, d.weights)
        return self._kernel(self.gamma or 0.0)

    def _kernel(self, gamma: float) -> Kernel:
        return Kernel(self.coef0, self.degree, gamma, self.kernel == "exponential", self.tags.reads_kernel_values)

    @property
    def _trained_kernel(self) -> Kernel:
        return self._kernel(self.learned.chosen_gamma)

    def _expansion(self, d: data, kernel: Kernel, alpha: Array, b0: float, W: Array | None = None) -> dict[str, Any]:
        """What to keep of a fit: the examples whose alpha is not 0, and the weights `W` if there are any."""
        support = np.flatnonzero(alpha)
        learned = {"support": support, "alpha": alpha[support], "b0": float(b0), "chosen_gamma": kernel.gamma}
        if kernel.is_linear:
            learned["W"] = d.X.T @ alpha if W is None else W
        elif W is not None:
            learned["monomial_weights"] = W
        if not kernel.precomputed:
            learned["Xsv"] = d.later(lambda X: X[support])
        return learned

    def _renumbered(self, rows: Array, inputs: Columns) -> Self:
        if "support" not in self.learned:
            return super()._renumbered(rows, inputs)
        return self._having_learned(inputs, {**self.learned, "support": rows[self.learned.support]})

    def decide(self, X: Matrix) -> Array:
        learned = self.learned
        if "W" in learned:
            return super().decide(X)
        if self.tags.reads_kernel_values:
            return take_columns(X, learned.support) @ learned.alpha + learned.b0
        if "monomial_weights" in learned:
            return require_finite(self._monomials.times(X, learned.monomial_weights)) + learned.b0
        return self._trained_kernel.expand(X, learned.Xsv, learned.alpha) + learned.b0

    @property
    def _monomials(self) -> Monomials:
        return Monomials(self.learned.Xsv.shape[1], self.coef0, self.degree)

    def _kernel_fitter(self, d: data) -> Callable[[Array], tuple[Array, float]] | None:
        """If it can: a function from a kernel matrix on these examples to (alpha, b0), for many similar matrices."""
        return None

    def _refitter(self, d: data) -> Callable[[Array, Array | None], Array] | None:
        """If that is quicker: from a linear kernel's matrix, and the feature that it has just lost, to alpha."""
        return None

    def _fitter(self, d: data) -> Callable[[Array], tuple[Array, float]] | None:
        plain = self.gamma is not None and not self.tags.reads_kernel_values and not self._splits_classes(d)
        if not plain or d.rows.has_weightless or len(d) > UPDATED_GRAM_ROWS:
            return None
        return self._kernel_fitter(d) if _columns_are_alike(d.X, self._ignores_offsets(d)) else None

    def _ignores_offsets(self, d: data) -> bool:
        """Whether the columns are centred before a Gram matrix is made of them."""
        kernel = self._kernel_for(d)
        return not sparse.issparse(d.X) and (kernel.is_radial or (kernel.is_linear and self._has_free_bias))

    def _weights_as_features_go(self, d: data) -> Callable[[int | None], Array] | None:
        """A dropped feature is subtracted from the Gram matrix."""
        d = self._admit(d)
        fit = self._fitter(d)
        if fit is None or not self._kernel_for(d).is_linear:
            return None
        if len(d) > 4 * d.columns.width:
            return None  # retraining in the space of features is cheaper
        refit = self._refitter(d) or (lambda K, lost: fit(K)[0])
        columns = sparse.csr_array(d.X.T) if sparse.issparse(d.X) else np.array(d.X.T, order="C")
        if self._ignores_offsets(d):
            columns -= columns.mean(axis=1, keepdims=True)
        offset = 0 if self._has_free_bias else self.coef0
        width = d.columns.width
        left, held, weights = np.ones(width, dtype=bool), np.arange(width), np.zeros(width)
        part, K, removed, trace = columns, np.zeros(0), 0, 0.0
        squares, is_sparse = squared_row_norms(columns), sparse.issparse(columns)

        def weights_without(gone: int | None) -> Array:
            nonlocal held, part, K, removed, trace
            values = None
            if gone is not None:
                left[gone], weights[gone], removed, trace = False, 0, removed + 1, trace - squares[gone]
                values = dense(columns[[gone]])[0] if is_sparse else columns[gone]
                add_outer(K, values, -1.0)
            # Rebuilt now and then, before rounding builds up and so that dropped features cost nothing.
            if gone is None or 4 * removed > len(held) or squares[gone] > trace:
                held, removed, values = np.flatnonzero(left), 0, None
                part = columns[held]
                K = gram(sparse.csr_array(part.T) if is_sparse else part.T) + offset
                trace = K.trace()
            try:
                weights[held] = np.abs(part @ refit(K, values))
            except NumericalError:  # training has more methods than the Gram matrix allows
                weights[left] = np.abs(self.train(d[:, np.flatnonzero(left)])[1].learned.W)
            return weights

        return weights_without

    def _decisions_toggling(self, training: data, held_out: data, subset: Array, features: Array) -> Array | None:
        """Each feature is one outer product on the subset's Gram matrix."""
        fit = self._fitter(training)
        if fit is None or held_out.has_missing:
            return None
        kernel, rows = self._kernel_for(training), len(training)
        if kernel.is_linear and rows > max(300, 4 * len(subset)):
            return None  # retraining in the space of features is cheaper
        centred = self._ignores_offsets(training)

        def both(columns: Array) -> Array:
            X = np.vstack([dense(take_columns(part.X, columns)) for part in (training, held_out)])
            return X - X[:rows].mean(axis=0) if centred else X

        base = both(subset)
        products, norms = base @ base[:rows].T, squared_row_norms(base)
        signs, decisions = np.where(np.isin(features, subset), -1.0, 1.0), np.empty((len(features), len(held_out)))
        for part in blocks(len(features), len(base)):
            for i, values in enumerate(both(features[part]).T.copy(), part.start):
                signed = signs[i] * values
                changed, own = signed[:, None] * values[:rows], norms + signed * values
                changed += products
                if not kernel.trusts_products(norms, own):
                    return None
                K = kernel.from_products(changed, own, own[:rows], len(features) * changed.size > COMPILE_ABOVE)
                try:
                    alpha, b0 = fit(require_finite(K)[:rows])
                except NumericalError:  # training has more methods than the Gram matrix allows
                    return None
                decisions[i] = K[rows:] @ alpha + b0
        return decisions

    def _own_weights(self) -> Array:
        """The linear weights; otherwise max(c) - c_j, c_j being alpha' K alpha without feature j."""
        if "W" in self.learned or self.tags.reads_kernel_values:
            return super()._own_weights()
        if "monomial_weights" in self.learned:
            lost = self._monomials.squares_by_column(self.learned.monomial_weights)
            return lost - lost.min()
        kernel, alpha, X = self._trained_kernel, self.learned.alpha, self.learned.Xsv
        without = np.full(X.shape[1], alpha @ kernel.matrix(X) @ alpha)
        used = np.unique(X.indices) if sparse.issparse(X) else np.arange(X.shape[1])
        without[used] = [alpha @ K @ alpha for K in kernel.without_each_column(X, used)]
        return without.max() - without


def _columns_are_alike(X: Matrix, centred: bool) -> bool:
    """Whether no column is so much wider than most that their part of a Gram matrix is lost in its rounding."""
    low, high = column_range(X)
    sizes = high - low if centred else np.maximum(-low, high)
    sizes = np.sort(sizes[sizes > 0])
    return not len(sizes) or bool(CANCELLED * sizes[-1] <= sizes[(len(sizes) - 1) // 2] and sizes[-1] < _LARGEST_VALUE)
