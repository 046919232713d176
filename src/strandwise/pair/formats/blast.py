"""Hits as BLAST's tabular output, `-outfmt 6`."""

from collections.abc import Iterable, Iterator

import numpy as np

from strandwise.columns.row_formatter import format_numbers, format_rows
from strandwise.pair.formats.tsv import FLOAT_FORMATS
from strandwise.pair.model.alignment_batch import AlignmentBatch

_TEMPLATE = "\t".join(["{}"] * 12) + "\n"


def format_blast(batches: Iterable[AlignmentBatch]) -> Iterator[bytes]:
    """Yield each batch's lines. Ranges are 1-based and closed, and descend on the minus strand."""
    for batch in batches:
        query, target, cigars = batch.query, batch.target, batch.cigars
        assert cigars and batch.evalues is not None and batch.bits is not None
        target_range = np.array([target.starts + 1, target.ends])
        yield format_rows(
            _TEMPLATE,
            query.names, target.names, format_numbers(100 * cigars.identity, ".3f"),
            cigars.lengths, cigars.mismatches, cigars.gaps, query.starts + 1, query.ends,
            *np.where(batch.is_minus, target_range[::-1], target_range),
            format_numbers(batch.evalues, FLOAT_FORMATS["evalue"]),
            format_numbers(batch.bits, FLOAT_FORMATS["bits"]),
        )  # fmt: skip
