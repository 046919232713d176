"""The search pipeline for protein models. The database is read once, as a stream of batches."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.hmm.algorithms.domain_definition import define_domains
from strandwise.hmm.algorithms.search_filters import (
    SsvFilter,
    compute_bias_scores,
    compute_local_scores,
)
from strandwise.hmm.algorithms.search_query import SSV_P_VALUE, SearchQuery
from strandwise.hmm.model.hit_table import (
    CandidateTargets,
    HitTable,
    TargetScores,
    build_hit_table,
)
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.search_profile import build_local_profile
from strandwise.hmm.model.sequence_set import remove_gaps, require_protein
from strandwise.parallel import Progress, Runner, check_cancelled, group_by_cost
from strandwise.seq import PROTEIN, SequenceBatch

_DOMAIN_SHARD_SIZE, _DOMAIN_TASK_CELLS = 256, 1 << 22
_FORWARD_P_VALUE = 1e-5  # HMMER's F3
_MAX_DOMAIN_SUM_GAIN = 3  # bits by which the sum of a target's domains may exceed its Forward score


def _filter_targets(
    model: Model,
    min_score: float,
    targets: EncodedSequences,
    ssv: SsvFilter | None,
    bias_filter: bool = True,
) -> np.ndarray:
    """Return the indices of the targets that pass the filters and may reach `min_score`."""
    statistics = model.get_statistics()
    thresholds: float | np.ndarray = min_score - _MAX_DOMAIN_SUM_GAIN
    if ssv:
        bits, is_lower_bound = ssv.compute_scores(model)
        margins = np.where(
            is_lower_bound, np.inf, bits - statistics.compute_msv_threshold(SSV_P_VALUE)
        )
        if not len(indices := np.flatnonzero(margins >= 0)):
            return indices
        bias_bits = (
            compute_bias_scores(model, targets.take(indices))
            if bias_filter
            else np.zeros(len(indices))
        )
        passes = margins[indices] >= bias_bits
        forward_threshold = statistics.compute_forward_threshold(_FORWARD_P_VALUE)
        indices, thresholds = (
            indices[passes],
            np.maximum(thresholds, bias_bits[passes] + forward_threshold),
        )
    else:
        indices = np.arange(targets.size)
    if not len(indices):
        return indices
    bits = compute_local_scores(build_local_profile(model), targets.take(indices))
    return indices[(bits >= thresholds) & (targets.lengths[indices] > 0)]


def _run_filter_task(
    query: SearchQuery, task: tuple[SequenceBatch, range]
) -> tuple[int, dict[int, CandidateTargets]]:
    """Return the number of targets up to the end of a batch, and its candidates by model index."""
    batch, model_indices = remove_gaps(task[0]), task[1]
    if batch.first_index == 0:
        require_protein(batch, query.models[model_indices[0]].name)
    targets = EncodedSequences.from_ragged(PROTEIN.encode(batch))
    target_count, ssv = (
        batch.first_index + len(batch),
        SsvFilter(targets) if query.filters else None,
    )
    thresholds, candidates = query.resolve_thresholds(target_count), {}
    for model_index in model_indices:
        check_cancelled()
        model = query.models[model_index]
        if len(
            indices := _filter_targets(
                model, thresholds.compute_min_score(model), targets, ssv, query.bias_filter
            )
        ):
            candidates[model_index] = CandidateTargets.from_batch(batch, targets, indices)
    return target_count, candidates


def _collect_candidates(
    query: SearchQuery, batches: Iterable[SequenceBatch], runner: Runner
) -> tuple[int, list[tuple[Model, CandidateTargets]]]:
    """Return the number of targets, and the candidates of each model that has any."""
    parts: list[list[CandidateTargets]] = [[] for _ in query.models]
    model_ranges, target_count = query.split_models(), 0
    tasks = ((batch, model_range) for batch in batches for model_range in model_ranges)
    with Progress("searching", unit="sequences") as progress:
        for count_so_far, candidates in runner.map(_run_filter_task, query, tasks):
            progress.advance(count_so_far - target_count)
            target_count = count_so_far
            for model_index, part in candidates.items():
                parts[model_index].append(part)
    pairs = zip(query.models, parts, strict=True)
    return target_count, [(model, CandidateTargets.concatenate(own)) for model, own in pairs if own]


def _run_domain_task(
    store_paths: bool, task: list[tuple[Model, EncodedSequences]]
) -> list[TargetScores]:
    check_cancelled()
    return [define_domains(model, targets, store_paths) for model, targets in task]


def search_proteins(
    query: SearchQuery, batches: Iterable[SequenceBatch], runner: Runner
) -> Iterator[HitTable]:
    """Yield a table for each model that has hits.

    Domains are defined after the last batch, as one batch's candidates rarely fill a vector.
    """
    target_count, candidates_by_model = _collect_candidates(query, batches, runner)
    thresholds = query.resolve_thresholds(target_count)
    plan = [
        (model, candidates, list(candidates.sequences.iter_shards(_DOMAIN_SHARD_SIZE)))
        for model, candidates in candidates_by_model
    ]
    jobs = (
        (model, candidates.sequences.take(shard).compact())
        for model, candidates, shards in plan
        for shard in shards
    )
    tasks = group_by_cost(jobs, _DOMAIN_TASK_CELLS, lambda job: len(job[0]) * len(job[1].codes))
    results = itertools.chain.from_iterable(runner.map(_run_domain_task, query.store_paths, tasks))
    for model, candidates, shards in plan:
        scored = TargetScores.concatenate(itertools.islice(results, len(shards)))
        if len(
            table := build_hit_table(
                model, candidates.labels, np.concatenate(shards), scored, thresholds
            )
        ):
            yield table
