"""The public function `stats`."""

import numpy as np

from strandwise.errors import InputError
from strandwise.graph.formats.detection import GraphSource, load_graph
from strandwise.graph.kernels.topological_order import sort_topologically
from strandwise.graph.model.sequence_graph import Graph, Links, compute_link_keys
from strandwise.graph.results import GraphStats
from strandwise.seq.alphabet import DNA
from strandwise.seq.alphabet_inference import infer_alphabet


def _find_cyclic_nodes(links: Links) -> np.ndarray:
    """Return a mask of the nodes on a cycle. The two orientations of a node always agree."""
    order, component_starts = sort_topologically(links.offsets, links.targets)
    is_cyclic = np.zeros(len(order), bool)
    is_cyclic[order] = np.bincount(component_starts)[component_starts] > 1
    is_cyclic[links.targets[links.targets == links.sources]] = True
    return is_cyclic[::2]


def _count_components(links: Links) -> int:
    # The successor lists of a node's two handles are adjacent, and together hold all its neighbors.
    _, component_starts = sort_topologically(links.offsets[::2].copy(), links.targets >> 1)
    return int(np.count_nonzero(np.diff(component_starts))) + 1


def _count_ambiguous_residues(graph: Graph) -> int:
    try:
        alphabet = infer_alphabet(graph.batch)
    except InputError:  # only IUPAC nucleotide codes occur, and GFA is a nucleotide format
        alphabet = DNA
    codes = alphabet.ambiguous + "X" if alphabet.is_nucleic else "BJZX"
    return graph.base_count - len(graph.sequences.data.tobytes().translate(None, codes.encode()))


def stats(graph: GraphSource) -> GraphStats:
    """Compute the size and topology statistics of a graph.

    Args:
        graph: A `Graph`, or the path of a file that `load_graph` reads.

    Returns:
        The statistics.

    Raises:
        InputError: The file cannot be read as a graph.
    """
    graph = load_graph(graph)
    sources, targets, overlaps = graph.links.get_canonical_edges()
    is_cyclic, descending_lengths = _find_cyclic_nodes(graph.links), np.sort(graph.lengths)[::-1]
    n50_index = np.searchsorted(np.cumsum(descending_lengths), graph.base_count / 2)
    return GraphStats(
        graph=graph.source,
        nodes=len(graph),
        links=len(sources),
        bases=graph.base_count,
        paths=len(graph.paths),
        steps=len(graph.paths.steps),
        mean_node_length=graph.base_count / len(graph),
        node_n50=int(descending_lengths[n50_index]),
        longest_node=int(descending_lengths[0]),
        components=_count_components(graph.links),
        tips=int(np.sum(np.diff(graph.links.offsets) == 0)),
        self_loops=int(np.sum(sources >> 1 == targets >> 1)),
        reversing_links=int(np.sum((sources ^ targets) & 1)),
        overlapping_links=int(np.count_nonzero(overlaps)),
        cyclic=bool(is_cyclic.any()),
        bases_on_cycles=int(graph.lengths[is_cyclic].sum()),
        ambiguous_bases=_count_ambiguous_residues(graph),
        jumps=len(np.unique(compute_link_keys(graph.jumps.sources, graph.jumps.targets))),
    )
