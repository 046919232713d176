"""`align`: alignment of reads to a sequence graph."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from strandwise.alignment.keywords import TwoPieceScoringKeywords
from strandwise.alignment.modes import parse_mode
from strandwise.alignment.scoring import ScoringOptions
from strandwise.errors import InputError
from strandwise.graph.algorithms.align_scheduling import run_alignment_tasks
from strandwise.graph.algorithms.graph_cache import prepare_graph
from strandwise.graph.algorithms.projection import ReferenceProjector
from strandwise.graph.algorithms.read_alignment import ReadAligner
from strandwise.graph.formats.detection import GraphSource, load_graph
from strandwise.graph.formats.gaf import check_segment_names
from strandwise.graph.kernels.scoring_types import PADDING_CODE
from strandwise.graph.model.alignment_batch import AlignmentBatch
from strandwise.graph.model.kernel_scoring import GRAPH_DEFAULTS, AlignmentScheme
from strandwise.graph.model.sequence_graph import Graph
from strandwise.graph.options import AlignOptions
from strandwise.graph.results import GraphAlignment, ProjectedAlignment, ProjectedResults
from strandwise.parallel import Runner
from strandwise.results import Results
from strandwise.seq.alphabet_inference import infer_alphabet
from strandwise.seq.readers import Sequences, read_batches

READ_BATCH_BYTES = 1 << 21


def _unpack_batch(batch: AlignmentBatch) -> Iterator[GraphAlignment]:
    return map(GraphAlignment, *(column.tolist() for column in batch.get_columns()))


def _unpack_projected_batch(batch: AlignmentBatch) -> Iterator[ProjectedAlignment]:
    assert batch.projection is not None
    rows, cigars = batch.projection.rows, batch.projection.cigars.cigars.tolist()
    leading, trailing = (
        [f"{length}S" if length else "" for length in rows[field].tolist()]
        for field in ("leading_clip", "trailing_clip")
    )
    return map(
        ProjectedAlignment,
        *(column.tolist() for column in batch.get_columns()),
        batch.projection.reference_names.tolist(),
        ["+-"[is_reverse] for is_reverse in rows["is_reverse"].tolist()],
        rows["reference_start"].tolist(),
        rows["reference_end"].tolist(),
        map("".join, zip(leading, cigars, trailing, strict=True)),
        batch.get_reference_qualities().tolist(),
    )


def start_alignment(
    graph: Graph,
    reads: Sequences,
    options: AlignOptions,
    runner: Runner,
    scoring: TwoPieceScoringKeywords,
    reference_names: Sequence[str] | None = None,
    log_unaligned: bool = True,
) -> tuple[ReadAligner, Iterator[AlignmentBatch]]:
    """Validate the inputs and prepare the graph. Returns the aligner and its lazy results."""
    scoring_options = ScoringOptions(**scoring)
    batches = read_batches(
        reads,
        batch_bytes=runner.batch_scale * READ_BATCH_BYTES,
        keep_digits=scoring_options.keep_digits,
    )
    first_batches = list(itertools.islice(batches, 1))
    alphabet = scoring_options.stated_alphabet or infer_alphabet(graph.batch, *first_batches)
    scheme = AlignmentScheme(
        scoring_options.resolve(alphabet, GRAPH_DEFAULTS), parse_mode(options.mode)
    )
    if scheme.scoring.alphabet.size > PADDING_CODE:
        raise InputError(f"graph alignment takes an alphabet of at most {PADDING_CODE} letters")
    projector = None
    if reference_names is not None:
        projector = ReferenceProjector(graph, reference_names, scheme.scoring)
    prepared = prepare_graph(graph, scheme.scoring, scheme.scoring.count_strands(options.strand))
    aligner = ReadAligner(
        prepared, scheme, options, projector, uses_cpu_only=runner.batch_scale == 1
    )
    return aligner, run_alignment_tasks(
        aligner,
        graph,
        itertools.chain(first_batches, batches),
        runner,
        can_read_ahead=not isinstance(reads, os.PathLike) or Path(reads).is_file(),
        log_unaligned=log_unaligned,
    )


@overload
def align(
    graph: GraphSource,
    reads: Sequences,
    *,
    method: Literal["auto", "exact", "seeded"] = "auto",
    mode: Literal["local", "semiglobal", "global"] = "local",
    min_score: int | None = None,
    unaligned: bool = False,
    strand: Literal["both", "forward"] | None = None,
    reference: None = None,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> Results[GraphAlignment]: ...
@overload
def align(
    graph: GraphSource,
    reads: Sequences,
    *,
    method: Literal["auto", "exact", "seeded"] = "auto",
    mode: Literal["local", "semiglobal", "global"] = "local",
    min_score: int | None = None,
    unaligned: bool = False,
    strand: Literal["both", "forward"] | None = None,
    reference: str | Sequence[str],
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> ProjectedResults: ...
def align(
    graph: GraphSource,
    reads: Sequences,
    *,
    method: Literal["auto", "exact", "seeded"] = "auto",
    mode: Literal["local", "semiglobal", "global"] = "local",
    min_score: int | None = None,
    unaligned: bool = False,
    strand: Literal["both", "forward"] | None = None,
    reference: str | Sequence[str] | None = None,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> Results[GraphAlignment] | ProjectedResults:
    """Align reads to a sequence graph.

    Args:
        graph: The path of a graph file, or a graph from `load_graph`. A loaded graph keeps its
            index between calls that have the same scoring.
        reads: A sequence, a record, a FASTA or FASTQ path, or an iterable of sequences or records.
        method: "exact" finds an optimal alignment, "seeded" extends from minimizers, and "auto"
            is exact for a read whose matrix has at most 100 million cells.
        mode: "local" aligns any part of a read, "semiglobal" all of it, and "global" all of it
            from a source to a sink of the graph.
        min_score: The minimum score to report. In local mode the default is the score that an
            unrelated read reaches once in 100,000 times; the other modes have none.
        unaligned: Whether a read without an alignment gets a result, with an empty path.
        strand: "both", the default for nucleotides, or "forward".
        reference: The name of a path of the graph, or several, onto which to project each
            alignment. The results are then `ProjectedAlignment`s.
        threads: The number of threads. The default is the number of usable cores.
        device: "cpu", "cuda" or "all".
        cluster: The address of a Dask scheduler, or a Dask client.
        **scoring: See `TwoPieceScoringKeywords`. The defaults for nucleotides are match 2,
            mismatch 4, gap_open 6 and gap_extend 2, with no second piece.

    Returns:
        A lazy stream in the order of the reads, with each read's best alignment first. A chimeric
        read has one alignment for each part, unless `method` is "exact". A read that does not fit
        in memory is listed in `Results.skipped`.

    Raises:
        InputError: An option or an input is invalid, or the graph does not allow the mode or
            has no path named `reference`.
    """
    options = AlignOptions(
        method=method, mode=mode, min_score=min_score, unaligned=unaligned, strand=strand
    )
    runner = Runner(threads, device, cluster)
    graph = load_graph(
        graph, paths=reference is not None or (method != "exact" and mode != "global")
    )
    check_segment_names(graph)
    names = [reference] if isinstance(reference, str) else reference
    aligner, batches = start_alignment(graph, reads, options, runner, scoring, names)
    if aligner.projector is None:
        return Results.from_batches(GraphAlignment, batches, _unpack_batch)
    results = ProjectedResults.from_batches(ProjectedAlignment, batches, _unpack_projected_batch)
    results.reference_lengths = dict(
        zip(aligner.projector.names, aligner.projector.lengths.tolist(), strict=True)
    )
    return results
