"""Model surgery (Krogh et al. 1994): remove rarely used nodes, and turn insertions into nodes."""

import numpy as np

from strandwise.hmm.algorithms.training_input import TrainingInput
from strandwise.hmm.kernels.data_layout import ENTRIES, EXITS, II, MI
from strandwise.hmm.model.expected_counts import Expectation, ModelCounts

_MIN_RELATIVE_COVERAGE = 0.08  # of the best covered node; less indicates a few sequences' flank
_MIN_END_BITS = 0.15  # the mean information below which the nodes at an end are flank
_FLANKED_LENGTH_RATIO = 1.2  # ninth decile of the lengths over the median, if there are flanks
_OVERFITTING_BITS, _MAX_END_BITS = 3.0, 0.35
_MAX_NEW_END_NODES = 10
_NEW_NODE_WEIGHT = 0.1  # of a new node's placeholder counts, so that data soon replaces them
_NEW_NODE_TRANSITIONS = np.array([0.8, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])


def _select_informative_nodes(information: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return a mask of the maximum-scoring run of nodes, scored by information over a threshold."""
    threshold, (median_length, long_length) = _MIN_END_BITS, np.quantile(lengths, [0.5, 0.9])
    if long_length > _FLANKED_LENGTH_RATIO * median_length:
        # A model can overfit the flanks of a few sequences, which then appear informative.
        threshold = min(threshold + _OVERFITTING_BITS / np.sqrt(len(lengths)), _MAX_END_BITS)
    threshold = min(threshold, np.quantile(information, 0.9) / 3)
    prefix_sums = np.append(0, np.cumsum(information - threshold))
    stop = int(np.argmax(prefix_sums - np.minimum.accumulate(prefix_sums)))
    nodes = np.arange(len(information))
    return (nodes >= np.argmin(prefix_sums[: stop + 1])) & (nodes < stop)


def _compute_coverage(counts: ModelCounts, expectation: Expectation) -> np.ndarray:
    """Return the weight of the sequences that span each node; a fragment spans only a range."""
    entries, exits = (expectation.transition_counts[:, column] for column in (ENTRIES, EXITS))
    spanning = np.cumsum(entries - exits) + exits
    batch_matches = np.maximum(expectation.emission_counts.sum(1), 1e-9)
    visiting = np.maximum(counts.match_counts + counts.delete_counts, 1e-9)
    return np.minimum(visiting, counts.match_counts * spanning / batch_matches)


def _resize_counts(
    counts: ModelCounts, is_retained: np.ndarray, added: np.ndarray, background: np.ndarray
) -> ModelCounts:
    """Keep the nodes under `is_retained`, and add `added[r]` nodes after transition row r."""
    is_row_retained = np.append(True, is_retained)
    source_rows = np.full(is_row_retained.sum() + added.sum(), -1)  # -1 for a new node
    new_rows = np.cumsum(is_row_retained + added) - added - 1
    source_rows[new_rows[is_row_retained]] = np.flatnonzero(is_row_retained)
    is_new = source_rows < 0
    emissions = counts.emissions[np.maximum(source_rows[1:] - 1, 0)]
    emissions[is_new[1:]] = background * _NEW_NODE_WEIGHT
    transitions = counts.transitions[source_rows]
    # Transition counts refer to the old successor, so they are reset where it has changed.
    has_new_successor = is_new | (np.diff(source_rows, append=len(is_row_retained)) != 1)
    transitions[has_new_successor] = _NEW_NODE_TRANSITIONS * _NEW_NODE_WEIGHT
    return ModelCounts(emissions, transitions)


def apply_model_surgery(
    counts: ModelCounts, expectation: Expectation, training: TrainingInput, extend_ends: bool
) -> ModelCounts:
    """Return the mean `counts` adapted to a new set of nodes.

    `expectation` is that of the latest minibatch. With `extend_ends`, common flanks become nodes.
    """
    estimator, options, transitions = training.estimator, training.options, counts.transitions[1:]
    coverage = _compute_coverage(counts, expectation)
    information = estimator.estimate_model(counts * training.effective_sequences).information
    is_covered = coverage >= _MIN_RELATIVE_COVERAGE * coverage.max()
    is_covered &= _select_informative_nodes(information, training.sequences.lengths)
    is_retained = is_covered & (counts.match_counts >= options.drop_below * coverage)
    if not is_retained.any():
        return counts
    has_common_insertion = is_covered & (transitions[:, MI] > options.grow_above * coverage)
    insertion_lengths = 1 + transitions[:, II] / np.maximum(transitions[:, MI], 1e-9)
    added = np.append(0, np.rint(insertion_lengths) * has_common_insertion).astype(int)
    flank_lengths = np.rint(np.quantile(expectation.flank_lengths, 1 - options.grow_above, axis=0))
    added[[0, -1]] = (
        np.minimum(flank_lengths, _MAX_NEW_END_NODES) * is_retained[[0, -1]] * extend_ends
    )
    return _resize_counts(counts, is_retained, added, estimator.background)
