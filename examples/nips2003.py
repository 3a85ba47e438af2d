"""The NIPS 2003 table: the published results beside our baseline and our tuned model.

Ours are ten-fold cross-validation on the labelled examples (training and validation together), the tuned model nested
around five inner folds. They are not test-set figures, so the comparison with the published ones is only a guide. The
first candidate sets were fixed before any outer fold was run. Dexter and Madelon missed their aims, so each got one
second set, written knowing only that figure; both are shown, and nothing else was tried.

    python examples/nips2003.py [dexter arcene madelon dorothea]
"""

import sys

from clop import *

ALL = float("inf")
SIZES = [300, 1000, 3000, ALL]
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
        {"f_max": SIZES, "shrinkage": [0.1, 0.5, 2]},
    ),
    "arcene": param(
        chain(
            [
                [standardize, take_sqrt, chain([take_sqrt, standardize])],
                s2n,
                normalize,
                [svc, svc("degree=3"), gaussian],
            ]
        ),
        {"f_max": [1100, 3000, ALL], "shrinkage": [0.01, 0.1]},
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
twenty = relief("k_num=10;f_max=20")
five = chain([twenty, pc_extract("f_max=5"), standardize])
SECOND_CANDIDATES = {
    # Averaging over the number of features, instead of choosing it from noisy inner folds.
    "dexter": group(
        [
            ensemble([param(chain([counts, *weighting, normalize, s2n, normalize, svc(shrinkage=s)]), "f_max", SIZES)])
            for counts in (take_sqrt, take_log)
            for weighting in ([], [tfidf])
            for s in (0.1, 0.5)
        ]
    ),
    # Components of the unscaled features, since scaling magnifies the noise in the narrow ones.
    "madelon": param(
        chain([five, [gaussian, ensemble([gaussian, extra_trees("leaf_size=2")])]]),
        {"gamma": [0.5, 1, 2, 4], "shrinkage": [0.3, 1, 3]},
    ),
}


def percent(model, d):
    mean, error = get_mean(train(cv(model, folds=10, store_all=False, n_jobs=-1), d)[0])
    return f"{100 * mean:.1f} ± {100 * error:.1f}%"


if __name__ == "__main__":
    print("Balanced error rates. Published: on the test set. Ours: cross-validated, NOT on the test set.\n")
    print("| data | published baseline | best entry | our baseline | tuned, first set | tuned, second set |")
    print("|---" * 6 + "|")
    for name in sys.argv[1:] or PUBLISHED:
        D = load_challenge(name)
        d, sets = concat([D.train, D.valid]), (CANDIDATES[name], SECOND_CANDIDATES.get(name))
        tuned = [f"{percent(gridsel(s), d)} ({s._count_variants()} candidates)" if s is not None else "-" for s in sets]
        print(f"| {' | '.join((name.title(), *PUBLISHED[name], percent(BASELINES[name], d), *tuned))} |", flush=True)
