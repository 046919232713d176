"""Alignment and model files as other programs write them, and ours as other programs read them."""

import io
import re
import shutil
import subprocess

import numpy as np
import pyhmmer
import pytest
from reference.hmm_simulation import (
    evolve_sequence,
    generate_residues,
    join_residues,
    simulate_family,
)

from strandwise import hmm
from strandwise.errors import InputError
from strandwise.hmm.formats.hmmer3 import format_model
from strandwise.seq import DNA, RNA

ROWS = {"a": "MKWLFDGHCYQPERT", "b": "MRWLF-GHCYNPERS", "c": "MKWIFDGHCFQPDRT"}
FASTA = "".join(f">{name}\n{row}\n" for name, row in ROWS.items())
BLOCK = "".join(f"{name}    {row}\n" for name, row in ROWS.items())
STOCKHOLM = f"# STOCKHOLM 1.0\n{BLOCK}//\n"


def convert_alignment(path, text):
    path.write_text(text)
    return hmm.train(path, hmm.TrainingOptions(cycles=0), init=path, name="family")


@pytest.mark.parametrize(
    "text",
    [
        f">ss_dssp\n{'CHE' * 5}\n>sa_dssp\n{'ABC' * 5}\n{FASTA}",
        f">ss_pred PSIPRED predicted\n{'CHE' * 5}\n>ss_conf\n{'987' * 5}\n{FASTA}",
        f"#15\t1 from a ColabFold search\n{FASTA}\0",
        STOCKHOLM,
        f"CLUSTAL W (1.83) multiple sequence alignment\n\n{BLOCK}     * **  *\n",
    ],
)
def test_annotation_is_not_trained_on(tmp_path, caplog, text):
    expected = convert_alignment(tmp_path / "a.afa", FASTA)
    training = convert_alignment(tmp_path / "a.a3m", text)
    assert training.names == list(ROWS) and "empty" not in caplog.text
    assert format_model(training.model) == format_model(expected.model)
    assert len(hmm.align(training.model, tmp_path / "a.a3m")) == len(ROWS)


def test_a3m_rows_of_equal_length_are_not_taken_as_columns(tmp_path):
    training = convert_alignment(tmp_path / "a.a3m", ">a\nMkkWCHYF\n>b\nMWCHYeeF\n")
    assert training.model.consensus.upper() == "MWCHYF"


def test_several_stockholm_alignments_are_not_merged(tmp_path):
    (tmp_path / "many.sto").write_text(STOCKHOLM * 2)
    with pytest.raises(InputError, match="several Stockholm alignments"):
        hmm.train(tmp_path / "many.sto")
    with pytest.raises(InputError, match="several Stockholm alignments"):
        hmm.train(ROWS.items(), init=tmp_path / "many.sto")


def test_binary_model_error_names_hmmconvert(model_file, members):
    pyhmmer.hmmer.hmmpress(pyhmmer.plan7.HMMFile(model_file), model_file)
    with pytest.raises(InputError, match=r"binary HMMER file.*hmmconvert"):
        hmm.read_model(f"{model_file}.h3m")
    with pytest.raises(InputError, match="binary HMMER file"):
        hmm.train(members, init=f"{model_file}.h3m")


@pytest.mark.parametrize("length", [5, 60, 400])
def test_max_length_equals_hmmers(length):
    alphabet, sequences = (
        pyhmmer.easel.Alphabet.dna(),
        map(join_residues, simulate_family(0, 12, length, DNA, 0.1)),
    )
    text = b"".join(hmm.train(sequences, alphabet="dna").alignment.iter_chunks("stockholm"))
    msa = pyhmmer.easel.MSAFile(io.BytesIO(text), digital=True, alphabet=alphabet).read()
    msa.name = "family"
    peer = pyhmmer.plan7.Builder(alphabet).build_msa(msa, pyhmmer.plan7.Background(alphabet))[0]
    transitions = np.array(peer.transition_probabilities)
    model = hmm.Model("family", DNA, np.array(peer.match_emissions)[1:], transitions)
    peer.write(stream := io.BytesIO())
    expected = int(re.search(rb"MAXL +(\d+)", stream.getvalue())[1])
    assert model.get_max_length() == pytest.approx(expected, abs=1)


@pytest.mark.skipif(not shutil.which("nhmmscan"), reason="HMMER's programs are not on PATH")
@pytest.mark.parametrize("alphabet", [DNA, RNA])
def test_nhmmscan_accepts_nucleotide_models(alphabet, tmp_path, write_fasta):
    sequences = list(map(join_residues, simulate_family(0, 20, 80, alphabet, 0.1)))
    hmm.write_models(hmm.train(sequences, name="element").model, tmp_path / "a.hmm")
    subprocess.run(["hmmpress", tmp_path / "a.hmm"], check=True, capture_output=True)
    command = ["nhmmscan", tmp_path / "a.hmm", write_fasta([("target", sequences[0])])]
    assert (
        ">> element" in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    )


def test_saved_model_keeps_its_background(tmp_path):
    sequences = [
        join_residues(member).replace("G", "A", 12)
        for member in simulate_family(1, 40, 80, DNA, 0.3)
    ]
    options = hmm.TrainingOptions(background=[4, 1, 1, 4], subfamilies=False)
    training = hmm.train(sequences, options)
    hmm.write_models(training.model, path := tmp_path / "a.hmm")
    assert hmm.read_model(path).background == pytest.approx([0.4, 0.1, 0.1, 0.4])
    expected = [row.aligned for row in training.alignment]
    assert [row.aligned for row in hmm.align(path, sequences)] == expected
    assert hmm.train(sequences, init=path).model.background == pytest.approx([0.4, 0.1, 0.1, 0.4])
    assert len(training.model) == pyhmmer.plan7.HMMFile(path).read().M


def test_model_without_composition_is_not_bias_filtered(tmp_path):
    rng = np.random.default_rng(0)
    ancestor = [(residue, None) for residue in rng.choice(list("AAAGGRVLPDETSWHF"), 70)]
    model = hmm.train([join_residues(evolve_sequence(rng, ancestor, 0.2)) for _ in range(20)]).model
    text = re.sub(r".*COMPO.*\n", "", format_model(model))
    (path := tmp_path / "a.hmm").write_text(text)
    flank = "".join(rng.choice(list("AAAGGRVLPDETSWHF"), 3000))
    target = flank + join_residues(evolve_sequence(rng, ancestor, 0.4)) + generate_residues(rng, 50)
    assert not list(hmm.search(model, target))
    assert next(hmm.search(model, target, bias_filter=False)).evalue < 1e-3
    assert next(hmm.search(path, target)).evalue < 1e-3
    assert "COMPO" not in format_model(hmm.read_model(path))
