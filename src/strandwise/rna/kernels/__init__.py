"""RNA kernels: the bytecode interpreter of the fill and traceback, and structure analysis."""

import functools

from strandwise import simd

# Most loops run for one or two iterations, over the terms of an address or the vectors of a row,
# so unrolling and auto-vectorisation only add overhead.
device_function = functools.partial(simd.device_function, disable_loop_optimization=True)
kernel = simd.kernel(disable_loop_optimization=True)
