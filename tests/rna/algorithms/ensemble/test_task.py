"""The ensemble against enumeration, and its numerical range, limits and decoding."""

import functools
import math
import re
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from reference import rna_ensemble as reference
from support.rna_folding import enumerate_pair_lists, format_pairs, generate_sequence

from strandwise import rna
from strandwise.errors import InputError, TooLargeError
from strandwise.rna.algorithms.ensemble import (
    nested_grammar,
    nested_pass,
    pair_weights,
    pseudoknot_pass,
    stems,
)
from strandwise.rna.algorithms.ensemble.decoding import PAIR_THRESHOLD
from strandwise.rna.algorithms.ensemble.listed_pseudoknots import ListedPseudoknot
from strandwise.rna.algorithms.ensemble.loop_weights import LoopWeights
from strandwise.rna.algorithms.ensemble.partition_function import PartitionFunction
from strandwise.rna.algorithms.ensemble.task import EnsembleTask
from strandwise.rna.model.constraints import encode_constraint
from strandwise.rna.model.default import parameters
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import encode_bases
from strandwise.rna.model.pair_table import (
    build_pair_table,
    format_dot_bracket,
    get_pseudoknot_span,
    list_crossing_pairs,
    list_pairs,
    list_pseudoknots,
)
from strandwise.rna.model.registry import load_model
from strandwise.simd import override_lane_defaults

MMTV = "GGCGCAGUGGGCUAGCGCCACUCAAAAGGCCCAU"
# Dense short sequences, and sparse long ones that reach multiloops and large loops.
SEQUENCES = [
    "GGCAGCUAGCCUGAC",
    "GCGCAGCGCUGCGC",
    "GGAAACCAGAGACAAAGACAACGC",
    "GAGGACAAACAGAAGAACCAAGAACAC",
    "GAAAAAAAGGAACAAACAAAAAAAANAGAAAAAAAAACAAGC",
]


def build_input(sequence, constraint=None, probing=None):
    codes = np.array(encode_bases(sequence), np.uint8)
    constraints = constraint and encode_constraint(constraint, len(sequence), 0)
    return FoldInput(codes, 0, len(codes), constraints, probing)


def run_ensemble(sequence, max_span=None, model=None, constraint=None, probing=None, **options):
    fold_input = build_input(sequence, constraint, probing)
    return EnsembleTask(model or load_model("default"), fold_input, max_span, **options).run()


@functools.cache
def scale_model(factor):
    """Return the default model with every energy multiplied by `factor`."""
    model = load_model("default")
    text = re.sub(r"-?\d+\.\d+", lambda match: f"{factor * float(match[0]):.3f}", model.text)
    return type(model)(text)


def get_probability_matrix(solution):
    matrix = np.zeros((len(solution.partners),) * 2)
    matrix[*solution.pairs.T] = solution.probabilities
    return matrix


def assert_matches_enumeration(solution, structures, weights, tolerance=1e-6):
    length = len(solution.partners)
    expected = reference.compute_pair_probabilities(structures, weights, length)
    has_knot = [bool(list_crossing_pairs(build_pair_table(pairs, length))) for pairs in structures]
    log_total = -solution.ensemble_energy / reference.THERMAL_ENERGY
    assert log_total == pytest.approx(math.log(weights.sum()), abs=10 * tolerance, rel=1e-5)
    assert get_probability_matrix(solution) == pytest.approx(expected, abs=10 * tolerance)
    assert solution.unpaired_probabilities == pytest.approx(
        1 - expected.sum(0) - expected.sum(1), abs=1e-4
    )
    assert solution.knot_probability == pytest.approx(
        weights[has_knot].sum() / weights.sum(), abs=1e-4
    )


@pytest.fixture
def all_stems(monkeypatch):
    monkeypatch.setattr(stems, "MIN_STEM_BUDGET", 50_000)
    monkeypatch.setattr(stems, "STEMS_PER_CELL", 50)


@pytest.mark.parametrize("sequence", SEQUENCES)
@pytest.mark.parametrize("max_span", [0, 12, 50])
def test_each_structure_has_one_derivation(sequence, max_span, all_stems, monkeypatch):
    monkeypatch.setattr(parameters, "EXTRAPOLATION_COEFFICIENT", 0)
    solution = run_ensemble(sequence, max_span, scale_model(0))
    derivation_count = math.exp(-solution.ensemble_energy / reference.THERMAL_ENERGY)
    assert round(derivation_count) == len(reference.list_structures(sequence, max_span))


@pytest.mark.parametrize("sequence", SEQUENCES)
@pytest.mark.parametrize("max_span", [0, 12, 50])
def test_probabilities_match_enumeration(sequence, max_span, all_stems):
    model = scale_model(0.1)  # so that every kind of structure has a measurable weight
    structures = reference.list_structures(sequence, max_span)
    weights = reference.compute_weights(sequence, structures, model=model)
    solution = run_ensemble(sequence, max_span, model, min_probability=0)
    assert_matches_enumeration(solution, structures, weights)


@pytest.mark.parametrize("sequence", ["GGCGAGCGCCAACGC", "GGGACCAGCCCAAGGU", "GCGCGCGCGCGCGC"])
def test_default_stem_list_matches_enumeration(sequence, nbytes):
    structures = reference.list_structures(sequence, len(sequence))
    with override_lane_defaults(nbytes=min(nbytes, 64)):
        solution = run_ensemble(sequence, min_probability=0)
    assert_matches_enumeration(
        solution, structures, reference.compute_weights(sequence, structures), 1e-5
    )


def satisfies_constraint(pairs, constraint):
    partners = build_pair_table(pairs, len(constraint))
    forced = encode_constraint(constraint, len(constraint), 0)
    return all(
        {".": True, "x": j < 0, "|": j >= 0, "<": j > i, ">": 0 <= j < i}.get(mark, j == forced[i])
        for i, (j, mark) in enumerate(zip(partners, constraint, strict=True))
    )


@pytest.mark.parametrize("constraint", ["..x.|....>.....", "<....|...|...x.", "(...[....)....]"])
def test_constraints_match_enumeration(constraint, all_stems):
    sequence, model = SEQUENCES[0], scale_model(0.1)
    structures = [
        x for x in reference.list_structures(sequence, 15) if satisfies_constraint(x, constraint)
    ]
    solution = run_ensemble(sequence, None, model, constraint, min_probability=0)
    assert_matches_enumeration(
        solution, structures, reference.compute_weights(sequence, structures, model=model)
    )
    assert satisfies_constraint(list_pairs(solution.partners), constraint)


def test_probing_matches_enumeration(all_stems):
    sequence, model = SEQUENCES[1], scale_model(0.1)
    reactivities = np.random.default_rng(0).exponential(0.5, len(sequence))
    probing = np.round(-1000 * (1.8 * np.log1p(reactivities) - 0.6))
    structures = reference.list_structures(sequence, len(sequence))
    options = {"shape": reactivities, "probing_slope": 1.8, "probing_intercept": -0.6}
    weights = reference.compute_weights(sequence, structures, model=model, **options)
    solution = run_ensemble(sequence, None, model, probing=probing.astype(int), min_probability=0)
    assert_matches_enumeration(solution, structures, weights)


def test_unsatisfiable_constraint_has_no_ensemble():
    assert run_ensemble("GGGAAAACCC", constraint="...|......") is None
    assert run_ensemble(SEQUENCES[0], 0, constraint="(...[....)....]") is None


def test_forced_weak_pseudoknot_is_listed_in_a_long_sequence():
    sequence = generate_sequence(1, 60) + "AAAAAAAUAAAAAU" + generate_sequence(2, 60)
    solution = run_ensemble(sequence, constraint="." * 60 + "(...[..).....]" + "." * 60)
    assert solution.knot_probability == 1
    assert solution.partners[[60, 64]].tolist() == [67, 73]


@pytest.mark.parametrize("sequence", SEQUENCES[2:4])
def test_sample_frequencies_match_structure_probabilities(sequence, all_stems):
    model, sample_count = scale_model(0.1), 10_000
    structures = reference.list_structures(sequence, len(sequence))
    weights = reference.compute_weights(sequence, structures, model=model)
    solution = run_ensemble(sequence, None, model, sample_count=sample_count, min_probability=0)
    counts = Counter(tuple(list_pairs(sample)) for sample in solution.samples)
    observed = np.array([counts[tuple(pairs)] for pairs in structures])
    assert observed.sum() == sample_count
    expected = sample_count * weights / weights.sum()
    deviation = math.sqrt((2 + 1 / expected).sum())  # of Pearson's statistic
    assert ((observed - expected) ** 2 / expected).sum() < len(structures) + 4 * deviation
    frequencies = reference.compute_pair_probabilities(structures, observed, len(sequence))
    assert frequencies == pytest.approx(get_probability_matrix(solution), abs=0.02)


def test_samples_depend_only_on_the_seed():
    first, again, other = (
        run_ensemble(MMTV, sample_count=50, seed=seed).samples for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


def test_sample_frequencies_match_pair_probabilities_under_a_span_limit():
    sequence = generate_sequence(3, 50) + MMTV + generate_sequence(4, 50)
    solution = run_ensemble(sequence, 60, sample_count=1000)
    frequencies = (solution.samples[:, solution.pairs[:, 0]] == solution.pairs[:, 1]).mean(0)
    assert frequencies == pytest.approx(solution.probabilities, abs=0.06)
    knot_frequency = np.mean([bool(list_crossing_pairs(sample)) for sample in solution.samples])
    assert knot_frequency == pytest.approx(solution.knot_probability, abs=0.06)


@pytest.mark.parametrize("max_span", [0, 40])
def test_chunks_logarithms_and_scaling_do_not_change_the_result(max_span, monkeypatch):
    sequence = generate_sequence(5, 45) + MMTV
    expected = run_ensemble(sequence, max_span, sample_count=1)  # keeps every matrix whole
    monkeypatch.setattr(pair_weights, "MAX_CHUNK_CELLS", 500)
    monkeypatch.setattr(pseudoknot_pass, "MAX_LOG_WEIGHT", 1.0)
    chunked = run_ensemble(sequence, max_span)
    constructor = nested_pass.NestedPass.__init__
    monkeypatch.setattr(
        nested_pass.NestedPass,
        "__init__",
        lambda self, weights, rules, chunks, keeps_all, _, *rest: constructor(
            self, weights, rules, chunks, keeps_all, True, *rest
        ),
    )
    for solution in (chunked, run_ensemble(sequence, max_span)):
        assert solution.ensemble_energy == pytest.approx(expected.ensemble_energy, abs=1e-9)
        assert get_probability_matrix(solution) == pytest.approx(
            get_probability_matrix(expected), abs=1e-9
        )


@pytest.mark.parametrize(
    ("sequence", "max_span"),
    [
        ("GC" * 300, 0),
        ("GC" * 60, None),
        ("G" * 300 + "C" * 300, 30),
        ("G" * 280 + "A" * 4 + "C" * 560, 0),
    ],
    ids=["GC repeat", "GC repeat with pseudoknots", "one helix", "one helix in many registers"],
)
def test_weights_beyond_float64_give_valid_probabilities(sequence, max_span):
    solution = run_ensemble(sequence, max_span, min_probability=0)
    matrix = get_probability_matrix(solution)
    assert matrix.sum(0) + matrix.sum(1) + solution.unpaired_probabilities == pytest.approx(1)
    nested_minimum = rna.fold(sequence, knots=False).energy
    assert nested_minimum - 0.2 * len(sequence) < solution.ensemble_energy <= nested_minimum
    if (
        "A" in sequence
    ):  # a hairpin loop of 280 C is possible, although its scaled weight underflows
        assert matrix[0, -1] > 1e-6


def test_ensemble_energy_bounds_the_minimum_energy():
    solution, minimum = run_ensemble(MMTV), rna.fold(MMTV)
    assert minimum.energy - 2 < solution.ensemble_energy < minimum.energy
    assert solution.knot_probability > 0.9
    assert format_dot_bracket(solution.partners).startswith("(((((")
    assert len(list_crossing_pairs(solution.partners)) >= 10
    assert 0.8 < solution.confidence.mean() <= 1


@pytest.mark.parametrize("seed", range(5))
def test_nested_decoding_maximises_the_expected_accuracy(seed):
    sequence = generate_sequence(seed, 15, "GCU")
    solution = run_ensemble(sequence, 0, scale_model(0.7), min_probability=0)
    gains = get_probability_matrix(solution) - PAIR_THRESHOLD
    best = max(
        sum(gains[pair] for pair in pairs)
        for pairs in enumerate_pair_lists(sequence)
        if "[" not in format_pairs(pairs, len(sequence))
    )
    assert sum(gains[pair] for pair in list_pairs(solution.partners)) == pytest.approx(best)


def test_region_takes_dangling_ends_from_its_flanks():
    fold_input = build_input("A" + MMTV + "A").extract_region(1, 35)
    flanked = run_ensemble("A" + MMTV + "A", constraint="x" + "." * 34 + "x")
    region = EnsembleTask(load_model("default"), fold_input, None).run()
    assert region.ensemble_energy == pytest.approx(flanked.ensemble_energy, abs=0.01)


@pytest.mark.parametrize("sequence", ["", "A", "GAAC", "NNNNNNNNNN", "A" * 30])
def test_sequence_without_pairs_has_only_the_open_chain(sequence):
    solution = run_ensemble(sequence, sample_count=2)
    assert (solution.ensemble_energy, solution.knot_probability) == pytest.approx((0, 0))
    assert solution.pairs.shape == (0, 2)
    assert solution.confidence.tolist() == [1] * len(sequence)
    assert solution.samples.tolist() == [[-1] * len(sequence)] * 2


def test_ambiguous_model_is_refused():
    with pytest.raises(InputError, match="ambiguous"):
        run_ensemble(MMTV, model=load_model("pknots"))


@pytest.mark.parametrize(
    ("length", "max_span", "message"), [(20_001, 0, "20,000"), (451, None, "450")]
)
def test_oversized_input_is_refused(length, max_span, message):
    with pytest.raises(TooLargeError, match=message):
        EnsembleTask(load_model("default"), build_input("A" * length), max_span).check_size()


@pytest.mark.parametrize(
    ("length", "max_span", "sample_count"), [(600, 0, 0), (400, 60, 0), (400, 60, 5)]
)
def test_memory_estimate_bounds_the_peak(length, max_span, sample_count):
    run_ensemble(MMTV, sample_count=1)  # loads the kernels
    task = EnsembleTask(
        load_model("default"),
        build_input(generate_sequence(0, length)),
        max_span,
        sample_count=sample_count,
    )
    tracemalloc.start()
    task.run()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < task.required_bytes < 3 * peak_bytes


def test_stem_list_is_bounded_on_a_repeat():
    weights = LoopWeights(load_model("default"), build_input("GC" * 50))
    assert (
        100
        < len(stems.CandidateStems(weights, 100, 1.0).table)
        <= stems.get_stem_budget(100, 100, 0)
    )
    assert PartitionFunction(weights, 100).compute_marginals(0.1).knot_probability < 1


@pytest.mark.parametrize("sequence", SEQUENCES[2:4])
def test_listed_pseudoknots_match_enumeration(sequence, all_stems, monkeypatch):
    model, length, max_span = scale_model(0.1), len(sequence), 14
    structures, listed = [], {}
    for pairs in enumerate_pair_lists(sequence):
        knots = list_pseudoknots(build_pair_table(pairs, length))
        knot = max(knots, key=get_pseudoknot_span, default=[])
        if not knot or get_pseudoknot_span(knot) <= max_span:
            structures += [pairs] * reference.is_in_class(pairs, length, max_span)
            continue
        first, last = knot[0][0], max(j for _, j in knot)
        band_loops = {loop for loop in reference.list_two_loops(knot) if loop[2] <= 6}
        if (
            len(knot) < 5
            and band_loops <= set(reference.list_two_loops(pairs))
            and not any(first < other[0][0] < last for other in knots)
            and reference.is_in_class(sorted(set(pairs) - set(knot)), length, max_span)
        ):
            structures.append(pairs)
            listed[tuple(knot)] = None
    log_weights = np.log(reference.compute_weights(sequence, listed, model=model))
    scores = (
        1000 * reference.THERMAL_ENERGY * log_weights - model.parameters.arrays["knot.exterior"]
    )
    pseudoknots = list(map(ListedPseudoknot, listed, scores))
    monkeypatch.setattr(EnsembleTask, "list_pseudoknots", lambda _: pseudoknots)
    solution = run_ensemble(sequence, max_span, model, min_probability=0, sample_count=2000)
    assert_matches_enumeration(
        solution, structures, reference.compute_weights(sequence, structures, model=model)
    )
    frequencies = (solution.samples[:, solution.pairs[:, 0]] == solution.pairs[:, 1]).mean(0)
    assert frequencies == pytest.approx(solution.probabilities, abs=0.04)


def test_rules_do_not_depend_on_a_cache():
    """Threads that miss a cache at the same time each evaluate its function."""
    for function in (nested_grammar.get_rules, nested_grammar.get_pair_rules):
        assert function.__wrapped__() == function()
    builders = [value for name, value in vars(nested_grammar).items() if name.startswith("_build")]
    assert not any(hasattr(builder, "cache_clear") for builder in builders)
