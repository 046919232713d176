"""The two decorators that compile a function: `kernel` and `device_function`."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np
from numba.core import caching, compiler, registry, types

from strandwise.simd.compiler.kernel_cache import CacheEntry, compute_fingerprint
from strandwise.simd.compiler.no_unroll_pipeline import NoUnrollCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Without reference counting a kernel cannot allocate, and array views cost nothing.
_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def log_compilation_notice() -> None:
    logging.getLogger("strandwise").info("compiling for this machine; later runs skip this")


def _build_cache_key(value: Any) -> str:
    """Identify a kernel by its name, sources and closure values, which a factory may vary."""
    function = getattr(value, "py_func", None)
    if function is None:
        return repr(value.tolist() if isinstance(value, np.ndarray) else value)
    source_path = Path(function.__code__.co_filename)
    sources = compute_fingerprint(source_path).hex() if source_path.is_file() else ""
    cells = [_build_cache_key(cell.cell_contents) for cell in function.__closure__ or ()]
    return f"{function.__module__}.{function.__qualname__}{sources}{cells}"


def get_cache_entry(kernel: Any, variant: Any) -> CacheEntry:
    code, key = kernel.py_func.__code__, f"{_build_cache_key(kernel)}{variant}"
    return CacheEntry.for_source(code.co_filename, code.co_name, key)


class _KernelCache(caching.NullCache):
    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> Any:
        stored = get_cache_entry(self._dispatcher, signature).load()
        if stored is None:
            log_compilation_notice()
            return None
        # Numba would first load all its lowering rules, which costs more than most runs.
        return compiler.CompileResult._rebuild(context, *stored)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            # Callees handle no Python objects, so they never read their environments. Loading
            # those would import Numba's NumPy support and SciPy, which takes 0.2 s.
            *fields, _callee_environments = result._reduce()
            get_cache_entry(self._dispatcher, signature).save((*fields, ()))


class _KernelDispatcher(registry.CPUDispatcher):
    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Compile once for all literal arguments, which inlining folds anyway."""
        keyword_types = {name: types.unliteral(numba_type) for name, numba_type in keywords.items()}
        return super().get_call_template(tuple(map(types.unliteral, args)), keyword_types)


def _create_dispatcher(function: Any, disable_loop_optimization: bool, **options: bool) -> Any:
    pipeline = NoUnrollCompiler if disable_loop_optimization else compiler.Compiler
    return _KernelDispatcher(
        function, targetoptions={**_OPTIONS, **options}, pipeline_class=pipeline
    )


@overload
def kernel(function: Function) -> Function: ...
@overload
def kernel(*, disable_loop_optimization: bool) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, *, disable_loop_optimization: bool = False) -> Any:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk.

    `disable_loop_optimization` stops LLVM from unrolling or vectorising loops of unknown length.
    """
    if function is None:
        return functools.partial(kernel, disable_loop_optimization=disable_loop_optimization)
    dispatcher = _create_dispatcher(function, disable_loop_optimization, nogil=True)
    dispatcher._cache = _KernelCache(dispatcher)
    return dispatcher


def device_function(
    function: Any = None, *, inline: bool = True, disable_loop_optimization: bool = False
) -> Any:
    """Compile a function that only kernels call.

    A large function with many call sites compiles faster with `inline=False`.
    """
    if function is None:
        return functools.partial(
            device_function, inline=inline, disable_loop_optimization=disable_loop_optimization
        )
    return _create_dispatcher(
        function, disable_loop_optimization, no_cpython_wrapper=True, forceinline=inline
    )
