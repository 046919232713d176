"""The public function `consensus`."""

import functools
import itertools
import logging
import operator
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack, overload

from strandwise.alignment.keywords import TwoPieceScoringKeywords
from strandwise.alignment.scoring import Scoring, ScoringOptions
from strandwise.errors import InputError, TooLargeError
from strandwise.graph.algorithms.alleles import call_alleles
from strandwise.graph.algorithms.poa import align_reads, convert_qualities
from strandwise.graph.model.kernel_scoring import GRAPH_DEFAULTS
from strandwise.graph.model.sequence_graph import make_names_unique
from strandwise.graph.options import ConsensusOptions
from strandwise.graph.results import Allele, Consensus
from strandwise.parallel import Progress, Runner, group_by_cost
from strandwise.results import Results, skip_oversized_record
from strandwise.seq.alphabet import PROTEIN, Alphabet, strip_final_stops
from strandwise.seq.alphabet_inference import infer_alphabet
from strandwise.seq.readers import Sequences, is_single_sequence, read_batches
from strandwise.seq.records import Record, SequenceBatch, concatenate_batches

_TASK_RESIDUE_COUNT = 50_000
_TYPICAL_BAND_WIDTH = 128
_EXTENSION_PATTERN = re.compile(
    r"(\.(f[anq]|fna|faa|fas|fast[aq]|sto|txt|seq))?(\.(gz|bgz|bz2|xz|zst))?$", re.IGNORECASE
)


@dataclass(frozen=True)
class _ReadSet:
    name: str
    batch: SequenceBatch
    options: ConsensusOptions

    @property
    def residue_count(self) -> int:
        return len(self.batch.sequences.data)

    def estimate_bytes(self) -> int:
        max_length = int(self.batch.lengths.max())
        band_width = max_length if self.options.exact else _TYPICAL_BAND_WIDTH
        return 30 * self.residue_count + 24 * max_length * band_width


def _derive_set_name(reads: Sequences) -> str:
    if not isinstance(reads, os.PathLike) or str(reads) == "-":
        return "consensus"
    return "_".join(_EXTENSION_PATTERN.sub("", Path(reads).name).split()) or "consensus"


@functools.lru_cache(16)
def _resolve_scoring(scoring_options: ScoringOptions, alphabet: Alphabet) -> Scoring:
    return scoring_options.resolve(alphabet, GRAPH_DEFAULTS)


def _load_read_sets(
    sources: Iterable[Sequences],
    scoring_options: ScoringOptions,
    strand: str | None,
    **options: Any,
) -> Iterator[_ReadSet]:
    """Read and validate each source, skipping empty ones. `options` go to `ConsensusOptions`."""
    resolve_scoring = _resolve_scoring
    if scoring_options.matrix is not None:  # the file may change between calls of `consensus`
        resolve_scoring = functools.cache(_resolve_scoring.__wrapped__)
    sources, sources_copy = itertools.tee(sources)
    names = make_names_unique(map(_derive_set_name, sources_copy))
    for source, name in zip(sources, names, strict=True):
        batch = concatenate_batches(read_batches(source, keep_digits=scoring_options.keep_digits))
        if not len(batch.sequences.data):
            continue
        alphabet = scoring_options.stated_alphabet or infer_alphabet(batch)
        scoring = resolve_scoring(scoring_options, alphabet)
        if not len(scoring.alphabet.encode(batch).data):
            continue
        if scoring.alphabet.name == PROTEIN.name:
            batch = replace(batch, sequences=strip_final_stops(batch), qualities=None)
        yield _ReadSet(
            name, batch, ConsensusOptions(scoring, scoring.count_strands(strand), **options)
        )


def _compute_consensus(read_set: _ReadSet) -> Consensus | TooLargeError:
    batch, options = read_set.batch, read_set.options
    try:
        alignment = align_reads(batch.sequences, convert_qualities(batch.qualities), options)
        calls = call_alleles(alignment, options)
    except MemoryError as error:
        return TooLargeError(f"{batch.source or read_set.name}: {error}")
    alleles = tuple(
        Allele(call.sequence, len(call.reads), tuple(call.reads.tolist()))
        for call in calls[: options.max_alleles]
    )
    return Consensus(
        name=read_set.name,
        sequence=alleles[0].sequence,
        reads=alleles[0].reads,
        total_reads=len(batch),
        allele_count=len(calls),
        alleles=alleles,
        _batch=batch,
        _alignment=alignment,
        _calls=calls,
    )


def _warn_of_omitted_alleles(result: Consensus) -> Consensus:
    if result.allele_count > len(result.alleles):
        logging.getLogger("strandwise").warning(
            "%s has %d alleles, and the first has %d of its %d reads; --max-alleles %d gives all",
            *(result.name, result.allele_count, result.reads, result.total_reads),
            result.allele_count,
        )
    return result


def _run_task(_: None, read_sets: list[_ReadSet]) -> list[Consensus | TooLargeError]:
    return list(map(_compute_consensus, read_sets))


def _estimate_task_bytes(read_sets: list[_ReadSet]) -> int:
    return max(read_set.estimate_bytes() for read_set in read_sets)


def _process_read_sets(
    runner: Runner, read_sets: Iterator[_ReadSet], set_count: int | None
) -> Iterator[Consensus]:
    with Progress("consensus", set_count, "sets") as progress:
        tasks = group_by_cost(read_sets, _TASK_RESIDUE_COUNT, lambda x: x.residue_count)
        for outcomes in runner.map(_run_task, None, tasks, _estimate_task_bytes):
            progress.advance(len(outcomes))
            for outcome in outcomes:
                if isinstance(outcome, TooLargeError):
                    skip_oversized_record(outcome)
                else:
                    yield _warn_of_omitted_alleles(outcome)


def _process_single_set(runner: Runner, read_set: _ReadSet | None) -> Consensus:
    if read_set is None:
        raise InputError("reads contains no residues; give at least one nonempty read")
    # A worker thread makes a long computation interruptible, but would dominate a short one.
    if read_set.residue_count < _TASK_RESIDUE_COUNT:
        outcome = _compute_consensus(read_set)
    else:
        ((outcome,),) = runner.map(_run_task, None, [[read_set]])
    if isinstance(outcome, TooLargeError):
        raise outcome
    return _warn_of_omitted_alleles(outcome)


@overload
def consensus(
    reads: str | Record | os.PathLike[str] | Iterable[str | Record | tuple[str, str]],
    *,
    mode: str = ...,
    max_alleles: int = ...,
    merge_alleles: bool = ...,
    exact: bool = ...,
    strand: str | None = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: Any = ...,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> Consensus: ...
@overload
def consensus(
    reads: Iterable[os.PathLike[str] | list[Any]],
    *,
    mode: str = ...,
    max_alleles: int = ...,
    merge_alleles: bool = ...,
    exact: bool = ...,
    strand: str | None = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: Any = ...,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> Results[Consensus]: ...
def consensus(
    reads: Sequences | Iterable[Sequences],
    *,
    mode: str = "semiglobal",
    max_alleles: int = 1,
    merge_alleles: bool = False,
    exact: bool = False,
    strand: str | None = None,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> Consensus | Results[Consensus]:
    """Compute the consensus of a set of reads, or of many sets, by partial order alignment.

    If a set holds several alleles, its consensus is the allele with the most reads. FASTQ qualities
    weight the reads' bases.

    Args:
        reads: One set, as the `Path` of a FASTA or FASTQ file or a list of sequences or records;
            or several sets, as an iterable of paths or of lists.
        mode: "semiglobal" lets a read cover any part of the graph, or overhang it. "global" aligns
            it from the start of an earlier read to the end of one.
        max_alleles: Number of alleles to report in `Consensus.alleles`. The set is always divided
            into all its alleles, so this does not affect their sequences.
        merge_alleles: If True, compute one consensus of all reads, even if it is a mosaic of
            alleles. This suits a family of homologs.
        exact: If True, fill the whole matrix instead of a band.
        strand: "both" or "forward". The default is "both" for nucleotides.
        threads: Number of threads, each of which takes whole sets. The default is all cores.
        device: "cpu", "cuda" or "all". The kernels run on the CPU with any of them.
        cluster: A Dask scheduler address or client, over which the sets are distributed.
        **scoring: See `TwoPieceScoringKeywords`. Nucleotides default to match 2, mismatch 4 and gap
            penalties 6 and 2; proteins to BLOSUM62, 12 and 1.

    Returns:
        A `Consensus` for one set. For several, a lazy `Results` in input order, without the sets
        that are empty or do not fit in memory.

    Raises:
        InputError: An option or a residue is invalid, or a single set has no residues.
        TooLargeError: A single set needs more memory than is available.
    """
    if mode not in ("semiglobal", "global"):
        raise InputError(f"mode must be semiglobal or global for a consensus, not {mode!r}")
    if max_alleles < 1:
        raise InputError(f"max_alleles must be at least 1, not {max_alleles}")
    if merge_alleles and max_alleles > 1:
        raise InputError("give max_alleles or merge_alleles, not both")
    load_read_sets = functools.partial(
        _load_read_sets,
        scoring_options=ScoringOptions(**scoring),
        strand=strand,
        free_ends=mode == "semiglobal",
        exact=exact,
        max_alleles=max_alleles,
        merge_alleles=merge_alleles,
    )
    runner = Runner(threads, device, cluster)
    source: Any = reads
    if not (isinstance(source, os.PathLike) or is_single_sequence(source)):
        set_count, items = operator.length_hint(source) or None, iter(source)
        first_items = list(itertools.islice(items, 1))
        source = itertools.chain(first_items, items)
        if first_items and isinstance(first_items[0], os.PathLike | list):
            return Results(Consensus, _process_read_sets(runner, load_read_sets(source), set_count))
    return _process_single_set(runner, next(load_read_sets([source]), None))
