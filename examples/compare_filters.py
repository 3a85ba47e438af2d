"""Validation BER on Dexter against the number of features, for each kind of filter.

The error bar of each point is about 1.5 points, so most of the curves cannot be told apart.
"""

from figures import panels, save

from clop import *

SIZES = [10, 30, 100, 300, 1000]
FAMILIES = {
    "moments and ranks": [s2n, Ttest, fisher, moderated_t, aucfs, TP],
    "count tables": [chi2, mutual_information, gain_ratio, bns, odds_ratio, ssv, mdl],
    "features together": [relief, relieff, multisurf, mrmr, jmi, cmim, group_correlation],
}

D = load_challenge("dexter")
for ax, (family, filters) in zip(panels(1, 3, (12, 3.9), sharey=True), FAMILIES.items(), strict=True):
    for ranker in filters:
        candidates = param(chain([ranker, normalize, svc("shrinkage=0.5")]), "f_max", SIZES)
        ax.plot(SIZES, 100 * ber(test(train(candidates, D.train)[1], D.valid)), "o-", ms=3, label=ranker.__name__)
    ax.set(title=family, xscale="log", xlabel="number of features", ylabel="validation BER, %")
    ax.label_outer()
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small")
save(ax, "filters.png")
