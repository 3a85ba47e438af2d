"""More workers."""

from harness import *
from threadpoolctl import threadpool_limits

from clop import *

SIZES, SHRINKAGES = [30, 100, 300, 1000, 2000, 4000], [0.05, 0.1, 0.5, 1, 5]


def main():
    heading("Model selection")
    grid = param(chain([s2n, normalize, svc]), {"f_max": SIZES, "shrinkage": SHRINKAGES})
    d = concat([challenge("dexter").train, challenge("dexter").valid])
    nested = cv(gridsel(grid, folds=10), folds=10, repeats=2, store_all=False)
    with threadpool_limits(1):  # one core for each worker
        run = lambda jobs: ber(train(nested.replace(n_jobs=jobs), d)[0])
        race(
            "nested grid, two workers",
            "Dexter",
            "one worker",
            lambda: run(2),
            lambda: run(1),
            close(1e-12),
            1.6,
            slow_peer=True,
        )
