"""Projects hits onto the reference paths of a graph."""

from collections.abc import Sequence

import numpy as np

from strandwise.alignment.cigar import build_cigars
from strandwise.alignment.scoring import Scoring
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import RaggedArray, compute_offsets
from strandwise.columns.string_array import StringArray
from strandwise.errors import InputError
from strandwise.graph.kernels.hits import HitBatch
from strandwise.graph.kernels.projection import (
    ANCHOR_SIZE,
    MAX_CELLS,
    MAX_END_LENGTH,
    MAX_OCCURRENCES,
    PROJECTION_DTYPE,
    ProjectionScratch,
    ReferenceArrays,
    project_hits,
)
from strandwise.graph.model.alignment_batch import ProjectionBatch
from strandwise.graph.model.kernel_scoring import AlignmentScheme
from strandwise.graph.model.linearized_graph import LinearizedGraph
from strandwise.graph.model.path_coordinates import find_path_indices, require_paths, spell_paths
from strandwise.graph.model.sequence_graph import Graph
from strandwise.seq.records import SequenceBatch


class ReferenceProjector:
    """The named paths of a graph, indexed for projection.

    Raises:
        InputError: The graph is not nucleic or has no paths, or a name is unknown.
    """

    def __init__(self, graph: Graph, names: Sequence[str], scoring: Scoring) -> None:
        if not scoring.alphabet.is_nucleic:
            raise InputError("projection onto a reference requires DNA or RNA")
        require_paths(graph, "a reference")
        self.names = list(dict.fromkeys(names))
        if not self.names:
            raise InputError("reference must name at least one path")
        indices = find_path_indices(graph, self.names)
        sequences, step_ends = spell_paths(graph, indices)
        self.lengths = np.diff(sequences.offsets)
        handles, strands, positions = [], [], []
        for rank, (index, ends) in enumerate(zip(indices, step_ends, strict=True)):
            steps = graph.paths[index]
            handles += [steps, steps ^ 1]
            strands += [np.full(len(steps), 2 * rank), np.full(len(steps), 2 * rank + 1)]
            positions += [ends - graph.lengths[steps >> 1], self.lengths[rank] - ends]
        all_handles = np.concatenate(handles)
        order = np.argsort(all_handles, kind="stable")
        records = SequenceBatch(RaggedArray.from_strings(self.names), sequences)
        self._arrays = ReferenceArrays(
            scoring.alphabet.encode(records).data,
            sequences.offsets,
            compute_offsets(np.bincount(all_handles, minlength=2 * len(graph))),
            np.concatenate(strands)[order],
            np.concatenate(positions)[order],
            scoring.complement,
            scoring.is_unambiguous,
        )

    def project_hits(
        self,
        graph: LinearizedGraph,
        scheme: AlignmentScheme,
        records: SequenceBatch,
        reads: EncodedSequences,
        hits: HitBatch,
    ) -> ProjectionBatch:
        """Project `hits`. `reads` are the encoded `records`."""
        max_length = int(reads.lengths.max(initial=1))
        max_occurrences = min(int(np.diff(self._arrays.occurrence_offsets).max()), MAX_OCCURRENCES)
        scratch = ProjectionScratch(
            anchors=np.empty((max_occurrences * max_length, ANCHOR_SIZE), np.int64),
            chain=np.empty((max_length, ANCHOR_SIZE), np.int64),
            read=np.empty(max_length, np.uint8),
            traceback=np.empty(MAX_CELLS, np.uint8),
            rows=np.empty((2, MAX_CELLS), np.int64),
        )
        scorer = scheme.build_operation_scorer(graph.arrays.codes)
        capacity = 2 * len(reads.codes) + 16 * MAX_END_LENGTH
        while True:
            rows, cigar = np.zeros(len(hits.rows), PROJECTION_DTYPE), np.empty(capacity, np.uint8)
            if project_hits(scorer, graph.slices, self._arrays, reads, hits, scratch, rows, cigar):
                break
            capacity *= 4
        cigars = build_cigars(cigar, rows["cigar_start"], rows["cigar_end"])
        names = StringArray.from_rows([*self.names, ""])
        return ProjectionBatch(
            rows,
            names[np.where(cigars.lengths, rows["reference"], len(self.names))],
            cigars,
            records,
        )
