"""The other filters."""

import fast_select
import numpy as np
from harness import *
from scipy import stats
from sklearn.feature_selection import f_classif, mutual_info_classif, r_regression

from clop import *
from clop.core.registry import BUILT_IN


def finite(ours, theirs, tolerance=1e-6):
    return close(tolerance)(ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)])


def classical():
    d = dataset("Dexter")
    X, y = arrays(d)
    X = X.astype(int)
    ours, peer = (
        lambda: get_w(fit(mutual_information(bins=np.inf), d)),
        lambda: mutual_info_classif(X, y, discrete_features=True),
    )
    race(
        "mutual_information",
        "Dexter",
        "mutual_info_classif",
        ours,
        lambda: peer() / np.log(2),
        close(),
        100,
        slow_peer=True,
    )
    for name in ("Dexter", "Arcene", "ALLAML", "Khan"):
        d = dataset(name)
        (X, y), full = arrays(d), dense(d)
        race("Ftest", name, "f_classif", lambda: get_w(fit(Ftest(f_max=100), d)), lambda: f_classif(X, y)[0], finite, 2)
        if name == "Khan":
            continue
        race(
            "Pearson",
            name,
            "r_regression",
            lambda: fit(Pearson(f_max=100), d).w,
            lambda: r_regression(X, y),
            close(),
            2,
        )
        rho = lambda: stats.spearmanrho(full, y[:, None], axis=0).statistic
        race("Spearman", name, "scipy spearmanrho", lambda: fit(Spearman(f_max=100), d).w, rho, finite, 2)
        u_test = lambda: stats.mannwhitneyu(full[y > 0], full[y < 0], method="asymptotic").pvalue
        race(
            "aucfs",
            name,
            "scipy mannwhitneyu",
            lambda: get_pval(fit(aucfs(f_max=100, null="table"), d)),
            u_test,
            finite,
            2,
        )


def discretised(name, width):
    d = dataset(name)
    X = dense(d)[:, ~d.constant][:, :width]
    codes = (X > np.quantile(X, 1 / 3, axis=0)).astype(int) + (X > np.quantile(X, 2 / 3, axis=0))
    return codes, d.rows.codes


def multivariate():
    for name, width in (("Colon", 2000), ("Madelon", 500), ("Arcene", 3000), ("lung", 325)):
        X, y = discretised(name, width)
        d, label = data(X, y), f"{name}, {width} features in 3 levels"
        peer = lambda: fast_select.mRMR(30, backend="cpu").fit(X, y).top_features_
        race("mrmr, 30 picks", label, "fast-select", lambda: get_fidx(fit(mrmr(f_max=30), d)), peer, overlapping(1), 2)
        peer = lambda: fast_select.CFS(backend="cpu").fit(X, y).selected_indices_
        race("cfs", label, "fast-select", lambda: get_fidx(fit(cfs, d)), peer, overlapping(1), 2)
    for name in ("Dexter", "PCMAC"):  # sparse, which the peer must make dense
        d = dataset(name)
        X, y, peer = dense(d), d.rows.codes, fast_select.MultiSURF(discrete_limit=2, backend="cpu")
        ours, theirs = lambda: get_w(fit(multisurf, d)), lambda: peer.fit(X, y).feature_importances_
        race("multisurf", name, "fast-select", ours, theirs, close(1e-3), 2, slow_peer=True)


def against_s2n():
    heading("Univariate filters, in multiples of the time of s2n", ("filter", "Dexter", "Arcene"))
    sets = dataset("Dexter"), dataset("Arcene")
    units = [timed(lambda: fit(s2n(f_max=100), d))[0] for d in sets]
    for name, cls in sorted(BUILT_IN.items(), key=lambda item: item[0].lower()):
        if issubclass(cls, Filter) and not cls.tags.multivariate:
            row(
                name,
                *(
                    f"{timed(lambda: fit(cls(f_max=100), d))[0] / unit:.1f}"
                    for d, unit in zip(sets, units, strict=True)
                ),
            )


def main():
    heading("Filters")
    classical()
    multivariate()
    against_s2n()
