"""`pair.scan`."""

import os
import stat
from pathlib import Path
from typing import Any, Unpack

from strandwise.alignment.keywords import ScoringKeywords
from strandwise.alignment.scoring import ScoringOptions
from strandwise.io.plotting import get_image_format
from strandwise.pair.algorithms.scan_pipeline import scan_stream
from strandwise.pair.algorithms.scan_setup import prepare_scan
from strandwise.pair.algorithms.waterman_eggert import scan_records
from strandwise.pair.formats.sequences import open_inputs
from strandwise.pair.options import ScanOptions
from strandwise.pair.plotting.dot_plot import plot_while_iterating
from strandwise.pair.results import Match
from strandwise.parallel import Runner
from strandwise.results import Results
from strandwise.seq import Sequences
from strandwise.seq.records import concatenate_batches

BATCH_BYTES = 1 << 20


def scan(
    ref: Sequences,
    test: Sequences,
    *,
    threshold: int | None = None,
    evalue: float | None = None,
    merged_gaps: bool = False,
    waterman_eggert: bool = False,
    case_sensitive: bool = False,
    cigar: bool = False,
    plot: str | os.PathLike[str] | None = None,
    strand: str | None = None,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
    **scoring: Unpack[ScoringKeywords],
) -> Results[Match]:
    """Find the local matches of a reference in a test stream of any length.

    Each cell of the matrix belongs to the best path that ends there; among equal paths, to the
    latest test start and then the latest reference start. Each start gives one match, which ends
    at its best cell. Unless `merged_gaps` is set, the residue pairs of those matches are then
    masked and the search is repeated, up to 16 times, to find the matches that they hide.

    Args:
        ref: The reference, held in memory: a sequence, a record, a file path, or an iterable of
            sequences or records.
        test: The sequences to scan, in any of the same forms. A file is streamed.
        threshold: The minimum score. Excludes `evalue`.
        evalue: Set the threshold to the score that is reached this often by chance in a million
            test residues. The default is 0.001, lowered for each reference record to its own
            perfect score.
        merged_gaps: Run the OpenFPGA benchmark: use one gap state, and read `>` lines that
            directly follow a header as comments.
        waterman_eggert: Report all matches that share no residue pair, as LALIGN does. Both inputs
            are then held in memory.
        case_sensitive: Whether upper and lower case are different residues.
        cigar: Whether to compute `cigar`, `identity` and `longest_gap`.
        plot: The path of a dot plot (.svg, .png or .pdf), written after the last match is read.
        strand: "both" or "forward". The default is both for nucleotides.
        threads: The number of threads. The default is all usable cores.
        device: "cpu", "cuda" or "all".
        cluster: The address of a Dask scheduler, or a Dask client.
        **scoring: See `ScoringKeywords`. The defaults are those of `align`.

    Returns:
        A lazy `Results`, ordered by test record, test start, reference record, strand and
        reference start.

    Raises:
        InputError: An option or a residue is invalid, the alphabet is ambiguous, or the scheme's
            expected score is not negative.
    """
    options = ScanOptions(threshold=threshold, evalue=evalue, cigar=cigar, strand=strand)
    if plot is not None:
        get_image_format(Path(plot))
    runner = Runner(threads, device, cluster)
    keywords = {"merge_headers": merged_gaps, "batch_bytes": BATCH_BYTES * runner.batch_scale}
    scheme, reference_batches, test_batches = open_inputs(
        ScoringOptions(case_sensitive=case_sensitive, **scoring),
        (ref, keywords),
        (test, keywords | {"split_records": not waterman_eggert}),
        merged_gaps=merged_gaps,
    )
    setup = prepare_scan(scheme, concatenate_batches(reference_batches), options)
    if waterman_eggert:
        batches = scan_records(setup, test_batches, runner)
    else:
        batches = scan_stream(setup, test_batches, _estimate_residue_count(test), runner)
    if plot is not None:
        batches = plot_while_iterating(batches, Path(plot))
    return Results.from_batches(Match, batches, lambda batch: batch.iter_results(Match))


def _estimate_residue_count(test: Sequences) -> int | None:
    """Return the size of an uncompressed FASTA file, as the total for the progress display."""
    if not isinstance(test, os.PathLike) or str(test) == "-":
        return None
    status = Path(test).stat()
    if not stat.S_ISREG(status.st_mode):
        return None
    with Path(test).open("rb") as file:
        return status.st_size if file.read(1) == b">" else None
