"""Ranking, cutting and the false discovery rate, for every filter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np

from clop.core import registry
from clop.core.capabilities import AdjustsPvalues
from clop.core.dataset import data
from clop.core.effects import learned_effects, residual_noise
from clop.core.errors import ClopAttributeError, ClopValueError
from clop.core.fields import Features, column_list, count, number
from clop.core.learned import Later, now
from clop.core.model import Model
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.core.sharing import by_groups
from clop.core.shuffles import Shuffles
from clop.core.study import NO_FREEDOM
from clop.core.tags import Tags
from clop.filters import column_scoring
from clop.filters.mistakes import require_called_methods
from clop.filters.nested_outputs import nested_outputs
from clop.filters.nulls import Null, Probing, ShuffledColumns
from clop.filters.own_slopes import least_pvalues_of_any_test
from clop.filters.reruns import reruns
from clop.numerics.arrays import Array, best_first, column_range, dense, read_only, without_rounding_noise
from clop.numerics.fdr import benjamini_hochberg
from clop.numerics.lazy_matrix import EVERY
from clop.numerics.linear_model import Fit
from clop.numerics.moments import column_moments


class Filter(Model, abstract=True, targets=("two",), splits_classes=True, takes_no_columns=True):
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
    keep: Features = column_list("features kept whatever the cuts", retrain=False)

    pvalue: ClassVar[Any] = None
    _scores_are_adjusted: ClassVar[bool] = False  # for groups and covariates, as the p-values are
    _reserved = ("fit", "apply", "ranking")

    def score(self, X: Array, y: Any) -> Array:
        """One score per column of X."""
        raise ClopValueError(f"{self.name} must define score(self, X, y), returning one number per column")

    def _measure(self, d: data) -> Scores:
        """Constant columns may get any finite score; `fit` sees to them."""
        return column_scoring.measure(self, d)

    def _shuffled_evidence(self, d: data, orders: Array) -> Array:
        """One row of evidence for each shuffle of the labels. Override it where many can be had at once."""
        if not self.tags.multivariate:
            return column_scoring.shuffled_scores(self, d, orders)
        return np.array([self._measure(d.with_rows(d.rows.shuffled(order))).evidence for order in orders])

    def _measure_study(self, d: data) -> Scores:
        """For a filter with p-values, on data with groups or covariates. The scores stay those of the rows."""
        if not (d.rows.study.adjustment.is_none or isinstance(self, AdjustsPvalues)):
            reason = f"its table cannot allow for pairs or covariates; use probe({self.name})"
            return replace(self._measure(d), pvalues=None, details={"untested": reason})

        def pvalues(_: Any) -> Array:
            seen = Observations.of(d)
            if seen.adjustment.is_none:
                return now(self._scores_of(seen.d).pvalues)
            found = cast(AdjustsPvalues, self)._adjusted_pvalues(seen.matched().adjusted(sparse_too=False))
            return found if getattr(self, "null", "") == "table" else np.maximum(found, least_pvalues_of_any_test(seen))

        return replace(self._measure(d), pvalues=d.later(pvalues))

    def _probing(self, seen: Observations, evidence: Array | None) -> Probing:
        """`evidence` is given if the observations are simply the rows."""
        seen = seen.for_probes()
        d = _centred(seen.d) if self.tags.multivariate and not registry.is_built_in(type(self)) else seen.d
        evidence = self._scores_of(d).evidence if evidence is None or d is not seen.d else evidence
        return Probing(d, evidence, self._nulls(d, seen.shuffles))

    def _nulls(self, d: data, shuffles: Shuffles) -> list[Null]:
        if not self.tags.multivariate:
            return [ShuffledColumns(d, shuffles, self._shuffled_evidence)]
        if hasattr(self, "score_probes"):
            return [ShuffledColumns(d, shuffles, column_scoring.probe_scorer(self, d))]
        return reruns(d, shuffles, lambda shuffled: self._measure(shuffled).evidence)

    @classmethod
    def _with_implied_tags(cls, tags: Tags, declared: Mapping[str, Any]) -> Tags:
        tested = tags.gives_pvalues or cls.pvalue is not None
        univariate = not tags.multivariate
        implied: dict[str, Any] = {"takes_missing": univariate, "streams": univariate, "gives_fdr": tested}
        implied["weighs_curves"] = not univariate  # unless it says otherwise
        return tags._replace(**{**implied, **declared})._replace(gives_pvalues=tested)

    def _validate(self) -> None:
        if not registry.is_built_in(type(self)):
            require_called_methods(type(self), Filter)
        if (self.pval_max < 1 and not self.tags.gives_pvalues) or (self.fdr_max < np.inf and not self.tags.gives_fdr):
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
        if self.is_trained and "made_from_labels" in self.learned:
            return untestable(self.name, self.learned.made_from_labels)
        if self.is_trained and "untested" in self.learned:
            return ClopValueError(f"{self.name} has no p-values here: {self.learned.untested}")
        return ClopValueError(
            f"{self.name} has no p-values of its own; get them, and cut by them, with probe({self.name}, 'fdr_max=0.1')"
        )

    def fit(self, d: data) -> dict[str, Any]:
        scores = self._scores_of(d)
        details: dict[str, Any] = {"tested": d.shape[1] + d.provenance.rejected}
        if self.tags.gives_fdr and (maker := d.provenance.made_from_labels):
            scores, details["made_from_labels"] = replace(scores, pvalues=None, fdr=None), maker
        has_direction = scores.order is None and (d.rows.is_plain or self._scores_are_adjusted)
        return scores.as_learned() | details | learned_effects(d, self._noise, scores.effect if has_direction else None)

    def _noise(self, fit: Fit, seen: Observations) -> tuple[Array, Array]:
        """For the effects' intervals, as its test has it."""
        return residual_noise(fit, seen)

    def _scores_of(self, d: data) -> Scores:
        """`_measure`, with constant columns at 0 and p = 1, and our own evidence rounded so that equals tie."""
        if is_study := self.tags.gives_pvalues and not d.rows.is_plain:
            d.rows.study.require_testable(self.name)
        if is_study and d.rows.study.freedom < 1:  # the rows can still rank the features
            found = replace(self._measure(d), pvalues=None, details={"untested": NO_FREEDOM})
        elif d.values.varies():
            found = self._measure_study(d) if is_study else self._measure(d)
        else:
            none, tags = np.zeros(d.columns.width), self.tags
            found = Scores(none, pvalues=none if tags.gives_pvalues else None, fdr=none if tags.gives_fdr else None)
        constant = d.constant if found.constant is None else found.constant
        evidence = np.where(constant, 0.0, found.evidence)

        def unless_constant(values: Array | Later | None, neutral: float) -> Any:
            return None if values is None else Later(lambda: np.where(constant, neutral, now(values)))

        return replace(
            found,
            constant=constant,
            evidence=without_rounding_noise(evidence) if registry.is_built_in(type(self)) else evidence,
            effect=unless_constant(found.effect, 0.0),
            pvalues=unless_constant(found.pvalues, 1.0),
            fdr=now(unless_constant(found.fdr, 1.0)),
            reported=now(unless_constant(found.reported, 0.0)),
        )

    def _fit_apply(self, d: data) -> tuple[data, Self]:
        trained = self._having_learned(d.columns, self.fit(d))
        return trained._counting_rejected(trained.apply(d)), trained

    def _counting_rejected(self, outputs: data) -> data:
        rejected = outputs.provenance.rejected + self.tags.sees_labels * (self.inputs.width - len(self._kept))
        return outputs.with_provenance(rejected=rejected)

    def apply(self, d: data) -> data:
        kept = self._kept
        # Put off, so that ranking a huge matrix does not copy it.
        return d.derive(lambda: d.matrix_of(EVERY, kept), d.columns.select(kept), complete=not d.has_missing)

    @cached_property
    def _sort_key(self) -> Array:
        """The evidence, or the place in the filter's own order; constant columns last."""
        key = self.learned.evidence
        if "order" in self.learned:
            key = np.full(len(key), -np.finfo(np.float64).max)
            key[self.learned.order] = -np.arange(len(self.learned.order))
        return np.where(self.learned.constant, -np.inf, key)

    @property
    def ranking(self) -> Array:
        """All features, best first."""
        return best_first(self._sort_key)

    def _pvalues(self) -> Array:
        if "pval" not in self.learned:
            raise self._no_pvalues()
        return self.learned.pval

    @cached_property
    def _fdr(self) -> Array:
        """Its own, or Benjamini and Hochberg's, which counts the features that an earlier step dropped too."""
        return self.learned.fdr if "fdr" in self.learned else benjamini_hochberg(self._pvalues(), self.learned.tested)

    def _passing(self) -> Array:
        """Which features pass the thresholds."""
        passes = self.learned.evidence > self.w_min
        if self.pval_max < 1:
            passes &= self._passes_pval_max()
        if self.fdr_max < 1:
            passes &= self._fdr <= self.fdr_max
        return passes

    def _passes_pval_max(self) -> Array:
        return self._pvalues() <= self.pval_max

    def _arranged(self, passing: Array) -> Array:
        """At most f_max of these features, in the order of the output."""
        if len(passing) == len(self._sort_key):
            return best_first(self._sort_key, self.f_max)
        return passing[best_first(self._sort_key[passing], self.f_max)]

    @cached_property
    def _kept(self) -> Array:
        kept = self._arranged(np.flatnonzero(self._passing()))
        if self.keep:
            kept = np.union1d(kept, self.inputs.find(self.keep, f"{self.name}(keep=...)"))
            kept = kept[best_first(self._sort_key[kept])]
        return read_only(kept)

    def _needs(self, outputs: Array | None) -> Array:
        needed = np.zeros(self.inputs.width, dtype=bool)
        needed[self._kept if outputs is None else self._kept[outputs]] = True
        return needed

    def _selection(self) -> Array:
        return self._kept

    @classmethod
    def _train_together(cls, models: Sequence[Self], d: data) -> list[tuple[Any, Self]]:
        """Rank once for all the models that differ only in their cuts."""

        def recut(alike: list[Self]) -> list[tuple[Any, Self]]:
            if len(alike) == 1:
                return [alike[0].train(d)]
            ranked = max(alike, key=lambda model: model.f_max).train(d)[1]
            trained = [
                m._having_learned(ranked.inputs, ranked.learned) if ranked._reusable_for(m) else m.train(d)[1]
                for m in alike
            ]
            outputs = cls._test_together(trained, d)
            return [(one._counting_rejected(own), one) for one, own in zip(trained, outputs, strict=True)]

        retraining = [name for name, field in cls.fields().items() if field.retrain]
        return by_groups(models, lambda model: tuple(model.__dict__[name] for name in retraining), recut)

    @classmethod
    def _test_together(cls, trained: Sequence[Self], d: data) -> list[Any]:
        return nested_outputs([one.test(d) for one in trained], [one._kept for one in trained])


def _centred(d: data) -> data:
    """A student's ridge has no intercept, so it spends its weights on the features' means. Those are no part of the
    question, and go, unless a feature has one sign and may have to keep it."""
    low, high = column_range(d.X)
    has_both_signs = (low < 0) & (high > 0) & ~d.columns.categorical
    if not has_both_signs.any():
        return d
    return d.derive(dense(d.X) - column_moments(d.X, d.has_missing)[0] * has_both_signs)


def untestable(who: str, maker: str) -> ClopValueError:
    return ClopValueError(
        f"{who} has no p-values here: {maker} made these features from the labels, so they would be too small. Test "
        f"the features before {maker} in the chain (categories with chi2), or cut by f_max"
    )
