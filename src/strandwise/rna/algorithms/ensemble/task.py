"""The ensemble of one sequence as a task for the scheduler, with its time and memory estimates."""

import functools
import sys
from dataclasses import dataclass

import numpy as np

from strandwise.errors import InputError, TooLargeError
from strandwise.parallel import require_memory
from strandwise.rna.algorithms.ensemble.decoding import PAIR_THRESHOLD, decode_structure
from strandwise.rna.algorithms.ensemble.listed_pseudoknots import ListedPseudoknot
from strandwise.rna.algorithms.ensemble.loop_weights import THERMAL_ENERGY, LoopWeights
from strandwise.rna.algorithms.ensemble.nested_grammar import get_pair_rules, get_rules
from strandwise.rna.algorithms.ensemble.nested_layout import NestedLayout
from strandwise.rna.algorithms.ensemble.pair_weights import get_chunk_columns
from strandwise.rna.algorithms.ensemble.partition_function import PartitionFunction
from strandwise.rna.algorithms.mfe import ProgressCallback
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.energy_model import MAX_PSEUDOKNOT_SPAN, MAX_SEQUENCE_LENGTH, EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.pair_table import NO_PARTNER

# The least probability of a pair that the structure may use for a base that is marked as paired.
MIN_REQUIRED_PAIR_PROBABILITY = 1e-5
# Measured peaks, temporaries included: for each pair of a chunk besides its weights, and for each
# segment that can hold a pseudoknot.
PAIR_BYTES, PSEUDOKNOT_CELL_BYTES = 100, 450


@dataclass(frozen=True)
class EnsembleSolution:
    """The ensemble of n bases. Positions count from the start of the input's region.

    Attributes:
        ensemble_energy: -RT ln Z, in kcal/mol.
        knot_probability: The probability that the structure has a pseudoknot.
        pairs: (m, 2) sorted pairs (i, j) of at least the requested probability.
        probabilities: (m,) their probabilities.
        unpaired_probabilities: (n,).
        partners: (n,) the pair table of the maximum expected accuracy structure.
        confidence: (n,) the probability of each base's state in `partners`.
        samples: (sample_count, n) pair tables, drawn by their Boltzmann weights.
    """

    ensemble_energy: float
    knot_probability: float
    pairs: np.ndarray
    probabilities: np.ndarray
    unpaired_probabilities: np.ndarray
    partners: np.ndarray
    confidence: np.ndarray
    samples: np.ndarray


def require_unambiguous_model(model: EnergyModel) -> DefaultModel:
    """Return `model` if it has a partition function, and raise InputError otherwise."""
    if not isinstance(model, DefaultModel):
        raise InputError(
            "the pknots model has no ensemble: its grammar is ambiguous, so a partition function "
            "would count a structure once for each derivation; use the default model"
        )
    return model


class EnsembleTask:
    """One partition function, on one thread.

    Args:
        max_span: The maximum pseudoknot length: 0 for nested structures, or None for no limit.
        min_probability: The least probability of a reported pair.
        seed: Of the samples.

    Raises:
        InputError: `model` is not the default model.
    """

    def __init__(
        self,
        model: EnergyModel,
        fold_input: FoldInput,
        max_span: int | None,
        *,
        min_probability: float = 0.001,
        sample_count: int = 0,
        seed: int = 0,
    ) -> None:
        self.model, self.fold_input, self.max_span = (
            require_unambiguous_model(model),
            fold_input,
            max_span,
        )
        self._min_probability, self._sample_count, self._seed = min_probability, sample_count, seed
        span = len(fold_input) if max_span is None else min(max_span, len(fold_input))
        self._span = span if span >= model.min_pair_span + 2 else 0  # as in "([..)]"

    @functools.cached_property
    def required_bytes(self) -> int:
        """The peak memory."""
        length, span, is_sampled = len(self.fold_input), self._span, self._sample_count > 0
        if length > MAX_SEQUENCE_LENGTH:
            return sys.maxsize
        if length == 0:
            return 0
        passes = [(get_rules(has_pseudoknots=span > 0), length)]
        if span:
            passes.append((get_rules(has_pseudoloops=True), span))
        pair_bytes = self.fold_input.compute_pairing_probability() * (
            8 * len(get_pair_rules()) + PAIR_BYTES
        )
        total = PSEUDOKNOT_CELL_BYTES * length * span + 12.0 * self._sample_count * length
        for rules, max_length in passes:
            layout = NestedLayout(rules, length, max_length, span, is_sampled)
            chunk_cells = min(
                get_chunk_columns(length, max_length, is_sampled) * max_length, length**2 / 2
            )
            total += 8 * (layout.value_count + layout.adjoint_count) + chunk_cells * (
                pair_bytes + 20
            )
        # A base has at most 1 / min_probability reported partners.
        partner_count = min(
            length / 4,
            0.5 / max(self._min_probability, 1e-9),
            100 if self._min_probability > 1e-6 else length,
        )
        return int(total + PAIR_BYTES * length * partner_count)

    @property
    def estimated_cost(self) -> float:
        """The approximate time, relative to a fold of 100 nt with pseudoknots."""
        length, span = len(self.fold_input), self._span
        nested = 0.02 + 3 * (length / 1000) ** 2 + 2 * (length / 1000) ** 3
        pseudoknots = 0.15 * (span / 100) ** 4 * (1 + 4 * (length - span) / span) if span else 0
        return nested * (2 if span else 1) + pseudoknots + self._sample_count * length * 5e-5

    def check_size(self) -> None:
        """Raise TooLargeError if the task exceeds a length limit or the available memory."""
        length, hint = len(self.fold_input), "select a --region"
        if length > MAX_SEQUENCE_LENGTH:
            raise TooLargeError(
                f"its {length:,} bases exceed the limit of {MAX_SEQUENCE_LENGTH:,}; {hint}"
            )
        if self._span > MAX_PSEUDOKNOT_SPAN:
            raise TooLargeError(
                f"pseudoknots may span at most {MAX_PSEUDOKNOT_SPAN} bases; set a smaller "
                f"--max-knot-span, use --no-knots, or {hint}"
            )
        require_memory(
            self.required_bytes, "it", hint + (", or omit --samples" if self._sample_count else "")
        )

    def list_pseudoknots(self) -> list[ListedPseudoknot]:
        """Return the pseudoknots of more than `max_span` bases that the ensemble also holds."""
        return []

    def run(self, report: ProgressCallback | None = None) -> EnsembleSolution | None:
        """Return the ensemble, or None if no structure of its class satisfies the constraints."""
        length, samples = len(self.fold_input), np.full((self._sample_count, 0), NO_PARTNER)
        if length == 0:
            no_values = np.empty(0)
            return EnsembleSolution(
                0.0,
                0.0,
                np.empty((0, 2), int),
                no_values,
                no_values,
                np.empty(0, int),
                no_values,
                samples,
            )
        weights = LoopWeights(self.model, self.fold_input)
        partition_function = PartitionFunction(
            weights,
            self._span,
            self._sample_count > 0,
            report,
            listed_pseudoknots=self.list_pseudoknots(),
        )
        threshold = (
            PAIR_THRESHOLD if weights.may_be_unpaired.all() else MIN_REQUIRED_PAIR_PROBABILITY
        )
        marginals = partition_function.compute_marginals(min(self._min_probability, threshold))
        if marginals is None:
            return None
        samples = np.empty((0, length), np.int64)
        if self._sample_count:
            samples = partition_function.sample(
                self._sample_count, np.random.default_rng(self._seed)
            )
        is_reported = marginals.probabilities >= self._min_probability
        return EnsembleSolution(
            0.0 - THERMAL_ENERGY * marginals.log_partition_function,
            marginals.knot_probability,
            marginals.pairs[is_reported],
            marginals.probabilities[is_reported],
            marginals.unpaired_probabilities,
            *decode_structure(marginals, weights.may_be_unpaired),
            samples,
        )
