"""The driver layer (`CudaDevice`, `DeviceArray`) against a fake CUDA driver."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

pytest.importorskip("numba_cuda")

from support.fake_cuda_driver import FakeCudaDriver, Status
from support.input_generator import InputGenerator

from strandwise.errors import InputError
from strandwise.parallel import gpu_discovery
from strandwise.simd import kernel
from strandwise.simd.cuda.compiler import compile_to_ptx
from strandwise.simd.cuda.device import WARPS_PER_MULTIPROCESSOR, find_gpus
from strandwise.simd.cuda.driver import DriverError
from strandwise.simd.cuda.self_test import run_self_test
from strandwise.simd.device import HOST_THREADS_PER_GPU


class Coefficients(NamedTuple):
    scale: np.float32
    offset: np.int16
    is_enabled: bool
    unused: np.ndarray


@kernel
def transform_rows(lanes, worker_index, worker_count, coefficients, source, target):
    for row in range(worker_index, source.shape[0], worker_count):
        for column in range(source.shape[1]):
            if coefficients.is_enabled:
                target[row, column] = source[row, column] * coefficients.scale + coefficients.offset


COEFFICIENTS = Coefficients(np.float32(0.5), np.int16(-3), True, np.empty(0, np.int64))


@pytest.fixture
def driver(monkeypatch):
    fake_driver = FakeCudaDriver()
    fake_driver.install(monkeypatch.setattr)
    return fake_driver


@pytest.fixture
def gpu(driver):
    (device,) = find_gpus()
    return device


def launch_transform(gpu, source, target=None):
    target = np.zeros(source.shape, np.float32) if target is None else target
    lanes = gpu.get_lanes(np.float32)
    gpu.launch(transform_rows, lanes, 2, COEFFICIENTS, source, target, outputs=[target])
    return target


def create_matrix():
    return np.arange(15, dtype=np.float32).reshape(3, 5)


def test_device_passes_self_test_and_frees_its_memory(driver, gpu):
    assert gpu.name == "GPU 0 (Fake)"
    assert run_self_test(gpu) is None
    assert driver.launches
    assert driver.allocations == {}


@pytest.mark.parametrize("source", [create_matrix(), create_matrix().T, create_matrix()[:, ::2]])
def test_launch_passes_tuples_scalars_and_arrays_of_any_layout(gpu, source):
    assert np.array_equal(launch_transform(gpu, source), source * 0.5 - 3)


def test_array_passed_twice_is_one_device_array(gpu):
    matrix = create_matrix()
    assert np.array_equal(launch_transform(gpu, matrix, matrix), create_matrix() * 0.5 - 3)


def test_launch_parameters_match_ptx_signature(driver, gpu):
    launch_transform(gpu, create_matrix())
    signature = re.search(r"\.entry \w+\((.*?)\)", compile_to_ptx(*driver.modules[0]), re.DOTALL)[1]
    expected_sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", signature)]
    assert driver.launches[0][-1] == expected_sizes


def test_module_is_loaded_once_and_each_thread_has_its_own_stream(driver, gpu):
    launch_transform(gpu, create_matrix())
    launch_transform(gpu, create_matrix())
    with ThreadPoolExecutor(1) as pool:
        pool.submit(launch_transform, gpu, create_matrix()).result()
    first_stream, second_stream, other_thread_stream = (launch[2] for launch in driver.launches)
    assert first_stream is second_stream is not other_thread_stream
    assert len(driver.modules) == 1


def test_worker_count_is_limited_by_jobs_multiprocessors_and_memory(driver, gpu):
    bytes_per_host_thread = driver.memory_bytes // (HOST_THREADS_PER_GPU + 1)
    assert gpu.choose_worker_count(5, 0) == 5
    assert gpu.choose_worker_count(10**6, 0) == WARPS_PER_MULTIPROCESSOR
    assert gpu.choose_worker_count(10**6, bytes_per_host_thread // 3) == 3
    assert gpu.choose_worker_count(10**6, 2 * driver.memory_bytes) == 1


def test_oversized_allocation_raises_memory_error(driver, gpu):
    with pytest.raises(MemoryError):
        gpu.allocate_scratch(driver.memory_bytes + 1, np.uint8)


def test_driver_error_names_function_and_status(driver, gpu):
    driver.failures["cuEventSynchronize"] = Status.CUDA_ERROR_ILLEGAL_ADDRESS
    with pytest.raises(DriverError, match="cuEventSynchronize: CUDA_ERROR_ILLEGAL_ADDRESS"):
        launch_transform(gpu, create_matrix())


def test_driver_without_devices_gives_no_gpus(driver):
    driver.failures["cuInit"] = Status.CUDA_ERROR_NO_DEVICE
    assert find_gpus() == []


def test_driver_that_cannot_start_is_reported(driver):
    driver.failures["cuInit"] = Status.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
    with pytest.raises(InputError, match="CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"):
        find_gpus()


@pytest.mark.parametrize(
    "failures",
    [
        {},
        {"cuMemAllocAsync": Status.CUDA_ERROR_OUT_OF_MEMORY},
        {"cuLaunchKernel": Status.CUDA_ERROR_LAUNCH_FAILED},
    ],
    ids=["no failure", "out of memory", "launch failure"],
)
def test_command_output_equals_cpu_output(driver, gpu, failures, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_discovery, "get_tested_gpus", lambda: [gpu])
    driver.failures = failures
    arguments = InputGenerator(tmp_path).prepare_pair_search(150)
    status, stdout, stderr = cli(*arguments, "--device", "cuda")
    assert (status, stdout) == cli(*arguments)[:2]
    assert (gpu.name in stderr) == bool(failures)
    assert bool(driver.launches) != bool(failures)
