"""Ranking, cutting and the false discovery rate, for every filter."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from clop.core import catalogue
from clop.core.dataset import data
from clop.core.errors import ClopAttributeError, ClopTypeError, ClopValueError
from clop.core.fields import column_list, count, number
from clop.core.learned import Later, Learned
from clop.core.model import Model
from clop.core.protocol import by_groups
from clop.core.rows import with_many_classes
from clop.filters import column_scoring
from clop.filters.mistakes import require_pvalue_spelling
from clop.filters.nested_outputs import nested_outputs
from clop.filters.nulls import Null, default_nulls
from clop.numerics.arrays import Array, best_first, take_columns, without_empty_columns, without_rounding_noise
from clop.numerics.fdr import benjamini_hochberg


class _UnlessMultivariate:
    def __get__(self, instance: Any, owner: Any) -> bool:
        return not (owner if instance is None else instance).multivariate


class Filter(Model, abstract=True):
    """Scores every feature, ranks them (higher is better) and keeps those that pass the cuts.

    To write one, define `score(self, X, y)`. X is a dense float64 block of columns, none of them constant, and y is
    +1 / -1; return one number per column. Sparse data, missing values and more classes are then handled for you.
    Add `pvalue(self, scores, y)` if the null distribution is known; otherwise `probe` finds it. Set
    `multivariate = True` if a column's score depends on the other columns. Plain class attributes, or `option(...)`,
    become hyperparameters.

    >>> from clop import data, get_fidx, train
    >>> class median_gap(Filter):
    ...     def score(self, X, y):
    ...         return abs(np.median(X[y > 0], axis=0) - np.median(X[y < 0], axis=0))
    >>> _, ranked = train(median_gap("f_max=1"), data([[1, 0], [2, 1], [1, 8], [2, 9]], [0, 0, 1, 1]))
    >>> get_fidx(ranked).tolist()
    [1]
    """

    f_max: float = count(np.inf, "keep at most this many features", 0, infinite=True, retrain=False)
    w_min: float = number(-np.inf, "keep scores above this", infinite=True, retrain=False)
    pval_max: float = number(1, "keep p-values up to this", 0, 1, retrain=False)
    fdr_max: float = number(np.inf, "keep false discovery rates up to this", 0, infinite=True, retrain=False)
    keep: tuple[int | str, ...] | None = column_list("features kept whatever the cuts", retrain=False)

    multivariate: Any = False
    targets: ClassVar[tuple[str, ...]] = ("two",)
    takes_missing: ClassVar[Any] = _UnlessMultivariate()
    streams: ClassVar[Any] = _UnlessMultivariate()
    takes_no_columns = True
    pvalue: Any = None
    finds_constants: ClassVar[bool] = False  # `measure` copes with constant columns, and finds them on its way
    splits_by_column: ClassVar[bool] = False  # `measure` gives the same for the varying columns alone
    one_sided: ClassVar[bool] = False  # tells `check` that it favours features that are high in the positive class
    conservative: ClassVar[bool] = False  # tells `check` that the p-values are upper bounds, larger than uniform

    def score(self, X: Array, y: Any) -> Array:
        """One score per column of X."""
        raise ClopValueError(f"{self.name} must define score(self, X, y), returning one number per column")

    def measure(self, d: data) -> Mapping[str, Any]:
        """The scores `W`, with `pval` if there is one and `order` if it is not that of the scores."""
        return column_scoring.measure(self, d)

    def shuffled_scores(self, d: data, orders: Array) -> Array:
        """One row of scores for each order of the labels. Override it where many can be had at once."""
        if type(self).measure is Filter.measure:
            return column_scoring.shuffled_scores(self, d, orders)
        return np.array([self.measure(d.with_rows(d.rows.shuffled(order)))["W"] for order in orders])

    def nulls(self, d: data) -> list[Null]:
        """Where `probe` gets its probes. With several sources, the least favourable p-value counts."""
        return default_nulls(self, d)

    @classmethod
    def gives_pvalues(cls) -> bool:
        return cls.pvalue is not None

    @classmethod
    def accepted_targets(cls) -> tuple[str, ...]:
        return with_many_classes(cls.targets)

    def validate(self) -> None:
        own = {name for cls in type(self).__mro__ if not catalogue.is_built_in(cls) for name in vars(cls)}
        if own & {"score", "pvalue"} and "measure" not in own and type(self).measure is not Filter.measure:
            raise ClopTypeError(
                f"{self.name} inherits from a filter with a faster route, which would never call its score or pvalue; "
                "inherit from Filter instead"
            )
        if not self.gives_pvalues():
            require_pvalue_spelling(self.name, (name for name in own if callable(getattr(type(self), name, None))))
        if not self.gives_pvalues() and (self.pval_max < 1 or self.fdr_max < np.inf):
            raise self._no_pvalues()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.fields():
            super().__setattr__(name, value)
        raise ClopAttributeError(
            f"{self.name} cannot assign to self.{name}, since a filter never changes. In score, use a local variable "
            "and return the scores; pvalue gets them, and y. For a hyperparameter, write it in the class, as in "
            f"`{name} = 1`, and leave out __init__"
        )

    def _no_pvalues(self) -> ClopValueError:
        return ClopValueError(
            f"{self.name} has no p-values of its own; get them, and cut by them, with probe({self.name}, 'fdr_max=0.1')"
        )

    def fit(self, d: data) -> Mapping[str, Any]:
        measured = self._measure_what_varies(d)
        constant = d.constant
        measured["W"] = np.where(constant, 0.0, measured["W"])
        if type(self).measure is not Filter.measure:
            measured["W"] = without_rounding_noise(measured["W"])
        if "pval" in measured:
            pval = Learned({"pval": measured["pval"]})
            measured["pval"] = Later(lambda: np.where(constant, 1.0, pval.pval))
        return measured | {"constant": constant}

    def _measure_what_varies(self, d: data) -> dict[str, Any]:
        width = d.columns.width
        if self.finds_constants and width and not sparse.issparse(d.X):
            return dict(self.measure(d))
        varying = np.flatnonzero(~d.constant)
        if not len(varying):
            return {"W": np.zeros(width)} | ({"pval": np.ones(width)} if self.gives_pvalues() else {})
        if not (self.splits_by_column and sparse.issparse(d.X) and 3 * len(varying) < 2 * width):
            return dict(self.measure(d))
        # Most columns of a text matrix are empty.
        part = d.derive(without_empty_columns(d.X, varying), d.columns.take(varying), complete=not d.has_missing)
        part.constant_among(varying[:0])
        measured = Learned(self.measure(part))

        def scattered(name: str) -> Any:
            if not np.ndim(measured[name]):
                return measured[name]
            values = np.full(width, float(name in ("pval", "OR")))
            values[varying] = measured[name]
            return values

        return {name: scattered(name) if name == "W" else Later(partial(scattered, name)) for name in measured}

    def fit_apply(self, d: data) -> tuple[data, Self]:
        trained = self.having_learned(d.columns, {**self.fit(d), "tested": d.columns.width + d.rejected})
        return trained._counting_rejected(trained.apply(d)), trained

    def _counting_rejected(self, outputs: data) -> data:
        outputs.rejected += self.sees_labels * (self.inputs.width - len(self.kept))
        return outputs

    def apply(self, d: data) -> data:
        return d.derive(_selecting(d, self.kept), d.columns.select(self.kept), complete=not d.has_missing)

    def as_ranker(self) -> "Filter":
        return self

    def ranked_by(self) -> Array:
        return self.learned.W

    @cached_property
    def merit(self) -> Array:
        """What the ranking goes by: the scores, or the place in an order of picking; constant columns last."""
        merit = self.ranked_by()
        if "order" in self.learned:
            merit = np.full(len(merit), -np.finfo(np.float64).max)
            merit[self.learned.order] = -np.arange(len(self.learned.order))
        return np.where(self.learned.constant, -np.inf, merit)

    @property
    def ranking(self) -> Array:
        """All features, best first."""
        return best_first(self.merit)

    def pvalues(self) -> Array:
        if "pval" not in self.learned:
            raise self._no_pvalues()
        return self.learned.pval

    @cached_property
    def fdr(self) -> Array:
        """Benjamini and Hochberg's rate, counting also the features that an earlier step dropped using the labels."""
        fdr = benjamini_hochberg(self.pvalues(), self.learned.tested)
        fdr.flags.writeable = False
        return fdr

    def strength(self) -> Array:
        """What w_min is compared with."""
        return self.learned.W

    def passing(self) -> Array:
        """Which features pass the thresholds."""
        passes = self.strength() > self.w_min
        if self.pval_max < 1:
            passes &= self.passes_pval_max()
        if self.fdr_max < 1:
            passes &= self.fdr <= self.fdr_max
        return passes

    def passes_pval_max(self) -> Array:
        return self.pvalues() <= self.pval_max

    def arrange(self, passing: Array) -> Array:
        """At most f_max of these features, in the order of the output."""
        if len(passing) == len(self.merit):
            return best_first(self.merit, self.f_max)
        return passing[best_first(self.merit[passing], self.f_max)]

    @cached_property
    def kept(self) -> Array:
        kept = self.arrange(np.flatnonzero(self.passing()))
        if self.keep:
            kept = np.union1d(kept, self.inputs.find(self.keep, f"{self.name}(keep=...)"))
            kept = kept[best_first(self.merit[kept])]
        kept.flags.writeable = False
        return kept

    def selection(self) -> Array:
        return self.kept

    @classmethod
    def train_together(cls, models: Sequence[Self], d: data) -> list[tuple[Any, Self]]:
        """Rank once for all the models that differ only in their cuts."""

        def recut(alike: list[Self]) -> list[tuple[Any, Self]]:
            if len(alike) == 1:
                return [alike[0].train(d)]
            ranked = max(alike, key=lambda model: model.f_max).train(d)[1]
            trained = [
                m.having_learned(ranked.inputs, ranked.learned) if ranked.serves(m) else m.train(d)[1] for m in alike
            ]
            outputs = cls.test_together(trained, d)
            return [(one._counting_rejected(own), one) for one, own in zip(trained, outputs, strict=True)]

        retraining = [name for name, field in cls.fields().items() if field.retrain]
        return by_groups(models, lambda model: tuple(model.__dict__[name] for name in retraining), recut)

    @classmethod
    def test_together(cls, trained: Sequence[Self], d: data) -> list[Any]:
        return nested_outputs([one.test(d) for one in trained], [one.kept for one in trained])


def _selecting(d: data, kept: Array) -> Callable[[], Any]:
    # Put off, so that ranking a huge matrix does not copy it.
    X = d.X
    return lambda: take_columns(X, kept)
