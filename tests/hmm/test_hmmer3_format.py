import gzip
import re

import numpy as np
import pyhmmer
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference.hmm_simulation import join_residues, simulate_family

from strandwise import hmm
from strandwise.errors import InputError
from strandwise.hmm.formats.hmmer3 import format_model
from strandwise.seq import DNA, PROTEIN, RNA


def assert_equals_pyhmmer(actual, path):
    with pyhmmer.plan7.HMMFile(path) as file:
        peer = file.read()
    peer.validate(1e-3)
    assert actual.emissions == pytest.approx(np.array(peer.match_emissions)[1:], abs=1e-5)
    assert actual.transitions == pytest.approx(np.array(peer.transition_probabilities), abs=1e-5)
    assert actual.composition == pytest.approx(np.array(peer.composition), abs=0.01)
    assert actual.statistics.forward_tau == pytest.approx(peer.evalue_parameters.f_tau, abs=1e-3)
    return peer


@pytest.mark.parametrize("alphabet", [PROTEIN, DNA, RNA])
def test_hmmer_reads_our_models_and_aligns_with_them(alphabet, tmp_path):
    sequences = list(map(join_residues, simulate_family(0, 20, 40, alphabet, 0.1)))
    model = hmm.train(sequences, name="two words").model
    hmm.write_models(model, tmp_path / "a.hmm")
    peer = assert_equals_pyhmmer(model, tmp_path / "a.hmm")
    assert_equals_pyhmmer(hmm.read_model(tmp_path / "a.hmm"), tmp_path / "a.hmm")
    target = pyhmmer.easel.TextSequence(name="a", sequence=model.consensus.upper())
    aligned = pyhmmer.hmmalign(peer, [target.digitize(peer.alphabet)])
    assert (peer.name, aligned.alignment[0]) == ("two_words", model.consensus.upper())


@pytest.mark.parametrize("name", ["globins4", "fn3", "Pkinase", "LuxC", "RRM_1", "MADE1"])
def test_reads_published_models(data, name):
    path = data / "hmm" / "hmms" / f"{name}.hmm"
    actual = hmm.read_model(path)
    peer = assert_equals_pyhmmer(actual, path)
    assert (actual.name, actual.accession or None) == (peer.name, peer.accession)


def test_compressed_models_with_bom_and_crlf(model, tmp_path):
    first_text = format_model(model)
    second_text = first_text.replace("NAME  family", "NAME  other\nACC   PF1.2\nGA    21.0 20.5;")
    path = tmp_path / "many.hmm.gz"
    path.write_bytes(
        gzip.compress(f"\ufeff{first_text}\n{second_text}".strip().replace("\n", "\r\n").encode())
    )
    assert [loaded.name for loaded in hmm.read_models(path)] == ["family", "other"]
    assert hmm.read_model(path, "PF1").cutoffs == {"GA": (21.0, 20.5)}
    with pytest.raises(InputError, match="several models; choose one"):
        hmm.read_model(path)
    with pytest.raises(InputError, match="no model is named 'x'"):
        hmm.read_model(path, "x")


@pytest.mark.parametrize(
    ("line_prefix", "corrupt", "expected_message"),
    [
        ("HMMER3", lambda _: ">fasta", "starts with 'HMMER3/'"),
        ("LENG", lambda _: "LENG many", "expected 1 number"),
        ("LENG", lambda _: "LENG 0", "positive integer"),
        ("ALPH", lambda _: "ALPH coins", "amino, DNA or RNA"),
        ("STATS LOCAL FORWARD", lambda line: line[:-8], "expected 2 number"),
        ("      7 ", lambda line: line.replace(".", ",", 1), "expected 20 numbers"),
        ("      7 ", lambda line: line[:60], "expected 20 numbers"),
        ("      7 ", lambda line: "      7 0.01" + line[17:], "do not sum to 1"),
        ("      7 ", lambda line: "      7 nan" + line[17:], "expected 20 numbers"),
        ("      7 ", lambda line: line.replace("7", "8", 1), "expected node 7"),
        ("//", lambda _: "more", "expected '//'"),
    ],
)
def test_corruption_is_reported_with_its_line(model_file, line_prefix, corrupt, expected_message):
    lines = model_file.read_text().splitlines()
    index = next(n for n, line in enumerate(lines) if line.startswith(line_prefix))
    lines[index] = corrupt(lines[index])
    model_file.write_text("\n".join(lines))
    with pytest.raises(
        InputError, match=f"family.hmm, line {index + 1}: .*{re.escape(expected_message)}"
    ):
        hmm.read_model(model_file)


@given(st.integers(0, 6000), st.integers(0, 30000), st.text(" \n*.-9e/x", max_size=4))
def test_any_corruption_is_an_error_or_a_usable_model(
    model, tmp_path, index, deleted_count, inserted
):
    text = format_model(model)
    (tmp_path / "a.hmm").write_text(
        text[:index] + inserted + text[index + deleted_count // (1 + index % 2 * 9999) :]
    )
    try:
        loaded = hmm.read_model(tmp_path / "a.hmm")
    except InputError as error:
        assert "a.hmm" in str(error)
    else:
        assert np.isfinite(next(iter(hmm.align(loaded, "MKVLAAGIW"))).bits)


def test_annotation_survives_a_round_trip(data, tmp_path):
    hmm.write_models(hmm.read_models(path := data / "hmm" / "hmms" / "fn3.hmm"), tmp_path / "a.hmm")
    expected, actual = (pyhmmer.plan7.HMMFile(name).read() for name in (path, tmp_path / "a.hmm"))
    assert actual.consensus_structure == expected.consensus_structure is not None
    assert (
        hmm.read_model(tmp_path / "a.hmm").column_map.tolist()
        == hmm.read_model(path).column_map.tolist()
    )
