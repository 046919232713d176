"""`search`: the homologs of each model in a sequence database."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal

from strandwise.errors import InputError
from strandwise.hmm.algorithms.calibration import calibrate_model
from strandwise.hmm.algorithms.nucleotide_search import search_nucleotides
from strandwise.hmm.algorithms.protein_search import search_proteins
from strandwise.hmm.algorithms.search_query import SearchQuery
from strandwise.hmm.api.model_files import Models, read_models
from strandwise.hmm.model.hit_table import HitTable, ReportingThresholds
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.options import INCLUSION_EVALUE
from strandwise.hmm.results import Hit, SearchResults, unpack_hits
from strandwise.parallel import Runner
from strandwise.seq import SequenceBatch, Sequences, read_batches

_BATCH_BYTES = 1 << 21


def _prepare_models(models: Models, cutoff: str | None) -> list[Model]:
    prepared: list[Model] = []
    for model in read_models(models):
        if prepared and model.alphabet.is_nucleic != prepared[0].alphabet.is_nucleic:
            raise InputError(
                f"{prepared[0].name} is a {prepared[0].alphabet.name} model and {model.name} a "
                f"{model.alphabet.name} model; search with each kind separately"
            )
        if cutoff and cutoff not in model.cutoffs:
            raise InputError(
                f"{model.name} has no {cutoff} cutoffs; use E-value thresholds instead"
            )
        prepared.append(model if model.statistics else calibrate_model(model))
    return prepared


def read_database(database: Sequences, split_records: bool) -> Iterator[SequenceBatch]:
    return read_batches(database, batch_bytes=_BATCH_BYTES, split_records=split_records)


def search_batches(
    query: SearchQuery, batches: Iterable[SequenceBatch], runner: Runner
) -> Iterator[HitTable]:
    """Run the pipeline for the alphabet of the query's models."""
    if not query.is_nucleic:
        return search_proteins(query, batches, runner)
    models = [replace(model, max_length=model.get_max_length()) for model in query.models]
    return search_nucleotides(replace(query, models=models), batches, runner)


def search(
    models: Models,
    database: Sequences,
    *,
    evalue: float = 10.0,
    domain_evalue: float = 10.0,
    inclusion_evalue: float = INCLUSION_EVALUE,
    database_size: float | None = None,
    cutoff: Literal["GA", "TC", "NC"] | None = None,
    filters: bool = True,
    bias_filter: bool = True,
    alignments: bool = False,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
) -> SearchResults:
    """Search a database with each model, as hmmsearch does, or for nucleotides as nhmmer does.

    A nucleotide model searches both strands, and each copy that it finds is a hit of its own.

    Args:
        models: A model, the path of a HMMER3 text file, or an iterable of models.
        database: A sequence, a record, a file path, or an iterable of sequences or records. It is
            read once.
        evalue: The maximum E-value of a reported hit.
        domain_evalue: The maximum conditional E-value of a reported protein domain.
        inclusion_evalue: The maximum E-value of a significant (`included`) hit and domain.
        database_size: The number of proteins, or of megabases, that E-values assume. The default
            is the actual size.
        cutoff: Use each model's own score thresholds of this kind instead of the E-values.
        filters: If False, give every target a Forward score, as HMMER's `--max` does.
        bias_filter: If False, do not correct the filters for composition (`--nobias`).
        alignments: Fill in `Domain.alignment`, and allow `SearchResults.iter_alignments`.
        threads: The number of threads. The default is all usable cores.
        device: `cpu`, `cuda` or `all`.
        cluster: The address of a Dask scheduler, or a client, to run the work on.

    Returns:
        The hits of each model in turn, best first. Equal scores are in database order.

    Raises:
        InputError: A file cannot be read, a threshold is not positive, a model lacks the cutoff,
            or the models and the database have different alphabets.
    """
    runner = Runner(threads, device, cluster)
    thresholds = ReportingThresholds.from_options(
        evalue, domain_evalue, inclusion_evalue, cutoff, database_size
    )
    query = SearchQuery(
        _prepare_models(models, cutoff), thresholds, filters, bias_filter, alignments
    )
    tables = search_batches(query, read_database(database, query.is_nucleic), runner)
    return SearchResults.from_batches(Hit, tables, unpack_hits)
