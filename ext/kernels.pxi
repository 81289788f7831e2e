# Everything that is compiled once per instruction set.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

import math

import numpy as np

cdef extern from *:
    long long SOURCE_DIGEST  # defined by setup.py

SOURCE_HASH = SOURCE_DIGEST

# Shared pieces
include "vector.pxi"
include "random.pxi"
include "parallel.pxi"
include "rows.pxi"
include "pairs.pxi"
include "batches.pxi"
include "dealing.pxi"
include "factor_epoch.pxi"
include "scoring.pxi"
include "normal.pxi"
include "ridge.pxi"

# One file per model
include "svdpp.pxi"
include "ordrec.pxi"
include "ordrec_probabilities.pxi"
include "multimf.pxi"
include "rbm.pxi"
include "bayes.pxi"
