"""Minimum free energy folds: windows, span limits, batches and size limits."""

import logging

import numpy as np
import pytest
from support.rna_folding import (
    build_cheap_pseudoknot_model,
    enumerate_pair_lists,
    format_pairs,
    generate_sequence,
)

from strandwise import rna
from strandwise.errors import TooLargeError
from strandwise.parallel import system_limits
from strandwise.rna.algorithms import dp_tables, mfe, scheduling
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import encode_bases
from strandwise.rna.model.pair_table import build_pair_table, get_pseudoknot_span, list_pseudoknots
from strandwise.rna.model.registry import load_model

PSEUDOKNOT = "GGCGCAGUGGGCUAGCGCCACUCAAAAGGCCCAU"
with_both_models = pytest.mark.parametrize("name", ["default", "pknots"])


def get_max_pseudoknot_span(partners):
    return max(map(get_pseudoknot_span, list_pseudoknots(partners)), default=0)


def set_available_memory(monkeypatch, byte_count):
    for module in (system_limits, scheduling):
        monkeypatch.setattr(module, "get_available_memory", lambda: byte_count)


@with_both_models
@pytest.mark.parametrize("seed", range(8))
def test_energy_of_a_fold_equals_the_folds_energy(name, seed):
    sequence = generate_sequence(seed, 30 + 3 * seed, "GCAUGCAUN")
    shape = np.random.default_rng(seed).exponential(0.5, len(sequence)) if seed % 2 else None
    for model in (load_model(name), build_cheap_pseudoknot_model(name)):
        folded = rna.fold(sequence, model=model, shape=shape)
        assert rna.energy(folded, model=model, shape=shape) == folded


@with_both_models
@pytest.mark.parametrize("seed", range(4))
def test_windowed_fold_equals_a_single_fill(name, seed, monkeypatch):
    model, sequence = build_cheap_pseudoknot_model(name), generate_sequence(seed, 70, "GGCCAU")
    max_span, constraint = 18 + 3 * seed, "." * 30 + "|x" + "." * 38 if seed % 2 else None
    options = {"model": model, "max_knot_span": max_span}
    windowed = rna.fold(sequence, constraint=constraint, **options)
    assert get_max_pseudoknot_span(windowed.partners) <= max_span
    assert rna.energy(windowed, **options) == windowed
    monkeypatch.setattr(mfe, "get_window_length", lambda max_span: 1000)
    assert rna.fold(sequence, constraint=constraint, **options).energy == windowed.energy


@pytest.mark.parametrize("max_span", [7, 9, 11])
def test_span_limit_is_exact(max_span):
    model, sequence = build_cheap_pseudoknot_model("default"), "GGCGUCCGCGGCC"
    structures = [
        (sequence, format_pairs(pairs, len(sequence)))
        for pairs in enumerate_pair_lists(sequence)
        if get_max_pseudoknot_span(build_pair_table(pairs, len(sequence))) <= max_span
    ]
    energies = {result.energy for result in rna.energy(structures, model=model)} - {None}
    assert rna.fold(sequence, model=model, max_knot_span=max_span).energy == min(energies)


def test_gain_is_the_difference_from_the_nested_optimum():
    def compute_gain(sequence, constraints=None):
        fold_input = FoldInput(np.array(encode_bases(sequence)), 0, len(sequence), constraints)
        task = mfe.FoldTask(load_model("default"), fold_input, None)
        return task.compute_gain(task.run(ThreadSchedule()), ThreadSchedule())

    folded, nested = rna.fold(PSEUDOKNOT), rna.fold(PSEUDOKNOT, knots=False)
    assert compute_gain(PSEUDOKNOT) == round(1000 * (nested.energy - folded.energy)) > 0
    assert compute_gain("GGGGAAAACCCC") == 0
    assert compute_gain(PSEUDOKNOT, folded.partners) is None


def test_long_sequences_get_the_default_span():
    folded = rna.fold("A" * 90 + PSEUDOKNOT + "A" * 90)
    assert (folded.max_knot_span, bool(folded.crossing_pairs)) == (100, True)
    assert rna.fold(PSEUDOKNOT).max_knot_span is None


def test_oversized_record_is_skipped_in_a_stream_and_raised_alone(monkeypatch, caplog):
    set_available_memory(monkeypatch, 10**8)
    oversized = generate_sequence(0, 190)
    with caplog.at_level(logging.ERROR):
        names = [result.name for result in rna.fold([PSEUDOKNOT, oversized, PSEUDOKNOT])]
    assert names == ["seq1", "seq3"]
    assert "seq2: it needs" in caplog.text and "--max-knot-span" in caplog.text
    with pytest.raises(TooLargeError, match="100 MB"):
        rna.fold(oversized)
    with pytest.raises(TooLargeError, match="limit of 20,000"):
        rna.fold("ACGU" * 10**5)


def test_pseudoknot_span_is_limited_regardless_of_memory(monkeypatch):
    set_available_memory(monkeypatch, 10**15)
    with pytest.raises(TooLargeError, match="at most 450 bases"):
        rna.fold(generate_sequence(0, 451), max_knot_span=451)


@with_both_models
@pytest.mark.parametrize("has_constraint", [False, True])
def test_batched_folds_equal_individual_folds(name, has_constraint):
    lengths = [30] * 40 if has_constraint else range(3, 43)
    sequences = [generate_sequence(seed, length) for seed, length in enumerate(lengths)]
    options = {
        "model": build_cheap_pseudoknot_model(name),
        "constraint": "xx" + "." * 25 + "x.." if has_constraint else None,
    }
    batched = list(rna.fold(sequences, threads=1, **options))
    for sequence, result in zip(sequences, batched, strict=True):
        expected = rna.fold(sequence, **options)
        assert (result.structure, result.energy) == (expected.structure, expected.energy)
    assert any(result.crossing_pairs for result in batched)


@with_both_models
def test_two_threads_share_a_long_nested_fold(name, monkeypatch):
    sequence = generate_sequence(3, 150)
    expected = rna.fold(sequence, model=name, knots=False, threads=1)
    monkeypatch.setattr(mfe, "MIN_PARALLEL_NESTED_LENGTH", 100)
    monkeypatch.setattr(dp_tables, "NESTED_CHUNK_SIZE", 32)
    assert rna.fold(sequence, model=name, knots=False, threads=2, schedule="code") == expected
