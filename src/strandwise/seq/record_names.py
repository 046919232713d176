"""The names and descriptions of a batch's records, as columns."""

import numpy as np

from strandwise.columns.row_formatter import format_columns
from strandwise.columns.string_array import StringArray
from strandwise.seq.records import SequenceBatch


def fill_missing_names(names: StringArray, record_numbers: np.ndarray) -> StringArray:
    """Replace each empty name with `seq` and its record number."""
    has_name = names.lengths > 0
    if has_name.all():
        return names
    return names.where(has_name, format_columns("seq{}", record_numbers))


def get_names_and_descriptions(
    batch: SequenceBatch, indices: np.ndarray
) -> tuple[StringArray, StringArray]:
    names, descriptions = StringArray.from_rows(batch.headers)[indices].split_first_word()
    return fill_missing_names(names, batch.first_index + indices + 1), descriptions


def get_record_names(batch: SequenceBatch, indices: np.ndarray) -> StringArray:
    return get_names_and_descriptions(batch, indices)[0]
