"""Paths and knockoffs beside their peers. adelie needs numpy 1, so ADELIE_PYTHON names a Python that has it."""

import os
import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from harness import dataset, heading, row, seconds, timed
from needed_features import LEVEL, TARGETS, features, outcome, planted
from threadpoolctl import threadpool_info

from clop import *

ADELIE = """
import sys, time, warnings, adelie as ad, numpy as np
warnings.simplefilter("ignore")
ad.logger.logger.setLevel("ERROR")
given = np.load(sys.argv[1])
X, y, shrinkages, threads = given["X"], given["y"], given["shrinkages"], int(given["threads"])
glm = (ad.glm.binomial if given["is_logistic"] else ad.glm.gaussian)(y)
options = {"n_threads": threads, "progress_bar": False, "early_exit": False}
def job():
    if given["folds"]:
        search = ad.cv_grpnet(np.asfortranarray(X), glm, n_folds=10, min_ratio=0.01, seed=0, **options)
        return search.fit(np.asfortranarray(X), glm, n_threads=threads, progress_bar=False)
    return ad.grpnet(np.asfortranarray(X), glm, lmda_path=shrinkages / len(y), **options)
times = []
for _ in range(4):
    start = time.perf_counter()
    state = job()
    times.append(time.perf_counter() - start)
np.savez(sys.argv[1], seconds=np.median(times[1:]), W=state.betas.toarray(), b0=state.intercepts)
"""


def by_adelie(**given):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "job.npz"), threads=threadpool_info()[0]["num_threads"], **given)
        subprocess.run([os.environ["ADELIE_PYTHON"], "-c", ADELIE, file], check=True, capture_output=True)
        found = np.load(file)
        return float(found["seconds"]), (found["W"], found["b0"])


def by_celer(X, y, shrinkages):
    from celer import celer_path

    W = celer_path(X, y - y.mean(), "lasso", alphas=shrinkages / len(y), tol=1e-4)[1].T
    return W, np.full(len(W), y.mean())


def objectives(X, y, is_logistic, shrinkages, W, b0):
    outputs = W @ X.T + b0[:, None]
    losses = np.logaddexp(0, outputs) - y * outputs if is_logistic else (y - outputs) ** 2 / 2
    return losses.sum(axis=1) + shrinkages * np.abs(W).sum(axis=1)


def report(job, name, peer, theirs, ours, target):
    row(
        job,
        name,
        peer,
        seconds(theirs),
        seconds(ours),
        f"{theirs / ours:.3g}x",
        f"{target}x" + " **missed**" * (theirs < target * ours),
    )


def paths(name, model):
    d, is_logistic = train(standardize, dataset(name))[0], model.name == "logistic"
    X, y = np.array(d.X), 1.0 * (d.y > 0)
    shrinkages = np.abs(X.T @ (y - y.mean())).max() * np.geomspace(1, 0.01, 100)

    def ours():
        members = train(param(model, "shrinkage", shrinkages * (1 if is_logistic else 2)), data(X, y))[1].members()
        W, b0 = np.array([one.W for one in members]), np.array([one.b0 for one in members])
        return (W, b0) if is_logistic else (W / 2, (b0 + 1) / 2)  # our classes are +1 and -1

    (our_time, found), given = timed(ours), {"X": X, "y": y, "shrinkages": shrinkages, "is_logistic": is_logistic}
    peers = {"adelie": by_adelie(folds=False, **given)}
    peers |= {} if is_logistic else {"celer": timed(lambda: by_celer(X, y, shrinkages))}
    peer, (their_time, theirs) = min(peers.items(), key=lambda item: item[1][0])
    least, reached = (objectives(X, y, is_logistic, shrinkages, *own) for own in (found, theirs))
    assert (least <= reached * (1 + 1e-7)).all() and np.allclose(least, reached, 1e-2)
    report(f"{model.name}, 100 penalties", name, peer, their_time, our_time, 2)
    our_time = timed(lambda: train(model.replace(shrinkage="cv"), data(X, y)))[0]
    report(f"{model.name}, ten folds", name, "adelie", by_adelie(folds=True, **given)[0], our_time, 2)


def knockoffs(runs=20):
    from hidimstat import ModelXKnockoff
    from knockpy import KnockoffFilter

    def by_hidimstat(X, y):
        model = ModelXKnockoff(random_state=0)
        model.fit_importance(X, y)
        return model.fdr_selection(LEVEL)

    jobs = {
        "knockoff": lambda X, y: get_fdr(train(knockoff, data(X, y))[1]) <= LEVEL,
        "knockpy": lambda X, y: KnockoffFilter(ksampler="gaussian", fstat="lasso").forward(X=X, y=y, fdr=LEVEL) > 0,
        "hidimstat": by_hidimstat,
    }
    X, found = np.array(features("microRNAs")), {name: [] for name in jobs}
    for seed in range(runs):
        y, is_needed = planted(X, TARGETS[0], seed)
        for name, job in jobs.items():
            time, kept = timed(lambda job=job, y=y: job(X, y), warm_up=not seed and name == "knockoff")
            found[name].append((time, *outcome(np.asarray(kept), is_needed)))
    heading(f"Knockoffs on 453 x 588, {runs} planted targets", ("by", "time", "times ours", "FDR at 0.1", "power"))
    for name, own in found.items():
        time, (_, fdr, power) = np.median(own, axis=0)[0], np.mean(own, axis=0)
        row(name, seconds(time), f"{time / np.median(found['knockoff'], axis=0)[0]:.3g}", f"{fdr:.2f}", f"{power:.2f}")


def large():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 20_000)) + random.normal(size=(500, 10)) @ random.normal(size=(10, 20_000)) / 4
    y = X[:, :20].sum(axis=1) + random.normal(size=500)
    heading("Synthetic, 500 x 20,000", ("filter", "time", "peak allocation"))
    for model in (knockoff(), conditional()):
        tracemalloc.start()
        time = timed(lambda model=model: train(model, data(X, y)), warm_up=False)[0]
        row(f"`{model.name}`", seconds(time), f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


def main():
    heading("Paths")
    for name in ("ALLAML", "Arcene", "Madelon"):
        for model in (lasso(), logistic("penalty=l1")):
            paths(name, model)
    knockoffs()
    large()
