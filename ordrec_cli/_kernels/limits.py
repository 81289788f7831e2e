"""The sizes that the kernels are built for.

Python checks users' input against them, and setup.py passes each to Cython as a compile-time
constant. setup.py runs this file before anything is installed, so it imports nothing.
"""

LANES = 16  # floats in a cache line, and in a vector of ext/common/simd.h
MAX_RATINGS_PER_STEP = LANES  # a minibatch has one rating in each lane
MAX_LEVELS = 101  # room for scores from 0 to 100
MAX_FACTORS = 2000
MAX_BAYES_FACTORS = 16 * LANES - 2  # a row also has a bias and a spare lane
MAX_STRIPES = 256  # a power of two
