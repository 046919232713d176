"""Baum-Welch training by stepwise EM (Liang and Klein 2009), with random restarts.

Each cycle draws a minibatch, whose expected counts replace a fraction of the running counts. After
the first cycles, low-scoring sequences are drawn more often (Karchin and Hughey 1998). Without that
reweighting, the model never fits a distant subfamily.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.hmm.algorithms.initialization import count_typical_sequence
from strandwise.hmm.algorithms.model_surgery import apply_model_surgery
from strandwise.hmm.algorithms.posterior_decoding import estimate_decoding_bytes
from strandwise.hmm.algorithms.sequence_weights import draw_weighted_sample
from strandwise.hmm.algorithms.sharding import (
    MINIBATCH_MIN_POSTERIOR,
    compute_sharded_expectation,
    compute_sharded_scores,
)
from strandwise.hmm.algorithms.training_input import TrainingInput
from strandwise.hmm.model.expected_counts import ModelCounts
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.search_profile import build_glocal_profile
from strandwise.hmm.model.training_history import Cycle
from strandwise.parallel import Progress, Runner

_FINAL_CYCLE_COUNT = 5  # last cycles, which have half the step size and no surgery
_REWEIGHTING_POINTS = (0.27, 0.63)  # as fractions of the cycles
_MAX_POOL_SIZE = 2048  # sequences that are reweighted, and that minibatches then come from
_SELECTION_SAMPLE_SIZE = 512  # sequences whose mean score selects among the restarts


@dataclass(frozen=True)
class FittedModel:
    """A trained model, the mean counts per sequence that it was estimated from, and its history."""

    model: Model
    counts: ModelCounts
    history: list[Cycle]


def compute_bits_per_residue(bits: np.ndarray, lengths: np.ndarray, node_count: int) -> np.ndarray:
    """Normalize scores by the residues that could match, so fragments and flanks have no effect."""
    return bits / np.clip(lengths, 1, node_count)


class _StepwiseEm:
    """The state of one restart."""

    def __init__(self, training: TrainingInput, restart: int, runner: Runner | None) -> None:
        self.training, self.options, self.estimator = training, training.options, training.estimator
        self.restart, self.runner = restart, runner
        self.rng = np.random.default_rng([training.seed, restart])
        self.pool, self.weights = training.sequences, training.weights
        self.history: list[Cycle] = []
        if isinstance(training.initial_state, Model):
            self.model = training.initial_state
            self.counts = ModelCounts.from_model(self.model)
            return
        self.counts, sequence_count = training.initial_state or (
            count_typical_sequence(
                self.pool, self.weights, self.estimator.alphabet, self.options.length, self.rng
            ),
            1,
        )
        total_weight = min(self.options.effective_sequences or sequence_count, sequence_count)
        self.model = self.estimator.estimate_model(self.counts * total_weight)

    def _reweight_sequences(self) -> None:
        self.pool, weights = self.training.sequences, self.training.weights
        max_size = max(_MAX_POOL_SIZE, 4 * self.training.batch_size)
        if self.pool.size > max_size:
            indices = draw_weighted_sample(weights, max_size, self.rng)
            self.pool, weights = self.pool.take(indices), np.ones(len(indices))
        profile = build_glocal_profile(self.model, self.estimator.background)
        bits = compute_sharded_scores(profile, self.pool, self.runner)
        bits_per_residue = compute_bits_per_residue(bits, self.pool.lengths, len(self.model))
        self.weights = weights * np.exp2(-self.options.weighting * np.maximum(bits_per_residue, 0))

    def _draw_minibatch(self, size: int) -> tuple[EncodedSequences, np.ndarray]:
        """Return sequences and their weights, which sum to 1."""
        probabilities = self.weights / self.weights.sum()
        if size >= self.pool.size:
            return self.pool, probabilities
        # Sampling stratified by length has less variance than independent draws.
        order = np.argsort(self.pool.lengths, kind="stable")
        quantiles = (np.arange(size) + self.rng.random(size)) / size
        ranks = np.searchsorted(probabilities[order].cumsum()[:-1], quantiles)
        return self.pool.take(order[ranks]), np.full(size, 1 / size)

    def _draw_noise(self, annealing_factor: float) -> ModelCounts:
        shapes = self.counts.emissions.shape, self.counts.transitions.shape
        emissions, transitions = (self.rng.exponential(size=shape) for shape in shapes)
        pseudocounts = self.estimator.transition_pseudocounts
        mean_transitions = pseudocounts / pseudocounts[:3].sum()
        noise = ModelCounts(emissions * self.estimator.background, transitions * mean_transitions)
        return noise * (self.options.noise * self.training.effective_sequences * annealing_factor)

    def run_cycle(self, cycle: int) -> None:
        options, estimator = self.options, self.estimator
        total_weight = self.training.effective_sequences
        reweighting_cycles = [int(point * options.cycles) for point in _REWEIGHTING_POINTS]
        if options.weighting and cycle and cycle in reweighting_cycles:
            self._reweight_sequences()
        annealing_factor = options.cooling**cycle
        temperature = 1 + (options.temperature - 1) * annealing_factor
        profile = build_glocal_profile(self.model, estimator.background, temperature)
        is_final = cycle >= options.cycles - _FINAL_CYCLE_COUNT
        batch_size = options.batch if is_final and options.batch else self.training.batch_size
        batch, weights = self._draw_minibatch(batch_size)
        min_posterior = 1e-8 if options.batch is None else MINIBATCH_MIN_POSTERIOR
        expectation = compute_sharded_expectation(
            profile, batch, weights, self.runner, min_posterior
        )
        mean_bits = float(expectation.bits @ weights)
        objective = total_weight * mean_bits + estimator.compute_log_prior(self.model)
        self.history.append(Cycle(self.restart, cycle, len(self.model), mean_bits, objective))

        step = options.step / 2 if is_final else options.step
        if cycle == 0 or batch.size == self.pool.size:
            step = 1
        batch_counts = ModelCounts.from_expectation(expectation, profile, estimator.alphabet)
        self.counts = self.counts * (1 - step) + batch_counts * step
        if options.surgery_every and (cycle + 1) % options.surgery_every == 0 and not is_final:
            # New nodes at the ends are provisional, so a later surgery must be able to remove them.
            extend_ends = cycle + options.surgery_every < options.cycles - _FINAL_CYCLE_COUNT
            self.counts = apply_model_surgery(self.counts, expectation, self.training, extend_ends)
        counts = self.counts * total_weight
        if options.noise and cycle < options.cycles - 1:
            counts += self._draw_noise(annealing_factor)
        self.model = estimator.estimate_model(counts)


def run_baum_welch(
    training: TrainingInput,
    restart: int = 0,
    runner: Runner | None = None,
    report_progress: Callable[[float], object] | None = None,
) -> FittedModel:
    """Run all cycles of one restart. `report_progress(1)` is called after each cycle."""
    state = _StepwiseEm(training, restart, runner)
    for cycle in range(training.options.cycles):
        state.run_cycle(cycle)
        if report_progress:
            report_progress(1)
    return FittedModel(state.model, state.counts, state.history)


class _RestartTask(NamedTuple):
    restart: int
    thread_count: int


def _run_restart(training: TrainingInput, task: _RestartTask) -> tuple[FittedModel, float]:
    """Return a restart's model and the mean score of a fixed sample of the sequences under it."""
    runner = Runner(task.thread_count) if task.thread_count > 1 else None
    fitted = run_baum_welch(training, task.restart, runner)
    rng = np.random.default_rng(training.seed)
    sample = training.sequences.take(
        draw_weighted_sample(training.weights, _SELECTION_SAMPLE_SIZE, rng)
    )
    profile = build_glocal_profile(fitted.model, training.estimator.background)
    return fitted, float(compute_sharded_scores(profile, sample, runner).mean())


def select_best_restart(
    training: TrainingInput, restart_count: int, runner: Runner
) -> tuple[FittedModel, int]:
    """Run the restarts in parallel. Return the best, with the history of all, and its index."""
    cycle_count, lengths = training.options.cycles, training.sequences.lengths
    with Progress("training", restart_count * cycle_count, "cycles") as progress:
        if restart_count == 1:
            return run_baum_welch(training, 0, runner, progress.advance), 0
        node_count = training.options.length or int(np.median(lengths))
        thread_count = max(1, runner.max_team_size // restart_count) if runner.is_local else 1
        task_bytes = estimate_decoding_bytes(node_count, training.sequences) * thread_count
        tasks = [_RestartTask(restart, thread_count) for restart in range(restart_count)]
        results = []
        for result in runner.map(
            _run_restart, training, tasks, lambda _: task_bytes, lambda _: thread_count
        ):
            results.append(result)
            progress.advance(cycle_count)
    best_restart = max(range(restart_count), key=lambda restart: results[restart][1])
    history = [cycle for fitted, _ in results for cycle in fitted.history]
    return replace(results[best_restart][0], history=history), best_restart
