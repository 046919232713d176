"""Portable SIMD for Numba: a kernel is written once and compiled for a CPU or a GPU warp.

`operations.py` lists the vector operations, and docs/architecture.md the rules for kernels.
"""

from strandwise.simd import cpu as cpu
from strandwise.simd.aligned_arrays import aligned_empty, aligned_full
from strandwise.simd.compiler.decorators import device_function, kernel
from strandwise.simd.compiler.numba_types import Buffer, Mask, Registers, Vector
from strandwise.simd.device import Device, get_current_device
from strandwise.simd.lanes import Lanes, override_lane_defaults

__all__ = [
    "Buffer",
    "Device",
    "Lanes",
    "Mask",
    "Registers",
    "Vector",
    "aligned_empty",
    "aligned_full",
    "device_function",
    "get_current_device",
    "kernel",
    "override_lane_defaults",
]
