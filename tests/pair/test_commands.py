"""The `pair` commands: their output formats, input variants and errors."""

import gzip
import io
import itertools
import random
import shutil
import subprocess
import sys
import threading
from xml.etree import ElementTree

import pytest
from Bio import Align, SearchIO
from support.pair_cases import (
    generate_sequence,
    reverse_complement,
)

REF = generate_sequence(random.Random(0), 200)


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write_text


@pytest.fixture
def ref(write_file):
    return write_file("ref.fa", f">ref one\n{REF}\n")


@pytest.fixture
def reads(write_file):
    sequences = {
        "plus": "NN" + REF[10:60].lower(),
        "@minus": reverse_complement(REF[100:130] + REF[133:170]).replace("T", "U") + "NNN",
        "unaligned": "NNNN",
        "empty": "",
    }
    records = (
        f"@{name}\n{sequence}\n+\n{('!' + 'I' * len(sequence))[: len(sequence)]}\n"
        for name, sequence in sequences.items()
    )
    return write_file("reads.fq", "".join(records))


def parse_table(text):
    return [line.split("\t") for line in text.splitlines()]


def test_scan_table(cli, ref, write_file):
    test = write_file("test.fa", f">first comment\n>second\nNNNNN{REF[:90]}{REF[93:]}\n")
    status, out, err = cli("pair", "scan", ref, test, "--threshold", 50, "--cigar", "--merged-gaps")
    header, row = parse_table(out)
    assert (status, err) == (0, "")
    assert " ".join(header) == (
        "ref ref_start ref_end test test_start test_end strand score evalue ref_length "
        "identity longest_gap cigar"
    )
    assert " ".join(row[:8] + row[9:12]) == "ref 0 200 first 5 202 + 383 200 0.9850 3"


def test_input_variants_give_the_same_output(cli, ref, write_file):
    expected = cli("pair", "scan", ref, write_file("a.fa", f">é\n{REF}\n"), "-q")
    numbered = "".join(
        f"{position + 1} {REF[position : position + 50].lower()}\r\n\r\n"
        for position in range(0, 200, 50)
    )
    variant_path = write_file(
        "b c.fa.gz", gzip.compress(f"\ufeff>é x\r\n{numbered}".rstrip().encode())
    )
    assert cli("pair", "scan", ref, variant_path, "-q") == expected
    assert parse_table(expected.out)[1][3] == "é"


def test_paf_has_the_full_length_of_a_split_record(cli, ref, write_file):
    test = write_file(
        "test.fa", f">long\n{REF}{'N' * 2_500_000}\n>next\nNN{reverse_complement(REF)}\n"
    )
    rows = parse_table(cli("pair", "scan", ref, test, "--format", "paf", "-q").out)
    assert [" ".join(row) for row in rows] == [
        "long 2500200 0 200 + ref 200 0 200 200 200 255 AS:i:400 NM:i:0 cg:Z:200=",
        "next 202 2 202 - ref 200 0 200 200 200 255 AS:i:400 NM:i:0 cg:Z:200=",
    ]


def test_a_row_is_printed_while_the_pipe_is_open(cli, ref):
    cli("pair", "scan", ref, ref)
    command = [sys.executable, "-m", "strandwise", "pair", "scan", ref, "-", "-q"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as scan:
        scan.stdin.write(f">stream\n{REF}{'N' * 1000}")
        scan.stdin.flush()
        timeout = threading.Timer(60, scan.kill)
        timeout.start()
        lines = [scan.stdout.readline() for _ in range(2)]
        timeout.cancel()
        scan.stdin.close()
    assert lines[1].startswith("ref\t0\t200\tstream\t0\t200\t+\t400\t")


def test_names_stay_text_in_a_plot(cli, ref, write_file, tmp_path):
    name = "$\\x$<b>&"
    test = write_file("test.fa", f">{name}\n{REF}\n>other\n{reverse_complement(REF)}\n")
    assert cli("pair", "scan", ref, test, "--plot", tmp_path / "dots.svg").status == 0
    texts = set(ElementTree.parse(tmp_path / "dots.svg").getroot().itertext())
    assert {name, "2 matches", "minus strand"} <= texts


def test_sam(cli, reads, ref, tmp_path):
    path = tmp_path / "out.sam"
    status, _, err = cli("pair", "align", reads, ref, "-o", path)
    assert status == 0
    assert "record empty is empty" in err
    plus, minus, unaligned, empty = parse_table(path.read_text())[3:]
    assert plus[:6] == ["plus", "0", "ref", "11", "255", "2S50="]
    assert minus[:4] == ["_minus", "16", "ref", "101"]
    assert minus[9:11] == ["NNN" + REF[100:130] + REF[133:170], "I" * 69 + "!"]
    assert (unaligned[1:6], empty[9]) == (["4", "*", "0", "0", "*"], "*")
    assert [item.score for item in itertools.islice(Align.parse(path, "sam"), 2)] == [100, 123]


@pytest.mark.skipif(not shutil.which("samtools"), reason="samtools is not installed")
@pytest.mark.parametrize("mode", ["local", "semiglobal", "global"])
def test_samtools_accepts_sam(cli, reads, ref, mode):
    sam = cli("pair", "align", reads, ref, "--format", "sam", "--mode", mode).out
    process = subprocess.run(["samtools", "view"], input=sam, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.splitlines() == sam.splitlines()[3:]


def test_sam_has_one_primary_line_for_a_repeated_query(cli, ref, write_file):
    targets = write_file("targets.fa", f">a\n{REF[:50]}\n>b\n{REF[:90]}\n>c\n{REF[:90]}\n")
    lines = parse_table(cli("pair", "align", ref, targets, "--format", "sam").out)
    assert [line[1:3] for line in lines[5:]] == [["256", "a"], ["0", "b"], ["256", "c"]]


def test_paf_and_text(cli, reads, ref):
    rows = parse_table(cli("pair", "align", reads, ref, "--format", "paf").out)
    assert " ".join(rows[1][:11]) == "@minus 70 0 67 - ref 200 100 170 67 70"
    assert rows[2][4:6] == ["*", "*"]
    text = cli("pair", "align", reads, ref, "--format", "text").out
    assert (
        f"query   2 {REF[10:60].lower()} 52\n          {'|' * 50}\ntarget 10 {REF[10:60]} 60"
        in text
    )


def test_blast_table(cli, reads, ref):
    out = cli("pair", "search", reads, ref, "--format", "blast").out
    hsps = [result[0][0] for result in SearchIO.parse(io.StringIO(out), "blast-tab")]
    assert [(item.hit_start, item.hit_end, item.hit_strand) for item in hsps] == [
        (10, 60, 1),
        (100, 170, -1),
    ]
    assert (hsps[1].gapopen_num, hsps[1].mismatch_num, hsps[1].aln_span) == (1, 0, 70)


@pytest.mark.parametrize("command", ["scan", "align", "search"])
def test_an_empty_input_is_not_an_error(cli, ref, write_file, command):
    for files in ((ref, write_file("none.fa", "")), (write_file("none.fa", ""), ref)):
        status, out, err = cli("pair", command, *files)
        assert (status, len(parse_table(out))) == (0, 1)
        assert "holds no sequences" in err


@pytest.mark.parametrize(
    ("arguments", "text", "expected_message"),
    [
        (["scan"], ">x\n" + REF + "\nAC?T\n", "record x: '?' at position 203"),
        (["search"], ">x\nAC-GT\n", "remove the alignment's gaps"),
        (["align", "--alphabet", "protein", "--format", "sam"], ">x\nMKWV\n", "only DNA and RNA"),
        (["scan", "--gap-open", "1"], ">x\nACGT\n", "must not exceed"),
    ],
)
def test_invalid_input_gives_a_one_line_error(
    cli, ref, write_file, tmp_path, arguments, text, expected_message
):
    output = write_file("out.tsv", "previous content")
    status, _, err = cli("pair", *arguments, ref, write_file("bad.fa", text), "-q", "-o", output)
    assert (status, len(err.splitlines()), output.read_text()) == (2, 1, "previous content")
    assert expected_message in err
