"""Parses decimal numbers inside kernels, from an array of bytes or code points."""

import numpy as np
from numba import int64

from strandwise.simd import device_function

MAX_INTEGER_DIGITS = 18  # so that the value fits an int64

_STAR, _POINT, _MINUS, _PLUS, _ZERO, _NINE, _EXPONENT = b"*.-+09e"
_LOWER_CASE_BIT = 32
_POWERS_OF_TEN = 10.0 ** np.arange(MAX_INTEGER_DIGITS + 1)


@device_function
def parse_integer(text: np.ndarray, position: int, stop: int) -> tuple[int, int]:
    """Return the value of the digits at `position`, and the position after them.

    At most MAX_INTEGER_DIGITS digits are read, and none at or after `stop`.
    """
    value, stop = 0, min(stop, position + MAX_INTEGER_DIGITS)
    while position < stop and _ZERO <= text[np.uint64(position)] <= _NINE:
        value = value * 10 + int64(text[np.uint64(position)]) - _ZERO
        position += 1
    return value, position


@device_function
def _append_digits(text: np.ndarray, position: int, value: float) -> tuple[float, float, int]:
    """Return `value` with any number of digits appended, 10 ** their count, and their end."""
    scale = 1.0
    while True:
        digits, end = parse_integer(text, position, len(text))
        power = _POWERS_OF_TEN[end - position]
        value, scale = value * power + digits, scale * power
        if end - position < MAX_INTEGER_DIGITS:
            return value, scale, end
        position = end


@device_function
def _parse_sign(text: np.ndarray, position: int) -> tuple[float, int]:
    character = text[np.uint64(position)]
    return -1.0 if character == _MINUS else 1.0, position + (character in (_MINUS, _PLUS))


@device_function
def parse_float(text: np.ndarray, position: int) -> tuple[float, int]:
    """Return the number at `position` and its end. `*` is infinity, and no digits give NaN."""
    if text[np.uint64(position)] == _STAR:
        return np.inf, position + 1
    sign, position = _parse_sign(text, position)
    value, integer_scale, position = _append_digits(text, position, 0.0)
    position += text[np.uint64(position)] == _POINT
    value, fraction_scale, position = _append_digits(text, position, value)
    value = sign * value / fraction_scale if integer_scale * fraction_scale > 1 else np.nan
    if text[np.uint64(position)] | _LOWER_CASE_BIT == _EXPONENT:
        sign, position = _parse_sign(text, position + 1)
        exponent, position = parse_integer(text, position, len(text))
        value *= 10.0 ** (sign * exponent)
    return value, position
