"""The data that alignment derives from a graph and a scoring scheme, cached with the graph."""

import weakref
from collections.abc import Hashable
from functools import cached_property

from strandwise.alignment.scoring import Scoring
from strandwise.graph.algorithms.exact.block_filter import BlockFilter
from strandwise.graph.algorithms.exact.block_schedule import BlockSchedule, build_block_schedule
from strandwise.graph.algorithms.linearization import linearize_graph
from strandwise.graph.algorithms.null_model import NullModel
from strandwise.graph.algorithms.seeded.minimizer_index import build_minimizer_index
from strandwise.graph.kernels.minimizer_index import MinimizerIndex
from strandwise.graph.model.linearized_graph import LinearizedGraph
from strandwise.graph.model.sequence_graph import Graph

_cache: "weakref.WeakKeyDictionary[Graph, tuple[Hashable, PreparedGraph]]"
_cache = weakref.WeakKeyDictionary()


class PreparedGraph:
    """A graph ready for alignment. It has no paths, so it is small enough to send to a worker."""

    def __init__(self, graph: Graph, scoring: Scoring, strand_count: int) -> None:
        self.graph = graph.drop_paths()
        self.scoring = scoring
        self.linearized = linearize_graph(graph, scoring, strand_count)
        self.null_model = NullModel(self.linearized, scoring)
        self.index: MinimizerIndex | None = None
        self.block_filter: BlockFilter | None = None

    @cached_property
    def schedule(self) -> BlockSchedule:
        return build_block_schedule(self.linearized.arrays, self.linearized.components)

    @cached_property
    def untangled(self) -> LinearizedGraph:
        """The graph without the edges of its tangles."""
        return self.linearized.isolate_nodes(self.null_model.tangle_nodes)

    @cached_property
    def untangled_schedule(self) -> BlockSchedule:
        return build_block_schedule(self.untangled.arrays, self.untangled.components)

    def build_index(self, graph_with_paths: Graph) -> None:
        """Build the minimizer index, unless it exists."""
        if self.index is None:
            self.index = build_minimizer_index(graph_with_paths, self.linearized, self.scoring)

    def build_block_filter(self) -> None:
        """Build the block filter, unless it exists. The minimizer index must have been built."""
        assert self.index is not None
        if self.block_filter is None:
            tangle_nodes = self.null_model.tangle_nodes
            self.block_filter = BlockFilter(
                self.schedule, self.scoring, self.index.code_bases, tangle_nodes
            )


def prepare_graph(graph: Graph, scoring: Scoring, strand_count: int) -> PreparedGraph:
    """Return the graph's last `PreparedGraph` if the other arguments are equal, else a new one."""
    gaps = scoring.gap_open, scoring.gap_extend, scoring.long_gap
    key = scoring.alphabet, scoring.matrix.tobytes(), gaps, strand_count
    entry = _cache.get(graph)
    if entry is None or entry[0] != key:
        entry = _cache[graph] = key, PreparedGraph(graph, scoring, strand_count)
    return entry[1]
