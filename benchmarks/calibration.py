"""Are the false discovery rates honest, and what do they cost in power? The last three parts use real data.

CLOP_DATA=... python benchmarks/calibration.py [part ...] [--runs N]
"""

import argparse
import warnings

import numpy as np
from designs import DESIGNS, USEFUL, expression, fake_labels, few_of, real_studies
from joblib import Parallel, delayed
from scipy import sparse, stats

from clop import *
from clop.core.seeds import reseeded

LEVELS = (0.05, 0.1, 0.2)
ROWS, WIDTH, PLANTED = 120, 600, 30
KINDS = ("Gaussian", "heavy-tailed", "correlated", "sparse counts", "mixed")


class median_gap(Filter):
    """A student's filter, which follows the scale of its feature."""

    def score(self, X, y):
        return abs(np.median(X[y > 0], axis=0) - np.median(X[y < 0], axis=0))


class ridge_weight(Filter):
    """A student's multivariate filter."""

    multivariate = True

    def score(self, X, y):
        return abs(X.T @ np.linalg.solve(X @ X.T + np.eye(len(X)), y))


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
    return outcome(get_fdr(train(reseeded(model, seed), d)[1]), useful)


def outcome(fdr, useful):
    """[level, (the share of false discoveries, power)]"""
    return [
        ((kept & ~useful).sum() / max(kept.sum(), 1), kept[useful].mean())
        for kept in (fdr <= level for level in LEVELS)
    ]


def one_trial(model, design, seed):
    """Of the classical test, if there is no model."""
    d, classical = DESIGNS[design](np.random.default_rng(seed))
    if model is None:
        return outcome(stats.false_discovery_control(classical), USEFUL)
    tags = [one.tags for one in (model, *model.members())]
    takes_target = all(d.target.kind in own.accepted_targets for own in tags)
    if not takes_target or (d.columns.categorical.any() and not all(own.takes_categories for own in tags)):
        return np.full((len(LEVELS), 2), np.nan)
    return outcome(get_fdr(train(reseeded(model, seed), d)[1]), USEFUL)


def study(model, *setting, runs, run=one_run):
    """Means and standard errors of the outcomes."""
    results = np.array(Parallel(n_jobs=-1)(delayed(run)(model, *setting, seed) for seed in range(runs)))
    return results.mean(axis=0), results.std(axis=0, ddof=1) / np.sqrt(runs)


def _heading(*cells):
    print(f"\n| {' | '.join(cells)} |\n|{'---|' * len(cells)}")


def _row(name, cells):
    """The realised FDR at 0.1, and the power; blank where the model does not take the data."""
    shown = ("" if np.isnan(m[1, 0]) else f"{_marked(m[1, 0], e[1, 0], 0.1)} ({m[1, 1]:.2f})" for m, e in cells)
    print(f"| {name} | {' | '.join(shown)} |", flush=True)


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
                mean, error = study(model, kind, share, runs=runs)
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
        significance(),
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
    ]
    settings = [(kind, share) for kind in ("Gaussian", "sparse counts", "mixed") for share in (0.5, 0.2)]
    _heading("FDR at 0.1 (power)", *(f"{kind}, {share:.0%}" for kind, share in settings))
    for model in models:
        _row(f"`{model!r}`", (study(model, kind, share, runs=runs) for kind, share in settings))


def learners(runs):
    models = [probe(s2n), probe(svc), probe(kridge), probe(logistic), probe(ridge_weight)]
    _heading("FDR at 0.1 (power)", *(f"`{model!r}`" for model in models))
    for kind in KINDS:
        for share in (0.5, 0.2):
            _row(f"{kind}, {share:.0%}", (study(model, kind, share, runs=runs // 3) for model in models))


def designs(runs):
    tables = [None, significance(), Ttest(), moderated_t(), aucfs(), chi2()]
    for models in (tables, [probe(Ttest), probe(s2n), probe(median_gap), probe(relieff), probe(kridge)]):
        _heading("FDR at 0.1 (power)", *("classical" if model is None else f"`{model!r}`" for model in models))
        for design in DESIGNS:
            _row(design, (study(model, design, runs=runs, run=one_trial) for model in models))


def finds_anything(model, X, subject, covariate, seed):
    y = fake_labels(np.random.default_rng(seed), subject, covariate)
    return get_fdr(train(reseeded(model, seed), data(X, y, groups=subject, covariates=covariate))[1]).min() <= 0.05


def studies(runs):
    models = [significance(), Ttest(), moderated_t(), aucfs(), chi2(), probe(s2n), probe(relief)]
    _heading("runs with a discovery at 0.05", *(f"`{model!r}`" for model in models))
    for name, setting in real_studies().items():
        cells = (study(model, *setting, runs=2 * runs, run=finds_anything) for model in models)
        print(f"| {name} | {' | '.join(_marked(mean, error, 0.05) for mean, error in cells)} |", flush=True)


def finds_among_few(model, X, sizes, seed):
    return get_fdr(train(model, few_of(X, *sizes, np.random.default_rng(seed)))[1]).min() <= 0.05


def few(runs):
    sizes = [(3, 3), (4, 4), (5, 5), (3, 6), (3, 12), (2, 2), (2, 4), (2, 10)]
    _heading("runs with a discovery at 0.05", *(f"{a} v {b}" for a, b in sizes))
    for name, X in expression().items():
        for model in (significance(), Ttest()):
            cells = (study(model, X, own, runs=3 * runs, run=finds_among_few) for own in sizes)
            print(f"| {name}, `{model!r}` | {' | '.join(_marked(*cell, 0.05) for cell in cells)} |", flush=True)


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
    parts = {part.__name__: part for part in (rankers, families, learners, designs, studies, few, shuffles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.runs)
