import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from strandwise.columns.kernels.number_parser import parse_float
from strandwise.simd import kernel


@kernel
def run_parse_float(text):
    return parse_float(text, 0)


def parse_prefix(text):
    return run_parse_float(np.frombuffer(bytearray(text.encode() + b"\n"), np.uint8))


@given(st.floats(-1e30, 1e30), st.sampled_from([".5f", ".25f", ".8E", "+.3g"]))
def test_numbers_match_float(value, format_spec):
    text = format(value if abs(value) > 1e-200 else 0.0, format_spec)
    np.testing.assert_allclose(parse_prefix(text), (float(text), len(text)), rtol=1e-14)


def test_star_is_infinity_and_no_digits_is_nan():
    actual = [parse_prefix(text) for text in ("*", "2x", "-.")]
    np.testing.assert_array_equal(actual, [(np.inf, 1), (2, 1), (np.nan, 2)])
