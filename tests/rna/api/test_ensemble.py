import json
import math
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.local_cluster import LocalCluster

from strandwise import rna
from strandwise.errors import InputError, TooLargeError

PSEUDOKNOTS = Path(__file__).parents[3] / "examples" / "rna" / "pseudoknots.fa"
PSEUDOKNOT = "GGCGCAGUGGGCUAGCGCCACUCAAAAGGCCCAU"


@pytest.mark.parametrize("shape", [None, [0.1, 0.9] * 17])
def test_fields_agree_with_each_other_and_with_fold(shape):
    result = rna.ensemble(PSEUDOKNOT, shape=shape, min_probability=0)
    assert result.crossing_pairs and result.knot_probability > 0.5
    assert result.energy == rna.energy(result, shape=shape).energy
    assert result.ensemble_energy < rna.fold(PSEUDOKNOT, shape=shape).energy <= result.energy
    probabilities = {(i, j): p for i, j, p in result.probabilities}
    for position, partner in enumerate(result.partners.tolist()):
        unpaired = 1 - sum(p for pair, p in probabilities.items() if position in pair)
        expected = unpaired if partner < 0 else probabilities[tuple(sorted((position, partner)))]
        assert result.confidence[position] == pytest.approx(expected, abs=1e-4)


def test_min_probability_filters_only_the_probabilities():
    full, filtered = (rna.ensemble(PSEUDOKNOT, min_probability=x) for x in (0, 0.9))
    assert filtered.probabilities == [entry for entry in full.probabilities if entry[2] >= 0.9]
    assert (filtered.structure, filtered.confidence) == (full.structure, full.confidence)


@pytest.mark.parametrize("sequence", ["", "A", "ACGU", "N" * 30])
def test_sequence_that_cannot_pair_has_only_the_open_chain(sequence):
    result = rna.ensemble(sequence, samples=2)
    assert result.ensemble_energy == pytest.approx(0, abs=1e-6)
    assert (result.energy, result.knot_probability, result.probabilities) == (0, 0, [])
    assert result.samples == [result.structure] * 2 == ["." * len(sequence)] * 2


def test_options_restrict_the_ensemble():
    assert rna.ensemble(PSEUDOKNOT, knots=False).knot_probability == 0
    constrained = rna.ensemble(PSEUDOKNOT, constraint="xxx" + "." * 31)
    assert min(i for i, _, _ in constrained.probabilities) >= 3
    single = rna.ensemble("GGGGAAAACCCC", constraint="((((xxxx))))")
    assert single.ensemble_energy == pytest.approx(single.energy, abs=1e-3)


def test_samples_depend_only_on_the_seed():
    first, second = rna.ensemble([PSEUDOKNOT] * 2, samples=50, seed=3, threads=2)
    assert first.samples == second.samples == rna.ensemble(PSEUDOKNOT, samples=50, seed=3).samples
    assert (
        len(first.samples) == 50 and first.samples != rna.ensemble(PSEUDOKNOT, samples=50).samples
    )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"model": "pknots"}, "ambiguous"),
        ({"samples": -1}, "samples must be"),
        ({"seed": 1.5}, "seed must be"),
        ({"min_probability": math.nan}, "min_probability must be"),
        ({"constraint": "x....|......"}, "cannot be met at position 6"),
    ],
)
def test_invalid_option_is_rejected(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        rna.ensemble("GGGGAAAACCCC", **options)


def test_oversized_record_is_refused_and_the_others_are_computed():
    results = rna.ensemble([PSEUDOKNOT, "ACGU" * 6000, PSEUDOKNOT])
    assert [result.name for result in results] == ["seq1", "seq3"] and len(results.skipped) == 1
    with pytest.raises(TooLargeError, match="omit --samples"):
        rna.ensemble(PSEUDOKNOT, samples=10**12)


def test_json_uses_the_records_numbering_and_reads_back(tmp_path):
    result = rna.ensemble("A" * 10 + PSEUDOKNOT, region=(10, 44), samples=3)
    assert result.probabilities == rna.ensemble(PSEUDOKNOT).probabilities
    rna.write(result, path := tmp_path / "ensemble.json")
    (fields,) = json.loads(path.read_text())
    assert fields["probabilities"] == [[i + 10, j + 10, p] for i, j, p in result.probabilities]
    assert list(rna.read(path)) == [result]


def test_command_writes_each_format_and_a_plot(cli, tmp_path):
    expected = list(rna.ensemble(PSEUDOKNOTS))
    for extension in ("dbn", "tsv", "ct", "bpseq", "sto", "json"):
        assert cli("rna", "ensemble", PSEUDOKNOTS, "-o", tmp_path / f"o.{extension}").status == 0
        structures = rna.read(tmp_path / f"o.{extension}")
        assert [x.pairs for x in structures] == [x.pairs for x in expected]
    assert "\tstart\tensemble_energy\tknot_probability\n" in (tmp_path / "o.tsv").read_text()
    output = cli("rna", "ensemble", PSEUDOKNOTS, "--samples", 4, "--plot", tmp_path / "o.svg").out
    assert [len(fields["samples"]) for fields in json.loads(output)] == [4] * 3
    assert "pair probability" in "".join(ElementTree.parse(tmp_path / "o.svg").getroot().itertext())
    cli("rna", "draw", tmp_path / "o.json", "--style", "radial", "-o", tmp_path / "o.svg")
    assert "confidence" in "".join(ElementTree.parse(tmp_path / "o.svg").getroot().itertext())


def test_dask_worker_gives_the_local_result(tmp_path):
    with LocalCluster(tmp_path) as cluster:
        cluster.add_worker()
        remote = list(rna.ensemble(PSEUDOKNOTS, samples=5, cluster=cluster.client))
    assert remote == list(rna.ensemble(PSEUDOKNOTS, samples=5))
