from dataclasses import replace

import pytest

from strandwise import rna
from strandwise.errors import InputError

HAIRPIN = rna.Structure("hairpin", "GGGAAACCC", "(((...)))")
OPEN_CHAIN = replace(HAIRPIN, structure="." * 9)
PSEUDOKNOT = rna.Structure("pseudoknot", "GGAGGAACCAACC", "((.[[..))..]]")


def test_references_with_one_name_are_matched_in_rotation():
    results = rna.compare([HAIRPIN, OPEN_CHAIN, HAIRPIN, HAIRPIN], [HAIRPIN, OPEN_CHAIN])
    assert [result.f1 for result in results] == [1, 1, 1, 0]


def test_reference_without_a_prediction_scores_zero(caplog):
    _, missing = rna.compare([replace(HAIRPIN, name="renamed")], [PSEUDOKNOT, HAIRPIN])
    assert missing == rna.Comparison("pseudoknot", 0, 0, 0, 0, 0, 0)
    assert "pseudoknot has no prediction" in caplog.text
    assert rna.compare(HAIRPIN, [PSEUDOKNOT, HAIRPIN]).f1 == 1


def test_one_prediction_is_compared_with_each_alternative_reference():
    alternative = replace(HAIRPIN, structure="(.......)")
    assert [result.f1 for result in rna.compare([HAIRPIN], [HAIRPIN, alternative])] == [1, 0.5]


def test_sequence_mismatch_names_its_position():
    with pytest.raises(InputError, match="at position 5"):
        rna.compare(replace(HAIRPIN, sequence="GGGAUACCC"), HAIRPIN)
