"""Grids, and more workers."""

from harness import *
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from clop import *

SIZES, SHRINKAGES = [30, 100, 300, 1000, 2000, 4000], [0.05, 0.1, 0.5, 1, 5]


def main():
    heading("Model selection")
    grid = param(chain([s2n, normalize, svc]), {"f_max": SIZES, "shrinkage": SHRINKAGES})
    theirs = {"selectkbest__k": SIZES, "linearsvc__C": [1 / (2 * s) for s in SHRINKAGES]}
    for name in ("Dexter", "Arcene", "ALLAML"):
        d = dataset(name)
        X, y = arrays(d)
        folds = StratifiedKFold(10, shuffle=True, random_state=0)
        peer = GridSearchCV(
            make_pipeline(SelectKBest(), Normalizer(), LinearSVC()), theirs, scoring="balanced_accuracy", cv=folds
        )
        ours = lambda: fit(gridsel(grid, folds=10), d).best_score
        race(
            "30 candidates, 10 folds",
            name,
            "GridSearchCV",
            ours,
            lambda: 1 - peer.fit(X, y).best_score_,
            close(0.05),
            10,
            slow_peer=True,
        )
    d = concat([challenge("dexter").train, challenge("dexter").valid])
    nested = cv(gridsel(grid, folds=10), folds=10, repeats=2, store_all=False)
    with threadpool_limits(1):  # one core for each worker
        run = lambda jobs: ber(train(nested.replace(n_jobs=jobs), d)[0])
        race(
            "nested grid, two workers",
            "Dexter",
            "one worker",
            lambda: run(2),
            lambda: run(1),
            close(1e-12),
            1.6,
            slow_peer=True,
        )
