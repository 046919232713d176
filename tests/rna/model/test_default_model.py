"""The default model gives each structure one energy: in a fold, by loops, and in the reference."""

import itertools
import random

import numpy as np
import pytest
from reference.rna_default import ReferenceEnergy
from support.rna_folding import (
    build_cheap_pseudoknot_model,
    enumerate_pair_lists,
    format_pairs,
    generate_sequence,
)

from strandwise import rna
from strandwise.errors import InputError
from strandwise.rna.kernels.loop_decomposition import LOOP_NAMES
from strandwise.rna.model.registry import load_model

with_both_parameter_sets = pytest.mark.parametrize(
    "build_model", [load_model, build_cheap_pseudoknot_model]
)


def generate_structure(seed, length):
    """Return a sequence and its pairs: random helices, which may cross and have two-loops."""
    rng, pairs, paired_positions = random.Random(seed), [], set()
    bases = rng.choices("ACGUACGUN", k=length)
    for _ in range(rng.randrange(1, 6)):
        i, j = sorted(rng.sample(range(length), 2))
        if pairs and rng.random() < 0.5:  # start next to an earlier helix, as in a compact H-type
            i, j = sorted((rng.choice(pairs[-1]) + rng.choice((-3, -2, -1, 1, 2)), j))
        for _ in range(rng.randrange(1, 6)):
            if i < 0 or j >= length or j - i < 4 or {i, j} & paired_positions:
                break
            pairs.append((i, j))
            paired_positions |= {i, j}
            bases[i], bases[j] = rng.choice(["AU", "CG", "GC", "GU", "UA", "UG"])
            i, j = i + rng.choice((1, 1, 1, 1, 2, 3, 5)), j - rng.choice((1, 1, 1, 1, 2, 3, 4))
    return "".join(bases), pairs


@with_both_parameter_sets
def test_loop_energies_equal_the_reference(build_model):
    model = build_model("default")
    examples = [
        generate_structure(seed, 15 + seed % 50 + 200 * (seed % 40 == 0)) for seed in range(1500)
    ]
    structures = [(sequence, format_pairs(pairs, len(sequence))) for sequence, pairs in examples]
    reference = ReferenceEnergy(model.text, "")
    for (sequence, pairs), result in zip(
        examples, rna.energy(structures, model=model), strict=True
    ):
        reference.sequence, reference.probing = sequence, [0] * len(sequence)
        if result.energy is not None:
            assert result.energy == pytest.approx(reference.compute_energy(pairs), abs=1e-6), result
    loop_kinds = {loop.kind for loop in rna.loops(structures, model=model)}
    assert loop_kinds == set(LOOP_NAMES)


@with_both_parameter_sets
@pytest.mark.parametrize("seed", range(60))
def test_best_derivation_equals_the_sum_of_loops(build_model, seed):
    sequence, pairs = generate_structure(seed, 16 + seed % 18)
    structure, model = format_pairs(pairs, len(sequence)), build_model("default")
    shape = np.random.default_rng(seed).exponential(0.5 * (seed % 2), len(sequence))
    options = {"model": model, "shape": shape, "probing_slope": 5, "probing_intercept": -0.6}
    constraint = structure.replace(".", "x").replace("<", "Z").replace(">", "z")
    energy = rna.energy((sequence, structure), **options).energy
    if energy is None:
        with pytest.raises(InputError, match="cannot be met"):
            rna.fold(sequence, constraint=constraint, **options)
        return
    folded = rna.fold(sequence, constraint=constraint, **options)
    assert (folded.energy, folded.pairs) == (energy, sorted(pairs))
    loops = rna.loops((sequence, structure), **options)
    assert sum(loop.energy for loop in loops) == pytest.approx(energy)
    probing = (5 * np.log1p(shape) - 0.6).round(3)
    reference = ReferenceEnergy(model.text, sequence, probing)
    assert energy == pytest.approx(reference.compute_energy(pairs), abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_fold_is_the_minimum_over_all_structures(seed):
    model, sequence = build_cheap_pseudoknot_model("default"), generate_sequence(seed, 13, "GGCCUA")
    structures = [(sequence, format_pairs(pairs, 13)) for pairs in enumerate_pair_lists(sequence)]
    reference = ReferenceEnergy(model.text, sequence)
    in_class = (
        result for result in rna.energy(structures, model=model) if result.energy is not None
    )
    expected = min(reference.compute_energy(result.pairs) for result in in_class)
    assert rna.fold(sequence, model=model).energy == pytest.approx(expected, abs=1e-6)


@with_both_parameter_sets
def test_parameters_satisfy_the_grammars_inequalities(build_model):
    tables = build_model("default").tables
    knot, multiloop, by_size = tables["knot"], tables["multiloop"], tables["by_size"]
    for x, y in itertools.product(range(7), repeat=2):
        if 1 <= x + y <= 6:
            assert tables["band_loop"][x][y] <= knot["band"] + (x + y) * knot["unpaired"] + 1e-9
    assert np.max(list(tables["by_pair"]["coaxial"].values())) <= 0
    assert max(tables["compact"]["spacer"], by_size["loop1"][0], by_size["loop3"][0]) <= 0
    assert knot["unpaired"] >= multiloop["unpaired"] >= 0
    assert knot["helix"] >= max(multiloop["helix"], tables["helix"]["exterior"])
    assert knot["in_knot"] >= knot["in_multiloop"] >= knot["exterior"]
    assert by_size["knot_span"] == sorted(by_size["knot_span"])
