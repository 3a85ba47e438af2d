"""svc at every size."""

import numpy as np
from harness import *
from sklearn.svm import SVC, LinearSVC

from clop import *

TOL = svc().tol


def standardised(name, features=None):
    d = dataset(name)
    return train(standardize, d if features is None else d[:, features])[0]


def beside_libsvm():
    """`time_headline.py` has the faster peer."""
    heading("Gaussian svc, hinge loss")
    for rows, width in shapes("libsvm", 5, (300, 10_000), (10, 1000), 1e6):
        d = synthetic(rows, width)
        (X, y), model, peer = arrays(d), svc(degree=0, gamma=1 / width, shrinkage=0, C=1), SVC(gamma=1 / width, tol=TOL)
        ours, theirs = lambda: test(fit(model, d), X[:500]).X, lambda: peer.fit(X, y).decision_function(X[:500])
        race("svc", f"synthetic {rows:,} x {width}", "SVC at our tol", ours, theirs, close(1e-4), 2, slow_peer=True)


def squared_hinge():
    """The peers have no squared hinge, but it is their hard margin on a precomputed K + shrinkage I."""
    heading("Gaussian svc, squared hinge")
    for name, d, gamma in (
        ("Madelon", standardised("Madelon"), 1 / 500),
        ("synthetic 6,000 x 20", synthetic(6000, 20), 0.05),
    ):
        (X, y), model = arrays(d), svc(degree=0, gamma=gamma, shrinkage=0.5)

        def peer():
            from sklearn.metrics.pairwise import rbf_kernel

            K = rbf_kernel(X, gamma=gamma)
            K.flat[:: len(K) + 1] += 0.5
            return SVC(kernel="precomputed", C=1e10, tol=TOL).fit(K, y).decision_function(rbf_kernel(X[:500], X, gamma))

        race("fit", name, "libsvm, precomputed", lambda: test(fit(model, d), X[:500]).X, peer, close(1e-4), 1)


def linear():
    heading("Linear svc")
    problems = [
        ("Dexter", train(normalize, dataset("Dexter"))[0]),
        ("PCMAC", train(normalize, dataset("PCMAC"))[0]),
        ("Madelon", standardised("Madelon")),
        ("synthetic 50,000 x 50", synthetic(50_000, 50)),
        ("synthetic text 20,000 x 50,000", synthetic_text(20_000, 50_000)),
    ]
    for name, d in problems:
        X, y = arrays(d)
        for loss_name, model in (
            ("squared_hinge", svc(shrinkage=0.5)),
            ("hinge", svc(shrinkage=0, C=1)),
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
    beside_libsvm()
    squared_hinge()
    linear()
