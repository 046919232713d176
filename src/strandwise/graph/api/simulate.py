"""The public function `simulate`."""

import numpy as np

from strandwise.errors import InputError
from strandwise.graph.algorithms.simulation.pangenome import PangenomeParameters, simulate_pangenome
from strandwise.graph.algorithms.simulation.reads import sample_reads
from strandwise.graph.model.sequence_graph import MAX_NODE_COUNT
from strandwise.graph.results import Simulation
from strandwise.parallel.system_limits import require_memory

_MAX_BRANCHING = 1.9
_DEFAULT_NODE_COUNT = 1000


def simulate(
    *,
    nodes: int | None = None,
    bases: int | None = None,
    node_length: float = 12,
    branching: float = 1.3,
    cycles: int = 0,
    structural_variants: int = 0,
    haplotypes: int = 8,
    repeats: float = 0,
    satellites: float = 0,
    reads: int = 100,
    read_length: int = 150,
    error: float = 0.05,
    strand: str = "both",
    seed: int = 0,
) -> Simulation:
    """Generate a synthetic pangenome graph, and reads from its haplotypes.

    Args:
        nodes: Number of nodes. The default is 1,000, unless `bases` is given.
        bases: Total sequence length, as an alternative to `nodes`.
        node_length: Mean node length, in bases.
        branching: Links per node, from 1 (a chain) to 1.9.
        cycles: Number of tandem duplications.
        structural_variants: Number of deletions, insertions and inversions, in rotation.
        haplotypes: Number of walks. The first is the backbone.
        repeats: Fraction of the backbone in interspersed repeats.
        satellites: Fraction of the backbone in satellite arrays.
        reads: Number of reads.
        read_length: Length of a read, before errors.
        error: Error rate per base: 40% substitutions, 25% insertions and 35% deletions.
        strand: "both" or "forward", the strands from which reads are sampled.
        seed: Seed of the random generator. The graph does not depend on the options of the reads.

    Returns:
        The graph and the reads, with their true positions.

    Raises:
        InputError: An option is out of range, or the graph is too small for its variants.
        TooLargeError: The simulation needs more memory than is available.
    """
    if nodes is not None and bases is not None:
        raise InputError("give the graph's size in nodes or in bases, not both")
    if strand not in ("both", "forward"):
        raise InputError(f"strand must be both or forward, not {strand!r}")
    for name, value, minimum, maximum in (
        ("nodes", nodes, 1, MAX_NODE_COUNT),
        ("bases", bases, 1, 10**10),
        ("node_length", node_length, 1, 10**9),
        ("branching", branching, 1, _MAX_BRANCHING),
        ("cycles", cycles, 0, 10**7),
        ("structural_variants", structural_variants, 0, 10**7),
        ("haplotypes", haplotypes, 1, 10**5),
        ("repeats", repeats, 0, 1),
        ("satellites", satellites, 0, 1 - repeats),
        ("reads", reads, 0, 10**8),
        ("read_length", read_length, 1, 10**9),
        ("error", error, 0, 1),
        ("seed", seed, 0, 2**64),
    ):
        if value is not None and not minimum <= value <= maximum:
            raise InputError(f"{name} must be from {minimum} to {maximum:,}, not {value}")
    if bases:
        nodes = max(round(bases / node_length), 1)
        node_length = bases / nodes
    nodes = nodes or _DEFAULT_NODE_COUNT
    base_count = nodes * node_length
    read_base_count = reads * (min(read_length, base_count) + node_length)
    graph_bytes = nodes * (200 + 4 * haplotypes) + 12 * base_count
    read_bytes = read_base_count * (2 + 50 / haplotypes) + 500 * reads
    require_memory(graph_bytes + read_bytes, "this simulation", "reduce nodes, haplotypes or reads")
    parameters = PangenomeParameters(
        nodes, node_length, branching, cycles, structural_variants, haplotypes, repeats, satellites
    )
    graph_rng, read_rng = np.random.default_rng(seed).spawn(2)
    graph = simulate_pangenome(graph_rng, parameters)
    strand_count = 2 if strand == "both" else 1
    return Simulation(graph, sample_reads(read_rng, graph, reads, read_length, error, strand_count))
