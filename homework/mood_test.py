import numpy as np
from scipy.special import chdtrc

from clop import Filter


class mood_test(Filter):
    """Mood's median test: are the classes equally often above the median? Its null is chi-squared with one degree."""

    def score(self, X, y):
        above = X > np.median(X, axis=0)
        gap = above[y > 0].mean(axis=0) - above[y < 0].mean(axis=0)
        return gap**2 / (above.var(axis=0) * (1 / (y > 0).sum() + 1 / (y < 0).sum()) + 1e-12)

    def pvalue(self, scores, y):
        return chdtrc(1, scores)
