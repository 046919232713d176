import pytest

from strandwise.errors import InputError
from strandwise.rna.formats.constraints import read_constraints


@pytest.mark.parametrize("text", ["<xx>\n", "<x\nx>\n", ">a\nGGAA\n<xx\n>\n"])
def test_single_constraint_applies_to_every_record(write_file, text):
    assert read_constraints(write_file(text)).get_constraint("any", "ACGU") == "<xx>"


def test_constraints_are_matched_by_name_and_then_by_sequence(write_file):
    text = ">a\nGGAA\nxxxx\n>b more\n|...\n>a\nGGAT\nx...\n>c\nGGAA\n"
    constraints = read_constraints(write_file(text))
    keys = [("a", "GGAA"), ("a", "ggau"), ("b", "GGAA"), ("c", "GGAA")]
    assert [constraints.get_constraint(*key) for key in keys] == ["xxxx", "x...", "|...", None]
    with pytest.raises(InputError, match="no constraint for it"):
        constraints.get_constraint("d", "GGAA")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [(">a\nGGAA\n", "no constraint line"), (">a\nGGAA\nx...\n.x..\n", "line 4: a second")],
)
def test_invalid_constraint_file_is_rejected(write_file, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_constraints(write_file(text))
