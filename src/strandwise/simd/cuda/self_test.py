"""A self-test that compares each SIMD operation on a device with the CPU."""

import numpy as np

from strandwise.simd import Buffer, Device, Lanes, Vector, aligned_empty, device_function, kernel

RESULT_COUNT = 20


@device_function
def _append_vector(lanes: Lanes, output: Buffer, vector: Vector) -> Buffer:
    lanes.store(output, 0, vector)
    return output + lanes.width


@kernel
def _run_common_operations(
    lanes: Lanes,
    worker_index: int,
    worker_count: int,
    values: np.ndarray,
    indices: np.ndarray,
    results: np.ndarray,
) -> None:
    """Write RESULT_COUNT vectors of `results` for each worker, from `values` and `indices`."""
    source = lanes.buffer(values) + worker_index * lanes.width
    output = lanes.buffer(results) + worker_index * RESULT_COUNT * lanes.width
    a, b = lanes.load(source, 0), lanes.load_unaligned(source, lanes.width + 1)
    low, high = lanes.interleave(a, b)
    is_greater = a > b
    output = _append_vector(lanes, output, max(a + b, a - 7, min(b, 3)) * 2 - lanes.iota())
    output = _append_vector(lanes, output, lanes.select(is_greater & (a != 5), abs(b), -a))
    output = _append_vector(lanes, output, lanes.shift_up(a, b))
    output = _append_vector(lanes, output, lanes.shift_up(a, 9, 6))
    output = _append_vector(lanes, output, lanes.shift_down(a, b, 3))
    index_vector = lanes.with_dtype(indices.dtype.type).load(indices, 0)
    output = _append_vector(lanes, output, lanes.gather(source, index_vector))
    output = _append_vector(lanes, _append_vector(lanes, output, low), high)
    output = _append_vector(lanes, output, lanes.prefix_max(a) + lanes.splat_last(b))
    output = _append_vector(lanes, output, lanes.lookup(source, 2, index_vector))
    lanes.store(output, 0, a)
    output[lanes.width] = lanes.reduce_max(a) + lanes.reduce_min(b) + lanes.reduce_sum(a)
    output[lanes.width + 1] = (
        lanes.extract(a, 13) + lanes.any(is_greater) + 2 * lanes.all(is_greater)
    )
    output[lanes.width + 2] = lanes.first(a > 40) + lanes.first(a > 99)
    dividend = source[0] * 10**15 + 7
    quotient, remainder = dividend // (worker_count * 10**14 + 3), dividend % (worker_count * 999)
    output[lanes.width + 3] = quotient + remainder
    selected_count = lanes.compress(output, 2 * lanes.width, a, is_greater)
    lanes.store_unaligned(
        output, 2 * lanes.width + selected_count, lanes.splat(lanes.count(is_greater))
    )


@kernel
def _run_int32_operations(
    lanes: Lanes,
    worker_index: int,
    worker_count: int,
    values: np.ndarray,
    counter: np.ndarray,
    results: np.ndarray,
) -> None:
    """Run the operations that only some element types support."""
    output, floats, a = lanes.buffer(results), lanes.with_dtype(np.float32), lanes.load(values, 0)
    for vector in lanes.gather_four(values, lanes.iota() * 5 & 31):
        output = _append_vector(lanes, output, vector)
    output = _append_vector(lanes, output, lanes.add_saturating(a, lanes.highest - 9))
    output = _append_vector(lanes, output, lanes.convert(floats.fma(floats.convert(a), 3, 7)))
    previous = lanes.atomic_add(counter, 0, 3)
    _append_vector(lanes, output, lanes.splat(previous * lanes.atomic_load(counter, 0)))


def _check_int32_operations(device: Device) -> bool:
    lanes, values = device.get_lanes(np.int32), np.arange(-20, 20, dtype=np.int32)
    a, indices = values[: lanes.width], np.arange(lanes.width) * 5 & 31
    saturated = np.minimum(a, 9) + (np.iinfo(np.int32).max - 9)
    expected = [*(values[indices + step] for step in range(4)), saturated, 3 * a + 7, 0 * a + 5 * 8]
    results = np.zeros((len(expected), lanes.width), np.int32)
    device.launch(
        _run_int32_operations, lanes, 1, values, np.array([5]), results, outputs=[results]
    )
    return np.array_equal(results, expected)


@kernel
def _run_lookup_four(
    lanes: Lanes,
    worker_index: int,
    worker_count: int,
    table: np.ndarray,
    indices: np.ndarray,
    results: np.ndarray,
) -> None:
    output, index_vector = lanes.buffer(results), lanes.load(indices, 0)
    for vector in lanes.lookup_four(table, (64, 0, 3, 32), index_vector):
        output = _append_vector(lanes, output, vector - index_vector)


def _check_lookup_four(device: Device, lanes: Lanes) -> bool:
    """Return whether `lookup_four` agrees with NumPy, on entries of both signs."""
    table = (np.arange(96) * 37 % 256 - 128).astype(lanes.dtype)
    indices = (np.arange(lanes.width) * 13 % 31 + 1).astype(lanes.dtype)
    results = np.zeros((4, lanes.width), lanes.dtype)
    device.launch(_run_lookup_four, lanes, 1, table, indices, results, outputs=[results])
    return np.array_equal(results, [table[start + indices] - indices for start in (64, 0, 3, 32)])


def _launch_common_operations(device: Device, lanes: Lanes) -> np.ndarray:
    worker_count = 2
    values = aligned_empty((worker_count + 2) * lanes.width + 32, lanes.dtype)
    values[:] = np.random.default_rng(0).integers(-50, 50, len(values))
    indices = (np.arange(lanes.width) * 13 % 32).astype(f"i{lanes.dtype.itemsize}")
    results = np.zeros(worker_count * RESULT_COUNT * lanes.width, lanes.dtype)
    arguments = values, indices, results
    device.launch(_run_common_operations, lanes, worker_count, *arguments, outputs=[results])
    return results


def run_self_test(device: Device) -> str | None:
    """Describe the first result that differs from the CPU's at the same width, or return None."""
    for dtype in (*device.integer_types, np.float32):
        lanes = device.get_lanes(dtype)
        actual = _launch_common_operations(device, lanes)
        expected = _launch_common_operations(Device(), Lanes(dtype, lanes.nbytes))
        if mismatches := np.flatnonzero(actual != expected).tolist():
            result_index = mismatches[0] // lanes.width % RESULT_COUNT
            return f"result {result_index} of the {lanes.dtype} check"
    for dtype in (np.int16, np.int32):
        if not _check_lookup_four(device, device.get_lanes(dtype)):
            return f"the {dtype.__name__} check of lookup_four"
    return None if _check_int32_operations(device) else "the check of 32-bit operations"
