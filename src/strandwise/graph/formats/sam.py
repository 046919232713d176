"""Graph alignments that were projected onto reference paths, as SAM."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from strandwise.alignment.sam import (
    FLAG_REVERSE,
    FLAG_SUPPLEMENTARY,
    FLAG_UNMAPPED,
    format_sam_header,
    format_sam_lines,
)
from strandwise.graph.model.alignment_batch import AlignmentBatch


def _format_batch(batch: AlignmentBatch) -> bytes:
    """A read's best projected hit is its primary line. Without one, it has one unmapped line."""
    projection, reads = batch.projection, batch.rows["read"]
    assert projection is not None
    rows, is_mapped = projection.rows, projection.cigars.lengths > 0
    is_primary = np.zeros(len(reads), bool)
    order = np.lexsort((~is_mapped, reads))
    is_primary[order[np.diff(reads[order], prepend=-1) > 0]] = True
    flags = rows["is_reverse"] * FLAG_REVERSE + ~is_primary * FLAG_SUPPLEMENTARY
    lines = format_sam_lines(
        records=projection.records,
        record_indices=reads,
        names=batch.read_names,
        flags=np.where(is_mapped, flags, FLAG_UNMAPPED),
        reference_names=projection.reference_names,
        reference_starts=rows["reference_start"],
        mapping_qualities=batch.get_reference_qualities(),
        clip_lengths=np.array([rows["leading_clip"], rows["trailing_clip"]]),
        cigars=projection.cigars,
        scores=batch.rows["score"],
    )
    return lines[is_mapped | is_primary].to_ragged().data.tobytes()


def format_sam(
    batches: Iterable[AlignmentBatch], reference_lengths: Mapping[str, int]
) -> Iterator[bytes]:
    """Yield the file in chunks."""
    yield format_sam_header(reference_lengths)
    yield from map(_format_batch, batches)
