import numpy as np

from clop import Filter


class my_filter(Filter):
    """The gap between the class medians. Replace the name, this line and the formula with your own."""

    def score(self, X, y):
        # X: examples in rows, some of the features in columns. y: +1 or -1. Return one number per column; high is good.
        return abs(np.median(X[y > 0], axis=0) - np.median(X[y < 0], axis=0))
