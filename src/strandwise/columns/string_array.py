"""A column of strings as views into one byte array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from strandwise.columns.kernels.ranges import find_first_words
from strandwise.columns.ragged_array import (
    RaggedArray,
    compute_offsets,
    concatenate_ragged,
    copy_ranges,
)
from strandwise.io import ENCODING_ERRORS


def encode_code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def decode_code_points(code_points: np.ndarray) -> str:
    return str(code_points.astype(np.uint32, copy=False).data, "utf-32-le", "surrogatepass")


def _encode_utf8(text: str) -> np.ndarray:
    return np.frombuffer(bytearray(text, "utf-8", ENCODING_ERRORS), np.uint8)


def _compute_byte_offsets(text: str) -> np.ndarray:
    """Return each character's offset in UTF-8. A surrogate escape stands for one byte."""
    code_points = encode_code_points(text)
    continuation_counts = np.searchsorted([0x80, 0x800, 0x10000], code_points, "right")
    return compute_offsets(1 + continuation_counts * (code_points >> 8 != 0xDC))


@dataclass(frozen=True)
class StringArray:
    """Row n is the UTF-8 text `data[starts[n]:stops[n]]`. Rows may share bytes."""

    data: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def from_rows(cls, rows: RaggedArray | Sequence[str]) -> "StringArray":
        ragged = rows if isinstance(rows, RaggedArray) else RaggedArray.from_strings(rows)
        return cls(ragged.data, ragged.offsets[:-1], ragged.offsets[1:])

    @classmethod
    def from_slices(cls, text: str, starts: np.ndarray, stops: np.ndarray) -> "StringArray":
        """Return the rows `text[start:stop]`, with `starts` and `stops` in characters."""
        if not text.isascii():
            byte_offsets = _compute_byte_offsets(text)
            starts, stops = byte_offsets[starts], byte_offsets[stops]
        return cls(_encode_utf8(text), starts, stops)

    @classmethod
    def from_lines(cls, text: str) -> "StringArray":
        """Return the lines that end in a line feed, without it."""
        stops = np.flatnonzero((data := _encode_utf8(text)) == ord("\n"))
        return cls(data, np.append(0, stops + 1)[:-1], stops)

    @classmethod
    def from_values(cls, values: np.ndarray, format_value: Callable[[Any], str]) -> "StringArray":
        """Format an array, calling `format_value` once for each distinct value."""
        distinct, inverse = np.unique(values, return_inverse=True)
        return cls.from_rows([format_value(value) for value in distinct.tolist()])[inverse]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray | slice) -> "StringArray":
        return StringArray(self.data, self.starts[rows], self.stops[rows])

    @property
    def lengths(self) -> np.ndarray:
        """The length of each row, in bytes."""
        return self.stops - self.starts

    def where(self, mask: np.ndarray, otherwise: "StringArray | str") -> "StringArray":
        """Keep the rows where `mask` is true, and take the others from `otherwise`."""
        other = StringArray.from_rows([otherwise]) if isinstance(otherwise, str) else otherwise
        shift = len(self.data)
        return StringArray(
            np.concatenate([self.data, other.data]),
            np.where(mask, self.starts, other.starts + shift),
            np.where(mask, self.stops, other.stops + shift),
        )

    def to_ragged(self, spaces: int = 0) -> RaggedArray:
        """Return a contiguous copy, with `spaces` spaces appended to each row."""
        offsets = compute_offsets(self.lengths + spaces)
        data = np.full(offsets[-1], ord(" "), np.uint8)
        copy_ranges(self.data, self.starts, data, offsets, self.lengths)
        return RaggedArray(data, offsets)

    def decode_joined(self) -> tuple[str, np.ndarray]:
        """Return all rows as one string, each followed by a space, and their character offsets."""
        ragged = self.to_ragged(spaces=1)
        text = str(ragged.data.data, "utf-8", ENCODING_ERRORS)
        if text.isascii():
            return text, ragged.offsets
        return text, _compute_byte_offsets(text).searchsorted(ragged.offsets)

    def tolist(self) -> list[str]:
        ragged = self.to_ragged(spaces=1)
        ragged.data[ragged.offsets[1:] - 1] = 0
        rows = str(ragged.data.data, "utf-8", ENCODING_ERRORS).split("\0")[:-1]
        if len(rows) == len(self):
            return rows
        return [ragged[row][:-1] for row in range(len(self))]  # some row contains a NUL

    def split_first_word(self) -> tuple["StringArray", "StringArray"]:
        """Return each row's first word and its remainder, both stripped of whitespace."""
        bounds = np.array([self.starts, self.starts, self.stops, self.stops])
        find_first_words(self.data, bounds)
        return StringArray(self.data, *bounds[:2]), StringArray(self.data, *bounds[2:])


def concatenate_columns(columns: Sequence[Any]) -> Any:
    """Concatenate string arrays, or NumPy arrays."""
    if not isinstance(columns[0], StringArray):
        return np.concatenate(columns)
    return StringArray.from_rows(concatenate_ragged([column.to_ragged() for column in columns]))
