import io

import numpy as np
import pyhmmer
import pytest
from reference.hmm_simulation import join_residues, simulate_family

from strandwise import hmm
from strandwise.errors import InputError
from strandwise.hmm.algorithms.alignment_conversion import convert_alignment
from strandwise.hmm.algorithms.sequence_weights import (
    compute_maximum_entropy_weights,
    compute_position_based_weights,
)
from strandwise.hmm.formats.hmmer3 import format_model
from strandwise.hmm.kernels.alignment_counts import count_transitions
from strandwise.seq import DNA, PROTEIN
from strandwise.seq.alignments import read_alignments

ANNOTATED = """# STOCKHOLM 1.0
#=GF ID first
#=GF AC PF99999.1
#=GF DE A family with
#=GF DE two lines
#=GF GA 21.5 20.0;
#=GF TC 22.0 21.0;
a            MKW..LFDG
b            MRWeeLF-G
c            MKW..IFDG
#=GC SS_cons HHH..EEEC
#=GC RF      ab.cdefgh

a            HCYQPERT
b            HCYNPERS
c            HCFQPDRT
#=GC SS_cons CCHHHHHH
#=GC RF      ijklmnop
//
"""
UNNAMED_DNA = "# STOCKHOLM 1.0\nx ACGTACGGTCA\ny ACGTAC-GTCA\n//\n"


def test_each_alignment_gets_a_model_with_its_annotation(cli, tmp_path):
    (tmp_path / "seeds.sto").write_text(ANNOTATED + UNNAMED_DNA)
    assert cli("hmm", "build", tmp_path / "seeds.sto", "-o", tmp_path / "out.hmm").status == 0
    first, second = (
        pyhmmer.plan7.HMMFile(tmp_path / "out.hmm").read(),
        list(hmm.read_models(tmp_path / "out.hmm"))[1],
    )
    first.validate(1e-3)
    assert (first.name, first.accession, first.description) == (
        "first",
        "PF99999.1",
        "A family with two lines",
    )
    assert (first.cutoffs.gathering, first.cutoffs.trusted) == ((21.5, 20), (22, 21))
    assert (first.reference, first.consensus_structure) == ("ab.efghijklmnop", "HHHEEECCCHHHHHH")
    assert (second.name, second.alphabet, len(second), second.sequences) == ("seeds_2", DNA, 11, 2)


def test_hand_takes_match_columns_from_annotation(tmp_path):
    (tmp_path / "a.sto").write_text(ANNOTATED)
    assert next(hmm.build(tmp_path / "a.sto", hand=True)).annotations["RF"] == "abcdefghijklmnop"
    for rows in (["MkWC-F", "M.W--F", "M.W--F"], ["MkWC-F", "MW--F", "MW--F"]):
        assert len(next(hmm.build(rows, hand=True, alphabet="protein"))) == 5
        assert len(next(hmm.build(rows, alphabet="protein"))) == 3


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        (ANNOTATED * 2, {"name": "x"}, "one alignment"),
        (ANNOTATED.replace("21.5", "high"), {}, "alignment first: '#=GF GA' needs"),
        (ANNOTATED.replace("ijk", "i"), {}, "'#=GC RF' has 15 columns"),
        (">a\nMKWLF\n>b\nMKWL\n", {}, "must be aligned"),
        (">a\nmkwlf\n>b\nmkwlf\n", {"hand": True}, "--hand needs"),
        ("# STOCKHOLM 1.0\n//\n", {}, "no aligned residues"),
        ("", {}, "no aligned residues"),
    ],
)
def test_invalid_input_is_named(tmp_path, text, options, expected_message):
    (tmp_path / "a.sto").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        list(hmm.build(tmp_path / "a.sto", **options))


def test_match_columns_equal_hmmbuilds_with_fragments(members, model):
    rng, alphabet = np.random.default_rng(0), pyhmmer.easel.Alphabet.amino()
    fragments = [(name + "f", text[rng.integers(35) :][:14]) for name, text in members * 2]
    records = [(str(index), text) for index, (_, text) in enumerate(members[:20] + fragments)]
    text = b"".join(hmm.align(model, records).iter_chunks("fasta"))
    msa = pyhmmer.easel.MSAFile(io.BytesIO(text), "afa", digital=True, alphabet=alphabet).read()
    msa.name = "family"
    peer = pyhmmer.plan7.Builder(alphabet).build_msa(msa, pyhmmer.plan7.Background(alphabet))[0]
    assert abs(len(next(hmm.build(text.decode().split()[1::2]))) - peer.M) <= 1


def test_transition_counts():
    rows = ["MKWAALFD", "MK-..-FD", "--W..LFD", "---..--D"]
    sequences, nodes, *_ = convert_alignment(
        next(read_alignments([row.replace("AA", "aa") for row in rows])), PROTEIN, hand=True
    )
    counts = np.zeros((7, 7))
    count_transitions(
        nodes, np.append(sequences.starts, len(nodes)), np.array([1.0, 10, 100, 1000]), counts
    )
    assert counts.tolist() == [
        [11, 0, 100, 0, 0, 0, 0],
        [11, 0, 0, 0, 0, 0, 100],
        [1, 0, 10, 0, 0, 100, 0],
        [100, 1, 0, 1, 1, 0, 10],
        [101, 0, 0, 0, 0, 10, 0],
        [111, 0, 0, 0, 0, 0, 0],
        [111, 0, 0, 0, 0, 0, 0],
    ]


def test_position_based_weights_equal_the_published_example():
    """Table 1 of Henikoff and Henikoff (1994)."""
    rows = np.array(
        [list(map(PROTEIN.symbols.index, row)) for row in ("GYVGS", "GFDGF", "GYDGF", "GYQGG")],
        np.uint8,
    )
    assert compute_position_based_weights(rows, PROTEIN) == pytest.approx(
        [0.267, 0.267, 0.2, 0.267], abs=1e-3
    )


def test_near_copies_share_about_one_weight():
    rng = np.random.default_rng(0)
    rows = rng.integers(20, size=(120, 200), dtype=np.uint8)
    rows[20:] = np.where(rng.random((100, 200)) < 0.03, rows[20:], rows[20])
    assert compute_maximum_entropy_weights(rows, PROTEIN)[20:].sum() < 2.5 / 21


@pytest.mark.parametrize(
    ("alphabet", "target", "expected"),
    [(PROTEIN, None, 0.57), (PROTEIN, 0.9, 0.9), (DNA, None, 0.62)],
)
def test_relative_entropy_reaches_its_target(alphabet, target, expected):
    sequences = map(join_residues, simulate_family(1, 30, 150, alphabet, 0.15))
    training = hmm.train(sequences, hmm.TrainingOptions(relative_entropy=target, cycles=10))
    built = next(hmm.build([row.aligned for row in training.alignment], relative_entropy=target))
    for result in (training.model, built):
        assert result.information.mean() == pytest.approx(expected, abs=0.02)


def test_training_without_cycles_equals_build(members, model):
    rows = [row.aligned for row in hmm.align(model, members[:25])]
    converted = hmm.train(rows, hmm.TrainingOptions(cycles=0), init=rows).model
    assert converted.emissions == pytest.approx(next(hmm.build(rows)).emissions)


@pytest.mark.parametrize("name", ["fn3", "Pkinase", "globins4", "MADE1"])
def test_published_seeds_give_models_like_hmmbuilds(data, name):
    with pyhmmer.easel.MSAFile(
        path := data / "hmm" / "seeds" / f"{name}.sto", digital=True
    ) as file:
        msa = file.read()
    msa.name = msa.name or name
    peer = pyhmmer.plan7.Builder(msa.alphabet).build_msa(
        msa, pyhmmer.plan7.Background(msa.alphabet)
    )[0]
    actual = pyhmmer.plan7.HMMFile(io.BytesIO(format_model(next(hmm.build(path))).encode())).read()
    assert (actual.name, actual.accession, actual.cutoffs.gathering1) == (
        peer.name,
        peer.accession,
        peer.cutoffs.gathering1,
    )
    assert abs(actual.M - peer.M) <= 1
