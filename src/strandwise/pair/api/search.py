"""`pair.search`."""

import math
from typing import Any, Unpack

from strandwise.alignment.keywords import ScoringKeywords
from strandwise.alignment.scoring import ScoringOptions
from strandwise.pair.algorithms.database_search import DatabaseSearch
from strandwise.pair.formats.sequences import open_inputs
from strandwise.pair.options import SearchOptions
from strandwise.pair.results import Hit
from strandwise.parallel import Runner
from strandwise.results import Results
from strandwise.seq import Sequences
from strandwise.seq.records import concatenate_batches

DATABASE_BATCH_BYTES = 2 << 20


def search(
    queries: Sequences,
    database: Sequences,
    *,
    top: int = 25,
    evalue: float = 10.0,
    max_hsps: int | None = None,
    mask: bool = True,
    strand: str | None = None,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
    **scoring: Unpack[ScoringKeywords],
) -> Results[Hit]:
    """Find each query's best local alignments in a database, which is read once.

    Args:
        queries: A sequence, a record, a file path, or an iterable of sequences or records.
        database: The targets, in any of the same forms.
        top: The maximum number of targets for each query, or 0 for all.
        evalue: The maximum E-value, or `math.inf` for no limit.
        max_hsps: The maximum number of separate hits in one target, or 0 for all. Hits share no
            target residue. The default is 1 for proteins. For nucleotides it adds to a target's
            best hit all that have an E-value of at most 0.001 or match the whole query perfectly.
        mask: Whether to mask the query's low-complexity regions when selecting targets and
            computing E-values. Scores and alignments are never masked.
        strand: "both" or "forward". The default is both for nucleotides.
        threads: The number of threads. The default is all usable cores.
        device: "cpu", "cuda" or "all".
        cluster: The address of a Dask scheduler, or a Dask client.
        **scoring: See `ScoringKeywords`. The defaults are those of `align`.

    Returns:
        A lazy `Results`, ordered by query, then by the decreasing best score of each target, then
        by database order. The hits in one target are adjacent, best first.

    Raises:
        InputError: An option or a residue is invalid, the alphabet is ambiguous, or the scheme's
            expected score is not negative.
    """
    options = SearchOptions(top=top, evalue=evalue, max_hsps=max_hsps, mask=mask, strand=strand)
    runner = Runner(threads, device, cluster)
    # Targets are packed once for each task, so larger tasks should also take more queries.
    keywords = {"batch_bytes": DATABASE_BATCH_BYTES * math.isqrt(runner.batch_scale)}
    scheme, query_batches, target_batches = open_inputs(
        ScoringOptions(**scoring), (queries, {}), (database, keywords)
    )
    database_search = DatabaseSearch(scheme, concatenate_batches(query_batches), options, runner)
    batches = database_search.iter_hits(target_batches)
    return Results.from_batches(Hit, batches, lambda batch: batch.iter_results(Hit))
