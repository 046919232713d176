"""`iterate`: from one sequence to its family, by repeated search."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, overload

from strandwise.errors import InputError
from strandwise.hmm.algorithms.iterative_search import search_iteratively
from strandwise.hmm.algorithms.search_query import SearchQuery
from strandwise.hmm.api.search import read_database, search_batches
from strandwise.hmm.model.hit_table import HitTable, ReportingThresholds
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.sequence_set import SequenceSet, parse_alphabet, remove_gaps
from strandwise.hmm.options import DEFAULT_ITERATIONS, ITERATION_INCLUSION_EVALUE
from strandwise.hmm.results import IterativeSearch, build_hit_alignment
from strandwise.parallel import Runner
from strandwise.results import Results
from strandwise.seq import Record, SequenceBatch, Sequences, is_single_sequence, read_batches
from strandwise.seq.alphabet_inference import infer_alphabet
from strandwise.seq.records import concatenate_batches


class _Database:
    """The batches of a database for any number of passes. Only a regular file is read again."""

    def __init__(self, sequences: Sequences) -> None:
        self._sequences = sequences
        is_file = (
            isinstance(sequences, os.PathLike)
            and str(sequences) != "-"
            and Path(sequences).is_file()
        )
        self._batches = None if is_file else list(read_database(sequences, split_records=False))

    def iter_batches(self, split_records: bool) -> Iterator[SequenceBatch]:
        return (
            read_database(self._sequences, split_records)
            if self._batches is None
            else iter(self._batches)
        )


@overload
def iterate(
    query: str | Record,
    database: Sequences,
    *,
    iterations: int = ...,
    inclusion_evalue: float = ...,
    evalue: float = ...,
    database_size: float | None = ...,
    alphabet: str | None = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: Any = ...,
) -> IterativeSearch: ...
@overload
def iterate(
    query: os.PathLike[str] | Iterable[Any],
    database: Sequences,
    *,
    iterations: int = ...,
    inclusion_evalue: float = ...,
    evalue: float = ...,
    database_size: float | None = ...,
    alphabet: str | None = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: Any = ...,
) -> Results[IterativeSearch]: ...
def iterate(
    query: Sequences,
    database: Sequences,
    *,
    iterations: int = DEFAULT_ITERATIONS,
    inclusion_evalue: float = ITERATION_INCLUSION_EVALUE,
    evalue: float = 10.0,
    database_size: float | None = None,
    alphabet: str | None = None,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
) -> IterativeSearch | Results[IterativeSearch]:
    """Find the family of a sequence by alternating search and model building, as jackhmmer does.

    Args:
        query: A sequence, a record, a file path, or an iterable of sequences or records.
        database: The same kinds. A regular file is read in each round; anything else is held in
            memory.
        iterations: The maximum number of searches. It stops earlier if one includes no new target.
        inclusion_evalue: The maximum E-value of the hits that the next model is built from.
        evalue: The maximum E-value of a reported hit.
        database_size: As in `search`.
        alphabet: `dna`, `rna` or `protein`. The default is inferred from both inputs.
        threads: The number of threads. The default is all usable cores.
        device: `cpu`, `cuda` or `all`.
        cluster: The address of a Dask scheduler, or a client, to run the work on.

    Returns:
        The result for one sequence, or a stream with a result for each query.

    Raises:
        InputError: A file cannot be read, a query is empty, a parameter is not positive, or the
            inputs have different alphabets.
    """
    runner = Runner(threads, device, cluster)
    if iterations < 1:
        raise InputError(f"iterations must be at least 1, not {iterations}")
    thresholds = ReportingThresholds.from_options(
        evalue, 10.0, inclusion_evalue, None, database_size
    )
    records, targets = remove_gaps(concatenate_batches(read_batches(query))), _Database(database)
    if alphabet:
        queries = SequenceSet.from_records(records, parse_alphabet(alphabet))
    else:
        samples = itertools.islice(targets.iter_batches(split_records=True), 1)
        queries = SequenceSet.from_records(records, infer_alphabet(records, *samples))

    def search_once(model: Model) -> HitTable | None:
        batches = targets.iter_batches(model.alphabet.is_nucleic)
        return next(
            search_batches(SearchQuery([model], thresholds, store_paths=True), batches, runner),
            None,
        )

    def search_query(index: int) -> IterativeSearch:
        record, codes = queries.records[index], queries.encoded.get_sequence(index)
        if not len(codes):
            raise InputError(f"{records.get_location(index)}: a query must not be empty")
        outcome = search_iteratively(record, codes, queries.alphabet, iterations, search_once)
        if not outcome.included_counts[-1]:
            logging.getLogger("strandwise").warning(
                "%s has no hit with an E-value of at most %g", record.name, inclusion_evalue
            )
        alignment = build_hit_alignment(
            outcome.model, outcome.table, (record.header, outcome.query_path)
        )
        return IterativeSearch(
            record.name,
            outcome.model,
            alignment,
            outcome.included_counts,
            outcome.converged,
            outcome.table,
        )

    if is_single_sequence(query):
        return search_query(0)
    return Results(IterativeSearch, map(search_query, range(len(records))))
