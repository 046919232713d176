"""Each operation against NumPy. Each kernel runs many, to save compilation time."""

import numpy as np
import pytest

from strandwise.simd import Lanes, aligned_empty, aligned_full, device_function, kernel

DTYPES = [np.int8, np.int16, np.int32, np.float32]


def generate_rows(lanes, rows=3):
    rng = np.random.default_rng(lanes.width)
    values = aligned_empty((rows, lanes.width), lanes.dtype)
    if lanes.dtype.kind == "f":
        values[:] = rng.integers(1, 200, values.shape) * rng.choice([-0.25, 0.25], values.shape)
    else:
        limits = np.iinfo(lanes.dtype)
        values[:] = rng.integers(limits.min, limits.max, values.shape)
    values[1, 1] = values[0, 1]
    return values


@device_function
def append_vector(lanes, output, vector):
    lanes.store(output, 0, vector)
    return output + lanes.width


@kernel
def run_common_operations(lanes, rows, table, index_values, results, scalars):
    output = lanes.buffer(results)
    a, b = lanes.load(rows, 0), lanes.load(rows, lanes.width)
    low, high = lanes.interleave(a, b)
    indices = lanes.with_dtype(index_values.dtype.type).load(index_values, 0)
    tile = lanes.registers()
    for index in range(lanes.tile):
        tile[index] = lanes.splat(index)
    for vector in (
        a + b,
        3 - a,
        a * 3,
        -a,
        abs(a),
        max(a, b, 5),
        min(0, b),
        lanes.iota(),
        tile[2],
        lanes.select(a < b, a, 7),
        lanes.select((a <= b) & (a != 3), 1, 0),
        lanes.select((a > b) | ~(a >= 0), 1, 0),
        lanes.select((a == b) ^ (b < 0), 1, 0),
        lanes.shift_up(a, b),
        lanes.shift_up(a, 9, 2),
        lanes.shift_down(a, b, 3),
        low,
        high,
        lanes.prefix_max(a),
        lanes.splat_last(a),
        lanes.load_unaligned(rows, 1),
        lanes.lookup(table, 3, indices),
        lanes.gather(table, indices),
    ):
        output = append_vector(lanes, output, vector)
    lanes.prefetch(output, 10**6)
    lanes.sync()
    scalars[0] = lanes.compress(output, 0, a, a > b)
    scalars[1] = lanes.reduce_max(a)
    scalars[2] = lanes.reduce_min(a)
    scalars[3] = lanes.reduce_sum(a)
    scalars[4] = lanes.extract(a, 2)
    scalars[5] = lanes.any(a == b) + 2 * lanes.any(a != a)
    scalars[6] = lanes.all(a == b) + 2 * lanes.all(a == a)
    scalars[7] = lanes.count(a >= b)
    scalars[8] = lanes.first(a >= b)
    scalars[9] = lanes.first(a != a)
    scalars[10] = lanes.lowest
    scalars[11] = lanes.highest
    scalars[12] = lanes.nbytes


@pytest.mark.parametrize("dtype", DTYPES)
def test_operations_of_every_type(dtype, nbytes):
    if (dtype, nbytes) == (np.int8, 128):
        pytest.skip("no device has 128 lanes of int8, and they take a minute to compile")
    lanes = Lanes(dtype, nbytes, checked=nbytes == 32)
    width, rows = lanes.width, generate_rows(lanes)
    a, b = rows[:2]
    table = (np.arange(35) * 997 % 251 - 120).astype(dtype) * dtype(3)
    index_values = aligned_empty(width, f"i{lanes.dtype.itemsize}")
    index_values[:] = (np.arange(width) * 13 + 5) % 32
    interleaved = np.stack([a, b], axis=1).ravel()
    expected = [
        a + b,
        3 - a,
        a * 3,
        -a,
        abs(a),
        np.maximum(np.maximum(a, b), 5),
        np.minimum(0, b),
        np.arange(width),
        np.full(width, 2),
        np.where(a < b, a, 7),
        (a <= b) & (a != 3),
        (a > b) | (a < 0),
        (a == b) ^ (b < 0),
        np.r_[b[-1], a[:-1]],
        np.r_[9, 9, a[:-2]],
        np.r_[a[3:], b[:3]],
        interleaved[:width],
        interleaved[width:],
        np.maximum.accumulate(a),
        np.full(width, a[-1]),
        np.r_[a[1:], b[0]],
        table[3 + index_values],
        table[index_values],
    ]
    results, scalars = aligned_full((len(expected) + 1, width), 42, dtype), np.zeros(13)
    run_common_operations(lanes, rows, table, index_values, results, scalars)
    np.testing.assert_array_equal(results[:-1], np.array(expected, dtype=float))
    selected, set_lanes = a[a > b], np.flatnonzero(a >= b)
    np.testing.assert_array_equal(results[-1, : len(selected)], selected)
    limits = (np.finfo if lanes.dtype.kind == "f" else np.iinfo)(dtype)
    assert scalars[:5].tolist() == [len(selected), a.max(), a.min(), a.sum(dtype=dtype), a[2]]
    assert scalars[5:10].tolist() == [1, 2, len(set_lanes), set_lanes[0], width]
    assert scalars[10:].tolist() == [limits.min, limits.max, nbytes]


@kernel
def run_integer_operations(lanes, rows, narrow, wide, results):
    output = lanes.buffer(results)
    a, b = lanes.load(rows, 0), lanes.load(rows, lanes.width)
    for vector in (
        a & b,
        a | 1,
        a ^ b,
        ~a,
        a << 2,
        a >> 3,
        lanes.add_saturating(a, b),
        lanes.load(narrow, 0),
    ):
        output = append_vector(lanes, output, vector)
    lanes.store(wide, 0, a)
    lanes.store_unaligned(narrow, 1, a)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32])
def test_integer_operations(dtype, nbytes):
    lanes = Lanes(dtype, nbytes)
    rows = generate_rows(lanes)
    a, b = rows[:2]
    narrow = aligned_empty(lanes.width + 1, np.int8)
    narrow[:] = np.arange(len(narrow)) % 100 - 3
    limits = np.iinfo(dtype)
    total = np.clip(a + b.astype(int), limits.min, limits.max)
    expected = [a & b, a | 1, a ^ b, ~a, a << 2, a >> 3, total, narrow[:-1].astype(dtype)]
    results = aligned_empty((len(expected), lanes.width), dtype)
    wide = aligned_empty(lanes.width, np.int64)
    run_integer_operations(lanes, rows, narrow, wide, results)
    np.testing.assert_array_equal(results, expected)
    np.testing.assert_array_equal(wide, a)
    np.testing.assert_array_equal(narrow[1:], a.astype(np.int8))


@kernel
def run_float_operations(lanes, rows, results):
    output, integers = lanes.buffer(results), lanes.with_dtype(np.int32)
    a, b = lanes.load(rows, 0), lanes.load(rows, lanes.width)
    output = append_vector(lanes, output, a / b)
    output = append_vector(lanes, output, lanes.fma(a, b, 2))
    output = append_vector(lanes, output, lanes.convert(integers.convert(a)))
    append_vector(lanes, output, lanes.bitcast(integers.bitcast(a) + (1 << 23)))


def test_float_operations(nbytes):
    lanes = Lanes(np.float32, nbytes)
    rows = generate_rows(lanes)
    a, b = rows[:2]
    results = aligned_empty((4, lanes.width), np.float32)
    run_float_operations(lanes, rows, results)
    np.testing.assert_array_equal(results, [a / b, a * b + 2, np.trunc(a), 2 * a])


@kernel
def square_without_denormals(lanes, values):
    mode = lanes.flush_denormals()
    lanes.store(values, 0, lanes.load(values, 0) * lanes.load(values, 0))
    lanes.restore_denormals(mode)


def test_denormals_are_flushed_inside_the_kernel_only():
    lanes = Lanes(np.float32)
    values = aligned_full(lanes.width, 1e-20, np.float32)
    square_without_denormals(lanes, values)
    assert not values.any()
    assert np.float32(1e-20) * np.float32(1e-20) > 0


@kernel
def read_at_offsets(lanes, array, vector_offset, scalar_offset):
    buffer = lanes.buffer(array) + 4
    return lanes.reduce_sum(lanes.load(buffer, vector_offset)) + buffer[scalar_offset]


@pytest.mark.parametrize(
    ("vector_offset", "scalar_offset", "expected_message"),
    [(-8, 0, "bounds"), (16, 0, "bounds"), (0, 28, "bounds"), (0, -5, "bounds"), (1, 0, "aligned")],
)
def test_checked_mode_catches_bad_accesses(vector_offset, scalar_offset, expected_message):
    lanes, array = Lanes(np.int8, 16, checked=True), aligned_full(32, 1, np.int8)
    assert read_at_offsets(lanes, array, 12, -4) == 17
    with pytest.raises(IndexError, match=expected_message):
        read_at_offsets(lanes, array, vector_offset, scalar_offset)


@kernel
def run_gather_four(lanes, table, index_values, results):
    output = lanes.buffer(results)
    for vector in lanes.gather_four(table, lanes.with_dtype(np.int32).load(index_values, 0)):
        output = append_vector(lanes, output, vector)


def test_gather_four_matches_numpy(nbytes):
    lanes = Lanes(np.float32, nbytes, checked=True)
    table, index_values = np.arange(100, dtype=np.float32) / 4, aligned_empty(lanes.width, np.int32)
    index_values[:] = np.arange(lanes.width) * 41 % 97
    results = aligned_empty((4, lanes.width), np.float32)
    run_gather_four(lanes, table, index_values, results)
    np.testing.assert_array_equal(results, table[index_values + np.arange(4)[:, None]])
