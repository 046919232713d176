import random
import re
from itertools import pairwise

import pytest
from reference.graph_align_cases import generate_dna, mutate_sequence

from strandwise.graph import Graph, align, save_graph, simulate
from strandwise.seq.alphabet import reverse_complement


def check_projection(alignment, read, reference):
    """Assert that the CIGAR consumes the read, and that = and X agree with the bases."""
    read = reverse_complement(read) if alignment.reference_strand == "-" else read
    row, column = 0, alignment.reference_start
    for count, operation in re.findall(r"(\d+)(.)", alignment.reference_cigar):
        for _ in range(int(count)):
            if operation in "=X":
                assert (read[row] == reference[column]) == (operation == "=")
            row, column = row + (operation != "D"), column + (operation in "=XD")
    assert (row, column) == (len(read), alignment.reference_end)


@pytest.fixture(scope="module")
def variants():
    """A graph with a substitution, a deletion of 300, an insertion of 400 and a tandem repeat."""
    rng = random.Random(1)
    nodes = {name: generate_dna(rng, 300) for name in ("a", "b", "deleted", "c", "d", "unit", "e")}
    nodes |= {"ref": "A", "alt": "C", "inserted": generate_dna(rng, 398).join("GG")}
    nodes |= {"b": nodes["b"][:-1] + "A", "deleted": nodes["deleted"][:-1] + "C"}
    nodes["c"] = nodes["c"][:-1] + "T"
    reference = ["a+", "ref+", "b+", "deleted+", "c+", "d+", "unit+", "unit+", "e+"]
    other = ["a+", "alt+", "b+", "c+", "inserted+", "d+", "unit+", "e+"]
    links = [pair for path in (reference, other) for pair in pairwise(path)]
    return Graph.from_nodes(nodes, links, {"chr": reference, "other": other}), nodes


@pytest.mark.parametrize("strand", ["+", "-"])
@pytest.mark.parametrize(
    ("parts", "expected_start", "expected_cigar"),
    [
        (["a", "alt", "b"], 250, "50=1X50="),
        (["b", "c"], 551, "50=300D50="),
        (["c", "inserted", "d"], 1151, "50=400I50="),
        (["d", "unit", "unit", "e"], 1451, "700="),
        (["c", "inserted"], 1151, None),
    ],
)
def test_graph_variants_become_cigar_operations(
    variants, strand, parts, expected_start, expected_cigar
):
    graph, nodes = variants
    first, *middle, last = (nodes[name] for name in parts)
    read = first[-50:] + "".join(middle) + last[:50]
    read = reverse_complement(read) if strand == "-" else read
    (alignment,) = align(graph, read, reference="chr")
    assert (alignment.reference_start, alignment.reference_strand) == (expected_start, strand)
    assert re.fullmatch(expected_cigar or r"5\d=\d+S", alignment.reference_cigar)
    assert alignment.reference_quality == 60


def test_reads_off_the_reference_or_in_its_repeat(variants):
    graph, nodes = variants
    inserted, repeated = align(
        graph, [nodes["inserted"][50:200], nodes["unit"][50:200]], reference="chr"
    )
    assert (inserted.path, inserted.reference, inserted.reference_cigar) == (">inserted", "", "")
    assert (repeated.mapping_quality, repeated.reference_quality) == (60, 0)


@pytest.mark.parametrize("reverse", [False, True])
def test_gaps_are_left_aligned_on_both_strands(reverse):
    rng = random.Random(2)
    left, right = generate_dna(rng, 59) + "G", "G" + generate_dna(rng, 59)
    graph = Graph.from_nodes({"a": left + "CA" * 10 + right}, paths={"chr": ["a+"]})
    reads = [left + "CA" * 8 + right, left + "CA" * 11 + right]
    reads = list(map(reverse_complement, reads)) if reverse else reads
    cigars = [item.reference_cigar for item in align(graph, reads, reference="chr")]
    assert cigars == ["60=4D76=", "60=2I80="]


@pytest.mark.parametrize("length", [150, 2500])
def test_projections_are_consistent_on_a_cyclic_pangenome(length):
    options = {"cycles": 3, "structural_variants": 6, "reads": 60, "read_length": length}
    simulation = simulate(bases=12_000, haplotypes=3, **options)
    graph, name = simulation.graph, simulation.graph.paths.names[1]
    reference = graph.spell_path(graph.paths[1].tolist())
    reads = {read.name: read for read in simulation.reads}
    records = [(read.name, read.sequence) for read in reads.values()]
    errors = []
    for alignment in align(graph, records, reference=name):
        read = reads[alignment.read]
        if alignment.reference:
            check_projection(alignment, read.sequence, reference)
        if read.haplotype == name and alignment.reference_quality >= 30:
            errors.append(abs(alignment.reference_start - read.start))
    assert len(errors) >= 10
    assert sum(error > 30 for error in errors) <= 1


def test_overlapping_links_and_several_references():
    rng = random.Random(3)
    first, second = generate_dna(rng, 400), generate_dna(rng, 200)
    nodes = {"a": first[:220], "b": reverse_complement(first[200:]), "c": second}
    graph = Graph.from_nodes(nodes, [("a+", "b-", 20)], {"one": ["a+", "b-"], "two": ["c-"]})
    results = align(graph, [first[150:300], second[20:120]], reference=["two", "one"])
    assert results.reference_lengths == {"two": 200, "one": 400}
    assert [(item.reference, item.reference_start, item.reference_cigar) for item in results] == [
        ("one", 150, "150="),
        ("two", 80, "100="),
    ]


@pytest.fixture
def files(variants, tmp_path):
    graph, nodes = variants
    save_graph(graph, tmp_path / "g.gfa")
    rng, variant = random.Random(4), nodes["a"][-60:] + "C" + nodes["b"][:60]
    reads = [variant, reverse_complement(variant), generate_dna(rng, 90), nodes["inserted"][9:150]]
    reads += [mutate_sequence(rng, nodes["e"], 0.05) + nodes["a"][:100], ""]
    records = (f"@r{index}\n{read}\n+\n{'I' * len(read)}\n" for index, read in enumerate(reads))
    (tmp_path / "r.fq").write_text("".join(records))
    return tmp_path / "g.gfa", tmp_path / "r.fq"


def test_samtools_sorts_and_piles_up_the_output(cli, files, variants, tmp_path):
    pysam = pytest.importorskip("pysam")
    sam, bam, fasta = (str(tmp_path / name) for name in ("a.sam", "a.bam", "chr.fa"))
    assert cli("graph", "align", *files, "--format=sam", "--reference=chr", "-o", sam)[0] == 0
    with pysam.AlignmentFile(sam) as alignments:
        assert [line.flag for line in alignments] == [0, 16, 4, 4, 0, 2048, 4]
    graph = variants[0]
    (tmp_path / "chr.fa").write_text(f">chr\n{graph.spell_path(graph.paths[0].tolist())}\n")
    pysam.sort("-o", bam, sam)
    assert "chr\t301\tA\t2\tCc\t" in pysam.mpileup("-B", "-f", fasta, bam)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--format=sam"], "requires --reference"),
        (["--format=gaf", "--reference=chr"], "only to --format sam"),
        (["--reference=chrX"], "no path named 'chrX'; its 2 paths include chr, other"),
    ],
)
def test_invalid_reference_options_are_rejected(cli, files, options, expected_message):
    status, out, err = cli("graph", "align", *files, *options)
    assert (status, out) == (2, "")
    assert expected_message in err


def test_graph_without_paths_has_no_reference(cli, files):
    files[0].write_text("S\ta\tACGTACGT\n")
    assert "has no paths" in cli("graph", "align", *files, "--reference=a").err
