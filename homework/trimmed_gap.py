import numpy as np

from clop import Filter, option


class trimmed_gap(Filter):
    """The gap between the class means once the extremes are cut off. No table knows its null, so it uses probes."""

    trim: float = option(0.01, "share cut from each end of each class", low=0, high=0.49)

    def score(self, X, y):
        means = []
        for rows in (np.sort(X[y > 0], axis=0), np.sort(X[y < 0], axis=0)):
            cut = int(self.trim * len(rows))
            means.append(rows[cut : len(rows) - cut].mean(axis=0))
        return abs(means[0] - means[1]) / X.std(axis=0)
