"""Shuffles with covariates, and rank tests of many cells."""

import anndata
import numpy as np
import pandas as pd
from harness import *
from illico import asymptotic_wilcoxon
from nilearn.mass_univariate import permuted_ols

from clop import *

SHUFFLES = 1000


def with_covariates(name, d):
    X, y = arrays(d)
    X, covariates = X[:, np.ptp(X, axis=0) > 0], np.random.default_rng(0).normal(size=(len(y), 2)) + 0.3 * y[:, None]

    def ours():
        trained = train(probe(Ttest, p_num=SHUFFLES * X.shape[1]), data(X, y, covariates=covariates))[1]
        return get_w(trained), get_pval(trained)

    race(
        f"{SHUFFLES:,} shuffles, 2 covariates",
        f"{name}, {len(X)} x {X.shape[1]:,}",
        "nilearn permuted_ols",
        ours,
        lambda: permuted_ols(y[:, None], X, covariates, n_perm=SHUFFLES, random_state=0, verbose=0),
        lambda ours, theirs: close(1e-4)(ours[0], np.abs(theirs["t"])),  # its p-values are family-wise
        5,
    )


def synthetic_cells(cells, genes, classes):
    """Counts, a tenth of them not 0. Each class has ten markers."""
    random, means = np.random.default_rng(0), np.geomspace(0.005, 0.6, genes)
    y, marked = np.sort(random.integers(classes, size=cells)), random.permutation(genes) // 10
    parts = (random.poisson(means * (1 + 2 * (marked == k)), ((y == k).sum(), genes)) for k in range(classes))
    order = random.permutation(cells)
    return sparse.vstack([sparse.csr_matrix(part, dtype=np.float32) for part in parts], "csr")[order], y[order]


def markers(cells, genes, classes):
    X, y = synthetic_cells(cells, genes, classes)
    table = anndata.AnnData(X, pd.DataFrame({"kind": y.astype(str)}, index=np.arange(cells).astype(str)))

    def peer():
        found = asymptotic_wilcoxon(table, False, "kind", n_threads=os.cpu_count())
        return np.minimum(classes * found["p_value"].to_numpy().reshape(classes, -1).min(axis=0), 1)

    assert close()(get_pval(train(aucfs("null=table"), data(X, y))[1]), peer())
    for model in (aucfs(), aucfs("null=table")):
        race(
            f"`{model!r}` with p-values",
            f"synthetic counts, {cells:,} x {genes:,}, {classes} classes",
            "illico",
            lambda: get_pval(train(model, data(X, y))[1]),
            peer,
            lambda ours, theirs: mostly(0.98)(ours < 1e-4, theirs < 1e-4),  # its table is off for rare genes
            1,
        )


def main():
    heading("Studies")
    with_covariates("synthetic", synthetic(102, 5966))
    for name in ("ALLAML", "Madelon"):
        with_covariates(name, dataset(name))
    markers(20_000, 5000, 20)
    markers(3000, 12_000, 8)
