"""The kernels for x86 processors with AVX2 and FMA: the same source, other compiler flags."""

include "kernels.pxi"
