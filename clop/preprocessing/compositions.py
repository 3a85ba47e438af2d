"""Transforms for data whose rows matter only up to their totals: sequencing counts, and proportions."""

from dataclasses import replace
from typing import Any

import numpy as np

from clop.core.dataset import data
from clop.core.errors import ClopValueError
from clop.core.fields import Flag, count, flag, number
from clop.numerics.arrays import Array, Matrix, dense, scale_rows, stored, take_columns
from clop.numerics.library_sizes import tmm_factors, typical_library
from clop.preprocessing.base import Transform

_MILLION = 1e6
_FEWER_FIRST = "Drop the rarest features first, for example with Zfilter."


def _totals(d: data, who: str) -> Array:
    if (stored(d.X) < 0).any():
        raise ClopValueError(
            f"{who} needs counts or proportions, but X is negative at {d.first_where(lambda values: values < 0)}; "
            "data that has been logged or scaled needs no such step"
        )
    return np.asarray(d.X.sum(axis=1))


def _shares(X: Matrix, totals: Array) -> Matrix:
    return scale_rows(X, 1 / np.where(totals > 0, totals, 1))


class log_cpm(Transform):
    """Sequencing counts as log2 counts per million, without the genes that are barely seen.

    It is edgeR's `cpm(log=TRUE)` after its TMM factors (Robinson and Oshlack 2010), which correct each library's size
    for a few genes that take up much of it. All is learned from the training rows: the genes that are `kept`, and the
    `reference` library that new ones are compared with. The output is dense.

    >>> from clop import data, train
    >>> train(log_cpm, data([[1000, 0, 3000], [2000, 0, 6000]]))[0].X.round(2).tolist()
    [[17.93, 19.52], [17.93, 19.52]]
    """

    cpm_min: float = number(1, "keep the genes with more counts per million than this ...", 0)
    samples_min: int = count(2, "... in at least this many training examples", 0)
    prior_count: float = number(
        2, "added to the counts of a library of average size, so that 0 has a logarithm", 0, above=True
    )
    tmm: Flag = flag(True, "correct the libraries' sizes by their trimmed means of log ratios")

    def fit(self, d: data) -> dict[str, Any]:
        is_seen = _shares(d.X, _totals(d, self.name)) > self.cpm_min / _MILLION
        kept = np.flatnonzero(np.asarray(is_seen.sum(axis=0)) >= min(self.samples_min, len(d)))
        if not len(kept):
            raise ClopValueError(
                f"log_cpm: no gene has over {self.cpm_min:g} counts per million in {self.samples_min} examples"
            )
        counts = dense(take_columns(d.X, kept), _FEWER_FIRST)
        reference = counts[typical_library(counts)].copy() if self.tmm else None
        factors = tmm_factors(counts, reference)
        usual = float(np.exp(np.log(factors).mean()))
        mean_size = float((counts.sum(axis=1) * factors).mean() / usual)
        return {"kept": kept, "reference": reference, "usual_factor": usual, "mean_size": mean_size or 1.0}

    def apply(self, d: data) -> data:
        learned, _ = self.learned, _totals(d, self.name)
        counts = dense(take_columns(d.X, learned.kept), _FEWER_FIRST)
        sizes = counts.sum(axis=1) * tmm_factors(counts, learned.reference) / learned.usual_factor
        prior = self.prior_count / learned.mean_size
        logs = np.log2((_shares(counts, sizes) + prior) * (_MILLION / (1 + 2 * prior)))
        return d.derive(logs, replace(d.columns.select(learned.kept), levels={}), complete=True)

    def _passed(self) -> Array:
        return self.learned.kept


class clr(Transform):
    """Aitchison's centred log ratio: the log of each share of a row's total, less the row's mean of those logs.

    For proportions or counts of parts of a whole, such as a microbiome's species. A part that training
    never sees stays 0. Shallow samples have more zeros, which no transform can undo: where depth goes with the labels,
    give its logarithm as a covariate. The output is dense.

    >>> from clop import data, train
    >>> train(clr("pseudocount=0"), data([[0.1, 0.9]]))[0].X.round(3).tolist()
    [[-1.099, 1.099]]
    """

    pseudocount: float | None = number(None, "added to every share; [] is half the least training share above 0", 0)

    def fit(self, d: data) -> dict[str, Any]:
        shares = stored(_shares(d.X, _totals(d, self.name)))
        least = float(shares.min(where=shares > 0, initial=1))
        pseudocount = least / 2 if self.pseudocount is None else self.pseudocount
        return {"chosen_pseudocount": pseudocount, "is_seen": np.asarray(d.X.sum(axis=0)) > 0}

    def apply(self, d: data) -> data:
        shares, is_seen = dense(_shares(d.X, _totals(d, self.name)), _FEWER_FIRST), self.learned.is_seen
        shares = np.where(is_seen, shares + self.learned.chosen_pseudocount, 1)
        if not shares.all():
            raise ClopValueError("clr: a share of 0 has no logarithm; leave out pseudocount=0")
        logs = np.log(shares)
        return self._numeric(d, logs - logs.sum(axis=1, keepdims=True) / max(is_seen.sum(), 1) * is_seen)
