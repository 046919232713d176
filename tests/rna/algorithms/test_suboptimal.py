"""Suboptimal structures, compared with exhaustive enumeration."""

import itertools

import numpy as np
import pytest
from support.rna_folding import (
    build_cheap_pseudoknot_model,
    enumerate_pair_lists,
    format_pairs,
    generate_sequence,
)

from strandwise import rna
from strandwise.errors import InputError, TooLargeError
from strandwise.rna.algorithms import mfe
from strandwise.rna.algorithms.suboptimal import k_best
from strandwise.rna.algorithms.suboptimal.task import SuboptimalTask, validate_suboptimal_options
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.model.fold_input import FREE, PAIRED, UNPAIRED, FoldInput
from strandwise.rna.model.nucleotides import encode_bases
from strandwise.rna.model.pair_table import list_pairs
from strandwise.rna.model.registry import load_model

with_both_parameter_sets = pytest.mark.parametrize(
    "build_model", [load_model, build_cheap_pseudoknot_model]
)


def list_suboptimals(model, sequence, max_span=None, constraints=None, **options):
    """Return (energy, pairs) for each structure."""
    fold_input = FoldInput(np.array(encode_bases(sequence), int), 0, len(sequence), constraints)
    results = SuboptimalTask(model, fold_input, max_span, **options).run(ThreadSchedule())
    return [(-result.score / 1000, tuple(list_pairs(result.partners))) for result in results]


def enumerate_energies(model, sequence, **options):
    """Return {pairs: energy} for every structure in the model's class."""
    structures = [
        (sequence, format_pairs(pairs, len(sequence))) for pairs in enumerate_pair_lists(sequence)
    ]
    results = rna.energy(structures, model=model, **options)
    return {tuple(result.pairs): result.energy for result in results if result.energy is not None}


def assert_are_the_best(listed, energies, count):
    assert [energy for energy, _ in listed] == sorted(energies.values())[:count]
    assert len({pairs for _, pairs in listed}) == len(listed)
    assert all(energies[pairs] == energy for energy, pairs in listed)


@with_both_parameter_sets
@pytest.mark.parametrize(("seed", "count"), [(0, 1), (1, 7), (2, 40), (3, 1000), (4, 150)])
def test_exact_list_equals_enumeration(build_model, seed, count):
    model, sequence = build_model("default"), generate_sequence(seed, 13, "GGCCUA")
    listed = list_suboptimals(model, sequence, count=count, min_distance=0)
    assert_are_the_best(listed, enumerate_energies(model, sequence), count)


@pytest.mark.parametrize("max_span", [0, 9])
def test_exact_list_obeys_the_span_limit_and_constraints(max_span):
    model, sequence = build_cheap_pseudoknot_model("default"), "GGCGUCCGCGGCC"
    constraints = np.array([FREE, PAIRED, FREE, FREE, UNPAIRED] + [FREE] * 8)
    options = {"max_knot_span": max_span} if max_span else {"knots": False}
    energies = {
        pairs: energy
        for pairs, energy in enumerate_energies(model, sequence, **options).items()
        if {1, 4} & set(itertools.chain(*pairs)) == {1}
    }
    listed = list_suboptimals(model, sequence, max_span, constraints, count=30, min_distance=0)
    assert_are_the_best(listed, energies, 30)


@pytest.mark.parametrize("min_distance", [0, 6])
def test_windows_give_the_same_energies_as_a_single_fill(min_distance, monkeypatch):
    model, sequence = build_cheap_pseudoknot_model("default"), generate_sequence(1, 60, "GCAAU")
    windowed = list_suboptimals(model, sequence, 16, count=8, min_distance=min_distance)
    monkeypatch.setattr(mfe, "get_window_length", lambda max_span: 1000)
    expected = list_suboptimals(model, sequence, 16, count=8, min_distance=min_distance)
    assert [energy for energy, _ in windowed] == [energy for energy, _ in expected]
    assert windowed[0][0] == rna.fold(sequence, model=model, max_knot_span=16).energy


@with_both_parameter_sets
@pytest.mark.parametrize("seed", range(5))
def test_diverse_list_starts_at_the_optimum_and_keeps_its_distance(build_model, seed):
    model, sequence = build_model("default"), generate_sequence(seed, 30 + 4 * seed)
    listed = list_suboptimals(model, sequence, count=5, min_distance=6)
    energies = [energy for energy, _ in listed]
    assert len(listed) == 5 and energies == sorted(energies)
    assert energies[0] == rna.fold(sequence, model=model).energy
    for (_, first), (_, second) in itertools.combinations(listed, 2):
        assert len(set(first) ^ set(second)) >= 6
    structures = [(sequence, format_pairs(pairs, len(sequence))) for _, pairs in listed]
    assert [result.energy for result in rna.energy(structures, model=model)] == energies


def test_diverse_list_has_both_states_of_a_bistable_sequence():
    listed = list_suboptimals(load_model("default"), "GGAGCGAAAAGCUCCAAAAAGGAGC", count=3)
    assert {dict(pairs).get(2) == 12 for _, pairs in listed} == {True, False}
    assert any((12, 22) in pairs for _, pairs in listed)


@pytest.mark.parametrize("min_distance", [0, 4])
def test_energy_range_limits_the_list(min_distance):
    model, sequence = load_model("default"), generate_sequence(2, 40)
    unlimited = list_suboptimals(model, sequence, count=30, min_distance=min_distance)
    limited = list_suboptimals(model, sequence, count=30, min_distance=min_distance, energy_range=1)
    expected = [energy for energy, _ in unlimited if energy <= unlimited[0][0] + 1]
    assert [energy for energy, _ in limited] == expected and len(expected) < 30


@pytest.mark.parametrize("min_distance", [0, None])
@pytest.mark.parametrize("sequence", ["", "GC", "A" * 20])
def test_sequence_that_cannot_pair_has_only_the_open_chain(sequence, min_distance):
    listed = list_suboptimals(load_model("default"), sequence, count=3, min_distance=min_distance)
    assert listed == [(0, ())]


def test_unsatisfiable_constraint_gives_no_structure():
    assert list_suboptimals(load_model("default"), "A" * 9, None, np.full(9, PAIRED), count=3) == []


def test_oversized_exact_search_is_refused(monkeypatch):
    monkeypatch.setattr(k_best, "MAX_STORED_ITEMS", 100)
    with pytest.raises(TooLargeError, match="over 100 partial results"):
        list_suboptimals(load_model("default"), generate_sequence(0, 40), count=50, min_distance=0)


@pytest.mark.parametrize(
    ("name", "options", "expected_message"),
    [
        ("pknots", (5, None, None), "default model"),
        ("default", (10**9, None, None), "from 1 to 1,000"),
        ("default", (5, -1, None), "min_distance"),
        ("default", (5, None, float("nan")), "energy_range"),
    ],
)
def test_invalid_options_are_refused(name, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        validate_suboptimal_options(load_model(name), *options)
