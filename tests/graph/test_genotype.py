import itertools
import random

import numpy as np
import pytest
from reference.graph_align_cases import generate_dna, mutate_sequence

from strandwise.errors import InputError
from strandwise.graph import Graph, genotype, save_graph, simulate
from strandwise.graph.algorithms import genotype_search
from strandwise.seq.alphabet import reverse_complement


def sample_reads(rng, haplotypes, length, error_rate, depth=8):
    reads = []
    for haplotype in haplotypes:
        for _ in range(depth * (len(haplotype) + length) // length):
            start = rng.randrange(20 - length, len(haplotype) - 20)
            read = mutate_sequence(rng, haplotype[max(start, 0) : start + length], error_rate)
            reads.append(reverse_complement(read) if rng.random() < 0.5 else read)
    return reads


@pytest.fixture(scope="module")
def panel():
    graph = simulate(bases=4000, haplotypes=6, structural_variants=2, reads=0).graph
    names = graph.paths.names
    return graph, {name: graph.spell_path(graph.paths[i].tolist()) for i, name in enumerate(names)}


@pytest.mark.parametrize(("length", "error_rate"), [(150, 0.01), (2000, 0.08)])
@pytest.mark.parametrize("indices", [(0, 3), (2, 2), (4,), (1, 1, 5)])
def test_true_haplotypes_rank_first(panel, length, error_rate, indices):
    graph, sequences = panel
    expected = tuple(graph.paths.names[index] for index in indices)
    rng = random.Random(1)
    reads = sample_reads(rng, [sequences[name] for name in expected], length, error_rate, 15)
    reads += [generate_dna(rng, length) for _ in range(10)]
    best, second = genotype(graph, reads, ploidy=len(indices), top=2)
    assert best.haplotypes == expected
    assert (best.score > second.score, best.quality >= 10, second.quality) == (True, True, 0)


def build_panel(**sequences):
    return Graph.from_nodes(sequences, paths={f"path_{name}": [f"{name}+"] for name in sequences})


def test_equal_sequences_count_as_one_haplotype():
    rng = random.Random(2)
    first, second = generate_dna(rng, 800), generate_dna(rng, 800)
    graph = build_panel(a=first, b=second, c=reverse_complement(first), d=first)
    results = list(genotype(graph, sample_reads(rng, [first, second], 100, 0.01), top=0))
    assert len(results) == 3
    assert (results[0].haplotype1, results[0].haplotype2) == ("path_a", "path_b")
    assert (results[0].equal_paths, results[0].quality) == ((("path_c", "path_d"), ()), 99)


@pytest.mark.parametrize("copies", [1, 3])
def test_depth_separates_copy_numbers_of_a_repeat(copies):
    rng = random.Random(3)
    left, unit, right = (generate_dna(rng, 1000) for _ in range(3))
    alleles = {f"x{count}": left + unit * count + right for count in (1, 2, 3, 5)}
    reads = sample_reads(rng, [alleles[f"x{copies}"]], 100, 0.005, depth=30)
    assert next(genotype(build_panel(**alleles), reads, ploidy=1)).haplotype1 == f"path_x{copies}"


def test_narrow_beam_finds_the_exhaustive_optimum(monkeypatch):
    rng = np.random.default_rng(4)
    log_likelihoods, lengths = rng.normal(0, 4, (20, 60)), rng.integers(900, 1100, 20)
    likelihoods = np.exp(log_likelihoods)
    expected = max(
        itertools.combinations_with_replacement(range(20), 3),
        key=lambda rows: (
            np.log(likelihoods[list(rows)].sum(0) / lengths[list(rows)].sum()).sum()
            + np.log(len(set(itertools.permutations(rows))))
        ),
    )
    for limit in (10**9, 1):
        monkeypatch.setattr(genotype_search, "MAX_EVALUATIONS", limit)
        search = genotype_search.GenotypeSearch(log_likelihoods, lengths, np.full(20, 0.05))
        assert search.rank_genotypes(3)[0][0] == expected


def test_command_prints_one_column_for_each_haplotype(cli, panel, tmp_path):
    graph, sequences = panel
    save_graph(graph, tmp_path / "g.gfa")
    names = graph.paths.names[1], graph.paths.names[4]
    (tmp_path / "r.fa").write_text("".join(f">r\n{sequences[name]}\n" for name in names * 3))
    status, out, _ = cli("graph", "genotype", tmp_path / "g.gfa", tmp_path / "r.fa", "--top=3")
    header, best, *rest = (line.split("\t") for line in out.splitlines())
    assert header[:4] == ["haplotype1", "haplotype2", "score", "quality"]
    assert (status, tuple(best[:2]), len(rest)) == (0, names, 2)


def test_invalid_input_is_rejected(panel):
    graph, read = panel[0], generate_dna(random.Random(5), 200)
    with pytest.raises(InputError, match="has no paths"):
        genotype(graph.drop_paths(), [read])
    for reads in ([read], []):
        with pytest.raises(InputError, match="no read of the sample aligned"):
            genotype(graph, reads)
    with pytest.raises(InputError, match="ploidy must be"):
        genotype(graph, [read], ploidy=0)
