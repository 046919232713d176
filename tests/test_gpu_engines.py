"""Each engine's GPU code path on a fake GPU, and the compilation of the kernels it launches."""

import functools

import numpy as np
import pytest
from support.fake_gpu import FakeGpu
from support.gpu_commands import GPU_COMMANDS, compare_outputs
from support.input_generator import InputGenerator, read_command_output

from strandwise.parallel import gpu_discovery
from strandwise.simd.cuda.warp_intrinsics import MIN_DPX_CAPABILITY, get_warp_lanes

COMPUTE_CAPABILITIES = [(7, 5), (8, 0), (9, 0)]


@functools.cache  # several commands launch the same kernel
def assert_kernel_compiles(kernel, dtype, argument_types):
    from strandwise.simd.cuda.compiler import assemble_cubin, compile_to_ptx

    for capability in COMPUTE_CAPABILITIES:
        ptx = compile_to_ptx(kernel, get_warp_lanes(dtype, capability), argument_types, capability)
        if dtype == np.int16:
            assert ("max.s16x2" in ptx) == (capability >= MIN_DPX_CAPABILITY)
    assert assemble_cubin(ptx, capability)


@pytest.mark.parametrize("command_name", GPU_COMMANDS)
def test_output_equals_cpu_output_and_kernels_compile(command_name, cli, tmp_path, monkeypatch):
    arguments = GPU_COMMANDS[command_name](InputGenerator(tmp_path))
    gpu = FakeGpu()
    monkeypatch.setattr(gpu_discovery, "get_tested_gpus", lambda: [gpu])

    _, cpu_stdout, cpu_stderr = cli(*arguments)
    cpu_output = read_command_output(arguments, cpu_stdout)
    status, gpu_stdout, gpu_stderr = cli(*arguments, "--device", "cuda")
    gpu_output = read_command_output(arguments, gpu_stdout)
    assert (status, gpu_stderr) == (0, cpu_stderr)
    assert cpu_output.count("\n") > 1
    assert compare_outputs(arguments, gpu_output, cpu_output) is None
    assert gpu.argument_types

    pytest.importorskip("numba_cuda")
    for (kernel, dtype), argument_types in gpu.argument_types.items():
        assert_kernel_compiles(kernel, dtype, argument_types)
