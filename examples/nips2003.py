"""The NIPS 2003 table: the published results beside our baseline and our tuned model.

Ours are ten-fold cross-validation on the labelled examples (training and validation together), the tuned model nested
around five inner folds. They are not test-set figures, so the comparison with the published ones is only a guide. The
candidates were written down once, before any outer fold was looked at: one set was tried for each data set.

    python examples/nips2003.py [dexter arcene madelon dorothea]
"""

import sys

from clop import *

ALL = float("inf")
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
gaussian = svc("degree=0;gamma=[]")
CANDIDATES = {
    "dexter": param(
        chain([[take_sqrt, take_log, chain([take_sqrt, tfidf]), chain([take_log, tfidf])], s2n, normalize, svc]),
        {"f_max": [300, 1000, 3000, ALL], "shrinkage": [0.1, 0.5, 2]},
    ),
    "arcene": group(
        [
            param(
                chain([[standardize, take_sqrt, chain([take_sqrt, standardize])], s2n, normalize, machine]),
                {"f_max": [1100, 3000, ALL], "shrinkage": [0.01, 0.1]},
            )
            for machine in (svc, svc("degree=3"), gaussian)
        ]
    ),
    "madelon": param(
        chain([relief("k_num=10"), [standardize, chain([standardize, pc_extract("f_max=5"), standardize])], gaussian]),
        {"relief.f_max": [15, 20], "gamma": [0.3, 1, 2], "shrinkage": [0.3, 1]},
    ),
    "dorothea": param(
        chain([[TP, s2n, chi2], [naive, chain([naive, bias]), chain([normalize, svc("shrinkage=1;balance")])]]),
        "f_max",
        [100, 300, 1000, 3000],
    ),
}


def percent(model, d):
    mean, error = get_mean(train(cv(model, folds=10, store_all=False, n_jobs=-1), d)[0])
    return f"{100 * mean:.1f} ± {100 * error:.1f}%"


if __name__ == "__main__":
    print("Balanced error rates. Published: on the test set. Ours: cross-validated, NOT on the test set.\n")
    print(
        "| data | published baseline | best entry | our baseline | our tuned model | candidates |\n" + "|---" * 6 + "|"
    )
    for name in sys.argv[1:] or PUBLISHED:
        D = load_challenge(name)
        d, candidates = concat([D.train, D.valid]), CANDIDATES[name]
        ours = percent(BASELINES[name], d), percent(gridsel(candidates, folds=5), d)
        print(
            f"| {name.title()} | {' | '.join((*PUBLISHED[name], *ours))} | {candidates.count_variants()} |", flush=True
        )
