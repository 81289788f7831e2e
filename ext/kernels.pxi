# Everything that is compiled once per instruction set.
#
# LANES and the limits in ordrec_cli/_kernels/limits.py arrive as compile-time constants.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import math

import numpy as np

cdef extern from *:
    long long SOURCE_DIGEST  # defined by setup.py

SOURCE_HASH = SOURCE_DIGEST

include "common/vector.pxi"
include "common/random.pxi"
include "common/parallel.pxi"
include "common/rows.pxi"
include "common/pairs.pxi"
include "common/scoring.pxi"
include "common/distributions.pxi"
include "common/normal.pxi"
include "common/ridge.pxi"

include "sgd/batches.pxi"
include "sgd/partition.pxi"
include "sgd/sums.pxi"
include "sgd/implicit.pxi"
include "sgd/factor_epoch.pxi"
include "sgd/fold_in.pxi"
include "sgd/row_traffic.pxi"

include "models/biases.pxi"
include "models/svdpp.pxi"
include "models/ordrec.pxi"
include "models/ordrec_probabilities.pxi"
include "models/multimf.pxi"
include "models/rbm.pxi"
include "models/bayes.pxi"
include "models/bayes_latents.pxi"
include "models/bayes_effects.pxi"

include "rankers/selection.pxi"
include "rankers/products.pxi"
include "rankers/neighbours.pxi"
include "rankers/histories.pxi"
include "rankers/candidates.pxi"
include "rankers/network.pxi"
include "rankers/similar.pxi"
