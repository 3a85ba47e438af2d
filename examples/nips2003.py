"""The NIPS 2003 table: the published results beside our baseline and `auto`.

Ours are ten-fold cross-validation on the labelled examples (training and validation together). They are not test-set
figures, and these four sets guided the design of `auto`, so the comparison with the published ones is only a guide.

    python examples/nips2003.py [dexter arcene madelon dorothea]
"""

import sys

from clop import *

PUBLISHED = {
    "dexter": ("5%", "3.3-3.9%"),
    "arcene": ("14.7%", "11.9%"),
    "madelon": ("7.33%", "6.22%"),
    "dorothea": ("-", "-"),
}
BASELINES = {
    "dexter": chain([s2n("f_max=300"), normalize, svc("shrinkage=0.5")]),
    "arcene": chain([standardize, s2n("f_max=1100"), normalize, svc("degree=3;shrinkage=0.1")]),
    "madelon": chain([probe(relief, "p_num=2000;pval_max=0"), standardize, svc("degree=0;gamma=1;shrinkage=1")]),
    "dorothea": chain([TP("f_max=1000"), naive, bias]),
}


def percent(model, d):
    mean, error = get_mean(train(cv(model, folds=10, store_all=False, n_jobs=-1), d)[0])
    return f"{100 * mean:.1f} ± {100 * error:.1f}%"


if __name__ == "__main__":
    print("Balanced error rates. Published: on the test set. Ours: cross-validated, NOT on the test set.\n")
    print("| data | published baseline | best entry | our baseline | `auto` |")
    print("|---" * 5 + "|")
    for name in sys.argv[1:] or PUBLISHED:
        D = load_challenge(name)
        ours = (percent(model, concat([D.train, D.valid])) for model in (BASELINES[name], auto))
        print(f"| {' | '.join((name.title(), *PUBLISHED[name], *ours))} |", flush=True)
