"""Filters whose null is that a feature adds nothing to the other features."""

import warnings
from dataclasses import replace

import numpy as np

from clop.core.columns import Columns
from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopValueError, ClopWarning
from clop.core.fields import Setting, number, seed_field
from clop.core.members import ModelLike, member
from clop.core.model import Model
from clop.core.scores import Scores
from clop.core.target import ANY_TARGET, Target
from clop.filters.base import Filter
from clop.filters.from_models import as_ranker, with_foretold_labels
from clop.filters.moment_tests import normal_test
from clop.learners.logistic_models import logistic
from clop.learners.sparse_linear import lasso
from clop.numerics.arrays import HUGE, Array
from clop.numerics.bends import likely_curves
from clop.numerics.distillation import distilled_z
from clop.numerics.feature_covariance import clusters, fit_covariance
from clop.numerics.knockoffs import distinctness, draw_knockoffs, knockoff_fdr
from clop.selectors.conditioning import Standardised, Straightened

_FOLDS = 5  # the penalty only sets the power, and ten folds would double the time
_FAR_AHEAD = 3  # times the best knockoff; by chance alone a feature leads half the time
_LARGEST_GROUP = 50
_OWN_STREAM = 0x6B6E6F63  # else features simulated with the same seed would be their own knockoffs' noise
_WHY_NOTHING = (
    "Either no feature is needed, or the examples are too few to tell correlated ones apart; significance finds those "
    "that are related"
)


def _is_linear_regression(model: Model) -> bool:
    tags = model.tags
    return tags.predicts and "real" in tags.targets and not model.members() and not tags.weighs_curves


def _sees_features_together(model: Model) -> bool:
    if members := model.members():
        return any(map(_sees_features_together, members))
    return model.tags.predicts or model.tags.multivariate


class NeededFilter(Filter, abstract=True, multivariate=True):
    """These tests have little power, so an empty result says why."""

    def _measure_study(self, d: data) -> Scores:
        """`Standardised` sees to the design."""
        return self._measure(d)

    def _passing(self) -> Array:
        if self.fdr_max < 1 and not (self._fdr <= self.fdr_max).any():
            warnings.warn(f"{self.name} keeps nothing: {self._why_nothing()}", ClopWarning, stacklevel=2)
        return super()._passing()

    def _why_nothing(self) -> str:
        return f"the least FDR is {self._fdr.min():.2g}. {_WHY_NOTHING}"


class knockoff(NeededFilter, targets=ANY_TARGET, gives_fdr=True):
    """Keeps the features that are needed beside the others, at a false discovery rate, by model-X knockoffs.

    A knockoff is a probe that keeps its feature's correlations with all other features, and knows nothing more of the
    labels (Candes et al. 2018). The ranker sees both, standardised; the score is a feature's less its knockoff's.
    There are no p-values, and a cut of q keeps at least 1 / q features or none. Covariates stay in the model.

    With `group_r`, features that are linked by such correlations are kept or dropped together, and the rate is that of
    the groups. Once trained it has each feature's `group`: the column of its first member.

    >>> from clop import data, get_fidx, train
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(300, 60)) + random.normal(size=(300, 1))
    >>> d = data(X, X[:, :12].sum(axis=1) + random.normal(size=300))
    >>> sorted(get_fidx(train(knockoff("fdr_max=0.1"), d)[1])[:12].tolist())
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
    """

    child: Setting[ModelLike | None, Model | None] = member(
        None, "a multivariate ranker or a learner with weights; [] is lasso or L1 logistic with shrinkage=cv"
    )
    group_r: float = number(1, "the |correlation| above which features form a group; 1 makes none", 0, 1, above=True)
    seed: int | None = seed_field()

    def _validate(self) -> None:
        if self.pval_max < 1:
            raise ClopTypeError("knockoff has no p-values; cut by fdr_max, or use conditional")
        if self.child is not None and self.child._count_variants() > 1:
            raise ClopTypeError("knockoff needs one ranker; let gridsel(...) choose among these")
        if self.child is not None and not self.child.tags.sees_labels:
            raise ClopTypeError(f"knockoff: {self.child.name} ignores the labels, so there is nothing to test")
        if self.child is not None and not _sees_features_together(self.child):
            raise ClopTypeError(
                f"knockoff: {self.child!r} scores each feature alone, so any flaw in a knockoff would pass for "
                "a discovery. Leave the ranker out, or use one that weighs the features together, such as lasso or svc"
            )

    def _measure(self, d: data) -> Scores:
        given, random = Standardised.of(d, self.name), np.random.default_rng((self.seed or 0, _OWN_STREAM))
        X, adjustment, each = given.X, given.seen.adjustment, np.arange(given.X.shape[1])
        if not len(each):
            return Scores(given.spread_out(each, 0.0), fdr=given.spread_out(each, 1.0))
        group = each if self.group_r == 1 else clusters(X, self.group_r, _LARGEST_GROUP, each)
        covariance = fit_covariance(X, adjustment.freedom, group)
        scale = (len(X) / adjustment.freedom) ** 0.5
        noises = (
            scale * adjustment.unexplained(random.normal(size=(len(X), k)))
            for k in (len(each), len(covariance.factors))
        )
        knockoffs = draw_knockoffs(X, covariance, group, *noises)
        straight = given.straightened(knockoffs)
        # In random order, so that a ranker which breaks ties by position favours neither.
        order = random.permutation(2 * len(each))
        scores = self._ranked(np.hstack([X, knockoffs]).take(order, axis=1), given, straight, knockoffs)[
            np.argsort(order)
        ]
        W = np.bincount(group, scores[: len(each)] - scores[len(each) :]) * distinctness(X, knockoffs, group)
        first = given.columns[np.unique(group, return_index=True)[1]]
        details = {"group": given.spread_out(first[group], -1)} if self.group_r < 1 else {}
        return Scores(
            given.spread_out(W[group], 0.0), fdr=given.spread_out(knockoff_fdr(W)[group], 1.0), details=details
        )

    def _ranked(self, both: Array, given: Standardised, straight: Straightened, knockoffs: Array) -> Array:
        seen, adjustment = given.seen, given.seen.adjustment
        d = seen.d.derive(both, Columns(both.shape[1]), complete=True).with_provenance(is_resample=True)
        d = d.with_rows(replace(d.rows, groups=adjustment.subject, covariates=None, weights=None))
        by_folds = {"shrinkage": "cv", "folds": _FOLDS, "seed": self.seed}
        ranker = self.child or lasso(by_folds)
        if (straight.is_bent or not adjustment.is_none) and _is_linear_regression(ranker):
            # For squares, taking the covariates out of both sides is the same as fitting them without a penalty.
            each = [d.with_rows(replace(d.rows, Y=y, target=Target(), positive=None)) for y in straight.targets]
        else:
            if self.child is None and d.target.kind != "real":
                ranker = logistic(by_folds, penalty="l1")
            elif ((straight.is_bent or ranker.tags.weighs_curves) and given.is_far_from_normal) or (
                ranker.tags.weighs_curves and given.is_more_clustered_than(knockoffs)
            ):
                raise ClopValueError(
                    f"knockoff: these features are far from normal, so {ranker.name} could tell them from their "
                    "knockoffs, and the FDR would be too low. Leave the ranker out, which allows for that"
                )
            each = [with_foretold_labels(d, adjustment)]
        scores = [as_ranker(ranker).train(own)[1].learned.evidence[: both.shape[1]] for own in each]
        return np.mean(np.clip(scores, -HUGE / 1e6, HUGE / 1e6), axis=0)

    def _why_nothing(self) -> str:
        W = self.learned.evidence
        W = W[np.unique(self.learned.group, return_index=True)[1]] if "group" in self.learned else W
        clear, needed = int((max(-W.min(), 0) < W).sum()), np.ceil(1 / max(self.fdr_max, 1e-9))
        if clear > 1 or (clear and W.max() > _FAR_AHEAD * -W.min()):
            return (
                f"{clear} {'group' if 'group' in self.learned else 'feature'}(s) beat every knockoff, but an FDR of "
                f"{self.fdr_max:g} can be shown only for {needed:.0f} or more. conditional has no such limit"
            )
        return f"the features do no better than their knockoffs. {_WHY_NOTHING}, and group_r=0.7 tests them together"


class conditional(NeededFilter, targets=("two", "real"), gives_pvalues=True, conservative=True):
    """A p-value for each feature's adding to all the others, by the distilled conditional randomisation test.

    What a lasso without the feature leaves of the target is set against what the other features cannot predict of that
    feature (Liu et al. 2022). The score is the |z| of that; a feature outside the lasso scores 0 and has p = 1. Unlike
    `knockoff` it can keep a single feature. Covariates stay in the model.

    >>> from clop import data, get_fidx, train
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(200, 50)) + random.normal(size=(200, 1))
    >>> get_fidx(train(conditional("fdr_max=0.01"), data(X, X[:, 7] + random.normal(size=200)))[1]).tolist()
    [7]
    """

    def _measure(self, d: data) -> Scores:
        given = Standardised.of(d, self.name)
        X, seen, z = given.X, given.seen, np.zeros((1, given.X.shape[1]))
        if X.shape[1]:
            unexplained = fit_covariance(X, seen.adjustment.freedom, np.arange(X.shape[1])).times_inverse(X)
            each = ((y, likely_curves(X, given.values, y, seen.adjustment)) for y in given.targets(X).targets)
            z = np.array([distilled_z(X, y, unexplained, curves, seen.adjustment.freedom) for y, curves in each])
        evidence = given.spread_out(np.abs(z).max(axis=0), 0.0)
        pvalues = np.minimum(len(z) * normal_test(evidence), 1)
        return Scores(evidence, given.spread_out(z[0], 0.0) if len(z) == 1 else None, pvalues=pvalues)
