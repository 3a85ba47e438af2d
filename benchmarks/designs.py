"""Studies in which the truth is known: synthetic designs, and real ones with labels that mean nothing."""

import io
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, stats

from clop import *

WIDTH = 600
USEFUL = np.arange(WIDTH) % 20 == 0


class Trial(NamedTuple):
    d: data
    classical: np.ndarray  # the p-values of the textbook test for this design


def linear_model(X, y, *nuisance):
    """The p-values of y's coefficient, by least squares."""
    design = np.column_stack([y, np.ones(len(y)), *nuisance])
    inverse, freedom = np.linalg.pinv(design), len(y) - np.linalg.matrix_rank(design)
    variance = ((X - design @ (inverse @ X)) ** 2).sum(axis=0) / freedom
    return 2 * stats.t.sf(np.abs(inverse[0] @ X) / np.sqrt(variance * (inverse[0] ** 2).sum()), freedom)


def _measured(random, y, effect, *shared):
    """Unit noise and the planted effect, plus as much noise again for each level of each shared factor."""
    X = random.normal(size=(len(y), WIDTH)) + effect * np.outer(y, USEFUL)
    return X + sum(random.normal(size=(codes.max() + 1, WIDTH))[codes] for codes in shared)


def subjects(random):
    subject = np.repeat(np.arange(30), random.integers(1, 11, 30))
    X = _measured(random, subject % 2, 1.7, subject)
    means = pd.DataFrame(X).groupby(subject).mean().to_numpy()
    return Trial(data(X, subject % 2, groups=subject), stats.ttest_ind(means[::2], means[1::2]).pvalue)


def pairs(random):
    subject, y = np.divmod(np.arange(40), 2)
    X = _measured(random, y, 1.3, subject)
    return Trial(data(X, y, groups=subject), stats.ttest_rel(X[::2], X[1::2]).pvalue)


def both(random):
    """15 pairs, and 20 subjects with one label and up to three rows."""
    single = np.repeat(np.arange(15, 35), random.integers(1, 4, 20))
    subject, y = np.append(np.arange(30) // 2, single), np.append(np.arange(30), single) % 2
    X = _measured(random, y, 1.4, subject)
    return Trial(data(X, y, groups=subject), stats.ttest_rel(X[:30:2], X[1:30:2]).pvalue)


def few_pairs(random):
    """Three precise pairs beside 24 subjects with one row, whose test alone is the classical one."""
    subject = np.append(np.arange(6) // 2, np.arange(3, 27))
    y = np.arange(30) % 2
    X = 0.2 * _measured(random, y, 8) + random.normal(size=(27, WIDTH))[subject]
    return Trial(data(X, y, groups=subject), linear_model(X[6:], y[6:]))


def matched(random):
    """Two controls for each case; every other useless feature is a rare count."""
    stratum, y = np.arange(120) // 3, 1 * (np.arange(120) % 3 == 0)
    X = _measured(random, y, 0.75, stratum)
    X[:, 1::2] = random.poisson(0.15, (120, WIDTH // 2))
    return Trial(data(X, y, groups=stratum), linear_model(X, y, np.eye(40)[stratum]))


def dropout(random):
    """Cases have two visits and controls six; every other useless feature is mostly 0."""
    subject = np.repeat(np.arange(50), np.resize([6, 2], 50))
    X = _measured(random, subject % 2, 1.25, subject)
    X[:, 1::2] = np.maximum(X[:, 1::2] - 1.3, 0) ** 2
    means = pd.DataFrame(X).groupby(subject).mean().to_numpy()
    return Trial(data(X, subject % 2, groups=subject), linear_model(means, np.arange(50) % 2))


def batches(random):
    batch, y = np.arange(60) // 20, 1 * (np.arange(60) % 20 < np.repeat([4, 10, 16], 20))
    X = _measured(random, y, 1.2, batch)
    return Trial(data(X, y, covariates=batch.astype(str)), linear_model(X, y, batch == 1, batch == 2))


def covariates(random):
    y = np.arange(80) % 2
    measures = random.normal(size=(80, 2)) + np.outer(y, [1, 0.4])
    X = _measured(random, y, 1.05) + measures @ random.normal(size=(2, WIDTH))
    return Trial(data(X, y, covariates=measures), linear_model(X, y, measures))


def visits(unlike):
    """25 subjects seen 2 to 8 times; the target is time. Each subject's slopes deviate by `unlike`."""

    def draw(random):
        subject = np.repeat(np.arange(25), random.integers(2, 9, 25))
        time = np.concatenate([np.cumsum(random.uniform(0.5, 1.5, size)) for size in np.bincount(subject)])
        X = _measured(random, time, 0.23 + 0.75 * unlike, subject)
        X += unlike * random.normal(size=(25, WIDTH))[subject] * time[:, None]
        slopes = [np.polyfit(time[subject == k], X[subject == k], 1)[0] for k in range(25)]
        classical = stats.ttest_1samp(slopes, 0).pvalue if unlike else linear_model(X, time, np.eye(25)[subject])
        return Trial(data(X, time, groups=subject), classical)

    return draw


def stages(random):
    """15 subjects at five stages, along which each wanders. The classical test is Greenhouse and Geisser's."""
    subject, stage = np.divmod(np.arange(75), 5)
    X = np.cumsum(random.normal(size=(15, 5, WIDTH)), axis=1) + 0.55 * np.outer(np.arange(5), USEFUL)
    contrasts = np.einsum("ka,skf->saf", linalg.null_space(np.ones((1, 5))), X)
    gaps = contrasts - contrasts.mean(axis=0)
    products = np.einsum("saf,sbf->abf", gaps, gaps) / 14
    rank = np.trace(products) ** 2 / (products**2).sum(axis=(0, 1))
    F = 15 * (contrasts.mean(axis=0) ** 2).sum(axis=0) / np.trace(products)
    return Trial(data(X.reshape(75, -1), stage, groups=subject), stats.f.sf(F, rank, 14 * rank))


def few(each, effect):
    """Variances differ from gene to gene, as limma's prior has them."""

    def draw(random):
        y = np.arange(2 * each) % 2
        X = _measured(random, y, effect) * np.sqrt(6 / random.chisquare(6, WIDTH))
        return Trial(data(X, y), linear_model(X, y))

    return draw


def counts(sizes, fold, log=True):
    """Negative binomial; the useless genes have means from 0.2 to 200."""

    def draw(random):
        y, mean = np.repeat([0, 1], sizes), np.where(USEFUL, 50, np.geomspace(0.2, 200, WIDTH))
        X = random.poisson(mean * fold ** np.outer(y, USEFUL) * random.gamma(20, 1 / 20, (len(y), WIDTH)))
        X = np.log2(X + 1) if log else 1.0 * X
        with np.errstate(divide="ignore", invalid="ignore"):
            classical = np.where(X[y == 0].std(axis=0) + X[y == 1].std(axis=0) > 1e-9, linear_model(X, y), 1)
        return Trial(data(X, y), classical)

    return draw


def mixed_table(random):
    """Every third column is a category of 2 to 80 levels."""
    y, is_category = np.arange(160) % 2, np.arange(WIDTH) % 3 == 0
    X = _measured(random, y, 0.65)
    classical = linear_model(X, y)
    for j in np.flatnonzero(is_category):
        levels = random.choice([2, 5, 20, 80])
        leaning = random.random(len(y)) < 0.55 * USEFUL[j]
        X[:, j] = np.where(
            leaning, 2 * random.integers(levels // 2, size=len(y)) + y, random.integers(levels, size=len(y))
        )
        classical[j] = stats.chi2_contingency(stats.contingency.crosstab(X[:, j], y).count, correction=False).pvalue
    return Trial(data(X, y, categorical=np.flatnonzero(is_category)), classical)


DESIGNS = {
    "30 subjects, 1 to 10 rows each": subjects,
    "20 pairs": pairs,
    "pairs and single subjects": both,
    "3 pairs and 24 single subjects": few_pairs,
    "two controls per case": matched,
    "fewer visits for cases": dropout,
    "3 uneven batches": batches,
    "2 numeric covariates": covariates,
    "visits, one slope": visits(0),
    "visits, a slope per subject": visits(0.6),
    "5 stages of a random walk": stages,
    "2 v 2": few(2, 11),
    "3 v 3": few(3, 6),
    "5 v 5": few(5, 3.2),
    "counts, 3 v 3": counts((3, 3), 6, log=False),
    "log counts, 4 v 4": counts((4, 4), 3),
    "log counts, 3 v 12": counts((12, 3), 2.3),
    "mixed table": mixed_table,
}


def fake_labels(random, subject=None, covariate=None):
    """Dealt at random to rows or whole subjects, with chances that rise with the covariate."""
    size = len(covariate if subject is None else subject)
    codes = np.arange(size) if subject is None else pd.factorize(subject)[0]
    first = np.unique(codes, return_index=True)[1]
    rank = 0.5 if covariate is None else stats.rankdata(np.asarray(covariate)[first]) / len(first)
    return (random.random(len(first)) < 0.1 + 0.8 * rank)[codes]


def few_of(X, cases, controls, random):
    return data(X[random.permutation(len(X))[: cases + controls]], np.arange(cases + controls) < cases)


def expression():
    """Samples of one kind each: leukaemia intensities as published, and the logarithms of microRNA counts."""
    folder = Path(os.environ["CLOP_DATA"], "studies")
    leukaemia = pd.read_table(folder / "Leukemia_hgu95av2.gct.gz", skiprows=2).filter(like="ALL_")
    microRNAs = pd.read_table(folder / "ovarian_mirna.txt.gz", index_col=0)
    return {"leukaemia": leukaemia.to_numpy().T[:, ::4], "microRNAs": microRNAs.to_numpy().T}


def real_studies():
    """name: (X, subject, covariate). The bladder tumours need R with Bioconductor's bladderbatch."""
    folder = Path(os.environ["CLOP_DATA"], "studies")
    species, samples = (pd.read_table(folder / f"HMP2_{part}.tsv", index_col=0) for part in ("taxonomy", "metadata"))
    samples = samples.dropna(subset="age")
    species, subject = species.loc[samples.index].to_numpy(), samples["subject"].to_numpy(str)
    mice = pd.read_csv(folder / "Data_Cortex_Nuclear.csv")
    found = {
        "HMP2, by subject": (species, subject, None),
        "HMP2, by subject and age": (species, subject, samples["age"].to_numpy()),
        "mice, by animal": (
            mice.filter(like="_N").to_numpy(),
            mice["MouseID"].str.split("_").str[0].to_numpy(str),
            None,
        ),
    }
    if shutil.which("Rscript"):
        script = "library(bladderbatch); data(bladderdata); write.csv(cbind(bladderEset$batch, t(exprs(bladderEset))))"
        table = pd.read_csv(
            io.BytesIO(subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout)
        )
        found["bladder, by batch"] = table.iloc[:, 2:].to_numpy(), None, table.iloc[:, 1].to_numpy().astype(str)
    return found
