"""The exact score pass alone, on one strand, in each lane layout."""

import functools
from unittest import mock

from strandwise.alignment.kernels.affine_cell import advance_gap
from strandwise.alignment.modes import LOCAL
from strandwise.alignment.scoring import ScoringOptions
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.graph.algorithms.exact import score_pass
from strandwise.graph.algorithms.graph_cache import prepare_graph
from strandwise.graph.kernels import score_pass as score_kernels
from strandwise.graph.kernels.column_update import build_intra_sequence_layout
from strandwise.graph.model.kernel_scoring import AlignmentScheme
from strandwise.seq.records import Record, pack_records
from strandwise.simd import device_function

VG_SCORING = {"match": 1, "mismatch": 4, "gap_open": 6, "gap_extend": 1, "ambiguous": 0}


def _build_strided_layout(depth):
    """Put consecutive rows in consecutive lanes, which needs a prefix scan for each vector."""

    @device_function
    def update_column(lanes, strip, gaps, profile, corner, insertions, max_score):
        insertion = insertions[0]
        ramp, previous = lanes.iota() * gaps.extend, corner
        for row in range(depth):
            diagonal = lanes.shift_up(strip.scores[row], previous)
            previous = strip.scores[row]
            score = max(diagonal + lanes.load(profile, row * lanes.width), strip.deletions[row])
            opened = max(score - gaps.open, gaps.floor)
            strip.deletions[row] = advance_gap(strip.deletions[row], opened, gaps.extend)
            incoming = lanes.splat_last(insertion) - gaps.extend
            outgoing = max(lanes.prefix_max(opened + ramp), incoming) - ramp
            strip.scores[row] = max(score, lanes.shift_up(outgoing, insertion))
            insertion, max_score = outgoing, max(max_score, score)
        return (insertion, insertions[1]), max_score

    return build_intra_sequence_layout(depth)._replace(update_column=update_column)


def _pack_reads_strided(reads, strip_offsets, depth, intra_sequence, codes):
    for start, length, end in zip(reads.starts, reads.lengths, strip_offsets[1:], strict=True):
        stop = end * depth * codes.shape[1]
        codes.ravel()[stop - length : stop] = reads.codes[start : start + length]


@functools.cache
def _build_strided_kernel():
    with mock.patch.object(score_kernels, "build_intra_sequence_layout", _build_strided_layout):
        return score_kernels.build_score_kernel.__wrapped__(True, score_pass.INTRA_SEQUENCE_DEPTH)


class ScorePassBenchmark:
    """Computes the best local score of each record against a graph."""

    def __init__(self, graph, records):
        scoring = ScoringOptions(**VG_SCORING).resolve()
        batch = pack_records([Record("", record.sequence) for record in records])
        self.schedule = prepare_graph(graph, scoring, 1).schedule
        self.scheme = AlignmentScheme(scoring, LOCAL)
        self.reads = EncodedSequences.from_ragged(scoring.alphabet.encode(batch))
        self.cell_count = len(self.schedule.graph.codes) * float(batch.lengths.sum())

    def compute_scores(self, intra_sequence=None):
        _, scores = score_pass.find_best_nodes(
            self.schedule, self.scheme, self.reads, self.reads.lengths, intra_sequence
        )
        return scores[:, 0].tolist()

    def _compute_strided_scores(self):
        kernel = _build_strided_kernel()
        with mock.patch.multiple(
            score_pass, build_score_kernel=lambda *_: kernel, pack_reads=_pack_reads_strided
        ):
            return self.compute_scores(intra_sequence=True)

    def get_layout_functions(self):
        return {
            "a read in each lane": lambda: self.compute_scores(intra_sequence=False),
            "sequential blocks along a read": lambda: self.compute_scores(intra_sequence=True),
            "strided along a read": self._compute_strided_scores,
        }
