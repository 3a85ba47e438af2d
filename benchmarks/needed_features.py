"""Do `knockoff` and `conditional` hold their FDR? The features are real, and the targets planted.

CLOP_DATA=... python benchmarks/needed_features.py [design ...] [--runs N] [--only FILTER]
"""

import argparse
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.datasets import load_breast_cancer

from clop import *

LEVEL, EXPLAINED = 0.1, 0.8
DESIGNS = ("microRNAs", "Madelon", "Colon", "Arcene", "breast cancer", "gut microbes")
TARGETS = ("real, linear", "binary, linear", "real, bent", "binary, bent", "real, 5 features", "skewed, with a product")


def features(design):
    folder = Path(os.environ["CLOP_DATA"])
    if design == "microRNAs":
        d = load_data(folder / "studies/ovarian_mirna.txt.gz", features_in="rows")
    elif design == "Colon":
        d = load_data(folder / "files/Colon.arff")
    elif design == "breast cancer":
        d = data(load_breast_cancer().data)
    elif design == "gut microbes":  # the 80 commonest species, as they are: very skewed
        X = pd.read_csv(folder / "studies/HMP2_taxonomy.tsv", sep="\t", index_col=0).to_numpy()[::3]
        d = data(X[:, np.argsort(-(X > 0).sum(axis=0))[:80]])
    else:
        D = load_challenge(design.lower())
        d = D.train if design == "Madelon" else concat([D.train, D.valid])
    X = d[:, np.flatnonzero(~d.constant)].X
    return (X - X.mean(axis=0)) / X.std(axis=0)


def planted(X, target, seed):
    """y, and which features y was made of: 20, with weights of random sign and 80% of its variance."""
    random = np.random.default_rng((seed, TARGETS.index(target), len(X)))
    chosen = random.choice(X.shape[1], 5 if "5" in target else 20, replace=False)
    parts = X[:, chosen]
    if "bent" in target:  # saturating, and with products of neighbours
        parts = np.tanh(1.5 * parts) * (1 + 0.5 * np.tanh(np.roll(parts, 1, axis=1)))
    signal = parts @ random.choice([-1, 1], len(chosen))
    if "product" in target:
        signal += signal.std() * (product := parts[:, 0] * parts[:, 1]) / product.std()
    y = signal + signal.std() * (1 / EXPLAINED - 1) ** 0.5 * random.normal(size=len(X))
    y = np.exp(np.minimum(y / y.std(), 5)) if "skewed" in target else y
    return y > np.median(y) if "binary" in target else y, np.isin(np.arange(X.shape[1]), chosen)


def outcome(kept, is_needed, group=None):
    """(the share of false discoveries, power); a group counts once, and is true if it holds a needed feature."""
    group = np.arange(len(kept)) if group is None else group
    found = np.unique(group[kept])
    return (~np.isin(found, group[is_needed])).sum() / max(len(found), 1), kept[is_needed].mean()


def one_run(model, X, target, seed):
    y, is_needed = planted(X, target, seed)
    with warnings.catch_warnings(action="ignore"):
        try:
            trained = train(model.replace(seed=seed) if "seed" in model.fields() else model, data(X, y))[1]
        except ClopError:
            return np.nan, np.nan
    return outcome(get_fdr(trained) <= LEVEL, is_needed, trained.learned.get("group"))


def cell(outcomes):
    """A refusal discovers nothing."""
    if (refused := np.isnan(outcomes)[:, 0]).all():
        return "refused"
    outcomes, note = np.nan_to_num(outcomes), f", {refused.sum()} refused" * bool(refused.any())
    (fdr, power), error = np.mean(outcomes, axis=0), np.std(outcomes, axis=0, ddof=1)[0] / len(outcomes) ** 0.5
    return f"{f'**{fdr:.3f}**' if fdr > LEVEL + 2 * error else f'{fdr:.3f}'} ± {error:.3f} ({power:.2f}{note})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=DESIGNS)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--only", choices=("knockoff", "conditional"))
    arguments = parser.parse_args()
    models = [one for one in (knockoff(), knockoff(group_r=0.7), conditional()) if arguments.only in (None, one.name)]
    names = " | ".join(f"`{model!r}`" for model in models)
    print(f"| FDR at {LEVEL} (power) | target | {names} |\n|{'---|' * (2 + len(models))}")
    for design in arguments.designs:
        X = features(design)
        for target in TARGETS:
            runs = ((delayed(one_run)(model, X, target, seed) for seed in range(arguments.runs)) for model in models)
            print(f"| {design} | {target} | {' | '.join(cell(Parallel(n_jobs=-1)(own)) for own in runs)} |", flush=True)
