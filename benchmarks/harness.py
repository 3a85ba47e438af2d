"""Timing one of ours beside a peer: same process, same threads, answers checked."""

import os
import statistics
import time
import warnings
from functools import cache
from pathlib import Path

import numba  # noqa: F401  # once it is loaded, small problems use compiled loops too, as in any long run
import numpy as np
from scipy import sparse

import clop

BUDGET = 0.5  # seconds of repeats for each side, after one call to warm up
challenge = cache(clop.load_challenge)


def timed(job, warm_up=True):
    """The median time and the result. A job that takes longer than the budget is run once more after its warm-up."""
    time.sleep(0.15)  # the other side's threads stop spinning
    times = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if warm_up:
            job()
        while sum(times) < BUDGET and len(times) < 40:
            start = time.perf_counter()
            result = job()
            times.append(time.perf_counter() - start)
    return statistics.median(times), result


def seconds(value):
    return f"{value * 1e3:.3g} ms" if value < 1 else f"{value:.3g} s"


def heading(title, columns=("job", "data", "peer", "peer's time", "ours", "ratio", "target")):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def race(job, name, peer_name, ours, peer, agree, target, slow_peer=False):
    """Print one row; `agree(our result, the peer's)` must hold."""
    (our_time, our_result), (peer_time, peer_result) = timed(ours), timed(peer, warm_up=not slow_peer)
    if max(our_time, peer_time) < BUDGET / 4:  # a shared machine's speed drifts, so each side gets a second turn
        our_time, peer_time = min(our_time, timed(ours)[0]), min(peer_time, timed(peer)[0])
    if not agree(our_result, peer_result):
        raise AssertionError(f"{job} on {name}: the answers differ")
    ratio = peer_time / our_time
    verdict = "" if target is None else f"{target:.2g}x".replace("1e+02", "100") + " **missed**" * (ratio < target)
    row(
        job,
        name,
        peer_name,
        seconds(peer_time),
        seconds(our_time),
        f"{ratio:,.0f}x" if ratio > 99 else f"{ratio:.3g}x",
        verdict,
    )
    return ratio


def close(tolerance=1e-6):
    return lambda a, b: np.allclose(np.ravel(a), np.ravel(b), rtol=tolerance, atol=tolerance)


def mostly(share):
    return lambda a, b: np.mean(np.ravel(a) == np.ravel(b)) >= share


def overlapping(share):
    return lambda a, b: len({*a} & {*b}) >= share * max(len(a), len(b))


def arrays(d):
    """What a scikit-learn user would hold: a matrix of their own, and labels."""
    return (sparse.csr_matrix(d.X, copy=True) if sparse.issparse(d.X) else np.array(d.X, order="C")), np.array(d.y)


def dense(d):
    return d.X.toarray() if sparse.issparse(d.X) else np.array(d.X)


def fit(model, d):
    """From the user's arrays: `data` copies and checks them anew each time."""
    return clop.train(model, anew(d))[1]


def anew(d):
    return clop.data(d.X, d.Y, categorical=d.columns.categorical if d.columns.levels else None)


def folds_of(model, d):
    return [(split.training, split.held_out) for split in model._splits(d)]


def files():
    return Path(os.environ["CLOP_DATA"], "files")


@cache
def dataset(name):
    if name in ("Dexter", "Arcene", "Dorothea", "Madelon"):
        return challenge(name.lower()).train
    if name == "Golub":
        folder = files() / "golub"
        options = {"features_in": "rows", "index": 1, "drop": ["call", "Gene Description"]}
        return clop.load_data(folder / "data_set_ALL_AML_train.csv", labels=folder / "actual.csv", **options)
    if name == "Khan":
        return clop.load_data(files() / "khan_srbct_noheader.csv", -1)
    file = {"Colon": "Colon.arff", "heart": "heart_scale", "lung": "lung_small.mat", "vote": "vote.arff"}
    d = clop.load_data(files() / file.get(name, f"{name}.mat"))
    return clop.data(sparse.csr_array(d.X), d.Y) if name == "PCMAC" else d


def shapes(job, count, rows, widths, most_cells=np.inf):
    """Shapes that nothing was tuned to: log-uniform in these ranges, from the seed in SHAPES."""
    random = np.random.default_rng([int(os.environ.get("SHAPES", 0)), *job.encode()])
    drawn = np.exp(random.uniform(*np.log([rows, widths]).T, size=(100 * count, 2))).astype(int)
    return sorted(map(tuple, drawn[drawn.prod(axis=1) <= most_cells][:count].tolist()))


def summary(job, ratios, target):
    mean = statistics.geometric_mean(ratios)
    spread = f"geometric mean of {len(ratios)}, from {min(ratios):.2g}x to {max(ratios):.3g}x"
    row(f"**{job}**", spread, "", "", "", f"**{mean:.3g}x**", f"{target:g}x" + " **missed**" * (mean < target))


def synthetic_genes(rows, width, classes=2, seed=0):
    """Normal features with unlike means and deviations and five common factors. A fiftieth differ between classes."""
    random, y = np.random.default_rng(seed), np.arange(rows) % classes
    X = random.normal(size=(rows, width)) + random.normal(size=(rows, 5)) @ random.normal(size=(5, width)) / 5
    X[:, ::50] += random.normal(size=(classes, len(X[0, ::50])))[y] / 2
    return clop.data(X * random.uniform(0.3, 1, width) + random.normal(2, 1, width), y)


def synthetic(rows, width, seed=0, noise=0.05):
    """Two classes of two Gaussian clusters each, a few labels flipped."""
    from sklearn.datasets import make_classification

    useful = min(width // 2, 30)
    X, y = make_classification(rows, width, n_informative=useful, flip_y=noise, random_state=seed)
    return clop.data((X - X.mean(axis=0)) / X.std(axis=0), y)


def synthetic_text(rows, width, per_row=60, seed=0):
    """Unit rows of word weights with Zipf frequencies, labelled by a noisy linear rule."""
    random = np.random.default_rng(seed)
    words = (width ** random.random((rows, per_row))).astype(np.int32) - 1
    X = sparse.csr_array((np.log(2.0 + words).ravel(), words.ravel(), np.arange(rows + 1) * per_row), (rows, width))
    X = clop.train(clop.normalize, clop.data(X))[0].X
    signal = X @ random.normal(size=width)
    return clop.data(X, signal - np.median(signal) + 0.3 * signal.std() * random.normal(size=rows) > 0)
