"""`--model pknots`, against a reference implementation and the output of PKNOTS itself."""

import csv
import itertools
import math
from pathlib import Path

import pytest
from reference import rna_pknots
from support.rna_folding import (
    build_cheap_pseudoknot_model,
    compute_finite_cells,
    generate_sequence,
)

from strandwise import rna
from strandwise.rna.model.registry import load_model

MATRIX_NAMES = ["w", "b", "v", "W", "V", "Z", "Y"]


def read_rows(path):
    lines = (line for line in path.read_text().splitlines() if not line.startswith("#"))
    return list(csv.DictReader(lines, delimiter="\t"))


def assert_scores_equal(rows, score_column, knots):
    """Check each optimum against PKNOTS, and that it is the energy of the reported pairs."""
    folds = list(rna.fold([row["sequence"] for row in rows], model="pknots", knots=knots))
    expected = [min(0, -int(row[score_column]) / 1000) for row in rows]
    assert [result.energy for result in folds] == expected
    assert list(rna.energy(folds, model="pknots", knots=knots)) == folds
    return folds


@pytest.mark.parametrize(
    ("build_model", "sequence"),
    [
        (load_model, "GGCGAAAGCGCAUUCGCCGAGC"),
        (build_cheap_pseudoknot_model, generate_sequence(1, 23, "GGCCAU")),
        (build_cheap_pseudoknot_model, generate_sequence(2, 22, "GCU")),
    ],
)
def test_every_cell_equals_the_reference(build_model, sequence):
    model = build_model("pknots")
    reference = rna_pknots.build_matrices(sequence, model.text)
    for name, cells in compute_finite_cells(model, sequence, MATRIX_NAMES).items():
        axis_count = 4 if name.isupper() else 2
        domain = itertools.combinations_with_replacement(range(len(sequence)), axis_count)
        scores = ((indices, reference[name](*indices)) for indices in domain)
        assert cells == {indices: score for indices, score in scores if score > -math.inf}, name


@pytest.mark.parametrize(("left_size", "right_size"), [(20, 15), (45, 32), (0, 40)])
def test_long_interior_loops_equal_the_reference(left_size, right_size):
    model = load_model("pknots")
    sequence = "GCGCGCC" + "A" * left_size + "GGCCGGAAAACCGGCC" + "A" * right_size + "GGCGCGC"
    reference = rna_pknots.build_matrices(sequence, model.text, allow_pseudoknots=False)["w"]
    folded = rna.fold(sequence, model=model, knots=False)
    assert (0, len(sequence) - 1) in folded.pairs
    assert folded.energy == -reference(0, len(sequence) - 1) / 1000


@pytest.mark.parametrize(("pseudoknots", "row_count"), [("yes", 28), ("no", 32)])
def test_scores_equal_pknots(pseudoknots, row_count):
    rows = read_rows(Path(__file__).with_name("pknots_scores.tsv"))
    rows = [row for row in rows if row["pseudoknots"] == pseudoknots]
    folds = assert_scores_equal(rows, "score", pseudoknots == "yes")
    assert len(folds) == row_count
    assert any(result.crossing_pairs for result in folds) == (pseudoknots == "yes")


@pytest.mark.parametrize(("flags", "row_count"), [("-k", 290), ("none", 421)])
def test_scores_equal_pknots_on_the_reference_data(data, flags, row_count):
    rows = [row for row in read_rows(data / "rna/golden-pknots.tsv") if row["flags"] == flags]
    assert len(assert_scores_equal(rows, "raw_score", flags == "-k")) == row_count


def test_matrix_sums_equal_pknots_on_the_reference_data(data):
    rows = [row for row in read_rows(data / "rna/golden-matrix-sums.tsv") if row["flags"] == "-k"]
    assert len(rows) == 26
    for row in rows:
        cells = compute_finite_cells(load_model("pknots"), row["sequence"], MATRIX_NAMES)
        assert {name: str(sum(cells[name].values())) for name in cells}.items() <= row.items()
