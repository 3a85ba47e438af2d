"""P-values for any ranker, from shuffled copies of the features."""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopValueError, ClopWarning
from clop.core.fields import count, jobs_field, seed_field
from clop.core.members import Member, member
from clop.core.observations import Observations
from clop.core.scores import Scores
from clop.core.study import NO_FREEDOM
from clop.filters.base import Filter, untestable
from clop.filters.from_models import MetaSelector, as_ranker
from clop.filters.mean_difference import s2n
from clop.filters.own_slopes import least_pvalues_of_any_test
from clop.filters.probe_counts import ProbeCounts, draw_as_needed
from clop.numerics.arrays import Array
from clop.numerics.fdr import benjamini_hochberg
from clop.numerics.kinds import column_shapes
from clop.numerics.threads import own_threads
from clop.numerics.thresholds import USUAL_FDR


class probe(MetaSelector, streams=True, gives_pvalues=True):
    """P-values and false discovery rates for any ranker, from probes: features with their rows shuffled.

    The scores and the ranking are the ranker's own (its cuts are ignored; these apply). A feature's p-value is
    (1 + probes that score at least as high) / (1 + probes), among the probes of its own kind: as rare, as heavy-tailed,
    and as wide if the ranker cares. `pval_max=0` keeps the features that beat every probe. With groups or covariates,
    features and probes are compared as the design leaves them.

    By default probes are drawn until the best features could show an FDR of 0.01 (0.04 if the ranker is slow on
    this data), or clearly cannot. Once trained it has `probes`, the number that each feature was compared with.

    >>> from clop import data, get_fidx, train
    >>> X, y = np.random.default_rng(0).normal(size=(60, 200)), np.arange(60) % 2
    >>> X[:, 7] += 2 * y
    >>> get_fidx(train(probe(s2n, "fdr_max=0.05"), data(X, y))[1]).tolist()
    [7]
    """

    child: Member = member(s2n, "the ranker")
    p_num: int | None = count(None, "probes in all; [] draws as many as the data needs", 1, 1e12)
    seed: int | None = seed_field()
    n_jobs: int | None = jobs_field()

    def _validate(self) -> None:
        if not self.child.tags.sees_labels:
            raise ClopTypeError(f"probe: {self.child.name} ignores the labels, so there is nothing to test")

    def _measure(self, d: data) -> Scores:
        return as_ranker(self.child)._measure(d)

    def _scores_of(self, d: data) -> Scores:
        if d.provenance.made_from_labels:
            raise untestable(self.name, d.provenance.made_from_labels)
        ranker = as_ranker(self.child)
        # BLAS's threads would go on spinning after the first product, against those that count the probes.
        with own_threads() if not (ranker.tags.multivariate or d.rows.is_plain) else nullcontext():
            return self._probed(ranker, ranker._admit(d))

    def _probed(self, ranker: Filter, d: data) -> Scores:
        if not d.rows.is_plain:
            d.rows.study.require_testable(self.name)
            if d.rows.study.freedom < 1:
                raise ClopValueError(f"probe: {NO_FREEDOM}")
        scores, tested = ranker._scores_of(d), d.columns.width + d.provenance.rejected
        seen = Observations.as_they_are(d) if d.rows.is_plain else Observations.of(d)
        pval, unbeaten = np.ones(d.columns.width), np.zeros(d.columns.width, dtype=bool)
        probes, at_limit = np.zeros(len(pval), dtype=np.int64), np.zeros(len(pval), dtype=bool)
        nulls = self._counts(ranker, seen, scores.evidence if d.rows.is_plain else None, tested)
        if nulls:
            worst = np.argmax([counts.pvalues for counts in nulls], axis=0)
            pval, probes = (
                np.choose(worst, [counts.pvalues for counts in nulls]),
                np.choose(worst, [counts.probes for counts in nulls]),
            )
            at_limit = np.choose(worst, [(counts.exceedances == 0) & counts.may_draw_more for counts in nulls])
            unbeaten = np.all([counts.thresholds > counts.best_probe for counts in nulls], axis=0) & (probes > 0)
        least = least_pvalues_of_any_test(seen)
        pval, unbeaten, at_limit = np.maximum(pval, least), unbeaten & (least <= pval), at_limit & (least <= pval)
        details: dict[str, Any] = {"probes": probes, "unbeaten": unbeaten, "at_limit": at_limit}
        fdr, shuffles = None, nulls[0].null.shuffles if nulls else seen.shuffles
        if np.isfinite(shuffles.available):
            # Correlated features all peak under one arrangement, which is the real one once in so many times.
            details["arrangements"] = 1 + int(shuffles.available) // shuffles.like_the_real_one
            fdr = np.maximum(benjamini_hochberg(pval, tested), 1 / details["arrangements"])
        if self.p_num and self.pval_max == 1 and self.fdr_max >= 1:
            reached = benjamini_hochberg(pval, tested)
            self._warn_if_too_few(at_limit & (reached > USUAL_FDR), probes, reached, f"an FDR of {USUAL_FDR}")
        order = scores.order if ranker.tags.multivariate else None  # that of `balance` belongs to the ranker's cut
        return replace(scores, order=order, pvalues=pval, fdr=fdr, details=details)

    def _counts(self, ranker: Filter, seen: Observations, evidence: Array | None, tested: int) -> list[ProbeCounts]:
        """For each of the ranker's nulls; none if there is nothing to test."""
        if seen.d.constant.all():
            return []
        probing = ranker._probing(seen, evidence)
        if probing.d.constant.all() or not probing.nulls[0].shuffles.available:
            return []
        shapes = column_shapes(probing.d.X, probing.d.has_missing)
        nulls = [ProbeCounts(probing, null, shapes, self.p_num, self.seed or 0, self.n_jobs) for null in probing.nulls]
        if not self.p_num:
            draw_as_needed(nulls, tested)
        for counts in nulls if self.p_num else ():
            counts.spend(self.p_num or 0, tested)
        return nulls

    def _passes_pval_max(self) -> Array:
        return self.learned.unbeaten if self.pval_max == 0 else super()._passes_pval_max()

    def _passing(self) -> Array:
        misses = (self._fdr > self.fdr_max) | ((self._pvalues() > self.pval_max) & (self.pval_max > 0))
        self._warn_if_too_few(self.learned.at_limit & misses, self.learned.probes, self._fdr, "the cut")
        if self.fdr_max * self.learned.get("arrangements", np.inf) < 1:
            warnings.warn(
                f"probe: the labels have only {self.learned.arrangements} arrangements, so no shuffles can show an FDR "
                f"below {1 / self.learned.arrangements:.2g}; for so few examples, use significance or moderated_t",
                ClopWarning,
                stacklevel=2,
            )
        return super()._passing()

    def _warn_if_too_few(self, short: Array, probes: Array, fdr: Array, aim: str) -> None:
        if short.any():
            advice = "raise p_num, or leave it out to draw as many as the data needs" if self.p_num else "raise p_num"
            warnings.warn(
                f"probe: {short.sum()} features beat all their probes, but {aim} is out of reach of so few "
                f"({probes[short].min():,} probes of their kind show an FDR of {fdr[short].max():.2g}); {advice}",
                ClopWarning,
                stacklevel=2,
            )
