from clop import Filter


class my_filter(Filter):
    """How much more often a word occurs in one class. Replace the name, this line and the formula with your own."""

    def score(self, X, y):
        # X: examples in rows, some of the features in columns. y: +1 or -1. Return one number per column; high is good.
        present = X > 0
        return abs(present[y > 0].mean(axis=0) - present[y < 0].mean(axis=0))
