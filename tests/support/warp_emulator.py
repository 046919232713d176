"""Runs the CUDA back end's generated code without a GPU, with 32 CPU threads as one warp.

Only the PTX primitives of `WarpEmitter` are replaced. The threads synchronise only in sync, shuffle
and ballot, so a missing sync appears as a data race.
"""

import ctypes
import threading
import zlib
from pathlib import Path

import numpy as np
from llvmlite import binding, ir

from strandwise.simd import Device, Lanes
from strandwise.simd.compiler.numba_types import WARP_BYTES, WARP_THREADS
from strandwise.simd.cuda import cross_lane as cross_lane  # registers the warp lowerings
from strandwise.simd.cuda.warp_intrinsics import WarpEmitter
from strandwise.simd.lowering.emitter import EMITTERS, I8, I32, I64

# The target's name is part of the kernel cache's key, so editing this file invalidates its kernels.
EMULATED_TARGET = f"emulated warp {zlib.crc32(Path(__file__).read_bytes()):08x}"
EMULATED_TILE = 16  # the smallest tile that selects the kernels' GPU variants
MAX_WORKER_COUNT = 2

_libc = ctypes.CDLL(None)
# The state of the one emulated warp, which generated code accesses through global symbols.
_warp_state = {
    "emulated_barrier": (ctypes.c_int64 * 8)(),  # pthread_barrier_t
    "emulated_thread_index_key": ctypes.c_uint32(),  # pthread_key_t
    "emulated_shuffle_buffer": (ctypes.c_int32 * WARP_THREADS)(),
}
_warp_lock = threading.Lock()
_libc.pthread_barrier_init(_warp_state["emulated_barrier"], None, WARP_THREADS)
_libc.pthread_key_create(ctypes.byref(_warp_state["emulated_thread_index_key"]), None)
for _symbol, _variable in _warp_state.items():
    binding.add_symbol(_symbol, ctypes.addressof(_variable))


class EmulatedWarpEmitter(WarpEmitter):
    """Implements the warp primitives with a pthread barrier and a shared buffer."""

    def _declare_global(self, symbol, llvm_type):
        module = self.builder.module
        return module.globals.get(symbol) or ir.GlobalVariable(module, llvm_type, symbol)

    def _all_gather(self, word):
        """Return a vector of every thread's `word`."""
        builder, buffer = self.builder, self._declare_global("emulated_shuffle_buffer", I32)
        builder.store(word, builder.gep(buffer, [self.get_thread_index()]))
        self.sync()
        vector_pointer = builder.bitcast(buffer, ir.VectorType(I32, WARP_THREADS).as_pointer())
        words = builder.load(vector_pointer, align=4)
        self.sync()
        return words

    def get_thread_index(self):
        key = self.builder.load(self._declare_global("emulated_thread_index_key", I32))
        return self.builder.trunc(self.call("pthread_getspecific", I64, key), I32)

    def sync(self):
        self.call("pthread_barrier_wait", I32, self._declare_global("emulated_barrier", I8))

    def shuffle_word(self, word, source):
        source_thread = self.builder.and_(source, I32(WARP_THREADS - 1))
        return self.builder.extract_element(self._all_gather(word), source_thread)

    def ballot(self, vote):
        votes = self._all_gather(self.builder.zext(vote, I32))
        return self.builder.bitcast(self.builder.icmp_unsigned("!=", votes, votes.type(None)), I32)

    def permute_bytes(self, low, high, selector):
        builder, byte_vector = self.builder, ir.VectorType(I8, 4)
        nibbles = [selector >> shift & 15 for shift in range(0, 16, 4)]
        low, high = (builder.bitcast(word, byte_vector) for word in (low, high))
        selected = self.shuffle(low, high, [nibble & 7 for nibble in nibbles])
        sign_shifts = byte_vector([7 if nibble & 8 else 0 for nibble in nibbles])
        return builder.bitcast(builder.ashr(selected, sign_shifts), I32)


EMITTERS[EMULATED_TARGET] = EmulatedWarpEmitter


class EmulatedGpu(Device):
    """Runs the workers of a launch one after another on the emulated warp."""

    name = "emulated GPU"
    integer_types = (np.int16, np.int32)
    launch_count = 0

    def get_lanes(self, dtype):
        return Lanes(dtype, WARP_BYTES, checked=False, tile=EMULATED_TILE, target=EMULATED_TARGET)

    def choose_worker_count(self, job_count, scratch_bytes):
        return max(1, min(job_count, MAX_WORKER_COUNT))

    def launch(self, kernel, lanes, worker_count, *arguments, outputs=()):
        def run_thread(thread_index):
            key = _warp_state["emulated_thread_index_key"]
            _libc.pthread_setspecific(key, ctypes.c_void_p(thread_index))
            for worker_index in range(worker_count):
                kernel(lanes, worker_index, worker_count, *arguments)

        # Compile on the calling thread, so that a compilation error propagates to the test.
        kernel.compile(tuple(map(kernel.typeof_pyval, (lanes, 0, 0, *arguments))))
        threads = [
            threading.Thread(target=run_thread, args=(thread_index,), daemon=True)
            for thread_index in range(WARP_THREADS)
        ]
        with _warp_lock:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            self.launch_count += 1
