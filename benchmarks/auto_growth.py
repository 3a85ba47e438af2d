"""`auto`'s seconds as the rows grow, beside a forest of 200 trees, each on one thread. The data is synthetic."""

import time

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from clop import *

NEW_ROWS = FOREST_ROWS = 5000


def table(rows):
    return make_classification(rows, 30, n_informative=8, n_clusters_per_class=4, random_state=0)


def text(rows):
    """40 words a row, by Zipf's law; every tenth word leans towards a class."""
    random = np.random.default_rng(0)
    words = (20_000 ** random.random((rows, 40))).astype(np.int32)
    X = sparse.csr_matrix((np.ones(words.size), (np.repeat(np.arange(rows), 40), words.ravel())), (rows, 20_000))
    score = X @ (random.normal(size=20_000) * (np.arange(20_000) % 10 == 0))
    return X, score + 0.3 * random.normal(size=rows) > np.median(score)


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def row(draw, rows):
    X, y = draw(rows + NEW_ROWS)
    new, truth = X[rows:], y[rows:]
    trained, ours = timed(lambda: train(auto, data(X[:rows], y[:rows]))[1])
    cells = [draw.__name__, f"{rows:,}", f"{ours:.1f}", f"{np.mean(predict(trained, new) != truth):.1%}", "", ""]
    if rows <= FOREST_ROWS:
        forest, theirs = timed(lambda: RandomForestClassifier(200, random_state=0).fit(X[:rows], y[:rows]))
        cells[4:] = f"{theirs:.1f}", f"{np.mean(forest.predict(new) != truth):.1%}"
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print(f"| data | rows | `auto`, s | its error | forest, s | its error |\n|{'---|' * 6}")
    with threadpool_limits(1):
        for draw in (table, text):
            row(draw, 400)  # imports and compiling
            for rows in (500, 5000, 50_000):
                print(row(draw, rows), flush=True)
