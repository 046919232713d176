"""Multiple alignment in parallel: to the family's model, and then to subfamily models."""

from collections.abc import Iterable

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.hmm.algorithms.posterior_decoding import (
    DecodingSettings,
    decode_shard,
    estimate_decoding_bytes,
    iter_decoding_shards,
)
from strandwise.hmm.algorithms.subfamilies import (
    MIN_SEQUENCES_FOR_SUBFAMILIES,
    FamilyModel,
    align_subfamily,
    create_subfamily_task,
    find_subfamilies,
)
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.search_profile import build_glocal_profile
from strandwise.hmm.model.state_paths import StatePaths
from strandwise.parallel import Progress, Runner


def _collect_paths(
    sequences: EncodedSequences, shards: list[np.ndarray], results: Iterable[StatePaths]
) -> StatePaths:
    paths = StatePaths.create_unmatched(sequences)
    with Progress("aligning", sequences.size, "sequences") as progress:
        for shard, shard_paths in zip(shards, results, strict=True):
            paths.update(sequences, shard, shard_paths)
            progress.advance(len(shard))
    return paths


def align_to_model(
    sequences: EncodedSequences, model: Model, runner: Runner, viterbi: bool = False
) -> StatePaths:
    """Return the paths of compact `sequences` through the glocal profile of `model`."""
    settings = DecodingSettings(build_glocal_profile(model, model.get_background()), viterbi)
    shards = list(iter_decoding_shards(sequences, len(model)))
    tasks = (sequences.take(shard).compact() for shard in shards)
    results = runner.map(
        decode_shard, settings, tasks, lambda task: estimate_decoding_bytes(len(model), task)
    )
    return _collect_paths(sequences, shards, results)


def realign_subfamilies(
    sequences: EncodedSequences, paths: StatePaths, family: FamilyModel, runner: Runner
) -> StatePaths:
    """Cluster the sequences by their `paths`, and realign each cluster. The scores are kept."""
    if sequences.size < MIN_SEQUENCES_FOR_SUBFAMILIES:
        return paths
    node_count = len(family.fitted.model)
    clusters = find_subfamilies(sequences, paths.nodes, node_count)
    tasks = (create_subfamily_task(sequences, paths.nodes, cluster) for cluster in clusters)
    results = runner.map(
        align_subfamily,
        family,
        tasks,
        lambda task: estimate_decoding_bytes(node_count, task.sequences),
    )
    realigned = _collect_paths(sequences, clusters, results)
    return StatePaths(realigned.nodes, realigned.posterior_codes, paths.bits)
