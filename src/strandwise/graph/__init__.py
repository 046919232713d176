"""Sequence graphs: reading them, aligning reads to them, and partial order consensus."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from strandwise.graph.algorithms.simulation.reads import SimulatedRead as SimulatedRead
    from strandwise.graph.alignment_results import GraphAlignment as GraphAlignment
    from strandwise.graph.api.align import align as align
    from strandwise.graph.api.consensus import consensus as consensus
    from strandwise.graph.api.draw import draw as draw
    from strandwise.graph.api.simulate import Simulation as Simulation
    from strandwise.graph.api.simulate import simulate as simulate
    from strandwise.graph.api.stats import GraphStats as GraphStats
    from strandwise.graph.api.stats import stats as stats
    from strandwise.graph.formats.detection import load_graph as load_graph
    from strandwise.graph.formats.gfa_writer import save_graph as save_graph
    from strandwise.graph.model.sequence_graph import Graph as Graph
    from strandwise.graph.results import Consensus as Consensus

# Each name is imported on first use, so that one command does not load the others' kernels.
_HOMES = {
    "align": "api.align",
    "GraphAlignment": "alignment_results",
    "Consensus": "results",
    "consensus": "api.consensus",
    "draw": "api.draw",
    "Graph": "model.sequence_graph",
    "GraphStats": "api.stats",
    "stats": "api.stats",
    "load_graph": "formats.detection",
    "save_graph": "formats.gfa_writer",
    "SimulatedRead": "algorithms.simulation.reads",
    "Simulation": "api.simulate",
    "simulate": "api.simulate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
