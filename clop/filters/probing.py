"""P-values for any ranker, from shuffled copies of the features."""

import warnings
from dataclasses import replace

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopTypeError, ClopWarning
from clop.core.fields import count, jobs_field, seed_field
from clop.core.members import Member, member
from clop.core.scores import Scores
from clop.filters.base import untestable
from clop.filters.from_models import MetaSelector, as_ranker
from clop.filters.mean_difference import s2n
from clop.filters.probe_counts import ProbeCounts
from clop.numerics.arrays import Array
from clop.numerics.fdr import benjamini_hochberg
from clop.numerics.kinds import column_shapes
from clop.numerics.thresholds import USUAL_FDR


class probe(MetaSelector, streams=True, gives_pvalues=True):
    """P-values and false discovery rates for any ranker, from probes: features with their rows shuffled.

    The scores and the ranking are the ranker's own (its cuts are ignored; these apply). A feature's p-value is
    (1 + probes that score at least as high) / (1 + probes), among the probes of its own kind: as rare, as heavy-tailed,
    and as wide if the ranker cares. `pval_max=0` keeps the features that beat every probe.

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
        d = ranker._admit(d)
        scores, shapes = ranker._scores_of(d), column_shapes(d.X, d.has_missing)
        pval, unbeaten = 1.0 * d.constant, ~d.constant
        probes, at_limit = np.zeros(len(pval), dtype=np.int64), np.zeros(len(pval), dtype=bool)
        for null in [] if d.constant.all() else ranker._nulls(d):
            counts = ProbeCounts(d, null, shapes, scores.evidence, self.p_num, self.seed or 0, self.n_jobs)
            own = (1 + counts.exceedances) / (1 + counts.probes)
            worse = own > pval
            pval[worse], probes[worse] = own[worse], counts.probes[worse]
            at_limit[worse] = counts.exceedances[worse] == 0
            unbeaten &= counts.thresholds > counts.best_probe
        if self.p_num and self.pval_max == 1 and self.fdr_max >= 1:
            fdr = benjamini_hochberg(pval, len(pval) + d.provenance.rejected)
            self._warn_if_too_few(at_limit & (fdr > USUAL_FDR), probes, fdr, f"an FDR of {USUAL_FDR}")
        order = scores.order if ranker.tags.multivariate else None  # that of `balance` belongs to the ranker's cut
        details = {"probes": probes, "unbeaten": unbeaten, "at_limit": at_limit}
        return replace(scores, order=order, pvalues=pval, fdr=None, details=details)

    def _passes_pval_max(self) -> Array:
        return self.learned.unbeaten if self.pval_max == 0 else super()._passes_pval_max()

    def _passing(self) -> Array:
        misses = (self._fdr > self.fdr_max) | ((self._pvalues() > self.pval_max) & (self.pval_max > 0))
        self._warn_if_too_few(self.learned.at_limit & misses, self.learned.probes, self._fdr, "the cut")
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
