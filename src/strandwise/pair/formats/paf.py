"""Alignments as PAF, with the tags AS, NM and cg."""

from collections.abc import Iterable, Iterator

from strandwise.columns.row_formatter import format_rows
from strandwise.pair.model.alignment_batch import AlignmentBatch, wait_for_query_lengths

_TEMPLATE = "{}\t" * 11 + "255\tAS:i:{}\tNM:i:{}\tcg:Z:{}\n"


def format_paf(batches: Iterable[AlignmentBatch]) -> Iterator[bytes]:
    """Yield the lines of each batch. An empty alignment has `*` as its strand and target."""
    for batch in wait_for_query_lengths(batches):
        query, target, cigars = batch.query, batch.target, batch.cigars
        assert cigars
        is_aligned = cigars.lengths > 0
        yield format_rows(
            _TEMPLATE,
            query.names, query.lengths, query.starts, query.ends,
            batch.strands.where(is_aligned, "*"),
            target.names.where(is_aligned, "*"), target.lengths, target.starts, target.ends,
            cigars.identities, cigars.lengths,
            batch.scores, cigars.lengths - cigars.identities, cigars.cigars,
        )  # fmt: skip
