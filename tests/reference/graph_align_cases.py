"""Random graphs and reads for the alignment tests, and a checked alignment call."""

import dataclasses
from itertools import pairwise

from reference.graph_align import ReferenceScoring, check_gaf_line, get_handle_sequence

from strandwise.graph import align
from strandwise.graph.formats.gaf import format_gaf
from strandwise.graph.model.sequence_graph import Graph


def generate_dna(rng, length, bases="ACGT"):
    return "".join(rng.choices(bases, k=length))


def mutate_sequence(rng, sequence, rate):
    def mutate_base(base):
        return rng.choice(
            ["", base + generate_dna(rng, 1), generate_dna(rng, 1), generate_dna(rng, 1)]
        )

    return "".join(mutate_base(base) if rng.random() < rate else base for base in sequence) or "A"


def generate_graph(rng, node_count, max_length, overlaps=False):
    """Return a chain with missing links, plus random links that form cycles and inversions."""
    sequences = {
        f"s{n}": generate_dna(rng, rng.randint(1, max_length), "ACGT" * 8 + "N")
        for n in range(node_count)
    }
    names = list(sequences)
    links = [(f"{a}+", f"{b}+") for a, b in pairwise(names) if rng.random() < 0.8]
    for _ in range(rng.randint(0, node_count)):
        ends = [rng.choice(names) + rng.choice("+++-") for _ in range(2)]
        links.append((*ends, rng.randint(0, max_length) if overlaps else 0))
    return Graph.from_nodes(sequences, links)


def sample_walk(rng, graph, length):
    handle = rng.randrange(2 * len(graph))
    bases = get_handle_sequence(graph, handle)[rng.randrange(graph.lengths[handle >> 1]) :]
    for _ in range(length):
        if len(bases) >= length or not len(graph.links.get_successors(handle)):
            break
        target = int(rng.choice(graph.links.get_successors(handle)))
        bases += get_handle_sequence(graph, target)[graph.links.get_overlap(handle, target) :]
        handle = target
    return bases[:length]


def align_and_check(graph, reads, scoring=None, **options):
    """Return each read's GAF lines as lists of fields, after checking each line's consistency."""
    scoring = scoring or ReferenceScoring()
    options = {"method": "exact", "threads": 1, "alphabet": "dna"} | options
    records = [(str(index), read) for index, read in enumerate(reads)]
    results = align(graph, records, **options, **dataclasses.asdict(scoring))
    text = b"".join(map(format_gaf, results.iter_batches())).decode()
    node_indices = {graph.names[node]: node for node in range(len(graph))}
    lines = [[] for _ in reads]
    for line in text.splitlines():
        fields = line.split("\t")
        check_gaf_line(graph, reads[int(fields[0])], line, scoring, node_indices)
        lines[int(fields[0])].append(fields)
    return lines


def get_best_score(lines):
    """Return the score of a read's first line, or None."""
    return int(lines[0][12][5:]) if lines else None
