"""Are the false discovery rates honest, and what do they cost in power? Synthetic data, but for the shuffles.

CLOP_DATA=... python benchmarks/calibration.py [rankers] [families] [shuffles] [--runs N]
"""

import argparse
import warnings

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from clop import *
from clop.core.seeds import reseeded

LEVELS = (0.05, 0.1, 0.2)
ROWS, WIDTH, PLANTED = 120, 600, 30
KINDS = ("Gaussian", "heavy-tailed", "correlated", "sparse counts", "mixed")


class median_gap(Filter):
    """A student's filter, which follows the scale of its feature."""

    def score(self, X, y):
        return abs(np.median(X[y > 0], axis=0) - np.median(X[y < 0], axis=0))


def planted(kind, share, seed):
    """Data in which every twentieth feature depends on the class, and the mask of those."""
    random = np.random.default_rng((seed, KINDS.index(kind), int(100 * share)))
    y = random.permutation(np.arange(ROWS) < share * ROWS)
    useful = np.arange(WIDTH) % (WIDTH // PLANTED) == 0
    signal = np.outer(y, useful)
    X = random.standard_t(3, (ROWS, WIDTH)) if kind == "heavy-tailed" else random.normal(size=(ROWS, WIDTH))
    if kind == "correlated":  # blocks of ten, correlated 0.5
        X = (X + np.repeat(random.normal(size=(ROWS, WIDTH // 10)), 10, axis=1)) / np.sqrt(2)
    X += signal * (1.3 if kind == "heavy-tailed" else 1.0)
    if kind in ("sparse counts", "mixed"):
        density = np.where(
            useful, random.uniform(0.05, 0.2, WIDTH), np.geomspace(0.01, 0.4, WIDTH)[random.permutation(WIDTH)]
        )
        counts = (random.random(X.shape) < density + 0.45 * signal) * random.geometric(0.5, X.shape)
        X = sparse.csr_array(counts) if kind == "sparse counts" else np.where(np.arange(WIDTH) < WIDTH // 2, X, counts)
    return data(X, y), useful


def one_run(model, kind, share, seed):
    d, useful = planted(kind, share, seed)
    fdr = get_fdr(train(reseeded(model, seed), d)[1])
    return [
        ((kept & ~useful).sum() / max(kept.sum(), 1), kept[useful].mean())
        for kept in (fdr <= level for level in LEVELS)
    ]


def study(model, kind, share, runs):
    """Means and standard errors [level, (realised FDR, power)]."""
    results = np.array(Parallel(n_jobs=-1)(delayed(one_run)(model, kind, share, seed) for seed in range(runs)))
    return results.mean(axis=0), results.std(axis=0, ddof=1) / np.sqrt(runs)


def _marked(mean, error, level):
    return f"**{mean:.3f}**" if mean > level + 2 * error else f"{mean:.3f}"


def rankers(runs):
    models = {
        "Ttest": Ttest(),
        "probe(Ttest)": probe(Ttest),
        "probe(s2n)": probe(s2n),
        "probe(relief)": probe(relief),
        "probe(median_gap)": probe(median_gap),
    }
    print(
        f"\n| data | positives | ranker | {' | '.join(f'FDR at {level}' for level in LEVELS)} | largest error "
        f"| power |\n|{'---|' * 8}"
    )
    for kind in KINDS:
        for share in (0.5, 0.2):
            for name, model in models.items():
                mean, error = study(model, kind, share, runs)
                rates = " | ".join(
                    _marked(m, e, level) for m, e, level in zip(mean[:, 0], error[:, 0], LEVELS, strict=True)
                )
                print(
                    f"| {kind} | {share:.0%} | {name} | {rates} | {error[:, 0].max():.3f} | "
                    f"{' / '.join(f'{p:.2f}' for p in mean[:, 1])} |",
                    flush=True,
                )


def families(runs):
    models = [
        Ttest(eqvar=0),
        Ftest(),
        Pearson(),
        Spearman(),
        aucfs(),
        moderated_t(),
        chi2(),
        mutual_information(),
        mutinf(),
    ]
    models += [
        jeffreys_matusita(),
        bayesian_measure(),
        odds_ratio(),
        odds_ratio(split="median"),
        probe(bns),
        probe(relieff),
        probe(kridge("shrinkage=100")),
    ]
    settings = [(kind, share) for kind in ("Gaussian", "sparse counts", "mixed") for share in (0.5, 0.2)]
    print(f"\n| FDR at 0.1 (power) | {' | '.join(f'{kind}, {share:.0%}' for kind, share in settings)} |\n|{'---|' * 7}")
    for model in models:
        cells = (study(model, kind, share, runs) for kind, share in settings)
        print(
            f"| `{model!r}` | {' | '.join(f'{_marked(m[1, 0], e[1, 0], 0.1)} ({m[1, 1]:.2f})' for m, e in cells)} |",
            flush=True,
        )


def kept_when_shuffled(model, d, seed):
    with warnings.catch_warnings(action="ignore"):
        shuffled = data(d.X, np.random.default_rng(seed).permutation(d.Y))
        return len(get_fidx(train(reseeded(model, seed), shuffled)[1]))


def shuffles(runs):
    runs = min(runs, 30)  # real data, and slower
    print(
        "\n| data | ranker, fdr_max=0.1 | shuffles that keep nothing | mean kept | kept with the real labels "
        "|\n|---|---|---|---|---|"
    )
    for name in ("dexter", "dorothea"):
        d = load_challenge(name).train
        for model in (probe(s2n), probe(relief), Ttest(), Ttest(null="table"), chi2()):
            cut = model.replace(fdr_max=0.1)
            kept = np.array(Parallel(n_jobs=-1)(delayed(kept_when_shuffled)(cut, d, seed) for seed in range(runs)))
            print(
                f"| {name.title()} | `{model!r}` | {(kept == 0).sum()} of {runs} | {kept.mean():.1f} | "
                f"{len(get_fidx(train(cut, d)[1]))} |",
                flush=True,
            )


if __name__ == "__main__":
    parts = {"rankers": rankers, "families": families, "shuffles": shuffles}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.runs)
