"""`pair.align`."""

from typing import Any, Unpack, overload

from strandwise.alignment.keywords import TwoPieceScoringKeywords
from strandwise.alignment.modes import MODES, parse_mode
from strandwise.alignment.scoring import ScoringOptions
from strandwise.errors import InputError
from strandwise.pair.algorithms.align_scheduling import align_streams
from strandwise.pair.algorithms.single_pair import align_strings
from strandwise.pair.formats.sequences import open_inputs
from strandwise.pair.model.kernel_scoring import get_edit_distance_scoring
from strandwise.pair.results import Alignment
from strandwise.parallel import Runner
from strandwise.results import Results
from strandwise.seq import Record, Sequences, is_single_sequence

BATCH_BYTES = 1 << 20
_MODE_NAMES = tuple(MODES)


@overload
def align(  # type: ignore[overload-overlap]
    queries: str | Record,
    targets: str | Record,
    *,
    mode: str | None = ...,
    edit_distance: bool = ...,
    strand: str | None = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: Any = ...,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> Alignment: ...
@overload
def align(
    queries: Sequences,
    targets: Sequences,
    *,
    mode: str | None = ...,
    edit_distance: bool = ...,
    strand: str | None = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: Any = ...,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> Results[Alignment]: ...
def align(
    queries: Sequences,
    targets: Sequences,
    *,
    mode: str | None = None,
    edit_distance: bool = False,
    strand: str | None = None,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> Alignment | Results[Alignment]:
    """Align query i to target i, every query to a single target, or a single query to every target.

    Among alignments of equal score, the plus strand wins, then the earliest query end, then the
    earliest target end. Gaps are placed as far left as possible.

    Args:
        queries: A sequence, a record, a file path, or an iterable of sequences or records.
        targets: The same. Unless either input has one record, both must have equally many.
        mode: "local" (the default), "global", "semiglobal" for the whole query within the target,
            or "overlap" for free end gaps in both sequences.
        edit_distance: Minimise the number of substitutions, insertions and deletions, which
            `score` then gives negated. `mode` is "global" (the default) or "semiglobal", and
            `alphabet` is the only scoring keyword allowed.
        strand: "both" or "forward". The default is both for nucleotides.
        threads: The number of threads. The default is all usable cores.
        device: "cpu", "cuda" or "all".
        cluster: The address of a Dask scheduler, or a Dask client.
        **scoring: See `TwoPieceScoringKeywords`. The defaults are match 2, mismatch 3 and gaps 7
            and 2 for nucleotides, and BLOSUM62 with gaps 12 and 1 for proteins.

    Returns:
        An `Alignment` for two single sequences, and otherwise a lazy `Results` in input order.

    Raises:
        InputError: An option or a residue is invalid, the alphabet is ambiguous, or the numbers of
            records do not match.
    """
    if edit_distance:
        mode_code = parse_mode("global" if mode is None else mode, ("global", "semiglobal"))
        for name, value in scoring.items():
            if value is not None and name != "alphabet":
                raise InputError(
                    f"{name} cannot be set with edit_distance, where each edit costs 1"
                )
    else:
        mode_code = parse_mode("local" if mode is None else mode, _MODE_NAMES)
    if type(queries) is str and type(targets) is str and device == "cpu" and cluster is None:
        alignment = align_strings(queries, targets, mode_code, edit_distance, strand, scoring)
        if alignment is not None:
            return alignment
    runner = Runner(threads, device, cluster)
    keywords = {"batch_bytes": BATCH_BYTES * runner.batch_scale}
    scheme, query_batches, target_batches = open_inputs(
        ScoringOptions(**scoring), (queries, keywords), (targets, keywords)
    )
    if edit_distance:
        scheme = get_edit_distance_scoring(scheme.scoring.alphabet)
    batches = align_streams(scheme, mode_code, strand, runner, query_batches, target_batches)
    results = Results.from_batches(Alignment, batches, lambda batch: batch.iter_results(Alignment))
    return next(results) if is_single_sequence(queries) and is_single_sequence(targets) else results
