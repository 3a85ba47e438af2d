"""svc at every size."""

import numpy as np
from harness import *
from sklearn.svm import SVC, LinearSVC
from sklearnex.svm import SVC as IntelSVC

from clop import *

PEER_GAP = 1e-3


def standardised(name, features=None):
    d = dataset(name)
    return train(standardize, d if features is None else d[:, features])[0]


def kernel_problems():
    unit = lambda d: train(normalize, d)[0]
    yield "Dexter, sparse", unit(dataset("Dexter")), 1, 10
    yield "PCMAC, sparse", unit(dataset("PCMAC")), 1, 1
    yield "Madelon", standardised("Madelon"), 1 / 500, 1
    yield "synthetic", synthetic(300, 10), 0.1, 1
    yield "synthetic", synthetic(1000, 5000), 1 / 5000, 10
    yield "synthetic", synthetic(6000, 20), 0.05, 1
    yield "synthetic", synthetic(6000, 20, seed=1), 0.05, 100
    yield "synthetic", synthetic(6000, 2000), 1 / 2000, 1
    yield "synthetic", synthetic(12_000, 100), 0.01, 10
    yield "synthetic text, sparse", synthetic_text(8000, 5000), 1, 1
    yield "synthetic", synthetic(30_000, 20), 0.05, 1
    yield "synthetic", synthetic(50_000, 10), 0.1, 0.3


def product_rate():
    A = np.random.default_rng(0).random((3000, 3000), dtype=np.float32)
    return 2 * 3000**3 / timed(lambda: A @ A.T.copy())[0]


def kernels():
    heading(
        "Gaussian svc, hinge loss",
        (
            "data",
            "C",
            "libsvm",
            "intelex",
            "ours",
            "at default tol",
            "vs libsvm",
            "vs intelex",
            "prediction vs libsvm",
            "vs intelex",
            "share of GEMM",
        ),
    )
    rate, ratios = product_rate(), []
    for name, d, gamma, C in kernel_problems():
        (X, y), some = arrays(d), d[:2000]
        new, model = arrays(some)[0], svc(degree=0, gamma=gamma, shrinkage=0, C=C)
        own, trained = timed(lambda: fit(model.replace(tol=PEER_GAP), d))
        tight = timed(lambda: fit(model, d), warm_up=False)[0]
        predicting, ours = timed(lambda: test(trained, some).X)
        fits, predictions = [], []
        for peer in (SVC, IntelSVC):
            taken, theirs = timed(
                lambda: peer(C=C, gamma=gamma, tol=PEER_GAP, cache_size=1000).fit(X, y), warm_up=len(d) < 3000
            )
            spent, decisions = timed(lambda: theirs.decision_function(new), warm_up=peer is IntelSVC)
            assert close(0.02)(ours, decisions), f"{name}: the decision values differ"
            fits.append(taken)
            predictions.append(spent / predicting)
        ratios.append([taken / own for taken in fits] + predictions)
        # The least that any method must compute: every example against every support vector, each pair once.
        vectors = len(trained.support)
        least = 2 * d.shape[1] * vectors * (len(d) - vectors / 2)
        share = f"{least / rate / own:.0%}" if own > 0.1 and not sparse.issparse(X) else ""
        row(
            f"{name}, {len(d):,} x {d.shape[1]:,}",
            C,
            *map(seconds, (*fits, own, tight)),
            *(f"{r:.3g}x" for r in ratios[-1]),
            share,
        )
    row("geometric mean", "", "", "", "", "", *(f"{r:.3g}x" for r in np.exp(np.log(ratios).mean(axis=0))), "")
    print(f"\nThe machine's single-precision matrix product runs at {rate / 1e9:.0f} GFLOP/s.")


def squared_hinge():
    """The peers have no squared hinge, but it is their hard margin on a precomputed K + shrinkage I."""
    heading("Gaussian svc, squared hinge")
    for name, d, gamma in (
        ("Madelon", standardised("Madelon"), 1 / 500),
        ("synthetic 6,000 x 20", synthetic(6000, 20), 0.05),
    ):
        (X, y), model = arrays(d), svc(degree=0, gamma=gamma, shrinkage=0.5, tol=PEER_GAP)

        def peer():
            from sklearn.metrics.pairwise import rbf_kernel

            K = rbf_kernel(X, gamma=gamma)
            K.flat[:: len(K) + 1] += 0.5
            return SVC(kernel="precomputed", C=1e10, tol=PEER_GAP).fit(K, y).intercept_

        race("fit", name, "libsvm, precomputed", lambda: fit(model, d).b0, peer, close(0.01), 1)


def linear():
    heading("Linear svc")
    problems = [
        ("Dexter", train(normalize, dataset("Dexter"))[0]),
        ("PCMAC", train(normalize, dataset("PCMAC"))[0]),
        ("Madelon", standardised("Madelon")),
        ("synthetic 50,000 x 50", synthetic(50_000, 50)),
        ("synthetic text 20,000 x 50,000", synthetic_text(20_000, 50_000)),
        ("synthetic text 200,000 x 100,000", synthetic_text(200_000, 100_000)),
    ]
    for name, d in problems:
        X, y = arrays(d)
        for loss_name, model in (
            ("squared_hinge", svc(shrinkage=0.5, tol=PEER_GAP)),
            ("hinge", svc(shrinkage=0, C=1, tol=PEER_GAP)),
        ):

            def no_worse(ours, theirs):
                """The peer penalises its bias and may stop early, so the answers are compared by the objective."""
                power = 1 + (loss_name == "squared_hinge")
                a, b = (
                    w @ w / 2 + (np.maximum(1 - y * (X @ w + b0), 0) ** power).sum()
                    for w, b0 in ((ours.W, ours.b0), (theirs.coef_[0], theirs.intercept_[0]))
                )
                return a <= b * (1 + 1e-3)

            race(
                loss_name.replace("_", " "),
                name,
                "LinearSVC",
                lambda: fit(model, d),
                lambda: LinearSVC(loss=loss_name).fit(X, y),
                no_worse,
                1,
                slow_peer=len(d) > 10_000,
            )


def main():
    kernels()
    squared_hinge()
    linear()
