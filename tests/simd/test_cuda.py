"""The CUDA back end with no GPU: its code on an emulated warp, and through NVIDIA's compiler."""

import numpy as np
import pytest
from support.fake_gpu import FakeGpu
from support.warp_emulator import EmulatedGpu

from strandwise.simd import aligned_full, kernel
from strandwise.simd.cuda.self_test import run_self_test
from strandwise.simd.cuda.warp_intrinsics import get_warp_lanes


def test_emulated_warp_passes_the_self_test():
    assert run_self_test(EmulatedGpu()) is None


def test_self_test_detects_a_faulty_device():
    class FaultyGpu(FakeGpu):
        def launch(self, *arguments, outputs):
            super().launch(*arguments, outputs=outputs)
            outputs[0][200] += 1

    assert run_self_test(FaultyGpu()) == "result 3 of the int16 check"


@kernel
def run_saturation_and_atomics(lanes, worker_index, worker_count, values, counter):
    cells = lanes.buffer(values)
    a = lanes.load(cells, 0)
    lanes.store(cells, lanes.width, lanes.add_saturating(a, a) + lanes.add_saturating(-a, -a))
    previous = lanes.atomic_add(counter, 0, 3)
    cells[0] += previous + lanes.atomic_load(counter, 0)


def test_saturation_atomics_and_scalar_writes_on_a_warp():
    device = EmulatedGpu()
    values, counter = aligned_full(128, 20_000, np.int16), np.array([5])
    device.launch(run_saturation_and_atomics, device.get_lanes(np.int16), 1, values, counter)
    assert (values[0], counter[0], set(values[64:])) == (20_013, 8, {-1})


@pytest.mark.parametrize("capability", [(7, 5), (8, 0), (9, 0)])
def test_each_operation_assembles(capability):
    pytest.importorskip("numba_cuda")
    from strandwise.simd.cuda.compiler import assemble_cubin, compile_to_ptx

    device = FakeGpu()
    run_self_test(device)
    device.launch(
        run_saturation_and_atomics,
        device.get_lanes(np.int16),
        1,
        np.zeros(128, np.int16),
        np.array([5]),
    )
    for (launched, dtype), arguments in device.argument_types.items():
        ptx = compile_to_ptx(launched, get_warp_lanes(dtype, capability), arguments, capability)
        assert assemble_cubin(ptx, capability)
        assert ("s16x2" in ptx) == (capability == (9, 0) and dtype == np.int16)
