"""Compiles kernels to PTX and cubin. It needs no GPU, and is the only user of numba-cuda."""

import contextlib
import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numba
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda
from numba.cuda import datamodel, dispatcher
from numba.cuda.extending import intrinsic

from strandwise.simd.compiler.numba_types import WARP_THREADS
from strandwise.simd.cuda import cross_lane as cross_lane
from strandwise.simd.cuda.ptx_division import inline_divisions
from strandwise.simd.cuda.warp_intrinsics import ENTRY_NAME
from strandwise.simd.lanes import Lanes
from strandwise.simd.lowering.emitter import DATA_MODELS

# This many warps must fit in a multiprocessor, which allows 128 registers for each thread.
MIN_RESIDENT_WARPS = 16

for _numba_type, _model in DATA_MODELS.items():
    datamodel.default_manager.register(_numba_type, _model(datamodel.models))


@contextlib.contextmanager
def _override_compute_capability(capability: tuple[int, int]) -> Iterator[None]:
    """Make numba-cuda compile callees for `capability`.

    It applies `cc` to the entry function only, and compiles callees for the current GPU. It has no
    public option for this, so its query for the current GPU is replaced.
    """
    get_current_device = dispatcher.get_current_device
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
    try:
        yield
    finally:
        dispatcher.get_current_device = get_current_device


def compile_to_ptx(
    kernel: Callable[..., None], lanes: Lanes, arguments: Any, capability: tuple[int, int]
) -> str:
    """Compile a kernel. Each block is one warp, so the assembler knows that it never diverges."""

    @intrinsic
    def get_lanes(_: Any) -> Any:
        return lanes._numba_type_(), lambda context, *_: context.get_dummy_value()

    def entry(arguments: tuple) -> None:
        worker_index, worker_count = numba.int64(cuda.blockIdx.x), numba.int64(cuda.gridDim.x)
        kernel(get_lanes(), worker_index, worker_count, *arguments)

    with _override_compute_capability(capability):
        launch_bounds = WARP_THREADS, MIN_RESIDENT_WARPS
        ptx, _ = cuda.compile_ptx(entry, (arguments,), cc=capability, launch_bounds=launch_bounds)
    mangled_name = re.findall(r"\.entry (\w+)", ptx)[0]  # it encodes every argument's type
    return inline_divisions(ptx.replace(mangled_name, ENTRY_NAME))


def assemble_cubin(ptx: str, capability: tuple[int, int]) -> bytes:
    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    return Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code
