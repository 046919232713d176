import csv
import json
import shutil
import subprocess

import numpy as np
import pytest
from pyhmmer import easel

from strandwise import rna
from strandwise.errors import InputError
from strandwise.rna.model.pair_table import list_pairs, parse_dot_bracket

STRUCTURE = "..((((((..[[[[[[.))))))....(((((....)))))...]]]]]].."
PAIRS = list_pairs(parse_dot_bracket(STRUCTURE))


def simulate_family(row_count=20):
    """Return rows in which the pairs of STRUCTURE covary, and the loops are mostly A."""
    rng = np.random.default_rng(0)
    rows = rng.choice([*"AAAAACU"], (row_count, len(STRUCTURE)))
    for row in rows:
        for i, j in PAIRS:
            row[i], row[j] = rng.choice(["GC", "CG", "AU", "UA"])
    return list(map("".join, rows))


ROWS = simulate_family()


def predict(rows, **options):
    (result,) = rna.consensus(rows, **options)
    return result


def write_fasta(path, rows):
    path.write_text("".join(f">row{index} a homolog\n{row}\n" for index, row in enumerate(rows)))
    return path


def test_covarying_pseudoknot_is_found_with_its_support():
    result = predict(ROWS)
    assert result.pairs == [(pair.i, pair.j) for pair in result.support] == PAIRS
    for pair in result.support:
        assert (pair.pairing_rows, pair.pairing_fraction) == (len(ROWS), pytest.approx(1))
        assert pair.probability > 0.5
        assert 1 < pair.covariation <= 1.5


def test_no_knots_gives_a_nested_structure():
    result = predict(ROWS, knots=False)
    assert (result.crossing_pairs, result.max_knot_span) == ([], 0)
    assert len(set(result.pairs) & set(PAIRS)) == 11


@pytest.mark.parametrize(
    "rows",
    [
        ROWS[::-1],
        ROWS + ROWS[:3] * 9,
        [*ROWS, "-" * len(STRUCTURE)],
        [row.lower().replace("u", "t") for row in ROWS],
    ],
)
def test_equivalent_alignments_give_the_same_support(rows):
    assert predict(rows).support == predict(ROWS).support


@pytest.mark.parametrize("gap", "-._~")
def test_gap_columns_and_ambiguous_bases_keep_the_structure(gap):
    rows = [row[:5] + gap * 3 + row[5:] for row in [*ROWS[1:], "NR" + ROWS[0][2:]]]
    structure = predict(ROWS).structure
    assert predict(rows).structure == structure[:5] + "..." + structure[5:]


def test_one_row_gives_its_fold():
    sequence = "GGCGCAGUGGGCUAGCGCCACUCAAAAGGCCCAU"
    result = predict(["--" + sequence] * 2)
    assert result.structure == ".." + rna.fold(sequence).structure
    assert min(pair.probability for pair in result.support) > 0.1


@pytest.mark.parametrize(
    "rows", [["A", "C"], ["AAAAAAAA", "AAAACAAA"], ["NNNNNN", "NNNNN-"], list(np.eye(5))]
)
def test_alignments_that_cannot_pair_are_unpaired(rows):
    rows = [row if isinstance(row, str) else "".join("-G"[int(x)] for x in row) for row in rows]
    assert predict(rows).structure == "." * len(rows[0])


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        (["AC-GU", "ACGGU", "ACGU", "A"], "record seq3 has 4 columns but seq1 has 5; all rows"),
        (["ACGU", "ACG"], "hmm train"),
        (["--", "--"], "no bases"),
        (["MKEL", "MKQL"], "protein"),
    ],
)
def test_invalid_alignments_name_the_cause(rows, expected_message):
    with pytest.raises(InputError, match=expected_message):
        predict(rows)


def test_command_writes_support_and_a_plot(cli, tmp_path):
    path = write_fasta(tmp_path / "family.afa", ROWS)
    support, plot = tmp_path / "support.tsv", tmp_path / "plot.svg"
    result = cli("rna", "consensus", path, "--format", "json", "--support", support, "--plot", plot)
    (record,) = json.loads(result.out)
    table = list(csv.DictReader(support.read_text().splitlines(), delimiter="\t"))
    assert (record["name"], record["row_count"]) == ("family", len(ROWS))
    assert [(x["i"], x["j"]) for x in record["support"]] == PAIRS
    assert [(int(x["i"]), int(x["j"])) for x in table] == PAIRS
    assert "conservation" in plot.read_text()


@pytest.mark.parametrize("extension", ["dbn", "tsv", "ct", "bpseq", "json", "sto"])
def test_every_format_reads_back(tmp_path, extension):
    rna.write(rna.consensus(ROWS), path := tmp_path / f"out.{extension}")
    assert next(rna.read(path)).pairs == PAIRS


def test_stockholm_output_is_valid_and_its_structure_is_ignored_as_input(cli, tmp_path):
    path = tmp_path / "out.sto"
    cli("rna", "consensus", write_fasta(tmp_path / "family.fa", ROWS), "-o", path)
    with easel.MSAFile(path) as reader:
        assert list(reader.read().alignment) == ROWS
    if shutil.which("cmbuild"):
        subprocess.run(["cmbuild", tmp_path / "out.cm", path], check=True, capture_output=True)
    text = path.read_text().replace("#=GS", "#=GF RN [1]\n#=GF RM 1\n#=GF RN [2]\n#=GS", 1)
    path.write_text(2 * text.replace("(", ".").replace(")", "."))
    assert cli("rna", "consensus", path, "--format", "stockholm").out == 2 * text
