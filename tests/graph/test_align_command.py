import pickle
import random
import subprocess
import sys

import pytest
from reference.graph_align import ReferenceScoring, check_gaf_line
from reference.graph_align_cases import align_and_check, generate_dna, mutate_sequence

from strandwise.errors import InputError
from strandwise.graph import align, load_graph, save_graph, simulate
from strandwise.graph.algorithms import align_scheduling, xdrop_extension
from strandwise.graph.model.sequence_graph import Graph
from strandwise.parallel import Runner
from strandwise.parallel import system_limits as resources


@pytest.fixture(scope="module")
def locus():
    return simulate(bases=8000, cycles=1, structural_variants=3, reads=40, read_length=300)


@pytest.fixture
def files(locus, tmp_path):
    save_graph(locus.graph, tmp_path / "graph.gfa")
    (tmp_path / "reads.fa").write_bytes(locus.fasta())
    return tmp_path / "graph.gfa", tmp_path / "reads.fa"


def test_the_command_writes_gaf_that_gaftools_reads(cli, locus, files, tmp_path):
    output = tmp_path / "out.gaf"
    assert cli("graph", "align", *files, "-o", output) == (0, "", "")
    for read, line in zip(locus.reads, output.read_text().splitlines(), strict=True):
        assert line.startswith(f"{read.name}\t")
        assert check_gaf_line(locus.graph, read.sequence, line) > 300
    pytest.importorskip("gaftools")
    command = [sys.executable, "-m", "gaftools", "stat", "--cigar", output]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Total alignments: 40" in report
    assert "Reads with at least one alignment: 40" in report


def test_the_function_gives_the_commands_lines(cli, files):
    lines = [line.split("\t") for line in cli("graph", "align", *files).out.splitlines()]
    table = align(*files).to_dataframe()
    assert table["path"].tolist() == [line[5] for line in lines]
    assert table["path_end"].tolist() == [int(line[8]) for line in lines]
    assert [f"cs:Z:{cs}" for cs in table["cs"]] == [line[-1] for line in lines]
    assert table["optimal"].all()


@pytest.mark.parametrize("method", ["exact", "seeded"])
def test_task_size_threads_and_pickling_do_not_change_the_output(locus, method, monkeypatch):
    reads = [read.sequence[: 50 + 6 * index] for index, read in enumerate(locus.reads)]
    expected = align_and_check(locus.graph, reads, method=method)
    original_map = Runner.map

    def map_with_pickling(runner, function, shared, tasks):
        return original_map(runner, *pickle.loads(pickle.dumps((function, shared, list(tasks)))))

    monkeypatch.setattr(Runner, "map", map_with_pickling)
    for name, value in (("TASK_CELLS", 10**5), ("MAX_TASK_CELLS", 10**7), ("TASK_BASES", 500)):
        monkeypatch.setattr(align_scheduling, name, value)
    assert align_and_check(locus.graph, reads, method=method, threads=3) == expected


@pytest.mark.parametrize(
    "scoring",
    [
        ReferenceScoring(),
        ReferenceScoring(1, 4, 6, 1),
        ReferenceScoring(1, 1, 1, 1),
        ReferenceScoring(2, 3, 4, 1),
    ],
)
def test_unrelated_reads_fall_below_the_default_score(locus, scoring):
    rng = random.Random(1)
    unrelated = [generate_dna(rng, length) for length in [40] * 60 + [150] * 200 + [3000] * 8]
    related = [mutate_sequence(rng, read.sequence[:150], 0.03) for read in locus.reads]
    lines = align_and_check(locus.graph, unrelated + related, scoring)
    assert list(map(len, lines)) == [0] * len(unrelated) + [1] * len(related)
    assert all(align_and_check(locus.graph, unrelated[:70], scoring, min_score=1))


def test_unaligned_reads_are_counted_and_written_on_request(cli, locus, files):
    graph, reads = files
    sequence = locus.reads[0].sequence
    reads.write_text(
        f">unrelated\n{'N' * 50}\n>good one\n{sequence.lower()}\n>empty\n>last\n{'N' * 9}\n"
    )
    status, out, err = cli("graph", "align", graph, reads)
    assert (status, out.count("\n")) == (0, 1)
    assert "3 of 4 reads had no alignment" in err
    lines = cli("graph", "align", graph, reads, "--unaligned").out.splitlines()
    assert [line.split("\t")[0] for line in lines] == ["unrelated", "good", "empty", "last"]
    assert lines[0] == "unrelated\t50\t0\t0\t*\t*\t0\t0\t0\t0\t0\t0"
    assert lines[1] + "\n" == out
    assert [alignment.path != "" for alignment in align(graph, reads, unaligned=True)] == [
        0,
        1,
        0,
        0,
    ]


def test_when_nothing_aligns_a_reason_is_suggested(cli, files):
    graph, reads = files
    assert "lower --min-score" in cli("graph", "align", *files, "--min-score", 9999).err
    reads.write_text(">tiny\nACGTACG\n")
    status, out, err = cli("graph", "align", graph, reads, "--method", "seeded")
    assert (status, out) == (0, "")
    assert "shorter than a seed" in err


def test_a_short_read_aligns_to_a_toy_graph():
    graph = Graph.from_nodes({"a": "GATTACA", "b": "CC"}, [("a+", "b+")])
    (alignment,) = align(graph, "UACAC")
    assert (alignment.path, alignment.path_start, alignment.cigar, alignment.read) == (
        ">a>b",
        3,
        "5=",
        "seq1",
    )


def test_a_protein_graph_uses_blosum62():
    graph = Graph.from_nodes({"a": "MKWVTFISLL", "b": "FLFSSAYS"}, [("a+", "b+")])
    (alignment,) = align(graph, "WVTFLSLLFLF*", mode="semiglobal")
    assert (alignment.path, alignment.cigar, alignment.score) == (">a>b", "4=1X6=", 56)
    with pytest.raises(InputError, match="DNA or RNA"):
        align(graph, "WVT", method="seeded")


def test_a_long_exact_run_logs_its_expected_duration(cli, files, monkeypatch):
    monkeypatch.setattr(align_scheduling, "CELLS_PER_SECOND", 1e3)
    assert " left; the seeded method" in cli("graph", "align", *files, "--method", "exact").err


@pytest.mark.parametrize(
    ("graph", "reads", "options", "expected_message"),
    [
        ("S\ta\tACGT\nL\ta\t+\ta\t+\t0M\n", "ACGT", ["--mode=global"], "no source or no sink"),
        ("S\ta\tACGT\n", "ACGT", ["--mode=global", "--method=seeded"], "use the exact method"),
        ("S\ta\tACGT\n", "AC!T", [], "record r: '!' at position 3"),
        ("S\ta\tACGT\n", "MKWVTFISLLEEPQ", ["--alphabet=dna"], "looks like a protein"),
        (f"S\ta\t{'ACGT' * 10}\n", "MKWVTFISLLEEPQ", [], "looks like a protein"),
        ("S\ta\tACGT\n", "ACGT", ["--gap-open=1"], "gap_extend"),
        ("S\ta>b\tACGT\n", "ACGT", [], "a>b"),
    ],
)
def test_bad_input_gives_a_one_line_error(cli, files, graph, reads, options, expected_message):
    files[0].write_text(graph)
    files[1].write_text(f">r\n{reads}\n")
    status, out, err = cli("graph", "align", *files, *options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert expected_message in err


def test_every_shared_format_sample_can_be_aligned_to(data):
    for file in sorted((data / "graph" / "formats").iterdir()):
        if file.suffix in (".json", ".gaf"):
            continue
        graph = load_graph(file)
        handles = [0]
        while len(handles) < 6 and len(graph.links.get_successors(handles[-1])):
            handles.append(int(graph.links.get_successors(handles[-1])[-1]))
        read = graph.spell_path(handles)
        ((line,),) = align_and_check(graph, [read], ReferenceScoring(ambiguous=2))
        assert line[12] == f"AS:i:{2 * len(read)}", file.name


def test_a_read_too_large_for_memory_is_named_and_the_rest_are_written(cli, files, monkeypatch):
    graph, reads = files
    first = reads.read_text().split(">")[1]
    reads.write_text(f">{first}>huge\n{'ACGT' * 30_000}\n>{first}")
    monkeypatch.setattr(resources, "UNCHECKED_BYTES", 0)
    monkeypatch.setattr(resources, "get_available_memory", lambda: 600_000)
    monkeypatch.setattr(xdrop_extension, "require_memory", lambda *_: None)
    status, out, err = cli("graph", "align", graph, reads, "--method=exact")
    assert (status, out.count("\n")) == (1, 2)
    assert "record huge: its score pass needs" in err


@pytest.mark.parametrize(("name", "warns"), [("chr2:5-25", True), ("contig:b", False)])
def test_segment_name_that_looks_like_a_stable_interval_warns(cli, files, name, warns):
    files[0].write_text(f"S\t{name}\tGATTACAGGCTTCAACGTTG\n")
    files[1].write_text(">r\nGATTACAGGCTTCAACGTTG\n")
    status, out, err = cli("graph", "align", *files)
    assert (status, out.split("\t")[5], "stable interval" in err) == (0, f">{name}", warns)


def test_alphabet_is_inferred_from_the_graph_and_the_reads():
    (peptide,) = align(Graph.from_nodes({"a": "GATTACAGCATCAG"}), "GATTACAEFLQPIL", min_score=1)
    assert (peptide.cigar, peptide.score) == ("7=", 37)
    sequence = generate_dna(random.Random(1), 60)
    (masked,) = align(Graph.from_nodes({"a": "X" * 40 + sequence}), "X" * 40 + sequence)
    assert (masked.cigar, masked.score) == ("60=", 120)
