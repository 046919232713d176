"""Results as a table with one column for each field of their type."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from strandwise.columns.tsv import format_tsv_batches
from strandwise.pair.model.alignment_batch import AlignmentBatch

FLOAT_FORMATS = {"evalue": ".3g", "bits": ".1f", "identity": ".4f"}


def format_tsv(
    batches: Iterable[AlignmentBatch], result_type: Any, include_optional: bool = True
) -> Iterator[bytes]:
    """Yield the table in chunks. Optional fields are those whose default is None."""
    fields = dataclasses.fields(result_type)
    names = [field.name for field in fields if include_optional or field.default is not None]
    return format_tsv_batches(names, (batch.get_columns() for batch in batches), FLOAT_FORMATS)
