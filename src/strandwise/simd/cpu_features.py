"""The instruction sets of the CPU that kernels are compiled for."""

import functools
import platform

from llvmlite import binding
from numba.core import codegen, config

# Every processor of an architecture has these, but LLVM does not list them on every system.
_BASELINE_FEATURES = {"x86_64": {"sse"}, "aarch64": {"neon"}, "arm64": {"neon"}}


@functools.cache
def get_cpu_features() -> frozenset[str]:
    """Return the enabled features: the host's, unless NUMBA_CPU_FEATURES narrows them."""
    override = config.CPU_FEATURES
    feature_string = codegen.get_host_cpu_features() if override is None else override
    enabled = {name[1:] for name in feature_string.split(",") if name.startswith("+")}
    return frozenset(enabled | _BASELINE_FEATURES.get(platform.machine(), set()))


def get_cpu_name() -> str:
    return str(config.CPU_NAME or binding.get_host_cpu_name())


def get_native_vector_bytes() -> int:
    return 64 if "avx512bw" in get_cpu_features() else 32 if "avx2" in get_cpu_features() else 16


def get_instruction_set() -> str:
    baseline = "NEON" if "neon" in get_cpu_features() else "SSE"
    return {64: "AVX-512", 32: "AVX2", 16: baseline}[get_native_vector_bytes()]
