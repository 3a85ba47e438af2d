"""The thresholds that decide p-values. `benchmarks/calibration.py` measures them together; run it after a change."""

# Tables against permutation tails.
FAR_TOO_SMALL = 1.5  # a table stands unless the tail is this many times larger; saddlepoints err by less
WORTH_CHECKING = 1.6  # the |z| below which p exceeds 0.1, and no usual cut depends on it
FAIR_SHARE = 0.4  # with the smaller class at least this share, a feature's skewness cancels out of the t statistic
NOT_NORMAL = 15.0  # Jarque and Bera's statistic, which about one normal feature in 500 exceeds
ENUMERATED_ENTRIES = 10  # off the median, whose 2^10 arrangements are all visited
THIN_COUNT = 5  # an expected count below which chi-squared fails (Cochran 1954)
SLOW_LIMIT_COUNT = 25  # below it, G and Freeman-Tukey are kinder than Pearson's statistic
SKEWED_COUNT = 50  # below it, a cell's skewness can still bend the far tail ...
TAIL_BEND = 6  # ... which it does e-fold when skewness times z^3 reaches this (Cramer's series)

# How many probes.
FIRST_DRAW = 2000  # per kind of feature: p = 0.05 then has a relative error of a tenth
ENOUGH_EXCEEDANCES = 10  # of its best feature settle a kind (Besag and Clifford 1991)
REACHABLE_FDR = 0.01  # the least usual cut
SLOW_REACHABLE_FDR = 0.04  # just under the commonest, for a ranker that would take long to reach the other
USUAL_FDR = 0.05  # what a given p_num should be able to show when no cut says otherwise
LEAST_SHUFFLES = 16  # correlated features rise and fall together; with one shuffle Arcene shows twice its discoveries
AMPLE_SHUFFLES = 200  # where they are cheap; with 16, Arcene's discoveries still vary twofold with the seed
MOST_RERUNS = 200  # of a multivariate ranker, unless p_num asks for more
PLENTY = 5  # probes per kind and feature, at which 20 unbeaten features show an FDR of 0.01
FIRST_LOOK = 0.2  # of a scarce p_num, spread over all kinds; 0.15 to 0.25 do as well on Dexter and Arcene
TIE = 1e-9  # relative: a probe that ties in theory must count, though its arithmetic differs

# Kinds of feature.
MOST_KINDS = 64
PROBES_PER_KIND = 1000  # the least that a given p_num leaves to a kind, on average
SMALL_KIND = 1 / 40  # of the features; it joins a close neighbour, since each of its probes costs many shuffles
SMALL_KIND_OF_RERUNS = 1 / 8  # so that MOST_RERUNS give each kind 25 probes per feature of the data
