"""The search pipeline for nucleotide models: both strands of a stream of records of any length."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.string_array import StringArray, concatenate_columns
from strandwise.hmm.algorithms.nucleotide_windows import find_copies, get_max_hit_length
from strandwise.hmm.algorithms.search_query import SearchQuery
from strandwise.hmm.algorithms.sequence_chunks import ChunkBatch, iter_chunk_batches
from strandwise.hmm.model.domain_paths import DomainPaths
from strandwise.hmm.model.hit_table import (
    HitTable,
    ReportingThresholds,
    TargetLabels,
    TargetScores,
    build_hit_table,
)
from strandwise.hmm.model.profile_hmm import Model
from strandwise.parallel import Progress, Runner, check_cancelled
from strandwise.seq import SequenceBatch
from strandwise.seq.record_names import get_names_and_descriptions

_MIN_CHUNK_STRIDE = 1 << 17
_N_CODE = 4  # ACGT are 0 to 3, so XOR with 3 complements a base


class _Copies(NamedTuple):
    """One model's hits. `envelopes` has forward-strand coordinates in record number `target`."""

    names: StringArray
    descriptions: StringArray
    envelopes: np.ndarray
    is_reverse: np.ndarray
    paths: DomainPaths


def _resolve_thresholds(
    query: SearchQuery, model: Model, residue_count: int
) -> ReportingThresholds:
    """Convert the database's size to the number of MAXL-long windows on its two strands."""
    thresholds = query.resolve_thresholds(residue_count / 1e6)
    window_count = 2e6 * thresholds.database_size / model.get_max_length()
    return replace(thresholds, domain_evalue=np.inf, database_size=window_count)


def _add_reverse_strand(chunks: EncodedSequences) -> EncodedSequences:
    """Return the chunks followed by their reverse complements."""
    codes = np.concatenate([chunks.codes, np.minimum(chunks.codes ^ 3, _N_CODE)[::-1]])
    reverse_starts = len(codes) - chunks.starts - chunks.lengths
    return EncodedSequences(
        codes, np.append(chunks.starts, reverse_starts), np.tile(chunks.lengths, 2)
    )


def _locate_copies(batch: ChunkBatch, envelopes: np.ndarray, paths: DomainPaths) -> _Copies:
    """Convert coordinates on a strand of a chunk to the forward strand of its record."""
    is_reverse, chunks = np.divmod(envelopes["target"], batch.chunks.size)
    offsets, lengths, records = (
        batch.offsets[chunks],
        batch.chunks.lengths[chunks],
        batch.records[chunks],
    )
    for start_name, end_name in (("start", "end"), ("envelope_start", "envelope_end")):
        starts, ends = envelopes[start_name].copy(), envelopes[end_name].copy()
        envelopes[start_name] = offsets + np.where(is_reverse, lengths - ends, starts)
        envelopes[end_name] = offsets + np.where(is_reverse, lengths - starts, ends)
    envelopes["target"] = batch.headers.first_index + records
    names, descriptions = (
        StringArray.from_rows(column.to_ragged())
        for column in get_names_and_descriptions(batch.headers, records)
    )
    return _Copies(names, descriptions, envelopes, is_reverse, paths)


def _run_search_task(query: SearchQuery, task: tuple[ChunkBatch, range]) -> dict[int, _Copies]:
    batch, model_indices = task
    strands, copies = _add_reverse_strand(batch.chunks), {}
    for model_index in model_indices:
        check_cancelled()
        model = query.models[model_index]
        min_score = _resolve_thresholds(query, model, batch.residue_count).compute_min_score(model)
        if result := find_copies(model, strands, query, min_score):
            copies[model_index] = _locate_copies(batch, *result)
    return copies


def _remove_duplicates(envelopes: np.ndarray, is_reverse: np.ndarray) -> np.ndarray:
    """Return the rows in database order, without the weaker of two reports of one copy.

    Overlapping chunks and windows report a copy twice, or once in full and once truncated.
    """
    order = np.lexsort((envelopes["start"], is_reverse, envelopes["target"]))
    strands = (2 * envelopes["target"] + is_reverse).tolist()
    starts, ends, scores = (envelopes[name].tolist() for name in ("start", "end", "score"))
    rows: list[int] = []
    for row in order.tolist():
        previous = rows[-1] if rows else row
        overlap = min(ends[previous], ends[row]) - starts[row]
        shorter_length = min(ends[row] - starts[row], ends[previous] - starts[previous])
        if previous == row or strands[previous] != strands[row] or 2 * overlap <= shorter_length:
            rows.append(row)
        elif scores[row] > scores[previous]:
            rows[-1] = row
    return np.array(rows)


def _build_table(
    model: Model,
    parts: list[_Copies],
    record_lengths: dict[int, int],
    thresholds: ReportingThresholds,
) -> HitTable:
    *columns, paths = zip(*parts, strict=True)
    names, descriptions, envelopes, is_reverse = map(concatenate_columns, columns)
    rows = _remove_duplicates(envelopes, is_reverse)
    all_paths, envelopes, ones = (
        DomainPaths.concatenate(paths),
        envelopes[rows],
        np.ones(len(rows), int),
    )
    lengths = np.array([record_lengths[record] for record in envelopes["target"].tolist()])
    scored = TargetScores(
        envelopes["score"], envelopes["bias"], ones.astype(float), ones, envelopes,
        all_paths.take(rows) if len(all_paths.lengths) else all_paths,
    )  # fmt: skip
    labels = TargetLabels(names[rows], descriptions[rows], lengths, is_reverse[rows])
    return build_hit_table(model, labels, np.arange(len(rows)), scored, thresholds)


def search_nucleotides(
    query: SearchQuery, batches: Iterable[SequenceBatch], runner: Runner
) -> Iterator[HitTable]:
    """Yield a table for each model that has hits. `batches` may split records."""
    overlap, model_ranges = 2 * max(map(get_max_hit_length, query.models)), query.split_models()
    chunk_batches = iter_chunk_batches(batches, max(_MIN_CHUNK_STRIDE, 16 * overlap), overlap)
    tasks = ((batch, model_range) for batch in chunk_batches for model_range in model_ranges)
    parts: list[list[_Copies]] = [[] for _ in query.models]
    record_lengths: dict[int, int] = {}  # of the records that have hits
    residue_count = 0
    with Progress("searching", unit="residues") as progress:
        for (batch, _), copies in runner.map_with_tasks(_run_search_task, query, tasks):
            progress.advance(batch.residue_count - residue_count)
            residue_count, first_record = batch.residue_count, batch.headers.first_index
            records = {first_record} & record_lengths.keys()
            for model_index, part in copies.items():
                parts[model_index].append(part)
                records.update(part.envelopes["target"].tolist())
            record_lengths |= {
                record: int(batch.record_lengths[record - first_record]) for record in records
            }
    for model, own_parts in zip(query.models, parts, strict=True):
        if own_parts and len(
            table := _build_table(
                model, own_parts, record_lengths, _resolve_thresholds(query, model, residue_count)
            )
        ):
            yield table
