import dataclasses

import numpy as np
import pytest
from reference.hmm_simulation import (
    compute_sum_of_pairs,
    evolve_sequence,
    generate_ancestor,
    generate_residues,
    join_residues,
    simulate_family,
)

from strandwise import hmm
from strandwise.errors import InputError
from strandwise.hmm import Mixture, TrainingOptions
from strandwise.hmm.formats.hmmer3 import format_model
from strandwise.seq import DNA, PROTEIN, RNA


def get_rows(training):
    return [row.aligned for row in training.alignment]


def measure_training_accuracy(simulated, options=None, **keywords):
    return compute_sum_of_pairs(
        simulated, get_rows(hmm.train(map(join_residues, simulated), options, **keywords))
    )


@pytest.mark.parametrize(
    ("alphabet", "substitution_rate"), [(PROTEIN, 0.4), (DNA, 0.15), (RNA, 0.15)]
)
def test_recovers_a_simulated_alignment(alphabet, substitution_rate):
    simulated = simulate_family(1, 80, 70, alphabet, substitution_rate)
    training = hmm.train(map(join_residues, simulated))
    assert training.model.alphabet == alphabet
    assert abs(len(training.model) - 70) <= 2
    assert compute_sum_of_pairs(simulated, get_rows(training)) > 0.92
    assert not training.poor_fits


@pytest.mark.parametrize("alphabet", [PROTEIN, DNA])
def test_full_batch_em_never_decreases_its_objective(alphabet):
    prior = Mixture([1], [[0.5] * (4 if alphabet.is_nucleic else 20)])
    full_batch = TrainingOptions(
        batch=None, emission_prior=prior, weighting=0, surgery_every=0, effective_sequences=None
    )
    sequences = [
        join_residues(sequence)[n % 9 :]
        for n, sequence in enumerate(simulate_family(2, 90, 40, alphabet, 0.5))
    ]
    history = hmm.train(sequences, full_batch, restarts=1, align=False).history
    increments = np.diff([cycle.objective for cycle in history])
    assert increments.min() > -2e-3 and increments.sum() > 100


@pytest.mark.parametrize(("restarts", "batch"), [(1, None), (2, 150), (3, 64)])
def test_model_does_not_depend_on_thread_count(restarts, batch):
    sequences, options = (
        list(map(join_residues, simulate_family(3, 200, 30))),
        TrainingOptions(cycles=12, batch=batch),
    )
    runs = [hmm.train(sequences, options, seed=5, restarts=restarts, threads=n) for n in (1, 2, 5)]
    assert len({run.model.emissions.tobytes() for run in runs}) == 1
    assert len({tuple(get_rows(run)) for run in runs}) == 1
    assert {cycle.restart for cycle in runs[0].history} == set(range(restarts))
    other_seed = hmm.train(sequences, options, seed=6, restarts=restarts)
    assert format_model(other_seed.model) != format_model(runs[0].model)


def test_full_length_proteins_work_like_domains():
    rng, simulated = np.random.default_rng(4), simulate_family(4, 150, 60, substitution_rate=0.4)

    def generate_flank():
        return [(residue, None) for residue in generate_residues(rng, rng.integers(150))]

    full_length = [generate_flank() + sequence + generate_flank() for sequence in simulated]
    training = hmm.train(map(join_residues, full_length))
    assert (
        compute_sum_of_pairs(full_length, get_rows(training))
        > measure_training_accuracy(simulated) - 0.03
    )
    assert abs(len(training.model) - 60) <= 6


def test_fragments():
    rng, simulated = np.random.default_rng(5), simulate_family(5, 120, 100)
    fragments = [
        sequence[rng.integers(60) :][:40] if n % 5 < 3 else sequence
        for n, sequence in enumerate(simulated)
    ]
    training = hmm.train(map(join_residues, fragments))
    assert abs(len(training.model) - 100) <= 3
    assert compute_sum_of_pairs(fragments, get_rows(training)) > 0.92
    assert len(training.poor_fits) <= 3


def test_distant_subfamily_is_aligned():
    rng = np.random.default_rng(6)
    ancestor = generate_ancestor(rng, 120)
    subfamily_ancestor = evolve_sequence(rng, ancestor, 0.8, 0.05)
    simulated = [
        evolve_sequence(rng, ancestor if n < 270 else subfamily_ancestor, 0.35) for n in range(300)
    ]
    assert (
        compute_sum_of_pairs(
            simulated[270:], get_rows(hmm.train(map(join_residues, simulated)))[270:]
        )
        > 0.8
    )


@pytest.mark.parametrize("length", [35, 75])
def test_surgery_corrects_the_initial_length(members, length):
    options = TrainingOptions(length=length)
    assert abs(len(hmm.train(members, options).model) - 50) <= 2
    assert len(hmm.train(members, dataclasses.replace(options, surgery_every=0)).model) == length


@pytest.mark.parametrize(
    "option_values",
    [
        {"temperature": 2},
        {"noise": 5},
        {"noise": 5, "cooling": 0.9},
        {"match_bias": 5},
        {"background": [1] * 20},
        {"emission_confidence": 3},
        {"transition_confidence": 10},
        {"transition_prior": [5, 0.2, 0.2, 1, 1, 1, 1]},
        {"effective_sequences": 10},
        {"weighting": 0},
        {"batch": 32, "step": 0.3},
        {"drop_below": 0.97},
        {"grow_above": 0.02},
    ],
)
def test_each_option_changes_the_model(simulated, members, model, option_values):
    training = hmm.train(members, TrainingOptions(**option_values), name=model.name)
    assert format_model(training.model) != format_model(model)
    assert compute_sum_of_pairs(simulated, get_rows(training)) > 0.7


@pytest.mark.parametrize(
    "option_values", [{"cycles": -1}, {"step": 2}, {"noise": np.nan}, {"background": [1, 2]}]
)
def test_invalid_options_are_named(option_values):
    with pytest.raises(InputError, match=next(iter(option_values))):
        TrainingOptions(**option_values)


@pytest.mark.parametrize("file_name", ["a.sto", "a.a2m", "a.a3m", "a.afa", "family.hmm"])
def test_starts_from_an_alignment_or_a_model(members, model, model_file, file_name):
    path = model_file.with_name(file_name)
    if path != model_file:
        hmm.align(model, members).write(path)
    for cycles in (0, 5):
        retrained = hmm.train(members, TrainingOptions(cycles=cycles), init=path).model
        assert retrained.consensus.upper() == model.consensus.upper()


def test_init_must_be_aligned(members):
    with pytest.raises(InputError, match="must be aligned"):
        hmm.train(members, init=members)


def test_names_the_sequences_that_fit_poorly(members, caplog):
    outlier = ("outlier", generate_residues(np.random.default_rng(7), 50))
    training = hmm.train([*members, outlier])
    assert [(x.index, x.name) for x in training.poor_fits] == [(60, "outlier")]
    assert "poorly: outlier" in caplog.text


@pytest.mark.parametrize(
    "sequences",
    [["MKVLAAGIWHCDEF"], ["MKVLAAGIWHCDEF", "MKVLAGIWHCDEF"], ["F"], ["XXXXLX", "XX"], ["NNNN"]],
)
def test_one_or_two_sequences(sequences):
    training = hmm.train(sequences)
    assert [
        row.upper().replace("-", "").replace(".", "") for row in get_rows(training)
    ] == sequences
    assert np.isfinite(dataclasses.astuple(training.model.statistics)).all()


def test_one_sequence_is_its_own_consensus():
    assert hmm.train("MKVLAAGIWHCDEF").model.consensus.upper() == "MKVLAAGIWHCDEF"


def test_short_dna_that_lacks_a_base():
    assert hmm.train(["ACCGGACA", "ACGGACA"]).model.alphabet == DNA


def test_aligned_input_gives_the_same_model(members, model):
    rows = [(row.name, row.aligned) for row in hmm.align(model, members)]
    assert format_model(hmm.train(rows, name=model.name).model) == format_model(model)


def test_empty_sequences(members, model, caplog):
    training = hmm.train([("void", ""), *members], name=model.name)
    assert format_model(training.model) == format_model(model)
    assert set(get_rows(training)[0]) <= set("-.") and "void is empty" in caplog.text
    with pytest.raises(InputError, match="no residues"):
        hmm.train([""])


def test_very_long_sequence_is_trimmed_to_its_domain(simulated):
    rng = np.random.default_rng(8)
    flank = [(residue, None) for residue in generate_residues(rng, 55_000)]
    assert (
        measure_training_accuracy(
            [flank + simulated[0] + flank, *simulated[1:20]], TrainingOptions(cycles=10)
        )
        > 0.9
    )


def test_a_model_of_1300_nodes():
    simulated = simulate_family(9, 12, 1300)
    training = hmm.train(map(join_residues, simulated), TrainingOptions(cycles=12), restarts=1)
    assert abs(len(training.model) - 1300) < 15
    assert compute_sum_of_pairs(simulated, get_rows(training)) > 0.9
    assert next(hmm.search(training.model, join_residues(simulated[0]))).score > 1500


def test_full_length_minority_sets_the_model_length():
    simulated = simulate_family(10, 200, 100)
    truncated = [
        sequence[:45] if index % 6 else sequence for index, sequence in enumerate(simulated)
    ]
    assert abs(len(hmm.train(map(join_residues, truncated), align=False).model) - 100) <= 3
