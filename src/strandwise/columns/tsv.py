"""The TSV writer of every command. Fields are quoted as the `csv` module and pandas expect."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from strandwise.columns.row_formatter import MISSING_VALUE, Column, format_numbers, format_rows
from strandwise.columns.string_array import StringArray
from strandwise.io import ENCODING_ERRORS

DEFAULT_FLOAT_FORMAT = ".3f"

_NEEDS_QUOTING = re.compile(r'^"|[\t\r\n]')


def _quote_field(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTING.search(text) else text


def _format_value(value: Any, float_format: str) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return MISSING_VALUE
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format(value, float_format) if isinstance(value, float) else _quote_field(str(value))


def _prepare_column(column: Column, float_format: str) -> Column:
    if isinstance(column, np.ndarray):
        return format_numbers(column, float_format) if column.dtype.kind == "f" else column
    if len(column.data) > column.lengths.sum():
        column = StringArray.from_rows(column.to_ragged())
    data = column.data.tobytes()
    if any(byte in data for byte in b'"\t\r\n'):
        return StringArray.from_rows([_quote_field(text) for text in column.tolist()])
    return column


def _prepend_header(column_names: Iterable[str], chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Delay the header until the first chunk, so that a failed start writes nothing."""
    header = "\t".join(column_names).encode() + b"\n"
    yield header + next(chunks, b"")
    yield from chunks


def format_tsv_batches(
    column_names: Sequence[str],
    batches: Iterable[Mapping[str, Column]],
    float_formats: Mapping[str, str] = {},
) -> Iterator[bytes]:
    """Yield a table in chunks, from batches that map each of `column_names` to a column.

    `float_formats` gives the format spec of float columns by name. NaN is written as NA.
    """
    template = "\t".join(["{}"] * len(column_names)) + "\n"
    formats = {name: float_formats.get(name, DEFAULT_FLOAT_FORMAT) for name in column_names}
    chunks = (
        format_rows(template, *(_prepare_column(batch[name], formats[name]) for name in formats))
        for batch in batches
    )
    return _prepend_header(column_names, chunks)


def format_tsv_rows(
    column_names: Sequence[str],
    rows: Iterable[Sequence[Any]],
    float_formats: Mapping[str, str] = {},
) -> Iterator[bytes]:
    """Yield a table line by line, from Python values. None is NA, and a bool is yes or no."""
    formats = [float_formats.get(name, DEFAULT_FLOAT_FORMAT) for name in column_names]
    fields = (itertools.starmap(_format_value, zip(row, formats, strict=True)) for row in rows)
    lines = (("\t".join(row) + "\n").encode("utf-8", ENCODING_ERRORS) for row in fields)
    return _prepend_header(column_names, lines)


def format_tsv_results(
    result_type: Any, results: Iterable[Any], float_formats: Mapping[str, str] = {}
) -> Iterator[bytes]:
    """Yield a table with a column for each field in the repr of the dataclass `result_type`."""
    names = [field.name for field in dataclasses.fields(result_type) if field.repr]
    rows = ([getattr(result, name) for name in names] for result in results)
    return format_tsv_rows(names, rows, float_formats)
