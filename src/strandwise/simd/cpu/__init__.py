"""The CPU back end: a vector is an LLVM vector, so one source gives AVX-512, AVX2 or NEON."""

from strandwise.simd import lowering
from strandwise.simd.cpu import cross_lane, table_lookup, thread_state

__all__ = ["cross_lane", "lowering", "table_lookup", "thread_state"]
