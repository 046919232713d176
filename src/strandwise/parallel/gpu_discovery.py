"""Finds the GPUs that work."""

import functools
from collections.abc import Sequence

from strandwise.errors import InputError
from strandwise.simd.device import Device


def summarize_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def find_gpus() -> Sequence[Device]:
    """Return the visible GPUs. Raise ImportError without the `cuda` extra."""
    import numba_cuda  # noqa: F401 (without it, numba.cuda is another, older module)

    from strandwise.simd.cuda import device

    return device.find_gpus()


@functools.cache
def get_tested_gpus() -> Sequence[Device]:
    """Return the visible GPUs, after a self-test of each. Raise InputError if one fails."""
    try:
        gpus = find_gpus()
    except ImportError:
        raise InputError(
            "GPUs need the cuda extra: run `pip install '.[cuda]'` in the clone"
        ) from None
    from strandwise.simd.cuda.self_test import run_self_test

    for gpu in gpus:
        try:
            failure = run_self_test(gpu)
        except Exception as error:  # drivers and compilers have their own exception types
            failure = summarize_error(error)
        if failure:
            raise InputError(f"{gpu.name} failed its self-test ({failure}); use --device cpu")
    return gpus
