"""The thresholds that decide p-values. `benchmarks/calibration.py` measures them together; run it after a change."""

# When a table is doubted.
WORTH_CHECKING = 0.45  # the p-value above which a table stands; one huge outlier holds F at 1 whatever the rest do
WORTH_COUNTING = 0.3  # the same for count tables, which have no outliers
TOLERATED_ERROR = 0.2  # in log(p), as foreseen by the first terms of Cramer's series
FAR_OFF = 1.5  # a table stands unless the permutation tail differs from it by more than this factor
DEEPEST_DOUBT = 4.9  # the |z| of p = 1e-6; a table that is good so far is left alone beyond it
NOT_NORMAL = 15.0  # Jarque and Bera's statistic, which about one normal feature in 500 exceeds
NOT_NORMAL_TARGET = 6.0  # the same at 5%, since there is only one target
SKEWED_CROWD = 0.4  # the median skewness at which features are taken as skewed even where they cannot show it alone
HEAVY_CROWD = 0.08  # the same for their mean kurtosis, over that of normal samples and its sampling error
LEAST_CROWD = 30  # features, for that median and for a prior on their variances
AMPLE_EXAMPLES = 24  # in two equal classes, with which shuffles can show p = 1e-6
DOMINANT_SHARE = 0.5  # of a feature's squares, in one value
LUMP = 0.25  # the share of equal values at which a feature is not normal
MANY_ENTRIES = 100  # other than that value, which no few blocks can hold
PERFECT_SHARE = 1 - 1e-12  # of the squares; then nothing is left within the classes
WELCH_CLASS = 12  # examples; with fewer, beside a larger class, Welch's table errs over twofold at 1e-4 (simulated)
WELCH_TAIL = 0.02  # the p-value below which that shows
THIN_COUNT = 5  # an expected count below which chi-squared fails (Cochran 1954)
WELL_FILLED = 25  # an expected count from which only a skewed cell puts it off by more than a factor of two

# The choices of `significance`.
HEAVY_TAILS = 6.0  # the kurtosis of Laplace's distribution, for which ranks need a third fewer examples than means
AMPLE_ARRANGEMENTS = 1e9  # of the labels; with fewer, ranks cannot give the p-values that many features call for
FEW_ARRANGEMENTS = 1e6  # with fewer, the strongest features would all tie at the least permutation p-value
UNLIKE_THE_PRIOR = 1e-5  # the tail of the variances' distribution beyond which one is left unmoderated

# Study designs.
FEW_OBSERVATIONS = 40  # up to which `significance` moderates variances, and tails follow the covariates exactly
LEAST_STRATUM = 4  # observations that are matched on their covariates; with more of them, the root of their number
ROOMY_STRATA = 0.8  # the share of the degrees of freedom that crossing the categorical covariates must leave
UNEVEN_REPLICATES = 0.1  # the p-value below which the numbers of replicates are taken to go with the labels
UNLIKE_SLOPES = 0.1  # the p-value below which subjects are taken to respond each in their own way
LITTLE_EXPLAINED = 0.25  # of a feature's squares, by covariates; its zeros may then be shuffled as they are
POOLING_ERROR = 1.1  # the most by which uneven replicates may make a pooled variance too small
EVEN_TAILS = 4.5  # the kurtosis up to which means of few and of many rows are alike enough; a binary feature of 16%
JUST_FOUND = 4.0  # the |z| that a discovery among thousands of features needs
POOLED_PROBES = 2_000_000  # that check a moderated test beside a small class; a few hundredths of a second
LISTED_SHUFFLES = 2000  # up to so many arrangements of the labels, probes use each at most once

# Permutation tails. `benchmarks/tail_accuracy.py` holds them against brute force.
VERY_FEW_TABLES = 300  # of values against labels, which are all visited
FEW_TABLES = 4000  # that are visited where no saddlepoint is safe
UNLIKELY_TABLE = 1e-15  # beside the tail, or at first beside 1, for a visit to skip it; eight deviations out
MOST_TABLES = 500_000  # that are visited for a small p-value; some hundredths of a second
LEAST_UNDECIDED = 1.5  # the summed variance of the values' being drawn, below which a saddlepoint is too near the edge
LARGEST_RIPPLE = 0.3  # relative, of a sum that moves in nearly equal steps
LARGEST_JUMP = 2.5  # of one value, in deviations of the smaller values' sum; two normal peaks part at 2
SHARED_SHUFFLES = (2048, 16_384)  # that features in many classes meet first, and then if that may settle them
SURE_EXCEEDANCES = 48  # which give a tail to a seventh
SHUFFLED_ROWS = 1000  # up to which such shuffles are quicker than a beam
FIRST_BEAM = 96  # partial shuffles kept at a time; that shows how small a p-value is
SHALLOW_DEPTH = 3  # the -log(p) up to which that first beam errs by about a tenth
FITTED_DEPTH = 46  # beyond p = 1e-20, a curve fitted to the first beam stands
BEAM = 384  # of the second, which is aimed by the first
CHEAP_BRANCHES = 1000  # values times labels, at which that beam takes two milliseconds
SMOOTH_FREEDOM = 3  # of a table's filled margins, from which its statistic has so many values that its tail is smooth
FILLED_MARGIN = 10  # examples
KNOT_STEP = 0.25  # in the statistic's root; between such knots log(p) is straight to a fiftieth
MOST_LABELS = 32  # in a stratum; a real target's values are gathered into so many, which keep 99% of its variance

# How many probes.
FIRST_DRAW = 2000  # per kind of feature: p = 0.05 then has a relative error of a tenth
ENOUGH_EXCEEDANCES = 10  # of its best feature settle a kind (Besag and Clifford 1991)
REACHABLE_FDR = 0.01  # the least usual cut
SLOW_REACHABLE_FDR = 0.04  # just under the commonest, for a ranker that would take long to reach the other
USUAL_FDR = 0.05  # what a given p_num should be able to show when no cut says otherwise
LEAST_SHUFFLES = 16  # correlated features rise and fall together; with one shuffle Arcene shows twice its discoveries
AMPLE_SHUFFLES = 200  # where they are cheap; with 16, Arcene's discoveries still vary twofold with the seed
MOST_RERUNS = 200  # of a multivariate ranker, unless p_num asks for more
PARTS_IN_PLACE = 8  # so that a run with probes among the features keeps seven eighths of the signal
PROBES_FOR_A_SCALE = 400  # whose mean score is then known to a twentieth
PLENTY = 5  # probes per kind and feature, at which 20 unbeaten features show an FDR of 0.01
FIRST_LOOK = 0.2  # of a scarce p_num, spread over all kinds; 0.15 to 0.25 do as well on Dexter and Arcene
TIE = 1e-9  # relative: a probe that ties in theory must count, though its arithmetic differs

# Kinds of feature.
MOST_KINDS = 64
PROBES_PER_KIND = 1000  # the least that a given p_num leaves to a kind, on average
SMALL_KIND = 1 / 40  # of the features; it joins a close neighbour, since each of its probes costs many shuffles
SMALL_KIND_OF_RERUNS = 1 / 8  # so that MOST_RERUNS give each kind 25 probes per feature of the data
