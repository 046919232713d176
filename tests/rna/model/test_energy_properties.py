"""Physical properties of the default model: no loop is rewarded for its length."""

import random

import pytest

from strandwise import rna

# In each (sequence, structure) template, * marks the loop that grows.
LOOP_TEMPLATES = {
    "hairpin": ("GGGCA*AGCCC", "((((.*.))))"),
    "bulge": ("GGGA*AGGCGAAAGCCCCC", "(((.*.(((....))))))"),
    "narrow interior loop": ("GGGA*AGGCGAAAGCCACCC", "(((.*.(((....))).)))"),
    "interior loop": ("GGGA*AGGCGAAAGCCA*ACCC", "(((.*.(((....))).*.)))"),
    "multiloop": ("GGGA*AGGCGAAAGCCGGCGAAAGCCCCC", "(((.*.(((....)))(((....))))))"),
    "exterior": ("GGCGAAAGCCA*A", "(((....))).*."),
    "H-type loop 1": ("GGCA*AGCGGCCAAAACGC", "(((.*.[[[)))....]]]"),
    "H-type loop 2": ("GGCAAGCGA*AGCCAAAACGC", "(((..[[[.*.)))....]]]"),
    "H-type loop 3": ("GGCAAGCGGCCA*ACGC", "(((..[[[))).*.]]]"),
    "band loop": ("GGA*ACCAAGCGGGCCAAAACGC", "((.*.((..[[[))))....]]]"),
    "kissing hairpin": ("GGCAGCGAGCCA*AGACACGCAGUC", "(((.[[[.))).*.(((.]]].)))"),
    "multiloop around a pseudoknot": ("GGGA*AGGCAAGCGGCCAAAACGCCCC", "(((.*.(((..[[[)))....]]])))"),
    "multiloop in a band": (
        "GGA*AGGCGAAAGCCCCAAGCGGGCCAAAACGC",
        "((.*.(((....)))((..[[[))))....]]]",
    ),
}


@pytest.mark.parametrize("repeat_unit", ["A", "C", "G", "U", "N", "CA"])
@pytest.mark.parametrize("loop_kind", LOOP_TEMPLATES)
def test_loop_energy_is_non_decreasing_in_loop_length(loop_kind, repeat_unit):
    sequence, structure = LOOP_TEMPLATES[loop_kind]
    records = [
        (
            sequence.replace("*", repeat_unit * (length // len(repeat_unit))),
            structure.replace("*", "." * length),
        )
        for length in (*range(8, 40, 2), 60, 100, 400)
    ]
    energies = [result.energy for result in rna.energy(records)]
    assert None not in energies
    assert energies == sorted(energies)


@pytest.mark.parametrize("sequence", ["AAAAAUAAAAAU" + "A" * 70, "AAUAAAU" + "CA" * 35])
def test_lone_pairs_in_a_low_complexity_sequence_are_unfavourable(sequence):
    assert rna.fold(sequence).pairs == []


def generate_hairpin(seed):
    rng = random.Random(seed)
    stem = "".join(rng.choices("GGCCAU", k=rng.randint(7, 10)))
    loop = "".join(rng.choices("ACGU", k=rng.randint(4, 7)))
    return stem + loop + stem[::-1].translate(str.maketrans("ACGU", "UGCA"))


def count_pseudoknots_with_tail(sequences, repeat_unit):
    tail = repeat_unit * (70 // len(repeat_unit))
    return sum(bool(result.crossing_pairs) for result in rna.fold([x + tail for x in sequences]))


@pytest.mark.parametrize("repeat_unit", ["A", "U", "CA"])
def test_tail_rarely_adds_a_pseudoknot_to_a_hairpin(repeat_unit):
    assert count_pseudoknots_with_tail(map(generate_hairpin, range(20)), repeat_unit) <= 2


@pytest.mark.parametrize("repeat_unit", ["A", "U", "CA"])
def test_tail_rarely_adds_a_pseudoknot_to_a_nested_pdb_structure(data, repeat_unit):
    sequences = [record.sequence for record in rna.read(data / "rna" / "pdb_nested.dbn")]
    assert count_pseudoknots_with_tail(sequences, repeat_unit) <= len(sequences) / 10
