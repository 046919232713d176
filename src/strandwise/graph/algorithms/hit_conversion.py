"""Converts hits from column coordinates to the segments of the input graph."""

import numpy as np

from strandwise.alignment.cigar import build_cigars
from strandwise.alignment.scoring import Scoring
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets
from strandwise.columns.string_array import StringArray
from strandwise.graph.kernels.gaf_fields import (
    ResidueTables,
    trace_segment_paths,
    write_differences,
    write_path_text,
)
from strandwise.graph.kernels.hits import HitBatch
from strandwise.graph.model.alignment_batch import AlignmentBatch
from strandwise.graph.model.linearized_graph import LinearizedGraph
from strandwise.graph.model.sequence_graph import Graph
from strandwise.seq.record_names import get_record_names
from strandwise.seq.records import SequenceBatch
from strandwise.simd import Lanes


def _format_paths(graph: Graph, handles: np.ndarray, handle_offsets: np.ndarray) -> StringArray:
    name_offsets = graph.names.offsets
    step_offsets = compute_offsets(name_offsets[1:][handles >> 1] - name_offsets[handles >> 1] + 1)
    text = np.empty(step_offsets[-1], np.uint8)
    write_path_text(handles, graph.names.data, name_offsets, text)
    return StringArray(text, step_offsets[handle_offsets[:-1]], step_offsets[handle_offsets[1:]])


def build_alignment_batch(
    graph: Graph,
    linearized: LinearizedGraph,
    scoring: Scoring,
    records: SequenceBatch,
    reads: EncodedSequences,
    hits: HitBatch,
) -> AlignmentBatch:
    """Derive the paths, CIGARs and cs strings of `hits`. `reads` are the encoded `records`."""
    rows, slices = hits.rows, linearized.slices
    operation_count = int((rows["operation_end"] - rows["operation_start"]).sum())
    max_bypass_length = int(np.diff(slices.bypass_offsets).max(initial=0))
    handles = np.empty(operation_count * (1 + max_bypass_length), np.int32)
    handle_offsets, cs_offsets = np.zeros((2, len(rows) + 1), np.int64)
    coordinates = np.zeros((3, len(rows)), np.int64)
    trace_segment_paths(slices, graph.sequences.offsets, hits, handles, handle_offsets, coordinates)
    handles = handles[: handle_offsets[-1]]

    symbols = scoring.alphabet.decode(np.arange(scoring.alphabet.size)).encode()
    tables = ResidueTables(
        linearized.arrays.codes, np.array(list(symbols), np.uint8), scoring.is_unambiguous
    )
    cigar_bytes = np.empty(len(hits.operations), np.uint8)
    cs_bytes = np.empty(3 * operation_count, np.uint8)
    write_differences(Lanes(np.uint8), tables, reads, hits, cigar_bytes, cs_bytes, cs_offsets)
    return AlignmentBatch(
        rows,
        get_record_names(records, rows["read"]),
        reads.lengths[rows["read"]],
        _format_paths(graph, handles, handle_offsets),
        coordinates,
        build_cigars(cigar_bytes, rows["operation_start"], rows["operation_end"]),
        StringArray(cs_bytes[: cs_offsets[-1]], cs_offsets[:-1], cs_offsets[1:]),
        reads,
    )
