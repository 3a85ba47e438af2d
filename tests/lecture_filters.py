"""Every row of the lecture's table, as a student would write it: one function of X and y in plain NumPy."""

from math import lgamma
from statistics import NormalDist

import numpy as np

TINY = 1e-12


# What a student takes the feature to be. The first three are on or off.
def presence(X):
    return 1.0 * (X > 0)


def above_median(X):
    return 1.0 * (X > np.median(X, axis=0))


def given(X):
    return X


def quartiles(X):
    return sum(1.0 * (X > edge) for edge in np.quantile(X, [0.25, 0.5, 0.75], axis=0))


def counts(on, y):
    """tp, fp, fn, tn"""
    return on[y > 0].sum(axis=0), on[y < 0].sum(axis=0), (1 - on[y > 0]).sum(axis=0), (1 - on[y < 0]).sum(axis=0)


def bi_normal_separation(on, y):
    quantile = np.vectorize(NormalDist().inv_cdf)
    tpr, fpr = (np.clip(on[side].mean(axis=0), 0.0005, 0.9995) for side in (y > 0, y < 0))
    return abs(quantile(tpr) - quantile(fpr))


def odds_ratio(on, y):
    tp, fp, fn, tn = (n + 0.5 for n in counts(on, y))
    return tp * tn / (fp * fn)


def log_odds_ratio(on, y):
    return abs(np.log(odds_ratio(on, y)))


def f_measure(on, y):
    tp, fp, fn, _ = counts(on, y)
    return 2 * tp / (2 * tp + fp + fn)


def means_separation(X, y):
    a, b = X[y == 1], X[y == -1]
    return abs(a.mean(axis=0) - b.mean(axis=0)) / (a.std(axis=0) + b.std(axis=0) + TINY)


def t_statistic(X, y):
    a, b = X[y == 1], X[y == -1]
    error = np.sqrt(a.var(axis=0, ddof=1) / len(a) + b.var(axis=0, ddof=1) / len(b))
    return abs(a.mean(axis=0) - b.mean(axis=0)) / (error + TINY)


def pearson(X, y):
    return abs((y - y.mean()) @ X) / (len(y) * X.std(axis=0) * y.std() + TINY)


def group_correlation(X, y):
    relevance, between = pearson(X, y), abs(np.corrcoef(X.T))
    group, scores = [], np.zeros(X.shape[1])

    def merit(members):
        return relevance[members].sum() / np.sqrt(between[np.ix_(members, members)].sum())

    for place in range(X.shape[1]):
        group.append(max((j for j in range(X.shape[1]) if j not in group), key=lambda j: merit([*group, j])))
        scores[group[-1]] = X.shape[1] - place
    return scores


def relief(X, y):
    X, scores = X / (np.ptp(X, axis=0) + TINY), np.zeros(X.shape[1])
    for i, x in enumerate(X):
        distance = abs(X - x).sum(axis=1)
        distance[i] = np.inf
        hit, miss = (np.argmin(np.where(side, distance, np.inf)) for side in (y == y[i], y != y[i]))
        scores += abs(x - X[miss]) - abs(x - X[hit])
    return scores / len(X)


def by_table(formula):
    """The formula gets one column's counts [value, class]."""

    def score(X, y):
        tables = ([[np.sum((x == v) & (y == k)) for k in (-1, 1)] for v in np.unique(x)] for x in X.T)
        return np.array([formula(np.array(table)) for table in tables])

    return score


def joint(n):
    return n / n.sum()


def independent(n):
    return np.outer(n.sum(axis=1), n.sum(axis=0)) / n.sum() ** 2


def posterior(n):
    return n / n.sum(axis=1, keepdims=True)


def entropy(n):
    p = n[n > 0] / n.sum()
    return -(p * np.log2(p)).sum()


def information(n):
    return entropy(n.sum(axis=1)) + entropy(n.sum(axis=0)) - entropy(n)


def value_difference(n):
    p, given_value = joint(n).sum(axis=1), posterior(n)
    return p @ abs(given_value[:, None] - given_value).sum(axis=2) @ p / 2


def weight_of_evidence(n):
    odds = (n[:, 1] + 0.5) / (n[:, 0] + 0.5)
    return joint(n).sum(axis=1) @ abs(np.log2(odds * n[:, 0].sum() / n[:, 1].sum()))


def description_length(n):
    def length(c):
        return (lgamma(c.sum() + 2) - lgamma(c[0] + 1) - lgamma(c[1] + 1)) / np.log(2)

    return (length(n.sum(axis=0)) - sum(map(length, n))) / n.sum()


def separability(n):
    left = np.cumsum(n, axis=0)
    right = n.sum(axis=0) - left
    return (2 * (left * right[:, ::-1]).sum(axis=1) - np.minimum(left, right).sum(axis=1)).max()


OF_TABLES = {
    "Bayesian accuracy": lambda n: joint(n).max(axis=1).sum(),
    "Balanced accuracy": lambda n: (n / n.sum(axis=0)).max(axis=1).sum() / 2,
    "Chi-squared": lambda n: n.sum() * ((joint(n) - independent(n)) ** 2 / independent(n)).sum(),
    "Kolmogorov distance": lambda n: abs(joint(n) - independent(n)).sum(),
    "Bayesian measure": lambda n: (joint(n) * posterior(n)).sum(),
    "Kullback-Leibler divergence": lambda n: (joint(n) * np.log2((joint(n) + TINY) / independent(n))).sum(),
    "Jeffreys-Matusita distance": lambda n: ((np.sqrt(joint(n)) - np.sqrt(independent(n))) ** 2).sum(),
    "Value difference metric": value_difference,
    "Mutual information": information,
    "Information gain ratio": lambda n: information(n) / (entropy(n.sum(axis=1)) + TINY),
    "Symmetrical uncertainty": lambda n: 2 * information(n) / (entropy(n.sum(axis=1)) + entropy(n.sum(axis=0))),
    "J-measure": lambda n: (joint(n) * np.log2(posterior(n) / joint(n).sum(axis=0) + TINY)).sum(),
    "Weight of evidence": weight_of_evidence,
    "Minimum description length": description_length,
    "Separability split value": separability,
}
OF_SWITCHES = {
    "Bi-normal separation": bi_normal_separation,
    "Odds ratio": odds_ratio,
    "Odds ratio, as its logarithm": log_odds_ratio,
    "F-measure": f_measure,
}
OF_NUMBERS = {
    "Means separation": means_separation,
    "T-statistic": t_statistic,
    "Pearson correlation": pearson,
    "Group correlation": group_correlation,
    "Relief": relief,
}
MULTIVARIATE = ("Group correlation", "Relief")
# (the lecture's row, its formula, what it is applied to)
CASES = [
    *((row, by_table(f), view) for row, f in OF_TABLES.items() for view in (presence, quartiles, given)),
    *((row, f, view) for row, f in OF_SWITCHES.items() for view in (presence, above_median, given)),
    *((row, f, view) for row, f in OF_NUMBERS.items() for view in (presence, given)),
]
