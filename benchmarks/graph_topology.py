"""How a graph's shape and the read length affect exact alignment, as a table and a plot.

One parameter is varied at a time. The sequential reference is the scalar recurrence, compiled,
for the score alone; Strandwise includes the traceback. Both align one strand on one thread.
"""

from collections.abc import Iterator

import numba
import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import RESULTS_DIRECTORY, BenchmarkResult, time_alternately
from strandwise.graph import Graph, align, simulate
from strandwise.graph.model.kernel_scoring import GRAPH_DEFAULTS
from strandwise.io.plotting import save_figure

BASE_OPTIONS = {"nodes": 2000, "node_length": 12, "branching": 1.3, "cycles": 0, "read_length": 150}
VARIED_OPTIONS = {
    "nodes": (500, 2000, 8000, 32_000),
    "node_length": (1, 3, 12, 48, 192),
    "branching": (1, 1.3, 1.6, 1.9),
    "cycles": (0, 4, 16, 64, 256),
    "read_length": (50, 150, 500, 1500, 5000),
}
_STRANDWISE_CELLS, _REFERENCE_CELLS = 4e9, 3e7
MATCH, MISMATCH, GAP_OPEN, GAP_EXTEND = GRAPH_DEFAULTS[:4]


@numba.njit
def _compute_local_score(
    bases: np.ndarray, offsets: np.ndarray, predecessors: np.ndarray, read: np.ndarray, cyclic: bool
) -> int:
    """Return the best local score. On cycles, deletions are swept until none improves."""
    previous_row, row, insertions, deletions = np.zeros((4, len(bases)), np.int32)
    best = 0
    for base in read:
        for column in range(len(bases)):
            diagonal = 0
            for link in range(offsets[column], offsets[column + 1]):
                diagonal = max(diagonal, previous_row[predecessors[link]])
            insertions[column] = max(
                insertions[column] - GAP_EXTEND, previous_row[column] - GAP_OPEN, 0
            )
            row[column] = max(
                diagonal + (MATCH if bases[column] == base else -MISMATCH), insertions[column]
            )
            deletions[column], best = 0, max(best, row[column])
        improved = True
        while improved:
            improved = False
            for column in range(len(bases)):
                for link in range(offsets[column], offsets[column + 1]):
                    gap = max(
                        row[predecessors[link]] - GAP_OPEN,
                        deletions[predecessors[link]] - GAP_EXTEND,
                    )
                    if gap > deletions[column]:
                        deletions[column], row[column], improved = (
                            gap,
                            max(row[column], gap),
                            cyclic,
                        )
        previous_row, row = row, previous_row
    return best


def _compute_sequential_scores(graph: Graph, reads: list[str], cyclic: bool) -> list[int]:
    """Simulated nodes are in topological order, except for the links that close cycles."""
    sources, targets, _ = graph.links.get_canonical_edges()
    node_offsets = graph.sequences.offsets
    inner = np.setdiff1d(np.arange(graph.base_count), node_offsets)
    tails, heads = (
        np.r_[inner - 1, node_offsets[sources // 2 + 1] - 1],
        np.r_[inner, node_offsets[targets // 2]],
    )
    order = np.argsort(heads)
    offsets = np.searchsorted(heads[order], np.arange(graph.base_count + 1))
    arrays = graph.sequences.data, offsets, tails[order]
    return [
        _compute_local_score(*arrays, np.frombuffer(item.encode(), np.uint8), cyclic)
        for item in reads
    ]


def _benchmark_options(name: str, options: dict) -> BenchmarkResult:
    cells = options["nodes"] * options["node_length"] * options["read_length"]
    count, reference_count = (
        max(int(_STRANDWISE_CELLS / cells) // 64, 1) * 64,
        int(_REFERENCE_CELLS / cells) + 1,
    )
    simulation = simulate(reads=count, strand="forward", **options)
    graph, reads = simulation.graph, [read.sequence for read in simulation.reads]

    def compute_scores() -> list[int]:
        alignments = align(graph, reads, method="exact", strand="forward", min_score=1, threads=1)
        return [alignment.score for alignment in alignments]

    compute_scores()
    _compute_sequential_scores(graph, ["A"], False)
    timing, reference_timing = time_alternately(
        compute_scores,
        lambda: _compute_sequential_scores(graph, reads[:reference_count], options["cycles"] > 0),
        repeat_count=1,
    )
    agreement = (
        "same scores"
        if timing.result[:reference_count] == reference_timing.result
        else "SCORES DIFFER"
    )
    note = f"per read; {cells * count / timing.seconds / 1e9:.1f} GCUPS; {agreement}"
    return BenchmarkResult(
        name,
        timing.seconds / count,
        "sequential",
        reference_timing.seconds / reference_count,
        note=note,
    )


def _plot_results(rows: dict[str, list[BenchmarkResult]]) -> None:
    figure = Figure(figsize=(14, 5.5), layout="constrained")
    panels = figure.subplots(2, len(VARIED_OPTIONS), sharex="col", sharey="row")
    for (option, values), (times, speedups) in zip(VARIED_OPTIONS.items(), panels.T, strict=True):
        seconds, reference_seconds = (
            np.array([getattr(row, item) for row in rows[option]])
            for item in ("seconds", "peer_seconds")
        )
        times.semilogy(values, 1e3 * reference_seconds, "o-", color="#7d8793", label="sequential")
        times.semilogy(values, 1e3 * seconds, "o-", color="#e8590c", label="Strandwise")
        speedups.plot(values, reference_seconds / seconds, "o-", color="#2b5c8a")
        if option != "branching":
            speedups.set_xscale("symlog" if 0 in values else "log")
        speedups.set_xticks(values, [f"{value:,}" for value in values])
        speedups.set_xticks([], minor=True)
        speedups.set_xlabel(option.replace("_", " "))
    panels[0, 0].set_ylabel("milliseconds per read")
    panels[1, 0].set(ylabel="speed-up", ylim=(0, None))
    panels[0, 0].legend(frameon=False)
    description = ", ".join(
        f"{option.replace('_', ' ')} {value:,}" for option, value in BASE_OPTIONS.items()
    )
    figure.suptitle(f"Exact alignment, one parameter varied from: {description}")
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    save_figure(figure, RESULTS_DIRECTORY / "graph_topology.png")


def run_benchmarks() -> Iterator[BenchmarkResult]:
    rows: dict[str, list[BenchmarkResult]] = {option: [] for option in VARIED_OPTIONS}
    for option, values in VARIED_OPTIONS.items():
        for value in values:
            name = f"topology, {option.replace('_', ' ')} {value:,}"
            rows[option].append(_benchmark_options(name, BASE_OPTIONS | {option: value}))
            yield rows[option][-1]
    _plot_results(rows)
