"""Where one route overtakes another, and how much work is cheap; `benchmarks/run.py` measures them."""

# Blocks, in float64 values.
CACHE_CELLS = 1 << 15  # stays in a core's own cache
BLOCK_CELLS = 1 << 21  # 16 MB: large enough for BLAS, small beside the data
SCORING_CELLS = 1 << 18  # for a user's score, or a task of probes: a few temporaries still fit the shared cache
SCRATCH_CELLS = 1 << 18  # the largest temporary that is kept for reuse
HELD_CELLS = 1 << 22  # the largest copy that a filter makes rather than working in blocks
HELD_DISTANCES = 1 << 25  # that Relief keeps between shuffles, and clustering between segments
WORTH_THREADS = 1.2e6  # nanoseconds of work below which waking a thread costs more than it saves
PATIENCE = 1e9  # nanoseconds spent on doing without compiled loops: more than loading them takes, less than compiling

# Products and kernels.
COMPILE_ABOVE = 500_000  # kernel values below which numpy's exp is quick enough
DENSE_ABOVE = 0.12  # sparse rows fuller than this are multiplied faster as dense ones
COMMON_COLUMN = 0.06  # a column fuller than this is cheaper to multiply through BLAS than entry by entry
SMALL_PRODUCT = 1 << 26  # multiplications that BLAS does in the time that sparse bookkeeping takes
SHARED_GRAM_ROWS = 3000  # up to which a grid's candidates build their Gram matrices from one another's
UPDATED_GRAM_ROWS = 2000  # up to which elimination and wrappers update a Gram matrix instead of retraining

# The routes of svm/routes.py, in rows.
NEWTON_ROWS = 600
BOXED_NEWTON_WIDTH = 250  # features
LINEAR_GRAM_ROWS, SPARSE_GRAM_ROWS = 2500, 400
COORDINATES_ABOVE = 1000  # or features; less is not worth loading the compiler for
SMALL_RIDGE, AMPLE_RIDGE = 0.01, 0.2  # as shares of the mean |x|^2
TALL = (3, 8)  # rows per feature from which Newton beats coordinate descent: below an ample ridge, and above
SERIES_ROWS = (160, 1000)
ACTIVE_SET_ROWS = (200, 600)  # up to which elimination keeps an inverse: always, and if there are more features
SIMPLEX_UP_TO = 300  # features of a linear programme; beyond, an interior point is quicker
DENSE_PROGRAMME_CELLS = 20_000  # entries of a linear programme, below which HiGHS is as quick
RESCUE_ROWS = 12_000
INTERIOR_ROWS = 6000  # up to which the interior point may factorise a Gram matrix some thirty times

# What the interior point may hold as dense columns.
EXPLICIT_CELLS = 5e7
EXPLICIT_COLUMNS = 500  # the widest, where the others go into a Gram matrix
MOST_MONOMIALS = 50_000

# Probes.
CHEAP_VALUES = 3e7  # that a kind's probes may hold and still be scored in about a second
QUICK_PROBES = 2_000_000  # scored by matrix products in some hundredths of a second
