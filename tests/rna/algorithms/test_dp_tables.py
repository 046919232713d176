"""The grammar compiler and the fill kernels, compared cell by cell."""

import pytest
from support.rna_folding import (
    build_cheap_pseudoknot_model,
    compute_finite_cells,
    generate_sequence,
)

from strandwise import rna, simd
from strandwise.rna.algorithms.memory_layout import BatchLayout
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.model.registry import load_model

PERMANENT_MATRICES = {
    "pknots": ["w", "b", "v", "W", "V", "Z", "Y"],
    "default": ["w", "v", "knot", "W", "V"],
}


@pytest.mark.parametrize("name", PERMANENT_MATRICES)
def test_candidate_filters_change_no_cell(name):
    model_class, matrices = type(load_model(name)), PERMANENT_MATRICES[name]

    class UnfilteredModel(model_class):
        def build_grammar(self, has_constraints):
            grammar = super().build_grammar(has_constraints)
            rules = (rule for matrix in grammar.matrices for rule in matrix.rules)
            for cell in (cell for rule in rules for cell in rule.cells):
                if cell.candidate_filter:
                    object.__setattr__(cell.candidate_filter, "bounds", ())
            return grammar

    for seed in range(3):
        sequence = generate_sequence(seed, 36, "GGCCAU")
        for text in (build_cheap_pseudoknot_model(name).text, load_model(name).text):
            expected = compute_finite_cells(UnfilteredModel(text), sequence, matrices)
            assert compute_finite_cells(model_class(text), sequence, matrices) == expected


@pytest.mark.parametrize("name", PERMANENT_MATRICES)
def test_results_are_independent_of_vector_width(name, nbytes):
    model, sequence = build_cheap_pseudoknot_model(name), generate_sequence(3, 41)
    expected_cells = compute_finite_cells(model, sequence, PERMANENT_MATRICES[name])
    expected_fold = rna.fold(sequence, model=model)
    with simd.override_lane_defaults(nbytes, checked=nbytes == 128):
        assert compute_finite_cells(model, sequence, PERMANENT_MATRICES[name]) == expected_cells
        assert rna.fold(sequence, model=model) == expected_fold
        assert rna.fold(sequence, model=model, constraint="." * 41) == expected_fold


@pytest.mark.parametrize("name", PERMANENT_MATRICES)
def test_cells_are_independent_of_thread_schedule(name):
    model, sequence = build_cheap_pseudoknot_model(name), generate_sequence(4, 52, "ACGUAU")
    expected = compute_finite_cells(model, sequence, ["w", "W"])
    for policy, thread_count in (("hybrid", 2), ("hybrid", 5), ("code", 2), ("data", 3)):
        schedule = ThreadSchedule(thread_count, policy)
        assert compute_finite_cells(model, sequence, ["w", "W"], schedule) == expected


def test_fill_is_repeated_when_the_candidate_pool_overflows(monkeypatch):
    sequence = generate_sequence(5, 50, "GC")
    expected = rna.fold(sequence, model="pknots")
    monkeypatch.setattr(BatchLayout, "estimate_entry_counts", lambda self: (50, 50))
    assert rna.fold(sequence, model="pknots", threads=2, schedule="code") == expected


def test_program_cache_key_includes_the_model_class():
    base_model = load_model("default")

    class WithoutPseudoknots(type(base_model)):
        def build_grammar(self, has_constraints):
            grammar = super().build_grammar(has_constraints)
            grammar["outermost"].rules.pop()
            return grammar

    class WithPseudoknots(type(base_model)):
        pass

    sequence = "GGCGCAGUGGGCUAGCGCCACUCAAAAGGCCCAU"
    assert not rna.fold(sequence, model=WithoutPseudoknots(base_model.text)).crossing_pairs
    assert rna.fold(sequence, model=WithPseudoknots(base_model.text)).crossing_pairs
