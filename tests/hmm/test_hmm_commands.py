import re
from xml.etree import ElementTree

import pytest

from strandwise import hmm
from strandwise.hmm.formats.hmmer3 import format_model


def test_train_writes_every_output(cli, write_fasta, members, model, tmp_path):
    names = {"-o": "m.hmm", "--alignment": "a.a2m", "--scores": "s.tsv", "--plot": "p.svg"}
    options = [argument for option, name in names.items() for argument in (option, tmp_path / name)]
    assert cli("hmm", "train", write_fasta(members, "family.fa"), *options) == (0, "", "")
    assert (tmp_path / "m.hmm").read_text() == format_model(model)
    assert (tmp_path / "a.a2m").read_text().count(">") == len(members)
    assert (tmp_path / "s.tsv").read_text().count("\tgood\n") == len(members)
    assert "cycle" in (tmp_path / "p.svg").read_text()


def test_train_forwards_its_options(cli, write_fasta, members, tmp_path):
    (tmp_path / "prior").write_text("# flat\n1" + " 0.5" * 20 + "\n")
    arguments = (
        "--cycles 7 --batch 0 --noise 2 --transition-prior 9,1,1,1,1,1,1 --seed 3 --restarts 1"
    )
    outcome = cli(
        "hmm",
        "train",
        write_fasta(members),
        *arguments.split(),
        "--emission-prior",
        tmp_path / "prior",
    )
    options = hmm.TrainingOptions(
        cycles=7,
        batch=None,
        noise=2,
        transition_prior=[9, 1, 1, 1, 1, 1, 1],
        emission_prior=hmm.Mixture([1], [[0.5] * 20]),
    )
    expected = hmm.train(members, options, seed=3, restarts=1, name="seqs").model
    assert outcome.out == format_model(expected)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--alignment", "a.txt"], "extension must be .sto"),
        (["--plot", "a.txt"], ".svg"),
        (["--step", "7"], "step must be"),
        (["--background", "1,1,1,1"], "need 20 numbers"),
        (["--background", "some"], "comma-separated numbers"),
        (["--alphabet", "dna"], "not in the DNA alphabet"),
        (["--alphabet", "xyz"], "dna, rna or protein"),
        (["--restarts", "0"], "at least 1"),
        (["--emission-prior", "seqs.fa"], "a weight and the same number of alphas"),
        (["--scores", "nowhere/s.tsv"], "cannot be written"),
    ],
)
def test_failed_training_preserves_the_existing_model(
    cli, write_fasta, members, model_file, monkeypatch, arguments, expected_message
):
    monkeypatch.chdir(model_file.parent)
    model_file.write_text("old")
    status, _, message = cli("hmm", "train", write_fasta(members), "-o", model_file, *arguments)
    assert status == 2 and expected_message in message and message.count("\n") == 1
    assert model_file.read_text() == "old"
    assert {path.name for path in model_file.parent.iterdir()} == {"family.hmm", "seqs.fa"}


def test_align(cli, write_fasta, members, model_file, tmp_path):
    outcome = cli("hmm", "align", model_file, write_fasta(members), "--viterbi")
    assert outcome.out.startswith("# STOCKHOLM") and outcome.out.count(" PP ") == len(members)
    assert (
        cli("hmm", "align", model_file, write_fasta(members), "-o", tmp_path / "a.afa").status == 0
    )
    standard_output = cli("hmm", "align", model_file, write_fasta(members), "--format", "fasta").out
    assert standard_output == (tmp_path / "a.afa").read_text()


def test_search(cli, write_fasta, members, model_file, tmp_path):
    tables = "--tblout", tmp_path / "t", "--domtblout", tmp_path / "d"
    outcome = cli(
        "hmm", "search", model_file, write_fasta(members), "-E", "1e-3", "-Z", "100", *tables
    )
    assert outcome.out.startswith(f"family (50 nodes): {len(members)} hits\n")
    for name, field_count in {"t": 19, "d": 23}.items():
        lines = (tmp_path / name).read_text().splitlines()[1:]
        assert [len(line.split()) for line in lines] == [field_count] * len(members)
    assert cli("hmm", "search", model_file, write_fasta([("a", "MKVL")])) == (0, "No hits.\n", "")
    assert "nucleotides" in cli("hmm", "search", model_file, write_fasta([("a", "ACGT" * 50)])).err


def test_identical_output_paths_are_refused(cli, write_fasta, members, model_file, tmp_path):
    same_path, sequences = tmp_path / "out.sto", write_fasta(members)
    for arguments in (
        ("search", model_file, sequences, "--tblout", same_path, "--domtblout", same_path),
        ("train", sequences, "-o", same_path, "--alignment", same_path),
    ):
        outcome = cli("hmm", *arguments)
        assert (outcome.status, same_path.exists()) == (2, False) and "same file" in outcome.err


def test_a_logo_keeps_names_as_text(cli, model_file, tmp_path):
    model_file.write_text(model_file.read_text().replace("family", "<b>$x^$"))
    assert cli("hmm", "draw", model_file, "-o", tmp_path / "logo.svg").status == 0
    tree = ElementTree.parse(tmp_path / "logo.svg")
    assert "<b>$x^$" in "".join(tree.getroot().itertext())
    assert len(tree.findall(".//{*}path")) > 50


def test_search_writes_alignments(cli, write_fasta, model, model_file, tmp_path):
    consensus = model.consensus.upper()
    database = write_fasta(
        [("hit one", f"GGGGG{consensus[:20]}WW{consensus[20:35]}{consensus[37:]}")]
    )
    model_file.write_text(
        model_file.read_text() + model_file.read_text().replace("family", "second")
    )
    outcome = cli(
        "hmm", "search", model_file, database, "--alignments", "--nobias", "-A", tmp_path / "hits"
    )
    assert (
        ">> hit one\n  domain 1: score " in outcome.out
        and "nodes 0-50, residues 5-55\n" in outcome.out
    )
    assert re.search(r"hit +5 [A-Z]+[a-z]{2}[A-Z]+--[A-Z]+ 55\n", outcome.out)
    rebuilt = list(hmm.build(tmp_path / "hits", hand=True))
    assert [(result.name, len(result)) for result in rebuilt] == [("family", 50), ("second", 50)]
    assert (
        "only Stockholm" in cli("hmm", "search", model_file, database, "-A", tmp_path / "a.a2m").err
    )
