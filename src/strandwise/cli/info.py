"""The report of `strandwise info`."""

import numba

from strandwise import __version__
from strandwise.errors import InputError
from strandwise.parallel import get_available_memory, get_usable_core_count
from strandwise.parallel.gpu_discovery import find_gpus
from strandwise.parallel.system_limits import format_byte_count
from strandwise.simd.compiler.kernel_cache import get_cache_directory
from strandwise.simd.cpu_features import get_cpu_name, get_instruction_set, get_native_vector_bytes


def _describe_gpus() -> str:
    try:
        return ", ".join(gpu.name for gpu in find_gpus()) or "none"
    except ImportError:
        return "none (the cuda extra is not installed)"
    except InputError as error:
        return f"none ({error})"


def describe_machine() -> dict[str, str]:
    vector_bits = 8 * get_native_vector_bytes()
    return {
        "version": f"{__version__} (Numba {numba.__version__})",
        "vector width": f"{vector_bits} bits ({get_instruction_set()}, {get_cpu_name()})",
        "cores": str(get_usable_core_count()),
        "memory": f"{format_byte_count(get_available_memory())} available",
        "GPUs": _describe_gpus(),
        "cache": str(get_cache_directory()),
    }
