import itertools
import pickle
import re
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference.graph_poa import (
    compute_edit_distance,
    compute_optimal_score,
    generate_sequence,
    mutate_sequence,
)

from strandwise import simd
from strandwise.alignment.scoring import ScoringOptions
from strandwise.columns.ragged_array import RaggedArray
from strandwise.errors import InputError, TooLargeError
from strandwise.graph import consensus, load_graph, stats
from strandwise.graph.algorithms import poa
from strandwise.graph.model.kernel_scoring import GRAPH_DEFAULTS
from strandwise.graph.options import ConsensusOptions
from strandwise.parallel import system_limits
from strandwise.seq.alphabet import reverse_complement
from strandwise.seq.readers import read_records

SCHEMES = [
    {},
    {"match": 1, "mismatch": 9, "gap_open": 1, "gap_extend": 1},
    {"match": 3, "mismatch": 1, "gap_open": 11, "gap_extend": 1, "ambiguous": 0},
    {"match": 900, "mismatch": 10_000, "gap_open": 4000, "gap_extend": 100},
    {"match": 5, "mismatch": 4, "gap_open": 1_000_000, "gap_extend": 1_000_000},
    {"gap_open": 4, "gap_extend": 3, "gap_open2": 7, "gap_extend2": 1},
]


@pytest.fixture
def rng():
    return Random(1)


def align_sequences(reads, exact=False, free_ends=True, strands=1, **scheme):
    scoring = ScoringOptions(**scheme).resolve(defaults=GRAPH_DEFAULTS)
    options = ConsensusOptions(scoring, strands, free_ends, exact)
    return poa.align_in_order(
        RaggedArray.from_strings(reads), poa.convert_qualities(None), options, np.arange(len(reads))
    ), scoring


def generate_reads(rng, truth, count, error=0.1):
    return [mutate_sequence(rng, truth, error) for _ in range(count)]


def assert_consistent(result, reads):
    """The rows and the paths spell the reads, and the consensus is a walk of an acyclic graph."""
    rows, graph = result.msa(), result.graph()
    assert len({len(row.sequence) for row in rows}) == 1
    for row, read, strand in zip(rows, reads, result.strands, strict=True):
        assert row.sequence.replace("-", "") == (
            read if strand == "+" else reverse_complement(read)
        )
    sequences = [graph.spell_path(graph.paths[path]) for path in range(len(graph.paths))]
    assert sequences == [*filter(None, reads), result.sequence]
    walk = graph.paths[len(graph.paths) - 1]
    assert all(graph.links.get_overlap(*link) == 0 for link in itertools.pairwise(walk))
    assert not stats(graph).cyclic


@pytest.mark.parametrize("scheme", SCHEMES)
@given(st.lists(st.text("ACGN", min_size=1, max_size=17), min_size=2, max_size=5), st.booleans())
def test_the_last_read_is_aligned_optimally(scheme, reads, free_ends):
    """These reads are too short to be anchored, so their ends are free and none is deferred."""
    with simd.override_lane_defaults(nbytes=16 if "gap_open" not in scheme else None):
        old, scoring = align_sequences(reads[:-1], True, free_ends, **scheme)
        new, _ = align_sequences(reads, True, free_ends, **scheme)
    paths = [old.get_path(read).tolist() for read in range(len(reads) - 1)]
    problem = old.residues, paths, reads[-1], scoring, free_ends
    assert new.scores[-1] == compute_optimal_score(*problem)
    # The columns that the read was put in must allow that score.
    column_of = dict(zip(old.steps.tolist(), new.columns[new.steps], strict=False))
    columns = new.columns[new.get_path(len(reads) - 1)]
    allowed = [{node for node in column_of if column_of[node] == column} for column in columns]
    assert new.scores[-1] == compute_optimal_score(*problem, allowed)


@pytest.mark.parametrize("gap_open", [5000, 1_000_000])
def test_scores_that_overflow_are_widened(rng, gap_open):
    long = generate_sequence(rng, 3000)
    gap_extend = 20 if gap_open == 5000 else gap_open
    alignment, _ = align_sequences(
        [long, long[:9]], free_ends=False, gap_open=gap_open, gap_extend=gap_extend
    )
    assert alignment.scores[1] == 18 - gap_open - 2990 * gap_extend


def test_two_reads_score_as_in_parasail(rng):
    parasail = pytest.importorskip("parasail")
    matrix = parasail.matrix_create("ACGT", 2, -4)
    for length in (31, 32, 33, 64, 500, 2000):
        reads = generate_reads(rng, generate_sequence(rng, length), 2)
        assert (
            align_sequences(reads, free_ends=False)[0].scores[1]
            == parasail.nw(*reads, 6, 2, matrix).score
        )
        reads[1] = reads[1][10:28]  # too short to be anchored, so its ends are free
        assert align_sequences(reads)[0].scores[1] == parasail.sg_qx(*reads, 6, 2, matrix).score


def generate_difficult_reads(rng):
    """Return reads of both strands, with uneven starts, long indels and a tandem repeat."""
    left, extra, right = (generate_sequence(rng, size) for size in (400, 300, 400))
    repeat_unit = generate_sequence(rng, 23)
    reads = []
    for number in range(12):
        read = mutate_sequence(
            rng, left + extra * (number % 3 == 1) + repeat_unit * (8 + number % 2) + right, 0.08
        )
        read = read[rng.randrange(60) * (number > 5) :]
        reads.append(reverse_complement(read) if number % 4 == 3 else read)
    return reads


def test_every_width_gives_the_same_graph(rng, nbytes):
    reads = generate_difficult_reads(rng)
    expected, _ = align_sequences(reads, strands=2)
    with simd.override_lane_defaults(nbytes=nbytes, checked=nbytes == 128):
        actual, _ = align_sequences(reads, strands=2)
    assert all(
        np.array_equal(vars(actual)[field], array) for field, array in vars(expected).items()
    )


@pytest.mark.parametrize("free_ends", [True, False])
def test_the_band_finds_the_exact_scores(rng, free_ends):
    reads = generate_difficult_reads(rng)
    banded, exact = (
        align_sequences(reads, exact, free_ends, strands=2)[0] for exact in (False, True)
    )
    assert banded.scores.tolist() == exact.scores.tolist()


@given(st.lists(st.text("ACGTNR", max_size=50), min_size=1, max_size=8).filter(any))
def test_any_reads_give_a_consistent_result(reads):
    assert_consistent(consensus(reads, alphabet="dna"), reads)


def test_reads_of_either_strand(rng):
    for length in (25, 1000):
        truth = generate_sequence(rng, length)
        reads = generate_reads(rng, truth, 21, 0.05)
        reads[1::3] = map(reverse_complement, reads[1::3])
        result = pickle.loads(pickle.dumps(consensus(reads)))
        assert (result.sequence, result.strands) == (truth, "+-+" * 7)
        assert_consistent(result, reads)
        assert consensus(reads, strand="forward").strands == "+" * 21


def test_tiled_reads_give_the_full_sequence(rng):
    truth = generate_sequence(rng, 3000)
    starts = [0, 2200, 1100, 550, 1650] * 8
    reads = [mutate_sequence(rng, truth[start : start + 800], 0.04) for start in starts]
    assert compute_edit_distance(consensus(reads).sequence, truth) <= 2


def test_unrelated_reads_and_rare_overhangs_are_ignored(rng):
    truth, noise = generate_sequence(rng, 600), generate_sequence(rng, 700)
    reads = [
        noise[:80] + truth + noise[80:200],
        *generate_reads(rng, truth, 15, 0.05),
        noise,
        "N" * 50,
        "",
    ]
    result = consensus(reads)
    assert result.sequence == truth
    assert_consistent(result, reads)


def test_a_single_read_is_its_own_consensus():
    assert consensus("acgRun").sequence == "ACGRUN"
    assert consensus([("one", "A")]).msa()[0].name == "one"


def test_50_kb_reads(rng):
    truth = generate_sequence(rng, 50_000)
    result = consensus(generate_reads(rng, truth, 12, 0.02))
    assert result.sequence == truth


def test_long_reads_without_shared_unique_kmers(rng):
    reads = [generate_sequence(rng, 20_000), "AC" * 9000, "AC" * 9500]
    assert_consistent(consensus(reads), reads)


def test_protein(rng):
    amino_acids = "ACDEFGHIKLMNPQRSTVWY"
    truth = generate_sequence(rng, 300, amino_acids)
    reads = [mutate_sequence(rng, truth, 0.1, amino_acids) + "*" for _ in range(20)]
    assert consensus(reads).sequence == truth
    assert consensus(reads, matrix="PAM250", gap_open=400, gap_extend=12).reads == 20


def test_reads_do_not_slide_along_a_tandem_repeat(rng):
    truth = generate_sequence(rng, 171) * 12
    assert compute_edit_distance(consensus(generate_reads(rng, truth, 15)).sequence, truth) <= 3


@pytest.mark.parametrize("exact", [False, True])
def test_a_short_flank_beyond_a_long_gap_is_aligned(rng, exact):
    left, extra, right = (generate_sequence(rng, size) for size in (1500, 3000, 300))
    for reads in itertools.permutations([left + right, left + extra + right]):
        assert all(row.sequence.endswith(right[9:]) for row in consensus(reads, exact=exact).msa())


def test_chaining_tolerates_a_repeat_inside_an_insertion(rng):
    left, middle, repeat, right, extra = (
        generate_sequence(rng, n) for n in (999, 999, 300, 999, 999)
    )
    shared = middle + repeat + right
    rows = consensus([left + shared, left + repeat + extra + shared]).msa()
    assert rows[0].sequence.endswith(shared[9:])


@pytest.mark.parametrize("length", [100, 3000])
@pytest.mark.parametrize("is_insertion", [False, True])
def test_two_piece_costs_give_one_gap_for_a_long_indel(rng, length, is_insertion):
    left, middle, right = (generate_sequence(rng, size) for size in (1000, length, 1000))
    first, second = [left + right, left + middle + right][:: 1 if is_insertion else -1]
    result = consensus([first, mutate_sequence(rng, second, 0.07)], gap_open2=25, gap_extend2=1)
    (gap,) = re.findall("-{10,}", result.msa()[0 if is_insertion else 1].sequence)
    assert len(gap) == pytest.approx(length, rel=0.02, abs=15)


def test_no_more_errors_than_abpoa(rng):
    peer = pytest.importorskip("pyabpoa").msa_aligner()
    own_errors = peer_errors = 0
    for _ in range(8):
        truth = "".join(
            residue * rng.choice([1, 1, 1, 2, 5]) for residue in generate_sequence(rng, 300)
        )
        reads = generate_reads(rng, truth, 20)
        own_errors += compute_edit_distance(consensus(reads).sequence, truth)
        peer_errors += compute_edit_distance(peer.msa(reads, True, False).cons_seq[0], truth)
    assert own_errors < peer_errors


@pytest.mark.parametrize(("size", "max_errors"), [("1k", 7), ("5k", 4)])
def test_shared_sets(data, size, max_errors):
    """The limits are abPOA 1.5's errors."""
    truths = list(read_records(data / f"graph/poa/{size}.truth.fa"))
    results = consensus([data / f"graph/poa/{size}.{n}.fa" for n in range(len(truths))])
    pairs = zip(results, truths, strict=True)
    assert (
        sum(compute_edit_distance(actual.sequence, truth.sequence) for actual, truth in pairs)
        <= max_errors
    )


def test_sets_are_returned_in_input_order(rng):
    sets = [generate_reads(rng, generate_sequence(rng, size), 5) for size in (900, 30, 400, 60)]
    expected = [consensus(reads).sequence for reads in sets]
    table = consensus(sets, threads=3).to_dataframe()
    assert table["sequence"].tolist() == expected
    assert list(table) == ["name", "sequence", "reads", "total_reads", "allele_count"]


@pytest.mark.parametrize(
    ("reads", "options", "message"),
    [
        ([], {}, "no residues"),
        (["", ""], {}, "no residues"),
        (["ACGTACGTACGTAC", "ACG-TACGTACGTA"], {}, "position 4"),
        (["ACGT"], {"mode": "local"}, "semiglobal or global"),
        (["MKWVF"], {"strand": "both"}, "two strands"),
    ],
)
def test_bad_input(reads, options, message):
    with pytest.raises(InputError, match=message):
        consensus(reads, **options)


def write_fasta(path, reads):
    path.write_text("".join(f">read\n{read}\n" for read in reads))
    return path


def test_command_with_several_files(cli, rng, tmp_path):
    truths = [generate_sequence(rng, 200) for _ in range(2)]
    (tmp_path / "other").mkdir()
    names = ["a b.fa", "other/a b.fa"]
    files = [
        write_fasta(tmp_path / x, generate_reads(rng, y, 9, 0.03))
        for x, y in zip(names, truths, strict=True)
    ]
    msa, gfa = tmp_path / "rows.fa", tmp_path / "graph.gfa.gz"
    completed = cli(
        "graph",
        "consensus",
        *files,
        write_fasta(tmp_path / "none.fa", []),
        "--msa",
        msa,
        "--gfa",
        gfa,
    )
    assert (completed.status, completed.out) == (
        0,
        ">a_b reads=9\n{}\n>a_b.2 reads=9\n{}\n".format(*truths),
    )
    assert "none.fa holds no sequences" in completed.err
    assert [row.name for row in read_records(msa)] == ["a_b/read"] * 9 + ["a_b.2/read"] * 9
    graph = load_graph(gfa)
    assert len(set(graph.paths.names)) == 20
    assert graph.spell_path(graph.paths[graph.paths.names.index("a_b.2/consensus")]) == truths[1]


def test_failed_command_preserves_existing_outputs(cli, tmp_path):
    good, msa = (
        write_fasta(tmp_path / "good.fa", ["ACGT"]),
        write_fasta(tmp_path / "rows.fa", ["OLD"]),
    )
    assert cli("graph", "consensus", good, tmp_path / "missing.fa", "--msa", msa).status == 2
    assert cli("graph", "consensus", good, "--msa", msa, "-o", msa).status == 2
    assert msa.read_text() == ">read\nOLD\n"
    assert len(list(tmp_path.iterdir())) == 2


def test_oversized_set_is_reported_and_skipped(cli, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(system_limits, "get_available_memory", lambda: 10**8)
    long = [generate_sequence(rng, 10_000)] * 2
    files = write_fasta(tmp_path / "big.fa", long), write_fasta(tmp_path / "small.fa", ["ACGT"])
    completed = cli("graph", "consensus", *files, "--exact")
    assert (completed.status, completed.out) == (1, ">small reads=1\nACGT\n")
    assert "big.fa: the alignment matrix needs 4" in completed.err
    with pytest.raises(TooLargeError, match="omit the exact"):
        consensus(long, exact=True)


@pytest.mark.parametrize("error_rate", [0, 0.03])
@pytest.mark.parametrize("majority_is_longer", [False, True])
@pytest.mark.parametrize("variant", ["head", "tail", "repeat"])
def test_global_mode_returns_the_majority_length(rng, variant, majority_is_longer, error_rate):
    core, extension = generate_sequence(rng, 200), generate_sequence(rng, 45)
    alleles = {
        "head": [core, extension + core],
        "tail": [core, core + extension],
        "repeat": ["GAA" * 25, "GAA" * 40],
    }[variant]
    majority, minority = alleles[::-1] if majority_is_longer else alleles
    reads = generate_reads(rng, minority, 8, error_rate) + generate_reads(
        rng, majority, 13, error_rate
    )
    reads[1:] = map(reverse_complement, reads[1:])
    result = consensus(reads, mode="global")
    assert result.sequence == majority
    assert_consistent(result, reads)


def test_gfa_is_valid_for_any_read_names(cli, tmp_path):
    names = ["1", "2", "14", "*x", "=y", "r\x01", "é", "%C3%A9", "consensus", "2"]
    (tmp_path / "r.fa").write_text("".join(f">{name}\nGATTACAGGC\n" for name in names))
    assert cli("graph", "consensus", tmp_path / "r.fa", "--gfa", tmp_path / "g.gfa").status == 0
    lines = (tmp_path / "g.gfa").read_text().splitlines()
    identifiers = [line.split("\t")[1] for line in lines if line[0] in "SP"]
    assert len(set(identifiers)) == len(identifiers)
    assert all(re.fullmatch("[!-)+-<>-~][!-~]*", name) for name in identifiers)
    graph = load_graph(tmp_path / "g.gfa")
    assert graph.paths.names[:4] == ("1", "2", "14", "%2Ax")
    assert [graph.spell_path(graph.paths[index]) for index in range(11)] == ["GATTACAGGC"] * 11


def test_x_in_nucleotides_is_read_as_n():
    reads = ["GATTACAXXXXXXGGC", "GATTACAXXXXXXGGC", "GCCNNNNNNTGTAATC"]
    result = consensus(reads)
    assert (result.sequence, result.strands) == ("GATTACANNNNNNGGC", "++-")
