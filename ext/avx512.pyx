"""The kernels for x86 processors with AVX-512: the same source, other compiler flags."""

include "kernels.pxi"
