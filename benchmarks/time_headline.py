"""The README's jobs, like for like: from the user's arrays to the answer, at our defaults, checked value by value.

JOBS names some of them, as in JOBS="tests rfe". SHAPES seeds the synthetic shapes.
"""

import fast_select
import numpy as np
from harness import *
from scipy import stats
from sklearn.feature_selection import RFE, SelectKBest, f_classif
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearnex.svm import SVC as IntelSVC

from clop import *

OUR_TOL = svc().tol


def real(*names):
    return [(name, dataset(name)) for name in names]


def drawn(make, label, *ranges, **options):
    return [(f"{label}, {m:,} x {n:,}", make(m, n, **options)) for m, n in shapes(label, *ranges)]


def word_counts(rows, width):
    d = synthetic_text(rows, width)
    return data((8 * d.X).ceil(), d.Y)


def standardised(sets):
    return [(name, train(standardize, d)[0]) for name, d in sets]


def race_pvalues(name, d, null, agree, target):
    (X, y), model = arrays(d), (Ttest if d.target.kind == "two" else Ftest)(null=null)
    ours, peer = lambda: get_pval(train(model, data(X, y))[1]), lambda: f_classif(X, y)[1]
    return race(f"`{model!r}`", name, "f_classif", ours, peer, agree, target)


def same_pvalues(share):
    return lambda ours, theirs: np.isclose(ours, np.nan_to_num(theirs, nan=1), 1e-6, 0).mean() >= share


def tests():
    """About one normal feature in 500 looks skewed, and gets its permutation tail."""
    sets = drawn(synthetic_genes, "synthetic", 4, (30, 1000), (1000, 40_000), 1e7)
    for name, d in sets + drawn(synthetic_genes, "synthetic, 4 classes", 2, (40, 500), (1000, 40_000), classes=4):
        yield race_pvalues(name, d, "auto", same_pvalues(0.995), 1.5)


def tables():
    """Counts and spectra call for tails, so here we are asked for the table alone, which is what the peer gives."""
    sets = real("Arcene", "Madelon", "Khan", "Dexter", "PCMAC", "Dorothea")
    for name, d in sets + drawn(word_counts, "synthetic text", 3, (500, 20_000), (5000, 100_000)):
        yield race_pvalues(name, d, "table", same_pvalues(1), 1.5)


def as_shuffles_give(d):
    """The peer's table is what we mend, so some of the mended p-values are held against plain shuffles."""

    def agree(ours, theirs):
        some = np.flatnonzero(~np.isclose(ours, theirs, 1e-6, 0) & (ours > 0.002) & (ours < 1))
        some, y = some[:: len(some) // 15 + 1], d.y
        orders = np.random.default_rng(1).permuted(np.tile(np.arange(len(y)), (20_000, 1)), axis=1)
        F = lambda values: stats.f_oneway(*(values[..., y == k] for k in np.unique(y)), axis=-1).statistic
        true = [np.mean(F(x[orders]) >= F(x) * (1 - 1e-9)) for x in dense(d[:, some]).T]
        return len(some) >= 3 and np.abs(np.log(ours[some] / true)).max() < np.log(2)

    return agree


def tails():
    sets = drawn(synthetic_genes, "synthetic, log-normal", 3, (40, 400), (2000, 20_000), classes=4)
    for name, d in [(name, data(np.exp(d.X), d.Y)) for name, d in sets] + real("Khan"):
        yield race_pvalues(name, d, "auto", as_shuffles_give(d), 0.2)


def two_class_tails():
    for name, d in real("Dexter", "Arcene", "Colon"):
        yield race_pvalues(name, d, "auto", as_shuffles_give(d), 0.2)


def signal_to_noise(X, y):
    """For the peer; it takes about as long as f_classif."""
    moments = lambda part: mean_variance_axis(part, 0) if sparse.issparse(part) else (part.mean(0), part.var(0))
    (a, a_variance), (b, b_variance) = moments(X[y > 0]), moments(X[y <= 0])
    return np.nan_to_num(2 * np.abs(a - b) / (np.sqrt(a_variance) + np.sqrt(b_variance)))


def chain_by_libsvm(X, y, new, f_max, shrinkage):
    """LinearSVC penalises its bias and stops early. The squared hinge is libsvm's hard margin on K + shrinkage I."""
    kept = np.argsort(-signal_to_noise(X, y).astype(np.float32), kind="stable")[:f_max]
    X, new = (sparse.csr_array(Normalizer().transform(part[:, kept])).toarray() for part in (X, new))
    machine = SVC(kernel="precomputed", C=1e10, tol=1e-7).fit(X @ X.T + shrinkage * np.eye(len(y)), y)
    return machine.decision_function(new @ X.T)


def baseline():
    model = chain([s2n("f_max=300"), normalize, svc("shrinkage=0.5")])
    peer = make_pipeline(SelectKBest(signal_to_noise, k=300), Normalizer(), LinearSVC())
    sets = real("Dexter", "PCMAC", "Dorothea") + drawn(word_counts, "synthetic text", 4, (300, 6000), (5000, 60_000))
    for name, d in sets:
        (X, y), new = arrays(d), arrays(d[::2])[0]
        # Of features that tie at the cut we keep the first, and the peer the last.
        right, theirs_right = (chain_by_libsvm(X[:, ::way], y, new[:, ::way], 300, 0.5) for way in (1, -1))
        yield race(
            "the baseline chain",
            name,
            "SelectKBest, Normalizer, LinearSVC",
            lambda: test(train(model, data(X, y))[1], new).X,
            lambda: peer.fit(X, y).decision_function(new),
            lambda ours, theirs: close(1e-4)(ours, right) and np.median(np.abs(theirs - theirs_right)) < 0.05,
            2,
        )


def gaussian():
    sets = standardised(real("Madelon", "heart")) + [(name, train(normalize, d)[0]) for name, d in real("PCMAC")]
    sets += drawn(synthetic, "synthetic", 8, (300, 20_000), (10, 1000), 3e6)
    for place, (name, d) in enumerate(sets):
        (X, y), new, C = arrays(d), arrays(d[:500])[0], (1, 10)[place % 2]
        gamma = 1 if sparse.issparse(X) else 1 / X.shape[1]
        yield race(
            f"Gaussian `svc`, C={C}",
            name,
            "scikit-learn-intelex at our tol",
            lambda: test(train(svc(degree=0, gamma=gamma, shrinkage=0, C=C), data(X, y))[1], new).X,
            lambda: IntelSVC(C=C, gamma=gamma, tol=OUR_TOL, cache_size=1000).fit(X, y).decision_function(new),
            close(1e-3),
            3,
        )


def relief():
    sets = real("Colon", "Khan", "ALLAML") + drawn(synthetic_genes, "synthetic", 5, (60, 2000), (100, 10_000), 2e6)
    for name, d in sets:
        X, y = arrays(d)
        for model, peer in (
            (relieff(), fast_select.ReliefF(n_neighbors=10, discrete_limit=2, backend="cpu")),
            (multisurf(), fast_select.MultiSURF(discrete_limit=2, backend="cpu")),
        ):
            # Its distances are single precision, so a few neighbours differ.
            agree = lambda ours, theirs: np.abs(ours - theirs).max() < 0.02 * np.abs(ours).max()
            ours, theirs = lambda: get_w(train(model, data(X, y))[1]), lambda: peer.fit(X, y).feature_importances_
            yield race(f"`{model.name}`", name, "fast-select", ours, theirs, agree, 2)


def grid():
    sizes, shrinkages = [30, 100, 300, 1000], [0.05, 0.1, 0.5, 1, 5]
    model = gridsel(param(chain([s2n, normalize, svc]), {"f_max": sizes, "shrinkage": shrinkages}))
    sets = real("Dexter", "ALLAML", "Colon") + drawn(synthetic_genes, "synthetic", 3, (50, 500), (1000, 10_000))
    for name, d in sets + drawn(word_counts, "synthetic text", 1, (300, 2000), (5000, 60_000)):
        (X, y), folds = arrays(d), folds_of(model, d)
        peer = GridSearchCV(
            make_pipeline(SelectKBest(signal_to_noise), Normalizer(), LinearSVC()),
            {"selectkbest__k": sizes, "linearsvc__C": [1 / (2 * shrinkage) for shrinkage in shrinkages]},
            scoring="balanced_accuracy",
            cv=folds,
        )

        def error(*settings):
            guesses = ((y[new], np.sign(chain_by_libsvm(X[a], y[a], X[new], *settings))) for a, new in folds)
            return 1 - np.mean([balanced_accuracy_score(*both) for both in guesses])

        right = [error(size, shrinkage) for shrinkage in shrinkages for size in sizes]
        yield race(
            "20 candidates, 5 folds",
            name,
            "GridSearchCV",
            lambda: train(model, data(X, y))[1].scores,
            lambda: 1 - peer.fit(X, y).cv_results_["mean_test_score"],
            lambda ours, theirs: close(0.005)(ours, right) and np.abs(theirs - right).mean() < np.mean(right) / 3,
            10,
            slow_peer=True,
        )


def rfe():
    """One feature at a time, down to one."""
    distinct = [(name, d[:, np.sort(np.unique(d.X, return_index=True, axis=1)[1])]) for name, d in real("Colon")]
    for name, d in standardised(distinct + drawn(synthetic_genes, "synthetic", 4, (40, 200), (300, 3000), 2e5)):
        X, y = arrays(d)
        peer = RFE(SVC(kernel="linear", tol=OUR_TOL), n_features_to_select=1)

        def agree(ours, theirs):
            """One near tie changes all later rounds, so rounds of ours are replayed: is the least weight dropped?"""
            weights = lambda count: np.abs(SVC(kernel="linear", tol=1e-9).fit(X[:, ours[:count]], y).coef_[0])
            begin_alike = np.array_equal(ours[-10:], np.argsort(theirs.ranking_)[-10:])
            return begin_alike and all(
                (w := weights(count))[-1] <= w.min() + 1e-4 * w.max() for count in range(2, len(ours), 7)
            )

        ours = lambda: get_fidx(train(xrfe(svc(shrinkage=0, C=1), div2=0), data(X, y))[1])
        yield race("`xrfe`", name, "RFE(SVC) at our tol", ours, lambda: peer.fit(X, y), agree, 30, slow_peer=True)


JOBS = {
    tests: 1.5,
    tables: 1.5,
    tails: 0.2,
    two_class_tails: 0.2,
    baseline: 2,
    gaussian: 3,
    relief: 2,
    grid: 10,
    rfe: 30,
}


def main():
    heading("Like for like")
    for job, target in JOBS.items():
        if job.__name__ in os.environ.get("JOBS", job.__name__).split():
            with np.errstate(all="ignore"):
                summary(job.__name__, list(job()), target)
