"""`auto` beside ridge, a random forest and FLAML, on the same five folds, each on one thread.

CLOP_DATA=... python benchmarks/auto_accuracy.py [set ...] [--no-flaml]

Classes are scored by the balanced error rate, and a real target by the root mean squared error over its deviation, both
in percent. FLAML gets ten times the seconds that `auto` took on that fold, and is told the measure.
"""

import argparse
import time
import warnings
from contextlib import suppress

import numpy as np
from joblib import Parallel, delayed
from labelled_sets import SET_ASIDE, SETS
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from clop import *

ALPHAS = np.logspace(-2, 5, 15)
PEERS = ("ridge", "balanced ridge", "forest", "FLAML")


def peers(is_real, is_sparse):
    def ridge(**options):
        return make_pipeline(
            StandardScaler(with_mean=not is_sparse), (RidgeCV if is_real else RidgeClassifierCV)(ALPHAS, **options)
        )

    return {
        "ridge": ridge(),
        "balanced ridge": ridge() if is_real else ridge(class_weight="balanced"),
        "forest": (RandomForestRegressor if is_real else RandomForestClassifier)(200, random_state=0),
    }


def balanced_error(X, y, estimator, *others, **more):
    return 1 - balanced_accuracy_score(y, estimator.predict(X)), {}


def by_flaml(X, y, groups, new, seconds, is_real):
    from flaml import AutoML

    task = {"task": "regression", "metric": "rmse"} if is_real else {"task": "classification", "metric": balanced_error}
    folds = {} if groups is None else {"split_type": "group", "groups": groups, "n_splits": min(5, len(set(groups)))}
    search = AutoML()
    search.fit(X, y, time_budget=seconds, n_jobs=1, seed=0, verbose=0, **task, **folds)
    return search.predict(new)


def one_fold(training, held_out, with_flaml):
    """Each model's predictions and seconds."""
    is_real = training.target.kind == "real"
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        trained = train(auto, training)[1]
        seconds = {"auto": time.perf_counter() - start}
        found = {"auto": predict(trained, held_out)}
        numbers, coding = train(chain([one_hot, impute]) if training.columns.levels else impute, training)
        X, new = numbers.X.copy(), test(coding, held_out).X.copy()
        if sparse.issparse(X):
            X, new = (sparse.csr_matrix(own.toarray() if own.shape[1] < 100 else own) for own in (X, new))
        labels, y = (None, training.y) if is_real else np.unique(training.Y, return_inverse=True)
        for name, model in peers(is_real, sparse.issparse(X)).items():
            start = time.perf_counter()
            model.fit(X, y)
            seconds[name], found[name] = time.perf_counter() - start, model.predict(new)
        if with_flaml:
            with suppress(ValueError, AssertionError):  # it refuses a handful of examples
                found["FLAML"] = by_flaml(X, y, training.groups, new, 10 * seconds["auto"], is_real)
    return {name: own if is_real or name == "auto" else labels[own] for name, own in found.items()}, seconds


def errors_of(d, predicted):
    """The score, and each example's part in it."""
    if d.target.kind == "real":
        squares = (predicted - d.y) ** 2 / d.y.var()
        return 100 * squares / np.sqrt(squares.mean()) / len(d)
    return 100 * (predicted != d.Y) / d.rows.sizes[d.rows.codes] / len(d.target.classes)


def one_set(name, with_flaml):
    d = SETS[name]()
    train(auto, d[:: max(1, len(d) // 400)])  # so that no fold pays for imports and compiling
    fold = d.rows.design.folds(min(5, d.rows.design.unit_count), True, (0, 0), "")
    runs = [one_fold(d[fold != k], d[fold == k], with_flaml) for k in range(fold.max() + 1)]
    order = np.argsort(np.argsort(fold, kind="stable"))
    models = [model for model in runs[0][0] if all(model in found for found, _ in runs)]
    errors = {model: errors_of(d, np.concatenate([found[model] for found, _ in runs])[order]) for model in models}
    rival = min(("ridge", "forest"), key=lambda model: errors[model].sum())
    gaps = np.bincount(d.rows.design.unit, errors["auto"] - errors[rival])
    scores = {model: own.sum() for model, own in errors.items()}
    ours, forest = (np.median([seconds[model] for _, seconds in runs]) for model in ("auto", "forest"))
    cells = [name, "{:,} x {:,}".format(*d.shape), str(len(d.target.classes) or "real")]
    cells += [f"{scores[model]:.1f}" if model in scores else "" for model in ("auto", *PEERS)]
    cells += [f"{gaps.sum():+.1f} ± {gaps.std() * len(gaps) ** 0.5:.1f}", f"{ours:.2f}", f"{ours / forest:.1f}"]
    return name, d.target.kind == "real", scores, f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--no-flaml", action="store_true")
    arguments = parser.parse_args()
    heads = ["data", "shape", "classes", "`auto`", *PEERS, "less the better of ridge and forest", "seconds", "forests"]
    print(f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    results, jobs = [], (delayed(one_set)(name, not arguments.no_flaml) for name in arguments.sets)
    for result in Parallel(n_jobs=-1, return_as="generator")(jobs):
        print(result[3], flush=True)
        results.append(result)
    for title, is_aside in (("design", False), ("set aside", True)):
        for kind, is_real in (("classes, without Madelon", False), ("real targets", True)):
            own = [
                s for n, real, s, _ in results if (n in SET_ASIDE) == is_aside and real == is_real and n != "madelon"
            ]
            for peer in PEERS:
                if both := [(one["auto"], one[peer]) for one in own if peer in one]:
                    ours, theirs = np.mean(both, axis=0)
                    print(
                        f"{title}, {kind}, {len(both)} sets: auto {ours:.2f}, {peer} {theirs:.2f}: {ours / theirs:.2f}"
                    )
