"""Speed beside the peers, as Markdown tables.

CLOP_DATA=... python benchmarks/run.py [group ...]
"""

import importlib
import os
import sys

GROUPS = (
    "headline",
    "baseline",
    "filters",
    "probes",
    "studies",
    "gene_list",
    "selection",
    "paths",
    "learners",
    "defaults",
    "svm",
    "files",
    "catalogue",
    "scaling",
    "first_calls",
)

if __name__ == "__main__":
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would pin BLAS to slower code
        os.environ.pop(name, None)
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"unknown group {unknown}; choose from {', '.join(GROUPS)}")
    for group in sys.argv[1:] or GROUPS:
        importlib.import_module(f"time_{group}").main()
