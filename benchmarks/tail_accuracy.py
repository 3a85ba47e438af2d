"""How close is null=auto to a permutation test by brute force? Synthetic features, from noise to strong.

python benchmarks/tail_accuracy.py [--shuffles N]
"""

import argparse
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

from clop import *

ENOUGH_HITS = 40  # among the shuffles, for a true p-value that errs by a sixth
SHAPES = {
    "lognormal": lambda z, random: np.exp(z),
    "outliers": lambda z, random: np.exp(2.5 * z),
    "counts": lambda z, random: np.floor(np.exp(z - 0.5)),
    "rare": lambda z, random: (z > 1.4) * random.uniform(1, 3, z.shape),
    "on or off": lambda z, random: (z > 0.8) * random.uniform(5, 5.3, z.shape),
    "binary": lambda z, random: 1.0 * (z > 0.7),
    "three levels": lambda z, random: 1.0 * np.digitize(z, [0, 1.2]),
}


class Setting(NamedTuple):
    y: np.ndarray
    strata: np.ndarray | None = None  # batches, or pairs
    is_real: bool = False


def classes(*sizes):
    return Setting(np.repeat(np.arange(len(sizes)), sizes))


SETTINGS = {
    "5 v 5": classes(5, 5),
    "12 v 12": classes(12, 12),
    "6 v 34": classes(6, 34),
    "50 v 50": classes(50, 50),
    "13 v 187": classes(13, 187),
    "3 classes of 15": classes(15, 15, 15),
    "5 classes of 4 to 40": classes(4, 6, 12, 20, 40),
    "a skewed target, 50": Setting(stats.expon.ppf((np.arange(50) + 0.5) / 50) ** 1.5, is_real=True),
    "20 pairs": Setting(np.arange(40) % 2, np.arange(40) // 2),
    "3 uneven batches, 60": Setting(1 * (np.arange(60) % 20 < np.repeat([3, 8, 12], 20)), np.arange(60) // 20),
}


def features(setting, shape, width=24):
    random, signal = np.random.default_rng(list(SHAPES).index(shape)), setting.y if setting.is_real else setting.y == 0
    effects = np.linspace(1, 7, width) / np.sqrt(len(signal)) * np.where(np.arange(width) % 4, 1, -1)
    X = SHAPES[shape](random.normal(size=(len(signal), width)) + np.outer(stats.zscore(1.0 * signal), effects), random)
    return X[:, np.ptp(X, axis=0) > 0]


def _less_means(X, strata):
    return X - np.array([X[strata == k].mean(axis=0) for k in range(strata.max() + 1)])[strata]


def _explained(X, targets, strata):
    """The F statistic rises with this."""
    basis, X = np.linalg.qr(_less_means(targets, strata))[0], _less_means(X, strata)
    return lambda orders: ((basis[orders].transpose(2, 0, 1) @ X) ** 2).sum(axis=0)


def _welch(X, y):
    def t_squared(orders):
        members = [1.0 * (y[orders] == k) for k in (0, 1)]
        sizes, means = np.bincount(y), [m @ X / m[0].sum() for m in members]
        errors = [(m @ X**2 / n - mean**2) / (n - 1) for m, mean, n in zip(members, means, sizes, strict=True)]
        return (means[0] - means[1]) ** 2 / np.maximum(sum(errors), 1e-12)

    return t_squared


def _of_tables(X, y, cell):
    """The sum of cell(count, expected) over the feature's table."""
    levels = np.array([np.unique(x, return_inverse=True)[1] for x in X.T]).T
    on = (levels[:, :, None] == np.arange(levels.max() + 1)).reshape(len(X), -1).astype(np.float32)

    def statistic(orders):
        total = 0
        for k, share in enumerate(np.bincount(y) / len(y)):
            counts, expected = (y[orders] == k).astype(np.float32) @ on, on.sum(axis=0, dtype=float) * share
            each = cell(np.arange(len(y) + 1.0)[:, None], np.maximum(expected, 1e-30))
            total = total + each[counts.astype(int), np.arange(len(expected))]
        return total.reshape(len(orders), X.shape[1], -1).sum(axis=2)

    return statistic


def tests_for(setting, X):
    """(filter, the features it gets, its statistic under shuffles), each written here from its definition."""
    y, strata = setting.y, np.zeros(len(X), dtype=int) if setting.strata is None else setting.strata
    targets = y[:, None] if setting.is_real else 1.0 * (y[:, None] == np.unique(y)[1:])
    yield Ftest(), X, _explained(X, targets, strata)
    if setting.strata is not None:
        return
    if targets.shape[1] == 1:
        ranked = _explained(stats.rankdata(X, axis=0), stats.rankdata(targets, axis=0), strata)
        yield Spearman() if setting.is_real else aucfs(), X, ranked
    if not setting.is_real:
        if targets.shape[1] == 1:
            yield Ttest(eqvar=0), X, _welch(X, y)
        binned = np.floor(stats.rankdata(X, axis=0) / (len(X) + 1) * 5)
        yield chi2(bins=np.inf), binned, _of_tables(binned, y, lambda n, e: (n - e) ** 2 / e)
        yield mutual_information(bins=np.inf), binned, _of_tables(binned, y, lambda n, e: n * np.log(n / e + (n == 0)))


def brute_force(statistic, strata, shuffles, batch=2000):
    """How many shuffles within the strata score as high as the real labels."""
    random, (real,) = np.random.default_rng(1), statistic(np.arange(len(strata))[None])
    base, own = (np.argsort(strata + random.random((n, len(strata))), axis=1) for n in (batch, shuffles // batch))
    return sum((statistic(order[base]) >= real - 1e-9 * np.abs(real)).sum(axis=0) for order in own)


def ratios(setting, shuffles, shapes=tuple(SHAPES)):
    """For each filter: auto's and the table's p-values over the true ones, where those are known and below 0.05."""
    X, found = np.hstack([features(setting, shape) for shape in shapes]), {}
    strata = np.zeros(len(X), dtype=int) if setting.strata is None else setting.strata
    is_paired = np.bincount(strata).max() == 2
    design = {} if setting.strata is None else {"groups": strata} if is_paired else {"covariates": strata.astype(str)}
    for model, given, statistic in tests_for(setting, X):
        d = data(given, setting.y, task="regression" if setting.is_real else "classification", **design)
        hits = brute_force(statistic, strata, shuffles)
        auto, table = (get_pval(train(model.replace(null=null), d)[1]) for null in ("auto", "table"))
        known = (hits >= ENOUGH_HITS) & (np.minimum(hits / shuffles, auto) < 0.05)
        found[model.name + " (Welch)" * (model.name == "Ttest")] = (
            np.array([auto, table])[:, known] * shuffles / hits[known]
        )
    return found


def span(ratios):
    return f"{ratios.min():.2g} to {ratios.max():.3g}" if len(ratios) else ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shuffles", type=int, default=4_000_000)
    shuffles = parser.parse_args().shuffles
    results = Parallel(n_jobs=-1)(delayed(ratios)(setting, shuffles) for setting in SETTINGS.values())
    print("| labels | p-values replaced | auto / true | left alone | table / true | table / true, of all |")
    print("|---" * 6 + "|")
    for name, found in zip(SETTINGS, results, strict=True):
        auto, table = np.hstack(list(found.values()))
        replaced, alone = auto[auto != table], auto[auto == table]
        print(f"| {name} | {len(replaced)} | {span(replaced)} | {len(alone)} | {span(alone)} | {span(table)} |")
