import itertools
from pathlib import Path

import numpy as np
import pytest
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from support.local_cluster import LocalCluster

from strandwise import rna
from strandwise.errors import InputError

EXAMPLES = Path(__file__).parents[3] / "examples" / "rna"
PSEUDOKNOT = "GGCGCAGUGGGCUAGCGCCACUCAAAAGGCCCAU"
for_each_model = pytest.mark.parametrize("model", ["default", "pknots"])


@for_each_model
def test_known_pseudoknots_are_found(model):
    structures = rna.fold(EXAMPLES / "pseudoknots.fa", model=model)
    for comparison in rna.compare(structures, EXAMPLES / "pseudoknots.dbn"):
        assert comparison.crossing_f1 > 0.7


@for_each_model
@pytest.mark.parametrize("sequence", ["", "A", "GC", "GAC", "ACGU", "A" * 40, "N" * 40])
def test_sequence_that_cannot_pair_gives_the_open_chain(model, sequence):
    result = rna.fold(sequence, model=model)
    assert (result.structure, str(result.energy)) == ("." * len(sequence), "0.0")


@for_each_model
def test_sequence_is_returned_as_typed_and_ambiguity_codes_stay_unpaired(model):
    result = rna.fold("ggRggcAAAnGCCYct", model=model)
    assert (result.sequence, result.partners[[2, 13]].tolist()) == ("ggRggcAAAnGCCYct", [-1, -1])
    dna = PSEUDOKNOT.lower().replace("u", "t")
    assert rna.fold(dna, model=model).pairs == rna.fold(PSEUDOKNOT, model=model).pairs


def test_records_strings_and_tuples_are_accepted():
    assert rna.fold(SeqRecord(Seq(PSEUDOKNOT), "x", description="")).name == "x"
    table = rna.fold([PSEUDOKNOT, ("y", "GGGGAAAACCCC")]).to_dataframe()
    assert (list(table.name), table.structure[1]) == (["seq1", "y"], "((((....))))")


@for_each_model
def test_constraints_are_satisfied(model):
    unconstrained = rna.fold(PSEUDOKNOT, model=model)
    assert rna.fold(PSEUDOKNOT, model=model, constraint=unconstrained.structure) == unconstrained
    constraint = "xx...........|<.........|....>...."
    partners = rna.fold(PSEUDOKNOT, model=model, constraint=constraint).partners
    assert (partners[:2] == -1).all()
    assert partners[13] >= 0 and partners[14] > 14 and partners[24] >= 0 and 0 <= partners[29] < 29
    forced = rna.fold("GAAAAAC", model=model, constraint="(.....)")
    assert forced.structure == "(.....)" and forced.energy > 0


@pytest.mark.parametrize(
    ("constraint", "options", "expected_message"),
    [
        ("((..........", {}, r"'\(' at position 2 has no closing"),
        (".....)......", {}, "position 6 has no opening"),
        ("....?.......", {}, "position 5 is not"),
        ("....", {}, "position 5 is in only one"),
        ("(....)......", {}, "positions 1 and 6 are G and A"),
        ("([......)..]", {"knots": False}, "pseudoknot at position 1"),
        ("x....|......", {}, "cannot be met at position 6"),
        ("|.......xxxx", {}, "cannot be met at position 12"),
    ],
)
def test_invalid_constraint_names_the_position(constraint, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        rna.fold("GGGGAAAACCCC", constraint=constraint, **options)


@for_each_model
def test_each_records_probing_data_select_its_hairpin(model):
    sequence = "GGAGCGAAAAGCUCCAAAAAGGAGC"
    shape = {"a": [2] * 5 + [0] * 20, "b": [0] * 20 + [2] * 5, "c": None}
    a, b, c = rna.fold([(name, sequence) for name in shape], model=model, shape=shape)
    assert (a.partners[12], b.partners[12]) == (22, 2)
    assert c.energy == rna.fold(sequence, model=model).energy
    assert list(rna.energy([a, b, c], model=model, shape=shape)) == [a, b, c]
    with pytest.raises(InputError, match="shape has no key 'd'"):
        list(rna.fold([("d", sequence)], model=model, shape=shape))


@pytest.mark.parametrize("shape", [[], [0.1, "high"], [[0.1] * 4], [0.1, np.inf, 0, 0], [0.1]])
def test_invalid_reactivity_list_is_rejected(shape):
    with pytest.raises(InputError, match="shape"):
        rna.fold("ACGU", shape=shape)


def test_region_keeps_the_numbering_of_its_record():
    genome, shape = "A" * 100 + PSEUDOKNOT + "A" * 50, np.random.default_rng(0).random(184)
    region = rna.fold(genome, region="100-134", shape=shape)
    expected = rna.fold(PSEUDOKNOT, shape=shape[100:134])
    assert (region.start, region.structure) == (100, expected.structure)
    assert region.energy == expected.energy
    assert rna.energy(region, shape=shape) == rna.energy(region, shape=shape[100:134]) == region
    with pytest.raises(InputError, match="the record has 184 bases"):
        rna.fold(genome, region=(100, 200))
    with pytest.raises(InputError, match="the length of the region"):
        rna.fold(genome, region=(100, 134), shape=shape[100:134])


@for_each_model
def test_gain_is_the_energy_below_the_nested_fold(model):
    result, nested = (rna.fold(PSEUDOKNOT, model=model, knots=knots) for knots in (True, False))
    assert result.gain == pytest.approx(nested.energy - result.energy) and result.gain > 0
    assert nested.gain == rna.fold("GGGGAAAACCCC", model=model).gain == 0
    assert rna.fold(PSEUDOKNOT, model=model, constraint=result.structure).gain is None


def test_record_over_a_dask_workers_memory_limit_is_skipped(tmp_path):
    with LocalCluster(tmp_path) as cluster:
        cluster.add_worker(memory_limit="1GB")
        records = [("a", PSEUDOKNOT), ("long", "GCAU" * 70), ("b", PSEUDOKNOT)]
        results = rna.fold(records, max_knot_span=280, cluster=cluster.client)
        assert [result.name for result in results] == ["a", "b"]
    assert "record long: it needs" in str(results.skipped[0])


def test_suboptimal_structures_are_ranked_and_rescore_to_their_energies():
    structures = list(rna.fold(PSEUDOKNOT, suboptimal=4, min_distance=5))
    assert structures[0] == rna.fold(PSEUDOKNOT) and list(rna.energy(structures)) == structures
    assert [structure.rank for structure in structures] == [1, 2, 3, 4]
    nested_energy = rna.fold(PSEUDOKNOT, knots=False).energy
    assert [x.energy + x.gain for x in structures] == pytest.approx([nested_energy] * 4)
    for a, b in itertools.combinations(structures, 2):
        assert a.energy <= b.energy and len({*a.pairs} ^ {*b.pairs}) >= 5


def test_energy_range_alone_lists_every_structure_in_it(caplog):
    best = list(rna.fold(PSEUDOKNOT, suboptimal=200, min_distance=0))
    expected = {x.structure for x in best if x.energy <= best[0].energy + 2}
    assert {x.structure for x in rna.fold(PSEUDOKNOT, energy_range=2, min_distance=0)} == expected
    assert len(list(rna.fold(PSEUDOKNOT, energy_range=1e9, min_distance=0))) == 1000
    assert "only the best 1000" in caplog.text


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"suboptimal": 10**9}, "from 1 to 1,000"),
        ({"suboptimal": 2, "model": "pknots"}, "default model"),
        ({"min_distance": 3}, "only with suboptimal"),
        ({"suboptimal": 2, "constraint": "x....|......"}, "cannot be met at position 6"),
    ],
)
def test_invalid_suboptimal_options_are_rejected(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        list(rna.fold(["GGGGAAAACCCC"], **options))
