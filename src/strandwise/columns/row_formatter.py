"""A vectorised `str.format`, from columns of numbers and text to rows of bytes."""

import functools
import math
import re
import string
from typing import TypeAlias

import numpy as np

from strandwise.columns.kernels.row_formatter import INTEGER_FIELD, write_rows
from strandwise.columns.ragged_array import RaggedArray
from strandwise.columns.string_array import StringArray
from strandwise.simd import Lanes

Column: TypeAlias = np.ndarray | StringArray

MISSING_VALUE = "NA"
_MAX_INTEGER_LENGTH = 20


@functools.lru_cache(256)
def _parse_template(template: str) -> tuple[RaggedArray, np.ndarray, list[str]]:
    """Return the literals, the field widths (negative for left alignment) and the precisions."""
    literals, widths, precisions = [""], [], []
    for literal, field_name, format_spec, _ in string.Formatter().parse(template):
        literals[-1] += literal
        if field_name is not None:
            left, width, precision = re.split(r">?(\d+|(?=\.)|$)", format_spec or "", maxsplit=1)
            literals.append("")
            widths.append(int(width or 0) * (-1 if left else 1))
            precisions.append(precision)
    return RaggedArray.from_strings(literals), np.array(widths), precisions


def format_numbers(values: np.ndarray, format_spec: str) -> StringArray:
    """Apply `format(value, format_spec)` to each value. NaN becomes MISSING_VALUE."""
    return StringArray.from_values(
        values, lambda value: MISSING_VALUE if math.isnan(value) else format(value, format_spec)
    )


def format_columns(template: str, *columns: Column) -> StringArray:
    """Return `template.format(*row)` for each row of `columns`, stored contiguously.

    A field may have a width, such as `{:5}` or `{:<20}`. A column of floats needs a precision,
    such as `{:.2f}`.
    """
    lanes, row_count = Lanes(np.uint8), len(columns[0])
    literals, widths, precisions = _parse_template(template)
    fields = np.empty((len(columns), 2, row_count), np.int64)
    pool = [literals.data]
    capacity = lanes.width + row_count * (len(literals.data) + int(abs(widths).sum()))
    for field, column, precision in zip(fields, columns, precisions, strict=True):
        if isinstance(column, np.ndarray) and precision:
            column = format_numbers(column, precision)
        if isinstance(column, StringArray):
            byte_count = int(column.lengths.sum())
            if len(column.data) > byte_count:  # avoid copying unreferenced bytes into the pool
                column = StringArray.from_rows(column.to_ragged())
            pool_offset = sum(map(len, pool))
            pool.append(column.data)
            np.add(column.starts, pool_offset, out=field[0])
            np.add(column.stops, pool_offset, out=field[1])
            capacity += byte_count
        else:
            field[0], field[1] = column, INTEGER_FIELD
            capacity += _MAX_INTEGER_LENGTH * row_count
    pool.append(np.zeros(lanes.width, np.uint8))
    output, offsets = np.empty(capacity, np.uint8), np.zeros(row_count + 1, np.int64)
    write_rows(lanes, np.concatenate(pool), literals.offsets, widths, fields, output, offsets[1:])
    return StringArray.from_rows(RaggedArray(output[: offsets[-1]], offsets))


def format_rows(template: str, *columns: Column) -> bytes:
    """Return the rows of `format_columns`, concatenated."""
    return format_columns(template, *columns).data.tobytes()


def join_row_groups(
    rows: StringArray, group_offsets: np.ndarray, separator_length: int = 0
) -> StringArray:
    """Concatenate `rows[group_offsets[g]:group_offsets[g + 1]]` for each group g.

    `rows` must be contiguous, as from `format_columns`. The last `separator_length` bytes of each
    group are dropped.
    """
    offsets = np.append(0, rows.stops)[group_offsets]
    stops = np.maximum(offsets[1:] - separator_length, offsets[:-1])
    return StringArray(rows.data, offsets[:-1], stops)
