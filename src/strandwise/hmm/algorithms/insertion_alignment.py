"""Alignment of long insertions, and of shared flanks, with a small model for each insert slot."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets
from strandwise.hmm.algorithms.baum_welch import run_baum_welch
from strandwise.hmm.algorithms.parameter_estimation import ParameterEstimator
from strandwise.hmm.algorithms.posterior_decoding import DecodingSettings, decode_paths
from strandwise.hmm.algorithms.sharding import compute_sharded_scores
from strandwise.hmm.algorithms.subfamilies import (
    MIN_SEQUENCES_FOR_SUBFAMILIES,
    FamilyModel,
    align_subfamily,
    create_subfamily_task,
    find_subfamilies,
)
from strandwise.hmm.algorithms.training_input import TrainingInput
from strandwise.hmm.kernels.data_layout import UNMATCHED
from strandwise.hmm.kernels.msa_columns import ALIGNED_INSERT, list_insertions
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.search_profile import SearchProfile, build_glocal_profile
from strandwise.hmm.model.state_paths import ColumnLayout
from strandwise.hmm.options import TrainingOptions
from strandwise.parallel import Runner

_MIN_LENGTH = 12
_MAX_LENGTH = 2000  # the matrix of a longer insertion's model would need gigabytes
_INSERTION_OPTIONS = TrainingOptions(cycles=4, batch=32, surgery_every=0, weighting=0)
_FLANK_OPTIONS = TrainingOptions(cycles=36, batch=32, surgery_every=4)
_MIN_FLANK_CYCLES = 4
_MAX_FLANK_GROUPS = 3  # attempts to find a region that several flanks of one side share
_MIN_MEMBER_BITS = 0.0  # the score of a flank that has the region
_MAX_FLANK_SAMPLE = 256  # flanks that a model is trained on


class _SlotTask(NamedTuple):
    """The compact insertions of one slot. `side` is -1 or 1 for the left or right flank, else 0."""

    sequences: EncodedSequences
    side: int


def _train_model(
    sequences: EncodedSequences,
    estimator: ParameterEstimator,
    options: TrainingOptions,
    restart: int = 0,
) -> FamilyModel:
    training = TrainingInput(sequences, np.ones(sequences.size), estimator, options)
    return FamilyModel(run_baum_welch(training, restart), estimator, viterbi=False)


def _build_profile(family: FamilyModel) -> SearchProfile:
    return build_glocal_profile(family.fitted.model, family.estimator.background)


def _compute_columns(
    family: FamilyModel, sequences: EncodedSequences, subfamilies: bool = False
) -> np.ndarray:
    """Align compact sequences, and return each residue's column. No column is empty."""
    paths, node_count = (
        decode_paths(DecodingSettings(_build_profile(family)), sequences),
        len(family.fitted.model),
    )
    if subfamilies and sequences.size >= MIN_SEQUENCES_FOR_SUBFAMILIES:
        for cluster in find_subfamilies(sequences, paths.nodes, node_count):
            paths.update(
                sequences,
                cluster,
                align_subfamily(family, create_subfamily_task(sequences, paths.nodes, cluster)),
            )
    layout = ColumnLayout(paths.nodes, compute_offsets(sequences.lengths), node_count)
    columns = layout.compute_columns(0, sequences.size)
    return (np.cumsum(np.bincount(columns) > 0, dtype=np.int32) - 1)[columns]


def _align_flanks(flanks: EncodedSequences, side: int, estimator: ParameterEstimator) -> np.ndarray:
    """Align the groups of flanks that share a region, each group in columns of its own.

    Flanks may be unrelated, or have different neighbouring domains. Each attempt trains a model on
    those that are left, and aligns the ones that fit it.
    """
    nodes, remaining = np.full(len(flanks.codes), UNMATCHED, np.int32), np.arange(flanks.size)
    groups, rng = [], np.random.default_rng(0)
    for attempt in range(_MAX_FLANK_GROUPS):
        if len(remaining) < 2:
            break
        sample = flanks.take(rng.permutation(remaining)[:_MAX_FLANK_SAMPLE])
        cycle_count = min(_MIN_FLANK_CYCLES + sample.size, _FLANK_OPTIONS.cycles)
        family = _train_model(
            sample, estimator, replace(_FLANK_OPTIONS, cycles=cycle_count), attempt
        )
        is_member = (
            compute_sharded_scores(_build_profile(family), flanks.take(remaining))
            > _MIN_MEMBER_BITS
        )
        if is_member.sum() < 2:
            continue
        members, remaining = flanks.take(remaining[is_member]), remaining[~is_member]
        groups.append((members, _compute_columns(family, members.compact(), subfamilies=True)))
    # The first group lies next to the domain.
    first_column = (
        max(flanks.lengths.max() - sum(columns.max() + 1 for _, columns in groups), 0)
        if side < 0
        else 0
    )
    for members, columns in groups[::side]:
        members.scatter((ALIGNED_INSERT - first_column - columns).astype(np.int32), nodes)
        first_column += columns.max() + 1
    return nodes


def _align_slot(estimator: ParameterEstimator, task: _SlotTask) -> np.ndarray:
    """Return the entries of `StatePaths.nodes` for the residues of one slot."""
    if task.side:
        return _align_flanks(task.sequences, task.side, estimator)
    family = _train_model(task.sequences, estimator, _INSERTION_OPTIONS)
    return ALIGNED_INSERT - _compute_columns(family, task.sequences)


def align_insertions(
    sequences: EncodedSequences, nodes: np.ndarray, model: Model, runner: Runner
) -> None:
    """Replace UNMATCHED in `nodes` by a column, for long insertions and shared flanks."""
    slot_widths = np.zeros(len(model) + 1, np.int64)
    arguments = nodes, compute_offsets(sequences.lengths), _MIN_LENGTH, slot_widths
    table = np.empty((list_insertions(*arguments, np.empty((0, 3), np.int64)), 3), np.int64)
    list_insertions(*arguments, table)
    slots, starts, lengths = table[table[:, 2] <= _MAX_LENGTH].T
    insertions = EncodedSequences(sequences.codes, starts, lengths)
    distinct_slots, counts = np.unique(slots, return_counts=True)
    groups = {slot: insertions.take(slots == slot) for slot in distinct_slots[counts > 1].tolist()}
    tasks = (
        _SlotTask(group.compact(), (slot == len(model)) - (slot == 0))
        for slot, group in groups.items()
    )
    results = runner.map(_align_slot, ParameterEstimator.from_model(model), tasks)
    for group, slot_nodes in zip(groups.values(), results, strict=True):
        group.scatter(slot_nodes, nodes)
