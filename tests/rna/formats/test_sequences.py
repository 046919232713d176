import pytest

from strandwise.errors import InputError
from strandwise.rna.formats.sequences import read_encoded_records


@pytest.mark.parametrize(
    "text",
    [
        ">a sequence,structure\n; a comment (x)\n  1 GGGAA\n  6 ACCC\n",
        "@a\nGGGAAACCC\n+\n(((...)))\n",
        ">a\nGGGAA\nACCC\n(((..\n.))) (-1.2)\n.((...)). (-0.1)\n",
        ">a\nGGGAAACCC\nxx.......\n",
        "# STOCKHOLM 1.0\na GGG-AAACCC\n//\n",
        "name,sequence,structure\na,GGGAAACCC,(((...)))\n",
    ],
)
def test_each_format_gives_the_sequence_once(write_file, text):
    ((_, record, codes),) = read_encoded_records(write_file(text))
    assert (record.name, record.sequence, len(codes)) == ("a", "GGGAAACCC", 9)


def test_masked_line_of_a_wrapped_sequence_is_not_a_constraint(write_file):
    ((_, record, _),) = read_encoded_records(write_file(">a\nGGGA\nxxxx\nACCC\n"))
    assert record.sequence == "GGGAxxxxACCC"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (">a\nGGGAA\nAC..C\n", "gaps"),
        (">a\nGGGAAACCC\n(((...))\n", "line 3: the structure or constraint has 8"),
        ("LOCUS       X 9 bp\nKEYWORDS    .\nORIGIN\n        1 gggaaaccc\n//\n", "GenBank"),
    ],
)
def test_other_content_is_rejected_with_its_cause(write_file, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        list(read_encoded_records(write_file(text)))
