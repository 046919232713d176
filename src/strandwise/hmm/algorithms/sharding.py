"""Forward and Forward-Backward over any number of sequences, in shards that may run in parallel."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.hmm.algorithms.kernel_launch import compute_expectation, score_sequences
from strandwise.hmm.algorithms.posterior_decoding import trim_to_best_domain
from strandwise.hmm.model.expected_counts import Expectation
from strandwise.hmm.model.search_profile import SearchProfile
from strandwise.parallel import Runner, check_cancelled

_SHARD_SIZE = 64  # sequences whose counts are summed together, for any number of threads
MINIBATCH_MIN_POSTERIOR = 1e-4  # smaller posteriors are below the sampling noise of a minibatch


def _map_tasks(
    runner: Runner | None, function: Callable[[Any, Any], Any], shared: Any, tasks: Iterable[Any]
) -> Iterator[Any]:
    """Run `runner.map`, or with None the same on this thread and its device, as inside a task."""
    if runner is None:
        return (function(shared, task) for task in tasks)
    return runner.map(function, shared, tasks)


def _compute_shard_expectation(
    shared: tuple[SearchProfile, float], task: tuple[EncodedSequences, np.ndarray]
) -> Expectation:
    check_cancelled()
    (profile, min_posterior), (sequences, weights) = shared, task
    return compute_expectation(
        profile, trim_to_best_domain(profile, sequences), weights, min_posterior
    )


def compute_sharded_expectation(
    profile: SearchProfile,
    sequences: EncodedSequences,
    weights: np.ndarray,
    runner: Runner | None = None,
    min_posterior: float = MINIBATCH_MIN_POSTERIOR,
) -> Expectation:
    """Sum fixed shards in a fixed order, so that the result does not depend on the thread count."""
    batch_scale, shared = runner.batch_scale if runner else 1, (profile, min_posterior)
    if sequences.size <= _SHARD_SIZE and batch_scale == 1:
        return _compute_shard_expectation(shared, (sequences.compact(), weights))
    shards = list(sequences.iter_shards(_SHARD_SIZE * batch_scale))
    tasks = ((sequences.take(shard).compact(), weights[shard]) for shard in shards)
    emission_counts = transition_counts = np.zeros(1)
    bits, flank_lengths = np.empty(sequences.size), np.empty((sequences.size, 2))
    expectations = _map_tasks(runner, _compute_shard_expectation, shared, tasks)
    for shard, expectation in zip(shards, expectations, strict=True):
        emission_counts = emission_counts + expectation.emission_counts
        transition_counts = transition_counts + expectation.transition_counts
        bits[shard], flank_lengths[shard] = expectation.bits, expectation.flank_lengths
    return Expectation(emission_counts, transition_counts, bits, flank_lengths)


def compute_sharded_scores(
    profile: SearchProfile, sequences: EncodedSequences, runner: Runner | None = None
) -> np.ndarray:
    """Return each sequence's Forward score in bits."""
    shards = list(sequences.iter_shards(4 * _SHARD_SIZE * (runner.batch_scale if runner else 1)))
    tasks = (sequences.take(shard).compact() for shard in shards)
    bits = np.empty(sequences.size)
    for shard, scores in zip(
        shards, _map_tasks(runner, score_sequences, profile, tasks), strict=True
    ):
        check_cancelled()
        bits[shard] = scores
    return bits
