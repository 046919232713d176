"""Alignments as text for a person to read: the query above the target, with match marks."""

from collections.abc import Iterable, Iterator

import numpy as np

from strandwise.columns.row_formatter import format_rows
from strandwise.columns.string_array import StringArray
from strandwise.pair.kernels.pairwise_text import (
    LINE_WIDTH,
    MAX_BLOCK_BYTES,
    AlignedText,
    render_alignments,
)
from strandwise.pair.model.alignment_batch import AlignedRegions, AlignmentBatch
from strandwise.simd import Lanes

_TEMPLATE = "{} against {}, strand {}: score {}, {} of {} columns identical\n\n{}"


def _get_aligned_text(regions: AlignedRegions) -> AlignedText:
    assert regions.batch and regions.record_indices is not None
    sequences, ranges = regions.batch.sequences, np.array([regions.starts, regions.ends])
    return AlignedText(sequences.data, sequences.offsets[regions.record_indices], *ranges)


def format_pairwise_text(batches: Iterable[AlignmentBatch]) -> Iterator[bytes]:
    """Yield the text of each batch."""
    for batch in batches:
        cigars = batch.cigars
        assert cigars
        text = np.empty((cigars.lengths // LINE_WIDTH + 1).sum() * MAX_BLOCK_BYTES, np.uint8)
        offsets = np.zeros(len(batch) + 1, np.int64)
        render_alignments(
            Lanes(np.uint8), _get_aligned_text(batch.query), _get_aligned_text(batch.target),
            cigars.cigars.data, np.array([cigars.cigars.starts, cigars.cigars.stops]),
            batch.is_minus, np.empty(cigars.lengths.max(), np.uint8), text, offsets,
        )  # fmt: skip
        blocks = StringArray(text[: offsets[-1]], offsets[:-1], offsets[1:])
        yield format_rows(
            _TEMPLATE, batch.query.names, batch.target.names, batch.strands, batch.scores,
            cigars.identities, cigars.lengths, blocks,
        )  # fmt: skip
