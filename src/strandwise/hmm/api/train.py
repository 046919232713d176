"""`train`: a model, and a multiple alignment, from unaligned sequences."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from strandwise.columns.ragged_array import gather_ranges
from strandwise.errors import InputError
from strandwise.hmm.algorithms.alignment_conversion import convert_alignment
from strandwise.hmm.algorithms.baum_welch import (
    FittedModel,
    compute_bits_per_residue,
    select_best_restart,
)
from strandwise.hmm.algorithms.calibration import calibrate_model
from strandwise.hmm.algorithms.entropy_weighting import estimate_search_model
from strandwise.hmm.algorithms.insertion_alignment import align_insertions
from strandwise.hmm.algorithms.multiple_alignment import align_to_model, realign_subfamilies
from strandwise.hmm.algorithms.parameter_estimation import ParameterEstimator
from strandwise.hmm.algorithms.path_counts import count_paths
from strandwise.hmm.algorithms.sequence_weights import (
    compute_redundancy_weights,
    draw_weighted_sample,
)
from strandwise.hmm.algorithms.sharding import compute_sharded_scores
from strandwise.hmm.algorithms.subfamilies import FamilyModel
from strandwise.hmm.algorithms.training_input import TrainingInput
from strandwise.hmm.api.model_files import read_model
from strandwise.hmm.formats.hmmer3 import parse_models
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.search_profile import build_glocal_profile
from strandwise.hmm.model.sequence_set import (
    SequenceSet,
    derive_model_name,
    get_only_alignment,
    parse_alphabet,
)
from strandwise.hmm.options import DEFAULT_RESTARTS, TrainingOptions
from strandwise.hmm.results import Alignment, PoorFit, Training
from strandwise.io.files import decode_stream, get_display_name, open_text_bytes
from strandwise.parallel import Runner
from strandwise.seq import Alphabet, Sequences
from strandwise.seq.alignments import InputAlignment, parse_alignments, read_alignments
from strandwise.seq.record_names import get_record_names

_POOR_FIT_FRACTION = 0.25  # of the median score per residue
_MAX_NAMES_IN_WARNING = 10
_MAX_COUNTED_SEQUENCES = 2048  # that the saved model is estimated from


def _read_initial_state(init: Model | Sequences) -> Model | InputAlignment:
    if isinstance(init, Model):
        return init
    if not isinstance(init, str | os.PathLike):
        return get_only_alignment(read_alignments(init))
    source = get_display_name(Path(init))
    with open_text_bytes(Path(init)) as stream:
        if stream.peek(256).lstrip().startswith(b"HMMER"):
            return read_model(parse_models(decode_stream(stream), source))
        return get_only_alignment(parse_alignments(stream, source))


def _choose_alphabet(
    name: str | None, initial_state: Model | InputAlignment | None
) -> Alphabet | None:
    """Return the stated alphabet, else that of an initial model, else None to infer it."""
    alphabet = parse_alphabet(name) if name else None
    if not isinstance(initial_state, Model):
        return alphabet
    if alphabet and alphabet.is_nucleic != initial_state.alphabet.is_nucleic:
        raise InputError(
            f"alphabet is {name}, but {initial_state.name} is a {initial_state.alphabet.name} model"
        )
    return alphabet or initial_state.alphabet


def _prepare_training(
    sequence_set: SequenceSet,
    options: TrainingOptions,
    seed: int,
    initial_state: Model | InputAlignment | None,
) -> TrainingInput:
    alphabet, source = sequence_set.alphabet, sequence_set.records.source
    sequences = sequence_set.encoded.take(sequence_set.encoded.lengths > 0)
    if not sequences.size:
        prefix = f"{source}: " if source else ""
        raise InputError(f"{prefix}there are no residues to train on; give at least one sequence")
    if (
        isinstance(initial_state, Model)
        and options.background is None
        and initial_state.background is not None
    ):
        options = replace(options, background=initial_state.background.tolist())
    estimator = ParameterEstimator.from_options(options, alphabet)
    training = TrainingInput(
        sequences, compute_redundancy_weights(sequences, alphabet), estimator, options, seed
    )
    if isinstance(initial_state, InputAlignment):
        rows, nodes, match_columns, _ = convert_alignment(initial_state, alphabet)
        counts = count_paths(rows, nodes, len(match_columns), alphabet)
        return replace(training, initial_state=(counts, rows.size))
    if isinstance(initial_state, Model):
        return replace(training, initial_state=replace(initial_state, alphabet=alphabet))
    return training


def _finalize_model(
    training: TrainingInput, fitted: FittedModel, runner: Runner, nodes: np.ndarray | None
) -> Model:
    """Return the calibrated model to save. `nodes` are the sequences' paths, if already known."""
    options, sequences, model = training.options, training.sequences, fitted.model
    is_unchanged_model = options.cycles == 0 and isinstance(training.initial_state, Model)
    if options.entropy_weighting and options.effective_sequences and not is_unchanged_model:
        counts = fitted.counts
        if options.cycles or training.initial_state is None:
            indices = np.arange(sequences.size)
            if sequences.size > _MAX_COUNTED_SEQUENCES:
                rng = np.random.default_rng(training.seed)
                indices = draw_weighted_sample(
                    np.sqrt(training.weights), _MAX_COUNTED_SEQUENCES, rng
                )
            sample = sequences.take(indices)
            if nodes is None:
                nodes = align_to_model(sample.compact(), model, runner).nodes
            else:
                nodes = gather_ranges(nodes, sample.starts, sample.lengths).data
            counts = count_paths(sample.compact(), nodes, len(model), model.alphabet)
        max_weight = min(options.effective_sequences, sequences.size)
        estimate = estimate_search_model(
            counts, training.estimator, max_weight, options.relative_entropy
        )
        model = replace(estimate, background=model.background)
    elif not is_unchanged_model:
        model = replace(model, effective_sequences=training.effective_sequences)
    return calibrate_model(model)


def _report_poor_fits(
    names: list[str], scores: np.ndarray, lengths: np.ndarray, weights: np.ndarray, node_count: int
) -> list[PoorFit]:
    """Return the poor fits, worst first, and log a warning that names the first few.

    `weights`, of the non-empty sequences, keep near-copies from raising the median.
    """
    bits_per_residue = compute_bits_per_residue(scores, lengths, node_count)
    median = np.quantile(bits_per_residue[lengths > 0], 0.5, weights=weights, method="inverted_cdf")
    threshold = _POOR_FIT_FRACTION * median
    indices = np.flatnonzero((bits_per_residue < threshold) & (lengths > 0))
    indices = indices[np.argsort(bits_per_residue[indices], kind="stable")]
    poor_fits = [PoorFit(index, names[index], float(scores[index])) for index in indices.tolist()]
    if poor_fits:
        logging.getLogger("strandwise").warning(
            "the model fits %d of %d sequences poorly: %s%s",
            len(poor_fits),
            len(scores),
            ", ".join(poor_fit.name for poor_fit in poor_fits[:_MAX_NAMES_IN_WARNING]),
            "; --scores lists them all" if len(poor_fits) > _MAX_NAMES_IN_WARNING else "",
        )
    return poor_fits


def train(
    sequences: Sequences,
    options: TrainingOptions | None = None,
    *,
    init: Model | Sequences | None = None,
    seed: int = 0,
    restarts: int = DEFAULT_RESTARTS,
    name: str | None = None,
    alphabet: str | None = None,
    align: bool = True,
    insertions: bool = True,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
) -> Training:
    """Learn a calibrated profile HMM from unaligned sequences, by Baum-Welch.

    Args:
        sequences: A sequence, a record, a file path, or an iterable of sequences or records. Gaps
            are ignored.
        options: The training parameters. The default is `TrainingOptions()`.
        init: A model, aligned rows, or the path of a file of either, to start from. By default
            each restart begins from one of the sequences.
        seed: The random seed. A seed gives the same model on any number of threads.
        restarts: The number of runs, of which the one with the best mean score is kept.
        name: The model's name. The default is the stem of the file name.
        alphabet: `dna`, `rna` or `protein`. The default is inferred from the sequences.
        align: Also compute the multiple alignment of the sequences.
        insertions: In that alignment, also align long insertions and shared flanks.
        threads: The number of threads. The default is all usable cores.
        device: `cpu`, `cuda` or `all`.
        cluster: The address of a Dask scheduler, or a client, to run the work on.

    Returns:
        The model, the alignment, each sequence's score and the training history.

    Raises:
        InputError: A file cannot be read or holds several alignments, there are no residues, a
            residue is invalid, or an option does not suit the alphabet.
        TooLargeError: The matrix of a sequence does not fit in memory.
    """
    runner = Runner(threads, device, cluster)
    if restarts < 1 or seed < 0:
        raise InputError(f"restarts ({restarts}) must be at least 1 and seed ({seed}) at least 0")
    initial_state = None if init is None else _read_initial_state(init)
    if isinstance(initial_state, InputAlignment) and isinstance(init, Path) and init == sequences:
        records = initial_state.rows  # the file may be a pipe, which can be read only once
    else:
        records = get_only_alignment(read_alignments(sequences)).rows
    sequence_set = SequenceSet.from_records(records, _choose_alphabet(alphabet, initial_state))
    training = _prepare_training(sequence_set, options or TrainingOptions(), seed, initial_state)
    fitted, best_restart = select_best_restart(training, restarts, runner)

    encoded, estimator, options = sequence_set.encoded, training.estimator, training.options
    background = None if options.background is None else estimator.background
    fitted = replace(fitted, model=replace(fitted.model, background=background))
    paths = align_to_model(encoded, fitted.model, runner) if align else None
    model = replace(
        _finalize_model(training, fitted, runner, paths.nodes if paths else None),
        name=derive_model_name(name, records.source),
        sequences=training.sequences.size,
    )
    if paths:
        scores = paths.bits
        if options.subfamilies:
            paths = realign_subfamilies(
                encoded, paths, FamilyModel(fitted, estimator, viterbi=False), runner
            )
        else:
            paths = align_to_model(encoded, model, runner)
        if insertions:
            align_insertions(encoded, paths.nodes, model, runner)
        alignment = Alignment(sequence_set.records, paths, model.consensus)
    else:
        profile = build_glocal_profile(fitted.model, estimator.background)
        alignment, scores = None, compute_sharded_scores(profile, encoded, runner)
    scores[encoded.lengths == 0] = 0
    names = get_record_names(records, np.arange(len(scores))).tolist()
    poor_fits = _report_poor_fits(names, scores, encoded.lengths, training.weights, len(model))
    return Training(model, alignment, names, scores, poor_fits, fitted.history, best_restart)
