import csv
import gzip
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.rna_folding import generate_sequence

EXAMPLES = Path(__file__).parents[2] / "examples" / "rna"
PSEUDOKNOTS = EXAMPLES / "pseudoknots.fa"
COMMAND = [sys.executable, "-m", "strandwise"]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_schedules_print_the_same_bytes(cli):
    serial = cli("rna", "fold", PSEUDOKNOTS, "--threads", 1)
    assert (serial.status, "[" in serial.out, serial.err) == (0, True, "")
    for schedule in ("hybrid", "code", "data"):
        assert cli("rna", "fold", PSEUDOKNOTS, "--threads", 2, "--schedule", schedule) == serial


def test_energy_reproduces_the_table_of_fold(cli):
    assert cli("rna", "fold", PSEUDOKNOTS, "--model", "pknots", "-o", "folds.tsv").out == ""
    table = Path("folds.tsv").read_text()
    assert table.startswith(
        "name\tsequence\tstructure\tenergy\tmax_knot_span\tstart\tgain\trank\toptimal\n"
    )
    expected = [line.rsplit("\t", 3)[0] for line in table.splitlines()]
    assert cli("rna", "energy", "folds.tsv", "--model", "pknots").out.splitlines() == expected


def test_compare_gives_each_record_and_the_mean(cli):
    Path("a.dbn").write_text(
        ">x\nGGGGAAAACCCCAA\n((((....))))..\n>y\nGGAGGAACCAACC\n((.[[..))..]]\n"
    )
    Path("b.dbn").write_text(
        ">y\nGGAGGAACCAACC\n((.[...))...]\n>x\nGGGGAAAACCCCAA\n((........))..\n"
    )
    assert [
        line.split("\t") for line in cli("rna", "compare", "a.dbn", "b.dbn").out.splitlines()[1:]
    ] == [
        ["x", "1.000", "0.500", "0.667", "NA", "NA", "NA"],
        ["y", "1.000", "0.750", "0.857", "1.000", "0.750", "0.857"],
        ["mean", "1.000", "0.625", "0.762", "1.000", "0.750", "0.857"],
    ]


@pytest.mark.parametrize("style", ["arc", "circle", "radial"])
def test_scan_rows_are_drawn_and_names_stay_text(cli, style):
    Path("g.fa").write_text(">$a<b&c$\n" + "A" * 20 + "GGCGCAGUGGGCUAGCGCCACUCAAAAGGCCCAU\n")
    Path("g.shape").write_text(
        "".join(f"{position} -999\n" for position in range(1, 54)) + "54 1.5\n"
    )
    assert cli("rna", "scan", "g.fa", "--shuffles", 2, "-o", "hits.tsv").status == 0
    result = cli(
        "rna",
        "draw",
        "hits.tsv",
        "--reference",
        "hits.tsv",
        "--shape",
        "g.shape",
        "--style",
        style,
        "-o",
        "hits.svg",
    )
    assert result.status == 0
    assert "$a<b&c$" in "".join(ElementTree.parse("hits.svg").getroot().itertext())
    assert cli("rna", "scan", "g.fa", "--shuffles", 0, "--format", "bed").out.count("\t") == 5


def test_constraint_is_text_or_a_file(cli):
    Path("s.fa").write_text(">s\nGGGCGAAAGCCC\n")
    Path("c").write_text("x...........\n")
    by_text = cli("rna", "fold", "s.fa", "--constraint", "x...........", "--plot", "s.png")
    assert by_text.out.splitlines()[2].startswith(".(((") and Path("s.png").stat().st_size
    assert cli("rna", "fold", "s.fa", "--constraint", "c") == by_text


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        (b">p\nMKVLAAGIEELPQ\n", [], "looks like a protein"),
        (gzip.compress(b">a\nACGU\n" * 50)[:-9], [], "in.fa"),
        (b">a\nACGU\n", ["--model", "turner"], "--model"),
        (b">a\nACGU\n", ["--threads", "0"], "--threads"),
        (b">a\nACGU\n", ["--plot", "a.jpg"], ".svg, .png or .pdf"),
        (b">a\nACGU\n", ["--constraint", "absent.txt"], "absent.txt"),
    ],
)
def test_bad_input_is_one_line_and_preserves_the_output_file(
    cli, content, options, expected_message
):
    Path("in.fa").write_bytes(content)
    Path("out").write_text("old")
    status, out, err = cli("rna", "fold", "in.fa", "-o", "out", *options)
    assert (status, out, err.count("\n"), expected_message in err) == (2, "", 1, True)
    assert (Path("out").read_text(), sorted(os.listdir())) == ("old", ["in.fa", "out"])  # noqa: PTH208


def test_empty_input_is_a_warning(cli):
    Path("in.fa").write_text(">a\n>b\nA\n")
    assert cli("rna", "fold", "in.fa") == (
        0,
        ">a\n\n (  0.00)\n>b\nA\n. (  0.00)\n",
        "strandwise: warning: in.fa, record a is empty\n",
    )


def test_oversized_record_is_named_and_the_others_are_written(cli):
    Path("in.fa").write_text(f">a\nACGU\n>huge\n{'ACGU' * 500}\n>b\nACGU\n")
    status, _, err = cli("rna", "fold", "in.fa", "--max-knot-span", 2000, "-o", "out")
    assert (status, "record huge: it needs" in err, Path("out").read_text().count(">")) == (
        1,
        True,
        2,
    )


def test_help_does_not_import_numba():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "rna", "fold", "--help"],
        capture_output=True,
    )
    assert b"--no-knots" in process.stdout and not {b"numba", b"numpy"} & set(
        process.stderr.split()
    )


def test_info_lists_the_machine(cli):
    assert {"version", "vector width", "cores", "GPUs", "cache"} <= {
        line.split(":")[0] for line in cli("info").out.splitlines()
    }


def test_closed_pipe_ends_the_run_quietly():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "rna", "fold", "-", "-q"], **pipes) as process:
        process.stdout.close()
        process.stdin.write(gzip.compress(PSEUDOKNOTS.read_bytes()))
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_failed_write_preserves_the_previous_file(cli):
    cli("rna", "fold", PSEUDOKNOTS, "-o", "out")
    before = Path("out").read_text()
    process = subprocess.run(
        [*COMMAND, "rna", "fold", PSEUDOKNOTS, "-o", "out", "-q"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 2 and "out: File too large" in process.stderr
    assert (Path("out").read_text(), list(Path().iterdir())) == (before, [Path("out")])


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_leaves_no_temporary_file(signal_number):
    Path("in.fa").write_text(f">a\n{generate_sequence(0, 3000)}\n")
    with subprocess.Popen(
        [*COMMAND, "rna", "fold", "in.fa", "-o", "out", "--threads", "1"],
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    ) as process:
        while len(list(Path().iterdir())) < 2:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)
        process.send_signal(signal_number)
        assert process.wait() == 128 + signal_number
    assert list(Path().iterdir()) == [Path("in.fa")]


@pytest.mark.parametrize("output_format", ["dbn", "tsv", "ct", "bpseq", "stockholm", "json"])
def test_fold_reads_every_structure_format_from_a_pipe(cli, output_format):
    expected = cli("rna", "fold", PSEUDOKNOTS, "--format", output_format).out
    command = [*COMMAND, "rna", "fold", "-", "--format", output_format]
    assert (
        subprocess.run(command, input=expected, capture_output=True, text=True).stdout == expected
    )


def test_one_file_holds_sequences_and_constraints_as_for_rnafold(cli):
    Path("in.fa").write_text(">a\nGGGCGAAAGCCC\nx...........\n>b\nGGGCGAAAGCCC\n")
    lines = cli("rna", "fold", "in.fa", "--constraint", "in.fa").out.splitlines()
    assert (lines[2][:12], lines[5][:12]) == (".(((....))).", "((((....))))")


def test_tables_with_quotes_in_names_are_read_by_csv(cli):
    Path("in.fa").write_text('>"a\nGGGCGAAAGCCC\n>b"c\nGGGCGAAAGCCC\n')
    cli("rna", "fold", "in.fa", "-o", "out.tsv")
    for arguments, names in [
        (["convert", "out.tsv", "--format", "tsv"], {'"a', 'b"c'}),
        (["energy", "out.tsv", "--loops"], {'"a', 'b"c'}),
        (["compare", "out.tsv", "out.tsv"], {'"a', 'b"c', "mean"}),
    ]:
        rows = csv.DictReader(cli("rna", *arguments).out.splitlines(), delimiter="\t")
        assert {row["name"] for row in rows} == names


@pytest.mark.parametrize(
    ("file_name", "prefix"), [("o.bed", "MMTV\t0\t"), ("o.dbn", ">MMTV"), ("o.txt", "name\t")]
)
def test_scan_selects_its_format_by_extension(cli, file_name, prefix):
    cli("rna", "scan", PSEUDOKNOTS, "--shuffles", 0, "-o", file_name)
    assert Path(file_name).read_text().startswith(prefix)


def test_start_in_a_description_is_not_a_region(cli):
    Path("in.fa").write_text(">a gene start=3\nGGGCGAAAGCCCAA\n")
    Path("in.shape").write_text("1 0\n2 0.2\n3 0\n4 1.5\n9 0.3\n")
    cli("rna", "fold", "in.fa", "--shape", "in.shape", "-o", "out.dbn")
    rescored = cli("rna", "energy", "out.dbn", "--shape", "in.shape", "--format", "dbn")
    assert rescored.out == Path("out.dbn").read_text()
