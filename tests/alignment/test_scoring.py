import random

import numpy as np
import pytest

from strandwise import pair
from strandwise.alignment.scoring import ScoringDefaults, ScoringOptions
from strandwise.alignment.substitution_matrices import read_matrix
from strandwise.errors import InputError
from strandwise.seq import DNA, PROTEIN

MATRIX_TEXT = (
    "# a comment\n   A  C  G  T\nA  5 -4 -1 -4\nC -4  5 -4 -1\nG -1 -4  5 -4\nT -4 -1 -4  5\n"
)


@pytest.fixture
def write_matrix(tmp_path):
    def write(text):
        (tmp_path / "my matrix").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "my matrix"

    return write


def get_score(scoring, a, b):
    return scoring.matrix[
        scoring.alphabet.encoding_table[ord(a)], scoring.alphabet.encoding_table[ord(b)]
    ]


def test_defaults_and_signs():
    scoring = ScoringOptions(mismatch=-5, gap_open=-9).resolve(DNA, ScoringDefaults(2, 4, 6, 2))
    assert [get_score(scoring, *letters) for letters in ("aA", "AC", "UT", "NN", "RA")] == [
        2,
        -5,
        2,
        -1,
        -1,
    ]
    assert (scoring.gap_open, scoring.gap_extend) == (9, 2)
    protein = ScoringOptions().resolve(PROTEIN)
    assert (get_score(protein, "W", "W"), protein.gap_open, protein.gap_extend) == (11, 12, 1)
    assert get_score(protein, "U", "W") == get_score(protein, "X", "W")


def test_a_nucleotide_matrix_scores_each_iupac_code_on_both_strands():
    assert pair.align("AAAARAAAA", "TTTTCTTTT", matrix="nuc.4.4").score == 8 * 5 + 1


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + MATRIX_TEXT.replace("\n", "\r\n\r\n"),
        MATRIX_TEXT.replace("  ", "\t").rstrip(),
        MATRIX_TEXT.lower().replace("t", "u"),
        MATRIX_TEXT.replace("5", "+5.0"),
        "A C G T\n5 -4 -1 -4\n-4 5 -4 -1\n-1 -4 5 -4\n-4 -1 -4 5\n",
        "T G C A\nA -4 -1 -4 5\nC -1 -4 5 -4\nG -4 5 -4 -1\nT 5 -4 -1 -4\n",
    ],
)
def test_matrix_file_variants_give_the_same_scores(write_matrix, text):
    clean = ScoringOptions(matrix=write_matrix(MATRIX_TEXT)).resolve()
    scoring = ScoringOptions(matrix=write_matrix(text)).resolve()
    assert scoring.alphabet.is_nucleic
    assert np.array_equal(scoring.matrix, clean.matrix)


def test_a_matrix_over_digits_and_the_comment_sign(write_matrix):
    path = write_matrix("0 1 #\n0 2 -3 -3\n1 -3 2 -3\n# -3 -3 4\n")
    assert pair.align("01#10", "001#100", matrix=path).score == 12


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("C -4  5 -4 -1", "C -4  5 -4", "line 4: the row has 3 scores"),
        ("G -1", "G x", "line 5: 'x' is not a number"),
        ("G -1", "G 1.5", "line 5: the score 1.5 must be an integer"),
        ("G -1", "G nan", "line 5: the score nan"),
        ("G -1", "G 99999", "line 5: .* at most 10,000"),
        ("G -1", "C -1", "line 5: row 'C' is a duplicate"),
        ("T -4 -1 -4  5\n", "", "line 5: the file ends with no row for 'T'"),
        ("A  C  G", "A  A  G", "line 2: column 'A' occurs twice"),
        ("   A  C  G  T", "Ala Cys", "line 2: 'Ala' is not one letter"),
        (MATRIX_TEXT, "", "line 1: the file contains no matrix"),
    ],
)
def test_a_malformed_matrix_names_its_line(write_matrix, old, new, message):
    with pytest.raises(InputError, match=f"my matrix, {message}"):
        read_matrix(write_matrix(MATRIX_TEXT.replace(old, new)))


def test_a_damaged_matrix_is_read_or_refused(write_matrix):
    rng, refused = random.Random(0), 0
    for _ in range(500):
        text = bytearray(MATRIX_TEXT.encode())
        for _ in range(rng.randint(1, 3)):
            offset = rng.randrange(len(text))
            text[offset : offset + rng.randint(0, 3)] = rng.choices(
                b"ACg-5e. \n#\0\xff", k=rng.randint(0, 2)
            )
        try:
            scoring = ScoringOptions(matrix=write_matrix(bytes(text))).resolve()
            assert scoring.matrix.shape == (scoring.alphabet.size,) * 2
        except InputError:
            refused += 1
    assert 100 < refused < 500


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"matrix": "BLOSUM63"}, "no such matrix"),
        ({"matrix": "BENNER74"}, "fractional"),
        ({"matrix": "PAM250", "match": 1}, "not both"),
        ({"matrix": "NUC.4.4", "alphabet": "protein"}, "no scores for 'E'"),
        ({"match": 0}, "at least 1"),
        ({"match": 1.5}, "an integer"),
        ({"gap_extend": 0}, "at least 1"),
        ({"gap_open": 10**7}, "at most 1,000,000"),
        ({"alphabet": "protein", "strand": "both"}, "two strands"),
        ({"mode": "glocal"}, "local, semiglobal, global or overlap"),
    ],
)
def test_bad_options(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        pair.align("ACGT", "ACGT", **options)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((6, 2), (25, 1), (6, 2, (25, 1))),
        ((25, 1), (-6, -2), (6, 2, (25, 1))),
        ((6, 2), (25, 2), (6, 2, None)),
        ((6, 2), (6, 1), (6, 1, None)),
    ],
)
def test_two_piece_gap_costs_are_normalized(first, second, expected):
    names = "gap_open", "gap_extend", "gap_open2", "gap_extend2"
    scoring = ScoringOptions(**dict(zip(names, first + second, strict=True))).resolve()
    assert (scoring.gap_open, scoring.gap_extend, scoring.long_gap) == expected
    for length in (1, 19, 20, 21, 500):
        costs = [abs(gap_open + (length - 1) * extend) for gap_open, extend in (first, second)]
        assert scoring.compute_gap_cost(length) == min(costs)
