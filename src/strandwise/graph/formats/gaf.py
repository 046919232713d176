"""The Graph Alignment Format (GAF)."""

import logging
import re

import numpy as np

from strandwise.columns.row_formatter import format_columns
from strandwise.columns.string_array import StringArray
from strandwise.errors import InputError
from strandwise.graph.kernels.gaf_fields import FORWARD_STEP, REVERSE_STEP
from strandwise.graph.model.alignment_batch import AlignmentBatch
from strandwise.graph.model.sequence_graph import Graph

_ALIGNED_LINE = (
    "{}\t{}\t{}\t{}\t+\t{}\t{}\t{}\t{}\t{}\t{}\t{}\tAS:i:{}\tNM:i:{}\ttp:A:P{}\tcg:Z:{}\tcs:Z:{}\n"
)
_UNALIGNED_LINE = "{}\t{}\t0\t0\t*\t*\t0\t0\t0\t0\t0\t0\n"
_STABLE_INTERVAL = re.compile(r":\d+-\d+")


def _find_names_containing(graph: Graph, character: int) -> list[int]:
    offsets = np.flatnonzero(graph.names.data == character)
    return np.unique(np.searchsorted(graph.names.offsets, offsets, "right") - 1).tolist()


def check_segment_names(graph: Graph) -> None:
    """Reject the names that a GAF path cannot contain, and warn about those that it obscures."""
    source = graph.source or "the graph"
    for character in (FORWARD_STEP, REVERSE_STEP):
        if nodes := _find_names_containing(graph, character):
            raise InputError(
                f"{source}: the segment name {graph.names[nodes[0]]!r} contains < or >, which "
                "separate the steps of a GAF path; rename the segment"
            )
    names = (graph.names[node] for node in _find_names_containing(graph, ord(":")))
    if name := next(filter(_STABLE_INTERVAL.search, names), None):
        logging.getLogger("strandwise").warning(
            "%s: GAF readers parse the segment name %r as a stable interval (name:start-end); "
            "rename such segments if another program will read this output",
            source,
            name,
        )


def format_gaf(batch: AlignmentBatch) -> bytes:
    """Return the lines of `batch`."""
    *columns, _, cigars, cs_strings = batch.get_columns()
    optimal_tags = StringArray.from_rows(["", "\tex:i:1"])[batch.rows["is_optimal"]]
    lines = format_columns(_ALIGNED_LINE, *columns, optimal_tags, cigars, cs_strings)
    is_aligned = batch.cigars.lengths > 0
    if is_aligned.all():
        return lines.data.tobytes()
    unaligned_lines = format_columns(_UNALIGNED_LINE, batch.read_names, batch.read_lengths)
    return lines.where(is_aligned, unaligned_lines).to_ragged().data.tobytes()
