"""The fit of the default RNA model: its gradient, its constraints and its file."""

import numpy as np
import pytest

from strandwise.rna.algorithms.ensemble.loop_weights import THERMAL_ENERGY, LoopWeights
from strandwise.rna.algorithms.ensemble.partition_function import PartitionFunction
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import encode_bases
from strandwise.rna.model.pair_table import parse_dot_bracket
from strandwise.rna.model.registry import load_model
from tools.rna_training import counts, fit
from tools.rna_training.datasets import Reference
from tools.rna_training.examples import build_examples
from tools.rna_training.parameters import ParameterSpace


@pytest.fixture(scope="module")
def space():
    return ParameterSpace()


@pytest.fixture(scope="module")
def default_values(space):
    return space.parse_toml(load_model("default").text)


def test_packaged_parameters_are_as_the_fit_writes_them(space, default_values):
    assert space.format_toml(default_values) == load_model("default").text
    assert space.round_values(default_values) == pytest.approx(default_values)


@pytest.mark.parametrize("sequence", ["GGCAGCUAGCCUGAC", "GGAAACCAGAGACUUCGGACAACGC"])
def test_expected_counts_are_the_gradient_of_the_free_energy(
    space, default_values, sequence, monkeypatch
):
    monkeypatch.setattr(counts, "STEM_BUDGET_FACTOR", 20)
    fold_input = FoldInput(np.array(encode_bases(sequence)), 0, len(sequence))

    def compute_free_energy(values):
        weights = LoopWeights(DefaultModel(space.format_toml(values)), fold_input)
        marginals = PartitionFunction(
            weights, len(sequence), stem_budget_factor=20
        ).compute_marginals(1)
        return -THERMAL_ENERGY * marginals.log_partition_function

    center, step = (
        0.2 * default_values,
        np.random.default_rng(0).choice([-0.001, 0.001], space.size),
    )
    lower, upper = (space.round_values(center.round(3) + sign * step) for sign in (-1, 1))
    model = DefaultModel(space.format_toml((lower + upper) / 2))
    expected_counts = counts.ParameterCounter(space).compute_counts(
        model, fold_input, len(sequence)
    )
    difference = compute_free_energy(upper) - compute_free_energy(lower)
    assert expected_counts @ (upper - lower) == pytest.approx(difference, abs=1e-4)


def test_fit_raises_the_probability_of_its_reference(space, default_values, monkeypatch):
    monkeypatch.setattr(fit, "MIN_METRIC_EXAMPLES", 4)
    monkeypatch.setattr(fit, "BATCH_SIZE", 1)
    monkeypatch.setattr(fit, "LEARNING_RATE", 0.3)
    reference = Reference("pdb", "hairpin", "AUAUACCCCUAUAU", parse_dot_bracket("(((((....)))))"))
    values = fit.fit_parameters(space, build_examples([reference]), default_values, 8, [])

    def compute_unpaired_probability(values):
        weights = LoopWeights(
            DefaultModel(space.format_toml(values)), FoldInput(reference.codes, 0, 14)
        )
        return PartitionFunction(weights, 14).compute_marginals(1).unpaired_probabilities[2]

    assert compute_unpaired_probability(values) < compute_unpaired_probability(default_values) - 0.1
    assert (space.build_constraint_matrix() @ values).min() > -1e-6
